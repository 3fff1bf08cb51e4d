//! Joins that keep adding to one array, as in `log = concat([log, row])`.
//!
//! Each would copy all that came before, and have a shape and so a plan of its own. After a few, the result is instead the start of
//! a larger array, its *room*, which doubles when it is full. The next join then only writes into that.

use fusor_core::Result;
use fusor_core::ir::ViewMap;

use super::join::joined;
use crate::Tensor;

/// A formula may have a few such joins in a row, which are better fused.
const APPENDS_BEFORE_ROOM: u8 = 16;

/// The `appends` of a tensor that is the start of its room.
const HAS_ROOM: u8 = APPENDS_BEFORE_ROOM + 1;

impl Tensor {
    /// This tensor and then `tail`, which is alike but for `axis`. Neither is empty.
    pub(super) fn appended(&self, tail: &Self, axis: usize) -> Result<Self> {
        let room = match self.appends {
            _ if self.node.is_traced() || tail.node.is_traced() => None,
            APPENDS_BEFORE_ROOM => self.in_new_room(tail, axis),
            // Once it has been evaluated it has no room, but that cost as much as a copy.
            HAS_ROOM => {
                self.node.viewed().map(|room| self.in_room(&room.into(), tail, axis)).transpose()?.flatten()
            }
            _ => None,
        };
        let len = self.shape()[axis] + tail.shape()[axis];
        Ok(match room {
            Some(room) => Self { appends: HAS_ROOM, ..room.slice_axis(axis, 0, 1, len) },
            None => Self { appends: self.appends % APPENDS_BEFORE_ROOM + 1, ..joined(&[self, tail], axis) },
        })
    }

    /// This tensor's `room` with `tail` written after it, or else a new one. Some always stays spare, so that each result is a slice.
    fn in_room(&self, room: &Self, tail: &Self, axis: usize) -> Result<Option<Self>> {
        let mut region = ViewMap::permuting(0..self.rank());
        region.starts[axis] = self.shape()[axis];
        if room.shape()[axis] > self.shape()[axis] + tail.shape()[axis] {
            room.with_region(region, tail).map(Some)
        } else {
            Ok(self.in_new_room(tail, axis))
        }
    }

    /// `None` if the device cannot spare it.
    fn in_new_room(&self, tail: &Self, axis: usize) -> Option<Self> {
        let (device, len) = (self.device(), self.shape()[axis] + tail.shape()[axis]);
        let capacity = (len + 1).next_power_of_two();
        let elements = device.check_new(self.dtype(), &self.shape_with(axis, &[capacity])).ok()?;
        let spare = self.zeros(self.dtype(), &self.shape_with(axis, &[capacity - len]));
        (elements * self.dtype().size() <= device.room()).then(|| joined(&[self, tail, &spare], axis))
    }
}
