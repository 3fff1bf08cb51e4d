//! Merging a run of slice updates into one, and passing written values straight to their readers.
//!
//! `t[1] = f(t[0]); t[2] = f(t[1])` records two versions of `t`. Here the second `f` reads the first
//! one's result, and one instruction writes both rows. So a recurrence over rows fuses like any chain.
//!
//! Afterwards each piece of an [`Op::Assemble`] is a copy with no other purpose, which the fuser can
//! store in its place.

use super::rewrite::{Note, Noted, Rewriter};
use super::windows::sliding_axis;
use super::{Drift, InputSource, Request};
use crate::ir::{Instruction, Layout, Op, Overlap, Shape, Type, ValueId, ViewMap, overlap};

/// Each write is compared with those before it, so a run has a limit.
const MOST_MERGED: usize = 64;

/// A slice of a row-major array.
#[derive(Clone)]
pub(super) struct Slice {
    pub layout: Layout,
    pub shape: Shape,
    pub drift: Drift,
}

impl Slice {
    /// What a view of this `shape` reads of an array of shape `whole`.
    pub fn viewed(whole: &[usize], map: &ViewMap, shape: &[usize], drifts: &[Drift]) -> Self {
        let (layout, mut drift) = (Layout::contiguous(whole), Drift::default());
        drifts.iter().zip(&layout.strides).for_each(|(along, &stride)| drift.add(along, stride));
        Self { layout: layout.viewed(map, shape.len()), shape: shape.into(), drift }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// How the two lie in every run of the plan.
    pub fn overlap(&self, other: &Slice, whole: &[usize]) -> Overlap {
        if self.drift != other.drift {
            return Overlap::Partial;
        }
        overlap(whole, (&self.layout, &self.shape), (&other.layout, &other.shape))
    }
}

/// Whether copying a part of `len` elements is much cheaper than copying the `whole`.
pub(crate) fn is_small_part(len: usize, whole: usize) -> bool {
    len <= whole / 4
}

/// Disjoint writes to an array, in new values.
#[derive(Clone)]
struct Writes {
    base: Option<ValueId>,
    /// Each with its value, and the piece that is a copy of that.
    pieces: Vec<(Slice, ValueId, ValueId)>,
    /// Whether the next update joins them, so that this version of the array never exists.
    is_open: bool,
}

/// Where a small view of the result of some writes finds its elements.
enum Found {
    Written(ValueId),
    InBase,
}

struct Merger<'a> {
    old: &'a Noted,
    request: &'a Request,
    types: Vec<&'a Type>,
    definitions: Vec<Option<&'a Instruction>>,
    readers: Vec<Vec<ValueId>>,
}

pub(super) fn with_merged_updates(old: &Noted, request: &Request) -> Noted {
    let (lines, mut readers) = (old.lines(), vec![Vec::new(); old.notes.len()]);
    for (id, line) in &lines {
        line.operands.iter().for_each(|&operand| readers[operand].push(*id));
    }
    let merger = Merger { old, request, types: old.types(), definitions: old.definitions(), readers };
    let (mut new, mut versions) = (Rewriter::new(old), vec![None::<Writes>; old.notes.len()]);
    let mut is_slice_of_base = merger.slices_of_bases();
    for (id, line) in lines {
        // An input cannot be stored, but a view of it can, before a write goes over it.
        for &operand in &line.operands {
            if is_slice_of_base.get_mut(operand).is_some_and(std::mem::take)
                && new.renamed[operand] == operand
            {
                let shape = &merger.types[operand].shape;
                let same = Op::View(Box::new(ViewMap::broadcasting(shape, shape.len())));
                new.renamed[operand] = new.push_shaped(same, &[operand], shape);
            }
        }
        let shape = &line.results[0].shape;
        let version = line.operands.first().and_then(|&operand| versions[operand].as_ref());
        match (&line.op, version.and_then(|writes| Some((writes, merger.find(id, writes)?)))) {
            (Op::Assemble(_), _) => versions[id] = Some(merger.write(id, line, &mut versions, &mut new)),
            (_, Some((_, Found::Written(value)))) => {
                let reshaped = new.push_shaped(Op::Reshape, &[value], shape);
                let copy = new.copy(reshaped);
                new.replace(id, copy);
                new.notes[copy].pinned = merger.types[line.operands[0]].len();
            }
            (_, Some((&Writes { base: Some(base), is_open: true, .. }, Found::InBase))) => {
                let view = new.push_shaped(line.op.clone(), &[base], shape);
                (new.renamed[id], new.notes[view]) = (view, old.notes[id].clone());
            }
            _ => new.keep(id, line),
        }
    }
    new.finish()
}

impl Merger<'_> {
    /// The array that an instruction updates.
    fn base_of(&self, id: ValueId) -> Option<ValueId> {
        match self.definitions[id]? {
            Instruction { op: Op::Assemble(regions), operands, .. } => operands.get(regions.len()).copied(),
            _ => None,
        }
    }

    /// For each input, whether it is a small slice of another that is updated.
    fn slices_of_bases(&self) -> Vec<bool> {
        let slot = |id: ValueId| match self.request.inputs.get(id)? {
            InputSource::Buffer { slot, .. } => Some(*slot),
            _ => None,
        };
        let mut updated = vec![0; self.request.buffers.len()];
        for base in self.definitions.iter().flatten().flat_map(|line| line.bases()) {
            slot(base).into_iter().for_each(|slot| updated[slot] = self.types[base].bytes());
        }
        let is_slice = |id: ValueId| match &self.request.inputs[id] {
            // Sliding windows are read as their series, which runs on past their extents.
            InputSource::Buffer { slot, layout } => {
                let shape = &self.types[id].shape;
                is_small_part(self.types[id].bytes(), updated[*slot])
                    && (0..shape.len()).all(|axis| sliding_axis(layout, shape, axis).is_none())
            }
            _ => false,
        };
        (0..self.request.inputs.len()).map(is_slice).collect()
    }

    fn regions(&self, id: ValueId) -> Vec<Slice> {
        let Some(Instruction { op: Op::Assemble(regions), operands, .. }) = self.definitions[id] else {
            return Vec::new();
        };
        let slice = |(at, layout): (usize, &Layout)| Slice {
            layout: layout.clone(),
            shape: self.types[operands[at]].shape.clone(),
            drift: self.old.notes[id].drift(at),
        };
        regions.iter().enumerate().map(slice).collect()
    }

    /// Where `reader` finds its elements, if it is a small view of the result of `writes`.
    fn find(&self, reader: ValueId, writes: &Writes) -> Option<Found> {
        let Instruction { op: Op::View(map), operands, results } = self.definitions[reader]? else {
            return None;
        };
        let whole = &self.types[operands[0]].shape;
        let read = Slice::viewed(whole, map, &results[0].shape, &self.old.notes[reader].drifts);
        if writes.base.is_none() || read.len() > whole.iter().product::<usize>() / 2 {
            return None;
        }
        for (written, value, _) in writes.pieces.iter().rev() {
            match read.overlap(written, whole) {
                Overlap::Same => return Some(Found::Written(*value)),
                Overlap::Disjoint => {}
                Overlap::Partial => return None,
            }
        }
        Some(Found::InBase)
    }

    fn write(
        &self,
        id: ValueId,
        line: &Instruction,
        versions: &mut [Option<Writes>],
        new: &mut Rewriter,
    ) -> Writes {
        let base = self.base_of(id);
        let earlier = base.and_then(|base| versions[base].take_if(|writes| writes.is_open));
        let start =
            || Writes { base: base.map(|base| new.renamed[base]), pieces: Vec::new(), is_open: false };
        let mut writes = earlier.unwrap_or_else(start);
        for (slice, &operand) in self.regions(id).into_iter().zip(&line.operands) {
            let value = new.renamed[operand];
            writes.pieces.push((slice, value, new.copy(value)));
        }
        writes.is_open = base.is_some() && self.is_continued(id, &writes);
        if !writes.is_open {
            let (ty, slices) = (&line.results[0], || writes.pieces.iter().map(|piece| &piece.0));
            let note =
                Note { drifts: slices().map(|slice| slice.drift.clone()).collect(), ..Note::default() };
            let covers =
                note.is_fixed() && slices().map(Slice::len).sum::<usize>() == ty.shape.iter().product();
            let operands = writes.pieces.iter().map(|piece| piece.2).chain(writes.base.filter(|_| !covers));
            let op = Op::Assemble(slices().map(|slice| slice.layout.clone()).collect());
            let whole = new.push(op, &Vec::from_iter(operands), ty.clone());
            new.notes[whole] = note;
            new.replace(id, whole);
        }
        writes
    }

    /// Whether nothing needs the version `id` but a next update, which can join its `writes`.
    fn is_continued(&self, id: ValueId, writes: &Writes) -> bool {
        let Some((&next, views)) = self.readers[id].split_last() else { return false };
        let whole = &self.types[id].shape;
        let is_apart = |slice: &Slice| {
            writes.pieces.iter().all(|(earlier, ..)| slice.overlap(earlier, whole) == Overlap::Disjoint)
        };
        let is_minor = |slice: &Slice| slice.len() <= whole.iter().product::<usize>() / 2;
        // A task can fail, and must not find the array half written.
        let is_task = |line: &Option<&Instruction>| line.is_some_and(|line| matches!(line.op, Op::Task(_)));
        !self.old.notes[id].hold(self.request).is_held
            && !self.old.function.outputs().contains(&id)
            && self.base_of(next) == Some(id)
            && writes.pieces.len() < MOST_MERGED
            && is_minor(&writes.pieces[0].0)
            && self.regions(next).iter().all(|slice| is_minor(slice) && is_apart(slice))
            && views.iter().all(|&view| self.find(view, writes).is_some())
            && !self.definitions[id..next].iter().any(is_task)
    }
}
