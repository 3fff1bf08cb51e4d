//! Mappable buffers, through which bytes reach the device and come back.

use std::sync::mpsc::{self, Receiver};

use fusor_core::{Result, error};
use fusor_gpu::driver::Direction;
use wgpu::{BufferAsyncError, BufferUsages, MapMode};

use crate::batch::{Batcher, Fence};
use crate::gpu::Gpu;

pub(crate) struct Staging {
    buffer: wgpu::Buffer,
    /// Whether it is mapped, or will be once its copy is done.
    mapped: bool,
    /// The outcome of a mapping that has not been waited for.
    mapping: Option<Receiver<Result<(), BufferAsyncError>>>,
}

impl Staging {
    pub fn new(gpu: &Gpu, bytes: usize, direction: Direction) -> Result<Self> {
        let usage = match direction {
            Direction::Upload => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            Direction::Download => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        let buffer = gpu.buffer(bytes.next_multiple_of(wgpu::MAP_ALIGNMENT as usize), usage)?;
        Ok(Self { buffer, mapped: direction == Direction::Upload, mapping: None })
    }

    pub fn write(
        &mut self,
        batcher: &Batcher,
        source: &[u8],
        target: &wgpu::Buffer,
        offset: usize,
    ) -> Result<Fence> {
        let (gpu, bytes) = (&batcher.gpu, source.len().next_multiple_of(4) as u64);
        self.await_mapping(gpu)?;
        let mut view =
            self.buffer.get_mapped_range_mut(..bytes).map_err(|cause| error::driver(gpu.id, cause))?;
        view.slice(..source.len()).copy_from_slice(source);
        drop(view);
        self.release(gpu)?;
        let fence = batcher.submit_with(|encoder| {
            encoder.copy_buffer_to_buffer(&self.buffer, 0, target, offset as u64, bytes);
        })?;
        self.reclaim(gpu, MapMode::Write).map(|()| fence)
    }

    pub fn read(
        &mut self,
        batcher: &Batcher,
        source: &wgpu::Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Fence> {
        self.release(&batcher.gpu)?;
        let fence = batcher.submit_checked(|encoder| {
            encoder.copy_buffer_to_buffer(source, offset as u64, &self.buffer, 0, bytes as u64);
        })?;
        self.reclaim(&batcher.gpu, MapMode::Read).map(|()| fence)
    }

    pub fn collect(&mut self, gpu: &Gpu, skip: usize, target: &mut [u8]) -> Result<()> {
        self.await_mapping(gpu)?;
        let view = self.buffer.get_mapped_range(..).map_err(|cause| error::driver(gpu.id, cause))?;
        target.copy_from_slice(&view[skip..skip + target.len()]);
        Ok(())
    }

    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }

    /// Unmaps the buffer, for a copy to use it.
    pub fn release(&mut self, gpu: &Gpu) -> Result<()> {
        self.await_mapping(gpu)?;
        if std::mem::take(&mut self.mapped) { gpu.call_or_lose(|| self.buffer.unmap()) } else { Ok(()) }
    }

    /// Asks for the buffer back, once that copy is submitted.
    pub fn reclaim(&mut self, gpu: &Gpu, mode: MapMode) -> Result<()> {
        let (sender, receiver) = mpsc::sync_channel(1);
        gpu.call_or_lose(|| self.buffer.map_async(mode, .., move |outcome| drop(sender.send(outcome))))?;
        (self.mapped, self.mapping) = (true, Some(receiver));
        Ok(())
    }

    /// The copy is done by now, but its callback may be yet to run, or running on another thread.
    fn await_mapping(&mut self, gpu: &Gpu) -> Result<()> {
        let Some(mapping) = self.mapping.take() else { return Ok(()) };
        loop {
            match mapping.try_recv() {
                Ok(outcome) => return outcome.map_err(|cause| error::device_lost(gpu.id, cause)),
                Err(mpsc::TryRecvError::Disconnected) => {
                    return Err(error::device_lost(gpu.id, "a mapping was lost"));
                }
                Err(mpsc::TryRecvError::Empty) => {
                    drop(gpu.call_or_lose(|| gpu.device.poll(wgpu::PollType::Poll))?)
                }
            }
            std::thread::yield_now();
        }
    }
}
