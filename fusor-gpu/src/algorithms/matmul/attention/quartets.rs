//! Attention's products in plain `f32` arithmetic.
//!
//! Four lanes share two or four queries. Each keeps a quarter of the columns of all of them in registers, and the softmax of one.
//! Lane `l` holds query `s ^ l` in its slot `s`, so its own is always in slot 0, and every exchange names fixed registers.

use super::{Block, Method, Query, THREADS, from_lane};
use crate::algorithms::matmul::slab::Slabs;
use crate::algorithms::matmul::widen;
use crate::kernel::{Val, Var};

const LANES: usize = 4;
/// The neighbouring columns of a lane, which one load fetches.
const VECTOR: usize = 4;

pub(super) struct Quartets<'k> {
    block: &'k Block<'k>,
    own: [Query<'k>; 1],
    /// By slot, this lane's columns of a query, and of its sums.
    queries: Vec<Vec<Val<'k>>>,
    sums: Vec<Vec<Var<'k>>>,
}

impl<'k> Quartets<'k> {
    pub fn new(block: &'k Block<'k>, rows: usize) -> Self {
        let (draft, [depth, width], slots) = (block.draft, block.task.widths, rows * LANES / THREADS);
        let thread = draft.k.thread().cast(draft.index);
        let own = [block.query(block.first + thread / LANES * slots + thread % slots)];
        let sums = (0..slots).map(|_| (0..width / LANES).map(|_| block.float(0.0)).collect()).collect();
        let (mut all, side) =
            (Self { block, own, queries: Vec::new(), sums }, block.side(0, block.task.dtype, true));
        let query = |slot: usize| {
            let start = side.offset + all.number(slot).min(block.counts[0] - 1) * side.line_stride;
            let element = |at| side.buffer.load(start + all.column(at) * side.depth_stride);
            (0..depth / LANES).map(|at| widen(block.task.dtype, element(at))).collect()
        };
        all.queries = (0..slots).map(query).collect();
        all
    }

    fn number(&self, slot: usize) -> Val<'k> {
        self.own[0].number ^ slot
    }

    /// The column of this lane's element of this number.
    fn column(&self, number: usize) -> Val<'k> {
        let draft = self.block.draft;
        (draft.k.thread() % LANES * VECTOR + (number / VECTOR * VECTOR * LANES + number % VECTOR))
            .cast(draft.index)
    }

    /// This lane's columns of one key or value of a slab.
    fn row(&self, slabs: &Slabs<'k>, slab: Val<'k>, key: usize) -> Vec<Val<'k>> {
        let (shape, thread) = (slabs.shape, self.block.draft.k.thread());
        let start = slab * shape.len() + thread % LANES * VECTOR;
        let vector = |column| slabs.shared.skip(key * shape.pitch() + column).load_vector(start, VECTOR);
        (0..shape.lines).step_by(VECTOR * LANES).flat_map(vector).collect()
    }
}

impl<'k> Method<'k> for Quartets<'k> {
    fn queries(&self) -> &[Query<'k>] {
        &self.own
    }

    fn scores(&self, keys: &Slabs<'k>, slab: Val<'k>) -> Vec<Val<'k>> {
        let score = |key: usize| {
            let row = self.row(keys, slab, key);
            let dot = |query: &Vec<Val<'k>>| {
                query.iter().zip(&row).skip(1).fold(query[0] * row[0], |sum, (&a, &b)| a.mul_add(b, sum))
            };
            let parts = Vec::from_iter(self.queries.iter().map(dot));
            let halves = Vec::from_iter(parts.chunks(2).map(|pair| pair[0] + from_lane(pair[1], 1)));
            halves[0] + from_lane(halves[halves.len() - 1], 2)
        };
        (0..keys.shape.depth).map(score).collect()
    }

    fn key(&self, number: usize) -> Val<'k> {
        self.block.first.like(number)
    }

    fn add_values(&self, scores: &[Val<'k>], values: &Slabs<'k>, slab: Val<'k>) {
        let (weights, shrink) = self.block.weigh(&self.own[0], scores, 1);
        for (slot, sums) in self.sums.iter().enumerate() {
            let shrink = from_lane(shrink, slot);
            sums.iter().for_each(|sum| sum.set(sum.get() * shrink));
        }
        for (key, &weight) in weights.iter().enumerate() {
            let row = self.row(values, slab, key);
            for (slot, sums) in self.sums.iter().enumerate() {
                let weight = from_lane(weight, slot);
                sums.iter().zip(&row).for_each(|(sum, &value)| sum.set(weight.mul_add(value, sum.get())));
            }
        }
    }

    fn store(&self) {
        // With two slots, lanes 2 and 3 have other columns of the queries of lanes 0 and 1.
        for (slot, sums) in self.sums.iter().enumerate() {
            let total = from_lane(self.own[0].total.get(), slot);
            self.block.store([self.number(slot), total], sums, VECTOR, |at| self.column(at));
        }
    }
}
