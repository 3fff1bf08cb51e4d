//! Summarises a program's loads and stores for the choice of a layout: how large each is, and how far it
//! moves along each axis.

use fusor_core::ir::{Access, Geometry, Reduction, RowOp, RowProgram, Scope};
use smallvec::SmallVec;

use super::layout::{AxisList, extent_of};

/// The bytes that memory moves at the least.
const SECTOR: usize = 32;

/// If `access` is one of those that together take whole tuples, such as the parts of complex numbers or the
/// columns of an `[n, 3]`: the first of them, and their count.
pub(super) fn interleaved(geometry: &Geometry, access: usize) -> Option<(usize, isize)> {
    let own = &geometry.accesses[access];
    let at =
        |offset: isize| geometry.accesses.iter().position(|other| *other == Access { offset, ..own.clone() });
    let strides = || own.edges.iter().map(|edge| edge.1).chain(own.strides.iter().copied());
    [4, 3, 2].into_iter().filter(|_| strides().any(|stride| stride != 0)).find_map(|count| {
        let first = own.offset - own.offset.rem_euclid(count);
        let is_whole = strides().all(|stride| stride % count == 0)
            && (count == 2 || (strides().any(|stride| stride == count) && own.drift.is_none()))
            && (first..first + count).all(|offset| at(offset).is_some());
        at(first).filter(|_| is_whole).map(|first| (first, count))
    })
}

/// One load or store.
pub(super) struct MemoryStream {
    pub buffer: usize,
    pub access: usize,
    pub is_store: bool,
    /// Bytes per element.
    pub size: usize,
    /// How far a step along each axis moves it, edge indices included, without sign.
    pub steps: SmallVec<[usize; 4]>,
    /// The elements that it visits, counting a broadcast one once.
    pub footprint: usize,
}

impl MemoryStream {
    pub fn varies_along(&self, axes: &[usize]) -> bool {
        axes.iter().any(|&axis| self.steps[axis] != 0)
    }

    /// The one of `axes` along which it moves least, if it moves.
    pub fn fastest(&self, axes: &[usize]) -> Option<usize> {
        axes.iter().rev().copied().filter(|&axis| self.steps[axis] != 0).min_by_key(|&axis| self.steps[axis])
    }

    /// The bytes that each further thread along `axis` makes memory move.
    pub fn cost_along(&self, axis: usize) -> usize {
        self.steps[axis].saturating_mul(self.size).min(SECTOR)
    }
}

/// A summary of a program at one size.
pub(super) struct MemoryTraffic<'a> {
    pub program: &'a RowProgram,
    pub geometry: &'a Geometry,
    /// The axes of each set that are longer than 1, in the order that suits memory.
    pub rows: AxisList,
    pub columns: AxisList,
    pub inner: AxisList,
    /// The loads and stores, but for those done once per row of a program with columns.
    pub streams: Vec<MemoryStream>,
    /// Whether a reduction gives a position, which fixes the order of the columns.
    pub has_positions: bool,
    /// Whether a reduction is a sum of floats.
    pub has_float_sum: bool,
    /// Roughly the instructions that one element takes.
    pub work: usize,
}

impl<'a> MemoryTraffic<'a> {
    pub fn of(program: &'a RowProgram, geometry: &'a Geometry) -> Self {
        let long = |axes: std::ops::Range<usize>| axes.filter(|&axis| geometry.extents[axis] > 1).collect();
        let first_inner = program.row_axes + program.column_axes;
        let mut traffic = MemoryTraffic {
            program,
            geometry,
            rows: long(0..program.row_axes),
            columns: long(program.row_axes..first_inner),
            inner: long(first_inner..geometry.extents.len()),
            streams: Vec::new(),
            has_positions: false,
            has_float_sum: false,
            work: 0,
        };
        let inner_extent = traffic.extent(&traffic.inner);
        for line in &program.body {
            match line.op {
                RowOp::Load { buffer, access, .. } => traffic.add(buffer, access, false),
                RowOp::Reduce(reduction, _) => {
                    traffic.has_positions |= reduction.is_position();
                    traffic.has_float_sum |= reduction == Reduction::Sum && line.ty.is_float();
                }
                _ => {}
            }
            let work = match line.op {
                RowOp::Constant(_) | RowOp::Scalar(_) => 0,
                RowOp::MathFn(..) | RowOp::MathFn2(..) => 4 * line.ty.size(),
                RowOp::Load { .. } => 3,
                _ => 1,
            };
            traffic.work += work * if line.scope == Scope::Inner { inner_extent } else { 1 };
        }
        for store in &program.stores {
            traffic.add(store.buffer, store.access, true);
        }
        traffic.sort_axes();
        traffic
    }

    fn add(&mut self, buffer: usize, access: usize, is_store: bool) {
        let (program, geometry, address) = (self.program, self.geometry, &self.geometry.accesses[access]);
        let mut steps: SmallVec<[usize; 4]> = address.strides.iter().map(|s| s.unsigned_abs()).collect();
        for &(edge, stride) in &address.edges {
            steps[program.edges[edge].axis] += (stride * geometry.edges[edge].step).unsigned_abs();
        }
        let visited: AxisList = (0..steps.len()).filter(|&axis| steps[axis] != 0).collect();
        let size = program.buffers[buffer].storage.size();
        let stream =
            MemoryStream { buffer, access, is_store, size, steps, footprint: extent_of(&visited, geometry) };
        if self.columns.is_empty() || stream.varies_along(&self.columns) {
            self.streams.push(stream);
        }
    }

    fn sort_axes(&mut self) {
        let Some(steps) = self.main().map(|main| main.steps.clone()) else { return };
        let slowest_first = |&axis: &usize| std::cmp::Reverse(steps[axis].wrapping_sub(1));
        self.rows.sort_by_key(slowest_first);
        if !self.has_positions {
            self.columns.sort_by_key(slowest_first);
        }
    }

    pub fn extent(&self, axes: &[usize]) -> usize {
        extent_of(axes, self.geometry)
    }

    /// The stream that the layout must suit first: a store, since caches forgive scattered reads
    /// more readily, or else the largest load.
    pub fn main(&self) -> Option<&MemoryStream> {
        self.streams.iter().rev().max_by_key(|s| (s.is_store, s.footprint.saturating_mul(s.size)))
    }

    /// The largest element among the streams, in bytes.
    pub fn element_size(&self) -> usize {
        self.streams.iter().map(|stream| stream.size).max().unwrap_or(4)
    }

    /// Whether `stream` reads vectors of `vector` elements along `axes` whole, from aligned addresses.
    fn is_vectorised(&self, stream: &MemoryStream, axes: &[usize], vector: usize) -> bool {
        let (extents, access) = (&self.geometry.extents, &self.geometry.accesses[stream.access]);
        let Some(&last) = axes.last() else { return false };
        let aligned = |value: isize| value.unsigned_abs().is_multiple_of(vector);
        let is_flat = axes.windows(2).all(|pair| {
            access.strides[pair[0]] == access.strides[pair[1]].wrapping_mul(extents[pair[1]] as isize)
        });
        let mut others = (0..extents.len()).filter(|axis| extents[*axis] > 1 && *axis != last);
        if let Some((first, 3)) = interleaved(self.geometry, stream.access) {
            return access.strides[last] == 3
                && aligned(self.geometry.accesses[first].offset)
                && extents[last].is_multiple_of(vector)
                && others.all(|axis| aligned(access.strides[axis]));
        }
        stream.steps[last] == 1
            && aligned(access.offset)
            && access.drift.is_none_or(|drift| aligned(drift.unit))
            && access.edges.iter().all(|&(edge, stride)| match self.program.edges[edge].axis == last {
                true => aligned(self.geometry.edges[edge].start),
                false => aligned(stride),
            })
            && (is_flat || extents[last].is_multiple_of(vector))
            && others.all(|axis| aligned(access.strides[axis]) || (is_flat && axes.contains(&axis)))
    }

    /// Whether a large load is vectorised.
    pub fn loads_vectors(&self, axes: &[usize], vector: usize) -> bool {
        self.large_loads().any(|load| self.is_vectorised(load, axes, vector))
    }

    /// The vector that a thread should take along `axes`. Where the stores cannot be vectors it is
    /// 1, so that neighbouring threads still write neighbouring elements.
    pub fn vector_along(&self, axes: &[usize]) -> u32 {
        let narrow_store = self.streams.iter().any(|stream| stream.is_store && stream.size == 1);
        let vector = if self.element_size() == 8 && !narrow_store { 2 } else { 4 };
        let mut stores = self.streams.iter().filter(|stream| stream.is_store).peekable();
        let suited = match stores.peek() {
            Some(_) => stores.all(|store| self.is_vectorised(store, axes, vector)),
            None => self.loads_vectors(axes, vector),
        };
        if suited { vector as u32 } else { 1 }
    }

    /// The loads that are not much smaller than the largest stream.
    pub fn large_loads(&self) -> impl Iterator<Item = &MemoryStream> {
        let largest = self.streams.iter().map(|stream| stream.footprint).max().unwrap_or(0);
        self.streams.iter().filter(move |stream| !stream.is_store && stream.footprint >= largest / 4)
    }

    /// Whether `access` is that of a large load which is far better read along `other` than `fast`.
    pub fn crosses(&self, access: usize, fast: usize, other: usize) -> bool {
        self.large_loads().any(|load| {
            load.access == access && load.steps[other] != 0 && load.cost_along(other) < load.cost_along(fast)
        })
    }

    /// Whether one buffer is read at several places, as by a stencil.
    pub fn rereads(&self) -> bool {
        let place = |load: &MemoryStream| {
            interleaved(self.geometry, load.access).map_or(load.access, |(first, _)| first)
        };
        self.large_loads().any(|a| self.large_loads().any(|b| a.buffer == b.buffer && place(a) != place(b)))
    }
}
