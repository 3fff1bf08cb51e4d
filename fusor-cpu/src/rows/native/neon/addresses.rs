//! Gives the streams' pointers their registers, and forms the address of a load or a store.

use std::mem::offset_of;

use super::assembler::{Address, Assembler, Register};
use super::opcodes::madd_x;
use super::{ADDRESSING, CURSORS, FIRST_BORROWED, FRAME, POINTERS, SCRATCH, SLOT};
use crate::rows::kernel::{Cursor, Level, Order, TileKernel};

pub fn cursor(stream: usize, field: usize) -> Address {
    Address(CURSORS, stream * size_of::<Cursor>() + field)
}

/// Where a pointer or a step is kept.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Register(Register),
    Memory(Address),
}

impl Place {
    /// The register that has its value: its own, or else `scratch`.
    pub fn read(self, assembler: &mut Assembler, scratch: Register) -> Register {
        match self {
            Self::Register(register) => register,
            Self::Memory(address) => {
                assembler.load(scratch, address);
                scratch
            }
        }
    }

    /// Follows a change to the register that `read` gave.
    pub fn write_back(self, assembler: &mut Assembler, register: Register) {
        if let Self::Memory(address) = self {
            assembler.store(register, address);
        }
    }
}

/// The outer loop moves each stream's [`Cursor::start`]. No instruction adds both a register and a number
/// to a base, so a stream that the inner loop moves has a running pointer of its own, and an unrolled
/// turn adds its distance to that.
pub struct Addresses<'a> {
    pub kernel: &'a TileKernel,
    /// By stream.
    pub running: Vec<Option<Place>>,
    /// By stream. Only an inner loop over the steps keeps any in registers, one for each pace.
    pub steps: Vec<Place>,
    registers: usize,
}

impl<'a> Addresses<'a> {
    pub fn new(kernel: &'a TileKernel) -> Self {
        let mut free = ADDRESSING.into_iter().map(|number| Place::Register(Register(number)));
        let running = Vec::from_iter(kernel.streams.iter().enumerate().map(|(number, stream)| {
            let in_frame = Place::Memory(Address(FRAME, POINTERS + 8 * number));
            (kernel.order.level(stream.varies) == Level::Inner).then(|| free.next().unwrap_or(in_frame))
        }));
        let mut steps: Vec<Place> = Vec::new();
        for (number, stream) in kernel.streams.iter().enumerate() {
            let in_cursor = Place::Memory(cursor(number, offset_of!(Cursor, step)));
            steps.push(match (kernel.order, running[number]) {
                (Order::Across, Some(_)) if stream.pace < number => steps[stream.pace],
                (Order::Across, Some(_)) => free.next().unwrap_or(in_cursor),
                _ => in_cursor,
            });
        }
        Self { kernel, running, steps, registers: ADDRESSING.len() - free.len() }
    }

    /// The registers in use that belong to the caller.
    pub fn borrowed(&self) -> impl Iterator<Item = Register> + use<> {
        ADDRESSING.into_iter().take(self.registers).filter(|&number| number >= FIRST_BORROWED).map(Register)
    }

    /// The start of the frame, which the allocator leaves alone.
    pub fn reserved_bytes(&self) -> usize {
        (POINTERS + 8 * self.running.len()).next_multiple_of(SLOT)
    }

    /// The current address of a stream plus `ahead` lanes, which may take instructions to form. They
    /// change only [`SCRATCH`], of which the base may be the first.
    pub fn address(&self, assembler: &mut Assembler, stream: usize, ahead: usize, inner: bool) -> Address {
        let start = Place::Memory(cursor(stream, offset_of!(Cursor, start)));
        let base = self.running[stream].filter(|_| inner).unwrap_or(start).read(assembler, SCRATCH[0]);
        match self.kernel.streams[stream].lane_bytes(self.kernel.order) {
            None if ahead > 0 => {
                self.add_lanes(assembler, SCRATCH[0], base, stream, ahead);
                Address(SCRATCH[0], 0)
            }
            bytes => Address(base, ahead * bytes.unwrap_or(0)),
        }
    }

    /// Moves a pointer into a stream on by `lanes`, with the help of the second and third of [`SCRATCH`].
    pub fn add_lanes(
        &self,
        assembler: &mut Assembler,
        result: Register,
        pointer: Register,
        stream: usize,
        lanes: usize,
    ) {
        match self.kernel.streams[stream].lane_bytes(self.kernel.order) {
            Some(bytes) => assembler.add(result, pointer, lanes * bytes),
            None => {
                assembler.load(SCRATCH[1], cursor(stream, offset_of!(Cursor, lane)));
                assembler.set(SCRATCH[2], lanes);
                assembler.scalar(madd_x(), [result, SCRATCH[1], SCRATCH[2], pointer]);
            }
        }
    }
}
