//! A [chain](Chain) whose fields stay in a GPU's registers.
//!
//! A workgroup of 128 threads takes a strip of 512 columns, and goes down it one row in each *turn*. Each thread keeps the last few
//! rows of its four columns, for every field. A stage runs ahead of those that read it by its *lead*, so in one turn the
//! first step of a five-point stencil computes row 13, the second row 12, and so on. Between turns, neighbouring threads
//! pass each other their outer columns. What reaches the strip's sides is wrong, so strips overlap by their *borders*.
//!
//! In three dimensions a row is a plane. In one, it is the next piece of the array.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::{Chain, Shape, Stage, Tap, hull, laps};

/// The farthest that a tap may read from its own position.
const LONGEST_SHIFT: usize = 8;

/// How the threads of a workgroup share a chain's tiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// The axis that it moves along.
    pub axis: usize,
    /// How many tiles it goes through.
    pub tiles: usize,
    /// The threads along each axis. Their product is a power of two.
    pub threads: Shape,
    /// The cells that each has along each axis.
    pub cells: Shape,
    /// How many workgroups should fit the registers of one compute unit.
    pub resident: usize,
}

/// A position along each axis, from a thread's first cell.
pub type Offsets = SmallVec<[isize; 4]>;

/// Along one axis: from each of these unrolled positions on, how far away a tap reads. The first holds before its position too.
pub type Shifts = SmallVec<[(isize, isize); 3]>;

/// A [`Tap`] as distances.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ShiftedTap {
    pub line: usize,
    pub field: usize,
    /// By axis. None is empty.
    pub shifts: Vec<Shifts>,
}

/// When each stage of a stream runs, and what each thread keeps.
pub struct Pipeline {
    /// By stage, how many tiles it is ahead of the last result.
    pub leads: Vec<isize>,
    /// The turns before that result reaches the workgroup's first tile.
    pub warm_up: usize,
    /// By field and cell, the *ages* that a thread holds: 0 is this turn's value, and 1 the one before.
    pub windows: Vec<BTreeMap<Offsets, RangeInclusive<usize>>>,
}

impl Tap {
    /// Its distances along `axis` at the unrolled positions `span` of a stage of `len` cells, which reads a field of `field_len`.
    /// `None` if one is far.
    fn shifts(&self, axis: usize, span: &Range<isize>, len: usize, field_len: usize) -> Option<Shifts> {
        let mut shifts = Shifts::new();
        for (lap, part) in laps(span, len) {
            for piece in &self.pieces[axis] {
                let shown = part.start.max(piece.coordinates.start)..part.end.min(piece.coordinates.end);
                for at in shown.take(if piece.step == 1 { 1 } else { usize::MAX }).map(|at| at as isize) {
                    let position = at + lap * len as isize;
                    let shift = piece.start + piece.step * at + lap * field_len as isize - position;
                    (shift.unsigned_abs() <= LONGEST_SHIFT).then_some(())?;
                    shifts.extend(
                        shifts.last().is_none_or(|last| last.1 != shift).then_some((position, shift)),
                    );
                }
            }
        }
        Some(shifts)
    }

    /// Whether a stage of these `extents` reads only near its own position.
    pub fn is_near(&self, extents: &[usize]) -> bool {
        extents
            .iter()
            .enumerate()
            .all(|(axis, &len)| self.shifts(axis, &(0..len as isize), len, len).is_some())
    }
}

impl ShiftedTap {
    /// Each distance at which it may read.
    pub fn choices(&self) -> Vec<Offsets> {
        self.shifts.iter().fold(vec![Offsets::new()], |choices, shifts| {
            let longer =
                |start: Offsets| shifts.iter().map(move |own| [&start[..], &[own.1]].concat().into());
            choices.into_iter().flat_map(longer).collect()
        })
    }

    /// The positions along `axis` that it reads from these.
    fn reach(&self, axis: usize, from: &Range<isize>) -> Range<isize> {
        self.shifts[axis].iter().fold(0..0, |all, (_, shift)| hull(all, from.start + shift..from.end + shift))
    }
}

impl Chain {
    /// By stage, those of its taps that ever show. `None` if one reads far away, or a grid is gone round twice.
    pub fn shifted_taps(&self) -> Option<Vec<Vec<ShiftedTap>>> {
        let spans =
            Vec::from_iter((0..self.tile.len()).map(|axis| self.spans_of(axis, 0..self.extent(axis))));
        let of_stage = |(number, stage): (usize, &Stage)| {
            let of_tap = |(tap, field): (&Tap, usize)| {
                let along = |(axis, &len): (usize, &usize)| {
                    tap.shifts(
                        axis,
                        &spans[axis][number],
                        len,
                        self.stages[self.fields[field].0].extents()[axis],
                    )
                };
                let shifts = stage.extents().iter().enumerate().map(along).collect::<Option<_>>()?;
                Some(ShiftedTap { line: tap.line, field, shifts })
            };
            let is_within = |(spans, &len): (&Vec<Range<isize>>, &usize)| {
                -(len as isize) <= spans[number].start && spans[number].end <= 2 * len as isize
            };
            spans.iter().zip(stage.extents()).all(is_within).then_some(())?;
            let mut taps = stage.taps().map(of_tap).collect::<Option<Vec<_>>>()?;
            taps.retain(|tap| tap.shifts.iter().all(|shifts| !shifts.is_empty()));
            Some(taps)
        };
        self.stages.iter().enumerate().map(of_stage).collect()
    }

    /// By stage, the positions along `axis` that it computes for the results at position 0. An unread stage has none.
    pub fn reaches(&self, taps: &[Vec<ShiftedTap>], axis: usize) -> Vec<Range<isize>> {
        let mut reaches = Vec::from_iter(self.stages.iter().map(|stage| 0..isize::from(stage.is_last())));
        for (reader, taps) in taps.iter().enumerate().rev() {
            for tap in taps {
                let (writer, read) = (self.fields[tap.field].0, tap.reach(axis, &reaches[reader]));
                reaches[writer] = hull(reaches[writer].clone(), read);
            }
        }
        reaches
    }
}

impl Stream {
    /// The cells of a workgroup along `axis`, borders included.
    pub fn width(&self, axis: usize) -> usize {
        self.threads[axis] * self.cells[axis]
    }

    /// Whether a step along `axis` leads to another turn, and not to another cell.
    pub fn is_aged(&self, axis: usize) -> bool {
        axis == self.axis && self.width(axis) == 1
    }

    /// How many cells come before the tile along `axis`, and the extent of that tile. Both keep a thread's cells aligned.
    pub fn border_and_tile(
        &self,
        chain: &Chain,
        taps: &[Vec<ShiftedTap>],
        axis: usize,
    ) -> Option<(usize, usize)> {
        let reach =
            if self.is_aged(axis) { 0..1 } else { chain.reaches(taps, axis).into_iter().fold(0..1, hull) };
        let unit = if axis + 1 == self.cells.len() { self.cells[axis] } else { 1 };
        let [before, after] = [-reach.start, reach.end - 1].map(|own| (own as usize).next_multiple_of(unit));
        Some((before, self.width(axis).checked_sub(before + after).filter(|&tile| tile > 0)?))
    }

    /// A thread's own cells, with the last axis changing fastest.
    pub fn own_cells(&self) -> Vec<Offsets> {
        self.cells.iter().fold(vec![Offsets::new()], |cells, &len| {
            let longer =
                |start: Offsets| (0..len as isize).map(move |at| [&start[..], &[at]].concat().into());
            cells.into_iter().flat_map(longer).collect()
        })
    }

    /// The tiles ahead, and the cell there, that are `shift` away from `cell`.
    pub fn moved(&self, cell: &[isize], shift: &[isize]) -> (isize, Offsets) {
        let within =
            (0..cell.len()).map(|axis| if self.is_aged(axis) { 0 } else { cell[axis] + shift[axis] });
        (if self.is_aged(self.axis) { shift[self.axis] } else { 0 }, within.collect())
    }

    /// How far on the thread is that has `cell`, and which of its own that is.
    pub fn owner(&self, cell: &[isize]) -> (isize, Offsets) {
        let cells = || cell.iter().zip(&self.cells).map(|(&at, &len)| (at, len as isize));
        let step = |distance, ((at, len), &threads): ((isize, isize), &usize)| {
            distance * threads as isize + at.div_euclid(len)
        };
        (cells().zip(&self.threads).fold(0, step), cells().map(|(at, len)| at.rem_euclid(len)).collect())
    }

    /// Whether `cell` is one of a thread's own.
    pub fn owns(&self, cell: &[isize]) -> bool {
        cell.iter().zip(&self.cells).all(|(&at, &len)| (0..len as isize).contains(&at))
    }
}

impl Pipeline {
    /// `taps` are the chain's [shifted](Chain::shifted_taps) ones.
    pub fn new(chain: &Chain, taps: &[Vec<ShiftedTap>], stream: &Stream) -> Self {
        let cells = stream.own_cells();
        let of_tap = |tap: &ShiftedTap| {
            let (field, choices, cells) = (tap.field, tap.choices(), &cells);
            choices
                .into_iter()
                .flat_map(move |shift| cells.iter().map(move |cell| (field, stream.moved(cell, &shift))))
        };
        let reads = Vec::from_iter(taps.iter().map(|taps| Vec::from_iter(taps.iter().flat_map(of_tap))));
        // A neighbour's cell arrives after the turn. A load from memory gets a turn to arrive in.
        let gaps = |reader: usize| {
            reads[reader].iter().map(|(field, (ahead, cell))| {
                let writer = chain.fields[*field].0;
                (writer, ahead + isize::from(taps[writer].is_empty() || !stream.owns(cell)))
            })
        };
        let mut leads = vec![None; taps.len()];
        for reader in (0..taps.len()).rev() {
            let own = *leads[reader].get_or_insert(0);
            gaps(reader).for_each(|(writer, gap)| leads[writer] = leads[writer].max(Some(own + gap)));
        }
        let mut leads = Vec::from_iter(leads.into_iter().flatten());
        // A result of an early stage is stored at once, so that nothing is kept for it.
        let results = || (0..taps.len()).filter(|&stage| chain.stages[stage].is_last());
        for stage in results() {
            leads[stage] = gaps(stage).map(|(writer, gap)| leads[writer] - gap).min().unwrap_or(0);
        }
        let last = results().map(|stage| leads[stage]).min().unwrap_or(0);
        leads.iter_mut().for_each(|lead| *lead -= last);

        let mut windows = vec![BTreeMap::<Offsets, RangeInclusive<usize>>::new(); chain.fields.len()];
        for (reads, lead) in reads.iter().zip(&leads) {
            for (field, (ahead, cell)) in reads {
                let age = (leads[chain.fields[*field].0] - lead - ahead) as usize;
                let ages = windows[*field].entry(cell.clone()).or_insert(age..=age);
                *ages = age.min(*ages.start())..=age.max(*ages.end());
            }
        }
        for window in &mut windows {
            for (cell, ages) in window.clone() {
                let oldest = if stream.owns(&cell) { *ages.end() } else { ages.start() - 1 };
                let own = window.entry(stream.owner(&cell).1).or_insert(0..=0);
                *own = 0..=oldest.max(*own.end());
            }
        }
        let firsts = chain.reaches(taps, stream.axis).into_iter().map(|reach| reach.start);
        let early = firsts
            .zip(&leads)
            .map(|(first, lead)| lead - if stream.is_aged(stream.axis) { first } else { 0 });
        Self { warm_up: early.max().unwrap_or(0) as usize, leads, windows }
    }

    /// What each thread passes on after a turn: a field, one of its own cells, and the age.
    pub fn passed(&self, stream: &Stream) -> Vec<(usize, Offsets, usize)> {
        let mut passed = Vec::new();
        for (field, window) in self.windows.iter().enumerate() {
            let others = window.iter().filter(|(cell, _)| !stream.owns(cell));
            passed.extend(others.map(|(cell, ages)| (field, stream.owner(cell).1, ages.start() - 1)));
        }
        passed.sort();
        passed.dedup();
        passed
    }
}
