//! Forward mode: each value's tangent, from those of the inputs. A zero tangent is `None`.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::{Callee, MapOp, Mark, Op, Reduction, TaskOp};
use fusor_core::runtime::Device;

use super::{Step, Tangents, check_at_boundary, custom, factor, flow, loops, no_rule, products, slopes};
use crate::Tensor;
use crate::transform::program::{Derivation, Program, apply, flagged, interpret, picked, spread, types};

/// It takes the inputs and the tangents of those that are flagged. It gives the outputs, and the tangents of those that are.
pub(super) fn program(
    device: Device,
    callee: &Arc<Callee>,
    inputs: &[bool],
    outputs: &[bool],
) -> Result<Arc<Program>> {
    let own = callee.function.inputs();
    let derivation = Derivation::Forward { inputs: inputs.into(), outputs: outputs.into() };
    let all = || own.iter().cloned().chain(flagged(own, inputs)).collect();
    Program::derived(device, (callee, derivation), all, |given| {
        let (given, tangents) = given.split_at(own.len());
        let (values, tangents) =
            run(device, callee, given, spread(&mut tangents.iter().cloned(), inputs), outputs)?;
        let tangents = or_zeros(&tangents, &values);
        Ok(values.into_iter().chain(flagged(&tangents, outputs)).collect())
    })
}

pub(super) fn or_zeros(tangents: &[Option<Tensor>], values: &[Tensor]) -> Vec<Tensor> {
    let or_zero = |(own, like): (&Option<Tensor>, &Tensor)| own.clone().unwrap_or_else(|| like.filled(0.0));
    tangents.iter().zip(values).map(or_zero).collect()
}

/// The outputs of `callee`, and the tangents of the `wanted` ones.
fn run(
    device: Device,
    callee: &Callee,
    inputs: &[Tensor],
    mut tangents: Tangents,
    wanted: &[bool],
) -> Result<(Vec<Tensor>, Tangents)> {
    let is_live = flow::live(&callee.function, &Vec::from_iter(tangents.iter().map(Option::is_some)), wanted);
    let values = interpret(callee, inputs.into(), |first, line, operands| {
        let (given, wanted) = (picked(&tangents, &line.operands), &is_live[first..][..line.results.len()]);
        let (results, own) = match &line.op {
            op if !wanted.contains(&true) => {
                (apply(device, op, &operands, &line.results)?, vec![None; wanted.len()])
            }
            Op::Call(inner) => run(device, inner, &operands, given, wanted)?,
            Op::Task(TaskOp::Loop(repeated)) => loops::forward(device, repeated, &operands, &given, wanted)?,
            op => {
                let results = apply(device, op, &operands, &line.results)?;
                let own = rule(Step { op, operands: &operands, results: &results }, &given, wanted)?;
                (results, own)
            }
        };
        tangents.extend(own.into_iter().zip(wanted).map(|(own, &is_wanted)| own.filter(|_| is_wanted)));
        (first..tangents.len())
            .try_for_each(|value| check_at_boundary(callee, value, tangents[value].as_ref()))?;
        Ok(results)
    })?;
    Ok((picked(&values, callee.function.outputs()), picked(&tangents, callee.function.outputs())))
}

/// The tangents of a step's results, or at least of the `wanted` ones.
pub(super) fn rule(step: Step<'_>, given: &[Option<Tensor>], wanted: &[bool]) -> Result<Tangents> {
    let Step { op, operands, results } = step;
    let (device, result) = (results[0].device(), &results[0]);
    // A linear operation is its own derivative. Its integer operands are positions.
    let same = |op: &Op| {
        let tangents = operands.iter().zip(or_zeros(given, operands));
        let tangents =
            tangents.map(|(own, tangent)| if own.dtype().is_inexact() { tangent } else { own.clone() });
        Ok(apply(device, op, &Vec::from_iter(tangents), &types(results))?.remove(0))
    };
    let only = || given[0].as_ref().expect("a live result has a live operand");
    let tangent = match op {
        Op::Map(MapOp::Cast | MapOp::Real | MapOp::Imaginary) => same(op)?,
        Op::Map(MapOp::Complex) => {
            let parts = or_zeros(given, operands);
            Tensor::complex(&parts[0], &parts[1])?
        }
        Op::Map(map) => {
            let terms = given.iter().enumerate().filter_map(|(at, own)| Some((at, own.as_ref()?)));
            let terms =
                terms.map(|(at, own)| slopes::scaled(*map, step, at, own)).collect::<Result<Vec<_>>>()?;
            return Ok(vec![
                terms
                    .into_iter()
                    .flatten()
                    .reduce(|a, b| a + b)
                    .map(|sum| sum.broadcast_to(result.shape()))
                    .transpose()?,
            ]);
        }
        Op::View(_) | Op::Reshape | Op::Shifted { .. } | Op::Gather { .. } | Op::Assemble(_) => same(op)?,
        Op::Reduce { op: Reduction::Sum, .. } => same(op)?,
        &Op::Reduce { op, axes } => {
            let axes = products::axes_in(axes);
            products::weighted(op, &axes, step, only())?.sum(&axes)?
        }
        Op::Task(TaskOp::Matmul) => {
            let of_left = given[0].as_ref().map(|own| own.matmul(&operands[1])).transpose()?;
            let of_right = given[1].as_ref().map(|own| operands[0].matmul(own)).transpose()?;
            of_left
                .into_iter()
                .chain(of_right)
                .reduce(|a, b| a + b)
                .expect("one is live")
                .reshape(result.shape())?
        }
        Op::Task(TaskOp::Cumulative { op: Reduction::Sum, .. } | TaskOp::Fft { .. }) => same(op)?,
        Op::Task(TaskOp::ScatterAdd { .. } | TaskOp::SegmentSum { .. }) if given[1].is_none() => {
            return Ok(vec![given[2].clone()]);
        }
        Op::Task(TaskOp::ScatterAdd { .. } | TaskOp::SegmentSum { .. } | TaskOp::Put { .. }) => same(op)?,
        &Op::Task(TaskOp::Cumulative { op: Reduction::Prod, axis }) => {
            products::running_tangent(&operands[0], result, only(), axis)?
        }
        &Op::Task(TaskOp::Cumulative { axis, .. }) => {
            let attained = operands[0].eq(result).select(result.positions_along(axis)?, 0.0);
            only().gather(axis, &attained.cumulative(Reduction::Max, axis))?
        }
        Op::Task(TaskOp::Sort { .. }) => {
            only().gather(result.rank() - 1, &operands[0].argsort(result.rank() - 1)?)?
        }
        &Op::Task(TaskOp::Factor(job, call)) => return factor::tangents(job, call, step, given, wanted),
        Op::Task(TaskOp::Kernel(call)) => {
            return Err(no_rule(format_args!("the kernel {:?}", call.kernel.name)));
        }
        Op::Call(callee) => {
            let is_given = Vec::from_iter(given.iter().map(Option::is_some));
            let inputs = operands.iter().chain(given.iter().flatten()).cloned();
            let outputs = program(device, callee, &is_given, wanted)?.call(device, inputs)?;
            return Ok(spread(&mut outputs.into_iter().skip(results.len()), wanted));
        }
        Op::Mark(mark) => {
            let (others, given) = (&operands[results.len()..], &given[results.len()..]);
            return match &**mark {
                Mark::Constant => Ok(vec![None]),
                Mark::Missing(what) => Err(no_rule(what)),
                Mark::Like(op) => rule(Step { op, operands: others, results }, given, wanted),
                &Mark::Padded { axis, start } => given[0]
                    .as_ref()
                    .map(|own| own.clamped_for_padding(axis, start, result.shape()[axis]))
                    .transpose()
                    .map(|own| vec![own]),
                Mark::Custom(own) => custom::tangents(own, others, results, given),
            };
        }
        Op::Iota
        | Op::Inside { .. }
        | Op::Task(TaskOp::Loop(_) | TaskOp::Convolve(_) | TaskOp::Attention(_) | TaskOp::SparseProduct) => {
            unreachable!("{op} is never given to a rule")
        }
    };
    Ok(vec![Some(tangent)])
}
