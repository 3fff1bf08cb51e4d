//! Picks how threads share a program's domain, from its extents and strides.
//!
//! For the row sums of a contiguous matrix, neighbouring threads take neighbouring elements of one row. For
//! its column sums they take neighbouring sums. Either way they read adjacent memory.

use fusor_core::ir::RowOp;
use smallvec::smallvec;

use super::bands::SCRATCH_WORDS;
use super::layout::{AxisList, Dim, DimList, DimRole, LaunchTiling, ThreadLayout, VectorFit};
use super::reduce::SHARED_PER_THREAD;
use super::traffic::MemoryTraffic;
use super::transpose::SHARED_PER_POINT;
use super::{cost, stages};
use crate::GpuWork;

/// The longest serial run of a sum. Its error is then 1e-6 at the very worst.
pub(super) const SERIAL_RUN: usize = 32;
/// The longest loop of a workgroup that can share its row: three levels of a sum's short runs.
const MOST_STEPS: usize = (SERIAL_RUN / 2).pow(3);
/// A loop of this many steps takes about as long as the launch of a second stage.
const SHORT_LOOP: usize = 12;
/// Roughly the instructions that a thread's tile may unroll to, which bounds the compile time.
const UNROLLED_WORK: usize = 1536;
/// The instructions of an element from which a map takes noticeably long to compile.
const LONG_MAP: usize = 64;
/// With this many gathers, one element keeps enough loads in flight for a thread.
const MANY_GATHERS: usize = 8;
/// The longest row that one thread takes with constant coordinates.
const SHORT_ROW: usize = 4;

/// What the choice needs to know of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct MachineModel {
    /// The most threads in a workgroup; a power of two.
    pub max_threads: usize,
    /// About the threads that it runs at once.
    pub resident: usize,
    /// The shared memory of a workgroup.
    pub shared_bytes: usize,
    /// The most workgroups that may wait for one another.
    pub max_meeting: usize,
    /// Whether a long kernel would hold up its first launch.
    pub compiles_slowly: bool,
}

/// The tiling for `traffic`. A program of one phase `may_split` its rows among workgroups.
pub(super) fn choose(traffic: &MemoryTraffic<'_>, may_split: bool, machine: MachineModel) -> LaunchTiling {
    let chooser = Chooser {
        traffic,
        machine,
        may_split,
        rows: traffic.extent(&traffic.rows),
        columns: traffic.extent(&traffic.columns),
    };
    let mut tiling = chooser.steps(chooser.layout());
    if !traffic.inner.is_empty() {
        tiling.layout.dims.push(chooser.exact(&traffic.inner, DimRole::Inner));
    }
    tiling
}

struct Chooser<'a> {
    traffic: &'a MemoryTraffic<'a>,
    machine: MachineModel,
    may_split: bool,
    rows: usize,
    columns: usize,
}

/// The least power of two that covers `wanted`, but at most `limit`, which is one too.
fn lanes_for(wanted: usize, limit: usize) -> usize {
    wanted.clamp(1, limit.max(1)).next_power_of_two()
}

fn without(axes: &[usize], removed: &[usize]) -> AxisList {
    axes.iter().copied().filter(|axis| !removed.contains(axis)).collect()
}

impl Chooser<'_> {
    fn layout(&self) -> ThreadLayout {
        let MemoryTraffic { rows, columns, streams, .. } = self.traffic;
        if columns.is_empty() {
            return self.elements(rows, DimRole::Row, 1);
        }
        if rows.is_empty() && self.may_split && self.columns > self.threads(256) * 64 {
            let mut layout = self.elements(columns, DimRole::Column, 4);
            if let Some(slowest) = layout.dims.iter_mut().rfind(|dim| !dim.axes.is_empty()) {
                slowest.looped = true;
            }
            return layout;
        }
        if !rows.is_empty() && self.columns > SHORT_ROW && !streams.iter().any(|s| s.varies_along(rows)) {
            return ThreadLayout { batched: true, ..ThreadLayout::of(self.all_pairs()) };
        }
        if let [fast] = columns[..]
            && let Some(other) = self.crossing(rows, fast)
            && self.may_split
            && self.traffic.large_loads().any(|load| load.steps[fast] == 1 && load.steps[other] > 1)
        {
            let mut layout =
                self.transposed(fast, other, self.dim(&without(rows, &[other]), DimRole::Row, 1, 1, 1));
            layout.dims[0].looped = true;
            return layout;
        }
        let cost = |axis: usize| streams.iter().map(|stream| stream.cost_along(axis)).sum::<usize>();
        let along = columns.last().map_or(0, |&axis| cost(axis));
        match rows.iter().rev().copied().min_by_key(|&axis| cost(axis)) {
            Some(axis) if cost(axis) < along => ThreadLayout::of(self.across_rows(axis)),
            _ if self.has_short_rows() => ThreadLayout::of(self.short_rows(rows)),
            _ => self.along_rows(),
        }
    }

    fn threads(&self, wanted: usize) -> usize {
        wanted.min(self.machine.max_threads)
    }

    fn has_short_rows(&self) -> bool {
        self.columns <= SHORT_ROW && self.traffic.columns.len() == 1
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

    /// Whether vectors would only lengthen a long map: it has too few elements to fill the device with them.
    fn is_better_scalar(&self) -> bool {
        self.columns == 1
            && self.traffic.work > LONG_MAP
            && self.rows < self.machine.resident
            && !self.stores_bytes()
    }

    fn stores_bytes(&self) -> bool {
        self.traffic.streams.iter().any(|stream| stream.is_store && stream.size < 4)
    }

    /// The elements in 16 bytes.
    fn quad(&self) -> usize {
        16 / self.traffic.element_size()
    }

    fn dim(&self, axes: &[usize], role: DimRole, lanes: usize, vector: usize, unroll: usize) -> Dim {
        let is_whole = axes.last().is_none_or(|&last| self.traffic.extent(&[last]).is_multiple_of(vector));
        Dim {
            axes: axes.into(),
            role,
            fit: if is_whole { VectorFit::Whole } else { VectorFit::Ragged },
            lanes: lanes as u32,
            vector: vector as u32,
            unroll: unroll as u32,
            inside: 0,
            looped: false,
        }
    }

    fn exact(&self, axes: &[usize], role: DimRole) -> Dim {
        Dim { fit: VectorFit::Exact, ..self.dim(axes, role, 1, self.traffic.extent(axes), 1) }
    }

    /// A domain of one role: a map, or a reduction of everything. A thread takes `depth` × 16 bytes.
    fn elements(&self, axes: &[usize], role: DimRole, depth: usize) -> ThreadLayout {
        let traffic = self.traffic;
        let threads = self.threads(if traffic.work > 64 { 128 } else { 256 });
        let in_order = traffic.has_positions && role == DimRole::Column;
        if let [.., _, fast] = *axes
            && !in_order
        {
            if let Some(other) = self.crossing(axes, fast) {
                return self.transposed(fast, other, self.dim(&without(axes, &[fast, other]), role, 1, 1, 1));
            }
            if traffic.extent(&[fast]) >= 128 && traffic.rereads() {
                return ThreadLayout::of(self.stencil(fast, &without(axes, &[fast]), role, threads));
            }
        }
        // Neighbouring elements mostly gather from the same lines of memory, so neighbouring threads should take them.
        let gathers =
            traffic.program.body.iter().filter(|line| matches!(line.op, RowOp::Load { index: Some(_), .. }));
        if gathers.count() >= MANY_GATHERS && !self.stores_bytes() {
            return ThreadLayout::of(smallvec![self.dim(axes, role, threads, 1, 1)]);
        }
        let vector = if self.is_better_scalar() { 1 } else { self.vector(axes) };
        let unroll = self.unroll((depth * self.quad() / vector).min(16), vector);
        ThreadLayout::of(smallvec![self.dim(axes, role, threads, vector, unroll)])
    }

    /// The one of `axes` that a large load is far better read along than `fast`, if tiles would help it.
    fn crossing(&self, axes: &[usize], fast: usize) -> Option<usize> {
        let traffic = self.traffic;
        let crossing = traffic.large_loads().filter(|load| load.steps[fast] > 1).find_map(|load| {
            load.fastest(axes).filter(|&axis| axis != fast && load.cost_along(axis) < load.cost_along(fast))
        });
        crossing.filter(|_| traffic.extent(&[fast]) >= 8 && traffic.inner.is_empty())
    }

    /// A few long lines, which share the neighbours that they read.
    fn stencil(&self, fast: usize, rest: &[usize], role: DimRole, threads: usize) -> DimList {
        let vector = match self.vector(&[fast]) {
            vector if self.traffic.loads_vectors(&[fast], vector) && !self.is_better_scalar() => vector,
            _ => 1,
        };
        let widen = self.unroll(self.quad().min(4) / vector, vector);
        let lanes = lanes_for(self.traffic.extent(&[fast]) / (4 * vector * widen), 64).max(32).min(threads);
        let lines = self.unroll(2, vector * widen);
        let down = lanes_for(self.traffic.extent(rest) / lines, threads / lanes);
        smallvec![
            self.dim(&[fast], role, threads / down, vector, widen),
            self.dim(rest, role, down, lines, 1)
        ]
    }

    /// Square tiles, so that both the streams along `fast` and those along `other` use whole lines.
    fn transposed(&self, fast: usize, other: usize, rest: Dim) -> ThreadLayout {
        let (traffic, threads) = (self.traffic, self.threads(512));
        let role = |axis| if traffic.columns.contains(&axis) { DimRole::Column } else { DimRole::Row };
        let reserved = if traffic.columns.is_empty() { 0 } else { threads * SHARED_PER_THREAD };
        let room = self.machine.shared_bytes.saturating_sub(reserved) / SHARED_PER_POINT / threads;
        let slots = self.unroll(room.min(2 * self.quad().min(4)), 1);
        let points = threads * slots;
        // The tile is as square as the extents let it be.
        let [width, height] = [fast, other].map(|axis| traffic.extent(&[axis]));
        let width =
            lanes_for(width, (1 << points.ilog2().div_ceil(2)).max(points / lanes_for(height, points)));
        let height = points / width;
        let distribute = |(along, span): (usize, usize), across: usize, vector: usize| {
            let vector = if vector <= slots.min(span) { vector } else { 1 };
            let lanes = (span / vector).min(threads);
            let unroll = span / vector / lanes;
            [
                self.dim(&[along], role(along), lanes, vector, unroll),
                self.dim(&[across], role(across), threads / lanes, 1, slots / vector / unroll),
            ]
        };
        let vector = self.quad().min(4);
        let is_vectorised = traffic.loads_vectors(&[other], vector);
        let [second, first] = distribute((other, height), fast, if is_vectorised { vector } else { 1 });
        let own = distribute((fast, width), other, self.vector(&[fast]));
        let crosswise = Some(smallvec![first, second, rest.clone()]);
        ThreadLayout { crosswise, ..ThreadLayout::of(own.into_iter().chain([rest]).collect()) }
    }

    /// A thread to each few rows of a few columns.
    fn short_rows(&self, rows: &[usize]) -> DimList {
        let columns = &self.traffic.columns;
        let vector = self.vector(rows);
        let vector = if self.unroll(vector, self.columns) == vector { vector } else { 1 };
        let unroll = self.unroll(6 / (vector * self.columns), vector * self.columns);
        smallvec![
            self.dim(rows, DimRole::Row, self.threads(256), vector, unroll),
            self.exact(columns, DimRole::Column)
        ]
    }

    /// Neighbouring threads take neighbouring columns. A row stays in registers if it fits.
    fn along_rows(&self) -> ThreadLayout {
        let MemoryTraffic { rows, columns, .. } = self.traffic;
        let vector = self.vector(columns);
        let vectors = self.columns.div_ceil(vector);
        let depth = (4 * self.quad().min(4) / vector).min(self.affordable() / vector).max(1);
        let (widest, deepest) = match self.may_split {
            true => (self.threads(if rows.is_empty() { 1024 } else { 256 }), depth),
            false => (self.threads(1024), (2 * depth).min(self.affordable() / vector).max(1)),
        };
        // A row's lanes should cover a sector, and small work needs no more than a vector a thread.
        let least = if rows.is_empty() { 128 } else { lanes_for(vectors, 8 / vector) };
        let lanes = lanes_for(vectors.div_ceil(self.unroll(depth, vector)), widest).max(least.min(widest));
        // Twice the threads are as quick, and halve a kernel of several passes.
        let is_halved = self.machine.compiles_slowly && !self.may_split && vector > 1 && vectors > 2 * lanes;
        let lanes = if is_halved && lanes < self.threads(256) { 2 * lanes } else { lanes };
        let needed = vectors.div_ceil(lanes);
        // Keeping three bits of the count wastes a fifth at most, and makes few kernels.
        let rounding = (needed.next_power_of_two() / 8).max(1);
        let unroll = needed.next_multiple_of(rounding);
        if unroll > deepest {
            return self.long_rows(lanes, vector, depth);
        }
        let stacked = (self.threads(128) / lanes).max(1);
        let more = self.unroll(8_usize.div_ceil(vector * unroll), vector * unroll);
        ThreadLayout::of(smallvec![
            Dim {
                inside: (unroll - rounding) as u32,
                ..self.dim(columns, DimRole::Column, lanes, vector, unroll)
            },
            self.dim(rows, DimRole::Row, stacked, 1, more),
        ])
    }

    /// Rows too long for a workgroup's registers. Several workgroups hold one if they can meet, and
    /// else a workgroup loops along it in each pass.
    fn long_rows(&self, lanes: usize, vector: usize, depth: usize) -> ThreadLayout {
        let MemoryTraffic { rows, columns, geometry, .. } = self.traffic;
        let row = self.dim(rows, DimRole::Row, 1, 1, 1);
        let parts = [256, 512].map(|most| self.dim(columns, DimRole::Column, lanes.min(most), vector, depth));
        let can_meet = |part: &Dim| part.tiles(geometry) <= self.machine.max_meeting.min(part.lanes as usize);
        match parts.into_iter().find(can_meet).filter(|_| !self.may_split && vector > 1) {
            Some(part) => ThreadLayout { split: true, meets: true, ..ThreadLayout::of(smallvec![part, row]) },
            None => {
                // Each scalar has its own address, and 1024 threads would lack the registers for them.
                let lanes = if vector > 1 { lanes } else { lanes.min(512) };
                let dim = self.dim(columns, DimRole::Column, lanes, vector, depth);
                ThreadLayout::of(smallvec![Dim { looped: true, ..dim }, row])
            }
        }
    }

    /// Neighbouring threads take neighbouring rows along `fast`, as in a column sum.
    fn across_rows(&self, fast: usize) -> DimList {
        let MemoryTraffic { rows, columns, streams, .. } = self.traffic;
        let rest = without(rows, &[fast]);
        let all: AxisList = rest.iter().copied().chain([fast]).collect();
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
                self.dim(&all, DimRole::Row, self.threads(256), vector, widen),
                looped(self.dim(columns, DimRole::Column, 1, 1, self.unroll(4, vector * widen))),
            ];
        }
        let vector = self.vector(&[fast]);
        if shares && self.rows >= self.machine.resident / 4 {
            // Like a matrix product: each load serves a row or a column of the thread's tile.
            let widen = self.unroll(4 / vector, vector * self.columns);
            let lanes = lanes_for(extent.div_ceil(vector * widen), 32.min(self.threads(128)));
            let stack = self.unroll(4, vector * widen);
            return smallvec![
                self.dim(&[fast], DimRole::Row, lanes, vector, widen),
                self.dim(&rest, DimRole::Row, self.threads(128) / lanes, 1, stack),
                looped(self.dim(columns, DimRole::Column, 1, 1, self.unroll(4, vector * widen * stack))),
            ];
        }
        let threads = self.threads(512);
        if vector == 1 && (33..64).contains(&extent) && threads >= 16 {
            // One tile covers the rows, where a second would be nearly empty.
            let widen = extent.div_ceil(16);
            let unroll = self.unroll(4, widen);
            return smallvec![
                self.dim(&[fast], DimRole::Row, 16, 1, widen),
                looped(self.dim(columns, DimRole::Column, (threads / 16).max(1), 1, unroll)),
                self.dim(&rest, DimRole::Row, 1, 1, 1),
            ];
        }
        let lanes = lanes_for(extent.div_ceil(vector), (8 * self.quad() / vector).min(threads));
        let [lanes, down, unroll] = self.in_one_step(lanes, vector, threads).unwrap_or_else(|| {
            let unroll = self.unroll(8 * if vector == 1 { 2 } else { 1 }, vector);
            [lanes, lanes_for(self.columns.div_ceil(unroll.max(4)), threads / lanes), unroll]
        });
        let spare = self.threads(128) / (lanes * down).min(self.threads(128));
        let wider = lanes_for(extent.div_ceil(vector * lanes), spare);
        smallvec![
            self.dim(&[fast], DimRole::Row, lanes * wider, vector, 1),
            looped(self.dim(columns, DimRole::Column, down, 1, unroll)),
            self.dim(&rest, DimRole::Row, lanes_for(self.traffic.extent(&rest), spare / wider), 1, 1),
        ]
    }

    /// The lanes across the rows and down the columns, and each one's loads, if the sums are too few and short to fill the device.
    ///
    /// Such a product of a vector and a matrix only waits for memory. So a thread starts all its loads at once, and a workgroup may
    /// take as little as a sector of each line.
    fn in_one_step(&self, mut lanes: usize, vector: usize, threads: usize) -> Option<[usize; 3]> {
        let down = |lanes: usize| lanes_for(self.columns.div_ceil(4), threads / lanes);
        let loads = |lanes: usize| self.columns.div_ceil(down(lanes));
        let fills = |lanes: usize, share: usize| {
            self.rows / vector / lanes >= self.machine.resident / threads / share
        };
        let (narrowest, most) =
            ((2 * self.quad() / vector).clamp(1, lanes), SHORT_LOOP.min(self.affordable() / vector));
        if fills(lanes, 4) || loads(narrowest) > most {
            return None;
        }
        while lanes > narrowest && (loads(lanes) > most || (loads(lanes) > 4 && !fills(lanes, 8))) {
            lanes /= 2;
        }
        Some([lanes, down(lanes), loads(lanes)])
    }

    /// Every row meets the same columns, so a thread uses each load for several rows.
    fn all_pairs(&self) -> DimList {
        let MemoryTraffic { rows, columns, inner, .. } = self.traffic;
        let threads = self.threads(128);
        let vector = self.vector(columns);
        let stack = self.unroll((8 / vector).min(4), vector);
        let unroll = if inner.is_empty() { self.unroll(2 / vector, vector * stack) } else { 1 };
        let tiles = self.columns.div_ceil(vector * unroll);
        let for_device = self.machine.resident / 2 / self.rows.div_ceil(stack);
        let for_sums = if self.traffic.has_float_sum { tiles.div_ceil(SERIAL_RUN) } else { 1 };
        let dims = |lanes: usize| -> DimList {
            smallvec![
                Dim { looped: true, ..self.dim(columns, DimRole::Column, lanes, vector, unroll) },
                self.dim(rows, DimRole::Row, threads / lanes, 1, stack),
            ]
        };
        // Lanes that share a row need no scratch, where workgroups that share it would.
        let for_loop = tiles.div_ceil(self.most_steps(&dims(threads)));
        dims(lanes_for(for_device.max(for_sums).max(for_loop).min(tiles), threads))
    }

    /// The longest loop over tiles of `dims` that keeps a sum accurate and a workgroup short.
    fn most_steps(&self, dims: &[Dim]) -> usize {
        GpuWork::GROUP.fits(cost::of_tile(self.traffic, dims)).clamp(1, MOST_STEPS)
    }

    /// Decides how far each workgroup loops.
    fn steps(&self, mut layout: ThreadLayout) -> LaunchTiling {
        for dims in [&mut layout.dims].into_iter().chain(&mut layout.crosswise) {
            dims.retain(|dim| !dim.axes.is_empty());
        }
        let geometry = self.traffic.geometry;
        let mut tiling = LaunchTiling { layout, steps: 1, ahead: 0 };
        let at_once = (self.machine.resident / tiling.layout.threads() as usize).max(1);
        if tiling.layout.meets {
            // Much further, and the rows would leave the cache before their turn.
            tiling.ahead = (at_once / 4).div_ceil(tiling.groups(DimRole::Column, geometry));
        }
        let Some(looped) = tiling.layout.looped() else { return tiling };
        let tiles = tiling.layout.dims[looped].tiles(geometry);
        let row_groups = tiling.groups(DimRole::Row, geometry);
        let groups = row_groups.saturating_mul(tiling.groups(DimRole::Column, geometry));
        // A part of fewer columns would leave the next stage nearly as much to do.
        let least = SERIAL_RUN.div_ceil(tiling.layout.dims[looped].span()).min(tiles);
        let most = self.most_steps(&tiling.layout.dims).max(least);
        let is_enough = row_groups >= at_once / 4;
        tiling.steps = if !self.may_split || (tiles <= most && (tiles <= SHORT_LOOP || is_enough)) {
            tiles
        } else {
            let planes = stages::planes_of(self.traffic.program, &self.traffic.program.body);
            let beside = tiling.groups(DimRole::Column, geometry) / tiles;
            let part_words = self.rows.saturating_mul(beside).saturating_mul(planes);
            let for_scratch = tiles.div_ceil((SCRATCH_WORDS / part_words.saturating_add(4)).max(1));
            match groups.div_ceil(8 * at_once).max(for_scratch).clamp(least, most).min(tiles) {
                // Every part runs all the steps, so long ones are made even.
                long if long > SERIAL_RUN => tiles.div_ceil(tiles.div_ceil(long)),
                short => short,
            }
        };
        tiling.layout.split = tiling.groups(DimRole::Column, geometry) > 1;
        tiling.layout.long = self.traffic.has_float_sum && tiling.steps > SERIAL_RUN;
        tiling.layout.zigzag = !self.may_split && !self.traffic.has_positions;
        tiling
    }
}
