//! Where a kernel's streams start in each tile, worked out once instead of for every tile of every launch.
//!
//! A `roll` along both axes of a grid cuts it into four *cells*. Within one, every address is a constant plus a
//! stride for each axis, and every tile runs the same kernel. So a tile's cursors take a few additions each.

use std::ops::Range;
use std::sync::OnceLock;

use fusor_core::ir::Storage;

use super::RowTask;
use super::flat::{Flat, SourceOrigin};
use super::kernel::Cursor;
use super::pass::{Pass, Port};

/// A task keeps at most this many cursors. With more cells than that allows, each tile works out its own.
const MOST_CURSORS: usize = 1 << 15;

/// What a stream's address counts from: a place in a thread's list of pointers, where the buffers come last.
#[derive(Clone, Copy)]
pub(super) enum Base {
    Scalars,
    /// The words 0 and 1.
    Truths,
    /// The record that the tile's reductions go to.
    Record,
    /// The record of the finished reductions.
    Totals,
    FirstBuffer,
}

/// A [`Cursor`] at the origin of the domain.
#[derive(Clone, Copy, Default)]
struct Start {
    base: usize,
    offset: isize,
    step: isize,
    lane: isize,
    index: isize,
}

/// How one pass runs within one cell.
pub(super) struct Cell {
    /// Which of the task's other zones it is in, unless it is in the largest.
    pub zone: Option<usize>,
    /// One for each port.
    starts: Vec<Start>,
    /// Each axis that tiles move along, with the bytes that a coordinate adds for each port.
    strides: Vec<(usize, Vec<isize>)>,
    /// Ports, each with the scalar that is added to its offset, and the size of its elements.
    pub drifts: Vec<(usize, usize, isize)>,
    /// The ports that may go through the working memory. Their cursors here are those of their buffers.
    pub staged: Vec<usize>,
}

/// The cells of a task, each made when a tile first needs it.
pub(super) struct Cells {
    /// For each axis that has several pieces, their bounds.
    bounds: Vec<(usize, Vec<usize>)>,
    /// By pass, and then by piece along each of those axes. Empty if they would be too many.
    known: Vec<OnceLock<Cell>>,
}

impl Cells {
    pub fn new(flat: &Flat, passes: usize, ports: usize) -> Self {
        let bounds = (0..flat.extents.len()).map(|axis| (axis, flat.affine_bounds(axis)));
        let bounds = Vec::from_iter(bounds.filter(|(_, own)| own.len() > 2));
        let count = bounds.iter().fold(passes, |count, (_, own)| count.saturating_mul(own.len() - 1));
        let count = if count.saturating_mul(ports) <= MOST_CURSORS { count } else { 0 };
        Self { bounds, known: (0..count).map(|_| OnceLock::new()).collect() }
    }

    /// The piece of each axis that has the point `at`.
    fn pieces(&self, at: &[usize]) -> impl Iterator<Item = (usize, &[usize])> {
        self.bounds.iter().map(|(axis, own)| (own.partition_point(|&bound| bound <= at[*axis]) - 1, &own[..]))
    }
}

impl RowTask {
    /// The cell of the point `at` in this `pass`. If it is not kept, it is made in `spare`.
    #[inline]
    pub(super) fn cell<'a>(&'a self, pass: usize, at: &[usize], spare: &'a mut Option<Cell>) -> &'a Cell {
        let place = |number: usize, (piece, bounds): (usize, &[usize])| {
            number.wrapping_mul(bounds.len() - 1).wrapping_add(piece)
        };
        match self.cells.known.get(self.cells.pieces(at).fold(pass, place)) {
            Some(known) => known.get_or_init(|| self.new_cell(pass, at)),
            None => spare.insert(self.new_cell(pass, at)),
        }
    }

    #[cold]
    fn new_cell(&self, number: usize, at: &[usize]) -> Cell {
        let (flat, (largest, others)) = (&self.flat, &self.zones);
        let here = largest.at(&flat.edges, at);
        let zone = others.iter().position(|(zone, _)| *zone == here).filter(|_| number < self.stages.len());
        let pass = &self.stage(number, zone).pass;
        let mut spans = Vec::from_iter(flat.extents.iter().map(|&extent| 0..extent));
        for ((axis, _), (piece, bounds)) in self.cells.bounds.iter().zip(self.cells.pieces(at)) {
            spans[*axis] = bounds[piece]..bounds[piece + 1];
        }
        let bytes = |port: &Port, axis: usize| match port.source.origin {
            SourceOrigin::Buffer(_, storage) => {
                flat.stride(&port.source.access, axis, Some(at[axis])) * storage.size() as isize
            }
            _ => 0,
        };
        let along = |axis| (axis, Vec::from_iter(pass.ports.iter().map(|port| bytes(port, axis))));
        let strides = Vec::from_iter((0..spans.len()).filter(|&axis| spans[axis].len() > 1).map(along));
        let mut cell = Cell { zone, starts: Vec::new(), strides, drifts: Vec::new(), staged: Vec::new() };
        for (stream, port) in pass.ports.iter().enumerate() {
            let mut start = self.start(port, at);
            if let SourceOrigin::Buffer(_, storage) = port.source.origin {
                let size = storage.size() as isize;
                (start.lane, start.step) = (bytes(port, pass.view.lanes), bytes(port, pass.view.steps));
                start.offset -=
                    cell.strides.iter().map(|(axis, own)| own[stream] * at[*axis] as isize).sum::<isize>();
                cell.drifts
                    .extend(port.source.access.drift.map(|drift| (stream, self.scalars + drift.entry, size)));
            }
            cell.staged.extend(is_staged(pass, port, start.lane, &spans).then_some(stream));
            cell.starts.push(start);
        }
        cell
    }

    /// Of the point `at`. A buffer's strides are left for the caller.
    fn start(&self, Port { source, varies, role, .. }: &Port, at: &[usize]) -> Start {
        let size = source.ty.size() as isize;
        let step = if varies.steps { size } else { 0 };
        let words = |base: Base, offset: usize| Start {
            base: base as usize,
            offset: offset as isize,
            step,
            lane: size,
            index: 0,
        };
        let record = if role.writes() { Base::Record } else { Base::Totals };
        match source.origin {
            SourceOrigin::Buffer(buffer, storage) => Start {
                base: Base::FirstBuffer as usize + buffer,
                offset: self.flat.address(&source.access, at) * storage.size() as isize,
                index: source.access.index_stride * storage.size() as isize,
                ..Start::default()
            },
            SourceOrigin::Scalar(scalar) => {
                let low_half = if cfg!(target_endian = "big") { 8 - size as usize } else { 0 };
                words(Base::Scalars, scalar * size_of::<u64>() + low_half)
            }
            SourceOrigin::Inside(edge) => {
                let edge = &self.flat.edges[edge];
                words(Base::Truths, usize::from(edge.is_inside(at[edge.axis])) * size_of::<u32>())
            }
            SourceOrigin::Reduced(number) => words(record, self.records.fields[number].values),
            SourceOrigin::Position(number) => words(record, self.records.fields[number].positions),
            SourceOrigin::Address | SourceOrigin::Kept(_) => Start::default(),
        }
    }
}

/// Whether a port that has room for a packed tile needs it in a cell of these `spans`, where its lanes are `lane`
/// bytes apart.
fn is_staged(pass: &Pass, port: &Port, lane: isize, spans: &[Range<usize>]) -> bool {
    let is_contiguous = |storage: Storage| {
        !port.varies.lanes || spans[pass.view.lanes].len() == 1 || lane == storage.size() as isize
    };
    let is_direct = matches!(port.source.origin, SourceOrigin::Buffer(_, storage @ Storage::Word(_)) if is_contiguous(storage));
    port.staging.is_some() && !is_direct
}

impl Cell {
    /// Replaces `cursors` with those of the tile at `at`, before any drift or staging.
    #[inline]
    pub fn fill(&self, cursors: &mut Vec<Cursor>, bases: &[*mut u8], at: &[usize]) {
        cursors.clear();
        cursors.extend(self.starts.iter().map(|&Start { base, offset, step, lane, index }| Cursor {
            start: bases[base].wrapping_offset(offset),
            step,
            lane,
            index,
        }));
        for (axis, strides) in self.strides.iter().filter(|(axis, _)| at[*axis] > 0) {
            for (cursor, stride) in cursors.iter_mut().zip(strides) {
                cursor.start = cursor.start.wrapping_offset(stride * at[*axis] as isize);
            }
        }
    }
}
