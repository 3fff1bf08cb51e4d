//! Operations that depend on the order of elements, or put them in order.

mod keys;
pub(super) mod scan;
pub(super) mod search;
mod sets;
mod sort;
mod top;
