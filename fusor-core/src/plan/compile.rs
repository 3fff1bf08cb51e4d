//! Having the device prepare a plan's tasks.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::builder::Lowered;
use super::{Action, Place, Scalar};
use crate::Result;
use crate::ir::Task;
use crate::runtime::{COMPILER_STACK, Device};

/// Drivers' compilers slow each other down beyond a few at once.
const COMPILING_THREADS: usize = 4;

/// An action that is not compiled yet.
pub(super) enum Work {
    Rows(Lowered),
    /// With its buffers, and the bytes that it moves.
    Heavy(Task, Vec<Place>, usize),
}

impl Work {
    pub(super) fn places(&self) -> Vec<Place> {
        match self {
            Self::Rows(lowered) => lowered.slots.iter().map(|&slot| Place { slot, offset: 0 }).collect(),
            Self::Heavy(_, places, _) => places.clone(),
        }
    }

    pub(super) fn binds(&self, slot: usize) -> bool {
        self.places().iter().any(|place| place.slot == slot)
    }
}

/// An action for each of `works`, in order. A GPU's compiler takes tens of milliseconds a kernel, so
/// several run side by side.
pub(super) fn compile_all(device: Device, works: Vec<Work>) -> Result<Vec<Action>> {
    if device.is_cpu() || works.len() < 2 {
        return works.into_iter().map(|work| compile(device, work)).collect();
    }
    let helpers = works.len().min(COMPILING_THREADS) - 1;
    let mut actions: Vec<Option<Result<Action>>> = works.iter().map(|_| None).collect();
    let queue = Mutex::new(works.into_iter().zip(&mut actions));
    let next = || queue.lock().next();
    let drain = || std::iter::from_fn(next).for_each(|(work, action)| *action = Some(compile(device, work)));
    let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let help = || tracing::dispatcher::with_default(&subscriber, || span.in_scope(drain));
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // If no thread can be started, this one does it all.
            let _ = std::thread::Builder::new().stack_size(COMPILER_STACK).spawn_scoped(scope, help);
        }
        drain();
    });
    drop(queue);
    actions.into_iter().flatten().collect()
}

fn compile(device: Device, work: Work) -> Result<Action> {
    let buffers = work.places();
    let (task, scalars, bytes): (Task, Vec<Scalar>, usize) = match work {
        Work::Rows(Lowered { program, geometry, scalars, .. }) => {
            let bytes = program.bytes_moved(&geometry);
            (Task::Rows(program, geometry), scalars, bytes)
        }
        Work::Heavy(task, _, bytes) => (task, Vec::new(), bytes),
    };
    let summary = task.to_string();
    let prepared =
        tracing::debug_span!("prepare", task = summary).in_scope(|| device.executor().prepare(&task))?;
    Ok(Action { prepared, buffers, scalars, summary, name: OnceLock::new(), bytes: bytes as u64 })
}
