//! Small real matrices, on the stack.
//!
//! For a 3 × 3 inverse, faer's allocations take ten times as long as the arithmetic. These take only the ordinary cases. Whatever is
//! nearly singular or not finite is left to the general code, which knows the errors.

#![allow(clippy::needless_range_loop, reason = "they read as the textbook's loops")]

use std::array::from_fn;

use fusor_core::ir::FactorJob;

use crate::Problem;
use crate::elimination::SUSPECT_SHARE;

type Square<const N: usize> = [[f64; N]; N];

/// Rotations converge quadratically, so a few sweeps are usual.
const MOST_SWEEPS: usize = 20;

impl Problem {
    /// `None` leaves the problem to the general code.
    pub(crate) fn run_small(&self, matrix: &[f64], sides: &[f64], outputs: &mut [&mut [f64]]) -> Option<()> {
        macro_rules! by_size {
            ($($size:literal)*) => {
                match (self.rows, self.columns, self.is_complex) {
                    $(($size, $size, false) => self.run_sized::<$size>(matrix, sides, outputs),)*
                    _ => None,
                }
            };
        }
        by_size!(2 3 4 5 6)
    }

    fn run_sized<const N: usize>(
        &self,
        matrix: &[f64],
        sides: &[f64],
        outputs: &mut [&mut [f64]],
    ) -> Option<()> {
        let a: Square<N> = from_fn(|i| from_fn(|j| matrix[i * N + j]));
        // In this range no product of two elements overflows or underflows.
        if !a.as_flattened().iter().all(|&x| x == 0.0 || (1e-100..1e100).contains(&x.abs())) {
            return None;
        }
        match self.job {
            FactorJob::Solve => {
                let (lu, count) = (Lu::of(a)?, self.sides);
                for side in 0..count {
                    let x = lu.solve(|row| [sides[row * count + side]]);
                    (0..N).for_each(|row| outputs[0][row * count + side] = x[row][0]);
                }
            }
            FactorJob::Inverse => {
                let inverse: Square<N> = Lu::of(a)?.solve(|row| from_fn(|side| f64::from(row == side)));
                outputs[0].copy_from_slice(inverse.as_flattened());
            }
            FactorJob::Determinant => {
                let lu = Lu::of(a)?;
                let value = (0..N).try_fold(lu.parity, |so_far, k| {
                    Some(so_far * lu.packed[k][k]).filter(|x| x.is_normal())
                })?;
                let results: [fn(f64) -> f64; 3] = [|x| x, f64::signum, |x| x.abs().ln()];
                outputs.iter_mut().zip(results).for_each(|(output, result)| output[0] = result(value));
            }
            FactorJob::Cholesky => outputs[0].copy_from_slice(cholesky(a)?.as_flattened()),
            FactorJob::Eigh { .. } if N <= 4 => {
                let (values, vectors) = eigh(a)?;
                outputs
                    .iter_mut()
                    .zip([&values, vectors.as_flattened()])
                    .for_each(|(output, own)| output.copy_from_slice(own));
            }
            _ => return None,
        }
        Some(())
    }
}

struct Lu<const N: usize> {
    packed: Square<N>,
    order: [usize; N],
    parity: f64,
}

impl<const N: usize> Lu<N> {
    #[inline]
    fn of(mut a: Square<N>) -> Option<Self> {
        let (mut order, mut parity): ([usize; N], _) = (from_fn(|row| row), 1.0);
        for k in 0..N {
            // Exchanges of known rows leave the matrix in registers.
            for row in k + 1..N {
                if a[row][k].abs() > a[k][k].abs() {
                    (a[k], a[row], order[k], order[row], parity) =
                        (a[row], a[k], order[row], order[k], -parity);
                }
            }
            let subtracted: f64 = (0..k).map(|j| (a[k][j] * a[j][k]).abs()).sum();
            if a[k][k].abs() <= SUSPECT_SHARE * subtracted {
                return None;
            }
            for i in k + 1..N {
                a[i][k] /= a[k][k];
                (k + 1..N).for_each(|j| a[i][j] -= a[i][k] * a[k][j]);
            }
        }
        Some(Self { packed: a, order, parity })
    }

    /// For the sides of which `b` gives each row.
    #[inline]
    fn solve<const SIDES: usize>(&self, b: impl Fn(usize) -> [f64; SIDES]) -> [[f64; SIDES]; N] {
        let (a, mut x) = (&self.packed, self.order.map(b));
        let less =
            |x: &[[f64; SIDES]; N], i: usize, j: usize| from_fn(|side| x[i][side] - a[i][j] * x[j][side]);
        for i in 0..N {
            (0..i).for_each(|j| x[i] = less(&x, i, j));
        }
        for i in (0..N).rev() {
            (i + 1..N).for_each(|j| x[i] = less(&x, i, j));
            x[i] = x[i].map(|left| left / a[i][i]);
        }
        x
    }
}

fn cholesky<const N: usize>(a: Square<N>) -> Option<Square<N>> {
    let mut l = [[0.0; N]; N];
    for i in 0..N {
        for j in 0..=i {
            let left = (0..j).fold(a[i][j], |left, k| left - l[i][k] * l[j][k]);
            l[i][j] = if i == j { Some(left).filter(|&own| own > 0.0)?.sqrt() } else { left / l[j][j] };
        }
    }
    Some(l)
}

/// Jacobi's method, on the lower triangle: each rotation clears one element.
fn eigh<const N: usize>(lower: Square<N>) -> Option<([f64; N], Square<N>)> {
    let mut a: Square<N> = from_fn(|i| from_fn(|j| lower[i.max(j)][i.min(j)]));
    let mut v: Square<N> = from_fn(|i| from_fn(|j| f64::from(i == j)));
    for _ in 0..MOST_SWEEPS {
        let mut has_turned = false;
        for p in 0..N {
            for q in p + 1..N {
                let (off, gap) = (a[p][q], a[q][q] - a[p][p]);
                if off.abs() <= 0.25 * f64::EPSILON * (a[p][p].abs() + a[q][q].abs()) {
                    continue;
                }
                let ratio = gap / (2.0 * off);
                let tangent = 1_f64.copysign(ratio) / (ratio.abs() + (ratio * ratio + 1.0).sqrt());
                let cosine = (1.0 + tangent * tangent).sqrt().recip();
                let turned = |row: [f64; N]| {
                    (cosine * (row[p] - tangent * row[q]), cosine * (row[q] + tangent * row[p]))
                };
                for k in 0..N {
                    (v[k][p], v[k][q]) = turned(v[k]);
                    if k != p && k != q {
                        (a[k][p], a[k][q]) = turned(a[k]);
                        (a[p][k], a[q][k]) = (a[k][p], a[k][q]);
                    }
                }
                (a[p][p], a[q][q], a[p][q], a[q][p]) =
                    (a[p][p] - tangent * off, a[q][q] + tangent * off, 0.0, 0.0);
                has_turned = true;
            }
        }
        if !has_turned {
            let mut order: [usize; N] = from_fn(|at| at);
            order.sort_by(|&i, &j| a[i][i].total_cmp(&a[j][j]));
            return Some((order.map(|at| a[at][at]), v.map(|row| order.map(|at| row[at]))));
        }
    }
    None
}
