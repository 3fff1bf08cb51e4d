//! Writing a group as a row program: its loads, its arithmetic and its stores.
//!
//! Views leave no instruction. `a.t() + 1` is a load with its strides exchanged, and an addition.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Drift;
use super::builder::{Lowered, RowBuilder};
use super::coordinates::{Coordinate, Shifted, Variable};
use super::facts::{Facts, Form};
use super::fuse::{Fusion, Role, Use};
use super::group::{Fit, Group};
use super::locate::{Location, Locations};
use super::overlay::{Layer, layers};
use super::widen::Registers;
use crate::DType;
use crate::ir::{
    Access, Binary, EdgeIndex, EdgeRange, EdgeRule, Layout, Op, RegisterType, RowOp, RowValue, Scope, Shape,
    Storage, Store, Unary, part_of,
};

struct Lowering<'a> {
    values: &'a [Facts<'a>],
    uses: &'a [Use],
    locations: &'a Locations,
    group: &'a Group,
    /// For each axis of the group, its number in the program.
    axes: Shape,
    builder: RowBuilder,
    /// By use.
    emitted: FxHashMap<usize, Registers>,
}

pub(super) fn lower(values: &[Facts], fusion: &Fusion, locations: &Locations, group: &Group) -> Lowered {
    let order: Shape = group.rows.iter().chain(group.columns.iter()).chain(group.inner.iter()).collect();
    let mut axes: Shape = smallvec![0; order.len()];
    order.iter().enumerate().for_each(|(number, &axis)| axes[axis] = number);
    let extents: Shape = order.iter().map(|&axis| group.extents[axis]).collect();
    let builder = RowBuilder::new(&extents, group.rows.iter().count(), group.columns.iter().count());
    let mut lowering = Lowering {
        values,
        uses: &fusion.uses,
        locations,
        group,
        axes,
        builder,
        emitted: FxHashMap::default(),
    };

    // The fuser met the stores last to first.
    for store in group.stores.iter().rev() {
        let read = &fusion.uses[store.read];
        let registers = lowering.emit_all(store.read);
        lowering.store(
            read,
            &locations[read.value],
            registers,
            if store.axes.meets(group.columns) { Scope::Element } else { Scope::Row },
        );
    }
    lowering.builder.finish()
}

/// The buffer elements that one element of `dtype` takes.
fn part_count(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

impl<'a> Lowering<'a> {
    /// Emits a use after what it depends on. Chains can be long, so this does not recurse.
    fn emit_all(&mut self, wanted: usize) -> Registers {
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
                .find(|needed| !self.emitted.contains_key(needed))
            {
                Some(needed) => stack.push(needed),
                None => {
                    let registers = self.emit(read);
                    self.emitted.insert(index, registers);
                    stack.pop();
                }
            }
        }
        self.emitted[&wanted]
    }

    fn emit(&mut self, read: &Use) -> Registers {
        let value = &self.values[read.value];
        let operands: SmallVec<[Registers; 3]> =
            read.inputs.iter().map(|input| self.emitted[input]).collect();
        let operand_dtype = value.operands.last().map_or(value.dtype, |&input| self.values[input].dtype);
        match (&value.form, read.role) {
            (_, Role::Loaded) => self.load(read),
            (&Form::Splat(at), _) => self.literal(at, value.dtype),
            (&Form::Inline(at), _) => self.inline(read, at),
            (Form::Op(Op::Iota), _) => self.position(read, RegisterType::carrying(value.dtype)).into(),
            (&Form::Op(&Op::Inside { axis, start, len }), _) => {
                self.inside(&read.at[axis], start, len).into()
            }
            (Form::Overlay(blocks), _) => {
                let layers = layers(value, blocks, self.values, &read.at, &self.group.extents);
                self.overlay(&layers.expect("its role was checked"), &operands, value.dtype)
            }
            (&Form::Op(&Op::Map(op)), _) => self.builder.map(op, operand_dtype, value.dtype, &operands),
            (&Form::Op(&Op::Reduce { op, .. }), role) => {
                let along = if role == Role::Reduced(Fit::Nested) { RowOp::Nested } else { RowOp::Reduce };
                self.builder.reduce(along, op, operand_dtype, operands[0].real).into()
            }
            // Views, shifts and gathers have done their work in their input's coordinates.
            _ => operands[operands.len() - 1],
        }
    }

    /// The registers of the first layer that shows.
    fn overlay(&mut self, layers: &[Layer], operands: &[Registers], dtype: DType) -> Registers {
        let (&last, others) = operands.split_last().expect("some layer shows");
        layers.iter().zip(others).rfold(last, |rest, (layer, own)| {
            let masks = Vec::from_iter(layer.masks.iter().map(|&(axis, range)| self.is_inside(axis, range)));
            let mask = masks.into_iter().reduce(|all, next| self.builder.binary(Binary::And, all, next));
            let mask = mask.expect("only the last layer has no mask");
            Registers::from_fn(dtype, |part| self.builder.select(mask, own.part(part), rest.part(part)))
        })
    }

    /// The address of a load. A masked position that leaves its range need not be brought back, as long
    /// as the address stays in the buffer. The axes whose vectors that keeps whole are freed first.
    fn load_address(&self, read: &Use, location: &Location) -> Coordinate {
        let (address, size) = (location.address(&read.at), self.values[read.value].dtype.size());
        let readable = self.locations.slots[location.slot].readable / size;
        let freed = (0..self.axes.len()).map(|kept| address.unmasked(|axis| self.axes[axis] >= kept));
        freed.into_iter().find(|freed| freed.is_within(readable, &self.group.extents)).unwrap_or(address)
    }

    /// The access to one part of the element at an `address`, and the index that completes it.
    fn access(&mut self, address: &Coordinate, parts: usize, part: usize) -> (Access, Option<RowValue>) {
        let mut sum = Coordinate { offset: part as isize, ..Coordinate::default() };
        sum.add(address, parts as isize);
        let (strides, drift) = (smallvec![0; self.axes.len()], self.builder.drift(sum.drift()));
        let mut access = Access { offset: sum.offset, strides, drift, ..Access::default() };
        let mut index = None;
        for (variable, stride) in sum.terms {
            match variable {
                Variable::Axis(axis) => access.strides[self.axes[axis]] = stride,
                Variable::Edge(EdgeIndex { axis, rule }, range) => {
                    access
                        .edges
                        .push((self.builder.edge(EdgeIndex { axis: self.axes[axis], rule }, range), stride));
                }
                Variable::Masked(axis, range) => access.edges.push((self.clamped(axis, range), stride)),
                Variable::Parameter(_) => {}
                Variable::Position { of, len } => {
                    access.index_stride = stride;
                    let last = self.argument(len as isize - 1, RegisterType::U32);
                    index = Some(self.builder.binary(Binary::Min, self.emitted[&of].real, last));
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

    /// The buffer of a value, which is read or written at this `address`.
    fn buffer(&mut self, value: &Facts, location: &Location, address: &Coordinate) -> usize {
        let is_huge = self.locations.slots[location.slot].is_huge && !address.drift().is_none();
        let reach = address.reach(&self.group.extents).map_or(0, |(_, high)| high as usize + 1);
        let end = location.layout.span(value.shape).end.max(reach).max(usize::from(is_huge) << 31);
        let span = end * part_count(value.dtype);
        self.builder.buffer(location.slot, Storage::of(part_of(value.dtype)), span)
    }

    fn load(&mut self, read: &Use) -> Registers {
        let (value, location) = (&self.values[read.value], &self.locations[read.value]);
        let address = self.load_address(read, location);
        let (buffer, dtype) = (self.buffer(value, location, &address), part_of(value.dtype));
        Registers::from_fn(value.dtype, |part| {
            let (access, index) = self.access(&address, part_count(value.dtype), part);
            let access = self.builder.access(access);
            let raw = self.builder.push(RowOp::Load { buffer, access, index }, Storage::of(dtype).ty());
            self.builder.decode(dtype, raw)
        })
    }

    fn store(&mut self, read: &Use, location: &Location, registers: Registers, scope: Scope) {
        let (value, address) = (&self.values[read.value], location.address(&read.at));
        let (buffer, parts) = (self.buffer(value, location, &address), part_count(value.dtype));
        for part in 0..parts {
            let (access, _) = self.access(&address, parts, part);
            let (access, encoded) =
                (self.builder.access(access), self.builder.encode(value.dtype, registers.part(part)));
            self.builder.store(Store { buffer, access, value: encoded, scope });
        }
    }

    fn literal(&mut self, at: usize, dtype: DType) -> Registers {
        let part_dtype = part_of(dtype);
        Registers::from_fn(dtype, |part| {
            let raw = self.builder.scalar(at + part * part_dtype.size(), Storage::of(part_dtype));
            self.builder.decode(part_dtype, raw)
        })
    }

    /// An element of an inline array, picked from among the kernel's arguments.
    fn inline(&mut self, read: &Use, at: usize) -> Registers {
        let Facts { dtype, len, .. } = self.values[read.value];
        let position = self.position(read, RegisterType::U32);
        (1..len).fold(self.literal(at, dtype), |earlier, element| {
            let own = self.literal(at + element * dtype.size(), dtype);
            let is_chosen = self.builder.binary_with(Binary::Eq, position, element as u64);
            Registers::from_fn(dtype, |part| {
                self.builder.select(is_chosen, own.part(part), earlier.part(part))
            })
        })
    }

    /// The row-major position that a use reads.
    fn position(&mut self, read: &Use, ty: RegisterType) -> RowValue {
        let layout = Layout::contiguous(self.values[read.value].shape);
        let address = Location { slot: 0, layout, drift: Drift::default() }.address(&read.at);
        let (mut access, index) = self.access(&address, 1, 0);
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
            Shifted::Crossing(axis, range) => self.is_inside(axis, range),
        }
    }

    fn clamped(&mut self, axis: usize, range: EdgeRange) -> usize {
        self.builder.edge(EdgeIndex { axis: self.axes[axis], rule: EdgeRule::Clamp }, range)
    }

    fn is_inside(&mut self, axis: usize, range: EdgeRange) -> RowValue {
        let edge = self.clamped(axis, range);
        self.builder.push(RowOp::Inside(edge), RegisterType::Bool)
    }
}
