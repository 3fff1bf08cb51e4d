//! The backends of a program, their devices, and which device is active.

use std::cell::Cell;
use std::cmp::Reverse;
use std::env::VarError;
use std::fmt;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::RwLock;

use crate::ir::info::{BACKENDS, BackendKind, DeviceInfo, DeviceKind, PlatformInfo, Property};
use crate::runtime::{Backend, Counters, Device, Executor, fork};
use crate::{Error, Result, error};

const DEVICE_VARIABLE: &str = "FUSOR_DEVICE";

/// Wraps an executor as its device opens.
pub type Interceptor = fn(&DeviceInfo, Box<dyn Executor>) -> Box<dyn Executor>;

static INTERCEPTOR: RwLock<Option<Interceptor>> = RwLock::new(None);

/// Has every device opened from now on go through `interceptor`. Tests inject faults this way.
pub fn intercept(interceptor: Interceptor) {
    *INTERCEPTOR.write() = Some(interceptor);
}

thread_local! {
    static THREAD_DEVICE: Cell<Option<Device>> = const { Cell::new(None) };
}

/// Runs `work` with `device` active on this thread alone.
pub fn with_device<R>(device: Device, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Device>);
    impl Drop for Restore {
        fn drop(&mut self) {
            THREAD_DEVICE.set(self.0);
        }
    }
    let _restore = Restore(THREAD_DEVICE.replace(Some(device)));
    work()
}

/// What a backend reported, and the devices of it that have been opened.
struct Discovered {
    platforms: Vec<PlatformInfo>,
    devices: Vec<(DeviceInfo, OnceCell<Device>)>,
}

impl Discovered {
    fn of(platforms: Vec<PlatformInfo>) -> Self {
        let devices = platforms.iter().flat_map(|platform| &platform.devices);
        Self { devices: devices.map(|info| (info.clone(), OnceCell::new())).collect(), platforms }
    }
}

struct KnownBackend {
    backend: Box<dyn Backend>,
    /// Loading a driver is slow, so a backend is asked only when it is first needed.
    found: OnceCell<Result<Discovered>>,
}

/// The backends compiled into a program.
pub struct Registry {
    entries: Vec<KnownBackend>,
    chosen: RwLock<Option<Device>>,
    default: OnceCell<Result<Device>>,
}

impl Registry {
    /// `backends` must include the CPU's.
    pub fn new(backends: Vec<Box<dyn Backend>>) -> Self {
        let entries = backends.into_iter().map(|backend| KnownBackend { backend, found: OnceCell::new() });
        Self { entries: entries.collect(), chosen: RwLock::new(None), default: OnceCell::new() }
    }

    /// A backend with at least one device, or why it has none.
    fn usable(&self, kind: BackendKind) -> Result<(&dyn Backend, &Discovered)> {
        let (backend, found) = self.enumerated(kind)?;
        if found.devices.is_empty() {
            let names: Vec<_> = found.platforms.iter().map(|platform| &platform.name).collect();
            let reason =
                format_args!("its platforms {names:?} have no usable device; install your GPU's driver");
            return Err(error::unavailable(kind, reason));
        }
        Ok((backend, found))
    }

    fn enumerated(&self, kind: BackendKind) -> Result<(&dyn Backend, &Discovered)> {
        let entry = self.entries.iter().find(|entry| entry.backend.kind() == kind).ok_or_else(|| {
            if cfg!(target_family = "wasm") && kind != BackendKind::Wgpu {
                return error::unavailable(kind, "a browser has only wgpu and the CPU");
            }
            error::unavailable(kind, format_args!("it is not compiled in; enable fusor's `{kind}` feature"))
        })?;
        let found = entry.found.get_or_try_init(|| match entry.backend.enumerate() {
            Err(early @ Error::WouldBlock { .. }) => Err(early),
            listed => Ok(listed.map(Discovered::of)),
        })?;
        Ok((&*entry.backend, found.as_ref().map_err(Clone::clone)?))
    }

    /// [Connects](Backend::connect) every backend.
    pub async fn connect(&self) {
        for entry in &self.entries {
            entry.backend.connect().await;
        }
    }

    /// The backends that are compiled in and have a device.
    pub fn available(&self) -> Vec<BackendKind> {
        BACKENDS.into_iter().filter(|&kind| self.usable(kind).is_ok()).collect()
    }

    /// The platforms of every backend.
    pub fn platforms(&self) -> Vec<PlatformInfo> {
        let found = BACKENDS.into_iter().filter_map(|kind| self.enumerated(kind).ok());
        found.flat_map(|(_, found)| found.platforms.clone()).collect()
    }

    /// The platforms of one backend, or why it has none.
    pub fn platforms_of(&self, kind: BackendKind) -> Result<&[PlatformInfo]> {
        Ok(&self.enumerated(kind)?.1.platforms)
    }

    /// See [`Backend::property`].
    pub fn property(&self, kind: BackendKind, id: usize, number: u32) -> Result<Property> {
        self.enumerated(kind)?.0.property(id, number)
    }

    /// The devices of one backend, or why it has none.
    pub fn devices_of(&self, kind: BackendKind) -> Result<impl Iterator<Item = &DeviceInfo>> {
        Ok(self.usable(kind)?.1.devices.iter().map(|(info, _)| info))
    }

    /// The devices of every backend.
    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        BACKENDS.into_iter().filter_map(|kind| self.devices_of(kind).ok()).flatten()
    }

    /// Opens a device, or finds it already open.
    pub fn open(&self, kind: BackendKind, id: usize) -> Result<Device> {
        let (backend, found) = self.usable(kind)?;
        let (info, opened) = found.devices.get(id).ok_or_else(|| {
            let last = found.devices.len() - 1;
            error::device_not_found(format_args!("{kind}:{id}; the ids of {kind} go from 0 to {last}"))
        })?;
        if kind != BackendKind::Cpu && fork::has_lost_drivers() {
            return Err(error::device_lost(crate::ir::info::device_id(kind, id), fork::REASON));
        }
        let device = opened.get_or_try_init(|| {
            let counters = Arc::new(Counters::default());
            let mut executor = backend.open(info, counters.clone())?;
            if let Some(interceptor) = *INTERCEPTOR.read() {
                executor = interceptor(info, executor);
            }
            let host = (kind != BackendKind::Cpu).then(|| self.cpu());
            Result::<_>::Ok(Device::new(info.clone(), executor, counters, host))
        });
        device.copied()
    }

    /// The CPU backend's device.
    pub fn cpu(&self) -> Device {
        self.open(BackendKind::Cpu, 0).expect("the CPU backend always opens")
    }

    /// A backend's best device: hardware before software, and its own memory before the host's.
    pub fn best(&self, kind: BackendKind) -> Result<Device> {
        let best = self.devices_of(kind)?.min_by_key(|info| rank(info)).map_or(0, |info| info.id);
        self.open(kind, best)
    }

    /// The best hardware GPU that opens, by the fastest backend that reaches one. An accelerator is
    /// none: the commonest is an emulator of one, and far slower than the CPU backend.
    pub fn gpu(&self) -> Result<Device> {
        let open_best = |kinds: &[BackendKind]| {
            let mut found: Vec<_> =
                kinds.iter().filter_map(|&kind| self.devices_of(kind).ok()).flatten().collect();
            found.retain(|info| info.kind == DeviceKind::Gpu);
            found.sort_by_key(|info| rank(info));
            found.into_iter().find_map(|info| self.open(info.backend, info.id).ok())
        };
        // CUDA is asked alone first, which spares its users the start-up of the other drivers.
        let gpu =
            open_best(&[BackendKind::Cuda]).or_else(|| open_best(&[BackendKind::OpenCl, BackendKind::Wgpu]));
        gpu.ok_or_else(|| error::device_not_found(format_args!("no hardware GPU was found among:\n{self}")))
    }

    /// [`Self::gpu`], or else the CPU.
    pub fn auto(&self) -> Device {
        self.gpu().unwrap_or_else(|_| self.cpu())
    }

    /// Makes `device` active for the whole process.
    pub fn set_active(&self, device: Device) {
        *self.chosen.write() = Some(device);
    }

    /// Where new arrays are made: this thread's device, the process's, the environment's, or `auto`.
    pub fn active(&self) -> Result<Device> {
        if let Some(device) = THREAD_DEVICE.get().or_else(|| *self.chosen.read()) {
            return Ok(device);
        }
        let default = self.default.get_or_init(|| match std::env::var(DEVICE_VARIABLE) {
            Ok(name) if !name.trim().is_empty() => self.named(name.trim()),
            Ok(_) | Err(VarError::NotPresent) => Ok(self.auto()),
            Err(cause) => Err(error::invalid(DEVICE_VARIABLE, cause)),
        });
        default.clone()
    }

    fn named(&self, name: &str) -> Result<Device> {
        let malformed = || {
            let form = "give cpu, wgpu, opencl or cuda, with or without a device id, as in wgpu:1";
            error::invalid(DEVICE_VARIABLE, format_args!("{name:?} names no device; {form}"))
        };
        match name.split_once(':') {
            None => self.best(name.parse().map_err(|_| malformed())?),
            Some((kind, id)) => {
                self.open(kind.parse().map_err(|_| malformed())?, id.parse().map_err(|_| malformed())?)
            }
        }
    }
}

/// Orders devices, the most preferred first.
fn rank(info: &DeviceInfo) -> impl Ord + use<> {
    (
        Reverse(info.kind == DeviceKind::Gpu),
        // Intel's FPGA Emulation Device calls itself an accelerator.
        info.name.contains("Emulation"),
        info.kind == DeviceKind::Software,
        info.unified_memory == Some(true),
    )
}

/// A line for each device, and for each missing backend or library the reason.
impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for kind in BACKENDS {
            match self.devices_of(kind) {
                Ok(devices) => lines.extend(devices.map(ToString::to_string)),
                Err(cause) => lines.push(cause.to_string()),
            }
            for platform in self.platforms_of(kind).unwrap_or_default() {
                lines.extend(platform.missing_libraries.iter().map(|missing| format!("{kind}: {missing}")));
            }
        }
        f.write_str(&lines.join("\n"))
    }
}
