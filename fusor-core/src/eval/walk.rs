//! Claiming the pending graph under some roots, and writing it as the integers that find its plan.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use smallvec::SmallVec;

use super::Purpose;
use crate::backend::BINDING_ALIGNMENT;
use crate::device::Device;
use crate::graph::{Body, Inputs, Node, Stored};
use crate::placement::Placement;
use crate::pool::Buffer;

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
    /// Earlier entries.
    pub(crate) inputs: SmallVec<[u32; 4]>,
    /// The first entry that the walk reached through this one.
    pub(crate) first_beneath: u32,
    edges: u32,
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

    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("the key is the words themselves")
    }
}

/// Gives the claim of a walk back when dropped.
pub(crate) struct Claim {
    device: Device,
    walk: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let evaluator = &self.device.state().evaluator;
        evaluator.claims.lock().active.retain(|walk| *walk != self.walk);
        evaluator.claim_released.notify_all();
    }
}

/// The graph under some roots, inputs first. No other walk touches its pending nodes meanwhile.
pub(crate) struct Walk {
    pub(crate) device: Device,
    pub(crate) entries: Vec<Entry>,
    pub(crate) slots: SmallVec<[Slot; 4]>,
    /// The bytes of scalars and inline arrays. They are arguments, so the key leaves them out.
    pub(crate) literals: SmallVec<[u8; 64]>,
    key: Key,
    /// Last, so that the next walk does not take our references for a user's.
    pub(crate) claim: Option<Claim>,
}

/// A node whose inputs are still being visited.
struct Frame {
    entry: Entry,
    visit: u32,
    /// The next to visit is last.
    unvisited: Inputs,
}

/// Another walk has claimed a node.
struct Taken;

impl Walk {
    /// Walks from those of `roots` that are pending. It claims all their pending nodes at once, or
    /// waits holding none.
    pub(crate) fn claim(device: Device, roots: &[&Node], purpose: Purpose) -> Self {
        let evaluator = &device.state().evaluator;
        let mut claims = evaluator.claims.lock();
        loop {
            claims.last_walk += 1;
            let (entries, key) = (Vec::with_capacity(12), Key(Vec::with_capacity(120)));
            let (slots, literals) = Default::default();
            let mut walk = Self { device, entries, slots, literals, key, claim: None };
            purpose.hash(&mut walk.key);
            let id = claims.last_walk;
            if walk.visit_all(roots, id, &claims.active).is_ok() {
                walk.find_holders();
                claims.active.push(id);
                walk.claim = Some(Claim { device, walk: id });
                return walk;
            }
            drop(walk);
            evaluator.claim_released.wait(&mut claims);
        }
    }

    /// Equal keys have the same plan.
    pub(crate) fn key(&self) -> &[u64] {
        &self.key.0
    }

    fn visit_all(&mut self, roots: &[&Node], walk: u64, others: &[u64]) -> Result<(), Taken> {
        // Nodes are numbered as they are met, so as to be locked once; entries, as they are left.
        let mut entry_of_visit: SmallVec<[u32; 32]> = SmallVec::new();
        let mut stack: SmallVec<[Frame; 8]> = SmallVec::new();
        for root in roots.iter().filter(|root| root.is_pending()) {
            let mut next = Some((*root).clone());
            loop {
                let finished = if let Some(node) = next.take() {
                    let mut state = node.state();
                    if state.visit.0 == walk {
                        self.key.0.push(u64::MAX - u64::from(state.visit.1));
                        entry_of_visit[state.visit.1 as usize]
                    } else {
                        let may_change = matches!(state.body, Body::Pending(..) | Body::Splat(_));
                        if may_change && others.contains(&state.visit.0) {
                            return Err(Taken);
                        }
                        let visit = entry_of_visit.len() as u32;
                        entry_of_visit.push(0);
                        state.visit = (walk, visit);
                        let (found, mut unvisited) = self.note(&node, &state.body);
                        let was_computed = state.computed;
                        drop(state);
                        let entry = Entry {
                            node,
                            found,
                            inputs: SmallVec::new(),
                            first_beneath: self.entries.len() as u32,
                            edges: 0,
                            is_root: false,
                            is_held: false,
                            was_computed,
                        };
                        next = unvisited.pop();
                        stack.push(Frame { entry, visit, unvisited });
                        continue;
                    }
                } else {
                    let Frame { entry, visit, .. } =
                        stack.pop().expect("a frame is open until its root is done");
                    entry_of_visit[visit as usize] = self.entries.len() as u32;
                    self.entries.push(entry);
                    entry_of_visit[visit as usize]
                };
                let Some(consumer) = stack.last_mut() else {
                    self.entries[finished as usize].is_root = true;
                    break;
                };
                self.entries[finished as usize].edges += 1;
                consumer.entry.inputs.push(finished);
                next = consumer.unvisited.pop();
            }
        }
        Ok(())
    }

    /// Writes a node to the key, and returns its inputs in reverse.
    fn note(&mut self, node: &Node, body: &Body) -> (Found, Inputs) {
        let header =
            |tag: usize, count: usize| tag | (node.dtype() as usize) << 2 | node.rank() << 8 | count << 16;
        let mut literal = |bytes: &[u8]| {
            self.literals.extend_from_slice(bytes);
            Found::Literal(self.literals.len() - bytes.len())
        };
        let (found, header, inputs) = match body {
            Body::Splat(element) => (literal(&element[..node.dtype().size()]), header(0, 0), Inputs::new()),
            Body::Inline(elements) => (literal(&elements[..node.bytes()]), header(1, 0), Inputs::new()),
            Body::Stored(stored) => (self.slot_for(node, stored), header(2, 0), Inputs::new()),
            Body::Pending(_, inputs) => {
                (Found::Pending, header(3, inputs.len()), inputs.iter().rev().cloned().collect())
            }
        };
        self.key.write_usize(header);
        self.key.0.extend(node.shape().iter().map(|&extent| extent as u64));
        match body {
            Body::Stored(stored) => {
                self.key.0.extend(stored.layout.strides.iter().map(|&stride| stride as u64))
            }
            Body::Pending(kind, _) => kind.hash(&mut self.key),
            Body::Splat(_) | Body::Inline(_) => {}
        }
        (found, inputs)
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
            entry.is_held = entry.node.references() > entry.edges as usize + 1;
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
            let inherited = entry.inputs.iter().map(|&input| largest_source[input as usize]).max();
            largest_source.push(match entry.found {
                Found::Stored { distinct, .. } => distinct,
                _ if entry.node.is_always_stored() => entry.node.len(),
                _ => inherited.unwrap_or(entry.node.len()),
            });
        }
        self.entries.iter().zip(largest_source).map(|(entry, source)| entry.node.len() > source).collect()
    }
}
