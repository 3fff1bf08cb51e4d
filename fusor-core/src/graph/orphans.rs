//! Dropping a chain of nodes that is longer than any stack.
//!
//! Dropping a node drops its operands. Past a small depth they are set aside, and the outermost drop
//! finishes them in a loop.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use super::node::{Inputs, Node};

/// Plain recursion goes this deep.
pub(super) const SHALLOW: u8 = 24;

// Neither has a destructor, so other thread-locals' destructors can use them.
thread_local! {
    static DEPTH: Cell<u8> = const { Cell::new(0) };
    static ORPHANS: RefCell<ManuallyDrop<Vec<Node>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Lets go of the operands of a node that is being dropped.
#[inline]
pub(super) fn release(operands: &mut Inputs) {
    let depth = DEPTH.get();
    if depth >= SHALLOW {
        return ORPHANS.with_borrow_mut(|orphans| orphans.extend(operands.drain(..)));
    }
    DEPTH.set(depth + 1);
    operands.clear();
    if depth == 0 {
        while let Some(orphan) = ORPHANS.with_borrow_mut(|orphans| orphans.pop()) {
            drop(orphan);
        }
        ORPHANS.with_borrow_mut(|orphans| orphans.shrink_to_fit());
    }
    DEPTH.set(depth);
}
