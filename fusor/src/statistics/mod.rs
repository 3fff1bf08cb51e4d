//! Statistics beyond the basic reductions. All but sorting and counting fuse with the work around them.

mod close;
mod counting;
mod moments;
mod nan;
mod quantile;
mod softmax;

pub use counting::Bins;
