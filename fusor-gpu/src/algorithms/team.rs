//! Scans across a team: a power of two of consecutive threads. The whole workgroup must run them.

use fusor_core::dtype::Ty;
use fusor_core::op::Reduction;

use crate::kernel::{Array, Builder, Shuffle, Val};

/// The most parts that each thread combines by itself.
const FEW_PARTS: usize = 8;

/// What scanning one value from each member gives each of them.
#[derive(Clone, Copy)]
pub struct Prefix<'k> {
    /// All those before its own, combined.
    pub before: Val<'k>,
    /// All of them.
    pub total: Val<'k>,
}

/// An associative and commutative operation on one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Monoid {
    pub op: Reduction,
    pub ty: Ty,
}

impl Monoid {
    pub fn identity(self, k: &Builder) -> Val<'_> {
        match self.op {
            // Adding 0.0 would turn -0.0 positive.
            Reduction::Sum if self.ty.is_float() => k.constant(self.ty, -0.0),
            op => k.identity(op, self.ty),
        }
    }

    pub fn combine<'k>(self, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        a.builder().combine(self.op, a, b)
    }

    /// Combines values in a balanced tree.
    pub fn reduce<'k>(self, values: &[Val<'k>]) -> Val<'k> {
        match values.split_at(values.len() / 2) {
            ([], &[value]) => value,
            (left, right) => self.combine(self.reduce(left), self.reduce(right)),
        }
    }

    /// Replaces each value with the combination of those up to it.
    pub fn accumulate(self, values: &mut [Val<'_>]) {
        for i in 1..values.len() {
            values[i] = self.combine(values[i - 1], values[i]);
        }
    }

    /// Scans each `span` of lanes.
    pub fn scan_span(self, value: Val<'_>, span: usize) -> Prefix<'_> {
        let k = value.builder();
        if span == 1 {
            return Prefix { before: self.identity(k), total: value };
        }
        // In a butterfly every lane ends with the total, which saves broadcasting it.
        let mut prefix = Prefix { before: self.identity(k), total: value };
        for distance in (0..span.ilog2()).map(|bit| 1u32 << bit) {
            let other = k.shuffle(Shuffle::Xor, prefix.total, distance);
            let follows = (k.thread() & distance).ne(0);
            prefix.before = follows.select(self.combine(other, prefix.before), prefix.before);
            prefix.total = self.combine(other, prefix.total);
        }
        prefix
    }

    /// Scans the spans of each team, from a value that is the same throughout a span. `board` has an
    /// element for each span of the workgroup, and is free again after the next barrier.
    pub fn scan_parts<'k>(self, value: Val<'k>, span: usize, team: usize, board: Array<'k>) -> Prefix<'k> {
        let (k, parts) = (value.builder(), team / span);
        let mut prefix = Prefix { before: self.identity(k), total: value };
        let (part, leads) = (k.thread() / span, (k.thread() % span).eq(0));
        let mut distance = 1;
        while distance < parts {
            if distance > 1 {
                k.barrier();
            }
            k.when(leads, || board.store(part, prefix.total));
            k.barrier();
            let ways = (parts / distance).min(FEW_PARTS);
            let own = part / distance % ways;
            let first = part & !(ways * distance - 1);
            let mut totals: Vec<Val> = (0..ways).map(|way| board.skip(way * distance).load(first)).collect();
            self.accumulate(&mut totals);
            let before =
                (1..ways).fold(self.identity(k), |before, way| own.eq(way).select(totals[way - 1], before));
            prefix = Prefix { before: self.combine(before, prefix.before), total: totals[ways - 1] };
            distance *= ways;
        }
        prefix
    }

    /// Scans the whole workgroup. `board` is as for [`Monoid::scan_parts`].
    pub fn scan_workgroup<'k>(self, value: Val<'k>, board: Array<'k>) -> Prefix<'k> {
        let (k, threads) = (value.builder(), value.builder().threads() as usize);
        let lanes = self.scan_span(value, span(k, threads));
        let parts = self.scan_parts(lanes.total, span(k, threads), threads, board);
        Prefix { before: self.combine(parts.before, lanes.before), total: parts.total }
    }
}

/// How many threads of a team can work together by shuffles.
pub fn span(k: &Builder, team: usize) -> usize {
    team.min(k.capabilities().subgroup.unwrap_or(1) as usize)
}
