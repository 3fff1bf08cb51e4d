//! Splits a row program into several, which pass their reductions on through a buffer.
//!
//! A softmax of one huge row is too much work for one workgroup. As three programs (the maximum, the sum,
//! the division), each can share the row among many.
//!
//! The buffer is bound after the program's own. Like a split reduction's, it is planes of 32-bit words:
//! each `Reduce` in turn has a plane for each word of its result, with a word for each row.

use fusor_core::ir::{
    Access, Binary, BufferUse, Geometry, RegisterType, RowInstruction, RowOp, RowProgram, RowValue, Scope,
    Storage, Store, Unary,
};

use super::layout::LaunchTiling;
use super::stages::{self, Partials, StageBuilder};

/// Programs to run in turn, and the words of the buffer that they share.
pub(super) struct Spilled {
    pub words: usize,
    pub programs: Vec<(RowProgram, Geometry)>,
}

/// A program for each pass, so that workgroups can share rows that are too much work for one.
pub(super) fn by_pass(program: &RowProgram, geometry: &Geometry) -> Spilled {
    let last = program.phases();
    let pass = |pass| one_pass(program, geometry, pass, pass == last);
    Spilled { words: words(program, geometry), programs: (1..=last).map(pass).collect() }
}

/// For a program of one pass and one row: a program that takes the first column axis as rows, which
/// can go in bands, and one that reduces its results. `None` unless that saves some of the `needed` words.
pub(super) fn by_axis(
    program: &RowProgram,
    geometry: &Geometry,
    tiling: &LaunchTiling,
    needed: usize,
) -> Option<Spilled> {
    let has_positions =
        program.body.iter().any(|line| matches!(line.op, RowOp::Reduce(op, _) if op.is_position()));
    let stores_elements = program.stores.iter().any(|store| store.scope == Scope::Element);
    if program.column_axes < 2 || program.phases() > 1 || has_positions || stores_elements {
        return None;
    }
    let first = RowProgram {
        row_axes: program.row_axes + 1,
        column_axes: program.column_axes - 1,
        ..program.clone()
    };
    let (plane, words) = (plane(&first, geometry), words(&first, geometry));
    let parts = geometry.extents[program.row_axes];
    let partials = Partials { plane, planes: words / plane, parts, part_stride: 1, row_stride: parts };
    (words < needed).then(|| Spilled {
        words,
        programs: vec![
            one_pass(&first, geometry, 1, false),
            stages::second_stage(program, geometry, tiling, &partials),
        ],
    })
}

/// The words in a plane.
fn plane(program: &RowProgram, geometry: &Geometry) -> usize {
    geometry.extents[..program.row_axes].iter().product::<usize>().next_multiple_of(4)
}

/// The words that hold every reduction of `program`.
pub(super) fn words(program: &RowProgram, geometry: &Geometry) -> usize {
    let reductions = program.body.iter().filter(|line| matches!(line.op, RowOp::Reduce(..)));
    plane(program, geometry).saturating_mul(reductions.map(|line| line.ty.size() / 4).sum())
}

/// Loads the reductions of earlier passes and does those of `pass`. It spills them, unless it `finishes`
/// with the program's own stores.
fn one_pass(program: &RowProgram, geometry: &Geometry, pass: u32, finishes: bool) -> (RowProgram, Geometry) {
    let mut stage = StageBuilder {
        program: RowProgram { body: Vec::new(), stores: Vec::new(), ..program.clone() },
        geometry: geometry.clone(),
        source: program.buffers.len(),
        scope: Scope::Row,
    };
    stage.program.buffers.push(BufferUse { storage: Storage::Word(RegisterType::U32), written: !finishes });
    stage.geometry.spans.push(words(program, geometry));

    let is_reduction = |line: &RowInstruction| matches!(line.op, RowOp::Reduce(..));
    let stores = program.stores.iter().filter(|_| finishes);
    let mut is_needed: Vec<bool> =
        program.body.iter().map(|line| is_reduction(line) && line.phase == pass).collect();
    stores.clone().for_each(|store| is_needed[store.value.index()] = true);
    for (index, line) in program.body.iter().enumerate().rev() {
        if is_needed[index] && !(is_reduction(line) && line.phase < pass) {
            line.op.operands().iter().for_each(|operand| is_needed[operand.index()] = true);
        }
    }

    let mut rows = Access { strides: geometry.extents.iter().map(|_| 0).collect(), ..Access::default() };
    for axis in 0..program.row_axes {
        rows.strides[axis] = geometry.extents[axis + 1..program.row_axes].iter().product::<usize>() as isize;
    }
    let mut offsets = (0..).step_by(plane(program, geometry));
    let mut next_plane = || Access { offset: offsets.next().unwrap_or(0), ..rows.clone() };
    let mut renamed = vec![RowValue(0); program.body.len()];
    for (index, line) in program.body.iter().enumerate() {
        let planes = is_reduction(line).then(|| (next_plane(), (line.ty.size() == 8).then(&mut next_plane)));
        renamed[index] = match planes {
            _ if !is_needed[index] => continue,
            Some((low, high)) if line.phase < pass => stage.load_value(low, high, line.ty),
            _ => {
                let op = line.op.with_operands(|value| renamed[value.index()]);
                let value = stage.push(op, line.ty, line.scope, line.phase.saturating_sub(pass - 1));
                if let Some((low, high)) = planes.filter(|_| !finishes) {
                    store_words(&mut stage, value, line.ty, low, high);
                }
                value
            }
        };
    }
    stage.program.stores.extend(stores.map(|store| Store { value: renamed[store.value.index()], ..*store }));
    (stage.program, stage.geometry)
}

/// Stores the result of a reduction, as [`StageBuilder::load_value`] reads it.
fn store_words(
    stage: &mut StageBuilder,
    value: RowValue,
    ty: RegisterType,
    low: Access,
    high: Option<Access>,
) {
    let unary =
        |stage: &mut StageBuilder, op, value, ty| stage.push(RowOp::Unary(op, value), ty, Scope::Row, 1);
    let unsigned = ty.unsigned();
    let bits = if ty == unsigned { value } else { unary(stage, Unary::Bitcast(unsigned), value, unsigned) };
    let words = match high {
        None => vec![(low, bits)],
        Some(high) => {
            let shift = stage.push(RowOp::Constant(32), RegisterType::U64, Scope::Uniform, 0);
            let upper = stage.push(RowOp::Binary(Binary::Shr, bits, shift), RegisterType::U64, Scope::Row, 1);
            let narrow = |(access, wide)| {
                (access, unary(stage, Unary::Cast(RegisterType::U32), wide, RegisterType::U32))
            };
            [(low, bits), (high, upper)].map(narrow).into()
        }
    };
    for (access, value) in words {
        let store =
            Store { buffer: stage.source, access: stage.geometry.accesses.len(), value, scope: Scope::Row };
        stage.geometry.accesses.push(access);
        stage.program.stores.push(store);
    }
}
