//! 8-bit floats. fusor computes with none, but 16 bits hold each of their values exactly.

use safetensors::Dtype;

use crate::{DType, bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Float8 {
    /// No infinities; NaN has every bit set but the sign.
    E4M3,
    /// The upper half of an `f16`.
    E5M2,
    /// In both of these, NaN takes the place of -0, and there are no infinities.
    E4M3Fnuz,
    E5M2Fnuz,
    /// The powers of two from 2^-127 to 2^127, and NaN.
    E8M0,
}

impl Float8 {
    pub fn of(dtype: Dtype) -> Option<Self> {
        let all = [Self::E4M3, Self::E5M2, Self::E4M3Fnuz, Self::E5M2Fnuz, Self::E8M0];
        all.into_iter().find(|kind| kind.dtype() == dtype)
    }

    pub fn dtype(self) -> Dtype {
        match self {
            Self::E4M3 => Dtype::F8_E4M3,
            Self::E5M2 => Dtype::F8_E5M2,
            Self::E4M3Fnuz => Dtype::F8_E4M3FNUZ,
            Self::E5M2Fnuz => Dtype::F8_E5M2FNUZ,
            Self::E8M0 => Dtype::F8_E8M0,
        }
    }

    pub fn widened(self) -> DType {
        if self == Self::E8M0 { DType::BF16 } else { DType::F16 }
    }

    /// The bits of `code`, widened. No two codes give the same.
    fn widen_one(self, code: u8) -> u16 {
        let sign = u16::from(code & 0x80) << 8;
        let finite = |fraction_bits: i32, bias: i32| {
            let one = 1 << fraction_bits;
            let (exponent, fraction) = (i32::from(code & 0x7f) / one, i32::from(code) % one);
            let significand = if exponent == 0 { fraction } else { one + fraction };
            let unit = bf16::from_bits(((127 + exponent.max(1) - bias - fraction_bits) as u16) << 7);
            sign | f16::from_f32(significand as f32 * unit.to_f32()).to_bits()
        };
        match (self, code) {
            (Self::E4M3, 0x7f | 0xff) => sign | f16::NAN.to_bits(),
            (Self::E4M3, _) => finite(3, 7),
            (Self::E5M2, _) => u16::from(code) << 8,
            (Self::E4M3Fnuz | Self::E5M2Fnuz, 0x80) => f16::NAN.to_bits(),
            (Self::E4M3Fnuz, _) => finite(3, 8),
            (Self::E5M2Fnuz, _) => finite(2, 16),
            (Self::E8M0, 0xff) => bf16::NAN.to_bits(),
            // 2^-127 is a subnormal.
            (Self::E8M0, 0) => 0x0040,
            (Self::E8M0, _) => u16::from(code) << 7,
        }
    }

    /// Widens the codes in the second half of `bytes` to fill all of it, little-endian.
    pub fn widen(self, bytes: &mut [u8]) {
        let table: [_; 256] = std::array::from_fn(|code| self.widen_one(code as u8).to_le_bytes());
        let len = bytes.len() / 2;
        for i in 0..len {
            [bytes[2 * i], bytes[2 * i + 1]] = table[usize::from(bytes[len + i])];
        }
    }

    /// The inverse of [`widen`](Self::widen): it leaves the codes in the first half of its argument.
    pub fn narrower(self) -> impl Fn(&mut [u8]) -> &[u8] {
        let mut table = vec![0; 1 << 16];
        (0..=u8::MAX).for_each(|code| table[usize::from(self.widen_one(code))] = code);
        move |bytes| {
            let len = bytes.len() / 2;
            for i in 0..len {
                bytes[i] = table[usize::from(u16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]))];
            }
            &bytes[..len]
        }
    }
}
