//! Standing between the evaluator and a device's executor.

use std::any::Any;
use std::sync::Arc;

use fusor::{Placement, Result};
use fusor_core::ir::{Factor, Target, Task};
use fusor_core::runtime::{Binding, Executor, KernelReport, Launch, Memory, Pending, Prepared};

#[cfg(target_family = "wasm")]
use super::browser::settled;
#[cfg(not(target_family = "wasm"))]
use std::convert::identity as settled;

/// The calls that a test may change. Each is given the real executor.
pub trait Hooks: Default + Send + Sync + 'static {
    fn target(&self, real: &dyn Executor) -> Target {
        real.target()
    }

    fn allocate(&self, real: &dyn Executor, bytes: usize, placement: Placement) -> Result<Memory> {
        real.allocate(bytes, placement)
    }

    fn upload(&self, real: &dyn Executor, source: &[u8], target: Binding<'_>) -> Result<()> {
        real.upload(source, target)
    }

    fn download<'a>(&self, real: &'a dyn Executor, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        real.download(source, target)
    }

    fn copy(
        &self,
        real: &dyn Executor,
        source: Binding<'_>,
        target: Binding<'_>,
        bytes: usize,
    ) -> Result<()> {
        real.copy(source, target, bytes)
    }

    fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> Result<Box<dyn Prepared>> {
        real.prepare(task)
    }
}

/// Has every device that opens from now on go through `H`.
pub fn intercept<H: Hooks>() {
    fusor_core::runtime::registry::intercept(|_, real| {
        Box::new(Intercepted { real: real.into(), hooks: H::default() })
    });
}

struct Intercepted<H> {
    real: Arc<dyn Executor>,
    hooks: H,
}

impl<H: Hooks> Executor for Intercepted<H> {
    fn target(&self) -> Target {
        self.hooks.target(&*self.real)
    }

    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Memory> {
        self.hooks.allocate(&*self.real, bytes, placement)
    }

    fn upload(&self, source: &[u8], target: Binding<'_>) -> Result<()> {
        self.hooks.upload(&*self.real, source, target)
    }

    fn download<'a>(&'a self, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        settled(self.hooks.download(&*self.real, source, target))
    }

    fn is_peer(&self, other: &dyn Executor) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| self.real.is_peer(&*other.real))
    }

    fn copy(&self, source: Binding<'_>, target: Binding<'_>, bytes: usize) -> Result<()> {
        self.hooks.copy(&*self.real, source, target, bytes)
    }

    fn prepare(&self, task: &Task) -> Result<Box<dyn Prepared>> {
        self.hooks.prepare(&self.real, task)
    }

    fn prepare_attempt(&self, task: &Factor) -> Result<Option<Box<dyn Prepared>>> {
        self.real.prepare_attempt(task)
    }

    fn submit(&self) -> Result<()> {
        self.real.submit()
    }

    fn trim(&self) {
        self.real.trim();
    }

    fn synchronise(&self) -> Pending<'_> {
        settled(self.real.synchronise())
    }

    /// In a browser, the default times by the host's clock and `synchronise`.
    #[cfg(not(target_family = "wasm"))]
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<std::time::Duration> {
        self.real.time(work)
    }
}

/// A task whose launches are offered to a function first, which gives `None` to let one through.
pub struct Diverted<F> {
    pub real: Box<dyn Prepared>,
    pub divert: F,
}

impl<F: Fn(Launch<'_>) -> Option<Result<()>> + Send + Sync> Prepared for Diverted<F> {
    fn scratch(&self) -> &[usize] {
        self.real.scratch()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise is passed on with the launch.
        (self.divert)(launch).unwrap_or_else(|| unsafe { self.real.launch(launch) })
    }

    fn describe(&self) -> Vec<KernelReport> {
        self.real.describe()
    }
}
