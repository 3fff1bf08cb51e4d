//! Making, arranging and joining arrays, against NumPy. Inputs are views.

use fusor::{Indexing, meshgrid};

use crate::fixture::Fixture;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    ranges,
    wide_ranges,
    grids,
    random_numbers,
    wide_random_numbers,
    random_numbers_are_spread_evenly,
    views,
    joins,
    pads,
    repeats_and_splits,
];

pub const NUMPY: Fixture = Fixture(include_str!("../../fixtures/arrays.txt"));

/// The seed whose halves are the key in the fixture's script.
const SEED: u64 = 5 << 32 | 7;

fn ranges(_: &Context) -> Outcome {
    NUMPY.check_equal(&Array::arange(7, -8, -3)?, "arange_down")?;
    NUMPY.check_equal(&Array::arange(3, 3, 1)?, "arange_none")?;
    NUMPY.check_equal(&Array::arange(-128_i8, 127, 51)?, "arange_i8")?;
    NUMPY.check_equal(&Array::arange(-1.0_f32, 1.1, 0.25)?, "arange_float")?;
    NUMPY.check_close(&Array::arange(0.0_f32, 0.3, 0.1)?, "arange_tenths", 1e-7)?;
    NUMPY.check_equal(&Array::<Complex<f32>>::eye(3)?, "eye")?;
    NUMPY.check_close(&Array::linspace(-1.0_f32, 2.0, 7)?, "linspace", 2e-7)?;
    NUMPY.check_equal(&Array::linspace(4.0_f32, 9.0, 1)?, "linspace_one")?;
    NUMPY.check_equal(&Array::linspace(4.0_f32, 9.0, 0)?, "linspace_none")?;
    NUMPY.check_close(&Array::linspace(Complex::i(), Complex::new(2.0_f32, -3.0), 5)?, "linspace_z", 2e-7)
}

fn wide_ranges(cx: &Context) -> Outcome {
    cx.require(DType::U64)?;
    cx.require(DType::F64)?;
    NUMPY.check_equal(&Array::arange(u64::MAX - 6, u64::MAX, 2)?, "arange_u64")?;
    NUMPY.check_equal(&Array::arange(0.0, 0.3, 0.1)?, "arange_tenths")?;
    NUMPY.check_equal(&Array::linspace(-1.0, 2.0, 7)?, "linspace")
}

fn grids(_: &Context) -> Outcome {
    let lines = [&Array::arange(0, 2, 1)?, &Array::arange(5, 8, 1)?, &Array::arange(-9, -5, 1)?];
    for (indexing, name) in [(Indexing::Xy, "meshgrid_xy"), (Indexing::Ij, "meshgrid_ij")] {
        check_parts(&meshgrid(&lines, indexing)?, name, 3)?;
    }
    Ok(())
}

#[track_caller]
fn check_parts(parts: &[Array<i32>], name: &str, count: usize) -> Outcome {
    ensure!(parts.len() == count, "{} parts, not {count}", parts.len());
    parts.iter().enumerate().try_for_each(|(i, part)| NUMPY.check_equal(part, &format!("{name}{i}")))
}

fn random_numbers(_: &Context) -> Outcome {
    let (mut rng, shape) = (Rng::new(SEED), [3, 4]);
    let (uniform, integers) = (rng.uniform::<f32>(shape)?, rng.integers(-3..1000, shape)?);
    check_error(rng.integers(3..3, shape), &["integers", "3..3"])?;
    let (bytes, normal) = (rng.integers::<u8>(.., shape)?, rng.normal::<f32>(shape)?);
    // In the opposite order to that of the draws.
    NUMPY.check_equal(&rng.uniform::<f16>(shape)?, "uniform_f16")?;
    NUMPY.check_close(&normal, "normal", 2e-6)?;
    NUMPY.check_equal(&bytes, "integers_u8")?;
    NUMPY.check_equal(&integers, "integers_i32")?;
    NUMPY.check_equal(&uniform, "uniform_f32")
}

fn wide_random_numbers(cx: &Context) -> Outcome {
    cx.require(DType::I64)?;
    cx.require(DType::F64)?;
    let (mut rng, quintillion) = (Rng::new(SEED), 10_i64.pow(18));
    NUMPY.check_equal(&rng.uniform::<f64>([3, 4])?, "uniform_f64")?;
    NUMPY.check_equal(&rng.integers(-quintillion..8 * quintillion, [3, 4])?, "integers_i64")
}

/// Each bound is five standard errors.
fn random_numbers_are_spread_evenly(_: &Context) -> Outcome {
    const N: usize = 250_000;
    let mut rng = Rng::new(1);
    let normal = rng.normal::<f32>(N)?.to_vec()?;
    for (power, expected, bound) in [(1, 0.0, 0.01), (2, 1.0, 0.015), (3, 0.0, 0.04), (4, 3.0, 0.1)] {
        let moment = normal.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / N as f64;
        ensure!((moment - expected).abs() < bound, "moment {power} is {moment}");
    }
    let mut counts = [0_usize; 5];
    rng.integers(0..=4_u32, N)?.to_vec()?.into_iter().for_each(|face| counts[face as usize] += 1);
    ensure!(counts.iter().all(|count| count.abs_diff(N / 5) < 1000), "{counts:?}");
    Ok(())
}

fn views(_: &Context) -> Outcome {
    let cube = NUMPY.view::<i32>("cube")?;
    NUMPY.check_equal(&cube.reshape([-1, 4])?, "reshape")?;
    NUMPY.check_equal(&cube.flatten(), "flatten")?;
    NUMPY.check_equal(&cube.t(), "t")?;
    NUMPY.check_equal(&cube.swap_axes(0, -1)?, "swap_axes")?;
    NUMPY.check_equal(&cube.move_axis(-1, 1)?, "move_axis")?;
    NUMPY.check_equal(&cube.permute([2, 0, 1])?, "permute")?;
    NUMPY.check_equal(&cube.expand_dims(-2)?, "expand_dims")?;
    NUMPY.check_equal(&cube.slice(s![.., ..1, 0])?.broadcast_to([2, 3, 2])?, "broadcast_to")?;
    NUMPY.check_equal(&cube.slice(s![..1, .., 2..3])?.squeeze([0, 2])?, "squeeze")?;
    NUMPY.check_equal(&cube.flip(1)?, "flip")?;
    NUMPY.check_equal(&cube.flip(..)?, "flip_all")?;
    NUMPY.check_equal(&cube.roll(7, -1)?, "roll")?;
    NUMPY.check_equal(&cube.roll(-1, 0)?, "roll_back")?;
    NUMPY.check_equal(&cube.slice(s![1..-1, ..;2, 3, NewAxis])?, "slice")?;
    NUMPY.check_equal(&cube.slice(s![-1, 1..4;-2, ..=3])?, "slice_back")?;
    NUMPY.check_equal(&cube.slice(s![2..1])?, "slice_none")?;
    NUMPY.check_equal(&cube.diagonal(1, 2, 0)?, "diagonal")?;
    NUMPY.check_equal(&cube.diagonal(-1, 1, 2)?, "diagonal_below")?;
    NUMPY.check_equal(&cube.diagonal(9, 0, 1)?, "diagonal_past")?;
    NUMPY.check_equal(&cube.sliding_window_view(3, 1)?, "windows")
}

fn joins(_: &Context) -> Outcome {
    let cube = NUMPY.view::<i32>("cube")?;
    NUMPY.check_equal(
        &concat(&[&cube, &cube.slice(s![.., ..0])?, &cube.slice(s![.., 1..2])?], 1)?,
        "concat",
    )?;
    let sheet = cube.slice(s![0])?;
    NUMPY.check_equal(&stack(&[&sheet, &cube.slice(s![1])?, &cube.slice(s![2])?], -1)?, "stack")?;
    let tails = (0..6).map(|start| sheet.slice(s![.., start..])).collect::<Result<Vec<_>>>()?;
    NUMPY.check_equal(&concat(&tails.iter().chain([&sheet]).collect::<Vec<_>>(), -1)?, "concat_many")
}

fn pads(_: &Context) -> Outcome {
    let sheet = NUMPY.view::<i32>("cube")?.slice(s![0])?;
    NUMPY.check_equal(&sheet.pad(&[(1, 2), (0, 3)], Boundary::Constant(-7))?, "pad_constant")?;
    for (boundary, name) in
        [(Boundary::Wrap, "wrap"), (Boundary::Edge, "edge"), (Boundary::Reflect, "reflect")]
    {
        NUMPY.check_equal(&sheet.pad(&[(1, 2), (0, 3)], boundary)?, &format!("pad_{name}"))?;
        let wide = sheet.slice(s![..1, ..3])?.pad(&[(2, 1), (8, 7)], boundary)?;
        NUMPY.check_equal(&wide, &format!("pad_{name}_wide"))?;
    }
    Ok(())
}

fn repeats_and_splits(_: &Context) -> Outcome {
    let cube = NUMPY.view::<i32>("cube")?;
    NUMPY.check_equal(&cube.slice(s![0])?.tile([2, 1, 2])?, "tile")?;
    NUMPY.check_equal(&cube.tile(2)?, "tile_last")?;
    NUMPY.check_equal(&cube.slice(s![0])?.repeat(3, 0)?, "repeat")?;
    check_parts(&cube.split(2, 1)?, "split_equal", 2)?;
    check_parts(&cube.split([1, 1, 4], -1)?, "split_at", 4)?;
    check_error(cube.split(2, 0), &["split", "[3, 4, 5]"])?;
    check_error(cube.split([6], -1), &["split", "6"])?;
    Ok(())
}
