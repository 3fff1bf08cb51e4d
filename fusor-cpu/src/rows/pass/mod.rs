//! Builds the kernel for each pass of a flat program, and lays out a thread's working memory.
//!
//! A value that needs a finished reduction goes in a later pass. Softmax has three: the maximum, the sum of
//! the exponentials, and the division.

mod ports;

use fusor_core::ir::RegisterType;

pub(super) use ports::Port;
use ports::StagingArea;

use super::flat::{AxisSet, Flat, FlatNode, Reduce, SourceOrigin, StreamSource};
use super::kernel::{
    Accumulation, Code, Combine, Extent, Line, LineId, Order, Stream, StreamRole, Table, TileKernel, Varies,
};
use super::locality;
use super::tiling::{Tiling, View};
pub(super) use crate::host::CACHE_LINE;

/// Hands out ranges of a thread's working memory.
#[derive(Debug, Default)]
pub(super) struct SpaceAllocator {
    pub bytes: usize,
}

impl SpaceAllocator {
    pub fn take(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(CACHE_LINE);
        offset
    }
}

#[derive(Debug)]
pub(super) struct Pass {
    pub view: View,
    /// One for each stream.
    pub ports: Vec<Port>,
    /// The entries of [`Flat::reductions`] that it computes.
    pub reductions: Vec<usize>,
}

/// A value that one pass stores or packs in the working memory, for later ones to load.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kept {
    value: LineId,
    /// The pass that computes it.
    pass: usize,
    /// Its first column tile, which the others follow.
    staging: StagingArea,
}

impl Kept {
    pub fn all(flat: &Flat, tiling: &Tiling, space: &mut SpaceAllocator) -> Vec<Self> {
        let kept = locality::kept_values(flat, tiling).into_iter().chain(locality::kept_inputs(flat, tiling));
        let kept = kept.map(|(value, pass)| {
            let staging =
                StagingArea::new(tiling.largest(), flat.nodes[value].ty, tiling.columns.count, space);
            Self { value, pass, staging }
        });
        kept.collect()
    }
}

impl Pass {
    /// Pass `number` over the elements.
    pub fn over_elements(
        flat: &Flat,
        tiling: &Tiling,
        number: usize,
        kept: &[Kept],
        space: &mut SpaceAllocator,
    ) -> (Self, TileKernel) {
        let mut builder = PassBuilder::new(flat, tiling.view, tiling.largest(), flat.stores(number), space);
        let ids = builder.compute(flat.results(number), kept, number);
        builder.store(&ids, |target| {
            !tiling.is_field(target) && locality::is_streamed(flat, tiling.view, target)
        });
        let is_computed = |kept: &&Kept| !matches!(flat.nodes[kept.value].code, Code::Load(_));
        for kept in kept.iter().filter(|kept| kept.pass == number).filter(is_computed) {
            let stream = builder.open_kept(kept, StreamRole::Written);
            builder.kernel.stores.push((stream, ids[kept.value]));
        }
        for source in locality::lookahead(flat, tiling, number) {
            builder.open(source, StreamRole::Prefetched);
        }
        let reductions = (0..flat.reductions.len()).filter(|&each| flat.reductions[each].pass == number);
        builder.finish(reductions.collect(), &ids)
    }

    /// The pass that makes the stores of each row.
    pub fn over_rows(flat: &Flat, tiling: &Tiling, space: &mut SpaceAllocator) -> (Self, TileKernel) {
        let rows = &tiling.rows.cuts;
        let view = View { lanes: rows.axis, steps: flat.spare_axis(), order: Order::Along };
        let largest = Extent { lanes: rows.longest, steps: 1 };
        let mut builder = PassBuilder::new(flat, view, largest, &flat.row_stores, space);
        let ids = builder.compute(flat.row_stores.iter().map(|&(_, value)| value), &[], 0);
        builder.store(&ids, |_| false);
        builder.finish(Vec::new(), &ids)
    }
}

struct PassBuilder<'a> {
    flat: &'a Flat,
    view: View,
    largest: Extent,
    stores: &'a [(usize, LineId)],
    space: &'a mut SpaceAllocator,
    kernel: TileKernel,
    ports: Vec<Port>,
}

impl<'a> PassBuilder<'a> {
    fn new(
        flat: &'a Flat,
        view: View,
        largest: Extent,
        stores: &'a [(usize, LineId)],
        space: &'a mut SpaceAllocator,
    ) -> Self {
        let (streams, lines, accumulations) = Default::default();
        let kernel = TileKernel { order: view.order, streams, lines, stores: Vec::new(), accumulations };
        Self { flat, view, largest, stores, space, kernel, ports: Vec::new() }
    }

    /// Adds the lines that `results` need, and returns each node's line.
    fn compute(&mut self, results: impl Iterator<Item = LineId>, kept: &[Kept], pass: usize) -> Vec<LineId> {
        let flat = self.flat;
        let find_kept = |id: LineId| kept.iter().find(|kept| kept.value == id);
        let needed = flat.needed(results, |id| find_kept(id).is_some_and(|kept| kept.pass < pass));
        let mut ids = vec![LineId::MAX; flat.nodes.len()];
        for (id, node) in flat.nodes.iter().enumerate().filter(|&(id, _)| needed[id]) {
            let code = match (find_kept(id), node.code.renamed(|operand| ids[operand])) {
                (Some(kept), Code::Load(source)) => {
                    let stream = self.open_input(source);
                    self.ports[stream].staging = Some(kept.staging);
                    self.ports[stream].copies = usize::from(kept.pass == pass);
                    Code::Load(stream)
                }
                (Some(kept), _) if kept.pass < pass => Code::Load(self.open_kept(kept, StreamRole::Read)),
                (_, Code::Load(source)) => Code::Load(self.open_input(source)),
                (_, Code::Gather(source, storage, index)) => {
                    Code::Gather(self.open_input(source), storage, index)
                }
                (_, code) => code,
            };
            ids[id] = self.kernel.lines.len();
            self.kernel.lines.push(Line { code, ty: node.ty, varies: self.varies(node.axes) });
        }
        ids
    }

    fn store(&mut self, ids: &[LineId], is_streamed: impl Fn(&StreamSource) -> bool) {
        for &(source, value) in self.stores {
            let target = StreamSource { axes: AxisSet::MAX, ..self.flat.sources[source].clone() };
            let role = if is_streamed(&target) { StreamRole::Streamed } else { StreamRole::Written };
            let stream = self.open(target, role);
            self.kernel.stores.push((stream, ids[value]));
        }
    }

    fn finish(mut self, reductions: Vec<usize>, ids: &[LineId]) -> (Pass, TileKernel) {
        for &number in &reductions {
            let Reduce { combine, value, .. } = self.flat.reductions[number];
            let stream = self.open_rows(SourceOrigin::Reduced(number), self.flat.nodes[value].ty);
            if combine == Combine::Least {
                self.open_rows(SourceOrigin::Position(number), RegisterType::U32);
            }
            self.kernel.accumulations.push(Accumulation { combine, value: ids[value], stream });
        }
        ports::stage(&mut self.ports, self.flat, self.view, self.largest, self.space);
        (Pass { view: self.view, ports: self.ports, reductions }, self.kernel)
    }

    fn varies(&self, axes: AxisSet) -> Varies {
        Varies { lanes: axes >> self.view.lanes & 1 == 1, steps: axes >> self.view.steps & 1 == 1 }
    }

    fn open_input(&mut self, source: usize) -> usize {
        let sources = &self.flat.sources;
        let is_stored =
            self.stores.iter().any(|&(target, _)| sources[target].origin == sources[source].origin);
        self.open(sources[source].clone(), if is_stored { StreamRole::Overwritten } else { StreamRole::Read })
    }

    /// Adds a stream of one result for each row.
    fn open_rows(&mut self, origin: SourceOrigin, ty: RegisterType) -> usize {
        let axes = 1 << if self.view.order == Order::Along { self.view.steps } else { self.view.lanes };
        self.open(StreamSource::unbuffered(origin, ty, axes), StreamRole::Written)
    }

    fn open_kept(&mut self, kept: &Kept, role: StreamRole) -> usize {
        let FlatNode { ty, axes, .. } = self.flat.nodes[kept.value];
        let stream =
            self.open(StreamSource::unbuffered(SourceOrigin::Kept(kept.staging.bytes), ty, axes), role);
        self.ports[stream].staging = Some(kept.staging);
        stream
    }

    fn table(&self, source: &StreamSource) -> Option<Table> {
        let SourceOrigin::Buffer(_, storage) = source.origin else { return None };
        let (access, lanes) = (&source.access, self.view.lanes);
        source.gathered.then(|| Table {
            storage,
            has_adjacent_lanes: self.flat.is_steady(access, lanes)
                && self.flat.stride(access, lanes, None) == 1,
            has_adjacent_indices: access.index_stride == 1,
        })
    }

    /// Adds a stream.
    fn open(&mut self, source: StreamSource, role: StreamRole) -> usize {
        let (flat, view) = (self.flat, self.view);
        let varies = self.varies(source.axes);
        let port = Port { source, varies, role, staging: None, copies: 1 };
        let step = |port: &Port| {
            let StreamSource { origin, access, ty, .. } = &port.source;
            let fixed = matches!(origin, SourceOrigin::Buffer(..)) && !port.is_packed(flat, view);
            (fixed && flat.is_steady(access, view.steps))
                .then(|| flat.stride(access, view.steps, None) * ty.size() as isize)
        };
        // Only a kernel whose steps are its inner loop gains by knowing which streams keep pace.
        let twin =
            step(&port).filter(|_| view.order == Order::Across && !port.source.gathered).and_then(|own| {
                self.ports.iter().position(|other| !other.source.gathered && step(other) == Some(own))
            });
        // It is unpacking that takes a packed output past the caches.
        let is_unpacked = role.writes() && port.is_packed(flat, view);
        let role = if is_unpacked { StreamRole::Written } else { role };
        let stream = self.ports.len();
        let table = self.table(&port.source);
        self.kernel.streams.push(Stream {
            ty: port.source.ty,
            varies,
            pace: twin.unwrap_or(stream),
            role,
            table,
        });
        self.ports.push(port);
        stream
    }
}
