//! Running a loop: each of its [chunks](Chunk) in turn, the last again and again.
//!
//! Nothing is recorded or planned meanwhile. The loop's operands are never written, so a failure midway
//! leaves every array whole.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::compile::compile_each;
use super::run::Filled;
use super::{Arguments, Buffer, Device, Executable, PlanKey, Span, copy};
use crate::Result;
use crate::ir::{Condition, Loop, LoopTask};
use crate::plan::{Chunk, LITERAL_CELL, Parameters};

/// A loop that allows surplus steps looks at its condition when it has run this share longer.
const SURPLUS_SHARE: usize = 8;
/// A device is told of about this many launches at a time, which it may replay as one.
const REPLAYED_LAUNCHES: usize = 64;

pub(crate) struct CompiledLoop {
    pub(super) task: LoopTask,
    chunks: Vec<CompiledChunk>,
}

struct CompiledChunk {
    chunk: Chunk,
    runs: usize,
    executable: Arc<Executable>,
    /// For each of its commits, which result of the loop that is.
    results: Vec<Option<usize>>,
}

impl CompiledChunk {
    fn new(device: Device, task: &LoopTask, (chunk, runs): (Chunk, usize)) -> Result<Self> {
        let (function, request) = chunk.describe(task);
        let outputs = function.outputs();
        // No walk's key starts so. The count of steps matters only through the shapes and the buffers' sizes.
        let mut key = PlanKey(vec![u64::MAX]);
        (chunk, &function, &request.inputs, &request.buffers, &request.drifts).hash(&mut key);
        let plan =
            |_: &_, target: &_| Ok(chunk.plan(task, target)?.expect("only a recurrence is given turns"));
        let executable = device.executable(&key.0, &[], &mut Parameters::new(), &plan)?;
        let commits = executable.plan.steps.iter().flat_map(|step| &step.commits);
        let results = commits.map(|(value, _)| outputs.iter().position(|output| output == value)).collect();
        Ok(Self { chunk, runs, executable, results })
    }
}

/// A loop under way.
struct Progress<'a> {
    device: Device,
    task: &'a LoopTask,
    /// The operands that are in buffers, the states first, and how many of them are states.
    operands: &'a [Filled],
    stored_states: usize,
    literals: Vec<u8>,
    /// The states so far, and the stacked results.
    results: Vec<Option<Arc<Buffer>>>,
    spans: Vec<Span>,
    done: usize,
}

impl CompiledLoop {
    pub(super) fn new(device: Device, task: &LoopTask) -> Result<Self> {
        let chunks = Chunk::all(task, &device.target());
        let chunks = compile_each(device, chunks, |chunk| CompiledChunk::new(device, task, chunk))?;
        Ok(Self { task: task.clone(), chunks })
    }

    pub(super) fn kernel_count(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.executable.kernel_count()).sum()
    }

    /// Gives the buffer of each result. The `tables` are those of the stacked ones, with any contents.
    pub(super) fn run<'a>(
        &self,
        device: Device,
        operands: &[Filled],
        mut scalars: impl Iterator<Item = &'a [u8]>,
        tables: impl Iterator<Item = Arc<Buffer>>,
    ) -> Result<impl Iterator<Item = Arc<Buffer>>> {
        let (task, Loop { states, condition, .. }) = (&self.task, &self.task.repeated);
        let mut literals = vec![0; task.layouts.len() * LITERAL_CELL];
        for (cell, _) in literals.chunks_mut(LITERAL_CELL).zip(&task.layouts).filter(|pair| pair.1.is_none())
        {
            let bytes = scalars.next().expect("each operand is a buffer or a scalar");
            cell[..bytes.len()].copy_from_slice(bytes);
        }
        let stored_states = task.layouts[..*states].iter().flatten().count();
        let results = (0..*states).map(|_| None).chain(tables.map(Some)).collect();
        let mut progress =
            Progress { device, task, operands, stored_states, literals, results, spans: Vec::new(), done: 0 };
        let mut next_look = 0;
        'steps: for chunk in &self.chunks {
            // An even count brings states that take turns in two buffers back to where they were.
            let most = (REPLAYED_LAUNCHES / chunk.executable.launches.max(1) / 2 * 2).max(1);
            let mut left = chunk.runs;
            while left > 0 {
                let mut runs = if chunk.executable.has_run.load(Relaxed) { left.min(most) } else { 1 };
                if let Some(Condition { state, allows_surplus }) = condition.filter(|_| !chunk.chunk.is_first)
                {
                    if progress.done >= next_look {
                        if !progress.is_true(state)? {
                            break 'steps;
                        }
                        next_look =
                            progress.done + if allows_surplus { progress.done / SURPLUS_SHARE } else { 0 };
                    }
                    // Each count of runs is another sequence to replay, so there are few.
                    runs = runs.min(1 << ((next_look - progress.done) / chunk.chunk.steps).max(1).ilog2());
                }
                progress.run_together(chunk, runs)?;
                left -= runs;
            }
        }
        Ok(progress.results.into_iter().flatten())
    }
}

impl Progress<'_> {
    fn is_true(&self, state: usize) -> Result<bool> {
        let (buffer, mut byte) = (self.results[state].as_ref().expect("a chunk has run"), [0]);
        super::wait::midway(copy::download(buffer, 0, &mut byte)).map(|()| byte != [0])
    }

    fn run_together(&mut self, chunk: &CompiledChunk, runs: usize) -> Result<()> {
        self.device.executor().submit()?;
        chunk.executable.announce(self.device, runs)?;
        (0..runs).try_for_each(|_| self.run(chunk))
    }

    fn run(&mut self, CompiledChunk { chunk, executable, results, .. }: &CompiledChunk) -> Result<()> {
        let span = |buffer: Arc<Buffer>, start| Span { end: buffer.size(), buffer, start };
        let (states, tables) = self.results.split_at_mut(self.task.repeated.states);
        let operands = &self.operands[if chunk.is_first { 0 } else { self.stored_states }..];
        self.spans.extend(states.iter_mut().filter_map(Option::take).map(|buffer| span(buffer, 0)));
        self.spans.extend(operands.iter().map(|(buffer, start)| span(buffer.clone(), *start)));
        self.spans.extend(tables.iter_mut().filter_map(Option::take).map(|buffer| span(buffer, 0)));
        self.literals.truncate(self.task.layouts.len() * LITERAL_CELL);
        for step in self.done..self.done + chunk.steps {
            self.literals.extend((step as u32).to_ne_bytes());
        }
        let arguments = Arguments { literals: &self.literals, parameters: &[self.done as isize], sites: &[] };
        let (mut results, mut shifted) = (results.iter(), Vec::new());
        executable.run(self.device, self.spans.drain(..), arguments, |buffer, offset| {
            if let Some(&Some(result)) = results.next() {
                self.results[result] = Some(buffer.clone());
                shifted.extend((offset > 0).then_some((result, offset)));
            }
        })?;
        self.done += chunk.steps * chunk.turns;
        // A reshape shares its operand's buffer, but the next chunk writes over each state.
        for (at, (result, ty)) in self.results.iter_mut().zip(&self.task.results).enumerate() {
            let buffer = result.as_mut().expect("a chunk stores all its outputs");
            if Arc::strong_count(buffer) > 1 || buffer.size() != ty.bytes() {
                let offset = shifted.iter().find(|own| own.0 == at).map_or(0, |own| own.1);
                let own = Buffer::new(self.device, ty.bytes())?;
                copy::fill(&own, buffer, offset)?;
                *buffer = Arc::new(own);
            }
        }
        Ok(())
    }
}

/// The steps of each chunk, set in from those around them.
impl fmt::Display for CompiledLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for CompiledChunk { chunk, runs, executable, .. } in &self.chunks {
            let (steps, plan) = (chunk.steps * chunk.turns, executable.to_string().replace('\n', "\n    "));
            write!(f, "\n\n  {runs} × {steps} of its steps:{plan}")?;
        }
        Ok(())
    }
}
