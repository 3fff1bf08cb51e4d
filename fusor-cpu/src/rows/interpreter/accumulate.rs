//! The interpreter's reductions. They combine values in the order that [`crate::rows::kernel`] describes,
//! so that they give the same bits as native code.

use std::slice;

use fusor_core::ir::RegisterType;

use super::{BLOCK, LaneBlock, Loop, LoopOperand, binary_loop, fill, write};
use crate::host::Isa;
use crate::rows::kernel::{Accumulation, Combine, Extent, LANES, LineId, Order, RUN, TileKernel};
use crate::rows::pass::SpaceAllocator;

pub(super) struct BlockAccumulator {
    order: Order,
    value: LineId,
    stream: usize,
    ty: RegisterType,
    /// None for [`Combine::Least`].
    combine: Option<Loop>,
    identity: u64,
    has_runs: bool,
    /// The place in the frame of what has been combined so far.
    total: usize,
    /// The place of the current run, or of the positions of [`Combine::Least`].
    run: usize,
    /// The place of one vector.
    padded: usize,
}

impl BlockAccumulator {
    pub fn new(
        kernel: &TileKernel,
        accumulation: &Accumulation,
        isa: Isa,
        frame: &mut SpaceAllocator,
    ) -> Self {
        let &Accumulation { combine, value, stream } = accumulation;
        let ty = kernel.lines[value].ty;
        let bytes = if kernel.order == Order::Along { LANES } else { BLOCK } * ty.size();
        Self {
            order: kernel.order,
            value,
            stream,
            ty,
            combine: match combine {
                Combine::By(op) => Some(binary_loop(isa, op, ty)),
                Combine::Least => None,
            },
            identity: combine.identity(ty),
            has_runs: combine.has_runs(ty),
            total: frame.take(bytes),
            run: frame.take(bytes),
            padded: frame.take(LANES * ty.size()),
        }
    }

    /// The accumulators in use, padded to whole vectors.
    fn count(&self, block: &LaneBlock<'_>) -> usize {
        if self.order == Order::Along { LANES } else { block.lanes.next_multiple_of(LANES) }
    }

    fn operand(&self, block: &LaneBlock<'_>, place: usize) -> LoopOperand {
        let start = block.frame.wrapping_add(place);
        if self.order == Order::Along { LoopOperand::scalar(start) } else { LoopOperand::lanes(start) }
    }

    /// # Safety
    /// The block's frame is the kernel's.
    pub unsafe fn start(&self, block: &LaneBlock<'_>) {
        // SAFETY: both places have room for all accumulators.
        unsafe {
            fill(block.frame.add(self.total), self.ty, self.identity, self.count(block));
            fill(block.frame.add(self.run), self.ty, 0, self.count(block));
        }
    }

    /// # Safety
    /// The accumulator is started, and the block's lines are computed.
    pub unsafe fn take(&self, block: &LaneBlock<'_>, tile: Extent) {
        let (total, run) = (self.operand(block, self.total), self.operand(block, self.run));
        let into = if self.has_runs { run } else { total };
        // SAFETY: the value has the block's lanes, padded to whole vectors, and so have the accumulators.
        unsafe {
            let value = block.value(self.value);
            let Some(combine) = self.combine else {
                return match self.ty {
                    RegisterType::I64 => self.keep_least::<i64>(block, value),
                    _ => self.keep_least::<i32>(block, value),
                };
            };
            let rest = if self.order == Order::Along { block.lanes % LANES } else { 0 };
            let vectors = (block.lanes - rest).div_ceil(LANES);
            combine(&[into, into, value, value], vectors);
            if rest > 0 {
                let padded = LoopOperand::scalar(block.frame.add(self.padded));
                let last =
                    LoopOperand { start: value.start.add(vectors * value.pitch * self.ty.size()), ..value };
                fill(padded.start, self.ty, self.identity, LANES);
                write(last, padded.start, self.ty, rest);
                combine(&[into, into, padded, padded], 1);
            }
            let next = block.step + 1;
            if self.has_runs && (self.order == Order::Along || next.is_multiple_of(RUN) || next == tile.steps)
            {
                combine(&[total, total, run, run], self.count(block) / LANES);
                fill(run.start, self.ty, 0, self.count(block));
            }
        }
    }

    /// # Safety
    /// As for [`BlockAccumulator::take`], with values of `T`.
    unsafe fn keep_least<T: Copy + Ord>(&self, block: &LaneBlock<'_>, value: LoopOperand) {
        // SAFETY: the caller's promise.
        let (values, least, positions) = unsafe {
            (
                slice::from_raw_parts(
                    value.start.cast::<T>(),
                    if value.pitch == 0 { 1 } else { block.lanes },
                ),
                slice::from_raw_parts_mut(block.frame.add(self.total).cast::<T>(), self.count(block)),
                slice::from_raw_parts_mut(block.frame.add(self.run).cast::<u32>(), self.count(block)),
            )
        };
        if self.order == Order::Along {
            let best = values.iter().fold(least[0], |best, &value| best.min(value));
            if best < least[0] {
                let lane = values.iter().position(|&value| value == best).unwrap_or(0);
                (least[0], positions[0]) = (best, (block.lane + lane) as u32);
            }
            return;
        }
        let keep = |((least, position), value): ((&mut T, &mut u32), T)| {
            *position = if value < *least { block.step as u32 } else { *position };
            *least = value.min(*least);
        };
        let kept = least.iter_mut().zip(positions);
        match *values {
            [scalar] => kept.zip(std::iter::repeat(scalar)).for_each(keep),
            _ => kept.zip(values.iter().copied()).for_each(keep),
        }
    }

    /// Writes the results.
    ///
    /// # Safety
    /// `block` is the first that was taken, and the streams of the results cover it.
    pub unsafe fn finish(&self, block: &LaneBlock<'_>) {
        let rows = if self.order == Order::Along { 1 } else { block.lanes };
        // SAFETY: the caller's promise; the halves of a vector are within it.
        unsafe {
            let total = LoopOperand::lanes(block.frame.add(self.total));
            match self.combine {
                Some(combine) if self.order == Order::Along => {
                    let upper = LoopOperand::lanes(block.frame.add(self.padded));
                    for half in [8, 4, 2, 1] {
                        write(
                            LoopOperand::lanes(total.start.add(half * self.ty.size())),
                            upper.start,
                            self.ty,
                            half,
                        );
                        combine(&[total, total, upper, upper], 1);
                    }
                }
                Some(_) => {}
                None => {
                    let positions = LoopOperand::lanes(block.frame.add(self.run));
                    write(
                        positions,
                        block.element(self.stream + 1, RegisterType::U32),
                        RegisterType::U32,
                        rows,
                    );
                }
            }
            write(total, block.element(self.stream, self.ty), self.ty, rows);
        }
    }
}
