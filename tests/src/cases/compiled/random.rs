//! Random bodies that feed their results back, written with each of the functions.

use fusor::{OutOfRange::Wrap, iterate, jit, scan, while_loop};

use super::{Ints, ramp};
use crate::prelude::*;

type State = ([Ints; 2], Ints, Rng);

const STATEMENTS: usize = 13;

fn execute(statement: usize, which: usize, state: &mut State, step: &Array<u32>) -> Result<()> {
    let (fields, total, rng) = state;
    let [own, other] = fields.get_disjoint_mut([which, 1 - which]).expect("they are two");
    match statement {
        0 => *own = (&*own * 3) ^ (&*other + 1),
        1 => *own = own.roll(1, 0)? + own.roll(-1, 1)? - &*other,
        2 => own.assign_add(s![1..-1, 1..-1], other.slice(s![2.., 1..-1])? - own.slice(s![1..-1, ..-2])?)?,
        3 => own.assign(s![0], own.slice(s![1])? + &*total)?,
        4 => own.assign(s![.., -1], 7)?,
        5 => std::mem::swap(own, other),
        6 => *own = other.flip(0)?,
        7 => *own = concat(&[&own.slice(s![-1..])?, &(own.slice(s![..-1])? + 1)], 0)?,
        8 => *total = &*total * 5 + own.wrapping_sum(..)?,
        9 => *own += rng.integers(-9..9, own.shape())?,
        10 => own.put_with(step, other.take_with(&(step * 3), 0, Wrap)? + 1, 0, Wrap)?,
        11 => *own = own.wrapping_cumsum(1)? - own.max(Keep(0))?,
        _ => *own = other.reshape([other.len()])?.reshape(own.shape())?,
    }
    Ok(())
}

pub fn random_loops_have_the_plain_loops_bits(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    for seed in 0..if cx.device().is_cpu() { 80 } else { 4 } {
        let mut random = fastrand::Rng::with_seed(seed);
        let statements =
            Vec::from_iter((0..random.usize(1..6)).map(|_| (random.usize(..STATEMENTS), random.usize(..2))));
        let shape = [[3, 40], [9, 11], [70, 64], [30, 3]][random.usize(..4)];
        let steps = [random.usize(1..8), random.usize(8..cx.size(30, 300))][random.usize(..2)];
        let body = |mut state: State, step: &Array<u32>| {
            statements
                .iter()
                .try_for_each(|&(statement, which)| execute(statement, which, &mut state, step))?;
            Ok(state)
        };
        let start = ([ramp(&shape)?, ramp(&[shape[1], shape[0]])?.t()], Ints::zeros([])?, Rng::new(seed));
        let numbers = Array::arange(0, steps as u32, 1)?;
        let plain =
            (0..steps as u32).try_fold(start.clone(), |state, step| body(state, &Array::scalar(step)?))?;
        let mut jitted = jit(|(state, step): &(State, Array<u32>)| body(state.clone(), step));
        let counted = (start.clone(), Array::scalar(0_u32)?);
        let count = |(state, step): (State, Array<u32>)| Ok((body(state, &step)?, step + 1));
        let ends = [
            ("iterate", iterate(steps, &start, body)?),
            ("scan", scan(&start, &numbers, |state, step| Ok((body(state, &step)?, ())))?.0),
            ("while_loop", while_loop(steps + 9, &counted, |state| state.1.lt(steps as u32), count)?.0.0),
            (
                "jit",
                (0..steps)
                    .try_fold(start.clone(), |state, step| jitted(&(state, numbers.slice(s![step])?)))?,
            ),
        ];
        let values = |([a, b], total, _): &State| Ok::<_, Error>([a.to_vec()?, b.to_vec()?, total.to_vec()?]);
        for (name, end) in ends {
            let is_same = values(&end)? == values(&plain)? && (end.2 == plain.2 || name == "while_loop");
            ensure!(is_same, "{name} differs after {steps} steps of {statements:?} on {shape:?}");
        }
    }
    Ok(())
}
