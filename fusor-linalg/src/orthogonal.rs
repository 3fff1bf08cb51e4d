//! Factorisations with orthonormal factors, and what they solve.

use std::cmp::Ordering::{Equal, Greater, Less};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};
use num_complex::Complex64;

use crate::reflections::Reflections;
use crate::sharing::{ALONE, BAND, Threads, each_block, greatest};
use crate::{MatrixFault, Scalar, any, matrix, panels, row, spectra};

/// Whether threads share a matrix of this shape. Any other is left whole to faer.
pub fn is_shared((rows, columns): (usize, usize)) -> bool {
    rows.min(columns) >= 192
}

/// The first rows of `a`, with zeros below its diagonal.
pub fn upper_triangle<T: Scalar>(a: MatRef<'_, T>, rows: usize) -> Mat<T> {
    matrix(rows, a.ncols(), &|i, j| if i <= j { a[(i, j)] } else { T::of(0.0) })
}

pub fn qr<T: Scalar>(threads: Threads<'_>, mut a: Mat<T>, is_complete: bool) -> Vec<Mat<T>> {
    if !is_shared(a.shape()) {
        return qr_alone(&a, is_complete);
    }
    let inner = if is_complete { a.nrows() } else { a.nrows().min(a.ncols()) };
    let mut q = Mat::identity(a.nrows(), inner);
    Reflections::of_qr(threads, a.as_mut()).apply(threads, q.as_mut());
    vec![q, upper_triangle(a.as_ref(), inner)]
}

fn qr_alone<T: Scalar>(a: &Mat<T>, is_complete: bool) -> Vec<Mat<T>> {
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
pub fn normalise<T: Scalar>(threads: Threads<'_>, a: &mut Mat<T>) -> f64 {
    // The bits of sizes are in their order.
    let bits = |x: &T| x.real().abs().to_bits().max(x.imaginary().abs().to_bits());
    let largest =
        greatest(threads, a.ncols(), &|column| a.col_as_slice(column).iter().map(bits).fold(0, u64::max));
    let scale = f64::from_bits(largest & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
    each_block(threads, (a.as_mut(), BAND), &|_, own| {
        own.col_iter_mut().for_each(|column| column.iter_mut().for_each(|x| *x = x.scaled(scale.recip())));
    });
    scale
}

pub fn adjoint<T: Scalar>(a: MatRef<'_, T>) -> Mat<T> {
    let mut turned = Mat::zeros(a.ncols(), a.nrows());
    crate::by_tiles(a.shape(), |i, j| turned[(j, i)] = a[(i, j)].conj());
    turned
}

fn product<T: Scalar>(threads: Threads<'_>, a: &Mat<T>, b: &Mat<T>) -> Mat<T> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    each_block(threads, (product.as_mut(), panels::WIDTH), &|first, own| {
        let columns = b.subcols(first, own.ncols());
        matmul(own, Accum::Replace, a.as_ref(), columns, T::of(1.0), Par::Seq);
    });
    product
}

fn rank(values: &[f64], tolerance: f64) -> usize {
    values.iter().filter(|&&value| value > tolerance * values[0]).count()
}

/// `a = u × diag(values) × vᴴ`.
pub struct Svd<T> {
    pub u: Mat<T>,
    pub values: Vec<f64>,
    pub v: Mat<T>,
}

impl<T: Scalar> Svd<T> {
    fn of(threads: Threads<'_>, a: Mat<T>, is_complete: bool) -> Result<Self, MatrixFault> {
        if is_shared(a.shape()) {
            spectra::svd(threads, a, Some(is_complete))
        } else {
            Self::alone(a, is_complete)
        }
    }

    pub fn alone(mut a: Mat<T>, is_complete: bool) -> Result<Self, MatrixFault> {
        let scale = normalise(ALONE, &mut a);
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

pub fn svd<T: Scalar>(
    threads: Threads<'_>,
    a: Mat<T>,
    is_complete: bool,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    let Svd { u, values, v } = Svd::of(threads, a, is_complete)?;
    Ok(vec![u, row(&values), adjoint(v.as_ref())])
}

pub fn singular_values<T: Scalar>(
    threads: Threads<'_>,
    mut a: Mat<T>,
    tolerance: f64,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    let scale = normalise(threads, &mut a);
    let values = match is_shared(a.shape()) {
        true => spectra::svd(threads, a, None)?.values,
        false => {
            a.singular_values().map_err(|_| MatrixFault::NoConvergence)?.into_iter().map(Into::into).collect()
        }
    };
    let scaled = matrix(1, values.len(), &|_, column| T::of(values[column] * scale));
    Ok(vec![scaled, row(&[rank(&values, tolerance) as f64])])
}

pub fn pseudo_inverse<T: Scalar>(
    threads: Threads<'_>,
    a: Mat<T>,
    tolerance: f64,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    let [left, right] = Svd::of(threads, a, false)?.inverted(tolerance);
    Ok(vec![product(threads, &left, &right)])
}

pub fn least_squares<T: Scalar>(
    threads: Threads<'_>,
    a: Mat<T>,
    b: Mat<T>,
    tolerance: f64,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    let svd = Svd::of(threads, a.clone(), false)?;
    let [left, right] = svd.inverted(tolerance);
    let x = product(threads, &left, &product(threads, &right, &b));
    let fitted = product(threads, &a, &x);
    let residual = |j: usize| (0..b.nrows()).map(|i| (fitted[(i, j)] - b[(i, j)]).magnitude().powi(2)).sum();
    let residuals = matrix(1, b.ncols(), &|_, j| T::of(residual(j)));
    Ok(vec![x, residuals, row(&[left.ncols() as f64]), row(&svd.values)])
}

pub fn eigh<T: Scalar>(
    threads: Threads<'_>,
    a: Mat<T>,
    has_vectors: bool,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    let (values, vectors) = if is_shared(a.shape()) {
        spectra::eigh(threads, a, has_vectors)
    } else {
        eigh_alone(a, has_vectors)
    }?;
    Ok([row(&values)].into_iter().chain(has_vectors.then_some(vectors)).collect())
}

/// It reads the lower triangle.
pub fn eigh_alone<T: Scalar>(mut a: Mat<T>, has_vectors: bool) -> Result<(Vec<f64>, Mat<T>), MatrixFault> {
    let scale = normalise(ALONE, &mut a);
    if !has_vectors {
        let values = a.self_adjoint_eigenvalues(Side::Lower).map_err(|_| MatrixFault::NoConvergence)?;
        return Ok((values.into_iter().map(|value| value.into() * scale).collect(), Mat::new()));
    }
    let eigen = a.self_adjoint_eigen(Side::Lower).map_err(|_| MatrixFault::NoConvergence)?;
    Ok((eigen.S().column_vector().iter().map(|value| value.real() * scale).collect(), eigen.U().to_owned()))
}

/// A real matrix takes the real method, whose pairs are exactly conjugate and whose real values are exactly real.
pub fn eig<T: Scalar>(mut a: Mat<T>, has_vectors: bool) -> Result<Vec<Mat<T>>, MatrixFault> {
    let (scale, n) = (normalise(ALONE, &mut a), a.nrows());
    let whole = || matrix(n, n, &|i, j| Complex64::new(a[(i, j)].real(), a[(i, j)].imaginary()));
    let (real, is_real) =
        (matrix::<f64>(n, n, &|i, j| a[(i, j)].real()), !any(ALONE, &a, |x| x.imaginary() != 0.0));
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
