//! Histograms: each element finds its bin, and adds 1 or its weight there.
//!
//! With edges `[0, 0.1, 0.2, ..]`, dividing by 0.1 finds the bin but for rounding, which a look at two
//! edges corrects. Edges that are uneven, or only a few floats apart, are searched.

use fusor_core::{DType, Result};
use half::{bf16, f16};

use crate::ops::check::{check_positions, checked_len, invalid, mismatch};
use crate::{Exact, Side, Tensor, linspace, rounded, stack, working};

/// The untyped form of `Bins`.
pub enum Binning<'a> {
    Count(usize),
    Range(usize, f64, f64),
    Edges(&'a Tensor),
}

/// Edges so even that dividing by their width misses an element's bin by at most one.
struct Spacing {
    start: f64,
    width: f64,
}

impl Tensor {
    /// The counts or summed weights, and the edges.
    pub fn histogram(&self, bins: Binning<'_>, weights: Option<&Self>) -> Result<(Self, Self)> {
        let (positions, edges) = self.binned(bins)?;
        Ok((tally(&positions, weights, edges.len() - 1)?, edges))
    }

    /// The counts or summed weights of pairs, and the edges along both axes.
    pub fn histogram2d(
        &self,
        other: &Self,
        [down, across]: [Binning<'_>; 2],
        weights: Option<&Self>,
    ) -> Result<(Self, Self, Self)> {
        self.check_same_device(other)?;
        if self.shape() != other.shape() {
            return Err(mismatch(self.shape(), other.shape(), "each `x` needs a `y`"));
        }
        let ((row, down), (column, across)) = (self.binned(down)?, other.binned(across)?);
        let shape = [down.len() - 1, across.len() - 1];
        let len = checked_len(&shape)?;
        check_positions(len)?;
        let is_inside = row.lt(shape[0] as f64) & column.lt(shape[1] as f64);
        let counts = tally(&is_inside.select(row * shape[1] as f64 + column, len as f64), weights, len)?;
        Ok((counts.reshape(&shape)?, down, across))
    }

    /// Each element's bin, and the edges.
    fn binned(&self, bins: Binning<'_>) -> Result<(Self, Self)> {
        let (edges, spacing) = match bins {
            Binning::Edges(edges) => check_edges(edges).map(|()| (edges.clone(), None))?,
            Binning::Range(count, low, high) => even_edges(self, count, [low, high])?,
            Binning::Count(count) => {
                even_edges(self, count, extremes(self)?.map_or([0.0, 1.0], |ends| ends.map(Exact::real)))?
            }
        };
        Ok((bin_of(&self.flatten(), &edges, spacing)?.reshape(self.shape())?, edges))
    }

    pub fn bincount(&self, min_len: usize, weights: Option<&Self>) -> Result<Self> {
        let fits = self.is_empty() || self.are_positions_below(min_len);
        let [least, greatest] = if fits { [0, -1] } else { self.integer_extremes()? };
        if least < 0 {
            return Err(invalid(format_args!("the element {least} is negative")));
        }
        let len = usize::try_from(greatest + 1).unwrap_or(usize::MAX);
        tally(&self.cast(DType::U32), weights, len.max(min_len))
    }
}

/// Waits for the least and greatest elements, if there are any.
pub(crate) fn extremes(x: &Tensor) -> Result<Option<[Exact; 2]>> {
    if x.is_empty() {
        return Ok(None);
    }
    let (axes, size, bytes) = (x.all_axes(), x.dtype().size(), &mut [0; 16]);
    stack(&[&x.min(&axes)?.reshape(&[])?, &x.max(&axes)?.reshape(&[])?], 0)?
        .download(&mut bytes[..2 * size])?;
    Ok(Some([0, size].map(|start| Exact::from_bytes(x.dtype(), &bytes[start..][..size]))))
}

/// The edges of `count` bins of one width, in the dtype of `x`.
fn even_edges(x: &Tensor, count: usize, [low, high]: [f64; 2]) -> Result<(Tensor, Option<Spacing>)> {
    let dtype = x.dtype();
    // Numbers are rounded and printed as the elements are.
    let round = |value| rounded(dtype, rounded(working(dtype), value));
    let shown = |value: f64| if dtype == DType::F64 { value.to_string() } else { (value as f32).to_string() };
    let range = |low, high| format!("from {} to {}", shown(low), shown(high));
    if count == 0 || !(low.is_finite() && high.is_finite() && low <= high) {
        let advice = "give at least one, and a finite, rising `Bins::Range`";
        return Err(invalid(format_args!("{count} bins {}: {advice}", range(low, high))));
    }
    let margin = if low == high { 0.5 } else { 0.0 };
    let (low, high) = (round(low - margin), round(high + margin));
    let width = rounded(dtype, round(high - low) / count as f64);
    let (epsilon, least_normal) = match dtype {
        DType::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE.into()),
        DType::BF16 => (bf16::EPSILON.into(), bf16::MIN_POSITIVE.into()),
        _ => (x.by_width(f32::EPSILON, f64::EPSILON), x.by_width(f32::MIN_POSITIVE, f64::MIN_POSITIVE)),
    };
    let is_wide = width > 16.0 * round(epsilon * low.abs().max(high.abs())).max(least_normal);
    let edges = linspace(x.device(), dtype, Exact::Real(low), Exact::Real(high), count.saturating_add(1))?;
    if !is_wide && !neighbours_are(Tensor::lt, &edges)? {
        return Err(invalid(format_args!(
            "the range {} is too narrow for {count} bins of {dtype}: their edges would meet; \
             give fewer bins or a wider `Bins::Range`",
            range(low, high)
        )));
    }
    Ok((edges, (is_wide && width.is_finite()).then_some(Spacing { start: low, width })))
}

fn check_edges(edges: &Tensor) -> Result<()> {
    match edges.shape() {
        [(2..)] if neighbours_are(Tensor::le, edges)? => Ok(()),
        [(2..)] => Err(invalid("the edges must never fall, and none can be NaN")),
        shape => Err(invalid(format_args!("give two or more edges in 1-d, not shape {shape:?}"))),
    }
}

/// Waits to learn whether each of two or more edges is `in_order` with the next.
fn neighbours_are(in_order: fn(&Tensor, Tensor) -> Tensor, edges: &Tensor) -> Result<bool> {
    let [lower, upper] = [0, 1].map(|start| edges.slice_axis(0, start, 1, edges.len() - 1));
    in_order(&lower, upper).holds(Tensor::all)
}

/// The `U32` bin of each element of a 1-d tensor. Before the first edge the position wraps, so outside
/// the edges it is one that no bin has.
fn bin_of(x: &Tensor, edges: &Tensor, spacing: Option<Spacing>) -> Result<Tensor> {
    x.check_same_device(edges)?;
    let bins = edges.len() - 1;
    let bin = match spacing {
        None => edges.slice_axis(0, 0, 1, bins).searchsorted(x, Side::Right)? - 1.0,
        Some(Spacing { start, width }) => {
            let last = (bins - 1) as f64;
            let guess = ((x.widened() - start) / width).cast(DType::U32).minimum(last);
            let reaches = |edge: &Tensor| edges.gather(0, edge).map(|edge| x.ge(edge).cast(DType::U32));
            (&guess + reaches(&(&guess + 1.0))?).minimum(last) + reaches(&guess)? - 1.0
        }
    };
    Ok(x.le(edges.slice_axis(0, bins, 1, 1)).select(bin, bins as f64))
}

/// For each of `len` bins, the number or the weights of the `U32` `positions` that name it.
fn tally(positions: &Tensor, weights: Option<&Tensor>, len: usize) -> Result<Tensor> {
    if let Some(odd) = weights.filter(|weights| weights.shape() != positions.shape()) {
        return Err(mismatch(positions.shape(), odd.shape(), "each element needs a weight"));
    }
    let values = weights.map_or_else(|| positions.constant(1.0), Tensor::flatten);
    let dtype = working(values.dtype());
    check_positions(len)?;
    positions.device().check_new(dtype, &[len])?;
    Ok(positions
        .zeros(dtype, &[len])
        .add_at(0, &positions.flatten(), &values.widened())?
        .cast(values.dtype()))
}
