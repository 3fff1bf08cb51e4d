//! Which kernels can be stages of a chain, and where each of their loads reads.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ir::{
    Access, Binary, Geometry, Layout, RowOp, RowProgram, RowValue, Scope, Stencil, Storage, Store, Tap,
    TapPiece, Unary,
};
use crate::plan::builder::{Lowered, RowBuilder};
use crate::plan::{Drift, ScalarArgument};

/// The coordinates along each axis at which a value can reach a store.
type Showing = Vec<Range<usize>>;

/// A kernel that can be a stage.
#[derive(Clone)]
pub(super) struct Link {
    pub stencil: Arc<Stencil>,
    /// By buffer.
    pub slots: Vec<usize>,
    pub scalars: Vec<ScalarArgument>,
    pub drifts: Vec<Drift>,
    /// The slots that it reads in a way that no tap describes.
    pub opaque: Vec<usize>,
    /// What an element costs, in additions of `f32`.
    pub cost: f64,
}

impl Link {
    /// `extents` are the kernel's before any axes were merged. `shape_of` gives those of a slot that may be a field.
    pub fn new<'a>(
        lowered: &Lowered,
        extents: &[usize],
        shape_of: impl Fn(usize, Storage) -> Option<&'a [usize]>,
    ) -> Option<Self> {
        let Lowered { program, geometry, slots, scalars, drifts } = lowered.with_axes(extents)?;
        let showing = showing(&program, &geometry);
        let (mut taps, mut opaque, mut cost) = (Vec::new(), Vec::new(), 0.0);
        program.stores.iter().all(|store| geometry.accesses[store.access] == whole(extents)).then_some(())?;
        for (line, (instruction, showing)) in program.body.iter().zip(&showing).enumerate() {
            if let RowOp::Load { buffer, access, index } = instruction.op {
                (!program.buffers[buffer].written).then_some(())?;
                let shape =
                    shape_of(slots[buffer], program.buffers[buffer].storage).filter(|_| index.is_none());
                match shape.and_then(|shape| steps_and_pieces(&program, &geometry, access, showing, shape)) {
                    Some((steps, pieces)) => taps.push(Tap { line, buffer, steps, pieces }),
                    None => opaque.push(slots[buffer]),
                }
            }
            let share: f64 =
                showing.iter().zip(extents).map(|(own, &all)| own.len() as f64 / all as f64).product();
            if instruction.scope != Scope::Uniform {
                cost += share * own_cost(&program, instruction.op) * (instruction.ty.size() / 4) as f64;
            }
        }
        cost += program
            .stores
            .iter()
            .map(|store| program.body[store.value.index()].ty.size() as f64 / 2.0)
            .sum::<f64>();
        Some(Self {
            stencil: Arc::new(Stencil { program, geometry, taps }),
            slots,
            scalars,
            drifts,
            opaque,
            cost,
        })
    }

    /// One that copies arrays of these `extents` and `storages`, from its first slots to as many more.
    pub fn copy(extents: &[usize], storages: &[Storage]) -> Self {
        let mut builder = RowBuilder::new(extents, extents.len(), 0);
        let access = builder.access(whole(extents));
        for (at, &storage) in storages.iter().enumerate() {
            let [source, target] =
                [at, storages.len() + at].map(|slot| builder.buffer(slot, storage, extents.iter().product()));
            let value = builder.push(RowOp::Load { buffer: source, access, index: None }, storage.ty());
            builder.store(Store { buffer: target, access, value, scope: Scope::Row });
        }
        Self::new(&builder.finish(), extents, |_, _| Some(extents)).expect("a copy is a stencil")
    }

    /// Whether it reads `slot` only near each element's own position, if at all.
    pub fn reads_near(&self, slot: usize) -> bool {
        let mut taps = self.stencil.taps.iter().filter(|tap| self.slots[tap.buffer] == slot);
        !self.opaque.contains(&slot) && taps.all(|tap| tap.is_near(self.extents()))
    }

    pub fn extents(&self) -> &[usize] {
        &self.stencil.geometry.extents
    }

    /// Its buffers that it writes, or else those that it reads.
    pub fn buffers(&self, are_written: bool) -> impl Iterator<Item = usize> {
        (0..self.slots.len())
            .filter(move |&buffer| self.stencil.program.buffers[buffer].written == are_written)
    }
}

/// The access to each element of a row-major array.
fn whole(extents: &[usize]) -> Access {
    Access { strides: Layout::contiguous(extents).strides[..].into(), ..Access::default() }
}

fn own_cost(program: &RowProgram, op: RowOp) -> f64 {
    match op {
        RowOp::Inside(_) => 0.0,
        RowOp::Select(mask, ..) | RowOp::Binary(Binary::And, mask, _)
            if tested_edges(program, mask).is_some() =>
        {
            0.0
        }
        RowOp::Load { index: None, .. } => 1.5,
        RowOp::Unary(Unary::Sqrt, _) | RowOp::Binary(Binary::Div | Binary::Rem, ..) => 10.0,
        RowOp::MathFn(..) => 24.0,
        RowOp::MathFn2(..) | RowOp::Load { .. } => 48.0,
        _ => 1.0,
    }
}

/// The edge indices that must all be inside for a mask to be true, if that is all that it says.
fn tested_edges(program: &RowProgram, mask: RowValue) -> Option<SmallVec<[usize; 4]>> {
    match program.body[mask.index()].op {
        RowOp::Inside(edge) => Some([edge][..].into()),
        RowOp::Binary(Binary::And, a, b) => {
            Some(tested_edges(program, a)?.into_iter().chain(tested_edges(program, b)?).collect())
        }
        _ => None,
    }
}

/// For each line. A boundary row is computed from the cells beside it, and no other tile should fetch those.
fn showing(program: &RowProgram, geometry: &Geometry) -> Vec<Showing> {
    let whole = Showing::from_iter(geometry.extents.iter().map(|&extent| 0..extent));
    let mut all = vec![vec![0..0; whole.len()]; program.body.len()];
    let widen = |known: &mut Showing, more: &Showing| match known.iter().any(Range::is_empty) {
        _ if more.iter().any(Range::is_empty) => {}
        true => known.clone_from(more),
        false => known
            .iter_mut()
            .zip(more)
            .for_each(|(known, more)| *known = known.start.min(more.start)..known.end.max(more.end)),
    };
    program.stores.iter().for_each(|store| all[store.value.index()] = whole.clone());
    for (line, instruction) in program.body.iter().enumerate().rev() {
        let own = all[line].clone();
        let within = |edges: SmallVec<[usize; 4]>| {
            edges.into_iter().try_fold(own.clone(), |mut within, edge| {
                let axis = program.edges[edge].axis;
                let range = geometry.edges[edge].inside(geometry.extents[axis])?;
                within[axis] = within[axis].start.max(range.start)..within[axis].end.min(range.end);
                Some(within)
            })
        };
        if let RowOp::Select(mask, chosen, other) = instruction.op
            && let Some(within) = tested_edges(program, mask).and_then(within)
        {
            widen(&mut all[chosen.index()], &within);
            // The rest is the slab before and the slab after, along each axis.
            for (axis, (inner, outer)) in within.iter().zip(&own).enumerate() {
                let slabs = if inner.is_empty() {
                    [outer.clone(), 0..0]
                } else {
                    [outer.start..inner.start, inner.end..outer.end]
                };
                for slab in slabs {
                    widen(&mut all[other.index()], &[&own[..axis], &[slab], &own[axis + 1..]].concat());
                }
            }
            continue;
        }
        instruction.op.operands().iter().for_each(|operand| widen(&mut all[operand.index()], &own));
    }
    all
}

/// Those of a [`Tap`] for an access to a row-major array of this `shape`, if it is one where it is `showing`.
fn steps_and_pieces(
    program: &RowProgram,
    geometry: &Geometry,
    access: usize,
    showing: &Showing,
    shape: &[usize],
) -> Option<(Access, Vec<SmallVec<[TapPiece; 3]>>)> {
    let (access, pitches) = (&geometry.accesses[access], Layout::contiguous(shape).strides);
    (access.drift.is_none() && shape.len() == showing.len()).then_some(())?;
    let in_cells =
        |stride: isize, axis: usize| [-1, 0, 1].into_iter().find(|step| step * pitches[axis] == stride);
    let edge_in_cells =
        |&(edge, stride): &(usize, isize)| Some((edge, in_cells(stride, program.edges[edge].axis)?));
    let steps = Access {
        strides: (0..shape.len()).map(|axis| in_cells(access.strides[axis], axis)).collect::<Option<_>>()?,
        edges: access.edges.iter().map(edge_in_cells).collect::<Option<_>>()?,
        ..Access::default()
    };
    let edges_along =
        |axis: usize| steps.edges.iter().filter(move |(edge, _)| program.edges[*edge].axis == axis);
    let moved = |axis: usize, at: usize| {
        let by_edges = edges_along(axis)
            .map(|&(edge, step)| step * geometry.edges[edge].at(program.edges[edge].rule, at));
        steps.strides[axis] * at as isize + by_edges.sum::<isize>()
    };
    // Masked positions may run on into the next row, so the offset is taken apart at a point that shows.
    let corner = (0..shape.len())
        .fold(access.offset, |address, axis| address + pitches[axis] * moved(axis, showing[axis].start));
    let is_hidden = showing.iter().any(Range::is_empty);
    let along = |axis: usize| {
        let (len, own) = (shape[axis] as isize, &showing[axis]);
        (edges_along(axis).count() + steps.strides[axis].unsigned_abs() <= 1).then_some(())?;
        let first = if axis == 0 { corner.div_euclid(pitches[0]) } else { corner / pitches[axis] % len };
        let position = |at: usize| first + moved(axis, at) - moved(axis, own.start);
        let middle = edges_along(axis)
            .try_fold(own.clone(), |_, &(edge, _)| geometry.edges[edge].inside(geometry.extents[axis]))?;
        let [low, high] = [middle.start, middle.end].map(|cut| cut.clamp(own.start, own.end));
        let piece = |coordinates: Range<usize>| {
            let (at, last) = (coordinates.start, coordinates.end - 1);
            [at, last].iter().all(|&end| (0..len).contains(&position(end))).then_some(())?;
            // Of all the unrolled positions of these cells, those nearest the coordinates.
            let laps = ((at + last) as isize - position(at) - position(last) + len).div_euclid(2 * len);
            let step = (position(last) - position(at)).signum();
            Some(TapPiece { coordinates, start: position(at) - step * at as isize + laps * len, step })
        };
        [own.start..low, low..high, high..own.end]
            .into_iter()
            .filter(|part| !part.is_empty() && !is_hidden)
            .map(piece)
            .collect()
    };
    let pieces = (0..shape.len()).map(along).collect::<Option<_>>()?;
    Some((steps, pieces))
}
