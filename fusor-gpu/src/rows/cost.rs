//! Estimates the work of one workgroup of a row kernel, so that its loop and its launches can be kept
//! short.

use fusor_core::ir::{Binary, Geometry, RegisterType, RowInstruction, RowOp, RowProgram, Scope, Unary};

use super::layout::{Dim, DimRole, LaunchTiling};
use super::traffic::{MemoryStream, MemoryTraffic};
use crate::GpuWork;

/// What the cache of a small GPU holds for certain.
const CACHED_BYTES: usize = 128 << 10;
/// The instructions that find an element's coordinates.
const COORDINATES: usize = 4;

/// The whole work of one workgroup.
pub(super) fn of_group(traffic: &MemoryTraffic<'_>, tiling: &LaunchTiling) -> GpuWork {
    of_tile(traffic, &tiling.layout.dims) * tiling.steps
}

/// The work of a workgroup on one tile of `dims`, in all passes.
pub(super) fn of_tile(traffic: &MemoryTraffic<'_>, dims: &[Dim]) -> GpuWork {
    let program = traffic.program;
    let dims = || dims.iter().filter(|dim| dim.role != DimRole::Inner);
    let inner = traffic.extent(&traffic.inner);
    let repeats = |line: &RowInstruction| match line.scope {
        Scope::Uniform => 0,
        Scope::Row | Scope::Element => 1,
        Scope::Inner => inner,
    };
    let element: GpuWork =
        program.body.iter().map(|line| of_line(program, traffic.geometry, line) * repeats(line)).sum();
    let arithmetic = (element + GpuWork::instructions(COORDINATES, RegisterType::U32))
        * dims().map(Dim::span).product::<usize>();

    let moved = |stream: &MemoryStream| {
        let walked = || dims().filter(|dim| stream.varies_along(&dim.axes));
        let axes = walked().flat_map(|dim| &dim.axes).chain(&traffic.inner);
        let each = axes.map(|&axis| stream.cost_along(axis)).filter(|&bytes| bytes > 0).min();
        let points = walked().map(Dim::span).product::<usize>();
        GpuWork::bytes(each.unwrap_or(0))
            * points
            * if stream.varies_along(&traffic.inner) { inner } else { 1 }
    };
    let is_large = |stream: &&MemoryStream| stream.footprint.saturating_mul(stream.size) > CACHED_BYTES;
    let memory: GpuWork = traffic.streams.iter().filter(is_large).map(moved).sum();
    // Without a loop, values stay in registers from pass to pass.
    (arithmetic + memory) * if dims().any(|dim| dim.looped) { program.phases() as usize } else { 1 }
}

/// The instructions of one element of a map.
pub(crate) fn cell_work(program: &RowProgram, geometry: &Geometry) -> GpuWork {
    program.body.iter().map(|line| of_line(program, geometry, line)).sum()
}

fn of_line(program: &RowProgram, geometry: &Geometry, line: &RowInstruction) -> GpuWork {
    let ty = computed_in(program, line);
    match line.op {
        RowOp::Constant(_) | RowOp::Scalar(_) => GpuWork(0),
        RowOp::Load { buffer, index, .. } => {
            let bytes = geometry.spans[buffer].saturating_mul(program.buffers[buffer].storage.size());
            GpuWork::instructions(3, RegisterType::U32)
                + GpuWork::scattered(usize::from(index.is_some() && bytes > CACHED_BYTES))
        }
        RowOp::MathFn(..) => GpuWork::instructions(48, ty),
        RowOp::MathFn2(..) => GpuWork::instructions(96, ty),
        RowOp::Binary(Binary::Div | Binary::Rem, ..) if !ty.is_float() => {
            GpuWork::instructions(8 * ty.size(), ty)
        }
        RowOp::Binary(Binary::Div, ..) | RowOp::Unary(Unary::Sqrt, _) => GpuWork::instructions(12, ty),
        // These take a few instructions to keep a NaN or a position.
        RowOp::Reduce(..) | RowOp::Nested(..) | RowOp::Binary(Binary::Min | Binary::Max, ..) => {
            GpuWork::instructions(3, ty)
        }
        _ => GpuWork::instructions(1, ty),
    }
}

/// The widest type among a line's result and operands.
fn computed_in(program: &RowProgram, line: &RowInstruction) -> RegisterType {
    let operands = line.op.operands().into_iter().map(|operand| program.body[operand.index()].ty);
    operands.fold(line.ty, |widest, ty| if ty.size() > widest.size() { ty } else { widest })
}
