//! Sums in any order, and the operations made of them.

use fusor::DType;

use super::map::{element, floats};
use super::op::{Binary, Op};
use super::real::Floats;
use super::tensor::{ELEMENT_LIMIT, Tensor, broadcast, for_each_index, given};
use super::value::{Span, Value, format_of, least_normal, round_to, roundoff, working_type};
use super::{Arithmetic, complex, integer};

/// The roundings that a reduction's term may pass through: the promised 2e-6, in units of `f32`'s.
pub const TREE_DEPTH: usize = 33;

/// A sum with its own rounding error carried along (Neumaier's).
#[derive(Clone, Copy, Default)]
struct Compensated(f64, f64);

impl Compensated {
    fn add(&mut self, x: f64) {
        let sum = self.0 + x;
        self.1 += if self.0.abs() >= x.abs() { (self.0 - sum) + x } else { (x - sum) + self.0 };
        self.0 = sum;
    }
}

#[derive(Clone, Copy, Default)]
struct RealSum {
    low: Compensated,
    high: Compensated,
    magnitude: f64,
    /// The sum of the terms that are not finite.
    special: f64,
    unknown: bool,
    /// Whether some term is not a known multiple of `1 / GRID`.
    off_grid: bool,
}

/// Small multiples of `1 / GRID` add exactly in any order.
const GRID: f64 = 16.0;

impl RealSum {
    fn add(&mut self, x: Span) {
        if x.is_finite() {
            self.low.add(x.low);
            self.high.add(x.high);
            self.magnitude += x.magnitude();
            self.off_grid |= !x.is_settled() || (x.low * GRID).fract() != 0.0;
        } else {
            self.special += x.low;
            self.unknown |= !x.is_exact();
        }
    }

    /// The totals that `depth` roundings of each term in `working` can give.
    fn total(&self, working: Floats, depth: usize) -> Value {
        let may_overflow = !round_to(working.dtype, 2.0 * self.magnitude).is_finite();
        if self.unknown || (may_overflow && !self.special.is_nan()) {
            return Value::Any;
        }
        if self.special != 0.0 {
            return Value::real(self.special);
        }
        let is_exact = !self.off_grid && self.magnitude * GRID * roundoff(working.dtype) < 1.0;
        let mut error = roundoff(working.dtype) * self.magnitude;
        if working.arithmetic == Arithmetic::Relaxed {
            error += least_normal(working.dtype);
        }
        let truth = Span { low: self.low.0 + self.low.1, high: self.high.0 + self.high.1 };
        let total = truth.widen(|_| if is_exact { 0.0 } else { depth as f64 * error });
        Value::Real(working.seen(total.round(working.dtype)).either_zero())
    }
}

/// A running sum of any dtype.
#[derive(Clone)]
pub struct Sum {
    dtype: DType,
    working: Floats,
    count: usize,
    integer: i128,
    parts: [RealSum; 2],
    unknown: bool,
}

impl Sum {
    pub fn new(dtype: DType, arithmetic: Arithmetic) -> Self {
        let working = floats(working_type(dtype), arithmetic);
        Self { dtype, working, count: 0, integer: 0, parts: Default::default(), unknown: false }
    }

    pub fn add(&mut self, term: Value) {
        self.count += 1;
        match term {
            Value::Int(n) => self.integer += n,
            Value::Real(x) => self.parts[0].add(self.working.seen(x)),
            Value::Complex(re, im) => {
                self.parts[0].add(self.working.seen(re));
                self.parts[1].add(self.working.seen(im));
            }
            Value::Any => self.unknown = true,
        }
    }

    /// The sum so far, if no term passes through more than `depth` additions.
    pub fn total(&self, depth: usize) -> Value {
        self.finish(depth, Some)
    }

    pub fn mean(&self) -> Value {
        // Multiplying by the reciprocal is as good as dividing.
        let relaxed = Floats { arithmetic: Arithmetic::Relaxed, ..self.working };
        self.finish(TREE_DEPTH, |total| match self.count {
            0 => Some(Span::exact(f64::NAN)),
            count => relaxed.binary(Binary::Div, total, Span::exact(count as f64))?.span(),
        })
    }

    fn finish(&self, depth: usize, last: impl Fn(Span) -> Option<Span>) -> Value {
        let part = |sum: &RealSum| {
            let total = sum.total(self.working, depth.min(self.count)).span().and_then(&last);
            total.map_or(Value::Any, |total| Value::Real(total.round(self.dtype)))
        };
        match self.dtype {
            _ if self.unknown => Value::Any,
            dtype if dtype.is_complex() => complex::join(part(&self.parts[0]), part(&self.parts[1])),
            dtype if dtype.is_float() => part(&self.parts[0]),
            dtype => Value::Int(integer::wrap(dtype, self.integer)),
        }
    }
}

/// NumPy's: an operand of one axis is a row on the left and a column on the right.
pub fn matmul(a: &Tensor, b: &Tensor, arithmetic: Arithmetic) -> Option<Tensor> {
    given(a.dtype == b.dtype && a.dtype != DType::Bool && a.rank() > 0 && b.rank() > 0)?;
    let reshaped = |tensor: &Tensor, shape: &[usize]| Tensor { shape: shape.to_vec(), ..tensor.clone() };
    let left = if a.rank() == 1 { reshaped(a, &[1, a.shape[0]]) } else { a.clone() };
    let right = if b.rank() == 1 { reshaped(b, &[b.shape[0], 1]) } else { b.clone() };
    let ((left_batch, &[m, k]), (right_batch, &[other_k, n])) =
        (left.shape.split_last_chunk()?, right.shape.split_last_chunk()?);
    let batch = broadcast(left_batch, right_batch)?;
    let shape = [&batch[..], &[m, n]].concat();
    given(k == other_k && shape.iter().product::<usize>() * k <= ELEMENT_LIMIT)?;
    let product_type = if a.dtype.is_float() && format_of(a.dtype).0 < 24 { DType::F32 } else { a.dtype };
    let mut result = Tensor::from_fn(a.dtype, &shape, |index| {
        let (batch, row, column) = (&index[..batch.len()], index[batch.len()], index[batch.len() + 1]);
        let (first_left, first_right) =
            (left.position(&[batch, &[row, 0]].concat()), right.position(&[batch, &[0, column]].concat()));
        let mut sum = Sum::new(a.dtype, arithmetic);
        for i in 0..k {
            let factors = [left.values[first_left + i], right.values[first_right + i * n]];
            let product = element(&Op::Binary(Binary::Mul), product_type, &factors, arithmetic);
            // Contracted into the sum, a product does not round or overflow by itself.
            let is_finite = |value: Value| value.to_complex().is_finite();
            let ([x, y], rounded) =
                (factors.map(Value::to_complex), product.unwrap_or(Value::Any).to_complex());
            let is_rounded =
                if a.dtype.is_complex() { x * y != rounded } else { x.re.mul_add(y.re, -rounded.re) != 0.0 };
            sum.parts.iter_mut().for_each(|part| part.off_grid |= is_rounded);
            sum.add(match product {
                Some(product) if !is_finite(product) && factors.into_iter().all(is_finite) => Value::Any,
                product => product.unwrap_or(Value::Any),
            });
        }
        sum.count += 2;
        sum.total(k + 2)
    })?;
    result.shape = [&batch[..], &[m][..(a.rank() > 1).into()], &[n][..(b.rank() > 1).into()]].concat();
    Some(result)
}

pub fn convolve(a: &Tensor, kernel: &Tensor) -> Option<Tensor> {
    given(a.dtype.is_integer() && kernel.dtype == a.dtype && kernel.rank() == a.rank() && a.rank() > 0)?;
    given((1..=ELEMENT_LIMIT).contains(&(a.values.len() * kernel.values.len())))?;
    let shape: Vec<_> = a.shape.iter().zip(&kernel.shape).map(|(m, n)| m + n - 1).collect();
    let mut result = Tensor::from_fn(a.dtype, &shape, |_| Value::Int(0))?;
    for_each_index(&a.shape, |i| {
        for_each_index(&kernel.shape, |j| {
            let place = result.position(&i.iter().zip(j).map(|(i, j)| i + j).collect::<Vec<_>>());
            let terms = [a.at(i), kernel.at(j), result.values[place]];
            result.values[place] =
                element(&Op::MulAdd, a.dtype, &terms, Arithmetic::Ieee).unwrap_or(Value::Any);
        });
    });
    Some(result)
}

pub fn scatter_add(
    target: &Tensor,
    indices: &Tensor,
    values: &Tensor,
    axis: usize,
    arithmetic: Arithmetic,
) -> Option<Tensor> {
    let len = *target.shape.get(axis).filter(|&&len| len > 0)?;
    let mut shape = target.shape.clone();
    shape[axis] = indices.values.len();
    given(indices.dtype.is_integer() && indices.rank() == 1)?;
    given(target.dtype != DType::Bool && values.dtype == target.dtype && values.shape == shape)?;
    let mut sums = vec![Sum::new(target.dtype, arithmetic); target.values.len()];
    let is_known = !indices.values.contains(&Value::Any);
    sums.iter_mut().zip(&target.values).for_each(|(sum, &x)| sum.add(if is_known { x } else { Value::Any }));
    for_each_index(&shape, |index| {
        let mut place = index.to_vec();
        place[axis] = indices.values[index[axis]].int().unwrap_or(0).rem_euclid(len as i128) as usize;
        sums[target.position(&place)].add(values.at(index));
    });
    Some(Tensor { values: sums.iter().map(|sum| sum.total(usize::MAX)).collect(), ..target.clone() })
}
