//! Element types, as users see them and as kernels do. A `u8` is the [`DType`] `U8` to its user, a
//! [`Storage::Byte`] in memory, and a [`RegisterType::U32`] in a kernel.

use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u8`
    U8,
    /// `u16`
    U16,
    /// `u32`
    U32,
    /// `u64`
    U64,
    /// `f16`
    F16,
    /// `bf16`
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    Complex64,
    /// `Complex<f64>`
    Complex128,
}

impl DType {
    /// Every element type.
    pub const ALL: &'static [DType] = {
        use DType::*;
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Complex64, Complex128]
    };

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a float or complex type.
    pub const fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        !(self.is_float() || self.is_complex() || matches!(self, Self::Bool))
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complex64 => f.pad("Complex<f32>"),
            Self::Complex128 => f.pad("Complex<f64>"),
            real => f.pad(&format!("{real:?}").to_lowercase()),
        }
    }
}

/// The type of one part of a complex number; any other type is its own.
pub const fn part_of(dtype: DType) -> DType {
    match dtype {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        real => real,
    }
}

/// The type of a value in a register. The planner expresses every [`DType`] in these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum RegisterType {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl RegisterType {
    /// The register that carries one (part of an) element. 16-bit floats travel as their bits.
    pub const fn carrying(dtype: DType) -> RegisterType {
        match dtype {
            DType::Bool => RegisterType::Bool,
            DType::I8 | DType::I16 | DType::I32 => RegisterType::I32,
            DType::U8 | DType::U16 | DType::U32 | DType::F16 | DType::BF16 => RegisterType::U32,
            DType::I64 => RegisterType::I64,
            DType::U64 => RegisterType::U64,
            DType::F32 | DType::Complex64 => RegisterType::F32,
            DType::F64 | DType::Complex128 => RegisterType::F64,
        }
    }

    /// Bytes in a register; a `Bool` counts as four.
    pub const fn size(self) -> usize {
        match self {
            RegisterType::I64 | RegisterType::U64 | RegisterType::F64 => 8,
            _ => 4,
        }
    }

    /// Whether this is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, RegisterType::F32 | RegisterType::F64)
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> RegisterType {
        if self.size() == 8 { RegisterType::U64 } else { RegisterType::U32 }
    }

    /// Whether this is `I32` or `I64`.
    pub const fn is_signed(self) -> bool {
        matches!(self, RegisterType::I32 | RegisterType::I64)
    }
}

/// How a kernel's buffer holds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// One byte: loads zero-extend to `U32`, stores truncate.
    Byte,
    /// Two bytes, likewise.
    Short,
    /// The register's own representation. Never `Bool`.
    Word(RegisterType),
}

impl Storage {
    /// The storage of one (part of an) element.
    pub const fn of(dtype: DType) -> Storage {
        match dtype.size() {
            1 => Storage::Byte,
            2 => Storage::Short,
            _ => Storage::Word(RegisterType::carrying(dtype)),
        }
    }

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Storage::Byte => 1,
            Storage::Short => 2,
            Storage::Word(ty) => ty.size(),
        }
    }

    /// What a load gives and a store takes.
    pub const fn ty(self) -> RegisterType {
        match self {
            Storage::Byte | Storage::Short => RegisterType::U32,
            Storage::Word(ty) => ty,
        }
    }
}
