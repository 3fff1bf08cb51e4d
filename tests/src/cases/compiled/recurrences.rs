//! Loops that run within one kernel.

use fusor::{iterate, scan};

use super::{Ints, ramp};
use crate::prelude::*;

/// Evaluates `result`, which must take about one launch for each few thousand steps.
fn check_few_kernels<T: Element>(cx: &Context, result: &Array<T>, most: u64) -> Outcome {
    let (_, counts) = cx.count(|| Ok(result.eval()?))?;
    ensure!(counts.launched <= most, "{counts:?}");
    Ok(())
}

pub fn states_of_any_type_pass_from_turn_to_turn(cx: &Context) -> Outcome {
    type State = (Array<u8>, Array<i16>, Array<bool>);
    let step = |(bytes, shorts, flags): State, step: &Array<u32>| {
        let next = &bytes * 7 + step.cast::<u8>()? + flags.cast::<u8>()?;
        Ok((next.clone(), &shorts * -3 / 2 + bytes.cast::<i16>()?, flags ^ next.gt(100)?))
    };
    for len in [1, cx.size(67, 4099)] {
        let start = (ramp(&[len])?.cast()?, ramp(&[len])?.cast()?, ramp(&[len])?.gt(0)?);
        let compiled = iterate(150, &start, step)?;
        let plain = (0..150).try_fold(start, |state, at| step(state, &Array::scalar(at)?))?;
        check_few_kernels(cx, &compiled.0, 3)?;
        check_same(&compiled.0, &plain.0)?;
        check_same(&compiled.1, &plain.1)?;
        check_same(&compiled.2, &plain.2)?;
    }
    // A quarter turn is exact.
    let start = Array::from_parts(&ramp(&[5])?.cast::<f32>()?, 2.0)?;
    let turned = iterate(400, &start, |z, _| Ok(z * Complex::new(0.0, 1.0)))?;
    check_few_kernels(cx, &turned, 3)?;
    check_close(&turned, &[5], &start.to_vec()?, 0.0)
}

pub fn components_mix_in_registers(cx: &Context) -> Outcome {
    for (shape, axis) in [([3, 301], 0), ([301, 3], 1)] {
        let (start, gain) = (ramp(&shape)?, ramp(&[301])?);
        let step = |state: Ints| {
            let [x, y, z] =
                [0, 1, 2].map(|at| state.move_axis(axis, 0).and_then(|parts| parts.slice(s![at])));
            let (x, y, z) = (x?, y?, z?);
            stack(&[&(&y - &x), &(&x * &gain - &z), &(x * y + z)], axis)
        };
        let compiled = iterate(200, &start, |state, _| step(state))?;
        check_few_kernels(cx, &compiled, 4)?;
        check_same(&compiled, &(0..200).try_fold(start.clone(), |state, _| step(state))?)?;
    }
    Ok(())
}

pub fn rows_move_on_with_each_turn(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    // The first is longer than one launch, and the last is read across its rows.
    let inputs = [
        ramp(&[cx.size(20_001, 300_001), 2])?,
        ramp(&[150, 1001])?.flip(0)?,
        ramp(&[70, 90, 130])?.permute([0, 2, 1])?,
    ];
    for inputs in inputs {
        let (row, elements) = (&inputs.shape()[1..], inputs.to_vec()?);
        let add = |level: Ints, row: Ints| Ok(&level * 3 + row).map(|level| (level.clone(), level));
        let (last, levels) = scan(&Ints::zeros(row)?, &inputs, add)?;
        check_few_kernels(cx, &levels, 2 + inputs.shape()[0] as u64 / 1000)?;
        let (len, mut expected) = (last.len(), elements);
        for at in len..expected.len() {
            expected[at] = expected[at - len].wrapping_mul(3).wrapping_add(expected[at]);
        }
        check_equal(&levels, inputs.shape(), &expected)?;
        check_equal(&last, row, &expected[expected.len() - len..])?;
    }
    Ok(())
}
