//! The planner: from a walk of the pending graph to the steps that compute it.
//!
//! [`vertex`] copies the graph and estimates its costs. [`fuse`] decides what is stored and gathers
//! the rest into [`group`]s, following views as [`coordinates`]. [`lower`] writes each group as a
//! row program with [`builder`] and [`widen`], [`heavy`] writes the other tasks, [`schedule`] orders
//! them and decides which buffers are reused, and [`compile`] has the device prepare them.

mod builder;
mod compile;
mod coordinates;
mod fuse;
mod group;
mod heavy;
mod keep;
mod lower;
mod schedule;
mod vertex;
mod widen;

use std::sync::OnceLock;

use crate::Result;
use crate::eval::Purpose;
use crate::eval::walk::Walk;
use crate::runtime::Prepared;

/// How to evaluate any walk with one key. Its first slots are the walk's, and the rest are results.
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) slots: usize,
    /// The held entries that it computes without storing.
    pub(crate) recomputable: Vec<usize>,
}

/// Work whose results reach the graph together.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) outputs: Vec<Output>,
    pub(crate) actions: Vec<Action>,
    pub(crate) commits: Vec<Commit>,
    /// The slots that no later step uses.
    pub(crate) released: Vec<usize>,
}

/// A slot that a step fills.
pub(crate) struct Output {
    pub(crate) slot: usize,
    pub(crate) bytes: usize,
    pub(crate) origin: Origin,
}

/// Where an output's buffer, and its contents before the step, come from.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Fresh,
    /// The buffer of a slot that nothing reads afterwards.
    Reused(usize),
    Copied(Place),
}

/// An aligned byte offset in a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) slot: usize,
    pub(crate) offset: usize,
}

/// An entry whose elements are, from now on, the contiguous contents of a slot.
pub(crate) struct Commit {
    pub(crate) entry: usize,
    pub(crate) slot: usize,
}

/// One launch.
pub(crate) struct Action {
    pub(crate) prepared: Box<dyn Prepared>,
    pub(crate) buffers: Vec<Place>,
    pub(crate) scalars: Vec<Scalar>,
    /// What it computes.
    pub(crate) summary: String,
    /// Describing a kernel prints its source, so this waits until someone asks.
    name: OnceLock<String>,
    /// What it must read and write.
    pub(crate) bytes: u64,
}

impl Action {
    /// The summary with the names of its kernels.
    pub(crate) fn name(&self) -> &str {
        self.name.get_or_init(|| {
            let kernels: Vec<String> =
                self.prepared.describe().into_iter().map(|kernel| kernel.name).collect();
            format!("{}: {}", self.summary, kernels.join(" + "))
        })
    }
}

/// Where an argument is among a walk's literals.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Scalar {
    at: usize,
    size: usize,
}

impl Scalar {
    /// Its bits, zero-extended.
    #[inline]
    pub(crate) fn read(self, literals: &[u8]) -> u64 {
        let bytes = &literals[self.at..][..self.size];
        match self.size {
            1 => bytes[0].into(),
            2 => bytemuck::pod_read_unaligned::<u16>(bytes).into(),
            4 => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
            _ => bytemuck::pod_read_unaligned(bytes),
        }
    }
}

/// Plans a walk and compiles its kernels. The result depends on nothing but the walk's key.
pub(crate) fn make(walk: &Walk, purpose: Purpose) -> Result<Plan> {
    let vertices = vertex::describe(walk);
    let policy = keep::HeldValuePolicy::new(walk, &vertices, purpose);
    let fusion = fuse::fuse(&vertices, policy, walk.device.executor().limits());
    schedule::schedule(walk, &vertices, &fusion)
}
