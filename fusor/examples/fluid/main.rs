//! Stirs dye into a fluid, and writes a picture of it: `fluid [OUT.png]`.
//!
//! `cargo xtask demo` runs the same `flow.rs` in a browser, where the pointer stirs.

mod flow;

use std::error::Error;
use std::time::Instant;

use flow::{Fluid, Stir};
use fusor::prelude::*;

const ROWS: usize = 288;
const COLUMNS: usize = 512;
const STEPS: u32 = 300;

fn write_png(path: &str, pixels: &[u32]) -> Result<(), Box<dyn Error>> {
    let mut encoder = png::Encoder::new(std::fs::File::create(path)?, COLUMNS as u32, ROWS as u32);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&Vec::from_iter(pixels.iter().flat_map(|pixel| pixel.to_le_bytes())))?;
    Ok(writer.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or("fluid.png".into());
    println!("{STEPS} steps of {ROWS} × {COLUMNS} cells on {}", get_active_device()?.info());
    let (mut fluid, start) = (Fluid::new([ROWS, COLUMNS])?, Instant::now());
    while fluid.steps() < STEPS {
        fluid.step(Stir::wandering(fluid.steps()))?;
    }
    let pixels = fluid.pixels()?.to_vec()?;
    println!("{:.0} steps a second", f64::from(STEPS) / start.elapsed().as_secs_f64());
    write_png(&path, &pixels).map_err(|error| format!("{path}: {error}"))?;
    println!("wrote {path}");
    Ok(())
}
