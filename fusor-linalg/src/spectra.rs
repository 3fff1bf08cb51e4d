//! The eigenvalues of a large Hermitian matrix and the singular values of any large one, on all threads.
//!
//! [Reflections](crate::bands) leave a real matrix of two diagonals, whose vectors are found [by halves](crate::halves) and reflected back.

use faer::Mat;
use faer::reborrow::Reborrow;

use crate::bands::{self, Band};
use crate::orthogonal::{Svd, adjoint, normalise, upper_triangle};
use crate::reflections::Reflections;
use crate::sharing::{Threads, filled};
use crate::{MatrixFault, Scalar, halves};

/// The values in rising order, and their vectors if they are wanted.
pub fn eigh<T: Scalar>(
    threads: Threads<'_>,
    mut a: Mat<T>,
    has_vectors: bool,
) -> Result<(Vec<f64>, Mat<T>), MatrixFault> {
    let (scale, len) = (normalise(threads, &mut a), a.nrows());
    let Band { mut diagonal, beside, left, .. } = bands::tridiagonal(threads, a.as_mut());
    let mut real = zeros(threads, len)?;
    halves::tridiagonal(threads, &mut diagonal, &beside, real.as_mut())?;
    let order = rising(&diagonal);
    let mut vectors = Mat::new();
    if has_vectors {
        vectors = extended(threads, real, &order, (len, len))?;
        Reflections::new(threads, a.get(1.., ..), &left)?.apply(threads, vectors.get_mut(1.., ..));
    }
    Ok((order.iter().map(|&at| diagonal[at] * scale).collect(), vectors))
}

/// With vectors if `is_complete` says which.
pub fn svd<T: Scalar>(
    threads: Threads<'_>,
    mut a: Mat<T>,
    is_complete: Option<bool>,
) -> Result<Svd<T>, MatrixFault> {
    let (rows, len) = a.shape();
    if rows < len {
        a = adjoint(a.as_ref());
        return svd(threads, a, is_complete).map(|Svd { u, values, v }| Svd { u: v, values, v: u });
    }
    // A tall matrix is first made square, which takes products of matrices alone.
    let (scale, mut squaring) = (normalise(threads, &mut a), None);
    if 2 * rows > 3 * len {
        squaring = Some(Reflections::of_qr(threads, a.as_mut()));
        a = upper_triangle(a.as_ref(), len);
    }
    let Band { mut diagonal, beside, left, right } = bands::bidiagonal(threads, a.as_mut());
    let (mut real_u, mut real_v) = (zeros(threads, len)?, zeros(threads, len)?);
    halves::bidiagonal(threads, &mut diagonal, &beside, [real_u.as_mut(), real_v.as_mut()])?;
    let order = Vec::from_iter(rising(&diagonal).into_iter().rev());
    let values = order.iter().map(|&at| diagonal[at] * scale).collect();
    let Some(is_complete) = is_complete else { return Ok(Svd { u: Mat::new(), values, v: Mat::new() }) };

    let mut v = extended(threads, real_v, &order, (len, len))?;
    Reflections::new(threads, a.get(.., 1..).transpose(), &right)?.apply(threads, v.get_mut(1.., ..));
    let mut u = extended(threads, real_u, &order, (rows, if is_complete { rows } else { len }))?;
    Reflections::new(threads, a.rb(), &left)?.apply(threads, u.as_mut());
    squaring.into_iter().for_each(|own| own.apply(threads, u.as_mut()));
    Ok(Svd { u, values, v })
}

fn zeros<T: Scalar>(threads: Threads<'_>, len: usize) -> Result<Mat<T>, MatrixFault> {
    filled(threads, (len, len), |_, _| T::of(0.0))
}

fn rising(values: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// The columns of `real` in this `order`, as the top left corner of an identity of this shape.
fn extended<T: Scalar>(
    threads: Threads<'_>,
    real: Mat<T::Part>,
    order: &[usize],
    shape: (usize, usize),
) -> Result<Mat<T>, MatrixFault> {
    filled(threads, shape, |i, j| {
        T::of(if i.max(j) < order.len() { real[(i, order[j])].real() } else { f64::from(i == j) })
    })
}

#[cfg(test)]
mod tests {
    use faer::MatRef;
    use num_complex::Complex64;

    use super::*;
    use crate::matrix;
    use crate::sharing::ALONE;

    fn noise(i: usize, j: usize) -> f64 {
        ((i * 7919 + j * 104_729 + i * j) as f64).sin()
    }

    /// Each has the lower triangle of a Hermitian matrix too.
    fn awkward<T: Scalar>(rows: usize, columns: usize) -> Vec<Mat<T>> {
        let near = |i: usize, j: usize| f64::from(i.abs_diff(j) == 1);
        let elements: [&dyn Fn(usize, usize) -> f64; _] = [
            &noise,
            &|_, _| 0.0,
            &|_, _| 1.0,
            &|i, j| f64::from(i == j),
            &|i, j| f64::from(i == j) + 1e-7 * noise(i, j),
            &|i, j| f64::from(i == j) + 1e-15 * noise(i, j),
            &|i, j| ((i + j + 1) as f64).recip(),
            &|i, j| noise(i, j) * 0.6_f64.powi((i + j) as i32),
            &|i, j| noise(i, j) * 0.6_f64.powi((rows + columns - i - j) as i32 - 2),
            &|i, j| noise(i % 5, j % 5) * 1e20,
            &|i, j| if i == j { 2.0 } else { -near(i, j) },
            // Wilkinson's matrices, whose values come in close pairs, with weak links between them.
            &|i, j| {
                if i == j {
                    (i % 21).abs_diff(10) as f64
                } else {
                    near(i, j) * if i.max(j) % 21 == 0 { 1e-8 } else { 1.0 }
                }
            },
        ];
        let turned = |element: &dyn Fn(usize, usize) -> f64, i: usize, j: usize| {
            T::of_complex(Complex64::new(1.0, noise(i, j) - noise(j, i)) * element(i, j))
        };
        elements.map(|element| matrix(rows, columns, &|i, j| turned(element, i, j))).into()
    }

    /// LAPACK's test, in the 1-norm. A matrix of ones comes nearest to its bound, since its sums all round the same way.
    fn check<T: Scalar>(what: &str, a: &Mat<T>, u: &Mat<T>, values: &[f64], v: &Mat<T>) {
        let norm = |x: MatRef<'_, T>| {
            x.col_iter().map(|own| own.iter().map(|x| x.magnitude()).sum()).fold(0.0, f64::max)
        };
        let unit = a.nrows().max(a.ncols()) as f64 * T::EPSILON;
        let scaled = matrix(u.nrows(), values.len(), &|i, j| u[(i, j)].scaled(values[j]));
        let residual = scaled * adjoint(v.subcols(0, values.len())) - a;
        assert!(
            residual.is_all_finite() && norm(residual.as_ref()) <= 30.0 * unit * norm(a.as_ref()),
            "{what}"
        );
        for own in [u, v] {
            let error = adjoint(own.as_ref()) * own - Mat::<T>::identity(own.ncols(), own.ncols());
            assert!(norm(error.as_ref()) <= 30.0 * unit, "{what} is not orthogonal");
        }
    }

    fn awkward_matrices_are_rebuilt<T: Scalar>() {
        for (number, a) in awkward::<T>(105, 105).into_iter().enumerate() {
            let a = matrix(105, 105, &|i, j| crate::hermitian(|i, j| a[(i, j)], i, j));
            let (values, vectors) = eigh(ALONE, a.clone(), true).unwrap();
            assert!(values.is_sorted());
            check(&format!("eigh of {number}"), &a, &vectors, &values, &vectors);
        }
        for (rows, columns, is_complete) in [(105, 105, false), (70, 51, true), (66, 140, true)] {
            for (number, a) in awkward::<T>(rows, columns).into_iter().enumerate() {
                let Svd { u, values, v } = svd(ALONE, a.clone(), Some(is_complete)).unwrap();
                assert!(values.iter().rev().is_sorted() && values[values.len() - 1] >= 0.0);
                check(&format!("svd of {number}, {rows} × {columns}"), &a, &u, &values, &v);
            }
        }
    }

    #[test]
    fn awkward_real_matrices_are_rebuilt() {
        awkward_matrices_are_rebuilt::<f32>();
        awkward_matrices_are_rebuilt::<f64>();
    }

    #[test]
    fn awkward_complex_matrices_are_rebuilt() {
        awkward_matrices_are_rebuilt::<Complex64>();
    }

    #[test]
    fn the_order_of_the_blocks_changes_no_bit() {
        let a = matrix(150, 150, &|i, j| noise(i, j) + noise(j, i));
        let factors = |threads: Threads<'_>| {
            let Svd { u, values, v } = svd(threads, a.clone(), Some(false)).unwrap();
            (u, values, v, eigh(threads, a.clone(), true).unwrap())
        };
        assert!(factors(ALONE) == factors(&|count, work| (0..count).rev().for_each(work)));
    }
}
