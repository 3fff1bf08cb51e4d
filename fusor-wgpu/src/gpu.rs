//! Wraps a wgpu device so that every failure is a `Result`. wgpu itself reports them through error scopes,
//! callbacks and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fusor_core::ir::info::DeviceId;
use fusor_core::runtime::wait::CAN_BLOCK;
use fusor_core::{Error, Result, error};
use once_cell::sync::OnceCell;
use wgpu::ErrorFilter;

use crate::platform;

pub(crate) struct Gpu {
    pub id: DeviceId,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Whether the user opened it, and so has its callbacks and submits work too.
    pub is_users: bool,
    /// Set by any failure outside a scope: work that was already promised has not run.
    lost: Arc<OnceCell<String>>,
}

impl Gpu {
    /// A device that fusor has opened, and whose callbacks it takes.
    pub fn own(id: DeviceId, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let gpu = Self { is_users: false, ..Self::users(id, device, queue) };
        let (on_loss, on_error) = (gpu.loser(), gpu.loser());
        gpu.device.set_device_lost_callback(move |_, reason| on_loss(reason));
        gpu.device.on_uncaptured_error(Arc::new(move |cause: wgpu::Error| on_error(cause.to_string())));
        gpu
    }

    pub fn users(id: DeviceId, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self { id, device, queue, is_users: true, lost: Arc::default() }
    }

    /// `DeviceLost`, if it is.
    pub fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(error::device_lost(self.id, reason)))
    }

    /// Has every call fail from now on.
    pub fn lose(&self, reason: impl std::fmt::Display) {
        self.lost.get_or_init(|| reason.to_string());
    }

    /// [`lose`](Self::lose), for a callback.
    pub fn loser(&self) -> impl Fn(String) + Send + Sync + use<> {
        let lost = self.lost.clone();
        move |reason| drop(lost.set(reason))
    }

    /// Makes calls whose failure loses the device.
    pub fn call_or_lose<R>(&self, calls: impl FnOnce() -> R) -> Result<R> {
        self.check()?;
        // A browser may call the error callback only after a read has ended.
        let result = match self.is_users || !CAN_BLOCK {
            true => catching(|| self.scoped(calls))
                .and_then(|(result, cause)| cause.map_or(result, |cause| Err(cause.to_string()))),
            false => catching(calls),
        };
        let result = result.map_err(|cause| error::device_lost(self.id, self.lost.get_or_init(|| cause)));
        self.check().and(result)
    }

    /// The result of `calls` or their panic, and the error that they caused, which no callback is told of.
    fn scoped<R>(&self, calls: impl FnOnce() -> R) -> (Result<R, String>, Option<wgpu::Error>) {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let [validation, internal, memory] = filters.map(|filter| self.device.push_error_scope(filter));
        let result = catching(calls);
        let [memory, internal, validation] = [memory, internal, validation].map(wgpu::ErrorScopeGuard::pop);
        (result, platform::error_now(self, async { memory.await.or(internal.await).or(validation.await) }))
    }

    /// Makes calls whose failure harms nothing, and which `failed` turns into an error. A browser tells of it too late for
    /// that, and the device is lost.
    pub fn attempt<R>(
        &self,
        calls: impl FnOnce() -> R,
        failed: impl FnOnce(wgpu::Error) -> Error,
    ) -> Result<R> {
        let (result, cause) = self.call_or_lose(|| self.scoped(calls))?;
        match cause {
            Some(cause) => Err(failed(cause)),
            None => result.map_err(|cause| error::driver(self.id, cause)),
        }
    }

    /// A buffer, or `OutOfMemory`.
    pub fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor =
            wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation };
        let failed = |cause| match cause {
            wgpu::Error::OutOfMemory { .. } => error::out_of_memory(self.id, bytes),
            _ => error::driver(self.id, cause),
        };
        self.attempt(|| self.device.create_buffer(&descriptor), failed)
    }

    /// Whether `submission` is done; without `block` it does not wait. Runs the callbacks that are due.
    pub fn poll(&self, submission: Option<wgpu::SubmissionIndex>, block: bool) -> Result<bool> {
        let timeout = (!block).then_some(std::time::Duration::ZERO);
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout };
        match self.call_or_lose(|| self.device.poll(wait))? {
            Ok(_) => Ok(true),
            Err(wgpu::PollError::Timeout) if !block => Ok(false),
            Err(cause) => Err(error::device_lost(self.id, cause)),
        }
    }
}

/// The result of `calls`, or the message of their panic.
pub(crate) fn catching<R>(calls: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(calls)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"wgpu panicked").to_string(),
    })
}
