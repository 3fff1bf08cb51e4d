//! Shows an array of pixels on a canvas of its size.

use fusor::prelude::*;
use fusor::wgpu;
use wasm_bindgen::Clamped;
use wasm_bindgen::prelude::*;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};

pub enum Screen {
    Gpu(Box<GpuScreen>),
    Cpu(CpuScreen),
}

impl Screen {
    pub fn draw(&self, pixels: &Array<u32>) -> Result<(), JsError> {
        match self {
            Self::Gpu(screen) => screen.draw(pixels),
            Self::Cpu(screen) => screen.draw(pixels),
        }
    }
}

pub struct CpuScreen(CanvasRenderingContext2d);

impl CpuScreen {
    pub fn open(canvas: &HtmlCanvasElement) -> Result<Self, JsError> {
        let context = canvas.get_context("2d").ok().flatten();
        Ok(Self(context.ok_or_else(|| JsError::new("the canvas has no 2-D context"))?.unchecked_into()))
    }

    fn draw(&self, pixels: &Array<u32>) -> Result<(), JsError> {
        let bytes = Vec::from_iter(pixels.as_slice()?.iter().flat_map(|pixel| pixel.to_le_bytes()));
        let image = ImageData::new_with_u8_clamped_array(Clamped(&bytes), pixels.shape()[1] as u32);
        image
            .and_then(|image| self.0.put_image_data(&image, 0.0, 0.0))
            .map_err(|cause| JsError::new(&format!("{cause:?}")))
    }
}

/// It draws straight from the buffer that fusor computed into.
pub struct GpuScreen {
    gpu: wgpu::Device,
    queue: wgpu::Queue,
    surface: wgpu::Surface<'static>,
    configuration: wgpu::SurfaceConfiguration,
    pipeline: wgpu::RenderPipeline,
}

impl GpuScreen {
    /// With fusor's device on the same GPU. `None` if the browser has no WebGPU, and then the canvas is untouched.
    pub async fn open(canvas: &HtmlCanvasElement) -> Result<Option<(Self, Device)>, JsError> {
        let instance = wgpu::Instance::default();
        let Ok(adapter) = instance.request_adapter(&Default::default()).await else { return Ok(None) };
        let Ok((gpu, queue)) = adapter.request_device(&Default::default()).await else { return Ok(None) };
        let surface = instance.create_surface(wgpu::SurfaceTarget::Canvas(canvas.clone()))?;
        let configuration = surface.get_default_config(&adapter, 1, 1);
        let configuration = configuration.ok_or_else(|| JsError::new("WebGPU cannot draw on the canvas"))?;
        let module = &gpu.create_shader_module(wgpu::include_wgsl!("screen.wgsl"));
        let pipeline = gpu.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(configuration.format.into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        let device = Device::from_wgpu(&gpu, &queue)?;
        Ok(Some((Self { gpu, queue, surface, configuration, pipeline }, device)))
    }

    pub fn resize(&self, [rows, columns]: [usize; 2]) {
        let (height, width) = (rows as u32, columns as u32);
        self.surface.configure(
            &self.gpu,
            &wgpu::SurfaceConfiguration { width, height, ..self.configuration.clone() },
        );
    }

    fn draw(&self, pixels: &Array<u32>) -> Result<(), JsError> {
        let buffer = pixels.as_wgpu_buffer()?;
        let bindings = self.gpu.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.binding() }],
        });
        let wgpu::CurrentSurfaceTexture::Success(frame) = self.surface.get_current_texture() else {
            return Err(JsError::new("the canvas gave no frame to draw on"));
        };
        let view = &frame.texture.create_view(&Default::default());
        let target = wgpu::RenderPassColorAttachment {
            view,
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let mut encoder = self.gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(target)],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        // The instance's number tells the shader how long a row is.
        let columns = pixels.shape()[1] as u32;
        pass.draw(0..3, columns..columns + 1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
        self.queue.present(frame);
        Ok(())
    }
}
