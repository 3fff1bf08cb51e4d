//! Recording a closure as a function.
//!
//! `|x| x * &w + 1.0` is called on a *placeholder*, which has a type but no values. Every node that depends on it
//! is *traced*, and is never evaluated. Those nodes become the function's instructions. What else they read, here
//! `w` and the 1.0, are its *captures*: further inputs, which each call is given afresh.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{Body, Inputs, Lineage, Node};
use crate::ir::{Callee, Function, Instruction, Op, Site, Type};
use crate::runtime::{Cache, Device};
use crate::{DType, Error, Result, error};

/// The most instructions of a trace. Planning and compiling a longer one would take minutes.
const LONGEST_TRACE: usize = 1 << 16;
const CACHED_CALLEES: usize = 256;
const CACHED_CALLEE_BYTES: usize = 32 << 20;
/// How far down a capture is searched for what it is broadcast from.
const DEEPEST_SEARCH: usize = 32;
/// A broadcast that costs more than this for each element is better stored than computed in each step.
const CHEAP: usize = 16;

/// Numbers traces and callees. A trace within another has the greater number.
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
        "it needs the values of an array that depends on the argument of a closure given to `jit` or a loop, and \
         that has none. Return the array from the closure and read the result; branch with `select` or `while_loop`",
    )
}

/// The error for using a traced node once its closure has returned.
pub fn escaped() -> Error {
    error::traced(
        error::UNNAMED,
        "an array has escaped from a closure given to `jit` or a loop, and has no values; return it from that \
         closure instead",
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

/// What a trace found.
pub struct Recording {
    /// Its inputs are the placeholders, and then the captures.
    pub function: Function,
    sites: Vec<Option<Site>>,
    /// The nodes that it reads from outside.
    pub captures: Vec<Node>,
}

/// What a recording is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// To compare with another, so it depends on nothing but the graph.
    Comparison,
    /// To be called once.
    Call,
    /// A loop stores its captures. So a cheap one that is larger than its sources is computed in the body.
    Loop,
}

struct Line {
    node: Node,
    op: Op,
    operands: Inputs,
    /// When it or its latest operand was recorded.
    time: u32,
}

/// Where a node's value is in a function.
#[derive(Clone, Copy)]
enum Origin {
    Input(usize),
    /// A line, and which of its results.
    Line(usize, usize),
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

    /// The function from `placeholders` to `outputs`.
    ///
    /// # Errors
    /// `Traced` if it is too long, or reads a node of a trace that was within this one.
    pub fn recording(self, placeholders: &[&Node], outputs: &[&Node], purpose: Use) -> Result<Recording> {
        let inputs = placeholders.iter().enumerate().map(|(at, node)| (node.address(), Origin::Input(at)));
        let (mut origins, mut captures, mut lines) =
            (FxHashMap::from_iter(inputs), Vec::new(), Vec::<Line>::new());
        // The second of a pair is the node's record, once its operands are on the agenda too.
        let mut agenda = Vec::from_iter(outputs.iter().rev().map(|&node| (node.clone(), None::<Record>)));
        let mut results = Vec::new();
        while let Some((node, record)) = agenda.pop() {
            let origin = match record {
                Some(Record::Computed(op, operands)) => {
                    let time_of = |operand: &Node| match origins[&operand.address()] {
                        Origin::Input(_) => 0,
                        Origin::Line(line, _) => lines[line].time,
                    };
                    let own = if node.trace() == self.id { node.serial() } else { 0 };
                    let time = operands.iter().map(time_of).fold(own, u32::max);
                    lines.push(Line { node: node.clone(), op, operands, time });
                    Origin::Line(lines.len() - 1, 0)
                }
                Some(Record::Result(position, task)) => {
                    let Origin::Line(line, _) = origins[&task.address()] else {
                        unreachable!("it is traced too")
                    };
                    // Its address must not be given to another node while it is a key.
                    results.push(node.clone());
                    Origin::Line(line, position)
                }
                None if origins.contains_key(&node.address()) => continue,
                None if node.trace() > self.id => return Err(escaped()),
                None => {
                    let is_inside =
                        node.trace() == self.id || (purpose == Use::Loop && is_cheap_broadcast(&node));
                    if let Some(record) = is_inside.then(|| Record::of(&node)).flatten() {
                        let operands = Inputs::from(record.operands());
                        agenda.push((node, Some(record)));
                        agenda.extend(operands.into_iter().rev().map(|operand| (operand, None)));
                        continue;
                    }
                    captures.push(node.clone());
                    Origin::Input(placeholders.len() + captures.len() - 1)
                }
            };
            origins.insert(node.address(), origin);
            if lines.len() > LONGEST_TRACE {
                let reason = format_args!(
                    "the closure records more than {LONGEST_TRACE} operations; write its loop with `iterate` or `scan`"
                );
                return Err(error::traced(error::UNNAMED, reason));
            }
        }
        let mut order = Vec::from_iter(0..lines.len());
        if purpose != Use::Comparison {
            order.sort_by_key(|&line| lines[line].time);
        }
        let inputs = Vec::from_iter(placeholders.iter().copied().chain(&captures).map(Node::ty));
        let (mut firsts, mut next, mut body) = (vec![0; lines.len()], inputs.len(), Vec::new());
        let value = |firsts: &[usize], node: &Node| match origins[&node.address()] {
            Origin::Input(input) => input,
            Origin::Line(line, position) => firsts[line] + position,
        };
        for &at in &order {
            let Line { node, op, operands, .. } = &lines[at];
            let operands = operands.iter().map(|operand| value(&firsts, operand)).collect();
            body.push(Instruction { op: op.clone(), operands, results: node.result_types() });
            (firsts[at], next) = (next, next + body[body.len() - 1].results.len());
        }
        let function =
            Function::new(inputs, body, outputs.iter().map(|output| value(&firsts, output)).collect());
        Ok(Recording { function, sites: order.iter().map(|&at| lines[at].node.site()).collect(), captures })
    }
}

impl Recording {
    /// Its function, under the id that an equal one from the same lines has had lately; and its captures.
    pub fn into_callee(self) -> (Arc<Callee>, Vec<Node>) {
        type Callees = Cache<(Function, Vec<usize>), Arc<Callee>>;
        static CALLEES: LazyLock<Mutex<Callees>> =
            LazyLock::new(|| Mutex::new(Cache::within(CACHED_CALLEES, CACHED_CALLEE_BYTES)));
        let address = |site: &Option<Site>| site.map_or(0, |site| std::ptr::from_ref(site).addr());
        let (key, mut callees) = ((self.function, self.sites.iter().map(address).collect()), CALLEES.lock());
        let callee = callees.get(&key).unwrap_or_else(|| {
            let callee = Arc::new(Callee::new(NEXT_ID.fetch_add(1, Relaxed), key.0.clone(), self.sites));
            let bytes = 2 * (size_of_val(key.0.body()) + size_of_val::<[Type]>(key.0.inputs()));
            callees.insert_sized(key, callee.clone(), bytes);
            callee
        });
        (callee, self.captures)
    }
}

/// How a pending node is to be computed.
enum Record {
    Computed(Op, Inputs),
    Result(usize, Node),
}

impl Record {
    fn of(node: &Node) -> Option<Self> {
        match &node.state().body {
            Body::Pending(op, operands) => Some(Self::Computed(op.clone(), operands.clone())),
            Body::Result(position, task) => Some(Self::Result(*position, task.clone())),
            _ => None,
        }
    }

    fn operands(&self) -> &[Node] {
        match self {
            Self::Computed(_, operands) => operands,
            Self::Result(_, task) => std::slice::from_ref(task),
        }
    }
}

/// Whether a node is pending and larger than all that it is computed from, and is cheap or else too large to store.
fn is_cheap_broadcast(node: &Node) -> bool {
    let (mut agenda, mut cost, mut seen) = (vec![node.clone()], 0, FxHashSet::default());
    while let Some(next) = agenda.pop() {
        let distinct = |stored: super::Stored| stored.layout.span(next.shape()).len();
        let is_small =
            next.len() < node.len() || next.as_stored().is_some_and(|own| distinct(own) < node.len());
        if is_small || next.splat_element().is_some() || !seen.insert(next.address()) {
            continue;
        }
        match Record::of(&next).filter(|_| seen.len() <= DEEPEST_SEARCH && next.len() == node.len()) {
            Some(Record::Computed(op @ (Op::Map(_) | Op::View(_) | Op::Reshape), operands)) => {
                cost += op.cost();
                agenda.extend(operands);
            }
            _ => return false,
        }
    }
    cost <= CHEAP || node.bytes() > node.device().room()
}

/// Whether two nodes are known to be equal, from how they were recorded.
pub fn are_recorded_alike(a: &Node, b: &Node) -> bool {
    let (mut agenda, mut seen) = (vec![(a.clone(), b.clone())], FxHashMap::default());
    while let Some((a, b)) = agenda.pop() {
        // The map keeps the nodes, so that no others get their addresses.
        if a.is(&b) || seen.insert((a.address(), b.address()), (a.clone(), b.clone())).is_some() {
            continue;
        }
        let (Some(first), Some(second)) = (Record::of(&a), Record::of(&b)) else {
            let place = |node: &Node| node.as_stored().map(|own| (Arc::as_ptr(&own.buffer), own.layout));
            let (elements, places) = ([&a, &b].map(Node::splat_element), [&a, &b].map(place));
            let is_known = elements[0].is_some() || places[0].is_some();
            if is_known && a.ty() == b.ty() && elements[0] == elements[1] && places[0] == places[1] {
                continue;
            }
            return false;
        };
        let is_alike = match (&first, &second) {
            (Record::Computed(op, own), Record::Computed(other, others)) => {
                op == other && own.len() == others.len()
            }
            (Record::Result(position, _), Record::Result(other, _)) => position == other,
            _ => false,
        };
        if !is_alike || a.result_types() != b.result_types() {
            return false;
        }
        agenda.extend(first.operands().iter().cloned().zip(second.operands().iter().cloned()));
    }
    true
}
