//! Jobs on large matrices: their copies to and from columns, the tests of their pivots, and the choice of a library.

use fusor_core::Result;
use fusor_core::ir::{DType, FactorJob, RegisterType};

use super::elimination::{determinant, is_sound_pivot, is_sound_root};
use super::panels::Triangle;
use super::small::{SMALL, triangle};
use super::strips::STRIP;
use super::view::View;
use super::{Job, admitted, doubt_unless, is_ordinary};
use crate::draft::KernelDraft;
use crate::kernel::Val;
use crate::{BufferSlot, GpuWork};

const WORK: BufferSlot = BufferSlot::Scratch(1);
const PIVOTS: BufferSlot = BufferSlot::Scratch(2);
/// One workgroup goes through a panel, which bounds its rows.
const MOST_ROWS: usize = 1 << 16;
/// The threads that share the test of one pivot.
const TESTERS: usize = 32;

/// What a library may do to one column-major matrix, in place. Its call binds the status, the working buffer, the pivots, and then
/// its own scratch.
#[derive(Clone, Copy, Debug)]
pub struct Routine {
    /// `Lu`, which also solves for the sides that follow the matrix; or `Cholesky`, `Eigh`, `Svd` or `SingularValues`.
    pub job: FactorJob,
    /// `F32` or `F64`.
    pub dtype: DType,
    /// The matrix's rows and columns, and the sides.
    pub extents: [usize; 3],
    /// The elements from one column to the next, in every matrix.
    pub pitch: usize,
    /// The elements at which the values start, and the left and right singular vectors.
    pub starts: [usize; 3],
}

type Placed = Option<(usize, Routine)>;

/// `None` if the job is not one of these.
pub(super) fn add(
    job: &mut Job<'_>,
    has_library: &mut dyn FnMut(&Routine) -> bool,
) -> Result<Option<Placed>> {
    use FactorJob::*;
    let (m, n, kind, results) = (job.rows, job.columns, job.kind(), job.results());
    let widths = match kind {
        _ if m.max(n) > MOST_ROWS || job.substituted() < 2 * STRIP => {
            return Ok(None);
        }
        Solve | SolveTriangular { .. } | Inverse => [results[0].extents[1], 0, 0],
        Determinant | Lu | Cholesky if m == n => [0; 3],
        Qr { .. } if m >= n => [n, n, results[0].extents[1]],
        Eigh { .. } => [1, 0, 0],
        Svd { .. } | SingularValues if results.len() != 2 => {
            [1, m.min(results[0].extents[1]), results.get(2).map_or(m.min(n), |own| own.extents[0])]
        }
        _ => return Ok(None),
    };
    // The matrix and what goes with it lie side by side.
    let (pitch, all) = (m.max(n).next_multiple_of(4), n + widths.iter().sum::<usize>());
    let whole =
        View { slot: WORK, ty: job.ty, offset: 0, strides: [pitch * all, 1, pitch], extents: [m, all] };
    let starts = [n, n + widths[0], n + widths[0] + widths[1]];
    let (a, parts) =
        (whole.columns(0..n), [0, 1, 2].map(|at| whole.columns(starts[at]..starts[at] + widths[at])));
    let pivots = View { slot: PIVOTS, ty: RegisterType::U32, offset: 0, strides: [n, n, 1], extents: [1, n] };
    job.launches.add_scratch(job.count * pitch * all * job.ty.size());
    job.launches.add_scratch(job.count * n * 4);

    let eliminates = matches!(kind, Solve | Inverse | Determinant | Lu);
    let (extents, dtype) = ([m, n, if eliminates { widths[0] } else { 0 }], job.task.operands[0].dtype);
    let routine = Routine {
        job: if eliminates { Lu } else { kind },
        dtype,
        extents,
        pitch,
        starts: parts.map(|own| own.offset),
    };
    let is_library = job.count == 1
        && n > SMALL
        && !matches!(kind, Qr { .. } | SolveTriangular { .. })
        && has_library(&routine);
    if !is_library && matches!(kind, Eigh { .. } | Svd { .. } | SingularValues) {
        return Ok(None);
    }
    job.copy(job.bound(0), a, |draft, value, [row, column]| match kind {
        Cholesky | Eigh { .. } | SolveTriangular { is_lower: true } => {
            admitted(draft, row.ge(column).select(value, 0))
        }
        SolveTriangular { .. } => admitted(draft, row.le(column).select(value, 0)),
        _ => admitted(draft, value),
    })?;
    match kind {
        Solve | SolveTriangular { .. } => job.copy(job.bound(1), parts[0], |_, value, _| value)?,
        Inverse => job.set_identity(parts[0])?,
        Qr { .. } => job.set_identity(parts[2])?,
        _ => {}
    }
    let placed = is_library.then_some((job.launches.dispatches.len(), routine));
    match kind {
        _ if is_library => {}
        Cholesky => job.cholesky(a)?,
        Qr { .. } => job.qr(a, [parts[0], parts[1]], parts[2])?,
        SolveTriangular { is_lower } => {
            job.solve(a, if is_lower { Triangle::Lower } else { Triangle::Upper }, parts[0])?
        }
        _ => {
            job.lu(whole, pivots, 0..n)?;
            [Triangle::UnitLower, Triangle::Upper]
                .into_iter()
                .filter(|_| widths[0] > 0)
                .try_for_each(|own| job.solve(a, own, parts[0]))?;
        }
    }
    job.test_diagonal(a)?;
    job.copy_results(a, parts, pivots).map(|()| Some(placed))
}

impl Job<'_> {
    /// Fills `target` with what `change` makes of each element of `source`, which is given with its place.
    fn copy(
        &mut self,
        source: View,
        target: View,
        change: impl for<'k> FnOnce(&KernelDraft<'k>, Val<'k>, [Val<'k>; 2]) -> Val<'k>,
    ) -> Result<()> {
        let (is_by_rows, [rows, columns]) = (target.strides[2] == 1, target.extents);
        let extents = if is_by_rows { [self.count, rows, columns] } else { [self.count, columns, rows] };
        self.for_each("copy", extents, GpuWork(0), |draft, [matrix, slow, fast]| {
            let [row, column] = if is_by_rows { [slow, fast] } else { [fast, slow] };
            let value = change(draft, source.bind(draft, false).of(matrix).get(row, column), [row, column]);
            target.bind(draft, true).of(matrix).set(row, column, value);
        })
    }

    fn set_identity(&mut self, target: View) -> Result<()> {
        self.for_each(
            "identity",
            [self.count, target.extents[1], target.extents[0]],
            GpuWork(0),
            |draft, [matrix, column, row]| {
                target.bind(draft, true).of(matrix).set(row, column, row.eq(column))
            },
        )
    }

    /// Doubts a pivot that may be only rounding.
    fn test_diagonal(&mut self, factors: View) -> Result<()> {
        let (kind, given, n) = (self.kind(), self.bound(0), self.columns);
        let testers = match kind {
            FactorJob::Solve | FactorJob::Inverse | FactorJob::Determinant | FactorJob::Lu => TESTERS,
            FactorJob::Cholesky | FactorJob::SolveTriangular { .. } => 1,
            _ => return Ok(()),
        };
        self.for_each(
            "test the pivots",
            [self.count, n, testers],
            GpuWork::scattered(n / TESTERS),
            |draft, [matrix, step, part]| {
                let (k, a) = (draft.k, factors.bind(draft, false).of(matrix));
                let (pivot, squares) = (a.get(step, step), k.var(k.constant(factors.ty, 0)));
                let is_sound = match kind {
                    FactorJob::Cholesky => {
                        is_sound_root(pivot, given.bind(draft, false).of(matrix).get(step, step))
                    }
                    FactorJob::SolveTriangular { .. } => is_ordinary(pivot),
                    _ => {
                        k.for_range(part, step, TESTERS, |at| {
                            let term = a.get(step, at) * a.get(at, step);
                            squares.set(term.mul_add(term, squares.get()));
                        });
                        is_sound_pivot(pivot, squares.get(), a.extents[0], TESTERS)
                    }
                };
                doubt_unless(draft, is_sound);
            },
        )
    }

    fn copy_results(&mut self, a: View, parts: [View; 3], pivots: View) -> Result<()> {
        let (results, n) = (self.results(), self.columns);
        let values = parts[0].transposed();
        let sources = match self.kind() {
            FactorJob::Determinant => {
                return self.for_each(
                    "determinant",
                    [self.count, 1, 1],
                    GpuWork::scattered(2 * n),
                    |draft, [matrix, ..]| {
                        let [a, pivots] = [a, pivots].map(|own| own.bind(draft, false).of(matrix));
                        let found = determinant(draft.k.constant(results[0].ty, 1), |take| {
                            draft.k.for_range(0, a.extents[0], 1, |at| {
                                take(
                                    pivots
                                        .get(0, at)
                                        .cast(draft.index)
                                        .eq(at + 1)
                                        .select(a.get(at, at), -a.get(at, at)),
                                )
                            })
                        });
                        results
                            .iter()
                            .zip(found)
                            .for_each(|(view, own)| view.bind(draft, true).of(matrix).set(0, 0, own));
                    },
                );
            }
            FactorJob::Lu => {
                self.for_each(
                    "follow the rows",
                    [self.count, 1, n],
                    GpuWork::instructions(8 * n, pivots.ty),
                    |draft, [matrix, _, row]| {
                        let (pivots, place) = (pivots.bind(draft, false).of(matrix), draft.k.var(row));
                        draft.k.for_range(0, pivots.extents[1], 1, |step| {
                            let (own, other) = (place.get(), pivots.get(0, step).cast(draft.index) - 1);
                            place.set(own.eq(step).select(other, own.eq(other).select(step, own)));
                        });
                        results[0].bind(draft, true).of(matrix).set(0, row, place.get());
                    },
                )?;
                let mut factors = results[1..].iter().zip([true, false]);
                return factors.try_for_each(|(&view, is_lower)| {
                    self.copy(a, view, |_, value, place| triangle(value, place, is_lower))
                });
            }
            FactorJob::Cholesky => {
                return self.copy(a, results[0], |_, value, [row, column]| row.ge(column).select(value, 0));
            }
            FactorJob::Qr { .. } => {
                results
                    .get(1)
                    .map(|&r| self.copy(a, r, |_, value, place| triangle(value, place, false)))
                    .transpose()?;
                vec![parts[2]]
            }
            FactorJob::Eigh { .. } => vec![values, a],
            FactorJob::Svd { .. } => vec![parts[1], values, parts[2].transposed()],
            FactorJob::SingularValues => vec![values],
            _ => vec![parts[0]],
        };
        sources
            .into_iter()
            .zip(results)
            .try_for_each(|(source, target)| self.copy(source, target, |_, value, _| value))
    }
}
