//! One number on the host, whatever its dtype.

use bytemuck::pod_read_unaligned as read;
use fusor_core::DType::{self, *};
use fusor_core::ir::part_of;
use half::{bf16, f16};

/// An element of any type, unrounded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exact {
    Bool(bool),
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

macro_rules! conversions {
    ($($dtype:ident $integer:ty),*) => {
        /// The element of `dtype` that has these native bytes.
        pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Self {
            let real = |bytes: &[u8]| match part_of(dtype) {
                F16 => read::<f16>(bytes).into(),
                BF16 => read::<bf16>(bytes).into(),
                F32 => read::<f32>(bytes).into(),
                _ => read(bytes),
            };
            match dtype {
                Bool => Self::Bool(bytes[0] != 0),
                $($dtype => Self::Integer(read::<$integer>(bytes).into()),)*
                Complex64 | Complex128 => Self::Complex(real(&bytes[..bytes.len() / 2]), real(&bytes[bytes.len() / 2..])),
                _ => Self::Real(real(bytes)),
            }
        }

        /// The native bytes of the number `as` a `dtype`, and zeros after them.
        pub fn to_bytes(self, dtype: DType) -> [u8; 16] {
            let (mut bytes, real) = ([0; 16], self.real());
            let mut write = |element: &[u8]| bytes[..element.len()].copy_from_slice(element);
            match (part_of(dtype), self) {
                $(($dtype, Self::Integer(value)) => write(&(value as $integer).to_ne_bytes()),
                ($dtype, _) => write(&(real as $integer).to_ne_bytes()),)*
                (Bool, _) => write(&[u8::from(real != 0.0)]),
                (F16, _) => write(&f16::from_f64(real).to_ne_bytes()),
                (BF16, _) => write(&bf16::from_f64(real).to_ne_bytes()),
                (F32, _) => write(&(real as f32).to_ne_bytes()),
                _ => write(&real.to_ne_bytes()),
            }
            if let (Self::Complex(_, imaginary), true) = (self, dtype.is_complex()) {
                let size = dtype.size() / 2;
                bytes[size..][..size].copy_from_slice(&Self::Real(imaginary).to_bytes(dtype)[..size]);
            }
            bytes
        }
    };
}

impl Exact {
    conversions!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);

    /// Its value, if it is known to be an integer.
    pub(crate) fn integer(self) -> i128 {
        let Self::Integer(value) = self else { unreachable!("{self:?} is not an integer") };
        value
    }

    /// Its real part.
    pub fn real(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Real(value) | Self::Complex(value, _) => value,
        }
    }
}

/// The float of `dtype` that is nearest to `value`.
pub fn rounded(dtype: DType, value: f64) -> f64 {
    Exact::from_bytes(dtype, &Exact::Real(value).to_bytes(dtype)[..dtype.size()]).real()
}

/// Whether `dtype` is a signed integer type.
pub fn is_signed(dtype: DType) -> bool {
    matches!(dtype, I8 | I16 | I32 | I64)
}

/// The type that a formula of several steps works in, so that a 16-bit float is rounded once.
pub fn working(dtype: DType) -> DType {
    if matches!(dtype, F16 | BF16) { F32 } else { dtype }
}

/// The type of a sum or product: the `u8` sum of 200 and 100 is the `u64` 300.
pub fn sum_type(dtype: DType) -> DType {
    match dtype {
        _ if is_signed(dtype) => I64,
        _ if dtype.is_integer() => U64,
        _ => dtype,
    }
}
