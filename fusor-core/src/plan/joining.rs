//! What the passes share that join launches once those are in order: [chains](super::chain) and [products](super::products).

use super::Action;
use super::builder::Lowered;
use super::order::Footing;
use crate::ir::{Shape, Storage, Task};

/// A launch of the plan.
pub(super) struct Candidate<'a> {
    pub footing: &'a Footing,
    /// Its row program, with the extents from before any axes were merged.
    pub rows: Option<(&'a Lowered, &'a [usize])>,
    /// Or else its task.
    pub task: Option<&'a Action<Task>>,
    /// Whether it updates an array.
    pub has_base: bool,
}

/// What is known of a slot.
pub(super) struct SlotUse {
    pub bytes: usize,
    /// How many launches have run before nothing needs it.
    pub until: usize,
    /// The extents and storage of a row-major array at its start.
    pub array: Option<(Shape, Storage)>,
}

/// Some launches as one.
pub(super) struct Joined {
    /// In order. It takes the place of the last, so any between them run before it.
    pub launches: Vec<usize>,
    pub action: Action<Task>,
    pub footing: Footing,
    /// The slots that no longer exist.
    pub fields: Vec<usize>,
}
