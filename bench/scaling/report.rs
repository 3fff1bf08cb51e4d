//! The tables, in Markdown.

use crate::Row;

const MODEL_RANKS: f64 = 1000.0;
/// The network that the model assumes: seconds a message, and bytes a second for each rank.
const LATENCY: f64 = 2e-6;
const BANDWIDTH: f64 = 1e9;

fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.3}", seconds * 1e3)
}

/// NumPy's time and its ratio to ours.
fn peer(numpy: Option<f64>, ours: f64) -> String {
    numpy.map_or("- | -".into(), |numpy| format!("{} | {:.1}×", milliseconds(numpy), numpy / ours))
}

pub fn print(rows: &[Row], side: usize) {
    let title = format!("Weak scaling, {side}² cells a rank, ms a step");
    heading(&title, &["ranks", "fusor", "independent copies", "efficiency", "NumPy", "NumPy / fusor"]);
    for Row { ranks, weak, numpy, .. } in rows {
        let (job, copies, efficiency) =
            (milliseconds(weak.job), milliseconds(weak.copies), weak.copies / weak.job);
        let peer = peer(numpy.map(|times| times[0]), weak.job);
        println!("| {ranks} | {job} | {copies} | {:.0}% | {peer} |", 100.0 * efficiency);
    }

    let title = format!("Strong scaling, {}² cells in all, ms a step", 2 * side);
    heading(&title, &["ranks", "fusor", "independent copies", "speed-up", "NumPy", "NumPy / fusor"]);
    for Row { ranks, strong, numpy, .. } in rows {
        let (job, copies) = (milliseconds(strong.job), milliseconds(strong.copies));
        let peer = peer(numpy.map(|times| times[1]), strong.job);
        println!("| {ranks} | {job} | {copies} | {:.1}× | {peer} |", rows[0].strong.job / strong.job);
    }

    heading("Fixed cost of a step of `iterate`, on blocks of a few rows", &["ranks", "ms"]);
    rows.iter().for_each(|row| println!("| {} | {} |", row.ranks, milliseconds(fixed_cost(row))));

    if let Some(largest) = rows.iter().max_by_key(|row| row.ranks).filter(|row| row.ranks > 1) {
        model(largest, side);
    }
}

fn fixed_cost(row: &Row) -> f64 {
    (row.thin.job - row.thin.copies).max(0.0)
}

/// Square blocks with four neighbours, and no credit for overlap.
fn model(measured: &Row, side: usize) {
    let cell = measured.weak.copies / (side * side) as f64;
    // The fixed cost was measured with two faces.
    let fixed = 2.0 * fixed_cost(measured);
    // A note of any failure goes with each face, and one more to a distant rank.
    let notes = 5.0 * LATENCY;
    let title =
        format!("A model of {MODEL_RANKS} ranks, not a measurement: {:.2} ns a cell, ms a step", cell * 1e9);
    heading(&title, &["block", "compute", "halo", "fixed and notes", "halo / compute", "efficiency"]);
    for side in [512.0, 1024.0, 2048.0, 4096.0, 8192.0] {
        let (compute, halo) = (cell * side * side, 4.0 * (LATENCY + 4.0 * side / BANDWIDTH));
        let times = [compute, halo, fixed + notes];
        let (ratio, efficiency) = (100.0 * halo / compute, 100.0 * compute / times.iter().sum::<f64>());
        println!("| {side}² | {} | {ratio:.1}% | {efficiency:.0}% |", times.map(milliseconds).join(" | "));
    }
}
