//! Row programs.
//!
//! A program is [flattened](flat), [tiled](tiling) and cut into [passes](pass). Each pass has one
//! [kernel], which the [interpreter] or native code runs on the tiles that [walk] hands it.

mod engine;
mod flat;
mod interpreter;
mod kernel;
#[cfg(target_arch = "x86_64")]
mod native;
mod pack;
mod partials;
mod pass;
#[cfg(all(test, unix, target_endian = "little"))]
mod tests;
mod tiling;
mod walk;

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::backend::{KernelReport, Launch, Prepared};
use fusor_core::program::{Geometry, Program};

pub(crate) use engine::Compiler;
use engine::Runnable;
pub use engine::{Engine, engine, set_engine};
use flat::Flat;
use kernel::{Extent, Order};
use partials::Records;
use pass::{Goal, Pass, Space};
use tiling::{Tiling, View};

use crate::host::Isa;

/// A pass with the code that runs it.
struct Stage {
    pass: Pass,
    code: Arc<Runnable>,
}

/// A row program, ready to run at its sizes.
pub(crate) struct RowTask {
    flat: Flat,
    tiling: Tiling,
    stages: Vec<Stage>,
    /// The stores that are made once for each row.
    row_stage: Option<Stage>,
    records: Records,
    /// The size of the launch's scratch, if units share rows: a record for each.
    partials: Vec<usize>,
    /// How far a step along a tile's column axis moves the position in the row.
    position_stride: usize,
    isa: Isa,
    stack_offset: usize,
    frame_offset: usize,
    workspace_bytes: usize,
}

impl RowTask {
    pub(crate) fn new(program: &Program, geometry: &Geometry, compiler: &Compiler, engine: Engine) -> Self {
        let flat = Flat::new(program, geometry);
        let tiling = Tiling::new(&flat);
        let (rows, columns) = (&tiling.rows.cuts, &tiling.columns.cuts);

        let mut space = Space::default();
        let mut stage = |goal: Goal<'_>| {
            let (pass, kernel) = Pass::new(&flat, &goal, &mut space);
            Stage { pass, code: compiler.compile(kernel, engine) }
        };
        let largest = tiling.extent(rows.longest, columns.longest);
        let stages = (0..flat.passes).map(|pass| {
            let stores = if pass + 1 == flat.passes { &flat.element_stores[..] } else { &[] };
            stage(Goal { view: tiling.view, largest, stores, reducing: pass..pass + 1 })
        });
        let stages: Vec<Stage> = stages.collect();
        let row_stage = (!flat.row_stores.is_empty()).then(|| {
            let view = View { lanes: rows.axis, steps: flat.spare_axis(), order: Order::Along };
            let largest = Extent { lanes: rows.longest, steps: 1 };
            stage(Goal { view, largest, stores: &flat.row_stores, reducing: 0..0 })
        });

        let records = Records::new(&flat, rows.longest, engine.isa());
        let shares_rows = tiling.groups > 1 && (records.bytes > 0 || row_stage.is_some());
        let partials = (tiling.rows.count * tiling.groups * records.bytes).max(1);
        let frame = stages.iter().chain(&row_stage).map(|stage| stage.code.frame_bytes()).max();
        Self {
            partials: shares_rows.then_some(partials).into_iter().collect(),
            position_stride: flat.extents[columns.axis + 1..].iter().product(),
            isa: engine.isa(),
            stack_offset: space.take(records.stack_bytes(tiling.columns.count)),
            frame_offset: space.take(frame.unwrap_or(0)),
            workspace_bytes: space.bytes,
            flat,
            tiling,
            stages,
            row_stage,
            records,
        }
    }
}

impl Prepared for RowTask {
    fn scratch(&self) -> &[usize] {
        &self.partials
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { walk::launch(self, launch) };
        Ok(())
    }

    fn describe(&self) -> Vec<KernelReport> {
        let Tiling { view, rows, columns, groups, .. } = &self.tiling;
        let layout = match view.order {
            _ if self.flat.row_axes == self.flat.spare_axis() => "map",
            Order::Along => "vectors along rows",
            Order::Across => "vectors across rows",
        };
        let name = format!(
            "{layout}, {}, {} units of {}×{} tiles",
            self.stages[0].code.engine(),
            rows.count * groups,
            rows.cuts.longest,
            columns.cuts.longest
        );
        let passes = self.stages.iter().chain(&self.row_stage).enumerate();
        let source = passes.map(|(number, stage)| format!("pass {number}: {}", stage.code)).collect();
        vec![KernelReport { name, source: Some(source) }]
    }
}
