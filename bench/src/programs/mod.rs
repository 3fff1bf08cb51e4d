//! Whole programs, written as a NumPy user would write them before looking at any profile.
//!
//! Each has two [`forms`] with the same arithmetic. The step is written out in both, since a shared function
//! would change which arrays the plain loop holds, and so what the engine may do in place.
//!
//! To add one, write its function in a file here and in the file of that name in `peers/programs`, and
//! give it a row in [`catalogue`]. Never change a program to suit the engine.

pub mod catalogue;
mod flows;
pub mod forms;
mod geophysics;
mod gradients;
mod graphs;
mod images;
mod inputs;
mod iterations;
mod logistics;
mod matter;
mod particles;
pub mod race;
pub mod results;
mod samples;
mod stencils;
pub mod timing;

use fusor::prelude::*;

type A = Array<f32>;
type D = Array<f64>;
/// A program's extents and counts of steps. Those that it has no use for are 0.
type Sizes = [usize; 3];
