//! Tasks that are ready to launch.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::backend::{KernelReport, Launch, Prepared};
use fusor_core::custom::Grid;
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::kernels::{Compiled, Kernels};
use super::queue::{Guarded, Queue};
use crate::driver::{Author, Driver, LibraryCall, Slice};
use crate::{Parameters, Recipe, Slot};

/// The buffers of one launch that need no allocation.
const USUAL: usize = 16;

/// Gives `queue_work` the launch's buffers followed by its scratch, and notes their use.
fn with_buffers<D: Driver>(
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

struct Step<D: Driver> {
    name: String,
    compiled: Arc<Compiled<D>>,
    grid: Grid,
    buffers: SmallVec<[Slot; 8]>,
    parameters: Parameters,
}

/// A recipe with its kernels compiled.
pub(super) struct PreparedRecipe<D: Driver> {
    queue: Arc<Queue<D>>,
    scratch: Vec<usize>,
    steps: Vec<Step<D>>,
}

impl<D: Driver> PreparedRecipe<D> {
    /// A workgroup is `threads` if given, and else has one axis.
    pub fn new(
        kernels: &Kernels<D>,
        recipe: Recipe,
        author: Author,
        threads: Option<[u32; 3]>,
    ) -> Result<Self> {
        let mut steps = Vec::with_capacity(recipe.dispatches.len());
        let compiled = kernels.get_all(recipe.dispatches.iter().map(|dispatch| &dispatch.kernel), author)?;
        for (dispatch, compiled) in recipe.dispatches.into_iter().zip(compiled) {
            debug_assert_eq!(dispatch.buffers.len(), compiled.source.written.len(), "{}", dispatch.name);
            let grid =
                Grid { groups: dispatch.groups, threads: threads.unwrap_or([compiled.source.threads, 1, 1]) };
            let (name, buffers, parameters) = (dispatch.name, dispatch.buffers, dispatch.parameters);
            steps.push(Step { name, compiled, grid, buffers, parameters });
        }
        Ok(Self { queue: kernels.queue.clone(), scratch: recipe.scratch, steps })
    }
}

impl<D: Driver> Prepared for PreparedRecipe<D> {
    fn scratch(&self) -> &[usize] {
        &self.scratch
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        with_buffers(&self.queue, launch, |slices| {
            self.steps.iter().try_for_each(|step| {
                let slice = |slot: &Slot| match *slot {
                    Slot::Task(position) => slices[position],
                    Slot::Scratch(position) => slices[launch.buffers.len() + position],
                };
                let buffers: SmallVec<[_; USUAL]> = step.buffers.iter().map(slice).collect();
                let block = step.parameters.block(launch.scalars);
                // SAFETY: the recipe gave this kernel these arguments, and the caller vouches for the bindings.
                self.queue.launch(|driver| unsafe {
                    driver.dispatch(&step.compiled.kernel, &buffers, block, step.grid)
                })
            })
        })
    }

    fn describe(&self) -> Vec<KernelReport> {
        let report = |step: &Step<D>| KernelReport {
            name: format!(
                "{}, {} groups of {}",
                step.name,
                extents(step.grid.groups),
                extents(step.grid.threads)
            ),
            source: Some(step.compiled.source.text.clone()),
        };
        self.steps.iter().map(report).collect()
    }
}

fn extents(extents: [u32; 3]) -> String {
    match extents {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}×{y}"),
        [x, y, z] => format!("{x}×{y}×{z}"),
    }
}

/// A call to a vendor library.
pub(super) struct PreparedCall<D: Driver> {
    queue: Arc<Queue<D>>,
    call: Guarded<Box<dyn LibraryCall<D>>>,
}

impl<D: Driver> PreparedCall<D> {
    pub fn new(queue: Arc<Queue<D>>, call: Box<dyn LibraryCall<D>>) -> Self {
        Self { queue, call: Guarded::new(call) }
    }
}

impl<D: Driver> Prepared for PreparedCall<D> {
    fn scratch(&self) -> &[usize] {
        self.call.scratch()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        with_buffers(&self.queue, launch, |slices| {
            // SAFETY: the caller vouches for the bindings.
            self.queue.launch(|driver| unsafe { self.call.launch(driver, slices) })
        })
    }

    fn describe(&self) -> Vec<KernelReport> {
        vec![KernelReport { name: self.call.name(), source: None }]
    }
}
