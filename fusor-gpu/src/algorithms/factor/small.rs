//! Jobs on stacks of small matrices, each in one kernel. They work in `f64` where the device has it, as the host does.

use fusor_core::Result;
use fusor_core::ir::{FactorJob, RegisterType};

use super::elimination::determinant;
use super::team::{Team, Teams};
use super::view::View;
use super::{Job, doubt_unless, is_ordinary};
use crate::GpuWork;
use crate::kernel::Val;

/// The most rows, columns or right-hand sides.
pub(super) const SMALL: usize = 32;
/// A thread of a driver that limits its loops could not finish the rotations of more.
const MOST_ROTATED: usize = 12;

/// Says whether the job is one of these.
pub(super) fn add(job: &mut Job<'_>) -> Result<bool> {
    let (m, n, kind, results, matrices) = (job.rows, job.columns, job.kind(), job.results(), job.bound(0));
    let (long, short, sides) = (m.max(n), m.min(n), if kind == FactorJob::Inverse { n } else { job.sides });
    let rotates = matches!(kind, FactorJob::Eigh { .. } | FactorJob::Svd { .. } | FactorJob::SingularValues);
    let table = match kind {
        _ if long.max(sides) > SMALL
            || (rotates && long > MOST_ROTATED && job.capabilities.max_loop_iterations.is_some()) =>
        {
            return Ok(false);
        }
        FactorJob::Solve | FactorJob::Inverse | FactorJob::Cholesky => [n, n + sides],
        FactorJob::Determinant | FactorJob::Lu if m == n => [n + 1, n + 2],
        FactorJob::Qr { .. } => [m, n + m],
        FactorJob::Eigh { .. } => [n + 1, 2 * n],
        FactorJob::Svd { .. } => [long + 2, long + 2 * short],
        FactorJob::SingularValues if results.len() == 1 => [long + 2, long + 2 * short],
        _ => return Ok(false),
    };
    let ty = if job.capabilities.float64 { RegisterType::F64 } else { job.ty };
    let Some(teams) = Teams::new(job.capabilities, ty, long, table) else { return Ok(false) };
    let (count, right) = (job.count, job.bound(1));
    let work =
        GpuWork::instructions(teams.count * table[0] * table[1] * short * if rotates { 64 } else { 4 }, ty);
    job.kernel(
        &format!("{kind} by teams of {}", teams.size),
        [count.div_ceil(teams.count), teams.threads()],
        work,
        |draft, group| {
            let team = Team::new(draft, teams, group, count);
            match kind {
                FactorJob::Cholesky => cholesky(team, matrices, results[0]),
                FactorJob::Qr { .. } => qr(team, matrices, &results),
                FactorJob::Eigh { .. } => eigh(team, matrices, &results),
                FactorJob::Svd { .. } | FactorJob::SingularValues => svd(team, matrices, &results),
                _ => eliminate(team, kind, [matrices, right], &results),
            }
        },
    )?;
    Ok(true)
}

/// The place in the lower triangle that stands for this one.
fn mirrored([row, column]: [Val<'_>; 2]) -> [Val<'_>; 2] {
    [row.max(column), row.min(column)]
}

fn eliminate(team: Team<'_>, kind: FactorJob, [matrices, sides]: [View; 2], results: &[View]) {
    let (n, ty) = (matrices.extents[0], team.number(0.0).ty());
    team.load(matrices, 0, |place| place);
    match kind {
        FactorJob::Determinant => {
            let found =
                determinant(team.lu(n, [n, n], true), |take| team.serial(0, n, |at| take(team.get(at, at))));
            team.each(0, 1, |_| found.into_iter().enumerate().for_each(|(at, own)| team.set(n, at, own)));
            results.iter().enumerate().for_each(|(at, &view)| team.store(view, |team, _| team.get(n, at)));
        }
        FactorJob::Lu => {
            team.each(0, n, |row| team.set(row, n, row.cast(ty)));
            team.lu(n, [n + 1, n], false);
            team.each(0, n, |row| team.set(n, team.get(row, n).cast(row.ty()), row.cast(ty)));
            team.store(results[0], |team, [_, row]| team.get(n, row));
            for (&view, is_lower) in results[1..].iter().zip([true, false]) {
                team.store(view, |team, [row, column]| {
                    triangle(team.get(row, column), [row, column], is_lower)
                });
            }
        }
        _ => {
            let count = results[0].extents[1];
            if kind == FactorJob::Inverse {
                team.set_identity(n, n)
            } else {
                team.load(sides, n, |place| place)
            }
            team.lu(n, [n + count; 2], false);
            team.substitute(n, count);
            team.store(results[0], |team, [row, column]| team.get(row, column + n));
        }
    }
}

/// An element of the lower or upper factor, from that of both together.
pub(super) fn triangle<'k>(both: Val<'k>, [row, column]: [Val<'k>; 2], is_lower: bool) -> Val<'k> {
    if is_lower {
        row.gt(column).select(both, row.eq(column).cast(both.ty()))
    } else {
        row.le(column).select(both, 0)
    }
}

/// `matrices` and `factors` may be the same.
fn cholesky(team: Team<'_>, matrices: View, factors: View) {
    team.load(matrices, 0, mirrored);
    team.cholesky(matrices.extents[0]);
    team.store(factors, |team, [row, column]| row.ge(column).select(team.get(row, column), 0));
}

fn qr(team: Team<'_>, matrices: View, results: &[View]) {
    team.load(matrices, 0, |place| place);
    team.qr(matrices.extents, |head| doubt_unless(team.draft, is_ordinary(head)));
    team.store(results[0], |team, [row, column]| team.get(column, row + matrices.extents[1]));
    results.get(1).iter().for_each(|&&r| team.store(r, |team, [row, column]| team.get(row, column)));
}

fn eigh(team: Team<'_>, matrices: View, results: &[View]) {
    let n = matrices.extents[0];
    team.load(matrices, 0, mirrored);
    team.eigh(n);
    for (at, &view) in results.iter().enumerate() {
        team.store(view, |team, [row, column]| {
            let from = team.get(n, column).cast(column.ty());
            if at == 0 { team.get(from, from) } else { team.get(row, from + n) }
        });
    }
}

/// A wide matrix is worked as its transpose.
fn svd(team: Team<'_>, matrices: View, results: &[View]) {
    let is_wide = matrices.extents[0] < matrices.extents[1];
    let tall = if is_wide { matrices.transposed() } else { matrices };
    let [rows, columns] = tall.extents;
    team.load(tall, columns, |place| place);
    team.svd(tall.extents, results.len() > 1);
    team.store(results[usize::from(results.len() > 1)], |team, [_, at]| {
        team.get(rows + 1, team.get(rows, at).cast(at.ty()))
    });
    let &[u, _, vh] = results else { return };
    let [long, short] = if is_wide { [vh.transposed(), u] } else { [u, vh.transposed()] };
    team.store(long, |team, [row, column]| {
        let (own, on_diagonal) = (team.get(column, row + columns), column.min(columns - 1));
        (column.lt(columns) & team.get(on_diagonal, on_diagonal).lt(0)).select(-own, own)
    });
    team.store(short, |team, [row, column]| {
        team.get(row, team.get(rows, column).cast(row.ty()) + (columns + rows))
    });
}
