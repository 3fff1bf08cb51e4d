//! The planner's copy of a walk, with an estimate of what each value costs to compute.

use smallvec::SmallVec;

use crate::DType;
use crate::eval::walk::{Found, Walk};
use crate::graph::{Body, MapOp, Op};
use crate::ir::{Binary, Layout, MergeableAxes, Shape, Unary, ViewMap};

/// A value with more sources than this is never worth computing twice.
const TRACKED_SOURCES: usize = 8;

/// What a vertex is.
pub(super) enum Form {
    /// Stored before the plan starts. The layout counts from the slot's start.
    Leaf { slot: usize, layout: Layout, distinct: usize },
    /// One element for every position, at this place in the walk's literals.
    Splat(usize),
    /// Every element, from this place in the walk's literals.
    Inline(usize),
    /// A view, or a reshape that merges axes only where its input allows, and so can be followed as one.
    View { map: ViewMap, is_reshape: bool },
    /// Any other pending node.
    Op(Op),
}

/// One entry of a walk.
pub(super) struct Vertex {
    pub(super) form: Form,
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    pub(super) len: usize,
    pub(super) inputs: SmallVec<[usize; 3]>,
    pub(super) is_root: bool,
    pub(super) is_held: bool,
    pub(super) was_computed: bool,
    /// See [`Walk::oversized`].
    pub(super) is_oversized: bool,
    /// The vertex that stands for the buffer it would be read from, if any.
    pub(super) binding: Option<usize>,
    /// Where it can be read across axes, whether it is computed or loaded.
    mergeable_axes: MergeableAxes,
    /// The arithmetic for one element, in additions, from its sources on.
    pub(super) cost: usize,
    /// The bindings that it is computed from without a reduction or a task between; `None` if many.
    pub(super) sources: Option<SmallVec<[usize; TRACKED_SOURCES]>>,
    /// Whether it is a reduction, or an elementwise function of one of the same size.
    pub(super) follows_reduction: bool,
}

impl Vertex {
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
        let Form::Op(Op::Map(op)) = self.form else { return usize::from(self.computes()) };
        match op {
            MapOp::Copy | MapOp::Cast | MapOp::Bitcast | MapOp::Real | MapOp::Imaginary | MapOp::Complex => 0,
            MapOp::Unary(Unary::Sqrt) | MapOp::Binary(Binary::Div | Binary::Rem) => 4,
            MapOp::MathFn(_) | MapOp::MathFn2(_) => 8,
            MapOp::Philox(_) => 64,
            _ => 1,
        }
    }
}

pub(super) fn describe(walk: &Walk) -> Vec<Vertex> {
    let mut vertices: Vec<Vertex> = Vec::with_capacity(walk.entries.len());
    let mut first_of_slot = vec![None; walk.slots.len()];
    for (index, (entry, is_oversized)) in walk.entries.iter().zip(walk.oversized()).enumerate() {
        let inputs: SmallVec<[usize; 3]> = walk.inputs(entry).collect();
        let shape = Shape::from_slice(entry.node.shape());
        let form = match (entry.found, &entry.node.state().body) {
            (Found::Stored { slot, offset, distinct }, Body::Stored(stored)) => Form::Leaf {
                slot,
                layout: Layout { offset, strides: stored.layout.strides.clone() },
                distinct,
            },
            (Found::Literal(at), Body::Splat(_)) => Form::Splat(at),
            (Found::Literal(at), Body::Inline(_)) => Form::Inline(at),
            (_, Body::Pending(Op::View(map), _)) => Form::View { map: (**map).clone(), is_reshape: false },
            (_, Body::Pending(Op::Reshape, _)) => {
                match ViewMap::reshaping(
                    &vertices[inputs[0]].shape,
                    vertices[inputs[0]].mergeable_axes,
                    &shape,
                ) {
                    Some(map) => Form::View { map, is_reshape: true },
                    None => Form::Op(Op::Reshape),
                }
            }
            (_, Body::Pending(kind, _)) => Form::Op(kind.clone()),
            _ => unreachable!("a claimed node does not change"),
        };
        let binding = match form {
            Form::Leaf { slot, .. } => Some(*first_of_slot[slot].get_or_insert(index)),
            Form::Splat(_) | Form::Inline(_) | Form::Op(Op::Iota) => None,
            Form::View { .. } => vertices[inputs[0]].binding,
            Form::Op(_) => Some(index),
        };
        let mut vertex = Vertex {
            mergeable_axes: mergeable_axes(&form, &shape, inputs.iter().map(|&input| &vertices[input])),
            form,
            dtype: entry.node.dtype(),
            shape,
            len: entry.node.len(),
            inputs,
            is_root: entry.is_root,
            is_held: entry.is_held,
            was_computed: entry.was_computed,
            is_oversized,
            binding,
            cost: 0,
            sources: Some(SmallVec::new()),
            follows_reduction: false,
        };
        estimate(&mut vertex, &vertices);
        vertices.push(vertex);
    }
    vertices
}

fn mergeable_axes<'a>(
    form: &Form,
    shape: &[usize],
    inputs: impl Iterator<Item = &'a Vertex> + Clone,
) -> MergeableAxes {
    match form {
        Form::Leaf { layout, .. } => layout.mergeable_axes(shape),
        Form::Splat(_) | Form::Inline(_) | Form::Op(Op::Iota | Op::Reshape) => MergeableAxes::ALL,
        Form::Op(kind) if kind.needs_own_task() => MergeableAxes::ALL,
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

fn estimate(vertex: &mut Vertex, earlier: &[Vertex]) {
    let is_reduction = matches!(vertex.form, Form::Op(Op::Reduce { .. }));
    let is_source = match &vertex.form {
        Form::Leaf { .. } | Form::Op(Op::Reshape) => true,
        Form::Op(kind) => is_reduction || kind.needs_own_task(),
        _ => false,
    };
    if is_source {
        (vertex.sources, vertex.follows_reduction) =
            (Some(vertex.binding.into_iter().collect()), is_reduction);
        return;
    }
    vertex.cost = vertex.own_cost();
    for (position, &index) in vertex.inputs.iter().enumerate() {
        let input = &earlier[index];
        if !vertex.inputs[..position].contains(&index) {
            vertex.cost = vertex.cost.saturating_add(input.cost);
        }
        vertex.follows_reduction |= input.follows_reduction && input.len == vertex.len;
        vertex.sources = vertex.sources.take().zip(input.sources.as_ref()).and_then(|(mut all, more)| {
            all.extend_from_slice(more);
            all.sort_unstable();
            all.dedup();
            (all.len() <= TRACKED_SOURCES).then_some(all)
        });
    }
}
