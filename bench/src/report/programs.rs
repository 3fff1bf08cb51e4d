//! The tables of the whole programs.

use std::fmt::{self, Formatter};

use super::table::Table;
use super::{MIB, figure, time};
use crate::peers::Library;
use crate::programs::catalogue::{F32_TOLERANCE, F64_TOLERANCE, Origin};
use crate::programs::forms::Form;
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
    forms(race).try_for_each(|form| details(f, race, form))
}

/// Those that the run did not leave out.
fn forms(race: &Race) -> impl Iterator<Item = Form> {
    Form::ALL.into_iter().filter(|&form| race.programs.rows.iter().any(|row| row.outcome(form, 0).is_some()))
}

fn table(race: &Race) -> Table<'_, ProgramRow> {
    Table::new(race.programs.rows.iter(), "program", |row| &row.job.name)
}

fn label(origin: Origin) -> &'static str {
    match origin {
        Origin::Given => "given",
        Origin::TunedOn => "tuned on",
        Origin::HeldOut => "held out",
        Origin::Gradient => "gradients",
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
    if forms(race).any(|form| form == Form::Compiled) {
        caption += " The compiled form is the same program written with `iterate`, `scan` or `jit`.";
    }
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
        for form in forms(race) {
            table.column(format_args!("fusor {}", form.label(&backend.name)), |row| {
                row.outcome(form, i).map(time)
            });
            table.column("ratio", |row| row.speedup(form, i).map(ratio));
        }
    }
    table.write(f, &caption)
}

fn standings(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let rows = || race.programs.rows.iter();
    let numpy = race.programs.peers.iter().position(|peer| peer.name == Library::NumPy.name());
    writeln!(f)?;
    for (i, backend) in race.backends.iter().enumerate() {
        for form in forms(race) {
            let name = form.label(&backend.name);
            let plain = rows().filter(|row| row.origin != Origin::Gradient);
            standing(f, &format!("{name}, all programs without derivatives"), plain.clone(), form, i)?;
            let others = plain.filter(|row| !row.is_recurrence());
            standing(f, &format!("{name}, without the recurrences"), others, form, i)?;
            for origin in [Origin::Given, Origin::TunedOn, Origin::HeldOut, Origin::Gradient] {
                let title = format!("{name}, {}", label(origin));
                standing(f, &title, rows().filter(|row| row.origin == origin), form, i)?;
            }
            for row in rows().filter(|row| row.is_tiny) {
                if let Some(speedup) = numpy.and_then(|numpy| row.speedup_over(numpy, form, i)) {
                    writeln!(f, "- {name}, tiny arrays: {} is {} NumPy.", row.job.name, ratio(speedup))?;
                }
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
    form: Form,
    backend: usize,
) -> fmt::Result {
    let total = rows.clone().count();
    let speedups = rows.filter_map(|row| Some((row.speedup(form, backend)?, &*row.job.name)));
    let Some(it) = Standing::of(speedups) else {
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

fn details(f: &mut Formatter<'_>, race: &Race, form: Form) -> fmt::Result {
    let mut table = table(race);
    table.column("type", |row| Some(if row.job.is_f64 { "f64" } else { "f32" }.into()));
    table.column("recurrence", |row| row.is_recurrence().then(|| "yes".into()));
    table.column("checked against", |row| Some(row.checked_against.clone()));
    for (i, backend) in race.backends.iter().enumerate() {
        let last = |row: &ProgramRow| row.outcome(form, i)?.timing()?.last_work.clone();
        let both = |row: &ProgramRow, count: fn(&Work) -> u64| {
            let first = row.outcome(form, i)?.timing()?.first_work.as_ref()?;
            Some(format!("{} / {}", count(first), count(&last(row)?)))
        };
        table.column(format_args!("{} ms", backend.name), |row| row.outcome(form, i).map(time));
        table.column("first ms", |row| Some(format!("{:.1}", row.outcome(form, i)?.timing()?.first_ms)));
        table.column("kernels", |row| Some(last(row)?.kernels_launched.to_string()));
        table.column("plans", |row| both(row, |work| work.plans_made));
        table.column("compiled", |row| both(row, |work| work.kernels_compiled));
        table.column("peak MiB", |row| Some(figure(last(row)?.peak_bytes as f64 / MIB)));
    }
    for (i, peer) in race.programs.peers.iter().enumerate() {
        let peak = |row: &ProgramRow| Some(figure(row.peers[i].timing()?.peak_bytes? as f64 / MIB));
        if race.programs.rows.iter().any(|row| peak(row).is_some()) {
            table.column(format_args!("{} peak MiB", peer.name), peak);
        }
    }
    let mut caption = format!(
        "One run of each program in the {} form: the kernels launched and the peak beyond the inputs in the \
         last run, and the plans made and kernels compiled in the first / the last. A checksum fails if its \
         relative error is over {F32_TOLERANCE:e} in f32, or {F64_TOLERANCE:e} in f64.",
        form.name()
    );
    if forms(race).next() != Some(form) {
        caption += " The plain form ran before it, so its first run may reuse kernels and index checks.";
    }
    table.write(f, &caption)
}
