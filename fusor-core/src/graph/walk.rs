//! Listing the pending graph under some roots, and writing it as the integers that find its plan.
//!
//! `&a * 2.0` and `&b * 3.0` have the same key if `a` and `b` have the same shape and strides. The key
//! leaves out scalars, which buffers are read, and where slices start. Those starts are a list of their own.

use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::claim::Claims;
use super::node::{Body, Node, State, Stored};
use super::pins::LARGE_ARRAY;
use crate::ir::{BINDING_ALIGNMENT, MapOp, Op, Placement, TaskOp};
use crate::plan::is_small_part;
use crate::runtime::{Device, PlanKey, Span};

/// What a node was when the walk met it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    /// In this slot's buffer, with its first element at this offset.
    Stored { slot: usize, offset: usize },
    /// At this position of [`Walk::literals`].
    Literal(usize),
    /// Not computed yet.
    Pending,
    /// A pending task with several results.
    Task,
    /// The result at this position of the task that is its one input.
    Result(usize),
}

impl Found {
    pub fn is_pending(self) -> bool {
        !matches!(self, Self::Stored { .. } | Self::Literal(_))
    }
}

/// A node that the walk's anchors keep alive. They reach it through claimed nodes, which keep their operands
/// until this walk's plan runs, and by then its entries are gone. Counting each visit would take a third
/// of a walk's time.
type Visited = ManuallyDrop<Node>;

/// One node of a walk.
pub(super) struct Entry {
    pub(super) node: Visited,
    pub(super) found: Found,
    /// Its share of the walk's edges.
    inputs: Range<u32>,
    /// Where its own are among the walk's starts.
    pub(super) first_start: u32,
    /// The edges of the walk that lead to it.
    pub(super) consumers: u32,
    /// Its place in [`Walk::leaves`] or [`Walk::computed`].
    pub(super) position: u32,
    /// Whether a handle, or a node outside the walk, refers to it.
    pub(super) is_held: bool,
}

/// A buffer that stored entries are in.
pub(super) struct Slot {
    /// The bytes that they use. Plans count from its start, so that slices at different places of a
    /// buffer share one plan.
    pub(super) span: Span,
    holders: usize,
    /// Whether nothing refers to the buffer but entries that are not held.
    pub(super) is_abandoned: bool,
}

impl Slot {
    /// What comes free once the walk has been evaluated.
    pub(super) fn freed_bytes(&self) -> usize {
        if self.is_abandoned { self.span.buffer.size() } else { 0 }
    }

    pub(super) fn is_huge(&self) -> bool {
        self.span.buffer.size() > i32::MAX as usize
    }

    /// Whether a result may take the buffer over, once the plan is done reading it.
    pub(super) fn is_reusable(&self, device: Device) -> bool {
        self.is_abandoned && self.span.start == 0 && self.span.buffer.placement() == device.placement()
    }
}

/// The graph under some roots, inputs first.
#[derive(Default)]
pub(super) struct Walk {
    pub(super) entries: Vec<Entry>,
    pub(super) slots: Vec<Slot>,
    /// The bytes of scalars and inline arrays. They are arguments, so the key leaves them out.
    pub(super) literals: Vec<u8>,
    /// Each stored node's offset, each view's starts, and the offsets of each update's regions.
    pub(super) starts: Vec<isize>,
    /// The entries that write a small part of a large array.
    pub(super) updates: Vec<u32>,
    /// The inputs of each entry in turn.
    edges: Vec<u32>,
    pub(super) key: PlanKey,
    /// The entry of each input of its function, of each later value, and of each root.
    pub(super) leaves: Vec<u32>,
    pub(super) computed: Vec<u32>,
    pub(super) roots: Vec<u32>,
    /// The places in `computed` of the results of tasks that are held and pending, whether or not they were met.
    pub(super) held_results: Vec<u32>,
    /// Nodes are numbered as they are met, so as to be locked once; entries, as they are left.
    entry_of_visit: Vec<u32>,
    /// What is left to do, the next last: a node to visit, or `None` to leave the last of `open`.
    agenda: Vec<Option<Visited>>,
    /// The roots, and the tasks, whose results another walk may store.
    anchors: Vec<Node>,
    open: Vec<Frame>,
    /// The entries of the inputs that the open nodes have so far.
    reached: Vec<u32>,
}

/// A node whose inputs are still being visited.
struct Frame {
    node: Visited,
    visit: u32,
    inputs: u32,
    first_start: u32,
    /// Whether it is neither a task with several results nor one of those.
    is_plain: bool,
    is_small_update: bool,
}

/// Which of the two a claimed node is, and how many values it gives.
fn task_or_result(node: &Node) -> (Found, u32) {
    match node.state().body {
        Body::Result(position, _) => (Found::Result(position), 0),
        _ => (Found::Task, node.results().map_or(0, |results| results.len() as u32)),
    }
}

impl Walk {
    pub(super) fn clear(&mut self) {
        self.let_go();
        self.slots.clear();
        self.literals.clear();
        self.starts.clear();
        self.key.0.clear();
        self.agenda.clear();
        self.open.clear();
        let Self { edges, leaves, computed, roots, entry_of_visit, reached, updates, held_results, .. } =
            self;
        [held_results, updates, edges, leaves, computed, roots, entry_of_visit, reached]
            .into_iter()
            .for_each(Vec::clear);
    }

    /// Forgets the nodes.
    pub(super) fn let_go(&mut self) {
        self.entries.clear();
        self.anchors.clear();
    }

    fn anchor(&mut self, node: &Node) -> Option<Visited> {
        self.anchors.push(node.clone());
        // SAFETY: that handle lasts as long as the entries.
        Some(unsafe { node.uncounted() })
    }

    /// The earlier entries that an entry is computed from.
    pub(super) fn inputs(&self, entry: &Entry) -> impl Iterator<Item = usize> + Clone {
        self.edges[entry.inputs.start as usize..entry.inputs.end as usize].iter().map(|&input| input as usize)
    }

    /// Adds to the key something else that its plan depends on.
    pub(super) fn extend_key(&mut self, word: usize) {
        self.key.write_usize(word);
    }

    /// Equal keys have the same plan, but for their starts.
    pub(super) fn key(&self) -> &[u64] {
        &self.key.0
    }

    /// Adds a root, unless another walk has claimed a node under it.
    pub(super) fn visit_all(&mut self, root: &Node, walk: u64, claims: &Claims) -> bool {
        let (root, others) = (self.anchor(root), &claims.active);
        self.agenda.push(root);
        while let Some(next) = self.agenda.pop() {
            let Some(node) = next else {
                let frame = self.open.pop().expect("each `None` on the agenda has its frame");
                let (found, values) =
                    if frame.is_plain { (Found::Pending, 1) } else { task_or_result(&frame.node) };
                self.leave(frame, found, values);
                continue;
            };
            let (last_walk, visit) = node.last_visit();
            if last_walk == walk {
                self.key.0.push(u64::MAX - u64::from(visit));
                self.reached.push(self.entry_of_visit[visit as usize]);
                continue;
            }
            let lock = (!others.is_empty()).then(|| node.state());
            // SAFETY: the claims are held, and there is a lock if any walk is active.
            let state = lock.as_deref().unwrap_or_else(|| unsafe { node.unlocked_state() });
            if others.contains(&last_walk) && !matches!(state.body, Body::Stored(_) | Body::Inline(_)) {
                return false;
            }
            let (visit, first_start) = (self.entry_of_visit.len() as u32, self.starts.len() as u32);
            self.entry_of_visit.push(0);
            node.note_visit(walk, visit);
            let (found, inputs) = self.note(&node, state);
            let written = match &state.body {
                Body::Pending(Op::Assemble(regions), inputs) if inputs.len() > regions.len() => {
                    Some(&inputs[0])
                }
                Body::Pending(Op::Task(TaskOp::Put { .. } | TaskOp::ScatterAdd { .. }), inputs) => {
                    Some(&inputs[1])
                }
                _ => None,
            };
            let is_small_update = written
                .is_some_and(|part| node.bytes() >= LARGE_ARRAY && is_small_part(part.len(), node.len()));
            drop(lock);
            let frame = Frame {
                node,
                visit,
                inputs,
                first_start,
                is_plain: found == Found::Pending,
                is_small_update,
            };
            if found.is_pending() { self.open.push(frame) } else { self.leave(frame, found, 1) }
        }
        self.roots.extend(self.reached.pop());
        true
    }

    /// Makes the entry of a node whose inputs have theirs, and which gives this many `values`.
    #[inline(always)]
    fn leave(&mut self, frame: Frame, found: Found, values: u32) {
        let Frame { node, visit, inputs, first_start, is_small_update, .. } = frame;
        let (index, first_edge) = (self.entries.len() as u32, self.edges.len() as u32);
        let first_input = self.reached.len() - inputs as usize;
        for &input in &self.reached[first_input..] {
            self.entries[input as usize].consumers += 1;
            self.edges.push(input);
        }
        let position = if let Found::Result(position) = found {
            self.entries[self.reached[first_input] as usize].position + position as u32
        } else {
            let list = if found.is_pending() { &mut self.computed } else { &mut self.leaves };
            (0..values).for_each(|_| list.push(index));
            list.len() as u32 - values
        };
        if is_small_update {
            self.updates.push(index);
        }
        self.reached.truncate(first_input);
        self.entry_of_visit[visit as usize] = index;
        self.reached.push(index);
        let (inputs, consumers, is_held) = (first_edge..first_edge + inputs, 0, false);
        self.entries.push(Entry { node, found, inputs, first_start, consumers, position, is_held });
    }

    /// Writes a node to the key, puts its inputs on the agenda, and says how many they are.
    #[inline(always)]
    fn note(&mut self, node: &Node, State { body, was_computed, .. }: &State) -> (Found, u32) {
        let mut literal = |bytes: &[u8]| {
            self.literals.extend_from_slice(bytes);
            Found::Literal(self.literals.len() - bytes.len())
        };
        let (found, tag, inputs) = match body {
            Body::Splat(element) => (literal(&element[..node.dtype().size()]), 0, 0),
            Body::Inline(elements) => (literal(&elements[..node.bytes()]), 1, 0),
            Body::Stored(stored) => (self.slot_for(node, stored), 2, 0),
            Body::Placeholder => unreachable!("only traced nodes read one, and none is walked"),
            Body::Pending(_, inputs) => {
                self.agenda.push(None);
                // SAFETY: see `Visited`.
                inputs.iter().rev().for_each(|input| self.agenda.push(Some(unsafe { input.uncounted() })));
                node.results().map_or((Found::Pending, 3, inputs.len()), |_| (Found::Task, 5, inputs.len()))
            }
            Body::Result(position, task) => {
                let task = self.anchor(task);
                self.agenda.extend([None, task]);
                (Found::Result(*position), 4, 1)
            }
        };
        self.key.write_usize(
            tag | (node.dtype() as usize) << 3
                | usize::from(*was_computed && tag == 3) << 7
                | node.rank() << 8
                | inputs << 16,
        );
        node.shape().iter().for_each(|&extent| self.key.write_usize(extent));
        match body {
            Body::Stored(stored) => {
                self.starts.push(0);
                stored.layout.strides.iter().for_each(|&stride| self.key.write_isize(stride))
            }
            Body::Pending(op, inputs) => {
                self.note_op(op, inputs.len());
                node.results().unwrap_or_default().iter().for_each(|(ty, _)| ty.hash(&mut self.key));
            }
            Body::Result(position, _) => self.key.write_usize(*position),
            Body::Splat(_) | Body::Inline(_) | Body::Placeholder => {}
        }
        (found, inputs as u32)
    }

    #[inline(always)]
    fn note_op(&mut self, op: &Op, operands: usize) {
        match op {
            // The commonest is one word.
            Op::Map(MapOp::Binary(binary)) => self.key.write_usize(1 << 16 | *binary as usize),
            Op::View(map) => {
                self.starts.extend(map.starts.iter().map(|&start| start as isize));
                (std::mem::discriminant(op), &map.terms).hash(&mut self.key);
            }
            Op::Assemble(regions) if operands > regions.len() => {
                self.starts.extend(regions.iter().map(|region| region.offset as isize));
                (std::mem::discriminant(op), usize::MAX).hash(&mut self.key);
                regions.iter().for_each(|region| region.strides.hash(&mut self.key));
            }
            _ => op.hash(&mut self.key),
        }
    }

    fn slot_for(&mut self, node: &Node, Stored { buffer, layout, .. }: &Stored) -> Found {
        let (span, size) = (layout.span(node.shape()), node.dtype().size());
        let (start, end) = (span.start * size / BINDING_ALIGNMENT * BINDING_ALIGNMENT, span.end * size);
        let is_shared = Arc::strong_count(buffer) > 1;
        let known =
            is_shared.then(|| self.slots.iter().rposition(|slot| Arc::ptr_eq(&slot.span.buffer, buffer)));
        let slot = known.flatten().unwrap_or_else(|| {
            let span = Span { buffer: buffer.clone(), start, end };
            self.slots.push(Slot { span, holders: 0, is_abandoned: true });
            self.slots.len() - 1
        });
        let Slot { span: used, holders, .. } = &mut self.slots[slot];
        (used.start, used.end, *holders) = (used.start.min(start), used.end.max(end), *holders + 1);
        Found::Stored { slot, offset: layout.offset }
    }

    /// Finds what the world outside the walk still refers to, which finishes the key.
    ///
    /// What is not held now never will be: only a walk could reach it, and the way there is claimed.
    pub(super) fn find_holders(&mut self, device: Device, walk: u64) {
        let mut tasks = Vec::new();
        for (index, entry) in self.entries.iter_mut().enumerate() {
            if entry.found == Found::Task {
                tasks.push(index);
            }
            entry.is_held = entry.node.references() > entry.consumers as usize;
            self.key.write_usize(entry.is_held.into());
            if let Found::Stored { slot, offset } = &mut entry.found {
                self.slots[*slot].is_abandoned &= !entry.is_held;
                *offset -= self.slots[*slot].span.start / entry.node.dtype().size();
                self.key.write_usize(*slot);
                self.starts[entry.first_start as usize] = *offset as isize;
            }
        }
        for task in tasks.into_iter().map(|task| &self.entries[task]) {
            for ((_, result), position) in task.node.results().unwrap_or_default().iter().zip(task.position..)
            {
                let is_held = result.upgrade().filter(Node::is_pending).is_some_and(|node| {
                    let (last_walk, visit) = node.last_visit();
                    last_walk != walk || self.entries[self.entry_of_visit[visit as usize] as usize].is_held
                });
                self.held_results.extend(is_held.then_some(position));
                self.key.write_usize(is_held.into());
            }
        }
        for slot in &mut self.slots {
            let buffer = &slot.span.buffer;
            let is_private = buffer.placement() != Placement::DevicePeer && !buffer.is_foreign();
            slot.is_abandoned &= is_private && Arc::strong_count(buffer) == slot.holders + 1;
            self.key.write_usize(
                slot.freed_bytes() << 2
                    | usize::from(slot.is_huge()) << 1
                    | usize::from(slot.is_reusable(device)),
            );
        }
        // These say where the parts of the key meet, so that no two walks can spell the same words.
        self.key.0.extend([self.entries.len() as u64, self.computed.len() as u64]);
        // Orders another thread's last read of a buffer before our writing to it.
        fence(Ordering::Acquire);
    }
}
