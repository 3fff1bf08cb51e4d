//! Running sums, products and extremes, and differences.
//!
//! Where no primitive serves, the scan is by pairs. `[1, 2, 3, 4]` pairs up to `[3, 7]`, whose running
//! sum `[3, 10]` gives every second result. Each other result is one more addition: `[1, 3, 6, 10]`.
//! So the work is linear, and sums add in a tree.

use fusor_core::ir::Binary;
use fusor_core::ir::Reduction::{self, *};
use fusor_core::{DType, Result};

use crate::{Scaled, Tensor, sum_type};

impl Tensor {
    pub fn cumsum(&self, axis: usize) -> Result<Self> {
        self.cast(sum_type(self.dtype())).running(Sum, axis)
    }

    pub fn cumprod(&self, axis: usize) -> Result<Self> {
        self.cast(sum_type(self.dtype())).running(Prod, axis)
    }

    /// The running `Sum`, `Prod`, `Min` or `Max`, in this tensor's own dtype.
    pub fn running(&self, reduction: Reduction, axis: usize) -> Result<Self> {
        if self.dtype().is_complex() && reduction != Sum {
            return self.scan_runs(reduction, None, axis);
        }
        self.try_each_part(&|part| Ok(part.cumulative(reduction, axis)))
    }

    pub fn diff(&self, n: usize, axis: usize) -> Self {
        let len = self.shape()[axis];
        if n >= len || self.is_empty() {
            return self.slice_axis(axis, 0, 1, len.saturating_sub(n));
        }
        (len - n..len).rev().fold(self.clone(), |x, extent| {
            let [later, earlier] = [1, 0].map(|start| x.slice_axis(axis, start, 1, extent));
            if x.dtype() == DType::Bool { later.ne(earlier) } else { later - earlier }
        })
    }

    /// As [`running`](Self::running), starting afresh wherever `runs` changes. `runs` numbers the
    /// elements' runs in rising order, and varies along `axis` alone.
    pub(super) fn scan_runs(&self, reduction: Reduction, runs: Option<&Self>, axis: usize) -> Result<Self> {
        let binary = match reduction {
            Prod if !self.dtype().is_integer() => {
                let fields = |x: Scaled| [x.significand, x.exponent];
                let scaled = |[significand, exponent]: [Self; 2]| Scaled { significand, exponent };
                let times = |a, b| fields(scaled(a).times(&scaled(b)));
                return Ok(scaled(scan_by_pairs(fields(Scaled::of(self)), &times, runs, axis)?).value());
            }
            Sum => Binary::Add,
            Prod => Binary::Mul,
            Min => Binary::Min,
            _ => Binary::Max,
        };
        scan_by_pairs([self.clone()], &|[a], [b]| [a.binary(binary, b)], runs, axis).map(|[scanned]| scanned)
    }
}

/// Elements that have a field in each of `N` tensors.
type Fields<const N: usize> = [Tensor; N];

fn select<const N: usize>(mask: Tensor, chosen: &Fields<N>, other: &Fields<N>) -> Fields<N> {
    std::array::from_fn(|field| mask.select(&chosen[field], &other[field]))
}

pub(crate) fn scan_by_pairs<const N: usize>(
    x: Fields<N>,
    combine: &dyn Fn(Fields<N>, Fields<N>) -> Fields<N>,
    runs: Option<&Tensor>,
    axis: usize,
) -> Result<Fields<N>> {
    let pairs = x[0].shape()[axis] / 2;
    if pairs == 0 || x[0].is_empty() {
        return Ok(x);
    }
    let join = |earlier: Fields<N>, later: &Fields<N>, is_one_run: Option<Tensor>| {
        let joined = combine(earlier, later.clone());
        is_one_run.into_iter().fold(joined, |joined, is_one_run| select(is_one_run, &joined, later))
    };
    let half = |x: &Tensor, start| x.slice_axis(axis, start, 2, pairs);
    let [even, odd] = [0, 1].map(|start| x.each_ref().map(|field| half(field, start)));
    let pair_runs = runs.map(|runs| half(runs, 1));
    let paired = join(even, &odd, runs.map(|runs| half(runs, 0).eq(half(runs, 1))));
    let mut total = scan_by_pairs(paired, combine, pair_runs.as_ref(), axis)?;

    // An odd position ends a pair, and an even one follows the end of the pair before.
    let position = x[0].positions_along(axis)?;
    let pair = (position.maximum(1.0) - 1.0) >> 1.0;
    for field in &mut total {
        *field = field.gather(axis, &pair)?;
    }
    let run_before = pair_runs.map(|pair_runs| pair_runs.gather(axis, &pair)).transpose()?;
    let continued = join(total.clone(), &x, run_before.zip(runs).map(|(before, own)| before.eq(own)));
    let at_even = select(position.eq(0.0), &x, &continued);
    Ok(select((&position & 1.0).eq(0.0), &at_even, &total))
}
