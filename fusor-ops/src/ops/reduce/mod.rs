//! Reductions along any set of distinct axes. Each keeps those axes with extent 1, so that the result
//! broadcasts against its source: the sum of a `[2, 3]` along axis 1 is a `[2, 1]`.

pub(super) mod product;
pub(super) mod spread;

use fusor_core::ir::Op;
use fusor_core::ir::Reduction::{self, *};
use fusor_core::{DType, Result};

use self::product::Scaled;
use super::check::{check_positions, invalid, too_large};
use super::elementwise::complex::Parts;
use crate::{Tensor, sum_type};

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident = |$x:ident, $axes:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $axes: &[usize]) -> Result<Self> {
            let $x = self;
            $body
        }
    )*};
}
pub(super) use reductions;

impl Tensor {
    reductions! {
        sum = |x, axes| x.cast(sum_type(x.dtype())).reduce(Sum, axes);
        prod = |x, axes| x.cast(sum_type(x.dtype())).reduce(Prod, axes);
        /// In the tensor's own dtype, as is the next.
        wrapping_sum = |x, axes| x.reduce(Sum, axes);
        wrapping_prod = |x, axes| x.reduce(Prod, axes);
        min = |x, axes| x.reduce(Min, axes);
        max = |x, axes| x.reduce(Max, axes);
        /// A 0-d zero if there are no elements.
        max_or_zero = |x, axes| if x.is_empty() { Ok(x.constant(0.0)) } else { x.max(axes) };
        argmin = |x, axes| Ok(x.reduce(ArgMin, axes)?.positions_below(x.count(axes)));
        argmax = |x, axes| Ok(x.reduce(ArgMax, axes)?.positions_below(x.count(axes)));
        /// The plain sum over the count. A second, smaller sum would survive the first one's overflow,
        /// but slows a layer norm by a tenth on a CPU, and by more on a GPU's longest rows.
        mean = |x, axes| Ok((x.widened().sum(axes)? / x.count(axes) as f64).cast(x.dtype()));
        all = |x, axes| x.truth(Min, axes);
        any = |x, axes| x.truth(Max, axes);
        count_nonzero = |x, axes| check_positions(x.count(axes)).and_then(|()| x.is_nonzero().cast(DType::U32).wrapping_sum(axes));
    }

    /// "All" is the `Min` of truth values, and "any" their `Max`.
    fn truth(&self, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        if self.count(axes) == 0 {
            return Ok(self
                .zeros(DType::Bool, &self.reduced_shape(axes, true))
                .filled(f64::from(reduction == Min)));
        }
        self.is_nonzero().reduce(reduction, axes)
    }

    /// A reduction in this tensor's own dtype.
    pub fn reduce(&self, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        match reduction {
            Prod if !self.dtype().is_integer() && self.count(axes) != 1 => {
                let product = Scaled::product(self, axes)?.value().cast(self.dtype());
                let op = Op::Reduce { op: Prod, axes: self.set_of(axes) };
                Ok(if self.dtype().is_complex() { product } else { product.differentiated_like(op, &[self]) })
            }
            _ if !self.dtype().is_complex() => self.reduce_real(reduction, axes),
            Sum | Prod => self.try_each_part(&|part| part.reduce_real(reduction, axes)),
            Min | Max => {
                // The extreme real part comes first, then the extreme imaginary part among its ties.
                let Parts { re, im } = Parts::of(self);
                let best_re = im.is_nan().select(&im, &re).reduce(reduction, axes)?;
                let loser = if reduction == Min { f64::INFINITY } else { f64::NEG_INFINITY };
                let best_im = re.ne(&best_re).select(loser, im).reduce(reduction, axes)?;
                Self::complex(&best_re, &best_re.is_nan().select(&best_re, best_im))
            }
            ArgMin | ArgMax => {
                let extreme = self.reduce(if reduction == ArgMin { Min } else { Max }, axes)?;
                (self.eq(extreme) | self.is_nan()).cast(DType::U32).reduce(ArgMax, axes)
            }
        }
    }

    /// The primitive. Narrow floats accumulate in `f32`.
    fn reduce_real(&self, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        let (shape, count) = (self.reduced_shape(axes, true), self.count(axes));
        let dtype = if reduction.is_position() { DType::U32 } else { self.dtype() };
        match (count, reduction) {
            (0, Sum) | (1, ArgMin | ArgMax) => Ok(self.zeros(dtype, &shape)),
            (0, Prod) => Ok(self.zeros(dtype, &shape).filled(1.0)),
            (0, _) => Err(invalid(format_args!(
                "there are no elements along axes {axes:?} of shape {:?}",
                self.shape()
            ))),
            (1, _) => Ok(self.clone()),
            (_, ArgMin | ArgMax) if count - 1 > u32::MAX as usize => {
                Err(too_large(count, 1 << 32, "positions"))
            }
            _ => Ok(Self::record(
                Op::Reduce { op: reduction, axes: self.set_of(axes) },
                &[self],
                dtype,
                &shape,
            )),
        }
    }

    /// The bit set of those `axes` that are longer than 1.
    fn set_of(&self, axes: &[usize]) -> u64 {
        axes.iter().filter(|&&axis| self.shape()[axis] > 1).fold(0, |set, axis| set | 1 << axis)
    }
}
