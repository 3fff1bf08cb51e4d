//! How the ranks of a loop learn that one of them has stopped, with no all-reduce.
//!
//! In each step, a rank sends a note of the earliest stop that it knows of. One goes with each halo, so that no
//! rank computes from a stopped one's. Another goes to the rank 1, 2, 4, … places on, in turn. So among 1,000
//! ranks, all have the news 10 steps after it was first sent, whatever the stencil, and all end the loop there.

use super::World;
use super::halo::{Exchange, Others};
use crate::{Element, Result};

/// A point in a loop. Each step has two, at which a rank may stop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

impl Moment {
    const NEVER: Self = Self(u64::MAX);

    /// Before the messages of `step`.
    pub fn before(step: usize) -> Self {
        Self(2 * step as u64)
    }

    /// After them.
    pub fn after(step: usize) -> Self {
        Self(2 * step as u64 + 1)
    }

    /// The step whose messages are the next.
    pub fn next_step(self) -> usize {
        self.0.div_ceil(2) as usize
    }
}

type Note = [u8; size_of::<Moment>()];

/// What one rank knows.
pub(super) struct Alarm {
    world: World,
    /// How many steps news takes to reach every rank.
    delay: usize,
    earliest: Moment,
}

impl Alarm {
    pub fn new(world: &World) -> Self {
        let delay = world.size().next_power_of_two().ilog2() as usize;
        Self { world: world.share(), delay, earliest: Moment::NEVER }
    }

    /// Notes that this rank has stopped.
    pub fn raise(&mut self, moment: Moment) {
        self.earliest = self.earliest.min(moment);
    }

    /// Whether any rank is known to have stopped.
    pub fn is_raised(&self) -> bool {
        self.earliest != Moment::NEVER
    }

    /// Whether the loop ends before the messages of `step`. Every rank finds the same first such step.
    pub fn ends_before(&self, step: usize) -> bool {
        self.is_raised() && step >= self.earliest.next_step() + self.delay
    }

    /// Has `send` carry the notes of `step`, with the halos of `exchange`.
    pub fn pass_on<T: Element, R>(
        &mut self,
        step: usize,
        exchange: &mut Exchange<T>,
        send: impl FnOnce(&mut Exchange<T>, Others<'_>) -> Result<R>,
    ) -> Result<R> {
        let (rank, size) = (self.world.rank(), self.world.size());
        let distance = step.checked_rem(self.delay).map(|turn| 1 << turn);
        let receivers = including(exchange.receivers(), distance.map(|far| (rank + far) % size));
        let senders = including(exchange.senders(), distance.map(|far| (rank + size - far) % size));
        let (own, mut heard) = (self.earliest.0.to_ne_bytes(), vec![Note::default(); senders.len()]);
        let sends = receivers.into_iter().map(|rank| (rank, &own[..])).collect();
        let receives =
            senders.into_iter().zip(&mut heard).map(|(rank, note)| (rank, &mut note[..])).collect();
        let result = send(exchange, Others { sends, receives })?;
        heard.into_iter().for_each(|note| self.raise(Moment(u64::from_ne_bytes(note))));
        Ok(result)
    }

    /// The earliest stop on any rank, once each has stopped or heard of a stop. It takes an all-reduce, as news
    /// from the last steps has not reached them all.
    pub fn earliest(self) -> Result<Moment> {
        Ok(Moment(!self.world.transport().greatest([!self.earliest.0, 0, 0, 0])?[0]))
    }
}

fn including(ranks: impl Iterator<Item = usize>, another: Option<usize>) -> Vec<usize> {
    let mut ranks = Vec::from_iter(ranks);
    ranks.extend(another.filter(|another| !ranks.contains(another)));
    ranks
}
