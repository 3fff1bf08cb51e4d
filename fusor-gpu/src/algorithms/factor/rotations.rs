//! Eigenvalues and singular values of a team's matrix, by Jacobi's rotations.
//!
//! A rotation clears one element, or makes two columns orthogonal. A *round* pairs all the columns off, as a tournament
//! does, so that its rotations do not meet. In a *sweep* of rounds, each column meets every other.

use super::team::Team;
use super::{doubt_unless, epsilon, is_ordinary};
use crate::kernel::Val;

/// They converge quadratically, so about eight are usual.
const MOST_SWEEPS: usize = 24;

/// The cosine and sine that clear `off` between two elements of the diagonal that differ by `gap`, if it `is_needed`.
fn rotation<'k>(off: Val<'k>, gap: Val<'k>, is_needed: Val<'k>) -> [Val<'k>; 2] {
    let k = off.builder();
    let turn = || {
        let ratio = gap / (off + off);
        let size = off.like(1) / (ratio.abs() + ratio.mul_add(ratio, 1).sqrt());
        let tangent = ratio.lt(0).select(-size, size);
        let cosine = off.like(1).quotient(tangent.mul_add(tangent, 1).sqrt());
        [cosine, cosine * tangent][..].into()
    };
    let both = k.either(is_needed, &[off.like(1), off.like(0)], turn, Default::default);
    [both[0], both[1]]
}

/// The pair of this number in a round of so many columns. With an odd `count`, the pair with the column that sits out is left out.
fn pair<'k>(count: usize, round: Val<'k>, number: Val<'k>) -> [Val<'k>; 2] {
    let (rounds, number) = (rounds(count), number + count % 2);
    [(round + number) % rounds, number.eq(0).select(number.like(rounds), (round + rounds - number) % rounds)]
}

fn rounds(count: usize) -> usize {
    count.next_multiple_of(2) - 1
}

impl<'k> Team<'k> {
    /// Rotates the elements at two places.
    fn turn(self, [a, b]: [[Val<'k>; 2]; 2], [cosine, sine]: [Val<'k>; 2]) {
        let (x, y) = (self.get(a[0], a[1]), self.get(b[0], b[1]));
        self.set(a[0], a[1], cosine.mul_add(x, -sine * y));
        self.set(b[0], b[1], cosine.mul_add(y, sine * x));
    }

    /// The size of the greatest element of a block, which must be 0 or ordinary.
    fn greatest(self, [rows, columns]: [usize; 2], first_column: usize) -> Val<'k> {
        let found = self.fold(0, rows, self.number(0.0), |most, row| {
            self.fold(first_column, first_column + columns, most, |most, column| {
                most.max(self.get(row, column).abs())
            })
        });
        doubt_unless(self.draft, is_ordinary(found * found) | found.eq(0));
        found
    }

    /// Writes in the table's `row`, for each place in ascending order, the number of the `key` that goes there.
    fn sort(self, count: usize, row: usize, key: impl Fn(Val<'k>) -> Val<'k>) {
        let ty = self.number(0.0).ty();
        // A NaN, which is doubted, could leave a place unwritten.
        self.each(0, count, |own| self.set(row, own, self.number(0.0)));
        self.each(0, count, |own| {
            let mine = key(own);
            let place = self.fold(0, count, own.like(0), |place, other| {
                place + (key(other).lt(mine) | (key(other).eq(mine) & other.lt(own))).cast(own.ty())
            });
            self.set(row, place, own.cast(ty));
        });
    }

    /// Leaves the eigenvalues on the diagonal, the vectors beside the matrix, and their order in the row below.
    pub fn eigh(self, side: usize) {
        let least = self.greatest([side; 2], 0) * (epsilon(self.number(0.0).ty()) / 2.0);
        self.set_identity(side, side);
        let stored = |number: Val<'k>| [0, 1].map(|part| self.get(side, number * 2 + part));
        self.until_settled(MOST_SWEEPS, |note| {
            self.serial(0, rounds(side), |round| {
                self.each(0, side / 2, |number| {
                    let [p, q] = pair(side, round, number);
                    let off = self.get(p, q);
                    note(off.abs().gt(least));
                    let turn = rotation(off, self.get(q, q) - self.get(p, p), off.abs().gt(least));
                    (0..2).for_each(|part| self.set(side, number * 2 + part, turn[part]));
                });
                self.each(0, side, |row| {
                    self.serial(0, side / 2, |number| {
                        let (columns, turn) = (pair(side, round, number), stored(number));
                        [0, side]
                            .into_iter()
                            .for_each(|first| self.turn(columns.map(|own| [row, own + first]), turn));
                    })
                });
                self.each(0, side, |column| {
                    self.serial(0, side / 2, |number| {
                        self.turn(pair(side, round, number).map(|own| [own, column]), stored(number))
                    })
                });
            })
        });
        self.sort(side, side, |at| self.get(at, at));
    }

    /// Of a tall matrix that starts at the column `columns`. It leaves a triangle with the signed singular values, then `Uᵀ`, then
    /// `V`. The two rows below have the order of `V`'s columns, and the values in that first order.
    pub fn svd(self, [rows, columns]: [usize; 2], has_vectors: bool) {
        let (precision, right) = (epsilon(self.number(0.0).ty()), columns + rows);
        let noise = self.greatest([rows, columns], columns) * (precision / 16.0);
        self.set_identity(right, columns);
        let dot = |a: Val<'k>, b: Val<'k>| {
            self.fold(0, rows, self.number(0.0), |sum, row| {
                self.get(row, a + columns).mul_add(self.get(row, b + columns), sum)
            })
        };
        self.until_settled(MOST_SWEEPS, |note| {
            self.serial(0, rounds(columns), |round| {
                self.each(0, columns / 2, |number| {
                    let both @ [p, q] = pair(columns, round, number);
                    let (first, second, off) = (dot(p, p), dot(q, q), dot(p, q));
                    let is_needed =
                        off.abs().gt(first.sqrt() * second.sqrt() * (precision * (rows as f64).sqrt()))
                            & first.min(second).gt(noise * noise);
                    note(is_needed);
                    let turn = rotation(off, second - first, is_needed);
                    for (start, len) in [(columns, rows), (right, columns)] {
                        self.serial(0, len, |row| self.turn(both.map(|own| [row, own + start]), turn));
                    }
                })
            })
        });
        self.each(0, columns, |column| self.set(rows + 1, column, dot(column, column).sqrt()));
        self.sort(columns, rows, |at| -self.get(rows + 1, at));
        if has_vectors {
            // Reflections make a whole basis, even of columns that are 0.
            self.each(0, columns, |column| {
                let from = self.get(rows, column).cast(column.ty()) + columns;
                self.serial(0, rows, |row| self.set(row, column, self.get(row, from)));
            });
            self.qr([rows, columns], |_| {});
        }
    }
}
