//! Scans across a *team*, which is 2, 4, 8 or more consecutive threads: always a power of two. The whole
//! workgroup must run them.
//!
//! Floats round, so the order matters. If one thread ends on `a + (b + c)` and the next starts from
//! `(a + b) + c`, a sum of positive numbers can fall between them. So each value takes in the totals
//! before it one at a time, the nearest first, which is just how the total of its own group is made.

use fusor_core::ir::{Reduction, RegisterType};

use super::partial::{Held, PartialScan};
use crate::Dialect;
use crate::kernel::{KernelArray, Shuffle, SourceBuilder, Val};

/// The most parts that each thread combines by itself.
const FEW_PARTS: usize = 8;

/// What scanning one value from each member gives each of them.
pub struct Prefix<P> {
    /// The totals of the groups before its own, the nearest first.
    pub before: Vec<P>,
    /// All of them.
    pub total: P,
}

/// An associative and commutative operation on one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Monoid {
    pub op: Reduction,
    pub ty: RegisterType,
}

impl Monoid {
    /// Whether the order of its steps can change a result.
    pub fn rounds(self) -> bool {
        self.ty.is_float() && matches!(self.op, Reduction::Sum | Reduction::Prod)
    }

    pub fn identity<'k, P: PartialScan<'k>>(self, k: &'k SourceBuilder) -> P {
        P::identity(self, k)
    }

    pub fn combine<'k, P: PartialScan<'k>>(self, a: P, b: P) -> P {
        P::combine(self, a, b)
    }

    /// Combines values in a balanced tree.
    pub fn reduce<'k, P: PartialScan<'k>>(self, values: &[P]) -> P {
        match values.split_at(values.len() / 2) {
            ([], &[value]) => value,
            (left, right) => self.combine(self.reduce(left), self.reduce(right)),
        }
    }

    /// Replaces each value with the combination of those up to it.
    pub fn accumulate<'k, P: PartialScan<'k>>(self, values: &mut [P]) {
        for i in 1..values.len() {
            values[i] = self.combine(values[i - 1], values[i]);
        }
    }

    /// Takes the totals in `before`, the nearest first, into each of `values`.
    pub fn follow<'k, P: PartialScan<'k>>(self, before: &[P], values: &mut [P]) {
        let merged = (!self.rounds() && !before.is_empty()).then(|| [self.reduce(before)]);
        for &total in merged.as_ref().map_or(before, |merged| merged) {
            values.iter_mut().for_each(|value| *value = self.combine(total, *value));
        }
    }

    /// Scans each `span` of lanes.
    pub fn scan_span<'k, P: PartialScan<'k>>(self, value: P, span: usize) -> Prefix<P> {
        let k = value.builder();
        // In a butterfly every lane ends with the total, which saves broadcasting it.
        let mut prefix = Prefix { before: Vec::new(), total: value };
        for distance in (0..span.ilog2()).map(|bit| 1u32 << bit) {
            let other = prefix.total.map(|field| k.shuffle(Shuffle::Xor, field, distance));
            prefix.before.push(other.or_else((k.thread() & distance).ne(0), self.identity(k)));
            prefix.total = self.combine(other, prefix.total);
        }
        prefix
    }

    /// Scans the spans of each team, from a value that is the same throughout a span. `shared` has room
    /// for a value from each span of the workgroup, and is free again after the next barrier.
    pub fn scan_parts<'k, P: PartialScan<'k>>(
        self,
        value: P,
        span: usize,
        team: usize,
        shared: KernelArray<'k>,
    ) -> Prefix<P> {
        let (k, parts) = (value.builder(), team / span);
        let mut prefix = Prefix { before: Vec::new(), total: value };
        let (part, leads) = (k.thread() / span, (k.thread() % span).eq(0));
        let mut distance = 1;
        while distance < parts {
            if distance > 1 {
                k.barrier();
            }
            k.when(leads, || prefix.total.store(shared, part));
            k.barrier();
            let ways = (parts / distance).min(FEW_PARTS);
            let own = part / distance % ways;
            let first = part & !(ways * distance - 1);
            let total = |way: usize| P::load(shared.skip(way * distance * P::FIELDS), first);
            let mut totals: Vec<P> = (0..ways).map(total).collect();
            self.accumulate(&mut totals);
            // PoCL 3.1 packs a chain of comparisons into a vector, and misreads that after a barrier.
            let may_be_pocl = k.capabilities().software && k.capabilities().dialect == Dialect::OpenCl;
            prefix.before.push(if may_be_pocl {
                self.in_turn(own, |way| P::load(shared, first + way * distance))
            } else {
                (1..ways).fold(self.identity(k), |before, way| totals[way - 1].or_else(own.eq(way), before))
            });
            prefix.total = totals[ways - 1];
            distance *= ways;
        }
        prefix
    }

    /// Combines the first `count` values of `value` from left to right, in a loop.
    fn in_turn<'k, P: PartialScan<'k>>(self, count: Val<'k>, value: impl Fn(Val<'k>) -> P) -> P {
        let k = count.builder();
        let total = Held::new(self.identity::<P>(k));
        k.for_range(0, count, 1, |number| total.set(self.combine(total.get(), value(number))));
        total.get()
    }

    /// The integers of the earlier threads of the workgroup, combined. `shared` is as for
    /// [`Monoid::scan_parts`].
    pub fn before_in_workgroup<'k>(self, value: Val<'k>, shared: KernelArray<'k>) -> Val<'k> {
        let (k, threads) = (value.builder(), value.builder().threads() as usize);
        let lanes = self.scan_span(value, span(k, threads));
        let parts = self.scan_parts(lanes.total, span(k, threads), threads, shared);
        let before = [lanes.before, parts.before].concat();
        if before.is_empty() { self.identity(k) } else { self.reduce(&before) }
    }
}

/// How many threads of a team can work together by shuffles.
pub fn span(k: &SourceBuilder, team: usize) -> usize {
    team.min(k.capabilities().subgroup.unwrap_or(1) as usize)
}
