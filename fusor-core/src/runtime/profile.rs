//! Time and bytes for each kernel and copy that one thread launches on a device.

use std::cell::RefCell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::time::Duration;

use crate::ir::Site;
use crate::runtime::Device;
use web_time::Instant;

/// The launches of one kernel, or of the few that make one step, at one size and for one source line.
///
/// The copies that an evaluation makes are here too, as `copy`, `upload` and `download`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// What it computes, and its layout on the device.
    pub name: String,
    /// The call that made its result, or the last of its results.
    pub location: Option<&'static Location<'static>>,
    /// How often it ran.
    pub launches: u64,
    /// The device's time over all its launches.
    pub time: Duration,
    /// The bytes that its launches had to read and write, counting each element once.
    pub bytes: u64,
}

/// What a device ran during `Device::profile`. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// In order of first launch.
    pub kernels: Vec<KernelProfile>,
    /// The time that the thread did not spend waiting for those: on its own code, and on recording, planning,
    /// compiling and launching.
    pub host_time: Duration,
}

impl Profile {
    /// The host's time as a share of that and the kernels' together, from 0 to 1. Above a half, a GPU waits
    /// for the host.
    pub fn host_share(&self) -> f64 {
        let total = self.host_time + self.kernels.iter().map(|kernel| kernel.time).sum();
        if total.is_zero() { 0.0 } else { self.host_time.div_duration_f64(total) }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>8} {:>10} {:>10} {:>8}  kernel", "launches", "ms", "MB", "GB/s")?;
        for KernelProfile { name, location, launches, time, bytes } in &self.kernels {
            let (ms, megabytes) = (time.as_secs_f64() * 1e3, *bytes as f64 / 1e6);
            // A kernel may be shorter than a tick of the device's clock.
            let rate = if time.is_zero() { "-".into() } else { format!("{:.1}", megabytes / ms) };
            let line = location.map(|at| format!("{}:{}  ", at.file(), at.line())).unwrap_or_default();
            write!(f, "\n{launches:>8} {ms:>10.3} {megabytes:>10.2} {rate:>8}  {line}{name}")?;
        }
        let (ms, percent) = (self.host_time.as_secs_f64() * 1e3, self.host_share() * 100.0);
        write!(f, "\n{:>8} {ms:>10.3} {:>19}  the host, {percent:.0}% of the time", "", "")
    }
}

thread_local! {
    /// The profiles being taken on this thread, the innermost last. It holds no memory between profiles
    /// and has no destructor, so other thread-locals' destructors can use it. While one is open, its
    /// `host_time` adds up the waits.
    static OPEN: RefCell<ManuallyDrop<Vec<(Device, Profile)>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Runs `work`, timing each step that this thread launches on `device` meanwhile.
pub fn profile<R>(device: Device, work: impl FnOnce() -> R) -> (R, Profile) {
    struct Close(usize);
    impl Drop for Close {
        fn drop(&mut self) {
            OPEN.with_borrow_mut(|open| {
                open.truncate(self.0);
                open.shrink_to_fit();
            });
        }
    }
    let close = Close(OPEN.with_borrow(|open| open.len()));
    OPEN.with_borrow_mut(|open| open.push((device, Profile::default())));
    let (start, result) = (Instant::now(), work());
    let profile = OPEN.with_borrow_mut(|open| std::mem::take(&mut open[close.0].1));
    (result, Profile { host_time: start.elapsed().saturating_sub(profile.host_time), ..profile })
}

pub(crate) fn is_open(device: Device) -> bool {
    OPEN.with_borrow(|open| open.iter().any(|(profiled, _)| *profiled == device))
}

/// Adds a launch, for whose `time` on the device the thread has `waited`.
pub(super) fn record(
    device: Device,
    name: &str,
    location: Option<Site>,
    time: Duration,
    waited: Duration,
    bytes: usize,
) {
    let bytes = bytes as u64;
    OPEN.with_borrow_mut(|open| {
        for (_, Profile { kernels, host_time }) in open.iter_mut().filter(|(profiled, _)| *profiled == device)
        {
            *host_time += waited;
            match kernels.iter_mut().find(|kernel| kernel.name == name && kernel.location == location) {
                Some(kernel) => {
                    kernel.launches += 1;
                    kernel.time += time;
                    kernel.bytes += bytes;
                }
                None => {
                    kernels.push(KernelProfile { name: name.to_owned(), location, launches: 1, time, bytes })
                }
            }
        }
    });
}
