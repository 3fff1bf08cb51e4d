//! Medians and quantiles, by sorting. The quantile 0.75 of `[10, 20, 30]` is at position 1.5, so it is 25.

use fusor_core::ir::{Binary, Shape};
use fusor_core::{DType, Result};

use crate::Tensor;
use crate::ops::check::invalid;

#[derive(Clone, Copy)]
enum Nan {
    Propagates,
    IsSkipped,
}

impl Tensor {
    pub fn quantile(&self, q: f64, axes: &[usize]) -> Result<Self> {
        quantile_rows(self, &[q], axes, Nan::Propagates)?.reshape(&self.reduced_shape(axes, true))
    }

    pub fn nanquantile(&self, q: f64, axes: &[usize]) -> Result<Self> {
        quantile_rows(self, &[q], axes, Nan::IsSkipped)?.reshape(&self.reduced_shape(axes, true))
    }

    /// Along a new first axis. `axes` stay, with extent 1, only if `keep`.
    pub fn quantiles(&self, qs: &[f64], (axes, keep): (Shape, bool)) -> Result<Self> {
        let shape = [&[qs.len()], &self.reduced_shape(&axes, keep)[..]].concat();
        quantile_rows(self, qs, &axes, Nan::Propagates)?.reshape(&shape)
    }
}

/// A row for each of `qs`, and a column for each result of the reduction.
fn quantile_rows(x: &Tensor, qs: &[f64], axes: &[usize], nan: Nan) -> Result<Tensor> {
    if let Some(q) = qs.iter().find(|q| !(0.0..=1.0).contains(*q)) {
        return Err(invalid(format_args!("the fraction {q} is not from 0 to 1")));
    }
    let (lines, len) = (x.reduced_shape(axes, false).iter().product(), x.count(axes));
    if x.is_empty() || qs.is_empty() {
        return x.constant(f64::NAN).broadcast_to(&[qs.len(), lines]);
    }
    let mut order = x.all_axes();
    order.sort_by_key(|axis| axes.contains(axis));
    let sorted = x.widened().permuted(order).reshape(&[lines, len])?.sort(1)?;
    let last = match nan {
        Nan::Propagates => row_of(x, DType::U32, &[(len - 1) as u32])?,
        Nan::IsSkipped => (!sorted.is_nan()).count_nonzero(&[1])?.maximum(1.0) - 1.0,
    };
    let at = |position: &Tensor| sorted.gather(1, position);
    let (below, fraction) = whole_and_fraction(&last, qs, sorted.dtype())?;
    let (low, high, greatest) = (at(&below)?, at(&(&below + 1.0).minimum(&last))?, at(&last)?);
    // This form cannot overflow, and with the ends taken apart no infinity is multiplied by 0.
    let between = (&low * (1.0 - &fraction) + &high * &fraction).clip(&low, &high)?;
    let value = fraction.eq(0.0).select(low, fraction.eq(1.0).select(high, between));
    Ok(greatest.is_nan().select(greatest, value).cast(x.dtype()).swap_axes(0, 1))
}

/// Host values of `dtype` as one row, on the device of `beside`.
fn row_of(beside: &Tensor, dtype: DType, values: &[impl bytemuck::Pod]) -> Result<Tensor> {
    let make = if values.len() == 1 { Tensor::full } else { Tensor::upload };
    make(beside.device(), dtype, &[1, values.len()], bytemuck::cast_slice(values))
}

/// The `U32` whole part, and the fraction in `dtype`, of `last` times each of `qs`.
fn whole_and_fraction(last: &Tensor, qs: &[f64], dtype: DType) -> Result<(Tensor, Tensor)> {
    if dtype == DType::F64 {
        let position = last.cast(dtype) * row_of(last, dtype, qs)?;
        let whole = position.floor();
        return Ok((whole.cast(DType::U32), position - whole));
    }
    // An `f32` would lose the fraction on a long axis, so this is in fixed point, with 64 bits of `q`.
    const WORD: f64 = (1u64 << 32) as f64;
    let word = |shift: u32| {
        let bits = |q: &f64| ((q * WORD * WORD) as u64 >> shift) as u32;
        row_of(last, DType::U32, &qs.iter().map(bits).collect::<Vec<_>>())
    };
    let (high, low) = (word(32)?, word(0)?);
    let middle = last * &high;
    let fraction = &middle + last.binary(Binary::MulHigh, low);
    let whole = last.binary(Binary::MulHigh, high) + fraction.lt(middle).cast(DType::U32);
    Ok((whole, fraction.cast(dtype) * WORD.recip()))
}
