//! The operations, by subject. Axes arrive as positions in the shape, already checked.

mod axes;
mod bounds;
mod check;
mod elementwise;
mod exact;
mod index;
mod interpolation;
mod join;
mod make;
mod matmul;
mod order;
mod oversized;
mod random;
mod ranges;
mod read;
mod reduce;
mod slice;
mod statistics;
mod tasks;
mod tensor;
mod view;

pub use self::{axes::*, exact::*, join::*, make::*, ranges::*, slice::*, tensor::*};
pub use self::{bounds::Bounds, reduce::product::Scaled};
pub use index::positions::OutOfRange;
pub use interpolation::interp;
pub use order::search::Side;
pub use random::Draw;
pub use statistics::counting::Binning;
