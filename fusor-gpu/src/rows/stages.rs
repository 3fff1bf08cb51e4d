//! Builds the second stage of a reduction whose rows were split among workgroups.
//!
//! If 8 workgroups share each of 100 rows, they leave `[100, 8]` partial results. The second stage is an
//! ordinary row program that reduces those, and does the stores of each row.

use fusor_core::ir::{
    Access, Binary, BufferUse, Geometry, RegisterType, RowInstruction, RowOp, RowProgram, RowValue, Scope,
    Storage, Store, Unary,
};

use super::layout::{DimRole, LaunchTiling};

/// Where workgroups that share rows put their results: planes of 32-bit words, so that one buffer holds every
/// type. Each `Reduce` in turn has a plane for each word of its value, then one for any position.
pub(super) struct Partials {
    /// The words in a plane.
    pub plane: usize,
    pub planes: usize,
    /// The workgroups that share a row.
    pub parts: usize,
    /// From one part of a row to the next.
    pub part_stride: usize,
    /// From one row to the next, counting rows in the order of the layout's dimensions.
    pub row_stride: usize,
}

impl Partials {
    pub fn of(program: &RowProgram, geometry: &Geometry, tiling: &LaunchTiling) -> Self {
        let rows: usize = geometry.extents[..program.row_axes].iter().product();
        let parts = tiling.groups(DimRole::Column, geometry);
        let (part_stride, row_stride) =
            if rows > parts && !tiling.layout.meets { (rows, 1) } else { (1, parts) };
        let plane = rows.saturating_mul(parts).saturating_add(3) & !3;
        Partials { plane, planes: planes_of(program, &program.body), parts, part_stride, row_stride }
    }

    pub fn words(&self) -> usize {
        self.plane.saturating_mul(self.planes)
    }
}

/// The planes that the reductions among `lines` take.
pub(super) fn planes_of(program: &RowProgram, lines: &[RowInstruction]) -> usize {
    let planes = |line: &RowInstruction| match line.op {
        RowOp::Reduce(reduction, operand) => {
            program.body[operand.index()].ty.size() / 4 + usize::from(reduction.is_position())
        }
        _ => 0,
    };
    lines.iter().map(planes).sum()
}

/// The program that reduces `partials`, bound after the other buffers, and does the per-row stores.
pub(super) fn second_stage(
    program: &RowProgram,
    geometry: &Geometry,
    tiling: &LaunchTiling,
    partials: &Partials,
) -> (RowProgram, Geometry) {
    let row_axes = program.row_axes;
    let mut stage = StageBuilder {
        program: RowProgram::default(),
        geometry: geometry.clone(),
        source: program.buffers.len(),
        scope: Scope::Element,
    };
    stage.program = RowProgram { column_axes: 1, body: Vec::new(), stores: Vec::new(), ..program.clone() };
    stage.program.buffers.push(BufferUse { storage: Storage::Word(RegisterType::U32), written: false });
    stage.geometry.spans.push(partials.words());

    // Per-row values use no column axis, so one axis of parts can stand for all of those.
    let columns = row_axes..row_axes + program.column_axes;
    stage.geometry.extents.drain(columns.clone());
    stage.geometry.extents.insert(row_axes, partials.parts);
    for access in &mut stage.geometry.accesses {
        access.strides.drain(columns.clone());
        access.strides.insert(row_axes, 0);
    }
    for edge in stage.program.edges.iter_mut().filter(|edge| edge.axis >= row_axes) {
        edge.axis = if columns.contains(&edge.axis) { row_axes } else { row_axes + 1 };
    }

    let mut along =
        Access { strides: stage.geometry.extents.iter().map(|_| 0).collect(), ..Access::default() };
    let mut stride = partials.row_stride;
    let row_dims = tiling.layout.dims.iter().filter(|dim| dim.role == DimRole::Row);
    for &axis in row_dims.flat_map(|dim| dim.axes.iter().rev()) {
        along.strides[axis] = stride as isize;
        stride *= geometry.extents[axis];
    }
    let gathered = Access { index_stride: partials.part_stride as isize, ..along.clone() };
    along.strides[row_axes] = partials.part_stride as isize;

    let stores = program.stores.iter().filter(|store| store.scope == Scope::Row);
    let mut is_needed = vec![false; program.body.len()];
    stores.clone().for_each(|store| is_needed[store.value.index()] = true);
    for (index, line) in program.body.iter().enumerate().rev() {
        if is_needed[index] && !matches!(line.op, RowOp::Reduce(..)) {
            line.op.operands().iter().for_each(|operand| is_needed[operand.index()] = true);
        }
    }

    let mut planes = (0..partials.planes).map(|plane| (plane * partials.plane) as isize);
    let mut next_plane = |access: &Access| Access { offset: planes.next().unwrap_or(0), ..access.clone() };
    let mut renamed = vec![RowValue(0); program.body.len()];
    for (index, line) in program.body.iter().enumerate() {
        if let RowOp::Reduce(reduction, operand) = line.op {
            let ty = program.body[operand.index()].ty;
            let low = next_plane(&along);
            let high = (ty.size() == 8).then(|| next_plane(&along));
            let value = stage.load_value(low, high, ty);
            renamed[index] = stage.push(RowOp::Reduce(reduction, value), line.ty, Scope::Row, 1);
            if reduction.is_position() {
                // Parts are in the order of their columns, so the first best part has the position.
                renamed[index] = stage.load(next_plane(&gathered), Some(renamed[index]));
            }
        } else if is_needed[index] {
            renamed[index] = stage.push(
                line.op.with_operands(|value| renamed[value.index()]),
                line.ty,
                line.scope,
                line.phase,
            );
        }
    }
    stage.program.stores =
        stores.map(|store| Store { value: renamed[store.value.index()], ..*store }).collect();
    (stage.program, stage.geometry)
}

/// A program being made from another.
pub(super) struct StageBuilder {
    pub program: RowProgram,
    pub geometry: Geometry,
    /// The buffer of earlier results.
    pub source: usize,
    /// What those results vary along.
    pub scope: Scope,
}

impl StageBuilder {
    pub fn push(&mut self, op: RowOp, ty: RegisterType, scope: Scope, phase: u32) -> RowValue {
        self.program.body.push(RowInstruction { op, ty, scope, phase });
        RowValue(self.program.body.len() as u32 - 1)
    }

    fn load(&mut self, access: Access, index: Option<RowValue>) -> RowValue {
        self.geometry.accesses.push(access);
        let load = RowOp::Load { buffer: self.source, access: self.geometry.accesses.len() - 1, index };
        let (scope, phase) = if index.is_some() { (Scope::Row, 1) } else { (self.scope, 0) };
        self.push(load, RegisterType::U32, scope, phase)
    }

    /// A value from the planes of its words.
    pub fn load_value(&mut self, low: Access, high: Option<Access>, ty: RegisterType) -> RowValue {
        let mut bits = self.load(low, None);
        if let Some(high) = high {
            let high = self.load(high, None);
            let shift = self.push(RowOp::Constant(32), RegisterType::U64, Scope::Uniform, 0);
            let mut wide = |op| self.push(op, RegisterType::U64, self.scope, 0);
            let low = wide(RowOp::Unary(Unary::Cast(RegisterType::U64), bits));
            let high = wide(RowOp::Unary(Unary::Cast(RegisterType::U64), high));
            let high = wide(RowOp::Binary(Binary::Shl, high, shift));
            bits = wide(RowOp::Binary(Binary::Or, high, low));
        }
        match ty {
            RegisterType::U32 | RegisterType::U64 => bits,
            _ => self.push(RowOp::Unary(Unary::Bitcast(ty), bits), ty, self.scope, 0),
        }
    }
}
