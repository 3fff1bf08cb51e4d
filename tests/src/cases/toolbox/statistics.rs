//! Quantiles, histograms, moments, reductions that skip NaN, softmax and closeness.

use fusor::Bins;

use super::{C64, agrees, cost, given, grows_linearly, noise, require_quick_compiler};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    quantiles,
    quantiles_in_other_precisions,
    quantiles_of_extreme_values,
    quantiles_of_a_long_axis_keep_their_fraction,
    histograms,
    even_bins_agree_with_their_edges,
    bin_counts,
    many_weights_in_one_bin_sum_accurately,
    covariances,
    weighted_means,
    reductions_that_skip_nan,
    softmax_and_logsumexp,
    closeness,
    row_statistics_are_one_kernel,
    empty_arrays,
    wrong_arguments,
    costs_grow_linearly,
];

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

fn quantiles(_: &Context) -> Outcome {
    let (cube, gaps) = (given::<f32>("cube")?, given::<f32>("gaps")?);
    agrees(&cube.median(1)?, "median")?;
    agrees(&cube.median(..)?, "median_all")?;
    agrees(&gaps.median(1)?, "median_gaps")?;
    agrees(&cube.quantile(0.3, Keep([0, 2]))?, "quantile")?;
    agrees(&cube.quantiles(&[0.0, 0.62, 1.0], -1)?, "quantiles")?;
    agrees(&gaps.nanmedian(1)?, "nanmedian")?;
    agrees(&gaps.nanquantile(0.8, 0)?, "nanquantile")
}

fn quantiles_in_other_precisions(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    agrees(&given::<f16>("cube")?.median(1)?, "median")?;
    cx.require(DType::F64)?;
    agrees(&given::<f64>("cube")?.quantiles(&[0.0, 0.62, 1.0], -1)?, "quantiles")?;
    agrees(&given::<f64>("gaps")?.nanquantile(0.8, 0)?, "nanquantile")
}

fn quantiles_of_extreme_values(_: &Context) -> Outcome {
    let pairs = Array::from_slice(&[1.0, INF, -INF, 1.0, INF, INF, f32::MAX, f32::MAX, -3e38, 3e38], [5, 2])?;
    check_equal(&pairs.median(1)?, &[5], &[INF, -INF, INF, f32::MAX, 0.0])?;
    check_same(&pairs.quantiles(&[0.0, 1.0], 1)?, &pairs.t())
}

/// The position, 0.7 of 2^17 - 1, has no room for its fraction in an `f32`.
fn quantiles_of_a_long_axis_keep_their_fraction(_: &Context) -> Outcome {
    let step = Array::arange(0, 1 << 17, 1)?.gt(91_749)?.cast::<f32>()?;
    check_close(&step.quantile(0.7, ..)?, &[], &[0.7], 1e-6)
}

fn histograms(_: &Context) -> Outcome {
    let cube = given::<f32>("cube")?;
    let (counts, edges) = cube.histogram(Bins::Range(7, -1.5, 2.0))?;
    agrees(&counts, "histogram")?;
    agrees(&edges, "histogram_edges")?;
    let (sums, edges) = cube.histogram_weighted(Bins::Count(8), &cube.square())?;
    agrees(&sums, "histogram_weighted")?;
    agrees(&edges, "histogram_own_edges")?;
    let uneven = Array::from_slice(&[-1.0, 0.5, 2.5, 3.0], [4])?;
    agrees(&given::<f32>("holes")?.histogram(Bins::Edges(&uneven))?.0, "histogram_uneven")?;
    let (counts, edges) = Array::full([3], 2.0f32)?.histogram(Bins::Count(2))?;
    check_equal(&counts, &[2], &[0, 3])?;
    check_equal(&edges, &[3], &[1.5, 2.0, 2.5])
}

/// Even bins are found by division, and the last here are too narrow for that.
fn even_bins_agree_with_their_edges(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    for bins in
        [Bins::Range(997, -0.3f32, 0.7), Bins::Range(997, 500.0, 501.0), Bins::Range(997, 1e5, 1e5 + 10.0)]
    {
        let edges = Array::zeros([0])?.histogram(bins)?.1.to_vec()?;
        let around = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        let values: Vec<_> = around.chain([NAN, INF, -INF]).filter(|value| !value.is_subnormal()).collect();
        let mut expected = [0; 997];
        for value in values.iter().filter(|value| (edges[0]..=edges[997]).contains(value)) {
            expected[edges[..997].partition_point(|edge| edge <= value) - 1] += 1;
        }
        check_equal(&Array::from_slice(&values, [values.len()])?.histogram(bins)?.0, &[997], &expected)?;
    }
    Ok(())
}

fn bin_counts(_: &Context) -> Outcome {
    agrees(&given::<u8>("keys")?.bincount(7)?, "bincount")?;
    let weights = given::<f32>("keyed")?.slice(s![0])?;
    agrees(&given::<i32>("keys")?.bincount_weighted(0, &weights)?, "bincount_weighted")
}

fn many_weights_in_one_bin_sum_accurately(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    let len = cx.size(1 << 15, 1 << 22);
    let sums = Array::<u32>::zeros([len])?.bincount_weighted(0, &Array::full([len], 0.3f32)?)?;
    check_close(&sums, &[1], &[0.3 * len as f64], 2e-6)
}

fn covariances(_: &Context) -> Outcome {
    let (samples, z) = (given::<f32>("samples")?, given::<C64>("z")?);
    agrees(&samples.cov(1)?, "cov")?;
    agrees(&samples.slice(s![0])?.cov(0)?, "cov_biased")?;
    agrees(&samples.corrcoef()?, "corrcoef")?;
    agrees(&given::<f32>("cube")?.corrcoef()?, "corrcoef_batch")?;
    agrees(&z.cov(1)?, "cov_z")?;
    agrees(&z.corrcoef()?, "corrcoef_z")
}

fn weighted_means(_: &Context) -> Outcome {
    let (cube, weights) = (given::<f32>("cube")?, given::<f32>("weights")?);
    agrees(&cube.average(1, &weights)?, "average")?;
    agrees(&cube.average(1, &weights.expand_dims(1)?)?, "average")?;
    agrees(&cube.average(.., &cube.square())?, "average_all")?;
    agrees(&cube.average([2, 0], &(cube.slice(s![.., 0])?.t() + 3.0))?, "average_two")?;
    agrees(&given::<C64>("z")?.average(0, &weights.slice(s![..3])?)?, "average_z")
}

fn reductions_that_skip_nan(_: &Context) -> Outcome {
    let gaps = given::<f32>("gaps")?;
    agrees(&gaps.nansum(1)?, "nansum")?;
    agrees(&gaps.nanprod(1)?, "nanprod")?;
    agrees(&gaps.nanmean(1)?, "nanmean")?;
    agrees(&gaps.nanmin(1)?, "nanmin")?;
    agrees(&gaps.nanmax(1)?, "nanmax")?;
    agrees(&gaps.nanvar(0, 1)?, "nanvar")?;
    agrees(&gaps.nanstd(1, 0)?, "nanstd")?;
    agrees(&gaps.nanargmin(0)?, "nanargmin")?;
    agrees(&gaps.nanargmax(0)?, "nanargmax")?;
    check_equal(&Array::from_slice(&[NAN, INF], [2])?.nanargmin(0)?, &[], &[1])
}

fn softmax_and_logsumexp(_: &Context) -> Outcome {
    let cube = given::<f32>("cube")?;
    agrees(&(&cube * 50.0).softmax(1)?, "softmax")?;
    agrees(&cube.log_softmax([0, 2])?, "log_softmax")?;
    agrees(&cube.logsumexp(-1)?, "logsumexp")?;
    agrees(&given::<f16>("cube")?.logsumexp(-1)?, "logsumexp")?;
    agrees(&given::<f32>("extremes")?.logsumexp(1)?, "logsumexp_extremes")
}

fn closeness(_: &Context) -> Outcome {
    let (holes, z) = (given::<f32>("holes")?, given::<C64>("z")?);
    agrees(&holes.isclose(holes.slice(s![2])?, 0.4, 0.1)?, "isclose")?;
    ensure!(!holes.allclose(&holes, 1.0, 1.0)?);
    let moved = &z + C64::new(0.03, 0.04);
    ensure!(z.allclose(&moved, 0.0, 0.051)? && !z.allclose(&moved, 0.0, 0.049)?);
    Ok(())
}

fn row_statistics_are_one_kernel(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    type Statistic = fn(&Array<f32>) -> Result<Array<f32>>;
    let a = noise(1, &[16, 512])?;
    let statistics: [Statistic; 7] = [
        |a| a.softmax(-1),
        |a| a.log_softmax(-1),
        |a| a.logsumexp(-1),
        |a| a.nanvar(-1, 1),
        |a| a.nanmax(-1),
        |a| a.average(-1, &a.sqrt()),
        |a| fusor::linalg::norm(a, -1),
    ];
    for (number, statistic) in statistics.into_iter().enumerate() {
        let counts = cost(cx, || statistic(&a))?;
        ensure!(counts.launched == 1, "statistic {number}: {counts:?}");
    }
    Ok(())
}

fn empty_arrays(_: &Context) -> Outcome {
    let none = Array::<f32>::zeros([2, 0])?;
    check_equal(&none.median(1)?, &[2], &[NAN; 2])?;
    check_equal(&none.nanmedian(0)?, &[0], &[])?;
    check_equal(&Array::<f32>::ones([2, 3])?.quantiles(&[], 1)?, &[0, 2], &[])?;
    check_equal(&none.nanmean(1)?, &[2], &[NAN; 2])?;
    check_equal(&none.logsumexp(1)?, &[2], &[-INF; 2])?;
    check_equal(&none.softmax(1)?, &[2, 0], &[])?;
    check_equal(&none.histogram(Bins::Count(2))?.0, &[2], &[0, 0])?;
    check_equal(&none.cast::<i32>()?.bincount(1)?, &[1], &[0])?;
    ensure!(none.allclose(1.0, 0.0, 0.0)?);
    Ok(())
}

fn wrong_arguments(_: &Context) -> Outcome {
    let (holes, line) = (given::<f32>("holes")?, Array::from_slice(&[2.0f32, 1.0], [2])?);
    check_error(holes.quantile(1.5, 0), &["quantile", "1.5", "0 to 1"])?;
    check_error(holes.quantiles(&[0.5, f64::NAN], 0), &["quantiles", "NaN"])?;
    check_error(holes.median(2), &["median", "axis 2"])?;
    check_error(holes.nanargmax(1), &["nanargmax", "all NaN"])?;
    check_error(holes.histogram(Bins::Count(3)), &["histogram", "NaN", "Bins::Range"])?;
    check_error(holes.histogram(Bins::Range(0, 0.0, 1.0)), &["histogram", "at least one"])?;
    check_error(holes.histogram(Bins::Range(usize::MAX, 0.0, 1.0)), &["too large"])?;
    check_error(holes.histogram(Bins::Edges(&line)), &["histogram", "never fall"])?;
    check_error(holes.histogram(Bins::Edges(&holes)), &["histogram", "1-d"])?;
    check_error(line.histogram_weighted(Bins::Count(2), &holes), &["histogram_weighted", "[3, 5]"])?;
    check_error(Array::from_slice(&[1, -4], [2])?.bincount(0), &["bincount", "-4", "negative"])?;
    check_error(Array::scalar(u32::MAX)?.bincount(0), &["bincount", "too large"])?;
    check_error(holes.average(0, &line), &["average", "[3, 5]", "[2]"])?;
    check_error(Array::scalar(1.0f32)?.cov(1), &["cov", "0-d"])?;
    check_error(holes.isclose(&line, 0.0, 0.0), &["isclose", "[3, 5]", "[2]"])?;
    check_error(line.allclose(&line, -1.0, 0.0), &["allclose", "tolerances"])?;
    Ok(())
}

fn costs_grow_linearly(cx: &Context) -> Outcome {
    grows_linearly(cx, |a| a.nanmedian(..))?;
    grows_linearly(cx, |a| Ok(a.histogram(Bins::Count(a.len() / 10))?.0))?;
    grows_linearly(cx, |a| a.reshape([4, -1])?.cov(1))
}
