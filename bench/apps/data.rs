//! The applications' inputs.

use fusor::prelude::*;

pub type A = Array<f32>;
/// One timed run, which returns its results. Making it puts the inputs on the device.
pub type Run = Box<dyn FnMut() -> Result<Vec<DynArray>>>;

#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl Size {
    pub fn pick<T>(self, small: T, cpu: T, gpu: T) -> T {
        [small, cpu, gpu].into_iter().nth(self.0).expect("there are three sizes")
    }
}

/// The same numbers as `Data` in `peers/apps.py`: a hash of the position and of the count of draws.
#[derive(Default)]
pub struct Data(u32);

impl Data {
    pub fn bits(&mut self, shape: &[usize]) -> Result<Array<u32>> {
        self.0 += 1;
        let mut h =
            Array::arange(0, shape.iter().product::<usize>() as u32, 1)? + self.0.wrapping_mul(0x9e37_79b1);
        for _ in 0..2 {
            h = ((&h >> 16) ^ &h) * 0x45d_9f3b;
        }
        ((&h >> 16) ^ &h).reshape(shape)
    }

    /// Uniform within `centre ± spread`.
    pub fn floats(&mut self, shape: &[usize], centre: f32, spread: f32) -> Result<A> {
        stored(((self.bits(shape)? >> 8).cast::<f32>()? / 8388608.0 - 1.0) * spread + centre)
    }

    pub fn weights(&mut self, shape: &[usize], fan_in: usize) -> Result<A> {
        self.floats(shape, 0.0, (3.0 / fan_in as f32).sqrt())
    }

    pub fn below(&mut self, shape: &[usize], limit: usize) -> Result<Array<u32>> {
        stored(self.bits(shape)? % limit as u32)
    }
}

pub fn stored<T: Element>(a: Array<T>) -> Result<Array<T>> {
    a.eval()?;
    Ok(a)
}
