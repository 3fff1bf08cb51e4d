//! One open wgpu device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fusor_core::ir::info::DeviceInfo;
use fusor_core::ir::{Grid, Placement};
use fusor_core::{Result, error};
use fusor_gpu::driver::{Author, Direction, Driver, Slice};
use fusor_gpu::{Capabilities, KernelSource, ParameterBlock};
use wgpu::{BufferUsages, Features};

use crate::adapter::Adapter;
use crate::batch::{Batcher, Fence};
use crate::bindings::{Bindings, Buffer};
use crate::checker::SubmissionChecker;
use crate::gpu::Gpu;
use crate::pipeline::Pipeline;
use crate::staging::Staging;

pub(crate) struct Wgpu {
    pub batcher: Arc<Batcher>,
    pub bindings: Arc<Bindings>,
    capabilities: Capabilities,
    toolchain: Option<String>,
    speed: u32,
}

impl Wgpu {
    /// The driver of a device that is open.
    pub fn on(gpu: Gpu, adapter: &Adapter, info: &DeviceInfo) -> Result<Self> {
        let toolchain =
            || format!("{:?}", (&info.name, &info.api_version, &info.driver_version, &info.extensions));
        let about = &adapter.about;
        if about.backend == wgpu::Backend::Vulkan && about.device_type != wgpu::DeviceType::Cpu {
            fusor_gpu::exit::keep_children_from_destructors();
        }
        let checker =
            SubmissionChecker::is_needed(about).then(|| SubmissionChecker::new(&gpu)).transpose()?;
        let mut driver = Self {
            speed: least_speed(adapter),
            batcher: Batcher::start(gpu, checker)?,
            bindings: Arc::default(),
            capabilities: adapter.capabilities(),
            toolchain: adapter.features.contains(Features::PIPELINE_CACHE).then(toolchain),
        };
        driver.capabilities.liberties = fusor_gpu::probe(&driver)?;
        Ok(driver)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.batcher.gpu
    }

    /// The time from the first timestamp of `queries` to the second.
    fn elapsed(&self, queries: &wgpu::QuerySet) -> Result<Duration> {
        let (gpu, mut ticks) = (self.gpu(), [0u64; 2]);
        let bytes = size_of_val(&ticks);
        let resolved = gpu.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        let mut staging = Staging::new(gpu, bytes, Direction::Download)?;
        self.batcher.submit_with(|encoder| encoder.resolve_query_set(queries, 0..2, &resolved, 0))?;
        self.wait(&staging.read(&self.batcher, &resolved, 0, bytes)?)?;
        staging.collect(gpu, 0, bytemuck::bytes_of_mut(&mut ticks))?;
        let nanoseconds =
            ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(gpu.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}

/// See [`Driver::speed`]. wgpu tells neither compute units nor clocks, so this goes by the class of GPU.
fn least_speed(adapter: &Adapter) -> u32 {
    let about = &adapter.about;
    // On Vulkan these came with NVIDIA's Turing, AMD's RDNA 3 and Intel's Arc.
    let has_matrix_units = about.backend == wgpu::Backend::Vulkan
        && adapter.offered.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
    match about.device_type {
        wgpu::DeviceType::DiscreteGpu if has_matrix_units => 16,
        wgpu::DeviceType::DiscreteGpu => 4,
        _ if about.name.starts_with("Apple M") => 8,
        _ => 1,
    }
}

impl Driver for Wgpu {
    type Buffer = Buffer;
    type Staging = Staging;
    type Kernel = Pipeline;
    type Fence = Fence;

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn speed(&self) -> Option<u32> {
        Some(self.speed)
    }

    fn allocate(&self, bytes: usize, _placement: Placement) -> Result<Buffer> {
        self.bindings.buffer(self.gpu(), bytes)
    }

    fn copy(
        &self,
        (source, from): Slice<'_, Self>,
        (target, to): Slice<'_, Self>,
        bytes: usize,
    ) -> Result<()> {
        let [from, to, bytes] = [from, to, bytes].map(|number| number as u64);
        self.batcher
            .submit_with(|encoder| encoder.copy_buffer_to_buffer(&source.raw, from, &target.raw, to, bytes))
            .map(drop)
    }

    fn staging(&self, bytes: usize, direction: Direction) -> Result<Staging> {
        Staging::new(self.gpu(), bytes, direction)
    }

    unsafe fn write(
        &self,
        source: &[u8],
        staging: &mut Staging,
        target: Slice<'_, Self>,
        _idle: bool,
    ) -> Result<Fence> {
        staging.write(&self.batcher, source, &target.0.raw, target.1)
    }

    unsafe fn read(
        &self,
        source: Slice<'_, Self>,
        staging: &mut Staging,
        bytes: usize,
        _idle: bool,
    ) -> Result<Fence> {
        staging.read(&self.batcher, &source.0.raw, source.1, bytes)
    }

    unsafe fn collect(&self, staging: &mut Staging, skip: usize, target: &mut [u8]) -> Result<()> {
        staging.collect(self.gpu(), skip, target)
    }

    fn toolchain(&self) -> Option<&str> {
        self.toolchain.as_deref()
    }

    fn compile(&self, source: &KernelSource, author: Author) -> Result<(Pipeline, Option<Vec<u8>>)> {
        // SAFETY: there are no cached contents.
        unsafe { Pipeline::new(self.gpu(), source, author, None) }
    }

    unsafe fn load(&self, source: &KernelSource, author: Author, binary: &[u8]) -> Result<Pipeline> {
        // SAFETY: the caller vouches that `compile` gave it.
        unsafe { Pipeline::new(self.gpu(), source, author, Some(binary)) }.map(|(pipeline, _)| pipeline)
    }

    unsafe fn dispatch(
        &self,
        kernel: &Pipeline,
        buffers: &[Slice<'_, Self>],
        block: ParameterBlock,
        grid: Grid,
    ) -> Result<()> {
        let bindings = self.bindings.group(self.gpu(), kernel, buffers, &self.batcher.uniforms)?;
        self.batcher.note(kernel, bindings, bytemuck::cast_slice(&block), grid.groups)
    }

    fn flush(&self) -> Result<()> {
        self.batcher.flush()?;
        self.gpu().check()
    }

    fn fence(&self) -> Result<Fence> {
        self.batcher.fence()
    }

    fn has_passed(&self, fence: &Fence) -> Result<bool> {
        self.batcher.poll(fence, false)
    }

    fn wait(&self, fence: &Fence) -> Result<()> {
        self.batcher.poll(fence, true).map(drop)
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let (gpu, start) = (self.gpu(), Instant::now());
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let create =
            || gpu.attempt(|| gpu.device.create_query_set(&descriptor), |cause| error::driver(gpu.id, cause));
        let queries = gpu.device.features().contains(Features::TIMESTAMP_QUERY).then(create).transpose()?;
        self.batcher.set_timestamps(queries.clone());
        let done = work().and_then(|()| self.wait(&self.fence()?));
        let stamped = self.batcher.set_timestamps(None);
        done?;
        queries.filter(|_| stamped).map_or(Ok(start.elapsed()), |queries| self.elapsed(&queries))
    }
}
