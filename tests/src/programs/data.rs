//! The elements that programs start from.

use fastrand::Rng;
use fusor::DType;

use crate::oracle::{Value, format_of, integer_range, least_normal, round_to, roundoff};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    /// Small whole numbers: many ties, and exact sums.
    Whole,
    /// From 0.1 to 1.1; for integers, to 100.
    Positive,
    /// Within 3 of zero; for integers, the whole range.
    Signed,
    /// Special values, and any exponent.
    Wild,
}

pub fn draw(random: &mut Rng, dtype: DType, flavour: Flavour) -> Value {
    if dtype.is_complex() {
        return Value::complex(draw_real(random, dtype, flavour), draw_real(random, dtype, flavour));
    }
    if dtype.is_float() {
        return Value::real(draw_real(random, dtype, flavour));
    }
    let (least, greatest) = integer_range(dtype);
    match flavour {
        Flavour::Whole => Value::Int(random.i128(least.max(-4)..=greatest.min(4))),
        Flavour::Positive => Value::Int(random.i128(1..=greatest.min(100))),
        Flavour::Signed => Value::Int(random.i128(least..=greatest)),
        Flavour::Wild => {
            Value::Int(random.choice(special_integers(dtype)).unwrap_or(0).clamp(least, greatest))
        }
    }
}

fn draw_real(random: &mut Rng, dtype: DType, flavour: Flavour) -> f64 {
    let sign = if random.bool() { 1.0 } else { -1.0 };
    let top = format_of(dtype).1;
    let x = match flavour {
        Flavour::Whole => random.i32(-4..=4).into(),
        Flavour::Positive => 0.1 + random.f64(),
        Flavour::Signed => sign * 3.0 * random.f64(),
        Flavour::Wild => match random.u8(..4) {
            0 => sign * random.choice(special_magnitudes(dtype)).unwrap_or(0.0),
            1 => sign * libm::scalbn(random.f64(), random.i32(-top..=top)),
            _ => sign * libm::scalbn(random.f64(), random.i32(-4..=8)),
        },
    };
    round_to(dtype, x)
}

fn special_integers(dtype: DType) -> [i128; 16] {
    let ((least, greatest), width) = (integer_range(dtype), 8 * dtype.size() as i128);
    let middle = 1 << (width / 2);
    [
        0,
        1,
        -1,
        2,
        3,
        -3,
        7,
        -8,
        width - 1,
        width,
        middle + 1,
        greatest / 2 + 1,
        least,
        least + 1,
        greatest - 1,
        greatest,
    ]
}

fn special_magnitudes(dtype: DType) -> [f64; 16] {
    let (least, step) = (least_normal(dtype), 2.0 * roundoff(dtype));
    let greatest = libm::scalbn(2.0 - step, format_of(dtype).1);
    let (two_31, two_63) = (2_f64.powi(31), 2_f64.powi(63));
    [
        0.0,
        least * step,
        least,
        1e-3,
        0.5,
        1.0,
        1.0 + step,
        2.5,
        3.0,
        95.0,
        300.0,
        two_31,
        two_63,
        greatest,
        f64::INFINITY,
        f64::NAN,
    ]
}

/// The values at which operations on `dtype` go wrong.
pub fn special_values(dtype: DType) -> Vec<Value> {
    let reals = || special_magnitudes(dtype).into_iter().flat_map(|x| [x, -x]).map(|x| round_to(dtype, x));
    if dtype.is_complex() {
        reals().zip(reals().cycle().skip(5).step_by(3)).map(|(re, im)| Value::complex(re, im)).collect()
    } else if dtype.is_float() {
        reals().map(Value::real).collect()
    } else {
        let (least, greatest) = integer_range(dtype);
        special_integers(dtype)
            .into_iter()
            .filter(|n| (least..=greatest).contains(n))
            .map(Value::Int)
            .collect()
    }
}
