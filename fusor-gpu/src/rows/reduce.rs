//! Reductions within a workgroup: over a thread's registers, along its loop, and then among the threads.

use fusor_core::ir::{Reduction, RegisterType};

use super::choose::SERIAL_RUN;
use crate::kernel::{KernelArray, Shuffle, SourceBuilder, Val, Var};

/// The shared bytes that let a thread exchange a value of every type, and a position.
pub(super) const SHARED_PER_THREAD: usize = 40;
/// More shared memory than this would keep other workgroups off a multiprocessor.
const SHARED_WANTED: usize = 16 << 10;
/// A round through shared memory combines up to `2^ROUND_BITS` threads.
const ROUND_BITS: usize = 3;

/// A reduction of some of its values.
#[derive(Clone, Copy)]
pub(super) struct PartialReduction<'k> {
    pub op: Reduction,
    pub value: Val<'k>,
    /// For `ArgMin` and `ArgMax`.
    pub position: Option<Val<'k>>,
}

impl<'k> PartialReduction<'k> {
    pub fn result(self) -> Val<'k> {
        self.position.unwrap_or(self.value)
    }

    /// Itself where `valid`, and else something that changes no reduction.
    pub fn masked(self, valid: Val<'k>) -> Self {
        let identity = valid.builder().identity(self.op, self.value.ty());
        PartialReduction { value: valid.select(self.value, identity), ..self }
    }

    fn beats(self, other: Self) -> Val<'k> {
        let (own, other) = (self.value, other.value);
        let is_better = if self.op == Reduction::ArgMin { own.lt(other) } else { own.gt(other) };
        if own.ty().is_float() { (is_better | own.is_nan()) & !other.is_nan() } else { is_better }
    }

    /// Combines it with values that come later, or if not `in_order`, anywhere.
    fn and(self, other: Self, in_order: bool) -> Self {
        let Some((own, theirs)) = self.position.zip(other.position) else {
            return PartialReduction {
                value: self.value.builder().combine(self.op, self.value, other.value),
                ..self
            };
        };
        let mut loses = other.beats(self);
        if !in_order {
            loses = loses | (!self.beats(other) & theirs.lt(own));
        }
        PartialReduction {
            value: loses.select(other.value, self.value),
            position: Some(loses.select(theirs, own)),
            ..self
        }
    }

    fn map(self, mut change: impl FnMut(Val<'k>) -> Val<'k>) -> Self {
        PartialReduction { value: change(self.value), position: self.position.map(change), ..self }
    }

    fn words(self) -> impl Iterator<Item = Val<'k>> {
        [self.value].into_iter().chain(self.position)
    }
}

/// Combines `partials`, which are `in_order` if their positions ascend.
pub(super) fn tree<'k>(partials: &[PartialReduction<'k>], in_order: bool) -> PartialReduction<'k> {
    match partials {
        [only] => *only,
        _ => {
            let (first, second) = partials.split_at(partials.len() / 2);
            tree(first, in_order).and(tree(second, in_order), in_order)
        }
    }
}

/// A reduction along a thread's loop.
pub(super) struct LoopAccumulator<'k> {
    op: Reduction,
    value: Var<'k>,
    position: Option<Var<'k>>,
    /// The runs of a long sum that have ended, and the runs of those.
    runs: Option<[Var<'k>; 2]>,
}

impl<'k> LoopAccumulator<'k> {
    /// `first` is the position that wins if no value beats the identity.
    pub fn new(
        k: &'k SourceBuilder,
        op: Reduction,
        ty: RegisterType,
        first: impl FnOnce() -> Val<'k>,
        is_long: bool,
    ) -> Self {
        let identity = || k.var(k.identity(op, ty));
        let runs = (is_long && op == Reduction::Sum && ty.is_float()).then(|| [identity(), identity()]);
        LoopAccumulator { op, value: identity(), position: op.is_position().then(|| k.var(first())), runs }
    }

    fn get(&self) -> PartialReduction<'k> {
        PartialReduction { op: self.op, value: self.value.get(), position: self.position.map(Var::get) }
    }

    pub fn add(&self, partial: PartialReduction<'k>) {
        let sum = self.get().and(partial, true);
        self.value.set(sum.value);
        self.position.iter().zip(sum.position).for_each(|(variable, position)| variable.set(position));
    }

    /// Ends the serial runs that are complete after step number `step`.
    pub fn end_runs(accumulators: &[Self], step: Val<'k>) {
        const RUN: usize = SERIAL_RUN / 2;
        let k = step.builder();
        let carry = |level: usize| {
            for accumulator in accumulators {
                let Some([middle, top]) = accumulator.runs else { continue };
                let (from, to) = [(accumulator.value, middle), (middle, top)][level];
                to.set(to.get() + from.get());
                from.set(0);
            }
        };
        k.when((step % RUN).eq(RUN - 1), || {
            carry(0);
            k.when((step % (RUN * RUN)).eq(RUN * RUN - 1), || carry(1));
        });
    }

    pub fn total(&self) -> PartialReduction<'k> {
        let total = self.get();
        PartialReduction {
            value: self.runs.iter().flatten().fold(total.value, |sum, run| sum + run.get()),
            ..total
        }
    }
}

/// Combines the partial results of a workgroup's threads.
pub(super) struct WorkgroupReducer<'k> {
    k: &'k SourceBuilder,
    /// The bits in which the numbers of threads that share a row differ.
    bits: Vec<u32>,
    /// The shared bytes that it may take beyond those that every thread is owed.
    spare: usize,
    /// Shared arrays with an element for each thread, and whether one may still be being read.
    arrays: Vec<(KernelArray<'k>, SharedUse)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SharedUse {
    Free,
    Written,
    Read,
}

impl<'k> WorkgroupReducer<'k> {
    pub fn new(k: &'k SourceBuilder, bits: Vec<u32>) -> Self {
        let taken = k.shared_bytes() + k.threads() as usize * SHARED_PER_THREAD;
        let spare = k.capabilities().max_shared_bytes.saturating_sub(taken).min(SHARED_WANTED);
        WorkgroupReducer { k, bits, spare, arrays: Vec::new() }
    }

    /// Gives every thread the whole of each reduction.
    pub fn combine(&mut self, partials: &mut [PartialReduction<'k>]) {
        let k = self.k;
        let subgroup = k.capabilities().subgroup.filter(|&width| width <= k.threads()).unwrap_or(1);
        let (near, far): (Vec<u32>, Vec<u32>) = self.bits.iter().partition(|&&bit| bit < subgroup);
        self.shuffle(partials, &near);
        if (3..=near.len()).contains(&far.len()) {
            // Each lane fetches one other subgroup's result, and the lanes combine those.
            let lanes = &near[..far.len()];
            let partner = (k.thread() & lanes.iter().sum::<u32>()) * (far[0] / near[0]);
            self.gather(partials, &[partner]);
            return self.shuffle(partials, lanes);
        }
        let rounds = far.len().div_ceil(ROUND_BITS).max(1);
        for bits in far.chunks(far.len().div_ceil(rounds).max(1)) {
            let partners = bits.iter().fold(vec![k.u32(0)], |masks, &bit| {
                masks.iter().copied().chain(masks.iter().map(|&mask| mask | bit)).collect()
            });
            self.gather(partials, &partners);
        }
    }

    /// Combines `partials` among the lanes of a subgroup that differ in `bits`.
    fn shuffle(&self, partials: &mut [PartialReduction<'k>], bits: &[u32]) {
        for &bit in bits {
            for partial in &mut *partials {
                *partial = partial.and(partial.map(|word| self.k.shuffle(Shuffle::Xor, word, bit)), false);
            }
        }
    }

    /// Replaces `partials` with the combination of those of the threads at `partners`, which are xor masks.
    fn gather(&mut self, mut partials: &mut [PartialReduction<'k>], partners: &[Val<'k>]) {
        while !partials.is_empty() {
            let done = self.round(partials, partners);
            partials = &mut partials[done..];
        }
    }

    /// Gathers as many of `partials` as there is shared memory for, and returns how many that is.
    fn round(&mut self, partials: &mut [PartialReduction<'k>], partners: &[Val<'k>]) -> usize {
        let k = self.k;
        let mut written = Vec::new();
        for partial in &*partials {
            let arrays: Option<Vec<KernelArray>> = partial.words().map(|word| self.take(word.ty())).collect();
            let Some(arrays) = arrays else { break };
            arrays.iter().zip(partial.words()).for_each(|(array, word)| array.store(k.thread(), word));
            written.push(arrays);
        }
        k.barrier();
        for (_, state) in &mut self.arrays {
            *state = if *state == SharedUse::Written && !written.is_empty() {
                SharedUse::Read
            } else {
                SharedUse::Free
            };
        }
        for (partial, arrays) in partials.iter_mut().zip(&written) {
            let theirs = |&mask: &Val<'k>| match mask.as_constant() {
                Some(0) => *partial,
                _ => {
                    let load = |array: &KernelArray<'k>| array.load(k.thread() ^ mask);
                    PartialReduction {
                        value: load(&arrays[0]),
                        position: arrays.get(1).map(load),
                        ..*partial
                    }
                }
            };
            *partial = tree(&partners.iter().map(theirs).collect::<Vec<_>>(), false);
        }
        written.len()
    }

    fn take(&mut self, ty: RegisterType) -> Option<KernelArray<'k>> {
        let threads = self.k.threads() as usize;
        let is_of = |array: &KernelArray| array.storage().ty() == ty;
        if !self.arrays.iter().any(|(array, state)| is_of(array) && *state == SharedUse::Free) {
            let is_owed = self.arrays.iter().filter(|(array, _)| is_of(array)).count()
                <= usize::from(ty == RegisterType::U32);
            let used: usize = self.arrays.iter().map(|(array, _)| array.storage().size() * threads).sum();
            if !is_owed && used + ty.size() * threads > self.spare {
                return None;
            }
            self.arrays.push((self.k.shared(ty, threads), SharedUse::Free));
        }
        let (array, state) =
            self.arrays.iter_mut().find(|(array, state)| is_of(array) && *state == SharedUse::Free)?;
        *state = SharedUse::Written;
        Some(*array)
    }
}
