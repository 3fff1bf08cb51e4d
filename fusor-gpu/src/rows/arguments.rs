//! The numbers that a kernel is given. One list orders both their declarations and their values.

use std::collections::{BTreeMap, BTreeSet};

use fusor_core::program::{Geometry, Op};

use super::class::{Stride, Walk};
use super::layout::{Fit, Role, Tiling};
use super::stages::Partials;
use super::{Needs, RowKernel};
use crate::Parameters;
use crate::kernel::{Builder, Val};

/// A parameter of the kernel. All but scalars are of its index type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Argument {
    /// An entry of the launch's scalars.
    Scalar(usize),
    /// Of a dimension.
    Extent(usize),
    /// Of an axis that is not the first of its dimension.
    AxisExtent(usize),
    /// The workgroups along a dimension.
    Groups(usize),
    /// The tiles that a workgroup loops through.
    Steps,
    /// Of an access.
    Origin(usize),
    Stride {
        access: usize,
        axis: usize,
    },
    FoldStride {
        access: usize,
        entry: usize,
    },
    IndexStride(usize),
    FoldStart(usize),
    FoldStep(usize),
    FoldLen(usize),
    /// The fields of [`Partials`].
    Plane,
    PartStride,
    RowStride,
}

fn list(kernel: &RowKernel, needs: &Needs) -> BTreeSet<Argument> {
    let mut list = BTreeSet::new();
    let layout = &kernel.layout;
    for (index, dim) in layout.dims.iter().enumerate().filter(|(_, dim)| dim.fit != Fit::Exact) {
        list.insert(Argument::Extent(index));
        list.extend(dim.axes[1..].iter().map(|&axis| Argument::AxisExtent(axis)));
        list.extend((dim.role == Role::Row || layout.split).then_some(Argument::Groups(index)));
        list.extend(dim.looped.then_some(Argument::Steps));
    }
    if kernel.leaves_partials {
        list.extend([Argument::Plane, Argument::PartStride, Argument::RowStride]);
    }
    let mut accesses: Vec<usize> = kernel.stores().map(|store| store.access).collect();
    let mut folds = Vec::new();
    for (line, _) in kernel.program.body.iter().zip(&needs.values).filter(|(_, needed)| **needed) {
        match line.op {
            Op::Scalar(scalar) => list.extend([Argument::Scalar(scalar)]),
            Op::Load { access, index, .. } => {
                accesses.push(access);
                list.extend(index.map(|_| Argument::IndexStride(access)));
            }
            Op::Address(access) => accesses.push(access),
            Op::Inside(fold) => folds.push(fold),
            _ => {}
        }
    }
    for class in accesses.into_iter().map(|access| &kernel.accesses[access]) {
        let access = class.like;
        list.insert(Argument::Origin(class.origin));
        for (walk, dim) in class.walks.iter().zip(&layout.dims) {
            let given = match walk {
                Walk::Flat(stride) => std::slice::from_ref(stride),
                Walk::Run => &[],
                Walk::Axes(strides) => strides,
            };
            let given = given.iter().rev().zip(dim.axes.iter().rev()).filter(|pair| *pair.0 == Stride::Given);
            list.extend(given.map(|(_, &axis)| Argument::Stride { access, axis }));
        }
        for (entry, &(fold, stride)) in class.folds.iter().enumerate() {
            folds.push(fold);
            list.extend((stride == Stride::Given).then_some(Argument::FoldStride { access, entry }));
        }
    }
    for fold in folds {
        list.extend([Argument::FoldStart(fold), Argument::FoldLen(fold)]);
        list.extend((kernel.fold_steps[fold] == Stride::Given).then_some(Argument::FoldStep(fold)));
    }
    list
}

/// Declares the kernel's parameters.
pub(super) fn declare<'k>(k: &'k Builder, kernel: &RowKernel, needs: &Needs) -> BTreeMap<Argument, Val<'k>> {
    let ty = |argument| match argument {
        Argument::Scalar(scalar) => kernel.program.scalars[scalar],
        _ => kernel.index,
    };
    list(kernel, needs).into_iter().map(|argument| (argument, k.parameter(ty(argument)))).collect()
}

/// Their values at one size.
pub(super) fn parameters(
    kernel: &RowKernel,
    needs: &Needs,
    geometry: &Geometry,
    tiling: &Tiling,
    partials: Option<&Partials>,
) -> Parameters {
    let mut parameters = Parameters::default();
    let (dims, accesses, folds) = (&kernel.layout.dims, &geometry.accesses, &geometry.folds);
    for argument in list(kernel, needs) {
        let bits = match argument {
            Argument::Scalar(scalar) => {
                parameters.push_scalar(kernel.program.scalars[scalar], scalar);
                continue;
            }
            Argument::Extent(dim) => dims[dim].extent(geometry) as u64,
            Argument::AxisExtent(axis) => geometry.extents[axis] as u64,
            Argument::Groups(dim) => tiling.groups_along(&dims[dim], geometry) as u64,
            Argument::Steps => tiling.steps as u64,
            Argument::Origin(access) => {
                (accesses[access].offset - isize::from(kernel.accesses[access].lead)) as u64
            }
            Argument::Stride { access, axis } => accesses[access].strides[axis] as u64,
            Argument::FoldStride { access, entry } => accesses[access].folds[entry].1 as u64,
            Argument::IndexStride(access) => accesses[access].index_stride as u64,
            Argument::FoldStart(fold) => folds[fold].start as u64,
            Argument::FoldStep(fold) => folds[fold].step as u64,
            Argument::FoldLen(fold) => folds[fold].len as u64,
            Argument::Plane => partials.map_or(0, |partials| partials.plane as u64),
            Argument::PartStride => partials.map_or(0, |partials| partials.part_stride as u64),
            Argument::RowStride => partials.map_or(0, |partials| partials.row_stride as u64),
        };
        parameters.push(kernel.index, bits);
    }
    parameters
}
