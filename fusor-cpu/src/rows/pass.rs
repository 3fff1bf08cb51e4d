//! Cuts a flat program into passes, each with its kernel, and lays out a thread's working memory.

use std::ops::Range;

use fusor_core::dtype::Ty;
use fusor_core::program::Access;

use super::flat::{Axes, Flat, Origin, Source};
use super::kernel::{Accumulation, Code, Combine, Extent, Id, Kernel, LANES, Line, Order, Stream, Varies};
use super::tiling::View;

pub(super) const CACHE_LINE: usize = 64;

/// Hands out ranges of a thread's working memory.
#[derive(Debug, Default)]
pub(super) struct Space {
    pub bytes: usize,
}

impl Space {
    pub fn take(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(CACHE_LINE);
        offset
    }
}

/// Room for a packed tile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Staging {
    pub offset: usize,
    /// The bytes from one step to the next.
    pub pitch: usize,
}

/// What one of a kernel's streams stands for.
#[derive(Debug)]
pub(super) struct Port {
    pub source: Source,
    pub varies: Varies,
    pub written: bool,
    pub staging: Option<Staging>,
}

#[derive(Debug)]
pub(super) struct Pass {
    pub view: View,
    /// One for each stream.
    pub ports: Vec<Port>,
    /// The entries of [`Flat::reductions`] that it computes.
    pub reductions: Vec<usize>,
}

/// What a pass computes, and on which tiles.
pub(super) struct Goal<'a> {
    pub view: View,
    pub largest: Extent,
    pub stores: &'a [(usize, Id)],
    /// The passes whose reductions it computes: its own, or none.
    pub reducing: Range<usize>,
}

impl Pass {
    pub fn new(flat: &Flat, goal: &Goal<'_>, space: &mut Space) -> (Self, Kernel) {
        let reductions = 0..flat.reductions.len();
        let reductions: Vec<_> =
            reductions.filter(|&n| goal.reducing.contains(&flat.reductions[n].pass)).collect();
        let mut needed = vec![false; flat.nodes.len()];
        goal.stores.iter().for_each(|&(_, value)| needed[value] = true);
        reductions.iter().for_each(|&number| needed[flat.reductions[number].value] = true);
        for (id, node) in flat.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.code.operands().iter().for_each(|&operand| needed[operand] = true);
            }
        }

        let (streams, lines, stores, accumulations) = Default::default();
        let kernel = Kernel { order: goal.view.order, streams, lines, stores, accumulations };
        let mut builder = Builder { flat, goal, space, kernel, ports: Vec::new() };
        let mut ids = vec![Id::MAX; flat.nodes.len()];
        for (id, node) in flat.nodes.iter().enumerate().filter(|&(id, _)| needed[id]) {
            let code = match node.code.renamed(|operand| ids[operand]) {
                Code::Load(source) => Code::Load(builder.open(flat.sources[source].clone(), false)),
                Code::Gather(source, storage, index) => {
                    Code::Gather(builder.open(flat.sources[source].clone(), false), storage, index)
                }
                code => code,
            };
            ids[id] = builder.kernel.lines.len();
            builder.kernel.lines.push(Line { code, ty: node.ty, varies: builder.varies(node.axes) });
        }
        for &(source, value) in goal.stores {
            let source = Source { axes: Axes::MAX, ..flat.sources[source].clone() };
            let stream = builder.open(source, true);
            builder.kernel.stores.push((stream, ids[value]));
        }
        for &number in &reductions {
            let (combine, value) = (flat.reductions[number].combine, flat.reductions[number].value);
            let stream = builder.open_rows(Origin::Reduced(number), flat.nodes[value].ty);
            if combine == Combine::Least {
                builder.open_rows(Origin::Position(number), Ty::U32);
            }
            builder.kernel.accumulations.push(Accumulation { combine, value: ids[value], stream });
        }
        (Self { view: goal.view, ports: builder.ports, reductions }, builder.kernel)
    }
}

struct Builder<'a> {
    flat: &'a Flat,
    goal: &'a Goal<'a>,
    space: &'a mut Space,
    kernel: Kernel,
    ports: Vec<Port>,
}

impl Builder<'_> {
    fn varies(&self, axes: Axes) -> Varies {
        Varies { lanes: axes >> self.goal.view.lanes & 1 == 1, steps: axes >> self.goal.view.steps & 1 == 1 }
    }

    /// Adds a stream of one result for each row.
    fn open_rows(&mut self, origin: Origin, ty: Ty) -> usize {
        let view = self.goal.view;
        let axes = 1 << if view.order == Order::Along { view.steps } else { view.lanes };
        self.open(Source { origin, ty, access: Access::default(), axes, gathered: false }, true)
    }

    /// Adds a stream.
    fn open(&mut self, source: Source, written: bool) -> usize {
        let (flat, view) = (self.flat, self.goal.view);
        let varies = self.varies(source.axes);
        let staging = view.packs(flat, &source).then(|| {
            let Extent { lanes, steps } = self.goal.largest.of(varies);
            let bytes = if varies.lanes { lanes.next_multiple_of(LANES) } else { 1 } * source.ty.size();
            // A pitch of many whole cache lines would put every step in the same few cache sets.
            let pitch = if bytes % (8 * CACHE_LINE) == 0 { bytes + CACHE_LINE } else { bytes };
            Staging { offset: self.space.take(pitch * steps), pitch }
        });
        let port = Port { source, varies, written, staging };
        let step = |port: &Port| {
            let Source { origin, access, ty, .. } = &port.source;
            let fixed = matches!(origin, Origin::Buffer(..)) && port.staging.is_none();
            (fixed && flat.is_steady(access, view.steps))
                .then(|| flat.stride(access, view.steps, None) * ty.size() as isize)
        };
        // Only a kernel whose steps are its inner loop gains by knowing which streams keep pace.
        let twin =
            step(&port).filter(|_| view.order == Order::Across && !port.source.gathered).and_then(|own| {
                self.ports.iter().position(|other| !other.source.gathered && step(other) == Some(own))
            });
        let stored = |&(target, _): &(usize, Id)| flat.sources[target].origin == port.source.origin;
        let overwritten = !written && self.goal.stores.iter().any(stored);
        let stream = self.ports.len();
        self.kernel.streams.push(Stream {
            ty: port.source.ty,
            varies,
            pace: twin.unwrap_or(stream),
            overwritten,
        });
        self.ports.push(port);
        stream
    }
}
