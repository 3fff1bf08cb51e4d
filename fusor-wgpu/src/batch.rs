//! Gathers dispatches into submissions, since one submission costs as much as several dispatches.
//!
//! A dispatch is only noted in a list. Each device has a thread that submits the whole list whenever it is
//! woken. On an idle device the first dispatch starts at once; if ten more arrive meanwhile, they go
//! together. So batches grow by themselves when the caller outruns that thread. The executor ends a batch
//! with a fence before it holds too much work.
//!
//! A user's own device has no such thread. Their submissions must come after the work that they have evaluated.
//! Nor has a browser's.

use std::sync::Arc;

use fusor_core::ir::BINDING_ALIGNMENT;
use fusor_core::runtime::wait::CAN_BLOCK;
use fusor_core::{Result, error};
use parking_lot::{Condvar, Mutex};
use wgpu::{BufferUsages, CommandEncoder, SubmissionIndex};

use crate::checker::{Receipt, SubmissionChecker};
use crate::gpu::Gpu;
use crate::pipeline::Pipeline;

/// The bytes of parameters in one batch.
const PARAMETER_BYTES: usize = 256 << 10;

/// A submission.
#[derive(Clone)]
pub(crate) struct Fence {
    /// A browser has none, and its driver has fences of its own.
    index: Option<SubmissionIndex>,
    /// Where there is a checker, what shows that it and all before it ran.
    receipt: Option<Arc<Receipt>>,
}

struct PendingDispatch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    /// Where its block is in the batch's parameters.
    block: std::ops::Range<usize>,
    uniform: bool,
    groups: [u32; 3],
}

#[derive(Default)]
struct Batch {
    dispatches: Vec<PendingDispatch>,
    parameters: Vec<u8>,
    /// Whether the submitting thread should take it.
    due: bool,
}

/// Held for the whole of a submission, which keeps submissions in order.
#[derive(Default)]
struct Submitter {
    /// An emptied batch, for its capacity.
    spare: Batch,
    last: Option<Fence>,
    /// The submissions so far.
    serial: u32,
    /// While timing: the start and end times, and whether the start has been taken.
    timestamps: Option<(wgpu::QuerySet, bool)>,
}

pub(crate) struct Batcher {
    pub gpu: Gpu,
    /// The parameters of the batch being run. A write to it waits for the submissions before.
    pub uniforms: wgpu::Buffer,
    checker: Option<SubmissionChecker>,
    noted: Mutex<Batch>,
    due: Condvar,
    submitter: Mutex<Submitter>,
}

impl Batcher {
    pub fn start(gpu: Gpu, checker: Option<SubmissionChecker>) -> Result<Arc<Self>> {
        let uniforms = gpu.buffer(PARAMETER_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        let (id, noted, submitter) = (gpu.id, Mutex::default(), Mutex::default());
        let batcher = Arc::new(Self { gpu, uniforms, checker, noted, due: Condvar::new(), submitter });
        if !batcher.has_thread() {
            return Ok(batcher);
        }
        let shared = batcher.clone();
        let thread =
            std::thread::Builder::new().name(format!("fusor {id} queue")).spawn(move || shared.serve());
        thread.map(|_| batcher).map_err(|cause| error::driver(id, cause))
    }

    fn has_thread(&self) -> bool {
        CAN_BLOCK && !self.gpu.is_users
    }

    /// Ends when the device is lost, which every other call then reports, or the process exits.
    fn serve(&self) {
        loop {
            self.due.wait_while(&mut self.noted.lock(), |batch| !batch.due);
            if fusor_gpu::exit::permit().is_none_or(|_permit| self.submit().is_err()) {
                return;
            }
        }
    }

    pub fn note(
        &self,
        pipeline: &Pipeline,
        bindings: wgpu::BindGroup,
        block: &[u8],
        groups: [u32; 3],
    ) -> Result<()> {
        let uniform = pipeline.uniform.is_some();
        loop {
            let mut batch = self.noted.lock();
            let start = batch.parameters.len().next_multiple_of(if uniform { BINDING_ALIGNMENT } else { 1 });
            let end = start + block.len();
            if end <= PARAMETER_BYTES {
                batch.parameters.resize(start, 0);
                batch.parameters.extend_from_slice(block);
                let pipeline = pipeline.raw.clone();
                batch.dispatches.push(PendingDispatch {
                    pipeline,
                    bindings,
                    block: start..end,
                    uniform,
                    groups,
                });
                return Ok(());
            }
            drop(batch);
            self.submit()?;
        }
    }

    /// Has what is noted submitted soon, or now where there is no thread.
    pub fn flush(&self) -> Result<()> {
        if !self.has_thread() {
            return self.submit();
        }
        let mut batch = self.noted.lock();
        batch.due = !batch.dispatches.is_empty();
        if batch.due {
            drop(batch);
            self.due.notify_one();
        }
        Ok(())
    }

    /// Submits what is noted, if anything is.
    fn submit(&self) -> Result<()> {
        let mut submitter = self.submitter.lock();
        if self.noted.lock().dispatches.is_empty() {
            return Ok(());
        }
        self.submit_locked(&mut submitter, false, |_| ()).map(drop)
    }

    /// Submits what is noted, and gives a fence that vouches for all work so far.
    pub fn fence(&self) -> Result<Fence> {
        let mut submitter = self.submitter.lock();
        match submitter.last.as_ref().filter(|last| last.receipt.is_some() || self.checker.is_none()) {
            Some(last) if self.noted.lock().dispatches.is_empty() => Ok(last.clone()),
            _ => self.submit_locked(&mut submitter, true, |_| ()),
        }
    }

    /// Submits what is noted, followed by what `more` encodes. The fence tells only when that has ended.
    pub fn submit_with(&self, more: impl FnOnce(&mut CommandEncoder)) -> Result<Fence> {
        self.submit_locked(&mut self.submitter.lock(), false, more)
    }

    /// The same, with a fence that vouches for all work so far.
    pub fn submit_checked(&self, more: impl FnOnce(&mut CommandEncoder)) -> Result<Fence> {
        self.submit_locked(&mut self.submitter.lock(), true, more)
    }

    /// Whether `fence` has passed; without `block` it does not wait.
    pub fn poll(&self, fence: &Fence, block: bool) -> Result<bool> {
        let has_ended = self.gpu.poll(fence.index.clone(), block)?;
        match self.checker.as_ref().zip(fence.receipt.as_ref()).filter(|_| has_ended) {
            Some((checker, receipt)) => checker.check(&self.gpu, receipt).map(|()| true),
            None => Ok(has_ended),
        }
    }

    /// Has the coming dispatches write their start and end times to `queries`, or stops that. Gives
    /// whether any did so since the last call.
    pub fn set_timestamps(&self, queries: Option<wgpu::QuerySet>) -> bool {
        let earlier =
            std::mem::replace(&mut self.submitter.lock().timestamps, queries.map(|queries| (queries, false)));
        earlier.is_some_and(|(_, started)| started)
    }

    fn submit_locked(
        &self,
        submitter: &mut Submitter,
        is_checked: bool,
        more: impl FnOnce(&mut CommandEncoder),
    ) -> Result<Fence> {
        let Submitter { spare: batch, last, serial, timestamps } = submitter;
        let checker = self.checker.as_ref();
        let blank = checker.filter(|_| is_checked).map(|checker| checker.blank(&self.gpu)).transpose()?;
        std::mem::swap(batch, &mut self.noted.lock());
        *serial = serial.wrapping_add(1);
        let submitted = self.gpu.call_or_lose(|| {
            let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
            if !batch.dispatches.is_empty() || checker.is_some() {
                self.encode(batch, *serial, timestamps, &mut encoder);
            }
            more(&mut encoder);
            checker.inspect(|checker| checker.end_copies(&mut encoder, blank.as_ref()));
            self.gpu.queue.submit([encoder.finish()])
        });
        batch.dispatches.clear();
        batch.parameters.clear();
        batch.due = false;
        let index = submitted?;
        if index.is_none() && CAN_BLOCK {
            return Err(error::device_lost(self.gpu.id, "a submission failed"));
        }
        let receipt = blank.map(|blank| SubmissionChecker::receipt(&self.gpu, blank, *serial)).transpose()?;
        Ok(last.insert(Fence { index, receipt: receipt.map(Arc::new) }).clone())
    }

    fn encode(
        &self,
        batch: &Batch,
        serial: u32,
        timestamps: &mut Option<(wgpu::QuerySet, bool)>,
        encoder: &mut CommandEncoder,
    ) {
        if batch.dispatches.iter().any(|dispatch| dispatch.uniform) {
            self.gpu.queue.write_buffer(&self.uniforms, 0, &batch.parameters);
        }
        let timestamp_writes =
            timestamps.as_mut().filter(|_| !batch.dispatches.is_empty()).map(|(query_set, started)| {
                wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: (!std::mem::replace(started, true)).then_some(0),
                    end_of_pass_write_index: Some(1),
                }
            });
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        for dispatch in &batch.dispatches {
            pass.set_pipeline(&dispatch.pipeline);
            if dispatch.uniform {
                pass.set_bind_group(0, &dispatch.bindings, &[dispatch.block.start as u32]);
            } else {
                pass.set_bind_group(0, &dispatch.bindings, &[]);
                pass.set_immediates(0, &batch.parameters[dispatch.block.clone()]);
            }
            let [x, y, z] = dispatch.groups;
            pass.dispatch_workgroups(x, y, z);
        }
        if let Some(checker) = &self.checker {
            checker.end_dispatches(&self.gpu, &mut pass, serial);
        }
    }
}
