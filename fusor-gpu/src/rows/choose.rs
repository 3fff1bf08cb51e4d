//! Picks a tiling from a program's extents and strides.

use smallvec::{SmallVec, smallvec};

use super::layout::{Axes, Dim, Fit, Layout, Role, Tiling};
use super::traffic::Traffic;
use super::tune;

/// The longest serial run of a sum. Its error is then 1e-6 at the very worst.
pub(super) const SERIAL_RUN: usize = 32;
/// Roughly the instructions that a thread's tile may unroll to, which bounds the compile time.
const UNROLLED_WORK: usize = 1536;
/// The longest row that one thread takes with constant coordinates.
const SHORT_ROW: usize = 4;

/// What the choice needs to know of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    /// The most threads in a workgroup; a power of two.
    pub max_threads: usize,
    /// About the threads that it runs at once.
    pub resident: usize,
}

/// The tiling for `traffic`. A program of one phase `may_split` its rows among workgroups.
pub(super) fn choose(traffic: &Traffic<'_>, may_split: bool, machine: Machine) -> Tiling {
    let chooser = Chooser {
        traffic,
        machine,
        may_split,
        rows: traffic.extent(&traffic.rows),
        columns: traffic.extent(&traffic.columns),
    };
    let mut dims = chooser.dims();
    dims.retain(|dim| !dim.axes.is_empty());
    let mut tiling = chooser.steps(dims);
    if !traffic.inner.is_empty() {
        tiling.layout.dims.push(chooser.exact(&traffic.inner, Role::Inner));
    }
    tiling
}

type Dims = SmallVec<[Dim; 3]>;

struct Chooser<'a> {
    traffic: &'a Traffic<'a>,
    machine: Machine,
    may_split: bool,
    rows: usize,
    columns: usize,
}

/// The least power of two that covers `wanted`, but at most `limit`, which is one too.
fn lanes_for(wanted: usize, limit: usize) -> usize {
    wanted.clamp(1, limit.max(1)).next_power_of_two()
}

fn without(axes: &[usize], removed: &[usize]) -> Axes {
    axes.iter().copied().filter(|axis| !removed.contains(axis)).collect()
}

impl Chooser<'_> {
    fn dims(&self) -> Dims {
        let Traffic { rows, columns, streams, .. } = self.traffic;
        if columns.is_empty() {
            return self.elements(rows, Role::Row, 1);
        }
        if rows.is_empty() && self.may_split && self.columns > self.threads(256) * 64 {
            let mut dims = self.elements(columns, Role::Column, tune("whole_depth", 4));
            if let Some(slowest) = dims.iter_mut().rfind(|dim| !dim.axes.is_empty()) {
                slowest.looped = true;
            }
            return dims;
        }
        if !rows.is_empty() && self.columns > SHORT_ROW && !streams.iter().any(|s| s.varies_along(rows)) {
            return self.all_pairs();
        }
        let cost = |axis: usize| streams.iter().map(|stream| stream.cost_along(axis)).sum::<usize>();
        let along = columns.last().map_or(0, |&axis| cost(axis));
        match rows.iter().rev().copied().min_by_key(|&axis| cost(axis)) {
            Some(axis) if cost(axis) < along => self.across_rows(axis),
            _ if self.has_short_rows() => self.short_rows(rows),
            _ => self.along_rows(),
        }
    }

    fn threads(&self, wanted: usize) -> usize {
        wanted.min(self.machine.max_threads)
    }

    fn has_short_rows(&self) -> bool {
        self.columns <= tune("short", SHORT_ROW) && self.traffic.columns.len() == 1
    }

    /// At most `wanted` copies of a tile of `points`: as many as are worth their compile time, and
    /// leave the device enough threads.
    fn unroll(&self, wanted: usize, points: usize) -> usize {
        let threads = self.rows.saturating_mul(self.columns) / points;
        let spare = threads / (self.machine.resident / 2);
        let allowed = wanted.min(spare).min(self.affordable() / points).max(1);
        1 << allowed.ilog2()
    }

    /// The most points that a thread's tile may have.
    fn affordable(&self) -> usize {
        (UNROLLED_WORK / self.traffic.work.max(1)).max(1)
    }

    fn vector(&self, axes: &[usize]) -> usize {
        let vector = self.traffic.vector_along(axes) as usize;
        if vector <= self.affordable() { vector } else { 1 }
    }

    /// The elements in 16 bytes.
    fn quad(&self) -> usize {
        16 / self.traffic.element_size()
    }

    fn dim(&self, axes: &[usize], role: Role, lanes: usize, vector: usize, unroll: usize) -> Dim {
        let is_whole = axes.last().is_none_or(|&last| self.traffic.extent(&[last]).is_multiple_of(vector));
        Dim {
            axes: axes.into(),
            role,
            fit: if is_whole { Fit::Whole } else { Fit::Ragged },
            lanes: lanes as u32,
            vector: vector as u32,
            unroll: unroll as u32,
            looped: false,
        }
    }

    fn exact(&self, axes: &[usize], role: Role) -> Dim {
        Dim { fit: Fit::Exact, ..self.dim(axes, role, 1, self.traffic.extent(axes), 1) }
    }

    /// A domain of one role: a map, or a reduction of everything. A thread takes `depth` × 16 bytes.
    fn elements(&self, axes: &[usize], role: Role, depth: usize) -> Dims {
        let traffic = self.traffic;
        let threads = self.threads(tune("map_threads", if traffic.work > 64 { 128 } else { 256 }));
        let in_order = traffic.has_positions && role == Role::Column;
        if let [.., _, fast] = *axes
            && !in_order
        {
            let extent = traffic.extent(&[fast]);
            let crossing = traffic.large_loads().filter(|load| load.steps[fast] > 1).find_map(|load| {
                load.fastest(axes)
                    .filter(|&axis| axis != fast && load.cost_along(axis) < load.cost_along(fast))
            });
            if let Some(other) = crossing.filter(|_| extent >= 16) {
                return self.transposed(axes, role, fast, other);
            }
            if extent >= 128 && traffic.rereads() && tune("stencil", 1) == 1 {
                let vector = self.vector(&[fast]);
                let widen = self.unroll(self.quad().min(4) / vector, vector);
                let lanes = lanes_for(extent / (4 * vector * widen), tune("stencil_lanes", 64).min(threads))
                    .max(32.min(threads));
                let rows = self.unroll(tune("stencil_rows", 2), vector * widen);
                let rest = without(axes, &[fast]);
                let down = lanes_for(traffic.extent(&rest) / rows, threads / lanes);
                return smallvec![
                    self.dim(&[fast], role, threads / down, vector, widen),
                    self.dim(&rest, role, down, rows, 1),
                ];
            }
        }
        let vector = self.vector(axes);
        let unroll = self.unroll((tune("map_depth", 1) * depth * self.quad() / vector).min(16), vector);
        smallvec![self.dim(axes, role, threads, vector, unroll)]
    }

    /// Square tiles, so that both the streams along `fast` and those along `other` use whole lines.
    fn transposed(&self, axes: &[usize], role: Role, fast: usize, other: usize) -> Dims {
        let threads = self.threads(tune("t_threads", 256));
        let across = self.vector(&[fast]);
        let mut loads = self.traffic.large_loads();
        let down = match self.quad().min(4) {
            vector if self.unroll(vector, across) < vector => 1,
            vector if loads.any(|load| self.traffic.is_vectorised(load, &[other], vector)) => vector,
            _ => 1,
        };
        let extent = self.traffic.extent(&[other]);
        let deepen = self.unroll((tune("t_deepen", 4) / down).min(extent), across * down);
        let widen = self.unroll(tune("t_widen", 4) / across, across * down * deepen);
        let lanes = lanes_for(extent.div_ceil(down * deepen), threads / tune("t_lanes", 8));
        smallvec![
            self.dim(&[fast], role, threads / lanes, across, widen),
            self.dim(&[other], role, lanes, down, deepen),
            self.dim(&without(axes, &[fast, other]), role, 1, 1, 1),
        ]
    }

    /// A thread to each few rows of a few columns.
    fn short_rows(&self, rows: &[usize]) -> Dims {
        let columns = &self.traffic.columns;
        let dense = |stream: &super::traffic::Stream| {
            rows.last().is_some_and(|&last| stream.steps[last] == self.columns)
        };
        // The fewest rows that make whole vectors.
        let packed = 4 >> self.columns.trailing_zeros().min(2);
        let vector = match self.vector(rows) {
            1 if self.traffic.main().is_some_and(dense)
                && self.rows.is_multiple_of(packed)
                && tune("packed", 1) == 1 =>
            {
                packed
            }
            vector => vector,
        };
        let vector = if self.unroll(vector, self.columns) == vector { vector } else { 1 };
        let unroll = self.unroll(tune("short_points", 12) / (vector * self.columns), vector * self.columns);
        smallvec![
            self.dim(rows, Role::Row, self.threads(tune("short_threads", 256)), vector, unroll),
            self.exact(columns, Role::Column)
        ]
    }

    /// Neighbouring threads take neighbouring columns. A row stays in registers if it fits.
    fn along_rows(&self) -> Dims {
        let Traffic { rows, columns, .. } = self.traffic;
        let vector = self.vector(columns);
        let vectors = self.columns.div_ceil(vector);
        let depth =
            (tune("row_depth", 4) * self.quad().min(4) / vector).min(self.affordable() / vector).max(1);
        let (widest, deepest) = match self.may_split {
            true => (self.threads(if rows.is_empty() { 1024 } else { 256 }), depth),
            false => {
                (self.threads(tune("row_widest", 1024)), (2 * depth).min(self.affordable() / vector).max(1))
            }
        };
        // A row's lanes should cover a sector, and small work needs no more than a vector a thread.
        let least = if rows.is_empty() { 128 } else { lanes_for(vectors, tune("row_least", 8) / vector) };
        let lanes = lanes_for(vectors.div_ceil(self.unroll(depth, vector)), widest).max(least.min(widest));
        let needed = vectors.div_ceil(lanes);
        // Keeping three bits of the count wastes a fifth at most, and makes few kernels.
        let unroll = needed.next_multiple_of((needed.next_power_of_two() / 8).max(1));
        if unroll > deepest {
            let dim = self.dim(columns, Role::Column, lanes, vector, depth.min(tune("loop_depth", 16)));
            return smallvec![Dim { looped: true, ..dim }, self.dim(rows, Role::Row, 1, 1, 1)];
        }
        let stacked = (self.threads(tune("row_threads", 128)) / lanes).max(1);
        let more = self.unroll(tune("row_points", 8) / (vector * unroll), vector * unroll);
        smallvec![
            self.dim(columns, Role::Column, lanes, vector, unroll),
            self.dim(rows, Role::Row, stacked, 1, more),
        ]
    }

    /// Neighbouring threads take neighbouring rows along `fast`, as in a column sum.
    fn across_rows(&self, fast: usize) -> Dims {
        let Traffic { rows, columns, streams, .. } = self.traffic;
        let rest = without(rows, &[fast]);
        let all: Axes = rest.iter().copied().chain([fast]).collect();
        if self.has_short_rows() {
            return self.short_rows(&all);
        }
        let looped = |dim: Dim| Dim { looped: true, ..dim };
        let extent = self.traffic.extent(&[fast]);
        let is_plenty = self.rows >= self.machine.resident && self.columns <= SERIAL_RUN * SERIAL_RUN;
        let shares =
            !rest.is_empty() && streams.iter().any(|s| s.varies_along(&[fast]) && !s.varies_along(&rest));
        if (self.columns <= 16 || is_plenty) && !(shares && extent >= 32) {
            let vector = self.vector(&all);
            let widen = self.unroll(self.quad().min(4) / vector, vector * self.columns);
            return smallvec![
                self.dim(&all, Role::Row, self.threads(256), vector, widen),
                looped(self.dim(columns, Role::Column, 1, 1, self.unroll(4, vector * widen))),
            ];
        }
        let vector = self.vector(&[fast]);
        if shares && self.rows >= self.machine.resident / 4 {
            // Like a matrix product: each load serves a row or a column of the thread's tile.
            let widen = self.unroll(4 / vector, vector * self.columns);
            let lanes = lanes_for(extent.div_ceil(vector * widen), 32.min(self.threads(128)));
            let stack = self.unroll(4, vector * widen);
            return smallvec![
                self.dim(&[fast], Role::Row, lanes, vector, widen),
                self.dim(&rest, Role::Row, self.threads(128) / lanes, 1, stack),
                looped(self.dim(columns, Role::Column, 1, 1, self.unroll(4, vector * widen * stack))),
            ];
        }
        let threads = self.threads(tune("col_threads", 512));
        if vector == 1 && (33..64).contains(&extent) && tune("col_cover", 1) == 1 {
            // One tile covers the rows, where a second would be nearly empty.
            let widen = extent.div_ceil(16);
            let unroll = self.unroll(4, widen);
            return smallvec![
                self.dim(&[fast], Role::Row, 16, 1, widen),
                looped(self.dim(columns, Role::Column, (threads / 16).max(1), 1, unroll)),
                self.dim(&rest, Role::Row, 1, 1, 1),
            ];
        }
        let lanes =
            lanes_for(extent.div_ceil(vector), (tune("col_width", 8) * self.quad() / vector).min(threads));
        let unroll = self.unroll(tune("col_depth", 8) * if vector == 1 { 2 } else { 1 }, vector);
        let down = lanes_for(self.columns.div_ceil(unroll.max(4)), threads / lanes);
        let spare = self.threads(128) / (lanes * down).min(self.threads(128));
        let wider = lanes_for(extent.div_ceil(vector * lanes), spare);
        smallvec![
            self.dim(&[fast], Role::Row, lanes * wider, vector, 1),
            looped(self.dim(columns, Role::Column, down, 1, unroll)),
            self.dim(&rest, Role::Row, lanes_for(self.traffic.extent(&rest), spare / wider), 1, 1),
        ]
    }

    /// Every row meets the same columns, so a thread uses each load for several rows.
    fn all_pairs(&self) -> Dims {
        let Traffic { rows, columns, .. } = self.traffic;
        let threads = self.threads(tune("pair_threads", 128));
        let vector = self.vector(columns);
        let stack = self.unroll(tune("pair_rows", 2), vector);
        let unroll = self.unroll(tune("pair_points", 4) / vector, vector * stack);
        let tiles = self.columns.div_ceil(vector * unroll);
        let for_device = self.machine.resident / 2 / self.rows.div_ceil(stack);
        let for_sums = if self.traffic.has_float_sum { tiles.div_ceil(SERIAL_RUN) } else { 1 };
        let lanes = lanes_for(for_device.max(for_sums).min(tiles), threads.min(tune("pair_lanes", 1024)));
        smallvec![
            Dim { looped: true, ..self.dim(columns, Role::Column, lanes, vector, unroll) },
            self.dim(rows, Role::Row, threads / lanes, 1, stack),
        ]
    }

    /// Decides how far each workgroup loops.
    fn steps(&self, dims: Dims) -> Tiling {
        let geometry = self.traffic.geometry;
        let mut tiling = Tiling { layout: Layout { dims, ..Layout::default() }, steps: 1 };
        let Some(looped) = tiling.layout.looped() else { return tiling };
        let tiles = tiling.layout.dims[looped].tiles(geometry);
        let row_groups = tiling.groups(Role::Row, geometry);
        let groups = row_groups.saturating_mul(tiling.groups(Role::Column, geometry));
        let at_once = (self.machine.resident / tiling.layout.threads() as usize).max(1);
        let is_enough = row_groups >= at_once / tune("enough", 4) && tiles <= SERIAL_RUN * SERIAL_RUN;
        tiling.steps = match self.may_split && tiles > 8 && !is_enough {
            true => groups.div_ceil(tune("waves", 4) * at_once).clamp(1, SERIAL_RUN),
            false => tiles,
        };
        tiling.layout.split = tiling.groups(Role::Column, geometry) > 1;
        tiling.layout.long = self.traffic.has_float_sum && tiling.steps > SERIAL_RUN;
        tiling.layout.zigzag = !self.may_split && !self.traffic.has_positions && tune("zigzag", 1) == 1;
        tiling
    }
}
