//! The operations, by subject. Axes arrive as positions in the shape, already checked.

mod axes;
mod bounds;
pub mod check;
mod elementwise;
mod exact;
mod fft;
mod index;
mod interpolation;
mod intervals;
mod join;
mod linalg;
mod make;
mod matmul;
mod order;
mod oversized;
mod random;
mod ranges;
mod read;
mod reduce;
mod signal;
mod slice;
mod statistics;
mod tasks;
mod tensor;
mod view;

pub use self::signal::{channels::Conv2d, convolution::*};
pub use self::{axes::*, exact::*, join::*, make::*, ranges::*, slice::*, tensor::*};
pub use self::{bounds::Bounds, reduce::product::Scaled};
pub use self::{fft::frequencies, linalg::norm::MatrixNorm, linalg::subscripts::einsum};
pub use index::positions::OutOfRange;
pub use interpolation::interp;
pub use order::search::Side;
pub use random::Draw;
pub use statistics::counting::Binning;
