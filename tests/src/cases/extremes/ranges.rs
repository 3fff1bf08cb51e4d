//! Evenly spaced numbers, and the bins between them.

use fusor::{Bins, Float};

use super::{named, vector};
use crate::prelude::*;

fn stops_short<T: Float + Sample>(start: f64, stop: f64, step: f64) -> Outcome<usize> {
    let [start, stop, step] = [start, stop, step].map(T::from_f64);
    let values = Array::arange(start, stop, step)?.to_vec()?;
    let is_before = |&value: &T| if step > T::zero() { value < stop } else { value > stop };
    ensure!(values.iter().all(is_before), "from {start} to {stop} by {step} it ends on {:?}", values.last());
    Ok(values.len())
}

pub fn aranges_never_reach_their_stop(cx: &Context) -> Outcome {
    assert_eq!(stops_short::<f32>(0.5, 0.6, 0.1)?, 1);
    assert_eq!(stops_short::<f32>(-0.5, -0.6, -0.1)?, 1);
    // Steps finer than the type keep their number.
    assert_eq!(stops_short::<f16>(0.0, 8192.0, 1.0)?, 8192);
    assert_eq!(stops_short::<f32>(1e8, 1e8 + 16.0, 1.0)?, 16);
    let has_doubles = cx.device().supports(DType::F64);
    for (first, count) in (0..cx.size(8, 60)).flat_map(|first| (1..8).map(move |count| (first, count))) {
        let (start, stop) = (first as f64 / 10.0, (first + count) as f64 / 10.0);
        // An element that rounds to just below `stop` is there, as in NumPy.
        ensure!([count, count + 1].contains(&stops_short::<f32>(start, stop, 0.1)?));
        ensure!([count, count + 1].contains(&stops_short::<f32>(stop, start, -0.1)?));
        ensure!(!has_doubles || [count, count + 1].contains(&stops_short::<f64>(start, stop, 0.1)?));
    }
    cx.require(DType::F64)?;
    assert_eq!(stops_short::<f64>(1.0, 1.3, 0.1)?, 3);
    Ok(())
}

pub fn ranges_of_any_width(cx: &Context) -> Outcome {
    check_close(&Array::arange(-3e38f32, 3e38, 2e38)?, &[3], &[-3e38, -1e38, 1e38], 1e-6)?;
    check_equal(&Array::arange(0.0f32, 1e-30, 1e30)?, &[1], &[0.0])?;
    check_within(
        &Array::linspace(-3e38f32, 3e38, 5)?,
        &[5],
        &[-3e38, -1.5e38, 0.0, 1.5e38, 3e38],
        0.0,
        1e32,
    )?;
    let (counts, _) = vector(&[-3e38f32, -1e38, 1e38, 2e38, 3e38])?.histogram(Bins::Count(4))?;
    check_equal(&counts, &[4], &[1, 1, 1, 2])?;
    cx.require(DType::F64)?;
    check_equal(&Array::arange(0.0, 1e-300, 1e300)?, &[1], &[0.0])?;
    check_close(&Array::arange(-1.5e308, 1.5e308, 1e308)?, &[3], &[-1.5e308, -0.5e308, 0.5e308], 1e-15)?;
    check_equal(&Array::linspace(-f64::MAX, f64::MAX, 3)?, &[3], &[-f64::MAX, 0.0, f64::MAX])
}

pub fn bins_too_narrow_are_refused(_: &Context) -> Outcome {
    let (constant, close) = (vector(&[1e8f32; 2])?, vector(&[1.0f32, 1.0 + 4.0 * f32::EPSILON])?);
    for (a, bins) in
        [(&constant, Bins::Count(4)), (&close, Bins::Count(5)), (&close, Bins::Range(997, 1e5, 1e5 + 1.0))]
    {
        named(bins, check_error(a.histogram(bins), &["histogram", "too narrow", "f32"]).map(drop))?;
    }
    check_equal(&close.histogram(Bins::Count(4))?.0, &[4], &[1, 0, 0, 1])
}
