//! Attention's products on tensor cores. Four lanes share a query, each with a quarter of its scores and of its sums.

use super::{Block, Method, Query, THREADS, across_lanes};
use crate::algorithms::matmul::slab::Slabs;
use crate::kernel::{MATRIX_LANES, MATRIX_SIDE, MatrixFactor, Side, TensorCores, Val, Var};

/// A thread's rows are this far apart, and so are its pairs of columns.
const GAP: usize = 8;
const LANES: usize = 4;

pub(super) struct OnCores<'k> {
    block: &'k Block<'k>,
    cores: &'k TensorCores<'k>,
    queries: Vec<Query<'k>>,
    sums: Vec<Vec<Var<'k>>>,
    /// The queries, by matrix and by step along their depth.
    factors: Vec<Vec<MatrixFactor<'k>>>,
}

impl<'k> OnCores<'k> {
    pub fn new(block: &'k Block<'k>, cores: &'k TensorCores<'k>, rows: usize) -> Self {
        let (draft, [depth, width], own_rows) =
            (block.draft, block.task.widths, rows * MATRIX_LANES / THREADS);
        let top =
            block.first + (draft.k.thread() / MATRIX_LANES * own_rows + cores.corner()[0]).cast(draft.index);
        let queries = Vec::from_iter((0..own_rows).step_by(GAP).map(|row| block.query(top + row)));
        let sums = queries.iter().map(|_| (0..width / LANES).map(|_| block.float(0.0)).collect()).collect();
        let mut all = Self { block, cores, queries, sums, factors: Vec::new() };
        let side = block.side(0, block.task.dtype, true);
        let factor = |rows: &[Query<'k>], step: usize| {
            let pair = |[down, across]: [usize; 2]| {
                let start = side.offset + rows[down / GAP].number.min(block.counts[0] - 1) * side.line_stride;
                let [a, b] = [0, 1].map(|at| {
                    side.buffer.load(start + all.key(4 * step + across / 4 + at) * side.depth_stride)
                });
                a | b << 16
            };
            cores.left(&TensorCores::PAIRS.map(pair))
        };
        let steps = |rows| (0..depth / MATRIX_SIDE).map(|step| factor(rows, step)).collect();
        all.factors = all.queries.chunks(2).map(steps).collect();
        all
    }

    /// Each of `lefts`, which are by step, times the right factor of each step.
    fn multiply(
        &self,
        lefts: &[Vec<MatrixFactor<'k>>],
        right: impl Fn(usize) -> MatrixFactor<'k>,
    ) -> Vec<Vec<Val<'k>>> {
        let sums = Vec::from_iter(lefts.iter().map(|_| self.cores.zeros()));
        for step in 0..lefts[0].len() {
            let right = right(step);
            sums.iter().zip(lefts).for_each(|(sum, left)| self.cores.multiply_add(sum, &left[step], &right));
        }
        sums.iter().flat_map(|own| self.cores.rows(std::slice::from_ref(own))).collect()
    }

    fn right(
        &self,
        slabs: &Slabs<'k>,
        slab: Val<'k>,
        corner: [usize; 2],
        contracts_keys: bool,
    ) -> MatrixFactor<'k> {
        let corner = corner.map(|own| own * MATRIX_SIDE);
        slabs.factor(self.cores, Side::Right, slab, slab.like(0), corner, contracts_keys)
    }
}

impl<'k> Method<'k> for OnCores<'k> {
    fn queries(&self) -> &[Query<'k>] {
        &self.queries
    }

    fn scores(&self, keys: &Slabs<'k>, slab: Val<'k>) -> Vec<Val<'k>> {
        let with_keys = |at| self.multiply(&self.factors, |step| self.right(keys, slab, [step, at], false));
        let all = Vec::from_iter((0..keys.shape.depth / MATRIX_SIDE).map(with_keys));
        (0..self.queries.len()).flat_map(|row| all.iter().flat_map(move |own| &own[row])).copied().collect()
    }

    /// It is also the column of any of a thread's elements in a row.
    fn key(&self, number: usize) -> Val<'k> {
        (self.cores.corner()[1] + (number / 2 * GAP + number % 2)).cast(self.block.draft.index)
    }

    fn add_values(&self, scores: &[Val<'k>], values: &Slabs<'k>, slab: Val<'k>) {
        let (cores, mut pairs, mut shrinks) = (self.cores, Vec::new(), Vec::new());
        for (query, scores) in self.queries.iter().zip(scores.chunks(scores.len() / self.queries.len())) {
            let (weights, shrink) = self.block.weigh(query, scores, LANES);
            pairs.push(Vec::from_iter(weights.chunks(2).map(|own| cores.pair(own[0], own[1]))));
            shrinks.push(shrink);
        }
        let factor = |rows: &[Vec<Val<'k>>], step: usize| {
            cores.left(&TensorCores::PAIRS.map(|[down, across]| rows[down / GAP][2 * step + across / GAP]))
        };
        let steps =
            |rows| Vec::from_iter((0..values.shape.depth / MATRIX_SIDE).map(|step| factor(rows, step)));
        let weights = Vec::from_iter(pairs.chunks(2).map(steps));
        for at in 0..values.shape.lines / MATRIX_SIDE {
            let rows = self.multiply(&weights, |step| self.right(values, slab, [at, step], true));
            for ((sums, &shrink), terms) in self.sums.iter().zip(&shrinks).zip(rows) {
                sums[4 * at..]
                    .iter()
                    .zip(terms)
                    .for_each(|(sum, term)| sum.set(sum.get().mul_add(shrink, term)));
            }
        }
    }

    fn store(&self) {
        for (query, sums) in self.queries.iter().zip(&self.sums) {
            let total = across_lanes(query.total.get(), LANES, |a, b| a + b);
            self.block.store([query.number, total], sums, 2, |at| self.key(at));
        }
    }
}
