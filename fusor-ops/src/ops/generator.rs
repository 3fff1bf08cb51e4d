//! A stream of random draws, which a loop's body can take and advance.
//!
//! A body that draws twice makes draws 0 and 1 in step 0, and 2 and 3 in step 1, as a plain loop would. So within
//! the body a draw's number has an *offset*, which is the step times the draws of one step.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use super::tracing::innermost_loop;
use crate::check::misuse;
use crate::{Draw, Tensor};

/// 2⁶⁴ over the golden ratio, whose multiples are spread most evenly.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Clone)]
pub struct Generator {
    pub seed: u64,
    /// How many came before the next, apart from the offset.
    pub draws: u64,
    in_loop: Option<Arc<InLoop>>,
}

/// What a generator and its clones share in one recording of a loop's body.
struct InLoop {
    trace: u64,
    /// A 0-d `U64`.
    offset: Tensor,
    /// The count of draws at the body's start, and the most that any clone has made since.
    first: u64,
    furthest: AtomicU64,
}

impl Generator {
    pub fn new(seed: u64, draws: u64) -> Self {
        Self { seed, draws, in_loop: None }
    }

    /// A generator with a key of its own, which is SplitMix64 of this one's place and `index`. No two indices share one.
    pub fn stream(&self, index: u64) -> Self {
        let mixed = |key: u64, count: u64| {
            let start = key.wrapping_add(count.wrapping_add(1).wrapping_mul(GOLDEN));
            let rounds = [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)];
            rounds
                .into_iter()
                .fold(start, |bits, (shift, factor)| (bits ^ (bits >> shift)).wrapping_mul(factor))
        };
        Self::new([self.seed, self.draws, index].into_iter().fold(0, mixed), 0)
    }

    /// Whether it belongs to a loop's body, so that `draws` is only a part of its place in the stream.
    pub fn is_in_loop(&self) -> bool {
        self.in_loop.is_some()
    }

    /// Makes a tensor of the next draw, which counts only if that succeeds.
    pub fn draw(
        &mut self,
        device: Device,
        dtype: DType,
        shape: &[usize],
        make: impl FnOnce(Draw<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.check_may_draw()?;
        let offset = self.in_loop.as_ref().map(|own| &own.offset);
        let made = make(Draw { seed: self.seed, number: self.draws, offset, device, dtype, shape })?;
        self.advance(1).map(|()| made)
    }

    fn check_may_draw(&self) -> Result<()> {
        let own = self.in_loop.as_ref().map(|own| own.offset.check_not_escaped().map(|()| own.trace));
        match (innermost_loop(), own) {
            (_, Some(Err(_))) => {
                Err(misuse("this `Rng` has escaped from a loop's body; use the one that the loop returns"))
            }
            (Some(current), own) if own != Some(Ok(current)) => Err(misuse(
                "the closure is recorded once, so this `Rng` would give the same numbers each time; put it in the \
                 loop's state or `vmap`'s batch",
            )),
            _ => Ok(()),
        }
    }

    /// Counts `count` draws as made.
    pub fn advance(&mut self, count: u64) -> Result<()> {
        if count > 0 {
            self.check_may_draw()?;
        }
        self.draws = self.draws.wrapping_add(count);
        self.in_loop
            .iter()
            .for_each(|own| _ = own.furthest.fetch_max(self.draws.wrapping_sub(own.first), Relaxed));
        Ok(())
    }

    /// The same generator in the body of the loop that is being traced, `skipped` draws on.
    pub fn in_body(&self, skipped: Tensor) -> Result<Self> {
        let trace = skipped.node.trace();
        let outer = self.in_loop.as_ref().map(|outer| &outer.offset);
        outer.map(|outer| skipped.check_same_device(outer)).transpose()?;
        let offset = outer.map_or_else(|| skipped.clone(), |outer| &skipped + outer);
        let in_loop = InLoop { trace, offset, first: self.draws, furthest: AtomicU64::new(0) };
        Ok(Self { in_loop: Some(Arc::new(in_loop)), ..*self })
    }

    /// For [`in_body`](Self::in_body), how far on each of `count` streams starts. They are spread over all 2⁶⁴ draws,
    /// from a place that is a hash of this generator's own.
    pub fn offsets_of_streams(&self, device: Device, count: usize) -> Tensor {
        let streams = Tensor::iota(device, &[count]).cast(DType::U64);
        let own = streams.integer(self.draws.into());
        let own = self
            .in_loop
            .iter()
            .filter(|outer| outer.offset.device() == device)
            .fold(own, |own, outer| own + &outer.offset);
        let mixed =
            (0..2).fold(own + 1.0, |bits, _| (&bits ^ (&bits >> 32.0)) * bits.integer(0xBF58_476D_1CE4_E5B9));
        &streams * streams.integer(GOLDEN.into()) + (&mixed ^ (&mixed >> 29.0))
    }

    /// Whether it or a clone has drawn in the body that it belongs to.
    pub fn has_drawn(&self) -> bool {
        self.in_loop.as_ref().is_some_and(|own| own.furthest.load(Relaxed) > 0)
    }

    /// Whether both come from one generator that a body was given.
    pub fn is_in_same_body(&self, other: &Self) -> bool {
        self.in_loop.as_ref().zip(other.in_loop.as_ref()).is_some_and(|(own, other)| Arc::ptr_eq(own, other))
    }

    /// How many draws a body made from this generator, if what it `returned` has counted them all.
    pub fn draws_until(&self, returned: &Self) -> Result<u64> {
        let count = returned.draws.wrapping_sub(self.draws);
        match (&self.in_loop, &returned.in_loop) {
            (Some(own), Some(other)) if Arc::ptr_eq(own, other) && count >= own.furthest.load(Relaxed) => {
                Ok(count)
            }
            _ => Err(misuse(
                "the next step would repeat random numbers; the body must return, in the same place of the state, the \
                 `Rng` that it was given and drew from",
            )),
        }
    }
}
