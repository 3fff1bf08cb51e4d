//! Triangular factors, and what they solve.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, Par};
use fusor_core::ir::{DType, Factor};

use crate::orthogonal::upper_triangle;
use crate::sharing::{BAND, Threads, each, each_block, in_chunks};
use crate::{MatrixFault, Scalar, by_tiles, matrix, panels, row};

/// A pivot that is a greater share than this of what was subtracted to make it is more than rounding.
pub const SUSPECT_SHARE: f64 = 1e-4;

/// An LU factorisation with exchanges of rows.
struct Factors<T> {
    /// The upper factor, and below it the lower one without its diagonal of ones.
    packed: Mat<T>,
    /// For each row of the factors' product, its place in the matrix.
    order: Vec<usize>,
    exchanges: usize,
}

impl<T: Scalar> Factors<T> {
    /// What follows a pivot of 0 is NaN.
    fn of(threads: Threads<'_>, mut packed: Mat<T>) -> Self {
        let (order, exchanges) = panels::lu(threads, packed.as_mut());
        Self { packed, order, exchanges }
    }

    /// Plain elimination, which steps over a pivot of 0 as faer's cannot.
    fn of_singular(mut a: Mat<T>) -> Self {
        let (rows, columns) = a.shape();
        let (mut order, mut exchanges): (Vec<_>, _) = ((0..rows).collect(), 0);
        for k in 0..rows.min(columns) {
            let size = |row: usize| a[(row, k)].size();
            let best = (k..rows).fold(k, |best, row| if size(row) > size(best) { row } else { best });
            (0..columns).for_each(|column| a.col_as_slice_mut(column).swap(k, best));
            order.swap(k, best);
            exchanges += usize::from(best != k);
            let pivot = a[(k, k)];
            if pivot.is_zero() {
                continue;
            }
            let multipliers: Vec<T> = a.col_as_slice(k)[k + 1..].iter().map(|&x| x / pivot).collect();
            a.col_as_slice_mut(k)[k + 1..].copy_from_slice(&multipliers);
            for column in k + 1..columns {
                let (top, rest) = a.col_as_slice_mut(column).split_at_mut(k + 1);
                rest.iter_mut().zip(&multipliers).for_each(|(x, &factor)| *x -= factor * top[k]);
            }
        }
        Self { packed: a, order, exchanges }
    }

    /// For each pivot, the sum of a `measure` of the two factors of each product that was subtracted to make it.
    fn subtracted(
        &self,
        threads: Threads<'_>,
        measure: impl Fn(T, T) -> f64 + Sync,
    ) -> Result<Vec<f64>, MatrixFault> {
        let (a, mut sums) = (&self.packed, vec![0.0; self.order.len()]);
        in_chunks(threads, &mut sums, BAND / 2, &|first, sums| {
            by_tiles((sums.len(), first + sums.len()), |own, j| {
                if j < first + own {
                    sums[own] += measure(a[(first + own, j)], a[(j, first + own)])
                }
            })
        })?;
        Ok(sums)
    }

    /// Whether the pivot that lost most to cancellation is within its own rounding error. Unlike a
    /// comparison with the largest pivot, this accepts a matrix that is only badly scaled.
    fn is_singular(&self, threads: Threads<'_>) -> Result<bool, MatrixFault> {
        let (a, subtracted) =
            (&self.packed, self.subtracted(threads, |left, above| left.size() * above.size())?);
        let survivals = (1..self.order.len()).map(|k| (k, a[(k, k)].size() / subtracted[k]));
        let worst = survivals.filter(|&(_, share)| share < SUSPECT_SHARE).min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(has_zero_pivot(a)
            || worst.is_some_and(|(k, _)| a[(k, k)].size() < f64::EPSILON * self.sensitivity(k)))
    }

    /// Whether single precision cannot tell that it is not singular.
    fn is_doubtful(&self, threads: Threads<'_>) -> Result<bool, MatrixFault> {
        let squares = self.subtracted(threads, |left, above| (left * above).size().powi(2))?;
        let [least, growth] = Factor::pivot_shares(DType::F32);
        let share = least.max(growth * squares.len() as f64);
        Ok(!pivots(&self.packed)
            .zip(squares)
            .all(|(pivot, squares)| pivot.size() > (share * squares.sqrt()).max(1e-12)))
    }

    /// The most that relative errors of 1 in the factors change pivot `k`, to first order. That is
    /// `|y| |L| |U| |x|`, where `y` and `x` would be null vectors of the leading block were the pivot 0.
    fn sensitivity(&self, k: usize) -> f64 {
        let (a, mut x, mut y) = (&self.packed, vec![T::of(1.0); k + 1], vec![T::of(1.0); k + 1]);
        let sums = |j: usize, term: &dyn Fn(usize) -> T| {
            let (sum, sizes) = (j + 1..=k)
                .map(term)
                .fold((T::of(0.0), 0.0), |(sum, sizes), term| (sum + term, sizes + term.size()));
            (sum, sizes + sum.size())
        };
        let mut total = 0.0;
        for j in (0..k).rev() {
            let (along_row, right) = sums(j, &|column| a[(j, column)] * x[column]);
            let (down_column, left) = sums(j, &|row| y[row] * a[(row, j)]);
            (x[j], y[j]) = (-along_row / a[(j, j)], -down_column);
            total += left * right;
        }
        total
    }
}

fn pivots<T: Scalar>(a: &Mat<T>) -> impl Iterator<Item = T> {
    (0..a.nrows().min(a.ncols())).map(|k| a[(k, k)])
}

fn has_zero_pivot<T: Scalar>(a: &Mat<T>) -> bool {
    pivots(a).any(|pivot| pivot.is_zero())
}

pub fn solve<T: Scalar>(threads: Threads<'_>, a: Mat<T>, b: Mat<T>) -> Result<Vec<Mat<T>>, MatrixFault> {
    let factors = Factors::of(threads, a);
    let is_refused = if T::IS_SINGLE { factors.is_doubtful(threads) } else { factors.is_singular(threads) }?;
    if is_refused {
        return Err(MatrixFault::Singular);
    }
    let mut x = matrix(b.nrows(), b.ncols(), &|row, column| b[(factors.order[row], column)]);
    each_block(threads, (x.as_mut(), panels::WIDTH), &|_, mut sides| {
        solve_unit_lower_triangular_in_place(factors.packed.as_ref(), sides.rb_mut(), Par::Seq);
        solve_upper_triangular_in_place(factors.packed.as_ref(), sides, Par::Seq);
    });
    Ok(vec![x])
}

pub fn solve_triangular<T: Scalar>(
    threads: Threads<'_>,
    a: &Mat<T>,
    mut b: Mat<T>,
    is_lower: bool,
) -> Result<Vec<Mat<T>>, MatrixFault> {
    if has_zero_pivot(a) {
        return Err(MatrixFault::Singular);
    }
    each_block(threads, (b.as_mut(), panels::WIDTH), &|_, sides| match is_lower {
        true => solve_lower_triangular_in_place(a.as_ref(), sides, Par::Seq),
        false => solve_upper_triangular_in_place(a.as_ref(), sides, Par::Seq),
    });
    Ok(vec![b])
}

pub fn determinant<T: Scalar>(threads: Threads<'_>, a: Mat<T>) -> Vec<Mat<T>> {
    let Factors { packed, exchanges, .. } = Factors::of(threads, a);
    if has_zero_pivot(&packed) {
        return vec![row(&[0.0]), row(&[0.0]), row(&[f64::NEG_INFINITY])];
    }
    let parity = T::of(if exchanges.is_multiple_of(2) { 1.0 } else { -1.0 });
    let direction =
        |x: T| if x.imaginary() == 0.0 { T::of(x.real().signum()) } else { x.scaled(x.magnitude().recip()) };
    let sign = pivots(&packed).fold(parity, |sign, pivot| sign * direction(pivot));
    let log: f64 = pivots(&packed).map(|pivot| pivot.magnitude().ln()).sum();
    // The product is the more accurate, unless it leaves its range on its way.
    let product = pivots(&packed).try_fold(parity, |product, pivot| {
        Some(product * pivot).filter(|x| x.magnitude() >= T::LEAST_NORMAL && x.is_finite())
    });
    let value = product.unwrap_or(sign.scaled(log.exp()));
    vec![matrix(1, 1, &|_, _| value), matrix(1, 1, &|_, _| sign), row(&[log])]
}

pub fn lu<T: Scalar>(threads: Threads<'_>, a: Mat<T>) -> Vec<Mat<T>> {
    let ((rows, columns), fast) = (a.shape(), Factors::of(threads, a.clone()));
    let Factors { packed, order, .. } =
        if has_zero_pivot(&fast.packed) { Factors::of_singular(a) } else { fast };
    let mut places = vec![0.0; rows];
    order.iter().enumerate().for_each(|(place, &row)| places[row] = place as f64);
    let lower = |i: usize, j: usize| if i > j { packed[(i, j)] } else { T::of(f64::from(i == j)) };
    let size = rows.min(columns);
    vec![row(&places), matrix(rows, size, &lower), upper_triangle(packed.as_ref(), size)]
}

/// It works in the row-major `factor`, since a copy in faer's layout would take as long as the arithmetic.
pub fn cholesky<T: Scalar>(
    threads: Threads<'_>,
    size: usize,
    a: &[T],
    factor: &mut [T],
) -> Result<(), MatrixFault> {
    let bands = (0..).step_by(BAND).zip(factor.chunks_mut(size * BAND)).collect();
    each(threads, bands, &|(first, rows): (usize, &mut [T])| {
        for (k, own) in (first..).zip(rows.chunks_mut(size)) {
            own[..k].copy_from_slice(&a[k * size..][..k]);
            own[k] = T::of(a[k * size + k].real());
            if !own[..=k].iter().fold(true, |all, x| all & x.is_finite()) {
                return Err(MatrixFault::NotFinite);
            }
        }
        Ok(())
    })?;
    panels::cholesky(threads, MatMut::from_row_major_slice_mut(factor, size, size))?;
    in_chunks(threads, factor, size * BAND, &|start, rows| {
        (start / size..).zip(rows.chunks_mut(size)).for_each(|(k, own)| own[k + 1..].fill(T::of(0.0)));
    })
}
