//! Runs a program's steps through fusor's public API.

use std::collections::BTreeMap;

use fusor::prelude::*;
use fusor::{Bitwise, Float, Inexact, Integer, Number, OutOfRange, Side, SliceItem, fft, signal};

use super::program::{Id, Source, Step};
use crate::oracle::{
    Binary, Cut, Edge, Op, Reduction, Sample, Statistic, Tensor, Transform, Unary, Value, working_type,
};

/// Evaluates `$body` with `$T` as the element type of `$dtype`, which the oracle has found to be in
/// the family.
macro_rules! with {
    (Float $($rest:tt)*) => { with!([F16 f16, BF16 bf16, F32 f32, F64 f64] $($rest)*) };
    (Part $($rest:tt)*) => { with!([F32 f32, F64 f64] $($rest)*) };
    (Inexact $($rest:tt)*) => {
        with!([F16 f16, BF16 bf16, F32 f32, F64 f64, Complex64 Complex<f32>, Complex128 Complex<f64>] $($rest)*)
    };
    (Integer $($rest:tt)*) => { with!(@integers [] $($rest)*) };
    (Bitwise $($rest:tt)*) => { with!(@integers [, Bool bool] $($rest)*) };
    (Number $($rest:tt)*) => { with!(@numbers [] $($rest)*) };
    (Element $($rest:tt)*) => { with!(@numbers [, Bool bool] $($rest)*) };
    (@numbers [$($more:tt)*] $($rest:tt)*) => {
        with!(@integers [
            , F16 f16, BF16 bf16, F32 f32, F64 f64, Complex64 Complex<f32>, Complex128 Complex<f64> $($more)*
        ] $($rest)*)
    };
    (@integers [$($more:tt)*] $($rest:tt)*) => {
        with!([I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64 $($more)*] $($rest)*)
    };
    ([$($variant:ident $type:ty),*] $T:ident = $dtype:expr => $body:expr) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $type;
                $body
            })*
            other => unreachable!("the oracle allows no {other} here"),
        }
    };
}

/// A variable: an array, and the plain scalar that it stands for, if any.
#[derive(Clone)]
struct Variable(DynArray, Option<Value>);

/// A change in how a program is run that changes none of its values. The plans that its first run
/// left in the cache then look much like the right ones, and are not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twist {
    ColumnMajorInputs,
    InputsAtAnOffset,
    NothingDropped,
}

#[derive(Clone)]
pub struct Machine<'a> {
    device: &'a Device,
    twist: Option<Twist>,
    variables: BTreeMap<Id, Variable>,
}

impl<'a> Machine<'a> {
    pub fn new(device: &'a Device, twist: Option<Twist>) -> Self {
        Self { device, twist, variables: BTreeMap::new() }
    }

    pub fn run(&mut self, step: &Step) -> Result<()> {
        let used: Vec<_> = step.uses().iter().map(|id| &self.variables[id]).collect();
        match step {
            Step::Make { id, dtype, shape, source } => {
                let array = with!(Element T = dtype => laid_out(make::<T>(self.device, shape, source)?, self.twist)?.into());
                let scalar = if let Source::Scalar(value) = source { Some(*value) } else { None };
                self.variables.insert(*id, Variable(array, scalar));
            }
            Step::Apply { id, op, .. } => drop(self.variables.insert(*id, Variable(apply(op, &used)?, None))),
            Step::Eval(_) => with!(Element T = used[0].0.dtype() => used[0].0.typed::<T>()?.eval()?),
            Step::Batch(_) => {
                self.device.resolve_batch(&used.iter().map(|v| &v.0 as &dyn AnyArray).collect::<Vec<_>>())?
            }
            Step::Read(id) => drop(self.read(*id)?),
            Step::Drop(_) if self.twist == Some(Twist::NothingDropped) => {}
            Step::Drop(id) => drop(self.variables.remove(id)),
        }
        Ok(())
    }

    pub fn get(&self, id: Id) -> Option<DynArray> {
        self.variables.get(&id).map(|variable| variable.0.clone())
    }

    pub fn set(&mut self, id: Id, array: DynArray) {
        self.variables.insert(id, Variable(array, None));
    }

    pub fn read(&self, id: Id) -> Result<Tensor> {
        tensor_of(&self.variables[&id].0)
    }
}

pub fn tensor_of(array: &DynArray) -> Result<Tensor> {
    fn values<T: Sample>(array: &DynArray) -> Result<Vec<Value>> {
        Ok(array.typed::<T>()?.to_vec()?.into_iter().map(T::to_value).collect())
    }
    let values = with!(Element T = array.dtype() => values::<T>(array))?;
    Ok(Tensor { dtype: array.dtype(), shape: array.shape().to_vec(), values })
}

pub fn array_of(device: &Device, Tensor { dtype, shape, values }: &Tensor) -> Result<DynArray> {
    with!(Element T = dtype => device.from_vec(values.iter().map(|&value| T::from_value(value)).collect(), shape).map(Into::into))
}

pub fn zeros_like(array: &DynArray) -> DynArray {
    with!(Element T = array.dtype() => array.typed::<T>().expect("that is its type").zeros_like().into())
}

/// Along a new first axis.
pub fn stacked<'a>(rows: impl IntoIterator<Item = &'a DynArray>) -> Result<DynArray> {
    fn of<T: Sample>(rows: &[&DynArray]) -> Result<DynArray> {
        let typed = rows.iter().map(|row| row.typed::<T>()).collect::<Result<Vec<_>>>()?;
        stack(&Vec::from_iter(&typed), 0).map(Into::into)
    }
    let rows = Vec::from_iter(rows);
    with!(Element T = rows[0].dtype() => of::<T>(&rows))
}

fn make<T: Sample>(device: &Device, shape: &[usize], source: &Source) -> Result<Array<T>> {
    match source {
        Source::Scalar(value) => device.scalar(T::from_value(*value)),
        Source::Full(value) => device.full(shape, T::from_value(*value)),
        Source::Arange => {
            device.arange(0, shape.iter().product::<usize>() as u32, 1)?.cast::<T>()?.reshape(shape)
        }
        Source::Uniform(seed) => with_device(device, || Rng::new(*seed).uniform::<f32>(shape))?.cast(),
        Source::Data(..) | Source::Listed(_) => device
            .from_vec(source.tensor(T::DTYPE, shape).values.into_iter().map(T::from_value).collect(), shape),
    }
}

fn laid_out<T: Sample>(array: Array<T>, twist: Option<Twist>) -> Result<Array<T>> {
    let device = array.device();
    match twist {
        _ if array.ndim() == 0 => Ok(array),
        Some(Twist::ColumnMajorInputs) => Ok(device.from_vec(array.t().to_vec()?, array.t().shape())?.t()),
        Some(Twist::InputsAtAnOffset) => {
            let elements = [vec![T::default()], array.to_vec()?].concat();
            device.from_vec(elements, [array.len() + 1])?.slice(s![1..])?.reshape(array.shape())
        }
        _ => Ok(array),
    }
}

fn apply(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    use {Binary as B, Unary as U};
    let a = &operands[0].0;
    let dtype = if *op == Op::Select { operands[1].0.dtype() } else { a.dtype() };
    match op {
        Op::Cast(target) => with!(Element T = target => a.cast::<T>().map(Into::into)),
        Op::Unary(U::Not) | Op::Binary(B::And | B::Or | B::Xor) => {
            with!(Bitwise T = dtype => bitwise::<T>(op, operands))
        }
        Op::Binary(B::Shl | B::Shr) | Op::Wrapping { .. } => {
            with!(Integer T = dtype => integer::<T>(op, operands))
        }
        Op::Unary(U::Neg | U::Abs | U::Signum | U::Square | U::Real | U::Imag | U::Conj)
        | Op::Binary(B::Add | B::Sub | B::Mul | B::Div | B::Rem | B::Pow | B::FloorDiv | B::FloorMod)
        | Op::Reduce { kind: Reduction::Sum | Reduction::Prod, .. }
        | Op::Powi(_)
        | Op::Bitcast(_)
        | Op::MulAdd
        | Op::Scan(Reduction::Sum | Reduction::Prod, _)
        | Op::ByKey(Reduction::Sum | Reduction::Prod, _)
        | Op::Matmul
        | Op::Convolve
        | Op::ScatterAdd(_) => with!(Number T = dtype => number::<T>(op, operands)),
        Op::Unary(_) | Op::Reduce { kind: Reduction::Mean, .. } | Op::Variance { .. } => {
            with!(Inexact T = dtype => inexact::<T>(op, operands))
        }
        Op::Binary(B::Atan2 | B::Hypot | B::Copysign) | Op::Statistic(..) => {
            with!(Float T = dtype => float::<T>(op, operands))
        }
        Op::FromParts | Op::Transform(..) => {
            with!(Part T = working_type(dtype) => complex::<T>(op, operands))
        }
        _ => with!(Element T = dtype => element::<T>(op, operands)),
    }
}

/// Calls `$a.$method(b)`, with `b` as a plain scalar if it is one.
macro_rules! with_operand {
    ($a:ident.$method:ident($b:expr)) => {
        match $b {
            Variable(_, Some(scalar)) => $a.$method(T::from_value(*scalar)),
            Variable(array, None) => $a.$method(array.typed::<T>()?),
        }?
        .into()
    };
}

macro_rules! with_axes {
    ($a:ident.$method:ident($axes:expr, $keep:expr)) => {
        if *$keep { $a.$method(Keep(&$axes[..])) } else { $a.$method(&$axes[..]) }?.into()
    };
}

fn bitwise<T: Bitwise + Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let a = operands[0].0.typed::<T>()?;
    Ok(match op {
        Op::Binary(Binary::And) => with_operand!(a.try_bitand(operands[1])),
        Op::Binary(Binary::Or) => with_operand!(a.try_bitor(operands[1])),
        Op::Binary(_) => with_operand!(a.try_bitxor(operands[1])),
        _ => (!a).into(),
    })
}

fn integer<T: Integer + Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let a = operands[0].0.typed::<T>()?;
    Ok(match op {
        Op::Wrapping { kind: Reduction::Sum, axis, running: true } => a.wrapping_cumsum(*axis)?.into(),
        Op::Wrapping { kind: Reduction::Sum, axis, running: false } => a.wrapping_sum(*axis)?.into(),
        Op::Wrapping { axis, running: true, .. } => a.wrapping_cumprod(*axis)?.into(),
        Op::Wrapping { axis, running: false, .. } => a.wrapping_prod(*axis)?.into(),
        Op::Binary(Binary::Shl) => with_operand!(a.try_shl(operands[1])),
        _ => with_operand!(a.try_shr(operands[1])),
    })
}

fn number<T: Number + Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let (mut a, operand) = (operands[0].0.typed::<T>()?, |i: usize| operands[i].0.typed::<T>());
    Ok(match op {
        Op::Unary(Unary::Neg) => (-a).into(),
        Op::Unary(Unary::Abs) => a.abs().into(),
        Op::Unary(Unary::Signum) => a.signum().into(),
        Op::Unary(Unary::Square) => a.square().into(),
        Op::Unary(Unary::Real) => a.real().into(),
        Op::Unary(Unary::Imag) => a.imag().into(),
        Op::Unary(Unary::Conj) => a.conj().into(),
        Op::Binary(Binary::Add) => with_operand!(a.try_add(operands[1])),
        Op::Binary(Binary::Sub) => with_operand!(a.try_sub(operands[1])),
        Op::Binary(Binary::Mul) => with_operand!(a.try_mul(operands[1])),
        Op::Binary(Binary::Div) => with_operand!(a.try_div(operands[1])),
        Op::Binary(Binary::Rem) => with_operand!(a.try_rem(operands[1])),
        Op::Binary(Binary::Pow) => with_operand!(a.pow(operands[1])),
        Op::Binary(Binary::FloorDiv) => with_operand!(a.floor_div(operands[1])),
        Op::Binary(Binary::FloorMod) => with_operand!(a.floor_mod(operands[1])),
        Op::Reduce { kind: Reduction::Sum, axes, keep } => with_axes!(a.sum(axes, keep)),
        Op::Reduce { axes, keep, .. } => with_axes!(a.prod(axes, keep)),
        Op::Scan(Reduction::Sum, axis) => a.cumsum(*axis)?.into(),
        Op::Scan(_, axis) => a.cumprod(*axis)?.into(),
        Op::ByKey(Reduction::Sum, axis) => a.sum_by_key::<i32>(&operands[1].0.typed()?, *axis)?.1.into(),
        Op::ByKey(_, axis) => a.prod_by_key::<i32>(&operands[1].0.typed()?, *axis)?.1.into(),
        Op::Powi(n) => a.powi(*n).into(),
        Op::Bitcast(target) => with!(Number U = target => a.bitcast::<U>()?.into()),
        Op::MulAdd => a.mul_add(operand(1)?, operand(2)?)?.into(),
        Op::Convolve => signal::convolve(&a, &operand(1)?, signal::Mode::Full)?.into(),
        Op::Matmul => a.matmul(&operand(1)?)?.into(),
        Op::ScatterAdd(axis) => {
            let (indices, values) = (&operands[1].0, operand(2)?);
            with!(Integer I = indices.dtype() => a.scatter_add_with(&indices.typed::<I>()?, values, *axis, OutOfRange::Wrap))?;
            a.into()
        }
        _ => unreachable!("{op:?} is of another family"),
    })
}

/// Calls the method of `$a` that goes with the unary operation, if it is among these.
macro_rules! methods {
    ($a:ident, $op:expr, $otherwise:expr; $($variant:ident $method:ident)*) => {
        match $op {
            $(Op::Unary(Unary::$variant) => $a.$method().into(),)*
            _ => $otherwise,
        }
    };
}

fn inexact<T: Inexact<Part: Sample> + Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let a = operands[0].0.typed::<T>()?;
    Ok(match op {
        Op::Reduce { axes, keep, .. } => with_axes!(a.mean(axes, keep)),
        Op::Variance { axes, ddof, root: false } => a.var(&axes[..], *ddof)?.into(),
        Op::Variance { axes, ddof, root: true } => a.std(&axes[..], *ddof)?.into(),
        _ => methods! { a, op, float::<T::Part>(op, operands)?;
            Sqrt sqrt Recip recip Angle angle IsNan is_nan IsFinite is_finite IsInfinite is_infinite
            Exp exp Exp2 exp2 ExpM1 exp_m1 Ln ln Ln1p ln_1p Log2 log2 Log10 log10
            Sin sin Cos cos Tan tan Asin asin Acos acos Atan atan
            Sinh sinh Cosh cosh Tanh tanh Asinh asinh Acosh acosh Atanh atanh
        },
    })
}

fn float<T: Float + Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let a = operands[0].0.typed::<T>()?;
    Ok(match op {
        Op::Statistic(Statistic::Softmax, axis) => a.softmax(Keep(*axis))?.into(),
        Op::Statistic(Statistic::Logsumexp, axis) => a.logsumexp(Keep(*axis))?.into(),
        Op::Statistic(Statistic::Nansum, axis) => a.nansum(Keep(*axis))?.into(),
        Op::Statistic(Statistic::Median, axis) => a.median(Keep(*axis))?.into(),
        Op::Binary(Binary::Atan2) => with_operand!(a.atan2(operands[1])),
        Op::Binary(Binary::Hypot) => with_operand!(a.hypot(operands[1])),
        Op::Binary(Binary::Copysign) => with_operand!(a.copysign(operands[1])),
        _ => methods! { a, op, unreachable!("{op:?} is of another family");
            Floor floor Ceil ceil Trunc trunc Round round Fract fract Cbrt cbrt
            Erf erf Erfc erfc Gamma gamma LnGamma ln_gamma Sigmoid sigmoid
            ToDegrees to_degrees ToRadians to_radians IsSignNegative is_sign_negative
        },
    })
}

/// What gives or takes complex numbers with parts of type `T`.
fn complex<T: Float>(op: &Op, operands: &[&Variable]) -> Result<DynArray>
where
    Complex<T>: Inexact<Part = T>,
{
    let (real, complex) = (|i: usize| operands[i].0.typed::<T>(), || operands[0].0.typed::<Complex<T>>());
    let is_real = operands[0].0.dtype() == T::DTYPE;
    Ok(match *op {
        Op::Transform(Transform::Fft, axis) if is_real => fft::fft(&real(0)?, axis)?.into(),
        Op::Transform(Transform::Ifft, axis) if is_real => fft::ifft(&real(0)?, axis)?.into(),
        Op::Transform(Transform::Fft, axis) => fft::fft(&complex()?, axis)?.into(),
        Op::Transform(Transform::Ifft, axis) => fft::ifft(&complex()?, axis)?.into(),
        Op::Transform(Transform::Rfft, axis) => fft::rfft(&real(0)?, axis)?.into(),
        Op::Transform(Transform::Irfft(len), axis) => fft::irfft(&complex()?, len, axis)?.into(),
        _ => Array::from_parts(&real(0)?, real(1)?)?.into(),
    })
}

fn element<T: Sample>(op: &Op, operands: &[&Variable]) -> Result<DynArray> {
    let operand = |i: usize| operands[i].0.typed::<T>();
    if *op == Op::Select {
        return Ok(operands[0].0.typed::<bool>()?.select::<T>(operand(1)?, operand(2)?)?.into());
    }
    let a = operand(0)?;
    Ok(match op {
        Op::Binary(Binary::Eq) => with_operand!(a.eq(operands[1])),
        Op::Binary(Binary::Ne) => with_operand!(a.ne(operands[1])),
        Op::Binary(Binary::Lt) => with_operand!(a.lt(operands[1])),
        Op::Binary(Binary::Le) => with_operand!(a.le(operands[1])),
        Op::Binary(Binary::Gt) => with_operand!(a.gt(operands[1])),
        Op::Binary(Binary::Ge) => with_operand!(a.ge(operands[1])),
        Op::Binary(Binary::Minimum) => with_operand!(a.minimum(operands[1])),
        Op::Binary(Binary::Maximum) => with_operand!(a.maximum(operands[1])),
        Op::Clip => a.clip(operand(1)?, operand(2)?)?.into(),
        Op::Reduce { kind: Reduction::Min, axes, keep } => with_axes!(a.min(axes, keep)),
        Op::Reduce { kind: Reduction::Max, axes, keep } => with_axes!(a.max(axes, keep)),
        Op::Reduce { kind: Reduction::Argmin, axes, keep } => with_axes!(a.argmin(axes, keep)),
        Op::Reduce { kind: Reduction::Argmax, axes, keep } => with_axes!(a.argmax(axes, keep)),
        Op::Reduce { kind: Reduction::All, axes, keep } => with_axes!(a.all(axes, keep)),
        Op::Reduce { kind: Reduction::Any, axes, keep } => with_axes!(a.any(axes, keep)),
        Op::Reduce { axes, keep, .. } => with_axes!(a.count_nonzero(axes, keep)),
        Op::Scan(Reduction::Min, axis) => a.cummin(*axis)?.into(),
        Op::Scan(_, axis) => a.cummax(*axis)?.into(),
        Op::ByKey(Reduction::Min, axis) => a.min_by_key::<i32>(&operands[1].0.typed()?, *axis)?.1.into(),
        Op::ByKey(_, axis) => a.max_by_key::<i32>(&operands[1].0.typed()?, *axis)?.1.into(),
        Op::Diff(times, axis) => a.diff(*times, *axis)?.into(),
        Op::Sort(axis) => a.sort(*axis)?.into(),
        Op::Argsort(axis) => a.argsort(*axis)?.into(),
        Op::TopK { k, axis, positions: false } => a.top_k(*k, *axis)?.0.into(),
        Op::TopK { k, axis, positions: true } => a.top_k(*k, *axis)?.1.into(),
        Op::Search { right } => {
            a.searchsorted(operand(1)?, if *right { Side::Right } else { Side::Left })?.into()
        }
        Op::Isin => a.isin(&operand(1)?)?.into(),
        Op::Nonzero => a.nonzero()?.into(),
        Op::Unique { counts: false } => a.unique()?.into(),
        Op::Unique { counts: true } => a.unique_counts()?.1.into(),
        _ => arrange(op, a, &operands[1..])?.into(),
    })
}

fn arrange<T: Sample>(op: &Op, mut a: Array<T>, others: &[&Variable]) -> Result<Array<T>> {
    let rule = |wrap: &bool| if *wrap { OutOfRange::Wrap } else { OutOfRange::Clip };
    match op {
        Op::Reshape(shape) => a.reshape(&shape[..]),
        Op::Permute(axes) => a.permute(&axes[..]),
        Op::Broadcast(shape) => a.broadcast_to(&shape[..]),
        Op::Flip(axis) => a.flip(*axis),
        Op::Roll(shift, axis) => a.roll(*shift, *axis),
        Op::Slice(cuts) => a.slice(items(cuts)),
        Op::Tile(counts) => a.tile(&counts[..]),
        Op::Repeat(count, axis) => a.repeat(*count, *axis),
        Op::Windows(window, axis) => a.sliding_window_view(*window, *axis),
        Op::Diagonal(offset) => a.diagonal(*offset, -2, -1),
        Op::Tril(offset) => a.tril(*offset),
        Op::Triu(offset) => a.triu(*offset),
        Op::Concat(axis) | Op::Stack(axis) => {
            let others = others.iter().map(|part| part.0.typed()).collect::<Result<Vec<_>>>()?;
            let parts: Vec<_> = [&a].into_iter().chain(&others).collect();
            if matches!(op, Op::Concat(_)) { concat(&parts, *axis) } else { stack(&parts, *axis) }
        }
        Op::Pad(widths, Edge::Wrap) => a.pad(widths, Boundary::Wrap),
        Op::Pad(widths, Edge::Edge) => a.pad(widths, Boundary::Edge),
        Op::Pad(widths, Edge::Reflect) => a.pad(widths, Boundary::Reflect),
        Op::Pad(widths, Edge::Constant) => {
            let fill =
                others[0].1.map_or_else(|| others[0].0.typed()?.item(), |fill| Ok(T::from_value(fill)))?;
            a.pad(widths, Boundary::Constant(fill))
        }
        Op::Take { axis, wrap } => {
            with!(Integer I = others[0].0.dtype() => a.take_with(&others[0].0.typed::<I>()?, *axis, rule(wrap)))
        }
        Op::TakeAlong { axis, wrap } => {
            with!(Integer I = others[0].0.dtype() => a.take_along_axis_with(&others[0].0.typed::<I>()?, *axis, rule(wrap)))
        }
        Op::Compress(axis) => a.compress(&others[0].0.typed()?, *axis),
        Op::Put(axis) => {
            let (indices, values) = (&others[0].0, others[1].0.typed::<T>()?);
            with!(Integer I = indices.dtype() => a.put_with(&indices.typed::<I>()?, values, *axis, OutOfRange::Wrap)).map(|()| a)
        }
        Op::Extract => a.extract(&others[0].0.typed()?),
        Op::Place => a.place(&others[0].0.typed()?, others[1].0.typed::<T>()?).map(|()| a),
        Op::Assign(cuts) => a.assign(items(cuts), others[0].0.typed::<T>()?).map(|()| a),
        _ => unreachable!("{op:?} is of another family"),
    }
}

fn items(cuts: &[Cut]) -> Vec<SliceItem> {
    let item = |cut: &Cut| match *cut {
        Cut::Range(start, end, step) => SliceItem::stepped(start..end, step),
        Cut::At(position) => position.into(),
        Cut::NewAxis => NewAxis.into(),
    };
    cuts.iter().map(item).collect()
}
