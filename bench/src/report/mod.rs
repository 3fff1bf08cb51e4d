//! The files of a run: its figures, their tables and their charts.

mod chart;
mod programs;
mod table;
mod tables;

use std::path::Path;

use crate::Fallible;
use crate::results::{Median, Outcome, Results};

/// The file that holds the figures.
pub const FIGURES: &str = "results.json";
const MIB: f64 = (1 << 20) as f64;

/// A time in ms to three figures, or why there is none.
pub fn time(outcome: &Outcome<impl Median>) -> String {
    match outcome {
        Outcome::Timed(timing) => figure(timing.median_ms()),
        Outcome::TooSlow(_) => "too slow".into(),
        Outcome::Skipped(_) => "skipped".into(),
        Outcome::Failed(_) => "fails".into(),
    }
}

/// `value` to at least three significant figures.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}

/// Writes a file in `folder`, making that if need be.
pub fn write(folder: &Path, name: &str, text: &str) -> Fallible<()> {
    let path = folder.join(name);
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
    Ok(written.map_err(|error| format!("{}: {error}", path.display()))?)
}

/// Writes `results.json`.
pub fn save(results: &Results, folder: &Path) -> Fallible<()> {
    write(folder, FIGURES, &(serde_json::to_string(results)? + "\n"))
}

/// Reads what [`save`] wrote.
pub fn load(path: &Path) -> Fallible<Results> {
    let read = || -> Fallible<Results> { Ok(serde_json::from_str(&std::fs::read_to_string(path)?)?) };
    Ok(read().map_err(|error| format!("{}: {error}", path.display()))?)
}

/// Writes `results.md`, and a chart for each race of cases that had peers. Returns the tables.
pub fn render(results: &Results, folder: &Path) -> Fallible<String> {
    for race in results.races.iter().filter(|race| !race.peers.is_empty() && !race.rows.is_empty()) {
        let name = if race.host_memory.is_some() { "cpu.svg" } else { "gpu.svg" };
        write(folder, name, &chart::Chart(race).to_string())?;
    }
    let tables = tables::Tables(results).to_string();
    write(folder, "results.md", &tables)?;
    Ok(tables)
}
