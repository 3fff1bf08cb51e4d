//! Where the functions are tried.

use std::f64::consts::FRAC_PI_2;

use fusor::{DType, bf16, f16};

use super::Function;
use crate::oracle::{format_of, least_normal, round_to, ulp};

/// Special values, then `count` drawn ones. Where they are fewer, it is every value of a 16-bit type.
pub fn operands(function: Function, dtype: DType, count: usize) -> Vec<[f64; 2]> {
    if dtype.size() == 2 && count >= 1 << 16 && !function.is_binary() {
        let value = |bits| match dtype {
            DType::F16 => f16::from_bits(bits).to_f64(),
            _ => bf16::from_bits(bits).to_f64(),
        };
        return (0..=u16::MAX).map(|bits| [value(bits); 2]).collect();
    }
    let special = special(dtype);
    let mut all: Vec<[f64; 2]> = match function.is_binary() {
        true => special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect(),
        false => special.iter().map(|&x| [x; 2]).collect(),
    };
    let mut rng = fastrand::Rng::with_seed(function as u64);
    all.extend((0..count).map(|i| {
        let x = draw(&mut rng, dtype);
        let y = match function {
            // Results near the ends of the range magnify the logarithm's error the most.
            Function::Pow if i % 2 == 0 => (rng.f64() - 0.5) * 2.2 * least_normal(dtype).ln() / x.abs().ln(),
            _ if i % 4 == 1 => x * (rng.f64() - 0.5) * 8.0,
            _ => draw(&mut rng, dtype),
        };
        [x, round_to(dtype, y)]
    }));
    if function == Function::Pow {
        // A base near 1 / √2 and a large exponent, where NVIDIA's OpenCL is furthest out.
        all.push([0.7065641283988953, 223.6004638671875].map(|x| round_to(dtype, x)));
    }
    all
}

fn special(dtype: DType) -> Vec<f64> {
    let (least, normal) = (ulp(dtype, 0.0), least_normal(dtype));
    let greatest = libm::scalbn(2.0 - ulp(dtype, 1.0), format_of(dtype).1);
    // The last two are the nearest of `f32` and `f64` to a multiple of π/2.
    let ordinary = [0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN, 7.729179e28, 5.319372648326541e255];
    ordinary
        .into_iter()
        .chain([least, normal, greatest])
        .flat_map(|x| [x, -x].map(|x| round_to(dtype, x)))
        .collect()
}

/// Of any size, of an ordinary one, or near an integer or a multiple of π/2.
fn draw(rng: &mut fastrand::Rng, dtype: DType) -> f64 {
    let ((precision, top), unit) = (format_of(dtype), rng.f64() * 2.0 - 1.0);
    let kind = rng.u8(..8);
    let mut scaled = |exponents| libm::scalbn(unit, rng.i32(exponents));
    let value = match kind {
        0 | 1 => scaled(-top - precision..top + 2),
        2 => scaled(-30..32),
        3 => scaled(-1..11).round() + scaled(-precision..0),
        4 => scaled(0..32).round() * FRAC_PI_2,
        5 => unit * 2.0,
        _ => scaled(-1..11),
    };
    round_to(dtype, value)
}
