//! The results as Markdown.

use std::fmt::{self, Display, Formatter};

use super::table::Table;
use super::{MIB, figure, programs, time};
use crate::cases::Group;
use crate::programs::forms::Form;
use crate::results::{Entrant, Median, Outcome, Race, Results, Row};

pub struct Tables<'a>(pub &'a Results);

impl Display for Tables<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Results { arguments, host, races } = self.0;
        let command = format!("cargo xtask bench {}", arguments.join(" "));
        writeln!(f, "`{}` on {host}", command.trim_end())?;
        for race in races {
            introduction(f, race)?;
            programs::write(f, race)?;
            if !race.peers.is_empty() && !race.rows.is_empty() {
                against_peers(f, race)?;
            }
            details(f, race)?;
            cliffs(f, race)?;
            scaling(f, race)?;
            absences(f, race)?;
        }
        Ok(())
    }
}

fn workloads<'a>(rows: impl Iterator<Item = &'a Row>) -> Table<'a, Row> {
    Table::new(rows, "workload", |row| &row.name)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn shape(row: &Row) -> Option<String> {
    Some(row.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×"))
}

fn raced(race: &Race) -> impl Iterator<Item = &Row> {
    race.rows.iter().filter(|row| row.group.is_raced())
}

fn introduction(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let list = |entrants: &[Entrant], between: &str| {
        entrants.iter().map(|it| format!("{}{between}{}", it.name, it.detail)).collect::<Vec<_>>().join(", ")
    };
    writeln!(f, "\n### {}\n", list(&race.backends, " on "))?;
    if !race.peers.is_empty() {
        writeln!(f, "Peers: {}.", list(&race.peers, " "))?;
    }
    if let Some(bandwidth) = race.copy_bandwidth() {
        writeln!(f, "The fastest plain copy reads and writes {} GB/s.", figure(bandwidth))?;
    }
    if let Some(memory) = &race.host_memory {
        writeln!(
            f,
            "Copying {:.0} MiB takes {} ms, and {} ms more into fresh pages. The peers pay for fresh pages \
             with each result; fusor's pool pays only in a first call.",
            memory.bytes as f64 / MIB,
            figure(memory.copy_ms),
            figure(memory.fresh_pages_ms),
        )?;
    }
    Ok(())
}

fn against_peers(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = workloads(raced(race).filter(|row| row.group != Group::Copy));
    for (i, peer) in race.peers.iter().enumerate() {
        table.column(&peer.name, |row| row.peers.get(i).map(time));
    }
    for (i, backend) in race.backends.iter().enumerate() {
        table.column(format_args!("fusor {}", backend.name), |row| Some(time(&row.backends[i])));
        table.column("ratio", |row| Some(format!("{:.2}×", row.speedup(i)?)));
    }
    table.write(f, "Median ms a call. A ratio is the best peer's time over fusor's.")?;
    writeln!(f)?;
    for (i, backend) in race.backends.iter().enumerate() {
        if let Some(it) = race.standing(i) {
            writeln!(
                f,
                "- {}: geometric mean **{:.2}×** over {} fused workloads; the worst is {} at {:.2}×.",
                backend.name, it.geometric_mean, it.workloads, it.worst_name, it.worst
            )?;
        }
    }
    Ok(())
}

fn details(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = workloads(raced(race));
    table.column("shape", shape);
    for (i, backend) in race.backends.iter().enumerate() {
        table.column(format_args!("{} ms", backend.name), |row| Some(time(&row.backends[i])));
        table.column("of copy", |row| match row.group {
            Group::Transfer => Some(format!("{:.1} GB/s", row.bandwidth(i)?)),
            _ => Some(percent(row.bandwidth(i)? / race.copy_bandwidth()?)),
        });
        table.column("first ms", |row| Some(format!("{:.1}", row.backends[i].timing()?.first_ms)));
        table.column("kernels", |row| Some(row.backends[i].timing()?.counts.as_ref()?.kernels.to_string()));
    }
    table.write(f, "Each workload's least traffic as a share of the copy bandwidth, and its first call.")
}

fn cliffs(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = workloads(race.group(Group::Cliffs));
    table.column("shape", shape);
    for (i, backend) in race.backends.iter().enumerate() {
        table.column(format_args!("{} ms", backend.name), |row| Some(time(&row.backends[i])));
        table.column("of round", |row| Some(percent(row.bandwidth(i)? / race.baseline(row)?.bandwidth(i)?)));
    }
    table.write(f, "Awkward sizes, layouts and values: bandwidth as a share of the round case's.")
}

fn scaling(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = workloads(race.group(Group::Scaling));
    table.column("shape", shape);
    for (i, backend) in race.backends.iter().enumerate() {
        let growth = |row: &Row, quantity: &dyn Fn(&Row) -> Option<f64>| {
            Some(format!("{:.1}×", quantity(row)? / quantity(race.baseline(row)?)?))
        };
        let peak = |row: &Row| Some(row.backends[i].timing()?.counts.as_ref()?.peak_bytes as f64);
        table.column(format_args!("{} ms", backend.name), |row| Some(time(&row.backends[i])));
        table.column("time", |row| growth(row, &|row| row.backends[i].ms()));
        table.column("memory", |row| growth(row, &peak));
        table.column("bytes to host", |row| {
            Some(row.backends[i].timing()?.counts.as_ref()?.bytes_downloaded.to_string())
        });
    }
    table.write(f, "Growth at ten times the size.")
}

fn absences(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut lines = String::new();
    for row in &race.rows {
        lines += &reasons(&row.name, &race.backends, &row.backends);
        lines += &reasons(&row.name, &race.peers, &row.peers);
    }
    for row in &race.programs.rows {
        for (i, backend) in race.backends.iter().enumerate() {
            let line = |form| reason(&row.job.name, &Form::label(form, &backend.name), row.outcome(form, i)?);
            lines.extend(Form::ALL.into_iter().filter_map(line));
        }
        lines += &reasons(&row.job.name, &race.programs.peers, &row.peers);
    }
    if lines.is_empty() { Ok(()) } else { write!(f, "\n{lines}") }
}

/// A line for each entrant that has no time on `workload`.
fn reasons(workload: &str, entrants: &[Entrant], outcomes: &[Outcome<impl Median>]) -> String {
    entrants.iter().zip(outcomes).filter_map(|(it, outcome)| reason(workload, &it.name, outcome)).collect()
}

fn reason(workload: &str, entrant: &str, outcome: &Outcome<impl Median>) -> Option<String> {
    match outcome {
        Outcome::Timed(_) => None,
        Outcome::Failed(reason) | Outcome::Skipped(reason) | Outcome::TooSlow(reason) => {
            let reason = reason.lines().next().unwrap_or_default();
            Some(format!("- {workload} on {entrant} ({}): {reason}\n", time(outcome)))
        }
    }
}
