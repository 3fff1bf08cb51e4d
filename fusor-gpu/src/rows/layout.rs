//! How a program's domain is divided among workgroups, threads and registers.
//!
//! Take a dimension with 256 lanes, an unroll of 2 and a vector of 4. A workgroup covers 2048 coordinates
//! of it, and its thread 1 holds `4..8` and `1028..1032`.

use std::fmt;

use fusor_core::ir::Geometry;
use smallvec::SmallVec;

/// The most dimensions that a layout has.
pub(super) const MAX_DIMS: usize = 5;

/// Axes of the domain, slowest first.
pub(super) type AxisList = SmallVec<[usize; 4]>;

pub(super) type DimList = SmallVec<[Dim; 3]>;

/// Which of the program's sets of axes a dimension is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DimRole {
    Row,
    Column,
    Inner,
}

/// How a dimension's extent relates to its vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum VectorFit {
    /// The extent is the vector, so coordinates are constants.
    Exact,
    /// No vector crosses the end of the last axis.
    Whole,
    /// A vector may.
    Ragged,
}

/// Some axes, counted by one row-major coordinate.
///
/// A thread's slot `u * vector + k` is at `tile * span + (u * lanes + lane) * vector + k`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Dim {
    pub axes: AxisList,
    pub role: DimRole,
    pub fit: VectorFit,
    /// Threads of a workgroup along it; a power of two.
    pub lanes: u32,
    /// Adjacent coordinates that one thread takes.
    pub vector: u32,
    /// Vectors that one thread takes.
    pub unroll: u32,
    /// How many of those, from the first, are within the extent in every thread.
    pub inside: u32,
    /// Whether a workgroup goes through several tiles in a loop. At most one dimension does.
    pub looped: bool,
}

impl Dim {
    /// The coordinates that a thread holds at once.
    pub fn slots(&self) -> u32 {
        self.vector * self.unroll
    }

    /// Whether this slot is within the extent in every thread.
    pub fn is_inside(&self, slot: u32) -> bool {
        slot / self.vector < self.inside
    }

    /// The coordinates that a workgroup holds at once.
    pub fn span(&self) -> usize {
        (self.lanes * self.slots()) as usize
    }

    pub fn extent(&self, geometry: &Geometry) -> usize {
        extent_of(&self.axes, geometry)
    }

    pub fn tiles(&self, geometry: &Geometry) -> usize {
        self.extent(geometry).div_ceil(self.span())
    }
}

pub(super) fn extent_of(axes: &[usize], geometry: &Geometry) -> usize {
    axes.iter().fold(1, |product, &axis| product.saturating_mul(geometry.extents[axis]))
}

/// The part of a tiling that a kernel's source depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ThreadLayout {
    /// Every axis longer than 1 is in one of these. Neighbouring threads, and neighbouring
    /// workgroups, differ along the first.
    pub dims: DimList,
    /// The same tile distributed so that neighbouring threads differ along the second dimension, for
    /// the loads that run along it. They reach the threads that use them through shared memory.
    pub crosswise: Option<DimList>,
    /// Whether workgroups share a row.
    pub split: bool,
    /// Whether those wait for one another's partial results, rather than leave them to a second stage.
    pub meets: bool,
    /// Whether the loop is too long to be one serial run of a sum.
    pub long: bool,
    /// Whether odd passes loop backwards, starting with what the pass before left in cache.
    pub zigzag: bool,
    /// Whether arithmetic bounds its speed, which repays longer code for quotients and roots.
    pub batched: bool,
}

impl ThreadLayout {
    pub fn of(dims: DimList) -> Self {
        ThreadLayout { dims, ..ThreadLayout::default() }
    }

    pub fn threads(&self) -> u32 {
        self.dims.iter().map(|dim| dim.lanes).product()
    }

    /// The bits of a thread's number that count along the columns. They are consecutive.
    pub fn column_bits(&self) -> Vec<u32> {
        let roles = self.dims.iter().flat_map(|dim| (0..dim.lanes.ilog2()).map(|_| dim.role));
        roles.enumerate().filter(|(_, role)| *role == DimRole::Column).map(|(bit, _)| 1 << bit).collect()
    }

    pub fn looped(&self) -> Option<usize> {
        self.dims.iter().position(|dim| dim.looped)
    }
}

/// A layout at one size.
#[derive(Clone, Debug)]
pub(super) struct LaunchTiling {
    pub layout: ThreadLayout,
    /// The tiles that a workgroup loops through; 1 without a loop.
    pub steps: usize,
    /// Where workgroups meet, how many tiles of rows further on each one prefetches.
    pub ahead: usize,
}

impl LaunchTiling {
    /// The workgroups along `dim`.
    pub fn groups_along(&self, dim: &Dim, geometry: &Geometry) -> usize {
        dim.tiles(geometry).div_ceil(if dim.looped { self.steps } else { 1 })
    }

    /// The workgroups along all dimensions of one role.
    pub fn groups(&self, role: DimRole, geometry: &Geometry) -> usize {
        let dims = self.layout.dims.iter().filter(|dim| dim.role == role);
        dims.fold(1, |product, dim| product.saturating_mul(self.groups_along(dim, geometry)))
    }
}

/// Gives each dimension as lanes × unroll × vector.
impl fmt::Display for LaunchTiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_columns = self.layout.dims.iter().any(|dim| dim.role == DimRole::Column);
        f.write_str(match (has_columns, self.layout.split) {
            (false, _) => "map",
            (true, false) => "reduce",
            (true, true) if self.layout.meets => "reduce in parts that meet",
            (true, true) => "reduce in parts",
        })?;
        for dim in &self.layout.dims {
            let name = match dim.role {
                DimRole::Row if has_columns => "rows",
                DimRole::Row => "elements",
                DimRole::Column => "columns",
                DimRole::Inner => "inner",
            };
            write!(f, ", {name} {}×{}×{}", dim.lanes, dim.unroll, dim.vector)?;
            if dim.looped {
                write!(f, " in {} steps", self.steps)?;
            }
        }
        f.write_str(if self.layout.crosswise.is_some() { ", through a shared tile" } else { "" })
    }
}
