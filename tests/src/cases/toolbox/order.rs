//! Scans, sorting, searching, sets and reductions by key.

use fusor::Side;

use super::{C64, agrees, given, grows_linearly, noise, require_quick_compiler};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    running_operations,
    differences,
    sorting,
    complex_numbers_sort_by_parts,
    top_k,
    top_k_of_a_long_axis,
    searching,
    unique_values,
    sets,
    reductions_by_key,
    long_runs_sum_accurately,
    empty_arrays,
    wrong_arguments,
    costs_grow_linearly,
];

fn running_operations(_: &Context) -> Outcome {
    let (cube, z) = (given::<f32>("cube")?, given::<C64>("z")?);
    agrees(&cube.cumsum(1)?, "cumsum")?;
    agrees(&given::<f16>("cube")?.cumsum(1)?, "cumsum")?;
    agrees(&cube.cumprod(-1)?, "cumprod")?;
    agrees(&z.cumsum(1)?, "cumsum_z")?;
    agrees(&z.cumprod(1)?, "cumprod_z")?;
    agrees(&given::<f32>("holes")?.cummin(1)?, "cummin")?;
    agrees(&cube.cummax(0)?, "cummax")?;
    check_equal(&Array::<u8>::full([3], 100)?.cumsum(0)?, &[3], &[100, 200, 300])
}

fn differences(_: &Context) -> Outcome {
    let cube = given::<f32>("cube")?;
    agrees(&cube.diff(2, -1)?, "diff")?;
    agrees(&cube.diff(5, 0)?, "diff_past")?;
    check_same(&cube.diff(0, 0)?, &cube)?;
    check_equal(&Array::from_slice(&[true, true, false], [3])?.diff(1, 0)?, &[2], &[false, true])
}

fn sorting(_: &Context) -> Outcome {
    let (cube, holes) = (given::<f32>("cube")?, given::<f32>("holes")?);
    agrees(&cube.sort(1)?, "sort")?;
    agrees(&cube.argsort(0)?, "argsort")?;
    agrees(&holes.sort(1)?, "sort_holes")?;
    agrees(&holes.argsort(1)?, "argsort_holes")?;
    check_equal(&Array::from_slice(&[5i8, -128, 127, -1], [4])?.sort(0)?, &[4], &[-128, -1, 5, 127])
}

fn complex_numbers_sort_by_parts(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    let z = given::<C64>("ties_z")?;
    agrees(&z.argsort(0)?, "argsort_z")?;
    agrees(&z.sort(0)?.searchsorted(&z, Side::Right)?, "right_z")
}

fn top_k(_: &Context) -> Outcome {
    let (values, positions) = given::<f32>("cube")?.top_k(3, 1)?;
    agrees(&values, "top_values")?;
    agrees(&positions, "top_positions")?;
    check_equal(&given::<f32>("holes")?.top_k(2, -1)?.1, &[3, 2], &[1, 0, 0, 1, 4, 0])
}

/// Such an axis is not sorted whole. It has ties, and its greatest elements are past the last block.
fn top_k_of_a_long_axis(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    const LEN: usize = 3001;
    let mut a = (noise(1, &[LEN, 2])? * 1500.0).cast::<i32>()?;
    a.assign(s![-1], 1499)?;
    let elements = a.to_vec()?;
    let ranked = [0, 1].map(|column| {
        let mut order: Vec<_> = (0..LEN as u32).collect();
        order.sort_by_key(|&row| -elements[row as usize * 2 + column]);
        order
    });
    let expected: Vec<_> = (0..14).map(|i| ranked[i % 2][i / 2]).collect();
    check_equal(&a.top_k(7, 0)?.1, &[7, 2], &expected)
}

fn searching(_: &Context) -> Outcome {
    let (ladder, holes, cube) = (given::<f32>("ladder")?, given::<f32>("holes")?, given::<f32>("cube")?);
    agrees(&ladder.searchsorted(&holes, Side::Left)?, "left")?;
    agrees(&ladder.searchsorted(&holes, Side::Right)?, "right")?;
    agrees(&ladder.searchsorted(&cube, Side::Left)?, "left_cube")?;
    agrees(&holes.sort(1)?.searchsorted(&holes, Side::Left)?, "left_rows")?;
    check_equal(&ladder.searchsorted(2.0, Side::Right)?, &[], &[6])
}

fn unique_values(_: &Context) -> Outcome {
    let holes = given::<f32>("holes")?;
    agrees(&holes.unique()?, "unique")?;
    agrees(&holes.unique_counts()?.1, "unique_counts")?;
    let (values, inverse) = holes.unique_inverse()?;
    agrees(&values, "unique")?;
    agrees(&inverse, "unique_inverse")
}

fn sets(_: &Context) -> Outcome {
    let (a, b) = (given::<i32>("set_a")?, given::<i32>("set_b")?);
    agrees(&a.union1d(&b)?, "union")?;
    agrees(&a.intersect1d(&b)?, "intersection")?;
    agrees(&a.setdiff1d(&b)?, "difference")?;
    agrees(&a.isin(&b)?, "isin")
}

fn reductions_by_key(_: &Context) -> Outcome {
    let (keys, values) = (given::<i32>("keys")?, given::<f32>("keyed")?);
    let (run_keys, sums) = values.sum_by_key(&keys, 1)?;
    agrees(&run_keys, "run_keys")?;
    agrees(&sums, "sum_by_key")?;
    agrees(&values.prod_by_key(&keys, 1)?.1, "prod_by_key")?;
    agrees(&values.min_by_key(&keys, -1)?.1, "min_by_key")?;
    agrees(&values.t().max_by_key(&keys, 0)?.1.t(), "max_by_key")
}

fn long_runs_sum_accurately(cx: &Context) -> Outcome {
    require_quick_compiler(cx)?;
    let run = cx.size(3_000, 3_000_000);
    let keys = Array::arange(0, 2 * run + 1, 1)? / run;
    let sums = Array::full([keys.len()], 0.3f32)?.sum_by_key(&keys, 0)?.1;
    check_close(&sums, &[3], &[run, run, 1].map(|len| f64::from(len) * 0.3), 2e-6)
}

fn empty_arrays(_: &Context) -> Outcome {
    let (none, some) = (Array::<i32>::zeros([0])?, Array::from_slice(&[2, 1], [2])?);
    for result in [
        none.wrapping_cumsum(0)?,
        none.sort(0)?,
        none.unique()?,
        some.top_k(0, 0)?.0,
        some.intersect1d(&none)?,
    ] {
        check_equal(&result, &[0], &[])?;
    }
    check_equal(&none.unique_counts()?.1, &[0], &[])?;
    check_equal(&none.unique_inverse()?.1, &[0], &[])?;
    check_equal(&none.sum_by_key(&none, 0)?.1, &[0], &[])?;
    check_equal(&none.searchsorted(&some, Side::Right)?, &[2], &[0, 0])?;
    check_equal(&none.union1d(&some)?, &[2], &[1, 2])?;
    check_equal(&Array::<i32>::zeros([0, 3])?.top_k(2, 1)?.1, &[0, 2], &[])
}

fn wrong_arguments(_: &Context) -> Outcome {
    let a = Array::<f32>::zeros([2, 3])?;
    check_error(a.cumsum(2), &["cumsum", "axis 2", "[2, 3]"])?;
    check_error(Array::scalar(1)?.sort(0), &["sort", "0-d"])?;
    check_error(a.top_k(4, 1), &["top_k", "fewer than 4"])?;
    check_error(Array::scalar(1.0)?.searchsorted(&a, Side::Left), &["searchsorted", "0-d"])?;
    check_error(a.searchsorted(a.t(), Side::Left), &["searchsorted", "[2, 3]", "[3, 2]"])?;
    check_error(a.sum_by_key(&Array::<u8>::zeros([2])?, 1), &["sum_by_key", "as long as the axis"])?;
    Ok(())
}

fn costs_grow_linearly(cx: &Context) -> Outcome {
    grows_linearly(cx, |a| a.cumsum(0))?;
    grows_linearly(cx, |a| a.argsort(0))?;
    grows_linearly(cx, |a| Ok(a.top_k(5, 0)?.0))?;
    grows_linearly(cx, |a| Ok(a.unique_counts()?.1))?;
    grows_linearly(cx, |a| a.isin(a))?;
    grows_linearly(cx, |a| Ok(a.sum_by_key(&a.lt(0.5)?, 0)?.1))
}
