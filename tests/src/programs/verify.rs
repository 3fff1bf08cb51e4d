//! Runs a program and holds what it gives against the oracle.

use std::collections::BTreeMap;

use fusor::Device;
use fusor_core::ir::{Caches, Tiles};
use fusor_cpu::Engine;

use super::execute::{Machine, Twist};
use super::program::{Id, Program, Step};
use super::wrap::{Wrapper, run_wrapped};
use crate::harness::{catch_panic, fence, tiles};
use crate::oracle::{self, Arithmetic, Binary, Op, Tensor, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// As the program is written.
    Fused,
    /// First one operation at a time, each checked from the inputs that it really had. The fused
    /// run must then repeat those bits, wherever fusion promises not to change them. So must a run as
    /// the closure of `jit` or a loop.
    Both,
}

pub type Tensors = BTreeMap<Id, Tensor>;

/// Runs `program`, which must be well formed, on the active `device`.
pub fn verify(program: &Program, device: &Device, mode: Mode) -> Result<(), String> {
    let arithmetic = Arithmetic::of(device);
    let failed = |run| move |problem| format!("{run}: {problem}");
    let witness = match mode {
        Mode::Fused => Tensors::new(),
        Mode::Both => catch_panic(|| run_stepwise(program, device, arithmetic))
            .flatten()
            .map_err(failed("one operation at a time"))?,
    };
    let expected = expect(program, arithmetic, &witness).expect("the program is well formed");
    let fused = |twist| catch_panic(|| run_fused(program, Machine::new(device, twist), &expected)).flatten();
    if mode == Mode::Both {
        let wrapper = Wrapper::ALL[program.steps.len() % Wrapper::ALL.len()];
        let wrapped = || run_wrapped(program, device, wrapper).map_err(|error| error.to_string());
        let check =
            |(id, found): &(Id, Tensor)| expected[id].check(found).map_err(|fault| format!("v{id}: {fault}"));
        let checked = catch_panic(wrapped).flatten().and_then(|found| found.iter().try_for_each(check));
        checked.map_err(|problem| format!("in {wrapper:?}: {problem}"))?;
    }
    if !device.is_cpu() {
        return fused(None).map(drop).map_err(failed("fused"));
    }
    let mut first: Option<(Engine, Tensors)> = None;
    for engine in fence::engines() {
        let failed = |problem| format!("fused, by {engine}: {problem}");
        let found = fence::with_engine(engine, || fused(None)).map_err(failed)?;
        match &first {
            Some((other, reference)) => check_same_bits(reference, &found, &expected)
                .map_err(|difference| failed(format!("{difference}, as by {other}")))?,
            None => first = Some((engine, found)),
        }
    }
    tiles::with_tiles(Tiles::InCaches(Caches { bytes: 1 << 11, threads: 2 }), || fused(None))
        .map_err(failed("fused, in chains"))?;
    [Twist::ColumnMajorInputs, Twist::InputsAtAnOffset, Twist::NothingDropped].into_iter().try_for_each(
        |twist| fused(Some(twist)).map(drop).map_err(|problem| format!("fused, with {twist:?}: {problem}")),
    )
}

/// What the oracle does not know is left out, since it may hang on which NaN a NaN is.
fn check_same_bits(reference: &Tensors, found: &Tensors, expected: &Tensors) -> Result<(), String> {
    reference.iter().try_for_each(|(id, reference)| {
        let known = |(&seen, &right): (&Value, &Value)| if right == Value::Any { right } else { seen };
        let values = reference.values.iter().zip(&expected[id].values).map(known).collect();
        let reference = Tensor { values, ..reference.clone() };
        reference.check(&found[id]).map_err(|difference| format!("v{id}: {difference}"))
    })
}

/// The oracle's value for each variable, or `None` if the program is not well formed.
pub fn expect(program: &Program, arithmetic: Arithmetic, witness: &Tensors) -> Option<Tensors> {
    let mut tensors = Tensors::new();
    for step in &program.steps {
        let Some(id) = step.defines() else { continue };
        let is_repeatable = |op: &Op| {
            // Of two equal zeros, these may give either.
            let is_free = matches!(op, Op::Binary(Binary::Minimum | Binary::Maximum) | Op::Clip);
            arithmetic == Arithmetic::Ieee && op.is_elementwise() && !is_free && !matches!(op, Op::Bitcast(_))
        };
        let has_same_inputs = || step.uses().iter().all(|id| witness.get(id) == tensors.get(id));
        let tensor = match (step, witness.get(&id)) {
            (Step::Apply { op, .. }, Some(seen)) if is_repeatable(op) && has_same_inputs() => seen.clone(),
            _ => evaluate(step, &tensors, arithmetic)?,
        };
        tensors.insert(id, tensor);
    }
    Some(tensors)
}

fn evaluate(step: &Step, tensors: &Tensors, arithmetic: Arithmetic) -> Option<Tensor> {
    match step {
        Step::Make { dtype, shape, source, .. } => Some(source.tensor(*dtype, shape)),
        Step::Apply { op, operands, .. } => oracle::apply(
            op,
            &operands.iter().map(|id| tensors.get(id)).collect::<Option<Vec<_>>>()?,
            arithmetic,
        ),
        _ => None,
    }
}

fn run_stepwise(program: &Program, device: &Device, arithmetic: Arithmetic) -> Result<Tensors, String> {
    let (mut machine, mut found) = (Machine::new(device, None), Tensors::new());
    for step in &program.steps {
        let Some(id) = step.defines() else { continue };
        let expected = evaluate(step, &found, arithmetic).expect("the program is well formed");
        let tensor =
            machine.run(step).and_then(|()| machine.read(id)).map_err(|error| format!("v{id}: {error}"))?;
        expected.check(&tensor).map_err(|difference| {
            let operands: Vec<_> = step.uses().iter().map(|id| &found[id]).collect();
            format!(
                "v{id}: {difference}{}",
                inputs_at_fault(step, &operands, &expected, &tensor).unwrap_or_default()
            )
        })?;
        found.insert(id, tensor);
    }
    Ok(found)
}

/// The operands of the first wrong element of an elementwise step.
fn inputs_at_fault(step: &Step, operands: &[&Tensor], expected: &Tensor, found: &Tensor) -> Option<String> {
    let first = expected.values.iter().zip(&found.values).position(|(right, &found)| !right.admits(found))?;
    let input = |&operand| {
        Some(oracle::apply(&Op::Broadcast(found.shape.clone()), &[operand], Arithmetic::Ieee)?.values[first])
    };
    let inputs: Vec<_> = operands.iter().map(input).collect::<Option<_>>()?;
    matches!(step, Step::Apply { op, .. } if op.is_elementwise()).then(|| format!(", from {inputs:?}"))
}

/// Returns what the program read.
fn run_fused(program: &Program, mut machine: Machine<'_>, expected: &Tensors) -> Result<Tensors, String> {
    let mut reads = Tensors::new();
    for step in &program.steps {
        let outcome = match step {
            Step::Read(id) => machine
                .read(*id)
                .map_err(|error| error.to_string())
                .and_then(|found| expected[id].check(reads.entry(*id).insert_entry(found).get())),
            _ => machine.run(step).map_err(|error| error.to_string()),
        };
        let id = step.defines().unwrap_or_else(|| step.uses()[0]);
        outcome.map_err(|problem| format!("v{id}: {problem}"))?;
    }
    Ok(reads)
}
