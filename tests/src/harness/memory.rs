//! Keeping the suite within the host's memory. Only Linux tells enough for that.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// What a worker may hold, unless its case has asked for more.
pub const ALLOWANCE: u64 = 3 << 30;
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

static LIMIT: AtomicU64 = AtomicU64::new(ALLOWANCE);

/// A figure in bytes from a file of lines like `name: 12 kB`.
fn field(path: &str, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? << 10)
}

/// The bytes that this process holds, without the files that it maps where the system tells them apart.
pub fn resident() -> Option<u64> {
    let status = |name| field("/proc/self/status", name);
    Some(status("VmRSS:")?.saturating_sub(status("RssFile:").unwrap_or(0)))
}

/// The bytes that the machine, and the container if there is one, can still give.
pub fn available() -> Option<u64> {
    let container =
        std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    Some(field("/proc/meminfo", "MemAvailable:")?.min(container.unwrap_or(u64::MAX)))
}

pub fn set_limit(bytes: u64) {
    LIMIT.store(bytes, Ordering::Relaxed);
}

/// Ends this process as soon as it holds more than its limit.
pub fn watch() {
    std::thread::spawn(|| {
        while let Some(held) = resident() {
            if held > LIMIT.load(Ordering::Relaxed) {
                eprintln!("it holds {} MiB; a case that needs so much calls `require_memory`", held >> 20);
                std::process::abort();
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
    });
}
