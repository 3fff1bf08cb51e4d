//! Runs row programs, the fused maps and reductions, on the CPU.
//!
//! A program is [flattened](flat), [tiled](tiling) and cut into [passes](pass). Each pass has one
//! [kernel], which the [interpreter] or native code runs on the tiles that [walk] hands it.

mod cells;
mod chain;
mod engine;
mod flat;
mod interpreter;
mod kernel;
mod locality;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod native;
mod pack;
mod partials;
mod pass;
#[cfg(all(test, any(unix, windows), target_endian = "little"))]
mod tests;
mod tiling;
mod walk;
mod zones;

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::{Geometry, RowProgram};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use cells::Cells;
pub(crate) use chain::ChainTask;
pub(crate) use engine::Compiler;
use engine::Runnable;
pub use engine::{Engine, engine, set_engine};
use flat::Flat;
use kernel::{Order, StreamRole};
use partials::Records;
use pass::{Kept, Pass, SpaceAllocator};
use tiling::{InChain, Tiling};
use zones::Zone;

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
    /// One for each pass. With zones, that of the largest.
    stages: Vec<Stage>,
    /// The largest zone, and the others with their stages.
    zones: (Zone, Vec<(Zone, Stage)>),
    /// The stores that are made once for each row.
    row_stage: Option<Stage>,
    cells: Cells,
    records: Records,
    /// The size of the launch's scratch, if units share rows: a record for each.
    partials: Vec<usize>,
    /// How far a step along a tile's column axis moves the position in the row.
    position_stride: usize,
    /// Whether any store goes past the caches.
    streams: bool,
    /// How many of a launch's scalars are the program's own.
    scalars: usize,
    isa: Isa,
    stack_offset: usize,
    frame_offset: usize,
    workspace_bytes: usize,
}

impl RowTask {
    pub(crate) fn new(
        program: &RowProgram,
        geometry: &Geometry,
        compiler: &Compiler,
        engine: Engine,
        in_chain: Option<InChain<'_>>,
    ) -> Self {
        let whole = Flat::new(program, geometry, &Default::default());
        let zones = Zone::all(program, &whole);
        let flat =
            zones.first().map_or_else(|| whole.clone(), |largest| Flat::new(program, geometry, largest));
        let tiling =
            in_chain.map_or_else(|| Tiling::new(&flat), |in_chain| Tiling::in_chain(&flat, in_chain));
        let (rows, columns) = (&tiling.rows.cuts, &tiling.columns.cuts);

        let mut space = SpaceAllocator::default();
        let stage = |(pass, kernel)| Stage { pass, code: compiler.compile(kernel, engine) };
        let kept = Kept::all(&flat, &tiling, &mut space);
        let passes =
            (0..flat.passes).map(|pass| Pass::over_elements(&flat, &tiling, pass, &kept, &mut space));
        let stages: Vec<Stage> = passes.map(stage).collect();
        let in_zone = |zone: &(Zone, _)| {
            (
                zone.0,
                stage(Pass::over_elements(&Flat::new(program, geometry, zone), &tiling, 0, &[], &mut space)),
            )
        };
        let others = Vec::from_iter(zones.iter().skip(1).map(in_zone));
        let row_stage =
            (!whole.row_stores.is_empty()).then(|| stage(Pass::over_rows(&whole, &tiling, &mut space)));

        let records = Records::new(&flat, rows.longest, engine.isa());
        let shares_rows = tiling.groups > 1 && (records.bytes > 0 || row_stage.is_some());
        let partials = (tiling.rows.count * tiling.groups * records.bytes).max(1);
        let all = || stages.iter().chain(&row_stage).chain(others.iter().map(|(_, stage)| stage));
        let frame = all().map(|stage| stage.code.frame_bytes()).max();
        let ports = all().map(|stage| stage.pass.ports.len()).max().unwrap_or(0);
        Self {
            cells: Cells::new(&flat, stages.len() + usize::from(row_stage.is_some()), ports),
            partials: shares_rows.then_some(partials).into_iter().collect(),
            position_stride: flat.extents[columns.axis + 1..].iter().product(),
            streams: all().flat_map(|stage| &stage.pass.ports).any(|port| port.role == StreamRole::Streamed),
            scalars: program.scalars.len(),
            isa: engine.isa(),
            stack_offset: space.take(records.stack_bytes(tiling.columns.count)),
            frame_offset: space.take(frame.unwrap_or(0)),
            workspace_bytes: space.bytes,
            flat,
            tiling,
            stages,
            zones: (zones.first().map(|zone| zone.0).unwrap_or_default(), others),
            row_stage,
            records,
        }
    }

    /// That of a pass in one of the other zones, or in the largest. The row stage counts as the last pass.
    fn stage(&self, pass: usize, zone: Option<usize>) -> &Stage {
        let own = zone.map(|zone| &self.zones.1[zone].1).or(self.stages.get(pass));
        own.or(self.row_stage.as_ref()).expect("it has that pass")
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
