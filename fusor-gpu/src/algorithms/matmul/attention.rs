//! Attention on tensor cores, which never stores a score.
//!
//! A workgroup takes 128 queries through the keys, 64 at a time. Each query keeps its greatest score so far, with the sum of its
//! weights and of its weighted values. When the greatest grows, both sums shrink to match.

use std::f32::consts::LOG2_E;

use fusor_core::ir::{Attention, RegisterType, Storage};
use fusor_core::{DType, Result};

use super::slab::{Reading, SlabShape, Slabs};
use super::source::Source;
use super::tiled::batch_coordinates;
use super::{MatmulSide, narrow};
use crate::draft::KernelDraft;
use crate::kernel::{
    Estimate, MATRIX_LANES, MATRIX_SIDE, MatrixFactor, Shuffle, Side, SourceBuilder, TensorCores, Val, Var,
};
use crate::{BufferSlot, Capabilities, GpuWork, LaunchList};

const SUBGROUPS: usize = 4;
pub(crate) const THREADS: usize = SUBGROUPS * MATRIX_LANES;
/// A thread's rows are this far apart, and so are its pairs of columns.
const GAP: usize = 8;

/// One query, of which each of four lanes has a quarter of the columns.
struct Query<'k> {
    number: Val<'k>,
    greatest: Var<'k>,
    total: Var<'k>,
    sums: Vec<Var<'k>>,
}

struct Block<'k> {
    draft: &'k KernelDraft<'k>,
    task: &'k Attention,
    cores: &'k TensorCores<'k>,
    queries: Vec<Query<'k>>,
    /// The counts of all queries and keys.
    counts: [Val<'k>; 2],
    mask: Option<MatmulSide<'k>>,
}

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Attention) -> Result<()> {
    let (k, [depth, width]) = (&SourceBuilder::new(capabilities, THREADS as u32), task.widths);
    let is_narrow = depth.max(width) <= 64;
    let (matrices, step) = (1 + usize::from(is_narrow && task.queries > 64), if is_narrow { 64 } else { 32 });
    let (rows, count) = (SUBGROUPS * matrices * MATRIX_SIDE, task.batch.iter().product::<usize>());
    let extents = [[task.queries, depth], [task.keys, depth], [task.keys, width], [task.queries, task.keys]];
    let spans = task.operands.iter().zip(extents).map(|(own, extents)| own.span(&task.batch, extents));
    let draft =
        &KernelDraft::new(k, capabilities.index_type(spans.fold(count * task.queries * width, usize::max))?);
    let ([queries, keys, count_given], blocks) = (
        [task.queries, task.keys, count].map(|own| draft.size(draft.index, own)),
        task.queries.div_ceil(rows),
    );
    k.keep_resident(2);
    // The last queries see most keys, so they start first.
    let (from_end, matrix) = k.flat_group().cast(draft.index).div_rem(count_given);
    k.return_if(from_end.ge(queries.div_ceil(rows)));
    let (first, at) =
        ((queries.div_ceil(rows) - 1 - from_end) * rows, batch_coordinates(draft, matrix, &task.batch));
    let side = |entry: usize, dtype: DType, by_rows: bool| {
        MatmulSide::of(draft, (entry, Storage::of(dtype)), &task.operands[entry], &at, by_rows)
    };

    let cores = &TensorCores::new(k, task.dtype);
    let top =
        first + (k.thread() / MATRIX_LANES * (matrices * MATRIX_SIDE) + cores.corner()[0]).cast(draft.index);
    let float = |number: f64| k.var(k.constant(RegisterType::F32, number));
    let query = |row: usize| Query {
        number: top + row * GAP,
        greatest: float(f64::NEG_INFINITY),
        total: float(0.0),
        sums: (0..width / 4).map(|_| float(0.0)).collect(),
    };
    let mask = (task.operands.len() > 3).then(|| side(3, DType::Bool, true));
    let block = Block {
        draft,
        task,
        cores,
        queries: (0..2 * matrices).map(query).collect(),
        counts: [queries, keys],
        mask,
    };
    let factors = block.query_factors(side(0, task.dtype, true));
    let slabs = [(1, depth), (2, width)].map(|(entry, lines)| {
        let own = &task.operands[entry];
        let reading = Reading::new(
            own,
            [lines, task.keys],
            [own.column_stride, own.row_stride],
            SlabShape::vector(true),
        );
        let shape = SlabShape {
            lines,
            depth: step,
            padding: 4,
            reading: Reading { along_depth: false, has_vectors: reading.has_vectors && !reading.along_depth },
            is_paired: true,
        };
        Slabs::new(
            draft,
            (Source::Stored(side(entry, task.dtype, false)), task.dtype),
            shape,
            [0, lines].map(|own| k.constant(draft.index, own)),
            Some(cores),
        )
    });
    // Keys that no query of the block sees are skipped.
    let seen = block.seen((first + rows).min(queries) - 1).max(1);
    let seen_by_all = block.seen(first);
    Slabs::each(&slabs, [keys.like(0), seen], |current, range| {
        let scores = block.scores(&factors, &slabs[0], current);
        let is_whole = range[1].le(seen_by_all)
            & (range[1] - range[0]).eq(step)
            & k.bits(RegisterType::Bool, block.mask.is_none().into());
        let scores = k.either(!is_whole, &scores, || block.masked(&scores, range).into(), Default::default);
        block.add_values(&scores, &slabs[1], current);
    });
    block.store(matrix);

    let work = GpuWork::instructions(rows * (depth + width) / 4, RegisterType::F32)
        + GpuWork::bytes(2 * (depth + width));
    draft.finish(
        launches,
        format!("attention by {rows} queries on tensor cores"),
        count * blocks,
        work * task.keys,
    )
}

impl<'k> Block<'k> {
    /// How many keys a query sees, apart from the mask.
    fn seen(&self, query: Val<'k>) -> Val<'k> {
        let [queries, keys] = self.counts;
        if self.task.options.is_causal { (keys + query + 1).max(queries) - queries } else { keys }
    }

    /// The column of a thread's element of this number in a row.
    fn column(&self, number: usize) -> Val<'k> {
        (self.cores.corner()[1] + (number / 2 * GAP + number % 2)).cast(self.draft.index)
    }

    /// By matrix of queries, and by step along their depth.
    fn query_factors(&self, side: MatmulSide<'k>) -> Vec<Vec<MatrixFactor<'k>>> {
        let factor = |rows: &[Query<'k>], step: usize| {
            let pair = |[down, across]: [usize; 2]| {
                let start = side.offset + rows[down / GAP].number.min(self.counts[0] - 1) * side.line_stride;
                let [a, b] = [0, 1].map(|at| {
                    side.buffer.load(start + self.column(4 * step + across / 4 + at) * side.depth_stride)
                });
                a | b << 16
            };
            self.cores.left(&TensorCores::PAIRS.map(pair))
        };
        let steps = self.task.widths[0] / MATRIX_SIDE;
        self.queries.chunks(2).map(|rows| (0..steps).map(|step| factor(rows, step)).collect()).collect()
    }

    /// Those that this thread owns with a slab of keys, query after query.
    fn scores(&self, queries: &[Vec<MatrixFactor<'k>>], keys: &Slabs<'k>, slab: Val<'k>) -> Vec<Val<'k>> {
        let (cores, blocks) = (self.cores, keys.shape.depth / MATRIX_SIDE);
        let sums = Vec::from_iter(queries.iter().map(|_| Vec::from_iter((0..blocks).map(|_| cores.zeros()))));
        for (step, block) in
            (0..queries[0].len()).flat_map(|step| (0..blocks).map(move |block| (step, block)))
        {
            let right = keys.factor(
                cores,
                Side::Right,
                slab,
                slab.like(0),
                [step, block].map(|own| own * MATRIX_SIDE),
                false,
            );
            sums.iter()
                .zip(queries)
                .for_each(|(sums, left)| cores.multiply_add(&sums[block], &left[step], &right));
        }
        sums.iter().flat_map(|row| cores.rows(row)).flatten().collect()
    }

    /// With minus infinity for each key of this `range` that its query does not see.
    fn masked(&self, scores: &[Val<'k>], [start, end]: [Val<'k>; 2]) -> Vec<Val<'k>> {
        let mut masked = Vec::new();
        for (query, scores) in self.queries.iter().zip(scores.chunks(scores.len() / self.queries.len())) {
            let number = query.number.min(self.counts[0] - 1);
            for (at, &score) in scores.iter().enumerate() {
                let key = start + self.column(at);
                let allows = |mask: MatmulSide<'k>| {
                    mask.buffer
                        .load(mask.offset + number * mask.line_stride + key.min(end - 1) * mask.depth_stride)
                        .ne(0)
                };
                let is_seen =
                    self.mask.map(allows).into_iter().fold(key.lt(self.seen(number).min(end)), |a, b| a & b);
                masked.push(is_seen.select(score, f64::NEG_INFINITY));
            }
        }
        masked
    }

    /// Takes a slab of values into the sums.
    fn add_values(&self, scores: &[Val<'k>], values: &Slabs<'k>, slab: Val<'k>) {
        let (k, cores) = (self.draft.k, self.cores);
        let rate = f32::from_bits(self.task.options.scale_bits) * LOG2_E;
        let rate = self.draft.u32(rate.to_bits() as usize).bitcast(RegisterType::F32);
        let (mut pairs, mut shrinks) = (Vec::new(), Vec::new());
        for (query, scores) in self.queries.iter().zip(scores.chunks(scores.len() / self.queries.len())) {
            let before = query.greatest.get();
            let greatest =
                across_lanes(scores.iter().fold(before, |most, &own| most.rough_max(own)), Val::rough_max);
            let shift = -(greatest.gt(f64::from(f32::MIN)).select(greatest, 0) * rate);
            let weight = |score: &Val<'k>| k.estimate(Estimate::Exp2, score.mul_add(rate, shift));
            let (weights, shrink) = (Vec::from_iter(scores.iter().map(weight)), weight(&before));
            query.greatest.set(greatest);
            query.total.set(weights.iter().fold(query.total.get() * shrink, |sum, &own| sum + own));
            pairs.push(Vec::from_iter(weights.chunks(2).map(|own| cores.pair(own[0], own[1]))));
            shrinks.push(shrink);
        }
        let steps = values.shape.depth / MATRIX_SIDE;
        let factor = |rows: &[Vec<Val<'k>>], step: usize| {
            cores.left(&TensorCores::PAIRS.map(|[down, across]| rows[down / GAP][2 * step + across / GAP]))
        };
        let weights = Vec::from_iter(
            pairs.chunks(2).map(|rows| Vec::from_iter((0..steps).map(|step| factor(rows, step)))),
        );
        for block in 0..values.shape.lines / MATRIX_SIDE {
            let sums = Vec::from_iter(weights.iter().map(|_| cores.zeros()));
            for step in 0..steps {
                let right = values.factor(
                    cores,
                    Side::Right,
                    slab,
                    slab.like(0),
                    [block, step].map(|own| own * MATRIX_SIDE),
                    true,
                );
                sums.iter()
                    .zip(&weights)
                    .for_each(|(sum, left)| cores.multiply_add(sum, &left[step], &right));
            }
            let rows = sums.iter().flat_map(|own| cores.rows(std::slice::from_ref(own)));
            for ((query, &shrink), terms) in self.queries.iter().zip(&shrinks).zip(rows) {
                query.sums[4 * block..]
                    .iter()
                    .zip(terms)
                    .for_each(|(sum, term)| sum.set(sum.get().mul_add(shrink, term)));
            }
        }
    }

    fn store(&self, matrix: Val<'k>) {
        let (k, dtype) = (self.draft.k, self.task.dtype);
        let output = self.draft.buffer(BufferSlot::Task(self.task.operands.len()), Storage::of(dtype), true);
        for query in &self.queries {
            let total = across_lanes(query.total.get(), |a, b| a + b);
            let share = total.like(1.0) / total.eq(0).select(total.like(1.0), total);
            k.when(query.number.lt(self.counts[0]), || {
                let start = (matrix * self.counts[0] + query.number) * self.task.widths[1];
                for (at, pair) in query.sums.chunks(2).enumerate() {
                    output.store_vector(
                        start + self.column(2 * at),
                        &[0, 1].map(|at| narrow(dtype, pair[at].get() * share)),
                    );
                }
            });
        }
    }
}

/// Combines the values of the four lanes that share a query.
fn across_lanes<'k>(value: Val<'k>, combine: impl Fn(Val<'k>, Val<'k>) -> Val<'k>) -> Val<'k> {
    [1, 2].into_iter().fold(value, |own, lane| combine(own, own.builder().shuffle(Shuffle::Xor, own, lane)))
}
