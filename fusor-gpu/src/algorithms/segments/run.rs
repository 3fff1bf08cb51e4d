//! The run that is open at the end of some entries, and how the threads of a workgroup pass it on.

use fusor_core::ir::RegisterType;

use crate::algorithms::team::span;
use crate::kernel::{Shuffle, SourceBuilder, Val, Var};

/// What some consecutive entries leave to those after them.
#[derive(Clone, Copy)]
pub struct Run<'k> {
    /// A `U32`: one more than the last segment that starts among them, or 0 if none does.
    pub mark: Val<'k>,
    /// Of the entries from that start on, or else of all.
    pub sum: Val<'k>,
}

impl<'k> Run<'k> {
    /// That of no entries. Adding 0.0 would turn -0.0 positive.
    pub fn empty(k: &'k SourceBuilder, ty: RegisterType) -> Self {
        Self { mark: k.u32(0), sum: k.constant(ty, -0.0) }
    }

    /// That of these entries, and then the `later` ones.
    pub fn then(self, later: Self) -> Self {
        later.or_else(later.mark.ne(0), Self { mark: self.mark, sum: self.sum + later.sum })
    }

    fn or_else(self, condition: Val<'k>, other: Self) -> Self {
        Self { mark: condition.select(self.mark, other.mark), sum: condition.select(self.sum, other.sum) }
    }

    /// From each thread's own, that of the threads before it and that of all. The whole workgroup runs it.
    pub fn across_workgroup(self) -> (Self, Self) {
        let (k, ty) = (self.sum.builder(), self.sum.ty());
        let (thread, threads) = (k.thread(), k.threads() as usize);
        let span = span(k, threads);
        let held = |run: Self| [run.mark, run.sum].map(|field| k.var(field));
        let get = |[mark, sum]: [Var<'k>; 2]| Self { mark: mark.get(), sum: sum.get() };
        let set = |[mark, sum]: [Var<'k>; 2], run: Self| {
            mark.set(run.mark);
            sum.set(run.sum);
        };
        let (before, total) = (held(Self::empty(k, ty)), held(self));
        // A round of a butterfly, which joins two neighbouring groups of `distance` threads.
        let join = |other: Self, distance: Val<'k>| {
            let (is_later, own) = ((thread & distance).ne(0), get(total));
            set(before, other.then(get(before)).or_else(is_later, get(before)));
            set(total, other.or_else(is_later, own).then(own.or_else(is_later, other)));
        };
        for distance in (0..span.ilog2()).map(|round| k.u32(1 << round)) {
            let [mark, sum] = total.map(|own| k.shuffle(Shuffle::Xor, own.get(), distance));
            join(Self { mark, sum }, distance);
        }
        let (part, parts) = (thread / span, threads / span);
        let [marks, sums] = [RegisterType::U32, ty].map(|ty| k.shared(ty, 2 * parts));
        // Unrolled, PoCL 3.1 packs the rounds' comparisons into a vector, and misreads that after a barrier.
        k.for_range_rolled(k.u32(parts.ilog2()), |round| {
            // Rounds use two halves in turn, so that each needs only one barrier.
            let (place, distance) = (round % 2 * parts + part, k.u32(1) << round);
            k.when((thread % span).eq(0), || {
                marks.store(place, get(total).mark);
                sums.store(place, get(total).sum);
            });
            k.barrier();
            join(
                Self { mark: marks.load(place ^ distance), sum: sums.load(place ^ distance) },
                distance * span,
            );
        });
        (get(before), get(total))
    }
}
