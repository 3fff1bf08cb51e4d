//! Analysing or rewriting pending work once, in a loop that records the same work in every step.
//!
//! A step's work is compared with earlier steps' as a function, whose inputs are the arrays and scalars that it
//! reads. So nothing is ever stale: other values get the same answer, and other operations get a new one.

use std::collections::VecDeque;
use std::sync::Arc;

use fusor_core::Result;
use fusor_core::graph::trace::{Absorb, Recording, Trace};
use fusor_core::graph::{Node, record, record_call};
use fusor_core::ir::{Callee, Function, Op, ViewMap};

use crate::Tensor;

/// Enough for a loop that takes turns among a few kinds of step.
const KEPT_FUNCTIONS: usize = 8;

/// The pending work from `sources` to `roots`, unless it is too long or has a call or a loop. There is at least one
/// root, and none is traced.
fn pending_work(sources: &[&Node], roots: &[&Node]) -> Option<Recording> {
    let work = Trace::new(roots[0].device()).recording(sources, roots, Absorb::Pending).ok()?;
    work.captures
        .iter()
        .all(|capture| !capture.is_pending() || capture.splat_element().is_some())
        .then_some(work)
}

/// An answer for each of the last few functions.
pub struct Findings<A> {
    /// Work that is done only once is not worth listing, so the first is not.
    is_repeated: bool,
    known: VecDeque<(Box<[u64]>, A)>,
}

impl<A> Default for Findings<A> {
    fn default() -> Self {
        Self { is_repeated: false, known: VecDeque::new() }
    }
}

impl<A> Findings<A> {
    fn work(&mut self, sources: &[&Node], roots: &[&Node]) -> Option<Recording> {
        std::mem::replace(&mut self.is_repeated, true).then(|| pending_work(sources, roots))?
    }

    fn get(&mut self, work: &Recording) -> Option<&mut A> {
        self.known.iter_mut().find(|(known, _)| **known == *work.key()).map(|(_, answer)| answer)
    }

    fn insert(&mut self, work: &Recording, answer: A) {
        self.known.truncate(KEPT_FUNCTIONS - 1);
        self.known.push_front((work.key().into(), answer));
    }

    /// What `analysis` says. It must depend only on how `roots` are computed from `sources`.
    pub fn find(&mut self, sources: &[&Node], roots: &[&Node], analysis: impl FnOnce() -> A) -> A
    where
        A: Copy,
    {
        let Some(work) = self.work(sources, roots) else { return analysis() };
        self.get(&work).copied().unwrap_or_else(|| {
            let answer = analysis();
            self.insert(&work, answer);
            answer
        })
    }
}

/// Records new work from some `bases`, and from the pending work under some `roots`.
///
/// It must read no values, always do the same for the same operations, and give arrays that are not empty.
pub type Rewrite<'a> = &'a dyn Fn(&[&Node], &[&Node]) -> Result<Vec<Node>>;

/// What one [`Rewrite`] has made of each function that it met twice. A callee has a plan of its own, which work that
/// never comes again would not repay.
#[derive(Default)]
pub struct Replay(Findings<Option<Arc<Callee>>>);

impl Replay {
    /// The values of `rewrite(bases, roots)`.
    pub fn apply(&mut self, bases: &[&Node], roots: &[&Node], rewrite: Rewrite<'_>) -> Result<Vec<Node>> {
        let Some(work) = self.0.work(bases, roots) else {
            return rewrite(bases, roots);
        };
        let Some(callee) = self.0.get(&work) else {
            self.0.insert(&work, None);
            return rewrite(bases, roots);
        };
        let operands = Vec::from_iter(bases.iter().copied().chain(&work.captures).cloned());
        if callee.is_none() {
            *callee = rewritten(&work.function(), &operands, bases.len(), rewrite);
        }
        let Some(callee) = callee else { return rewrite(bases, roots) };
        let types = Vec::from_iter(callee.function.values().map(|(ty, _)| ty));
        let results = Vec::from_iter(callee.function.outputs().iter().map(|&output| types[output].clone()));
        Ok(record_call(roots[0].device(), Op::Call(callee.clone()), &operands, &results))
    }
}

/// What `rewrite` makes of `function`, as a function of the same inputs, whose first are the `bases`.
fn rewritten(
    function: &Function,
    operands: &[Node],
    bases: usize,
    rewrite: Rewrite<'_>,
) -> Option<Arc<Callee>> {
    // Their results may be held, and a callee would compute them again.
    if function.body().iter().any(|line| matches!(line.op, Op::Task(_))) {
        return None;
    }
    let (device, mut values) =
        (operands.first()?.device(), operands.iter().map(opaque).collect::<Option<Vec<_>>>()?);
    for line in function.body() {
        let (ty, read) =
            (&line.results[0], Vec::from_iter(line.operands.iter().map(|&operand| &values[operand])));
        values.push(record(device, ty.dtype, &ty.shape, line.op.clone(), &read));
    }
    let inputs = Vec::from_iter(&values[..operands.len()]);
    let roots = Vec::from_iter(function.outputs().iter().map(|&output| &values[output]));
    let results = rewrite(&inputs[..bases], &roots).ok()?;
    let recording = pending_work(&inputs, &Vec::from_iter(&results))?;
    // Recording may have set off an evaluation, whose results would be this step's for ever.
    recording.captures.is_empty().then(|| recording.into_callee().0)
}

/// A pending copy that nothing looks through. A slice of the stored array would be another stored array, with no
/// record of where it came from.
fn opaque(node: &Node) -> Option<Node> {
    if node.is_empty() {
        return Some(node.clone());
    }
    let whole = (ViewMap::permuting(0..node.rank()), &Tensor::from(node.clone()));
    Tensor::assemble(node.shape(), vec![whole], None).ok().map(|copy| copy.node)
}
