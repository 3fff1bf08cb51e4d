//! Prices four million European options by the Black-Scholes formula, and checks the first against a
//! Monte Carlo simulation.
//!
//! The formula is some thirty array operations with two results. They fuse into one kernel.

use std::f32::consts::FRAC_1_SQRT_2;
use std::time::Instant;

use fusor::prelude::*;

const OPTIONS: usize = 1 << 22;
const PATHS: usize = 1 << 24;
const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

type Floats = Array<f32>;

fn normal_cdf(x: &Floats) -> Floats {
    0.5 + 0.5 * (x * FRAC_1_SQRT_2).erf()
}

/// The prices of a call and of a put.
fn black_scholes(spot: &Floats, strike: &Floats, years: &Floats) -> (Floats, Floats) {
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / &spread;
    let present_strike = strike * (-RATE * years).exp();
    let call = spot * normal_cdf(&d1) - &present_strike * normal_cdf(&(&d1 - spread));
    let put = &call + present_strike - spot;
    (call, put)
}

/// The price of a call as its mean discounted payoff, and the standard error of that.
fn monte_carlo(rng: &mut Rng, spot: f32, strike: f32, years: f32) -> Result<(f32, f32)> {
    let drift = (RATE - 0.5 * VOLATILITY * VOLATILITY) * years;
    let growth = (drift + VOLATILITY * years.sqrt() * rng.normal::<f32>([PATHS])?).exp();
    let payoff = (spot * growth - strike).maximum(0.0)? * (-RATE * years).exp();
    Ok((payoff.mean(..)?.item()?, payoff.std(.., 1)?.item()? / (PATHS as f32).sqrt()))
}

fn main() -> Result<()> {
    let device = get_active_device()?;
    let mut rng = Rng::new(7);
    let mut between = |low: f32, high: f32| rng.uniform::<f32>([OPTIONS]).map(|x| low + (high - low) * x);
    let (spot, strike, years) = (between(80.0, 120.0)?, between(80.0, 120.0)?, between(0.25, 3.0)?);
    device.resolve_batch(&[&spot, &strike, &years])?;

    println!("{OPTIONS} options on {}", device.info());
    for run in ["first run, which compiles", "second run"] {
        device.sync()?;
        let (start, launched) = (Instant::now(), device.stats().kernels_launched);
        let (call, put) = black_scholes(&spot, &strike, &years);
        device.resolve_batch(&[&call, &put])?;
        device.sync()?;
        println!("{run}: {:.2?}, {} kernel", start.elapsed(), device.stats().kernels_launched - launched);
    }

    let (call, put) = black_scholes(&spot, &strike, &years);
    let table = stack(&[&spot, &strike, &years, &call, &put], 1)?.slice(s![..4])?;
    println!("\nspot, strike, years, call, put\n{table:.2}");
    let first = table.slice(s![0])?.to_vec()?;
    let (price, error) = monte_carlo(&mut rng, first[0], first[1], first[2])?;
    println!(
        "\nthe first call is {:.3} by the formula, and {price:.3} ± {error:.3} by {PATHS} paths",
        first[3]
    );
    Ok(())
}
