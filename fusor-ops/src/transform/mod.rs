//! Functions of closures. Each traces its closure, and records what that did as one instruction.

mod jit;
mod leaves;
mod loops;
pub mod replay;

pub use self::{jit::call, leaves::Leaves, loops::*};
