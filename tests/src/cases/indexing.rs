//! Reading and writing by indices, masks and slices, against NumPy. Inputs are views.

use fusor::OutOfRange;

use super::algorithms::{about, scramble};
use super::arrays::NUMPY;
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    take,
    assign,
    scatter_add,
    put,
    masks_read,
    masks_write,
    masks_of_nothing,
    triangles,
    other_element_types,
    known_indices_need_no_wait,
    computed_indices_are_checked_exactly,
    bad_indices_change_nothing,
];

fn cube() -> Outcome<Array<i32>> {
    NUMPY.view("cube")
}

/// Holds a changed clone of the cube to an entry of the fixture, and the cube to its own.
#[track_caller]
fn check_written(name: &str, write: impl FnOnce(&mut Array<i32>) -> Result<()>) -> Outcome {
    let original = NUMPY.array("cube")?;
    let mut changed = original.clone();
    write(&mut changed)?;
    NUMPY.check_equal(&changed, name)?;
    NUMPY.check_equal(&original, "cube")
}

fn take(_: &Context) -> Outcome {
    let (cube, wild, along) = (cube()?, NUMPY.array::<i32>("wild")?, NUMPY.view::<i32>("along")?);
    NUMPY.check_equal(&cube.take(&NUMPY.view::<i8>("picks")?, 1)?, "take")?;
    NUMPY.check_equal(&cube.take(&Array::scalar(-2)?, 0)?, "take_one")?;
    NUMPY.check_equal(&cube.take_with(&wild, 1, OutOfRange::Clip)?, "take_clip")?;
    NUMPY.check_equal(&cube.take_with(&wild, 1, OutOfRange::Wrap)?, "take_wrap")?;
    NUMPY.check_equal(&cube.take_along_axis(&along, -1)?, "take_along")?;
    NUMPY.check_equal(&cube.take_along_axis_with(&(along * 3), 2, OutOfRange::Wrap)?, "take_along_wrap")?;
    check_equal(&cube.take(&Array::<u32>::zeros([0])?, 1)?, &[3, 0, 5], &[])
}

fn assign(_: &Context) -> Outcome {
    check_written("assign", |a| a.assign(s![1.., 2, ..;-2], a.slice(s![0, 0, ..3])?))?;
    check_written("assign_scalar", |a| a.assign(s![.., 1..3], 99))?;
    check_written("flip", |a| a.assign(s![.., ..;-1], a.clone()))?;
    check_written("cube", |a| a.assign(s![1..1], 99))
}

fn scatter_add(_: &Context) -> Outcome {
    let (picks, terms, wild) =
        (NUMPY.view::<i32>("picks")?, NUMPY.view("terms")?, NUMPY.array::<i32>("wild")?);
    check_written("scatter_add", |a| a.scatter_add(&picks, &terms, 1))?;
    check_written("scatter_add_clip", |a| a.scatter_add_with(&wild, 100, 1, OutOfRange::Clip))
}

fn put(_: &Context) -> Outcome {
    let (picks, terms, wild) =
        (NUMPY.view::<i32>("picks")?, NUMPY.view("terms")?, NUMPY.array::<i32>("wild")?);
    check_written("put", |a| a.put(&picks, &terms, 1))?;
    check_written("put_wrap", |a| a.put_with(&wild, 99, 1, OutOfRange::Wrap))?;
    check_written("cube", |a| a.put(&Array::<u32>::zeros([0])?, 99, 0))
}

fn masks_read(_: &Context) -> Outcome {
    let (cube, mask, rows) = (cube()?, NUMPY.view::<bool>("mask")?, NUMPY.view::<bool>("rows")?);
    NUMPY.check_equal(&mask.nonzero()?, "nonzero")?;
    NUMPY.check_equal(&cube.flatnonzero()?, "flatnonzero")?;
    NUMPY.check_equal(&cube.extract(&mask)?, "extract")?;
    NUMPY.check_equal(&cube.extract(&rows)?, "extract_rows")?;
    NUMPY.check_equal(&cube.compress(&rows.slice(s![0])?, 1)?, "compress")?;
    check_error(cube.extract(&rows.t()), &["extract", "[3, 4, 5]", "[4, 3]"])?;
    check_error(cube.compress(&rows, 1), &["compress", "[3, 4]"])?;
    Ok(())
}

fn masks_write(_: &Context) -> Outcome {
    let (mask, rows) = (NUMPY.view::<bool>("mask")?, NUMPY.view::<bool>("rows")?);
    let count = mask.count_nonzero(..)?.item()? as i32;
    check_written("putmask", |a| a.putmask(&mask.slice(s![0])?, a.slice(s![1, 1])?))?;
    check_written("place", |a| a.place(&mask, Array::arange(0, count, 1)?))?;
    check_written("place_rows", |a| a.place(&rows, a.slice(s![0, 0])?))?;
    check_error(cube()?.place(&mask, Array::arange(1, count, 1)?), &["place", &count.to_string()])?;
    Ok(())
}

fn masks_of_nothing(_: &Context) -> Outcome {
    let (mut cube, none) = (cube()?, Array::<bool>::zeros([3, 4])?);
    check_equal(&none.nonzero()?, &[0, 2], &[])?;
    check_equal(&Array::<f32>::zeros([2, 0])?.nonzero()?, &[0, 2], &[])?;
    check_equal(&Array::scalar(true)?.nonzero()?, &[1, 0], &[])?;
    check_equal(&cube.extract(&none)?, &[0, 5], &[])?;
    cube.place(&none, Array::zeros([0, 5])?)?;
    NUMPY.check_equal(&cube, "cube")
}

fn triangles(_: &Context) -> Outcome {
    let cube = cube()?;
    NUMPY.check_equal(&cube.tril(-1)?, "tril")?;
    NUMPY.check_equal(&cube.triu(2)?, "triu")?;
    NUMPY.check_equal(&cube.triu(-9)?, "triu_all")?;
    NUMPY.check_equal(&NUMPY.view::<i32>("picks")?.diagflat(-2)?, "diagflat")?;
    check_error(cube.flatten().tril(0), &["tril", "[60]"])?;
    Ok(())
}

fn other_element_types(_: &Context) -> Outcome {
    fn check<T: Sample + fusor::Number>() -> Outcome {
        let (cube, picks) = (NUMPY.array::<T>("cube")?, NUMPY.array::<i32>("picks")?);
        NUMPY.check_equal(&cube.take(&picks, 1)?, "take")?;
        NUMPY.check_equal(&cube.tril(-1)?, "tril")?;
        let (mut added, mut assigned) = (cube.clone(), cube.clone());
        added.scatter_add(&picks, NUMPY.array::<T>("terms")?, 1)?;
        NUMPY.check_equal(&added, "scatter_add")?;
        assigned.assign(s![1.., 2, ..;-2], cube.slice(s![0, 0, ..3])?)?;
        NUMPY.check_equal(&assigned, "assign")
    }
    check::<i8>()?;
    check::<bf16>()?;
    check::<Complex<f32>>()
}

fn known_indices_need_no_wait(cx: &Context) -> Outcome {
    let (cube, host) = (cube()?, Array::from_slice(&[2, -3], [2])?);
    let (_, counts) = cx.count(|| {
        cube.take(&host.flip(0)?.cast::<i16>()?, 0)?;
        cube.take(&Array::arange(0_u32, 3, 1)?, 0)?;
        cube.take(&Rng::new(0).integers(-3..3, [9])?, 0)?;
        cube.take_along_axis(&cube.argmax(Keep(1))?, 1)?;
        cube.take_with(&(&host * 5), 0, OutOfRange::Wrap)?;
        cube.clone().scatter_add(&host, 1, 0)?;
        let unknown = host.cast::<f32>()?.exp();
        cube.take(&((unknown.cast::<i32>()? + 1) % 3), 0)?;
        (unknown.clip(0.0, 3.0)?.cast::<i32>()? * 4 + host.floor_mod(4)?).bincount(16)?;
        check_error(cube.slice(s![..2])?.take(&host, 0), &["take", "-3", "2"])
    })?;
    ensure!(counts.launched == 0 && counts.downloaded == 0, "{counts:?}");
    Ok(())
}

/// Whatever range fusor works out for computed indices, it is never narrower than the true one.
fn computed_indices_are_checked_exactly(_: &Context) -> Outcome {
    let floats = (-128..128).map(|x| x as f32).chain([f32::NAN, f32::INFINITY]);
    let floats = Array::from_vec(floats.collect(), [258])? * 1.0;
    type Formula = fn(Array<i8>, i8) -> fusor::Result<Array<i8>>;
    let formulas: [Formula; 10] = [
        |x, k| Ok(x + k),
        |x, k| Ok(k - x),
        |x, k| Ok(x * k),
        |x, k| Ok(x / k),
        |x, k| Ok(x % k),
        |x, k| Ok(k % x),
        |x, k| Ok(x & k),
        |x, k| x.floor_mod(k),
        |x, k| x.minimum(k),
        |x, k| x.maximum(k),
    ];
    for case in 0..120 {
        let pick = |salt: usize, count: usize| scramble(case * 16 + salt) as usize % count;
        let mut indices = [floats.clone(), floats.clip(2.5, 9.5)?][pick(0, 2)].cast::<i8>()?;
        for step in 1..4 {
            let constant = [-128, -7, -1, 0, 1, 3, 20, 127][pick(2 * step, 8)];
            indices = formulas[pick(2 * step + 1, 10)](indices, constant)?;
        }
        let values = Vec::from_iter(indices.to_vec()?.into_iter().map(i32::from));
        let len = values.iter().map(|&index| (index + 1).max(-index)).max().unwrap_or(0);
        check_error(Array::arange(0, len - 1, 1)?.take(&indices, 0), &["take"])?;
        let positions = Vec::from_iter(values.iter().map(|index| index.rem_euclid(len)));
        about(case, || check_equal(&Array::arange(0, len, 1)?.take(&indices, 0)?, &[258], &positions))?;
    }
    Ok(())
}

fn bad_indices_change_nothing(_: &Context) -> Outcome {
    let (mut cube, wild) = (cube()?, NUMPY.array::<i32>("wild")?);
    check_error(cube.put(&wild, 0, 1), &["put", "-6", "4"])?;
    check_error(cube.put(&wild.slice(s![2..3])?, Array::zeros([2])?, 1), &["put", "[2]"])?;
    check_error(cube.scatter_add(&(&wild + 6), 1, 1), &["scatter_add", "15", "4"])?;
    check_error(cube.slice(s![..0])?.take_with(&wild, 0, OutOfRange::Clip), &["take"])?;
    // A part of some indices can be in range when the whole is not.
    ensure!(cube.take(&wild.slice(s![2..3])?, 1)?.shape() == [3, 1, 5]);
    NUMPY.check_equal(&cube, "cube")
}
