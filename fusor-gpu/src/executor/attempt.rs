//! Runs a factorisation's kernels, with a library's routine in their middle if there is one.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::Factor;
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::kernels::Kernels;
use super::prepared::{PreparedLaunches, with_buffers};
use super::queue::{LeakOnExit, Queue, WindowShare};
use crate::algorithms::factor::{self, Attempt, Routine};
use crate::driver::{Author, Driver, LibraryCall};
use crate::{GpuWork, LaunchList};

struct WithRoutine<D: Driver> {
    queue: Arc<Queue<D>>,
    around: [PreparedLaunches<D>; 2],
    call: LeakOnExit<Box<dyn LibraryCall<D>>>,
    share: WindowShare,
    scratch: Vec<usize>,
}

/// See [`Executor::prepare_attempt`](fusor_core::runtime::Executor::prepare_attempt).
pub(super) fn prepare<D: Driver>(kernels: &Kernels<D>, task: &Factor) -> Result<Option<Box<dyn Prepared>>> {
    let (queue, mut found) = (&kernels.queue, None);
    let mut has_library = |routine: &Routine| {
        let [m, n, sides] = routine.extents;
        let work = GpuWork(8) * m * (n + sides) * m.min(n);
        // A library's call cannot be cut.
        let call = (work <= queue.budget).then(|| queue.call_loading(|driver| Ok(driver.routine(routine))));
        found = call.and_then(|own| own.ok()?).map(|call| (LeakOnExit::new(call), queue.share(work)));
        found.is_some()
    };
    let Some(Attempt { mut launches, routine }) =
        factor::attempt(task, queue.driver.capabilities(), &mut has_library)?
    else {
        return Ok(None);
    };
    let compile = |launches: LaunchList| PreparedLaunches::new(kernels, launches, Author::Fusor, None);
    let (Some((place, _)), Some((call, share))) = (routine, found) else {
        return Ok(Some(Box::new(compile(launches)?)));
    };
    let later = LaunchList { scratch: Vec::new(), dispatches: launches.dispatches.split_off(place) };
    let scratch = [&launches.scratch, call.scratch()].concat();
    Ok(Some(Box::new(WithRoutine {
        queue: queue.clone(),
        around: [compile(launches)?, compile(later)?],
        call,
        share,
        scratch,
    })))
}

impl<D: Driver> Prepared for WithRoutine<D> {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the bindings, and the routine keeps to the scratch that it was described by.
        unsafe {
            self.around[0].launch(launch)?;
            with_buffers(&self.queue, Launch { buffers: &[], ..launch }, |slices| {
                self.queue.command(self.share, |driver| self.call.launch(driver, slices))
            })?;
            self.queue.count_launch();
            self.around[1].launch(launch)
        }
    }

    fn describe(&self) -> Vec<KernelReport> {
        [
            self.around[0].describe(),
            vec![KernelReport { name: self.call.name(), source: None }],
            self.around[1].describe(),
        ]
        .concat()
    }
}
