//! The planner: from a function to the kernels that compute it. It needs no device, and runs nothing.
//!
//! For `e = (x - x.max(1)).exp(); e / e.sum(1)` the plan is one step, with one kernel that reads `x` and
//! writes the quotient. First the function is rewritten:
//!
//! 1. [`inline`] puts calls in their places, and [`copies`] adds a copy where an input's layout does not suit
//!    its reader.
//! 2. [`windows`] splits long sliding windows into levels of short ones.
//! 3. [`updates`] merges runs of slice updates.
//! 4. [`unroll`] writes short axes out as separate values.
//!
//! Then it becomes kernels:
//!
//! 5. [`facts`] estimates what each value costs.
//! 6. [`fuse`] decides what is stored, and gathers the rest into [`group`]s, one for each kernel.
//! 7. [`lower`] writes each group as a row program.
//! 8. [`schedule`] puts the kernels in [`order`], joins stencils into a [`chain`], and finds the buffers that can be written over.
//!
//! A loop is one task of its plan. The runtime has its [`chunks`] planned in the same way, and a [`recurrence`]
//! then runs within one kernel.

mod alias;
mod arguments;
mod builder;
mod chain;
mod chunks;
mod classes;
mod company;
mod coordinates;
mod copies;
mod drift;
mod facts;
mod fuse;
mod group;
mod inline;
mod joining;
mod keep;
mod locate;
mod lower;
mod needs;
mod order;
mod overlay;
mod pieces;
mod products;
mod recurrence;
mod repeat;
mod rewrite;
mod schedule;
mod settling;
mod stores;
#[cfg(test)]
mod tests;
mod unroll;
mod updates;
mod widen;
mod windows;

pub(crate) use self::chunks::{Chunk, LITERAL_CELL, LONGEST_PIECE, PIECE_COST};
pub(crate) use self::classes::SizeClass;
pub(crate) use self::drift::{Drift, Parameters, Starts};
pub(crate) use self::{keep::LEAST_SHRINKAGE, updates::is_small_part};
use crate::Result;
use crate::ir::{Function, Layout, Site, Target, Task, ValueId};

/// What the planner needs to know of one evaluation, besides the function.
pub(crate) struct Request {
    pub purpose: Purpose,
    /// Where each input is.
    pub inputs: Vec<InputSource>,
    /// The buffers that the inputs are in. They are the plan's first slots.
    pub buffers: Vec<InputBuffer>,
    /// For each value, whether anything can read it afterwards.
    pub holds: Vec<Hold>,
    /// For each value, how its starts differ from run to run: an input's offset, a view's start along each
    /// axis, or the offset of an update's region. What is left out stays.
    pub drifts: Vec<Vec<Drift>>,
    /// For each value, when it was recorded. The planner keeps to that order where it has no reason not to.
    pub times: Vec<u32>,
    /// The most bytes of a value that is stored only to spare later work.
    pub room: usize,
}

/// Why an evaluation happens, which decides what it stores besides its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// The user asked for the outputs.
    Read,
    /// Too much is pending. Later work reads the outputs, which are stored unless they are better left.
    Cut,
    /// It is some steps of a loop. The loop's operands stay whole, so a failure need leave nothing else so.
    Chunk,
}

#[derive(Clone, Hash)]
pub(crate) enum InputSource {
    /// The layout counts from the slot's start.
    Buffer { slot: usize, layout: Layout },
    /// One element for every position, at this place in the evaluation's literal bytes.
    Splat(usize),
    /// Every element, from this place in the literal bytes.
    Inline(usize),
}

#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct InputBuffer {
    /// What comes free once the function has been evaluated: its size, or 0 if something else holds it.
    pub freed_bytes: usize,
    /// Whether a result may take it over, once the plan is done reading it.
    pub may_overwrite: bool,
    /// Whether it has 2 GiB or more.
    pub is_huge: bool,
}

#[derive(Clone, Copy, Default, Hash)]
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
    /// Whether it stores what it could do without: a held value, or the results of a chain beside its inputs.
    pub uses_room: bool,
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

impl<W> Default for Step<W> {
    fn default() -> Self {
        Self { outputs: Vec::new(), actions: Vec::new(), commits: Vec::new(), released: Vec::new() }
    }
}

/// A slot that a step fills.
pub(crate) struct Output {
    pub slot: usize,
    pub bytes: usize,
    pub origin: Origin,
}

/// Where an output's buffer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Fresh,
    /// The buffer of a slot that nothing reads afterwards.
    Reused(usize),
}

/// An aligned byte offset in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub slot: usize,
    pub offset: usize,
}

/// One launch.
#[derive(Clone)]
pub(crate) struct Action<W> {
    pub work: W,
    /// What is first copied, and the slot that each copy fills.
    pub copies: Vec<(Place, usize)>,
    pub buffers: Vec<Place>,
    pub scalars: Vec<ScalarArgument>,
    /// Further scalars, which are added to offsets.
    pub drifts: Vec<Drift>,
    /// What it must read and write.
    pub bytes: usize,
    /// The value that a profile knows it by: the last that it stores, or one that follows from that.
    pub result: Option<ValueId>,
    /// The line that recorded that, if it is from a call, and so has no node to ask.
    pub site: Option<Site>,
}

impl<W> Action<W> {
    fn new(work: W, buffers: Vec<Place>, scalars: Vec<ScalarArgument>, bytes: usize) -> Self {
        Self {
            work,
            copies: Vec::new(),
            buffers,
            scalars,
            drifts: Vec::new(),
            bytes,
            result: None,
            site: None,
        }
    }

    /// The same launch of other `work`.
    pub fn with<V>(self, work: V) -> Action<V> {
        let Self { copies, buffers, scalars, drifts, bytes, result, site, .. } = self;
        Action { work, copies, buffers, scalars, drifts, bytes, result, site }
    }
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
    let passes = [
        copies::with_copies,
        windows::with_windows_in_levels,
        updates::with_merged_updates,
        unroll::with_short_axes_unrolled,
    ];
    let inlined = inline::with_calls_inlined(rewrite::Noted::new(function, request), request);
    let noted = passes.iter().fold(inlined, |noted, pass| pass(&noted, request));
    let values = facts::describe(&noted, request, target);
    schedule::schedule(function, &values, &fuse::fuse(&values, request, target), request, target)
}
