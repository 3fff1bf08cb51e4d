//! Pages mapped with `MAP_JIT`, as macOS asks on Apple Silicon. Each thread may either write or run them.
//!
//! Under the hardened runtime the mapping is refused, unless the program has the entitlement
//! `com.apple.security.cs.allow-jit`.

use std::ffi::c_void;

use libc::{MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

unsafe extern "C" {
    fn sys_icache_invalidate(start: *mut c_void, len: usize);
}

pub struct Pages {
    start: *mut c_void,
    len: usize,
}

// SAFETY: it owns the mapping, which any thread may unmap.
unsafe impl Send for Pages {}
// SAFETY: nothing writes to the mapping after `new`.
unsafe impl Sync for Pages {}

impl Pages {
    /// A copy of `image` that can be run, unless the system refuses.
    pub fn new(image: &[u8]) -> Option<Self> {
        let (len, protection) = (image.len(), PROT_READ | PROT_WRITE | PROT_EXEC);
        let flags = MAP_PRIVATE | MAP_ANON | MAP_JIT;
        // SAFETY: a new mapping at an address of the system's choice touches nothing that exists.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, -1, 0) };
        if start == MAP_FAILED {
            return None;
        }
        // SAFETY: the mapping has `len` bytes that nothing else knows of. The switch is this thread's
        // alone, and it runs no generated code until it has switched back.
        unsafe {
            libc::pthread_jit_write_protect_np(0);
            start.cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), len);
            libc::pthread_jit_write_protect_np(1);
            sys_icache_invalidate(start, len);
        }
        Some(Self { start, len })
    }

    pub fn start(&self) -> *const u8 {
        self.start.cast()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and whoever runs its code borrows `self` meanwhile.
        unsafe { libc::munmap(self.start, self.len) };
    }
}
