//! Running a compiled plan on some buffers.
//!
//! A step allocates before it launches, and hands over its results afterwards. So if memory runs out
//! in the third step, the first two stay done and every array still has its value.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use smallvec::SmallVec;
use tracing::{debug_span, field::Empty};
use web_time::Instant;

use super::compile::{Compiled, CompiledTask};
use super::loops::CompiledLoop;
use super::{Binding, Buffer, Device, Executable, Launch, copy, profile, wall_time};
use crate::ir::{Factor, Placement, Site};
use crate::plan::{Action, Origin, Place, ScalarArgument};
use crate::{Result, error};

/// The bytes of a buffer that one slot of a plan stands for. They start at an aligned offset.
pub(crate) struct Span {
    pub buffer: Arc<Buffer>,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// Whether `device` must upload it to read it.
    pub fn is_out_of_reach(&self, device: Device) -> bool {
        !device.is_cpu() && self.buffer.placement() == Placement::Host
    }
}

/// What differs from one run of a plan to the next, besides its buffers.
pub(crate) struct Arguments<'a> {
    pub literals: &'a [u8],
    pub parameters: &'a [isize],
    /// The line that recorded each value, if a profile is open.
    pub sites: &'a [Option<Site>],
}

/// A buffer, and the byte where a slot starts in it.
pub(super) type Filled = (Arc<Buffer>, usize);

/// One run of a plan.
struct Run<'a> {
    device: Device,
    /// Each is filled while it is in use.
    slots: SmallVec<[Option<Filled>; 8]>,
    arguments: Arguments<'a>,
}

impl Executable {
    /// Tells the device of these many `runs` to come, if their launches have run before and are worth replaying.
    #[inline]
    pub fn announce(&self, device: Device, runs: usize) -> Result<()> {
        match self.launches * runs {
            launches @ 2.. if self.has_run.load(Ordering::Relaxed) => {
                device.executor().expect_repeat(launches)
            }
            _ => Ok(()),
        }
    }

    /// `commit` is given the buffer and byte offset of each of the plan's commits in turn.
    #[inline]
    pub fn run(
        &self,
        device: Device,
        inputs: impl Iterator<Item = Span>,
        arguments: Arguments<'_>,
        mut commit: impl FnMut(&Arc<Buffer>, usize),
    ) -> Result<()> {
        let mut run = Run { device, slots: SmallVec::new(), arguments };
        for span in inputs {
            let filled = match span.is_out_of_reach(device) {
                true => {
                    let target = Buffer::new(device, span.end - span.start)?;
                    run.observe("upload", None, target.size(), || {
                        copy::fill(&target, &span.buffer, span.start)
                    })?;
                    (Arc::new(target), 0)
                }
                false => (span.buffer, span.start),
            };
            run.slots.push(Some(filled));
        }
        (run.slots.len()..self.plan.slots).for_each(|_| run.slots.push(None));

        for step in &self.plan.steps {
            for output in &step.outputs {
                let buffer = match output.origin {
                    Origin::Fresh => Arc::new(Buffer::new(device, output.bytes)?),
                    Origin::Reused(slot) => run.at(Place { slot, offset: 0 }).0.clone(),
                };
                run.slots[output.slot] = Some((buffer, 0));
            }
            let mut scratch = Scratch::new();
            let tasks = step.actions.iter().filter_map(|action| match &action.work {
                Compiled::Task(task) if task.on_host.is_none() => Some(task),
                _ => None,
            });
            add_scratch(&mut scratch, device, tasks)?;
            for action in &step.actions {
                for &(source, slot) in &action.copies {
                    let ((source, offset), (target, _)) = (run.at(source), run.at(Place { slot, offset: 0 }));
                    run.observe("copy", run.site(action), target.size(), || {
                        copy::fill(target, source, offset)
                    })?;
                }
                let buffers = action.buffers.iter().map(|&place| run.at(place));
                match &action.work {
                    Compiled::Task(task) => match &task.on_host {
                        None => run.launch(device, action, task, buffers, &scratch),
                        Some(factor) => run.launch_on_host(action, task, factor),
                    }
                    .map_err(|cause| error::named(task.call, cause))?,
                    Compiled::Loop(compiled) => run.repeat(action, compiled)?,
                }
            }
            for (buffer, offset) in step.commits.iter().map(|&(_, place)| run.at(place)) {
                commit(buffer, offset);
            }
            step.released.iter().for_each(|&slot| run.slots[slot] = None);
        }
        self.has_run.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Run<'_> {
    fn at(&self, Place { slot, offset }: Place) -> (&Arc<Buffer>, usize) {
        let (buffer, start) = self.slots[slot].as_ref().expect("a plan uses a slot only while it is filled");
        (buffer, start + offset)
    }

    /// Runs `work`, which makes one copy. An open profile gets a row of this `name`.
    fn observe(
        &self,
        name: &str,
        site: Option<Site>,
        bytes: usize,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if !profile::is_open(self.device) {
            return work();
        }
        let time = wall_time(self.device.executor(), &mut work);
        time.map(|time| profile::record(self.device, name, site, time, time, bytes))
    }

    fn site(&self, action: &Action<Compiled>) -> Option<Site> {
        action.site.or_else(|| *self.arguments.sites.get(action.result?)?)
    }

    /// A loop finds buffers for its own states, which then take the places of those that the step allocated.
    fn repeat(&mut self, action: &Action<Compiled>, compiled: &CompiledLoop) -> Result<()> {
        let (operands, results) = action.buffers.split_at(action.buffers.len() - compiled.task.results.len());
        let operands = operands.iter().map(|&place| self.at(place));
        let operands = Vec::from_iter(operands.map(|(buffer, start)| (buffer.clone(), start)));
        let allocated = results.iter().filter_map(|place| self.slots[place.slot].take());
        let tables = Vec::from_iter(allocated.skip(compiled.task.repeated.states).map(|(buffer, _)| buffer));
        let scalars =
            action.scalars.iter().map(|scalar| &self.arguments.literals[scalar.at..][..scalar.size]);
        let buffers = Vec::from_iter(compiled.run(self.device, &operands, scalars, tables.into_iter())?);
        results.iter().zip(buffers).for_each(|(place, buffer)| self.slots[place.slot] = Some((buffer, 0)));
        Ok(())
    }

    /// Has `runner` launch an action, in a `kernel` span.
    fn launch<'a>(
        &self,
        runner: Device,
        action: &Action<Compiled>,
        work: &CompiledTask,
        buffers: impl Iterator<Item = (&'a Arc<Buffer>, usize)>,
        scratch: &[Buffer],
    ) -> Result<()> {
        let (device, bytes) = (self.device, action.bytes);
        // Pushing, unlike collecting, builds these where they stay, which shows in a launch of a microsecond.
        let mut bindings: SmallVec<[Binding; 10]> = SmallVec::new();
        buffers.for_each(|(buffer, offset)| bindings.push(buffer.binding(offset)));
        scratch[..work.prepared.scratch().len()].iter().for_each(|buffer| bindings.push(buffer.binding(0)));
        let (buffers, scratch) = bindings.split_at(action.buffers.len());
        let mut scalars: SmallVec<[u64; 16]> = SmallVec::new();
        action.scalars.iter().for_each(|&scalar| scalars.push(bits(scalar, self.arguments.literals)));
        action.drifts.iter().for_each(|drift| scalars.push(drift.at(self.arguments.parameters) as u64));

        // SAFETY: the plan's addresses come from the layouts of the values in these buffers. What it writes
        // is fresh, or is an input that the request said nothing else can reach. A user's kernel is only
        // recorded by a caller who vouches for it.
        let queue = || unsafe { work.prepared.launch(Launch { buffers, scratch, scalars: &scalars }) };
        let span = debug_span!("kernel", ?device, name = work.name(), bytes, nanoseconds = Empty).entered();
        if !profile::is_open(device) {
            return queue();
        }
        // Queuing is the host's work, unless the host is what runs the kernel.
        let (start, mut queuing) = (Instant::now(), Duration::ZERO);
        let time = runner.executor().time(&mut || {
            let start = Instant::now();
            queue().inspect(|()| queuing = if runner.is_cpu() { Duration::ZERO } else { start.elapsed() })
        })?;
        let waited = start.elapsed().saturating_sub(queuing);
        span.record("nanoseconds", time.as_nanos() as u64);
        profile::record(device, work.name(), self.site(action), time, waited, bytes);
        Ok(())
    }

    /// Runs a GPU's [attempt](super::Executor::prepare_attempt), if there is room for it, and says whether its results stand.
    fn succeeds(&self, action: &Action<Compiled>, attempt: &CompiledTask) -> Result<bool> {
        let (mut scratch, mut status) = (Scratch::new(), [0; 8]);
        match add_scratch(&mut scratch, self.device, std::iter::once(attempt)) {
            Err(crate::Error::OutOfMemory { .. }) => return Ok(false),
            other => other?,
        }
        self.launch(
            self.device,
            action,
            attempt,
            action.buffers.iter().map(|&place| self.at(place)),
            &scratch,
        )?;
        super::wait::midway(copy::download(&scratch[0], 0, &mut status)).map(|()| status == [0; 8])
    }

    /// Unless the GPU's attempt succeeds: downloads the operands, has the CPU do the work, and uploads its results.
    fn launch_on_host(&self, action: &Action<Compiled>, task: &CompiledTask, factor: &Factor) -> Result<()> {
        if task.attempt.as_ref().map(|own| self.succeeds(action, own)).transpose()? == Some(true) {
            return Ok(());
        }
        let (host, Factor { operands, results, .. }) = (self.device.host(), factor);
        let (places, mut on_host) = (action.buffers.iter().map(|&place| self.at(place)), Vec::new());
        for ((source, offset), ty) in places.clone().zip(operands.iter().chain(results)) {
            let mut buffer = Buffer::new(host, ty.bytes())?;
            if on_host.len() < operands.len() && ty.bytes() > 0 {
                let bytes = buffer.host_bytes_mut().expect("the CPU's buffers are host memory");
                self.observe("download", self.site(action), ty.bytes(), || {
                    super::wait::midway(copy::download(source, offset, bytes))
                })?;
            }
            on_host.push(Arc::new(buffer));
        }
        self.device.state().counters.kernels_launched.fetch_add(1, Ordering::Relaxed);
        let mut scratch = Scratch::new();
        add_scratch(&mut scratch, host, std::iter::once(task))?;
        self.launch(host, action, task, on_host.iter().map(|buffer| (buffer, 0)), &scratch)?;
        for ((target, _), result) in
            places.zip(&on_host).skip(operands.len()).filter(|pair| pair.1.size() > 0)
        {
            self.observe("upload", self.site(action), result.size(), || copy::fill(target, result, 0))?;
        }
        Ok(())
    }
}

type Scratch = SmallVec<[Buffer; 2]>;

/// Allocates temporary buffers that serve each of `tasks` in turn.
#[inline]
fn add_scratch<'a>(
    scratch: &mut Scratch,
    device: Device,
    tasks: impl Iterator<Item = &'a CompiledTask> + Clone,
) -> Result<()> {
    while let Some(&bytes) = tasks.clone().filter_map(|task| task.prepared.scratch().get(scratch.len())).max()
    {
        scratch.push(Buffer::new(device, bytes)?);
    }
    Ok(())
}

/// A scalar's bits, zero-extended.
#[inline]
fn bits(ScalarArgument { at, size }: ScalarArgument, literals: &[u8]) -> u64 {
    let bytes = &literals[at..][..size];
    match size {
        1 => bytes[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(bytes).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}
