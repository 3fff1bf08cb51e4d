//! What the planner works out about each value of a function, above all what it costs.
//!
//! `(a * b).exp()` costs 9 additions an element, and its sources are the buffers of `a` and `b`.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Hold, InputSource, Request};
use crate::DType;
use crate::ir::{Binary, Function, Layout, MapOp, MergeableAxes, Op, Type, Unary, ValueId, ViewMap};

/// A value with more sources than this is never worth computing twice.
const TRACKED_SOURCES: usize = 8;

/// Where a value comes from.
pub(super) enum Form<'a> {
    /// An input in memory, with this many distinct elements.
    Leaf { slot: usize, layout: &'a Layout, distinct: usize },
    /// See [`InputSource::Splat`].
    Splat(usize),
    /// See [`InputSource::Inline`].
    Inline(usize),
    /// A view, or a reshape that can be followed as one.
    View { map: Cow<'a, ViewMap>, is_reshape: bool },
    /// The first result of any other instruction.
    Op(&'a Op),
    /// A further result of the task whose first is this value.
    LaterResult(ValueId),
}

pub(super) struct Facts<'a> {
    pub(super) form: Form<'a>,
    pub(super) dtype: DType,
    pub(super) shape: &'a [usize],
    pub(super) len: usize,
    pub(super) operands: &'a [ValueId],
    /// Its type, and those of the later results of its instruction.
    pub(super) types: &'a [Type],
    /// Its number in the function that was asked for, unless the planner added it to copy a held input.
    pub(super) original: Option<ValueId>,
    pub(super) is_output: bool,
    pub(super) hold: Hold,
    /// The elements of the largest stored value that it is computed from.
    largest_source: usize,
    /// The value that stands for the buffer it would be read from, if any.
    pub(super) binding: Option<usize>,
    /// The axes that a reshape can merge without storing it.
    mergeable_axes: MergeableAxes,
    /// The arithmetic for one element, in additions, from its sources on.
    pub(super) cost: usize,
    /// The bindings that it is computed from without a reduction or a task between; `None` if many.
    pub(super) sources: Option<SmallVec<[usize; TRACKED_SOURCES]>>,
    /// Whether it is a reduction, or an elementwise function of one of the same size.
    pub(super) follows_reduction: bool,
}

impl Facts<'_> {
    /// Whether it has more elements than anything that it is computed from, as all-pairs differences
    /// do. Such a value is not worth storing.
    pub(super) fn is_oversized(&self) -> bool {
        self.len > self.largest_source
    }

    pub(super) fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The bytes that reading it whole from memory moves.
    pub(super) fn bytes_read(&self) -> usize {
        match self.form {
            Form::Leaf { distinct, .. } => distinct * self.dtype.size(),
            _ => self.bytes(),
        }
    }

    /// Whether storing it only relabels its stored input.
    pub(super) fn is_reshape(&self) -> bool {
        matches!(self.form, Form::View { is_reshape: true, .. } | Form::Op(Op::Reshape))
    }

    /// Whether it is computed from its inputs, and not just another arrangement of one.
    pub(super) fn computes(&self) -> bool {
        matches!(self.form, Form::Op(Op::Map(_) | Op::Gather { .. } | Op::Reduce { .. }))
    }

    /// The arithmetic of its own operation, in additions.
    pub(super) fn own_cost(&self) -> usize {
        let Form::Op(&Op::Map(op)) = self.form else { return usize::from(self.computes()) };
        match op {
            MapOp::Copy | MapOp::Cast | MapOp::Bitcast | MapOp::Real | MapOp::Imaginary | MapOp::Complex => 0,
            MapOp::Unary(Unary::Sqrt) | MapOp::Binary(Binary::Div | Binary::Rem) => 4,
            MapOp::MathFn(_) | MapOp::MathFn2(_) => 8,
            MapOp::Philox(_) => 64,
            _ => 1,
        }
    }
}

pub(super) fn describe<'a>(
    function: &'a Function,
    originals: &[Option<ValueId>],
    request: &'a Request,
) -> Vec<Facts<'a>> {
    let (mut values, mut first_of_slot) = (Vec::<Facts>::new(), vec![None; request.buffers.len()]);
    for (id, (ty, definition)) in function.values().enumerate() {
        let (shape, len) = (&ty.shape[..], ty.shape.iter().product::<usize>());
        let (operands, types) = match definition {
            Some((line, 0)) => (&line.operands[..], &line.results[..]),
            _ => (&[][..], std::slice::from_ref(ty)),
        };
        let form = match definition.map(|(line, position)| (&line.op, position)) {
            None => match request.inputs[id] {
                InputSource::Buffer { slot, ref layout } => {
                    Form::Leaf { slot, layout, distinct: len.min(layout.span(shape).len()) }
                }
                InputSource::Splat(at) => Form::Splat(at),
                InputSource::Inline(at) => Form::Inline(at),
            },
            Some((Op::View(map), _)) => Form::View { map: Cow::Borrowed(map), is_reshape: false },
            Some((op @ Op::Reshape, _)) => {
                let map =
                    ViewMap::reshaping(values[operands[0]].shape, values[operands[0]].mergeable_axes, shape);
                map.map_or(Form::Op(op), |map| Form::View { map: Cow::Owned(map), is_reshape: true })
            }
            Some((op, 0)) => Form::Op(op),
            Some((_, position)) => Form::LaterResult(id - position),
        };
        let inherited = operands.iter().map(|&operand| values[operand].largest_source).max();
        let (binding, largest_source) = match form {
            Form::Leaf { slot, distinct, .. } => (Some(*first_of_slot[slot].get_or_insert(id)), distinct),
            Form::Splat(_) | Form::Inline(_) | Form::Op(Op::Iota) => (None, len),
            Form::View { .. } => (values[operands[0]].binding, values[operands[0]].largest_source),
            Form::Op(op) if !op.needs_own_task() => (Some(id), inherited.unwrap_or(len)),
            Form::Op(_) | Form::LaterResult(_) => (Some(id), len),
        };
        let mut value = Facts {
            mergeable_axes: mergeable_axes(&form, shape, operands.iter().map(|&operand| &values[operand])),
            form,
            dtype: ty.dtype,
            shape,
            len,
            operands,
            types,
            original: originals[id],
            is_output: false,
            hold: originals[id].map(|original| request.holds[original]).unwrap_or_default(),
            largest_source,
            binding,
            cost: 0,
            sources: Some(SmallVec::new()),
            follows_reduction: false,
        };
        estimate(&mut value, &values);
        values.push(value);
    }
    function.outputs().iter().for_each(|&output| values[output].is_output = true);
    values
}

fn mergeable_axes<'a>(
    form: &Form,
    shape: &[usize],
    inputs: impl Iterator<Item = &'a Facts<'a>> + Clone,
) -> MergeableAxes {
    match form {
        Form::Leaf { layout, .. } => layout.mergeable_axes(shape),
        Form::Splat(_) | Form::Inline(_) | Form::Op(Op::Iota | Op::Reshape) | Form::LaterResult(_) => {
            MergeableAxes::ALL
        }
        Form::Op(op) if op.needs_own_task() => MergeableAxes::ALL,
        Form::Op(Op::Map(_)) => MergeableAxes::of(shape, |outer, inner| {
            inputs.clone().all(|input| {
                let own = |axis: usize| (axis + input.shape.len()).checked_sub(shape.len());
                match [outer, inner].map(|axis| own(axis).filter(|&own| input.shape[own] != 1)) {
                    [None, None] => true,
                    [Some(_), Some(inner)] => input.mergeable_axes.has(inner),
                    _ => false,
                }
            })
        }),
        Form::View { .. } | Form::Op(_) => MergeableAxes::default(),
    }
}

fn estimate(value: &mut Facts, earlier: &[Facts]) {
    let is_reduction = matches!(value.form, Form::Op(Op::Reduce { .. }));
    let is_source = match &value.form {
        Form::Leaf { .. } | Form::Op(Op::Reshape) | Form::LaterResult(_) => true,
        Form::Op(op) => is_reduction || op.needs_own_task(),
        _ => false,
    };
    if is_source {
        (value.sources, value.follows_reduction) = (Some(value.binding.into_iter().collect()), is_reduction);
        return;
    }
    value.cost = value.own_cost();
    for (position, &index) in value.operands.iter().enumerate() {
        let input = &earlier[index];
        if !value.operands[..position].contains(&index) {
            value.cost = value.cost.saturating_add(input.cost);
        }
        value.follows_reduction |= input.follows_reduction && input.len == value.len;
        value.sources = value.sources.take().zip(input.sources.as_ref()).and_then(|(mut all, more)| {
            all.extend_from_slice(more);
            all.sort_unstable();
            all.dedup();
            (all.len() <= TRACKED_SOURCES).then_some(all)
        });
    }
}
