//! From a function to kernels that are ready to launch, once for each key.
//!
//! The first `x.softmax(-1)` on a GPU is planned and compiled, which takes tens of milliseconds. The
//! second of that shape finds the same [`Executable`] by its key.

use std::fmt;
use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tracing::field::Empty;

use super::loops::CompiledLoop;
use super::{COMPILER_STACK, Cache, Device, Prepared};
use crate::ir::{Factor, Target, Task};
use crate::plan::{Action, Parameters, Plan, Starts, Step};
use crate::{Result, error};

const CACHED_PLANS: usize = 256;
const CACHED_PLAN_BYTES: usize = 32 << 20;
/// What a plan is taken to hold for each byte of its key, which grows with its function.
const PLAN_BYTES_PER_KEY_BYTE: usize = 8;
/// A key has this many plans for exact starts, which make the best kernels, before one for starts that drift.
const EXACT_PLANS: usize = 2;
/// Drivers' compilers slow each other down beyond a few at once.
const COMPILING_THREADS: usize = 8;

/// A blocked factorisation has hundreds.
const NAMED_KERNELS: usize = 16;

/// Collects what it is given to hash, which makes an exact key of anything that is `Hash`.
#[derive(Default)]
pub(crate) struct PlanKey(pub Vec<u64>);

impl Hasher for PlanKey {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0.push(u64::from_ne_bytes(word));
        }
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        unreachable!("the key is the words themselves")
    }
}

pub(super) type PlanCache = Mutex<Cache<Box<[u64]>, Arc<Executable>>>;

pub(super) fn plan_cache() -> PlanCache {
    Mutex::new(Cache::within(CACHED_PLANS, CACHED_PLAN_BYTES))
}

/// A plan whose tasks one device has prepared.
pub(crate) struct Executable {
    pub plan: Plan<Compiled>,
    /// The device's count of refusals from before it was made.
    refusals: u64,
    starts: Starts,
    /// How many tasks it launches, apart from those of its loops.
    pub(super) launches: usize,
    /// Whether the device has taken each of those once.
    pub(super) has_run: AtomicBool,
    /// The last plan of its key for other exact starts.
    earlier: Option<Arc<Executable>>,
}

impl Executable {
    /// It and the earlier plans of its key.
    fn and_earlier(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |later| later.earlier.as_ref())
    }

    /// The starts of the next plan of its key, and the plan that stays beside that.
    fn successor(self: &Arc<Self>, starts: &[isize]) -> (Starts, Option<Arc<Self>>) {
        match (self.starts.is_exact(), &self.earlier) {
            (false, earlier) => (self.starts.widened(starts), earlier.clone()),
            (true, Some(first)) if self.and_earlier().count() >= EXACT_PLANS => {
                (first.starts.widened(&self.starts.first).widened(starts), Some(self.clone()))
            }
            (true, _) => (Starts::exactly(starts), Some(self.clone())),
        }
    }
}

/// What one launch of a plan does.
pub(crate) enum Compiled {
    Task(CompiledTask),
    Loop(Box<CompiledLoop>),
}

impl Compiled {
    fn new(device: Device, task: &Task) -> Result<Self> {
        match task {
            Task::Loop(task) => CompiledLoop::new(device, task).map(|compiled| Self::Loop(compiled.into())),
            _ => CompiledTask::new(device, task).map(Self::Task),
        }
    }
}

pub(crate) struct CompiledTask {
    pub(super) prepared: Box<dyn Prepared>,
    /// For a task that a GPU leaves to the CPU, which says what must travel.
    pub(super) on_host: Option<Factor>,
    /// What that GPU tries first.
    pub(super) attempt: Option<Box<CompiledTask>>,
    /// The call that its errors name, if it ran at none.
    pub(super) call: &'static str,
    summary: String,
    /// Describing a kernel prints its source, so this waits until someone asks.
    name: OnceLock<String>,
}

impl CompiledTask {
    fn new(device: Device, task: &Task) -> Result<Self> {
        let (summary, name) = (task.to_string(), OnceLock::new());
        let (mut runner, mut on_host) = (device, None);
        match task {
            Task::Factor(factor) if !device.is_cpu() => {
                (runner, on_host) = (device.host(), Some(factor.clone()))
            }
            Task::Kernel(..) => _ = name.set(summary.clone()),
            _ => {}
        }
        let prepared =
            tracing::debug_span!("prepare", task = summary).in_scope(|| runner.executor().prepare(task))?;
        let call = if let Task::Factor(factor) = task { factor.call } else { error::UNNAMED };
        let attempt =
            on_host.as_ref().map(|factor| device.executor().prepare_attempt(factor)).transpose()?.flatten();
        let attempt = attempt.map(|prepared| {
            Box::new(Self {
                prepared,
                on_host: None,
                attempt: None,
                call,
                summary: summary.clone(),
                name: OnceLock::new(),
            })
        });
        Ok(Self { prepared, on_host, attempt, call, summary, name })
    }

    /// What it computes, with the names of its kernels.
    pub(super) fn name(&self) -> &str {
        self.name.get_or_init(|| {
            let mut kernels = Vec::from_iter(self.prepared.describe().into_iter().map(|kernel| kernel.name));
            if kernels.len() > NAMED_KERNELS {
                kernels[NAMED_KERNELS] = format!("{} more", kernels.len() - NAMED_KERNELS);
                kernels.truncate(NAMED_KERNELS + 1);
            }
            format!("{}: {}", self.summary, kernels.join(" + "))
        })
    }
}

impl Device {
    /// The executable of `key` for these `starts`, and its `parameters` for them. Only if there is none is
    /// `plan` called, for what the key stands for.
    pub(crate) fn executable(
        self,
        key: &[u64],
        starts: &[isize],
        parameters: &mut Parameters,
        plan: &dyn Fn(&Starts, &Target) -> Result<Plan>,
    ) -> Result<Arc<Executable>> {
        let state = self.state();
        let known = state.plans.lock().get(key);
        let (served, earlier) = match known {
            None => (Starts::exactly(starts), None),
            Some(last) => {
                if let Some(exact) =
                    last.and_earlier().skip(1).find(|earlier| earlier.starts.fit(starts, parameters))
                {
                    return Ok(exact.clone());
                }
                if last.starts.fit(starts, parameters) {
                    return Ok(last);
                }
                last.successor(starts)
            }
        };
        served.fit(starts, parameters);
        let _span = tracing::debug_span!("plan", nodes = Empty).entered();
        state.counters.plans_made.fetch_add(1, Ordering::Relaxed);
        let refusals = state.counters.refusals.load(Ordering::SeqCst);
        let plan = compile(self, plan(&served, &self.target())?)?;
        let actions = plan.steps.iter().flat_map(|step| &step.actions);
        let (launches, has_run) =
            (actions.filter(|action| matches!(action.work, Compiled::Task(_))).count(), false.into());
        let executable = Arc::new(Executable { plan, refusals, starts: served, launches, has_run, earlier });
        let bytes = size_of_val(key) * PLAN_BYTES_PER_KEY_BYTE * executable.and_earlier().count();
        state.plans.lock().insert_sized(key.into(), executable.clone(), bytes);
        Ok(executable)
    }

    pub(super) fn target(self) -> Target {
        Target { max_buffer_bytes: self.info().max_buffer_size, ..self.executor().target() }
    }

    /// Whether a library has refused a task since `executable` was made. A new one does without it.
    pub(crate) fn has_outgrown(self, executable: &Executable) -> bool {
        self.state().counters.refusals.load(Ordering::SeqCst) != executable.refusals
    }

    pub(crate) fn forget_plans(self) {
        // Freed unlocked: a driver may wait for its device before it frees a kernel.
        let plans = self.state().plans.lock().take();
        drop(plans);
    }
}

/// `compile` of each item. A GPU's compiler takes tens of milliseconds a kernel, so several run side by side.
pub(super) fn compile_each<I: Send, C: Send>(
    device: Device,
    items: Vec<I>,
    compile: impl Fn(I) -> Result<C> + Sync,
) -> Result<Vec<C>> {
    let helpers = if device.is_cpu() { 0 } else { items.len().min(COMPILING_THREADS).saturating_sub(1) };
    let mut compiled = Vec::from_iter(items.iter().map(|_| None));
    let queue = Mutex::new(items.into_iter().zip(&mut compiled));
    let next = || queue.lock().next();
    let drain = || std::iter::from_fn(next).for_each(|(item, done)| *done = Some(compile(item)));
    let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let help = || tracing::dispatcher::with_default(&subscriber, || span.in_scope(drain));
    if helpers == 0 {
        // A scope needs this thread's handle, which the destructor of a thread-local may have lost.
        drain();
    } else {
        std::thread::scope(|scope| {
            for _ in 0..helpers {
                // If no thread can be started, this one does it all.
                let _ = std::thread::Builder::new().stack_size(COMPILER_STACK).spawn_scoped(scope, help);
            }
            drain();
        });
    }
    drop(queue);
    compiled.into_iter().flatten().collect()
}

fn compile(
    device: Device,
    Plan { steps, slots, unstored, uses_room, peak_bytes }: Plan,
) -> Result<Plan<Compiled>> {
    let tasks = Vec::from_iter(steps.iter().flat_map(|step| &step.actions).map(|action| &action.work));
    let mut compiled = compile_each(device, tasks, |task| Compiled::new(device, task))?.into_iter();
    let step = |Step { outputs, actions, commits, released }| {
        let action = |(action, work): (Action<Task>, _)| action.with(work);
        Step {
            outputs,
            actions: Vec::into_iter(actions).zip(&mut compiled).map(action).collect(),
            commits,
            released,
        }
    };
    Ok(Plan { steps: steps.into_iter().map(step).collect(), slots, unstored, uses_room, peak_bytes })
}

impl Executable {
    pub fn kernel_count(&self) -> usize {
        self.plan
            .steps
            .iter()
            .flat_map(|step| &step.actions)
            .map(|action| match &action.work {
                Compiled::Task(task) => task.attempt.as_deref().unwrap_or(task).prepared.describe().len(),
                Compiled::Loop(repeated) => repeated.kernel_count(),
            })
            .sum()
    }
}

/// Each copy and launch, with the source of its kernels.
impl fmt::Display for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut numbers = 1..;
        for Step { outputs, actions, .. } in &self.plan.steps {
            for Action { work, bytes, copies, .. } in actions {
                for (output, number) in outputs
                    .iter()
                    .filter(|output| copies.iter().any(|copy| copy.1 == output.slot))
                    .zip(&mut numbers)
                {
                    write!(f, "\n\nstep {number}: copy of {} bytes, to write over", output.bytes)?;
                }
                let number = numbers.next().unwrap_or(0);
                let work = match work {
                    Compiled::Task(task) => task.attempt.as_deref().unwrap_or(task),
                    Compiled::Loop(compiled) => {
                        write!(f, "\n\nstep {number}: {}{compiled}", compiled.task.repeated)?;
                        continue;
                    }
                };
                let travel =
                    if work.on_host.is_some() { ", by a download, the CPU and an upload" } else { "" };
                write!(f, "\n\nstep {number}: {}, {bytes} bytes moved{travel}", work.summary)?;
                for kernel in work.prepared.describe() {
                    write!(f, "\nkernel: {}", kernel.name)?;
                    kernel.source.iter().try_for_each(|source| write!(f, "\n{}", source.trim_end()))?;
                }
            }
        }
        Ok(())
    }
}
