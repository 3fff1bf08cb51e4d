//! Householder reflections, and the QR factorisation by them, with blocks of columns shared among threads.
//!
//! A reflection is `I - τ v vᴴ`, as in LAPACK. Its `v` starts with a 1, and the rest of it is kept where it has made zeros.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use num_complex::Complex64;

use crate::sharing::{Threads, each_block, in_chunks};
use crate::{MatrixFault, Scalar, panels};

/// The reflections that are applied together, and the columns that a thread applies them to.
const WIDTH: usize = 64;

/// Finds the reflection whose adjoint leaves only a real first element of the column `x`. Puts that element and the rest of `v` in
/// `x`, and gives `τ`.
pub fn reflect<T: Scalar>(x: MatMut<'_, T>) -> T {
    let (mut head, tail) = x.col_mut(0).split_at_row_mut(1);
    let (first, rest): (T, f64) = (head[0], tail.rb().norm_l2().into());
    let length = first.magnitude().hypot(rest);
    if length < T::LEAST_NORMAL || (rest == 0.0 && first.imaginary() == 0.0) {
        head[0] = T::of(first.real());
        return T::of(0.0);
    }
    let left = -length.copysign(first.real());
    let tau = 1.0 - Complex64::new(first.real(), first.imaginary()) / left;
    let factor = T::of_complex(-tau.inv() / left);
    tail.iter_mut().for_each(|own| *own *= factor);
    head[0] = T::of(left);
    T::of_complex(tau)
}

/// The product of a few reflections, as `I - v × t × vᴴ`.
struct Block<T> {
    v: Mat<T>,
    t: Mat<T>,
}

impl<T: Scalar> Block<T> {
    /// Of those that are below the diagonal of `stored`.
    fn new(stored: MatRef<'_, T>, taus: &[T]) -> Self {
        let (count, mut v) = (taus.len(), stored.subcols(0, taus.len()).to_owned());
        for at in 0..count {
            v.col_as_slice_mut(at)[..at].fill(T::of(0.0));
            v[(at, at)] = T::of(1.0);
        }
        let (mut overlaps, mut t) = (Mat::zeros(count, count), Mat::zeros(count, count));
        matmul(overlaps.as_mut(), Accum::Replace, v.adjoint(), v.as_ref(), T::of(1.0), Par::Seq);
        for (at, &tau) in taus.iter().enumerate() {
            let (earlier, own) = t.get_mut(..at, ..at + 1).split_at_col_mut(at);
            matmul(own, Accum::Replace, earlier.rb(), overlaps.get(..at, at..at + 1), -tau, Par::Seq);
            t[(at, at)] = tau;
        }
        Self { v, t }
    }

    /// Multiplies `c` by it from the left, or by its adjoint.
    fn apply(&self, c: MatMut<'_, T>, is_adjoint: bool) {
        let ([mut along, mut moved], one) =
            ([(); 2].map(|()| Mat::zeros(self.t.nrows(), c.ncols())), T::of(1.0));
        matmul(along.as_mut(), Accum::Replace, self.v.adjoint(), c.rb(), one, Par::Seq);
        match is_adjoint {
            true => matmul(moved.as_mut(), Accum::Replace, self.t.adjoint(), along.as_ref(), one, Par::Seq),
            false => matmul(moved.as_mut(), Accum::Replace, self.t.as_ref(), along.as_ref(), one, Par::Seq),
        }
        matmul(c, Accum::Add, self.v.as_ref(), moved.as_ref(), -one, Par::Seq);
    }
}

/// The product of many.
pub struct Reflections<T>(Vec<Block<T>>);

impl<T: Scalar> Reflections<T> {
    /// Of those that are below the diagonal of `stored`.
    pub fn new(threads: Threads<'_>, stored: MatRef<'_, T>, taus: &[T]) -> Result<Self, MatrixFault> {
        let mut blocks = Vec::from_iter(taus.chunks(WIDTH).map(|taus| (taus, None)));
        in_chunks(threads, &mut blocks, 1, &|at, own| {
            for (taus, block) in own {
                *block = Some(Block::new(stored.get(at * WIDTH.., at * WIDTH..), taus));
            }
        })?;
        Ok(Self(blocks.into_iter().filter_map(|(_, block)| block).collect()))
    }

    /// Leaves the triangular factor of `a` in its upper triangle, and gives the other.
    pub fn of_qr(threads: Threads<'_>, a: MatMut<'_, T>) -> Self {
        let factor = |mut block: MatMut<'_, T>| {
            let taus = triangulate(block.rb_mut());
            Block::new(block.rb(), &taus)
        };
        let update = |_: MatRef<'_, T>, done: &Block<T>, block: MatMut<'_, T>| done.apply(block, true);
        Self(panels::sweep(threads, (a, WIDTH), &factor, &update))
    }

    /// Multiplies `c` by it from the left.
    pub fn apply(&self, threads: Threads<'_>, c: MatMut<'_, T>) {
        each_block(threads, (c, WIDTH), &|_, mut columns| {
            for (at, block) in self.0.iter().enumerate().rev() {
                let own = columns.rb_mut().subrows_mut(at * WIDTH, block.v.nrows());
                // Much of an identity is still zeros.
                if own.rb().col_iter().rev().any(|column| column.iter().any(|&x| x != T::of(0.0))) {
                    block.apply(own, false);
                }
            }
        });
    }
}

/// The QR factorisation of a few columns, by halves. Gives each `τ`.
fn triangulate<T: Scalar>(a: MatMut<'_, T>) -> Vec<T> {
    if a.ncols() == 1 {
        return vec![reflect(a)];
    }
    let half = a.nrows().min(a.ncols() / 2);
    let (mut left, mut right) = a.split_at_col_mut(half);
    let mut taus = triangulate(left.rb_mut());
    Block::new(left.rb(), &taus).apply(right.rb_mut(), true);
    if right.nrows() > half {
        taus.extend(triangulate(right.get_mut(half.., ..)));
    }
    taus
}
