//! The paths of generated row kernels that small shapes and ordinary values do not reach.

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    rows_that_fill_a_gpu,
    columns_that_fill_a_gpu,
    rows_that_span_workgroups,
    transposed_operands,
    stencils_that_fill_a_gpu,
    pairs_that_fill_a_gpu,
    quotients_by_a_row_are_exact,
    quotients_and_roots_of_pairs_are_exact,
    extremes_of_negated_integers,
];

type A = Array<f32>;

/// Enough elements for every thread of a large GPU to take its deepest tile.
const FULL: usize = 5 << 20;

/// Holds `formula` to its results on the CPU backend, which shares no layout with a GPU. Its inputs
/// are small whole numbers, whose sums are exact in any order.
fn agrees_with_cpu(cx: &Context, shapes: &[&[usize]], formula: impl Fn(&[A]) -> Result<Vec<A>>) -> Outcome {
    if cx.device().is_cpu() {
        return skip("for GPUs");
    }
    crate::harness::progress(format_args!("{shapes:?}"));
    let mut rng = Rng::new(1);
    let draw = |shape: &&[usize]| rng.integers::<i32>(-3..4, *shape)?.cast::<f32>();
    let inputs = with_device(&Device::cpu(), || shapes.iter().map(draw).collect::<Result<Vec<_>>>())?;
    let expected = formula(&inputs)?;
    let found = formula(&inputs.iter().map(|a| a.to_device(&cx.device())).collect::<Result<Vec<_>>>()?)?;
    cx.device().resolve_batch(&found.iter().map(|a| a as &dyn AnyArray).collect::<Vec<_>>())?;
    for (found, expected) in found.iter().zip(&expected) {
        if !found.to_device(&Device::cpu())?.eq(expected)?.all(..)?.item()? {
            check_same(found, expected)?;
        }
    }
    Ok(())
}

/// Three passes along `axis`, with a position among the first reductions.
fn statistics(a: &A, weights: &A, axis: i32) -> Result<Vec<A>> {
    let lowered = a - a.max(Keep(axis))? + (a.argmin(Keep(axis))? % 2).cast::<f32>()?;
    let total = lowered.sum(Keep(axis))?;
    Ok(vec![lowered * weights + &total, total])
}

fn rows_that_fill_a_gpu(cx: &Context) -> Outcome {
    cx.require_large()?;
    for width in [3, 4, 33, 128, 384, 1000, 2048, 2052, 8191] {
        let shapes: &[&[usize]] = &[&[FULL / width + 1, width], &[width]];
        agrees_with_cpu(cx, shapes, |x| statistics(&x[0], &x[1], 1))?;
        agrees_with_cpu(cx, shapes, |x| Ok(vec![x[0].slice(s![1.., ..;-1])?.sum(1)?]))?;
    }
    Ok(())
}

fn columns_that_fill_a_gpu(cx: &Context) -> Outcome {
    cx.require_large()?;
    for width in [3, 33, 1000, 8191, 100_000] {
        let shapes: &[&[usize]] = &[&[FULL / width + 1, width]];
        agrees_with_cpu(cx, shapes, |x| Ok(vec![x[0].sum(0)?, x[0].argmax(0)?.cast()?]))?;
    }
    Ok(())
}

fn rows_that_span_workgroups(cx: &Context) -> Outcome {
    cx.require_large()?;
    for width in [40_001, 100_000] {
        agrees_with_cpu(cx, &[&[67, width], &[width]], |x| statistics(&x[0], &x[1], 1))?;
    }
    cx.require(DType::F64)?;
    agrees_with_cpu(cx, &[&[67, 40_000]], |x| {
        let wide = x[0].cast::<f64>()? * (1.0 + 2f64.powi(-30));
        Ok(vec![((&wide - wide.sum(Keep(1))?) * 2f64.powi(10)).cast()?])
    })
}

fn transposed_operands(cx: &Context) -> Outcome {
    let shapes: &[[usize; 2]] =
        cx.size(&[[131, 700]], &[[2048, 2560], [2051, 2563], [40, 131_072], [131_073, 9]]);
    for &[height, width] in shapes {
        let shapes: &[&[usize]] = &[&[height, width], &[width, height]];
        agrees_with_cpu(cx, shapes, |x| Ok(vec![&x[0] - x[1].t()]))?;
        agrees_with_cpu(cx, shapes, |x| Ok(vec![(&x[0] * x[1].t()).sum(..)?]))?;
        agrees_with_cpu(cx, shapes, |x| {
            let product = &x[0] * x[1].t();
            Ok(vec![product.sum(1)?, product.argmax(1)?.cast()?])
        })?;
    }
    Ok(())
}

fn stencils_that_fill_a_gpu(cx: &Context) -> Outcome {
    cx.require_large()?;
    for shape in [[2048, 2560], [2051, 2563]] {
        agrees_with_cpu(cx, &[&shape], |x| {
            let u = &x[0];
            let step = u.roll(1, 0)? - u.roll(-1, 0)? + u.roll(1, 1)? - u.roll(-4, 1)?;
            Ok(vec![(&step * u).sum(..)?, step])
        })?;
    }
    Ok(())
}

fn pairs_that_fill_a_gpu(cx: &Context) -> Outcome {
    cx.require_large()?;
    agrees_with_cpu(cx, &[&[4099, 1], &[20_004]], |x| Ok(vec![(&x[0] - &x[1]).abs().sum(1)?]))?;
    agrees_with_cpu(cx, &[&[140_001, 1, 16], &[37, 16]], |x| {
        let gap = &x[0] - &x[1];
        Ok(vec![(&gap * &gap).sum(2)?.argmin(1)?.cast()?])
    })
}

/// Floats whose binary exponents are in `exponents`, of either sign. Few have a full significand, so
/// that quotients fall on ties between subnormals.
fn floats(rng: &mut fastrand::Rng, len: usize, exponents: std::ops::RangeInclusive<i32>) -> Vec<f32> {
    let draw = |_| {
        let significand = rng.u32(..1 << 23) & u32::MAX << [0, 0, 12, 20, 23][rng.usize(..5)];
        let exponent = (rng.i32(exponents.clone()) + 127) as u32;
        f32::from_bits(u32::from(rng.bool()) << 31 | exponent << 23 | significand)
    };
    (0..len).map(draw).collect()
}

/// The exponents that keep to the quick paths, those that reach their edges, and all of them.
const EXPONENTS: [[std::ops::RangeInclusive<i32>; 2]; 4] =
    [[-20..=20, -20..=20], [-127..=-90, -31..=31], [-102..=-98, -127..=128], [-127..=128, -127..=128]];

/// Each element has the bits of the one expected, or both are NaN.
fn check_bits(found: &A, expected: impl Iterator<Item = f32>) -> Outcome {
    for (place, (found, expected)) in found.to_vec()?.into_iter().zip(expected).enumerate() {
        let is_same = found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan());
        ensure!(is_same, "element {place} is {found:e}, not {expected:e}");
    }
    Ok(())
}

fn quotients_by_a_row_are_exact(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let (mut rng, rows, width) = (fastrand::Rng::with_seed(1), cx.size(256, 8192), 64);
    for [above, below] in EXPONENTS {
        let (dividends, divisors) = (floats(&mut rng, rows * width, above), floats(&mut rng, rows, below));
        let quotients = A::from_slice(&dividends, [rows, width])? / A::from_slice(&divisors, [rows, 1])?;
        let divisors = divisors.iter().flat_map(|&divisor| std::iter::repeat_n(divisor, width));
        check_bits(&quotients, dividends.iter().zip(divisors).map(|(dividend, divisor)| dividend / divisor))?;
    }
    Ok(())
}

/// A kernel over all pairs takes several quotients and roots at once. Each row here picks out one.
fn quotients_and_roots_of_pairs_are_exact(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let (mut rng, len) = (fastrand::Rng::with_seed(2), cx.size(256, 8192));
    let places = Array::<u32>::from_vec((0..len as u32).collect(), [len])?;
    let is_diagonal = places.expand_dims(1)?.eq(&places)?;
    let diagonal = |pairs: A| is_diagonal.select(pairs, f32::NEG_INFINITY)?.max(1);
    let spread = |values: &[f32]| is_diagonal.select(A::from_slice(values, [len])?, 1.0);
    for [above, below] in EXPONENTS {
        let (dividends, divisors) = (floats(&mut rng, len, above), floats(&mut rng, len, below));
        let quotients = diagonal(spread(&dividends)? / spread(&divisors)?)?;
        check_bits(&quotients, dividends.iter().zip(&divisors).map(|(a, b)| a / b))?;
        check_bits(&diagonal(spread(&dividends)?.sqrt())?, dividends.iter().map(|a| a.sqrt()))?;
    }
    Ok(())
}

/// NVIDIA's compilers drop the negation from a minimum or maximum of three, unless it is hidden.
fn extremes_of_negated_integers(_: &Context) -> Outcome {
    let [a, b, c] = [60, 63, -4].map(|value| Array::<i32>::from_vec(vec![value], [1]));
    let (a, b, c) = (a?, b?, c?);
    check_equal(&c.maximum(a.maximum(-&b)?)?, &[1], &[60])?;
    check_equal(&c.minimum(a.minimum(&a - (&a + &b))?)?, &[1], &[-63])
}
