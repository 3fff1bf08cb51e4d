//! Where each value is in memory: a slot, and a layout within it.

use super::coordinates::Coordinate;
use super::facts::{Facts, Form};
use super::fuse::{Fusion, StorageChoice};
use super::{Drift, Place, Request};
use crate::ir::{Layout, ValueId};

/// Where a value can be read from.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) slot: usize,
    pub(super) layout: Layout,
    pub(super) drift: Drift,
}

impl Location {
    /// The start of a dense value.
    pub(super) fn place(&self, value: &Facts) -> Place {
        Place { slot: self.slot, offset: self.layout.offset * value.dtype.size() }
    }

    /// The address of the element `at`.
    pub(super) fn address(&self, at: &[Coordinate]) -> Coordinate {
        let mut sum = Coordinate::drifting(self.layout.offset, &self.drift);
        at.iter().zip(&self.layout.strides).for_each(|(coordinate, &stride)| sum.add(coordinate, stride));
        sum
    }
}

/// A buffer of the plan: one of the request's, or a result.
#[derive(Clone, Copy, Default)]
pub(super) struct SlotFacts {
    pub bytes: usize,
    /// The bytes from its start that a kernel may read, wanted or not.
    pub readable: usize,
    /// Whether an offset that drifts within it can pass what 31 bits hold.
    pub is_huge: bool,
    /// A value that is row-major from its start.
    pub array: Option<ValueId>,
}

pub(super) struct Locations {
    /// By value.
    of: Vec<Option<Location>>,
    pub slots: Vec<SlotFacts>,
}

impl Locations {
    /// Adds a slot for each result.
    pub fn new(values: &[Facts], fusion: &Fusion, request: &Request) -> Self {
        let input = |buffer: &super::InputBuffer| SlotFacts {
            bytes: buffer.freed_bytes,
            readable: 0,
            is_huge: buffer.is_huge,
            array: None,
        };
        let (mut of, mut slots) =
            (Vec::<Option<Location>>::new(), Vec::from_iter(request.buffers.iter().map(input)));
        for (value, demand) in values.iter().zip(&fusion.demands) {
            let operand = || of[value.operands[0]].as_ref();
            let contiguous = |slot, offset| Location {
                slot,
                layout: Layout { offset, ..Layout::contiguous(value.shape) },
                drift: Drift::default(),
            };
            of.push(match (&value.form, demand.storage) {
                (&Form::Leaf { slot, layout, .. }, _) => {
                    let end = if value.note.is_fixed() { layout.span(value.shape).end } else { 0 };
                    slots[slot].readable = slots[slot].readable.max(end * value.dtype.size());
                    if value.note.is_fixed()
                        && *layout == Layout::contiguous(value.shape)
                        && end * value.dtype.size() == slots[slot].readable
                    {
                        slots[slot].array = Some(of.len());
                    }
                    Some(Location { slot, layout: layout.clone(), drift: value.note.drift(0) })
                }
                (Form::View { map, .. }, StorageChoice::Transient) => {
                    operand().filter(|_| value.note.is_fixed()).map(|viewed| Location {
                        layout: viewed.layout.viewed(map, value.shape.len()),
                        ..viewed.clone()
                    })
                }
                (_, StorageChoice::Piece) => None,
                (_, StorageChoice::Transient) if value.len > 0 => None,
                (_, StorageChoice::Alias) => {
                    operand().map(|operand| contiguous(operand.slot, operand.layout.offset))
                }
                _ => {
                    slots.push(SlotFacts {
                        bytes: value.bytes(),
                        readable: value.bytes(),
                        is_huge: false,
                        array: Some(of.len()),
                    });
                    Some(contiguous(slots.len() - 1, 0))
                }
            });
            if matches!(demand.storage, StorageChoice::OwnStep(_)) {
                for (at, (region, &piece)) in value.regions.iter().zip(value.operands).enumerate() {
                    of[piece] = Some(Location {
                        slot: slots.len() - 1,
                        layout: region.clone(),
                        drift: value.note.drift(at),
                    });
                }
                // Its kernels may be writing what lies beside a read.
                if let Some(base) = value.base().and_then(|base| of[base].as_ref()) {
                    slots[base.slot].readable = 0;
                }
                if !value.regions.is_empty() {
                    slots.last_mut().expect("it has a slot").readable = 0;
                }
            }
        }
        Self { of, slots }
    }

    pub fn get(&self, value: ValueId) -> Option<&Location> {
        self.of[value].as_ref()
    }
}

impl std::ops::Index<ValueId> for Locations {
    type Output = Location;

    fn index(&self, value: ValueId) -> &Location {
        self.get(value).expect("what is loaded or stored has a place")
    }
}
