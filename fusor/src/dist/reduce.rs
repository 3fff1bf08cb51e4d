//! Reductions over ranks. Each rank reduces its own elements, and the results are joined up a fixed tree.

use std::fmt::Display;

use fusor_core::ir::{Binary, Reduction};
use fusor_core::{DType, error};
use fusor_ops::check::invalid;
use fusor_ops::{Scaled, Tensor, concat, sum_type, working};

use super::World;
use super::host::{from_host, host_memory, to_host};
use super::world::tree;
use crate::{Array, Device, Number, Result};

/// How the values of the ranks combine, with the range and accuracy of the array method of that name.
///
/// The result has the elements' own type. An integer sum or product that this cannot hold is an error:
/// [`cast`](Array::cast) to `i64` or `u64` first. Those two wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The least; NaN propagates.
    Min,
    /// The greatest; NaN propagates.
    Max,
}

impl ReduceOp {
    /// The operation on two values, and on many.
    fn operations(self) -> (Binary, Reduction) {
        match self {
            Self::Sum => (Binary::Add, Reduction::Sum),
            Self::Prod => (Binary::Mul, Reduction::Prod),
            Self::Min => (Binary::Min, Reduction::Min),
            Self::Max => (Binary::Max, Reduction::Max),
        }
    }

    /// Whether shares of `dtype` have a last axis of a significand and an exponent.
    fn is_scaled(self, dtype: DType) -> bool {
        self == Self::Prod && !dtype.is_integer()
    }

    /// A rank's share of a reduction: `x` reduced along `axes`, in a form that does not overflow on its
    /// way through the other ranks.
    fn share(self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        match self {
            Self::Min | Self::Max if x.dtype().is_complex() => {
                Err(invalid(format_args!("{} has no order for {self:?}", x.dtype())))
            }
            Self::Min | Self::Max => x.reduce(self.operations().1, axes),
            _ if self.is_scaled(x.dtype()) && axes.is_empty() => packed(Scaled::of(x)),
            _ if self.is_scaled(x.dtype()) => packed(Scaled::product(x, axes)?),
            _ => x.cast(working(sum_type(x.dtype()))).reduce(self.operations().1, axes),
        }
    }

    fn join(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        if self.is_scaled(a.dtype()) {
            return packed(unpacked(a).times(&unpacked(b)));
        }
        a.try_binary(self.operations().0, b)
    }

    /// The elements of `dtype` that the joined shares stand for.
    fn result(self, joined: &Tensor, dtype: DType) -> Result<Tensor> {
        let wide = if self.is_scaled(dtype) { unpacked(joined).value() } else { joined.clone() };
        let narrow = wide.cast(dtype);
        let fits = || Array::<bool>::of(narrow.cast(wide.dtype()).eq(&wide)).all(..)?.item();
        if dtype.is_integer() && wide.dtype() != dtype && !fits()? {
            let reason = format_args!("the {self:?} does not fit {dtype}; `cast` to {} first", wide.dtype());
            return Err(invalid(reason));
        }
        Ok(narrow)
    }

    /// One rank's share of the reduction of each of `arrays`.
    pub(super) fn partials<T: Number>(
        self,
        arrays: &[Array<T>],
        others_have_elements: bool,
    ) -> Result<RankShare> {
        let partial = |array: &Array<T>| {
            let is_extreme = matches!(self, Self::Min | Self::Max);
            let array = if is_extreme && array.is_empty() && others_have_elements {
                // This saturates to the extreme of an integer type.
                let identity = T::from_f64(if self == Self::Min { f64::INFINITY } else { f64::NEG_INFINITY });
                array.device().full([], identity)?
            } else {
                array.clone()
            };
            let share = self.share(&array.tensor, &Vec::from_iter(0..array.ndim()))?;
            share.reshape(&[1, share.len()])
        };
        let partials = arrays.iter().map(partial).collect::<Result<Vec<_>>>()?;
        let values = if partials.is_empty() {
            self.share(&Device::cpu().zeros::<T>([0])?.tensor, &[])?
        } else {
            concat(&Vec::from_iter(&partials), 0)?
        };
        Ok(RankShare { values, shape: vec![arrays.len()] })
    }
}

/// What one rank brings to a reduction.
pub(super) struct RankShare {
    /// As [`ReduceOp::share`] gives them.
    values: Tensor,
    /// Of the result.
    shape: Vec<usize>,
}

/// A row for each number, of its significand and its exponent.
fn packed(Scaled { significand, exponent }: Scaled) -> Result<Tensor> {
    let column = [significand.len(), 1];
    concat(&[&significand.reshape(&column)?, &exponent.cast(significand.dtype()).reshape(&column)?], 1)
}

fn unpacked(rows: &Tensor) -> Scaled {
    Scaled { significand: rows.slice_axis(1, 0, 1, 1), exponent: rows.slice_axis(1, 1, 1, 1).real() }
}

impl World {
    /// Combines every rank's `array` element by element, and gives each the result on its own device.
    ///
    /// All ranks get the same bits, and so does every run with as many ranks.
    ///
    /// ```
    /// # use fusor::{dist::{ReduceOp, World}, prelude::*};
    /// let sums = World::local(3, |world| {
    ///     let own = Array::from_vec(vec![1, world.rank() as i32], [2])?;
    ///     world.all_reduce(&own, ReduceOp::Sum)?.to_vec()
    /// })?;
    /// assert_eq!(sums, [[3, 3]; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the ranks' shapes differ, for `Min` or `Max` of complex numbers, if an integer result does
    /// not fit its type, and those of any [collective call](super#collective-calls).
    pub fn all_reduce<T: Number>(&self, array: &Array<T>, op: ReduceOp) -> Result<Array<T>> {
        let own = op.share(&array.tensor, &[]).map_err(|cause| error::named("all_reduce", cause));
        let own = own.map(|values| RankShare { values, shape: array.shape().to_vec() });
        self.combine("all_reduce", own, op, &array.device())
    }

    /// Reduces up a fixed tree on the host, and broadcasts the result.
    pub(super) fn combine<T: Number>(
        &self,
        name: impl Display,
        own: Result<RankShare>,
        op: ReduceOp,
        device: &Device,
    ) -> Result<Array<T>> {
        const OP: &str = "all_reduce";
        let shape = own.as_ref().map(|own| own.shape.clone()).unwrap_or_default();
        let call = format!("{name} by {op:?} of {} in shape {shape:?}", T::DTYPE);
        let buffers = own.and_then(|RankShare { values, .. }| {
            Ok((to_host(&values)?, host_memory(values.bytes())?, values.dtype(), values.shape().to_vec()))
        });
        let (mut total, mut other, dtype, extents) = self.agree(&call, buffers)?;

        let on_host = |bytes: &[u8]| Tensor::upload(Device::cpu().0, dtype, &extents, bytes);
        let (parent, children) = tree(self.rank(), self.size());
        // A rank that fails goes on passing messages, so that the others reach the last agreement.
        let mut outcome = Ok(());
        for child in children {
            self.receive(child, other.bytes_mut())?;
            outcome = outcome.and_then(|()| {
                let both = op.join(&on_host(total.bytes_mut())?, &on_host(other.bytes_mut())?)?;
                both.download(total.bytes_mut())
            });
        }
        if let Some(parent) = parent {
            self.send(parent, total.bytes_mut())?;
        }
        self.broadcast(0, total.bytes_mut())?;
        let result = outcome.and_then(|()| op.result(&on_host(total.bytes_mut())?, T::DTYPE));
        let result = result.and_then(|result| from_host(OP, device, &shape, to_host(&result)?));
        self.agree(call, result.map_err(|cause| error::named(OP, cause)))
    }
}
