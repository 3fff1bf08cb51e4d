//! Writing a walk down as a function and a request. A walk whose key has a plan never gets here.

use super::node::{Body, Node};
use super::walk::{Entry, Found, Walk};
use crate::ir::{Function, Instruction, Layout, Op, ValueId};
use crate::plan::{Hold, InputBuffer, InputSource, Purpose, Request, Starts};
use crate::runtime::Device;

impl Walk {
    fn entries_of<'a>(&'a self, list: &'a [u32]) -> impl Iterator<Item = &'a Entry> {
        list.iter().map(|&entry| &self.entries[entry as usize])
    }

    /// The value of an entry; for a task with several results, the first.
    fn value_of(&self, entry: &Entry) -> ValueId {
        entry.position as usize + if entry.found.is_pending() { self.leaves.len() } else { 0 }
    }

    /// The node of a value, unless it is one of a task's results that nothing holds.
    #[inline]
    pub fn node_of(&self, value: ValueId) -> Option<Node> {
        let entry = self.leaves.get(value).unwrap_or_else(|| &self.computed[value - self.leaves.len()]);
        let entry = &self.entries[*entry as usize];
        if entry.found != Found::Task {
            return Some(Node::clone(&entry.node));
        }
        entry.node.results()?[value - self.value_of(entry)].1.upgrade()
    }

    pub fn function(&self) -> Function {
        let instruction = |entry: &Entry| {
            let state = entry.node.state();
            let Body::Pending(op, _) = &state.body else { return None };
            let operands = self.inputs(entry).map(|input| self.value_of(&self.entries[input])).collect();
            Some(Instruction { op: op.clone(), operands, results: entry.node.result_types() })
        };
        let outputs = self.entries_of(&self.roots).filter(|root| root.found != Found::Task);
        let results = self.held_results.iter().map(|&position| self.leaves.len() + position as usize);
        let roots = Vec::from_iter(outputs.map(|root| self.value_of(root)));
        let results = results.filter(|result| !roots.contains(result));
        Function::new(
            self.entries_of(&self.leaves).map(|leaf| leaf.node.ty()).collect(),
            self.entries.iter().filter_map(instruction).collect(),
            roots.iter().copied().chain(results).collect(),
        )
    }

    pub fn request(&self, device: Device, purpose: Purpose, room: usize, starts: &Starts) -> Request {
        let source = |leaf: &Entry| match (leaf.found, &leaf.node.state().body) {
            (Found::Stored { slot, offset }, Body::Stored(stored)) => InputSource::Buffer {
                slot,
                layout: Layout { offset, strides: stored.layout.strides.clone() },
            },
            (Found::Literal(at), Body::Splat(_)) => InputSource::Splat(at),
            (Found::Literal(at), Body::Inline(_)) => InputSource::Inline(at),
            _ => unreachable!("a claimed node does not change"),
        };
        let buffers = self.slots.iter().map(|slot| InputBuffer {
            freed_bytes: slot.freed_bytes(),
            may_overwrite: slot.is_reusable(device),
            is_huge: slot.is_huge(),
        });
        let hold = |entry: &Entry| Hold {
            is_held: entry.is_held && entry.found != Found::Task,
            was_computed: entry.found == Found::Pending && entry.node.state().was_computed,
        };
        let drifts = |entry: &Entry| {
            let count = match &entry.node.state().body {
                Body::Stored(_) => 1,
                Body::Pending(Op::View(map), _) => map.starts.len(),
                Body::Pending(Op::Assemble(regions), inputs) if inputs.len() > regions.len() => regions.len(),
                _ => 0,
            };
            (0..count).map(|start| starts.drift(entry.first_start as usize + start)).collect()
        };
        let values = || self.entries_of(&self.leaves).chain(self.entries_of(&self.computed));
        let mut holds = Vec::from_iter(values().map(hold));
        self.held_results.iter().for_each(|&at| holds[self.leaves.len() + at as usize].is_held = true);
        Request {
            purpose,
            inputs: self.entries_of(&self.leaves).map(source).collect(),
            buffers: buffers.collect(),
            holds,
            drifts: values().map(drifts).collect(),
            times: values().map(|entry| entry.node.serial()).collect(),
            room,
        }
    }
}
