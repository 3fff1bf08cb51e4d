//! Joins that keep adding to one array, as in `log = concat([log, row])`.
//!
//! Each would copy all that came before, and have a shape and so a plan of its own. After a few, the result is instead the start of
//! a larger array, its *room*, which grows when it is full. The next join then only writes into that.

use fusor_core::Result;
use fusor_core::ir::ViewMap;

use super::join::joined;
use crate::Tensor;

/// A formula may have a few such joins in a row, which are better fused.
const APPENDS_BEFORE_ROOM: u8 = 16;

/// A join of larger parts copies each element only so many times.
const LEAST_LENGTH_IN_TAILS: usize = 32;
/// A room of up to so many bytes doubles, since each size has its own plans. A larger one grows by a half or a third.
const DOUBLING_BYTES: usize = 16 << 20;
/// The `appends` of a tensor that is the start of its room.
const HAS_ROOM: u8 = APPENDS_BEFORE_ROOM + 1;

impl Tensor {
    /// This tensor and then `tail`, which is alike but for `axis`. Neither is empty.
    pub(super) fn appended(&self, tail: &Self, axis: usize) -> Result<Self> {
        let room = match self.appends {
            _ if self.node.is_traced() || tail.node.is_traced() => None,
            APPENDS_BEFORE_ROOM if self.len() / tail.len() >= LEAST_LENGTH_IN_TAILS => {
                self.in_new_room(tail, axis)
            }
            // Once it has been evaluated it has no room, but that cost as much as a copy.
            HAS_ROOM => {
                self.node.viewed().map(|room| self.in_room(&room.into(), tail, axis)).transpose()?.flatten()
            }
            _ => None,
        };
        let len = self.shape()[axis] + tail.shape()[axis];
        Ok(match room {
            Some(room) => Self { appends: HAS_ROOM, ..room.slice_axis(axis, 0, 1, len) },
            None => Self {
                appends: (self.appends % HAS_ROOM + 1).min(APPENDS_BEFORE_ROOM),
                ..joined(&[self, tail], axis)
            },
        })
    }

    /// Its room, if it has one and a view of this `shape` takes only a small part. That view is better taken of the room, as `log[-1]`
    /// is, since its plan then does not depend on the length.
    pub(super) fn room_to_view(&self, shape: &[usize]) -> Option<Self> {
        let is_better = self.appends == HAS_ROOM && shape.iter().product::<usize>() <= self.len() / 2;
        is_better.then(|| self.node.viewed())?.map(Self::from)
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
        let doubled = (len + 1).next_power_of_two();
        let (between, is_large) = (doubled / 4 * 3, self.bytes() > DOUBLING_BYTES / 2);
        let capacity = if is_large && between > len { between } else { doubled };
        let elements = device.check_new(self.dtype(), &self.shape_with(axis, &[capacity])).ok()?;
        let spare = self.zeros(self.dtype(), &self.shape_with(axis, &[capacity - len]));
        (elements * self.dtype().size() <= device.room()).then(|| joined(&[self, tail, &spare], axis))
    }
}
