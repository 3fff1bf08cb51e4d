//! Every elementwise operation of every dtype, at the values where they go wrong.

use crate::oracle::{self, Arithmetic, Binary, Op, Unary, Value};
use crate::prelude::*;
use crate::programs::{self, Mode, Program, Source, special_values};

/// Applies each of `ops` that exists for `dtype` to every `arity` of its special values. One plan
/// holds them all, to keep kernels few.
fn sweep(cx: &Context, dtype: DType, arity: usize, ops: impl Iterator<Item = Op>) -> Outcome {
    cx.require(dtype)?;
    let (specials, mut program) = (special_values(dtype), Program::default());
    let len = specials.len().pow(arity as u32);
    let source = |place: usize| {
        let repeated = |&value: &Value| std::iter::repeat_n(value, specials.len().pow(place as u32));
        Source::Listed(specials.iter().flat_map(repeated).collect())
    };
    let operands: Vec<_> = (0..arity).map(|place| program.make(dtype, &[len], source(place))).collect();
    let empty = source(0).tensor(dtype, &[0]);
    let exists = |op: &Op| oracle::apply(op, &vec![&empty; arity], Arithmetic::Ieee).is_some();
    let results: Vec<_> = ops.filter(exists).map(|op| program.apply(op, &operands)).collect();
    program.read_together(&results);
    let mode = if cx.device().is_cpu() { Mode::Both } else { Mode::Fused };
    programs::check(&program, &cx.device(), mode).map_err(Stop::Failed)
}

fn of_one_operand(cx: &Context, dtype: DType) -> Outcome {
    let targets = cx.device().info().dtypes;
    let conversions = targets.into_iter().flat_map(|target| [Op::Cast(target), Op::Bitcast(target)]);
    let functions = Unary::ALL.iter().map(|&op| Op::Unary(op));
    sweep(cx, dtype, 1, functions.chain(conversions).chain([-2, 0, 3].map(Op::Powi)))
}

fn of_two_operands(cx: &Context, dtype: DType) -> Outcome {
    sweep(cx, dtype, 2, Binary::ALL.iter().map(|&op| Op::Binary(op)))
}

macro_rules! sweeps {
    ($($name:ident: $dtype:ident),* $(,)?) => {
        pub const CASES: &[Case] = &[$(
            Case { name: concat!("unary_", stringify!($name)), run: |cx| of_one_operand(cx, DType::$dtype), alone: false },
            Case { name: concat!("binary_", stringify!($name)), run: |cx| of_two_operands(cx, DType::$dtype), alone: false },
        )*];
    };
}

sweeps! {
    f64: F64, f32: F32, f16: F16, bf16: BF16, complex_f32: Complex64, complex_f64: Complex128, bool: Bool,
    i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64,
}
