//! LU, Cholesky and QR of the first columns of a team's table, and the tests that every size shares.

use fusor_core::ir::{DType, Factor, MathFn, RegisterType};

use super::team::Team;
use super::{doubt_unless, epsilon, is_ordinary};
use crate::kernel::Val;

/// Whether a pivot of a matrix of this `side` is more than rounding. `squares` is the sum of the squares of what was subtracted
/// to make it, over one of so many `parts` of those terms.
pub(super) fn is_sound_pivot<'k>(pivot: Val<'k>, squares: Val<'k>, side: Val<'k>, parts: usize) -> Val<'k> {
    let dtype = if pivot.ty() == RegisterType::F64 { DType::F64 } else { DType::F32 };
    let [least, growth] = Factor::pivot_shares(dtype);
    let share = (side.cast(pivot.ty()) * (growth * (parts as f64).sqrt())).max(least);
    is_ordinary(pivot) & (squares.sqrt() * share).lt(pivot.abs())
}

/// Whether a `root` of a Cholesky factor is more than the rounding of the `element` of the diagonal that it came from.
pub(super) fn is_sound_root<'k>(root: Val<'k>, element: Val<'k>) -> Val<'k> {
    is_ordinary(root) & (element * (64.0 * epsilon(root.ty()))).lt(root * root)
}

/// The determinant, its sign, and the logarithm of its size, from the parity of the exchanges and `each` pivot.
pub(super) fn determinant<'k>(parity: Val<'k>, each: impl FnOnce(&dyn Fn(Val<'k>))) -> [Val<'k>; 3] {
    let k = parity.builder();
    let (product, sign, stays_in_range) =
        (k.var(parity), k.var(parity), k.var(k.bits(RegisterType::Bool, 1)));
    let (logarithm, lost) = (k.var(parity.like(0)), k.var(parity.like(0)));
    each(&|pivot| {
        stays_in_range.set(stays_in_range.get() & is_ordinary(product.get()));
        product.set(product.get() * pivot);
        sign.set(pivot.lt(0).select(-sign.get(), pivot.eq(0).select(pivot.abs(), sign.get())));
        // Thousands of logarithms would lose digits in a plain sum.
        let (term, before) = (
            k.function(MathFn::Ln, pivot.eq(0).select(pivot.like(1), pivot.abs())) - lost.get(),
            logarithm.get(),
        );
        let after = k.opaque(before + term);
        lost.set(k.opaque(after - before) - term);
        logarithm.set(after);
    });
    let (sign, logarithm) = (sign.get(), logarithm.get());
    let value = stays_in_range.get().select(product.get(), sign * k.function(MathFn::Exp, logarithm));
    let unless_zero = |own: Val<'k>, zero: f64| sign.ne(0).select(own, zero);
    [unless_zero(value, 0.0), unless_zero(sign, 0.0), unless_zero(logarithm, f64::NEG_INFINITY)]
}

/// What reflects a column with this `head`, and these `squares` below it, onto its first axis.
#[derive(Clone, Copy)]
pub(super) struct Reflection<'k> {
    /// What the head becomes.
    pub head: Val<'k>,
    /// What takes the rest of the column to the rest of the vector `v`, which starts with 1.
    pub scale: Val<'k>,
    /// The reflection is `1 - weight × v vᵀ`.
    pub weight: Val<'k>,
}

impl<'k> Reflection<'k> {
    /// As in LAPACK, a column that is there already stays as it is.
    pub fn of(head: Val<'k>, squares: Val<'k>) -> Self {
        let (length, moves) = (head.mul_add(head, squares).sqrt(), squares.gt(0));
        let new = moves.select(head.lt(0).select(length, -length), head);
        Self {
            head: new,
            scale: moves.select(head.like(1) / (head - new), 0),
            weight: moves.select((new - head) / new, 0),
        }
    }
}

impl<'k> Team<'k> {
    /// Factors a matrix of this `side`, with exchanges of rows up to the column `exchanged`, and eliminations up to `eliminated`.
    /// Gives the parity of the exchanges.
    pub fn lu(self, side: usize, [exchanged, eliminated]: [usize; 2], allows_zero: bool) -> Val<'k> {
        self.fold(0, side, self.number(1.0), |parity, step| {
            let size = |row: Val<'k>| self.get(row, step).abs();
            let best =
                self.fold(step + 1, side, step, |best, row| size(row).gt(size(best)).select(row, best));
            self.each(0, exchanged, |column| {
                let pair = [step, best].map(|row| self.get(row, column));
                self.set(best, column, pair[0]);
                self.set(step, column, pair[1]);
            });
            let pivot = self.get(step, step);
            let squares = self.fold(0, step, self.number(0.0), |sum, at| {
                let term = self.get(step, at) * self.get(at, step);
                term.mul_add(term, sum)
            });
            let is_excused = pivot.eq(0) & self.draft.k.bits(RegisterType::Bool, allows_zero.into());
            doubt_unless(self.draft, is_sound_pivot(pivot, squares, step.like(side), 1) | is_excused);
            self.each(step + 1, side, |row| {
                let factor = pivot.ne(0).select(self.get(row, step).quotient(pivot), 0);
                self.set(row, step, factor);
                self.serial(step + 1, eliminated, |column| {
                    self.set(row, column, (-factor).mul_add(self.get(step, column), self.get(row, column)))
                });
            });
            best.eq(step).select(parity, -parity)
        })
    }

    /// Solves by the upper triangle, for so many `sides` beside it.
    pub fn substitute(self, side: usize, sides: usize) {
        self.each(side, side + sides, |column| {
            self.serial(0, side, |step| {
                let row = step.like(side - 1) - step;
                let left = self.fold(row + 1, side, self.get(row, column), |left, at| {
                    (-self.get(row, at)).mul_add(self.get(at, column), left)
                });
                self.set(row, column, left.quotient(self.get(row, row)));
            })
        });
    }

    /// Leaves the factor in the lower triangle.
    pub fn cholesky(self, side: usize) {
        self.serial(0, side, |step| {
            let element = self.get(step, step);
            self.each(step, side, |row| {
                let left = self.fold(0, step, self.get(row, step), |left, at| {
                    (-self.get(row, at)).mul_add(self.get(step, at), left)
                });
                self.set(row, step, left);
            });
            let square = self.get(step, step);
            let root = square.gt(0).select(square, 0).sqrt();
            doubt_unless(self.draft, is_sound_root(root, element));
            self.each(step, side, |row| {
                self.set(row, step, row.eq(step).select(root, self.get(row, step).quotient(root)))
            });
        });
    }

    /// Makes a matrix of these extents upper triangular by reflections, whose product `Qᵀ` it leaves beside that.
    pub fn qr(self, [rows, columns]: [usize; 2], check: impl FnOnce(Val<'k>)) {
        self.set_identity(columns, rows);
        self.serial(0, rows.min(columns), |step| {
            let dot = |column: Val<'k>| {
                self.fold(step + 1, rows, self.number(0.0), |sum, row| {
                    self.get(row, step).mul_add(self.get(row, column), sum)
                })
            };
            let Reflection { head, scale, weight } = Reflection::of(self.get(step, step), dot(step));
            check(head);
            self.each(step + 1, columns + rows, |column| {
                let share = -weight * dot(column).mul_add(scale, self.get(step, column));
                self.set(step, column, self.get(step, column) + share);
                self.serial(step + 1, rows, |row| {
                    self.set(row, column, (self.get(row, step) * scale).mul_add(share, self.get(row, column)))
                });
            });
            self.each(step, rows, |row| self.set(row, step, row.eq(step).select(head, 0)));
        });
    }
}
