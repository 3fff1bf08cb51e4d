//! One plan for a slice of any length within a *size class*.
//!
//! A language model sums over the first 150 rows of its cache, and for the next token over 151. Both become a sum over 160 rows,
//! in which those past the length count for nothing. The length is then only an argument.

use std::hash::Hash;

use super::{Hold, InputSource, Plan, Request, plan};
use crate::ir::{Binary, Function, Instruction, MapOp, Op, Reduction, Shape, Target, Type, ValueId, ViewMap};
use crate::{DType, Result};

/// A class is at most a quarter longer than its slices, or else this long.
const SHORTEST_CLASS: usize = 64;
/// The function's further inputs are the length, and then what changes no sum, no maximum and no minimum.
const IDENTITIES: [f32; 3] = [-0.0, f32::NEG_INFINITY, f32::INFINITY];
const MORE_INPUTS: usize = 1 + IDENTITIES.len();

/// A function whose slices have the length of their class.
pub(crate) struct SizeClass {
    function: Function,
    request: Request,
    /// For each value, the one that it stands for, if any; and that again if it has the same shape.
    origins: Vec<Option<ValueId>>,
    originals: Vec<Option<ValueId>>,
    /// What follows the evaluation's own literal bytes.
    pub literals: Vec<u8>,
}

impl SizeClass {
    /// `None` unless the function reduces a slice's axis away. There are so many bytes of `literals` already.
    pub fn of(function: &Function, request: &Request, literals: usize) -> Option<Self> {
        let types = Vec::from_iter(function.values().map(|(ty, _)| ty));
        let views = function.body().iter().filter_map(|line| match &line.op {
            Op::View(map) => Some(
                sliced_axes(map, types[line.operands[0]], &line.results[0]).map(move |own| (line, own.0)),
            ),
            _ => None,
        });
        let (line, axis) = views.flatten().max_by_key(|(line, _)| line.results[0].len())?;
        let len = line.results[0].shape[axis];
        let (axes, room) = axes_of_length(function, &types, len)?;
        let class = len.next_multiple_of((len.next_power_of_two() / 8).max(1)).max(SHORTEST_CLASS).min(room);

        let inputs = function.inputs().len();
        let mut new = Widening { body: Vec::new(), origins: (0..inputs).map(Some).collect(), length: inputs };
        new.origins.extend([None; MORE_INPUTS]);
        let mut renamed = Vec::from_iter(0..inputs);
        let widened = |id: ValueId| {
            let mut ty = types[id].clone();
            axes[id].into_iter().for_each(|axis| ty.shape[axis] = class);
            ty
        };
        for (id, line) in (inputs..).zip(function.body()) {
            let mut operands = Vec::from_iter(line.operands.iter().map(|&operand| renamed[operand]));
            if let Op::Reduce { op, .. } = line.op
                && let (Some(axis), None) = (axes[line.operands[0]], axes[id])
            {
                operands[0] = new.masked(operands[0], widened(line.operands[0]), axis, op)?;
            }
            renamed.push(new.push(line.op.clone(), &operands, widened(id)));
            new.origins[renamed[id]] = Some(id);
        }

        let originals = Vec::from_iter(new.origins.iter().map(|own| own.filter(|&id| axes[id].is_none())));
        let scalar = |dtype| Type { dtype, shape: Shape::new() };
        let more = [DType::U32].into_iter().chain(IDENTITIES.map(|_| DType::F32)).map(scalar);
        let outputs = function.outputs().iter().map(|&output| renamed[output]).collect();
        let sources = (0..MORE_INPUTS).map(|number| InputSource::Splat(literals + 4 * number));
        let request = Request {
            inputs: request.inputs.iter().cloned().chain(sources).collect(),
            // A value that is left pending may still need any input.
            buffers: request
                .buffers
                .iter()
                .map(|own| super::InputBuffer { may_overwrite: false, ..*own })
                .collect(),
            holds: originals.iter().map(|own| own.map_or(Hold::default(), |id| request.holds[id])).collect(),
            drifts: Vec::new(),
            times: Vec::new(),
            ..*request
        };
        Some(Self {
            function: Function::new(
                function.inputs().iter().cloned().chain(more).collect(),
                new.body,
                outputs,
            ),
            request,
            origins: new.origins,
            originals,
            literals: [u32::try_from(len).ok()?]
                .into_iter()
                .chain(IDENTITIES.map(f32::to_bits))
                .flat_map(u32::to_ne_bytes)
                .collect(),
        })
    }

    /// All that its plan depends on.
    pub fn key(&self) -> impl Hash {
        let Request { purpose, inputs, buffers, holds, room, .. } = &self.request;
        (&self.function, purpose, inputs, buffers, holds, room, &self.originals)
    }

    /// It names the values of the function that was asked for.
    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let mut plan = plan(&self.function, &self.request, target)?;
        plan.unstored = plan.unstored.iter().filter_map(|&id| self.originals[id]).collect();
        for step in &mut plan.steps {
            step.commits =
                step.commits.iter().filter_map(|&(id, place)| Some((self.originals[id]?, place))).collect();
            step.actions
                .iter_mut()
                .for_each(|action| action.result = action.result.and_then(|id| self.origins[id]));
        }
        Ok(plan)
    }
}

/// The axes of a view that simply follow one of its operand's, with that one.
fn plain_axes(map: &ViewMap) -> impl Iterator<Item = (usize, usize)> {
    let is_alone = |(output, input): &(usize, usize)| {
        map.terms.iter().filter(|term| term.output == *output || term.input == *input).count() == 1
    };
    map.terms.iter().filter(|term| term.step == 1).map(|term| (term.output, term.input)).filter(is_alone)
}

/// Those that stop short of the end, with the greatest length that they could have.
fn sliced_axes(map: &ViewMap, whole: &Type, view: &Type) -> impl Iterator<Item = (usize, usize)> {
    let rooms = plain_axes(map).map(|(output, input)| (output, whole.shape[input] - map.starts[input]));
    rooms.filter(|&(axis, room)| (2..room).contains(&view.shape[axis]))
}

/// For each value, its axis that follows slices of this `len`; and the greatest length that all those could have.
/// `None` if anything but a reduction depends on that length.
fn axes_of_length(function: &Function, types: &[&Type], len: usize) -> Option<(Vec<Option<usize>>, usize)> {
    let (mut axes, mut room) = (vec![None; function.inputs().len()], usize::MAX);
    for line in function.body() {
        let [result] = &line.results[..] else { return None };
        let followed = line.operands.iter().find_map(|&operand| Some((types[operand], axes[operand]?)));
        let axis = match (&line.op, followed) {
            (Op::View(map), None) => {
                let sliced =
                    sliced_axes(map, types[line.operands[0]], result).find(|own| result.shape[own.0] == len);
                room = sliced.map_or(room, |own| room.min(own.1));
                sliced.map(|own| own.0)
            }
            (_, None) => None,
            (Op::View(map), Some((_, axis))) => {
                Some(plain_axes(map).find(|own| own.1 == axis && result.shape[own.0] == len)?.0)
            }
            (Op::Reshape, Some((ty, axis))) => {
                let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
                let is_same = |&own: &usize| {
                    result.shape[own] == len && before(&result.shape, own) == before(&ty.shape, axis)
                };
                Some((0..result.shape.len()).find(is_same)?)
            }
            (Op::Map(_), Some((ty, axis))) => {
                let from_end = ty.shape.len() - axis;
                let agrees = |&operand: &ValueId| {
                    let own = types[operand].shape.len().checked_sub(from_end);
                    axes[operand] == own.filter(|&own| types[operand].shape[own] != 1)
                };
                line.operands.iter().all(agrees).then_some(())?;
                Some(result.shape.len() - from_end)
            }
            (&Op::Reduce { op, axes: reduced }, Some((_, axis))) => {
                // A position among several axes counts their lengths.
                (!op.is_position() || reduced.count_ones() == 1).then_some(())?;
                (reduced >> axis & 1 == 0).then_some(axis)
            }
            _ => return None,
        };
        axes.push(axis);
    }
    function.outputs().iter().all(|&output| axes[output].is_none()).then_some((axes, room))
}

struct Widening {
    body: Vec<Instruction>,
    origins: Vec<Option<ValueId>>,
    /// The input that holds the length. The identities follow it.
    length: ValueId,
}

impl Widening {
    fn push(&mut self, op: Op, operands: &[ValueId], ty: Type) -> ValueId {
        self.body.push(Instruction { op, operands: operands.into(), results: [ty].into() });
        self.origins.push(None);
        self.origins.len() - 1
    }

    /// A `value`, with what this reduction passes over beyond the length. A cast to integers saturates.
    fn masked(&mut self, value: ValueId, ty: Type, axis: usize, reduction: Reduction) -> Option<ValueId> {
        let identity = match reduction {
            _ if !ty.dtype.is_float() && !ty.dtype.is_integer() => return None,
            Reduction::Sum => 0,
            Reduction::Max | Reduction::ArgMax => 1,
            Reduction::Min | Reduction::ArgMin => 2,
            Reduction::Prod => return None,
        };
        let line = |dtype| Type {
            dtype,
            shape: (axis..ty.shape.len()).map(|own| if own == axis { ty.shape[axis] } else { 1 }).collect(),
        };
        let positions = self.push(Op::Iota, &[], line(DType::U32));
        let is_inside =
            self.push(Op::Map(MapOp::Binary(Binary::Lt)), &[positions, self.length], line(DType::Bool));
        let identity = self.push(
            Op::Map(MapOp::Cast),
            &[self.length + 1 + identity],
            Type { dtype: ty.dtype, shape: Shape::new() },
        );
        Some(self.push(Op::Map(MapOp::Select), &[is_inside, value, identity], ty))
    }
}
