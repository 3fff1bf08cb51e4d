//! A pseudo-spectral solver of two-dimensional incompressible flow on a periodic square.
//!
//! The vorticity is kept as its Fourier transform, where a derivative is a product and Poisson's
//! equation a quotient. Only the nonlinear term is formed on the grid.

use std::f32::consts::TAU;
use std::time::Instant;

use fusor::fft;
use fusor::prelude::*;

const SIDE: usize = 128;
const VISCOSITY: f32 = 2e-3;
const TIME_STEP: f32 = 0.01;
const STEPS: usize = 500;
const STEPS_PER_REPORT: usize = 100;

type Spectrum = Array<Complex<f32>>;

fn to_grid(spectrum: &Spectrum) -> Result<Array<f32>> {
    fft::irfftn(spectrum, [SIDE, SIDE], [-2, -1])
}

/// The operators of the equation, each as the factor that it applies to a spectrum.
struct Flow {
    d_dx: Spectrum,
    d_dy: Spectrum,
    /// From the vorticity to the stream function.
    poisson: Spectrum,
    /// Keeps the wavenumbers on which no product aliases.
    dealias: Spectrum,
    /// Half a step of viscosity, which is exact.
    decay: Spectrum,
}

impl Flow {
    fn new() -> Result<Self> {
        let spacing = 1.0 / SIDE as f32;
        let (kx, ky) = (fft::rfftfreq(SIDE, spacing)?, fft::fftfreq(SIDE, spacing)?.expand_dims(1)?);
        let squared = kx.square() + ky.square();
        Ok(Self {
            d_dx: kx.cast()? * Complex::i(),
            d_dy: ky.cast()? * Complex::i(),
            poisson: squared.eq(0.0)?.select(0.0, squared.recip())?.cast()?,
            dealias: kx.maximum(ky.abs())?.lt(SIDE as f32 / 3.0)?.cast()?,
            decay: (-VISCOSITY * TIME_STEP / 2.0 * squared).exp().cast()?,
        })
    }

    /// The two components of the velocity, along a first axis.
    fn velocity(&self, vorticity: &Spectrum) -> Result<Array<f32>> {
        let stream = vorticity * &self.poisson;
        to_grid(&stack(&[&(&self.d_dy * &stream), &-(&self.d_dx * &stream)], 0)?)
    }

    /// What being carried along by the flow adds to the vorticity in one step.
    fn advection(&self, vorticity: &Spectrum) -> Result<Spectrum> {
        let gradient = to_grid(&stack(&[&(&self.d_dx * vorticity), &(&self.d_dy * vorticity)], 0)?)?;
        let change = -TIME_STEP * (self.velocity(vorticity)? * gradient).sum(0)?;
        Ok(fft::rfftn(&change, ..)? * &self.dealias)
    }

    /// The classical Runge-Kutta step, with the viscosity as an integrating factor.
    fn step(&self, vorticity: &Spectrum) -> Result<Spectrum> {
        let [half, third, sixth] = [2.0f32, 3.0, 6.0].map(|n| Complex::from(n.recip()));
        let midway = &self.decay * vorticity;
        let a = &self.decay * self.advection(vorticity)?;
        let b = self.advection(&(&midway + &a * half))?;
        let c = self.advection(&(&midway + &b * half))?;
        let d = self.advection(&(&self.decay * (&midway + &c)))?;
        Ok(&self.decay * (midway + a * sixth + (b + c) * third) + d * sixth)
    }

    /// The mean kinetic energy, and the rate at which viscosity drains it.
    fn energy(&self, vorticity: &Spectrum) -> Result<(f32, f32)> {
        let energy = self.velocity(vorticity)?.square().mean(..)?;
        Ok((energy.item()?, VISCOSITY * to_grid(vorticity)?.square().mean(..)?.item()?))
    }
}

fn main() -> Result<()> {
    println!("two merging vortices, {SIDE} × {SIDE} points on {}", get_active_device()?.info());
    let x = Array::arange(0.0, SIDE as f32, 1.0)? * (TAU / SIDE as f32) - TAU / 2.0;
    let y = x.expand_dims(1)?;
    let vortex = |centre: f32| 5.0 * (-4.0 * ((&x - centre).square() + y.square())).exp();
    let initial = vortex(-0.7) + vortex(0.7);

    let flow = Flow::new()?;
    let mut vorticity = fft::rfftn(&(&initial - initial.mean(..)?), ..)? * &flow.dealias;
    // Advection conserves energy, so what is lost must be what viscosity has drained.
    let (mut budget, mut drain) = flow.energy(&vorticity)?;
    let start = Instant::now();
    for step in 1..=STEPS {
        vorticity = flow.step(&vorticity)?;
        let (energy, next_drain) = flow.energy(&vorticity)?;
        budget -= TIME_STEP * (drain + next_drain) / 2.0;
        drain = next_drain;
        if step % STEPS_PER_REPORT == 0 {
            println!("t = {:.1}: energy {energy:.5}, and {budget:.5} by its budget", step as f32 * TIME_STEP);
        }
    }
    println!("{STEPS} steps in {:.2?}", start.elapsed());
    Ok(())
}
