//! A wgpu device that the user has opened, with their own buffers and passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fusor::wgpu::{self, BufferUsages};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_renderer_draws_a_simulation_with_no_copy,
    a_lent_buffer_is_kept_and_row_major,
    a_users_buffer_is_read_in_order_and_never_written,
    bad_buffers_are_refused_and_harm_nothing,
    the_users_features_and_limits_are_kept_to,
    unsuitable_devices_are_refused,
];

const READABLE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// What an application has.
struct App {
    raw: wgpu::Device,
    queue: wgpu::Queue,
}

impl App {
    fn open(cx: &Context, limits: wgpu::Limits) -> Outcome<Self> {
        Self::asking(cx, |_| (wgpu::Features::empty(), limits))
    }

    /// Opens the adapter under test once more.
    fn asking(
        cx: &Context,
        wanted: impl FnOnce(&wgpu::Adapter) -> (wgpu::Features, wgpu::Limits),
    ) -> Outcome<Self> {
        if cx.device().backend() != BackendKind::Wgpu {
            return skip("wgpu's");
        }
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let adapters =
            pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(wgpu::Backends::PRIMARY));
        let adapter = adapters.iter().find(|own| own.get_info().name == cx.device().info().name);
        let adapter = adapter.expect("fusor has found it");
        let (required_features, required_limits) = wanted(adapter);
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (raw, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
        Ok(Self { raw, queue })
    }

    fn with_fusor(cx: &Context) -> Outcome<(Self, Device)> {
        let app = Self::open(cx, wgpu::Limits::default())?;
        let device = Device::from_wgpu(&app.raw, &app.queue)?;
        Ok((app, device))
    }

    fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    fn shader(&self, source: &str) -> wgpu::ShaderModule {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        self.raw.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source })
    }

    /// Submits what `encode` records, and gives the `size` bytes that it puts in its buffer.
    fn read(
        &self,
        size: u64,
        encode: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Outcome<Vec<u8>> {
        let target = self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.raw.create_command_encoder(&Default::default());
        encode(&mut encoder, &target);
        self.queue.submit([encoder.finish()]);
        target.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.raw.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(target.get_mapped_range(..)?.to_vec())
    }

    /// The `len` integers of a binding, as a compute pass of the user's sees them.
    fn seen(&self, source: wgpu::BindingResource<'_>, len: u32) -> Outcome<Vec<i32>> {
        let module = self.shader(
            "@group(0) @binding(0) var<storage> source: array<i32>;
             @group(0) @binding(1) var<storage, read_write> seen: array<i32>;
             @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) at: vec3u) { seen[at.x] = source[at.x]; }",
        );
        let pipeline = self.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let (seen, layout) = (self.buffer(4 * u64::from(len), READABLE), &pipeline.get_bind_group_layout(0));
        let entries = &[(0, source), (1, seen.as_entire_binding())]
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
        let group = self.raw.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        let bytes = self.read(seen.size(), |encoder, target| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(len, 1, 1);
            drop(pass);
            encoder.copy_buffer_to_buffer(&seen, 0, target, 0, seen.size());
        })?;
        Ok(bytes.as_chunks().0.iter().map(|&word| i32::from_ne_bytes(word)).collect())
    }

    /// The pixels of a line of 256 that are lit by points at these places along it.
    fn draw(&self, places: wgpu::BufferSlice<'_>, count: u32) -> Outcome<Vec<usize>> {
        let module = &self.shader(
            "@vertex fn place(@location(0) x: f32) -> @builtin(position) vec4f { return vec4f((x + 0.5) / 128 - 1, 0, 0, 1); }
             @fragment fn light() -> @location(0) vec4f { return vec4f(1); }",
        );
        let (format, attributes) = (wgpu::TextureFormat::R8Unorm, &wgpu::vertex_attr_array![0 => Float32]);
        let layout =
            wgpu::VertexBufferLayout { array_stride: 4, step_mode: wgpu::VertexStepMode::Vertex, attributes };
        let pipeline = self.raw.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[Some(layout)],
            },
            primitive: wgpu::PrimitiveState {
                topology: wgpu::PrimitiveTopology::PointList,
                ..Default::default()
            },
            depth_stencil: None,
            multisample: Default::default(),
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(format.into())],
            }),
            multiview_mask: None,
            cache: None,
        });
        let line = self.raw.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: 256, ..Default::default() },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let pixels = self.read(256, |encoder, buffer| {
            let view = &line.create_view(&Default::default());
            let ops = wgpu::Operations {
                load: wgpu::LoadOp::Clear(wgpu::Color::BLACK),
                store: wgpu::StoreOp::Store,
            };
            let color_attachments = &[Some(wgpu::RenderPassColorAttachment {
                view,
                depth_slice: None,
                resolve_target: None,
                ops,
            })];
            let mut pass = encoder
                .begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
            pass.set_pipeline(&pipeline);
            pass.set_vertex_buffer(0, places);
            pass.draw(0..count, 0..1);
            drop(pass);
            encoder.copy_texture_to_buffer(
                line.as_image_copy(),
                wgpu::TexelCopyBufferInfo { buffer, layout: Default::default() },
                line.size(),
            );
        })?;
        Ok((0..256).filter(|&at| pixels[at] > 0).collect())
    }
}

fn wrap(device: &Device, buffer: &wgpu::Buffer, len: usize) -> Result<Array<i32>> {
    // SAFETY: the cases use no array after they have written to its buffer.
    unsafe { device.from_wgpu_buffer(buffer, [len]) }
}

fn a_renderer_draws_a_simulation_with_no_copy(cx: &Context) -> Outcome {
    let (app, device) = App::with_fusor(cx)?;
    ensure!(device != cx.device() && device == Device::from_wgpu(&app.raw, &app.queue)?);
    let mut places = device.from_vec(vec![0_f32, 50.0, 100.0], [3])?;
    let speeds = device.from_vec(vec![1_f32, 2.0, 3.0], [3])?;
    let before = device.stats();
    for frame in 1..=5 {
        places += &speeds;
        assert_eq!(app.draw(places.as_wgpu_buffer()?.slice(), 3)?, [frame, 50 + 2 * frame, 100 + 3 * frame]);
    }
    let after = device.stats();
    assert_eq!(after.kernels_launched - before.kernels_launched, 5);
    assert_eq!(
        (after.bytes_uploaded, after.bytes_downloaded, after.bytes_copied),
        (before.bytes_uploaded, 0, 0)
    );
    check_equal(&places.to_device(&cx.device())?, &[3], &[5.0, 60.0, 115.0])
}

fn a_lent_buffer_is_kept_and_row_major(cx: &Context) -> Outcome {
    let (app, device) = App::with_fusor(cx)?;
    let mut whole = device.arange(0, 256, 1)?.reshape([4, 64])? * 2;
    let (lent, expected) = (whole.as_wgpu_buffer()?, whole.to_vec()?);
    let row = whole.slice(s![2])?.as_wgpu_buffer()?;
    ensure!(row.buffer() == lent.buffer() && (row.offset(), row.size()) == (lent.offset() + 512, 256));
    drop(row);
    let corner = whole.slice(s![1, 3..5])?;
    let inline = corner.to_placement(Placement::Inline)?;
    for view in [
        whole.slice(s![2])?,
        whole.t(),
        corner,
        inline,
        whole.to_placement(Placement::Host)?,
        device.full([5], 7)?,
    ] {
        assert_eq!(app.seen(view.as_wgpu_buffer()?.binding(), view.len() as u32)?, view.to_vec()?);
    }
    for _ in 0..3 {
        whole += 1;
        whole.eval()?;
    }
    assert_eq!(app.seen(lent.binding(), 256)?, expected);
    drop((lent, whole));
    assert_eq!(device.stats().bytes_live, 0);
    Ok(())
}

fn a_users_buffer_is_read_in_order_and_never_written(cx: &Context) -> Outcome {
    let (app, device) = App::with_fusor(cx)?;
    let (buffer, mut results) = (app.buffer(512, READABLE), Vec::new());
    for frame in 0..20 {
        app.queue.write_buffer(&buffer, 0, &i32::to_ne_bytes(frame).repeat(128));
        results.push(wrap(&device, &buffer, 101)? + 1);
        results[frame as usize].eval()?;
    }
    for (result, frame) in results.iter().zip(1..) {
        check_equal(result, &[101], &[frame; 101])?;
    }
    let mut array = wrap(&device, &buffer, 128)?;
    ensure!(*array.as_wgpu_buffer()?.buffer() == buffer);
    check_equal(&array, &[128], &[19; 128])?;
    array.assign(s![..2], 0)?;
    assert_eq!(array.sum(..)?.item()?, 126 * 19);
    drop(array);
    // This would take the buffer if it were in the pool.
    device.arange(0, 128, 1)?.eval()?;
    assert_eq!(app.seen(buffer.as_entire_binding(), 128)?, [19; 128]);
    Ok(())
}

fn bad_buffers_are_refused_and_harm_nothing(cx: &Context) -> Outcome {
    let (app, reported) = (App::open(cx, wgpu::Limits::default())?, Arc::new(AtomicUsize::new(0)));
    let counter = reported.clone();
    app.raw.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, SeqCst)));
    let (device, other) = (Device::from_wgpu(&app.raw, &app.queue)?, App::open(cx, wgpu::Limits::default())?);
    let (good, destroyed) = (app.buffer(512, READABLE), app.buffer(512, READABLE));
    destroyed.destroy();
    let mapped = wgpu::BufferDescriptor { label: None, size: 512, usage: READABLE, mapped_at_creation: true };
    let buffers = [
        (app.buffer(512, BufferUsages::VERTEX), "COPY_SRC and STORAGE"),
        (app.buffer(512, BufferUsages::STORAGE), "usage COPY_SRC"),
        (app.buffer(256, READABLE), "at least 512"),
        (app.buffer(400, READABLE), "multiple of 256"),
        (destroyed, "destroyed"),
        (app.raw.create_buffer(&mapped), "mapped"),
        (other.buffer(512, READABLE), "cannot read the buffer"),
    ];
    for (buffer, words) in &buffers {
        check_error(wrap(&device, buffer, 100), &["from_wgpu_buffer", words])?;
    }
    for wrong in [Device::cpu(), cx.device()] {
        check_error(wrap(&wrong, &good, 100), &[&wrong.to_string(), "Device::from_wgpu"])?;
        check_error(wrong.full([4], 1)?.as_wgpu_buffer(), &["as_wgpu_buffer", "Device::from_wgpu"])?;
    }
    check_error(wrap(&device, &good, 0)?.as_wgpu_buffer(), &["empty"])?;
    check_equal(&(wrap(&device, &good, 100)? + 1), &[100], &[1; 100])?;

    ensure!(reported.load(SeqCst) == 0, "fusor's errors reached the user's callback");
    app.buffer(4, BufferUsages::empty());
    ensure!(reported.load(SeqCst) == 1, "the user's callback was replaced");
    check_equal(&(device.arange(0, 2, 1)? + 1), &[2], &[1, 2])
}

fn the_users_features_and_limits_are_kept_to(cx: &Context) -> Outcome {
    let program = |device: &Device| {
        let a = device.arange(0, 64 * 64, 1)?.reshape([64, 64])? % 7;
        a.cast::<f32>()?.matmul(&a.t().cast()?)?.sort(1)?.cast::<i64>()?.cumsum(0)?.to_vec()
    };
    let wanted = wgpu::Features::all() - wgpu::Features::all_experimental_mask();
    let richest = App::asking(cx, |adapter| (adapter.features() & wanted, adapter.limits()))?;
    for app in [App::open(cx, wgpu::Limits::default())?, richest] {
        let device = Device::from_wgpu(&app.raw, &app.queue)?;
        let has_f64 = app.raw.features().contains(wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64);
        ensure!(device.supports(DType::F64) == has_f64);
        ensure!(device.info().max_buffer_size <= app.raw.limits().max_storage_buffer_binding_size);
        let (found, profile) = device.profile(|| program(&device));
        ensure!(found? == program(&Device::cpu())? && !profile.kernels.is_empty());
    }
    Ok(())
}

fn unsuitable_devices_are_refused(cx: &Context) -> Outcome {
    let (small, usual) =
        (App::open(cx, wgpu::Limits::downlevel_defaults())?, App::open(cx, wgpu::Limits::default())?);
    check_error(
        Device::from_wgpu(&small.raw, &small.queue),
        &["from_wgpu", "max_storage_buffers_per_shader_stage"],
    )?;
    check_error(Device::from_wgpu(&usual.raw, &small.queue), &["another device's"]).map(drop)
}
