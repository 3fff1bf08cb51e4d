//! Reading and writing the elements that indices, masks or slices pick.

mod grouping;
mod mask;
mod memo;
pub(super) mod positions;
mod segments;
mod take;
mod triangle;
mod write;
