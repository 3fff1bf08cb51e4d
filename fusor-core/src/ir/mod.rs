//! Plain data that the other layers share: types, shapes, errors, functions and tasks.

mod dtype;
pub mod error;
pub mod info;
mod layout;
pub mod math;
mod placement;
mod rows;
mod scalar;
mod task;

pub use self::{dtype::*, layout::*, placement::*, rows::*, scalar::*, task::*};
