//! Factorisations of one matrix in host memory, by faer.
//!
//! faer is generic and slow to compile. Nothing that this crate exports is generic, so faer compiles
//! three times, for `f32`, `f64` and its complex type, and alongside fusor's other crates.

mod bands;
mod elimination;
mod fault;
mod halves;
mod memory;
mod orthogonal;
mod panels;
mod reflections;
mod scalar;
mod secular;
mod sharing;
mod small;
mod spectra;

use std::cmp::Ordering;

use faer::{Mat, MatMut};
use fusor_core::ir::FactorJob;
use num_complex::Complex64;

pub use fault::MatrixFault;
use scalar::Scalar;
pub use sharing::Threads;

/// The side of the squares in which a matrix is turned over, so that both layouts stay in the cache.
const TILE: usize = 8;

/// A job, and the matrices that it is done to.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// What to compute.
    pub job: FactorJob,
    /// For the jobs that take one.
    pub tolerance: f64,
    /// The rows of the matrix, and of the right-hand sides.
    pub rows: usize,
    /// The columns of the matrix.
    pub columns: usize,
    /// The number of right-hand sides.
    pub sides: usize,
    /// Whether each element is two `f64`s, in the outputs too.
    pub is_complex: bool,
}

impl Problem {
    /// Fills the job's row-major `outputs` from a row-major matrix and right-hand sides.
    #[inline(never)]
    pub fn run(
        &self,
        threads: Threads<'_>,
        matrix: &[f64],
        sides: &[f64],
        outputs: &mut [&mut [f64]],
    ) -> Result<(), MatrixFault> {
        if self.run_small(matrix, sides, outputs).is_some() {
            Ok(())
        } else if self.is_complex {
            self.run_in::<Complex64, f64>(threads, matrix, sides, outputs)
        } else {
            self.run_in::<f64, f64>(threads, matrix, sides, outputs)
        }
    }

    /// Whether a real matrix of `f32` is first tried in that precision. A small one gains nothing by it, and a tolerance assumes `f64`.
    pub fn suits_single(&self, outputs: usize) -> bool {
        let has_tolerance = matches!(
            (self.job, outputs),
            (FactorJob::PseudoInverse | FactorJob::LeastSquares, _) | (FactorJob::SingularValues, 2)
        );
        self.rows.min(self.columns) > 32 && !has_tolerance
    }

    /// As [`run`](Self::run) in `f32`, and says whether the outputs stand. Whatever is doubtful there is left to `run`.
    #[inline(never)]
    pub fn try_single(
        &self,
        threads: Threads<'_>,
        matrix: &[f32],
        sides: &[f32],
        outputs: &mut [&mut [f32]],
    ) -> bool {
        // The bits of sizes are in their order, with NaN last.
        let of_row = |row: usize| {
            matrix[row * self.columns..][..self.columns].iter().fold(0, |most, x| x.abs().to_bits().max(most))
        };
        let greatest =
            f32::from_bits(sharing::greatest(threads, self.rows, &|row| of_row(row).into()) as u32);
        (1e-12..1e12).contains(&greatest) && self.run_in::<f32, f32>(threads, matrix, sides, outputs).is_ok()
    }

    /// A `T` is one or two `Part`s.
    fn run_in<T: Scalar, Part: bytemuck::Pod>(
        &self,
        threads: Threads<'_>,
        matrix: &[Part],
        sides: &[Part],
        outputs: &mut [&mut [Part]],
    ) -> Result<(), MatrixFault> {
        let load = |elements: &[Part], columns: usize, job: Option<FactorJob>| {
            let given = bytemuck::cast_slice::<_, T>(elements);
            sharing::filled(threads, (self.rows, columns), |i, j| match job {
                Some(FactorJob::Eigh { .. }) => hermitian(|i, j| given[i * columns + j], i, j),
                Some(FactorJob::SolveTriangular { is_lower }) if i != j && is_lower == (i < j) => T::of(0.0),
                _ => given[i * columns + j],
            })
        };
        // It needs no copy.
        if self.job == FactorJob::Cholesky {
            return elimination::cholesky::<T>(
                threads,
                self.rows,
                bytemuck::cast_slice(matrix),
                bytemuck::cast_slice_mut(outputs[0]),
            );
        }
        let (a, b) = (load(matrix, self.columns, Some(self.job))?, load(sides, self.sides, None)?);
        // Single precision is tried only on finite numbers.
        let is_finite = T::IS_SINGLE || !any(threads, &a, |x| !x.is_finite());
        if !is_finite && !self.job.propagates_nan() {
            return Err(MatrixFault::NotFinite);
        }
        if !is_finite && any(threads, &a, T::is_nan) {
            outputs.iter_mut().for_each(|output| {
                bytemuck::cast_slice_mut(output).fill(T::of_complex(Complex64::new(f64::NAN, f64::NAN)))
            });
            return Ok(());
        }
        let results = match self.job {
            FactorJob::Solve => elimination::solve(threads, a, b)?,
            FactorJob::Inverse => elimination::solve(threads, a, Mat::identity(self.rows, self.rows))?,
            FactorJob::SolveTriangular { is_lower } => {
                elimination::solve_triangular(threads, &a, b, is_lower)?
            }
            FactorJob::Determinant => elimination::determinant(threads, a),
            FactorJob::Lu => elimination::lu(threads, a),
            FactorJob::Cholesky => unreachable!("it is done"),
            FactorJob::Qr { is_complete } => orthogonal::qr(threads, a, is_complete),
            FactorJob::Svd { is_complete } => orthogonal::svd(threads, a, is_complete)?,
            FactorJob::SingularValues => orthogonal::singular_values(threads, a, self.tolerance)?,
            // faer then need not be compiled for them.
            FactorJob::PseudoInverse | FactorJob::LeastSquares | FactorJob::Eig { .. }
                if const { T::IS_SINGLE } =>
            {
                unreachable!("it does not suit `f32`")
            }
            FactorJob::PseudoInverse => orthogonal::pseudo_inverse(threads, a, self.tolerance)?,
            FactorJob::LeastSquares => orthogonal::least_squares(threads, a, b, self.tolerance)?,
            FactorJob::Eig { has_vectors } => orthogonal::eig(a, has_vectors)?,
            FactorJob::Eigh { has_vectors } => orthogonal::eigh(threads, a, has_vectors)?,
        };
        for (result, output) in results.iter().zip(outputs) {
            let output = bytemuck::cast_slice_mut::<Part, T>(output);
            let (rows, columns) = result.shape();
            let transposed =
                MatMut::from_column_major_slice_mut(&mut output[..rows * columns], columns, rows);
            sharing::each_block(threads, (transposed, sharing::BAND), &|first, mut block| {
                by_tiles((block.ncols(), columns), |i, j| block[(j, i)] = result[(first + i, j)]);
            });
        }
        Ok(())
    }
}

/// Visits each place of a matrix. Within a row, and within a column, it goes in order.
#[inline]
fn by_tiles((rows, columns): (usize, usize), mut visit: impl FnMut(usize, usize)) {
    for top in (0..rows).step_by(TILE) {
        for left in (0..columns).step_by(TILE) {
            (left..columns.min(left + TILE))
                .for_each(|j| (top..rows.min(top + TILE)).for_each(|i| visit(i, j)));
        }
    }
}

fn any<T: Scalar>(threads: Threads<'_>, a: &Mat<T>, test: impl Fn(T) -> bool + Sync) -> bool {
    let in_column = |column: usize| a.col_as_slice(column).iter().fold(false, |found, &x| found | test(x));
    sharing::greatest(threads, a.ncols(), &|column| in_column(column).into()) > 0
}

/// A matrix of these elements. Taking the function by reference compiles faer's loop once.
fn matrix<T: Scalar>(rows: usize, columns: usize, element: &dyn Fn(usize, usize) -> T) -> Mat<T> {
    Mat::from_fn(rows, columns, element)
}

/// Real numbers as one row.
fn row<T: Scalar>(values: &[f64]) -> Mat<T> {
    matrix(1, values.len(), &|_, column| T::of(values[column]))
}

/// An element of the Hermitian matrix that a `lower` triangle stands for.
fn hermitian<T: Scalar>(lower: impl Fn(usize, usize) -> T, i: usize, j: usize) -> T {
    match i.cmp(&j) {
        Ordering::Less => lower(j, i).conj(),
        Ordering::Equal => T::of(lower(i, j).real()),
        Ordering::Greater => lower(i, j),
    }
}
