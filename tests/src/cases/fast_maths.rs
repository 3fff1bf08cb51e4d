//! What must hold on a driver that compiles with fast maths, or that reassociates.
//!
//! Lavapipe reassociates, and the `fastmaths` variant is a compiler that does all that Metal's may.

use crate::harness::is_pocl;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    comparisons_keep_their_nan_rules,
    computed_nan_and_infinity_are_seen,
    a_blend_keeps_the_chosen_element,
    sums_are_not_regrouped,
    scaling_is_not_regrouped,
    reductions_see_nan_and_infinity,
    all_holds_with_every_guard_on,
    the_stand_in_fails_without_guards,
    a_strict_compiler_gets_no_guard,
    a_wrong_setting_is_named,
];

const SETTING: &str = "FUSOR_GPU_MATHS";
const FLAGS: &str = "POCL_EXTRA_BUILD_FLAGS";
const HUGE: f32 = (1_u128 << 100) as f32;
const TINY: f32 = 1.0 / HUGE;
const SPECIAL: [f32; 8] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, 1.0, -4.0, HUGE, -f32::NAN];

fn stored(elements: &[f32]) -> Result<Array<f32>> {
    Array::from_slice(elements, [elements.len()])
}

/// Many of one number, so that they fill a kernel's vectors.
fn many(element: f32) -> Result<Array<f32>> {
    stored(&[element; 64])
}

#[track_caller]
fn check_all(array: &Array<f32>, expected: f32) -> Outcome {
    check_equal(array, &[64], &[expected; 64])
}

/// Holds `formula` to `rule` at every pair of special values.
#[track_caller]
fn check_specials<T: Sample>(
    formula: impl Fn(&Array<f32>, &Array<f32>) -> Result<Array<T>>,
    rule: impl Fn(f32, f32) -> T,
) -> Outcome {
    let (a, b): (Vec<_>, Vec<_>) = SPECIAL.into_iter().flat_map(|a| SPECIAL.map(|b| (a, b))).unzip();
    let expected: Vec<_> = a.iter().zip(&b).map(|(&a, &b)| rule(a, b)).collect();
    check_equal(&formula(&stored(&a)?, &stored(&b)?)?, &[a.len()], &expected)
}

/// Several tests as the bits of one number, so that they take one kernel.
fn packed<const N: usize>(tests: [Array<bool>; N]) -> Result<Array<u32>> {
    tests.iter().try_fold(Array::scalar(0_u32)?, |bits, test| Ok(bits * 2 + test.cast::<u32>()?))
}

fn bits<const N: usize>(tests: [bool; N]) -> u32 {
    tests.into_iter().fold(0, |bits, test| bits * 2 + u32::from(test))
}

#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "a negated comparison is what compilers get wrong")]
fn comparisons_keep_their_nan_rules(_: &Context) -> Outcome {
    check_specials(
        |a, b| packed([a.lt(b)?, a.ge(b)?, a.eq(b)?, a.ne(b)?, !a.gt(b)?, a.ne(a)?, a.cast()?]),
        |a, b| bits([a < b, a >= b, a == b, a != b, !(a > b), a.is_nan(), a != 0.0]),
    )?;
    check_specials(|a, b| a.lt(b)?.select(a, b), |a, b| if a < b { a } else { b })?;
    check_specials(|a, b| (!a.le(b)?).select(a, b), |a, b| if a <= b { b } else { a })
}

#[expect(clippy::eq_op, reason = "`a - a` is NaN for an infinity, which is the point")]
fn computed_nan_and_infinity_are_seen(_: &Context) -> Outcome {
    check_specials(
        |a, b| {
            let (product, quotient, root) = (a * b, a / b, a.sqrt());
            packed([
                product.is_nan(),
                product.is_finite(),
                quotient.is_nan(),
                quotient.is_infinite(),
                (&root * &root).is_nan(),
                root.is_infinite(),
                (a - a).is_nan(),
                (a + b - a).is_nan(),
                (a + b).minimum(b)?.is_nan(),
            ])
        },
        |a, b| {
            bits([
                (a * b).is_nan(),
                (a * b).is_finite(),
                (a / b).is_nan(),
                (a / b).is_infinite(),
                a.sqrt().is_nan(),
                a.sqrt().is_infinite(),
                !a.is_finite(),
                (a + b - a).is_nan(),
                (a + b).is_nan(),
            ])
        },
    )?;
    check_specials(|a, b| (a * b).cast::<i32>(), |a, b| (a * b) as i32)
}

/// How attention masks its scores.
fn a_blend_keeps_the_chosen_element(_: &Context) -> Outcome {
    let (x, m) = (stored(&[0.25, 3.0, -2.0, 5.0])?, stored(&[1.0, 0.0, 1.0, 1.0])?);
    let expected = [0.25, -1e30, -2.0, 5.0];
    check_equal(&(&x * &m + (1.0_f32 - &m) * -1e30), &[4], &expected)?;
    check_equal(&(&x * &m + (&m - 1.0) * 1e30), &[4], &expected)?;
    check_equal(&(&x * &m + (&m * -1.0 + 1.0) * -1e30), &[4], &expected)?;
    let c = stored(&[-1e30; 4])?;
    check_equal(&(&x * &m + (&c - &c * &m)), &[4], &expected)?;
    let m = m.gt(0.5)?.cast::<f32>()?;
    check_equal(&(&x * &m + (1.0_f32 - &m) * &c), &[4], &expected)
}

fn sums_are_not_regrouped(_: &Context) -> Outcome {
    check_all(&(many(HUGE)? + -HUGE + 1.0), 1.0)?;
    check_all(&((many(HUGE)? - HUGE) * HUGE), 0.0)?;
    check_equal(&(many(16_777_215.0)? - 16_777_214.0).sum(..)?, &[], &[64.0])
}

fn scaling_is_not_regrouped(_: &Context) -> Outcome {
    let scaled = many(HUGE)? * TINY;
    check_all(&(&scaled * &scaled), 1.0)?;
    check_all(&(many(TINY)? * HUGE * HUGE), HUGE)?;
    let scale = many(TINY)?;
    check_all(&((many(HUGE)? * &scale) * (many(2.0 * HUGE)? * &scale)), 2.0)?;
    check_all(&(many(f32::MAX)? * &scale + many(f32::MAX)? * &scale), f32::MAX * TINY * 2.0)?;
    check_equal(&(many(f32::MAX / 2.0)? * TINY).square().sum(..)?.is_finite(), &[], &[true])?;
    check_equal(&(many(HUGE * 67_108_864.0)? * TINY).sum(..)?, &[], &[4_294_967_296.0])
}

fn reductions_see_nan_and_infinity(_: &Context) -> Outcome {
    let mut rows = [[1.0; 100], [f32::NEG_INFINITY; 100], [-1.0; 100]];
    (rows[0][70], rows[0][3], rows[2][99]) = (f32::NAN, f32::INFINITY, f32::INFINITY);
    let a = stored(rows.as_flattened())?.reshape([3, 100])? * 2.0;
    let greatest = [f32::NAN, f32::NEG_INFINITY, f32::INFINITY];
    check_equal(&a.max(1)?, &[3], &greatest)?;
    check_equal(&a.argmax(1)?, &[3], &[70, 0, 99])?;
    check_equal(&a.sum(1)?.is_nan(), &[3], &[true, false, false])?;
    check_equal(&a.cummax(1)?.slice(s![.., -1])?, &[3], &greatest)
}

const FORMULAS: [fn(&Context) -> Outcome; 6] = [
    comparisons_keep_their_nan_rules,
    computed_nan_and_infinity_are_seen,
    a_blend_keeps_the_chosen_element,
    sums_are_not_regrouped,
    scaling_is_not_regrouped,
    reductions_see_nan_and_infinity,
];

/// Runs `body` on the device, opened anew with `environment`.
fn reopened(cx: &Context, environment: &[(&str, &str)], body: impl FnOnce() -> Outcome) -> Outcome {
    cx.in_new_process(environment, || with_device(&cx.device(), body))
}

fn require_pocl(cx: &Context) -> Outcome {
    if is_pocl(&cx.device().info()) { Ok(()) } else { skip("not PoCL") }
}

/// On wgpu, these are the kernels that Metal is given.
fn all_holds_with_every_guard_on(cx: &Context) -> Outcome {
    if cx.device().backend() != BackendKind::Wgpu {
        return skip("not wgpu");
    }
    reopened(cx, &[(SETTING, "guard")], || FORMULAS.iter().try_for_each(|formula| formula(cx)))
}

/// Otherwise the `fastmaths` variant would show nothing.
fn the_stand_in_fails_without_guards(cx: &Context) -> Outcome {
    require_pocl(cx)?;
    reopened(cx, &[(SETTING, "trust"), (FLAGS, "-cl-fast-relaxed-math")], || {
        for formula in
            [comparisons_keep_their_nan_rules, a_blend_keeps_the_chosen_element, scaling_is_not_regrouped]
        {
            ensure!(matches!(formula(cx), Err(Stop::Failed(cause)) if cause.contains("differ")));
        }
        Ok(())
    })
}

fn a_strict_compiler_gets_no_guard(cx: &Context) -> Outcome {
    require_pocl(cx)?;
    reopened(cx, &[(SETTING, "probe"), (FLAGS, "")], || {
        let x = many(1.0)?;
        let kernels = (&x * 2.0 * &x + 1.0).lt(&x)?.explain();
        // Every guard reads the depth of the grid.
        ensure!(kernels.contains("fusor_kernel") && !kernels.contains("get_num_groups(2)"), "{kernels}");
        let stats = cx.device().stats();
        ensure!(stats.kernels_launched == 0, "the probe is counted: {stats:?}");
        Ok(())
    })
}

fn a_wrong_setting_is_named(cx: &Context) -> Outcome {
    if cx.open().is_ok_and(|device| !matches!(device.backend(), BackendKind::Wgpu | BackendKind::OpenCl)) {
        return skip("nothing to probe");
    }
    cx.in_new_process(&[(SETTING, "fast")], || {
        check_error(cx.open(), &[SETTING, "\"fast\"", "guard"]).map(drop)
    })
}
