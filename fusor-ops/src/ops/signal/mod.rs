//! Filters: each result is a weighted sum of the elements near it.

pub(super) mod channels;
pub(super) mod convolution;
mod taps;
mod transformed;
