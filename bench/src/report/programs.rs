//! The tables of the whole programs.

use std::fmt::{self, Formatter};

use super::table::Table;
use super::{MIB, figure, time};
use crate::peers::Library;
use crate::programs::catalogue::{F32_TOLERANCE, F64_TOLERANCE, Origin};
use crate::programs::results::{ProgramRow, Work};
use crate::results::{Race, Standing};

pub fn write(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    if race.programs.rows.is_empty() {
        return Ok(());
    }
    if !race.programs.peers.is_empty() {
        against_peers(f, race)?;
        standings(f, race)?;
    }
    details(f, race)
}

fn table(race: &Race) -> Table<'_, ProgramRow> {
    Table::new(race.programs.rows.iter(), "program", |row| &row.job.name)
}

fn label(origin: Origin) -> &'static str {
    match origin {
        Origin::Given => "given",
        Origin::TunedOn => "tuned on",
        Origin::HeldOut => "held out",
    }
}

/// A compiled loop can win by so much that two decimals would show nothing.
fn ratio(speedup: f64) -> String {
    if speedup < 0.1 { format!("{speedup:.4}×") } else { format!("{speedup:.2}×") }
}

fn against_peers(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = table(race);
    let mut caption =
        "Whole programs: median ms a run. A ratio is the best peer's time over fusor's.".to_owned();
    let mut mark = "";
    if let Some(file) = &race.programs.peer_times_from {
        let peers: Vec<_> =
            race.programs.peers.iter().map(|it| format!("{} {}", it.name, it.detail)).collect();
        caption += &format!(
            " **The peers did not run: their times are reused from `{file}`** ({}).",
            peers.join(", ")
        );
        mark = " (reused)";
    }
    table.column("set", |row| Some(label(row.origin).into()));
    for (i, peer) in race.programs.peers.iter().enumerate() {
        table.column(format_args!("{}{mark}", peer.name), |row| Some(time(&row.peers[i])));
    }
    for (i, backend) in race.backends.iter().enumerate() {
        table.column(format_args!("fusor {}", backend.name), |row| Some(time(&row.backends[i])));
        table.column("ratio", |row| row.speedup(i).map(ratio));
    }
    table.write(f, &caption)
}

fn standings(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let rows = || race.programs.rows.iter();
    let numpy = race.programs.peers.iter().position(|peer| peer.name == Library::NumPy.name());
    writeln!(f)?;
    for (i, backend) in race.backends.iter().enumerate() {
        standing(f, &format!("{}, all programs", backend.name), rows(), i)?;
        for origin in [Origin::Given, Origin::TunedOn, Origin::HeldOut] {
            let title = format!("{}, {}", backend.name, label(origin));
            standing(f, &title, rows().filter(|row| row.origin == origin), i)?;
        }
        for row in rows().filter(|row| row.is_tiny) {
            if let Some(speedup) = numpy.and_then(|numpy| row.speedup_over(numpy, i)) {
                writeln!(
                    f,
                    "- {}, tiny arrays: {} is {} NumPy.",
                    backend.name,
                    row.job.name,
                    ratio(speedup)
                )?;
            }
        }
    }
    Ok(())
}

/// Says how many of `rows` have a ratio, so that a failure cannot raise the mean unnoticed.
fn standing<'a>(
    f: &mut Formatter<'_>,
    title: &str,
    rows: impl Iterator<Item = &'a ProgramRow> + Clone,
    backend: usize,
) -> fmt::Result {
    let total = rows.clone().count();
    let Some(it) = Standing::of(rows.filter_map(|row| Some((row.speedup(backend)?, &*row.job.name)))) else {
        return Ok(());
    };
    writeln!(
        f,
        "- {title}: geometric mean **{}** over {} of {total}; the worst is {} at {}.",
        ratio(it.geometric_mean),
        it.workloads,
        it.worst_name,
        ratio(it.worst)
    )
}

fn details(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = table(race);
    table.column("type", |row| Some(if row.job.is_f64 { "f64" } else { "f32" }.into()));
    table.column("checked against", |row| Some(row.checked_against.clone()));
    for (i, backend) in race.backends.iter().enumerate() {
        let last = |row: &ProgramRow| row.backends[i].timing()?.last_work.clone();
        let both = |row: &ProgramRow, count: fn(&Work) -> u64| {
            let first = row.backends[i].timing()?.first_work.as_ref()?;
            Some(format!("{} / {}", count(first), count(&last(row)?)))
        };
        table.column(format_args!("{} ms", backend.name), |row| Some(time(&row.backends[i])));
        table.column("first ms", |row| Some(format!("{:.1}", row.backends[i].timing()?.first_ms)));
        table.column("kernels", |row| Some(last(row)?.kernels_launched.to_string()));
        table.column("plans", |row| both(row, |work| work.plans_made));
        table.column("compiled", |row| both(row, |work| work.kernels_compiled));
        table.column("peak MiB", |row| Some(figure(last(row)?.peak_bytes as f64 / MIB)));
    }
    let caption = format!(
        "One run of each program: the kernels launched and the peak beyond the inputs in the last run, and the \
         plans made and kernels compiled in the first / the last. A checksum fails if its relative error is over \
         {F32_TOLERANCE:e} in f32, or {F64_TOLERANCE:e} in f64."
    );
    table.write(f, &caption)
}
