//! Formulas of one element, at the ends of the range. The answers are NumPy's.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};

use super::{INF, NAN, named, vector};
use crate::prelude::*;

type Function = fn(&Array<Complex<f32>>) -> Array<Complex<f32>>;

pub fn complex_functions_far_out(_: &Context) -> Outcome {
    const HUGE: f32 = 3e38;
    let (root, log) = (0.5f32.sqrt(), 89.636_566);
    let table: [(Function, &[[f32; 4]]); 8] = [
        (Array::signum, &[[HUGE, -HUGE, root, -root], [3.0, INF, 0.0, 1.0], [INF, INF, NAN, NAN]]),
        (Array::exp, &[[-INF, NAN, 0.0, 0.0], [INF, INF, INF, NAN], [1.0, INF, NAN, NAN]]),
        (Array::cosh, &[[NAN, 0.0, NAN, 0.0], [0.0, INF, NAN, 0.0], [-INF, INF, INF, NAN]]),
        (Array::tanh, &[[-INF, INF, -1.0, 0.0], [100.0, INF, NAN, NAN], [NAN, 0.0, NAN, 0.0]]),
        (Array::asin, &[[HUGE, -HUGE, FRAC_PI_4, -log], [-INF, 0.5, -FRAC_PI_2, INF], [NAN, INF, NAN, INF]]),
        (
            Array::acos,
            &[[HUGE, HUGE, FRAC_PI_4, -log], [-INF, INF, 3.0 * FRAC_PI_4, -INF], [0.0, 0.0, FRAC_PI_2, 0.0]],
        ),
        (Array::acosh, &[[HUGE, -HUGE, log, -FRAC_PI_4], [INF, INF, INF, FRAC_PI_4], [NAN, INF, INF, NAN]]),
        (Array::atanh, &[[INF, 1.0, 0.0, FRAC_PI_2], [NAN, INF, 0.0, FRAC_PI_2], [0.0, NAN, 0.0, NAN]]),
    ];
    for (function, rows) in table {
        let column = |index: usize| rows.iter().map(|row| row[index]).collect::<Vec<_>>();
        let found = function(&Array::from_parts(&vector(&column(0))?, vector(&column(1))?)?);
        found.eval()?;
        named(rows, check_close(&found.real(), &[3], &column(2), 1e-6))?;
        named(rows, check_close(&found.imag(), &[3], &column(3), 1e-6))?;
    }
    Ok(())
}

pub fn subnormal_operands_and_results(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let (x, least) = (vector(&[2f32.powi(70), -0.5, 0.0, INF])?, f32::from_bits(1));
    check_equal(&x.powi(-2), &[4], &[512.0 * least, 4.0, INF, 0.0])?;
    let z = vector(&[Complex::new(10.0f32, 0.0), Complex::new(0.0, 1.0)])?;
    check_equal(&z.powi(-100), &[2], &[0.0, 1.0].map(Complex::from))?;
    let small = vector(&[512.0 * least, 1.0])?;
    check_equal(&fusor::linalg::norm_with(&small, .., -1.0)?, &[], &[512.0 * least])?;
    let logarithm = vector(&[Complex::new(least, least)])?.ln().real();
    check_close(&logarithm, &[1], &[-148.5 * std::f64::consts::LN_2], 1e-6)?;
    check_equal(&vector(&[-2.0f32])?.powi(-149), &[1], &[-least])
}
