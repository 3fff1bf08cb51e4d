//! Assembles kernels into native loops that keep their values in registers.
//!
//! [`lower`] turns a kernel into [`machine`] instructions on virtual registers, and [`interleave`] unrolls
//! its inner loop. [`nest`] emits the loops, and [`allocate`] finds registers for what is in them. Those
//! are the same everywhere. What differs is in the `target`, of which a build has one: its `Selector` picks
//! instructions, its `Addresses` and `Assembler` encode them, and it adds the methods that emit them to
//! `Allocator` and `LoopNest`.

mod allocate;
mod interleave;
mod lower;
mod machine;
#[cfg(target_arch = "aarch64")]
mod neon;
mod nest;
mod pages;
mod select;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
use neon as target;
#[cfg(target_arch = "aarch64")]
pub(super) use pages::discard_fetched_instructions;
#[cfg(target_arch = "x86_64")]
use x86 as target;
#[cfg(target_arch = "x86_64")]
pub(super) use x86::fence;

use allocate::Allocator;
use lower::LoweredKernel;
use nest::LoopNest;
use pages::Pages;
use target::{Addresses, EntryPoint, SLOT};

use super::kernel::{Cursor, Extent, TileKernel};
use crate::host::Isa;

pub(super) struct NativeKernel {
    /// Its constants, and then position-independent code.
    _pages: Pages,
    entry: EntryPoint,
    frame_bytes: usize,
    #[cfg(target_arch = "aarch64")]
    pub counts: neon::LoopCounts,
}

impl NativeKernel {
    /// Nothing if the kernel is not covered, or the system refuses executable memory.
    pub fn new(kernel: &TileKernel, isa: Isa) -> Option<Self> {
        let LoweredKernel { machine, lanes } = lower::lower(kernel, isa)?;
        let (machine, addresses) = (&machine, &Addresses::new(kernel));
        let allocator = Allocator::new(machine, addresses, isa, lanes);
        let mut nest = LoopNest { kernel, addresses, machine, allocator, lanes };
        nest.function();
        let Allocator { assembler, frame_bytes, .. } = nest.allocator;
        #[cfg(target_arch = "aarch64")]
        let counts = neon::LoopCounts::new(&assembler, machine.turns * lanes);
        let pages = Pages::new(&assembler.finish()?)?;
        let start = pages.start().wrapping_add(machine.constants.len() * SLOT);
        // SAFETY: a function of that type starts there, and the pages stay mapped as long as `self`.
        let entry = unsafe { std::mem::transmute::<*const u8, EntryPoint>(start) };
        Some(Self {
            _pages: pages,
            entry,
            frame_bytes,
            #[cfg(target_arch = "aarch64")]
            counts,
        })
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// # Safety
    /// As for `Runnable::run`.
    #[inline]
    pub unsafe fn run(&self, cursors: &mut [Cursor], tile: Extent, frame: *mut u8) {
        // SAFETY: the code touches only the cursors, their tiles and the frame.
        unsafe { (self.entry)(cursors.as_mut_ptr(), tile.lanes, tile.steps, frame) }
    }
}
