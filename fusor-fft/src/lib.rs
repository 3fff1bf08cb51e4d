//! The plans of rustfft and realfft, for `f32` and `f64`.
//!
//! Their planners are generic, and take longer to compile than the rest of the CPU backend. In a crate
//! of their own they compile once, alongside the others.

use std::sync::Arc;

use realfft::RealFftPlanner;
pub use realfft::{ComplexToReal, FftError, RealToComplex};
pub use rustfft::num_complex::Complex;
pub use rustfft::{Fft, FftDirection};
use rustfft::{FftNum, FftPlanner};

/// `f32` or `f64`.
pub trait Plans: FftNum + Default {
    /// A transform of `len` complex numbers.
    fn complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>>;
    /// A forward transform of `len` real numbers.
    fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>>;
    /// An inverse transform to `len` real numbers.
    fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

macro_rules! plans {
    ($($float:ty),*) => {$(
        impl Plans for $float {
            #[inline(never)]
            fn complex(len: usize, direction: FftDirection) -> Arc<dyn Fft<Self>> {
                FftPlanner::new().plan_fft(len, direction)
            }

            #[inline(never)]
            fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>> {
                RealFftPlanner::new().plan_fft_forward(len)
            }

            #[inline(never)]
            fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                RealFftPlanner::new().plan_fft_inverse(len)
            }
        }
    )*};
}

plans!(f32, f64);
