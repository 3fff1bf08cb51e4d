//! Cases about devices themselves: finding them, their memory, and what runs on them.

pub mod cuda_setup;
pub mod discovery;
pub mod disk_cache;
pub mod placement;
pub mod reports;
pub mod transfers;
pub mod user_kernels;

pub mod mock;
mod spans;

use crate::prelude::*;

pub const POCL: &str = "Portable Computing Language";

/// The name of the platform that `device` is on.
fn platform_of(device: &Device) -> String {
    let info = device.info();
    platforms().into_iter().find(|platform| platform.devices.contains(&info)).expect("it is listed").name
}

/// Bytes uploaded, downloaded, and copied without the host.
type Traffic = [u64; 3];

/// Runs `work`, and adds up the bytes that it moved on `devices`.
fn traffic<R>(devices: &[&Device], work: impl FnOnce() -> Result<R>) -> Outcome<(R, Traffic)> {
    let totals = || {
        let stats: Vec<_> = devices.iter().map(|device| device.stats()).collect();
        let total = |field: fn(&Stats) -> u64| stats.iter().map(field).sum::<u64>();
        [total(|s| s.bytes_uploaded), total(|s| s.bytes_downloaded), total(|s| s.bytes_copied)]
    };
    let (before, result, after) = (totals(), work()?, totals());
    Ok((result, [0, 1, 2].map(|kind| after[kind] - before[kind])))
}
