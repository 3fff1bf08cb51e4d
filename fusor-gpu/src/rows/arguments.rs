//! A row kernel's parameters: extents, strides, offsets and scalars. One list orders both their
//! declarations and their values, so the two cannot disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fusor_core::ir::{AccessDrift, Geometry, RegisterType, RowOp};

use super::class::{DimWalk, Stride};
use super::layout::{DimRole, LaunchTiling, VectorFit};
use super::stages::Partials;
use super::{Needs, RowKernel};
use crate::Parameters;
use crate::draft::reciprocal;
use crate::kernel::{SourceBuilder, Val};

/// An argument that numbers are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Divisor {
    /// The extent of an axis that is not the first of its dimension.
    Axis(usize),
    /// The workgroups along a dimension.
    Groups(usize),
}

/// A parameter of the kernel. Unless it says otherwise, it is of the kernel's index type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowArgument {
    /// An entry of the launch's scalars, of its own type.
    Scalar(usize),
    /// Of a dimension.
    Extent(usize),
    Divisor(Divisor),
    /// A `U32`: the first number of a divisor's [`reciprocal`].
    Multiplier(Divisor),
    /// A `U32`: the second.
    Shift(Divisor),
    /// The tiles that a workgroup loops through.
    Steps,
    /// See [`LaunchTiling::ahead`].
    Ahead,
    /// Of an access.
    Origin(usize),
    Stride {
        access: usize,
        axis: usize,
    },
    EdgeStride {
        access: usize,
        entry: usize,
    },
    IndexStride(usize),
    EdgeStart(usize),
    EdgeStep(usize),
    EdgeLen(usize),
    /// A `U32`: the turns of a recurrence.
    Turns,
    /// What a turn adds to the origin of this access.
    Advance(usize),
    /// A `U32`: what it adds to this scalar.
    Count(usize),
    /// The fields of [`Partials`].
    Plane,
    PartStride,
    RowStride,
}

impl RowArgument {
    fn ty(self, kernel: &RowKernel) -> RegisterType {
        match self {
            RowArgument::Scalar(scalar) => kernel.program.scalars[scalar],
            RowArgument::Multiplier(_) | RowArgument::Shift(_) => RegisterType::U32,
            RowArgument::Turns | RowArgument::Count(_) => RegisterType::U32,
            _ => kernel.index,
        }
    }
}

fn list(kernel: &RowKernel, needs: &Needs) -> BTreeSet<RowArgument> {
    let mut list = BTreeSet::new();
    let layout = &kernel.layout;
    for (index, dim) in layout.dims.iter().enumerate().filter(|(_, dim)| dim.fit != VectorFit::Exact) {
        list.insert(RowArgument::Extent(index));
        let groups = (dim.role == DimRole::Row || layout.split).then_some(Divisor::Groups(index));
        for divisor in dim.axes[1..].iter().map(|&axis| Divisor::Axis(axis)).chain(groups) {
            list.extend(
                [RowArgument::Divisor, RowArgument::Multiplier, RowArgument::Shift].map(|of| of(divisor)),
            );
        }
        list.extend(dim.looped.then_some(RowArgument::Steps));
    }
    if layout.split {
        list.extend([RowArgument::Plane, RowArgument::PartStride, RowArgument::RowStride]);
    }
    list.extend(layout.meets.then_some(RowArgument::Ahead));
    if let Some(recurrence) = &kernel.program.recurrence {
        list.insert(RowArgument::Turns);
        list.extend(recurrence.counters.iter().map(|&scalar| RowArgument::Count(scalar)));
        list.extend(kernel.moving.iter().map(|&access| RowArgument::Advance(kernel.accesses[access].origin)));
    }
    let mut accesses: Vec<usize> = kernel.stores().map(|store| store.access).collect();
    let mut edges = Vec::new();
    for (line, _) in kernel.program.body.iter().zip(&needs.values).filter(|(_, needed)| **needed) {
        match line.op {
            RowOp::Scalar(scalar) => list.extend([RowArgument::Scalar(scalar)]),
            RowOp::Load { access, index, .. } => {
                accesses.push(access);
                list.extend(index.map(|_| RowArgument::IndexStride(access)));
            }
            RowOp::Address(access) => accesses.push(access),
            RowOp::Inside(edge) => edges.push(edge),
            _ => {}
        }
    }
    for class in accesses.into_iter().map(|access| &kernel.accesses[access]) {
        let access = class.like;
        list.insert(RowArgument::Origin(class.origin));
        for (walk, dim) in class.walks.iter().zip(&layout.dims) {
            let given = match walk {
                DimWalk::Flat(stride) => std::slice::from_ref(stride),
                DimWalk::Run => &[],
                DimWalk::Axes(strides) => strides,
            };
            let given = given.iter().rev().zip(dim.axes.iter().rev()).filter(|pair| *pair.0 == Stride::Given);
            list.extend(given.map(|(_, &axis)| RowArgument::Stride { access, axis }));
        }
        for (entry, &(edge, stride)) in class.edges.iter().enumerate() {
            edges.push(edge);
            list.extend((stride == Stride::Given).then_some(RowArgument::EdgeStride { access, entry }));
        }
    }
    for edge in edges {
        list.extend([RowArgument::EdgeStart(edge), RowArgument::EdgeLen(edge)]);
        list.extend((kernel.edge_steps[edge] == Stride::Given).then_some(RowArgument::EdgeStep(edge)));
    }
    list
}

/// Declares the kernel's parameters.
pub(super) fn declare<'k>(
    k: &'k SourceBuilder,
    kernel: &RowKernel,
    needs: &Needs,
) -> BTreeMap<RowArgument, Val<'k>> {
    list(kernel, needs).into_iter().map(|argument| (argument, k.parameter(argument.ty(kernel)))).collect()
}

/// Their values at one size, and for these `turns` of a recurrence.
pub(super) fn parameters(
    kernel: &RowKernel,
    needs: &Needs,
    geometry: &Geometry,
    tiling: &LaunchTiling,
    partials: Option<&Partials>,
    turns: Range<usize>,
) -> Parameters {
    let mut parameters = Parameters::default();
    let (dims, accesses, edges) = (&kernel.layout.dims, &geometry.accesses, &geometry.edges);
    let number = |divisor: Divisor| match divisor {
        Divisor::Axis(axis) => geometry.extents[axis] as u64,
        Divisor::Groups(dim) => tiling.groups_along(&dims[dim], geometry) as u64,
    };
    let advance = |scalar: usize| geometry.turns.advances.get(scalar).map_or(0, |&advance| advance as u64);
    let skipped = |scalar: usize| advance(scalar).wrapping_mul(turns.start as u64);
    let scalar_of = |drift: AccessDrift| kernel.program.scalars.len() + drift.entry;
    for argument in list(kernel, needs) {
        let bits = match argument {
            RowArgument::Scalar(scalar) => {
                parameters.push_sum(argument.ty(kernel), skipped(scalar), scalar);
                continue;
            }
            RowArgument::Extent(dim) => dims[dim].extent(geometry) as u64,
            RowArgument::Divisor(divisor) => number(divisor),
            RowArgument::Multiplier(divisor) => reciprocal(number(divisor))[0],
            RowArgument::Shift(divisor) => reciprocal(number(divisor))[1],
            RowArgument::Steps => tiling.steps as u64,
            RowArgument::Ahead => tiling.ahead as u64,
            RowArgument::Origin(access) => {
                let origin = (accesses[access].offset - isize::from(kernel.accesses[access].lead)) as u64;
                let Some(drift) = accesses[access].drift else {
                    parameters.push(kernel.index, origin);
                    continue;
                };
                parameters.push_sum(
                    kernel.index,
                    origin.wrapping_add(skipped(scalar_of(drift))),
                    scalar_of(drift),
                );
                continue;
            }
            RowArgument::Stride { access, axis } => accesses[access].strides[axis] as u64,
            RowArgument::EdgeStride { access, entry } => accesses[access].edges[entry].1 as u64,
            RowArgument::IndexStride(access) => accesses[access].index_stride as u64,
            RowArgument::EdgeStart(edge) => edges[edge].start as u64,
            RowArgument::EdgeStep(edge) => edges[edge].step as u64,
            RowArgument::EdgeLen(edge) => edges[edge].len as u64,
            RowArgument::Turns => turns.len() as u64,
            RowArgument::Advance(access) => {
                accesses[access].drift.map_or(0, |drift| advance(scalar_of(drift)))
            }
            RowArgument::Count(scalar) => advance(scalar),
            RowArgument::Plane => partials.map_or(0, |partials| partials.plane as u64),
            RowArgument::PartStride => partials.map_or(0, |partials| partials.part_stride as u64),
            RowArgument::RowStride => partials.map_or(0, |partials| partials.row_stride as u64),
        };
        parameters.push(argument.ty(kernel), bits);
    }
    parameters
}
