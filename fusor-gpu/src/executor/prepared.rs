//! A launch list with its kernels compiled, and the code that queues them.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::Grid;
use fusor_core::runtime::{KernelReport, Launch, Prepared};
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::kernels::{Compiled, Kernels};
use super::queue::{Queue, WindowShare};
use super::ranges::Ranges;
use crate::driver::{Author, Driver, Slice};
use crate::launch_list::FIRST_GROUP;
use crate::{BufferSlot, LaunchList, ParameterBlock, Parameters};

/// The buffers of one launch that need no allocation.
const USUAL: usize = 16;

/// Gives `queue_work` the launch's buffers followed by its scratch, and notes their use.
pub(super) fn with_buffers<D: Driver>(
    queue: &Queue<D>,
    launch: Launch<'_>,
    queue_work: impl FnOnce(&[Slice<'_, D>]) -> Result<()>,
) -> Result<()> {
    let mut allocations = SmallVec::<[_; USUAL]>::new();
    let mut slices = SmallVec::<[_; USUAL]>::new();
    for &binding in launch.buffers.iter().chain(launch.scratch) {
        let allocation = Allocation::of(binding, queue)?;
        allocations.push(allocation);
        slices.push(allocation.at(binding.offset));
    }
    let result = queue_work(&slices);
    allocations.iter().for_each(|allocation| allocation.note_use(queue));
    result
}

struct PreparedDispatch<D: Driver> {
    name: String,
    compiled: Arc<Compiled<D>>,
    grid: Grid,
    buffers: SmallVec<[BufferSlot; 8]>,
    parameters: Parameters,
    share: WindowShare,
    /// Its launches, if it is too long for one.
    ranges: Option<Ranges>,
}

/// A launch list with its kernels compiled.
pub(super) struct PreparedLaunches<D: Driver> {
    queue: Arc<Queue<D>>,
    scratch: Vec<usize>,
    dispatches: Vec<PreparedDispatch<D>>,
}

impl<D: Driver> PreparedLaunches<D> {
    /// A workgroup is `threads` if given, and else has one axis.
    pub fn new(
        kernels: &Kernels<D>,
        launches: LaunchList,
        author: Author,
        threads: Option<[u32; 3]>,
    ) -> Result<Self> {
        let queue = &kernels.queue;
        let mut dispatches = Vec::with_capacity(launches.dispatches.len());
        let compiled =
            kernels.get_all(launches.dispatches.iter().map(|dispatch| &dispatch.kernel), author)?;
        for (dispatch, compiled) in launches.dispatches.into_iter().zip(compiled) {
            debug_assert_eq!(dispatch.buffers.len(), compiled.source.written.len(), "{}", dispatch.name);
            let grid =
                Grid { groups: dispatch.groups, threads: threads.unwrap_or([compiled.source.threads, 1, 1]) };
            let share = queue.share(dispatch.work);
            let ranges = Ranges::of(&dispatch, queue.budget, queue.driver.capabilities());
            let (name, buffers, parameters) = (dispatch.name, dispatch.buffers, dispatch.parameters);
            dispatches.push(PreparedDispatch { name, compiled, grid, buffers, parameters, share, ranges });
        }
        Ok(Self { queue: queue.clone(), scratch: launches.scratch, dispatches })
    }

    /// A user's kernel with no workgroup is compiled, so that its faults show, and then left out.
    pub fn without_empty_grids(mut self) -> Self {
        self.dispatches.retain(|dispatch| !dispatch.grid.groups.contains(&0));
        self
    }
}

impl<D: Driver> Prepared for PreparedLaunches<D> {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        with_buffers(&self.queue, launch, |slices| {
            self.dispatches.iter().try_for_each(|dispatch| {
                let slice = |slot: &BufferSlot| match *slot {
                    BufferSlot::Task(position) => slices[position],
                    BufferSlot::Scratch(position) => slices[launch.buffers.len() + position],
                };
                let buffers: SmallVec<[_; USUAL]> = dispatch.buffers.iter().map(slice).collect();
                let block = dispatch.parameters.block(launch.scalars);
                let enqueue = |block: ParameterBlock, grid: Grid, share: WindowShare| {
                    // SAFETY: the list gave this kernel these arguments, and the caller vouches for the
                    // bindings.
                    self.queue.command(share, |driver| unsafe {
                        driver.dispatch(&dispatch.compiled.kernel, &buffers, block, grid)
                    })
                };
                match &dispatch.ranges {
                    None => enqueue(block, dispatch.grid, dispatch.share)?,
                    Some(ranges) => ranges.iter().try_for_each(|range| {
                        let mut block = block.clone();
                        block[FIRST_GROUP] = range.first;
                        enqueue(
                            block,
                            Grid { groups: range.groups, ..dispatch.grid },
                            self.queue.share(range.work),
                        )
                    })?,
                }
                self.queue.count_launch();
                Ok(())
            })
        })
    }

    fn describe(&self) -> Vec<KernelReport> {
        let launches = |ranges: &Ranges| format!(", in {} launches", ranges.iter().count());
        let report = |dispatch: &PreparedDispatch<D>| KernelReport {
            name: format!(
                "{}, {} groups of {}{}",
                dispatch.name,
                extents(dispatch.grid.groups),
                extents(dispatch.grid.threads),
                dispatch.ranges.as_ref().map(launches).unwrap_or_default()
            ),
            source: Some(dispatch.compiled.source.text.clone()),
        };
        self.dispatches.iter().map(report).collect()
    }
}

fn extents(extents: [u32; 3]) -> String {
    match extents {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}×{y}"),
        [x, y, z] => format!("{x}×{y}×{z}"),
    }
}
