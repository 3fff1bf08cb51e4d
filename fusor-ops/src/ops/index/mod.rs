//! Reading and writing the elements that indices, masks or slices pick.

mod mask;
pub(super) mod positions;
mod take;
mod triangle;
mod write;
