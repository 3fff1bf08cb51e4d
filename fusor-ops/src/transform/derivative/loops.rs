//! The derivatives of loops.
//!
//! Forwards, the tangents are more states. In reverse, the loop first stacks those of its states that the body's
//! derivative reads, and a second loop then goes back through them. If they would not fit, 10,000 steps become 100
//! steps that are each a loop of 100. Reversing that stores 100 states twice, and runs the steps once more.

use std::sync::Arc;

use fusor_core::ir::{Loop, Type};
use fusor_core::runtime::Device;
use fusor_core::{DType, Result};

use super::forward::{self, or_zeros};
use super::reverse::{Reversal, Sweep, add};
use super::{Tangents, flow};
use crate::check::misuse;
use crate::transform::program::{Program, call, flagged, spread, types, zeros};
use crate::transform::repeat::repeat;
use crate::{Tensor, concat};

/// A shorter loop would store no fewer states in two levels.
const SHORTEST_SPLIT: usize = 9;
/// Past these bytes of states, running the steps once more is worth the memory that it spares, even where they would fit.
const LARGEST_HISTORY: u64 = 2 << 30;

/// Something for each operand of a loop: for its states, its scanned arrays and its constants.
fn parts<'a, T>(repeated: &Loop, all: &'a [T]) -> [&'a [T]; 3] {
    let (states, rest) = all.split_at(repeated.states);
    [states, &rest[..repeated.scanned], &rest[repeated.scanned..]]
}

/// The loop's results, and the tangents of the `wanted` ones.
pub(super) fn forward(
    device: Device,
    repeated: &Loop,
    operands: &[Tensor],
    given: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<(Vec<Tensor>, Tangents)> {
    let (inputs, outputs) =
        flow::live_in_body(repeated, &Vec::from_iter(given.iter().map(Option::is_some)), wanted);
    let (body, tangents) =
        (forward::program(device, &repeated.body, &inputs, &outputs)?, or_zeros(given, operands));
    let (values, tangents, flags) =
        (parts(repeated, operands), parts(repeated, &tangents), parts(repeated, &inputs[1..]));
    let [states, scanned, constants] = [0, 1, 2].map(|at| Vec::from_iter(flagged(tangents[at], flags[at])));
    let (count, carried, all) = (repeated.states, states.len(), outputs.len());
    let step = |number: &Tensor, states: Vec<Tensor>, rows: Vec<Tensor>| {
        let (states, rows) = (states.split_at(count), rows.split_at(repeated.scanned));
        let inputs =
            [std::slice::from_ref(number), states.0, rows.0, values[2], states.1, rows.1, &constants];
        let mut found = body.call(device, inputs.concat())?;
        found[count..all + carried].rotate_right(carried);
        Ok(found)
    };
    let extent = (repeated.steps, repeated.condition.map(|condition| condition.state));
    let mut results =
        repeat(device, extent, &[values[0], &states].concat(), &[values[1], &scanned].concat(), &step)?;
    results[count..all + carried].rotate_left(carried);
    let tangents = spread(&mut results.split_off(all).into_iter(), &outputs);
    Ok((results, tangents))
}

/// What the way back through a loop needs.
pub(super) enum Saved {
    Steps(Steps),
    /// The same loop in two levels.
    Split(Sweep),
}

pub(super) struct Steps {
    repeated: Arc<Loop>,
    /// Which of the body's inputs and outputs are live.
    inputs: Vec<bool>,
    outputs: Vec<bool>,
    /// The reversed body, and which of the body's inputs it reads.
    body: Arc<Program>,
    is_read: Vec<bool>,
    /// Each state that it reads, before each step, unless another trails it.
    history: Vec<Tensor>,
    /// For each state, any that [trails](trailers) it, with the last value of that.
    trailers: Vec<Option<(usize, Tensor)>>,
}

impl Saved {
    /// Also gives the loop's results.
    pub fn new(
        device: Device,
        repeated: &Arc<Loop>,
        operands: &[Tensor],
        from: &[bool],
        to: &[bool],
    ) -> Result<(Vec<Tensor>, Self)> {
        if repeated.condition.is_some() {
            let reason = "`while_loop` has no reverse derivative, since its count of steps is not known; use `iterate`, `jvp` or `custom_vjp`";
            return Err(misuse(reason));
        }
        let ((inputs, outputs), [states, scanned, constants]) =
            (flow::live_in_body(repeated, from, to), parts(repeated, operands));
        let totals =
            Vec::from_iter((0..inputs.len()).map(|at| inputs[at] && at > states.len() + scanned.len()));
        let reversal = Reversal { inputs: &inputs, outputs: &outputs, totals: &totals, has_values: false };
        let body = reversal.program(device, &repeated.body)?;
        let is_read = Vec::from_iter((0..inputs.len()).map(|input| body.reads(input)));

        let trailers = trailers(repeated, &is_read[1..]);
        let is_stored =
            Vec::from_iter(trailers.iter().zip(&is_read[1..]).map(|(by, &is_read)| is_read && by.is_none()));

        let bytes: usize = flagged(states, &is_stored).map(|state| state.bytes()).sum();
        let room = (device.room() as u64).min(device.info().max_buffer_size).min(LARGEST_HISTORY);
        if bytes.saturating_mul(repeated.steps) as u64 > room && repeated.steps >= SHORTEST_SPLIT {
            let split = Program::traced(device, &types(operands), |operands| {
                in_two_levels(device, repeated, operands)
            })?;
            let operands = Vec::from_iter(operands.iter().cloned().chain(split.constants(device)));
            let from = Vec::from_iter((0..operands.len()).map(|at| from.get(at) == Some(&true)));
            let sweep = Sweep::new(device, &split.callee, &operands, &from, to)?;
            return Ok((sweep.outputs(), Self::Split(sweep)));
        }
        let mut results =
            repeat(device, (repeated.steps, None), states, scanned, &|number, states, rows| {
                let next = call(
                    device,
                    &repeated.body,
                    &[std::slice::from_ref(number), &states, &rows, constants].concat(),
                )?;
                Ok(next.into_iter().chain(flagged(&states, &is_stored)).collect())
            })?;
        let history = results.split_off(outputs.len());
        let trailers =
            trailers.into_iter().map(|by| by.map(|state| (state, results[state].clone()))).collect();
        Ok((
            results,
            Self::Steps(Steps {
                repeated: repeated.clone(),
                inputs,
                outputs,
                body,
                is_read,
                history,
                trailers,
            }),
        ))
    }

    /// Adds the cotangents of the loop's operands to their `totals`.
    pub fn back(
        &self,
        device: Device,
        operands: &[Tensor],
        given: &[Option<Tensor>],
        totals: &mut [Option<Tensor>],
    ) -> Result<()> {
        match self {
            Self::Steps(steps) => steps.back(device, operands, given, totals),
            Self::Split(sweep) => sweep.back(given, totals),
        }
    }
}

impl Steps {
    fn back(
        &self,
        device: Device,
        operands: &[Tensor],
        given: &[Option<Tensor>],
        totals: &mut [Option<Tensor>],
    ) -> Result<()> {
        let (repeated, own) = (&*self.repeated, &self.repeated.body.function.inputs()[1..]);
        let (values, is_live) = (parts(repeated, operands), parts(repeated, &self.inputs[1..]));
        let [carried, stacked] = [0, 1].map(|at| is_live[at].iter().filter(|&&flag| flag).count());
        let (changing, is_read) = (repeated.states + repeated.scanned, &self.is_read[1..]);

        let of_states = or_zeros(&given[..repeated.states], values[0]);
        let of_constants = or_zeros(&totals[changing..], values[2]);
        let mut states =
            Vec::from_iter(flagged(&of_states, is_live[0]).chain(flagged(&of_constants, is_live[2])));
        let (count, trailed) = (
            states.len(),
            Vec::from_iter(self.trailers.iter().enumerate().filter_map(|(at, by)| Some((at, by.as_ref()?)))),
        );
        states.extend(trailed.iter().map(|(_, (_, last))| last.clone()));
        let has_row = Vec::from_iter(
            (0..changing).map(|at| is_read[at] && self.trailers.get(at).is_none_or(Option::is_none)),
        );
        let has_rows =
            Vec::from_iter((repeated.states..given.len()).map(|at| self.outputs[at] && given[at].is_some()));
        let read = self.history.iter().cloned().chain(flagged(values[1], &is_read[repeated.states..]));
        let scanned = read.chain(flagged(&given[repeated.states..], &has_rows).flatten());
        let scanned = scanned.map(|whole| whole.flip(&[0])).collect::<Result<Vec<_>>>()?;

        let step = |number: &Tensor, states: Vec<Tensor>, rows: Vec<Tensor>| {
            let mut rows = rows.into_iter();
            let mut next = |flags: &[bool], types: &[Type]| {
                let or_zero = |(row, ty): (Option<Tensor>, &Type)| row.unwrap_or_else(|| zeros(device, ty));
                Vec::from_iter(spread(&mut rows, flags).into_iter().zip(types).map(or_zero))
            };
            let (mut read, of_rows) =
                (next(&has_row, own), next(&has_rows, &repeated.body.results[repeated.states..]));
            trailed.iter().zip(&states[count..]).for_each(|(&(at, _), value)| read[at] = value.clone());
            let of_rows = Vec::from_iter(flagged(&of_rows, &self.outputs[repeated.states..]));
            let number = [(repeated.steps - 1) as f64 - number];
            let inputs =
                [&number, &read[..], values[2], &states[..carried], &of_rows, &states[carried..count]];
            let mut found = self.body.call(device, inputs.concat())?;
            found[carried..].rotate_left(stacked);
            found.splice(count..count, trailed.iter().map(|&(_, &(by, _))| read[by].clone()));
            Ok(found)
        };
        let mut found = repeat(device, (repeated.steps, None), &states, &scanned, &step)?;
        found.drain(count..states.len());
        found[carried..].rotate_right(stacked);
        for (at, own) in spread(&mut found.into_iter(), &self.inputs[1..]).into_iter().enumerate() {
            match own {
                Some(sum) if at >= changing => totals[at] = Some(sum),
                Some(rows) if at >= repeated.states => add(&mut totals[at], Some(rows.flip(&[0])?)),
                own => add(&mut totals[at], own),
            }
        }
        Ok(())
    }
}

/// For each state that is read, another that is read and is always one step behind it.
///
/// A wave's step takes `(u, before)` to `(next, u)`. So each `u` is the next step's `before`, and only those are stored.
fn trailers(repeated: &Loop, is_read: &[bool]) -> Vec<Option<usize>> {
    let mut trailers = vec![None; repeated.states];
    for (state, &output) in repeated.body.function.outputs()[..repeated.states].iter().enumerate() {
        let ahead = output.checked_sub(1).filter(|&ahead| ahead < repeated.states && ahead != state);
        if let Some(ahead) = ahead.filter(|&ahead| is_read[ahead] && is_read[state])
            && trailers[state].is_none()
            && !trailers.contains(&Some(ahead))
        {
            trailers[ahead] = Some(state);
        }
    }
    trailers
}

/// The results of a loop of n steps, from one of about √n steps that are each a loop, and one for the rest.
fn in_two_levels(device: Device, repeated: &Loop, operands: &[Tensor]) -> Result<Vec<Tensor>> {
    let ([states, scanned, constants], len) = (parts(repeated, operands), repeated.steps.isqrt());
    let (count, rest) = (repeated.steps / len, repeated.steps % len);
    let run = |first: &Tensor, steps: usize, states: &[Tensor], scanned: &[Tensor]| {
        repeat(device, (steps, None), states, scanned, &|number, states, rows| {
            call(device, &repeated.body, &[&[number + first], &states[..], &rows, constants].concat())
        })
    };
    let in_blocks =
        |whole: &Tensor| whole.slice_axis(0, 0, 1, count * len).reshape(&whole.shape_with(0, &[count, len]));
    let blocks = scanned.iter().map(in_blocks).collect::<Result<Vec<_>>>()?;
    let mut most = repeat(device, (count, None), states, &blocks, &|block, states, rows| {
        run(&(block * len as f64), len, &states, &rows)
    })?;
    let stacked = most.split_off(states.len());
    let ends = Vec::from_iter(scanned.iter().map(|whole| whole.slice_axis(0, count * len, 1, rest)));
    let first = Tensor::splat(device, DType::U32, &[], &((count * len) as u32).to_ne_bytes());
    let mut results = run(&first, rest, &most, &ends)?;
    for (end, blocks) in results[states.len()..].iter_mut().zip(stacked) {
        *end = concat(&[&blocks.reshape(&end.shape_with(0, &[count * len]))?, end], 0)?;
    }
    Ok(results)
}
