//! Functions inside functions: a call, and a loop.
//!
//! `iterate(100, &u, |u, _| step(&u))` is one instruction. Its operands are `u` and whatever `step` captured,
//! and it holds the function that `step` recorded.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use super::{Function, Layout, Op, TaskOp, Type, ValueId};

/// A line of the user's program.
pub type Site = &'static Location<'static>;

/// A function that others contain.
#[derive(Debug)]
pub struct Callee {
    /// No other function has it, so it stands for this one in a plan's key.
    id: u64,
    /// What it computes.
    pub function: Function,
    /// The line that recorded each instruction.
    pub sites: Vec<Option<Site>>,
    /// The types of its outputs.
    pub results: Vec<Type>,
    /// See [`Op::is_delicate`].
    is_delicate: bool,
    /// Its instructions, with those of its calls.
    pub instructions: usize,
    /// Their arithmetic for one element, in additions.
    pub cost: usize,
}

impl Callee {
    /// What a loop counts as, in instructions and in cost. Nothing is gained by planning two together.
    pub const LOOP_WEIGHT: usize = 1000;

    /// `id` must be given to no other function.
    pub fn new(id: u64, function: Function, sites: Vec<Option<Site>>) -> Self {
        let weights = function.body().iter().map(|line| line.op.weight());
        let add = |all: [usize; 2], own: [usize; 2]| [0, 1].map(|at| all[at].saturating_add(own[at]));
        let [instructions, cost] = weights.fold([0; 2], add);
        let types = Vec::from_iter(function.values().map(|(ty, _)| ty));
        let results = function.outputs().iter().map(|&output| types[output].clone()).collect();
        let is_delicate = function.body().iter().any(|line| line.op.is_delicate());
        Self { id, function, sites, results, is_delicate, instructions, cost }
    }

    /// The line that recorded the instruction of a value, unless that is an input.
    pub fn site_of(&self, value: ValueId) -> Option<Option<Site>> {
        let sites = self
            .function
            .body()
            .iter()
            .zip(&self.sites)
            .flat_map(|(line, &site)| line.results.iter().map(move |_| site));
        { sites }.nth(value.checked_sub(self.function.inputs().len())?)
    }
}

impl Op {
    /// How many instructions it stands for, and their cost.
    pub fn weight(&self) -> [usize; 2] {
        match self {
            Self::Call(callee) => [callee.instructions, callee.cost],
            Self::Task(TaskOp::Loop(_)) => [Callee::LOOP_WEIGHT; 2],
            Self::Mark(_) => [0; 2],
            _ => [1, self.cost()],
        }
    }

    /// Whether it must not run past a loop's end, since it could fail or leave its arrays.
    pub fn is_delicate(&self) -> bool {
        matches!(self, Self::Task(TaskOp::Factor(..) | TaskOp::Kernel(_)))
            || self.callee().is_some_and(|callee| callee.is_delicate)
    }

    /// The function that it contains.
    pub fn callee(&self) -> Option<&Callee> {
        match self {
            Self::Call(callee) => Some(callee),
            Self::Task(TaskOp::Loop(repeated)) => Some(&repeated.body),
            _ => None,
        }
    }
}

/// Equal functions have two ids only if a cache has forgotten the first. Then hashes differ, which costs a miss.
impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id || self.function == other.function
    }
}

impl Eq for Callee {}

impl Hash for Callee {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

/// A body that runs again and again, each time on the states that it last gave.
///
/// | | First | Then | Last |
/// |---|---|---|---|
/// | The loop takes | the states | arrays with a row for each step | constants |
/// | The body takes, after the `U32` step | the states | one row of each | the constants |
/// | The body gives | the next states | rows | |
/// | The loop gives | the last states | those rows, stacked | |
///
/// Only a constant may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// One step.
    pub body: Arc<Callee>,
    /// How many it takes at most: from 1 to `u32::MAX`.
    pub steps: usize,
    /// The number of states.
    pub states: usize,
    /// The number of arrays that give a row to each step.
    pub scanned: usize,
    /// What ends it sooner. Then it stacks no rows.
    pub condition: Option<Condition>,
}

/// A state that says whether a loop goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    /// Which state it is: a 0-d `Bool`.
    pub state: usize,
    /// Whether a step changes nothing once it is false, so that the host need only look now and then.
    pub allows_surplus: bool,
}

/// A loop, with where its operands are. The runtime plans and runs it; no backend is given one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopTask {
    /// What it does.
    pub repeated: Loop,
    /// The layout of each operand in its binding, or `None` for one that is a scalar of the launch.
    pub layouts: Vec<Option<Layout>>,
    /// The types of its results.
    pub results: Vec<Type>,
}

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = if self.condition.is_some() { "up to " } else { "" };
        write!(f, "loop[{bound}{} steps]", self.steps)
    }
}
