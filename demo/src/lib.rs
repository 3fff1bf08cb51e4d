//! The `fluid` example in a browser. `page/main.js` calls `Demo::frame` for each frame; `cargo xtask demo` serves both.

#![cfg(target_family = "wasm")]

#[path = "../../fusor/examples/fluid/flow.rs"]
mod flow;
mod screen;

use fusor::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::HtmlCanvasElement;

use self::flow::{Fluid, Stir};
use self::screen::{CpuScreen, GpuScreen, Screen};

/// The rows and columns of the tank on a GPU, and on one core or a software GPU.
const FINE: [usize; 2] = [288, 512];
const COARSE: [usize; 2] = [144, 256];

/// A tank, and the canvas that shows it.
#[wasm_bindgen]
pub struct Demo {
    fluid: Fluid,
    screen: Screen,
    backend: String,
}

#[wasm_bindgen]
impl Demo {
    /// Computes with WebGPU if the browser has it, and else on the CPU.
    pub async fn start(canvas: HtmlCanvasElement) -> Result<Demo, JsError> {
        std::panic::set_hook(Box::new(|panic| web_sys::console::error_1(&panic.to_string().into())));
        let (screen, device) = match GpuScreen::open(&canvas).await? {
            Some((screen, device)) => (Screen::Gpu(screen.into()), device),
            None => (Screen::Cpu(CpuScreen::open(&canvas)?), Device::cpu()),
        };
        let info = device.info();
        let (backend, size) = match info.kind {
            DeviceKind::Cpu => (format!("CPU ({})", info.extensions.join(", ")), COARSE),
            DeviceKind::Software => ("WebGPU (a software adapter)".into(), COARSE),
            _ => ("WebGPU".into(), FINE),
        };
        canvas.set_height(size[0] as u32);
        canvas.set_width(size[1] as u32);
        if let Screen::Gpu(screen) = &screen {
            screen.resize(size);
        }
        set_device(&device);
        Ok(Self { fluid: Fluid::new(size)?, screen, backend })
    }

    /// What computes, in words.
    #[wasm_bindgen(getter)]
    pub fn backend(&self) -> String {
        self.backend.clone()
    }

    /// Whether the browser has given it WebGPU.
    #[wasm_bindgen(getter, js_name = hasWebGpu)]
    pub fn has_webgpu(&self) -> bool {
        matches!(self.screen, Screen::Gpu(_))
    }

    /// Takes a step, and draws it. `stroke` is where the pointer was and is, each down and across from 0 to 1. With none, the fluid
    /// stirs itself.
    pub async fn frame(&mut self, stroke: Vec<f32>) -> Result<(), JsError> {
        self.fluid.step(match stroke[..] {
            [y0, x0, y1, x1] => Stir { from: [y0, x0], to: [y1, x1] },
            _ => Stir::wandering(self.fluid.steps()),
        })?;
        let pixels = self.fluid.pixels()?;
        self.screen.draw(&pixels)?;
        // Nothing else keeps the page from queueing work faster than the GPU does it.
        Ok(pixels.device().sync_async().await?)
    }
}
