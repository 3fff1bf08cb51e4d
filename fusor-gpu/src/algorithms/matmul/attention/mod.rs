//! Attention that never stores a score.
//!
//! A workgroup takes a block of queries through the keys, a slab at a time. Each query keeps its greatest score so far, with the sum
//! of its weights and of its weighted values. When the greatest grows, both sums shrink to match.

mod cores;
mod quartets;

use std::f32::consts::LOG2_E;

use fusor_core::ir::{Attention, RegisterType, Storage};
use fusor_core::{DType, Result};

use super::slab::{Reading, SlabShape, Slabs};
use super::source::Source;
use super::tiled::batch_coordinates;
use super::{MatmulSide, narrow};
use crate::draft::KernelDraft;
use crate::kernel::{Estimate, Shuffle, SourceBuilder, TensorCores, Val, Var};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList};

pub(crate) const THREADS: usize = 128;

/// How a workgroup's threads share the two products.
trait Method<'k> {
    /// Those of which this thread has scores.
    fn queries(&self) -> &[Query<'k>];

    /// Its scores with a slab of keys, query after query.
    fn scores(&self, keys: &Slabs<'k>, slab: Val<'k>) -> Vec<Val<'k>>;

    /// The key, within the slab, of a query's score of this number.
    fn key(&self, number: usize) -> Val<'k>;

    /// Takes a slab of values into the sums.
    fn add_values(&self, scores: &[Val<'k>], values: &Slabs<'k>, slab: Val<'k>);

    fn store(&self);
}

/// The running softmax of one query.
struct Query<'k> {
    number: Val<'k>,
    greatest: Var<'k>,
    total: Var<'k>,
}

/// A workgroup's queries.
struct Block<'k> {
    draft: &'k KernelDraft<'k>,
    task: &'k Attention,
    /// The counts of all queries and keys.
    counts: [Val<'k>; 2],
    first: Val<'k>,
    /// Its place in the batch, as one number and by axis.
    matrix: Val<'k>,
    place: Vec<Val<'k>>,
}

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Attention) -> Result<()> {
    let (k, [depth, width]) = (&SourceBuilder::new(capabilities, THREADS as u32), task.widths);
    let (has_cores, is_narrow) = (capabilities.has_tensor_cores(task.dtype), depth.max(width) <= 64);
    // A thread's registers hold half as many wide queries.
    let rows = if is_narrow && task.queries > 64 { 128 } else { 64 };
    let step = if has_cores { 32 } else { 8 } * (1 + usize::from(is_narrow));
    let copies = SlabShape::copies(capabilities, has_cores);
    let count = task.batch.iter().product::<usize>();
    let extents = [[task.queries, depth], [task.keys, depth], [task.keys, width], [task.queries, task.keys]];
    let spans = task.operands.iter().zip(extents).map(|(own, extents)| own.span(&task.batch, extents));
    let draft =
        &KernelDraft::new(k, capabilities.index_type(spans.fold(count * task.queries * width, usize::max))?);
    let [queries, keys, matrices] = [task.queries, task.keys, count].map(|own| draft.size(draft.index, own));
    k.keep_resident(2);
    // The last queries see most keys, so they start first.
    let (from_end, matrix) = k.flat_group().cast(draft.index).div_rem(matrices);
    k.return_if(from_end.ge(queries.div_ceil(rows)));
    let (first, place) =
        ((queries.div_ceil(rows) - 1 - from_end) * rows, batch_coordinates(draft, matrix, &task.batch));
    let cores = has_cores.then(|| TensorCores::new(k, task.dtype));
    let block = &Block { draft, task, counts: [queries, keys], first, matrix, place };

    let (way, instructions) = if let Some(cores) = &cores {
        block.attend(&cores::OnCores::new(block, cores, rows), [rows, step, copies], Some(cores));
        ("on tensor cores", rows * (depth + width) / 4)
    } else {
        block.attend(&quartets::Quartets::new(block, rows), [rows, step, copies], None);
        ("in quartets of lanes", rows * (depth + width))
    };
    let work = GpuWork::instructions(instructions, RegisterType::F32)
        + GpuWork::bytes(task.dtype.size() * (depth + width));
    let groups = count * task.queries.div_ceil(rows);
    draft.finish(launches, format!("attention by {rows} queries {way}"), groups, work * task.keys)
}

impl<'k> Block<'k> {
    /// The operand of this number, whose lines are its rows or else its columns.
    fn side(&self, entry: usize, dtype: DType, by_rows: bool) -> MatmulSide<'k> {
        let matrices = &self.task.operands[entry];
        MatmulSide::of(self.draft, (entry, Storage::of(dtype)), matrices, &self.place, by_rows)
    }

    fn float(&self, number: f64) -> Var<'k> {
        self.draft.k.var(self.draft.k.constant(RegisterType::F32, number))
    }

    fn query(&self, number: Val<'k>) -> Query<'k> {
        Query { number, greatest: self.float(f64::NEG_INFINITY), total: self.float(0.0) }
    }

    /// How many keys a query sees, apart from the mask.
    fn seen(&self, query: Val<'k>) -> Val<'k> {
        let [queries, keys] = self.counts;
        if self.task.options.is_causal { (keys + query + 1).max(queries) - queries } else { keys }
    }

    /// Takes so many `rows` of queries through the keys, `step` at a time, in slabs with so many `copies`.
    fn attend(
        &self,
        method: &impl Method<'k>,
        [rows, step, copies]: [usize; 3],
        cores: Option<&'k TensorCores<'k>>,
    ) {
        let (draft, task, is_paired) = (self.draft, self.task, cores.is_some());
        let slabs = [(1, task.widths[0]), (2, task.widths[1])].map(|(entry, lines)| {
            let own = &task.operands[entry];
            let strides = [own.column_stride, own.row_stride];
            let reading = Reading::new(own, [lines, task.keys], strides, SlabShape::vector(is_paired));
            let reading =
                Reading { along_depth: false, has_vectors: reading.has_vectors && !reading.along_depth };
            Slabs::new(
                draft,
                (Source::Stored(self.side(entry, task.dtype, false)), task.dtype),
                SlabShape {
                    lines,
                    depth: step,
                    padding: if is_paired { 4 } else { 0 },
                    reading,
                    is_paired,
                    copies,
                },
                [0, lines].map(|own| draft.k.constant(draft.index, own)),
                cores,
            )
        });
        let mask = (task.operands.len() > 3).then(|| self.side(3, DType::Bool, true));
        // Keys that no query of the block sees are skipped.
        let seen = self.seen((self.first + rows).min(self.counts[0]) - 1).max(1);
        let seen_by_all = self.seen(self.first);
        Slabs::each(&slabs, [seen.like(0), seen], |current, range| {
            let scores = method.scores(&slabs[0], current);
            let is_whole = range[1].le(seen_by_all)
                & (range[1] - range[0]).eq(step)
                & draft.k.bits(RegisterType::Bool, mask.is_none().into());
            let masked = || self.masked(method, mask, &scores, range).into();
            method.add_values(
                &draft.k.either(!is_whole, &scores, masked, Default::default),
                &slabs[1],
                current,
            );
        });
        method.store();
    }

    /// With minus infinity for each key of this `range` that its query does not see.
    fn masked(
        &self,
        method: &impl Method<'k>,
        mask: Option<MatmulSide<'k>>,
        scores: &[Val<'k>],
        [start, end]: [Val<'k>; 2],
    ) -> Vec<Val<'k>> {
        let (queries, mut masked) = (method.queries(), Vec::new());
        for (query, scores) in queries.iter().zip(scores.chunks(scores.len() / queries.len())) {
            let number = query.number.min(self.counts[0] - 1);
            for (at, &score) in scores.iter().enumerate() {
                let key = start + method.key(at);
                let allows = |mask: MatmulSide<'k>| {
                    let place =
                        mask.offset + number * mask.line_stride + key.min(end - 1) * mask.depth_stride;
                    mask.buffer.load(place).ne(0)
                };
                let is_seen =
                    mask.map(allows).into_iter().fold(key.lt(self.seen(number).min(end)), |a, b| a & b);
                masked.push(is_seen.select(score, f64::NEG_INFINITY));
            }
        }
        masked
    }

    /// The weights of a thread's `scores`, and what the query's earlier sums shrink by. So many `lanes` share the query's scores.
    fn weigh(&self, query: &Query<'k>, scores: &[Val<'k>], lanes: usize) -> (Vec<Val<'k>>, Val<'k>) {
        let rate = f32::from_bits(self.task.options.scale_bits) * LOG2_E;
        let (rate, before) =
            (self.draft.u32(rate.to_bits() as usize).bitcast(RegisterType::F32), query.greatest.get());
        let own = scores.iter().fold(before, |most, &own| most.rough_max(own));
        let greatest = across_lanes(own, lanes, Val::rough_max);
        let shift = greatest.gt(f64::from(f32::MIN)).select(greatest, 0);
        // Subtracting first gives the greatest a weight of exactly 1, however large it is.
        let weight = |&score: &Val<'k>| self.draft.k.estimate(Estimate::Exp2, (score - shift) * rate);
        let (weights, shrink) = (Vec::from_iter(scores.iter().map(weight)), weight(&before));
        query.greatest.set(greatest);
        let added = weights.iter().copied().reduce(|sum, own| sum + own).expect("it has scores");
        query.total.set(query.total.get().mul_add(shrink, added));
        (weights, shrink)
    }

    /// Stores a thread's `sums` of one query over its `total`, so many `together`. The sum of each number has its `column`.
    fn store(
        &self,
        [number, total]: [Val<'k>; 2],
        sums: &[Var<'k>],
        together: usize,
        column: impl Fn(usize) -> Val<'k>,
    ) {
        let (draft, dtype) = (self.draft, self.task.dtype);
        let output = draft.buffer(BufferSlot::Task(self.task.operands.len()), Storage::of(dtype), true);
        let share = total.like(1.0) / total.eq(0).select(total.like(1.0), total);
        draft.k.when(number.lt(self.counts[0]), || {
            let start = (self.matrix * self.counts[0] + number) * self.task.widths[1];
            for (at, sums) in sums.chunks(together).enumerate() {
                let means = Vec::from_iter(sums.iter().map(|sum| narrow(dtype, sum.get() * share)));
                output.store_vector(start + column(together * at), &means);
            }
        });
    }
}

/// `value` in the lane whose number differs by these `bits`.
fn from_lane(value: Val<'_>, bits: usize) -> Val<'_> {
    if bits == 0 { value } else { value.builder().shuffle(Shuffle::Xor, value, bits) }
}

/// Combines the values of so many neighbouring `lanes`.
fn across_lanes<'k>(value: Val<'k>, lanes: usize, combine: impl Fn(Val<'k>, Val<'k>) -> Val<'k>) -> Val<'k> {
    (0..lanes.ilog2()).fold(value, |own, bit| combine(own, from_lane(own, 1 << bit)))
}
