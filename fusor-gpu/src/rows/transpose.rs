//! Transposes a tile through shared memory.
//!
//! In `a + transpose(b)`, threads read `b` in its own memory order, and then swap values so that each has
//! those that match its elements of `a`. Both arrays are thus read in whole lines.

use fusor_core::ir::RegisterType;

use super::RowKernel;
use super::tile::{DimSet, Point, ThreadTile};
use crate::kernel::{KernelArray, SourceBuilder, Val};

/// The shared bytes that each point of a workgroup's tile takes at most, padding included.
pub(super) const SHARED_PER_POINT: usize = 6;
/// The two dimensions that are exchanged.
const PLANE: DimSet = 0b11;

/// One word for each point of the tile. Wider values go through it a word at a time.
#[derive(Clone)]
pub(super) struct Transposer<'k> {
    words: KernelArray<'k>,
    /// From one line to the next. It is odd, which spreads a column over the memory's banks.
    pitch: usize,
    /// Whether other threads may still be reading it.
    is_busy: bool,
}

impl<'k> Transposer<'k> {
    pub fn new(k: &'k SourceBuilder, RowKernel { layout, program, .. }: &RowKernel) -> Option<Self> {
        let [lines, along] = layout.crosswise.as_ref().map(|dims| [dims[0].span(), dims[1].span()])?;
        let pitch = along | 1;
        Some(Transposer {
            words: k.shared(RegisterType::U32, lines * pitch),
            pitch,
            is_busy: layout.looped().is_some() || program.recurrence.is_some(),
        })
    }

    /// Takes `values` at the points of `tile.crosswise()`, and gives those at `tile`'s own.
    pub fn turn(&mut self, tile: &ThreadTile<'k>, values: &[Val<'k>]) -> Vec<Val<'k>> {
        let (ty, source) = (values[0].ty(), tile.crosswise());
        let planes: Vec<Vec<Val>> = (0..ty.size() / 4)
            .map(|word| {
                if std::mem::replace(&mut self.is_busy, true) {
                    tile.k.barrier();
                }
                for (point, value) in source.points(PLANE).into_iter().zip(values) {
                    let (words, index) = self.locate(&source, point);
                    words.store(index, value.words()[word]);
                }
                tile.k.barrier();
                let cells = tile.points(PLANE).into_iter().map(|point| self.locate(tile, point));
                cells.map(|(words, index)| words.load(index)).collect()
            })
            .collect();
        let value = |point: usize| Val::from_words(ty, planes.iter().map(|plane| plane[point]));
        (0..values.len()).map(value).collect()
    }

    fn locate(&self, tile: &ThreadTile<'k>, point: Point) -> (KernelArray<'k>, Val<'k>) {
        let [line, place] = [0, 1].map(|dim| tile.within(dim, point));
        let constant = line.constant as usize * self.pitch + place.constant as usize;
        (self.words.skip(constant), (line.base * self.pitch + place.base).cast(RegisterType::U32))
    }
}
