//! Each gives what plain code does.

use std::ops::ControlFlow::{Break, Continue};

use fusor::{Tree, iterate, iterate_with, jit, linalg, scan, scan_with, tree, while_loop, while_loop_with};

use super::{Ints, ramp};
use crate::prelude::*;

#[derive(Clone, Tree)]
struct Model<T: Element> {
    layers: Vec<(Array<T>, Option<Array<T>>)>,
    counts: [Array<u32>; 2],
    untyped: DynArray,
    name: String,
}

pub fn trees_map_and_zip(_: &Context) -> Outcome {
    let (x, counts) = (ramp(&[2])?, [Array::ones([1])?, Array::zeros([1])?]);
    let layers = vec![(x.clone(), None), (x.clone(), Some(&x + 1))];
    let model = Model { layers, counts, untyped: x.into(), name: "small".into() };
    let doubled = tree::map(&model, |a: &Ints| Ok(a * 2))?;
    let sum = tree::zip(&model, &doubled, |a: &Ints, b| a.try_add(b))?;
    check_equal(sum.layers[1].1.as_ref().expect("it is kept"), &[2], &[-24, -3])?;
    check_equal(&sum.untyped.typed::<i32>()?, &[2], &[-9, -2])?;
    check_equal(&sum.counts[0], &[1], &[1])?;
    ensure!(sum.name == "small" && sum.layers[0].1.is_none());

    let mut shorter = model.clone();
    shorter.layers[1].1 = None;
    let error =
        check_error(tree::zip(&model, &shorter, |a: &Ints, _| Ok(a.clone())).map(drop), &["zip", "differ"])?;
    ensure!(matches!(error, Error::InvalidArgument { .. }));
    check_error(tree::map(&model, |a: &Ints| a.reshape([5])).map(drop), &["reshape"]).map(drop)
}

pub fn jit_sees_its_captures_afresh(_: &Context) -> Outcome {
    let (mut calls, mut rng, mut plain_rng) = (0, Rng::new(3), Rng::new(3));
    let mut step = jit(|(x, shift): &(Ints, i32)| {
        calls += 1;
        Ok(x.roll(*shift, 0)? * calls + rng.integers(0..100, x.shape())?)
    });
    let mut pairs = Vec::new();
    for (call, (len, shift)) in (1..).zip([(5, 1), (5, 1), (5, 2), (8, 2)]) {
        let x = ramp(&[len])?;
        pairs.push((
            step(&(x.clone(), shift))?,
            x.roll(shift, 0)? * call + plain_rng.integers(0..100, [len])?,
        ));
    }
    pairs.iter().try_for_each(|(jitted, plain)| check_same(jitted, plain))
}

pub fn jit_returns_anything(_: &Context) -> Outcome {
    let (x, other) = (ramp(&[2, 3])?, ramp(&[4])?);
    let mut inner = jit(|x: &Ints| Ok((x.t() + 1, x.clone())));
    let mut outer = jit(|x: &Ints| {
        let (turned, same) = inner(x)?;
        Ok((turned.clone(), turned, same, other.clone(), x.reshape([6])?, x.slice(s![..0])?, 7_usize))
    });
    let (first, second, same, captured, flat, empty, plain) = outer(&x)?;
    check_same(&second, &(x.t() + 1))?;
    check_same(&first, &second)?;
    check_same(&same, &x)?;
    check_same(&captured, &other)?;
    check_same(&flat, &x.reshape([6])?)?;
    ensure!(empty.shape() == [0, 3] && plain == 7);

    // What nothing held when one result was read can still be computed.
    let (a, b) = jit(|x: &Ints| Ok((x + 1, x * 2)))(&x)?;
    let later = b + 5;
    check_same(&(&a * &later), &((&x + 1) * (&x * 2 + 5)))?;
    check_same(&later, &(&x * 2 + 5))?;
    check_same(&jit(|n: &usize| ramp(&[*n]))(&4)?, &other)
}

pub fn floats_have_the_plain_loops_bits(cx: &Context) -> Outcome {
    cx.require_ieee()?;
    let (start, rate) = (Rng::new(1).uniform::<f32>([3, 67])?, Rng::new(2).uniform::<f32>([67])? + 3.0);
    // A chaotic map magnifies any difference.
    let step = |x: Array<f32>| &rate * &x * (1.0 - &x).sin();
    for steps in [1, 101] {
        let plain = (0..steps).fold(start.clone(), |x, _| step(x));
        check_same(&iterate(steps, &start, |x, _| Ok(step(x)))?, &plain)?;
    }
    Ok(())
}

pub fn states_swap_and_stay(_: &Context) -> Outcome {
    let state = (ramp(&[2, 3])?, ramp(&[3, 2])?.t(), ramp(&[3])?, Ints::zeros([6])?, ramp(&[1])?);
    let step = |(a, b, fixed, _, _): (Ints, Ints, Ints, Ints, Ints)| {
        let next = &a + &b * &fixed;
        Ok((b, next.clone(), fixed, next.reshape([6])?, Ints::ones([1])?))
    };
    for steps in [1, 2, 250] {
        let (compiled, plain) =
            (iterate(steps, &state, |s, _| step(s))?, (0..steps).try_fold(state.clone(), |s, _| step(s))?);
        let all = |(a, b, c, d, e): (Ints, Ints, Ints, Ints, Ints)| [a, b, c, d, e];
        all(compiled)
            .iter()
            .zip(&all(plain))
            .try_for_each(|(compiled, plain)| check_same(compiled, plain))?;
    }
    check_same(&state.0, &ramp(&[2, 3])?)
}

pub fn loops_nest(_: &Context) -> Outcome {
    let (start, table) = (ramp(&[5])?, ramp(&[4, 3, 5])?);
    let mut plain = (start.clone(), Rng::new(5));
    for outer in 0..4 {
        for inner in 0..3 {
            let row = table.slice(s![outer, inner])?;
            plain.0 = (0..2).fold(plain.0.roll(1, 0)?, |x, _| x * 3 + &row) + plain.1.integers(0..9, [5])?;
        }
        plain.0 -= plain.1.integers(0..9, [5])?;
    }
    let mut run = jit(|state: &(Ints, Rng)| {
        let (state, ()) = scan(state, &table, |state, rows| {
            let ((x, mut rng), ()) = scan(&state, &rows, |(x, mut rng), row| {
                let x = iterate(2, &x.roll(1, 0)?, |x, _| jit(|x: &Ints| Ok(x * 3 + &row))(&x))?;
                Ok(((x + rng.integers(0..9, [5])?, rng), ()))
            })?;
            Ok(((x - rng.integers(0..9, [5])?, rng), ()))
        })?;
        Ok(state)
    });
    let (x, rng) = run(&(start, Rng::new(5)))?;
    ensure!(rng == plain.1, "{rng:?} against {:?}", plain.1);
    check_same(&x, &plain.0)
}

pub fn loops_draw_what_plain_code_would(_: &Context) -> Outcome {
    type State = (Ints, Rng, Rng);
    let step = |(x, mut a, mut b): State| {
        Ok((x * a.integers(-3..3, [9])? + a.integers(0..50, [9])? - b.integers(0..7, [1])?, a, b))
    };
    let mut state = (ramp(&[9])?, Rng::new(1), Rng::new(2));
    state.1.uniform::<f32>([1])?;
    let after = |steps: usize| (0..steps).try_fold(state.clone(), |state, _| step(state));
    let (compiled, plain) = (iterate(13, &state, |state, _| step(state))?, after(13)?);
    check_same(&compiled.0, &plain.0)?;
    ensure!((compiled.1, compiled.2) == (plain.1.clone(), plain.2));

    let counted = (state.clone(), Array::<u32>::zeros([])?);
    let ((stopped, _), _) =
        while_loop(13, &counted, |state| state.1.lt(4), |(state, count)| Ok((step(state)?, count + 1)))?;
    ensure!(stopped.1 == plain.1);
    check_same(&stopped.0, &after(4)?.0)
}

pub fn scans_take_any_layout(cx: &Context) -> Outcome {
    let rows = cx.size(23, 211);
    let (stored, wide) = (ramp(&[rows, 5])?, ramp(&[5, rows])?);
    let layouts = [
        stored.flip(0)?,
        wide.t(),
        (&stored + 1).flip([0, 1])?,
        ramp(&[5])?.broadcast_to([rows, 5])?,
        Ints::full([rows, 5], 3)?,
    ];
    for inputs in layouts {
        let body =
            |total: Ints, (row, one): (Ints, Ints)| Ok((&total * 3 + &row, (total, row.max(..)? + one)));
        let inputs = (inputs, ramp(&[rows])?);
        let (last, (totals, greatest)) = scan(&Ints::zeros([5])?, &inputs, body)?;
        let (mut total, mut outputs) = (Ints::zeros([5])?, Vec::new());
        for k in 0..rows {
            let (next, output) = body(total, (inputs.0.slice(s![k])?, inputs.1.slice(s![k])?))?;
            total = next;
            outputs.push(output);
        }
        check_same(&totals, &stack(&Vec::from_iter(outputs.iter().map(|output| &output.0)), 0)?)?;
        check_same(&greatest, &stack(&Vec::from_iter(outputs.iter().map(|output| &output.1)), 0)?)?;
        check_same(&last, &total)?;
    }
    Ok(())
}

pub fn a_while_loop_takes_no_step_too_many(_: &Context) -> Outcome {
    let table = Array::arange(1, 42, 1)?;
    for (limit, end, steps) in [(100, 0, 0), (100, 1, 1), (100, 41, 41), (7, 41, 7), (0, 41, 0)] {
        // A step past the end would be out of the table.
        let body = |at: Ints| table.take(&at, 0);
        let (at, count) = while_loop(limit, &Ints::zeros([1])?, |at| at.lt(end), body)?;
        check_equal(&count, &[], &[steps])?;
        check_equal(&at, &[1], &[steps as i32])?;
    }
    // So would one meet a singular matrix.
    let shrink = |(x, _): (Array<f32>, Array<f32>)| Ok((&x - 1.0, linalg::inv(&x)?));
    let start = Array::<f32>::full([1, 1], 5.0)?;
    let ((_, inverse), count) = while_loop(100, &(start.clone(), start), |state| state.0.gt(0.0), shrink)?;
    check_equal(&count, &[], &[5])?;
    check_equal(&inverse, &[1, 1], &[1.0])
}

pub fn tasks_run_in_loops(_: &Context) -> Outcome {
    let (weights, places) = (ramp(&[6, 6])?, Array::from_vec((0..300).map(|i| i * 7 % 6).collect(), [300])?);
    let step = |(x, mut log): (Ints, Ints), at: &Array<u32>| {
        let mut sums = Array::<f32>::zeros([6])?;
        sums.scatter_add(&places, (&x % 100).flatten().take(&places, 0)?.cast::<f32>()?, 0)?;
        let x = (x.matmul(&weights)? % 1000).sort(0)?.wrapping_cumsum(1)? + sums.cast::<i32>()?;
        log.put(at, x.max(0)?, 0)?;
        Ok((x, log))
    };
    let start = (ramp(&[6, 6])?, Ints::zeros([30, 6])?);
    let compiled = iterate(30, &start, step)?;
    let plain = (0..30).try_fold(start, |state, at| step(state, &Array::scalar(at)?))?;
    check_same(&compiled.1, &plain.1)?;
    check_same(&compiled.0, &plain.0)
}

pub fn loops_of_nothing(_: &Context) -> Outcome {
    let x = ramp(&[3])?;
    check_same(&iterate(0, &x, |x, _| Ok(x + 1))?, &x)?;
    check_same(&iterate(9, &x, |x, _| Ok(x))?, &x)?;
    ensure!(iterate(9, &(), |(), _| Ok(())).is_ok());
    let (same, stacked) = scan(&x, &Ints::zeros([0, 3])?, |x, row| Ok((&x + row, x)))?;
    check_same(&same, &x)?;
    check_equal(&stacked, &[0, 3], &[])?;
    let state = (Ints::zeros([0])?, x.clone());
    let ((_, x), stacked) =
        scan(&state, &Ints::zeros([4, 0])?, |(none, x), row| Ok(((none + &row, x + 1), row)))?;
    check_equal(&stacked, &[4, 0], &[])?;
    check_same(&x, &(&state.1 + 4))
}

pub fn a_watched_loop_reports_and_stops(_: &Context) -> Outcome {
    let step =
        |(x, mut rng): (Array<u32>, Rng), at: &Array<u32>| Ok((x * 3 + at + rng.integers(0..9, [2])?, rng));
    let (start, mut reports) = ((Array::zeros([2])?, Rng::new(4)), Vec::new());
    let (stopped, steps) = iterate_with(1_000_000, &start, step, |steps, state| {
        reports.push((steps, state.clone()));
        if steps < 5 { Continue(()) } else { Break(()) }
    })?;
    ensure!(reports.len() > 1 && reports.last().map(|report| report.0) == Some(steps) && steps < 1000);
    for (steps, (x, rng)) in reports.iter().rev().take(2).chain([&(steps, stopped)]) {
        let plain = iterate(*steps, &start, step)?;
        check_same(x, &plain.0)?;
        ensure!(*rng == plain.1);
    }

    let body = |(x, mut rng): (Ints, Rng)| Ok((x + rng.integers(1..2, [])?, rng));
    let counter = (Ints::zeros([])?, Rng::new(1));
    let (end, steps) = while_loop_with(500, &counter, |state| state.0.lt(9), body, |_, _| Continue(()))?;
    ensure!(steps == 9 && end.1 == while_loop(500, &counter, |state| state.0.lt(9), body)?.0.1);
    let add = |total: Ints, row: Ints| Ok((&total + &row, total + row));
    let (_, totals) = scan_with(&Ints::zeros([2])?, &ramp(&[9, 2])?, add, |_, _| Continue(()))?;
    check_same(&totals, &ramp(&[9, 2])?.wrapping_cumsum(0)?)
}
