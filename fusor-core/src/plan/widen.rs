//! Elementwise operations on every dtype, in the few types that backends compute with.
//!
//! Backends have no `u8`, so adding two is a 32-bit addition and then `& 255`. A 16-bit float travels as
//! its bits. Each operation widens its operands and rounds its result, so fusing changes nothing.

use super::builder::RowBuilder;
use crate::DType;
use crate::ir::{Binary, MapOp, Reduction, RegisterType, RowOp, RowValue, Unary, part_of};

/// The registers that carry one element.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub(super) real: RowValue,
    pub(super) imaginary: Option<RowValue>,
}

impl From<RowValue> for Registers {
    fn from(real: RowValue) -> Self {
        Self { real, imaginary: None }
    }
}

impl Registers {
    /// An element of `dtype`, given each of its parts by number.
    pub(super) fn from_fn(dtype: DType, mut part: impl FnMut(usize) -> RowValue) -> Self {
        Self { real: part(0), imaginary: dtype.is_complex().then(|| part(1)) }
    }

    pub(super) fn part(self, part: usize) -> RowValue {
        self.imaginary.filter(|_| part == 1).unwrap_or(self.real)
    }
}

const PHILOX_MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const PHILOX_KEY_STEPS: [u64; 2] = [0x9E37_79B9, 0xBB67_AE85];

impl RowBuilder {
    /// From what a load gives to what carries `dtype`.
    pub(super) fn decode(&mut self, dtype: DType, raw: RowValue) -> RowValue {
        match dtype {
            DType::Bool => self.binary_with(Binary::Ne, raw, 0),
            DType::I8 | DType::I16 => {
                let signed = self.unary(Unary::Cast(RegisterType::I32), raw);
                self.narrow(dtype, signed)
            }
            _ => raw,
        }
    }

    /// From what carries `dtype` to what a store takes.
    pub(super) fn encode(&mut self, dtype: DType, value: RowValue) -> RowValue {
        if dtype.size() < 4 { self.unary(Unary::Cast(RegisterType::U32), value) } else { value }
    }

    /// The number that `value` carries.
    fn widen(&mut self, dtype: DType, value: RowValue) -> RowValue {
        match dtype {
            DType::F16 => self.unary(Unary::FromHalf, value),
            DType::BF16 => {
                let bits = self.binary_with(Binary::Shl, value, 16);
                self.unary(Unary::Bitcast(RegisterType::F32), bits)
            }
            _ => value,
        }
    }

    /// Wraps or rounds a number to `dtype`.
    fn narrow(&mut self, dtype: DType, value: RowValue) -> RowValue {
        let bits = 8 * dtype.size() as u64;
        match dtype {
            DType::U8 | DType::U16 => self.binary_with(Binary::And, value, (1 << bits) - 1),
            DType::I8 | DType::I16 => {
                let raised = self.binary_with(Binary::Shl, value, 32 - bits);
                self.binary_with(Binary::Shr, raised, 32 - bits)
            }
            DType::F16 => self.unary(Unary::ToHalf, value),
            DType::BF16 => {
                let all = self.unary(Unary::Bitcast(RegisterType::U32), value);
                let upper = self.binary_with(Binary::Shr, all, 16);
                let is_odd = self.binary_with(Binary::And, upper, 1);
                let half = self.binary_with(Binary::Add, is_odd, 0x7fff);
                let carried = self.binary(Binary::Add, all, half);
                let rounded = self.binary_with(Binary::Shr, carried, 16);
                let (is_nan, quiet) =
                    (self.unary(Unary::IsNan, value), self.binary_with(Binary::Or, upper, 0x40));
                self.select(is_nan, quiet, rounded)
            }
            _ => value,
        }
    }

    /// The `F32` of `value`, rounded to odd, so that rounding it again to 16 bits is rounding once.
    fn round_to_odd(&mut self, value: RowValue) -> RowValue {
        let nearest = self.unary(Unary::Cast(RegisterType::F32), value);
        let back = self.unary(Unary::Cast(self.ty(value)), nearest);
        let is_exact = self.binary(Binary::Eq, back, value);
        let (size, rounded_size) = (self.unary(Unary::Abs, value), self.unary(Unary::Abs, back));
        let went_up = self.binary(Binary::Lt, size, rounded_size);
        let (bits, excess) = (
            self.unary(Unary::Bitcast(RegisterType::U32), nearest),
            self.unary(Unary::Cast(RegisterType::U32), went_up),
        );
        let truncated = self.binary(Binary::Sub, bits, excess);
        let odd = self.binary_with(Binary::Or, truncated, 1);
        let odd = self.unary(Unary::Bitcast(RegisterType::F32), odd);
        self.select(is_exact, nearest, odd)
    }

    fn cast_real(&mut self, from: DType, to: DType, value: RowValue) -> RowValue {
        let number = self.widen(from, value);
        if matches!(to, DType::F16 | DType::BF16) {
            let fits = from.size() < 4 || from == DType::F32;
            let single = if fits {
                self.unary(Unary::Cast(RegisterType::F32), number)
            } else {
                self.round_to_odd(number)
            };
            return self.narrow(to, single);
        }
        let ty = RegisterType::carrying(to);
        let cast = self.unary(Unary::Cast(ty), number);
        if !(from.is_float() && to.is_integer() && to.size() < 4) {
            return self.narrow(to, cast);
        }
        let greatest = (1_u32 << (8 * to.size() - usize::from(ty.is_signed()))) - 1;
        let capped = self.binary_with(Binary::Min, cast, greatest.into());
        if ty.is_signed() { self.binary_with(Binary::Max, capped, (!greatest).into()) } else { capped }
    }

    fn cast(&mut self, from: DType, to: DType, value: Registers) -> Registers {
        let convert = |builder: &mut Self, part| builder.cast_real(part_of(from), part_of(to), part);
        let real = convert(self, value.real);
        match value.imaginary {
            Some(imaginary) if to.is_complex() => {
                Registers { real, imaginary: Some(convert(self, imaginary)) }
            }
            Some(imaginary) if to == DType::Bool => {
                let imaginary = convert(self, imaginary);
                self.binary(Binary::Or, real, imaginary).into()
            }
            None if to.is_complex() => Registers { real, imaginary: Some(self.constant(self.ty(real), 0)) },
            _ => real.into(),
        }
    }

    fn bitcast(&mut self, from: DType, to: DType, value: RowValue) -> RowValue {
        let moved = self.unary(Unary::Bitcast(RegisterType::carrying(to)), value);
        match to {
            _ if RegisterType::carrying(from) == RegisterType::carrying(to) => moved,
            DType::F16 | DType::BF16 => self.narrow(DType::U16, moved),
            _ => self.narrow(to, moved),
        }
    }

    fn binary_of(&mut self, binary: Binary, left: RowValue, right: RowValue) -> RowValue {
        if self.ty(left) != RegisterType::Bool || matches!(binary, Binary::And | Binary::Or | Binary::Xor) {
            return self.binary(binary, left, right);
        }
        let (left, right) = (
            self.unary(Unary::Cast(RegisterType::U32), left),
            self.unary(Unary::Cast(RegisterType::U32), right),
        );
        let result = self.binary(binary, left, right);
        self.unary(Unary::Cast(RegisterType::Bool), result)
    }

    fn philox(&mut self, mut counter: [RowValue; 4], mut key: [RowValue; 2]) -> [RowValue; 4] {
        for _ in 0..10 {
            let mut half_round = |half: usize| {
                let (multiplied, multiplier) = (counter[2 - 2 * half], PHILOX_MULTIPLIERS[1 - half]);
                let high = self.binary_with(Binary::MulHigh, multiplied, multiplier);
                let mixed = self.binary(Binary::Xor, high, counter[1 + 2 * half]);
                [
                    self.binary(Binary::Xor, mixed, key[half]),
                    self.binary_with(Binary::Mul, multiplied, multiplier),
                ]
            };
            let ([a, b], [c, d]) = (half_round(0), half_round(1));
            counter = [a, b, c, d];
            key = [0, 1].map(|half| self.binary_with(Binary::Add, key[half], PHILOX_KEY_STEPS[half]));
        }
        counter
    }

    /// An elementwise operation from operands of dtype `from` (the last one's) to dtype `to`.
    pub(super) fn map(&mut self, op: MapOp, from: DType, to: DType, operands: &[Registers]) -> Registers {
        let real = |position: usize| operands[position].real;
        let number = |builder: &mut Self, position: usize| builder.widen(from, real(position));
        let result = match op {
            MapOp::Copy => return operands[0],
            MapOp::Cast => return self.cast(from, to, operands[0]),
            MapOp::Bitcast => return self.bitcast(from, to, real(0)).into(),
            MapOp::Real => return real(0).into(),
            MapOp::Imaginary => return operands[0].part(1).into(),
            MapOp::Complex => return Registers::from_fn(to, real),
            MapOp::Select => {
                return Registers::from_fn(to, |part| {
                    self.select(real(0), operands[1].part(part), operands[2].part(part))
                });
            }
            MapOp::Philox(word) => self.philox([0, 1, 2, 3].map(real), [4, 5].map(real))[usize::from(word)],
            MapOp::Unary(unary) => {
                let a = number(self, 0);
                self.unary(unary, a)
            }
            MapOp::Binary(binary) => {
                let (a, b) = (number(self, 0), number(self, 1));
                self.binary_of(binary, a, b)
            }
            MapOp::MathFn(function) => {
                let a = number(self, 0);
                self.push(RowOp::MathFn(function, a), self.ty(a))
            }
            MapOp::MathFn2(function) => {
                let (a, b) = (number(self, 0), number(self, 1));
                self.push(RowOp::MathFn2(function, a, b), self.ty(a))
            }
            MapOp::MulAdd if from.is_float() => {
                let (a, b, c) = (number(self, 0), number(self, 1), number(self, 2));
                self.push(RowOp::MulAdd(a, b, c), self.ty(a))
            }
            MapOp::MulAdd => {
                let product = self.binary(Binary::Mul, real(0), real(1));
                self.binary(Binary::Add, product, real(2))
            }
        };
        self.narrow(to, result).into()
    }

    /// A reduction of elements of `dtype`; `along` is `RowOp::Reduce` or `RowOp::Nested`.
    pub(super) fn reduce(
        &mut self,
        along: fn(Reduction, RowValue) -> RowOp,
        op: Reduction,
        dtype: DType,
        value: RowValue,
    ) -> RowValue {
        let number = if dtype == DType::Bool { self.encode(dtype, value) } else { self.widen(dtype, value) };
        if op.is_position() {
            return self.push(along(op, number), RegisterType::U32);
        }
        let result = self.push(along(op, number), self.ty(number));
        if dtype == DType::Bool { self.decode(dtype, result) } else { self.narrow(dtype, result) }
    }
}
