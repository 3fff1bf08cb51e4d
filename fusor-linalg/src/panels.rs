//! LU and Cholesky factorisations, a block of columns at a time, [shared](crate::sharing) among threads.

use std::sync::Mutex;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use crate::sharing::{Threads, each, each_block, filled};
use crate::{MatrixFault, Scalar};

/// The columns of a block: enough for a product to run near its best speed.
pub const WIDTH: usize = 128;

/// One thread factors each block while the others wait for it, unless there is much to update. So a smaller matrix has narrower ones.
fn width_for(columns: usize) -> usize {
    if (WIDTH..=4096).contains(&columns) { WIDTH / 2 } else { WIDTH }
}

/// Takes a finished block's effect off a later one. Both start at the finished one's diagonal.
type Update<'a, T, F> = &'a (dyn Fn(MatRef<'_, T>, &F, MatMut<'_, T>) + Sync);

/// Factors each block from its diagonal down, and updates those after it. The thread that updates the next block factors it
/// too, while the others go on. Gives what `factor` found for each.
pub fn sweep<T: Scalar, F: Send + Sync>(
    threads: Threads<'_>,
    (mut a, width): (MatMut<'_, T>, usize),
    factor: &(dyn Fn(MatMut<'_, T>) -> F + Sync),
    update: Update<'_, T, F>,
) -> Vec<F> {
    let ((rows, columns), first_width) = (a.shape(), a.ncols().min(width));
    let mut found = vec![factor(a.rb_mut().subcols_mut(0, first_width))];
    for (number, start) in (0..rows).step_by(width).take_while(|start| start + width < columns).enumerate() {
        let (done, later) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
        let (done, Some(own), next) = (done.rb(), found.get(number), Mutex::new(None)) else { break };
        each_block(threads, (later, width), &|offset, mut block| {
            update(done, own, block.rb_mut());
            if offset == 0 && block.nrows() > width {
                *next.lock().expect("one thread has it") = Some(factor(block.get_mut(width.., ..)));
            }
        });
        found.extend(next.into_inner().expect("one thread had it"));
    }
    found
}

/// The rows that a block's factorisation has moved, each with where it came from, and how many exchanges that took.
struct Moves(Vec<(usize, usize)>, usize);

impl Moves {
    fn apply<T: Scalar>(&self, block: MatMut<'_, T>) {
        let mut moving = Vec::with_capacity(self.0.len());
        for mut column in block.col_iter_mut() {
            moving.extend(self.0.iter().map(|&(_, from)| column[from]));
            self.0.iter().zip(moving.drain(..)).for_each(|(&(to, _), element)| column[to] = element);
        }
    }
}

/// Leaves both factors in `a`. Gives each row's place in the matrix, and the number of exchanges.
pub fn lu<T: Scalar>(threads: Threads<'_>, mut a: MatMut<'_, T>) -> (Vec<usize>, usize) {
    let width = width_for(a.ncols());
    let factor = |block: MatMut<'_, T>| {
        let (rows, columns) = block.shape();
        let (mut order, mut inverse) = (vec![0; rows], vec![0; rows]);
        let mut scratch =
            MemBuffer::new(lu_in_place_scratch::<usize, T>(rows, columns, Par::Seq, Default::default()));
        let (info, _) = lu_in_place(
            block,
            &mut order,
            &mut inverse,
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        );
        Moves(
            order.into_iter().enumerate().filter(|(to, from)| to != from).collect(),
            info.transposition_count,
        )
    };
    let update = |done: MatRef<'_, T>, moves: &Moves, mut block: MatMut<'_, T>| {
        moves.apply(block.rb_mut());
        let height = done.nrows().min(width);
        let ((diagonal, below), (mut top, rest)) =
            (done.subcols(0, height).split_at_row(height), block.split_at_row_mut(height));
        solve_unit_lower_triangular_in_place(diagonal, top.rb_mut(), Par::Seq);
        matmul(rest, Accum::Add, below, top.rb(), T::of(-1.0), Par::Seq);
    };
    let all = sweep(threads, (a.rb_mut(), width), &factor, &update);
    let mut order = Vec::from_iter(0..a.nrows());
    for (start, moves) in (0..).step_by(width).zip(&all) {
        let moved = Vec::from_iter(moves.0.iter().map(|&(to, from)| (start + to, order[start + from])));
        moved.into_iter().for_each(|(to, row)| order[to] = row);
    }
    // Each block of the lower factor follows the exchanges that came after it.
    each_block(threads, (a, width), &|first, mut block| {
        let later = (0..).step_by(width).zip(&all).skip(first / width + 1);
        later.for_each(|(start, moves)| moves.apply(block.rb_mut().get_mut(start.., ..)));
    });
    (order, all.iter().map(|moves| moves.1).sum())
}

/// Leaves the factor in the lower triangle of a row-major matrix.
///
/// Each step finishes one block of columns, from all those before it. Threads share it by rows, and each keeps its own diagonal block up to date.
pub fn cholesky<T: Scalar>(threads: Threads<'_>, mut a: MatMut<'_, T>) -> Result<(), MatrixFault> {
    let factor = |diagonal: MatMut<'_, T>| {
        let mut scratch =
            MemBuffer::new(cholesky_in_place_scratch::<T>(diagonal.nrows(), Par::Seq, Default::default()));
        cholesky_in_place(
            diagonal,
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .map(drop)
        .map_err(|_| MatrixFault::NotPositiveDefinite)
    };
    let (size, width, minus_one) = (a.nrows(), width_for(a.ncols()).min(a.ncols()), T::of(-1.0));
    factor(a.rb_mut().get_mut(..width, ..width))?;
    for end in (width..size).step_by(width.max(1)) {
        let (start, (done, mut below)) = (end - width, a.rb_mut().split_at_row_mut(end));
        // Every thread multiplies by these rows, so they are turned once to the layout that suits faer.
        let (done, mut bands) = (done.rb().get(start.., ..end), Vec::new());
        let earlier = filled(threads, (width, start), |i, j| done[(i, j)].conj())?;
        for first in (0..size - end).step_by(width) {
            let (band, rest) = below.split_at_row_mut(width.min(size - end - first));
            bands.push((first, band));
            below = rest;
        }
        each(threads, bands, &|(first, band)| {
            let (height, (left, rest)) = (band.nrows(), band.split_at_col_mut(start));
            let (mut own, later) = rest.split_at_col_mut(width);
            matmul(
                own.rb_mut().transpose_mut(),
                Accum::Add,
                earlier.as_ref(),
                left.rb().transpose(),
                minus_one,
                Par::Seq,
            );
            solve_lower_triangular_in_place(
                done.get(.., start..).conjugate(),
                own.rb_mut().transpose_mut(),
                Par::Seq,
            );
            let mut diagonal = later.subcols_mut(first, height);
            matmul(diagonal.rb_mut(), Accum::Add, own.rb(), own.rb().adjoint(), minus_one, Par::Seq);
            if first == 0 { factor(diagonal) } else { Ok(()) }
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;

    #[test]
    fn the_order_of_the_blocks_changes_no_bit() {
        let size = 2 * WIDTH + 9;
        let element = |i: usize, j: usize| ((i * j) as f64).sin() + if i == j { size as f64 } else { 0.0 };
        let factors = |threads: Threads<'_>| {
            let (mut general, mut positive) = (
                Mat::from_fn(size, size, |i, j| element(size - 1 - i, j)),
                Mat::from_fn(size, size, element),
            );
            (lu(threads, general.as_mut()), cholesky(threads, positive.as_mut()), general, positive)
        };
        let forwards = factors(&|count, work| (0..count).for_each(work));
        assert_eq!((forwards.0.0[0], forwards.1), (size - 1, Ok(())));
        assert!(forwards == factors(&|count, work| (0..count).rev().for_each(work)));
    }
}
