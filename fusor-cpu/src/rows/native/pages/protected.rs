//! Pages that are written, and then protected so that they can only be read and run.

use memmap2::{Mmap, MmapMut};

pub struct Pages(Mmap);

impl Pages {
    /// A copy of `image` that can be run, unless the system refuses.
    pub fn new(image: &[u8]) -> Option<Self> {
        let mut pages = MmapMut::map_anon(image.len()).ok()?;
        pages.copy_from_slice(image);
        let pages = pages.make_exec().ok()?;
        flush_instruction_cache(&pages).then_some(Self(pages))
    }

    pub fn start(&self) -> *const u8 {
        self.0.as_ptr()
    }
}

/// Has every core fetch `code` as it now is, and says whether that could be done.
#[cfg(all(target_arch = "aarch64", any(target_os = "linux", target_os = "android")))]
fn flush_instruction_cache(code: &[u8]) -> bool {
    use std::arch::asm;

    let cache_type: usize;
    // SAFETY: Linux lets programs read this register, and gives the smallest lines that any core has.
    unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags)) };
    // The code starts a page, and so a line. The register has the logarithm of a line's words.
    let lines = |field: usize| code.chunks(4 << (cache_type >> field & 15)).map(<[u8]>::as_ptr);
    // SAFETY: Linux lets programs clean and invalidate the lines that they may read, which changes no value.
    unsafe {
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", options(nostack, preserves_flags));
        lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
    true
}

/// x86 keeps its caches coherent. On Arm each other system has its own way, so the interpreter runs there.
#[cfg(not(all(target_arch = "aarch64", any(target_os = "linux", target_os = "android"))))]
fn flush_instruction_cache(_: &[u8]) -> bool {
    cfg!(target_arch = "x86_64")
}
