//! What the child of a `fork` has lost.
//!
//! It has only the thread that forked. A GPU driver's threads are gone, and its locks may be held for
//! good, so a child must never call a driver that its parent had loaded.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// Why a device is lost to the child.
pub const REASON: &str = "a GPU driver does not survive `fork`; in the child use `Device::cpu()`, or fork \
                          before fusor first looks for a GPU";

static HAS_LOST_DRIVERS: AtomicBool = AtomicBool::new(false);

/// Has `handler` run in the child of each later `fork`, where it may do no more than a signal handler.
pub fn in_each_child(handler: extern "C" fn()) {
    #[cfg(unix)]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
        }
        pthread_atfork(None, None, Some(handler));
    }
    #[cfg(not(unix))]
    let _ = handler;
}

/// Call it before loading a GPU driver.
pub fn note_driver() {
    extern "C" fn lose_drivers() {
        HAS_LOST_DRIVERS.store(true, Ordering::Relaxed);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| in_each_child(lose_drivers));
}

/// Whether this process was forked from one that had loaded a GPU driver.
#[inline]
pub fn has_lost_drivers() -> bool {
    HAS_LOST_DRIVERS.load(Ordering::Relaxed)
}
