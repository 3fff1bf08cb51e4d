//! Recording a loop's body once, for the runtime to repeat.
//!
//! The body of `iterate(100, &x, |x, _| Ok(x * &w))` becomes a function of `x`, with `w` as a constant. It is
//! recorded twice, and the two must be equal: a body that counts its calls would otherwise see only the first.
//!
//! Besides the user's arrays, a loop may carry whether it goes on, how many steps it took, and its first failed check.

use std::ops::Range;
use std::sync::Arc;

use fusor_core::graph::trace::{Absorb, Recording, Trace};
use fusor_core::graph::{Node, record_call};
use fusor_core::ir::{Callee, Condition, Loop, Op, TaskOp, Type};
use fusor_core::runtime::Device;
use fusor_core::runtime::wait;
use fusor_core::{DType, Result, error};

use super::leaves::{device_of, placeholder_like, row_placeholder};
use super::{Leaves, are_alike};
use crate::check::{invalid, mismatch, misuse, too_large};
use crate::tracing::{Status, check_none_escaped, checked_if, traced};
use crate::{Bounds, Tensor};

/// From a state, a row of each scanned array and the step's number, to the next state and the rows to stack.
pub type Body<'a> = &'a dyn Fn(Leaves, Vec<Tensor>, &Tensor) -> Result<(Leaves, Leaves)>;
/// Whether a loop goes on from this state.
pub type Test<'a> = &'a dyn Fn(&Leaves) -> Result<Tensor>;

/// What a loop is to do.
pub struct Repetition<'a> {
    pub steps: usize,
    pub state: &'a Leaves,
    /// Each has `steps` rows.
    pub scanned: &'a [Tensor],
    pub body: Body<'a>,
    pub test: Option<Test<'a>>,
    /// For a loop that is given no array.
    pub active_device: &'a dyn Fn() -> Result<Device>,
}

/// How far a loop has got.
pub struct Position {
    pub state: Leaves,
    /// For a loop with a test: whether it goes on, and the `U32` count of its steps.
    pub tested: Vec<Tensor>,
}

/// A body that is ready to run for any range of the loop's steps.
pub struct RecordedLoop {
    device: Device,
    body: Arc<Callee>,
    /// For each array of the state, whether a step changes it. The others are constants.
    is_carried: Vec<bool>,
    /// How many draws a step makes from each generator.
    draws: Vec<u64>,
    captures: Vec<Node>,
    condition: Option<Condition>,
    status: Option<Status>,
    is_delicate: bool,
    /// What a step stacks.
    rows: Vec<Type>,
}

/// The number of rows of some arrays, which must agree.
pub fn common_length(scanned: &[Tensor]) -> Result<usize> {
    let first =
        scanned.first().ok_or_else(|| invalid("there is no array to take steps along; use `iterate`"))?;
    if scanned.iter().any(|array| array.rank() == 0) {
        return Err(error::invalid_axis(error::UNNAMED, 0, &[]));
    }
    match scanned.iter().find(|other| other.shape()[0] != first.shape()[0]) {
        Some(other) => {
            Err(mismatch(first.shape(), other.shape(), "the inputs must be equally long along axis 0"))
        }
        None => Ok(first.shape()[0]),
    }
}

/// One recording of a body, in the order of [`Loop`].
struct Draft {
    trace: Trace,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    is_carried: Vec<bool>,
    draws: Vec<u64>,
    condition: Option<Condition>,
    status: Option<Status>,
    is_delicate: bool,
    rows: Leaves,
}

impl Repetition<'_> {
    pub fn record(&self) -> Result<(RecordedLoop, Position)> {
        if u32::try_from(self.steps).is_err() {
            return Err(too_large(self.steps, u32::MAX.into(), "steps"));
        }
        let device = device_of(self.state.tensors.iter().chain(self.scanned))?;
        let device = device.map_or_else(self.active_device, Ok)?;
        let (first, draft) = (self.draft(device)?, self.draft(device)?);
        if !first.is_like(&draft)? {
            return Err(misuse(
                "the body did something else when it was called again, but a loop records it only once; keep what \
                 changes in the state, or compute it from the step's number",
            ));
        }
        let (body, captures) = draft.recording(Absorb::Broadcasts)?.into_callee();
        check_none_escaped(&captures)?;
        let Draft { is_carried, draws, condition, status, is_delicate, rows, .. } = draft;
        let rows = rows.tensors.iter().map(|row| row.node.ty()).collect();
        let mut tested = Vec::new();
        if let Some(test) = self.test {
            let goes_on = match self.steps {
                0 => Tensor::splat(device, DType::Bool, &[], &[]),
                _ => fusor_core::runtime::registry::with_device(device, || test(self.state))?,
            };
            tested = vec![goes_on.reshape(&[])?, Tensor::splat(device, DType::U32, &[], &[])];
        }
        let recorded =
            RecordedLoop { device, body, is_carried, draws, captures, condition, status, is_delicate, rows };
        Ok((recorded, Position { state: self.state.clone(), tested }))
    }

    fn draft(&self, device: Device) -> Result<Draft> {
        let (trace, (given, counters, scanned, (next, rows), goes_on), mut notes) =
            traced(device, true, |trace| {
                // The step within one run, the step that the run starts from, and each generator's draws in a step.
                let dtypes =
                    [DType::U32; 2].into_iter().chain(self.state.generators.iter().map(|_| DType::U64));
                let counters =
                    Vec::from_iter(dtypes.map(|dtype| Tensor::from(trace.placeholder(dtype, &[]))));
                let step = (&counters[0] + &counters[1]).with_bounds(Bounds::new(
                    0,
                    self.steps.max(1) as i128 - 1,
                    false,
                ));
                let generators = self.state.generators.iter().zip(&counters[2..]);
                let generators =
                    generators.map(|(generator, draws)| generator.in_body(step.cast(DType::U64) * draws));
                let tensors =
                    self.state.tensors.iter().map(|tensor| placeholder_like(trace, tensor)).collect();
                let given =
                    Leaves { tensors, generators: generators.collect::<Result<_>>()?, ..self.state.clone() };
                let scanned = Vec::from_iter(self.scanned.iter().map(|whole| row_placeholder(trace, whole)));
                let returned = (self.body)(given.clone(), scanned.clone(), &step)?;
                check_same_form(&given, &returned.0)?;
                // No test follows the last step, so its checks do not count there.
                let has_next = || step.lt(self.steps.max(1) as f64 - 1.0);
                let tested = |test: Test<'_>| checked_if(trace, &has_next(), || test(&returned.0));
                let goes_on = self.test.map(|test| check_test(device, tested(test)?)).transpose()?;
                Ok((given, counters, scanned, returned, goes_on))
            })?;
        rows.tensors.iter().try_for_each(|row| device.check_same(error::UNNAMED, row.device()))?;
        if rows.generators.iter().any(crate::Generator::is_in_loop) {
            return Err(misuse("an `Rng` cannot be stacked; return it in the state"));
        }
        let draws =
            given.generators.iter().zip(&next.generators).map(|(given, next)| given.draws_until(next));
        let changes = |(old, new): (&Tensor, &Tensor)| !old.is_empty() && !old.node.is(&new.node);
        let is_carried = Vec::from_iter(given.tensors.iter().zip(&next.tensors).map(changes));
        let mut states = Vec::from_iter(chosen(&given.tensors, &is_carried, true).zip(chosen(
            &next.tensors,
            &is_carried,
            true,
        )));

        let scalar = |dtype| Tensor::from(trace.placeholder(dtype, &[]));
        let (mut condition, runs) = (None, scalar(DType::Bool));
        if let Some(goes_on) = goes_on {
            // The CPU's states can be read at no cost, so it takes no step too many.
            condition = Some(Condition {
                state: states.len(),
                allows_surplus: !device.is_cpu() && !notes.is_delicate,
            });
            let count = scalar(DType::U32);
            states.extend([(runs.clone(), goes_on), (count.clone(), count + 1.0)]);
        }
        let status = notes.take_status().map(|own| {
            let [failure, detail] = [DType::I64; 2].map(scalar);
            let so_far =
                Status { failure: failure.clone(), detail: detail.clone(), explanations: Vec::new() }
                    .and(own);
            if let Some(Condition { state, .. }) = condition {
                states[state].1 = &states[state].1 & so_far.failure.eq(0.0);
            }
            states.extend([(failure, so_far.failure.clone()), (detail, so_far.detail.clone())]);
            so_far
        });
        let (mut inputs, mut outputs) = (vec![counters[0].clone()], Vec::new());
        for (old, new) in states {
            let is_masked = condition.is_some_and(|condition| condition.allows_surplus);
            outputs.push(if is_masked { runs.select(new, &old) } else { new });
            inputs.push(old);
        }
        inputs.extend(
            scanned.into_iter().chain(chosen(&given.tensors, &is_carried, false)).filter(|x| !x.is_empty()),
        );
        inputs.extend_from_slice(&counters[1..]);
        outputs.extend(rows.tensors.iter().filter(|row| !row.is_empty()).cloned());
        let (draws, is_delicate) = (draws.collect::<Result<_>>()?, notes.is_delicate);
        Ok(Draft { trace, inputs, outputs, is_carried, draws, condition, status, is_delicate, rows })
    }
}

/// The `tensors` whose mark is the `wanted` one.
fn chosen<'a>(tensors: &'a [Tensor], marks: &'a [bool], wanted: bool) -> impl Iterator<Item = Tensor> + 'a {
    tensors.iter().zip(marks).filter(move |(_, mark)| **mark == wanted).map(|(tensor, _)| tensor.clone())
}

fn check_same_form(given: &Leaves, next: &Leaves) -> Result<()> {
    if given.structure != next.structure {
        return Err(misuse(
            "the body changed the length of a list or an `Option` in its state; to collect results, use `scan`",
        ));
    }
    if given.plain != next.plain {
        return Err(misuse("the body changed a plain number or text in its state; make that an array"));
    }
    let describe = |tensor: &Tensor| format!("{} on {:?}", tensor.node.ty(), tensor.device());
    let differs =
        |(old, new): &(&Tensor, &Tensor)| old.node.ty() != new.node.ty() || old.device() != new.device();
    match given.tensors.iter().zip(&next.tensors).enumerate().find(|(_, pair)| differs(pair)) {
        Some((number, (old, new))) => Err(misuse(format_args!(
            "the body turned array {number} of its state from {} into {}; start the loop with what the body returns",
            describe(old),
            describe(new)
        ))),
        None => Ok(()),
    }
}

fn check_test(device: Device, answer: Tensor) -> Result<Tensor> {
    device.check_same(error::UNNAMED, answer.device())?;
    match answer.len() {
        1 => answer.reshape(&[]),
        _ => Err(invalid(format_args!(
            "the test gave shape {:?}, not one element; use `any` or `all`",
            answer.shape()
        ))),
    }
}

impl Draft {
    fn recording(&self, absorb: Absorb) -> Result<Recording> {
        let [inputs, outputs] =
            [&self.inputs, &self.outputs].map(|all| Vec::from_iter(all.iter().map(|x| &x.node)));
        self.trace.recording(&inputs, &outputs, absorb)
    }

    fn is_like(&self, other: &Self) -> Result<bool> {
        let (own, others) = (self.recording(Absorb::Nothing)?, other.recording(Absorb::Nothing)?);
        let form = |draft: &Self| {
            (
                draft.is_carried.clone(),
                draft.draws.clone(),
                draft.rows.structure.clone(),
                draft.rows.plain.clone(),
            )
        };
        Ok(form(self) == form(other) && are_alike(&own, &others)?)
    }
}

impl RecordedLoop {
    /// Advances the generators as these many `steps` do.
    pub fn skip_draws(&self, position: &mut Position, steps: usize) -> Result<()> {
        let mut generators = position.state.generators.iter_mut().zip(&self.draws);
        generators.try_for_each(|(generator, draws)| generator.advance(draws.wrapping_mul(steps as u64)))
    }

    /// Waits for a run. For a loop with a test, gives whether it goes on and how many steps it has taken.
    pub fn wait_for(&self, position: &Position, stacked: &[Tensor]) -> Result<Option<(bool, usize)>> {
        let all = Vec::from_iter(position.state.tensors.iter().chain(&position.tested).chain(stacked));
        if all.iter().any(|tensor| tensor.node.is_traced()) {
            return Err(misuse(
                "a loop within `jit` or another loop cannot be watched; watch the outermost loop",
            ));
        }
        Tensor::evaluate_all(self.device, &all)?;
        let instead = "run the loop in stretches with no callback, and await `sync_async` between them";
        wait::blocking(error::UNNAMED, instead, self.device.executor().synchronise())?;
        let [goes_on, count] = &position.tested[..] else { return Ok(None) };
        Ok(Some((goes_on.holds(Tensor::all)?, count.item()?.integer() as usize)))
    }

    /// Records these `steps` from `position`, which it moves on, and gives their stacked rows.
    pub fn run(
        &self,
        position: &mut Position,
        scanned: &[Tensor],
        steps: Range<usize>,
    ) -> Result<Vec<Tensor>> {
        self.skip_draws(position, steps.len())?;
        let (device, count, Position { state, tested }) = (self.device, steps.len(), position);
        let mut stacked = Vec::new();
        for Type { dtype, shape } in &self.rows {
            stacked.push(Tensor::full(
                device,
                *dtype,
                &[&[count], &shape[..]].concat(),
                &[0; 16][..dtype.size()],
            )?);
        }
        let zero = Tensor::splat(device, DType::I64, &[], &[]);
        let mut checked = Vec::from_iter(self.status.iter().flat_map(|_| [zero.clone(), zero.clone()]));
        let constants =
            Vec::from_iter(chosen(&state.tensors, &self.is_carried, false).filter(|x| !x.is_empty()));
        let carried = state
            .tensors
            .iter_mut()
            .zip(&self.is_carried)
            .filter_map(|(x, is_carried)| is_carried.then_some(x));
        let mut results = Vec::from_iter(carried.chain(tested).chain(&mut checked));
        let mut operands = Vec::from_iter(results.iter().map(|state| state.node.clone()));
        let states = results.len();
        results.extend(stacked.iter_mut().filter(|table| !table.is_empty()));
        if count == 0 || results.is_empty() {
            return Ok(stacked);
        }

        let scanned = scanned.iter().filter(|whole| !whole.is_empty());
        operands.extend(scanned.map(|whole| whole.slice_axis(0, steps.start, 1, count).node));
        let repeated = Loop {
            body: self.body.clone(),
            steps: count,
            states,
            scanned: operands.len() - states,
            condition: self.condition,
        };
        operands.extend(constants.into_iter().map(|constant| constant.node));
        operands.push(Node::splat(device, DType::U32, &[], &(steps.start as u32).to_ne_bytes()));
        operands.extend(
            self.draws.iter().map(|draws| Node::splat(device, DType::U64, &[], &draws.to_ne_bytes())),
        );
        operands.extend_from_slice(&self.captures);
        check_none_escaped(&operands)?;
        let types = Vec::from_iter(results.iter().map(|result| result.node.ty()));
        let nodes = record_call(device, Op::Task(TaskOp::Loop(Arc::new(repeated))), &operands, &types);
        results.iter_mut().zip(nodes).for_each(|(result, node)| **result = node.into());
        if self.is_delicate {
            results[0].note_delicate()?;
        }
        if let (Some(status), Ok([failure, detail])) = (&self.status, <[_; 2]>::try_from(checked)) {
            Status { failure, detail, explanations: status.explanations.clone() }.settle()?;
        }
        Ok(stacked)
    }
}
