//! Following a box of elements back through pending work: what it reads, and how to compute it alone.
//!
//! Row 5 of a five-point stencil reads rows 4 to 6 of its input. The planner would store that input
//! whole. A halo exchange wants only the edges of one result, and must know that the rest reads no halo.

use std::ops::Range;

use smallvec::SmallVec;

use super::claim::Claim;
use super::{Node, record};
use crate::ir::{EdgeRule, Function, Instruction, Layout, MergeableAxes, Op, Shape, Type, ViewMap};
use crate::plan::Purpose;

/// A box that is not empty: the positions along each axis.
pub type Region = SmallVec<[Range<usize>; 4]>;

/// The region of all of `shape`.
pub fn whole(shape: &[usize]) -> Region {
    shape.iter().map(|&extent| 0..extent).collect()
}

/// The pending work under some roots of one shape.
pub struct Derivation {
    function: Function,
    /// By value.
    nodes: Vec<Option<Node>>,
}

impl Derivation {
    /// The work that evaluating `roots` would do. There is at least one.
    pub fn of(roots: &[&Node]) -> Self {
        let walk = Claim::of(roots[0].device(), roots, Purpose::Read, |_| true);
        let function = walk.function();
        Self { nodes: (0..function.values().count()).map(|value| walk.node_of(value)).collect(), function }
    }

    /// Whether the roots' elements in `region` depend on each of `sources` only within `allowed`.
    pub fn reads_only(&self, region: &Region, sources: &[&Node], allowed: &Region) -> bool {
        let is_source = |node: &Option<Node>| {
            node.as_ref().is_some_and(|node| sources.iter().any(|source| source.is(node)))
        };
        let is_allowed = |read: Region| {
            read.iter().zip(allowed).all(|(read, all)| all.start <= read.start && read.end <= all.end)
        };
        self.needs(region)
            .into_iter()
            .zip(&self.nodes)
            .all(|(need, node)| !is_source(node) || need.is_none_or(is_allowed))
    }

    /// The roots' elements in `region`, as new work that computes little else.
    pub fn narrowed(&self, region: &Region) -> Vec<Node> {
        let (needs, values) = (self.needs(region), Vec::from_iter(self.function.values()));
        let mut parts: Vec<Option<(Node, &Region)>> = Vec::new();
        let cut_part = |part: &Option<(Node, &Region)>, wanted: &Region| {
            part.as_ref().map(|(part, held)| cut(part, held, wanted)).expect("what is read is needed")
        };
        for (((ty, definition), need), node) in values.iter().zip(&needs).zip(&self.nodes) {
            let part = need.as_ref().zip(node.as_ref()).map(|(region, node)| {
                let narrowed = definition.filter(|_| *region != whole(&ty.shape)).and_then(|(line, _)| {
                    let (op, reads) = reads(line, region, &values);
                    let pairs = line.operands.iter().zip(&reads).filter(|(_, read)| !is_empty(read));
                    let operands = Vec::from_iter(pairs.map(|(&id, read)| cut_part(&parts[id], read)));
                    Some(record(node.device(), ty.dtype, &extents(region), op?, &Vec::from_iter(&operands)))
                });
                (narrowed.unwrap_or_else(|| cut(node, &whole(&ty.shape), region)), region)
            });
            parts.push(part);
        }
        self.function.outputs().iter().map(|&root| cut_part(&parts[root], region)).collect()
    }

    /// For each value, the least box round all that the roots' `region` reads of it.
    fn needs(&self, region: &Region) -> Vec<Option<Region>> {
        let (mut needs, values) = (vec![None; self.nodes.len()], Vec::from_iter(self.function.values()));
        self.function.outputs().iter().for_each(|&root| needs[root] = Some(region.clone()));
        for (id, &(_, definition)) in values.iter().enumerate().rev() {
            let (Some(region), Some((line, _))) = (needs[id].clone(), definition) else { continue };
            let pairs = line.operands.iter().zip(reads(line, &region, &values).1);
            for (&operand, more) in pairs.filter(|(_, read)| !is_empty(read)) {
                for (all, more) in needs[operand].get_or_insert_with(|| more.clone()).iter_mut().zip(&more) {
                    *all = all.start.min(more.start)..all.end.max(more.end);
                }
            }
        }
        needs
    }
}

/// What `region` of an instruction's result reads of each operand. With it comes the operation that
/// makes the region from just those boxes, unless the region is best cut from the whole result.
fn reads<D>(line: &Instruction, region: &Region, values: &[(&Type, D)]) -> (Option<Op>, Vec<Region>) {
    let mut reads = Vec::from_iter(line.operands.iter().map(|&operand| whole(&values[operand].0.shape)));
    let op = match line.op {
        Op::Map(_) => {
            let axes = reads.iter_mut().flat_map(|read| read.iter_mut().rev().zip(region.iter().rev()));
            axes.filter(|(all, _)| all.end > 1).for_each(|(all, read)| *all = read.clone());
            Some(line.op.clone())
        }
        Op::Reduce { axes, .. } => {
            (0..region.len())
                .filter(|axis| axes >> axis & 1 == 0)
                .for_each(|axis| reads[0][axis] = region[axis].clone());
            Some(line.op.clone())
        }
        Op::Inside { axis, start, len } => {
            Some(Op::Inside { axis, start: start + region[axis].start as isize, len })
        }
        Op::Shifted { axis, rule, start } => {
            let (all, ends) = (
                reads[0][axis].clone(),
                [region[axis].start, region[axis].end - 1].map(|at| start + at as isize),
            );
            let [first, last] = ends.map(|at| at.clamp(0, all.end as isize - 1));
            let is_direct = rule == EdgeRule::Clamp || [first, last] == ends;
            reads[0] = region.clone();
            reads[0][axis] = if is_direct { first as usize..last as usize + 1 } else { all };
            Some(Op::Shifted { axis, rule, start: ends[0] - reads[0][axis].start as isize })
        }
        Op::View(ref map) => Some(narrowed_view(map, region, &mut reads[0])),
        Op::Reshape => {
            ViewMap::reshaping(&extents(&reads[0]), MergeableAxes::default(), &line.results[0].shape)
                .map(|map| narrowed_view(&map, region, &mut reads[0]))
        }
        Op::Assemble(ref pieces) if pieces.len() == reads.len() => {
            narrowed_join(pieces, &line.results[0].shape, region, &mut reads)
        }
        Op::Iota | Op::Gather { .. } | Op::Assemble(_) | Op::Task(_) | Op::Call(_) | Op::Mark(_) => None,
    };
    (op, reads)
}

/// If each piece of a join of `shape` is a box, narrows its read to what is in `region`, and gives the join of those.
fn narrowed_join(pieces: &[Layout], shape: &[usize], region: &Region, reads: &mut [Region]) -> Option<Op> {
    let (outer, inner) = (Layout::contiguous(shape), Layout::contiguous(&extents(region)));
    let start = |piece: &Layout, axis: usize| piece.offset / outer.strides[axis] as usize % shape[axis];
    let is_box = |(piece, all): (&Layout, &Region)| {
        let fits = |axis: usize| {
            all[axis].end == 1
                || (piece.strides[axis] == outer.strides[axis]
                    && start(piece, axis) + all[axis].end <= shape[axis])
        };
        all.len() == shape.len() && (0..shape.len()).all(fits)
    };
    if !pieces.iter().zip(&*reads).all(is_box) {
        return None;
    }
    let mut kept = Vec::new();
    for (piece, read) in pieces.iter().zip(reads) {
        let mut starts = Shape::new();
        for (axis, (read, wanted)) in read.iter_mut().zip(region).enumerate() {
            let first = start(piece, axis);
            *read = wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(read.end);
            starts.push(first.saturating_sub(wanted.start));
        }
        if !is_empty(read) {
            let terms = ViewMap::permuting(0..shape.len())
                .terms
                .into_iter()
                .filter(|term| read[term.output].len() > 1)
                .collect();
            kept.push(inner.viewed(&ViewMap { starts, terms }, shape.len()));
        }
    }
    Some(Op::Assemble(kept))
}

/// Such a read is of an operand that is not needed.
fn is_empty(read: &Region) -> bool {
    read.iter().any(Range::is_empty)
}

/// Sets `read` to the box that `region` of a view reads, and gives the same view of that box.
fn narrowed_view(map: &ViewMap, region: &Region, read: &mut Region) -> Op {
    let mut first = map.starts.clone();
    for term in &map.terms {
        first[term.input] =
            first[term.input].wrapping_add_signed(term.step * region[term.output].start as isize);
    }
    *read = first.iter().map(|&first| first..first + 1).collect();
    for term in &map.terms {
        let reach = term.step.unsigned_abs() * (region[term.output].len() - 1);
        if term.step < 0 { read[term.input].start -= reach } else { read[term.input].end += reach }
    }
    view(first.iter().zip(&*read).map(|(first, read)| first - read.start).collect(), map, region)
}

/// A view with these `starts` and the steps of `map`, whose result is as large as `region`.
fn view(starts: Shape, map: &ViewMap, region: &Region) -> Op {
    let terms = map.terms.iter().copied().filter(|term| region[term.output].len() > 1).collect();
    Op::View(Box::new(ViewMap { starts, terms }))
}

fn extents(region: &Region) -> Shape {
    region.iter().map(Range::len).collect()
}

/// The `wanted` elements, out of a node that holds those in `held`.
fn cut(node: &Node, held: &Region, wanted: &Region) -> Node {
    if held == wanted {
        return node.clone();
    }
    let starts = wanted.iter().zip(held).map(|(wanted, held)| wanted.start - held.start).collect();
    record(
        node.device(),
        node.dtype(),
        &extents(wanted),
        view(starts, &ViewMap::permuting(0..held.len()), wanted),
        &[node],
    )
}
