//! The elements that faer works in. Their sizes and parts are given as `f64`s.

use faer::traits::ComplexField;
use num_complex::{Complex64, ComplexFloat};

/// `f32`, `f64` or `Complex64`.
pub trait Scalar:
    ComplexField<Real: Into<f64> + Copy> + ComplexFloat<Real: Into<f64>> + bytemuck::Pod
{
    /// The real type of its precision.
    type Part: Scalar;

    const EPSILON: f64 = if Self::IS_SINGLE { f32::EPSILON as f64 } else { f64::EPSILON };
    const IS_SINGLE: bool = size_of::<Self>() == size_of::<f32>();
    const LEAST_NORMAL: f64 = if Self::IS_SINGLE { f32::MIN_POSITIVE as f64 } else { f64::MIN_POSITIVE };

    /// A real type takes the real part.
    fn of_complex(z: Complex64) -> Self;

    fn of(real: f64) -> Self {
        Self::of_complex(real.into())
    }

    fn real(self) -> f64 {
        self.re().into()
    }

    fn imaginary(self) -> f64 {
        self.im().into()
    }

    fn magnitude(self) -> f64 {
        ComplexFloat::abs(self).into()
    }

    /// The sum of its parts' magnitudes.
    fn size(self) -> f64 {
        self.l1_norm().into()
    }

    fn scaled(self, factor: f64) -> Self {
        Self::of_complex(Complex64::new(self.real(), self.imaginary()) * factor)
    }
}

impl Scalar for f32 {
    type Part = f32;

    fn of_complex(z: Complex64) -> Self {
        z.re as f32
    }
}

impl Scalar for f64 {
    type Part = f64;

    fn of_complex(z: Complex64) -> Self {
        z.re
    }
}

impl Scalar for Complex64 {
    type Part = f64;

    fn of_complex(z: Complex64) -> Self {
        z
    }
}
