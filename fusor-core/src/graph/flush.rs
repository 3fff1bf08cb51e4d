//! Evaluating older work unasked, so that loops need no `eval`.
//!
//! In `for _ in 0..1000 { u = step(&u) }`, pending work keeps growing. When the thread's [tape](super::tape)
//! is full, the older part is evaluated: a [cut](super::cut). By then the names in those steps have gone out
//! of scope, so only what later work really reads is stored, with results that nothing has read yet, such
//! as a log's. Each operation is looked at a fixed number of times.

use super::claim::Claim;
use super::cut::Outline;
use super::evaluate::{evaluate_by, evaluate_for};
use super::node::Node;
use super::tape::{Kind, Recorded, Tape, with_tape};
use super::walk::Found;
use crate::Result;
use crate::plan::{LONGEST_PIECE, Purpose};

/// The operations after a piece show what it must store.
const LOOKAHEAD: usize = 128;
pub(super) const FULL_TAPE: usize = LONGEST_PIECE + LOOKAHEAD;
/// A value with this many views is a stencil's input, which is stored whether or not a cut is there.
const STENCIL_VIEWS: u16 = 3;

fn outline(tape: &Tape) -> Outline {
    let len = tape.recorded.len();
    let (mut ends, mut changes) = (vec![0; len], vec![0_u64; len + 2]);
    for (position, own) in tape.recorded.iter().enumerate().rev() {
        let references = own.node.references();
        let last =
            if references > own.readers.into() { len } else { position + usize::from(own.last_reader) };
        let end = last.max(ends[position]).min(len);
        let bytes = match own.kind {
            _ if references == 0 => continue,
            Kind::Slice => continue,
            Kind::View(back) => {
                // A view needs what it views.
                if let Some(viewed) = position.checked_sub(back.into()) {
                    ends[viewed] = ends[viewed].max(end);
                }
                own.bytes / 8 + 1
            }
            Kind::Computed | Kind::Update if own.views >= STENCIL_VIEWS => own.bytes / 2,
            Kind::Computed | Kind::Update | Kind::Result { .. } => own.bytes,
        };
        changes[position + 1] = changes[position + 1].wrapping_add(bytes);
        changes[end + 1] = changes[end + 1].wrapping_sub(bytes);
    }
    let mut total = 0_u64;
    changes.iter_mut().for_each(|change| {
        total = total.wrapping_add(*change);
        *change = total;
    });
    let mut costs = vec![0; len + 1];
    tape.recorded.iter().enumerate().for_each(|(at, own)| costs[at + 1] = costs[at] + usize::from(own.cost));
    // A view that is gone has no part in any plan, so its size must not hide that a loop repeats.
    let hash = |own: &Recorded| {
        if matches!(own.kind, Kind::View(_)) && own.node.references() == 0 { 0 } else { own.hash }
    };
    Outline { hashes: tape.recorded.iter().map(hash).collect(), costs, crossing: changes }
}

/// The operations of a piece that must have values, by device.
#[derive(Default)]
struct Piece {
    roots: Vec<Vec<Node>>,
    /// Whether its sizes keep changing.
    is_varying: bool,
    /// If so, its writes to arrays that it then slices. They keep their sizes, and are evaluated first.
    updates: Vec<Vec<Node>>,
}

/// Takes the first `count` operations off the tape.
fn take_piece(tape: &mut Tape, (count, is_varying): (usize, bool)) -> Piece {
    let is_root = |position: usize, own: &Recorded| {
        own.kind != Kind::Slice && (own.readers == 0 || position + usize::from(own.last_reader) >= count)
    };
    if tape.stuck.take_if(|stuck| stuck.upgrade().is_none_or(|node| !node.is_pending())).is_some() {
        tape.skipped_cuts = (0, 0);
    }
    let is_skipped = tape.skipped_cuts.0 > 0;
    let devices = if is_skipped { Vec::new() } else { tape.devices(count) };
    let roots = devices.iter().map(|&device| tape.nodes(device, count, is_root)).collect();
    let updates = devices.iter().filter(|_| is_varying);
    let updates = updates.map(|&device| tape.nodes(device, count, |_, own| own.is_viewed_update())).collect();
    tape.skipped_cuts.0 -= u32::from(is_skipped);
    tape.forget(count);
    (tape.hops, tape.is_looping) = (0, true);
    Piece { roots, is_varying, updates }
}

fn evaluate_piece(Piece { roots, is_varying, updates }: Piece) {
    for updates in updates.into_iter().filter(|updates| !updates.is_empty()) {
        // What fails is tried again with the roots.
        let _ = evaluate_for(Purpose::Cut, updates[0].device(), &Vec::from_iter(&updates));
    }
    for roots in roots.iter().filter(|roots| !roots.is_empty()) {
        let has_failed =
            evaluate_by(roots[0].device(), &Vec::from_iter(roots), Purpose::Cut, is_varying).is_err();
        // The work stays pending, and the next read reports the failure. Each try walks all of it, so
        // the next waits until it has doubled.
        with_tape(|tape| {
            let skipped = if has_failed { tape.skipped_cuts.1.saturating_mul(2).max(1) } else { 0 };
            tape.skipped_cuts = (skipped, skipped);
            tape.stuck = roots.iter().rfind(|root| has_failed && root.is_pending()).map(Node::downgrade);
        });
    }
}

/// Evaluates the older part of a full tape.
pub(super) fn cut() {
    let take = |tape: &mut Tape| {
        if !tape.is_looping || !tape.recorded.iter().map(|own| &own.hash).eq(&tape.last_cut.0) {
            if let Some(piece) = tape.sizes.piece(&mut tape.recorded, false) {
                return take_piece(tape, piece);
            }
            tape.last_cut = (tape.recorded.iter().map(|own| own.hash).collect(), outline(tape).piece());
        }
        take_piece(tape, (tape.last_cut.1, false))
    };
    evaluate_piece(with_tape(take).unwrap_or_default());
}

/// A call is a few entries of the tape, but counts as all its instructions. If these `added` ones would make too
/// many, all that is pending is evaluated first.
pub(super) fn make_room_for_call(added: usize) {
    let take = |tape: &mut Tape| {
        let (mut pending, mut last_call) = (0, None);
        for (position, own) in tape.recorded.iter().enumerate() {
            if let Kind::Result { number, instructions } = own.kind
                && own.node.upgrade().is_some_and(|node| node.height() > 0)
                && last_call.replace(position.wrapping_sub(number.into()))
                    != Some(position.wrapping_sub(number.into()))
            {
                pending += usize::from(instructions);
            }
        }
        let roots = (pending > 0 && pending + added > LONGEST_PIECE)
            .then(|| take_piece(tape, (tape.recorded.len(), false)));
        tape.is_looping &= roots.is_none();
        roots
    };
    evaluate_piece(with_tape(take).flatten().unwrap_or_default());
}

/// After cuts have failed, more may be pending than one plan should take. This evaluates all but its end, a piece
/// at a time.
pub(super) fn clear_backlog(walk: Claim) -> Result<()> {
    let (mut last_readers, mut pieces) = (vec![0; walk.entries.len()], Vec::new());
    for (index, entry) in walk.entries.iter().enumerate() {
        walk.inputs(entry).for_each(|input| last_readers[input] = index);
    }
    for (number, (entries, last_readers)) in
        walk.entries.chunks(FULL_TAPE).zip(last_readers.chunks(FULL_TAPE)).enumerate()
    {
        let crossing = entries.iter().zip(last_readers).filter(|(entry, last)| {
            matches!(entry.found, Found::Pending | Found::Result(_)) && **last / FULL_TAPE > number
        });
        pieces.push(Vec::from_iter(crossing.map(|(entry, _)| Node::clone(&entry.node))));
    }
    let device = walk.device;
    drop(walk);
    pieces
        .into_iter()
        .try_for_each(|roots| evaluate_for(Purpose::Cut, device, &Vec::from_iter(&roots)).map(drop))
}

/// Before a read that ends a long loop, evaluates the whole pieces that are left, whose plan is known.
#[inline]
pub(super) fn catch_up() {
    let whole_piece = |tape: &mut Tape| {
        let is_long = tape.is_looping || tape.recorded.len() >= LOOKAHEAD;
        (is_long || tape.recorded.iter().any(Recorded::is_viewed_update)).then_some(())?;
        let periodic = |tape: &Tape| {
            let len = tape.is_looping.then(|| outline(tape).periodic_piece())??;
            (len < tape.recorded.len()).then_some((len, false))
        };
        let piece = tape.sizes.piece(&mut tape.recorded, true).or_else(|| periodic(tape))?;
        Some(take_piece(tape, piece))
    };
    while let Some(roots) = with_tape(whole_piece).flatten() {
        evaluate_piece(roots);
    }
}
