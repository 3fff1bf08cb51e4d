//! The results as Markdown, padded so that they read in a terminal too.

use std::fmt::{self, Display, Formatter};

use super::{figure, time};
use crate::cases::Group;
use crate::results::{Entrant, Outcome, Race, Results, Row};

const MIB: f64 = (1 << 20) as f64;

pub struct Tables<'a>(pub &'a Results);

impl Display for Tables<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Results { arguments, host, races } = self.0;
        let command = format!("cargo xtask bench {}", arguments.join(" "));
        writeln!(f, "`{}` on {host}", command.trim_end())?;
        for race in races {
            introduction(f, race)?;
            if !race.peers.is_empty() {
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

/// A table with one line per case, built a column at a time.
struct Table<'a> {
    rows: Vec<&'a Row>,
    /// Each begins with its heading.
    columns: Vec<Vec<String>>,
}

impl<'a> Table<'a> {
    fn new(rows: impl Iterator<Item = &'a Row>) -> Self {
        let mut table = Self { rows: rows.collect(), columns: Vec::new() };
        table.column("workload", |row| Some(row.name.clone()));
        table
    }

    fn column(&mut self, heading: impl Display, cell: impl Fn(&Row) -> Option<String>) {
        let cells = self.rows.iter().map(|row| cell(row).unwrap_or_default());
        self.columns.push([heading.to_string()].into_iter().chain(cells).collect());
    }

    fn write(&self, f: &mut Formatter<'_>, caption: &str) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{caption}\n")?;
        let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).fold(2, usize::max);
        let widths: Vec<_> = self.columns.iter().map(width).collect();
        for line in 0..=self.rows.len() {
            write!(f, "| {:1$} |", self.columns[0][line], widths[0])?;
            for (column, &width) in self.columns.iter().zip(&widths).skip(1) {
                write!(f, " {:>width$} |", column[line])?;
            }
            if line == 0 {
                write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
                widths[1..].iter().try_for_each(|&width| write!(f, "-{}:|", "-".repeat(width)))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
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
    let mut table = Table::new(raced(race).filter(|row| row.group != Group::Copy));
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
    let mut table = Table::new(raced(race));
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
    let mut table = Table::new(race.group(Group::Cliffs));
    table.column("shape", shape);
    for (i, backend) in race.backends.iter().enumerate() {
        table.column(format_args!("{} ms", backend.name), |row| Some(time(&row.backends[i])));
        table.column("of round", |row| Some(percent(row.bandwidth(i)? / race.baseline(row)?.bandwidth(i)?)));
    }
    table.write(f, "Awkward sizes, layouts and values: bandwidth as a share of the round case's.")
}

fn scaling(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let mut table = Table::new(race.group(Group::Scaling));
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
    let mut separator = "\n";
    for row in &race.rows {
        for (entrant, outcome) in
            race.backends.iter().zip(&row.backends).chain(race.peers.iter().zip(&row.peers))
        {
            if let Outcome::Failed(reason) | Outcome::Skipped(reason) = outcome {
                let reason = reason.lines().next().unwrap_or_default();
                writeln!(f, "{separator}- {} on {} ({}): {reason}", row.name, entrant.name, time(outcome))?;
                separator = "";
            }
        }
    }
    Ok(())
}
