//! Dye in an incompressible fluid, by Stam's stable fluids. The browser's demo runs this same file.

use std::f32::consts::TAU;

use fusor::ndimage::{self, Mode, Order};
use fusor::prelude::*;

/// Jacobi's sweeps in a step. Few will do, since each step starts from the last one's pressure.
const SWEEPS: usize = 12;
/// How strongly the eddies that the grid smooths away are spun up again.
const SWIRL: f32 = 0.25;
/// What a step leaves of the speed, and of the dye.
const SPEED_KEPT: f32 = 0.99;
const DYE_KEPT: f32 = 0.994;
/// The spoon's radius, in heights of the tank.
const SPOON: f32 = 0.045;

type Grid = Array<f32>;

/// A spoon's move in one step. Positions are `[down, across]`, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Stir {
    pub from: [f32; 2],
    pub to: [f32; 2],
}

impl Stir {
    /// A spoon that draws figures of eight.
    pub fn wandering(step: u32) -> Self {
        let at = |step: u32| {
            let angle = TAU * (step % 240) as f32 / 240.0;
            [0.5 + 0.28 * (2.0 * angle).sin(), 0.5 + 0.34 * angle.sin()]
        };
        Self { from: at(step), to: at(step + 1) }
    }
}

/// A tank, on the device that was active when it was made. Lengths are in cells, and times in steps.
pub struct Fluid {
    /// Each cell's row and column.
    place: [Grid; 2],
    /// Down and across.
    speed: [Grid; 2],
    pressure: Grid,
    /// Red, green and blue.
    dye: [Grid; 3],
    steps: u32,
}

impl Fluid {
    pub fn new([rows, columns]: [usize; 2]) -> Result<Self> {
        let count = |len: usize| Array::arange(0.0, len as f32, 1.0);
        let zeros = Array::zeros([rows, columns])?;
        Ok(Self {
            place: [count(rows)?.expand_dims(1)?, count(columns)?],
            speed: [zeros.clone(), zeros.clone()],
            dye: [zeros.clone(), zeros.clone(), zeros.clone()],
            pressure: zeros,
            steps: 0,
        })
    }

    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// Starts one step, and does not wait for it.
    pub fn step(&mut self, stir: Stir) -> Result<()> {
        self.carry()?;
        self.stir(stir)?;
        self.spin_up()?;
        self.keep_volume()?;
        self.steps += 1;
        let ([down, across], [red, green, blue]) = (&self.speed, &self.dye);
        down.device().resolve_batch(&[down, across, &self.pressure, red, green, blue])
    }

    /// Each cell takes what was upstream of it.
    fn carry(&mut self) -> Result<()> {
        let upstream = stack(&[&self.place[0] - &self.speed[0], &self.place[1] - &self.speed[1]], 0)?;
        for (fields, kept) in [(&mut self.speed[..], SPEED_KEPT), (&mut self.dye[..], DYE_KEPT)] {
            for field in fields {
                *field = ndimage::map_coordinates(field, &upstream, Order::Linear, Mode::Nearest)? * kept;
            }
        }
        Ok(())
    }

    /// The spoon drags the fluid with it, and sheds dye as long as it moves.
    fn stir(&mut self, Stir { from, to }: Stir) -> Result<()> {
        let size = [0, 1].map(|axis| self.pressure.shape()[axis] as f32);
        let moved = [0, 1].map(|axis| (to[axis] - from[axis]) * size[axis]);
        let (radius, length) = (SPOON * size[0], moved[0].hypot(moved[1]));
        // The distance from its whole path, so that a quick stroke leaves no gaps.
        let [down, across] = [0, 1].map(|axis| &self.place[axis] - from[axis] * size[axis]);
        let along = ((&down * moved[0] + &across * moved[1]) / (length * length).max(1e-6)).clip(0.0, 1.0)?;
        let squared = (down - &along * moved[0]).square() + (across - &along * moved[1]).square();
        let touch = (-squared / (radius * radius)).exp() * (4.0 * length / radius).min(1.0);
        for (speed, moved) in self.speed.iter_mut().zip(moved) {
            *speed += &touch * (moved.clamp(-radius, radius) - &*speed);
        }
        for (dye, phase) in self.dye.iter_mut().zip([0.0, 1.0 / 3.0, 2.0 / 3.0]) {
            let share = 0.5 + 0.5 * (TAU * ((self.steps % 150) as f32 / 150.0 - phase)).cos();
            *dye += &touch * (2.0 * share * share - &*dye);
        }
        Ok(())
    }

    /// Vorticity confinement: a push round each eddy's centre.
    fn spin_up(&mut self) -> Result<()> {
        let curl = slope(&self.speed[1], 0)? - slope(&self.speed[0], 1)?;
        let (down, across) = (slope(&curl.abs(), 0)?, slope(&curl.abs(), 1)?);
        let push = SWIRL * curl / ((down.square() + across.square()).sqrt() + 1e-5);
        self.speed[0] += &push * across;
        self.speed[1] -= &push * down;
        Ok(())
    }

    /// Finds the pressure that lets as much out of each cell as comes in.
    fn keep_volume(&mut self) -> Result<()> {
        let outflow = |axis: usize| {
            let [before, after] = neighbours(&self.speed[axis], axis, Boundary::Constant(0.0))?;
            Result::<Grid>::Ok((after - before) * 0.5)
        };
        let outflow = outflow(0)? + outflow(1)?;
        // Only differences of pressure count, and this keeps its level from drifting.
        self.pressure *= 0.9;
        for _ in 0..SWEEPS {
            let [above, below] = neighbours(&self.pressure, 0, Boundary::Edge)?;
            let [left, right] = neighbours(&self.pressure, 1, Boundary::Edge)?;
            self.pressure = (above + below + left + right - &outflow) * 0.25;
        }
        for (axis, speed) in self.speed.iter_mut().enumerate() {
            *speed -= slope(&self.pressure, axis)?;
        }
        Ok(())
    }

    /// A pixel for each cell, whose bytes from the lowest are red, green, blue and alpha.
    pub fn pixels(&self) -> Result<Array<u32>> {
        let [red, green, blue] = self.dye.each_ref().map(|dye| (255.0 * dye / (dye + 0.35)).cast::<u32>());
        Ok(red? | green? << 8 | blue? << 16 | 0xff00_0000)
    }
}

/// The cells before and after each, along an axis.
fn neighbours(field: &Grid, axis: usize, wall: Boundary<f32>) -> Result<[Grid; 2]> {
    Ok(if axis == 0 {
        let padded = field.pad(&[(1, 1), (0, 0)], wall)?;
        [padded.slice(s![..-2])?, padded.slice(s![2..])?]
    } else {
        let padded = field.pad(&[(0, 0), (1, 1)], wall)?;
        [padded.slice(s![.., ..-2])?, padded.slice(s![.., 2..])?]
    })
}

fn slope(field: &Grid, axis: usize) -> Result<Grid> {
    let [before, after] = neighbours(field, axis, Boundary::Edge)?;
    Ok((after - before) * 0.5)
}
