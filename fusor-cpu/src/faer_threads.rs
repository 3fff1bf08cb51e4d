//! Calls faer only on a thread where it can neither abort nor panic.
//!
//! faer packs operands into a thread-local buffer, which the thread's first product allocates. It aborts if
//! the system refuses that buffer, so we look for the memory first. It panics if the ending thread has
//! destroyed the buffer, as a product in a thread-local's destructor may find; that product moves to a new
//! thread, or fails on Windows.

use fusor_core::Result;
use fusor_core::runtime::Account;

/// Runs `work`, which may call faer, on this thread if it is fit for that and else on a new one.
///
/// # Errors
/// `OutOfMemory`, before `work` has begun.
#[cfg(not(feature = "faer"))]
pub fn with_faer<R: Send>(_account: &Account, work: impl FnOnce() -> R + Send) -> Result<R> {
    Ok(work())
}

/// Runs `work`, which may call faer, on this thread if it is fit for that and else on a new one.
///
/// # Errors
/// `OutOfMemory`, or on Windows `InvalidArgument` in place of a new thread, before `work` has begun.
#[cfg(feature = "faer")]
pub fn with_faer<R: Send>(account: &Account, work: impl FnOnce() -> R + Send) -> Result<R> {
    if buffer::is_usable(account)? {
        return Ok(work());
    }
    if cfg!(windows) {
        // A new thread would wait there until this one has ended.
        let reason =
            "on Windows it cannot run in the destructor of a thread-local; evaluate the array earlier";
        return Err(fusor_core::error::invalid("matrix algebra", reason));
    }
    std::thread::scope(|scope| {
        let elsewhere = || buffer::is_usable(account).map(|_| work());
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, elsewhere).map_err(|_| buffer::refused())?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(feature = "faer")]
mod buffer {
    use std::cell::Cell;

    use faer::{Accum, Mat, Par};
    use fusor_core::runtime::{Account, Headroom};
    use fusor_core::{Error, Result, error};
    use once_cell::sync::Lazy;

    use crate::backend::DEVICE;

    /// Twice the last cache, of which faer touches only what a product needs.
    static BYTES: Lazy<usize> = Lazy::new(|| 2 * crate::host::last_cache_bytes().unwrap_or(0).max(8 << 20));

    #[derive(Clone, Copy, PartialEq)]
    enum BufferState {
        Unmade,
        Made,
        Destroyed,
    }

    /// It is made right after faer's buffer, and so is destroyed right beside it.
    struct DropDetector;

    impl Drop for DropDetector {
        fn drop(&mut self) {
            STATE.set(BufferState::Destroyed);
        }
    }

    thread_local! {
        static STATE: Cell<BufferState> = const { Cell::new(BufferState::Unmade) };
        static DROP_DETECTOR: DropDetector = const { DropDetector };
    }

    /// Whether this thread has the buffer, which is made now if it never was.
    pub fn is_usable(account: &Account) -> Result<bool> {
        if STATE.get() == BufferState::Unmade {
            let _headroom = account.obtain(DEVICE, *BYTES, || Headroom::find(*BYTES))?;
            // It panics if the program called faer by itself, and the buffer has come and gone unseen.
            let is_made =
                std::panic::catch_unwind(first_product).is_ok() && DROP_DETECTOR.try_with(|_| ()).is_ok();
            STATE.set(if is_made { BufferState::Made } else { BufferState::Destroyed });
        }
        Ok(STATE.get() == BufferState::Made)
    }

    /// One that is just large enough to need the buffer.
    fn first_product() {
        let (operand, mut product) = (Mat::<f64>::zeros(32, 32), Mat::<f64>::zeros(32, 32));
        let (left, right) = (operand.as_ref(), operand.as_ref());
        faer::linalg::matmul::matmul(product.as_mut(), Accum::Replace, left, right, 1.0, Par::Seq);
    }

    pub fn refused() -> Error {
        error::out_of_memory(DEVICE, *BYTES)
    }
}
