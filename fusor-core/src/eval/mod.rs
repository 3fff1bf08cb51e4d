//! Evaluation: walk the pending graph, find its plan, and run it.

mod backlog;
mod run;
mod summaries;
pub(crate) mod walk;

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use crate::graph::{Node, Stored};
use crate::ir::Placement;
use crate::plan::Plan;
use crate::runtime::{Cache, Device};
use crate::{Result, plan};
use walk::Walk;

pub(crate) use backlog::{PendingCost, flush_if_large};
pub(crate) use summaries::track_unread_reduction;

const CACHED_PLANS: usize = 256;
const CACHED_PLAN_BYTES: usize = 32 << 20;
/// What a plan is taken to hold for each byte of its key, which grows with its graph.
const PLAN_BYTES_PER_KEY_BYTE: usize = 8;

/// A plan, and the device's count of refusals from before it was made.
type Planned = (Arc<Plan>, u64);

/// Why an evaluation happens, which decides what it stores besides its roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// The user asked for the roots.
    Read,
    /// The graph has grown too large, and later work should not reach back past this point.
    Cut,
}

/// The walks under way on a device. Each has claimed the pending nodes that it visited.
#[derive(Default)]
struct Claims {
    last_walk: u64,
    active: SmallVec<[u64; 4]>,
    /// An empty walk whose lists have room.
    spare: Option<Box<Walk>>,
}

/// A device's share of evaluation.
pub(crate) struct Evaluator {
    claims: Mutex<Claims>,
    claim_released: Condvar,
    plans: Mutex<Cache<Box<[u64]>, Planned>>,
    /// Pending work may always keep this many bytes of dropped arrays alive.
    pinned_allowance: AtomicU64,
}

impl Default for Evaluator {
    fn default() -> Self {
        Self {
            claims: Mutex::default(),
            claim_released: Condvar::new(),
            plans: Mutex::new(Cache::within(CACHED_PLANS, CACHED_PLAN_BYTES)),
            pinned_allowance: AtomicU64::new(backlog::PINNED_ALLOWANCE),
        }
    }
}

impl Evaluator {
    /// Leaves most of a device's memory limit to the arrays that the user holds.
    pub(crate) fn fit_within(&self, memory_limit: u64) {
        self.pinned_allowance.store((memory_limit / 16).min(backlog::PINNED_ALLOWANCE), Ordering::Relaxed);
    }

    pub(crate) fn forget_plans(&self) {
        // Freed unlocked: a driver may wait for its device before it frees a kernel.
        let plans = self.plans.lock().take();
        drop(plans);
    }

    fn pinned_allowance(&self) -> u64 {
        self.pinned_allowance.load(Ordering::Relaxed)
    }
}

fn refusals(device: Device) -> u64 {
    device.state().counters.refusals.load(Ordering::SeqCst)
}

fn plan_for(walk: &Walk, purpose: Purpose) -> Result<Planned> {
    let plans = &walk.device.state().evaluator.plans;
    if let Some(planned) = plans.lock().get(walk.key()) {
        return Ok(planned);
    }
    let _span = tracing::debug_span!("plan", nodes = walk.entries.len()).entered();
    walk.device.state().counters.plans_made.fetch_add(1, Ordering::Relaxed);
    let refusals = refusals(walk.device);
    let planned = (Arc::new(plan::make(walk, purpose)?), refusals);
    let bytes = size_of_val(walk.key()) * PLAN_BYTES_PER_KEY_BYTE;
    plans.lock().insert_sized(walk.key().into(), planned.clone(), bytes);
    Ok(planned)
}

fn evaluate_for(purpose: Purpose, device: Device, roots: &[&Node]) -> Result<()> {
    loop {
        let mut walk = Walk::claim(device, roots, purpose);
        if walk.entries.is_empty() {
            return Ok(());
        }
        let (plan, known_refusals) = plan_for(&walk, purpose)?;
        let result = run::run(&plan, &mut walk);
        drop(walk);
        match result {
            Ok(()) => return device.executor().submit(),
            // A failed step leaves the graph whole, and a new plan does without the library that refused.
            Err(_) if refusals(device) != known_refusals => device.state().evaluator.forget_plans(),
            Err(error) => return Err(error),
        }
    }
}

/// Starts computing every pending one of `roots` in one plan, and does not wait for a GPU.
///
/// # Errors
/// If a root is on another device, or the device fails. What was not computed stays pending.
pub fn evaluate(device: Device, roots: &[&Node]) -> Result<()> {
    roots.iter().try_for_each(|root| device.check_same("resolve_batch", root.device()))?;
    evaluate_for(Purpose::Read, device, roots)
}

/// Evaluates `node` to a contiguous run of memory that its device can bind: the offset in bytes is
/// a multiple of the binding alignment. An empty node has none.
pub fn contiguous(node: &Node) -> Result<Option<Stored>> {
    let is_away = node.placement() == Placement::Host && !node.device().is_cpu();
    let node = if is_away { node.copy() } else { node.dense() };
    evaluate(node.device(), &[&node])?;
    Ok(node.as_stored())
}

/// The steps that evaluating `node` would run, with their kernels' source. It compiles them, but
/// runs nothing.
pub fn explain(node: &Node) -> Result<String> {
    let walk = Walk::claim(node.device(), &[node], Purpose::Read);
    let mut text = format!("{} {:?} on {:?}: ", node.dtype(), node.shape(), node.device());
    if walk.entries.is_empty() {
        return Ok(text + "nothing is pending");
    }
    let (plan, _) = plan_for(&walk, Purpose::Read)?;
    let actions = || plan.steps.iter().flat_map(|step| &step.actions);
    let kernels: usize = actions().map(|action| action.prepared.describe().len()).sum();
    let _ = write!(text, "{kernels} kernel{}", if kernels == 1 { "" } else { "s" });
    for (number, action) in actions().enumerate() {
        let _ = write!(text, "\n\nstep {}: {}, {} bytes moved", number + 1, action.summary, action.bytes);
        for kernel in action.prepared.describe() {
            let _ = write!(text, "\nkernel: {}", kernel.name);
            if let Some(source) = kernel.source {
                let _ = write!(text, "\n{}", source.trim_end());
            }
        }
    }
    Ok(text)
}
