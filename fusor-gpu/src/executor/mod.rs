//! The one executor: it runs launch lists and library calls on any [`Driver`].

mod allocation;
mod attempt;
mod budget;
mod custom;
mod disk;
mod exchange;
mod fit;
mod kernels;
mod library;
mod prepared;
mod queue;
mod ranges;
mod transfer;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use fusor_core::Result;
use fusor_core::ir::info::DeviceInfo;
use fusor_core::ir::{BINDING_ALIGNMENT, Factor, Placement, Target, Task};
use fusor_core::runtime::{Binding, Counters, Executor, Memory, Pending, Prepared};
use parking_lot::Mutex;

use self::allocation::{Allocation, Heap};
pub use self::budget::is_speed_given;
pub use self::fit::too_many_threads;
use self::kernels::Kernels;
use self::library::PreparedCalls;
use self::prepared::PreparedLaunches;
use self::queue::Queue;
use self::transfer::Transfers;
use crate::GpuWork;
use crate::driver::{Author, Driver};

/// A device, as the planner uses it.
pub struct GpuExecutor<D: Driver> {
    queue: Arc<Queue<D>>,
    heap: Arc<Heap<D>>,
    transfers: Transfers<D>,
    kernels: Kernels<D>,
    info: DeviceInfo,
    timer: Mutex<()>,
}

impl<D: Driver> GpuExecutor<D> {
    /// Opens the device of `info` with `open`.
    pub fn open(
        info: &DeviceInfo,
        counters: Arc<Counters>,
        open: impl FnOnce() -> Result<D>,
    ) -> Result<Box<dyn Executor>> {
        let queue = Queue::open(info, counters, open)?;
        Ok(Box::new(Self {
            heap: Heap::new(queue.clone(), info.memory),
            transfers: Transfers::new(queue.clone()),
            kernels: Kernels::new(queue.clone()),
            info: info.clone(),
            timer: Mutex::new(()),
            queue,
        }))
    }
}

impl<D: Driver> Executor for GpuExecutor<D> {
    fn target(&self) -> Target {
        self.queue.driver.capabilities().planner_target()
    }

    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Memory> {
        Ok(Memory::Device(Box::new(self.heap.allocate(bytes, placement)?)))
    }

    fn upload(&self, source: &[u8], target: Binding<'_>) -> Result<()> {
        self.transfers.upload(source, Allocation::of(target, &self.queue)?, target.offset)
    }

    fn download<'a>(&'a self, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        Box::pin(async move {
            self.transfers.download(Allocation::of(source, &self.queue)?, source.offset, target).await
        })
    }

    fn is_peer(&self, other: &dyn Executor) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| {
            self.queue.call(|driver| Ok(driver.is_peer(&other.queue.driver))) == Ok(true)
        })
    }

    fn copy(&self, source: Binding<'_>, target: Binding<'_>, bytes: usize) -> Result<()> {
        let queue = &*self.queue;
        let (from, to) = (Allocation::of(source, queue)?, Allocation::of(target, queue)?);
        let work = |bytes: usize| GpuWork::bytes(2) * bytes;
        let longest = queue.budget.fits(work(BINDING_ALIGNMENT)).max(1).saturating_mul(BINDING_ALIGNMENT);
        let result = (0..bytes).step_by(longest).try_for_each(|start| {
            let (from, to) = (from.at(source.offset + start), to.at(target.offset + start));
            let bytes = longest.min(bytes - start);
            queue.command(queue.share(work(bytes)), |driver| driver.copy(from, to, bytes))
        });
        from.note_use(queue);
        to.note_use(queue);
        result
    }

    fn prepare(&self, task: &Task) -> Result<Box<dyn Prepared>> {
        if let Task::Kernel(call, _) = task {
            let launches =
                custom::launch_list(&call.kernel, call.grid, self.queue.driver.capabilities(), &self.info)?;
            let prepared =
                PreparedLaunches::new(&self.kernels, launches, Author::User, Some(call.grid.threads))?;
            return Ok(Box::new(prepared.without_empty_grids()));
        }
        if let Some(calls) = PreparedCalls::new(&self.queue, task)? {
            return Ok(Box::new(calls));
        }
        let compile = |launches| PreparedLaunches::new(&self.kernels, launches, Author::Fusor, None);
        Ok(Box::new(fit::prepare(task, self.queue.driver.capabilities(), compile)?))
    }

    fn prepare_attempt(&self, task: &Factor) -> Result<Option<Box<dyn Prepared>>> {
        // Its verdict could not be read. A browser also refuses the barriers of some, and would lose the device.
        if !fusor_core::runtime::wait::CAN_BLOCK {
            return Ok(None);
        }
        match attempt::prepare(&self.kernels, task) {
            // The CPU needs no such number of threads or workgroups.
            Err(fusor_core::Error::TooLarge { .. }) => Ok(None),
            other => other,
        }
    }

    fn expect_repeat(&self, launches: usize) -> Result<()> {
        self.queue.keep_together(launches)?;
        self.queue.call(|driver| {
            driver.expect_repeat();
            Ok(())
        })
    }

    fn submit(&self) -> Result<()> {
        self.queue.call(D::flush)
    }

    fn trim(&self) {
        self.transfers.trim();
    }

    fn synchronise(&self) -> Pending<'_> {
        Box::pin(async { self.queue.passed(Arc::new(self.queue.mark()?)).await })
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let _timer = self.timer.lock();
        self.queue.wait(&self.queue.mark()?)?;
        self.queue.call(|driver| driver.time(work))
    }
}
