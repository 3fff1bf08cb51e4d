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
        guarded.protect(libc::PROT_NONE);
        guarded
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.host().unwrap().as_ptr().wrapping_add(offset)
    }

    fn protect(&self, protection: libc::c_int) {
        for guard in self.guards {
            // SAFETY: these are whole pages of our own allocation.
            assert_eq!(unsafe { libc::mprotect(self.at(guard).cast(), PAGE, protection) }, 0);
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

impl Drop for GuardedBuffer {
    fn drop(&mut self) {
        self.protect(libc::PROT_READ | libc::PROT_WRITE);
    }
}
