//! A chain of stencils, which runs tile by tile so that only its ends go through memory.
//!
//! Four steps of a five-point stencil are four *stages*. For one tile of the result, the third stage computes that tile
//! with a border of one cell, the second with a border of two, and so on. What passes between stages is a *field*, of
//! which only that part exists at a time. Neighbouring tiles compute their overlap twice, with the same bits.
//!
//! In three dimensions such borders would be most of a tile. There a tile is long, and is *swept* along the first axis: each
//! stage computes a plane once the one before has those that it reads, so a field needs only its last few planes.
//!
//! A tile at the edge of a grid that wraps needs cells from the far side. So positions here are *unrolled*: along an axis
//! of 100 cells, -1 is cell 99, and 100 is cell 0.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Access, Geometry, RowProgram, Shape, Storage, Stream};

/// Maps of one rank. Its launch binds what they read and write, apart from the fields, and none of those twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    /// Each reads only the fields of earlier ones.
    pub stages: Vec<Stage>,
    /// For each field, the stage that stores it, and how.
    pub fields: Vec<(usize, Storage)>,
    /// The extents of a tile of the results.
    pub tile: Shape,
    /// How a tile is computed.
    pub order: TileOrder,
}

/// The order of the work within a chain's tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TileOrder {
    /// One whole stage after another, in a cache.
    ByStages,
    /// By a [`sweep`](Chain::sweep), in a cache.
    Swept,
    /// By a GPU's workgroup, in its registers.
    Streamed(Stream),
}

/// The order of a tile's planes.
pub struct Sweep {
    /// A stage, and its unrolled position along the first axis.
    pub planes: Vec<(usize, isize)>,
    /// For each field, how many of its latest planes must be kept.
    pub kept: Vec<usize>,
}

/// One map of a chain. It stores either fields or results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    /// What it computes.
    pub stencil: Arc<Stencil>,
    /// For each of the program's buffers, what that is.
    pub buffers: Vec<StageBuffer>,
    /// For each of its scalars and then each of its drifts, the entry among the launch's.
    pub scalars: Vec<usize>,
}

/// Where a stage reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageBuffer {
    /// An entry of the launch's buffers.
    Bound(usize),
    /// An entry of [`Chain::fields`].
    Field(usize),
}

/// A map with its grid's own axes, whose stores are each a whole row-major array that it does not read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Stencil {
    pub program: RowProgram,
    pub geometry: Geometry,
    /// One for each load of what may be a field.
    pub taps: Vec<Tap>,
}

/// A load whose position along each axis follows from the coordinate along that axis alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tap {
    /// Its position in the program's body.
    pub line: usize,
    /// An entry of the program's buffers.
    pub buffer: usize,
    /// Its access without the offset, as if each of the field's strides were 1.
    pub steps: Access,
    /// By axis, the coordinates at which its value can show. Elsewhere any value will do.
    pub pieces: Vec<SmallVec<[TapPiece; 3]>>,
}

/// At each of these coordinates `i`, a tap reads the unrolled position `start + step * i`. The step is -1, 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct TapPiece {
    pub coordinates: Range<usize>,
    pub start: isize,
    pub step: isize,
}

impl Stage {
    /// Those of its grid.
    pub fn extents(&self) -> &[usize] {
        &self.stencil.geometry.extents
    }

    /// Whether it stores results, and not fields.
    pub fn is_last(&self) -> bool {
        matches!(self.buffers[self.stencil.program.stores[0].buffer], StageBuffer::Bound(_))
    }

    /// Its loads of fields, each with its field.
    pub fn taps(&self) -> impl Iterator<Item = (&Tap, usize)> {
        self.stencil.taps.iter().filter_map(|tap| match self.buffers[tap.buffer] {
            StageBuffer::Field(field) => Some((tap, field)),
            StageBuffer::Bound(_) => None,
        })
    }
}

/// The parts of an unrolled `span` of an axis of this `len`, each with how often it has gone round.
pub fn laps(span: &Range<isize>, len: usize) -> impl Iterator<Item = (isize, Range<usize>)> + use<> {
    let (len, &Range { start, end }) = (len as isize, span);
    let count = if start < end { (end - 1).div_euclid(len) + 1 } else { isize::MIN };
    (start.div_euclid(len)..count)
        .map(move |lap| (lap, (start - lap * len).max(0) as usize..(end - lap * len).min(len) as usize))
}

/// The least range that holds both. An empty one holds nothing.
pub fn hull(a: Range<isize>, b: Range<isize>) -> Range<isize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

impl Chain {
    /// The greatest extent of any result along `axis`.
    pub fn extent(&self, axis: usize) -> usize {
        let last = self.stages.iter().filter(|stage| stage.is_last());
        last.map(|stage| stage.extents()[axis]).max().unwrap_or(0)
    }

    /// How many tiles lie along `axis`.
    pub fn tiles(&self, axis: usize) -> usize {
        self.extent(axis).div_ceil(self.tile[axis])
    }

    /// Whether each stage computes all of `axis` for each tile, so that nothing is unrolled.
    pub fn is_whole(&self, axis: usize) -> bool {
        self.tiles(axis) == 1 && !(self.order == TileOrder::Swept && axis == 0)
    }

    /// For each stage, the unrolled positions along `axis` that it computes for the tiles of this `number` there.
    pub fn spans(&self, axis: usize, number: usize) -> Vec<Range<isize>> {
        match self.is_whole(axis) {
            true => self.stages.iter().map(|stage| 0..stage.extents()[axis] as isize).collect(),
            false => self.spans_of(axis, number * self.tile[axis]..(number + 1) * self.tile[axis]),
        }
    }

    /// The same for this part of the results.
    pub(super) fn spans_of(&self, axis: usize, own: Range<usize>) -> Vec<Range<isize>> {
        let first = |stage: &Stage| match stage.is_last() {
            true => own.start as isize..own.end.min(stage.extents()[axis]) as isize,
            false => 0..0,
        };
        let mut spans = Vec::from_iter(self.stages.iter().map(first));
        for reader in (0..self.stages.len()).rev() {
            for (field, read) in self.reads(reader, axis, spans[reader].clone()) {
                let span = &mut spans[self.fields[field].0];
                *span = hull(span.clone(), read);
            }
        }
        spans
    }

    /// The fields that a stage reads for this `span` of `axis`, each with the positions, and perhaps several times.
    fn reads(
        &self,
        stage: usize,
        axis: usize,
        span: Range<isize>,
    ) -> impl Iterator<Item = (usize, Range<isize>)> {
        let stage = &self.stages[stage];
        let pieces = move || {
            stage
                .taps()
                .flat_map(move |(tap, field)| tap.pieces[axis].iter().map(move |piece| (piece, field)))
        };
        laps(&span, stage.extents()[axis]).flat_map(move |(lap, part)| {
            pieces().filter_map(move |(&TapPiece { ref coordinates, start, step }, field)| {
                let (low, end) =
                    (part.start.max(coordinates.start) as isize, part.end.min(coordinates.end) as isize);
                let start = start + lap * self.stages[self.fields[field].0].extents()[axis] as isize;
                let [a, b] = [low, end - 1].map(|at| start + step * at);
                (low < end).then_some((field, a.min(b)..a.max(b) + 1))
            })
        })
    }

    /// For the tiles of this `number` along the first axis.
    pub fn sweep(&self, number: usize) -> Sweep {
        let (mut left, mut sweep) =
            (self.spans(0, number), Sweep { planes: Vec::new(), kept: vec![1; self.fields.len()] });
        for plane in number * self.tile[0]..(number + 1) * self.tile[0] {
            for stage in (0..self.stages.len()).filter(|&stage| self.stages[stage].is_last()) {
                self.advance(stage, plane as isize + 1, &mut left, &mut sweep);
            }
        }
        sweep
    }

    /// Adds those planes before `end` that are `left` of a stage, each after all that it reads.
    fn advance(&self, stage: usize, end: isize, left: &mut [Range<isize>], sweep: &mut Sweep) {
        for plane in left[stage].start..left[stage].end.min(end) {
            let reads = || self.reads(stage, 0, plane..plane + 1);
            reads().for_each(|(field, read)| self.advance(self.fields[field].0, read.end, left, sweep));
            for (field, read) in reads() {
                sweep.kept[field] =
                    sweep.kept[field].max(left[self.fields[field].0].start.abs_diff(read.start));
            }
            sweep.planes.push((stage, plane));
            left[stage].start += 1;
        }
    }

    /// Unless it is swept: for each field, which of a tile's working arrays it is in, and then how many those are.
    pub fn places(&self) -> (Vec<usize>, usize) {
        let mut last_reader = vec![0; self.fields.len()];
        for (reader, stage) in self.stages.iter().enumerate() {
            stage.taps().for_each(|(_, field)| last_reader[field] = reader);
        }
        let mut used_until: Vec<usize> = Vec::new();
        let place = |(&(writer, _), last): (&(usize, Storage), usize)| {
            let place = used_until.iter().position(|&until| until < writer).unwrap_or(used_until.len());
            used_until.resize(used_until.len().max(place + 1), 0);
            used_until[place] = last.max(writer);
            place
        };
        (self.fields.iter().zip(last_reader).map(place).collect(), used_until.len())
    }

    /// The size of an element of the working arrays.
    pub fn element_size(&self) -> usize {
        self.fields.iter().map(|(_, storage)| storage.size()).max().unwrap_or(1)
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = Vec::from_iter((0..self.tile.len()).map(|axis| self.extent(axis)));
        let instructions: usize = self.stages.iter().map(|stage| stage.stencil.program.body.len()).sum();
        write!(
            f,
            "chain of {} maps {extents:?} in tiles of {:?}, {instructions} instructions",
            self.stages.len(),
            self.tile
        )
    }
}
