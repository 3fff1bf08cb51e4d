//! Reading and writing the elements that indices, masks or slices pick.

mod mask;
mod positions;
mod take;
mod triangle;
mod write;

pub use positions::OutOfRange;
