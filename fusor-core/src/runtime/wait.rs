//! Blocking until a device has answered, where the platform allows that.
//!
//! A browser gives a GPU's answers only once the program has returned to its event loop, so a wait there would never end.
//! The CPU's futures are ready at once, and its blocking calls work everywhere.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::{Result, error};

/// Whether a thread may sleep until a device is done.
pub const CAN_BLOCK: bool = !cfg!(target_family = "wasm");

/// The way round a wait that has no async form of its own.
const ON_THE_CPU: &str = "move its arrays to the CPU with `to_device_async` first";

/// The blocking call `op`, of which `future` is the async form. `instead` names that form.
#[inline]
pub fn blocking<T>(
    op: &'static str,
    instead: &'static str,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    if CAN_BLOCK {
        return pollster::block_on(future);
    }
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(error::would_block(op, instead)),
    }
}

/// A wait in the middle of an operation, as of `nonzero` for the length of its result.
#[inline]
pub fn midway<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    blocking(error::UNNAMED, ON_THE_CPU, future)
}
