//! The wgpu driver of fusor.

mod adapter;
mod batch;
mod bindings;
mod checker;
mod driver;
pub mod exchange;
mod gpu;
mod pipeline;
// What differs in a browser: finding and opening a device, and learning whether a call failed.
#[cfg_attr(target_family = "wasm", path = "browser/mod.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;
mod staging;

pub use platform::WgpuBackend;
pub use wgpu;
