//! A loop as a few functions, each of some whole steps: a *chunk*.
//!
//! 1,000 steps of a small body might be 125 chunks of 8. Within a chunk the steps fuse like any other code. The
//! first chunk reads the loop's operands where they are, and leaves them whole. The later ones write over their
//! own states. If a later one is a [`recurrence`], its kernel takes many turns in one launch.

use super::recurrence::{self, Repeat};
use super::{Drift, Hold, InputBuffer, InputSource, Plan, Purpose, Request, plan};
use crate::Result;
use crate::ir::{Function, Instruction, Layout, Loop, LoopTask, MapOp, Op, Target, Type, ValueId};

/// The most instructions of a chunk of several steps, which keeps planning quick.
pub(crate) const LONGEST_PIECE: usize = 384;
/// Several steps cost at most this together, so that they are one kernel if they can be.
pub(crate) const PIECE_COST: usize = 600;
/// The most steps of a chunk that may run past a loop's end, and the states' bytes from which that is one.
const SURPLUS_STEPS: usize = 4;
const LARGE_STATES: usize = 4 << 20;
/// The most turns of one launch, which keeps a loop's kernels few for any count of steps.
const MOST_TURNS: usize = 4096;
/// A kernel looks between turns whether its elements are finished, so such turns are short.
const SETTLING_TURN_COST: usize = 128;
/// Each row of a turn that spans several cache lines is a stream of memory, and a processor follows only so many.
const LONG_ROWS_PER_TURN: usize = 16;
const LONG_ROW_BYTES: usize = 256;
/// The literal bytes of a chunk start with this many for each operand. The steps' numbers follow.
pub(crate) const LITERAL_CELL: usize = 16;

/// Some steps of a loop. Its buffers are those of the states, the other operands, and the stacked results.
/// Its one parameter is the number of its first step.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Chunk {
    /// The steps of its function, and how often its kernel repeats them.
    pub steps: usize,
    pub turns: usize,
    pub is_first: bool,
}

impl Chunk {
    /// The chunks of a loop in order, each with how often it runs.
    pub fn all(task: &LoopTask, target: &Target) -> Vec<(Self, usize)> {
        let &Loop { ref body, steps, condition, .. } = &task.repeated;
        let later = |steps, turns| Self { steps, turns, is_first: false };
        let most = (LONGEST_PIECE / body.instructions.max(1)).min(PIECE_COST / body.cost.max(1)).max(1);
        let as_recurrence = |steps: usize| later(steps, 2).plan(task, target).ok().flatten();
        // Chunks of one length share most of their kernels.
        let even = |most: usize| (most.div_ceil(2)..=most).rfind(|len| steps % len == 0).unwrap_or(most);
        let (len, most_turns) = match condition {
            Some(condition) if !condition.allows_surplus => {
                return vec![(Self { is_first: true, ..later(0, 1) }, 1), (later(1, 1), steps)];
            }
            Some(_) if task.results.iter().map(Type::bytes).sum::<usize>() >= LARGE_STATES => (1, 1),
            Some(_) => (most.min(SURPLUS_STEPS), 1),
            None if steps <= most.min(target.steps_per_turn) => (steps, 1),
            None if let Some(plan) = as_recurrence(1) => {
                let long_rows = row_bytes(task).filter(|&bytes| bytes >= LONG_ROW_BYTES).count();
                let mut most = most.min(LONG_ROWS_PER_TURN.checked_div(long_rows).unwrap_or(most).max(2));
                if recurrence::settles(&plan) {
                    most = most.min((SETTLING_TURN_COST / body.cost.max(1)).max(1));
                }
                let halves =
                    std::iter::successors(Some(most.min(target.steps_per_turn)), |len| Some(len / 2));
                let mut lens = halves.map(even);
                (lens.find(|&len| len == 1 || as_recurrence(len).is_some()).unwrap_or(1), MOST_TURNS)
            }
            None => (if steps <= most { steps } else { even(most) }, 1),
        };
        let (first, turns) = ((steps - 1) % len + 1, (steps - 1) / len);
        let rest = (later(len, turns % most_turns), usize::from(turns % most_turns > 0));
        let all = [
            (Self { is_first: true, ..later(first, 1) }, 1),
            rest,
            (later(len, most_turns), turns / most_turns),
        ];
        all.into_iter().filter(|(_, runs)| *runs > 0).collect()
    }

    /// `None` if it has several turns, and is no recurrence.
    pub fn plan(self, task: &LoopTask, target: &Target) -> Result<Option<Plan>> {
        let (function, request) = self.describe(task);
        let (plan, states) = (plan(&function, &request, target)?, task.repeated.states);
        if self.turns == 1 {
            return Ok(Some(plan));
        }
        let row_bytes = self.steps * row_bytes(task).sum::<usize>();
        let first_step_number = task.layouts.len() * LITERAL_CELL;
        let repeat = Repeat { turns: self.turns, steps: self.steps, states, first_step_number, row_bytes };
        Ok(recurrence::repeated(plan, function.outputs(), &repeat))
    }

    pub fn describe(self, task: &LoopTask) -> (Function, Request) {
        let (Loop { body, states, scanned, .. }, mut inputs) = (&task.repeated, Inputs::default());
        let (types, first_constant) = (&body.function.inputs()[1..], states + scanned);
        let mut sources = Vec::new();
        for (operand, (ty, layout)) in types.iter().zip(&task.layouts).enumerate() {
            sources.push(match layout {
                // A recurrence puts each state in its own old buffer, so its plan must choose none.
                _ if operand < *states && self.turns > 1 => {
                    inputs.held_buffer(ty, &Layout::contiguous(&ty.shape), 1)
                }
                _ if operand < *states && !self.is_first => inputs.own_buffer(ty),
                Some(layout) => inputs.held_buffer(ty, layout, task.repeated.steps),
                None => InputSource::Splat(operand * LITERAL_CELL),
            });
        }
        let mut whole =
            |operand: usize| inputs.add(&types[operand], sources[operand].clone(), Drift::default());
        let mut values = Vec::from_iter((0..*states).map(&mut whole));
        let constants = Vec::from_iter((first_constant..types.len()).map(whole));
        for table in &task.results[*states..] {
            let source = inputs.own_buffer(table);
            values.push(inputs.add(table, source, Drift::default()));
        }
        let of_step = |step: usize| {
            let number = InputSource::Splat(types.len() * LITERAL_CELL + step * size_of::<u32>());
            let number = inputs.add(&body.function.inputs()[0], number, Drift::default());
            let row = |operand: usize| inputs.row(&types[operand], &sources[operand], step);
            (number, Vec::from_iter((*states..first_constant).map(row)))
        };
        let steps = Vec::from_iter((0..self.steps).map(of_step));

        let Inputs { types: inputs, mut request } = inputs;
        let mut lines = Vec::new();
        let mut push = |op, operands: Vec<ValueId>, results: &[Type], drift: Vec<Drift>| {
            lines.push(Instruction { op, operands: operands.into(), results: results.into() });
            request.drifts.extend(results.iter().map(|_| drift.clone()));
            request.drifts.len() - results.len()
        };
        let given = Vec::from_iter(body.function.values().map(|(ty, _)| ty));
        let given = Vec::from_iter(body.function.outputs().iter().map(|&output| given[output].clone()));
        for (step, (number, rows)) in steps.iter().enumerate() {
            let operands = [&[*number], &values[..*states], rows, &constants].concat();
            let first = push(Op::Call(body.clone()), operands, &given, Vec::new());
            for (at, (value, row)) in values.iter_mut().zip(&given).enumerate() {
                let region = Layout { offset: step * row.len(), ..Layout::contiguous(&row.shape) };
                let (write, drift) = (Op::Assemble(vec![region]), vec![Drift::by(row.len() as isize)]);
                *value = match at < *states {
                    true => first + at,
                    false => push(write, vec![first + at, *value], &task.results[at..=at], drift),
                };
            }
        }
        for (value, ty) in values.iter_mut().zip(&task.results).filter(|_| self.steps == 0) {
            *value = push(Op::Map(MapOp::Copy), vec![*value], std::slice::from_ref(ty), Vec::new());
        }
        request.holds.resize(request.drifts.len(), Hold::default());
        values.iter().for_each(|&output| request.holds[output].is_held = true);
        (Function::new(inputs, lines, values), request)
    }
}

/// The size of each row that a step reads or stacks.
fn row_bytes(task: &LoopTask) -> impl Iterator<Item = usize> {
    let &Loop { states, scanned, steps, ref body, .. } = &task.repeated;
    let read = body.function.inputs()[1 + states..][..scanned].iter().map(Type::bytes);
    read.chain(task.results[states..].iter().map(move |all| all.bytes() / steps))
}

/// A chunk's inputs so far.
struct Inputs {
    types: Vec<Type>,
    request: Request,
}

impl Default for Inputs {
    fn default() -> Self {
        let (inputs, buffers, holds, drifts, times) = Default::default();
        let request = Request { purpose: Purpose::Chunk, inputs, buffers, holds, drifts, times, room: 0 };
        Self { types: Vec::new(), request }
    }
}

impl Inputs {
    fn buffer(&mut self, buffer: InputBuffer, layout: Layout) -> InputSource {
        self.request.buffers.push(buffer);
        InputSource::Buffer { slot: self.request.buffers.len() - 1, layout }
    }

    fn own_buffer(&mut self, ty: &Type) -> InputSource {
        let is_huge = ty.bytes() > i32::MAX as usize;
        let buffer = InputBuffer { freed_bytes: ty.bytes(), may_overwrite: true, is_huge };
        self.buffer(buffer, Layout::contiguous(&ty.shape))
    }

    /// If `layout` has an axis more than `ty`, that has these `rows`.
    fn held_buffer(&mut self, ty: &Type, layout: &Layout, rows: usize) -> InputSource {
        let shape = [&[rows][..layout.strides.len() - ty.shape.len()], &ty.shape].concat();
        let is_huge = layout.span(&shape).end * ty.dtype.size() > i32::MAX as usize;
        self.buffer(InputBuffer { is_huge, ..InputBuffer::default() }, layout.clone())
    }

    fn add(&mut self, ty: &Type, source: InputSource, drift: Drift) -> ValueId {
        let is_own =
            matches!(source, InputSource::Buffer { slot, .. } if self.request.buffers[slot].may_overwrite);
        self.request.holds.push(Hold { is_held: !is_own, was_computed: false });
        self.request.inputs.push(source);
        self.request.drifts.push(vec![drift]);
        self.types.push(ty.clone());
        self.types.len() - 1
    }

    /// The row of `whole` for this step of the chunk.
    fn row(&mut self, ty: &Type, whole: &InputSource, step: usize) -> ValueId {
        let &InputSource::Buffer { slot, layout: Layout { offset, ref strides } } = whole else {
            return self.add(ty, whole.clone(), Drift::default());
        };
        let offset = offset.wrapping_add_signed(step as isize * strides[0]);
        let layout = Layout { offset, strides: strides[1..].into() };
        self.add(ty, InputSource::Buffer { slot, layout }, Drift::by(strides[0]))
    }
}
