//! Following a box of elements back through pending work: what it reads, and how to compute it alone.
//!
//! The planner stores a stencil's input whole, however little of the result is wanted. A halo
//! exchange wants only the edges of one result, and must know that the rest reads no halo.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Body, Inner, Inputs, Node, Op};
use crate::ir::{EdgeRule, MergeableAxes, Shape, ViewMap};

/// A box that is not empty: the positions along each axis.
pub type Region = SmallVec<[Range<usize>; 4]>;

/// The region of all of `shape`.
pub fn whole(shape: &[usize]) -> Region {
    shape.iter().map(|&extent| 0..extent).collect()
}

struct Step {
    node: Node,
    /// `None` where nothing is pending.
    kind: Option<Op>,
    inputs: SmallVec<[usize; 3]>,
}

/// A snapshot of the pending work under some roots of one shape. Inputs come before their readers.
pub struct Derivation {
    steps: Vec<Step>,
    roots: Vec<usize>,
    places: FxHashMap<*const Inner, usize>,
}

impl Derivation {
    /// The work that evaluating `roots` would do.
    pub fn of(roots: &[&Node]) -> Self {
        let key = |node: &Node| Arc::as_ptr(&node.0);
        let (mut steps, mut places) = (Vec::new(), FxHashMap::default());
        let mut stack: Vec<_> = roots.iter().map(|&root| root.clone()).collect();
        while let Some(node) = stack.pop() {
            if places.contains_key(&key(&node)) {
                continue;
            }
            let (kind, inputs) = match &node.state().body {
                Body::Pending(Op::Reshape, inputs) => {
                    let map = ViewMap::reshaping(inputs[0].shape(), MergeableAxes::default(), node.shape());
                    (Some(map.map_or(Op::Reshape, |map| Op::View(Box::new(map)))), inputs.clone())
                }
                Body::Pending(kind, inputs) => (Some(kind.clone()), inputs.clone()),
                _ => (None, Inputs::new()),
            };
            match inputs.iter().map(|input| places.get(&key(input)).copied()).collect() {
                Some(inputs) => {
                    places.insert(key(&node), steps.len());
                    steps.push(Step { node, kind, inputs });
                }
                None => stack.extend([node].into_iter().chain(inputs)),
            }
        }
        Self { roots: roots.iter().map(|root| places[&key(root)]).collect(), steps, places }
    }

    /// Whether the roots' elements in `region` depend on each of `sources` only within `allowed`.
    pub fn reads_only(&self, region: &Region, sources: &[&Node], allowed: &Region) -> bool {
        let needs = self.needs(region);
        let reads =
            sources.iter().filter_map(|node| needs[*self.places.get(&Arc::as_ptr(&node.0))?].as_ref());
        reads
            .flat_map(|read| read.iter().zip(allowed))
            .all(|(read, all)| all.start <= read.start && read.end <= all.end)
    }

    /// The roots' elements in `region`, as new work that computes little else.
    pub fn narrowed(&self, region: &Region) -> Vec<Node> {
        let needs = self.needs(region);
        let need = |index: usize| needs[index].as_ref().expect("every step leads to a root");
        let mut parts: Vec<Node> = Vec::with_capacity(self.steps.len());
        for (index, step) in self.steps.iter().enumerate() {
            let region = need(index);
            let source = |input: usize| step.source(region, self.steps[input].node.shape());
            let kind = step.narrowed_kind(region, || source(step.inputs[0]));
            parts.push(match kind {
                Some(kind) => {
                    let inputs =
                        step.inputs.iter().map(|&input| cut(&parts[input], need(input), &source(input)));
                    record(&step.node, region, kind, inputs.collect())
                }
                None => cut(&step.node, &whole(step.node.shape()), region),
            });
        }
        self.roots.iter().map(|&root| cut(&parts[root], need(root), region)).collect()
    }

    /// For each step, the least box round all that the roots' `region` reads of it.
    fn needs(&self, region: &Region) -> Vec<Option<Region>> {
        let mut needs = vec![None; self.steps.len()];
        self.roots.iter().for_each(|&root| needs[root] = Some(region.clone()));
        for (index, step) in self.steps.iter().enumerate().rev() {
            let Some(region) = needs[index].clone() else { continue };
            for &input in &step.inputs {
                let more = step.source(&region, self.steps[input].node.shape());
                for (all, more) in needs[input].get_or_insert_with(|| more.clone()).iter_mut().zip(&more) {
                    *all = all.start.min(more.start)..all.end.max(more.end);
                }
            }
        }
        needs
    }
}

impl Step {
    /// What its `region` reads of an input of `shape`.
    fn source(&self, region: &Region, shape: &[usize]) -> Region {
        let mut source = whole(shape);
        match self.kind {
            Some(Op::Map(_)) => {
                let axes = source.iter_mut().rev().zip(region.iter().rev());
                axes.filter(|(all, _)| all.end > 1).for_each(|(all, read)| *all = read.clone());
            }
            Some(Op::View(ref map)) => {
                source = first_read(map, region).into_iter().map(|first| first..first + 1).collect();
                for term in &map.terms {
                    let reach = term.step.unsigned_abs() * (region[term.output].len() - 1);
                    let read = &mut source[term.input];
                    if term.step < 0 { read.start -= reach } else { read.end += reach }
                }
            }
            Some(Op::Reduce { axes, .. }) => {
                (0..shape.len())
                    .filter(|axis| axes >> axis & 1 == 0)
                    .for_each(|axis| source[axis] = region[axis].clone());
            }
            Some(Op::Shifted { axis, kind, start }) => {
                let ends = [region[axis].start, region[axis].end - 1].map(|at| start + at as isize);
                let [first, last] = ends.map(|at| at.clamp(0, shape[axis] as isize - 1));
                source = region.clone();
                let is_direct = kind == EdgeRule::Clamp || [first, last] == ends;
                source[axis] = if is_direct { first as usize..last as usize + 1 } else { 0..shape[axis] };
            }
            _ => {}
        }
        source
    }

    /// What makes its `region` from inputs cut to their sources, unless it is best cut from the whole.
    fn narrowed_kind(&self, region: &Region, source: impl Fn() -> Region) -> Option<Op> {
        match *self.kind.as_ref()? {
            _ if *region == whole(self.node.shape()) => None,
            ref kind @ (Op::Map(_) | Op::Reduce { .. }) => Some(kind.clone()),
            Op::Inside { axis, start, len } => {
                Some(Op::Inside { axis, start: start + region[axis].start as isize, len })
            }
            Op::Shifted { axis, kind, start } => Some(Op::Shifted {
                axis,
                kind,
                start: start + region[axis].start as isize - source()[axis].start as isize,
            }),
            Op::View(ref map) => {
                let starts =
                    first_read(map, region).into_iter().zip(source()).map(|(first, read)| first - read.start);
                Some(Op::View(Box::new(ViewMap { starts: starts.collect(), terms: map.terms.clone() })))
            }
            _ => None,
        }
    }
}

/// The coordinates that a view reads for the first element of `region`.
fn first_read(map: &ViewMap, region: &Region) -> Shape {
    let mut first = map.starts.clone();
    for term in &map.terms {
        first[term.input] =
            first[term.input].wrapping_add_signed(term.step * region[term.output].start as isize);
    }
    first
}

fn extents(region: &Region) -> Shape {
    region.iter().map(Range::len).collect()
}

fn view(node: &Node, region: &Region, map: &ViewMap) -> Node {
    node.view("slice", &extents(region), map).expect("a part is no larger than the whole")
}

/// A node like `original`, for its `region`.
fn record(original: &Node, region: &Region, kind: Op, inputs: Inputs) -> Node {
    match kind {
        Op::View(map) => view(&inputs[0], region, &map),
        kind => {
            let inputs: SmallVec<[&Node; 3]> = inputs.iter().collect();
            Node::pending(original.device(), original.dtype(), &extents(region), kind, &inputs)
        }
    }
}

/// The `wanted` elements, out of a node that holds those in `held`.
fn cut(node: &Node, held: &Region, wanted: &Region) -> Node {
    if held == wanted {
        return node.clone();
    }
    let starts = wanted.iter().zip(held).map(|(wanted, held)| wanted.start - held.start).collect();
    view(node, wanted, &ViewMap { starts, ..ViewMap::permuting(0..held.len()) })
}
