//! Shapes chosen to reach each way that a backend lays work out, held against the oracle.

use crate::oracle::{Binary, Cut, Edge, Op, Reduction, Unary};
use crate::prelude::*;
use crate::programs::{self, Flavour, Id, Mode, Program, Source};

pub const CASES: &[Case] = cases![
    maps,
    narrow_maps,
    row_reductions,
    column_reductions,
    middle_reductions,
    row_statistics,
    column_statistics,
    transposes,
    stencils,
    all_pairs,
    nested_reductions,
    matrix_products,
    scans,
    sorts,
    gathers_and_scatters,
];

/// Checks the results of `build` for each shape.
fn for_shapes(
    cx: &Context,
    shapes: &[&[usize]],
    build: impl Fn(&mut Program, &[usize]) -> Vec<Id>,
) -> Outcome {
    shapes.iter().try_for_each(|shape| {
        crate::harness::progress(format_args!("{shape:?}"));
        let mut program = Program::default();
        let results = build(&mut program, shape);
        program.read_together(&results);
        programs::check(&program, &cx.device(), Mode::Fused).map_err(Stop::Failed)
    })
}

fn input(p: &mut Program, shape: &[usize]) -> Id {
    data(p, DType::F32, Flavour::Signed, shape)
}

fn data(p: &mut Program, dtype: DType, flavour: Flavour, shape: &[usize]) -> Id {
    p.make(dtype, shape, Source::Data(flavour, p.steps.len() as u64))
}

fn binary(p: &mut Program, op: Binary, a: Id, b: Id) -> Id {
    p.apply(Op::Binary(op), &[a, b])
}

fn reduce(p: &mut Program, kind: Reduction, a: Id, axis: usize) -> Id {
    p.apply(Op::Reduce { kind, axes: vec![axis], keep: true }, &[a])
}

/// An input that starts one element into its buffer's rows.
fn misaligned(p: &mut Program, dtype: DType, shape: &[usize]) -> Id {
    let whole = data(p, dtype, Flavour::Signed, &[shape[0], shape[1] + 1]);
    p.apply(Op::Slice(vec![Cut::Range(0, shape[0], 1), Cut::Range(1, shape[1] + 1, 1)]), &[whole])
}

fn maps(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[1, 4096], &[1, 70_003], &[37, 128], &[900, 3]], |p, shape| {
        let (a, row, column) = (input(p, shape), input(p, &shape[1..]), input(p, &[shape[0], 1]));
        let (scaled, shifted) = (binary(p, Binary::Mul, a, row), misaligned(p, DType::F32, shape));
        vec![binary(p, Binary::Add, scaled, column), binary(p, Binary::Sub, shifted, a)]
    })
}

fn narrow_maps(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[1, 1027], &[33, 7], &[16, 64]], |p, shape| {
        let (bytes, halves) = (misaligned(p, DType::U8, shape), data(p, DType::F16, Flavour::Signed, shape));
        let cast = p.apply(Op::Cast(DType::F16), &[bytes]);
        vec![
            binary(p, Binary::Add, bytes, bytes),
            binary(p, Binary::Mul, cast, halves),
            binary(p, Binary::Lt, cast, halves),
        ]
    })
}

/// Sums of whole numbers are exact, so that one lost or doubled term shows.
fn reductions_along(axis: usize) -> impl Fn(&mut Program, &[usize]) -> Vec<Id> {
    move |p, shape| {
        let (whole, real) = (data(p, DType::F32, Flavour::Whole, shape), input(p, shape));
        let reductions = [
            (Reduction::Sum, whole),
            (Reduction::Argmax, whole),
            (Reduction::Argmin, real),
            (Reduction::Max, real),
        ];
        reductions.map(|(kind, a)| reduce(p, kind, a, axis)).to_vec()
    }
}

fn row_reductions(cx: &Context) -> Outcome {
    let shapes: &[&[usize]] = &[&[3000, 3], &[300, 33], &[70, 256], &[40, 1000], &[5, 9001], &[1, 140_001]];
    for_shapes(cx, shapes, reductions_along(1))
}

fn column_reductions(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[3, 3000], &[200, 256], &[1001, 37], &[20_000, 3]], reductions_along(0))
}

fn middle_reductions(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[7, 300, 12], &[300, 5, 7]], reductions_along(1))
}

fn softmax_along(axis: usize) -> impl Fn(&mut Program, &[usize]) -> Vec<Id> {
    move |p, shape| {
        let a = input(p, shape);
        let top = reduce(p, Reduction::Max, a, axis);
        let lowered = binary(p, Binary::Sub, a, top);
        let e = p.apply(Op::Unary(Unary::Exp), &[lowered]);
        let total = reduce(p, Reduction::Sum, e, axis);
        vec![binary(p, Binary::Div, e, total), total]
    }
}

fn row_statistics(cx: &Context) -> Outcome {
    let shapes: &[&[usize]] =
        &[&[2000, 3], &[130, 33], &[20, 1000], &[17, 2048], &[3, 20_001], &[1, 100_000]];
    for_shapes(cx, shapes, softmax_along(1))
}

fn column_statistics(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[5, 1000], &[300, 130]], softmax_along(0))
}

fn transposes(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[1, 128, 192], &[1, 131, 67], &[3, 33, 70], &[2, 1000, 3]], |p, shape| {
        let (a, b) = (input(p, shape), input(p, &[shape[0], shape[2], shape[1]]));
        let transposed = p.apply(Op::Permute(vec![0, 2, 1]), &[b]);
        vec![binary(p, Binary::Sub, a, transposed)]
    })
}

fn stencils(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[70, 256], &[37, 131], &[9, 10, 44]], |p, shape| {
        let a = data(p, DType::I32, Flavour::Signed, shape);
        let mut total = a;
        for (axis, shift) in (0..shape.len()).flat_map(|axis| [(axis, 1), (axis, -1)]) {
            let rolled = p.apply(Op::Roll(shift, axis), &[a]);
            total = binary(p, Binary::Sub, rolled, total);
        }
        for (start, edge) in [(0, Edge::Reflect), (4, Edge::Edge)] {
            let padded = p.apply(Op::Pad(vec![(2, 2); shape.len()], edge), &[a]);
            let window = p.apply(
                Op::Slice(shape.iter().map(|len| Cut::Range(start, start + len, 1)).collect()),
                &[padded],
            );
            total = binary(p, Binary::Sub, window, total);
        }
        vec![total]
    })
}

fn all_pairs(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[256, 256], &[1031, 131]], |p, shape| {
        let (a, b) = (
            data(p, DType::I32, Flavour::Signed, &[shape[0], 1]),
            data(p, DType::I32, Flavour::Signed, &shape[1..]),
        );
        let mixed = binary(p, Binary::Xor, a, b);
        vec![reduce(p, Reduction::Sum, mixed, 1), reduce(p, Reduction::Min, mixed, 1)]
    })
}

fn nested_reductions(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[130, 64, 16], &[500, 5, 3], &[20, 7, 33]], |p, shape| {
        let points = data(p, DType::F32, Flavour::Whole, &[shape[0], 1, shape[2]]);
        let centres = data(p, DType::F32, Flavour::Whole, &shape[1..]);
        let gap = binary(p, Binary::Sub, points, centres);
        let square = binary(p, Binary::Mul, gap, gap);
        let distance = p.apply(Op::Reduce { kind: Reduction::Sum, axes: vec![2], keep: false }, &[square]);
        vec![reduce(p, Reduction::Argmin, distance, 1)]
    })
}

fn matrix_products(cx: &Context) -> Outcome {
    let shapes: &[&[usize]] = &[
        &[1, 128, 8, 128],
        &[1, 131, 9, 70],
        &[1, 1, 300, 70],
        &[1, 70, 300, 1],
        &[50, 3, 4, 5],
        &[1, 4, 3000, 4],
    ];
    for_shapes(cx, shapes, |p, shape| {
        let a = data(p, DType::F32, Flavour::Whole, &shape[..3]);
        let b = data(p, DType::F32, Flavour::Whole, &shape[2..]);
        let stored_by_columns = data(p, DType::F32, Flavour::Whole, &[shape[0], shape[3], shape[2]]);
        let c = p.apply(Op::Permute(vec![0, 2, 1]), &[stored_by_columns]);
        vec![p.apply(Op::Matmul, &[a, b]), p.apply(Op::Matmul, &[a, c])]
    })
}

const LANES: &[&[usize]] = &[&[1, 70_001, 1], &[9, 1500, 1], &[300, 7, 1], &[2, 300, 37]];

fn scans(cx: &Context) -> Outcome {
    for_shapes(cx, LANES, |p, shape| {
        let a = data(p, DType::F32, Flavour::Whole, shape);
        vec![p.apply(Op::Scan(Reduction::Sum, 1), &[a])]
    })
}

fn sorts(cx: &Context) -> Outcome {
    for_shapes(cx, LANES, |p, shape| {
        let (wild, tied) =
            (data(p, DType::F32, Flavour::Wild, shape), data(p, DType::F32, Flavour::Whole, shape));
        vec![p.apply(Op::Sort(1), &[wild]), p.apply(Op::Argsort(1), &[tied])]
    })
}

fn gathers_and_scatters(cx: &Context) -> Outcome {
    for_shapes(cx, &[&[1, 7, 1], &[1, 5000, 1], &[2, 50, 5]], |p, shape| {
        let (a, indices) =
            (data(p, DType::F32, Flavour::Whole, shape), data(p, DType::I32, Flavour::Signed, &[3001]));
        let taken = p.apply(Op::Take { axis: 1, wrap: true }, &[a, indices]);
        vec![taken, p.apply(Op::ScatterAdd(1), &[a, indices, taken])]
    })
}
