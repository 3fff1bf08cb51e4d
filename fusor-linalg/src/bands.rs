//! Reflections from both sides, which make a Hermitian matrix tridiagonal and any other bidiagonal.
//!
//! Each step needs the rest of the matrix times a vector, which the threads share by columns. Their changes to the rest are
//! put off, and made together as one product.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::Scalar;
use crate::reflections::reflect;
use crate::sharing::{Threads, each_block};

/// The changes that are made together.
const DEPTH: usize = 32;
/// A thread takes whole columns, with at least this many elements, and there are at most so many such blocks.
const LEAST_BLOCK: usize = 1 << 14;
const MOST_BLOCKS: usize = 32;

/// A real matrix of two diagonals, and the `τ`s of the reflections that led to it.
pub struct Band<T> {
    pub diagonal: Vec<f64>,
    pub beside: Vec<f64>,
    pub left: Vec<T>,
    pub right: Vec<T>,
}

/// The matrix `a - left × rightᴴ`, from a corner on.
struct Rest<'a, T> {
    threads: Threads<'a>,
    a: MatMut<'a, T>,
    left: Mat<T>,
    right: Mat<T>,
    changes: usize,
}

impl<'a, T: Scalar> Rest<'a, T> {
    fn new(threads: Threads<'a>, a: MatMut<'a, T>) -> Self {
        Self {
            threads,
            left: Mat::zeros(a.nrows(), DEPTH),
            right: Mat::zeros(a.ncols(), DEPTH),
            a,
            changes: 0,
        }
    }

    fn parts(&self, [top, first]: [usize; 2]) -> [MatRef<'_, T>; 3] {
        let changes = ..self.changes;
        [self.a.rb().get(top.., first..), self.left.get(top.., changes), self.right.get(first.., changes)]
    }

    fn block_width(a: MatRef<'_, T>) -> usize {
        a.ncols().div_ceil(MOST_BLOCKS).max(LEAST_BLOCK.div_ceil(a.nrows().max(1))).next_multiple_of(8)
    }

    fn first_column(&self, corner: [usize; 2]) -> Mat<T> {
        let [a, left, right] = self.parts(corner);
        let mut column = a.subcols(0, 1).to_owned();
        matmul(column.as_mut(), Accum::Add, left, right.subrows(0, 1).adjoint(), T::of(-1.0), Par::Seq);
        column
    }

    fn first_row_adjoint(&self, corner: [usize; 2]) -> Mat<T> {
        let [a, left, right] = self.parts(corner);
        let mut column = crate::matrix(a.ncols(), 1, &|at, _| a[(0, at)].conj());
        matmul(column.as_mut(), Accum::Add, right, left.subrows(0, 1).adjoint(), T::of(-1.0), Par::Seq);
        column
    }

    /// Takes `factor × outer × innerᴴ × x` from `product`.
    fn take_changes(product: MatMut<'_, T>, [outer, inner, x]: [MatRef<'_, T>; 3], factor: T) {
        let mut along = Mat::zeros(inner.ncols(), 1);
        matmul(along.as_mut(), Accum::Replace, inner.adjoint(), x, factor, Par::Seq);
        matmul(product, Accum::Add, outer, along.as_ref(), T::of(-1.0), Par::Seq);
    }

    fn adjoint_times(&self, corner: [usize; 2], x: MatRef<'_, T>, factor: T) -> Mat<T> {
        let [a, left, right] = self.parts(corner);
        let mut product = Mat::zeros(a.ncols(), 1);
        each_block(self.threads, (product.as_mut().transpose_mut(), Self::block_width(a)), &|first, own| {
            let columns = a.subcols(first, own.ncols());
            matmul(own.transpose_mut(), Accum::Replace, columns.adjoint(), x, factor, Par::Seq);
        });
        Self::take_changes(product.as_mut(), [right, left, x], factor);
        product
    }

    /// Each block of columns has a sum of its own, so that it stays in one thread's cache.
    fn times(&self, corner: [usize; 2], x: MatRef<'_, T>, factor: T) -> Mat<T> {
        let ([a, left, right], one) = (self.parts(corner), T::of(1.0));
        let width = Self::block_width(a);
        let (mut sums, mut product) =
            (Mat::zeros(a.nrows(), a.ncols().div_ceil(width)), Mat::zeros(a.nrows(), 1));
        each_block(self.threads, (sums.as_mut(), 1), &|block, sum| {
            let own = block * width..a.ncols().min((block + 1) * width);
            matmul(sum, Accum::Replace, a.get(.., own.clone()), x.get(own, ..), factor, Par::Seq);
        });
        let ones = crate::matrix(sums.ncols(), 1, &|_, _| one);
        matmul(product.as_mut(), Accum::Replace, sums.as_ref(), ones.as_ref(), one, Par::Seq);
        Self::take_changes(product.as_mut(), [left, right, x], factor);
        product
    }

    /// Takes `x × yᴴ` from what is left at this corner.
    fn subtract(&mut self, [top, first]: [usize; 2], x: MatRef<'_, T>, y: MatRef<'_, T>) {
        for (all, own, start) in [(&mut self.left, x, top), (&mut self.right, y, first)] {
            all.get_mut(start.., self.changes..self.changes + 1).copy_from(own);
        }
        self.changes += 1;
        if self.changes == DEPTH {
            let (a, left, right) = (self.a.rb_mut().get_mut(top.., first..), &self.left, &self.right);
            let width = Self::block_width(a.rb()).max(DEPTH);
            each_block(self.threads, (a, width), &|at, own| {
                let across = right.subrows(first + at, own.ncols()).adjoint();
                matmul(own, Accum::Add, left.get(top.., ..), across, T::of(-1.0), Par::Seq);
            });
            self.changes = 0;
        }
    }
}

/// Makes the reflection of the column `x`, and leaves its whole vector there and in `stored`. Gives `τ`, and what is left of the column.
fn reflection<T: Scalar>(mut x: MatMut<'_, T>, mut stored: MatMut<'_, T>) -> (T, f64) {
    let tau = reflect(x.rb_mut());
    let left = std::mem::replace(&mut x[(0, 0)], T::of(1.0)).real();
    stored.copy_from(x.rb());
    (tau, left)
}

/// Of a whole Hermitian matrix. The reflections are left in it, from the second row on.
pub fn tridiagonal<T: Scalar>(threads: Threads<'_>, mut a: MatMut<'_, T>) -> Band<T> {
    let (len, mut rest) = (a.nrows(), Rest::new(threads, a.rb_mut()));
    let mut band = Band { diagonal: Vec::new(), beside: Vec::new(), left: Vec::new(), right: Vec::new() };
    for at in 0..len {
        let (mut column, corner) = (rest.first_column([at, at]), [at + 1; 2]);
        band.diagonal.push(column[(0, 0)].real());
        if at + 1 == len {
            break;
        }
        let (tau, beside) =
            reflection(column.get_mut(1.., ..), rest.a.rb_mut().get_mut(at + 1.., at..at + 1));
        band.beside.push(beside);
        band.left.push(tau);
        let (v, mut overlap) = (column.get(1.., ..), Mat::zeros(1, 1));
        let mut w = rest.adjoint_times(corner, v, tau);
        matmul(overlap.as_mut(), Accum::Replace, w.adjoint(), v, tau.scaled(0.5), Par::Seq);
        matmul(w.as_mut(), Accum::Add, v, overlap.as_ref(), T::of(-1.0), Par::Seq);
        rest.subtract(corner, v, w.as_ref());
        rest.subtract(corner, w.as_ref(), v);
    }
    band
}

/// Of a matrix that is not wide. The left reflections are left in its columns, and the right ones in its rows, from the second column on.
pub fn bidiagonal<T: Scalar>(threads: Threads<'_>, mut a: MatMut<'_, T>) -> Band<T> {
    let (len, mut rest) = (a.ncols(), Rest::new(threads, a.rb_mut()));
    let mut band = Band { diagonal: Vec::new(), beside: Vec::new(), left: Vec::new(), right: Vec::new() };
    for at in 0..len {
        let mut v = rest.first_column([at, at]);
        let (tau, diagonal) = reflection(v.as_mut(), rest.a.rb_mut().get_mut(at.., at..at + 1));
        band.diagonal.push(diagonal);
        band.left.push(tau);
        if at + 1 == len {
            break;
        }
        let y = rest.adjoint_times([at, at + 1], v.as_ref(), tau);
        rest.subtract([at, at + 1], v.as_ref(), y.as_ref());

        let mut u = rest.first_row_adjoint([at, at + 1]);
        let (tau, beside) =
            reflection(u.as_mut(), rest.a.rb_mut().get_mut(at..at + 1, at + 1..).transpose_mut());
        band.beside.push(beside);
        band.right.push(tau);
        let x = rest.times([at + 1; 2], u.as_ref(), tau);
        rest.subtract([at + 1; 2], x.as_ref(), u.as_ref());
    }
    band
}
