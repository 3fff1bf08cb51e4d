//! Checks the derivatives and the `vmap` of a random program.

use fusor::prelude::*;

use super::generate::generate;
use super::smooth::Smooth;
use super::wrap::Wrapper;
use crate::calculus::{Arrays, Check, Precision};
use crate::oracle::Arithmetic;

pub fn check_seed(seed: u64, device: &Device) -> Result<(), String> {
    let precision = if seed.is_multiple_of(3) { Precision::Single } else { Precision::best_of(device) };
    let smooth = Smooth::part_of(&generate(seed, &device.info().dtypes, Arithmetic::Ieee), seed, precision);
    // Half are within a loop or another closure, and some have their second derivatives checked.
    let wrapper = Wrapper::ALL.get(seed as usize % (2 * Wrapper::ALL.len())).copied();
    let is_twice = seed.is_multiple_of(7) && precision == Precision::Double;
    let check = |smooth: &Smooth| {
        let function = &|precision, arguments: &Arrays| match wrapper {
            Some(wrapper) => {
                let closure =
                    |given: &Arrays| Ok(Vec::from_iter(smooth.call(precision, given)?.into_iter().map(Some)));
                Ok(wrapper.call(arguments, &closure)?.into_iter().flatten().flatten().collect())
            }
            None => smooth.call(precision, arguments),
        };
        let Smooth { points: [first, second], direction, scale, .. } = smooth;
        let check = Check { function, precision, points: [first, second], direction, scale: *scale };
        match wrapper {
            Some(Wrapper::WhileLoop) => check.forward().and_then(|_| check.batched()),
            _ if is_twice => {
                check.all().and_then(|()| Check { scale: scale * scale, ..check }.second_order())
            }
            _ => check.all(),
        }
    };
    if smooth.results.is_empty() {
        return Ok(());
    }
    check(&smooth).map_err(|failure| {
        let mut parts =
            smooth.program.steps.iter().filter_map(|step| step.defines()).map(|id| smooth.only(id));
        let (failure, least) =
            parts.find_map(|part| Some((check(&part).err()?, part))).unwrap_or((failure, smooth.clone()));
        let argument =
            |(id, own): (_, &crate::oracle::Tensor)| format!("v{id}: {} {:?}", own.dtype, own.shape);
        let arguments = Vec::from_iter(least.arguments.iter().zip(&least.points[0]).map(argument)).join(", ");
        format!(
            "{failure}\nin {precision:?} and {wrapper:?}, from {arguments} to {:?}\n{}",
            least.results, least.program
        )
    })
}
