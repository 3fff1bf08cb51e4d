//! Making, joining, reducing, counting and ordering.

use fusor::{Boundary, DType, OutOfRange, Side};
use fusor_core::ir::Reduction;
use fusor_ops::check::invalid;
use fusor_ops::science::numerics;
use fusor_ops::{Binning, Tensor, first_shape};
use pyo3::prelude::*;

use super::{Alike, Axes, Floats, In, Integers, Number, wide};
use crate::array::Array;
use crate::device::{On, chosen};
use crate::dtype::Named;

#[derive(FromPyObject)]
enum Bins {
    Range(usize, f64, f64),
    Count(usize),
    Edges(In),
}

impl Bins {
    fn untyped(&self) -> Binning<'_> {
        match *self {
            Self::Range(count, low, high) => Binning::Range(count, low, high),
            Self::Count(count) => Binning::Count(count),
            Self::Edges(ref edges) => Binning::Edges(edges),
        }
    }
}

fn counted(counts: Tensor) -> Tensor {
    if counts.dtype() == DType::U32 { wide(counts) } else { counts }
}

fn rule(mode: &str) -> fusor::Result<Option<OutOfRange>> {
    match mode {
        "raise" => Ok(None),
        "clip" => Ok(Some(OutOfRange::Clip)),
        "wrap" => Ok(Some(OutOfRange::Wrap)),
        _ => Err(invalid(format_args!("`mode` must be \"raise\", \"clip\" or \"wrap\", not {mode:?}"))),
    }
}

fn reduction(name: &str) -> Reduction {
    match name {
        "add" => Reduction::Sum,
        "multiply" => Reduction::Prod,
        "minimum" => Reduction::Min,
        _ => Reduction::Max,
    }
}

/// A reduction by its name on `Tensor`.
fn reducer(name: &str) -> fn(&Tensor, &[usize]) -> fusor::Result<Tensor> {
    macro_rules! among {
        ($($own:ident)*; $($position:ident)*) => {
            match name {
                $(stringify!($own) => Tensor::$own,)*
                $(stringify!($position) => |x, axes| x.$position(axes).map(wide),)*
                _ => unreachable!("there is no reduction {name}"),
            }
        };
    }
    among!(wrapping_sum wrapping_prod min max mean all any nansum nanprod nanmean nanmin nanmax logsumexp; argmin argmax nanargmin nanargmax count_nonzero)
}

operations! {
    full(value: In, shape: Vec<usize>) = Array::new(match value.node.splat_element() {
        Some(bytes) if value.rank() == 0 => Tensor::full(value.device(), value.dtype(), &shape, &bytes[..value.dtype().size()])?,
        _ => value.broadcast_to(&shape)?,
    });
    arange(start: Number, stop: Number, step: Number, dtype: Named, device: Option<On>) =
        fusor_ops::arange(chosen(device)?, dtype.0, [start.0, stop.0, step.0])?;
    linspace(start: Number, stop: Number, count: usize, dtype: Named, device: Option<On>) =
        fusor_ops::linspace(chosen(device)?, dtype.0, start.0, stop.0, count)?;
    tril(x: In, k: i128) = x.tril(k)?;
    triu(x: In, k: i128) = x.triu(k)?;
    diagflat(x: In, k: i128) = x.diagflat(k)?;
    bitcast(x: In, dtype: Named) = Array::new(x.bitcast(dtype.0)?).read_only("a view as another type");
    stop_gradient(x: In) = x.stop_gradient();

    concatenate(parts: Alike, axis: i128) = fusor_ops::concat(&parts.all(), fusor_ops::axis_of(axis, first_shape(&parts.all())?)?)?;
    stack(parts: Alike, axis: i128) = fusor_ops::stack(&parts.all(), fusor_ops::new_axis_of(axis, first_shape(&parts.all())?)?)?;
    tile(x: In, counts: Vec<usize>) = x.tile(&counts)?;
    repeat(x: In, count: usize, axis: i128) = x.repeat(count, x.axis(axis)?)?;
    roll(x: In, shifts: Vec<i128>, axes: Vec<i128>) = numerics::roll(&x, &shifts, &axes)?;
    pad(x: In, widths: Vec<(usize, usize)>, mode: &str, value: Number) = match mode {
        "constant" => x.pad_by(&widths, Err(&value.0.to_bytes(x.dtype())[..x.dtype().size()]))?,
        "wrap" => x.pad(&widths, &Boundary::<u8>::Wrap)?,
        "edge" => x.pad(&widths, &Boundary::<u8>::Edge)?,
        "reflect" => x.pad(&widths, &Boundary::<u8>::Reflect)?,
        "symmetric" => fusor_ops::science::ndimage::mirrored(&x, &widths)?,
        _ => Err(invalid(format_args!("`mode` must be constant, wrap, edge, reflect or symmetric, not {mode:?}")))?,
    };

    select(mask: In, chosen: In, other: In) = mask.is_nonzero().try_select(&chosen, &other)?;
    clip(x: In, low: In, high: In) = x.clip(&low, &high)?;
    isclose(x: In, other: In, relative: f64, absolute: f64) = x.isclose(&other, relative, absolute)?;
    complex(real: In, imaginary: In) = Tensor::complex(&real, &imaginary)?;
    nan_to_num(x: In, replacements: [f64; 3]) = numerics::nan_to_num(&x, Some(replacements));
    take(x: In, indices: Integers, axis: i128, mode: &str) = x.take(&indices, x.axis(axis)?, rule(mode)?)?;
    take_along_axis(x: In, indices: Integers, axis: i128) = x.take_along_axis(&indices, x.axis(axis)?, None)?;
    flatnonzero(x: In) = wide(x.flatnonzero()?);
    argwhere(x: In) = wide(x.nonzero()?);
    unravel_index(x: Integers, shape: Vec<usize>) = Vec::from_iter(numerics::unravel_index(&x, &shape)?.into_iter().map(wide));

    reduce(name: &str, x: In, axes: Axes, keep: bool) = x.reduced(&axes, keep, reducer(name))?;
    var(x: In, axes: Axes, keep: bool, ddof: usize, skips_nan: bool) =
        x.reduced(&axes, keep, |x, axes| if skips_nan { x.nanvar(axes, ddof) } else { x.var(axes, ddof) })?;
    deviation(x: In, axes: Axes, keep: bool, ddof: usize, skips_nan: bool) =
        x.reduced(&axes, keep, |x, axes| if skips_nan { x.nanstd(axes, ddof) } else { x.std(axes, ddof) })?;
    average(x: In, axes: Axes, keep: bool, weights: In) = x.reduced(&axes, keep, |x, axes| x.average(axes, &weights))?;
    quantile(x: Floats, qs: Vec<f64>, axes: Axes, keep: bool) = x.quantiles(&qs, (x.axes(&axes)?, keep))?;
    nanquantile(x: Floats, q: f64, axes: Axes, keep: bool) = x.reduced(&axes, keep, |x, axes| x.nanquantile(q, axes))?;
    softmax(x: Floats, axes: Axes) = x.softmax(&x.axes(&axes)?)?;
    log_softmax(x: Floats, axes: Axes) = x.log_softmax(&x.axes(&axes)?)?;
    cov(x: In, ddof: usize) = x.cov(ddof)?;
    corrcoef(x: In) = x.corrcoef()?;
    bincount(x: Integers, weights: Option<In>, len: usize) = counted(x.bincount(len, weights.as_deref())?);
    histogram(x: Floats, bins: Bins, weights: Option<In>) = x.histogram(bins.untyped(), weights.as_deref()).map(|(own, edges)| (counted(own), edges))?;
    histogram2d(x: Floats, y: In, bins: [Bins; 2], weights: Option<In>) =
        <[Tensor; 3]>::from(x.histogram2d(&y, bins.each_ref().map(Bins::untyped), weights.as_deref())?);

    accumulate(name: &str, x: In, axis: i128) = x.running(reduction(name), x.axis(axis)?)?;
    least_step(x: Integers) = x.least_step()? as f64;
    sum_segments(x: In, starts: Integers, axis: i128) = x.sum_segments(&starts, x.axis(axis)?)?;
    reduce_by_key(name: &str, x: In, keys: In, axis: i128) = x.reduce_by_key(reduction(name), &keys, x.axis(axis)?)?;
    sort(x: In, axis: i128) = x.sort(x.axis(axis)?)?;
    argsort(x: In, axis: i128) = wide(x.argsort(x.axis(axis)?)?);
    top_k(x: In, k: usize, axis: i128, is_largest: bool) =
        if is_largest { x.top_k(k, x.axis(axis)?) } else { x.bottom_k(k, x.axis(axis)?) }.map(|(own, at)| (own, wide(at)))?;
    searchsorted(x: In, values: In, is_right: bool) = wide(x.searchsorted(&values, if is_right { Side::Right } else { Side::Left })?);
    unique(x: In) = x.unique()?;
    unique_counts(x: In) = x.unique_counts().map(|(own, counts)| (own, wide(counts)))?;
    unique_inverse(x: In) = x.unique_inverse().map(|(own, inverse)| (own, wide(inverse)))?;
    union1d(x: In, other: In) = x.union1d(&other)?;
    intersect1d(x: In, other: In) = x.intersect1d(&other)?;
    setdiff1d(x: In, other: In) = x.setdiff1d(&other)?;
    isin(x: In, members: In) = x.isin(&members)?;

    interp(x: In, xp: In, fp: In) = fusor_ops::interp(&x, &xp, &fp)?;
    gradient(x: In, spacing: In, axis: i128) = numerics::gradient(&x, &spacing, x.axis(axis)?)?;
    trapezoid(x: In, spacing: In, axis: i128) = numerics::trapezoid(&x, &spacing, x.axis(axis)?)?;
    polyval(coefficients: In, x: In) = numerics::polyval(&coefficients, &x)?;
    polyfit(x: In, y: In, degree: usize) = numerics::polyfit(&x, &y, degree)?;
}
