//! The operations that the oracle knows.

use fusor::DType;
use serde::{Deserialize, Deserializer};

macro_rules! listed {
    ($name:ident: $($variant:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

listed! { Unary:
    Neg Not Abs Signum Square Sqrt Recip Floor Ceil Trunc Round Fract IsNan IsFinite IsInfinite
    Exp Exp2 ExpM1 Ln Ln1p Log2 Log10 Cbrt Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh
    Erf Erfc Gamma LnGamma Sigmoid Real Imag Conj Angle ToDegrees ToRadians IsSignNegative
}

listed! { Binary:
    Add Sub Mul Div Rem And Or Xor Shl Shr Eq Ne Lt Le Gt Ge Minimum Maximum
    Pow Atan2 Hypot Copysign FloorDiv FloorMod
}

listed! { Reduction: Sum Prod Min Max Mean All Any CountNonzero Argmin Argmax }

listed! { Statistic: Softmax Logsumexp Nansum Median }

listed! { Edge: Constant Wrap Edge Reflect }

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Transform {
    Fft,
    Ifft,
    Rfft,
    /// To this many real elements.
    Irfft(usize),
}

/// One entry of a slice, with positions counted from the start.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Cut {
    /// The range first, then the step, from the far end when negative.
    Range(usize, usize, isize),
    At(usize),
    NewAxis,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Op {
    Unary(Unary),
    Binary(Binary),
    Powi(i32),
    Cast(#[serde(deserialize_with = "dtype_named")] DType),
    Bitcast(#[serde(deserialize_with = "dtype_named")] DType),
    Select,
    MulAdd,
    Clip,
    FromParts,
    Reduce {
        kind: Reduction,
        axes: Vec<usize>,
        keep: bool,
    },
    /// With `root`, the standard deviation.
    Variance {
        axes: Vec<usize>,
        ddof: usize,
        root: bool,
    },
    Statistic(Statistic, usize),
    Scan(Reduction, usize),
    /// A `Sum` or `Prod` of integers in their own type, or a running one.
    Wrapping {
        kind: Reduction,
        axis: usize,
        running: bool,
    },
    /// How often, and along which axis.
    Diff(usize, usize),
    Sort(usize),
    Argsort(usize),
    TopK {
        k: usize,
        axis: usize,
        positions: bool,
    },
    /// Of a sorted line and the values to place in it.
    Search {
        right: bool,
    },
    Isin,
    Transform(Transform, usize),
    Matmul,
    /// In full, and of integers, which leave no choice of method.
    Convolve,
    /// Of a target, indices that wrap, and values.
    ScatterAdd(usize),
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    Broadcast(Vec<usize>),
    Flip(usize),
    Roll(isize, usize),
    Slice(Vec<Cut>),
    Tile(Vec<usize>),
    /// How often, and along which axis.
    Repeat(usize, usize),
    /// How long, and along which axis.
    Windows(usize, usize),
    /// Of the last two axes, as are the triangles.
    Diagonal(isize),
    Tril(isize),
    Triu(isize),
    Concat(usize),
    Stack(usize),
    /// Of an array and, for `Edge::Constant`, a 0-d one.
    Pad(Vec<(usize, usize)>, Edge),
    /// Of an array and indices, which wrap or else are clipped.
    Take {
        axis: usize,
        wrap: bool,
    },
    TakeAlong {
        axis: usize,
        wrap: bool,
    },
    /// Of a target and what is written to it.
    Assign(Vec<Cut>),
    /// Of a target, indices that wrap, and values.
    Put(usize),
    Nonzero,
    /// Of an array and a mask, as are the next two.
    Compress(usize),
    Extract,
    /// What is written comes third.
    Place,
    Unique {
        counts: bool,
    },
    /// Of an array and `i32` keys.
    ByKey(Reduction, usize),
}

impl Op {
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Unary(_) | Binary(_) | Powi(_) | Cast(_) | Bitcast(_) | Select | MulAdd | Clip | FromParts
        )
    }

    /// Whether the operands' elements decide the result's shape, or whether there is a result.
    pub fn hangs_on_elements(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Put(_) | Nonzero | Compress(_) | Extract | Place | Unique { .. } | ByKey(..) | Search { .. }
        )
    }
}

impl Binary {
    /// The answer, if this is a comparison.
    pub fn compare<T: PartialOrd>(self, a: T, b: T) -> Option<bool> {
        Some(match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
            _ => return None,
        })
    }

    pub fn compares(self) -> bool {
        self.compare(0, 0).is_some()
    }
}

pub fn dtype_named<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
    let name = String::deserialize(deserializer)?;
    let dtype = DType::ALL.iter().find(|dtype| dtype.to_string() == name);
    dtype.copied().ok_or_else(|| serde::de::Error::custom(format_args!("no dtype {name}")))
}
