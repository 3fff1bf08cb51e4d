//! One open WebGPU device. It queues work as [`Wgpu`] does, but has other transfers and fences.

use std::ops::Deref;
use std::task::Waker;
use std::time::Duration;

use fusor_core::ir::info::DeviceInfo;
use fusor_core::ir::{Grid, Placement};
use fusor_core::{Error, Result, error};
use fusor_gpu::driver::{Author, Direction, Driver, Slice};
use fusor_gpu::{Capabilities, KernelSource, ParameterBlock};
use wgpu::{BufferUsages, COPY_BUFFER_ALIGNMENT, MapMode};

use super::answers::{self, Fence, Question};
use crate::adapter::Adapter;
use crate::bindings::Buffer;
use crate::driver::Wgpu;
use crate::gpu::Gpu;
use crate::pipeline::Pipeline;

pub(crate) struct WebGpu(Wgpu);

impl WebGpu {
    pub fn on(gpu: Gpu, adapter: &Adapter, info: &DeviceInfo) -> Result<Self> {
        Wgpu::on(gpu, adapter, info).map(Self)
    }
}

impl Deref for WebGpu {
    type Target = Wgpu;

    fn deref(&self) -> &Wgpu {
        &self.0
    }
}

/// Only a download needs a buffer. The browser stages uploads itself.
pub(crate) struct Staging {
    buffer: Option<wgpu::Buffer>,
    is_mapped: bool,
}

impl Staging {
    fn buffer(&self) -> &wgpu::Buffer {
        self.buffer.as_ref().expect("it was made for downloads")
    }
}

/// Only timing asks for a wait.
fn cannot_wait() -> Error {
    error::would_block("profile", "time the work and an awaited `sync_async` by the page's clock")
}

impl Driver for WebGpu {
    type Buffer = Buffer;
    type Staging = Staging;
    type Kernel = Pipeline;
    type Fence = Fence;

    fn capabilities(&self) -> &Capabilities {
        self.0.capabilities()
    }

    fn speed(&self) -> Option<u32> {
        self.0.speed()
    }

    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Buffer> {
        let (mut buffer, batcher) = (self.0.allocate(bytes, placement)?, self.batcher.clone());
        // The garbage collector sees only a small handle, and would be in no hurry.
        buffer.on_drop = Some(Box::new(move |raw| {
            // Work that has been submitted keeps its memory. If this fails, the device is lost.
            let _ = batcher.flush();
            raw.destroy();
        }));
        Ok(buffer)
    }

    fn copy(&self, source: Slice<'_, Self>, target: Slice<'_, Self>, bytes: usize) -> Result<()> {
        self.0.copy(source, target, bytes)
    }

    fn staging(&self, bytes: usize, direction: Direction) -> Result<Staging> {
        let (bytes, usage) = (
            bytes.next_multiple_of(wgpu::MAP_ALIGNMENT as usize),
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        );
        let buffer =
            (direction == Direction::Download).then(|| self.gpu().buffer(bytes, usage)).transpose()?;
        Ok(Staging { buffer, is_mapped: false })
    }

    unsafe fn write(
        &self,
        source: &[u8],
        _staging: &mut Staging,
        (target, offset): Slice<'_, Self>,
        _idle: bool,
    ) -> Result<Fence> {
        // A write comes after what has been submitted, but before what is only noted.
        self.flush()?;
        let (words, rest) = source.as_chunks::<{ COPY_BUFFER_ALIGNMENT as usize }>();
        let (words, mut last) = (words.as_flattened(), [0; COPY_BUFFER_ALIGNMENT as usize]);
        last[..rest.len()].copy_from_slice(rest);
        let write = |at: usize, bytes: &[u8]| self.gpu().queue.write_buffer(&target.raw, at as u64, bytes);
        self.gpu().call_or_lose(|| {
            write(offset, words);
            if !rest.is_empty() {
                write(offset + words.len(), &last);
            }
            Fence::PASSED
        })
    }

    unsafe fn read(
        &self,
        (source, offset): Slice<'_, Self>,
        staging: &mut Staging,
        bytes: usize,
        _idle: bool,
    ) -> Result<Fence> {
        let was_mapped = std::mem::replace(&mut staging.is_mapped, true);
        let (buffer, bytes) = (staging.buffer(), bytes as u64);
        if was_mapped {
            buffer.unmap();
        }
        self.batcher.submit_with(|encoder| {
            encoder.copy_buffer_to_buffer(&source.raw, offset as u64, buffer, 0, bytes)
        })?;
        let (question, lose) = (Question::new(), self.gpu().loser());
        buffer.map_async(MapMode::Read, ..bytes, move |outcome| {
            if outcome.is_err() {
                lose("the browser refused a read, as it does once a device is gone".into());
            }
            drop(question);
        });
        Ok(Fence::now())
    }

    unsafe fn collect(&self, staging: &mut Staging, skip: usize, target: &mut [u8]) -> Result<()> {
        let end = skip + target.len();
        let view = staging.buffer().get_mapped_range(..(end as u64).next_multiple_of(COPY_BUFFER_ALIGNMENT));
        target.copy_from_slice(&view.map_err(|cause| error::driver(self.gpu().id, cause))?[skip..end]);
        Ok(())
    }

    fn toolchain(&self) -> Option<&str> {
        None
    }

    fn compile(&self, source: &KernelSource, author: Author) -> Result<(Pipeline, Option<Vec<u8>>)> {
        // The browser's own refusal would come too late to save the device.
        let (buffers, most) = (source.written.len(), self.capabilities().max_buffers);
        if buffers > most {
            return Err(error::too_large("kernel", buffers as u128, most as u128, "buffers"));
        }
        self.0.compile(source, author)
    }

    unsafe fn load(&self, source: &KernelSource, author: Author, _binary: &[u8]) -> Result<Pipeline> {
        self.compile(source, author).map(|(pipeline, _)| pipeline)
    }

    unsafe fn dispatch(
        &self,
        kernel: &Pipeline,
        buffers: &[Slice<'_, Self>],
        block: ParameterBlock,
        grid: Grid,
    ) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.0.dispatch(kernel, buffers, block, grid) }
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    fn fence(&self) -> Result<Fence> {
        self.flush()?;
        let question = Question::new();
        self.gpu().queue.on_submitted_work_done(move || drop(question));
        Ok(Fence::now())
    }

    fn has_passed(&self, fence: &Fence) -> Result<bool> {
        self.gpu().check().map(|()| fence.has_passed())
    }

    fn wait(&self, fence: &Fence) -> Result<()> {
        if self.has_passed(fence)? { Ok(()) } else { Err(cannot_wait()) }
    }

    fn wake_on_progress(&self, waker: &Waker) {
        answers::wake_on_the_next(waker);
    }

    fn time(&self, _work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        Err(cannot_wait())
    }
}
