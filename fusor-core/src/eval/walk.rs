//! Claiming the pending graph under some roots, and writing it as the integers that find its plan.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::Purpose;
use crate::graph::{Body, Node, Stored};
use crate::ir::Placement;
use crate::runtime::{BINDING_ALIGNMENT, Buffer, Device};

/// A larger walk is not kept for the next to reuse.
const MAX_SPARE_ENTRIES: usize = 2048;

/// What a node was when the walk met it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    /// In this slot's buffer, with its first element at this offset and this many distinct ones.
    Stored {
        slot: usize,
        offset: usize,
        distinct: usize,
    },
    /// At this position of [`Walk::literals`].
    Literal(usize),
    Pending,
}

/// One node of a walk.
pub(crate) struct Entry {
    pub(crate) node: Node,
    pub(crate) found: Found,
    /// Its share of the walk's edges.
    inputs: Range<u32>,
    /// The first entry that the walk reached through this one.
    pub(crate) first_beneath: u32,
    /// The edges of the walk that lead to it.
    pub(crate) consumers: u32,
    pub(crate) is_root: bool,
    /// Whether a handle, or a node outside the walk, refers to it.
    pub(crate) is_held: bool,
    pub(crate) was_computed: bool,
}

/// A buffer that stored entries are in.
pub(crate) struct Slot {
    pub(crate) buffer: Arc<Buffer>,
    /// The bytes that they use, from an aligned start. Plans count from there, so that slices at
    /// different places of a buffer share one plan.
    pub(crate) start: usize,
    pub(crate) end: usize,
    holders: usize,
    /// Whether nothing refers to the buffer but entries that are not held.
    pub(crate) is_abandoned: bool,
}

impl Slot {
    /// Whether a result may take the buffer over, once the plan is done reading it.
    pub(crate) fn is_reusable(&self, device: Device) -> bool {
        self.is_abandoned && self.start == 0 && self.buffer.placement() == device.placement()
    }
}

/// Collects what it is given to hash, which makes an exact key of anything that is `Hash`.
struct Key(Vec<u64>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0.push(u64::from_ne_bytes(word));
        }
    }

    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("the key is the words themselves")
    }
}

/// A walk, whose pending nodes no other walk touches until this is dropped.
pub(crate) struct Claim {
    id: u64,
    /// `None` only while it is being dropped.
    walk: Option<Box<Walk>>,
}

impl Deref for Claim {
    type Target = Walk;

    fn deref(&self) -> &Walk {
        self.walk.as_ref().expect("a claim has its walk")
    }
}

impl DerefMut for Claim {
    fn deref_mut(&mut self) -> &mut Walk {
        self.walk.as_mut().expect("a claim has its walk")
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // First, so that the next walk does not take our references for a user's.
        self.clear();
        let evaluator = &self.device.state().evaluator;
        let mut claims = evaluator.claims.lock();
        claims.active.retain(|walk| *walk != self.id);
        claims.spare = self.walk.take().filter(|walk| walk.entries.capacity() <= MAX_SPARE_ENTRIES);
        drop(claims);
        evaluator.claim_released.notify_all();
    }
}

/// The graph under some roots, inputs first. Its lists serve again in the next walk, which spares a
/// small evaluation most of its allocations.
pub(crate) struct Walk {
    pub(crate) device: Device,
    pub(crate) entries: Vec<Entry>,
    pub(crate) slots: Vec<Slot>,
    /// The bytes of scalars and inline arrays. They are arguments, so the key leaves them out.
    pub(crate) literals: Vec<u8>,
    /// The inputs of each entry in turn.
    edges: Vec<u32>,
    key: Key,
    /// Nodes are numbered as they are met, so as to be locked once; entries, as they are left.
    entry_of_visit: Vec<u32>,
    /// What is left to do, the next last: a node to visit, or `None` to leave the last of `open`.
    agenda: Vec<Option<Node>>,
    open: Vec<Frame>,
    /// The entries of the inputs that the open nodes have so far.
    reached: Vec<u32>,
}

/// A node whose inputs are still being visited.
struct Frame {
    node: Node,
    visit: u32,
    inputs: u32,
    first_beneath: u32,
    was_computed: bool,
}

/// Another walk has claimed a node.
struct Taken;

impl Walk {
    /// Walks from those of `roots` that are pending. It claims all their pending nodes at once, or
    /// waits holding none.
    pub(crate) fn claim(device: Device, roots: &[&Node], purpose: Purpose) -> Claim {
        let evaluator = &device.state().evaluator;
        let mut claims = evaluator.claims.lock();
        let mut walk = claims.spare.take().unwrap_or_else(|| Box::new(Self::new(device)));
        loop {
            claims.last_walk += 1;
            let id = claims.last_walk;
            purpose.hash(&mut walk.key);
            let mut pending = roots.iter().filter(|root| root.is_pending());
            if pending.try_for_each(|root| walk.visit_all(root, id, &claims.active)).is_ok() {
                walk.find_holders();
                claims.active.push(id);
                return Claim { id, walk: Some(walk) };
            }
            walk.clear();
            evaluator.claim_released.wait(&mut claims);
        }
    }

    fn new(device: Device) -> Self {
        let (entries, slots, literals, edges, entry_of_visit, agenda, open, reached) = Default::default();
        let key = Key(Vec::new());
        Self { device, entries, slots, literals, edges, key, entry_of_visit, agenda, open, reached }
    }

    fn clear(&mut self) {
        let Self { device: _, entries, slots, literals, edges, key, entry_of_visit, agenda, open, reached } =
            self;
        entries.clear();
        slots.clear();
        literals.clear();
        key.0.clear();
        agenda.clear();
        open.clear();
        [edges, entry_of_visit, reached].into_iter().for_each(Vec::clear);
    }

    /// The earlier entries that an entry is computed from.
    pub(crate) fn inputs(&self, entry: &Entry) -> impl Iterator<Item = usize> + Clone {
        self.edges[entry.inputs.start as usize..entry.inputs.end as usize].iter().map(|&input| input as usize)
    }

    /// Equal keys have the same plan.
    pub(crate) fn key(&self) -> &[u64] {
        &self.key.0
    }

    fn visit_all(&mut self, root: &Node, walk: u64, others: &[u64]) -> Result<(), Taken> {
        self.agenda.push(Some(root.clone()));
        while let Some(next) = self.agenda.pop() {
            let Some(node) = next else {
                let frame = self.open.pop().expect("each `None` on the agenda has its frame");
                self.leave(frame, Found::Pending);
                continue;
            };
            let mut state = node.state();
            if state.visit.0 == walk {
                self.key.0.push(u64::MAX - u64::from(state.visit.1));
                self.reached.push(self.entry_of_visit[state.visit.1 as usize]);
                continue;
            }
            if matches!(state.body, Body::Pending(..) | Body::Splat(_)) && others.contains(&state.visit.0) {
                return Err(Taken);
            }
            let (visit, first_beneath) = (self.entry_of_visit.len() as u32, self.entries.len() as u32);
            self.entry_of_visit.push(0);
            state.visit = (walk, visit);
            let ((found, inputs), was_computed) = (self.note(&node, &state.body), state.computed);
            drop(state);
            let frame = Frame { node, visit, inputs, first_beneath, was_computed };
            if found == Found::Pending { self.open.push(frame) } else { self.leave(frame, found) }
        }
        let root = self.reached.pop().expect("the root was reached");
        self.entries[root as usize].is_root = true;
        Ok(())
    }

    /// Makes the entry of a node whose inputs have theirs.
    #[inline(always)]
    fn leave(&mut self, Frame { node, visit, inputs, first_beneath, was_computed }: Frame, found: Found) {
        let (first_edge, first_input) = (self.edges.len() as u32, self.reached.len() - inputs as usize);
        for &input in &self.reached[first_input..] {
            self.entries[input as usize].consumers += 1;
            self.edges.push(input);
        }
        self.reached.truncate(first_input);
        self.entry_of_visit[visit as usize] = self.entries.len() as u32;
        self.reached.push(self.entries.len() as u32);
        self.entries.push(Entry {
            node,
            found,
            inputs: first_edge..first_edge + inputs,
            first_beneath,
            consumers: 0,
            is_root: false,
            is_held: false,
            was_computed,
        });
    }

    /// Writes a node to the key, puts its inputs on the agenda, and says how many they are.
    #[inline(always)]
    fn note(&mut self, node: &Node, body: &Body) -> (Found, u32) {
        let mut literal = |bytes: &[u8]| {
            self.literals.extend_from_slice(bytes);
            Found::Literal(self.literals.len() - bytes.len())
        };
        let (found, tag, inputs) = match body {
            Body::Splat(element) => (literal(&element[..node.dtype().size()]), 0, 0),
            Body::Inline(elements) => (literal(&elements[..node.bytes()]), 1, 0),
            Body::Stored(stored) => (self.slot_for(node, stored), 2, 0),
            Body::Pending(_, inputs) => {
                self.agenda.push(None);
                self.agenda.extend(inputs.iter().rev().map(|input| Some(input.clone())));
                (Found::Pending, 3, inputs.len())
            }
        };
        self.key.write_usize(tag | (node.dtype() as usize) << 2 | node.rank() << 8 | inputs << 16);
        node.shape().iter().for_each(|&extent| self.key.write_usize(extent));
        match body {
            Body::Stored(stored) => {
                stored.layout.strides.iter().for_each(|&stride| self.key.write_isize(stride))
            }
            Body::Pending(kind, _) => kind.hash(&mut self.key),
            Body::Splat(_) | Body::Inline(_) => {}
        }
        (found, inputs as u32)
    }

    fn slot_for(&mut self, node: &Node, Stored { buffer, layout, .. }: &Stored) -> Found {
        let (span, size) = (layout.span(node.shape()), node.dtype().size());
        let (start, end) = (span.start * size / BINDING_ALIGNMENT * BINDING_ALIGNMENT, span.end * size);
        let is_shared = Arc::strong_count(buffer) > 1;
        let known = is_shared.then(|| self.slots.iter().rposition(|slot| Arc::ptr_eq(&slot.buffer, buffer)));
        let slot = known.flatten().unwrap_or_else(|| {
            self.slots.push(Slot { buffer: buffer.clone(), start, end, holders: 0, is_abandoned: true });
            self.slots.len() - 1
        });
        let used = &mut self.slots[slot];
        (used.start, used.end, used.holders) = (used.start.min(start), used.end.max(end), used.holders + 1);
        Found::Stored { slot, offset: layout.offset, distinct: node.len().min(span.len()) }
    }

    /// Finds what the world outside the walk still refers to, which finishes the key.
    ///
    /// What is not held now never will be: only a walk could reach it, and the way there is claimed.
    fn find_holders(&mut self) {
        for entry in &mut self.entries {
            entry.is_held = entry.node.references() > entry.consumers as usize + 1;
            let flags = [entry.is_root, entry.is_held, entry.was_computed];
            self.key.write_usize(flags.iter().fold(0, |word, &flag| word << 1 | usize::from(flag)));
            if let Found::Stored { slot, offset, .. } = &mut entry.found {
                self.slots[*slot].is_abandoned &= !entry.is_held;
                *offset -= self.slots[*slot].start / entry.node.dtype().size();
                self.key.0.extend([*slot as u64, *offset as u64]);
            }
        }
        for slot in &mut self.slots {
            let is_private = slot.buffer.placement() != Placement::DevicePeer;
            slot.is_abandoned &= is_private && Arc::strong_count(&slot.buffer) == slot.holders + 1;
            let abandoned_bytes = if slot.is_abandoned { slot.buffer.size() } else { 0 };
            self.key.write_usize(abandoned_bytes << 1 | usize::from(slot.is_reusable(self.device)));
        }
        // Orders another thread's last read of a buffer before our writing to it.
        fence(Ordering::Acquire);
    }

    /// For each entry, whether it has more elements than anything that it is computed from, as
    /// all-pairs differences do. Such a value is not worth storing.
    pub(crate) fn oversized(&self) -> Vec<bool> {
        let mut largest_source: Vec<usize> = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let inherited = self.inputs(entry).map(|input| largest_source[input]).max();
            largest_source.push(match entry.found {
                Found::Stored { distinct, .. } => distinct,
                _ if entry.node.is_always_stored() => entry.node.len(),
                _ => inherited.unwrap_or(entry.node.len()),
            });
        }
        self.entries.iter().zip(largest_source).map(|(entry, source)| entry.node.len() > source).collect()
    }
}
