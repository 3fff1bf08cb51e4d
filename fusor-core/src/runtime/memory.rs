//! Allocations, on the host and on devices.

use std::alloc::Layout;
use std::any::Any;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

/// An allocation, freed when dropped.
pub enum Memory {
    /// The host's.
    Host(HostMemory),
    /// A driver's own buffer type.
    Device(Box<dyn Any + Send + Sync>),
}

impl Memory {
    /// The host memory, if it is that.
    pub fn host(&self) -> Option<&HostMemory> {
        match self {
            Self::Host(memory) => Some(memory),
            Self::Device(_) => None,
        }
    }

    /// The driver's buffer, if it is a `B`.
    pub fn device<B: Any>(&self) -> Option<&B> {
        match self {
            Self::Host(_) => None,
            Self::Device(buffer) => buffer.downcast_ref(),
        }
    }
}

/// In bytes.
pub const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Initialised host bytes: fusor's own, aligned to a cache line, or a user's `Vec`, which is
/// aligned to its elements only and has no slack after them.
pub struct HostMemory {
    start: NonNull<u8>,
    len: usize,
    allocation: NonNull<u8>,
    layout: Layout,
    /// What keeps another library's bytes alive.
    _owner: Option<Box<dyn Any + Send + Sync>>,
}

// SAFETY: it owns its bytes like a `Box<[u8]>`; writers go through `as_ptr` and answer for races.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// `len` zero bytes, or `None` if the system refuses.
    pub fn zeroed(len: usize) -> Option<Self> {
        // Aligning by hand keeps the allocator on `calloc`, whose fresh pages cost nothing until used.
        let alignment = if len >= 2 * HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let stagger = if alignment == HUGE_PAGE { next_stagger() } else { 0 };
        let layout = Layout::from_size_align(len.checked_add(alignment + stagger)?, 1).ok()?;
        // SAFETY: the size is not zero.
        let allocation = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
        // SAFETY: the padding is less than the `alignment` spare bytes.
        let start = unsafe { allocation.add(allocation.addr().get().wrapping_neg() % alignment) };
        let mut memory = Self { start, len: stagger + len, allocation, layout, _owner: None };
        advise_huge_pages(memory.bytes_mut());
        // SAFETY: it has `stagger` more bytes than were asked for.
        (memory.start, memory.len) = (unsafe { start.add(stagger) }, len);
        Some(memory)
    }

    /// Takes over a vector's allocation without copying it.
    pub fn adopt<T: bytemuck::NoUninit>(elements: Vec<T>) -> Self {
        let mut elements = std::mem::ManuallyDrop::new(elements);
        let start = NonNull::new(elements.as_mut_ptr().cast()).expect("a vector's pointer is not null");
        let layout = Layout::array::<T>(elements.capacity()).expect("the vector was allocated so");
        Self { start, len: size_of_val(elements.as_slice()), allocation: start, layout, _owner: None }
    }

    /// Another library's bytes, for a [foreign](super::Buffer::foreign) buffer.
    ///
    /// # Safety
    /// `len` bytes from `start` must be initialised and aligned for their elements, for as long as `owner` lives.
    pub unsafe fn foreign(start: NonNull<u8>, len: usize, owner: Box<dyn Any + Send + Sync>) -> Self {
        Self { start, len, allocation: start, layout: Layout::new::<()>(), _owner: Some(owner) }
    }

    /// Gives back the allocation as a vector, if it is laid out as one of `T`.
    pub fn take_vec<T: bytemuck::Pod>(&mut self) -> Option<Vec<T>> {
        let (len, capacity) = (self.len / size_of::<T>(), self.layout.size() / size_of::<T>());
        if self.start != self.allocation || capacity == 0 || Layout::array::<T>(capacity) != Ok(self.layout) {
            return None;
        }
        let whole = std::mem::ManuallyDrop::new(std::mem::replace(self, Self::adopt(Vec::<u8>::new())));
        // SAFETY: the global allocator made it with the layout of `capacity` elements, of which `len` are
        // initialised, and any bytes are a `T`. Nothing else frees it now.
        Some(unsafe { Vec::from_raw_parts(whole.start.as_ptr().cast(), len, capacity) })
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The bytes, to fill before anything shares them.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: they are initialised, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the global allocator made this allocation with this layout.
            unsafe { std::alloc::dealloc(self.allocation.as_ptr(), self.layout) }
        }
    }
}

/// The bytes of every [`Headroom`] that is held.
static PROMISED: AtomicUsize = AtomicUsize::new(0);

/// Host memory that the system has just been seen to give, for a library that aborts when it is refused.
/// Hold it while the library allocates.
#[must_use]
pub struct Headroom(usize);

impl Headroom {
    /// `None` unless the system gives `bytes` on top of what other threads have been promised.
    pub fn find(bytes: usize) -> Option<Self> {
        // The margin is for the gaps between the library's allocations.
        let bytes = bytes.checked_add(bytes / 8).filter(|&bytes| bytes <= isize::MAX as usize)?;
        let grown = |promised: usize| promised.checked_add(bytes);
        let others = PROMISED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).ok()?;
        let (headroom, mut trial) = (Self(bytes), Vec::<u8>::new());
        trial.try_reserve_exact(others + bytes).ok()?;
        // The compiler would otherwise leave out an allocation that nothing uses.
        std::hint::black_box(&mut trial);
        Some(headroom)
    }
}

impl Drop for Headroom {
    fn drop(&mut self) {
        PROMISED.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Returns the allocator's free pages to the system. glibc keeps those of blocks up to 32 MiB.
pub(crate) fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// How far into its first huge page the next buffer starts. A processor takes a load for one that
/// depends on a recent store at the same place in another huge page, which halves a stencil's speed.
fn next_stagger() -> usize {
    static BUFFERS: AtomicUsize = AtomicUsize::new(0);
    BUFFERS.fetch_add(1, Ordering::Relaxed) % 31 * 4096
}

/// Huge pages make a first touch several times cheaper, and spare the TLB in strided reads.
#[cfg(target_os = "linux")]
pub(crate) fn advise_huge_pages(bytes: &mut [u8]) {
    if bytes.len() >= 2 * HUGE_PAGE {
        let padding = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let aligned = &mut bytes[padding..];
        // SAFETY: the range is the caller's and starts on a page; the advice changes no contents.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn advise_huge_pages(_bytes: &mut [u8]) {}
