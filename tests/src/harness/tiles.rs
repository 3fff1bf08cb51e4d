//! Has the planner make every chain of stencils that it can, however small the grids.

use std::cell::Cell;

use fusor_core::ir::{Target, Tiles};
use fusor_core::runtime::Executor;

use super::case::{Context, Outcome};
use super::intercept::Hooks;

thread_local! {
    static TILES: Cell<Option<Tiles>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Tiled;

impl Hooks for Tiled {
    fn target(&self, real: &dyn Executor) -> Target {
        let forced = |own| Target { tiles: Some(own), cached_bytes: 0, byte_cost: 1 << 30, ..real.target() };
        TILES.get().map_or_else(|| real.target(), forced)
    }
}

/// Runs `body` where [`with_tiles`] has its effect. On a GPU that is a process of its own.
pub fn prepared(cx: &Context, body: impl FnOnce() -> Outcome) -> Outcome {
    if cx.role.backend == fusor::BackendKind::Cpu {
        return body();
    }
    cx.intercepted::<Tiled>(body)
}

/// Runs `work` with the active device's chains in these `tiles`.
pub fn with_tiles<R>(tiles: Tiles, work: impl FnOnce() -> R) -> R {
    let device = fusor::get_active_device().expect("the harness has set it");
    // Plans are found by their functions alone.
    device.trim();
    TILES.set(Some(tiles));
    let result = work();
    TILES.set(None);
    device.trim();
    result
}
