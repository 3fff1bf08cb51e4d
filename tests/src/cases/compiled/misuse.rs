//! What a recording cannot do is an error that says so.

use std::ops::ControlFlow::Continue;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use fusor::{iterate, iterate_with, jit, linalg, scan, while_loop};

use super::{Ints, ramp};
use crate::prelude::*;

#[track_caller]
pub fn check_traced<T>(result: Result<T>, words: &[&str]) -> Outcome {
    let error = check_error(result.map(drop), words)?;
    ensure!(matches!(error, Error::Traced { .. }), "{error:?}");
    Ok(())
}

pub fn a_traced_array_cannot_be_read(cx: &Context) -> Outcome {
    let (x, mut escaped) = (ramp(&[4])?, None);
    check_traced(jit(|x: &Ints| x.max(..)?.item())(&x), &["item", "Return the array"])?;
    check_traced(jit(|x: &Ints| x.nonzero())(&x), &["nonzero"])?;
    check_traced(jit(|x: &Ints| x.unique())(&x), &["unique"])?;
    check_traced(iterate(2, &x, |x, _| x.to_device(&Device::cpu())), &["to_device"])?;
    let (printed, counts) = cx.count(|| {
        let mut print = jit(|x: &Ints| {
            let y = escaped.insert(x + 1);
            y.eval()?;
            x.device().resolve_batch(&[&*y])?;
            Ok(y.to_string())
        });
        Ok(print(&x)?)
    })?;
    ensure!(printed.contains("[4]") && counts.launched == 0, "{printed} {counts:?}");
    let escaped = escaped.expect("the closure has run");
    check_traced((&escaped * 2).to_vec(), &["to_vec"])?;
    check_traced(jit(|x: &Ints| Ok(x + &escaped))(&x), &["jit", "escaped"])?;
    check_traced(iterate(2, &escaped, |x, _| Ok(x + 1)), &["iterate", "escaped"])?;
    check_traced(jit(|x: &Ints| Ok((0..70_000).fold(x.clone(), |x, _| x + 1)))(&x), &["jit", "iterate"])?;
    check_traced(
        jit(|x: &Ints| iterate_with(2, x, |x, _| Ok(x + 1), |_, _| Continue(())))(&x),
        &["watched"],
    )?;
    // What does not depend on the argument can be read.
    check_same(&iterate(2, &x, |y, _| Ok(y + x.max(..)?.item()?))?, &(&x + 24))
}

pub fn a_body_must_not_change(_: &Context) -> Outcome {
    let (x, calls) = (ramp(&[4])?, AtomicI32::new(0));
    let count = || calls.fetch_add(1, Relaxed);
    let words = &["iterate", "called again"];
    check_traced(iterate(5, &x, |x, _| Ok(x + count())), words)?;
    check_traced(iterate(5, &x, |x, _| x.roll(count() % 2 + 1, 0)), words)?;
    check_traced(iterate(5, &x, |x, _| Ok(x + Array::from_vec(vec![count(); 4], [4])?)), words)?;
    check_traced(iterate(5, &x, |y, _| Ok(y + (&x * count()).abs())), words)?;
    check_same(&iterate(5, &x, |x, _| Ok(x + Array::from_vec(vec![2; 4], [4])?))?, &(&x + 10))?;

    check_traced(iterate(5, &x, |x, _| x.slice(s![1..])), &["i32[4]", "i32[3]"])?;
    check_traced(iterate(5, &(x.clone(), 0), |(x, n), _| Ok((x, n + 1))), &["plain"])?;
    check_traced(iterate(5, &vec![x.clone()], |log, _| Ok([log.clone(), log].concat())), &["scan"])?;
    let widen = |x: DynArray, _: &_| Ok(x.cast::<i64>()?.into());
    check_traced(iterate(5, &DynArray::from(x), widen), &["i32[4]", "i64[4]"])
}

pub fn no_random_stream_repeats(_: &Context) -> Outcome {
    let (state, shared, escaped) = ((ramp(&[4])?, Rng::new(1)), Mutex::new(Rng::new(2)), Mutex::new(None));
    let draw = |rng: &mut Rng| rng.integers(0..9, [4]);
    let words = &["integers", "loop's state"];
    check_traced(iterate(3, &state.0, |x, _| Ok(x + draw(&mut Rng::new(1))?)), words)?;
    check_traced(iterate(3, &state.0, |x, _| Ok(x + draw(&mut shared.lock().expect("it is free"))?)), words)?;
    let inner =
        |(x, rng): (Ints, Rng), _: &_| Ok((iterate(2, &x, |x, _| Ok(x + draw(&mut rng.clone())?))?, rng));
    check_traced(iterate(3, &state, inner), words)?;
    let step = |(x, mut rng): (Ints, Rng), _: &Array<u32>| Ok((x + draw(&mut rng)?, rng));
    check_traced(iterate(3, &state.0, |x, _| Ok(iterate(2, &(x, Rng::new(1)), step)?.0)), &["loop's state"])?;

    let words = &["iterate", "repeat random numbers"];
    check_traced(iterate(3, &state, |(x, rng), _| Ok((x + draw(&mut rng.clone())?, rng))), words)?;
    check_traced(iterate(3, &state, |(x, _), _| Ok((x, Rng::new(1)))), words)?;
    check_traced(iterate(3, &state, |(x, rng), _| Ok((iterate(2, &(x, rng.clone()), step)?.0, rng))), words)?;
    iterate(3, &state, |state, _| {
        *escaped.lock().expect("it is free") = Some(state.1.clone());
        Ok(state)
    })?;
    check_traced(draw(escaped.lock().expect("it is free").as_mut().expect("the body has run")), &["escaped"])
}

pub fn checks_fail_at_the_outermost_call(_: &Context) -> Outcome {
    let (table, at) = (ramp(&[5])?, Ints::zeros([2])?);
    let walk = |by: i32, steps: usize| {
        let table = &table;
        move |at: &Ints| {
            iterate(steps, &(at.clone(), at.clone()), |(at, _), _| Ok((&at + by, table.take(&at, 0)?)))
        }
    };
    check_equal(&walk(2, 3)(&at)?.1, &[2], &[-4, -4])?;
    // Each names the first index that was bad.
    let error = check_error(walk(2, 50)(&at).map(drop), &["take", "index 6 ", "length 5"])?;
    ensure!(matches!(error, Error::IndexOutOfRange { op: "take", index: 6, len: 5, .. }));
    check_error(jit(walk(-3, 50))(&at).map(drop), &["take", "index -6 "])?;
    let both = |at: &Ints| {
        table.take(&(at ^ 1), 0)?;
        table.clone().put(&(at ^ 9), 0, 0)
    };
    check_error(jit(both)(&at), &["put", "index 9 "])?;
    check_error(iterate(9, &table, |x, step| Ok(x + table.take(step, 0)?)), &["take", "index 5 "])?;

    let start = Array::<f32>::full([1, 1], 3.0)?;
    let error =
        check_error(iterate(9, &start, |x, _| linalg::inv(&x).map(|_| x - 1.0)), &["inv", "singular"])?;
    ensure!(matches!(error, Error::Linalg { op: "inv", .. }));
    check_error(jit(|x: &Array<f32>| (x * f32::NAN).nanargmax(..))(&start), &["nanargmax", "all NaN"])
        .map(drop)
}

pub fn a_while_loop_checks_what_the_plain_loop_would(cx: &Context) -> Outcome {
    let (table, start) = (Ints::ones([5])?, Ints::zeros([])?);
    let run = |limit, at: &Ints| while_loop(limit, at, |at| table.take(at, 0)?.gt(0), |at| Ok(at + 1));
    check_equal(&run(5, &start)?.0, &[], &[5])?;
    check_equal(&run(0, &(&start + 9))?.0, &[], &[9])?;
    let (_, counts) = cx.count(|| check_error(run(1_000_000, &start).map(drop), &["take", "index 5 "]))?;
    ensure!(counts.launched < 200, "{counts:?}");
    let empty = Ints::zeros([0])?;
    let error = check_error(iterate(2, &start, |at, _| empty.take(&at, 0)), &["take", "length 0"])?;
    ensure!(matches!(error, Error::IndexOutOfRange { .. }));
    Ok(())
}

pub fn nested_bodies_may_upload(_: &Context) -> Outcome {
    let (x, calls) = (ramp(&[40])?, AtomicI32::new(0));
    let nested = |weight: &(dyn Fn() -> i32 + Sync)| {
        let inner = |outer: &Ints, y: Ints| Ok(y + outer * Array::from_vec(vec![weight(); 40], [40])?);
        iterate(2, &x, |outer, _| iterate(3, &outer, |y, _| inner(&outer, y)))
    };
    check_same(&nested(&|| 2)?, &(&x * 49))?;
    check_traced(nested(&|| calls.fetch_add(1, Relaxed)), &["called again"])
}

pub fn wrong_arguments(cx: &Context) -> Outcome {
    let x = ramp(&[4])?;
    if let Some(too_many) = 1_usize.checked_shl(32) {
        let error = check_error(iterate(too_many, &x, |x, _| Ok(x)), &["iterate", "steps"])?;
        ensure!(matches!(error, Error::TooLarge { .. }));
    }
    let error =
        check_error(scan(&(), &(x.clone(), ramp(&[3])?), |(), _| Ok(((), ()))), &["scan", "[4]", "[3]"])?;
    ensure!(matches!(error, Error::ShapeMismatch { .. }));
    check_error(scan(&x, &(), |x, ()| Ok((x, ()))).map(drop), &["scan", "no array"])?;
    check_error(scan(&x, &x.max(..)?, |x, _| Ok((x, ()))).map(drop), &["scan", "0-d"])?;
    check_error(while_loop(3, &x, |x| x.lt(0), Ok).map(drop), &["while_loop", "[4]"])?;
    check_error(iterate(3, &x, |_, _| Err(Error::other("my own"))), &["my own"])?;
    if !cx.device().is_cpu() {
        let on_cpu = x.to_device(&Device::cpu())?;
        check_error(
            iterate(3, &(x.clone(), on_cpu.clone()), |state, _| Ok(state)).map(drop),
            &["different devices"],
        )?;
        check_traced(iterate(3, &x, |_, _| Ok(on_cpu.clone())), &["cpu"])?;
        // The closure's new arrays are on its arguments' device.
        ensure!(iterate(3, &on_cpu, |x, _| Ok(x + Ints::ones([4])?))?.device().is_cpu());
    }
    Ok(())
}
