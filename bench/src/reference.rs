//! The right answers: each formula in `f64` scalars, at positions spread over every output.

use std::f64::consts::{PI, SQRT_2};

use fusor::num_complex::Complex64;
use rayon::prelude::*;

use crate::cases::{Case, Twist};
use crate::protocol::{Formula, element};

/// The distance between the checked elements of an output of `len`: odd, so as to visit every lane.
pub fn stride(len: usize) -> usize {
    (len / 128) | 1
}

/// Every `stride`-th element from the first, then from the last backwards.
fn positions(len: usize) -> Vec<usize> {
    (0..len).step_by(stride(len)).chain((0..len).rev().step_by(stride(len))).collect()
}

/// What a case's outputs must hold.
pub struct Expected {
    pub positions: Vec<Vec<usize>>,
    values: Vec<Vec<f64>>,
    formula: Formula,
}

impl Expected {
    /// Checks fusor's values.
    pub fn check(&self, found: &[Vec<f64>]) -> Result<(), String> {
        let tolerance = match self.formula {
            Formula::Copy | Formula::Upload | Formula::Download => 0.0,
            Formula::Sort | Formula::NearestCentre => 0.0,
            Formula::Distance | Formula::ColumnSum => 2e-6,
            Formula::MatmulF16 => 1e-3,
            // The constant term is thousands of times the others, and its rounding spreads to them.
            Formula::Fft => 1e-3,
            _ => 1e-4,
        };
        self.check_within(found, tolerance)
    }

    /// Checks only that a peer computes the same formula: some sum naively.
    pub fn check_peer(&self, found: &[Vec<f64>]) -> Result<(), String> {
        self.check_within(found, 1e-2)
    }

    fn check_within(&self, found: &[Vec<f64>], tolerance: f64) -> Result<(), String> {
        if !found.iter().map(Vec::len).eq(self.values.iter().map(Vec::len)) {
            return Err("the outputs have the wrong sizes".into());
        }
        for (output, (found, wanted)) in found.iter().zip(&self.values).enumerate() {
            // A difference of like terms is only as exact as a typical one of them.
            let mut sizes: Vec<f64> = wanted.iter().map(|value| value.abs()).collect();
            sizes.sort_by(f64::total_cmp);
            let typical = sizes[sizes.len() / 2];
            let parts = wanted.len() / self.positions[output].len();
            for (i, (found, wanted)) in found.iter().zip(wanted).enumerate() {
                let close = (found - wanted).abs() <= tolerance * wanted.abs().max(typical);
                if !close {
                    let position = self.positions[output][i / parts];
                    return Err(format!(
                        "wrong result: output {output}[{position}] is {found}, not {wanted}"
                    ));
                }
            }
        }
        Ok(())
    }
}

/// One output: its checked positions and their values.
type Output = (Vec<usize>, Vec<f64>);

fn output(len: usize, value: impl Fn(usize) -> f64 + Sync) -> Output {
    let positions = positions(len);
    let values = positions.par_iter().map(|&i| value(i)).collect();
    (positions, values)
}

fn sum(len: usize, term: impl Fn(usize) -> f64 + Sync + Send) -> f64 {
    (0..len).into_par_iter().with_min_len(1 << 16).map(term).sum()
}

/// Abramowitz and Stegun's 7.1.26, within 1.5e-7.
fn erf(x: f64) -> f64 {
    let t = 1.0 / (1.0 + 0.3275911 * x.abs());
    let coefficients = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
    let series = coefficients.iter().fold(0.0, |sum, c| (sum + c) * t);
    (1.0 - series * (-x * x).exp()).copysign(x)
}

/// Works out the answers of `case`.
pub fn expected(case: &Case) -> Expected {
    let shapes = &case.job.shapes;
    let len: usize = shapes[0].iter().product();
    let width = shapes[0][shapes[0].len() - 1];
    let height = len / width;
    let at = |input: usize, i: usize| {
        f64::from(match case.twist {
            Twist::Sliced if shapes[input].len() == 2 => {
                element(input, (i / width + 1) * (width + 1) + i % width + 1)
            }
            Twist::Scaled(factor) => element(input, i) * factor,
            Twist::MaskedAbove(limit) if element(input, i) > limit => f32::NEG_INFINITY,
            _ => element(input, i),
        })
    };
    let row = |i: usize| (0..width).map(move |j| at(0, i - i % width + j));
    let neighbours = |input, i: usize| {
        let (start, x) = (i - i % width, i % width);
        let left = start + if x == 0 { width - 1 } else { x - 1 };
        let right = start + if x == width - 1 { 0 } else { x + 1 };
        let up = if i < width { i + len - width } else { i - width };
        let down = if i + width >= len { x } else { i + width };
        at(input, left) + at(input, right) + at(input, up) + at(input, down)
    };

    let outputs = match case.job.formula {
        Formula::Copy | Formula::Upload | Formula::Download => vec![output(len, |i| at(0, i))],
        Formula::Chain => vec![output(len, |i| {
            let (a, b, c) = (at(0, i), at(1, i), at(2, i));
            a * b + 2.0 * c - (a - b).abs().sqrt() / (c + 1.0)
        })],
        Formula::BlackScholes => {
            let price = |i, side: f64| {
                let (spot, strike, years) = (at(0, i), at(1, i), at(2, i));
                let spread = 0.3 * years.sqrt();
                let d1 = ((spot / strike).ln() + 0.065 * years) / spread;
                let normal = |d: f64| 0.5 + 0.5 * erf(side * d / SQRT_2);
                side * (spot * normal(d1) - strike * (-0.02 * years).exp() * normal(d1 - spread))
            };
            vec![output(len, |i| price(i, 1.0)), output(len, |i| price(i, -1.0))]
        }
        Formula::Distance => {
            let distance = sum(len, |i| (at(0, i) - at(1, i)).powi(2)).sqrt();
            vec![output(1, |_| distance)]
        }
        Formula::ColumnSum => vec![output(width, |j| sum(height, |i| at(0, i * width + j)))],
        Formula::Softmax => vec![output(len, |i| at(0, i).exp() / row(i).map(f64::exp).sum::<f64>())],
        Formula::LayerNorm => vec![output(len, |i| {
            let mean = row(i).sum::<f64>() / width as f64;
            let variance = row(i).map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
            (at(0, i) - mean) / (variance + 1e-5).sqrt() * at(1, i % width) + at(2, i % width)
        })],
        Formula::TransposeAdd => vec![output(len, |i| at(0, i) + at(1, i % width * width + i / width))],
        Formula::Heat => vec![output(len, |i| at(0, i) + 0.2 * (neighbours(0, i) - 4.0 * at(0, i)))],
        Formula::CgStep => {
            let q = |i| 4.1 * at(2, i) - neighbours(2, i);
            let rr = sum(len, |i| at(1, i).powi(2));
            let alpha = rr / sum(len, |i| at(2, i) * q(i));
            let r = |i| at(1, i) - alpha * q(i);
            let beta = sum(len, |i| r(i).powi(2)) / rr;
            let x = output(len, |i| at(0, i) + alpha * at(2, i));
            vec![x, output(len, r), output(len, |i| r(i) + beta * at(2, i))]
        }
        Formula::Nbody => {
            let pull = |axis: usize, i, j| {
                let d = [0, 1, 2].map(|axis| at(axis, j) - at(axis, i));
                let r2 = d.iter().map(|d| d * d).sum::<f64>() + 1e-3;
                d[axis] * at(3, j) / (r2 * r2.sqrt())
            };
            (0..3).map(|axis| output(len, |i| sum(len, |j| pull(axis, i, j)))).collect()
        }
        Formula::NearestCentre => vec![output(height, |i| {
            let away = |c: usize| sum(width, |k| (at(0, i * width + k) - at(1, c * width + k)).powi(2));
            (0..shapes[1][0]).min_by(|&a, &b| away(a).total_cmp(&away(b))).map_or(f64::NAN, |c| c as f64)
        })],
        Formula::Tiny => vec![output(len, |i| (at(0, i) * 0.99 + at(1, i)).tanh() - at(0, i) * at(1, i))],
        Formula::Matmul | Formula::MatmulF16 => {
            vec![output(len, |i| row(i).enumerate().map(|(k, a)| a * at(1, k * width + i % width)).sum())]
        }
        Formula::Cumsum => {
            let step = stride(len);
            let span = |start: usize, count| sum(count, |i| at(0, start + i));
            let blocks: Vec<f64> = (0..len / step).into_par_iter().map(|b| span(b * step, step)).collect();
            let total = |i: usize| blocks[..i / step].iter().sum::<f64>() + span(i - i % step, i % step + 1);
            vec![output(len, total)]
        }
        Formula::Sort => {
            // Positive floats are in the order of their bits.
            let mut bits: Vec<u32> = (0..len).into_par_iter().map(|i| element(0, i).to_bits()).collect();
            bits.par_sort_unstable();
            vec![output(len, |i| f32::from_bits(bits[i]).into())]
        }
        Formula::Fft => {
            let bins = width / 2 + 1;
            let positions = positions(height * bins);
            let transform = |&i: &usize| {
                let turn = Complex64::cis(-2.0 * PI * (i % bins) as f64 / width as f64);
                let bin = row(i / bins * width).rev().fold(Complex64::ZERO, |sum, x| sum * turn + x);
                [bin.re, bin.im]
            };
            let values = positions.par_iter().flat_map_iter(transform).collect();
            vec![(positions, values)]
        }
    };
    let (positions, values) = outputs.into_iter().unzip();
    Expected { positions, values, formula: case.job.formula }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cases::{Size, catalogue};

    #[test]
    fn a_wrong_or_missing_value_is_caught() {
        let expected = expected(&catalogue(Size::Small, false)[1]);
        assert!(expected.check(&expected.values).is_ok());
        for wrong in [expected.values[0][5] + 0.01, f64::NAN] {
            let mut values = expected.values.clone();
            values[0][5] = wrong;
            assert!(expected.check(&values).is_err());
        }
        assert!(expected.check(&[]).is_err());
    }
}
