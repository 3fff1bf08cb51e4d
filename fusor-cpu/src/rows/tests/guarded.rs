//! Buffers between pages that fault on any access.

use fusor_core::runtime::{Binding, HostMemory, Memory};

/// A multiple of every system's page.
const PAGE: usize = 1 << 16;

pub struct GuardedBuffer {
    memory: Memory,
    /// The offsets of the two guards.
    guards: [usize; 2],
    offset: usize,
    len: usize,
}

impl GuardedBuffer {
    /// A copy of `bytes` that touches the guard after it, or else the one before.
    pub fn new(bytes: &[u8], at_end: bool) -> Self {
        let room = bytes.len().next_multiple_of(PAGE);
        let mut memory = HostMemory::zeroed(room + 3 * PAGE).unwrap();
        let first = memory.as_ptr().align_offset(PAGE);
        let guards = [first, first + PAGE + room];
        let offset = if at_end { guards[1] - bytes.len() } else { first + PAGE };
        memory.bytes_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
        let guarded = Self { memory: Memory::Host(memory), guards, offset, len: bytes.len() };
        guarded.protect(false);
        guarded
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.host().unwrap().as_ptr().wrapping_add(offset)
    }

    fn protect(&self, is_open: bool) {
        for guard in self.guards {
            // SAFETY: these are whole pages of our own allocation.
            assert!(unsafe { set_access(self.at(guard), is_open) });
        }
    }

    pub fn binding(&self) -> Binding<'_> {
        Binding { memory: &self.memory, offset: self.offset }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: they lie between the guards.
        unsafe { std::slice::from_raw_parts(self.at(self.offset), self.len) }
    }
}

/// Lets a [`PAGE`] be read and written, or neither, and says whether that could be done.
///
/// # Safety
/// Nothing else uses it.
unsafe fn set_access(page: *mut u8, is_open: bool) -> bool {
    #[cfg(unix)]
    {
        let protection = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the caller's promise.
        unsafe { libc::mprotect(page.cast(), PAGE, protection) == 0 }
    }
    #[cfg(windows)]
    {
        const PAGE_NOACCESS: u32 = 1;
        const PAGE_READWRITE: u32 = 4;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn VirtualProtect(start: *mut u8, len: usize, protection: u32, earlier: *mut u32) -> i32;
        }
        // SAFETY: the caller's promise.
        unsafe {
            VirtualProtect(page, PAGE, if is_open { PAGE_READWRITE } else { PAGE_NOACCESS }, &mut 0) != 0
        }
    }
}

impl Drop for GuardedBuffer {
    fn drop(&mut self) {
        self.protect(true);
    }
}
