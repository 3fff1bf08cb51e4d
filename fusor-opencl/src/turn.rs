//! A lock that allows one OpenCL call at a time, for a driver that is not thread-safe as the standard
//! demands.
//!
//! Oclgrind has no locks, while fusor compiles and transfers on several threads even for a program that has
//! one. Oclgrind runs queued work on the thread that waits for it, so it is safe to wait holding the lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fusor_core::ir::info::PlatformInfo;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

static IS_NEEDED: AtomicBool = AtomicBool::new(false);
static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

/// Makes all calls take turns from now on, if `platform` needs that. Handles do not know their
/// platform, so it holds for the others too.
pub(crate) fn require_for(platform: &PlatformInfo) {
    if platform.name == "Oclgrind" {
        IS_NEEDED.store(true, Relaxed);
    }
}

/// Take it before any other lock of this crate.
pub(crate) fn take() -> Option<ReentrantMutexGuard<'static, ()>> {
    IS_NEEDED.load(Relaxed).then(|| TURN.lock())
}
