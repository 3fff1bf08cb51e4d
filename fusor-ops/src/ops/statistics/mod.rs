//! Statistics beyond the basic reductions. All but sorting and counting fuse with the work around them.

mod close;
pub(super) mod counting;
mod moments;
mod nan;
mod quantile;
mod softmax;

pub(crate) use counting::extremes;
