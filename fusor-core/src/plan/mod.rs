//! The planner: from a function to the kernels that compute it. It needs no device, and runs nothing.
//!
//! For `e = (x - x.max(1)).exp(); e / e.sum(1)` the plan is one step, with one kernel that reads `x` and
//! writes the quotient. Five passes make it:
//!
//! 1. [`copies`] adds a copy where an input's layout does not suit its reader.
//! 2. [`facts`] estimates what each value costs.
//! 3. [`fuse`] decides what is stored, and gathers the rest into [`group`]s, one for each kernel.
//! 4. [`lower`] writes each group as a row program.
//! 5. [`schedule`] orders the steps, and finds the buffers that can be written over.

mod builder;
mod coordinates;
mod copies;
mod facts;
mod fuse;
mod group;
mod keep;
mod lower;
mod schedule;
#[cfg(test)]
mod tests;
mod widen;

use crate::Result;
use crate::ir::{Function, Layout, Target, Task, ValueId};

/// What the planner needs to know of one evaluation, besides the function.
pub(crate) struct Request {
    pub purpose: Purpose,
    /// Where each input is.
    pub inputs: Vec<InputSource>,
    /// The buffers that the inputs are in. They are the plan's first slots.
    pub buffers: Vec<InputBuffer>,
    /// For each value, whether anything can read it afterwards.
    pub holds: Vec<Hold>,
}

/// Why an evaluation happens, which decides what it stores besides its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// The user asked for the outputs.
    Read,
    /// The graph has grown too large, and later work should not reach back past this point.
    Cut,
}

pub(crate) enum InputSource {
    /// The layout counts from the slot's start.
    Buffer { slot: usize, layout: Layout },
    /// One element for every position, at this place in the evaluation's literal bytes.
    Splat(usize),
    /// Every element, from this place in the literal bytes.
    Inline(usize),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct InputBuffer {
    /// What comes free once the function has been evaluated: its size, or 0 if something else holds it.
    pub freed_bytes: usize,
    /// Whether a result may take it over, once the plan is done reading it.
    pub may_overwrite: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Hold {
    /// Whether the user, or pending work outside the function, refers to the value.
    pub is_held: bool,
    /// Whether an earlier evaluation computed it without storing it.
    pub was_computed: bool,
}

/// How to evaluate a function. Buffers are numbered slots. The runtime turns each `W` into kernels.
pub(crate) struct Plan<W = Task> {
    pub steps: Vec<Step<W>>,
    pub slots: usize,
    /// The held values that it computes without storing.
    pub unstored: Vec<ValueId>,
    /// The most bytes that it adds at once to those in use, apart from the tasks' scratch.
    pub peak_bytes: usize,
}

/// Work whose results are complete together.
pub(crate) struct Step<W> {
    pub outputs: Vec<Output>,
    pub actions: Vec<Action<W>>,
    /// The values that are, from now on, the row-major contents of these places.
    pub commits: Vec<(ValueId, Place)>,
    /// The slots that no later step uses.
    pub released: Vec<usize>,
}

/// A slot that a step fills.
pub(crate) struct Output {
    pub slot: usize,
    pub bytes: usize,
    pub origin: Origin,
}

/// Where an output's buffer, and its contents before the step, come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Fresh,
    /// The buffer of a slot that nothing reads afterwards.
    Reused(usize),
    Copied(Place),
}

/// An aligned byte offset in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub slot: usize,
    pub offset: usize,
}

/// One launch.
pub(crate) struct Action<W> {
    pub work: W,
    pub buffers: Vec<Place>,
    pub scalars: Vec<ScalarArgument>,
    /// What it must read and write.
    pub bytes: usize,
}

/// Where a scalar is among the evaluation's literal bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ScalarArgument {
    pub at: usize,
    pub size: usize,
}

/// # Errors
/// `TooLarge` if a value that must be stored is past the target's limit.
pub(crate) fn plan(function: &Function, request: &Request, target: &Target) -> Result<Plan> {
    let (function, originals) = copies::with_copies(function, request);
    let values = facts::describe(&function, &originals, request);
    let fusion = fuse::fuse(&values, keep::HeldValuePolicy::new(request, &values), target);
    schedule::schedule(&values, &fusion, request, target)
}
