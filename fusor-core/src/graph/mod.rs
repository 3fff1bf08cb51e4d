//! The lazy graph. `&a + &b` makes a [`Node`] that points at two others, and computes nothing.
//!
//! [`record`] adds a node, and evaluates older work if too much is pending. [`evaluate`] walks the
//! pending nodes under its roots, finds their plan, runs it, and turns them into stored nodes.

mod call;
mod capture;
mod captures;
mod claim;
mod counted;
mod cut;
mod evaluate;
mod flush;
mod node;
mod orphans;
mod pins;
mod record;
pub mod region;
mod tape;
pub mod trace;
pub mod transfer;
mod varying;
mod walk;

pub use call::Call;
pub use evaluate::{evaluate, explain};
pub use node::{Node, Stored};
pub use record::{NO_OPERANDS, record, record_call, run_now};
