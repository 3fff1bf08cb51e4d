//! The operands of a tiled product, an element at a time: from memory, from a convolution's windows, or from a map.

use fusor_core::ir::{Contraction, Matrices, ProductSource, RegisterType, Stage, Storage, Windows};

use super::MatmulSide;
use super::ends::{Part, coordinates};
use crate::BufferSlot;
use crate::draft::KernelDraft;
use crate::kernel::{KernelArray, Lanes, Val};
use crate::maps::MapAt;

/// One operand of one matrix of the batch, as lines along the contracted axis.
pub(super) enum Source<'k> {
    Stored(MatmulSide<'k>),
    /// With the images, and where this group's channels start in them.
    Windows(&'k Windows, KernelArray<'k>, Val<'k>),
    /// With the parts of its position: along the batch's axes, and then along the lines and the depth, whose values are not yet set.
    Mapped(&'k Stage, Vec<Part<'k>>),
}

impl<'k> MatmulSide<'k> {
    /// The matrix at these coordinates of a stack in the launch's buffer `entry`. Its lines are its rows, or else its columns.
    pub fn of(
        draft: &KernelDraft<'k>,
        (entry, storage): (usize, Storage),
        stack: &Matrices,
        at: &[Val<'k>],
        by_rows: bool,
    ) -> Self {
        let size = |number: usize| draft.size(draft.index, number);
        let stride = |number: usize| if number == 1 { draft.index(1) } else { size(number) };
        let offset = at
            .iter()
            .zip(&stack.batch_strides)
            .fold(size(stack.offset), |sum, (&at, &own)| sum + at * size(own));
        let [down, across] = [stack.row_stride, stack.column_stride].map(stride);
        let (line_stride, depth_stride) = if by_rows { (down, across) } else { (across, down) };
        Self {
            buffer: draft.buffer(BufferSlot::Task(entry), storage, false),
            offset,
            line_stride,
            depth_stride,
        }
    }
}

impl<'k> Source<'k> {
    /// The left or right one of the matrix at these coordinates.
    pub fn new(draft: &KernelDraft<'k>, task: &'k Contraction, side: usize, at: &[Val<'k>]) -> Self {
        let (stack, storage) =
            ([&task.product.left, &task.product.right][side], Storage::of(task.product.dtype));
        match &task.sources[side] {
            &ProductSource::Stored(entry) => {
                Self::Stored(MatmulSide::of(draft, (entry, storage), stack, at, side == 0))
            }
            ProductSource::Windows(entry, windows) => {
                let start = draft.size(draft.index, windows.layout.offset)
                    + at[0] * draft.index(windows.layout.strides[1]);
                Self::Windows(windows, draft.buffer(BufferSlot::Task(*entry), storage, false), start)
            }
            ProductSource::Mapped(stage) => {
                let values = at.iter().copied().chain([draft.index(0); 2]);
                let part = |(value, (stride, extent))| Part { value, stride, extent };
                Self::Mapped(stage, values.zip(task.product.axes(side)).map(part).collect())
            }
        }
    }

    /// What every element of a line needs, which a loop along it then need not compute.
    pub fn line(&self, draft: &KernelDraft<'k>, line: Val<'k>) -> Lanes<'k> {
        match self {
            Self::Stored(side) => [side.offset + line * side.line_stride][..].into(),
            Self::Windows(Windows { sliding, layout, counts, .. }, _, start) => {
                let (rest, column) = draft.divide(line, counts[1]);
                let (image, row) = draft.divide(rest, counts[0]);
                let [top, left] = [(0, row), (1, column)].map(|(axis, at)| {
                    at * draft.index(sliding.stride[axis] as isize)
                        - draft.index(sliding.padding[axis] as isize)
                });
                let along =
                    |sum: Val<'k>, (axis, at): (usize, Val<'k>)| sum + at * draft.index(layout.strides[axis]);
                [[(0, image), (3, top), (4, left)].into_iter().fold(*start, along), top, left][..].into()
            }
            Self::Mapped(..) => [line][..].into(),
        }
    }

    /// The buffer and the address of an element, if it is simply stored. It is `depth` past the `start` of its slab, and only that
    /// changes in a loop.
    pub fn place(
        &self,
        line: &[Val<'k>],
        [start, depth]: [Val<'k>; 2],
    ) -> Option<(KernelArray<'k>, Val<'k>)> {
        let Self::Stored(side) = self else { return None };
        Some((side.buffer, line[0] + depth * side.depth_stride + start * side.depth_stride))
    }

    /// An element as memory would hold it, and whether it is no padding. Padding is 0.
    pub fn element(
        &self,
        draft: &'k KernelDraft<'k>,
        line: &[Val<'k>],
        depth: Val<'k>,
    ) -> (Val<'k>, Val<'k>) {
        let yes = draft.k.bits(RegisterType::Bool, 1);
        match self {
            Self::Stored(side) => (side.buffer.load(line[0] + depth * side.depth_stride), yes),
            Self::Windows(Windows { sliding, shape, layout, .. }, images, _) => {
                let (rest, column) = draft.divide(depth, sliding.taps[1]);
                let (channel, row) = draft.divide(rest, sliding.taps[0]);
                let (mut moved, mut is_inside) = (channel * draft.index(layout.strides[2]), yes);
                for (axis, tap) in [row, column].into_iter().enumerate() {
                    let distance = tap * draft.index(sliding.dilation[axis] as isize);
                    moved = moved + distance * draft.index(layout.strides[3 + axis]);
                    if sliding.padding[axis] > 0 {
                        is_inside =
                            is_inside & (line[1 + axis] + distance).lt(draft.index(shape[3 + axis] as isize));
                    }
                }
                (
                    draft.k.guarded(is_inside, draft.k.bits(images.storage().ty(), 0), || {
                        images.load(line[0] + moved)
                    }),
                    is_inside,
                )
            }
            Self::Mapped(stage, parts) => {
                let mut parts = parts.clone();
                parts.iter_mut().rev().zip([depth, line[0]]).for_each(|(part, value)| part.value = value);
                let (program, geometry) = (&stage.stencil.program, &stage.stencil.geometry);
                let points = vec![coordinates(
                    draft,
                    &parts,
                    &geometry.accesses[program.stores[0].access],
                    stage.extents(),
                )];
                let values = MapAt { draft, stage, points, runs: (0, 1) }
                    .compute(|_| None, |_, _| unreachable!("it only stores a field"));
                (values[0].as_stored(program.buffers[program.stores[0].buffer].storage), yes)
            }
        }
    }
}
