//! Gives the streams' pointers their registers, and forms the address of a load or a store.

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register;

use super::assembler::{AsmOperand, Assembler};
use super::{ADDRESSING, CURSORS, FRAME, OFFSETS, SCRATCH, SLOT};
use crate::rows::kernel::{Cursor, Level, Order, TileKernel};

pub fn cursor(stream: usize, field: usize) -> AsmOperand {
    AsmOperand::at(CURSORS, stream * size_of::<Cursor>() + field)
}

/// A stream's address is its pointer, which the outer loop moves, plus an offset that the inner
/// loop moves and that many streams share. Each is in a register while there are any, else in memory.
pub struct Addresses<'a> {
    pub kernel: &'a TileKernel,
    pub pointers: Vec<AsmOperand>,
    /// Each with the stream whose pace it keeps. Along the lanes there is one, which counts lanes.
    pub offsets: Vec<(AsmOperand, usize)>,
    /// For each stream that the inner loop moves, its offset and what that is multiplied by.
    moving: Vec<Option<(usize, usize)>>,
    pub registers: usize,
}

impl<'a> Addresses<'a> {
    pub fn new(kernel: &'a TileKernel) -> Self {
        let mut paces = Vec::new();
        let moving = kernel.streams.iter().map(|stream| {
            (kernel.order.level(stream.varies) == Level::Inner).then(|| {
                let (pace, scale) = if kernel.order == Order::Along {
                    (0, stream.lane_bytes(kernel.order).unwrap_or(1))
                } else {
                    (stream.pace, 1)
                };
                if !paces.contains(&pace) {
                    paces.push(pace);
                }
                (paces.iter().position(|&known| known == pace).unwrap_or(0), scale)
            })
        });
        let moving: Vec<_> = moving.collect();
        let mut free = ADDRESSING.into_iter().map(AsmOperand::from);
        let offsets = paces.iter().enumerate();
        let offsets =
            offsets.map(|(n, &pace)| (free.next().unwrap_or(AsmOperand::at(FRAME, OFFSETS + 8 * n)), pace));
        let offsets = offsets.collect();
        let pointers = moving.iter().enumerate().map(|(stream, moving)| {
            moving.and_then(|_| free.next()).unwrap_or(cursor(stream, offset_of!(Cursor, start)))
        });
        Self {
            kernel,
            pointers: pointers.collect(),
            offsets,
            moving,
            registers: ADDRESSING.len() - free.len(),
        }
    }

    /// The first of two places in the frame, for operands that are read lane by lane.
    pub fn spread(&self) -> usize {
        (OFFSETS + 8 * self.offsets.len()).next_multiple_of(SLOT)
    }

    /// The start of the frame, which the allocator leaves alone.
    pub fn reserved_bytes(&self) -> usize {
        self.spread() + 2 * SLOT
    }

    /// The current address of a stream plus `ahead` lanes, which may take instructions to form. Of the
    /// general registers, they change only [`SCRATCH`].
    pub fn operand(&self, assembler: &mut Assembler, stream: usize, ahead: usize, inner: bool) -> AsmOperand {
        let pointer = self.pointers[stream];
        if self.kernel.order == Order::Along
            && self.kernel.streams[stream].lane_bytes(self.kernel.order).is_none()
        {
            assembler.emit(Mov_r64_rm64, &[SCRATCH.into(), self.offsets[0].0]);
            assembler.emit(Add_rm64_imm32, &[SCRATCH.into(), AsmOperand::Number(ahead)]);
            assembler.emit(Imul_r64_rm64, &[SCRATCH.into(), cursor(stream, offset_of!(Cursor, lane))]);
            assembler.emit(Add_r64_rm64, &[SCRATCH.into(), pointer]);
            return AsmOperand::at(SCRATCH, 0);
        }
        let base = match pointer {
            AsmOperand::Register(register) => register,
            memory => {
                assembler.emit(Mov_r64_rm64, &[SCRATCH.into(), memory]);
                SCRATCH
            }
        };
        self.moved(assembler, base, stream, ahead, inner)
    }

    /// As `operand`, at the index that [`SCRATCH`] holds, for a table whose lanes are adjacent or all one.
    pub fn indexed(&self, assembler: &mut Assembler, stream: usize, ahead: usize, inner: bool) -> AsmOperand {
        assembler.emit(Imul_r64_rm64, &[SCRATCH.into(), cursor(stream, offset_of!(Cursor, index))]);
        assembler.emit(Add_r64_rm64, &[SCRATCH.into(), self.pointers[stream]]);
        self.moved(assembler, SCRATCH, stream, ahead, inner)
    }

    /// `base` plus what the inner loop has added to a stream.
    fn moved(
        &self,
        assembler: &mut Assembler,
        base: Register,
        stream: usize,
        ahead: usize,
        inner: bool,
    ) -> AsmOperand {
        let displacement = ahead * self.kernel.streams[stream].lane_bytes(self.kernel.order).unwrap_or(0);
        match self.moving[stream].filter(|_| inner).map(|(offset, scale)| (self.offsets[offset].0, scale)) {
            Some((AsmOperand::Register(index), scale)) => {
                AsmOperand::Memory { base, index, scale, displacement }
            }
            Some((memory, _)) => {
                // Offsets get registers first, so this pointer had none either.
                assembler.emit(Add_r64_rm64, &[SCRATCH.into(), memory]);
                AsmOperand::at(SCRATCH, displacement)
            }
            None => AsmOperand::at(base, displacement),
        }
    }
}
