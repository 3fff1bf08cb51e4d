//! Functions of closures. Each traces its closure, and records what that did as one instruction.

mod batch;
mod closure;
mod derivative;
mod jit;
mod leaves;
mod loops;
mod program;
mod repeat;
pub mod replay;
mod vmap;
mod watched;

pub(crate) use self::derivative::implicit::{LinearMap, LinearSystem};
pub(crate) use self::repeat::repeat;
pub use self::{closure::*, jit::call, leaves::Leaves, loops::*, vmap::vmap, watched::run_loop};
