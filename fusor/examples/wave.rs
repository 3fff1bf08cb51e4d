//! Sends a wave through two slits, and writes a picture of it: `wave [OUT.png]`.
//!
//! The loop has no `eval`. Each step is recorded, and runs fused once enough has piled up.

use std::error::Error;
use std::f32::consts::TAU;
use std::time::Instant;

use fusor::prelude::*;

const ROWS: usize = 480;
const COLUMNS: usize = 720;
const STEPS: usize = 1500;
/// In cells a step. The scheme is stable up to the square root of a half.
const SPEED: f32 = 0.6;
/// Lengths are in cells.
const WAVELENGTH: f32 = 18.0;
const SPONGE: f32 = 50.0;
const SOURCE_AT: f32 = 70.0;
const WALL_AT: f32 = 180.0;
const SLIT_FROM_MIDDLE: f32 = 36.0;
const SLIT_WIDTH: f32 = 14.0;

type Grid = Array<f32>;

fn laplacian(u: &Grid) -> Result<Grid> {
    Ok(u.roll(1, 0)? + u.roll(-1, 0)? + u.roll(1, 1)? + u.roll(-1, 1)? - 4.0 * u)
}

/// The height of the wave at the end, and where the wall is.
fn simulate() -> Result<(Grid, Array<bool>)> {
    let x = Array::arange(0.0, COLUMNS as f32, 1.0)?;
    let y = (Array::arange(0.5, ROWS as f32, 1.0)? - ROWS as f32 / 2.0).abs().expand_dims(1)?;
    let wall = (&x - WALL_AT).abs().lt(3.0)? & (&y - SLIT_FROM_MIDDLE).abs().gt(SLIT_WIDTH / 2.0)?;
    let source = (-((&x - SOURCE_AT).square() + y.square()) / 8.0).exp();
    // Friction that grows towards the edges soaks the wave up before it can wrap round.
    let to_edge = x.minimum(COLUMNS as f32 - &x)?.minimum(ROWS as f32 / 2.0 - &y)?;
    let retained = wall.select(0.0, 1.0 - 0.2 * (1.0 - to_edge / SPONGE).maximum(0.0)?.square())?;
    x.device().resolve_batch(&[&source, &retained])?;

    let (mut height, mut velocity) = (source.zeros_like(), source.zeros_like());
    for step in 0..STEPS {
        let push = (TAU * SPEED / WAVELENGTH * step as f32).sin();
        velocity = (velocity + SPEED * SPEED * laplacian(&height)? + push * &source) * &retained;
        height += &velocity;
    }
    Ok((height, wall))
}

/// Rows of RGB pixels: crests in orange and troughs in blue, with the wall in white.
fn paint(height: &Grid, wall: &Array<bool>) -> Result<Array<u8>> {
    let level = (height / height.abs().quantile(0.8, ..)?).tanh().expand_dims(-1)?;
    let (crest, trough) =
        (Array::from_slice(&[255.0, 160.0, 50.0], [3])?, Array::from_slice(&[40.0, 130.0, 255.0], [3])?);
    let colour = level.gt(0.0)?.select(crest, trough)? * level.abs();
    wall.expand_dims(-1)?.select(255.0, colour)?.cast()
}

fn write_png(path: &str, pixels: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut encoder = png::Encoder::new(std::fs::File::create(path)?, COLUMNS as u32, ROWS as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    Ok(writer.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or("wave.png".into());
    let device = get_active_device()?;
    println!("{STEPS} steps of {ROWS} × {COLUMNS} cells on {}", device.info());
    let start = Instant::now();
    let (height, wall) = simulate()?;
    let pixels = paint(&height, &wall)?.to_vec()?;
    println!("{:.2?}, {} kernels", start.elapsed(), device.stats().kernels_launched);
    write_png(&path, &pixels).map_err(|error| format!("{path}: {error}"))?;
    println!("wrote {path}");
    Ok(())
}
