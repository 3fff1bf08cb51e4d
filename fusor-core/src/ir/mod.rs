//! Plain data that the other layers share: types, shapes, errors, functions and tasks.

mod dtype;
pub mod error;
pub mod info;
mod layout;
pub mod math;
mod op;
mod placement;
mod rows;
mod scalar;
mod task;

pub use self::{dtype::*, layout::*, op::*, placement::*, rows::*, scalar::*, task::*};
