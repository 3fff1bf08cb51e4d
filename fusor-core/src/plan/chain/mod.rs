//! Joining consecutive stencils into [chains](Chain).
//!
//! Thirty steps of a heat equation are thirty kernels, which each read and write the whole grid. They might become two
//! chains of fifteen, which each do so once. A step that the program still holds is stored as well.
//!
//! The kernels are already in order. A *run* of them that could be stages is cut into chains from its start, each as long
//! as saves most for each kernel.

mod link;
mod streams;
mod tiles;

use std::ops::Range;

use self::link::Link;
use super::builder::position_or_push;
use super::joining::{Candidate, Joined, SlotUse};
use super::order::Footing;
use super::{Action, Place};
use crate::ir::{Chain, Shape, Stage, StageBuffer, Storage, Target, Task, TileOrder, Tiles};

/// Longer chains would save little more, and take long to plan. On a GPU they would not fit.
const MOST_STAGES: usize = 32;
const MOST_STREAMED: usize = 16;
/// A chain must be expected to take at most this share of its kernels' time.
const WORTHWHILE: f64 = 0.9;
/// A launch whose results are this many times smaller than a grid may move before the chain that it is in the middle of.
const SMALL_SHARE: usize = 16;

/// What a chain does besides its stages' reading and writing of fields.
struct Work {
    /// By stage, for one element.
    costs: Vec<f64>,
    read_bytes: usize,
    written_bytes: usize,
    /// The bytes of each cell that several stages read from memory, and that the cache should hold too.
    reread_size: usize,
}

struct Joiner<'a> {
    slots: &'a [SlotUse],
    target: &'a Target,
    tiles: Tiles,
    /// The kernels of the run, each after its number among all launches.
    run: Vec<(usize, Link)>,
    joined: Vec<Joined>,
}

pub(super) fn chains(
    launches: &[Candidate],
    slots: &[SlotUse],
    tiles: Tiles,
    target: &Target,
) -> Vec<Joined> {
    let mut joiner = Joiner { slots, target, tiles, run: Vec::new(), joined: Vec::new() };
    // By slot: its extents, if the run has written it.
    let mut written: Vec<Option<&[usize]>> = vec![None; slots.len()];
    for (number, &Candidate { footing, rows, has_base, .. }) in launches.iter().enumerate() {
        let bytes = |list: &[usize]| list.iter().map(|&slot| slots[slot].bytes).sum::<usize>();
        let link = rows
            .filter(|_| !has_base && bytes(&footing.writes) + bytes(&footing.reads) > target.cached_bytes)
            .and_then(|(lowered, extents)| {
                let input = |slot: usize, storage: Storage| match (&slots[slot].array, tiles) {
                    (Some((shape, own)), Tiles::InRegisters(_))
                        if *own == storage && are_alike(shape, extents) =>
                    {
                        Some(&shape[..])
                    }
                    _ => None,
                };
                let link =
                    Link::new(lowered, extents, |slot, storage| written[slot].or(input(slot, storage)))?;
                let is_whole = |buffer: usize| {
                    extents.iter().product::<usize>() * lowered.program.buffers[buffer].storage.size()
                        == slots[link.slots[buffer]].bytes
                };
                let are_whole = link.buffers(true).all(is_whole);
                are_whole.then_some((link, extents))
            });
        if let Some((_, last)) = joiner.run.last() {
            let is_small = bytes(&footing.writes) * SMALL_SHARE
                <= last.extents().iter().product::<usize>() * size_of::<f32>();
            if is_small && !has_base && footing.reads.iter().all(|&slot| written[slot].is_none()) {
                continue;
            }
            let follows = |link: &Link| {
                are_alike(link.extents(), last.extents())
                    && link.opaque.iter().all(|&slot| written[slot].is_none())
            };
            if !link.as_ref().is_some_and(|(link, _)| follows(link)) {
                joiner.run.iter().flat_map(|(_, link)| &link.slots).for_each(|&slot| written[slot] = None);
                joiner.end_run();
            }
        }
        if let Some((link, extents)) = link {
            footing.writes.iter().for_each(|&slot| written[slot] = Some(extents));
            joiner.run.push((number, link));
        }
    }
    joiner.end_run();
    joiner.joined
}

/// Whether two grids differ only by borders.
fn are_alike(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| a.abs_diff(b) <= a.min(b))
}

impl Joiner<'_> {
    fn end_run(&mut self) {
        let mut start = 0;
        while start + 1 < self.run.len() {
            let is_streamed = matches!(self.tiles, Tiles::InRegisters(_));
            let ends =
                start + 2..=self.run.len().min(start + if is_streamed { MOST_STREAMED } else { MOST_STAGES });
            let mut options = Vec::from_iter(ends.filter_map(|end| self.join(start..end)));
            // A short rest would be left to run by itself, or in a poor chain.
            let rest = self.run.len() - start;
            let worth = |(saving, own): &(f64, Joined)| {
                saving
                    * (rest / own.launches.len()) as f64
                    * (1.0 + (rest % own.launches.len()) as f64 / rest as f64 / 2.0)
            };
            options.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
            let best = options
                .into_iter()
                .find(|(_, own)| matches!(&own.action.work, Task::Chain(chain) if is_streamed || tiles::are_even(chain)));
            start += best.as_ref().map_or(1, |(_, own)| own.launches.len());
            self.joined.extend(best.map(|(_, own)| own));
        }
        self.run.clear();
    }

    /// Adds a stage that loads each input that can be a field, and says how many those are. Threads then load each
    /// cell once, a turn before they need it.
    fn load_inputs(&self, members: &[(usize, Link)], draft: &mut ChainDraft) -> usize {
        let links = || members.iter().map(|own| &own.1);
        let is_written =
            |slot: usize| links().any(|link| link.buffers(true).any(|own| link.slots[own] == slot));
        let mut slots = Vec::from_iter(
            links().flat_map(|link| link.stencil.taps.iter().map(|tap| link.slots[tap.buffer])),
        );
        slots.sort_unstable();
        slots.dedup();
        for slot in slots.into_iter().filter(|_| matches!(self.tiles, Tiles::InRegisters(_))) {
            if let Some((shape, storage)) = &self.slots[slot].array
                && !is_written(slot)
                && links().all(|link| link.reads_near(slot))
            {
                draft.add(&Link::copy(shape, &[*storage]), |_| slot, true);
            }
        }
        draft.fields.len()
    }

    /// These kernels of the run as a chain, and what that saves, if it is enough.
    fn join(&self, part: Range<usize>) -> Option<(f64, Joined)> {
        let (members, mut draft) = (&self.run[part], ChainDraft::default());
        let (end, mut fields) = (members[members.len() - 1].0 + 1, Vec::new());
        let mut apart = 0.0;
        let loaded = self.load_inputs(members, &mut draft);
        for (at, (_, link)) in members.iter().enumerate() {
            let is_read = |buffer: usize| {
                members[at + 1..].iter().any(|(_, later)| later.slots.contains(&link.slots[buffer]))
            };
            let is_inner = link.buffers(true).any(is_read);
            let (results, temporaries): (Vec<_>, Vec<_>) = link
                .buffers(true)
                .partition(|&buffer| !is_inner || self.slots[link.slots[buffer]].until > end);
            draft.add(link, |buffer| link.slots[buffer], is_inner);
            if is_inner && !results.is_empty() {
                let storage = |&buffer: &usize| link.stencil.program.buffers[buffer].storage;
                let copy = Link::copy(link.extents(), &Vec::from_iter(results.iter().map(storage)));
                draft.add(&copy, |buffer| link.slots[results[copy.slots[buffer] % results.len()]], false);
            }
            fields.extend(temporaries.into_iter().map(|buffer| link.slots[buffer]));
            // By itself, a kernel computes while it waits for memory.
            let moved = link.stencil.program.bytes_moved(&link.stencil.geometry) as f64;
            apart += (link.cost * link.extents().iter().product::<usize>() as f64)
                .max(moved * self.target.byte_cost as f64);
        }
        let ChainDraft { stages, fields: stored, costs, bound, scalars, drifts } = draft;
        (stored.len() > loaded).then_some(())?;
        let grid: usize = members[0].1.extents().iter().product();
        let bytes = |are_written: bool| {
            bound.iter().filter(|own| own.is_written == are_written).map(|own| own.bytes).sum::<usize>()
        };
        let reread_size =
            bound.iter().filter(|own| own.readers > 1).map(|own| (own.bytes + grid / 2) / grid).sum();
        let work = Work { costs, read_bytes: bytes(false), written_bytes: bytes(true), reread_size };
        let stages = stages.into_iter().map(|(mut stage, own)| {
            stage.scalars.extend(own.into_iter().map(|drift| scalars.len() + drift));
            stage
        });
        let tile = Shape::from(members[0].1.extents());
        let mut chain = Chain {
            stages: stages.collect(),
            fields: stored.iter().map(|own| own.1).collect(),
            tile,
            order: TileOrder::ByStages,
        };
        let cost = match self.tiles {
            Tiles::InCaches(caches) => tiles::choose(&mut chain, &work, caches, self.target)?,
            Tiles::InRegisters(device) => {
                let arguments = size_of::<u64>() * (scalars.len() + drifts.len());
                (bound.len() <= self.target.max_buffers && arguments <= self.target.max_argument_bytes)
                    .then_some(())?;
                apart += (members.len() - 1) as f64 * self.target.launch_cost as f64;
                streams::choose(&mut chain, &work, device, self.target)?
            }
        };
        (cost <= WORTHWHILE * apart).then_some(())?;

        let slots = |are_written: bool| {
            bound.iter().filter(|own| own.is_written == are_written).map(|own| own.slot).collect()
        };
        let footing = Footing { reads: slots(false), writes: slots(true), ..Footing::default() };
        let buffers = bound.iter().map(|own| Place { slot: own.slot, offset: 0 }).collect();
        let action = Action {
            drifts,
            ..Action::new(Task::Chain(chain), buffers, scalars, work.read_bytes + work.written_bytes)
        };
        Some((
            apart - cost,
            Joined { launches: members.iter().map(|own| own.0).collect(), action, footing, fields },
        ))
    }
}

/// A chain so far, with what its launch binds.
#[derive(Default)]
struct ChainDraft {
    /// Each with its entries of `drifts`.
    stages: Vec<(Stage, Vec<usize>)>,
    /// Each after its slot.
    fields: Vec<(usize, (usize, Storage))>,
    costs: Vec<f64>,
    bound: Vec<Bound>,
    scalars: Vec<super::ScalarArgument>,
    drifts: Vec<super::Drift>,
}

struct Bound {
    slot: usize,
    /// The most that one stage reads or writes.
    bytes: usize,
    is_written: bool,
    readers: usize,
}

impl ChainDraft {
    /// If the stage `is_inner`, what it writes are fields.
    fn add(&mut self, link: &Link, slot_of: impl Fn(usize) -> usize, is_inner: bool) {
        let (program, geometry) = (&link.stencil.program, &link.stencil.geometry);
        let mut buffers = Vec::new();
        for (buffer, own) in program.buffers.iter().enumerate() {
            let slot = slot_of(buffer);
            self.fields.extend((own.written && is_inner).then_some((slot, (self.stages.len(), own.storage))));
            if let Some(field) =
                self.fields.iter().position(|field| field.0 == slot).filter(|_| is_inner || !own.written)
            {
                buffers.push(StageBuffer::Field(field));
                continue;
            }
            let entry = self.bound.iter().position(|bound| bound.slot == slot).unwrap_or(self.bound.len());
            self.bound.extend((entry == self.bound.len()).then_some(Bound {
                slot,
                bytes: 0,
                is_written: own.written,
                readers: 0,
            }));
            let (bound, elements) =
                (&mut self.bound[entry], geometry.spans[buffer].min(link.extents().iter().product()));
            (bound.bytes, bound.readers) =
                (bound.bytes.max(elements * own.storage.size()), bound.readers + 1);
            buffers.push(StageBuffer::Bound(entry));
        }
        let scalars = link.scalars.iter().map(|&own| position_or_push(&mut self.scalars, own)).collect();
        let drifts = link.drifts.iter().map(|own| position_or_push(&mut self.drifts, own.clone())).collect();
        self.stages.push((Stage { stencil: link.stencil.clone(), buffers, scalars }, drifts));
        self.costs.push(link.cost);
    }
}
