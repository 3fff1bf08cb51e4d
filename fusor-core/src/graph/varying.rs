//! Cutting round the few operations whose sizes keep changing.
//!
//! A language model's cache grows by a token, so its attention has new extents each time, and the rest of each layer has not. Cut
//! apart, the rest keeps its plans. Attention is planned for a [class](SizeClass) of lengths, or else for each, and all the layers share that.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::claim::Claim;
use super::tape::{Kind, Recorded, with_tape};
use crate::Result;
use crate::plan::{LONGEST_PIECE, Parameters, Purpose, SizeClass, Starts};
use crate::runtime::{Executable, PlanKey};

/// A pattern varies once it has had this many new sizes in a row that each exceed the last. Cuts can change a sum's last bits, so
/// neither chance nor running a program again should get that far.
const GROWTHS: u8 = 12;
/// It has settled after this many operations with no new size.
const QUIET: u64 = 1 << 15;
/// A stretch that has needed a new plan so often in a row is cut round only if steady work follows it.
const MOST_MISSES: u8 = 16;
const REMEMBERED: usize = 4;
const MOST_PATTERNS: usize = 1 << 12;
/// Fewer steady operations than this are not worth a piece of their own.
const SHORTEST_STEADY: usize = 32;
const LONGEST_VARYING: usize = 128;
/// Storing a larger temporary may cost more than planning.
const LARGEST_CROSSING: u64 = 4 << 20;

/// The sizes that an operation has had, when it came after the same few others.
#[derive(Default)]
struct Pattern {
    /// The latest, newest first.
    sizes: [u64; REMEMBERED],
    last_new: u64,
    growths: u8,
    changed_at: u64,
}

#[derive(Default)]
pub(super) struct SizeWatch {
    patterns: FxHashMap<u64, Pattern>,
    /// A byte for each of the last operations.
    recent: u64,
    clock: u64,
    last_class: Option<Arc<ClassOfWalk>>,
    /// Each is known by its first operations.
    stretches: FxHashMap<u64, Stretch>,
    last_stretch: u64,
}

/// How well size classes have served a run of varying operations.
#[derive(Default)]
struct Stretch {
    /// Digests of its latest, newest first.
    classes: [u64; REMEMBERED],
    /// How often in a row it has had none of those, and when last.
    misses: u8,
    missed_at: u64,
}

/// What was found for a walk, which each layer of a model repeats.
struct ClassOfWalk {
    key: Box<[u64]>,
    starts: Box<[isize]>,
    class: Option<(SizeClass, PlanKey)>,
    digest: Option<u64>,
}

/// The executable of a varying piece's size class, if it has one. The walk then gets the literals that this needs.
pub(super) fn executable_of_class(walk: &mut Claim, room: usize) -> Option<Result<Arc<Executable>>> {
    let last = with_tape(|tape| tape.sizes.last_class.take()).flatten();
    let found =
        last.filter(|last| *last.key == *walk.key() && *last.starts == walk.starts).unwrap_or_else(|| {
            let request = walk.request(walk.device, Purpose::Cut, room, &Starts::exactly(&walk.starts));
            let class = SizeClass::of(&walk.function(), &request, walk.literals.len()).map(|class| {
                // No walk's key starts so, nor a loop's.
                let mut key = PlanKey(vec![u64::MAX - 1]);
                class.key().hash(&mut key);
                (class, key)
            });
            let digest = class.as_ref().map(|(_, key)| FxBuildHasher.hash_one(&key.0));
            Arc::new(ClassOfWalk { key: walk.key().into(), starts: walk.starts[..].into(), class, digest })
        });
    with_tape(|tape| tape.sizes.note_class(found.clone()));
    let (class, key) = found.class.as_ref()?;
    walk.literals.extend(&class.literals);
    Some(walk.device.executable(&key.0, &[], &mut Parameters::new(), &|_, target| class.plan(target)))
}

impl SizeWatch {
    fn note_class(&mut self, found: Arc<ClassOfWalk>) {
        let stretch = self.stretches.entry(self.last_stretch).or_default();
        if found.digest.is_some_and(|digest| stretch.classes.contains(&digest)) {
            stretch.misses = 0;
        } else {
            stretch.classes.rotate_right(1);
            stretch.classes[0] = found.digest.unwrap_or(0);
            (stretch.misses, stretch.missed_at) = (stretch.misses.saturating_add(1), self.clock);
        }
        self.last_class = Some(found);
    }

    fn varies(&mut self, own: &Recorded) -> bool {
        if self.patterns.len() >= MOST_PATTERNS {
            self.patterns.clear();
            self.stretches.clear();
        }
        (self.recent, self.clock) = (self.recent << 8 | u64::from(own.op_hash), self.clock + 1);
        let pattern = self.patterns.entry(self.recent).or_default();
        if self.clock - pattern.changed_at > QUIET {
            *pattern = Pattern::default();
        }
        let known = pattern.sizes.iter().position(|&size| size == own.bytes);
        pattern.sizes[..=known.unwrap_or(REMEMBERED - 1)].rotate_right(1);
        pattern.sizes[0] = own.bytes;
        if known.is_none() {
            if pattern.growths < GROWTHS {
                pattern.growths = if own.bytes > pattern.last_new { pattern.growths + 1 } else { 1 };
            }
            (pattern.last_new, pattern.changed_at) = (own.bytes, self.clock);
        }
        pattern.growths >= GROWTHS
    }

    /// The length of the first piece of `tape`, if that ends where a short stretch of varying sizes starts or ends; and whether it is that stretch.
    /// If the tape `is_complete`, a read comes next.
    pub fn piece(&mut self, tape: &mut VecDeque<Recorded>, is_complete: bool) -> Option<(usize, bool)> {
        let unseen = tape.iter().rev().take_while(|own| own.varies.is_none()).count();
        for own in tape.range_mut(tape.len() - unseen..) {
            own.varies = Some(own.kind != Kind::Slice && self.varies(own) && own.kind != Kind::Update);
        }
        let varies = |own: &Recorded| own.varies == Some(true) && own.node.references() > 0;
        let first = tape.iter().take(LONGEST_PIECE).position(varies)?;
        self.last_stretch = tape.range(first..).take(8).fold(0, |all, own| all << 8 | u64::from(own.op_hash));
        let is_served = |own: &Stretch| own.misses < MOST_MISSES || self.clock > own.missed_at + QUIET;
        let hopes_for_class = self.stretches.get(&self.last_stretch).is_none_or(is_served);
        // What reads a varying size has one in its key too.
        let (mut end, mut next) = (first + 1, first);
        // A later write, as to the next layer's cache, needs this stretch's result.
        let ends_stretch = |own: &Recorded| hopes_for_class && own.kind == Kind::Update;
        while let Some(own) =
            tape.get(next).filter(|own| next < end || (next < end + SHORTEST_STEADY && !ends_stretch(own)))
        {
            if varies(own) {
                // Its last reader may have been tidied away.
                end = end.max(next + usize::from(own.last_reader) + 1).min(tape.len());
            }
            next += 1;
        }
        let piece = if first > 0 { first } else { end };
        let is_large_temporary = |(position, own): (usize, &Recorded)| {
            own.bytes > LARGEST_CROSSING
                && own.kind == Kind::Computed
                && position + usize::from(own.last_reader) >= piece
                && own.node.references() <= own.readers.into()
        };
        // The write may have gone with the last piece.
        let is_of_cache = matches!(tape[first].kind, Kind::View(back)
            if first.checked_sub(back.into()).is_none_or(|viewed| tape[viewed].kind == Kind::Update));
        let has_ended =
            end + SHORTEST_STEADY <= tape.len() || (is_complete && is_of_cache && hopes_for_class);
        let is_isolated = end - first <= LONGEST_VARYING && has_ended;
        (is_isolated && !tape.iter().take(piece).enumerate().any(is_large_temporary))
            .then_some((piece, first == 0))
    }
}
