//! A program as the Rust that would run it.

use std::fmt;

use super::program::{Id, Program, Source, Step};
use crate::oracle::{Binary, Cut, Edge, Op, Tensor, Transform, Unary};

/// Longer inputs are named by their seed instead.
const LISTED_LIMIT: usize = 48;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.steps.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            match step {
                Step::Make { id, dtype, shape, source } => {
                    write!(f, "let v{id} = {};", constructor(source, &source.tensor(*dtype, shape)))
                }
                Step::Apply {
                    id,
                    op: op @ (Op::Assign(_) | Op::Place | Op::Put(_) | Op::ScatterAdd(_)),
                    operands,
                } => {
                    let call = expression(op, &[&[*id], &operands[1..]].concat());
                    write!(f, "let mut v{id} = v{}.clone(); {call};", operands[0])
                }
                Step::Apply { id, op, operands } => write!(f, "let v{id} = {};", expression(op, operands)),
                Step::Eval(id) => write!(f, "v{id}.eval()?;"),
                Step::Batch(ids) => write!(f, "device.resolve_batch(&[{}])?;", references(ids)),
                Step::Read(id) => write!(f, "v{id}.to_vec()?;"),
                Step::Drop(id) => write!(f, "drop(v{id});"),
            }?;
        }
        Ok(())
    }
}

fn constructor(source: &Source, Tensor { dtype, shape, values }: &Tensor) -> String {
    let call = match source {
        Source::Scalar(value) => format!("scalar({value:?})?"),
        Source::Full(value) => format!("full({shape:?}, {value:?})?"),
        Source::Arange => format!("arange(0, {}, 1)?.cast::<{dtype}>()?.reshape({shape:?})?", values.len()),
        Source::Uniform(seed) => return format!("Rng::new({seed}).uniform::<f32>({shape:?})?"),
        _ if values.len() <= LISTED_LIMIT => format!("from_vec(vec!{values:?}, {shape:?})?"),
        Source::Data(..) => format!("from_vec(/* {source:?} */, {shape:?})?"),
        Source::Listed(_) => format!("from_vec(/* {:?} and so on */, {shape:?})?", &values[..LISTED_LIMIT]),
    };
    format!("Array::<{dtype}>::{call}")
}

fn references(ids: &[Id]) -> String {
    ids.iter().map(|id| format!("&v{id}")).collect::<Vec<_>>().join(", ")
}

/// `FloorDiv` as `floor_div`.
fn method(name: impl fmt::Debug) -> String {
    let letter = |(i, c): (usize, char)| {
        format!("{}{}", if i > 0 && c.is_uppercase() { "_" } else { "" }, c.to_lowercase())
    };
    format!("{name:?}").char_indices().map(letter).collect()
}

fn slice(cuts: &[Cut]) -> String {
    let entry = |cut: &Cut| match cut {
        Cut::Range(start, end, 1) => format!("{start}..{end}"),
        Cut::Range(start, end, step) => format!("{start}..{end};{step}"),
        Cut::At(position) => position.to_string(),
        Cut::NewAxis => "NewAxis".into(),
    };
    format!("s![{}]", cuts.iter().map(entry).collect::<Vec<_>>().join(", "))
}

fn symbol(op: Binary) -> Option<&'static str> {
    use Binary::*;
    let position = [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr].iter().position(|&other| other == op)?;
    Some(["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"][position])
}

fn expression(op: &Op, operands: &[Id]) -> String {
    let (a, rest) = (operands[0], references(&operands[1..]));
    let rule = |wrap: &bool| if *wrap { "OutOfRange::Wrap" } else { "OutOfRange::Clip" };
    let call = match op {
        Op::Unary(Unary::Neg) => return format!("-&v{a}"),
        Op::Unary(Unary::Not) => return format!("!&v{a}"),
        Op::Unary(op) => return format!("v{a}.{}()", method(op)),
        Op::Powi(n) => return format!("v{a}.powi({n})"),
        Op::Concat(axis) => return format!("concat(&[{}], {axis})?", references(operands)),
        Op::Stack(axis) => return format!("stack(&[{}], {axis})?", references(operands)),
        Op::FromParts => return format!("Array::from_parts(&v{a}, {rest})?"),
        Op::Transform(Transform::Irfft(len), axis) => return format!("fft::irfft(&v{a}, {len}, {axis})?"),
        Op::Transform(kind, axis) => return format!("fft::{}(&v{a}, {axis})?", method(kind)),
        Op::TopK { k, axis, positions } => {
            return format!("v{a}.top_k({k}, {axis})?.{}", u8::from(*positions));
        }
        Op::Unique { counts } => return format!("v{a}.unique_counts()?.{}", u8::from(*counts)),
        Op::ByKey(kind, axis) => return format!("v{a}.{}_by_key({rest}, {axis})?.1", method(kind)),
        Op::Variance { axes, ddof, root } => {
            format!("{}({axes:?}, {ddof})", if *root { "std" } else { "var" })
        }
        Op::Convolve => return format!("signal::convolve(&v{a}, {rest}, Mode::Full)?"),
        Op::Statistic(kind, axis) => format!("{}(Keep({axis}))", method(kind)),
        Op::Put(axis) => format!("put_with({rest}, {axis}, OutOfRange::Wrap)"),
        Op::Diff(times, axis) => format!("diff({times}, {axis})"),
        Op::Search { right } => {
            format!("searchsorted({rest}, Side::{})", if *right { "Right" } else { "Left" })
        }
        Op::Compress(axis) => format!("compress({rest}, {axis})"),
        Op::Binary(op) => match symbol(*op) {
            Some(symbol) => return format!("&v{a} {symbol} {rest}"),
            None => format!("{}({rest})", method(op)),
        },
        Op::Select
        | Op::MulAdd
        | Op::Clip
        | Op::Matmul
        | Op::Isin
        | Op::Nonzero
        | Op::Extract
        | Op::Place => format!("{}({rest})", method(op)),
        Op::Cast(dtype) => format!("cast::<{dtype}>()"),
        Op::Bitcast(dtype) => format!("bitcast::<{dtype}>()"),
        Op::Reduce { kind, axes, keep: true } => format!("{}(Keep({axes:?}))", method(kind)),
        Op::Reduce { kind, axes, keep: false } => format!("{}({axes:?})", method(kind)),
        Op::Wrapping { kind, axis, running: true } => format!("wrapping_cum{}({axis})", method(kind)),
        Op::Wrapping { kind, axis, running: false } => format!("wrapping_{}({axis})", method(kind)),
        Op::Scan(kind, axis) => format!("cum{}({axis})", method(kind)),
        Op::Sort(axis) => format!("sort({axis})"),
        Op::Argsort(axis) => format!("argsort({axis})"),
        Op::ScatterAdd(axis) => format!("scatter_add_with({rest}, {axis}, OutOfRange::Wrap)"),
        Op::Reshape(shape) => format!("reshape({shape:?})"),
        Op::Permute(axes) => format!("permute({axes:?})"),
        Op::Broadcast(shape) => format!("broadcast_to({shape:?})"),
        Op::Flip(axis) => format!("flip({axis})"),
        Op::Roll(shift, axis) => format!("roll({shift}, {axis})"),
        Op::Slice(cuts) => format!("slice({})", slice(cuts)),
        Op::Assign(cuts) => format!("assign({}, {rest})", slice(cuts)),
        Op::Pad(widths, Edge::Constant) => {
            format!("pad(&{widths:?}, Boundary::Constant(v{}.item()?))", operands[1])
        }
        Op::Pad(widths, edge) => format!("pad(&{widths:?}, Boundary::{edge:?})"),
        Op::Tile(counts) => format!("tile({counts:?})"),
        Op::Repeat(count, axis) => format!("repeat({count}, {axis})"),
        Op::Windows(window, axis) => format!("sliding_window_view({window}, {axis})"),
        Op::Diagonal(offset) => format!("diagonal({offset}, -2, -1)"),
        Op::Tril(offset) => format!("tril({offset})"),
        Op::Triu(offset) => format!("triu({offset})"),
        Op::Take { axis, wrap } => format!("take_with({rest}, {axis}, {})", rule(wrap)),
        Op::TakeAlong { axis, wrap } => format!("take_along_axis_with({rest}, {axis}, {})", rule(wrap)),
    };
    format!("v{a}.{call}?")
}
