//! What operations do differently while a closure is being [traced](fusor_core::graph::trace).
//!
//! `table.take(&i, 0)` cannot read a traced `i` to check it. So it records the check, and leaves its [`Status`] with
//! the trace. The outermost call reads that, and gives the error that `take` would have.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fusor_core::graph::trace::{Trace, escaped};
use fusor_core::graph::{Call, Node};
use fusor_core::runtime::Device;
use fusor_core::runtime::registry::with_device;
use fusor_core::{DType, Error, Result, error};

use crate::{Tensor, stack};

pub type Explanation = Arc<dyn Fn(i64) -> Error + Send + Sync>;

/// Whether any of some checks has failed. Its tensors are 0-d and `I64`.
#[derive(Clone)]
pub struct Status {
    /// 0, or the number from 1 of the first that failed.
    pub failure: Tensor,
    /// What that one's error needs, such as the bad index.
    pub detail: Tensor,
    pub explanations: Vec<Explanation>,
}

impl Status {
    /// One check, whose error names the operation under way.
    pub(crate) fn of(
        has_failed: &Tensor,
        detail: &Tensor,
        explain: impl Fn(i64) -> Error + Send + Sync + 'static,
    ) -> Result<Self> {
        let (call, scalar) = (Call::name(), |x: &Tensor| x.cast(DType::I64).reshape(&[]));
        let explanation = Arc::new(move |detail| error::named(call, explain(detail)));
        Ok(Self { failure: scalar(has_failed)?, detail: scalar(detail)?, explanations: vec![explanation] })
    }

    /// These checks, and then the `later` ones.
    pub fn and(mut self, later: Self) -> Self {
        let renumbered = later.failure.eq(0.0).select(0.0, &later.failure + self.explanations.len() as f64);
        let is_clean = self.failure.eq(0.0);
        self.failure = is_clean.select(renumbered, self.failure);
        self.detail = is_clean.select(later.detail, self.detail);
        self.explanations.extend(later.explanations);
        self
    }

    /// Makes its tensors the last two `outputs` of a function, and gives the rest.
    pub fn append_to(self, outputs: &mut Vec<Tensor>) -> Vec<Explanation> {
        outputs.extend([self.failure, self.detail]);
        self.explanations
    }

    /// Takes off and settles what [`append_to`](Self::append_to) added, if there are any `explanations`. For a batch,
    /// the first element that has failed counts.
    pub fn settle_last(outputs: &mut Vec<Tensor>, explanations: &[Explanation]) -> Result<()> {
        if explanations.is_empty() {
            return Ok(());
        }
        let [mut failure, mut detail] =
            <[_; 2]>::try_from(outputs.split_off(outputs.len() - 2)).ok().expect("there are two");
        if failure.is_empty() {
            return Ok(());
        }
        if failure.rank() > 0 {
            let first = failure.flatten().ne(0.0).cast(DType::U32).argmax(&[0])?;
            let pick = |all: &Tensor| all.flatten().gather(0, &first)?.reshape(&[]);
            (failure, detail) = (pick(&failure)?, pick(&detail)?);
        }
        Self { failure, detail, explanations: explanations.into() }.settle()
    }

    /// Waits for the checks, or leaves them to the trace that they depend on.
    pub fn settle(self) -> Result<()> {
        if self.failure.node.is_traced() {
            return with_notes(&self.failure.clone(), |notes| notes.checks.push(self));
        }
        let mut both = [0_i64; 2];
        stack(&[&self.failure, &self.detail], 0)?.download(bytemuck::cast_slice_mut(&mut both))?;
        (both[0] as usize).checked_sub(1).map_or(Ok(()), |failed| Err(self.explanations[failed](both[1])))
    }
}

/// What operations have left with a trace.
#[derive(Default)]
pub struct Notes {
    checks: Vec<Status>,
    /// Whether it has work that must not run past a loop's end: that could fail, or leave its arrays.
    pub is_delicate: bool,
}

impl Notes {
    /// All its checks as one.
    pub fn take_status(&mut self) -> Option<Status> {
        self.checks.drain(..).reduce(Status::and)
    }
}

/// The traces under way on all threads, since a closure may hand its arrays to another.
static OPEN: Mutex<Vec<(u64, Notes)>> = Mutex::new(Vec::new());

thread_local! {
    static INNERMOST_LOOP: Cell<Option<u64>> = const { Cell::new(None) };
}

fn open_traces() -> MutexGuard<'static, Vec<(u64, Notes)>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_notes(traced: &Tensor, note: impl FnOnce(&mut Notes)) -> Result<()> {
    open_traces()
        .iter_mut()
        .find(|(id, _)| *id == traced.node.trace())
        .map(|open| note(&mut open.1))
        .ok_or_else(escaped)
}

/// Whether any thread is within a closure that is being traced.
pub fn is_tracing() -> bool {
    !open_traces().is_empty()
}

/// The trace of the loop whose body this thread is in.
pub(crate) fn innermost_loop() -> Option<u64> {
    INNERMOST_LOOP.get()
}

/// A trace that is under way until this is dropped, even by a panic, and the loop that it is within.
struct Open(u64, Option<u64>);

impl Open {
    fn new(id: u64) -> Self {
        open_traces().push((id, Notes::default()));
        Self(id, innermost_loop())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        open_traces().retain(|(id, _)| *id != self.0);
        INNERMOST_LOOP.set(self.1);
    }
}

/// Calls `work` with a new trace, and with `device` active.
pub fn traced<R>(
    device: Device,
    is_loop: bool,
    work: impl FnOnce(Trace) -> Result<R>,
) -> Result<(Trace, R, Notes)> {
    let (trace, outer) = (Trace::new(device), innermost_loop());
    let _open = Open::new(trace.id);
    INNERMOST_LOOP.set(if is_loop { Some(trace.id) } else { outer });
    let result = with_device(device, || work(trace))?;
    let notes =
        open_traces().iter_mut().find(|(id, _)| *id == trace.id).map(|open| std::mem::take(&mut open.1));
    Ok((trace, result, notes.unwrap_or_default()))
}

/// Calls `work`. The checks that it leaves with `trace` fail only if the 0-d `condition` holds.
pub fn checked_if<R>(trace: Trace, condition: &Tensor, work: impl FnOnce() -> R) -> R {
    let exchange = |checks: Vec<Status>| {
        let mut traces = open_traces();
        let (_, notes) = traces.iter_mut().find(|(id, _)| *id == trace.id).expect("it is under way");
        std::mem::replace(&mut notes.checks, checks)
    };
    let mut checks = exchange(Vec::new());
    let result = work();
    let masked = |own: Status| Status { failure: condition.select(own.failure, 0.0), ..own };
    checks.extend(exchange(Vec::new()).into_iter().map(masked));
    exchange(checks);
    result
}

/// Calls `work` as if the trace of these `placeholders` were still under way. What it leaves with that is dropped.
pub fn reopened<R>(placeholders: &[Tensor], work: impl FnOnce() -> R) -> R {
    let id = placeholders.iter().map(|placeholder| placeholder.node.trace()).max().unwrap_or(0);
    let _open = Open::new(id);
    work()
}

pub fn check_none_escaped(nodes: &[Node]) -> Result<()> {
    nodes
        .iter()
        .filter(|node| node.is_traced())
        .try_for_each(|node| Tensor::from(node.clone()).check_not_escaped())
}

impl Tensor {
    /// Fails if it is traced, and its closure has returned.
    pub fn check_not_escaped(&self) -> Result<()> {
        if self.node.is_traced() { with_notes(self, |_| {}) } else { Ok(()) }
    }

    /// If it is traced, notes that the work that made it must not run past a loop's end.
    pub fn note_delicate(&self) -> Result<()> {
        if self.node.is_traced() { with_notes(self, |notes| notes.is_delicate = true) } else { Ok(()) }
    }

    /// If it is traced, has the outermost call compute it, so that its task fails there.
    pub(crate) fn fail_at_outermost_call(&self) -> Result<()> {
        if !self.node.is_traced() {
            return Ok(());
        }
        self.note_delicate()?;
        let never = self.flatten().slice_axis(0, 0, 1, 1).real().cast(DType::I64) & 0.0;
        Status::of(&never, &never, |_| unreachable!("only its task can fail"))?.settle()
    }
}
