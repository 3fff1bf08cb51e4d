//! Compiles WGSL into a compute pipeline.

use std::cell::OnceCell;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusor_core::runtime::wait::CAN_BLOCK;
use fusor_core::{Result, error};
use fusor_gpu::driver::Author;
use fusor_gpu::{ENTRY_POINT, KernelSource};
use wgpu::{BufferBindingType, ShaderRuntimeChecks};

use crate::gpu::Gpu;

pub(crate) struct Pipeline {
    /// Never used again for another.
    pub serial: u64,
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// The size of the parameter block, if it is a uniform and not immediate data.
    pub uniform: Option<NonZero<u64>>,
}

impl Pipeline {
    /// The pipeline and, where the API has them, the contents of its cache.
    ///
    /// # Safety
    /// `cached` is such contents.
    pub unsafe fn new(
        gpu: &Gpu,
        source: &KernelSource,
        author: Author,
        cached: Option<&[u8]>,
    ) -> Result<(Self, Option<Vec<u8>>)> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let (device, failed) = (&gpu.device, |log| error::compile(gpu.id, log));
        let module = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl((&*source.text).into()),
        };
        let checks = match author {
            Author::Fusor => ShaderRuntimeChecks::unchecked(),
            Author::User => ShaderRuntimeChecks::checked(),
        };
        let log = OnceCell::new();
        let parse = || {
            // SAFETY: generated kernels stay in bounds, end their loops and never divide by zero.
            let module = unsafe { device.create_shader_module_trusted(module, checks) };
            if CAN_BLOCK {
                log.get_or_init(|| pollster::block_on(module.get_compilation_info()).messages);
            }
            module
        };
        // The error itself leaves out what is wrong with the source.
        let module = gpu.attempt(parse, |cause| match log.get().and_then(|messages| messages.first()) {
            Some(first) => error::compile(gpu.id, first.message.trim()),
            None => failed(cause),
        })?;

        let uniform = NonZero::new(source.parameter_bytes as u64).filter(|_| !source.immediate);
        let storage =
            source.written.iter().map(|written| (BufferBindingType::Storage { read_only: !written }, None));
        let entries: Vec<_> = (0..)
            .zip(storage.chain(uniform.map(|size| (BufferBindingType::Uniform, Some(size)))))
            .map(|(binding, (ty, min_binding_size))| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: ty == BufferBindingType::Uniform,
                    min_binding_size,
                },
                count: None,
            })
            .collect();
        let create = || {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            });
            let cache = device.features().contains(wgpu::Features::PIPELINE_CACHE).then(|| {
                let descriptor = wgpu::PipelineCacheDescriptor { label: None, data: cached, fallback: true };
                // SAFETY: the caller vouches for the contents.
                unsafe { device.create_pipeline_cache(&descriptor) }
            });
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label: None,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: if source.immediate { source.parameter_bytes as u32 } else { 0 },
                })),
                module: &module,
                entry_point: Some(ENTRY_POINT),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: author == Author::User,
                    ..Default::default()
                },
                cache: cache.as_ref(),
            });
            let contents = cache.filter(|_| cached.is_none()).and_then(|cache| cache.get_data());
            (Self { serial: SERIALS.fetch_add(1, Relaxed), raw, layout, uniform }, contents)
        };
        gpu.attempt(create, failed)
    }
}
