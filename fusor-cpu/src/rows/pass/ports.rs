//! Ties a kernel's streams to their sources, and finds room for those that are packed.
//!
//! The three columns of an `[n, 3]` are three ports. As *siblings* they are staged side by side, so that
//! one sweep over the buffer copies them all.

use fusor_core::ir::{Access, RegisterType, Storage};

use super::{CACHE_LINE, SpaceAllocator};
use crate::rows::flat::{Flat, SourceOrigin, StreamSource};
use crate::rows::kernel::{Cursor, Extent, LANES, StreamRole, Varies};
use crate::rows::tiling::View;

/// Room for a packed tile.
#[derive(Clone, Copy, Debug)]
pub(in crate::rows) struct StagingArea {
    pub offset: usize,
    /// The bytes from one step to the next.
    pub pitch: usize,
    /// The bytes of one tile, and so from one sibling's to the next.
    pub bytes: usize,
}

impl StagingArea {
    /// Room for `count` tiles of `ty`, of which this is the first.
    pub(super) fn new(tile: Extent, ty: RegisterType, count: usize, space: &mut SpaceAllocator) -> Self {
        // A distance of many whole cache lines would put every step in the same few cache sets.
        let padded =
            |bytes: usize| if bytes.is_multiple_of(8 * CACHE_LINE) { bytes + CACHE_LINE } else { bytes };
        let pitch = padded(if tile.lanes > 1 { tile.lanes.next_multiple_of(LANES) } else { 1 } * ty.size());
        let bytes = padded(pitch * tile.steps);
        Self { offset: space.take(bytes * count), pitch, bytes }
    }
}

/// What one of a kernel's streams stands for.
#[derive(Debug)]
pub(in crate::rows) struct Port {
    pub source: StreamSource,
    pub varies: Varies,
    pub role: StreamRole,
    pub staging: Option<StagingArea>,
    /// How many staged tiles are copied with it: usually its own. The first of several siblings copies
    /// them all, and the others none. Nor does an input that an earlier pass has packed.
    pub copies: usize,
}

impl Port {
    pub(super) fn is_packed(&self, flat: &Flat, view: View) -> bool {
        self.role != StreamRole::Prefetched && view.packs(flat, &self.source)
    }

    /// Calls `copy` with each part of what it [copies](Self::copies): in the buffer, staged, and its size.
    /// Siblings are the steps of those parts.
    #[inline]
    pub fn for_each_copy(
        &self,
        storage: Storage,
        direct: Cursor,
        staged: Cursor,
        tile: Extent,
        copy: impl Fn(Cursor, Cursor, Extent),
    ) {
        match (self.copies, self.staging) {
            (0, _) | (_, None) => {}
            (1, _) => copy(direct, staged, tile),
            (siblings, Some(area)) => (0..tile.steps).for_each(|step| {
                let direct = Cursor { step: storage.size() as isize, ..direct.moved(0, step) };
                let staged = Cursor { step: area.bytes as isize, ..staged.moved(0, step) };
                copy(direct, staged, Extent { lanes: tile.lanes, steps: siblings });
            }),
        }
    }

    /// Whether it is `distance` elements after `first` everywhere, as the columns of an `[n, 3]` are.
    fn is_sibling(&self, first: &Self, distance: usize) -> bool {
        let (own, other) = (&self.source, &first.source);
        (own.origin, own.axes, self.role) == (other.origin, other.axes, first.role)
            && own.access.offset == other.access.offset + distance as isize
            && own.access == Access { offset: own.access.offset, ..other.access.clone() }
    }
}

/// Gives room to the ports that are packed and have none, for tiles up to the `largest`.
pub(super) fn stage(
    ports: &mut [Port],
    flat: &Flat,
    view: View,
    largest: Extent,
    space: &mut SpaceAllocator,
) {
    let mut waiting: Vec<usize> = (0..ports.len()).collect();
    waiting.retain(|&number| {
        let port = &ports[number];
        port.staging.is_none() && port.is_packed(flat, view)
    });
    waiting.sort_by_key(|&number| std::cmp::Reverse(ports[number].source.access.offset));
    while let Some(first) = waiting.pop() {
        let (port, mut siblings) = (&ports[first], vec![first]);
        let tile = largest.of(port.varies);
        let is_swept = tile.lanes >= LANES && matches!(port.source.origin, SourceOrigin::Buffer(..));
        let most = if is_swept { flat.stride(&port.source.access, view.lanes, None) } else { 1 };
        while (siblings.len() as isize) < most
            && let Some(at) = waiting.iter().position(|&next| ports[next].is_sibling(port, siblings.len()))
        {
            siblings.push(waiting.remove(at));
        }
        let area = StagingArea::new(tile, port.source.ty, siblings.len(), space);
        for (rank, &number) in siblings.iter().enumerate() {
            ports[number].staging = Some(StagingArea { offset: area.offset + rank * area.bytes, ..area });
            ports[number].copies = if rank == 0 { siblings.len() } else { 0 };
        }
    }
}
