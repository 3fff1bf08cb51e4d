//! Detects submissions that the GPU dropped without an error.
//!
//! wgpu reports nothing when Metal abandons a command buffer: the wait succeeds, and buffers keep their old
//! contents. So the device keeps a serial number, which submission 7 sets to 7 only if it is 6. If 7 is
//! dropped the number stays behind for good, and the next read of it, a [`Receipt`], shows that.
//!
//! A submission is several command buffers, any of which may fail alone: the queue's writes, the
//! dispatches, and the copies. The number therefore passes through all three.

use std::sync::Arc;

use fusor_core::Result;
use fusor_gpu::driver::{Author, Direction};
use fusor_gpu::{ENTRY_POINT, KernelSource};
use parking_lot::Mutex;
use wgpu::{BufferUsages, CommandEncoder, ComputePass, MapMode};

use crate::bindings::Bindings;
use crate::gpu::Gpu;
use crate::pipeline::Pipeline;
use crate::staging::Staging;

const SERIAL_BYTES: usize = size_of::<u32>();
/// The least size of a parameter block.
const BLOCK_BYTES: usize = 8;

/// The serial number, at each step of its way.
pub(crate) struct SubmissionChecker {
    written: wgpu::Buffer,
    computed: wgpu::Buffer,
    copied: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    /// Those of receipts that have been checked.
    spare: Mutex<Vec<Staging>>,
}

/// The number on the device at the end of a submission, on its way to the host.
pub(crate) struct Receipt {
    serial: u32,
    /// `None` once it is checked.
    staging: Mutex<Option<Staging>>,
}

impl SubmissionChecker {
    /// Whether a device's submissions are checked. Vulkan, DirectX and browsers report a failure themselves. A
    /// software device has time to spare, and keeps this code in use where there is no Metal.
    pub fn is_needed(about: &wgpu::AdapterInfo) -> bool {
        match about.backend {
            wgpu::Backend::Metal => true,
            wgpu::Backend::BrowserWebGpu => false,
            _ => about.device_type == wgpu::DeviceType::Cpu,
        }
    }

    pub fn new(gpu: &Gpu) -> Result<Self> {
        let text = format!(
            "@group(0) @binding(0) var<storage, read> copied: u32;
             @group(0) @binding(1) var<storage, read_write> computed: u32;
             @group(0) @binding(2) var<uniform> written: u32;
             @compute @workgroup_size(1)
             fn {ENTRY_POINT}() {{ if (written == copied + 1u) {{ computed = written; }} }}"
        );
        let source = KernelSource {
            text,
            threads: 1,
            resident_groups: None,
            written: vec![false, true],
            parameter_bytes: BLOCK_BYTES,
            immediate: false,
        };
        // SAFETY: there are no cached contents.
        let (pipeline, _) = unsafe { Pipeline::new(gpu, &source, Author::Fusor, None) }?;
        let maker = Arc::<Bindings>::default();
        let (copied, computed) = (maker.buffer(gpu, SERIAL_BYTES)?, maker.buffer(gpu, SERIAL_BYTES)?);
        let written = gpu.buffer(BLOCK_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        Ok(Self {
            bindings: maker.group(gpu, &pipeline, &[(&copied, 0), (&computed, 0)], &written)?,
            written,
            computed: computed.raw.clone(),
            copied: copied.raw.clone(),
            pipeline: pipeline.raw,
            spare: Mutex::default(),
        })
    }

    /// Ends the dispatches of the submission `serial`. Submissions count from 1.
    pub fn end_dispatches(&self, gpu: &Gpu, pass: &mut ComputePass<'_>, serial: u32) {
        gpu.queue.write_buffer(&self.written, 0, &serial.to_ne_bytes());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[0]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Ends a submission's copies, and fills the `blank` of its receipt if it has one.
    pub fn end_copies(&self, encoder: &mut CommandEncoder, blank: Option<&Staging>) {
        for target in [&self.copied].into_iter().chain(blank.map(Staging::buffer)) {
            encoder.copy_buffer_to_buffer(&self.computed, 0, target, 0, SERIAL_BYTES as u64);
        }
    }

    /// A buffer for a receipt. It holds an earlier number, or 0.
    pub fn blank(&self, gpu: &Gpu) -> Result<Staging> {
        let spare = self.spare.lock().pop();
        let mut blank = spare.map_or_else(|| Staging::new(gpu, SERIAL_BYTES, Direction::Download), Ok)?;
        blank.release(gpu).map(|()| blank)
    }

    /// The receipt of the submission `serial`, which has just been made with `blank`.
    pub fn receipt(gpu: &Gpu, mut blank: Staging, serial: u32) -> Result<Receipt> {
        blank.reclaim(gpu, MapMode::Read)?;
        Ok(Receipt { serial, staging: Mutex::new(Some(blank)) })
    }

    /// Loses the device unless all submissions up to the receipt's ran. That one has ended.
    pub fn check(&self, gpu: &Gpu, receipt: &Receipt) -> Result<()> {
        // Another thread that checks this receipt waits here for the verdict.
        let mut unchecked = receipt.staging.lock();
        if let Some(mut staging) = unchecked.take() {
            let mut found = [0; SERIAL_BYTES];
            match staging.collect(gpu, 0, &mut found) {
                Ok(()) if u32::from_ne_bytes(found) == receipt.serial => self.spare.lock().push(staging),
                Ok(()) => gpu.lose("the driver dropped queued work, as it does when memory or time runs out"),
                Err(cause) => gpu.lose(cause),
            }
        }
        gpu.check()
    }
}
