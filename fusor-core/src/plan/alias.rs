//! Whether a kernel can write into a buffer that it, or a later one, still reads.
//!
//! `x = &x * 2.0` can, since it reads each element just before it writes there. `t[5] = t[4] * 2.0` can,
//! since it reads nothing that it writes. `x = x.roll(1, 0)?` cannot.

use super::builder::Lowered;
use super::coordinates::Coordinate;
use super::fuse::{Fusion, Role};
use super::locate::Locations;
use super::updates::Slice;
use crate::ir::{Layout, Overlap, RowOp, Scope};

/// Whether a program keeps the promise of `BufferUse::written` with these two buffers as one.
pub(super) fn can_overwrite(Lowered { program, .. }: &Lowered, read: usize, written: usize) -> bool {
    let widest = if program.column_axes == 0 { Scope::Row } else { Scope::Element };
    let stores = || program.stores.iter().filter(|store| store.buffer == written);
    let is_in_step = |op: RowOp| match op {
        RowOp::Load { buffer, access, index } if buffer == read => {
            index.is_none() && stores().any(|store| store.access == access)
        }
        _ => true,
    };
    program.buffers[read].storage == program.buffers[written].storage
        && stores().all(|store| store.scope == widest)
        && program.body.iter().all(|line| is_in_step(line.op))
}

/// The loads and stores of each group, by their addresses.
pub(super) struct Accesses<'a> {
    fusion: &'a Fusion,
    locations: &'a Locations,
    /// By group.
    loads: Vec<Vec<usize>>,
}

impl<'a> Accesses<'a> {
    pub fn new(fusion: &'a Fusion, locations: &'a Locations) -> Self {
        let mut loads = vec![Vec::new(); fusion.groups.len()];
        for (read, own) in fusion.uses.iter().enumerate().filter(|(_, own)| own.role == Role::Loaded) {
            loads[own.group].push(read);
        }
        Self { fusion, locations, loads }
    }

    fn address(&self, read: usize) -> Coordinate {
        self.locations[self.fusion.uses[read].value].address(&self.fusion.uses[read].at)
    }

    /// Every address that a use can have.
    fn footprint(&self, read: usize) -> Slice {
        let (address, extents) =
            (self.address(read), &self.fusion.groups[self.fusion.uses[read].group].extents);
        let runs =
            address.terms.iter().filter_map(|(variable, stride)| Some((*stride, variable.count(extents)?)));
        let (strides, shape) = runs.unzip();
        Slice { layout: Layout { offset: address.offset as usize, strides }, shape, drift: address.drift() }
    }

    fn in_slot(&self, slot: usize) -> impl Fn(&usize) -> bool {
        move |&read| self.locations[self.fusion.uses[read].value].slot == slot
    }

    /// Whether these `groups`, run in turn, read the same if the slot `whole`, of this `shape`, is the
    /// buffer of the slot `base`.
    pub fn can_update(&self, groups: &[usize], base: usize, whole: usize, shape: &[usize]) -> bool {
        let mut written: Vec<(usize, Slice)> = Vec::new();
        groups.iter().all(|&group| {
            let stores = self.fusion.groups[group].stores.iter().map(|store| store.read);
            written.extend(stores.filter(self.in_slot(whole)).map(|store| (store, self.footprint(store))));
            self.loads[group].iter().copied().filter(self.in_slot(base)).all(|load| {
                let read = self.footprint(load);
                let is_safe = |(store, region): &(usize, Slice)| {
                    read.overlap(region, shape) == Overlap::Disjoint || self.is_in_step(load, *store)
                };
                written.iter().all(is_safe)
            })
        })
    }

    /// Whether only the thread that does a store does the load of that address.
    fn is_in_step(&self, load: usize, store: usize) -> bool {
        let (own, group) = (&self.fusion.uses[load], self.fusion.uses[store].group);
        let Some(store) = self.fusion.groups[group].stores.iter().find(|known| known.read == store) else {
            return false;
        };
        own.group == group
            && own.context.without(store.axes).is_empty()
            && self.address(load).equals(&self.address(store.read))
    }
}
