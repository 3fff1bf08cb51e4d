//! Recording a closure as a function.
//!
//! `|x| x * &w + 1.0` is called on a *placeholder*, which has a type but no values. Every node that depends on it
//! is *traced*, and is never evaluated. Those nodes become the function's instructions. What else they read, here
//! `w` and the 1.0, are its *captures*: further inputs, which each call is given afresh.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use super::captures::differences;
use super::captures::{cheap_broadcast, operation_of};
use super::node::{Body, Lineage, Node};
use crate::ir::{Callee, Function, Instruction};
use crate::runtime::{Cache, Device, PlanKey};
use crate::{DType, Error, Result, error};

/// The most instructions of a trace. Planning and compiling a longer one would take minutes.
const LONGEST_TRACE: usize = 1 << 16;
const CACHED_CALLEES: usize = 256;
const CACHED_CALLEE_BYTES: usize = 32 << 20;
/// What a callee is taken to hold for each byte of its key.
const CALLEE_BYTES_PER_KEY_BYTE: usize = 4;

/// Numbers traces, recordings and callees. A trace within another has the greater number.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// The place of a new traced node.
pub(super) fn lineage(trace: u64) -> Lineage {
    thread_local!(static SERIAL: Cell<u32> = const { Cell::new(0) });
    Lineage { serial: SERIAL.replace(SERIAL.get().wrapping_add(1)), hops: 0, trace }
}

/// The error for reading a traced node.
pub fn unreadable() -> Error {
    error::traced(
        error::UNNAMED,
        "it needs the values of an array that depends on the argument of a closure given to `jit`, a loop, `vmap` \
         or a derivative, and that has none. Return the array from the closure and read the result; branch with `select` or `while_loop`",
    )
}

/// The error for using a traced node once its closure has returned.
pub fn escaped() -> Error {
    error::traced(
        error::UNNAMED,
        "an array has escaped from a closure given to `jit`, a loop, `vmap` or a derivative, and has no values; \
         return it from that closure instead",
    )
}

/// One recording of a closure.
#[derive(Clone, Copy)]
pub struct Trace {
    /// What [`Node::trace`] gives for the nodes that depend on its placeholders, and on no later trace's.
    pub id: u64,
    /// Where its placeholders are.
    pub device: Device,
}

/// The traced nodes under some outputs, and the integers that find their function. That is built only if they are new.
pub struct Recording {
    trace: Trace,
    /// Its mark on the nodes that it has met.
    id: u64,
    key: PlanKey,
    placeholders: Vec<Node>,
    /// The nodes that it reads from outside. They are the function's inputs after the placeholders.
    pub captures: Vec<Node>,
    /// Where the value is of each capture that may be read again, by its address.
    shared: FxHashMap<usize, Origin>,
    /// Operands first.
    lines: Vec<Line>,
    /// The operands of each line in turn, and then the outputs.
    operands: Vec<Origin>,
    /// The outputs and the other nodes that keep the lines alive.
    anchors: Vec<Node>,
}

/// A traced node never changes, so the anchors reach it for as long as they live.
type Reached = ManuallyDrop<Node>;

struct Line {
    node: Reached,
    /// Where its operands end.
    end: usize,
}

/// Where a node's value is in a function.
#[derive(Clone, Copy)]
enum Origin {
    Input(u32),
    /// A line, and which of its results.
    Line(u32, u32),
}

/// Which nodes from outside its trace a recording takes into its function, rather than capture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absorb {
    /// Then it depends on nothing that an evaluation changes.
    Nothing,
    /// The cheap ones that are larger than their sources. A loop would otherwise store them.
    Broadcasts,
    /// All that are pending, but for the results of calls and loops.
    Pending,
    /// The same, for a function whose captures are made from no array. They count as recorded first.
    Constants,
}

/// What is left to do in a recording.
enum Visit {
    Enter(Reached),
    /// Its this many operands have been visited.
    Leave(Reached, usize),
    /// What has just been visited is the task of a result at this position.
    Pick(usize),
    /// What has just been visited stands for the capture at this address.
    Replace(usize),
}

impl Trace {
    /// A new one, which is within every other that this thread has under way.
    pub fn new(device: Device) -> Self {
        Self { id: NEXT_ID.fetch_add(1, Relaxed), device }
    }

    /// An array with no values. An empty one has all that it needs, so it is not traced.
    pub fn placeholder(self, dtype: DType, shape: &[usize]) -> Node {
        if shape.contains(&0) {
            return Node::splat(self.device, dtype, shape, &[]);
        }
        Node::placeholder(self.device, dtype, shape, lineage(self.id))
    }

    /// The function from `placeholders` to `outputs`. Any node from outside the trace can serve as one too.
    ///
    /// # Errors
    /// `Traced` if it is too long, or reads a node of a trace that was within this one.
    pub fn recording(self, placeholders: &[&Node], outputs: &[&Node], absorb: Absorb) -> Result<Recording> {
        let (key, captures, shared, lines, operands) = Default::default();
        let (id, [placeholders, anchors]) = (
            NEXT_ID.fetch_add(1, Relaxed),
            [placeholders, outputs].map(|all| Vec::from_iter(all.iter().copied().cloned())),
        );
        let mut recording =
            Recording { trace: self, id, key, placeholders, captures, shared, lines, operands, anchors };
        recording.key.write_usize(recording.placeholders.len());
        for (position, placeholder) in recording.placeholders.iter().enumerate() {
            if placeholder.trace() == self.id {
                placeholder.note_visit(id, position as u32);
            } else {
                recording.shared.insert(placeholder.address(), Origin::Input(position as u32));
            }
            write_type(&mut recording.key, placeholder);
        }
        // SAFETY: the outputs are among the anchors.
        let mut agenda =
            Vec::from_iter(outputs.iter().rev().map(|output| Visit::Enter(unsafe { output.uncounted() })));
        let mut reached = Vec::new();
        while let Some(visit) = agenda.pop() {
            recording.visit(visit, &mut agenda, &mut reached, absorb)?;
        }
        recording.push_operands(&reached);
        Ok(recording)
    }
}

fn write_type(key: &mut PlanKey, node: &Node) {
    key.write_usize(node.dtype() as usize | node.rank() << 8);
    node.shape().iter().for_each(|&extent| key.write_usize(extent));
}

impl Recording {
    /// Each node that is entered leaves its origin at the end of `reached`.
    #[inline]
    fn visit(
        &mut self,
        visit: Visit,
        agenda: &mut Vec<Visit>,
        reached: &mut Vec<Origin>,
        absorb: Absorb,
    ) -> Result<()> {
        match visit {
            Visit::Enter(node) if node.trace() > self.trace.id => return Err(escaped()),
            Visit::Enter(node) if node.trace() < self.trace.id => match self.stand_in(&node, absorb) {
                Some(stand_in) => agenda.extend([Visit::Replace(node.address()), Visit::Enter(stand_in)]),
                None => reached.push(self.capture(&node)),
            },
            Visit::Enter(node) if node.last_visit().0 == self.id => {
                let visit = node.last_visit().1;
                let line = visit.checked_sub(self.placeholders.len() as u32);
                reached.push(line.map_or(Origin::Input(visit), |line| Origin::Line(line, 0)));
            }
            Visit::Enter(node) => {
                // SAFETY: a traced node keeps its operands, and this one is reached from an anchor.
                let enter = |node: &Node| Visit::Enter(unsafe { node.uncounted() });
                match &node.state().body {
                    Body::Pending(_, operands) => {
                        // SAFETY: as above.
                        agenda.push(Visit::Leave(unsafe { node.uncounted() }, operands.len()));
                        operands.iter().rev().for_each(|operand| agenda.push(enter(operand)));
                    }
                    Body::Result(position, task) => agenda.extend([Visit::Pick(*position), enter(task)]),
                    _ => unreachable!("every placeholder that is read is an input"),
                }
            }
            Visit::Leave(node, count) => {
                let first = reached.len() - count;
                self.add_line(node, &reached[first..])?;
                reached.truncate(first);
                reached.push(Origin::Line(self.lines.len() as u32 - 1, 0));
            }
            Visit::Pick(position) => {
                let Some(Origin::Line(_, result)) = reached.last_mut() else {
                    unreachable!("the task is traced too")
                };
                *result = position as u32;
            }
            Visit::Replace(address) => _ = self.shared.insert(address, reached[reached.len() - 1]),
        }
        Ok(())
    }

    /// A traced node that computes the same as `capture`, if that is to be absorbed and has none yet.
    #[inline]
    fn stand_in(&mut self, capture: &Node, absorb: Absorb) -> Option<Reached> {
        let ((op, operands), serial) = match absorb {
            Absorb::Nothing => return None,
            _ if self.shared.contains_key(&capture.address()) => return None,
            Absorb::Broadcasts => (cheap_broadcast(capture)?, 0),
            Absorb::Pending => (operation_of(capture)?, capture.serial()),
            Absorb::Constants => (operation_of(capture)?, 0),
        };
        let (first, operands) = (Lineage { serial, ..lineage(self.trace.id) }, Vec::from_iter(&operands));
        self.anchors.push(Node::pending(
            capture.device(),
            capture.dtype(),
            capture.shape(),
            op,
            &operands,
            first,
        ));
        // SAFETY: it is now an anchor.
        self.anchors.last().map(|stand_in| unsafe { stand_in.uncounted() })
    }

    fn capture(&mut self, node: &Node) -> Origin {
        let new = Origin::Input((self.placeholders.len() + self.captures.len()) as u32);
        // Most are scalars, which have one reader.
        if node.references() > 1 {
            match self.shared.entry(node.address()) {
                Entry::Occupied(known) => return *known.get(),
                Entry::Vacant(place) => place.insert(new),
            };
        }
        self.key.write_usize(usize::MAX);
        write_type(&mut self.key, node);
        self.captures.push(node.clone());
        new
    }

    fn push_operands(&mut self, operands: &[Origin]) {
        self.key.write_usize(operands.len());
        self.key.0.extend(operands.iter().map(|origin| match *origin {
            Origin::Input(input) => input.into(),
            Origin::Line(line, result) => u64::from(line + 1) << 32 | u64::from(result),
        }));
        self.operands.extend_from_slice(operands);
    }

    fn add_line(&mut self, node: Reached, operands: &[Origin]) -> Result<()> {
        if self.lines.len() == LONGEST_TRACE {
            let reason = format_args!(
                "the closure records more than {LONGEST_TRACE} operations; write its loop with `iterate` or `scan`"
            );
            return Err(error::traced(error::UNNAMED, reason));
        }
        self.push_operands(operands);
        self.key.write_usize(node.site().map_or(0, |site| std::ptr::from_ref(site).addr()));
        write_type(&mut self.key, &node);
        if let Body::Pending(op, _) = &node.state().body {
            op.hash(&mut self.key);
        }
        let results = node.results().unwrap_or_default();
        self.key.write_usize(results.len());
        results.iter().for_each(|(ty, _)| ty.hash(&mut self.key));
        node.note_visit(self.id, (self.placeholders.len() + self.lines.len()) as u32);
        self.lines.push(Line { node, end: self.operands.len() });
        Ok(())
    }

    fn operands_of(&self, line: usize) -> &[Origin] {
        let start = line.checked_sub(1).map_or(0, |earlier| self.lines[earlier].end);
        &self.operands[start..self.lines.get(line).map_or(self.operands.len(), |own| own.end)]
    }

    /// Equal keys have the same function.
    pub fn key(&self) -> &[u64] {
        &self.key.0
    }

    /// Its inputs are the placeholders, and then the captures.
    pub fn function(&self) -> Function {
        self.function_in(&Vec::from_iter(0..self.lines.len()))
    }

    /// The function, with its lines in this order.
    fn function_in(&self, order: &[usize]) -> Function {
        let inputs = Vec::from_iter(self.placeholders.iter().chain(&self.captures).map(Node::ty));
        let (mut firsts, mut next, mut body) = (vec![0; self.lines.len()], inputs.len(), Vec::new());
        let value = |firsts: &[usize], origin: &Origin| match *origin {
            Origin::Input(input) => input as usize,
            Origin::Line(line, result) => firsts[line as usize] + result as usize,
        };
        for &line in order {
            let (node, operands) = (&self.lines[line].node, self.operands_of(line).iter());
            let Body::Pending(op, _) = &node.state().body else { unreachable!("a line is an operation") };
            let (operands, results) =
                (operands.map(|origin| value(&firsts, origin)).collect(), node.result_types());
            (firsts[line], next) = (next, next + results.len());
            body.push(Instruction { op: op.clone(), operands, results });
        }
        Function::new(
            inputs,
            body,
            self.operands_of(self.lines.len()).iter().map(|origin| value(&firsts, origin)).collect(),
        )
    }

    /// Whether the two have the same function.
    pub fn is_like(&self, other: &Self) -> bool {
        // Equal callees may have different ids.
        self.key() == other.key() || self.function() == other.function()
    }

    /// Its function, under the id that an equal one from the same lines has had lately; and its captures.
    pub fn into_callee(self) -> (Arc<Callee>, Vec<Node>) {
        type Callees = Cache<Box<[u64]>, Arc<Callee>>;
        static CALLEES: LazyLock<Mutex<Callees>> =
            LazyLock::new(|| Mutex::new(Cache::within(CACHED_CALLEES, CACHED_CALLEE_BYTES)));
        let (key, mut callees) = (&self.key.0[..], CALLEES.lock());
        let callee = callees.get(key).unwrap_or_else(|| {
            // The planner keeps to the order of recording. Another thread's clock may be ahead.
            let mut times = Vec::new();
            for (line, own) in self.lines.iter().enumerate() {
                let time = |origin: &Origin| {
                    if let Origin::Line(line, _) = *origin { times[line as usize] } else { 0 }
                };
                times.push(self.operands_of(line).iter().map(time).fold(own.node.serial(), u32::max));
            }
            let mut order = Vec::from_iter(0..self.lines.len());
            order.sort_by_key(|&line| times[line]);
            let sites = order.iter().map(|&line| self.lines[line].node.site()).collect();
            let callee =
                Arc::new(Callee::new(NEXT_ID.fetch_add(1, Relaxed), self.function_in(&order), sites));
            callees.insert_sized(key.into(), callee.clone(), size_of_val(key) * CALLEE_BYTES_PER_KEY_BYTE);
            callee
        });
        drop(callees);
        (callee, self.captures)
    }
}
