//! Writing a group as a row program.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::builder::{Builder, Lowered};
use super::coordinates::{Coordinate, Shifted, Variable};
use super::fuse::{Fusion, Role, Use};
use super::group::{Fit, Group};
use super::schedule::Location;
use super::vertex::{Form, Vertex};
use super::widen::Parts;
use crate::DType;
use crate::graph::Op;
use crate::ir::{
    Access, Binary, EdgeIndex, EdgeRule, Layout, RegisterType, RowOp, RowValue, Scope, Shape, Storage, Store,
    Unary, part_of,
};

struct Lowering<'a> {
    vertices: &'a [Vertex],
    uses: &'a [Use],
    locations: &'a [Option<Location>],
    group: &'a Group,
    /// For each axis of the group, its number in the program.
    axes: Shape,
    builder: Builder,
    /// By use.
    values: FxHashMap<usize, Parts>,
}

pub(super) fn lower(
    vertices: &[Vertex],
    fusion: &Fusion,
    locations: &[Option<Location>],
    group: &Group,
) -> Lowered {
    let order: Shape = group.rows.iter().chain(group.columns.iter()).chain(group.inner.iter()).collect();
    let mut axes: Shape = smallvec![0; order.len()];
    order.iter().enumerate().for_each(|(number, &axis)| axes[axis] = number);
    let extents: Shape = order.iter().map(|&axis| group.extents[axis]).collect();
    let builder = Builder::new(&extents, group.rows.iter().count(), group.columns.iter().count());
    let mut lowering = Lowering {
        vertices,
        uses: &fusion.uses,
        locations,
        group,
        axes,
        builder,
        values: FxHashMap::default(),
    };

    // The fuser met the targets last to first.
    for target in group.targets.iter().rev() {
        let read = &fusion.uses[target.value];
        let location = match group.piece {
            Some((whole, piece)) => {
                let Form::Op(Op::Assemble(regions)) = &vertices[whole].form else {
                    unreachable!("it has pieces")
                };
                Location { slot: lowering.location(whole).slot, layout: regions[piece].clone() }
            }
            None => lowering.location(read.vertex).clone(),
        };
        let value = lowering.value_of(target.value);
        lowering.store(
            read,
            &location,
            value,
            if target.axes.meets(group.columns) { Scope::Element } else { Scope::Row },
        );
    }
    lowering.builder.finish()
}

/// The buffer elements that one element of `dtype` takes.
fn part_count(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

impl<'a> Lowering<'a> {
    fn location(&self, vertex: usize) -> &'a Location {
        self.locations[vertex].as_ref().expect("what is loaded or stored has a place")
    }

    /// Emits a use after what it depends on. Chains can be long, so this does not recurse.
    fn value_of(&mut self, wanted: usize) -> Parts {
        let mut stack = vec![wanted];
        while let Some(&index) = stack.last() {
            let read = &self.uses[index];
            let positions =
                read.at.iter().flat_map(|coordinate| &coordinate.terms).filter_map(|term| match term.0 {
                    Variable::Position { of, .. } => Some(of),
                    _ => None,
                });
            match positions
                .chain(read.inputs.iter().copied())
                .find(|needed| !self.values.contains_key(needed))
            {
                Some(needed) => stack.push(needed),
                None => {
                    let value = self.emit(read);
                    self.values.insert(index, value);
                    stack.pop();
                }
            }
        }
        self.values[&wanted]
    }

    fn emit(&mut self, read: &Use) -> Parts {
        let vertex = &self.vertices[read.vertex];
        let operands: SmallVec<[Parts; 3]> = read.inputs.iter().map(|input| self.values[input]).collect();
        let operand_dtype = vertex.inputs.last().map_or(vertex.dtype, |&input| self.vertices[input].dtype);
        match (&vertex.form, read.role) {
            (_, Role::Loaded) => self.load(read),
            (&Form::Splat(at), _) => self.literal(at, vertex.dtype),
            (&Form::Inline(at), _) => self.inline(read, at),
            (Form::Op(Op::Iota), _) => self.position(read, RegisterType::carrying(vertex.dtype)).into(),
            (&Form::Op(Op::Inside { axis, start, len }), _) => self.inside(&read.at[axis], start, len).into(),
            (&Form::Op(Op::Map(op)), _) => self.builder.map(op, operand_dtype, vertex.dtype, &operands),
            (&Form::Op(Op::Reduce { op, .. }), role) => {
                let along = if role == Role::Reduced(Fit::Nested) { RowOp::Nested } else { RowOp::Reduce };
                self.builder.reduce(along, op, operand_dtype, operands[0].real).into()
            }
            // Views, folds and gathers have done their work in their input's coordinates.
            _ => operands[operands.len() - 1],
        }
    }

    /// The address of one part of the element `at`, and the index that completes it.
    fn address(
        &mut self,
        at: &[Coordinate],
        layout: &Layout,
        parts: usize,
        part: usize,
    ) -> (Access, Option<RowValue>) {
        let mut sum = Coordinate { offset: (layout.offset * parts + part) as isize, ..Coordinate::default() };
        at.iter()
            .zip(&layout.strides)
            .for_each(|(coordinate, stride)| sum.add(coordinate, stride * parts as isize));
        let mut access =
            Access { offset: sum.offset, strides: smallvec![0; self.axes.len()], ..Access::default() };
        let mut index = None;
        for (variable, stride) in sum.terms {
            match variable {
                Variable::Axis(axis) => access.strides[self.axes[axis]] = stride,
                Variable::Folded(EdgeIndex { axis, kind }, range) => {
                    access
                        .folds
                        .push((self.builder.fold(EdgeIndex { axis: self.axes[axis], kind }, range), stride));
                }
                Variable::Position { of, len } => {
                    access.index_stride = stride;
                    let last = self.argument(len as isize - 1, RegisterType::U32);
                    index = Some(self.builder.binary(Binary::Min, self.values[&of].real, last));
                }
            }
        }
        (access, index)
    }

    /// A number that depends on shapes, passed as an address so that it is not in the kernel's text.
    fn argument(&mut self, number: isize, ty: RegisterType) -> RowValue {
        let access = Access { offset: number, strides: smallvec![0; self.axes.len()], ..Access::default() };
        let access = self.builder.access(access);
        self.builder.push(RowOp::Address(access), ty)
    }

    fn buffer(&mut self, vertex: &Vertex, location: &Location) -> usize {
        let span = location.layout.span(&vertex.shape).end * part_count(vertex.dtype);
        self.builder.buffer(location.slot, Storage::of(part_of(vertex.dtype)), span)
    }

    fn load(&mut self, read: &Use) -> Parts {
        let (vertex, location) = (&self.vertices[read.vertex], self.location(read.vertex));
        let (buffer, dtype) = (self.buffer(vertex, location), part_of(vertex.dtype));
        Parts::from_fn(vertex.dtype, |part| {
            let (access, index) = self.address(&read.at, &location.layout, part_count(vertex.dtype), part);
            let access = self.builder.access(access);
            let raw = self.builder.push(RowOp::Load { buffer, access, index }, Storage::of(dtype).ty());
            self.builder.decode(dtype, raw)
        })
    }

    fn store(&mut self, read: &Use, location: &Location, value: Parts, scope: Scope) {
        let vertex = &self.vertices[read.vertex];
        let (buffer, parts) = (self.buffer(vertex, location), part_count(vertex.dtype));
        for part in 0..parts {
            let (access, _) = self.address(&read.at, &location.layout, parts, part);
            let (access, value) =
                (self.builder.access(access), self.builder.encode(vertex.dtype, value.part(part)));
            self.builder.store(Store { buffer, access, value, scope });
        }
    }

    fn literal(&mut self, at: usize, dtype: DType) -> Parts {
        let part_dtype = part_of(dtype);
        Parts::from_fn(dtype, |part| {
            let raw = self.builder.scalar(at + part * part_dtype.size(), Storage::of(part_dtype));
            self.builder.decode(part_dtype, raw)
        })
    }

    /// An element of an inline array, picked from among the kernel's arguments.
    fn inline(&mut self, read: &Use, at: usize) -> Parts {
        let Vertex { dtype, len, .. } = self.vertices[read.vertex];
        let position = self.position(read, RegisterType::U32);
        (1..len).fold(self.literal(at, dtype), |earlier, element| {
            let value = self.literal(at + element * dtype.size(), dtype);
            let is_chosen = self.builder.binary_with(Binary::Eq, position, element as u64);
            Parts::from_fn(dtype, |part| self.builder.select(is_chosen, value.part(part), earlier.part(part)))
        })
    }

    /// The row-major position that a use reads.
    fn position(&mut self, read: &Use, ty: RegisterType) -> RowValue {
        let (mut access, index) =
            self.address(&read.at, &Layout::contiguous(&self.vertices[read.vertex].shape), 1, 0);
        let stride = std::mem::take(&mut access.index_stride);
        let access = self.builder.access(access);
        let position = self.builder.push(RowOp::Address(access), ty);
        let Some(index) = index else { return position };
        let (index, size) = (self.builder.unary(Unary::Cast(ty), index), self.argument(stride.abs(), ty));
        let distance = self.builder.binary(Binary::Mul, index, size);
        self.builder.binary(if stride < 0 { Binary::Sub } else { Binary::Add }, position, distance)
    }

    fn inside(&mut self, coordinate: &Coordinate, start: isize, len: usize) -> RowValue {
        match coordinate.shifted(start, len, &self.group.extents).expect("its role was checked") {
            Shifted::Inside(_) => self.builder.constant(RegisterType::Bool, 1),
            Shifted::Outside(_) => self.builder.constant(RegisterType::Bool, 0),
            Shifted::Crossing(axis, range) => {
                let fold =
                    self.builder.fold(EdgeIndex { axis: self.axes[axis], kind: EdgeRule::Clamp }, range);
                self.builder.push(RowOp::Inside(fold), RegisterType::Bool)
            }
        }
    }
}
