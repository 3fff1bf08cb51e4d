//! Finding devices, and asking and telling them things.

use std::fmt;
use std::hash::{Hash, Hasher};

use fusor_core::error;
use fusor_core::runtime::{profile, wait};
use fusor_ops::Tensor;
use smallvec::SmallVec;

use crate::backends::REGISTRY;
use crate::dyn_array::tensor_of;
use crate::{AnyArray, BackendKind, DType, DeviceInfo, Profile, Result, Stats};

/// A handle on an open device. Two are equal when their backend and id are.
///
/// Its constructors make arrays on it, whatever device is active.
///
/// ```
/// # use fusor::prelude::*;
/// let device = Device::auto_blocking();
/// let a = device.from_slice(&[1.0f32, 2.0], [2])?;
/// assert_eq!(a.device(), device);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Device(pub(crate) fusor_core::runtime::Device);

// A device's state is behind locks that a panic releases, and is whole between calls.
impl std::panic::UnwindSafe for Device {}
impl std::panic::RefUnwindSafe for Device {}

impl Device {
    /// The host's processor, which is always there.
    pub fn cpu() -> Self {
        Self(REGISTRY.cpu())
    }

    /// Device `id` of `backend`, as [`devices`](crate::devices) lists them.
    ///
    /// # Errors
    /// If the backend is missing, has no such device, or cannot open it. In a browser, wgpu is unknown until
    /// [`open_async`](Self::open_async), [`gpu`](Self::gpu) or [`auto`](Self::auto) has been awaited.
    pub fn open(backend: BackendKind, id: usize) -> Result<Self> {
        REGISTRY.open(backend, id).map(Self)
    }

    /// [`open`](Self::open), without blocking while a browser looks for its GPU.
    pub async fn open_async(backend: BackendKind, id: usize) -> Result<Self> {
        REGISTRY.connect().await;
        Self::open(backend, id)
    }

    /// The first device that `wanted` accepts and that opens.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let device = Device::find(|device| device.dtypes.contains(&DType::F64))?;
    /// assert!(device.supports(DType::F64));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is none; the message lists the devices.
    pub fn find(wanted: impl FnMut(&DeviceInfo) -> bool) -> Result<Self> {
        Self::open_matching(wanted, 1)?
            .pop()
            .ok_or_else(|| error::device_not_found(format_args!("none was accepted among:\n{}", *REGISTRY)))
    }

    /// Every device that `wanted` accepts and that opens. There may be none.
    ///
    /// # Errors
    /// If it accepts some, and none of them opens.
    pub fn find_all(wanted: impl FnMut(&DeviceInfo) -> bool) -> Result<Vec<Self>> {
        Self::open_matching(wanted, usize::MAX)
    }

    fn open_matching(mut wanted: impl FnMut(&DeviceInfo) -> bool, most: usize) -> Result<Vec<Self>> {
        let mut failure = None;
        let accepted = REGISTRY.devices().filter(|info| wanted(info));
        let open =
            |info: &DeviceInfo| Self::open(info.backend, info.id).map_err(|cause| failure = Some(cause)).ok();
        let opened: Vec<Self> = accepted.filter_map(open).take(most).collect();
        failure.filter(|_| opened.is_empty()).map_or(Ok(opened), Err)
    }

    /// The best hardware GPU of any backend. Software drivers such as PoCL do not count, nor do accelerators.
    ///
    /// # Errors
    /// If there is none; the message says what was found and what is missing.
    pub async fn gpu() -> Result<Self> {
        REGISTRY.connect().await;
        REGISTRY.gpu().map(Self)
    }

    /// [`gpu`](Self::gpu), blocking.
    pub fn gpu_blocking() -> Result<Self> {
        wait::blocking("gpu_blocking", "await `Device::gpu`", Self::gpu())
    }

    /// Another name for [`gpu`](Self::gpu).
    pub async fn new() -> Result<Self> {
        Self::gpu().await
    }

    /// The best hardware GPU, or else the CPU.
    pub async fn auto() -> Self {
        REGISTRY.connect().await;
        Self::auto_blocking()
    }

    /// [`auto`](Self::auto), blocking. In a browser that is the CPU, until one of the async forms has been awaited.
    pub fn auto_blocking() -> Self {
        Self(REGISTRY.auto())
    }

    /// The backend that reaches it.
    pub fn backend(&self) -> BackendKind {
        self.0.id().backend
    }

    /// Its position among that backend's devices.
    pub fn id(&self) -> usize {
        self.0.id().id
    }

    /// Whether it is the CPU backend's.
    pub fn is_cpu(&self) -> bool {
        self.0.is_cpu()
    }

    /// Whether it is any other backend's, even one that runs in software.
    pub fn is_gpu(&self) -> bool {
        !self.is_cpu()
    }

    /// The device, if it [`is_gpu`](Self::is_gpu).
    pub fn as_gpu(&self) -> Option<&Self> {
        self.is_gpu().then_some(self)
    }

    /// Its name, kind, memory and limits.
    pub fn info(&self) -> DeviceInfo {
        self.0.info().clone()
    }

    /// Whether it computes with `dtype`.
    pub fn supports(&self, dtype: DType) -> bool {
        self.0.check_dtype(dtype).is_ok()
    }

    /// Waits for all the work that has been started on it. It starts none.
    ///
    /// # Errors
    /// If the device failed.
    pub fn sync(&self) -> Result<()> {
        wait::blocking("sync", "await `sync_async`", self.sync_async())
    }

    /// [`sync`](Self::sync), without blocking.
    pub async fn sync_async(&self) -> Result<()> {
        self.0.executor().synchronise().await
    }

    /// Evaluates several arrays, of any types and shapes, in one plan, so that work they share is
    /// done once. Like [`Array::eval`](crate::Array::eval), it does not wait for a GPU. For a `Vec` of arrays,
    /// use [`resolve`](Self::resolve).
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let device = Device::cpu();
    /// let e = device.from_slice(&[0.0f32, 1.0], [2])?.exp();
    /// let (doubled, large) = (&e * 2.0, e.gt(2.0)?);
    /// device.resolve_batch(&[&doubled, &large])?;
    /// assert_eq!(large.to_vec()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an array is on another device, or this one fails.
    pub fn resolve_batch(&self, arrays: &[&dyn AnyArray]) -> Result<()> {
        let tensors: SmallVec<[_; 8]> = arrays.iter().map(|array| tensor_of(*array)).collect();
        Tensor::evaluate_all(self.0, &tensors)
    }

    /// [`resolve_batch`](Self::resolve_batch) for the arrays of a [`Tree`](crate::Tree), such as a `Vec` of them.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let parts: Vec<Array<f32>> = Array::ones([8])?.exp().split(4, 0)?;
    /// parts[0].device().resolve(&parts)?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As `resolve_batch`.
    pub fn resolve(&self, arrays: &impl crate::Tree) -> Result<()> {
        Tensor::evaluate_all(self.0, &Vec::from_iter(&crate::tree::flatten(arrays).tensors))
    }

    /// Its counts of kernels and bytes, over all threads.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Runs `work`, and returns its result with the time and bytes of each kernel and copy that this thread's
    /// evaluations launched on the device meanwhile. Only what `work` evaluates is launched.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Rng::new(1).uniform::<f32>([256, 256])?;
    /// let (result, profile) = a.device().profile(|| a.exp().sum(1)?.eval());
    /// result?;
    /// println!("{profile}");
    /// # assert!(!profile.kernels.is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn profile<R>(&self, work: impl FnOnce() -> R) -> (R, Profile) {
        profile::profile(self.0, work)
    }

    /// Starts [`Stats::bytes_peak`] again from the bytes now in use.
    pub fn reset_peak(&self) {
        self.0.reset_peak();
    }

    /// Frees the buffers, FFT tables and plans that it keeps for reuse. Compiled kernels stay.
    pub fn trim(&self) {
        self.0.trim();
    }

    /// Makes an allocation that would take [`Stats::bytes_live`] past `bytes` fail with
    /// [`OutOfMemory`](crate::Error::OutOfMemory). `u64::MAX` lifts the limit.
    ///
    /// Working memory and FFT tables count while they are in use, and a factorisation's count on the CPU
    /// device. The vector that [`to_vec`](crate::Array::to_vec) returns is yours and does not, so an
    /// evaluated array can be read at the limit.
    pub fn set_memory_limit(&self, bytes: u64) {
        self.0.set_memory_limit(bytes);
    }
}

/// The CPU.
impl Default for Device {
    fn default() -> Self {
        Self::cpu()
    }
}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id().hash(state);
    }
}

/// Prints as `FUSOR_DEVICE` takes it: `opencl:1`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.id(), f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
