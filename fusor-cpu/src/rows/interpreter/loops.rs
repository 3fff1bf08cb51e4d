//! The interpreter's inner loops: one for each operation and type, such as adding `f32`s, compiled for each
//! instruction set.

use fusor_core::ir::math::{Fma, Native};
use fusor_core::ir::{Binary, MathFn, MathFn2, RegisterType, Unary};
use half::f16;

use crate::host::Isa;
use crate::rows::kernel::LANES;

/// Vectors of [`LANES`] values.
#[derive(Clone, Copy, Debug)]
pub(in crate::rows) struct LoopOperand {
    pub start: *mut u8,
    /// The values from one vector to the next: 0 for a scalar, which is one vector of copies.
    pub pitch: usize,
}

impl LoopOperand {
    pub fn lanes(start: *mut u8) -> Self {
        Self { start, pitch: LANES }
    }

    pub fn scalar(start: *mut u8) -> Self {
        Self { start, pitch: 0 }
    }

    fn vector<T>(self, number: usize) -> *mut [T; LANES] {
        self.start.cast::<T>().wrapping_add(number * self.pitch).cast()
    }
}

/// Computes that many vectors of the first operand, in order, from those of the rest that it needs.
/// The result may be one of them.
pub(in crate::rows) type Loop = unsafe fn(&[LoopOperand; 4], usize);

#[inline(always)]
unsafe fn apply<A: Copy, B: Copy, C: Copy, R: Copy + Default, F: Copy + Fn(A, B, C) -> R>(
    &[result, a, b, c]: &[LoopOperand; 4],
    vectors: usize,
) {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes and is `Copy`, and `pick` was given one, so this is a copy of that.
    let operation: F = unsafe { std::mem::zeroed() };
    for number in 0..vectors {
        // SAFETY: the caller of a `Loop` gives it operands of that many vectors of its types.
        unsafe {
            let (a, b, c) = (*a.vector::<A>(number), *b.vector::<B>(number), *c.vector::<C>(number));
            let mut values = [R::default(); LANES];
            for lane in 0..LANES {
                values[lane] = operation(a[lane], b[lane], c[lane]);
            }
            *result.vector(number) = values;
        }
    }
}

/// Defines a copy of `apply` that is compiled with these features.
macro_rules! compiled_for {
    ($name:ident, $features:literal) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $features)]
        unsafe fn $name<A: Copy, B: Copy, C: Copy, R: Copy + Default, F: Copy + Fn(A, B, C) -> R>(
            operands: &[LoopOperand; 4],
            vectors: usize,
        ) {
            // SAFETY: the caller's promise is passed on.
            unsafe { apply::<A, B, C, R, F>(operands, vectors) }
        }
    };
}

compiled_for!(apply_avx2, "avx2,fma,f16c");
compiled_for!(apply_avx512, "avx512f,avx512bw,avx512dq,avx512vl");

fn pick<A: Copy, B: Copy, C: Copy, R: Copy + Default, F: Copy + Fn(A, B, C) -> R>(isa: Isa, _: F) -> Loop {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => apply_avx2::<A, B, C, R, F>,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => apply_avx512::<A, B, C, R, F>,
        _ => apply::<A, B, C, R, F>,
    }
}

/// The loop of `$body` for whichever of the listed types `$ty` is, which `$body` knows as `T`.
macro_rules! typed {
    ($isa:ident, $ty:expr, [$($pattern:pat => $type:ty),*], |$a:ident| $body:expr) => {
        match $ty {
            $($pattern => {
                type T = $type;
                pick($isa, |$a: T, (): (), (): ()| $body)
            })*
            #[allow(unreachable_patterns, reason = "some lists have every type")]
            ty => unreachable!("the planner gives this operation no {ty:?}"),
        }
    };
    ($isa:ident, $ty:expr, [$($pattern:pat => $type:ty),*], |$a:ident, $b:ident| $body:expr) => {
        match $ty {
            $($pattern => {
                type T = $type;
                pick($isa, |$a: T, $b: T, (): ()| $body)
            })*
            #[allow(unreachable_patterns, reason = "some lists have every type")]
            ty => unreachable!("the planner gives this operation no {ty:?}"),
        }
    };
    ($isa:ident, $ty:expr, floats, $($body:tt)*) => {
        typed!($isa, $ty, [RegisterType::F32 => f32, RegisterType::F64 => f64], $($body)*)
    };
    ($isa:ident, $ty:expr, signed, $($body:tt)*) => {
        typed!($isa, $ty, [RegisterType::I32 => i32, RegisterType::I64 => i64], $($body)*)
    };
    ($isa:ident, $ty:expr, integers, $($body:tt)*) => {
        typed!($isa, $ty, [RegisterType::I32 => i32, RegisterType::U32 | RegisterType::Bool => u32, RegisterType::I64 => i64, RegisterType::U64 => u64], $($body)*)
    };
    // For what only the width matters to.
    ($isa:ident, $ty:expr, bits, $($body:tt)*) => {
        typed!($isa, $ty.size(), [4 => u32, 8 => u64], $($body)*)
    };
    ($isa:ident, $ty:expr, numbers, $($body:tt)*) => {
        if $ty.is_float() { typed!($isa, $ty, floats, $($body)*) } else { typed!($isa, $ty, integers, $($body)*) }
    };
}

#[inline(always)]
fn mask(truth: bool) -> u32 {
    u32::from(truth).wrapping_neg()
}

pub(super) fn copy_loop(isa: Isa, ty: RegisterType) -> Loop {
    typed!(isa, ty, bits, |a| a)
}

/// `ty` is the operand's.
pub(super) fn unary_loop(isa: Isa, op: Unary, ty: RegisterType) -> Loop {
    match op {
        Unary::Neg if ty.is_float() => typed!(isa, ty, floats, |a| -a),
        Unary::Neg => typed!(isa, ty, bits, |a| a.wrapping_neg()),
        Unary::Abs if ty.is_float() => typed!(isa, ty, floats, |a| a.abs()),
        Unary::Abs if ty.is_signed() => typed!(isa, ty, signed, |a| a.wrapping_abs()),
        Unary::Abs | Unary::Bitcast(_) => copy_loop(isa, ty),
        Unary::Not => typed!(isa, ty, bits, |a| !a),
        Unary::Sqrt => typed!(isa, ty, floats, |a| a.sqrt()),
        Unary::Floor => typed!(isa, ty, floats, |a| a.floor()),
        Unary::Ceil => typed!(isa, ty, floats, |a| a.ceil()),
        Unary::Trunc => typed!(isa, ty, floats, |a| a.trunc()),
        Unary::Round => typed!(isa, ty, floats, |a| a.round_ties_even()),
        Unary::IsNan => typed!(isa, ty, floats, |a| mask(a.is_nan())),
        Unary::Cast(to) => cast_loop(isa, ty, to),
        Unary::FromHalf => pick(isa, |a: u32, (): (), (): ()| f16::from_bits(a as u16).to_f32_const()),
        Unary::ToHalf => pick(isa, |a: f32, (): (), (): ()| u32::from(f16::from_f32_const(a).to_bits())),
    }
}

#[allow(clippy::unnecessary_cast, reason = "one line casts from every type")]
fn cast_loop(isa: Isa, from: RegisterType, to: RegisterType) -> Loop {
    match (from, to) {
        (RegisterType::Bool, RegisterType::F32) => pick(isa, |a: u32, (): (), (): ()| a & 1f32.to_bits()),
        (RegisterType::Bool, RegisterType::F64) => {
            pick(isa, |a: i32, (): (), (): ()| a as u64 & 1f64.to_bits())
        }
        (RegisterType::Bool, RegisterType::I32 | RegisterType::U32) => {
            pick(isa, |a: u32, (): (), (): ()| a & 1)
        }
        (RegisterType::Bool, RegisterType::I64 | RegisterType::U64) => {
            pick(isa, |a: u32, (): (), (): ()| u64::from(a & 1))
        }
        (_, RegisterType::Bool) => typed!(isa, from, numbers, |a| mask(a != T::default())),
        (_, RegisterType::F32) => typed!(isa, from, numbers, |a| a as f32),
        (_, RegisterType::F64) => typed!(isa, from, numbers, |a| a as f64),
        (RegisterType::F32 | RegisterType::F64, RegisterType::I32) => typed!(isa, from, floats, |a| a as i32),
        (RegisterType::F32 | RegisterType::F64, RegisterType::U32) => typed!(isa, from, floats, |a| a as u32),
        (RegisterType::F32 | RegisterType::F64, RegisterType::I64) => typed!(isa, from, floats, |a| a as i64),
        (RegisterType::F32 | RegisterType::F64, RegisterType::U64) => typed!(isa, from, floats, |a| a as u64),
        (_, RegisterType::I32 | RegisterType::U32) => typed!(isa, from, bits, |a| a as u32),
        (_, RegisterType::I64 | RegisterType::U64) => typed!(isa, from, integers, |a| a as u64),
    }
}

/// `ty` is the operands'.
#[allow(clippy::unnecessary_cast, reason = "one line serves every width")]
pub(in crate::rows) fn binary_loop(isa: Isa, op: Binary, ty: RegisterType) -> Loop {
    match (op, ty.is_float()) {
        (Binary::Add, true) => typed!(isa, ty, floats, |a, b| a + b),
        (Binary::Sub, true) => typed!(isa, ty, floats, |a, b| a - b),
        (Binary::Mul, true) => typed!(isa, ty, floats, |a, b| a * b),
        (Binary::Div, true) => typed!(isa, ty, floats, |a, b| a / b),
        (Binary::Min, true) => typed!(isa, ty, floats, |a, b| {
            let lesser = if a < b { a } else { b };
            if a.is_nan() | b.is_nan() { T::NAN } else { lesser }
        }),
        (Binary::Max, true) => typed!(isa, ty, floats, |a, b| {
            let greater = if a > b { a } else { b };
            if a.is_nan() | b.is_nan() { T::NAN } else { greater }
        }),
        (Binary::Add, _) => typed!(isa, ty, bits, |a, b| a.wrapping_add(b)),
        (Binary::Sub, _) => typed!(isa, ty, bits, |a, b| a.wrapping_sub(b)),
        (Binary::Mul, _) => typed!(isa, ty, bits, |a, b| a.wrapping_mul(b)),
        (Binary::MulHigh, _) => {
            pick(isa, |a: u32, b: u32, (): ()| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        // No processor divides vectors of integers, so one copy of these serves all.
        (Binary::Div, _) => typed!(BASELINE, ty, integers, |a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
        (Binary::Rem, _) => typed!(BASELINE, ty, integers, |a, b| if b == 0 { 0 } else { a.wrapping_rem(b) }),
        (Binary::Min, _) => typed!(isa, ty, integers, |a, b| a.min(b)),
        (Binary::Max, _) => typed!(isa, ty, integers, |a, b| a.max(b)),
        (Binary::And, _) => typed!(isa, ty, bits, |a, b| a & b),
        (Binary::Or, _) => typed!(isa, ty, bits, |a, b| a | b),
        (Binary::Xor, _) => typed!(isa, ty, bits, |a, b| a ^ b),
        (Binary::Shl, _) => {
            typed!(isa, ty, bits, |a, b| if b < T::BITS as T { a.wrapping_shl(b as u32) } else { 0 })
        }
        (Binary::Shr, _) if ty.is_signed() => {
            typed!(isa, ty, signed, |a, b| a.wrapping_shr(b.cast_unsigned().min((T::BITS - 1) as _) as u32))
        }
        (Binary::Shr, _) => {
            typed!(isa, ty, bits, |a, b| if b < T::BITS as T { a.wrapping_shr(b as u32) } else { 0 })
        }
        (Binary::Eq, true) => typed!(isa, ty, floats, |a, b| mask(a == b)),
        (Binary::Ne, true) => typed!(isa, ty, floats, |a, b| mask(a != b)),
        (Binary::Eq, _) => typed!(isa, ty, bits, |a, b| mask(a == b)),
        (Binary::Ne, _) => typed!(isa, ty, bits, |a, b| mask(a != b)),
        (Binary::Lt, _) => typed!(isa, ty, numbers, |a, b| mask(a < b)),
        (Binary::Le, _) => typed!(isa, ty, numbers, |a, b| mask(a <= b)),
    }
}

const BASELINE: Isa = Isa::Baseline;

pub(super) fn mul_add_loop(isa: Isa, ty: RegisterType) -> Loop {
    match ty {
        RegisterType::F64 => pick(isa, |a: f64, b: f64, c: f64| a.fma(b, c)),
        _ => pick(isa, |a: f32, b: f32, c: f32| a.fma(b, c)),
    }
}

pub(super) fn select_loop(isa: Isa, ty: RegisterType) -> Loop {
    match ty.size() {
        8 => pick(isa, |mask: i32, a: i64, b: i64| a & i64::from(mask) | b & !i64::from(mask)),
        _ => pick(isa, |mask: u32, a: u32, b: u32| a & mask | b & !mask),
    }
}

/// A function of one operand or two.
#[derive(Clone, Copy, Debug)]
pub(super) enum MathCall {
    One(MathFn),
    Two(MathFn2),
}

impl MathCall {
    /// `result = self(a, b)`, for slices of one length. The processor must run `isa`.
    pub unsafe fn run<T: Native>(self, isa: Isa, a: &[T], b: &[T], result: &mut [T]) {
        #[cfg(target_arch = "x86_64")]
        {
            // These loops are most of this crate's code. Native loops cover functions wherever
            // AVX-512 is, and without FMA nothing vectorises, so AVX2 gets the only copy.
            #[target_feature(enable = "avx2,fma")]
            fn with_avx2<T: Native>(call: MathCall, a: &[T], b: &[T], result: &mut [T]) {
                call.vectorised(a, b, result);
            }
            if isa != Isa::Baseline {
                // SAFETY: every set but the baseline has AVX2 and FMA.
                return unsafe { with_avx2(self, a, b, result) };
            }
            for ((result, &a), &b) in result.iter_mut().zip(a).zip(b) {
                *result = match self {
                    Self::One(function) => T::function(function, a),
                    Self::Two(function) => T::function2(function, a, b),
                };
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            let _ = isa;
            self.vectorised(a, b, result);
        }
    }

    #[inline(always)]
    fn vectorised<T: Native>(self, a: &[T], b: &[T], result: &mut [T]) {
        match self {
            Self::One(function) => T::map(function, a, result),
            Self::Two(function) => T::map2(function, a, b, result),
        }
    }
}
