//! Each test of fit allows five deviations, and its seed is fixed.

use fusor::{Replace, iterate};

use super::SCIPY;
use crate::prelude::*;

/// Pearson's test of `counts` against the `chances` of their cells.
#[track_caller]
fn fits(name: &str, counts: &[usize], chances: &[f64]) -> Outcome {
    let (total, freedom) = (counts.iter().sum::<usize>() as f64, (counts.len() - 1) as f64);
    let terms = counts
        .iter()
        .zip(chances)
        .map(|(&count, chance)| (count as f64 - total * chance).powi(2) / (total * chance));
    // The cube root of the statistic is nearly normal.
    let (root, variance) = ((terms.sum::<f64>() / freedom).cbrt(), 2.0 / 9.0 / freedom);
    ensure!(root < 1.0 - variance + 5.0 * variance.sqrt(), "{name}: {counts:?} do not fit {chances:?}");
    Ok(())
}

/// The samples follow the distribution of this name in the fixture.
#[track_caller]
fn follows(name: &str, samples: &Array<f32>) -> Outcome {
    let (_, table) = SCIPY.elements::<f64>(name)?;
    let (edges, below) = table.split_at(table.len() / 2);
    let mut counts = vec![0; edges.len() + 1];
    for sample in samples.to_vec()? {
        ensure!(sample.is_finite(), "{name} gave {sample}");
        counts[edges.partition_point(|&edge| (edge as f32) < sample)] += 1;
    }
    fits(
        name,
        &counts,
        &Vec::from_iter([&[0.0], below, &[1.0]].concat().windows(2).map(|pair| pair[1] - pair[0])),
    )
}

pub fn draws_fit_their_distributions(cx: &Context) -> Outcome {
    let (mut rng, len, step) = (Rng::new(3), cx.size(20_000, 400_000), cx.size(9, 1));
    follows("exponential 2", &rng.exponential(2.0, len)?)?;
    for k in [0.25, 1.0, 2.5, 1e4].into_iter().step_by(step) {
        follows(&format!("gamma {k}"), &rng.gamma(k, 3.0, len)?)?;
    }
    for (a, b) in [(0.5, 0.5), (2.0, 5.0), (300.0, 0.75)].into_iter().take(cx.size(0, 3)) {
        follows(&format!("beta {a} {b}"), &rng.beta(a, b, len)?)?;
    }
    for mean in [60.0f32, 0.125, 9.5, 10.0, 4e6].into_iter().step_by(step) {
        follows(&format!("poisson {mean}"), &rng.poisson(mean, len)?.cast()?)?;
    }
    for (n, p) in [(40, 0.875f32), (3, 0.25), (21, 0.5), (1_000_000, 0.375)].into_iter().step_by(step) {
        follows(&format!("binomial {n} {p}"), &rng.binomial(n, p, len)?.cast()?)?;
    }
    Ok(())
}

pub fn parameters_may_be_arrays(cx: &Context) -> Outcome {
    cx.require_large()?;
    let (mut rng, len) = (Rng::new(4), 100_000);
    let column = |values: [f32; 3]| Array::from_slice(&values, [3, 1]);
    let counts = rng.poisson(column([0.0, 9.5, 60.0])?, [3, len])?.cast::<f32>()?;
    let gammas = rng.gamma(column([0.0, 0.25, 2.5])?, 3.0, [3, len])?;
    let successes = rng.binomial(40, column([0.0, 0.875, 1.0])?, [3, len])?.cast::<f32>()?;
    let rows = [
        ("poisson 9.5", &counts, 1),
        ("poisson 60", &counts, 2),
        ("gamma 0.25", &gammas, 1),
        ("gamma 2.5", &gammas, 2),
    ];
    for (name, all, row) in rows.into_iter().chain([("binomial 40 0.875", &successes, 1)]) {
        follows(name, &all.slice(s![row])?)?;
        check_equal(&all.slice(s![0])?.max(..)?, &[], &[0.0])?;
    }
    check_equal(&successes.slice(s![2])?.min(..)?, &[], &[40.0])?;
    if cx.device().supports(DType::F64) {
        follows("poisson 4000000", &rng.poisson(4e6f64, len)?.cast()?)?;
        follows("beta 2 5", &rng.beta(2.0f64, 5.0, len)?.cast()?)?;
    }
    Ok(())
}

pub fn orders_and_choices_are_fair(cx: &Context) -> Outcome {
    let (mut rng, items) = (Rng::new(5), Array::arange(0u32, 3, 1)?);
    let weights = Array::from_slice(&[1.0f32, 2.0, 5.0], [3])?;
    let tally = |picks: Array<u32>| {
        Ok::<_, Error>(Vec::from_iter(picks.bincount(3)?.to_vec()?.into_iter().map(|count| count as usize)))
    };
    fits(
        "weighted",
        &tally(rng.choice_weighted(&items, 20_000, Replace::Yes, &weights)?)?,
        &[0.125, 0.25, 0.625],
    )?;
    cx.require_large()?;
    fits("even", &tally(rng.choice(&items, 20_000, Replace::Yes)?)?, &[1.0 / 3.0; 3])?;
    // The six ordered pairs.
    let pairs = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)];
    let mut counts = [[0; 6]; 3];
    for _ in 0..1500 {
        let drawn = [
            rng.permutation(3)?,
            rng.choice(&items, 2, Replace::No)?,
            rng.choice_weighted(&items, 2, Replace::No, &weights)?,
        ];
        for (own, picks) in counts.iter_mut().zip(drawn) {
            let picks = picks.to_vec()?;
            own[pairs.iter().position(|&pair| pair == (picks[0], picks[1])).expect("none repeats")] += 1;
        }
    }
    let weight = |item: u32| [1.0, 2.0, 5.0][item as usize];
    fits("permutation", &counts[0], &[1.0 / 6.0; 6])?;
    fits("without replacement", &counts[1], &[1.0 / 6.0; 6])?;
    fits(
        "weighted, without replacement",
        &counts[2],
        &pairs.map(|(a, b)| weight(a) / 8.0 * weight(b) / (8.0 - weight(a))),
    )
}

/// Several of these keys share an upper half.
pub fn a_long_permutation_is_the_order_of_its_keys(cx: &Context) -> Outcome {
    let len = cx.size(1 << 18, 3_000_001);
    let keys = with_device(&Device::cpu(), || Rng::new(4).integers(0..=u64::MAX, [len])?.argsort(0))?;
    check_equal(&Rng::new(4).permutation(len)?, &[len], &keys.to_vec()?)
}

pub fn normal_vectors_have_their_covariance(cx: &Context) -> Outcome {
    cx.require_large()?;
    // The third is the sum of the others, so the matrix is singular.
    let (centre, spread) = ([1.0f32, -2.0, -1.0], [2.0f32, 1.0, 3.0, 1.0, 1.0, 2.0, 3.0, 2.0, 5.0]);
    let (mean, covariance) = (Array::from_slice(&centre, [3])?, Array::from_slice(&spread, [3, 3])?);
    let samples = Rng::new(6).multivariate_normal(&mean, &covariance, [200_000])?;
    check_within(&samples.mean(0)?, &[3], &centre, 0.0, 0.025)?;
    let centred = samples - &mean;
    check_close(&(centred.t().matmul(&centred)? / 200_000.0), &[3, 3], &spread, 0.02)?;
    check_error(Rng::new(6).multivariate_normal(&mean, &-covariance, [2]), &["covariance"]).map(drop)
}

pub fn streams_are_independent(_: &Context) -> Outcome {
    let mut parent = Rng::new(7);
    let mut all = [parent.spawn(3)?, parent.spawn(2)?, vec![Rng::new(8).stream(0), parent]].concat();
    ensure!(all[2] == Rng::new(7).stream(2));
    let bits =
        all.iter_mut().map(|rng| rng.integers(0..2u32, [8000])?.to_vec()).collect::<Result<Vec<_>>>()?;
    for (a, b) in (0..bits.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let mut counts = [0; 4];
        bits[a].iter().zip(&bits[b]).for_each(|(a, b)| counts[(2 * a + b) as usize] += 1);
        fits("two streams", &counts, &[0.25; 4])?;
    }
    Ok(())
}

pub fn a_loop_draws_what_plain_code_would(cx: &Context) -> Outcome {
    cx.require_large()?;
    let step =
        |(count, mut rng): (Array<u32>, Rng)| Ok((rng.poisson(count.cast::<f32>()? + 6.0, [50])?, rng));
    let start = (Array::zeros([50])?, Rng::new(9));
    let plain = (0..4).try_fold(start.clone(), |state, _| step(state))?;
    check_same(&iterate(4, &start, |state, _| step(state))?.0, &plain.0)
}
