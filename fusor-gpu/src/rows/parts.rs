//! Combines the results of workgroups that share a row.
//!
//! Say four workgroups each sum a quarter of a row. Either they *leave* their sums in a buffer, for a
//! second stage to add. Or they *meet*: each posts its sum, waits for the other three and goes on, so that
//! a row too long for one workgroup still stays in registers from pass to pass.

use fusor_core::ir::RegisterType;

use super::arguments::{Divisor, RowArgument};
use super::layout::{DimRole, MAX_DIMS};
use super::reduce::PartialReduction;
use super::tile::{DimSet, Point, ThreadTile};
use crate::kernel::{KernelArray, Lanes, Val};
use crate::mailbox::WorkgroupMailbox;

/// The one dimension along which workgroups meet. As the first, it has them start together.
const COLUMNS: usize = 0;

/// One reduction of a pass. A thread has a [`PartialReduction`] for each of its points along `dims`.
pub(super) struct ReductionPlanes {
    pub dims: DimSet,
    /// The first of its planes of [`Partials`](super::stages::Partials).
    pub first_plane: usize,
}

/// Stores the workgroup's `partials` for the second stage.
pub(super) fn leave<'k>(
    tile: &ThreadTile<'k>,
    scratch: KernelArray<'k>,
    reduced: &[ReductionPlanes],
    partials: &[PartialReduction<'k>],
) {
    write(tile, reduced, partials, |address, word| scratch.store(address, word));
}

/// Posts the workgroup's `partials`, and replaces them with those of the part that has this thread's
/// number along the columns. A row has no more parts than threads.
pub(super) fn meet<'k>(
    tile: &ThreadTile<'k>,
    mailbox: WorkgroupMailbox<'k>,
    reduced: &[ReductionPlanes],
    partials: &mut [PartialReduction<'k>],
) {
    write(tile, reduced, partials, |address, word| mailbox.post(address, word));
    let (k, rows) = (tile.k, tile.dims_of(DimRole::Row));
    let is_a_part = tile.lanes[COLUMNS].lt(tile.argument(RowArgument::Divisor(Divisor::Groups(COLUMNS))));
    let part = tile.lanes[COLUMNS] * tile.argument(RowArgument::PartStride);
    let points = reduced
        .iter()
        .flat_map(|reduced| tile.points(reduced.dims).into_iter().map(move |row| (reduced, row)));
    for ((reduced, row), partial) in points.zip(partials) {
        let nothing = PartialReduction { position: partial.position.map(|_| k.u32(u32::MAX)), ..*partial };
        let nothing = words(nothing.masked(k.bits(RegisterType::Bool, 0)));
        let wait = || {
            let addresses = planes(tile, reduced, part + start(tile, row));
            mailbox.wait(&addresses.take(nothing.len()).collect::<Lanes>())
        };
        let mut posted = k.either(is_a_part & tile.valid(row, rows), &nothing, wait, Lanes::new);
        partial.position = partial.position.and_then(|_| posted.pop());
        partial.value = Val::from_words(partial.value.ty(), posted);
    }
}

/// Starts to bring this workgroup's places in each of `planes` into cache.
pub(super) fn prefetch<'k>(tile: &ThreadTile<'k>, mailbox: WorkgroupMailbox<'k>, planes: usize) {
    let (plane, part) = (tile.lanes[COLUMNS], tile.groups[COLUMNS] * tile.argument(RowArgument::PartStride));
    let place = part + start(tile, [0; MAX_DIMS]);
    tile.k.when(plane.lt(planes), || mailbox.prefetch(place + plane * tile.argument(RowArgument::Plane)));
}

fn write<'k>(
    tile: &ThreadTile<'k>,
    reduced: &[ReductionPlanes],
    partials: &[PartialReduction<'k>],
    put: impl Fn(Val<'k>, Val<'k>),
) {
    let (rows, mut writes) = (tile.dims_of(DimRole::Row), tile.is_first());
    let (mut part, mut stride) = (tile.index(0), tile.argument(RowArgument::PartStride));
    for (dim, _) in tile.members(tile.dims_of(DimRole::Column)) {
        let groups = tile.argument(RowArgument::Divisor(Divisor::Groups(dim)));
        writes = writes & tile.groups[dim].lt(groups);
        (part, stride) = (part + tile.groups[dim] * stride, stride * groups);
    }
    for row in tile.points(rows) {
        tile.k.when(writes & tile.valid(row, rows), || {
            let mut first = 0;
            for reduced in reduced {
                let words = words(partials[first + tile.rank(row, reduced.dims)]);
                first += tile.points(reduced.dims).len();
                let addresses = planes(tile, reduced, part + start(tile, row));
                words.into_iter().zip(addresses).for_each(|(word, address)| put(address, word));
            }
        });
    }
}

fn words(partial: PartialReduction<'_>) -> Lanes<'_> {
    partial.value.words().into_iter().chain(partial.position).collect()
}

/// Where a row's first part is within a plane.
fn start<'k>(tile: &ThreadTile<'k>, row: Point) -> Val<'k> {
    let (mut address, mut stride) = (tile.index(0), tile.argument(RowArgument::RowStride));
    for (dim, _) in tile.members(tile.dims_of(DimRole::Row)) {
        address = address + tile.flat(dim, row).value() * stride;
        stride = stride * tile.argument(RowArgument::Extent(dim));
    }
    address
}

/// The address of one place in each of a reduction's planes.
fn planes<'k>(
    tile: &ThreadTile<'k>,
    reduced: &ReductionPlanes,
    place: Val<'k>,
) -> impl Iterator<Item = Val<'k>> + use<'k> {
    let plane = tile.argument(RowArgument::Plane);
    (reduced.first_plane..).map(move |number| place + plane * number)
}
