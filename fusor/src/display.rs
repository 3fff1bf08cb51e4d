//! Printing arrays as NumPy's `print` does.

use std::fmt;

use fusor_core::ir::part_of;
use fusor_core::runtime::wait;
use fusor_core::{DType, Result};
use fusor_ops::rounded;

use crate::element::Exact;
use crate::read::check_readable;
use crate::{Array, Element, s};

/// Larger arrays show only their edges.
const MOST_SHOWN: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 8;

/// Evaluates the array and prints it as NumPy does, with only the edges of one of more than 1,000
/// elements. `{:.3}` sets the most digits after the point. A failure is printed in its place.
///
/// ```
/// # use fusor::prelude::*;
/// let a = Array::from_vec(vec![1.0f32, 2.5, -3.0, 4.0], [2, 2])?;
/// assert_eq!(a.to_string(), "[[ 1.   2.5]\n [-3.   4. ]]");
/// # Ok::<(), Error>(())
/// ```
impl<T: Element> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tensor.node.is_traced() {
            return write!(f, "<traced {} {:?}>", T::DTYPE, self.shape());
        }
        match wait::blocking("printing", "await `to_string_async`", shown(self)) {
            Ok(values) => print(&values, T::DTYPE, self.shape(), f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl<T: Element> Array<T> {
    /// The text that `Display` prints, without blocking while a GPU works.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub async fn to_string_async(&self) -> Result<String> {
        check_readable("to_string", &self.tensor.node)?;
        let values = shown(self).await?;
        Ok(fmt::from_fn(|f| print(&values, T::DTYPE, self.shape(), f)).to_string())
    }
}

async fn shown<T: Element>(array: &Array<T>) -> Result<Vec<Exact>> {
    let array = Array::<T>::of(array.tensor.readable()?);
    // Without its axes of length 1, any array has room for the one more that `edges` takes.
    let shape: Vec<usize> = array.shape().iter().copied().filter(|&len| len != 1).collect();
    let mut cut_axes = (0..shape.len()).filter(|&axis| array.len() > MOST_SHOWN && shape[axis] > 2 * EDGE);
    let edges = cut_axes.try_fold(array.reshape(&shape)?, |array, axis| edges(&array, axis))?;
    Ok(edges.to_vec_async().await?.into_iter().map(crate::element::exact).collect())
}

/// Both ends of an axis as one view, so that a pending array is computed only there.
fn edges<T: Element>(array: &Array<T>, axis: usize) -> Result<Array<T>> {
    let mut shape = array.shape().to_vec();
    let last = std::mem::replace(&mut shape[axis], 2 * EDGE) - EDGE;
    let windows = array.sliding_window_view(EDGE, axis)?.move_axis(axis, 0)?;
    windows.slice(s![..;last])?.move_axis(0, axis)?.move_axis(-1, axis + 1)?.reshape(shape)
}

fn print(values: &[Exact], dtype: DType, shape: &[usize], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match values {
        [] => f.write_str("[]"),
        [value] if shape.is_empty() => {
            let text = scalar(*value, part_of(dtype), f.precision());
            let unsigned = text.trim_start_matches('-');
            f.pad_integral(unsigned.len() == text.len(), "", unsigned)
        }
        _ => {
            let words = words(values, part_of(dtype), f.precision().unwrap_or(DEFAULT_PRECISION));
            let summarised = shape.iter().product::<usize>() > MOST_SHOWN;
            f.write_str(&nest(&words, shape, summarised, 1))
        }
    }
}

/// Brackets `words` by `shape`, `depth` brackets in.
fn nest(words: &[String], shape: &[usize], summarised: bool, depth: usize) -> String {
    let is_cut = summarised && shape[0] > 2 * EDGE;
    let mut parts: Vec<String> = match shape {
        [_] => words.to_vec(),
        _ => words
            .chunks(words.len() / if is_cut { 2 * EDGE } else { shape[0] })
            .map(|words| nest(words, &shape[1..], summarised, depth + 1))
            .collect(),
    };
    if is_cut {
        parts.insert(EDGE, "...".into());
    }
    let indent = " ".repeat(depth);
    if shape.len() > 1 {
        return format!("[{}]", parts.join(&("\n".repeat(shape.len() - 1) + &indent)));
    }
    let mut lines = vec![parts[0].clone()];
    for word in &parts[1..] {
        let line = lines.last_mut().expect("there is a first line");
        if depth + line.len() + 1 + word.len() > LINE_WIDTH - depth {
            line.truncate(line.trim_end().len());
            lines.push(word.clone());
        } else {
            *line = format!("{line} {word}");
        }
    }
    format!("[{}]", lines.join(&format!("\n{indent}")))
}

/// The elements, all of one width.
fn words(values: &[Exact], dtype: DType, precision: usize) -> Vec<String> {
    let (mut plain, mut real, mut imaginary) = (Vec::new(), Vec::new(), Vec::new());
    for &value in values {
        match value {
            Exact::Bool(value) => plain.push(if value { " True" } else { "False" }.to_string()),
            Exact::Integer(value) => plain.push(value.to_string()),
            Exact::Real(value) => real.push(value),
            Exact::Complex(re, im) => {
                real.push(re);
                imaginary.push(im);
            }
        }
    }
    if let Some(width) = plain.iter().map(String::len).max() {
        return plain.iter().map(|word| format!("{word:>width$}")).collect();
    }
    let mut words = floats(&real, dtype, precision, "");
    for (word, im) in words.iter_mut().zip(floats(&imaginary, dtype, precision, "+")) {
        let (digits, padding) = im.split_at(im.trim_end().len());
        *word = format!("{word}{digits}j{padding}");
    }
    words
}

/// Floats with their points aligned; `plus` goes before those that are not negative.
fn floats(values: &[f64], dtype: DType, precision: usize, plus: &str) -> Vec<String> {
    let sizes = || values.iter().map(|value| value.abs()).filter(|size| size.is_finite() && *size > 0.0);
    let (least, greatest) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let is_scientific = greatest >= positional_limit(dtype).min(1e8)
        || least < rounded(dtype, 1e-4)
        || rounded(dtype, greatest / least) > 1e3;
    let digits = |value: f64| {
        if is_scientific { scientific(value, dtype, precision) } else { positional(value, dtype, precision) }
    };
    let finite: Vec<Digits> = values.iter().copied().filter(|value| value.is_finite()).map(digits).collect();
    let fraction_width = finite.iter().map(|digits| digits.fraction.len()).max().unwrap_or(0);
    let exponent_width =
        finite.iter().map(|digits| format!("{:+03}", digits.exponent).len()).max().unwrap_or(0);
    let word = |&value: &f64| {
        let sign = if value.is_sign_negative() && !value.is_nan() { "-" } else { plus };
        if !value.is_finite() {
            return format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" });
        }
        let Digits { whole, fraction, .. } = digits(value);
        if !is_scientific {
            return format!("{sign}{whole}.{fraction:fraction_width$}");
        }
        let Digits { whole, fraction, exponent } =
            Digits::parse(&format!("{:.fraction_width$e}", value.abs()));
        format!("{sign}{whole}.{fraction:0<fraction_width$}e{exponent:+0exponent_width$}")
    };
    let words: Vec<String> = values.iter().map(word).collect();
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// A 0-d array, which NumPy prints as Python prints a number.
fn scalar(value: Exact, dtype: DType, precision: Option<usize>) -> String {
    let float = |value: f64, whole_suffix: &str| {
        if value.is_nan() {
            return "nan".into();
        }
        if let Some(precision) = precision.or(value.is_infinite().then_some(0)) {
            return format!("{value:.precision$}");
        }
        let sign = if value.is_sign_negative() { "-" } else { "" };
        let is_plain = value == 0.0 || (1e-4..positional_limit(dtype)).contains(&value.abs());
        let digits = if is_plain { positional } else { scientific }(value, dtype, usize::MAX);
        let (whole, point) = (digits.whole, if digits.fraction.is_empty() { "" } else { "." });
        match is_plain {
            true if point.is_empty() => format!("{sign}{whole}{whole_suffix}"),
            true => format!("{sign}{whole}.{}", digits.fraction),
            false => format!("{sign}{whole}{point}{}e{:+03}", digits.fraction, digits.exponent),
        }
    };
    match value {
        Exact::Bool(value) => if value { "True" } else { "False" }.into(),
        Exact::Integer(value) => value.to_string(),
        Exact::Real(value) => float(value, ".0"),
        Exact::Complex(re, im) if re.to_bits() == 0 => format!("{}j", float(im, "")),
        Exact::Complex(re, im) => {
            let im = float(im, "");
            format!("({}{}{im}j)", float(re, ""), if im.starts_with('-') { "" } else { "+" })
        }
    }
}

/// The size from which a float is printed with an exponent.
fn positional_limit(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e16,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

/// A magnitude in decimal, with no zeros ending its fraction.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Digits {
    fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse().expect("Rust wrote the exponent");
        Self { whole: whole.into(), fraction: fraction.trim_end_matches('0').into(), exponent }
    }
}

/// The number of fewest digits that reads back as `size`.
fn shortest(size: f64, dtype: DType) -> f64 {
    let mut candidates = (0..17).filter_map(|digits| format!("{size:.digits$e}").parse().ok());
    candidates.find(|&candidate| rounded(dtype, candidate) == size).unwrap_or(size)
}

fn positional(value: f64, dtype: DType, precision: usize) -> Digits {
    let unique = Digits::parse(&shortest(value.abs(), dtype).to_string());
    if unique.fraction.len() <= precision {
        unique
    } else {
        Digits::parse(&format!("{:.precision$}", value.abs()))
    }
}

fn scientific(value: f64, dtype: DType, precision: usize) -> Digits {
    let unique = Digits::parse(&format!("{:e}", shortest(value.abs(), dtype)));
    if unique.fraction.len() <= precision {
        unique
    } else {
        Digits::parse(&format!("{:.precision$e}", value.abs()))
    }
}
