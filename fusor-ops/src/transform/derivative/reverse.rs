//! Reverse mode: each value's cotangent, from those of the outputs. A zero cotangent is `None`.
//!
//! Most rules are written out here. Any other operation has its forward rule traced, which gives a linear function,
//! and that is reversed.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusor_core::Result;
use fusor_core::graph::Call;
use fusor_core::ir::{Callee, FactorJob, MapOp, Mark, Op, Reduction, TaskOp};
use fusor_core::runtime::Device;

use super::forward::{self, or_zeros};
use super::{Step, Tangents, custom, factor, flow, loops, products, slopes, transposes};
use crate::check::misuse;
use crate::transform::Closure;
use crate::transform::program::{Derivation, Program, apply, flagged, interpret, picked, spread};
use crate::{Tensor, is_checking_finite};

/// Which cotangents a reversed function takes and gives. Each list has a flag for each input or each output.
pub(super) struct Reversal<'a> {
    pub inputs: &'a [bool],
    pub outputs: &'a [bool],
    /// The inputs whose cotangents are added to a total that it is given.
    pub totals: &'a [bool],
    /// Whether it gives the outputs too.
    pub has_values: bool,
}

impl Reversal<'_> {
    /// It takes the inputs, the outputs' cotangents and the totals. It gives any values, and the inputs' cotangents.
    pub fn program(&self, device: Device, callee: &Arc<Callee>) -> Result<Arc<Program>> {
        let (&Self { inputs, outputs, totals, has_values }, own) = (self, callee.function.inputs());
        let derivation = Derivation::Reverse {
            inputs: inputs.into(),
            outputs: outputs.into(),
            totals: totals.into(),
            has_values,
        };
        let all = || {
            own.iter().cloned().chain(flagged(&callee.results, outputs)).chain(flagged(own, totals)).collect()
        };
        Program::derived(device, (callee, derivation), all, |given| {
            let (given, mut rest) = (&given[..own.len()], given[own.len()..].iter().cloned());
            let sweep = Sweep::new(device, callee, given, inputs, outputs)?;
            let (cotangents, mut sums) = (spread(&mut rest, outputs), spread(&mut rest, totals));
            sums.resize(own.len(), None);
            sweep.back(&cotangents, &mut sums)?;
            let values = if has_values { sweep.outputs() } else { Vec::new() };
            Ok(values.into_iter().chain(flagged(&or_zeros(&sums, given), inputs)).collect())
        })
    }
}

/// A function that has been gone through forwards, with what the way back needs.
pub(super) struct Sweep {
    device: Device,
    callee: Arc<Callee>,
    is_live: Vec<bool>,
    values: Vec<Tensor>,
    /// By an instruction's first result.
    kept: BTreeMap<usize, Kept>,
}

enum Kept {
    Call(Sweep),
    Loop(loops::Saved),
}

impl Sweep {
    pub fn new(
        device: Device,
        callee: &Arc<Callee>,
        inputs: &[Tensor],
        from: &[bool],
        to: &[bool],
    ) -> Result<Self> {
        let (is_live, mut kept) = (flow::live(&callee.function, from, to), BTreeMap::new());
        let values = interpret(callee, inputs.into(), |first, line, operands| {
            let (from, to) = (picked(&is_live, &line.operands), &is_live[first..][..line.results.len()]);
            let (results, own) = match &line.op {
                Op::Call(inner) if to.contains(&true) => Self::new(device, inner, &operands, &from, to)
                    .map(|inner| (inner.outputs(), Kept::Call(inner)))?,
                Op::Task(TaskOp::Loop(repeated)) if to.contains(&true) => {
                    loops::Saved::new(device, repeated, &operands, &from, to)
                        .map(|(results, saved)| (results, Kept::Loop(saved)))?
                }
                op => return apply(device, op, &operands, &line.results),
            };
            kept.insert(first, own);
            Ok(results)
        })?;
        Ok(Self { device, callee: callee.clone(), is_live, values, kept })
    }

    pub fn outputs(&self) -> Vec<Tensor> {
        picked(&self.values, self.callee.function.outputs())
    }

    /// Adds each live input's cotangent to its total.
    pub fn back(&self, given: &[Option<Tensor>], totals: &mut [Option<Tensor>]) -> Result<()> {
        let (function, mut sums) = (&self.callee.function, totals.to_vec());
        sums.resize(self.values.len(), None);
        for (&output, own) in
            function.outputs().iter().zip(given).filter(|(output, _)| self.is_live[**output])
        {
            add(&mut sums[output], own.clone());
        }
        for (line, &site) in function.body().iter().zip(&self.callee.sites).rev() {
            let first = sums.len() - line.results.len();
            let (given, _call) = (sums.split_off(first), Call::at(site));
            if given.iter().all(Option::is_none) {
                continue;
            }
            let (operands, wanted) =
                (picked(&self.values, &line.operands), picked(&self.is_live, &line.operands));
            let mut own = Vec::from_iter(line.operands.iter().map(|&operand| sums[operand].take()));
            match self.kept.get(&first) {
                Some(Kept::Call(inner)) => inner.back(&given, &mut own)?,
                Some(Kept::Loop(saved)) => saved.back(self.device, &operands, &given, &mut own)?,
                None => {
                    let step = Step {
                        op: &line.op,
                        operands: &operands,
                        results: &self.values[first..][..given.len()],
                    };
                    rule(step, &given, &wanted, &mut own)?
                }
            }
            for (&operand, own) in line.operands.iter().zip(own) {
                if is_checking_finite() && self.is_live[operand] && self.callee.site_of(operand) != Some(site)
                {
                    own.iter().try_for_each(Tensor::check_derivative)?;
                }
                add(&mut sums[operand], own);
            }
        }
        totals.clone_from_slice(&sums[..totals.len()]);
        Ok(())
    }
}

pub(super) fn add(total: &mut Option<Tensor>, term: Option<Tensor>) {
    *total = total.take().into_iter().chain(term).reduce(|total, term| total + term);
}

/// Adds the cotangents of a step's `wanted` operands to their `totals`.
fn rule(
    step: Step<'_>,
    given: &[Option<Tensor>],
    wanted: &[bool],
    totals: &mut [Option<Tensor>],
) -> Result<()> {
    let Step { op, operands, results } = step;
    let (device, wanted_ones) = (results[0].device(), (0..wanted.len()).filter(|&at| wanted[at]));
    match op {
        Op::Mark(mark) => {
            let (others, wanted, totals) =
                (&operands[results.len()..], &wanted[results.len()..], &mut totals[results.len()..]);
            match &**mark {
                Mark::Constant => {}
                Mark::Missing(what) => return Err(super::no_rule(what)),
                Mark::Like(op) => rule(Step { op, operands: others, results }, given, wanted, totals)?,
                &Mark::Padded { axis, start } => {
                    let inside =
                        given[0].as_ref().map(|own| own.padded_slice(axis, -start, others[0].shape()[axis]));
                    add(&mut totals[0], inside.transpose()?);
                }
                Mark::Custom(own) if own.is_reverse => {
                    custom::add_cotangents(own, others, results, given, wanted, totals)?
                }
                Mark::Custom(own) => {
                    let forward = |tangents: &[_]| custom::tangents(own, others, results, tangents);
                    transposed(device, others, given, wanted, totals, &forward)?
                }
            }
        }
        Op::Call(callee) => {
            let outputs = &Vec::from_iter(given.iter().map(Option::is_some));
            let program = Reversal { inputs: wanted, outputs, totals: &[], has_values: false }
                .program(device, callee)?;
            let found = program.call(device, operands.iter().chain(given.iter().flatten()).cloned())?;
            wanted_ones.zip(found).for_each(|(at, own)| add(&mut totals[at], Some(own)));
        }
        Op::Task(TaskOp::Factor(job @ (FactorJob::Solve | FactorJob::SolveTriangular { .. }), call)) => {
            factor::add_solver_cotangents(
                *job,
                call,
                step,
                given[0].as_ref().expect("it is live"),
                wanted,
                totals,
            )?
        }
        Op::Task(TaskOp::Cumulative { op: Reduction::Prod | Reduction::Min | Reduction::Max, .. })
        | Op::Task(TaskOp::Sort { .. } | TaskOp::Factor(..) | TaskOp::Kernel(_)) => {
            let outputs = Vec::from_iter(given.iter().map(Option::is_some));
            transposed(device, operands, given, wanted, totals, &|tangents| {
                forward::rule(step, tangents, &outputs)
            })?
        }
        _ => {
            let cotangent = given[0].as_ref().expect("its one result is live");
            for at in wanted_ones {
                add_operand(step, at, cotangent, &mut totals[at])?;
            }
        }
    }
    Ok(())
}

/// Adds the cotangent of the operand `at` of an operation with one result.
fn add_operand(step: Step<'_>, at: usize, cotangent: &Tensor, total: &mut Option<Tensor>) -> Result<()> {
    let (Step { op, operands, .. }, operand) = (step, &step.operands[at]);
    let term = match op {
        Op::Map(MapOp::Cast | MapOp::Real) => cotangent.cast(operand.dtype()),
        Op::Map(MapOp::Imaginary) => Tensor::complex(&cotangent.constant(0.0), cotangent)?,
        Op::Map(MapOp::Complex) => {
            if at == 0 {
                cotangent.real()
            } else {
                cotangent.imag()
            }
        }
        // The conjugates make a complex gradient point uphill.
        Op::Map(map) => match slopes::scaled(*map, step, at, &cotangent.conj())? {
            Some(scaled) => scaled.conj(),
            None => return Ok(()),
        },
        Op::Reshape => cotangent.reshape(operand.shape())?,
        Op::Reduce { op: Reduction::Sum, .. } => cotangent.broadcast_to(operand.shape())?,
        &Op::Reduce { op, axes } => products::weighted(op, &products::axes_in(axes), step, cotangent)?,
        Op::Task(TaskOp::Matmul) => transposes::of_matmul(operands, at, cotangent)?,
        &Op::Task(TaskOp::Cumulative { axis, .. }) => cotangent.flip(&[axis])?.cumsum(axis)?.flip(&[axis])?,
        &Op::Task(TaskOp::Fft { kind, len }) => transposes::of_fft(kind, len, cotangent)?,
        Op::Task(TaskOp::ScatterAdd { .. } | TaskOp::SegmentSum { .. } | TaskOp::Put { .. }) => {
            transposes::of_scatter(step, at, cotangent)?
        }
        Op::Assemble(regions) => transposes::of_assembly(regions, operands, at, cotangent)?,
        Op::View(map) => return transposes::add_view(total, operand, map, cotangent),
        &Op::Shifted { axis, rule, start } => {
            return transposes::add_shift(total, operand, (axis, rule, start), cotangent);
        }
        &Op::Gather { axis } => {
            return transposes::add_gather(total, operand, (axis, &operands[0]), cotangent);
        }
        Op::Task(TaskOp::Convolve(_) | TaskOp::Attention(_) | TaskOp::SparseProduct) => {
            unreachable!("{op} is marked with its formula")
        }
        Op::Iota | Op::Inside { .. } | Op::Call(_) | Op::Mark(_) => {
            unreachable!("{op} has a rule of its own")
        }
        Op::Task(TaskOp::Sort { .. } | TaskOp::Factor(..) | TaskOp::Kernel(_) | TaskOp::Loop(_)) => {
            unreachable!("{op} has a rule of its own")
        }
    };
    add(total, Some(transposes::summed_to(&term, operand.shape())?));
    Ok(())
}

/// Reverses a `forward` rule, which is linear in the tangents of the `wanted` operands.
fn transposed(
    device: Device,
    operands: &[Tensor],
    given: &[Option<Tensor>],
    wanted: &[bool],
    totals: &mut [Option<Tensor>],
    forward: &dyn Fn(&[Option<Tensor>]) -> Result<Tangents>,
) -> Result<()> {
    let (mut tangents, mut cotangents) = (Vec::new(), Vec::new());
    let linear = Closure::record(
        device,
        &Vec::from_iter(flagged(operands, wanted)),
        Box::new(|placeholders| {
            tangents = placeholders.clone();
            let found = forward(&spread(&mut placeholders.into_iter(), wanted))?;
            let pairs = found.into_iter().zip(given).filter_map(|(found, given)| found.zip(given.clone()));
            let (found, given): (_, Vec<_>) = pairs.unzip();
            cotangents.extend(given.into_iter().map(Some));
            Ok(found)
        }),
    )?;
    // The transpose of a linear function reads no value that depends on the tangents, so their placeholders serve.
    let (from, to) = linear.flags(|at| at < tangents.len(), |at| at < cotangents.len());
    let inputs = [&tangents, &linear.operands[tangents.len()..]].concat();
    let mut sums = Vec::from_iter(flagged(totals, wanted));
    crate::tracing::reopened(&tangents, || {
        Sweep::new(device, &linear.callee, &inputs, &from, &to)?.back(&cotangents, &mut sums)
    })?;
    if sums.iter().flatten().any(|sum| sum.check_not_escaped().is_err()) {
        return Err(misuse(
            "the rule of a `custom_jvp` is not linear in its tangent, so it cannot be reversed",
        ));
    }
    totals
        .iter_mut()
        .zip(wanted)
        .filter(|(_, is_wanted)| **is_wanted)
        .zip(sums)
        .for_each(|((total, _), sum)| *total = sum);
    Ok(())
}
