//! The operations of [`fusor_core::ir`], with the same edge cases on every device.
//!
//! An integer `x / 0` is 0 in fusor, and `min` keeps a NaN, but the dialects' own operations promise
//! neither. This builds each operation from what they do promise.

use fusor_core::ir::{Binary, Reduction, RegisterType, Unary};

use super::ir::NativeOp;
use super::{SourceBuilder, Val};
use crate::Dialect;

fn width(ty: RegisterType) -> u32 {
    ty.size() as u32 * 8
}

impl SourceBuilder {
    /// See [`Unary`].
    pub fn unary<'k>(&'k self, op: Unary, a: Val<'k>) -> Val<'k> {
        let ty = a.ty();
        let native = |ty| self.native(NativeOp::Unary(op), ty, &[a]);
        let (is_loose, assumes_finite) =
            (self.capabilities.is_loose(), self.capabilities.liberties.assumes_finite);
        match op {
            Unary::Cast(to) | Unary::Bitcast(to) if to == ty => a,
            // Fast maths drops a rounding that is widened again, and selects where a mask is multiplied in.
            Unary::Cast(to) if to.is_float() && assumes_finite => self.hide(self.convert(a, to)),
            Unary::Cast(to) => self.convert(a, to),
            // It also knows a test of the bits for a test of the float.
            Unary::Bitcast(to) if ty.is_float() && assumes_finite && a.as_constant().is_none() => {
                self.hidden_bits(a).bitcast(to)
            }
            Unary::Bitcast(to) => self.reinterpret(a, to),
            Unary::Sqrt if assumes_finite => self.seal_product(self.guarded_root(native(ty), a)),
            Unary::Sqrt => self.seal_product(native(ty)),
            Unary::Neg if !ty.is_float() => self.binary(Binary::Sub, a.like(0), a),
            // LLVM would make an intrinsic of the selection below, and Oclgrind lacks it at this width.
            Unary::Abs if ty == RegisterType::I64 && self.capabilities.dialect == Dialect::OpenCl => {
                native(ty)
            }
            Unary::Abs if ty.is_signed() => a.lt(0).select(-a, a),
            Unary::Abs if !ty.is_float() => a,
            Unary::Not if ty == RegisterType::Bool && a.as_constant().is_some() => a ^ 1,
            // A loose compiler may assume that no float is NaN, but not that no integer has its bits.
            Unary::IsNan if is_loose => {
                let bits = |number: f64| a.like(number).bitcast(ty.unsigned());
                (a.bitcast(ty.unsigned()) & (bits(-0.0) - 1)).gt(bits(f64::INFINITY))
            }
            Unary::IsNan => native(RegisterType::Bool),
            Unary::Trunc | Unary::Round
                if ty == RegisterType::F64 && self.is_wgsl() && self.capabilities.software =>
            {
                round_by_floor(op, a)
            }
            Unary::FromHalf if self.capabilities.ptx().is_some() => native(RegisterType::F32),
            Unary::ToHalf if self.capabilities.ptx().is_some() => native(RegisterType::U32),
            Unary::FromHalf => from_half(a),
            Unary::ToHalf => to_half(a),
            _ => native(ty),
        }
    }

    /// See [`Binary`].
    pub fn binary<'k>(&'k self, op: Binary, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let (ty, b) = (a.ty(), a.like(b));
        let (is_loose, assumes_finite) =
            (self.capabilities.is_loose(), self.capabilities.liberties.assumes_finite);
        match op {
            Binary::Div | Binary::Rem if !ty.is_float() => divide(op, a, b),
            // Loose compilers make 1 of `x / x`, even where that is NaN.
            Binary::Div if ty == RegisterType::F32 && is_loose => {
                self.seal_product(divide_by_any(a, self.hide(b)))
            }
            Binary::Div => self.seal_product(a / self.opaque(b)),
            Binary::Add if ty.is_float() => self.sealed_sum(op, a, b),
            // They also make `y` of `(x + y) - x`, which loses a NaN and a wanted rounding.
            Binary::Sub if ty.is_float() => self.sealed_sum(op, a, self.opaque(b)),
            // And `|x|` of the square of the root of `x`.
            Binary::Mul if is_loose && a.term == b.term && self.is_root(a) => {
                self.seal_product(a * self.hide(b))
            }
            Binary::Mul => self.sealed_product(a, b),
            // NVIDIA's compilers for Hopper drop the sign of `-x` in `max(a, max(b, -x))`, and any
            // difference may simplify to a negation.
            Binary::Sub if matches!(ty, RegisterType::I32 | RegisterType::U32) => self.hide(a - b),
            Binary::Shl | Binary::Shr => shift(op, a, b),
            Binary::Min | Binary::Max if ty.is_float() => self.extreme(op, a, b),
            Binary::MulHigh if self.is_wgsl() => self.mul_high(a, b),
            Binary::Ne if ty.is_float() && is_loose => !a.eq(b),
            Binary::Eq | Binary::Le if ty.is_float() && a.term == b.term => !a.is_nan(),
            Binary::Eq | Binary::Lt | Binary::Le if ty.is_float() && assumes_finite => {
                self.guarded_comparison(op, a, b)
            }
            _ => a.bare(op, b),
        }
    }

    /// `a * b + c` of floats, rounded once wherever the device has the means.
    pub fn mul_add<'k>(&'k self, a: Val<'k>, b: Val<'k>, c: Val<'k>) -> Val<'k> {
        if a.ty() == RegisterType::F32 && !self.capabilities.fused_multiply_add && self.capabilities.float64 {
            // The product is exact in f64, so only a sum within 2^-29 ulp of a tie can differ.
            return (a.cast(RegisterType::F64) * b.cast(RegisterType::F64) + c.cast(RegisterType::F64))
                .cast(RegisterType::F32);
        }
        self.seal(a.mul_add(b, c))
    }

    /// The value that leaves any other as it is under a reduction. Positions have that of their values.
    pub fn identity(&self, op: Reduction, ty: RegisterType) -> Val<'_> {
        let (least, greatest) = self.range(ty);
        match op {
            Reduction::Sum => self.constant(ty, 0),
            Reduction::Prod => self.constant(ty, 1),
            Reduction::Min | Reduction::ArgMin => greatest,
            Reduction::Max | Reduction::ArgMax => least,
        }
    }

    /// One step of a reduction. Positions have that of their values.
    pub fn combine<'k>(&'k self, op: Reduction, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        match op {
            Reduction::Sum => self.seal_sum(a + self.unfactorable(a, b)),
            Reduction::Prod => self.seal_product(a * b),
            Reduction::Min | Reduction::ArgMin => a.min(b),
            Reduction::Max | Reduction::ArgMax => a.max(b),
        }
    }

    pub(super) fn is_wgsl(&self) -> bool {
        self.capabilities.dialect == Dialect::Wgsl
    }

    fn range(&self, ty: RegisterType) -> (Val<'_>, Val<'_>) {
        let sign = 1u64 << (width(ty) - 1);
        match ty {
            RegisterType::F32 | RegisterType::F64 => {
                (self.constant(ty, f64::NEG_INFINITY), self.constant(ty, f64::INFINITY))
            }
            RegisterType::I32 | RegisterType::I64 => (self.bits(ty, sign), self.bits(ty, sign - 1)),
            RegisterType::U32 | RegisterType::U64 => (self.bits(ty, 0), self.bits(ty, u64::MAX)),
            RegisterType::Bool => (self.bits(ty, 0), self.bits(ty, 1)),
        }
    }

    fn convert<'k>(&'k self, a: Val<'k>, to: RegisterType) -> Val<'k> {
        let from = a.ty();
        let native = |to| self.native(NativeOp::Unary(Unary::Cast(to)), to, &[a]);
        match (from, to) {
            (_, RegisterType::Bool) => a.ne(0),
            (RegisterType::Bool, _) => a.select(self.constant(to, 1), 0),
            (_, RegisterType::F32 | RegisterType::F64) => native(to),
            (RegisterType::F32, RegisterType::I32 | RegisterType::U32)
                if self.capabilities.dialect == Dialect::Cuda =>
            {
                native(to)
            }
            (RegisterType::F32 | RegisterType::F64, _) => {
                let (least, greatest) = self.range(to);
                let top = 2f64.powi((width(to) - u32::from(to.is_signed())) as i32);
                let inside = a.le(if to.is_signed() { -top } else { 0.0 }).select(least, native(to));
                a.is_nan().select(self.bits(to, 0), a.ge(top).select(greatest, inside))
            }
            _ if from.size() == to.size() => a.bitcast(to),
            _ => match a.as_constant() {
                Some(bits) if from == RegisterType::I32 => self.constant(to, bits as i32),
                Some(bits) => self.bits(to, bits),
                // Resizing first makes the source's sign decide the extension in every dialect.
                None if from == RegisterType::I32 => native(RegisterType::I64).bitcast(to),
                None if from == RegisterType::I64 => native(RegisterType::I32).bitcast(to),
                None => native(to.unsigned()).bitcast(to),
            },
        }
    }

    fn extreme<'k>(&'k self, op: Binary, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        if self.is_wgsl() {
            return a.is_nan().select(a, b.is_nan().select(b, a.bare(op, b)));
        }
        if a.ty() == RegisterType::F32 && self.capabilities.ptx().is_some_and(|version| version >= 80) {
            return a.bare(op, b);
        }
        let wins = if op == Binary::Min { a.lt(b) } else { b.lt(a) };
        (wins | a.is_nan()).select(a, b)
    }

    fn mul_high<'k>(&'k self, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        if self.capabilities.int64 {
            return ((a.cast(RegisterType::U64) * b.cast(RegisterType::U64)) >> 32).cast(RegisterType::U32);
        }
        let [(a_low, a_high), (b_low, b_high)] = [a, b].map(|word| (word & 0xffff, word >> 16));
        let first = a_high * b_low + ((a_low * b_low) >> 16);
        let second = a_low * b_high + (first & 0xffff);
        a_high * b_high + (first >> 16) + (second >> 16)
    }
}

fn divide<'k>(op: Binary, a: Val<'k>, b: Val<'k>) -> Val<'k> {
    let by_zero = b.eq(0);
    let quotient = if a.ty().is_signed() {
        let negates = b.eq(-1);
        negates.select(-a, a / (by_zero | negates).select(b.like(1), b))
    } else {
        a / b.max(1)
    };
    // Vulkan leaves the remainder of a negative number undefined.
    by_zero.select(a.like(0), if op == Binary::Div { quotient } else { a - quotient * b })
}

/// WGSL may multiply by the reciprocal. For the largest divisors that is subnormal and flushed, and
/// for others it misses even whole quotients, which one step of Newton's method puts right.
fn divide_by_any<'k>(a: Val<'k>, b: Val<'k>) -> Val<'k> {
    let k = a.builder();
    let (size, assumes_finite) = (k.unary(Unary::Abs, b), k.capabilities.liberties.assumes_finite);
    let mut scale = size.gt(2f64.powi(126)).select(b.like(0.25), 1.0);
    if assumes_finite {
        // The reciprocal of a subnormal may overflow.
        scale = size.lt(2f64.powi(-126)).select(b.like(2f64.powi(24)), scale);
    }
    let (a, b) = (k.seal_product(a * scale), k.seal_product(b * scale));
    let reciprocal = || if assumes_finite { k.guarded_reciprocal(b) } else { b.like(1.0) / b };
    let rough = if assumes_finite { a * reciprocal() } else { a / b };
    if k.capabilities.software && !assumes_finite {
        return rough;
    }
    let rough = k.hide(rough);
    let rest =
        if k.capabilities.fused_multiply_add { (-rough).mul_add(b, a) } else { rest_by_halves(a, b, rough) };
    let refined = rest.mul_add(reciprocal(), rough);
    // The step spoils infinities and the sign of a zero.
    let is_ordinary = ((refined.bitcast(RegisterType::U32) << 1) - 1).lt((f32::INFINITY.to_bits() << 1) - 1);
    is_ordinary.select(refined, rough)
}

/// `a - quotient * b` where `fma` may round twice, as in a browser. Products of half the digits are exact.
fn rest_by_halves<'k>(a: Val<'k>, b: Val<'k>, quotient: Val<'k>) -> Val<'k> {
    let k = a.builder();
    let halves = |whole: Val<'k>| {
        let upper = (whole.bitcast(RegisterType::U32) & 0xffff_f000_u32).bitcast(RegisterType::F32);
        [upper, k.binary(Binary::Sub, whole, upper)]
    };
    let (quotient, b) = (halves(quotient), halves(b));
    let products = quotient.into_iter().flat_map(|own| b.map(|other| k.binary(Binary::Mul, own, other)));
    let rest = products.fold(a, |rest, product| k.binary(Binary::Sub, rest, product));
    // Below this, the least of them may have been flushed to zero.
    k.unary(Unary::Abs, a).gt(2f64.powi(-96)).select(rest, 0.0)
}

/// Without AVX-512, lavapipe's `trunc` and `round` return an f64 past 2^24 as it is, and drop the sign
/// of a zero. Its `floor` is exact.
fn round_by_floor(op: Unary, a: Val<'_>) -> Val<'_> {
    let k = a.builder();
    let magnitude = k.unary(Unary::Abs, a);
    let mut whole = k.unary(Unary::Floor, magnitude);
    if op == Unary::Round {
        let (rest, half) = (magnitude - whole, whole * 0.5);
        let is_odd = k.unary(Unary::Floor, half).lt(half);
        whole = (rest.gt(0.5) | (rest.eq(0.5) & is_odd)).select(whole + 1.0, whole);
    }
    let sign = a.bitcast(RegisterType::U64) & k.bits(RegisterType::U64, 1 << 63);
    (whole.bitcast(RegisterType::U64) | sign).bitcast(RegisterType::F64)
}

fn shift<'k>(op: Binary, a: Val<'k>, count: Val<'k>) -> Val<'k> {
    let (count, last) = (count.bitcast(a.ty().unsigned()), width(a.ty()) - 1);
    let shifted = a.bare(op, count.min(last).cast(RegisterType::U32));
    if op == Binary::Shr && a.ty().is_signed() { shifted } else { count.le(last).select(shifted, 0) }
}

fn from_half(half: Val<'_>) -> Val<'_> {
    let magnitude = half & 0x7fff;
    let subnormal = (magnitude.cast(RegisterType::F32) * 2f64.powi(-24)).bitcast(RegisterType::U32);
    let rebiased = (magnitude << 13) + magnitude.ge(0x7c00).select(half.like(224 << 23), 112 << 23);
    (magnitude.lt(0x400).select(subnormal, rebiased) | (half & 0x8000) << 16).bitcast(RegisterType::F32)
}

fn to_half(float: Val<'_>) -> Val<'_> {
    let bits = float.bitcast(RegisterType::U32);
    let magnitude = bits & 0x7fff_ffff;
    // An ulp of one half is the least subnormal f16, so the sum rounds as the conversion must.
    let subnormal =
        (magnitude.bitcast(RegisterType::F32) + 0.5).bitcast(RegisterType::U32) - 0.5f32.to_bits();
    let normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    let number = magnitude.lt(113 << 23).select(subnormal, normal.min(0x7c00));
    magnitude.gt(0x7f80_0000).select(bits.like(0x7e00), number) | (bits >> 16 & 0x8000)
}
