//! The work of a row kernel's workgroup.

use fusor_core::ir::{Binary, RegisterType, RowInstruction, RowOp, RowProgram, Scope, Unary};

use super::layout::{Dim, Role, Tiling};
use super::traffic::{Stream, Traffic};
use crate::Work;

/// What the cache of a small GPU holds for certain.
const CACHED_BYTES: usize = 128 << 10;
/// The instructions that find an element's coordinates.
const COORDINATES: usize = 4;

/// The whole work of one workgroup.
pub(super) fn of_group(traffic: &Traffic<'_>, tiling: &Tiling) -> Work {
    of_tile(traffic, &tiling.layout.dims) * tiling.steps
}

/// The work of a workgroup on one tile of `dims`, in all passes.
pub(super) fn of_tile(traffic: &Traffic<'_>, dims: &[Dim]) -> Work {
    let program = traffic.program;
    let dims = || dims.iter().filter(|dim| dim.role != Role::Inner);
    let inner = traffic.extent(&traffic.inner);
    let repeats = |line: &RowInstruction| match line.scope {
        Scope::Uniform => 0,
        Scope::Row | Scope::Element => 1,
        Scope::Inner => inner,
    };
    let element: Work = program.body.iter().map(|line| of_line(traffic, line) * repeats(line)).sum();
    let arithmetic = (element + Work::instructions(COORDINATES, RegisterType::U32))
        * dims().map(Dim::span).product::<usize>();

    let moved = |stream: &Stream| {
        let walked = || dims().filter(|dim| stream.varies_along(&dim.axes));
        let axes = walked().flat_map(|dim| &dim.axes).chain(&traffic.inner);
        let each = axes.map(|&axis| stream.cost_along(axis)).filter(|&bytes| bytes > 0).min();
        let points = walked().map(Dim::span).product::<usize>();
        Work::bytes(each.unwrap_or(0)) * points * if stream.varies_along(&traffic.inner) { inner } else { 1 }
    };
    let is_large = |stream: &&Stream| stream.footprint.saturating_mul(stream.size) > CACHED_BYTES;
    let memory: Work = traffic.streams.iter().filter(is_large).map(moved).sum();
    // Without a loop, values stay in registers from pass to pass.
    (arithmetic + memory) * if dims().any(|dim| dim.looped) { program.phases() as usize } else { 1 }
}

fn of_line(traffic: &Traffic<'_>, line: &RowInstruction) -> Work {
    let program = traffic.program;
    let ty = computed_in(program, line);
    match line.op {
        RowOp::Constant(_) | RowOp::Scalar(_) => Work(0),
        RowOp::Load { buffer, index, .. } => {
            let bytes = traffic.geometry.spans[buffer].saturating_mul(program.buffers[buffer].storage.size());
            Work::instructions(3, RegisterType::U32)
                + Work::scattered(usize::from(index.is_some() && bytes > CACHED_BYTES))
        }
        RowOp::MathFn(..) => Work::instructions(48, ty),
        RowOp::MathFn2(..) => Work::instructions(96, ty),
        RowOp::Binary(Binary::Div | Binary::Rem, ..) if !ty.is_float() => {
            Work::instructions(8 * ty.size(), ty)
        }
        RowOp::Binary(Binary::Div, ..) | RowOp::Unary(Unary::Sqrt, _) => Work::instructions(12, ty),
        // These take a few instructions to keep a NaN or a position.
        RowOp::Reduce(..) | RowOp::Nested(..) | RowOp::Binary(Binary::Min | Binary::Max, ..) => {
            Work::instructions(3, ty)
        }
        _ => Work::instructions(1, ty),
    }
}

/// The widest type among a line's result and operands.
fn computed_in(program: &RowProgram, line: &RowInstruction) -> RegisterType {
    let operands = line.op.operands().into_iter().map(|operand| program.body[operand.index()].ty);
    operands.fold(line.ty, |widest, ty| if ty.size() > widest.size() { ty } else { widest })
}
