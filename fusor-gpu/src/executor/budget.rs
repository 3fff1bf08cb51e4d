//! Decides how much work one submission may hold, from the device's likely speed or `FUSOR_GPU_GFLOPS`, so
//! that no watchdog resets the device.

use std::ffi::OsString;

use fusor_core::ir::info::{DeviceInfo, DeviceKind};
use fusor_core::{Result, error};

use crate::GpuWork;
use crate::driver::Driver;

const VARIABLE: &str = "FUSOR_GPU_GFLOPS";

fn setting() -> Option<OsString> {
    std::env::var_os(VARIABLE).filter(|value| !value.is_empty())
}

/// Whether the user has given a speed to cut work for, which holds even for a device with no watchdog.
pub fn is_speed_given() -> bool {
    setting().is_some()
}

/// The most work of one submission, and so of one launch.
pub(super) fn of(driver: &impl Driver, info: &DeviceInfo) -> Result<GpuWork> {
    let speed = match setting() {
        Some(value) => {
            let gflops = value.to_str().and_then(|text| text.trim().parse().ok()).filter(|&n: &f64| n > 0.0);
            let reason = format_args!("{value:?} is no speed; give a positive number, such as 50, or inf");
            gflops.ok_or_else(|| error::invalid(VARIABLE, reason))? / GpuWork::GFLOPS
        }
        None if !driver.capabilities().has_watchdog => f64::INFINITY,
        None => driver.speed().unwrap_or_else(|| least_speed(driver, info)).max(1).into(),
    };
    Ok(GpuWork(((GpuWork::SUBMISSION.0 as f64 * speed) as u64).max(1)))
}

/// How many times faster than the GPU of [`GpuWork`] the slowest device of this description is.
fn least_speed(driver: &impl Driver, info: &DeviceInfo) -> u32 {
    let units = info.compute_units.unwrap_or(1);
    match info.kind {
        // Each of NVIDIA's multiprocessors is about such a GPU.
        DeviceKind::Gpu if driver.capabilities().compute_capability.is_some() => units,
        // Intel counts the smallest units.
        DeviceKind::Gpu if info.unified_memory == Some(false) => units / 8,
        _ => 1,
    }
}
