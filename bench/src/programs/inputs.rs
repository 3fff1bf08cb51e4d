//! Inputs that `peers/programs/inputs.py` makes too, bit for bit.

use fusor::prelude::*;

use super::{A, D};

/// A number in [0, 1) from a position and a seed.
pub fn noise(i: usize, seed: u32) -> f32 {
    let mut h = (i as u32).wrapping_mul(2654435761).wrapping_add(seed.wrapping_mul(40503));
    h = (h ^ (h >> 15)).wrapping_mul(2246822519);
    h = (h ^ (h >> 13)).wrapping_mul(3266489917);
    (h >> 8) as f32 / 16777216.0
}

pub fn stored<T: Element>(elements: Vec<T>, shape: &[usize]) -> Result<Array<T>> {
    let array = Array::from_vec(elements, shape)?;
    array.eval()?;
    Ok(array)
}

/// `low + width * noise`, on the device.
pub fn field(shape: &[usize], seed: u32, low: f32, width: f32) -> Result<A> {
    stored((0..shape.iter().product()).map(|i| low + width * noise(i, seed)).collect(), shape)
}

/// [`field`] in `f64`.
pub fn field64(shape: &[usize], seed: u32, low: f64, width: f64) -> Result<D> {
    stored((0..shape.iter().product()).map(|i| low + width * f64::from(noise(i, seed))).collect(), shape)
}
