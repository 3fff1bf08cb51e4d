//! An open device: its queue, its memory account, its cached plans, and the counters behind `Stats`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::compile::{PlanCache, plan_cache};
use crate::ir::info::{BackendKind, DeviceId, DeviceInfo, device_id};
use crate::ir::{Placement, checked_len};
use crate::runtime::{Account, Counters, Executor};
use crate::{DType, Error, Result, error};

/// A device's counters. All but the last three only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels, factorisations and vendor-library calls started.
    pub kernels_launched: u64,
    /// Kernels compiled, or loaded from the disk cache.
    pub kernels_compiled: u64,
    /// Plans made. An evaluation that repeats an earlier one, with the same shapes, reuses its plan.
    pub plans_made: u64,
    /// Bytes copied from the host to the device. The CPU backend has none.
    pub bytes_uploaded: u64,
    /// Bytes copied from the device to the host. The CPU backend has none.
    pub bytes_downloaded: u64,
    /// Bytes copied within the device or from a peer: to a new placement, or before a write to an array
    /// that something else still reads.
    pub bytes_copied: u64,
    /// Bytes of the buffers in use, and of the working memory and tables of operations under way.
    pub bytes_live: u64,
    /// The most bytes in use at once since `reset_peak`.
    pub bytes_peak: u64,
    /// Bytes of free buffers and FFT tables kept for reuse.
    pub bytes_pooled: u64,
}

/// Bytes that crossed into or out of a device.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) uploaded: AtomicU64,
    pub(crate) downloaded: AtomicU64,
    pub(crate) copied: AtomicU64,
}

pub(crate) struct DeviceState {
    info: DeviceInfo,
    executor: Box<dyn Executor>,
    pub(crate) counters: Arc<Counters>,
    /// The CPU device; `None` if this is it.
    host: Option<Device>,
    pub(crate) traffic: Traffic,
    pub(super) plans: PlanCache,
    /// The same as the account's, for those who must not wait for its lock.
    memory_limit: AtomicU64,
    number: usize,
}

/// A handle on an open device.
///
/// Devices are never closed: arrays may sit in statics and on other threads as the process exits,
/// and drivers crash when called after their own teardown.
#[derive(Clone, Copy)]
pub struct Device(&'static DeviceState);

impl Device {
    /// Wraps an executor that counts into `counters`. `host` is the CPU device, unless this is it.
    pub fn new(
        info: DeviceInfo,
        executor: Box<dyn Executor>,
        counters: Arc<Counters>,
        host: Option<Device>,
    ) -> Self {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let (traffic, plans, memory_limit) = (Traffic::default(), plan_cache(), u64::MAX.into());
        let number = OPENED.fetch_add(1, Ordering::Relaxed);
        Self(Box::leak(Box::new(DeviceState {
            info,
            executor,
            counters,
            host,
            traffic,
            plans,
            memory_limit,
            number,
        })))
    }

    /// How many devices were opened before it.
    pub(crate) fn number(self) -> usize {
        self.0.number
    }

    pub(crate) fn memory_limit(self) -> u64 {
        self.0.memory_limit.load(Ordering::Relaxed)
    }

    /// The most bytes of a value that is stored only to spare later work.
    #[inline]
    pub fn room(self) -> usize {
        let memory = self.0.info.memory.unwrap_or(u64::MAX).min(self.memory_limit());
        // A power of two, so that limits that are much the same share their plans.
        1 << (memory / 8).clamp(1, usize::MAX as u64).ilog2()
    }

    pub(crate) fn state(self) -> &'static DeviceState {
        self.0
    }

    /// Its properties.
    pub fn info(self) -> &'static DeviceInfo {
        &self.0.info
    }

    /// Its backend and position.
    pub fn id(self) -> DeviceId {
        device_id(self.0.info.backend, self.0.info.id)
    }

    /// Its queue.
    pub fn executor(self) -> &'static dyn Executor {
        &*self.0.executor
    }

    /// Its memory.
    pub fn account(self) -> &'static Account {
        &self.0.counters.account
    }

    /// Whether it is the CPU backend's.
    pub fn is_cpu(self) -> bool {
        self.0.info.backend == BackendKind::Cpu
    }

    /// The CPU device.
    pub fn host(self) -> Device {
        self.0.host.unwrap_or(self)
    }

    /// Where it puts results.
    pub fn placement(self) -> Placement {
        if self.is_cpu() { Placement::Host } else { Placement::Device }
    }

    /// `UnsupportedDType` unless it computes with `dtype`.
    pub fn check_dtype(self, dtype: DType) -> Result<()> {
        if self.0.info.dtypes.contains(&dtype) {
            return Ok(());
        }
        Err(Error::UnsupportedDType { dtype, device: self.id() })
    }

    /// `TooLarge` unless one of its buffers can hold `bytes`.
    pub fn check_fits(self, op: &'static str, bytes: usize) -> Result<()> {
        let limit = self.0.info.max_buffer_size;
        if bytes as u64 <= limit {
            return Ok(());
        }
        Err(error::too_large(op, bytes as u128, limit.into(), "bytes in one buffer"))
    }

    /// The length of a new array, if the device has its dtype and could hold it.
    pub fn check_new(self, dtype: DType, shape: &[usize]) -> Result<usize> {
        self.check_dtype(dtype)?;
        let len = checked_len(shape)?;
        self.check_fits(error::UNNAMED, len * dtype.size()).map(|()| len)
    }

    /// `DeviceMismatch` unless `other` is this device.
    pub fn check_same(self, op: &'static str, other: Device) -> Result<()> {
        if self == other {
            return Ok(());
        }
        Err(Error::DeviceMismatch { op, left: self.id(), right: other.id() })
    }

    /// Its counters as they stand.
    pub fn stats(self) -> Stats {
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        let DeviceState { counters, traffic, .. } = self.0;
        let ledger = counters.account.ledger.lock();
        Stats {
            kernels_launched: read(&counters.kernels_launched),
            kernels_compiled: read(&counters.kernels_compiled),
            plans_made: read(&counters.plans_made),
            bytes_uploaded: read(&traffic.uploaded),
            bytes_downloaded: read(&traffic.downloaded),
            bytes_copied: read(&traffic.copied),
            bytes_live: ledger.live as u64,
            bytes_peak: ledger.peak as u64,
            bytes_pooled: ledger.pooled() as u64,
        }
    }

    /// Starts `bytes_peak` again from `bytes_live`.
    pub fn reset_peak(self) {
        let mut ledger = self.account().ledger.lock();
        ledger.peak = ledger.live;
    }

    /// Frees the buffers, tables and plans that are kept for reuse.
    pub fn trim(self) {
        self.forget_plans();
        self.account().trim();
        self.executor().trim();
        crate::runtime::release_free_pages();
    }

    /// Makes an allocation that would take `bytes_live` past `bytes` fail with `OutOfMemory`.
    pub fn set_memory_limit(self, bytes: u64) {
        self.account().ledger.lock().limit = usize::try_from(bytes).ok();
        self.0.memory_limit.store(bytes, Ordering::Relaxed);
        self.account().trim();
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id())
    }
}
