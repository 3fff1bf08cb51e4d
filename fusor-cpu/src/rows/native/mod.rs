//! Assembles kernels into native loops that keep their values in registers.
//!
//! Each architecture is a module with an `EntryPoint` type, a `fence`, and an `assemble` function. That
//! gives an [`Image`], or nothing for a kernel that it does not cover, which the interpreter then runs.

mod x86;

use memmap2::{Mmap, MmapMut};

pub(super) use x86::fence;

use super::kernel::{Cursor, Extent, TileKernel};
use crate::host::Isa;

/// Position-independent code, with its constants.
struct Image {
    bytes: Vec<u8>,
    /// Where its function starts.
    entry: usize,
    frame_bytes: usize,
}

pub(super) struct NativeKernel {
    _pages: Mmap,
    entry: x86::EntryPoint,
    frame_bytes: usize,
}

impl NativeKernel {
    /// Nothing if the kernel is not covered, or the system refuses executable memory.
    pub fn new(kernel: &TileKernel, isa: Isa) -> Option<Self> {
        let image = x86::assemble(kernel, isa)?;
        let mut pages = MmapMut::map_anon(image.bytes.len()).ok()?;
        pages.copy_from_slice(&image.bytes);
        // This gives up writing, so the pages are never writable and executable at once.
        let pages = pages.make_exec().ok()?;
        // SAFETY: a function of that type starts there, and the pages stay mapped as long as `self`.
        let entry =
            unsafe { std::mem::transmute::<*const u8, x86::EntryPoint>(pages[image.entry..].as_ptr()) };
        Some(Self { _pages: pages, entry, frame_bytes: image.frame_bytes })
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
