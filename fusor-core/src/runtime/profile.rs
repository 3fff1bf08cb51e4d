//! Time and bytes for each kernel and copy that one thread launches on a device.

use std::cell::RefCell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::time::Duration;

use crate::runtime::Device;

/// The launches of one kernel, or of the few that make one step, at one size.
///
/// The copies that an evaluation makes are here too, as `copy`, `upload` and `download`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// What it computes, and its layout on the device.
    pub name: String,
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
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>8} {:>10} {:>10} {:>8}  kernel", "launches", "ms", "MB", "GB/s")?;
        for KernelProfile { name, launches, time, bytes } in &self.kernels {
            let (ms, megabytes) = (time.as_secs_f64() * 1e3, *bytes as f64 / 1e6);
            // A kernel may be shorter than a tick of the device's clock.
            let rate = if time.is_zero() { "-".into() } else { format!("{:.1}", megabytes / ms) };
            write!(f, "\n{launches:>8} {ms:>10.3} {megabytes:>10.2} {rate:>8}  {name}")?;
        }
        Ok(())
    }
}

thread_local! {
    /// The profiles being taken on this thread, the innermost last. It holds no memory between profiles
    /// and has no destructor, so other thread-locals' destructors can use it.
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
    let result = work();
    (result, OPEN.with_borrow_mut(|open| std::mem::take(&mut open[close.0].1)))
}

pub(super) fn is_open(device: Device) -> bool {
    OPEN.with_borrow(|open| open.iter().any(|(profiled, _)| *profiled == device))
}

pub(super) fn record(device: Device, name: &str, time: Duration, bytes: usize) {
    let bytes = bytes as u64;
    OPEN.with_borrow_mut(|open| {
        for (_, Profile { kernels }) in open.iter_mut().filter(|(profiled, _)| *profiled == device) {
            match kernels.iter_mut().find(|kernel| kernel.name == name) {
                Some(kernel) => {
                    kernel.launches += 1;
                    kernel.time += time;
                    kernel.bytes += bytes;
                }
                None => kernels.push(KernelProfile { name: name.to_owned(), launches: 1, time, bytes }),
            }
        }
    });
}
