//! Operators and comparisons for formulas: `(&x * 2.0).maximum(0.0)`.

use std::ops;

use fusor_core::ir::{Binary, Unary};

use crate::{Beside, Tensor};

macro_rules! operators {
    ($($trait:ident $method:ident $binary:ident,)*) => {$(
        operators!(@for Tensor, $trait $method $binary);
        operators!(@for &Tensor, $trait $method $binary);
    )*};
    (@for $type:ty, $trait:ident $method:ident $binary:ident) => {
        impl<R: Beside> ops::$trait<R> for $type {
            type Output = Tensor;

            fn $method(self, right: R) -> Tensor {
                self.binary(Binary::$binary, right)
            }
        }

        impl ops::$trait<$type> for f64 {
            type Output = Tensor;

            fn $method(self, right: $type) -> Tensor {
                right.constant(self).cast(right.dtype()).binary(Binary::$binary, right)
            }
        }
    };
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

macro_rules! prefixes {
    ($($trait:ident $method:ident $type:ty,)*) => {$(
        impl ops::$trait for $type {
            type Output = Tensor;

            fn $method(self) -> Tensor {
                self.each_part(&|part| part.unary(Unary::$trait))
            }
        }
    )*};
}

prefixes! { Neg neg Tensor, Neg neg &Tensor, Not not Tensor, Not not &Tensor, }

macro_rules! methods {
    ($($name:ident = |$x:ident, $y:ident| $body:expr;)*) => {$(
        pub fn $name(&self, other: impl Beside) -> Self {
            let ($x, $y) = (self, &*other.beside(self));
            $body
        }
    )*};
}

impl Tensor {
    methods! {
        minimum = |x, y| x.binary(Binary::Min, y);
        maximum = |x, y| x.binary(Binary::Max, y);
        eq = |x, y| x.binary(Binary::Eq, y);
        ne = |x, y| x.binary(Binary::Ne, y);
        lt = |x, y| x.binary(Binary::Lt, y);
        le = |x, y| x.binary(Binary::Le, y);
        gt = |x, y| y.lt(x);
        ge = |x, y| y.le(x);
    }
}
