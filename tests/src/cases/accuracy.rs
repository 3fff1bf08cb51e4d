//! Every maths function is within its bound, over the whole range of each float type.

use crate::accuracy::{Effort, Function, measure};
use crate::prelude::*;

pub const CASES: &[Case] = cases![of_f32, of_f64, of_f16, of_bf16, of_computed_infinities];

fn within_bounds(cx: &Context, dtype: DType) -> Outcome {
    cx.require(dtype)?;
    let errors = measure(
        &cx.device(),
        dtype,
        Function::ALL,
        Effort { samples: cx.size(2000, 10_000), exhaustive: false },
    )?;
    let over: Vec<_> =
        errors.iter().filter(|worst| worst.ulps > worst.bound).map(ToString::to_string).collect();
    ensure!(over.is_empty(), "\n{}", over.join("\n"));
    Ok(())
}

fn of_f32(cx: &Context) -> Outcome {
    within_bounds(cx, DType::F32)
}

fn of_f64(cx: &Context) -> Outcome {
    within_bounds(cx, DType::F64)
}

fn of_f16(cx: &Context) -> Outcome {
    cx.require_large()?;
    within_bounds(cx, DType::F16)
}

fn of_bf16(cx: &Context) -> Outcome {
    cx.require_large()?;
    within_bounds(cx, DType::BF16)
}

/// A compiler may take what arithmetic has made for finite, where it assumes nothing of what was loaded.
fn of_computed_infinities(cx: &Context) -> Outcome {
    fn check<T: fusor::Float + Sample>(cx: &Context) -> Outcome {
        type Of<T> = fn(&Array<T>) -> Array<T>;
        let stored =
            Array::from_vec(vec![f32::INFINITY, f32::NEG_INFINITY, f32::NAN], [3])?.cast::<T>()?.copy()?;
        let functions: [Of<T>; _] = [
            Array::ln,
            Array::log2,
            Array::ln_1p,
            Array::exp,
            Array::sin,
            Array::tanh,
            Array::asinh,
            Array::cbrt,
            Array::erfc,
        ];
        stored.eval()?;
        functions.into_iter().take(cx.size(2, usize::MAX)).try_for_each(|function| {
            let both = stack(&[&function(&(&stored + T::one())), &function(&(&stored * stored.abs()))], 0)?;
            let expected = function(&stored).to_vec()?;
            check_equal(&both, &[2, 3], &expected.repeat(2))
        })
    }
    check::<f32>(cx)?;
    cx.require(DType::F64)?;
    check::<f64>(cx)
}
