//! What the planner works out about each value of a function, above all what it costs.
//!
//! `(a * b).exp()` costs 17 additions and 2 loads an element, and its sources are the buffers of `a` and `b`.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::rewrite::{Note, Noted};
use super::{Hold, InputSource, LEAST_SHRINKAGE, Request, overlay};
use crate::DType;
use crate::ir::{Block, Layout, MergeableAxes, Op, Target, Type, ValueId, ViewMap};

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
    /// An assembly of these blocks that a kernel can compute, by picking an operand for each element.
    Overlay(Vec<Block>),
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
    /// For an assembly, where its pieces go.
    pub(super) regions: &'a [Layout],
    /// For a piece, its assembly and its number there.
    pub(super) piece_of: Option<(ValueId, usize)>,
    pub(super) note: &'a Note,
    pub(super) is_output: bool,
    pub(super) hold: Hold,
    /// The elements of the largest stored value that it is computed from.
    largest_source: usize,
    /// The most that its node keeps alive without the plan's reading it. See [`Note::pinned`].
    pub(super) pinned: usize,
    /// The value that stands for the buffer it would be read from, if any.
    pub(super) binding: Option<usize>,
    /// The axes that a reshape can merge without storing it.
    mergeable_axes: MergeableAxes,
    /// The arithmetic of its own operation, in additions.
    pub(super) own_cost: usize,
    /// The arithmetic and the loads for one element, from its sources on.
    pub(super) cost: usize,
    loads: usize,
    /// Whether it rolls, pads or joins on the way from its sources.
    pub(super) has_edges: bool,
    /// Whether it reads each source at one place.
    is_pointwise: bool,
    /// The bindings that it is computed from, which are in memory or likely to be; `None` if many.
    pub(super) sources: Option<SmallVec<[usize; TRACKED_SOURCES]>>,
    /// The last of them that the plan itself makes, however many there are.
    pub(super) latest_source: Option<usize>,
    /// The nearest large value beneath it that others read too: for a loop's log, that step's field.
    pub(super) anchor: Option<ValueId>,
    /// Whether its readers are likely to find it in memory.
    is_source: bool,
    /// The longest chain of instructions from it down to an input or a task.
    pub(super) depth: usize,
    /// The longest such chain that computes nothing.
    pub(super) views: usize,
    /// Whether it is a reduction, or an elementwise function of one of the same size.
    pub(super) follows_reduction: bool,
}

impl Facts<'_> {
    /// Whether it has more elements than anything that it is computed from, as all-pairs differences do.
    pub(super) fn is_oversized(&self) -> bool {
        self.len > self.largest_source
    }

    /// Whether it is so much smaller than what it is computed from that it should not keep that alive.
    pub(super) fn is_sample(&self) -> bool {
        self.len.saturating_mul(LEAST_SHRINKAGE) <= self.largest_source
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

    pub(super) fn is_reduction(&self) -> bool {
        matches!(self.form, Form::Op(Op::Reduce { .. }))
    }

    /// Whether it is computed from its inputs, and not just another arrangement of one.
    pub(super) fn computes(&self) -> bool {
        matches!(self.form, Form::Op(Op::Map(_) | Op::Gather { .. } | Op::Reduce { .. }) | Form::Overlay(_))
    }

    /// For an update, the array that it starts from.
    pub(super) fn base(&self) -> Option<ValueId> {
        self.operands.get(self.regions.len()).copied().filter(|_| !self.regions.is_empty())
    }

    /// What computing one element once more costs, loads included.
    pub(super) fn weight(&self) -> usize {
        self.cost.saturating_add(self.loads.saturating_mul(2))
    }

    /// The same for a reader, which only loads a source.
    pub(super) fn weight_as_operand(&self) -> usize {
        if self.is_source { 2 } else { self.weight() }
    }

    /// What a kernel may spend on each element to save the launch that storing it would take.
    pub(super) fn launch_share(&self, target: &Target) -> usize {
        target.launch_cost / self.len.max(1)
    }

    /// What a kernel may spend on computing it again at a stencil's other places.
    pub(super) fn stencil_allowance(&self, target: &Target) -> usize {
        target.stencil_cost * self.dtype.size().div_ceil(4)
            + self.launch_share(target).min(2 * target.stencil_cost)
    }
}

pub(super) fn describe<'a>(noted: &'a Noted, request: &'a Request, target: &Target) -> Vec<Facts<'a>> {
    let (mut values, mut first_of_slot) = (Vec::<Facts>::new(), vec![None; request.buffers.len()]);
    let (places, mut readers) = (places_read(noted), vec![0; noted.notes.len()]);
    let mut is_shifted = vec![false; noted.notes.len()];
    for line in noted.function.body() {
        for &operand in &line.operands {
            readers[operand] += 1;
            is_shifted[operand] |= matches!(line.op, Op::Shifted { .. });
        }
    }
    for (id, (ty, definition)) in noted.function.values().enumerate() {
        let (shape, len, note) = (&ty.shape[..], ty.len(), &noted.notes[id]);
        let (operands, types) = match definition {
            Some((line, 0)) => (&line.operands[..], &line.results[..]),
            _ => (&[][..], std::slice::from_ref(ty)),
        };
        let op = definition.map(|(line, position)| (&line.op, position));
        let regions = if let Some((Op::Assemble(regions), _)) = op { &regions[..] } else { &[] };
        let form = match op {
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
            Some((op @ Op::Assemble(_), _)) if note.is_fixed() => {
                overlay::blocks(shape, regions, operands, &values, target).map_or(Form::Op(op), Form::Overlay)
            }
            Some((op, 0)) => Form::Op(op),
            Some((_, position)) => Form::LaterResult(id - position),
        };
        let inherited = operands.iter().map(|&operand| values[operand].largest_source).max();
        let (binding, largest_source) = match form {
            Form::Leaf { slot, distinct, .. } => (Some(*first_of_slot[slot].get_or_insert(id)), distinct),
            Form::Splat(_) | Form::Inline(_) | Form::Op(Op::Iota) => (None, len),
            Form::View { .. } => (values[operands[0]].binding, values[operands[0]].largest_source),
            Form::Op(Op::Task(_) | Op::Assemble(_)) | Form::LaterResult(_) => (Some(id), len),
            Form::Overlay(_) => {
                let parts = operands.iter().map(|&operand| &values[operand]);
                (
                    Some(id),
                    parts
                        .map(|part| part.largest_source.min(part.len))
                        .sum::<usize>()
                        .max(inherited.unwrap_or(0)),
                )
            }
            Form::Op(_) => (Some(id), inherited.unwrap_or(len)),
        };
        let mut value = Facts {
            mergeable_axes: mergeable_axes(&form, shape, operands.iter().map(|&operand| &values[operand])),
            form,
            dtype: ty.dtype,
            shape,
            len,
            operands,
            types,
            regions,
            piece_of: None,
            note,
            is_output: false,
            hold: note.hold(request),
            largest_source,
            pinned: operands.iter().fold(note.pinned, |pinned, &operand| pinned.max(values[operand].pinned)),
            binding,
            own_cost: op.map_or(0, |(op, _)| op.cost()),
            cost: 0,
            loads: 0,
            has_edges: false,
            is_pointwise: false,
            sources: Some(SmallVec::new()),
            latest_source: None,
            anchor: operands
                .iter()
                .filter_map(
                    |&operand| if readers[operand] > 1 { Some(operand) } else { values[operand].anchor },
                )
                .max_by_key(|&anchor| (values[anchor].len, anchor)),
            is_source: false,
            depth: 0,
            views: 0,
            follows_reduction: false,
        };
        estimate(&mut value, &values);
        let repeats = places[id].saturating_sub(1).saturating_mul(value.weight());
        // An edge index cannot be shifted again.
        let has_two_edges = value.has_edges && is_shifted[id] && places[id] > 1;
        value.is_source |= value.computes()
            && !value.is_oversized()
            && (has_two_edges || repeats > value.stencil_allowance(target));
        value.latest_source = match value.form {
            Form::Leaf { .. } => None,
            _ if value.is_source => Some(id),
            _ => operands.iter().filter_map(|&operand| values[operand].latest_source).max(),
        };
        (0..regions.len()).for_each(|piece| values[operands[piece]].piece_of = Some((id, piece)));
        values.push(value);
    }
    noted.function.outputs().iter().for_each(|&output| values[output].is_output = true);
    values
}

/// For each value, roughly at how many places its readers read most of it. A stencil's input has several.
fn places_read(noted: &Noted) -> Vec<usize> {
    #[derive(Clone, Copy, Default)]
    struct Readers {
        shifts: usize,
        others: usize,
        /// The most places at which a map of it is read.
        through_maps: usize,
    }
    let (types, mut readers) = (noted.types(), vec![Readers::default(); noted.notes.len()]);
    let direct = |own: &Readers| own.shifts + own.others.min(1);
    for (id, line) in noted.lines().into_iter().rev() {
        let (len, places) = (types[id].len(), direct(&readers[id]).max(readers[id].through_maps));
        for &operand in &line.operands {
            let (own, whole) = (&mut readers[operand], types[operand].len());
            match line.op {
                Op::View(_) if len < whole => own.shifts += usize::from(len > whole / 2),
                Op::Shifted { .. } => own.shifts += 1,
                Op::Map(_) => (own.others, own.through_maps) = (own.others + 1, own.through_maps.max(places)),
                _ => own.others += 1,
            }
        }
    }
    // What has one reader is stored, or not, with that reader.
    readers.iter().map(|own| direct(own).max(if own.others > 1 { own.through_maps } else { 0 })).collect()
}

fn mergeable_axes<'a>(
    form: &Form,
    shape: &[usize],
    inputs: impl Iterator<Item = &'a Facts<'a>> + Clone,
) -> MergeableAxes {
    match form {
        Form::Leaf { layout, .. } => layout.mergeable_axes(shape),
        Form::Splat(_) | Form::Inline(_) | Form::LaterResult(_) => MergeableAxes::ALL,
        Form::Op(Op::Iota | Op::Reshape | Op::Task(_) | Op::Assemble(_)) => MergeableAxes::ALL,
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
        Form::View { .. } | Form::Overlay(_) | Form::Op(_) => MergeableAxes::default(),
    }
}

fn estimate(value: &mut Facts, earlier: &[Facts]) {
    let inputs = || value.operands.iter().map(|&operand| &earlier[operand]);
    let is_stored = matches!(
        value.form,
        Form::Leaf { .. } | Form::LaterResult(_) | Form::Op(Op::Task(_) | Op::Assemble(_) | Op::Reshape)
    );
    if !is_stored {
        value.depth = inputs().map(|input| input.depth + 1).max().unwrap_or(0);
        value.views = inputs().filter(|_| !value.computes()).map(|input| input.views + 1).max().unwrap_or(0);
    }
    if is_stored || value.is_reduction() {
        (value.sources, value.is_source) = (Some(value.binding.into_iter().collect()), true);
        value.follows_reduction = value.is_reduction();
        return;
    }
    value.cost = value.own_cost;
    for (position, &index) in value.operands.iter().enumerate() {
        let input = &earlier[index];
        if !value.operands[..position].contains(&index) {
            let (cost, loads) = if input.is_source { (0, 1) } else { (input.cost, input.loads) };
            (value.cost, value.loads) = (value.cost.saturating_add(cost), value.loads.saturating_add(loads));
        }
        value.follows_reduction |= input.follows_reduction && input.len == value.len;
        let more = if input.is_source { Some(input.binding.as_slice()) } else { input.sources.as_deref() };
        value.sources = value.sources.take().zip(more).and_then(|(mut all, more)| {
            all.extend_from_slice(more);
            all.sort_unstable();
            all.dedup();
            (all.len() <= TRACKED_SOURCES).then_some(all)
        });
    }
    value.has_edges = matches!(value.form, Form::Overlay(_) | Form::Op(Op::Shifted { .. }))
        || inputs().any(|input| input.has_edges && !input.is_source);
    value.is_pointwise = match value.form {
        Form::Op(Op::Map(_)) => inputs().all(|input| input.is_source || input.is_pointwise),
        _ => value.operands.is_empty(),
    };
    if let Some(sources) = value.sources.as_ref().filter(|_| value.is_pointwise) {
        value.loads = sources.len();
    }
}
