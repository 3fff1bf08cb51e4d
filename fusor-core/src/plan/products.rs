//! Joining a matrix product with the maps around it, as one [`Contraction`].
//!
//! In `relu(x.matmul(w.cast()) + b)`, the cast is read only by the product, and the product only by the map that ends in
//! `relu`. So neither need be stored.

use std::sync::Arc;

use super::builder::{Lowered, position_or_push};
use super::joining::{Candidate, Joined, SlotUse};
use super::order::Footing;
use super::{Action, Place, ScalarArgument};
use crate::ir::{
    Access, BufferUse, Contraction, Layout, Matmul, ProductSink, ProductSource, Products, RowOp, Stage,
    StageBuffer, Stencil, Target, Task,
};

/// A smaller product gains less than a launch, and is not worth a kernel of its own.
const LEAST_RESULTS: usize = 1 << 14;
/// The instructions of a map that makes an operand. Each tile of the product runs it again.
const LONGEST_SOURCE: usize = 8;
/// Those of a map that takes the result.
const LONGEST_SINK: usize = 64;
/// The scalars of each.
const MOST_SCALARS: usize = 12;

pub(super) fn contractions(launches: &[Candidate], slots: &[SlotUse], target: &Target) -> Vec<Joined> {
    let (mut readers, mut writers) = (vec![Vec::new(); slots.len()], vec![Vec::new(); slots.len()]);
    for (number, launch) in launches.iter().enumerate() {
        launch.footing.reads.iter().for_each(|&slot| readers[slot].push(number));
        launch.footing.writes.iter().for_each(|&slot| writers[slot].push(number));
    }
    let (mut is_taken, mut joined) = (vec![false; launches.len()], Vec::new());
    for (number, launch) in launches.iter().enumerate() {
        // The launch at the other end of a slot that passes between two, if it is a plain map.
        let partner = |slot: usize| {
            let (&[writer], &[reader]) = (&writers[slot][..], &readers[slot][..]) else { return None };
            let other = if writer == number { reader } else { writer };
            let map = launches[other].rows.filter(|_| !launches[other].has_base && !is_taken[other])?.0;
            let is_plain =
                map.program.column_axes == 0 && !map.program.has_inner_axis && map.drifts.is_empty();
            (is_plain && map.scalars.len() <= MOST_SCALARS && slots[slot].until <= reader + 1)
                .then_some((other, map))
        };
        let own = launch.task.and_then(|action| join(number, action, partner, slots, target));
        own.iter().flat_map(|own| &own.launches).for_each(|&launch| is_taken[launch] = true);
        joined.extend(own);
    }
    joined
}

fn join<'a>(
    number: usize,
    action: &Action<Task>,
    partner: impl Fn(usize) -> Option<(usize, &'a Lowered)>,
    slots: &[SlotUse],
    target: &Target,
) -> Option<Joined> {
    let mut own = match &action.work {
        Task::Matmul(product) if target.products == Products::Fused => Contraction::plain(product.clone()),
        Task::Contract(own) if target.products != Products::Plain => (**own).clone(),
        _ => return None,
    };
    let Matmul { m, n, k, .. } = own.product;
    let results = own.product.batch.iter().product::<usize>() * m * n;
    (m.min(n).min(k) >= Contraction::LEAST_EXTENT && results >= LEAST_RESULTS).then_some(())?;
    let ends = [0, 1, 2].map(|end| action.buffers[end].slot);
    let mut draft =
        ContractionDraft { launches: vec![number], bytes: action.bytes, ..ContractionDraft::default() };
    own.sink = match partner(ends[2]).filter(|(_, map)| takes_each_once(map, ends[2], results)) {
        Some(map) => ProductSink::Mapped(draft.take(map, ends[2], slots)),
        None => ProductSink::Stored(draft.bind(ends[2], true)),
    };
    for (side, source) in own.sources.iter_mut().enumerate() {
        let slot = ends[side];
        let is_fit = |map: &Lowered| {
            ends[0] != ends[1]
                && widens(map, slots[slot].bytes)
                && own.product.covers(side, map.geometry.extents.iter().product())
        };
        match (source, partner(slot).filter(|(_, map)| is_fit(map))) {
            (source @ ProductSource::Stored(_), Some(map)) => {
                *source = ProductSource::Mapped(draft.take(map, slot, slots))
            }
            (ProductSource::Stored(entry) | ProductSource::Windows(entry, _), _) => {
                *entry = draft.bind(slot, false)
            }
            (ProductSource::Mapped(_), _) => unreachable!("only this pass makes one"),
        }
    }
    let ContractionDraft { mut launches, bound, scalars, fields, bytes } = draft;
    (!fields.is_empty() && bound.len() <= target.max_buffers).then_some(())?;
    launches.sort_unstable();
    let slots =
        |are_written: bool| bound.iter().filter(|own| own.1 == are_written).map(|own| own.0).collect();
    let footing = Footing { reads: slots(false), writes: slots(true), ..Footing::default() };
    let buffers = bound.iter().map(|own| Place { slot: own.0, offset: 0 }).collect();
    Some(Joined {
        launches,
        action: Action::new(Task::Contract(own.into()), buffers, scalars, bytes),
        footing,
        fields,
    })
}

/// Whether a map loads each of the `len` elements of `slot` for one of its own, and stores neighbours side by side.
fn takes_each_once(Lowered { program, geometry, slots, .. }: &Lowered, slot: usize, len: usize) -> bool {
    let mut loads = program.body.iter().filter_map(|line| match line.op {
        RowOp::Load { buffer, access, index } if slots[buffer] == slot => {
            Some((&geometry.accesses[access], index))
        }
        _ => None,
    });
    let (Some((access, None)), None) = (loads.next(), loads.next()) else { return false };
    let keeps_neighbours =
        |store: &Access| access.strides.iter().zip(&store.strides).all(|pair| *pair.0 != 1 || *pair.1 == 1);
    let axes = access.strides.iter().map(|&stride| stride as usize).zip(geometry.extents.iter().copied());
    (access.offset, access.edges.len(), Layout::nested_len(axes)) == (0, 0, Some(len))
        && geometry.extents.iter().product::<usize>() == len
        && program.body.len() <= LONGEST_SINK
        && program.stores.iter().all(|store| keeps_neighbours(&geometry.accesses[store.access]))
}

/// Whether a short map makes one row-major array of these `bytes`, from about half as many or fewer.
fn widens(Lowered { program, geometry, .. }: &Lowered, bytes: usize) -> bool {
    let [store] = program.stores[..] else { return false };
    let (access, whole) = (&geometry.accesses[store.access], Layout::contiguous(&geometry.extents));
    let is_cheap = |op: RowOp| !matches!(op, RowOp::MathFn(..) | RowOp::MathFn2(..));
    (access.offset, &access.strides[..]) == (0, &whole.strides[..])
        && geometry.extents.iter().product::<usize>() * program.buffers[store.buffer].storage.size() == bytes
        && program.bytes_moved(geometry) <= bytes + bytes / 8 * 5
        && program.body.len() <= LONGEST_SOURCE
        && program.body.iter().all(|line| is_cheap(line.op))
}

/// A contraction so far, with what its launch binds.
#[derive(Default)]
struct ContractionDraft {
    launches: Vec<usize>,
    /// Each slot, and whether it is written.
    bound: Vec<(usize, bool)>,
    scalars: Vec<ScalarArgument>,
    fields: Vec<usize>,
    bytes: usize,
}

impl ContractionDraft {
    fn bind(&mut self, slot: usize, is_written: bool) -> usize {
        position_or_push(&mut self.bound, (slot, is_written))
    }

    /// Takes in the map of a launch, for which `field` is then no buffer.
    fn take(&mut self, (launch, map): (usize, &Lowered), field: usize, slots: &[SlotUse]) -> Stage {
        let Lowered { program, geometry, .. } = map.clone();
        self.launches.push(launch);
        self.fields.push(field);
        self.bytes = (self.bytes + program.bytes_moved(&geometry)).saturating_sub(2 * slots[field].bytes);
        let buffer = |(&slot, own): (&usize, &BufferUse)| match slot == field {
            true => StageBuffer::Field(0),
            false => StageBuffer::Bound(self.bind(slot, own.written)),
        };
        let buffers = map.slots.iter().zip(&program.buffers).map(buffer).collect();
        let scalars = (self.scalars.len()..).take(map.scalars.len()).collect();
        self.scalars.extend(&map.scalars);
        Stage { stencil: Arc::new(Stencil { program, geometry, taps: Vec::new() }), buffers, scalars }
    }
}
