//! `exp`, `sin`, `erf` and every other [`MathFn`] and [`MathFn2`], written once over [`Primitives`].
//!
//! There are three ways in, and on an IEEE device they give the same bits:
//! - [`expand`] and [`expand2`] give a [`MathSteps`], a list of primitive steps, for code generators;
//! - [`Native::map`] and [`Native::map2`] are loops over slices that the compiler vectorises;
//! - [`Native::function`] and [`Native::function2`] compute one value.
//!
//! To add a function, write it in one of the files here and give it a row in `scalar.rs`.

mod coefficients;
mod exact;
mod exponential;
mod fma;
mod logarithm;
mod native;
mod power;
mod primitives;
mod reduction;
mod remainder;
mod scaling;
mod special;
mod steps;
#[cfg(test)]
mod tests;
mod trigonometric;

pub use fma::Fma;
pub use native::Native;
pub use primitives::{Primitives, Real};
pub use steps::{Arithmetic, Id, MathSteps, SlowPath, Step, expand, expand2};

use crate::ir::{MathFn, MathFn2, with_functions, with_functions2};
use primitives::Finish;

mod definitions {
    pub(super) use super::{
        exponential::*, logarithm::*, power::*, remainder::*, scaling::*, special::*, trigonometric::*,
    };
}

macro_rules! dispatch {
    ($(#[$doc:meta])* MathFn: $($variant:ident => $definition:ident,)*) => {
        /// `function(x)` in any implementation of the primitives.
        pub fn function<P: Primitives>(function: MathFn, x: Real<P>) -> P::Output {
            match function {
                $(MathFn::$variant => definitions::$definition(x).finish(),)*
            }
        }
    };
    ($(#[$doc:meta])* MathFn2: $($variant:ident => $definition:ident,)*) => {
        /// `function(x, y)` in any implementation of the primitives.
        pub fn function2<P: Primitives>(function: MathFn2, x: Real<P>, y: Real<P>) -> P::Output {
            match function {
                $(MathFn2::$variant => definitions::$definition(x, y).finish(),)*
            }
        }
    };
}

with_functions!(dispatch);
with_functions2!(dispatch);
