//! Decides what a kernel knows of each access when it is compiled. All else is an argument.
//!
//! Slices at offsets 4 and 400 share a kernel, which knows only that the stride is 1 and that vectors of 4
//! are aligned. A slice at offset 5 is in another class, so it gets another kernel.

use fusor_core::ir::{Access, Geometry, RowOp, RowProgram};
use smallvec::SmallVec;

use super::layout::{Dim, ThreadLayout, VectorFit};
use super::traffic::{MemoryTraffic, interleaved};

/// The most elements in one vector access.
pub(super) const WIDEST: isize = 4;

/// A stride, as far as a kernel's source knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stride {
    Known(i8),
    Given,
}

/// How an address moves along one dimension.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum DimWalk {
    /// By one stride times the dimension's own coordinate.
    Flat(Stride),
    /// By 1, and a ragged vector is read whole. Aligned, it ends inside the allocation.
    Run,
    /// By a stride for each axis.
    Axes(SmallVec<[Stride; 4]>),
}

impl DimWalk {
    pub const STILL: DimWalk = DimWalk::Flat(Stride::Known(0));
}

/// What a kernel knows of one access.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct AccessClass {
    /// One for each dimension.
    pub walks: SmallVec<[DimWalk; 3]>,
    pub edges: SmallVec<[(usize, Stride); 2]>,
    /// The first access with the same strides, whose arguments and products this one shares.
    pub like: usize,
    /// The access whose origin this one is measured from: itself, or the first of its tuple.
    pub origin: usize,
    /// The offset from that origin, which is an argument.
    pub lead: i8,
    /// What divides every address, less its part that is known when compiling.
    pub alignment: u8,
    /// An edge index along the vectors that leaves them whole and aligned wherever it is in range.
    pub interior: Option<usize>,
    /// Whether it walks the layout's `crosswise` dimensions.
    pub is_crosswise: bool,
}

pub(super) fn classify(
    program: &RowProgram,
    traffic: &MemoryTraffic<'_>,
    layout: &ThreadLayout,
) -> Vec<AccessClass> {
    let geometry = traffic.geometry;
    let mut classes: Vec<AccessClass> = Vec::with_capacity(geometry.accesses.len());
    for (index, access) in geometry.accesses.iter().enumerate() {
        let moves_alike = |other: &Access| other.strides == access.strides && other.edges == access.edges;
        let like = geometry.accesses.iter().position(moves_alike).unwrap_or(index);
        let tuple = interleaved(geometry, index);
        let origin = tuple.map_or(index, |(first, _)| first);
        let crosswise = layout.crosswise.as_ref().filter(|dims| {
            traffic.crosses(index, dims[0].axes[0], dims[1].axes[0]) && is_only_loaded(program, index)
        });
        let dims = crosswise.unwrap_or(&layout.dims);
        let mut class = AccessClass {
            walks: dims.iter().map(|dim| walk(access, tuple.is_some(), dim, geometry, dims)).collect(),
            edges: access.edges.iter().map(|&(edge, stride)| (edge, known(stride, 0..=1))).collect(),
            like,
            origin,
            lead: (access.offset - geometry.accesses[origin].offset) as i8,
            alignment: 1,
            interior: None,
            is_crosswise: crosswise.is_some(),
        };
        align(&mut class, tuple.is_some(), access, program, geometry, dims);
        classes.push(class);
    }
    classes
}

/// Whether nothing uses `access` but loads with no computed index, from buffers that stay as they are.
fn is_only_loaded(program: &RowProgram, access: usize) -> bool {
    let is_other_use = |op: RowOp| match op {
        RowOp::Load { access: used, index, .. } => used == access && index.is_some(),
        RowOp::Address(used) => used == access,
        _ => false,
    };
    !program.body.iter().any(|line| is_other_use(line.op))
        && program.stores.iter().all(|store| store.access != access)
}

pub(super) fn known(stride: isize, range: std::ops::RangeInclusive<isize>) -> Stride {
    if range.contains(&stride) { Stride::Known(stride as i8) } else { Stride::Given }
}

fn walk(access: &Access, is_interleaved: bool, dim: &Dim, geometry: &Geometry, dims: &[Dim]) -> DimWalk {
    let last = dim.axes[dim.axes.len() - 1];
    // The rows of an exact dimension are packed when its extent is their stride.
    let exact = dims.iter().find(|other| other.fit == VectorFit::Exact && access.strides[other.axes[0]] == 1);
    let packed = exact.map(|other| other.vector as isize).filter(|&extent| extent == access.strides[last]);
    let last_stride = match packed {
        _ if dim.vector == 1 => known(access.strides[last], 0..=1),
        Some(extent) => Stride::Known(extent as i8),
        // Four triples are three whole vectors.
        None if is_interleaved && access.strides[last] == 3 => Stride::Known(3),
        None => known(access.strides[last], -1..=1),
    };
    let merges = |pair: &[usize]| {
        access.strides[pair[0]] == access.strides[pair[1]].wrapping_mul(geometry.extents[pair[1]] as isize)
    };
    if dim.axes.windows(2).all(merges) {
        return DimWalk::Flat(last_stride);
    }
    let stride = |&axis: &usize| if axis == last { last_stride } else { known(access.strides[axis], 0..=0) };
    DimWalk::Axes(dim.axes.iter().map(stride).collect())
}

/// Finds the alignment of an access whose neighbouring elements one thread takes.
fn align(
    class: &mut AccessClass,
    is_interleaved: bool,
    access: &Access,
    program: &RowProgram,
    geometry: &Geometry,
    dims: &[Dim],
) {
    // Any power of two that divides this divides all the terms that are not constants.
    let mut terms = WIDEST | access.index_stride | access.drift.map_or(0, |drift| drift.unit);
    let mut is_dense = is_interleaved;
    let mut ragged = None;
    for (index, (dim, walk)) in dims.iter().zip(&class.walks).enumerate() {
        let (&last, slower) = dim.axes.split_last().expect("a dimension has an axis");
        let (vector, stride) = (dim.vector as isize, access.strides[last]);
        let last_stride = match walk {
            DimWalk::Axes(strides) => {
                terms |= slower.iter().fold(0, |terms, &axis| terms | access.strides[axis]);
                strides[strides.len() - 1]
            }
            DimWalk::Flat(stride) => *stride,
            DimWalk::Run => Stride::Known(1),
        };
        match (dim.fit, last_stride) {
            (VectorFit::Ragged, _) if *walk == DimWalk::Flat(Stride::Known(1)) && ragged.is_none() => {
                ragged = Some(index)
            }
            (VectorFit::Exact | VectorFit::Whole, Stride::Known(_)) if vector > 1 => {
                terms |= if dim.fit == VectorFit::Whole { stride * vector } else { 0 };
                is_dense |= stride.abs() == 1;
                if stride == -1 && dim.fit == VectorFit::Whole {
                    class.lead = dim.vector as i8 - 1;
                }
            }
            _ => terms |= stride,
        }
    }
    let mut interior = None;
    for &(edge, stride) in &access.edges {
        let (axis, range) = (program.edges[edge].axis, geometry.edges[edge]);
        let dim = dims.iter().find(|dim| dim.fit == VectorFit::Whole && dim.axes.last() == Some(&axis));
        match dim.map(|dim| dim.vector as isize) {
            Some(vector @ 2..) if stride == 1 && range.step == 1 && interior.is_none() => {
                interior = Some(edge);
                terms |= vector | range.start;
            }
            _ => terms |= stride,
        }
    }
    terms |= access.offset - isize::from(class.lead);
    let alignment = 1 << terms.trailing_zeros();
    if let Some(index) = ragged {
        // No other constant may push the vector further, past the last one that holds an element.
        let dim = &dims[index];
        let others = dims.iter().flat_map(|other| &other.axes).filter(|axis| !dim.axes.contains(axis));
        let is_run = alignment >= dim.vector
            && interior.is_none()
            && others.into_iter().all(|&axis| access.strides[axis] % dim.vector as isize == 0);
        if is_run {
            class.walks[index] = DimWalk::Run;
            class.alignment = dim.vector as u8;
        }
    } else if is_dense || interior.is_some() {
        class.alignment = alignment as u8;
        class.interior = interior.filter(|_| alignment > 1);
    }
}
