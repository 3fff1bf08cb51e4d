//! Keeps the process's exit from tearing a driver down while it is in use.
//!
//! Say `main` returns while another thread is inside a driver: one of the user's, or a software device's
//! own, compiling or running a kernel. `exit` would run the driver's static destructors under it. So every
//! driver call first takes a [`permit`] at a gate. An exit handler shuts the gate, and lets the calls that
//! are already inside finish.
//!
//! The same gate is shut in the child of a [`fork`], which has lost its drivers.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, sleep};
use std::time::Duration;

use fusor_core::ir::info::BackendKind;
use fusor_core::runtime::fork;
use fusor_core::{Result, error};
use parking_lot::Mutex;
use web_time::Instant;

/// Why a call that meets the shut gate fails.
pub const REASON: Reason = Reason;
/// How long an exit waits for the calls and the work in flight.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a thread waits at the shut gate for the process to end. It gets an error after that, in
/// case a later exit handler joins it.
const GATE_TIMEOUT: Duration = Duration::from_secs(5);
/// Exit handlers cannot be removed, so only this many are added.
const MAX_HANDLERS: usize = 64;

static SHUT: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static HANDLERS: AtomicUsize = AtomicUsize::new(0);
static CHILDREN_SKIP_DESTRUCTORS: AtomicBool = AtomicBool::new(false);
static DRAINS: Mutex<Vec<Drain>> = Mutex::new(Vec::new());

/// Waits for a device's queued work, until a deadline at the latest.
type Drain = Box<dyn FnOnce(Instant) + Send>;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static EXITING: Cell<bool> = const { Cell::new(false) };
}

#[cfg(not(target_family = "wasm"))]
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// A page never exits.
#[cfg(target_family = "wasm")]
fn atexit(_handler: extern "C" fn()) -> c_int {
    0
}

/// Prints why the gate is shut.
pub struct Reason;

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if fork::has_lost_drivers() { fork::REASON } else { "the process is exiting" })
    }
}

/// Holds up the process's exit while it lives.
pub struct DriverPermit(PhantomData<*const ()>);

/// Permission to call a driver, or `None` if the process is exiting or has lost its drivers.
pub fn permit() -> Option<DriverPermit> {
    if fork::has_lost_drivers() {
        return None;
    }
    let outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
    let permit = DriverPermit(PhantomData);
    if outermost {
        INSIDE.fetch_add(1, SeqCst);
        if SHUT.load(SeqCst) {
            drop(permit);
            if !EXITING.get() {
                sleep(GATE_TIMEOUT);
            }
            return None;
        }
    }
    Some(permit)
}

impl Drop for DriverPermit {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            INSIDE.fetch_sub(1, SeqCst);
        }
    }
}

/// Runs a driver call that may load libraries or build their statics, or gives `None` if the process
/// is exiting.
///
/// Exit handlers run last to first, so one is added afterwards to come before those destructors.
pub(crate) fn loading<R>(call: impl FnOnce() -> R) -> Option<R> {
    let _permit = permit()?;
    if HANDLERS.load(SeqCst) == 0 {
        fork::note_driver();
        add_handler();
    }
    let result = call();
    add_handler();
    Some(result)
}

/// Runs a backend's search for its driver and devices, whose failure is why it is not available.
pub fn discovering<R>(backend: BackendKind, search: impl FnOnce() -> Result<R, String>) -> Result<R> {
    let found = loading(search).unwrap_or_else(|| Err(REASON.to_string()));
    found.map_err(|reason| error::unavailable(backend, reason))
}

/// Has the exit call `drain` once no thread is inside a driver.
pub(crate) fn on_exit(drain: impl FnOnce(Instant) + Send + 'static) {
    DRAINS.lock().push(Box::new(drain));
}

/// Polls until `done` or the deadline.
pub(crate) fn wait_until(deadline: Instant, mut done: impl FnMut() -> bool) {
    while !done() && Instant::now() < deadline {
        sleep(Duration::from_millis(1));
    }
}

fn add_handler() {
    if HANDLERS.fetch_add(1, SeqCst) < MAX_HANDLERS {
        atexit(shut);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        child::add_handler();
    }
}

/// Has the child of any later `fork` exit without the handlers that are registered by now.
///
/// A child shares its parent's connection to the GPU. The destructors of NVIDIA's Vulkan driver would
/// close that, and the parent would hang.
pub fn keep_children_from_destructors() {
    CHILDREN_SKIP_DESTRUCTORS.store(true, SeqCst);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod child {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }

    pub fn add_handler() {
        // SAFETY: the handler ignores its argument.
        unsafe { on_exit(leave, null_mut()) };
    }

    extern "C" fn leave(status: c_int, _: *mut c_void) {
        if fusor_core::runtime::fork::has_lost_drivers()
            && super::CHILDREN_SKIP_DESTRUCTORS.load(super::SeqCst)
        {
            // SAFETY: a null stream means all that are open, which `exit` would have flushed.
            unsafe { fflush(null_mut()) };
            _exit(status);
        }
    }
}

extern "C" fn shut() {
    // In a child, the calls and the work in flight are the parent's.
    if fork::has_lost_drivers() || SHUT.swap(true, SeqCst) {
        return;
    }
    EXITING.set(true);
    let deadline = Instant::now() + EXIT_TIMEOUT;
    let own = usize::from(DEPTH.get() > 0);
    wait_until(deadline, || INSIDE.load(SeqCst) <= own);
    let drains = std::mem::take(&mut *DRAINS.lock());
    if drains.is_empty() {
        return;
    }
    // `exit` has already destroyed this thread's thread-locals, a driver's among them.
    let draining = thread::Builder::new().spawn(move || {
        // The drains' own calls pass as nested ones.
        DEPTH.set(1);
        drains.into_iter().for_each(|drain| drain(deadline));
    });
    let _ = draining.map(thread::JoinHandle::join);
}
