//! `Arc` for nodes, with a list of spare blocks for each thread.
//!
//! A loop frees a few hundred nodes at each cut, and then makes as many. The system's allocator keeps only a
//! handful for a thread, and took a fifth of the time of recording.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::node::Inner;

/// Enough for a full tape and its scalars.
const MOST_SPARE: usize = 1024;
const LAYOUT: Layout = Layout::new::<Block>();

/// What one handle of each kind adds to a block's counts. A node has a few weak ones at most, and no memory holds enough strong
/// ones to overflow.
const STRONG: u64 = 1 << 16;
const WEAK: u64 = 1;

struct Block {
    /// All the strong handles together also count as one weak one. In one word, a plain load can tell that a handle is the
    /// only one, which most are when they are dropped.
    counts: AtomicU64,
    value: Inner,
}

struct Spare(Vec<NonNull<Block>>);

impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: each was allocated with this layout, and nothing else has it.
        self.0.iter().for_each(|block| unsafe { dealloc(block.as_ptr().cast(), LAYOUT) });
    }
}

thread_local! {
    static SPARE: RefCell<Spare> = const { RefCell::new(Spare(Vec::new())) };
}

/// A handle that keeps a node's value alive.
pub(super) struct Strong(NonNull<Block>);

/// One that keeps only its memory.
pub(super) struct Weak(NonNull<Block>);

// SAFETY: they share an `Inner`, which is `Send` and `Sync`, as `Arc` would.
unsafe impl Send for Strong where Inner: Send + Sync {}
// SAFETY: as above.
unsafe impl Sync for Strong {}
// SAFETY: as above.
unsafe impl Send for Weak {}
// SAFETY: as above.
unsafe impl Sync for Weak {}

/// # Safety
/// The caller has a handle on the block for as long as it uses them.
#[inline(always)]
unsafe fn counts<'a>(block: NonNull<Block>) -> &'a AtomicU64 {
    // SAFETY: any handle keeps these alive, though perhaps not the value.
    unsafe { &(*block.as_ptr()).counts }
}

impl Strong {
    /// A new value, which `fill` builds where it stays.
    ///
    /// # Safety
    /// `fill` initialises all of it.
    #[inline(always)]
    pub unsafe fn new(fill: impl FnOnce(*mut Inner)) -> Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().0.pop()).ok().flatten();
        // SAFETY: the layout is not empty.
        let block = spare.or_else(|| NonNull::new(unsafe { alloc(LAYOUT) }.cast()));
        let block = block.unwrap_or_else(|| handle_alloc_error(LAYOUT));
        // SAFETY: the block is ours alone, and these are all its fields.
        unsafe {
            (&raw mut (*block.as_ptr()).counts).write(AtomicU64::new(STRONG + WEAK));
            fill(&raw mut (*block.as_ptr()).value);
        }
        Self(block)
    }

    #[inline(always)]
    fn counts(&self) -> &AtomicU64 {
        // SAFETY: this is a handle.
        unsafe { counts(self.0) }
    }

    #[inline]
    pub fn count(&self) -> usize {
        (self.counts().load(Relaxed) / STRONG) as usize
    }

    #[inline]
    pub fn is(&self, other: &Strong) -> bool {
        self.0 == other.0
    }

    #[inline]
    pub fn downgrade(&self) -> Weak {
        let before = self.counts().fetch_add(WEAK, Relaxed);
        // Each thread at work has one or two.
        if before % STRONG >= STRONG / 2 {
            std::process::abort();
        }
        Weak(self.0)
    }

    /// As [`downgrade`](Self::downgrade), without its atomic step.
    ///
    /// # Safety
    /// No other handle on it has been made.
    #[inline]
    pub unsafe fn first_weak(&self) -> Weak {
        self.counts().store(STRONG + 2 * WEAK, Relaxed);
        Weak(self.0)
    }

    #[inline(never)]
    fn drop_value(&mut self) {
        fence(Acquire);
        let _memory = Weak(self.0);
        // SAFETY: this was the last strong handle, and no weak one can make another.
        unsafe { (&raw mut (*self.0.as_ptr()).value).drop_in_place() }
    }
}

impl Deref for Strong {
    type Target = Inner;

    #[inline(always)]
    fn deref(&self) -> &Inner {
        // SAFETY: this handle keeps the value alive.
        unsafe { &(*self.0.as_ptr()).value }
    }
}

impl Clone for Strong {
    #[inline]
    fn clone(&self) -> Self {
        self.counts().fetch_add(STRONG, Relaxed);
        Self(self.0)
    }
}

impl Drop for Strong {
    #[inline]
    fn drop(&mut self) {
        if self.counts().load(Acquire) == STRONG + WEAK {
            // There is no other handle of either kind, so none can appear.
            self.counts().store(WEAK, Relaxed);
        } else if self.counts().fetch_sub(STRONG, Release) / STRONG != 1 {
            return;
        }
        self.drop_value();
    }
}

impl Weak {
    #[inline(always)]
    fn counts(&self) -> &AtomicU64 {
        // SAFETY: this is a handle.
        unsafe { counts(self.0) }
    }

    #[inline]
    pub fn strong_count(&self) -> usize {
        (self.counts().load(Relaxed) / STRONG) as usize
    }

    #[inline]
    pub fn is(&self, strong: &Strong) -> bool {
        self.0 == strong.0
    }

    #[inline]
    pub fn upgrade(&self) -> Option<Strong> {
        let raised =
            self.counts().fetch_update(Acquire, Relaxed, |own| (own >= STRONG).then_some(own + STRONG));
        raised.ok().map(|_| Strong(self.0))
    }
}

impl Drop for Weak {
    #[inline]
    fn drop(&mut self) {
        if self.counts().load(Acquire) != WEAK && self.counts().fetch_sub(WEAK, Release) != WEAK {
            return;
        }
        fence(Acquire);
        let keep = |spare: &RefCell<Spare>| {
            let Spare(blocks) = &mut *spare.borrow_mut();
            (blocks.len() < MOST_SPARE).then(|| blocks.push(self.0))
        };
        if SPARE.try_with(keep).ok().flatten().is_none() {
            // SAFETY: it was allocated with this layout, and this was its last handle.
            unsafe { dealloc(self.0.as_ptr().cast(), LAYOUT) }
        }
    }
}
