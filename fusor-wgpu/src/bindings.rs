//! Storage buffers, and a cache of the bind groups made of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusor_core::{Result, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::{BindingResource, BufferBinding, BufferUsages};

use crate::gpu::Gpu;
use crate::pipeline::Pipeline;

/// The bind groups kept. A loop takes its buffers from the pool in turn, so it repeats a few.
const CAPACITY: usize = 2048;

/// A pipeline's serial, and each buffer's with its offset.
type BindGroupKey = (u64, SmallVec<[(u64, usize); 8]>);

/// Makes buffers, and remembers their bind groups: making one costs more than a dispatch.
#[derive(Default)]
pub(crate) struct Bindings {
    serials: AtomicU64,
    groups: Mutex<FxHashMap<BindGroupKey, wgpu::BindGroup>>,
}

pub(crate) struct Buffer {
    pub raw: wgpu::Buffer,
    serial: u64,
    bindings: Arc<Bindings>,
    /// What frees its memory, where dropping the handle does not.
    pub on_drop: Option<Release>,
}

type Release = Box<dyn FnOnce(&wgpu::Buffer) + Send + Sync>;

impl Drop for Buffer {
    fn drop(&mut self) {
        // A bind group keeps its buffers' memory.
        self.bindings
            .groups
            .lock()
            .retain(|(_, buffers), _| buffers.iter().all(|&(serial, _)| serial != self.serial));
        if let Some(release) = self.on_drop.take() {
            release(&self.raw);
        }
    }
}

impl Bindings {
    pub fn buffer(self: &Arc<Self>, gpu: &Gpu, bytes: usize) -> Result<Buffer> {
        let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        usage.set(BufferUsages::VERTEX | BufferUsages::INDEX, gpu.is_users);
        gpu.buffer(bytes, usage).map(|raw| self.adopt(raw))
    }

    pub fn adopt(self: &Arc<Self>, raw: wgpu::Buffer) -> Buffer {
        Buffer { raw, serial: self.serials.fetch_add(1, Relaxed), bindings: self.clone(), on_drop: None }
    }

    /// `buffers` as `pipeline` takes them, with `uniforms` if it takes its parameters so.
    pub fn group(
        &self,
        gpu: &Gpu,
        pipeline: &Pipeline,
        buffers: &[(&Buffer, usize)],
        uniforms: &wgpu::Buffer,
    ) -> Result<wgpu::BindGroup> {
        let key =
            (pipeline.serial, buffers.iter().map(|&(buffer, offset)| (buffer.serial, offset)).collect());
        if let Some(group) = self.groups.lock().get(&key) {
            return Ok(group.clone());
        }
        let storage = buffers.iter().map(|&(buffer, offset)| BufferBinding {
            buffer: &buffer.raw,
            offset: offset as u64,
            size: None,
        });
        let uniform =
            pipeline.uniform.map(|size| BufferBinding { buffer: uniforms, offset: 0, size: Some(size) });
        let entries: Vec<_> = (0..)
            .zip(storage.chain(uniform))
            .map(|(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: BindingResource::Buffer(buffer),
            })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let group =
            gpu.attempt(|| gpu.device.create_bind_group(&descriptor), |cause| error::driver(gpu.id, cause))?;
        let mut groups = self.groups.lock();
        if groups.len() >= CAPACITY {
            groups.clear();
        }
        groups.insert(key, group.clone());
        Ok(group)
    }
}
