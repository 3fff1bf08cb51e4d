//! Each thread's recent operations, in the order that it recorded them.
//!
//! The graph only points from a result to its operands. The tape also knows what came after, and which
//! results nothing has read yet. That is what [flushing](super::flush) needs. It is the thread's own, so
//! one program's plans never depend on another's timing, and it keeps no node alive.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::claim::lock_claims;
use super::node::{Node, WeakNode};
use super::varying::SizeWatch;
use crate::runtime::Device;

/// One recorded operation.
pub(super) struct Recorded {
    pub node: WeakNode,
    pub device: Device,
    /// The size of its result.
    pub bytes: u64,
    /// Of the operation and its result's size, which repeat with a loop.
    pub hash: u32,
    /// Of the operation alone.
    pub op_hash: u8,
    /// Whether its size [keeps changing](super::varying), once that has been asked.
    pub varies: Option<bool>,
    pub cost: u16,
    pub kind: Kind,
    /// How many later operations read it, how many of those are views, and how far on the last is.
    pub readers: u16,
    pub views: u16,
    pub last_reader: u16,
}

impl Recorded {
    /// As a cache is, of which a slice is read once a row has been written.
    #[inline]
    pub fn is_viewed_update(&self) -> bool {
        self.kind == Kind::Update && self.views > 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Computed,
    /// A write to part of an array.
    Update,
    /// A pending view of the operation this far back, or at 0 of something that is not on the tape.
    View(u16),
    /// One of the results of a call or a loop, which stands for this many instructions.
    Result {
        number: u16,
        instructions: u16,
    },
    /// A small slice of a stored array. Nothing is pending, but it holds that array's buffer.
    Slice,
}

#[derive(Default)]
pub(super) struct Tape {
    pub recorded: VecDeque<Recorded>,
    /// The serial number of the first. They wrap.
    first: u32,
    /// The most [hops](Node::hops) of a node since the last cut.
    pub hops: u8,
    /// Whether it has been cut since the program last read a result.
    pub is_looping: bool,
    /// The hashes of the last full tape, and the length of its piece. A steady loop has the same each time.
    pub last_cut: (Vec<u32>, usize),
    pub sizes: SizeWatch,
    /// After a cut has failed: how many more are left out, and how many were last time.
    pub skipped_cuts: (u32, u32),
    /// What it failed to compute. Once that is stored or gone, no more are left out.
    pub stuck: Option<WeakNode>,
    /// The bytes that may still be allocated before pending work is searched for what it pins.
    pub unreviewed: i64,
}

thread_local! {
    static TAPE: RefCell<Tape> = RefCell::default();
}

/// `None` while the thread ends, when the destructors of other thread-locals may still make arrays.
#[inline(always)]
pub(super) fn with_tape<R>(work: impl FnOnce(&mut Tape) -> R) -> Option<R> {
    TAPE.try_with(|tape| work(&mut tape.borrow_mut())).ok()
}

impl Tape {
    #[inline]
    pub fn next_serial(&self) -> u32 {
        self.first.wrapping_add(self.recorded.len() as u32)
    }

    #[inline]
    pub fn position(&self, node: &Node) -> Option<usize> {
        let position = node.serial().wrapping_sub(self.first) as usize;
        self.recorded.get(position).filter(|own| own.node.is(node)).map(|_| position)
    }

    /// Notes that the next operation reads `operand`. If that is on the tape, says how far back.
    #[inline]
    pub fn note_reader(&mut self, operand: &Node, is_view: bool) -> Option<u16> {
        let position = self.position(operand)?;
        let distance = (self.recorded.len() - position) as u16;
        let own = &mut self.recorded[position];
        (own.readers, own.views) = (own.readers.saturating_add(1), own.views.saturating_add(is_view.into()));
        own.last_reader = distance;
        Some(distance)
    }

    pub fn forget(&mut self, count: usize) {
        self.recorded.drain(..count);
        self.first = self.first.wrapping_add(count as u32);
    }

    /// Forgets what is gone or stored at either end, so that each step of a loop that reads a result
    /// starts from the same tape.
    pub fn tidy(&mut self) {
        let is_over = |own: &Recorded| match own.kind {
            Kind::Slice => own.node.references() == 0,
            _ => own.node.upgrade().is_none_or(|node| node.height() == 0),
        };
        while self.recorded.back().is_some_and(is_over) {
            self.recorded.pop_back();
        }
        self.forget(self.recorded.iter().take_while(|own| is_over(own)).count());
        self.is_looping = false;
        self.hops = if self.recorded.is_empty() { 0 } else { self.hops };
    }

    /// The nodes of `device` among the first `count` that `are_wanted`, which gets their positions too.
    pub fn nodes(
        &self,
        device: Device,
        count: usize,
        are_wanted: impl Fn(usize, &Recorded) -> bool,
    ) -> Vec<Node> {
        // A walk takes what is not held for unreachable, so no handle may appear on a node that it has.
        let claims = lock_claims(device);
        let is_free = |node: &Node| !claims.active.contains(&node.last_visit().0);
        let wanted = self.recorded.iter().take(count).enumerate();
        let wanted = wanted.filter(|&(position, own)| own.device == device && are_wanted(position, own));
        wanted.filter_map(|(_, own)| own.node.upgrade()).filter(is_free).collect()
    }

    /// The devices of the first `count`.
    pub fn devices(&self, count: usize) -> Vec<Device> {
        let mut devices = Vec::new();
        for own in self.recorded.iter().take(count) {
            if devices.last() != Some(&own.device) && !devices.contains(&own.device) {
                devices.push(own.device);
            }
        }
        devices
    }
}
