//! Writing a short axis out as separate values, one for each position.
//!
//! Positions as `[n, 3]` become `x`, `y` and `z`. Then `p.slice(s![.., 0])` is just `x`, a `stack` is
//! just its parts, and `(p * p).sum(1)` is two additions. So code on vectors fuses exactly as the same
//! code on three arrays does. The three are put together only where something needs the whole.

use super::Request;
use super::rewrite::{Noted, Rewriter};
use crate::ir::{
    Binary, Block, EdgeRange, Instruction, Layout, MapOp, Op, Reduction, Shape, Type, ValueId, ViewMap,
};

/// Up to this extent an axis is always worth unrolling: vectors in space, colours, quaternions.
const SHORT: usize = 4;
/// A stack of up to this many parts is too, if the function stays within [`MOST_LINES`].
const MOST_PARTS: usize = 27;
const MOST_LINES: usize = 4096;

struct Unroller<'a> {
    old: &'a Noted,
    types: Vec<&'a Type>,
    /// By value: the axis that is unrolled.
    axes: Vec<Option<usize>>,
    new: Rewriter<'a>,
    /// By value: the new value at each position of that axis, which it keeps with extent 1.
    components: Vec<Vec<ValueId>>,
}

/// What an instruction does with the components of its first operand.
enum Follow {
    /// Its result has components along this axis.
    Along(usize),
    /// It picks or combines them.
    Ends,
}

pub(super) fn with_short_axes_unrolled(old: &Noted, request: &Request) -> Noted {
    let (lines, count) = (old.lines(), old.notes.len());
    let (axes, components) = (vec![None; count], vec![Vec::new(); count]);
    let mut unroller = Unroller { old, types: old.types(), axes, new: Rewriter::new(old), components };
    unroller.mark(&lines);
    let mut needs_whole = vec![false; count];
    old.function.outputs().iter().for_each(|&output| needs_whole[output] = true);
    for &(id, line) in &lines {
        for (position, &operand) in line.operands.iter().enumerate() {
            needs_whole[operand] |= !unroller.takes_components(id, line, position);
        }
    }
    for (id, line) in lines {
        unroller.rewrite(id, line);
        if unroller.axes[id].is_some() && (needs_whole[id] || old.notes[id].hold(request).is_held) {
            unroller.join(id, needs_whole[id]);
        }
    }
    unroller.new.finish()
}

fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    shape[axis] = extent;
    shape
}

/// The operation that combines components as a reduction does. Narrow floats add up in `f32`.
fn combination(reduction: Reduction, ty: &Type) -> Option<Op> {
    let binary = match reduction {
        _ if ty.dtype.size() < 4 => return None,
        Reduction::Sum => Binary::Add,
        Reduction::Prod => Binary::Mul,
        Reduction::Min => Binary::Min,
        Reduction::Max => Binary::Max,
        Reduction::ArgMin | Reduction::ArgMax => return None,
    };
    Some(Op::Map(MapOp::Binary(binary)))
}

impl Unroller<'_> {
    /// Starts from stacks and short reductions, and spreads through the arithmetic round them.
    fn mark(&mut self, lines: &[(ValueId, &Instruction)]) {
        let definitions = self.old.definitions();
        let mut is_piece = vec![false; definitions.len()];
        for (_, line) in lines {
            if let Op::Assemble(regions) = &line.op {
                line.operands[..regions.len()].iter().for_each(|&piece| is_piece[piece] = true);
            }
        }
        let is_map =
            |id: ValueId| !is_piece[id] && definitions[id].is_some_and(|line| matches!(line.op, Op::Map(_)));
        for &(id, line) in lines {
            match line.op {
                Op::Assemble(ref regions) if regions.len() == line.operands.len() => {
                    let with_axis =
                        || lines.iter().filter(|(_, line)| line.results[0].shape.contains(&regions.len()));
                    let is_affordable = regions.len() <= SHORT
                        || (regions.len() <= MOST_PARTS && with_axis().count() * regions.len() <= MOST_LINES);
                    let is_stacked = |&axis: &usize| self.written_positions(id, line, axis).is_some();
                    self.axes[id] =
                        (0..self.types[id].shape.len()).filter(|_| is_affordable).find(is_stacked);
                }
                Op::Reduce { op, axes } if axes.is_power_of_two() && is_map(line.operands[0]) => {
                    let (operand, axis) = (line.operands[0], axes.ilog2() as usize);
                    if self.types[operand].shape[axis] <= SHORT && combination(op, self.types[id]).is_some() {
                        self.axes[operand].get_or_insert(axis);
                    }
                }
                _ => {}
            }
        }
        for _ in 0..2 {
            for &(id, line) in lines.iter().rev().filter(|(id, _)| is_map(*id)) {
                for &operand in line.operands.iter().filter(|&&operand| is_map(operand)) {
                    let own = self.axes[id].and_then(|axis| self.aligned(operand, id, axis));
                    self.axes[operand] = self.axes[operand].or(own);
                }
            }
            for &(id, line) in lines.iter().filter(|(id, _)| !is_piece[*id]) {
                // What follows its operand must do so along the operand's final axis.
                if !is_map(id)
                    && !matches!(line.op, Op::Assemble(ref own) if own.len() == line.operands.len())
                {
                    self.axes[id] = None;
                }
                self.axes[id] = self.axes[id].or_else(|| self.inherited(id, line));
            }
        }
    }

    /// The long axis of an operand of the map `id` that broadcasts to its `axis`.
    fn aligned(&self, operand: ValueId, id: ValueId, axis: usize) -> Option<usize> {
        let shape = &self.types[operand].shape;
        (axis + shape.len()).checked_sub(self.types[id].shape.len()).filter(|&own| shape[own] > 1)
    }

    /// If each region of an assembly is one whole slice along `axis`, their positions.
    fn written_positions(&self, id: ValueId, line: &Instruction, axis: usize) -> Option<Vec<usize>> {
        let (Op::Assemble(regions), whole) = (&line.op, &self.types[id].shape) else { return None };
        let position = |(region, &piece): (&Layout, &ValueId)| {
            let Block(runs) = Block::of(whole, (region, &self.types[piece].shape)).filter(Block::is_solid)?;
            let is_slice = runs.iter().map(|run| run.len).eq(with_extent(whole, axis, 1))
                && runs.iter().filter_map(|run| run.axis).is_sorted();
            is_slice.then_some(runs[axis].start)
        };
        let is_possible = whole[axis] > 1 && self.old.notes[id].is_fixed();
        is_possible.then(|| regions.iter().zip(&line.operands).map(position).collect())?
    }

    fn inherited(&self, id: ValueId, line: &Instruction) -> Option<usize> {
        let rank = |id: ValueId| self.types[id].shape.len();
        match &line.op {
            Op::Map(_) => line.operands.iter().find_map(|&own| Some(self.axes[own]? + rank(id) - rank(own))),
            Op::Assemble(regions) => {
                let axis = self.axes[*line.operands.get(regions.len())?]?;
                self.written_positions(id, line, axis).map(|_| axis)
            }
            _ => match self.follow(id, line)? {
                Follow::Along(axis) => Some(axis),
                Follow::Ends => None,
            },
        }
    }

    /// For an instruction of one operand, if that is unrolled and it can take the components.
    fn follow(&self, id: ValueId, line: &Instruction) -> Option<Follow> {
        let &[operand] = &line.operands[..] else { return None };
        let (axis, from, to) = (self.axes[operand]?, &self.types[operand].shape, &self.types[id].shape);
        let long = |shape: &Shape| Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] > 1));
        match line.op {
            Op::View(ref map) if self.old.notes[id].is_fixed() => {
                let terms = || map.terms.iter().filter(|term| term.input == axis);
                let Some(term) = terms().next() else { return Some(Follow::Ends) };
                let is_alone = map.terms.iter().filter(|other| other.output == term.output).count() == 1;
                (is_alone && terms().count() == 1 && to[term.output] > 1)
                    .then_some(Follow::Along(term.output))
            }
            Op::Reshape => {
                let (old, new) = (long(from), long(to));
                let is_same = old.iter().map(|&axis| from[axis]).eq(new.iter().map(|&axis| to[axis]));
                is_same.then(|| Follow::Along(new[old.partition_point(|&own| own < axis)]))
            }
            Op::Shifted { .. } => (to[axis] == from[axis]).then_some(Follow::Along(axis)),
            Op::Reduce { axes, .. } if axes >> axis & 1 == 0 => Some(Follow::Along(axis)),
            Op::Reduce { op, .. } => combination(op, self.types[operand]).map(|_| Follow::Ends),
            _ => None,
        }
    }

    /// Whether an instruction reads the components of its operand at `position`, and not the whole.
    fn takes_components(&self, id: ValueId, line: &Instruction, position: usize) -> bool {
        let operand = line.operands[position];
        match (&line.op, self.axes[id]) {
            (Op::Map(_), Some(axis)) => self.aligned(operand, id, axis) == self.axes[operand],
            (Op::Assemble(regions), Some(_)) => position == regions.len(),
            (Op::Map(_) | Op::Assemble(_), None) => false,
            _ => self.follow(id, line).is_some(),
        }
    }

    /// An old value at one `position` along `axis`.
    fn component(&mut self, value: ValueId, axis: usize, position: usize) -> ValueId {
        if self.axes[value] == Some(axis) {
            return self.components[value][position];
        }
        let shape = with_extent(&self.types[value].shape, axis, 1);
        let mut map = ViewMap::broadcasting(&shape, shape.len());
        map.starts[axis] = position;
        self.new.push_shaped(Op::View(Box::new(map)), &[self.new.renamed[value]], &shape)
    }

    fn rewrite(&mut self, id: ValueId, line: &Instruction) {
        if let Some(axis) = self.axes[id] {
            let positions = 0..self.types[id].shape[axis];
            self.components[id] =
                positions.map(|position| self.result_at(id, line, axis, position)).collect();
            return;
        }
        let is_special = matches!(line.op, Op::Map(_) | Op::Assemble(_));
        if is_special || self.follow(id, line).is_none() {
            return self.new.keep(id, line);
        }
        let (operand, ty) = (line.operands[0], self.types[id].clone());
        let (axis, parts) = (self.axes[operand].expect("it was followed"), self.components[operand].clone());
        let result = match line.op {
            Op::View(ref map) => {
                let mut map = map.clone();
                let part = parts[std::mem::take(&mut map.starts[axis])];
                self.new.push(Op::View(map), &[part], ty)
            }
            Op::Reduce { op, axes } => {
                let (combine, each) =
                    (combination(op, &ty).expect("it was followed"), self.new.types[parts[0]].clone());
                let add = |total, &part| self.new.push(combine.clone(), &[total, part], each.clone());
                let (total, axes) = (parts[1..].iter().fold(parts[0], add), axes & !(1 << axis));
                if axes == 0 { total } else { self.new.push(Op::Reduce { op, axes }, &[total], ty) }
            }
            _ => unreachable!("nothing else ends an unrolled axis"),
        };
        self.new.replace(id, result);
    }

    /// Adds the component of an instruction's result at one `position` along `axis`.
    fn result_at(&mut self, id: ValueId, line: &Instruction, axis: usize, position: usize) -> ValueId {
        let ty = Type { shape: with_extent(&self.types[id].shape, axis, 1), ..*self.types[id] };
        let (first, last) = (line.operands[0], line.operands[line.operands.len() - 1]);
        match line.op {
            Op::Map(_) => {
                let operand = |&operand: &ValueId| match self.aligned(operand, id, axis) {
                    Some(own) => self.component(operand, own, position),
                    None => self.new.renamed[operand],
                };
                let operands = Vec::from_iter(line.operands.iter().map(operand));
                self.new.push(line.op.clone(), &operands, ty)
            }
            Op::Assemble(_) => {
                let written = self.written_positions(id, line, axis).expect("it was marked");
                match written.iter().position(|&written| written == position) {
                    Some(piece) => self.new.push(Op::Reshape, &[self.new.renamed[line.operands[piece]]], ty),
                    None => self.components[last][position],
                }
            }
            Op::View(ref map) => {
                let mut map = map.clone();
                let term =
                    map.terms.remove(map.terms.iter().position(|term| term.output == axis).expect("marked"));
                let read =
                    std::mem::take(&mut map.starts[term.input]) as isize + term.step * position as isize;
                self.new.push(Op::View(map), &[self.components[first][read as usize]], ty)
            }
            Op::Shifted { axis: shifted, rule, start } if shifted == axis => {
                let range = EdgeRange { start, step: 1, len: self.components[first].len() };
                self.components[first][range.at(rule, position) as usize]
            }
            _ => self.new.push(line.op.clone(), &[self.components[first][position]], ty),
        }
    }

    /// Puts a value's components together. If it `is_needed`, later readers find them in the whole.
    fn join(&mut self, id: ValueId, is_needed: bool) {
        let (ty, axis) = (self.types[id].clone(), self.axes[id].expect("it is unrolled"));
        let Layout { strides, .. } = Layout::contiguous(&ty.shape);
        let region =
            |position| Layout { offset: position * strides[axis] as usize, strides: strides.clone() };
        let pieces = Vec::from_iter(self.components[id].iter().map(|&component| self.new.copy(component)));
        let whole = self.new.push(Op::Assemble((0..pieces.len()).map(region).collect()), &pieces, ty);
        self.new.replace(id, whole);
        if is_needed {
            self.components[id] = pieces;
        }
    }
}
