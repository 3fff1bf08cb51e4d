//! Finds a hidden wave speed from what sensors heard, and draws it beside the truth: `wave_inversion [OUT.png]`.
//!
//! The simulation is an ordinary `scan`, which `vmap` runs for every source at once. `value_and_grad` then says how the
//! speed in each cell should change, for the simulated sensors to agree with the real ones.

use std::error::Error;
use std::f32::consts::{PI, TAU};
use std::time::Instant;

use fusor::prelude::*;
use fusor::{scan, value_and_grad, vmap};

const SOURCES: usize = 8;
const SENSORS: usize = 64;
const ROUNDS: usize = 40;
/// In cells a step. The scheme is stable up to the square root of a half.
const USUAL_SPEED: f32 = 0.5;
const SPEED_RANGE: f32 = 0.06;
/// In steps.
const PERIOD: f32 = 20.0;
/// The picture's pixels to a cell.
const ZOOM: usize = 4;

type Grid = Array<f32>;

/// A ring of sources and sensors round what is hidden.
struct Survey {
    sources: Grid,
    /// Positions in a flattened grid.
    sensors: Array<u32>,
    pulse: Grid,
    /// What friction leaves of the velocity. It soaks the wave up outside the ring.
    retained: Grid,
    is_inside: Array<bool>,
}

/// The distance of each cell from a point, in a grid from -1 to 1.
fn distances(side: usize, [x, y]: [f32; 2]) -> Result<Grid> {
    let line = Array::linspace(-1.0, 1.0, side)?;
    (&line - x).hypot(line.expand_dims(1)? - y)
}

impl Survey {
    fn new(side: usize) -> Result<Self> {
        let ring = |count: usize| {
            let cell = |along: f32| ((1.0 + 0.7 * along) * (side - 1) as f32 / 2.0).round() as u32;
            let places = (0..count).map(|k| (TAU * k as f32 / count as f32).sin_cos());
            Array::from_vec(places.map(|(y, x)| cell(y) * side as u32 + cell(x)).collect(), [count])
        };
        let cells = Array::arange(0, (side * side) as u32, 1)?.reshape([side, side])?;
        let phase = (Array::arange(0.0, 2.2 * side as f32, 1.0)? * (PI / PERIOD) - PI).square();
        let radius = distances(side, [0.0, 0.0])?;
        Ok(Self {
            sources: cells.eq(ring(SOURCES)?.reshape([SOURCES, 1, 1])?)?.cast()?,
            sensors: ring(SENSORS)?,
            pulse: (1.0 - 2.0 * &phase) * (-phase).exp(),
            retained: 1.0 - 0.3 * ((&radius - 0.75) * 4.0).clip(0.0, 1.0)?.square(),
            is_inside: radius.lt(0.6)?,
        })
    }

    /// `[sources, steps, sensors]`.
    fn listen(&self, speed: &Grid) -> Result<Grid> {
        let stiffness = speed.square();
        vmap(&self.sources, |source| {
            let still = (source.zeros_like(), source.zeros_like());
            let step = |(height, velocity): (Grid, Grid), push: Grid| {
                let around =
                    height.roll(1, 0)? + height.roll(-1, 0)? + height.roll(1, 1)? + height.roll(-1, 1)?;
                let velocity =
                    (velocity + &stiffness * (around - 4.0 * &height) + push * source) * &self.retained;
                let heard = height.flatten().take(&self.sensors, 0)?;
                Ok(((height + &velocity, velocity), heard))
            };
            Ok(scan(&still, &self.pulse, step)?.1)
        })
    }

    /// Descends with momentum from a uniform guess, in steps that get shorter.
    fn invert(&self, heard: &Grid) -> Result<Grid> {
        let mut speed = self.retained.full_like(USUAL_SPEED);
        let mut heading = speed.zeros_like();
        for round in 0..ROUNDS {
            let (misfit, slopes) =
                value_and_grad(&speed, |speed| (self.listen(speed)? - heard).square().sum(..))?;
            let slopes = self.is_inside.select::<f32>(slopes, 0.0)?;
            heading = 0.7 * heading + &slopes / slopes.abs().max(..)?;
            speed -= 0.1 * SPEED_RANGE * 0.93_f32.powi(round as i32) * &heading;
            speed.device().resolve_batch(&[&misfit, &speed, &heading])?;
            if round % 5 == 0 {
                println!("round {round}: misfit {:.5}", misfit.item()?);
            }
        }
        Ok(speed)
    }
}

/// The true speed, and the one that is found.
fn truth_and_estimate(side: usize) -> Result<[Grid; 2]> {
    let disc =
        |centre, radius: f32| Ok::<_, fusor::Error>(((radius - distances(side, centre)?) * 50.0).sigmoid());
    let hidden = disc([-0.22, -0.15], 0.2)? - disc([0.25, 0.2], 0.16)? + 0.6 * disc([0.2, -0.28], 0.09)?;
    let (survey, truth) = (Survey::new(side)?, USUAL_SPEED + SPEED_RANGE * hidden);
    let estimate = survey.invert(&survey.listen(&truth)?)?;
    Ok([truth, estimate])
}

/// How far the estimate is from the truth, as a share of how far the first guess was.
fn error_left([truth, estimate]: &[Grid; 2]) -> Result<f32> {
    ((estimate - truth).square().sum(..)? / (truth - USUAL_SPEED).square().sum(..)?).sqrt().item()
}

/// Side by side, with fast in red and slow in blue.
fn write_png(path: &str, [truth, estimate]: &[Grid; 2]) -> Result<(), Box<dyn Error>> {
    let level = ((concat(&[truth, estimate], 1)? - USUAL_SPEED) / SPEED_RANGE).clip(-1.0, 1.0)?;
    let level = level.repeat(ZOOM, 0)?.repeat(ZOOM, 1)?.expand_dims(-1)?;
    let (fast, slow) =
        (Array::from_slice(&[60.0, 210.0, 215.0], [3])?, Array::from_slice(&[220.0, 150.0, 70.0], [3])?);
    let pixels = (255.0 - level.gt(0.0)?.select::<f32>(fast, slow)? * level.abs()).cast::<u8>()?;
    let mut encoder =
        png::Encoder::new(std::fs::File::create(path)?, pixels.shape()[1] as u32, pixels.shape()[0] as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels.to_vec()?)?;
    Ok(writer.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (path, start) = (std::env::args().nth(1).unwrap_or("wave_inversion.png".into()), Instant::now());
    println!("{SOURCES} sources and {SENSORS} sensors, on {}", get_active_device()?.info());
    let speeds = truth_and_estimate(112)?;
    println!("{:.0}% of the error is left, after {:.2?}", 100.0 * error_left(&speeds)?, start.elapsed());
    write_png(&path, &speeds).map_err(|error| format!("{path}: {error}"))?;
    println!("wrote {path}, with the truth on the left");
    Ok(())
}

#[test]
fn it_finds_the_hidden_speed() -> Result<()> {
    let left = error_left(&truth_and_estimate(48)?)?;
    assert!(left < 0.35, "{left}");
    Ok(())
}
