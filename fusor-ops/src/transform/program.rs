//! Functions that a transform has made from other functions, and how an instruction is recorded again.
//!
//! The gradient of `f` is found by going through `f`'s instructions on placeholders, and tracing what the rules do.
//! The result is a [`Program`], which is kept under `f` and what was asked of it. So a training step pays for that
//! once, and afterwards records one call.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fusor_core::Result;
use fusor_core::graph::{record, record_call, run_now};
use fusor_core::ir::info::BackendKind;
use fusor_core::ir::{Callee, Instruction, Op, TaskOp, Type};
use fusor_core::runtime::{Cache, Device};

pub(super) use crate::program::{Program, nodes};
use crate::tracing::{Status, check_none_escaped};
use crate::{Tensor, is_checking_finite};

const CACHED_PROGRAMS: usize = 256;
const CACHED_PROGRAM_BYTES: usize = 32 << 20;
/// What a program and its source are taken to hold for each instruction.
const INSTRUCTION_BYTES: usize = 512;

/// What is asked of a function. Each list has a flag for each input or each output.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Derivation {
    Forward { inputs: Vec<bool>, outputs: Vec<bool> },
    Reverse { inputs: Vec<bool>, outputs: Vec<bool>, totals: Vec<bool>, has_values: bool },
    Batch { size: usize, inputs: Vec<bool>, spreads_all: bool },
    Jacobian { is_reverse: bool },
}

impl Program {
    /// As [`traced`](Self::traced), for a `build` that follows from `source` and `derivation` alone.
    pub(super) fn derived(
        device: Device,
        (source, derivation): (&Arc<Callee>, Derivation),
        inputs: impl FnOnce() -> Vec<Type>,
        build: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Arc<Self>> {
        type Programs = Cache<(Arc<Callee>, Derivation, (BackendKind, usize), usize, bool), Arc<Program>>;
        static PROGRAMS: LazyLock<Mutex<Programs>> =
            LazyLock::new(|| Mutex::new(Cache::within(CACHED_PROGRAMS, CACHED_PROGRAM_BYTES)));
        let programs = || PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (
            source.clone(),
            derivation,
            (device.info().backend, device.info().id),
            device.room(),
            is_checking_finite(),
        );
        if let Some(known) = programs().get(&key) {
            return Ok(known);
        }
        let program = Arc::new(Self::traced(device, &inputs(), build)?);
        let bytes = program.callee.function.body().len() * INSTRUCTION_BYTES;
        programs().insert_sized(key, program.clone(), bytes);
        Ok(program)
    }

    /// Whether any output depends on this input.
    pub fn reads(&self, input: usize) -> bool {
        let function = &self.callee.function;
        function.outputs().contains(&input)
            || function.body().iter().any(|line| line.operands.contains(&input))
    }

    pub fn call(&self, device: Device, inputs: impl IntoIterator<Item = Tensor>) -> Result<Vec<Tensor>> {
        let mut outputs = self.unchecked_call(device, inputs)?;
        self.settle(&mut outputs).map(|()| outputs)
    }

    /// Its outputs end with what [`settle`](Self::settle) takes off.
    pub fn unchecked_call(
        &self,
        device: Device,
        inputs: impl IntoIterator<Item = Tensor>,
    ) -> Result<Vec<Tensor>> {
        call(device, &self.callee, &Vec::from_iter(inputs.into_iter().chain(self.constants(device))))
    }

    pub fn settle(&self, outputs: &mut Vec<Tensor>) -> Result<()> {
        Status::settle_last(outputs, &self.explanations)
    }
}

pub(super) fn types(tensors: &[Tensor]) -> Vec<Type> {
    tensors.iter().map(|tensor| tensor.node.ty()).collect()
}

pub(super) fn zeros(device: Device, ty: &Type) -> Tensor {
    Tensor::splat(device, ty.dtype, &ty.shape, &[])
}

/// The items whose flag is set.
pub(super) fn flagged<'a, T: Clone>(items: &'a [T], flags: &'a [bool]) -> impl Iterator<Item = T> + 'a {
    items.iter().zip(flags).filter(|(_, flag)| **flag).map(|(item, _)| item.clone())
}

/// One of the `items` in the place of each flag that is set.
pub(super) fn spread<T>(items: &mut impl Iterator<Item = T>, flags: &[bool]) -> Vec<Option<T>> {
    flags.iter().map(|&flag| if flag { items.next() } else { None }).collect()
}

/// Records a call. An output that is one of its inputs needs none.
pub(super) fn call(device: Device, callee: &Arc<Callee>, operands: &[Tensor]) -> Result<Vec<Tensor>> {
    let given = Vec::from_iter(callee.function.outputs().iter().map(|&output| operands.get(output).cloned()));
    if given.iter().all(Option::is_some) {
        return Ok(given.into_iter().flatten().collect());
    }
    let results = apply(device, &Op::Call(callee.clone()), operands, &callee.results)?;
    Ok(given.into_iter().zip(results).map(|(given, result)| given.unwrap_or(result)).collect())
}

/// Records `op` again, on other operands.
pub(super) fn apply(device: Device, op: &Op, operands: &[Tensor], results: &[Type]) -> Result<Vec<Tensor>> {
    let owned = || Vec::from_iter(operands.iter().map(|operand| operand.node.clone()));
    let nodes = match op {
        Op::Mark(_) if !operands[..results.len()].iter().any(|value| value.node.is_traced()) => {
            return Ok(operands[..results.len()].into());
        }
        Op::Mark(_) | Op::Call(_) | Op::Task(TaskOp::Loop(_)) => {
            let operands = owned();
            check_none_escaped(&operands)?;
            record_call(device, op.clone(), &operands, results)
        }
        // SAFETY: whoever first recorded a user's kernel vouched for it, on operands of these types.
        Op::Task(task @ (TaskOp::Factor(..) | TaskOp::Kernel(_))) => unsafe {
            run_now(device, task.clone(), owned(), results)?
        },
        _ => vec![record(device, results[0].dtype, &results[0].shape, op.clone(), &Vec::from_iter(operands))],
    };
    let results = Vec::from_iter(nodes.into_iter().map(Tensor::from));
    if op.is_delicate() {
        results.iter().try_for_each(Tensor::note_delicate)?;
    }
    Ok(results)
}

/// All the values of `callee`, from its inputs. `step` is given the number of an instruction's first result, the
/// instruction and its operands. What it records is from that instruction's line of the user's program.
pub(super) fn interpret(
    callee: &Callee,
    mut values: Vec<Tensor>,
    mut step: impl FnMut(usize, &Instruction, Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    for (line, &site) in callee.function.body().iter().zip(&callee.sites) {
        let _call = fusor_core::graph::Call::at(site);
        let results = step(values.len(), line, picked(&values, &line.operands))?;
        values.extend(results);
    }
    Ok(values)
}

pub(super) fn picked<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position].clone()).collect()
}

/// The outputs of `callee`, by recording each of its instructions. So each depends only on the inputs that it reads.
pub(super) fn expanded(device: Device, callee: &Callee, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let values = interpret(callee, inputs, |_, line, operands| match &line.op {
        Op::Call(inner) => expanded(device, inner, operands),
        op => apply(device, op, &operands, &line.results),
    })?;
    Ok(picked(&values, callee.function.outputs()))
}
