//! The eigenvectors of a tridiagonal matrix and the singular vectors of a bidiagonal one, by divide and conquer.
//!
//! Each half is solved by itself. In the basis of their vectors, the whole is a diagonal and one more vector, whose
//! [roots](crate::secular) and products are shared among the threads. faer does the same on one.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, Mat, MatMut, MatRef, Par, linalg::matmul::matmul};

use crate::secular::{Root, Secular};
use crate::sharing::{Threads, each, filled, in_chunks};
use crate::{MatrixFault, Scalar, matrix, orthogonal};

/// faer solves a matrix of up to this many rows.
const LEAF: usize = 24;
/// A thread takes this many roots at a time.
const ROOTS: usize = 64;

type Outcome = Result<(), MatrixFault>;

/// Leaves the eigenvalues in `diagonal`, in no order, and their vectors in `q`, which is zeros.
pub fn tridiagonal<T: Scalar>(
    threads: Threads<'_>,
    diagonal: &mut [f64],
    beside: &[f64],
    mut q: MatMut<'_, T>,
) -> Outcome {
    let (len, half) = (diagonal.len(), diagonal.len() / 2);
    if len <= LEAF {
        let found = orthogonal::eigh_alone(banded(diagonal, beside).transpose().to_owned(), true)?;
        diagonal.copy_from_slice(&found.0);
        narrow(found.1.as_ref(), q);
        return Ok(());
    }
    let link = beside[half - 1];
    diagonal[half - 1..=half].iter_mut().for_each(|own| *own -= link.abs());
    let ((first, second), (top, _, _, bottom)) =
        (diagonal.split_at_mut(half), q.rb_mut().split_at_mut(half, half));
    let halves = vec![(first, &beside[..half - 1], top), (second, &beside[half..], bottom)];
    each(threads, halves, &|(diagonal, beside, q)| tridiagonal(threads, diagonal, beside, q))?;

    let root = link.abs().sqrt();
    let z = |at: usize| {
        if at < half { q[(half - 1, at)].real() * root } else { q[(half, at)].real() * root.copysign(link) }
    };
    let z = Vec::from_iter((0..len).map(z));
    join(threads, diagonal, z, None, vec![Basis::new(q, half)])
}

/// Likewise for the singular values, and the vectors `u` and `v`. If `above` is as long as `diagonal`, the matrix has one more
/// column, and the last of `v` is what it sends to 0.
pub fn bidiagonal<T: Scalar>(
    threads: Threads<'_>,
    diagonal: &mut [f64],
    above: &[f64],
    [mut u, mut v]: [MatMut<'_, T>; 2],
) -> Outcome {
    let (len, half) = (diagonal.len(), diagonal.len() / 2);
    if len <= LEAF {
        let found = orthogonal::Svd::alone(banded(diagonal, above), true)?;
        diagonal.copy_from_slice(&found.values);
        narrow(found.u.as_ref(), u);
        narrow(found.v.as_ref(), v);
        return Ok(());
    }
    // The middle row is in neither half.
    let links = [std::mem::take(&mut diagonal[half]), above[half]];
    let (first, second) = diagonal.split_at_mut(half + 1);
    let [(u_top, _, _, u_bottom), (v_top, _, _, v_bottom)] =
        [u.rb_mut(), v.rb_mut()].map(|own| own.split_at_mut(half + 1, half + 1));
    let halves = vec![
        (&mut first[..half], &above[..half], [u_top.get_mut(..half, ..half), v_top]),
        (second, &above[half + 1..], [u_bottom, v_bottom]),
    ];
    each(threads, halves, &|(diagonal, above, vectors)| bidiagonal(threads, diagonal, above, vectors))?;

    u[(half, half)] = T::of(1.0);
    let z = |at: usize| v[(half + usize::from(at > half), at)].real() * links[usize::from(at > half)];
    let (mut z, mut right) = (Vec::from_iter((0..v.ncols()).map(z)), Basis::new(v, half + 1));
    if z.len() > len {
        let turn = gather(&mut z, [half, len]);
        right.rotate([half, len], turn);
        z.pop();
    }
    join(threads, diagonal, z, Some(half), vec![right, Basis::new(u, half + 1)])
}

/// With `above` on the next diagonal.
fn banded(diagonal: &[f64], above: &[f64]) -> Mat<f64> {
    let element = |i: usize, j: usize| {
        if i == j {
            diagonal[i]
        } else if i + 1 == j {
            above[i]
        } else {
            0.0
        }
    };
    matrix(diagonal.len(), above.len() + 1, &element)
}

fn narrow<T: Scalar>(from: MatRef<'_, f64>, mut to: MatMut<'_, T>) {
    crate::by_tiles(from.shape(), |i, j| to[(i, j)] = T::of(from[(i, j)]));
}

/// Moves the second of two elements into the first, by a rotation, whose cosine and sine it gives.
fn gather(z: &mut [f64], [kept, emptied]: [usize; 2]) -> [f64; 2] {
    let length = z[kept].hypot(z[emptied]);
    let turn = if length < f64::MIN_POSITIVE { [1.0, 0.0] } else { [z[kept] / length, z[emptied] / length] };
    (z[kept], z[emptied]) = (length, 0.0);
    turn
}

/// The vectors of both halves, as columns.
struct Basis<'a, T> {
    vectors: MatMut<'a, T>,
    half: usize,
    /// Whether each has anything but zeros in the top rows, and in the bottom ones.
    reach: Vec<[bool; 2]>,
}

impl<'a, T: Scalar> Basis<'a, T> {
    fn new(vectors: MatMut<'a, T>, half: usize) -> Self {
        Self { reach: (0..vectors.ncols()).map(|at| [at < half, at >= half]).collect(), vectors, half }
    }

    fn rotate(&mut self, [first, second]: [usize; 2], turn: [f64; 2]) {
        let ([cosine, sine], (a, b)) = (turn.map(T::of), self.vectors.rb_mut().two_cols_mut(first, second));
        a.iter_mut()
            .zip(b.iter_mut())
            .for_each(|(a, b)| (*a, *b) = (*a * cosine + *b * sine, *b * cosine - *a * sine));
        let both = [0, 1].map(|side| self.reach[first][side] || self.reach[second][side]);
        (self.reach[first], self.reach[second]) = (both, both);
    }

    /// Replaces the `kept` columns by their sums with the weights that `combination` gives for each, scaled to a length of 1.
    fn combine(
        &mut self,
        threads: Threads<'_>,
        kept: &[usize],
        combination: &(dyn Fn(usize) -> Vec<f64> + Sync),
    ) -> Outcome {
        let [top, bottom] = [(0, 0..self.half), (1, self.half..self.vectors.nrows())].map(|(side, rows)| {
            let terms = Vec::from_iter((0..kept.len()).filter(|&term| self.reach[kept[term]][side]));
            let (columns, vectors) =
                (Vec::from_iter(terms.iter().map(|&term| kept[term])), self.vectors.rb());
            let old =
                filled(threads, (rows.len(), terms.len()), |i, j| vectors[(rows.start + i, columns[j])]);
            old.map(|old| (rows, terms, old))
        });
        let sides = [top?, bottom?];
        let mut all = Vec::from_iter(self.vectors.rb_mut().col_iter_mut().map(Some));
        let mut columns = Vec::from_iter(kept.iter().filter_map(|&at| all[at].take()));
        in_chunks(threads, &mut columns, ROOTS, &|first, columns: &mut [ColMut<'_, T>]| {
            let mut weights = sides.each_ref().map(|(_, terms, _)| Mat::zeros(terms.len(), columns.len()));
            for number in 0..columns.len() {
                let own = combination(first + number);
                let scale = own.iter().map(|x| x * x).sum::<f64>().sqrt().recip();
                for (weights, (_, terms, _)) in weights.iter_mut().zip(&sides) {
                    let column = weights.col_as_slice_mut(number).iter_mut();
                    column.zip(terms).for_each(|(weight, &term)| *weight = T::of(own[term] * scale));
                }
            }
            for (weights, (rows, _, old)) in weights.iter().zip(&sides) {
                let mut new = Mat::zeros(rows.len(), columns.len());
                matmul(new.as_mut(), Accum::Replace, old.as_ref(), weights.as_ref(), T::of(1.0), Par::Seq);
                let pairs = columns.iter_mut().zip(new.col_iter());
                pairs.for_each(|(column, new)| column.rb_mut().get_mut(rows.clone()).copy_from(new));
            }
        })
    }
}

/// Diagonalises `diag(values) + z × zᵀ`; or if there is a `row`, `diag(values)` with `z` in that row, whose own value is 0.
/// The `bases` are the right vectors, and then any left ones.
fn join<T: Scalar>(
    threads: Threads<'_>,
    values: &mut [f64],
    mut z: Vec<f64>,
    row: Option<usize>,
    mut bases: Vec<Basis<'_, T>>,
) -> Outcome {
    let length = z.iter().fold(0.0, |length: f64, own| length.hypot(*own));
    let reach = if row.is_some() { 1.0 } else { length };
    let scale = values.iter().fold(length * reach, |most, own| most.max(own.abs()));
    // The matrix's largest element is near 1.
    if scale < T::EPSILON * T::EPSILON {
        return Ok(());
    }
    // A column stays as it is if its `z` is this small, or can be made 0 by a rotation with one whose value is this close.
    let tolerance = 2.0 * T::EPSILON * scale;
    let mut order =
        Vec::from_iter((0..values.len()).filter(|&at| Some(at) != row && z[at].abs() * reach > tolerance));
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut kept = Vec::from_iter(row);
    if let Some(row) = row {
        z[row] = z[row].abs().max(tolerance).copysign(z[row]);
        order.iter().for_each(|&at| values[at] = values[at].max(tolerance));
    }
    for at in order {
        match kept.last().filter(|&&last| Some(last) != row && values[at] - values[last] <= tolerance) {
            Some(&last) => {
                let turn = gather(&mut z, [last, at]);
                bases.iter_mut().for_each(|basis| basis.rotate([last, at], turn));
            }
            None => kept.push(at),
        }
    }

    if kept.is_empty() {
        return Ok(());
    }
    let of_kept = |all: &[f64], unit: f64| kept.iter().map(|&at| all[at] / unit).collect();
    let z = of_kept(&z, if row.is_some() { scale } else { scale.sqrt() });
    let secular = Secular { diagonal: of_kept(values, scale), z, is_squared: row.is_some() };
    let (mut roots, mut fitted) = (vec![Root::default(); kept.len()], vec![0.0; kept.len()]);
    in_chunks(threads, &mut roots, ROOTS / 2, &|first, own| {
        own.iter_mut().zip(first..).for_each(|(root, number)| *root = secular.root(number));
    })?;
    in_chunks(threads, &mut fitted, ROOTS, &|first, own| {
        own.iter_mut().zip(first..).for_each(|(z, at)| *z = secular.fitted_z(&roots, at));
    })?;
    kept.iter().zip(&roots).for_each(|(&at, &root)| values[at] = secular.value(root) * scale);
    bases.iter_mut().zip([false, true]).try_for_each(|(basis, is_left)| {
        basis.combine(threads, &kept, &|number| {
            let mut weights = secular.vector(roots[number], &fitted);
            if is_left {
                weights.iter_mut().zip(&secular.diagonal).for_each(|(weight, value)| *weight *= value);
                weights[0] = -1.0;
            }
            weights
        })
    })
}
