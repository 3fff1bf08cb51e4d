//! Running sums and products, across the places where a device cuts them.

use super::{INF, named, vector};
use crate::prelude::*;

/// Shapes that are scanned along their middle axis: in one piece, in several, and down columns.
fn shapes(cx: &Context) -> Vec<[usize; 3]> {
    let large = [[1, 1 << 20, 1], [1, 20_000_001, 1], [3, 100_001, 1], [500, 1000, 1], [1, 300_000, 3]];
    [&[[3, 1000, 1], [1, 40_001, 1], [2, 1100, 3]][..], if cx.is_large() { &large[..] } else { &[] }].concat()
}

/// Each result that has one before it: its position, that one, and itself.
fn steps(results: &[f32], [_, len, inner]: [usize; 3]) -> impl Iterator<Item = (usize, f32, f32)> {
    (0..results.len()).filter(move |i| i / inner % len > 0).map(move |i| (i, results[i - inner], results[i]))
}

pub fn running_sums_of_weights_are_tables(cx: &Context) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    for shape in shapes(cx) {
        let weight = |_| if random.bool() { 0.0 } else { random.f32().powi(8) };
        let weights: Vec<f32> = (0..shape.iter().product()).map(weight).collect();
        let sums = Array::from_slice(&weights, shape)?.cumsum(1)?.to_vec()?;
        for (i, before, sum) in steps(&sums, shape) {
            ensure!(
                if weights[i] == 0.0 { sum == before } else { sum >= before },
                "{shape:?}: {before} to {sum} at {i}"
            );
        }
        // Equal terms round the same way each time, which is the worst for a long run.
        let sums = Array::from_vec(vec![0.1f32; weights.len()], shape)?.cumsum(1)?.to_vec()?;
        let counts = (0..sums.len()).map(|i| (i / shape[2] % shape[1] + 1) as f64);
        let errors = sums
            .iter()
            .zip(counts)
            .map(|(&sum, count)| (f64::from(sum) / (count * f64::from(0.1f32)) - 1.0).abs());
        let worst = errors.fold(0.0, f64::max);
        ensure!(worst < 2e-6, "{shape:?}: an error of {worst}");
    }
    Ok(())
}

pub fn running_sums_meet_where_they_are_cut(cx: &Context) -> Outcome {
    // The sum is at a tie, which the crumbs decide only if they are added to each other first.
    let mut weights = vec![0.0f32; cx.size(40_001, 1 << 20)];
    weights[..2].copy_from_slice(&[1.0, 2f32.powi(-24)]);
    weights[2..5000].fill(2f32.powi(-60));
    let sums = vector(&weights)?.cumsum(0)?.to_vec()?;
    ensure!(
        sums.is_sorted() && sums[5000..].iter().all(|&sum| sum == sums[4999]),
        "it ends on {:?}",
        sums.last()
    );

    assert_eq!(sums[0], 1.0);

    let ones = weights.len() - 2;
    let cancelling = vector(&[vec![1e30f32, -1e30], vec![1.0; ones]].concat())?.cumsum(0)?;
    check_same(&cancelling.slice(s![1..])?, &Array::arange(0.0, ones as f32 + 1.0, 1.0)?)?;

    cx.require(DType::F64)?;
    let len = weights.len() / 2;
    check_equal(&vector(&[1e308, -1e308].repeat(len))?.cumsum(0)?, &[2 * len], &[1e308, 0.0].repeat(len))
}

pub fn running_products_stay_in_range(cx: &Context) -> Outcome {
    check_equal(&Array::arange(0.0f32, 1000.0, 1.0)?.cumprod(0)?, &[1000], &[0.0; 1000])?;
    let mut random = fastrand::Rng::with_seed(2);
    for shape @ [_, len, inner] in shapes(cx) {
        // The exponent climbs by 3 for 70 steps, out of range, and comes back.
        let places = || (0..shape.iter().product()).map(|i: usize| (i / inner % len % 140) as i32);
        let factors = places().map(|at| if at < 70 { 8.0f32 } else { 0.125 }).collect();
        let exponent = |at: i32| 3 * (at + 1).min(139 - at);
        let expected: Vec<_> =
            places().map(|at| if exponent(at) > 127 { INF } else { 2f32.powi(exponent(at)) }).collect();
        named(shape, check_equal(&Array::from_vec(factors, shape)?.cumprod(1)?, &shape, &expected))?;

        let survivals =
            places().map(|_| 1.0 - f32::from(random.bool()) * random.f32() * 20.0 / len as f32).collect();
        let left = Array::from_vec(survivals, shape)?.cumprod(1)?.to_vec()?;
        ensure!(
            steps(&left, shape).all(|(_, before, now)| now <= before),
            "{shape:?}: a product of fractions rises"
        );
    }
    cx.require(DType::F64)?;
    let far = [[1e300; 3000], [1e-300; 3000]].concat();
    check_close(&vector(&far)?.cumprod(0)?.slice(s![-2..])?, &[2], &[1e300, 1.0], 1e-11)
}
