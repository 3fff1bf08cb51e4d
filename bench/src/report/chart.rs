//! The fused workloads' ratios as an SVG bar chart, on a logarithmic axis so that losses show as much
//! as wins.

use std::fmt::{self, Display, Formatter};

use crate::cases::Group;
use crate::results::Race;

const COLOURS: [&str; 4] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"];
const WIDTH: f64 = 760.0;
/// The plot's edges.
const LEFT: f64 = 150.0;
const RIGHT: f64 = WIDTH - 50.0;
const TOP: f64 = 90.0;
const BAR: f64 = 12.0;
const GAP: f64 = 9.0;

pub struct Chart<'a>(pub &'a Race);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn text(f: &mut Formatter<'_>, (x, y): (f64, f64), attributes: &str, words: impl Display) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escaped(&words.to_string()))
}

fn block(f: &mut Formatter<'_>, (x, y): (f64, f64), (width, height): (f64, f64), fill: &str) -> fmt::Result {
    writeln!(f, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#)
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let race = self.0;
        let backends = || 0..race.backends.len();
        let mut lines: Vec<(&str, Vec<Option<f64>>)> = race
            .group(Group::Fused)
            .map(|row| (&*row.name, backends().map(|i| row.speedup(i)).collect()))
            .collect();
        lines.push(("geometric mean", backends().map(|i| Some(race.standing(i)?.geometric_mean)).collect()));

        let octaves = || lines.iter().flat_map(|line| line.1.iter().flatten()).map(|ratio| ratio.log2());
        let low = octaves().fold(0.0, f64::min).floor();
        let high = octaves().fold(1.0, f64::max).ceil();
        let x = |ratio: f64| LEFT + (ratio.log2() - low) / (high - low) * (RIGHT - LEFT);
        let pitch = BAR * race.backends.len() as f64 + GAP;
        let bottom = TOP + pitch * lines.len() as f64;
        let height = bottom + 28.0;

        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">"#
        )?;
        block(f, (0.0, 0.0), (WIDTH, height), "#fff")?;
        let title = format_args!("Speed against the best peer on each workload: {}", race.backends[0].detail);
        text(f, (16.0, 26.0), r#"font-size="15" font-weight="bold""#, title)?;
        let peers: Vec<_> = race.peers.iter().map(|peer| &*peer.name).collect();
        text(
            f,
            (16.0, 46.0),
            r##"fill="#555""##,
            format_args!("Peers: {}. Above 1× fusor is faster.", peers.join(", ")),
        )?;
        for (i, backend) in race.backends.iter().enumerate() {
            let left = LEFT + 120.0 * i as f64;
            block(f, (left, 62.0), (BAR, BAR), COLOURS[i % COLOURS.len()])?;
            text(f, (left + BAR + 5.0, 72.0), "", format_args!("fusor {}", backend.name))?;
        }
        for octave in low as i32..=high as i32 {
            let ratio = 2.0_f64.powi(octave);
            block(
                f,
                (x(ratio) - 0.5, TOP - GAP),
                (1.0, bottom - TOP + GAP),
                if octave == 0 { "#333" } else { "#ddd" },
            )?;
            text(f, (x(ratio), bottom + 16.0), r#"text-anchor="middle""#, format_args!("{ratio}×"))?;
        }
        for (line, (name, ratios)) in lines.iter().enumerate() {
            let top = TOP + pitch * line as f64;
            let weight = if line + 1 == lines.len() { "bold" } else { "normal" };
            let style = format!(r#"text-anchor="end" font-weight="{weight}""#);
            text(f, (LEFT - 12.0, top + (pitch - GAP) / 2.0 + 4.0), &style, name)?;
            for (i, ratio) in ratios.iter().enumerate() {
                let y = top + BAR * i as f64;
                let (start, end) =
                    ratio.map_or((x(1.0), x(1.0)), |ratio| (x(ratio.min(1.0)), x(ratio.max(1.0))));
                block(f, (start, y), (end - start, BAR - 1.0), COLOURS[i % COLOURS.len()])?;
                let label = ratio.map_or("not timed".into(), |ratio| format!("{ratio:.2}×"));
                text(f, (end + 4.0, y + BAR - 2.5), r#"font-size="10""#, label)?;
            }
        }
        writeln!(f, "</svg>")
    }
}
