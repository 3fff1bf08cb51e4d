//! Factorisations with orthonormal factors, and what they solve.

use std::cmp::Ordering::{Equal, Greater, Less};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};
use num_complex::Complex64;

use crate::{MatrixFault, Scalar, any, matrix, row};

pub fn qr<T: Scalar>(a: &Mat<T>, is_complete: bool) -> Vec<Mat<T>> {
    let factors = a.qr();
    let (mut q, r) =
        (if is_complete { factors.compute_Q() } else { factors.compute_thin_Q() }, factors.thin_R());
    // As in LAPACK, the diagonal is made real. Its angles are otherwise arbitrary, and no derivative could follow them.
    let turn = |i: usize| match (i < r.nrows()).then(|| r[(i, i)]) {
        Some(own) if own.imaginary() != 0.0 => own.scaled(own.magnitude().copysign(own.real()).recip()),
        _ => T::of(1.0),
    };
    let turns = Vec::from_iter((0..q.ncols()).map(turn));
    let turned = |x: T, by: T| if by.imaginary() == 0.0 { x } else { x * by };
    let r = matrix(q.ncols(), a.ncols(), &|i, j| match i.cmp(&j) {
        Less => turned(r[(i, j)], turns[i].conj()),
        Equal => T::of(turned(r[(i, j)], turns[i].conj()).real()),
        Greater => T::of(0.0),
    });
    for (column, &turn) in turns.iter().enumerate() {
        q.col_as_slice_mut(column).iter_mut().for_each(|x| *x = turned(*x, turn));
    }
    vec![q, r]
}

/// Divides `a` by a power of two near its largest element, and returns that. The iterations square
/// elements, and compare them with absolute thresholds.
fn normalise<T: Scalar>(a: &mut Mat<T>) -> f64 {
    let elements = (0..a.ncols()).flat_map(|column| a.col_as_slice(column));
    let largest =
        elements.fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.real().abs()).max(x.imaginary().abs()));
    let scale = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
    for column in 0..a.ncols() {
        a.col_as_slice_mut(column).iter_mut().for_each(|x| *x = x.scaled(scale.recip()));
    }
    scale
}

fn adjoint<T: Scalar>(a: MatRef<'_, T>) -> Mat<T> {
    matrix(a.ncols(), a.nrows(), &|i, j| a[(j, i)].conj())
}

fn product<T: Scalar>(a: &Mat<T>, b: &Mat<T>) -> Mat<T> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    matmul(product.as_mut(), Accum::Replace, a.as_ref(), b.as_ref(), T::of(1.0), Par::Seq);
    product
}

fn rank(values: &[f64], tolerance: f64) -> usize {
    values.iter().filter(|&&value| value > tolerance * values[0]).count()
}

/// `a = u × diag(values) × vᴴ`.
struct Svd<T> {
    u: Mat<T>,
    values: Vec<f64>,
    v: Mat<T>,
}

impl<T: Scalar> Svd<T> {
    fn of(mut a: Mat<T>, is_complete: bool) -> Result<Self, MatrixFault> {
        let scale = normalise(&mut a);
        let svd = if is_complete { a.svd() } else { a.thin_svd() }.map_err(|_| MatrixFault::NoConvergence)?;
        let values = svd.S().column_vector().iter().map(|value| value.real() * scale).collect();
        Ok(Self { u: svd.U().to_owned(), values, v: svd.V().to_owned() })
    }

    /// The two factors of the pseudo-inverse, with as many inner columns and rows as the rank.
    fn inverted(&self, tolerance: f64) -> [Mat<T>; 2] {
        let rank = rank(&self.values, tolerance);
        let scaled = matrix(self.v.nrows(), rank, &|i, j| self.v[(i, j)].scaled(self.values[j].recip()));
        [scaled, adjoint(self.u.subcols(0, rank))]
    }
}

pub fn svd<T: Scalar>(a: Mat<T>, is_complete: bool) -> Result<Vec<Mat<T>>, MatrixFault> {
    let Svd { u, values, v } = Svd::of(a, is_complete)?;
    Ok(vec![u, row(&values), adjoint(v.as_ref())])
}

pub fn singular_values<T: Scalar>(mut a: Mat<T>, tolerance: f64) -> Result<Vec<Mat<T>>, MatrixFault> {
    let scale = normalise(&mut a);
    let values = Vec::from_iter(
        a.singular_values().map_err(|_| MatrixFault::NoConvergence)?.into_iter().map(Into::into),
    );
    Ok(vec![scaled_row(&values, scale), row(&[rank(&values, tolerance) as f64])])
}

fn scaled_row<T: Scalar>(values: &[f64], scale: f64) -> Mat<T> {
    matrix(1, values.len(), &|_, column| T::of(values[column] * scale))
}

pub fn pseudo_inverse<T: Scalar>(a: Mat<T>, tolerance: f64) -> Result<Vec<Mat<T>>, MatrixFault> {
    let [left, right] = Svd::of(a, false)?.inverted(tolerance);
    Ok(vec![product(&left, &right)])
}

pub fn least_squares<T: Scalar>(a: Mat<T>, b: Mat<T>, tolerance: f64) -> Result<Vec<Mat<T>>, MatrixFault> {
    let svd = Svd::of(a.clone(), false)?;
    let [left, right] = svd.inverted(tolerance);
    let x = product(&left, &product(&right, &b));
    let fitted = product(&a, &x);
    let residual = |j: usize| (0..b.nrows()).map(|i| (fitted[(i, j)] - b[(i, j)]).magnitude().powi(2)).sum();
    let residuals = matrix(1, b.ncols(), &|_, j| T::of(residual(j)));
    Ok(vec![x, residuals, row(&[left.ncols() as f64]), row(&svd.values)])
}

pub fn eigh<T: Scalar>(mut a: Mat<T>, has_vectors: bool) -> Result<Vec<Mat<T>>, MatrixFault> {
    let scale = normalise(&mut a);
    if !has_vectors {
        let values = a.self_adjoint_eigenvalues(Side::Lower).map_err(|_| MatrixFault::NoConvergence)?;
        return Ok(vec![scaled_row(&Vec::from_iter(values.into_iter().map(Into::into)), scale)]);
    }
    let eigen = a.self_adjoint_eigen(Side::Lower).map_err(|_| MatrixFault::NoConvergence)?;
    let values: Vec<f64> = eigen.S().column_vector().iter().map(|value| value.real()).collect();
    Ok(vec![scaled_row(&values, scale), eigen.U().to_owned()])
}

/// A real matrix takes the real method, whose pairs are exactly conjugate and whose real values are exactly real.
pub fn eig<T: Scalar>(mut a: Mat<T>, has_vectors: bool) -> Result<Vec<Mat<T>>, MatrixFault> {
    let (scale, n) = (normalise(&mut a), a.nrows());
    let whole = || matrix(n, n, &|i, j| Complex64::new(a[(i, j)].real(), a[(i, j)].imaginary()));
    let (real, is_real) = (matrix::<f64>(n, n, &|i, j| a[(i, j)].real()), !any(&a, |x| x.imaginary() != 0.0));
    let scaled = |values: &[Complex64]| matrix(1, n, &|_, j| T::of_complex(values[j] * scale));
    if !has_vectors {
        let values = if is_real { real.eigenvalues() } else { whole().eigenvalues() };
        return Ok(vec![scaled(&values.map_err(|_| MatrixFault::NoConvergence)?)]);
    }
    let eigen =
        if is_real { real.eigen() } else { whole().eigen() }.map_err(|_| MatrixFault::NoConvergence)?;
    // As in LAPACK, each has length 1, and its greatest element is real.
    let factors = Vec::from_iter(eigen.U().col_iter().map(|column| {
        let greatest = column.iter().max_by(|a, b| a.norm().total_cmp(&b.norm())).expect("it has rows");
        greatest.conj() / greatest.norm() / column.norm_l2()
    }));
    let vectors = matrix(n, n, &|i, j| T::of_complex(eigen.U()[(i, j)] * factors[j]));
    Ok(vec![scaled(&Vec::from_iter(eigen.S().column_vector().iter().copied())), vectors])
}
