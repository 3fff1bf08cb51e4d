//! The suite in a browser: the page is the runner, and each worker process is a Web Worker. `tests/browser` has their scripts.
//!
//! Cases read arrays by blocking calls, which on WebGPU are errors. So that the same cases can test it, the harness suspends
//! the whole wasm stack, by JavaScript Promise Integration, until fusor's own future is ready. The `browser` cases turn that off.

#![allow(deprecated, reason = "that is how wasm-bindgen marks its support of JSPI as new")]

pub(super) mod process;
pub(super) mod unfit;

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use fusor::{BackendKind, Device};
use fusor_core::runtime::Pending;
use js_sys::futures::jspi_block_on_promise;
use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;

pub use self::process::print;

thread_local! {
    /// Resolves the promise on which the stack is suspended.
    static RESUME: RefCell<Option<Function>> = const { RefCell::new(None) };
    static IS_UNAIDED: Cell<bool> = const { Cell::new(false) };
}

/// The whole program, as [`main`](super::main) is elsewhere.
#[wasm_bindgen(jspi)]
pub fn run(role: Option<String>, args: Vec<String>) -> u8 {
    std::panic::set_hook(Box::new(|panic| println!("{panic}")));
    if role.is_none() {
        connect();
    }
    super::run(
        role.as_deref(),
        pico_args::Arguments::from_vec(args.into_iter().map(OsString::from).collect()),
    )
}

/// Has wgpu known, by asking for a device that is not there. None may open before a case has chosen its interceptor.
fn connect() {
    let _ = wait(Device::open_async(BackendKind::Wgpu, usize::MAX));
}

struct Resume;

impl Wake for Resume {
    fn wake(self: Arc<Self>) {
        RESUME.take().map(|resume| resume.call0(&JsValue::UNDEFINED));
    }
}

/// Lets the event loop run until `future` is ready.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Resume)));
    loop {
        let woken = Promise::new(&mut |resolve, _| RESUME.set(Some(resolve)));
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        jspi_block_on_promise(&woken).expect("nothing rejects it");
    }
}

/// A device's answer as one that is ready when it is first polled.
pub(super) fn settled(pending: Pending<'_>) -> Pending<'_> {
    if IS_UNAIDED.get() { pending } else { Box::pin(async { wait(pending) }) }
}

/// Runs `work` as a user's program runs, with nothing to make a blocking call succeed.
pub fn unaided<T>(work: impl Future<Output = T>) -> T {
    IS_UNAIDED.set(true);
    let output = wait(work);
    IS_UNAIDED.set(false);
    output
}
