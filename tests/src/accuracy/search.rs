//! Finds where an `f32` function is worst, by trying every operand on the device.

use fusor::{Array, Result};

use super::Function;

/// The operands of one launch, and those that share one finalist.
const LAUNCH: u32 = 1 << 26;
const HEAT: u32 = 1 << 20;

/// Of each run of neighbouring operands, the one where the function is furthest from its own `f64` form.
pub fn finalists(function: Function, ieee: bool) -> Result<Vec<[f64; 2]>> {
    let (normal, beyond) = (f64::from(f32::MIN_POSITIVE), 2f64.powi(128));
    let launch = |first: u32| {
        let x = (Array::arange(0, LAUNCH, 1)?.reshape([LAUNCH as usize / HEAT as usize, HEAT as usize])?
            + first)
            .bitcast::<f32>()?;
        let wide = x.cast::<f64>()?;
        let found = function.apply(&x, &x)?.cast::<f64>()?.clip(-beyond, beyond)?;
        let truth = function.apply(&wide, &wide)?.clip(-beyond, beyond)?;
        let binade = (truth.abs().maximum(normal)?.bitcast::<u64>()? & (0x7ff << 52)).bitcast::<f64>()?;
        let binade = match function {
            Function::LnGamma => x.lt(0.0)?.select(binade.maximum(1.0)?, binade)?,
            _ => binade,
        };
        let flushed = truth.abs().lt(if ieee { 0.0 } else { normal })? & found.eq(0.0)?;
        let excused = (found.is_nan() & truth.is_nan()) | flushed;
        let worst = excused.select(0.0, (found - truth).abs() / binade)?.argmax(1)?;
        worst.eval().map(|()| (first, worst))
    };
    let mut finalists = Vec::new();
    for (first, worst) in (0..=u32::MAX).step_by(LAUNCH as usize).map(launch).collect::<Result<Vec<_>>>()? {
        let bits = (0..).zip(worst.to_vec()?).map(|(heat, place)| first + heat * HEAT + place);
        finalists.extend(bits.map(|bits| [f32::from_bits(bits).into(); 2]));
    }
    Ok(finalists)
}
