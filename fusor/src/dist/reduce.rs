//! Reductions over ranks.

use std::fmt::Display;

use fusor_core::graph::{Node, transfer};
use fusor_core::ir::{Binary, Reduction};
use fusor_core::{DType, error};

use super::World;
use super::host::{download, from_host, host_memory, to_host};
use super::world::tree;
use crate::element::{sum_type, working};
use crate::elementwise::arithmetic::{binary, real_part};
use crate::elementwise::expr::Expr;
use crate::join::concatenate;
use crate::reduce::{Scaled, reduce};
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

    fn check(self, op: &'static str, dtype: DType) -> Result<()> {
        if dtype.is_complex() && matches!(self, Self::Min | Self::Max) {
            return Err(error::invalid(op, format_args!("{dtype} has no order for {self:?}")));
        }
        Ok(())
    }

    /// Whether shares of `dtype` have a last axis of a significand and an exponent.
    fn is_scaled(self, dtype: DType) -> bool {
        self == Self::Prod && !dtype.is_integer()
    }

    /// A rank's share of a reduction: `x` reduced along `axes`, in a form that does not overflow on its
    /// way through the other ranks.
    fn share(self, op: &'static str, x: &Node, axes: &[usize]) -> Result<Node> {
        self.check(op, x.dtype())?;
        match self {
            Self::Min | Self::Max => x.reduce(op, self.operations().1, axes),
            _ if self.is_scaled(x.dtype()) && axes.is_empty() => packed(op, Scaled::of(x)),
            _ if self.is_scaled(x.dtype()) => packed(op, Scaled::product(op, x, axes)?),
            _ => reduce(op, self.operations().1, &x.cast(working(sum_type(x.dtype())))?, axes),
        }
    }

    fn join(self, op: &'static str, a: &Node, b: &Node) -> Result<Node> {
        if self.is_scaled(a.dtype()) {
            return packed(op, unpacked(a).times(op, &unpacked(b))?);
        }
        binary(op, self.operations().0, a, b)
    }

    /// The elements of `dtype` that the joined shares stand for.
    fn result(self, op: &'static str, joined: &Node, dtype: DType) -> Result<Node> {
        let wide = if self.is_scaled(dtype) { unpacked(joined).value() } else { joined.clone() };
        let narrow = wide.cast(dtype)?;
        if dtype.is_integer() && wide.dtype() != dtype {
            let fits = Expr(narrow.cast(wide.dtype())?).eq(Expr::of(&wide));
            if !Array::<bool>::from_node(fits.0).all(..)?.item()? {
                let reason =
                    format_args!("the {self:?} does not fit {dtype}; `cast` to {} first", wide.dtype());
                return Err(error::invalid(op, reason));
            }
        }
        Ok(narrow)
    }

    /// One rank's share of the reduction of each of `arrays`.
    pub(super) fn partials<T: Number>(
        self,
        arrays: &[Array<T>],
        others_have_elements: bool,
    ) -> Result<Share> {
        const OP: &str = "Task::reduce";
        let partial = |array: &Array<T>| {
            let is_extreme = matches!(self, Self::Min | Self::Max);
            let array = if is_extreme && array.is_empty() && others_have_elements {
                // This saturates to the extreme of an integer type.
                let identity = T::from_f64(if self == Self::Min { f64::INFINITY } else { f64::NEG_INFINITY });
                array.device().full([], identity)?
            } else {
                array.clone()
            };
            let share = self.share(OP, &array.tensor.node, &Vec::from_iter(0..array.ndim()))?;
            share.reshape(OP, &[1, share.len()])
        };
        let partials = arrays.iter().map(partial).collect::<Result<Vec<_>>>()?;
        let values = if partials.is_empty() {
            self.share(OP, &Device::cpu().zeros::<T>([0])?.tensor.node, &[])?
        } else {
            concatenate(OP, &partials.iter().collect::<Vec<_>>(), 0)?
        };
        Ok(Share { values, shape: vec![arrays.len()] })
    }
}

/// What one rank brings to a reduction.
pub(super) struct Share {
    /// As [`ReduceOp::share`] gives them.
    values: Node,
    /// Of the result.
    shape: Vec<usize>,
}

/// A row for each number, of its significand and its exponent.
fn packed(op: &'static str, x: Scaled) -> Result<Node> {
    let (dtype, column) = (x.significand.dtype(), [x.significand.len(), 1]);
    let [significand, exponent] = x.into_nodes().map(|field| field.cast(dtype)?.reshape(op, &column));
    concatenate(op, &[&significand?, &exponent?], 1)
}

fn unpacked(rows: &Node) -> Scaled {
    Scaled::from_nodes([rows.slice_axis(1, 0, 1, 1), real_part(&rows.slice_axis(1, 1, 1, 1))])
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
        let own = op.share("all_reduce", &array.tensor.node, &[]);
        let own = own.map(|values| Share { values, shape: array.shape().to_vec() });
        self.combine("all_reduce", own, op, &array.device())
    }

    /// Reduces up a fixed tree on the host, and broadcasts the result.
    pub(super) fn combine<T: Number>(
        &self,
        name: impl Display,
        own: Result<Share>,
        op: ReduceOp,
        device: &Device,
    ) -> Result<Array<T>> {
        const OP: &str = "all_reduce";
        let shape = own.as_ref().map(|own| own.shape.clone()).unwrap_or_default();
        let call = format!("{name} by {op:?} of {} in shape {shape:?}", T::DTYPE);
        let buffers = own.and_then(|Share { values, .. }| {
            Ok((to_host(&values)?, host_memory(values.bytes())?, values.dtype(), values.shape().to_vec()))
        });
        let (mut total, mut other, dtype, extents) = self.agree(&call, buffers)?;

        let on_host = |bytes: &[u8]| transfer::upload(OP, Device::cpu().0, dtype, &extents, bytes);
        let (parent, children) = tree(self.rank(), self.size());
        // A rank that fails goes on passing messages, so that the others reach the last agreement.
        let mut outcome = Ok(());
        for child in children {
            self.receive(child, other.bytes_mut())?;
            outcome = outcome.and_then(|()| {
                let both = op.join(OP, &on_host(total.bytes_mut())?, &on_host(other.bytes_mut())?)?;
                download(&both, total.bytes_mut())
            });
        }
        if let Some(parent) = parent {
            self.send(parent, total.bytes_mut())?;
        }
        self.broadcast(0, total.bytes_mut())?;
        let result = outcome.and_then(|()| op.result(OP, &on_host(total.bytes_mut())?, T::DTYPE));
        self.agree(call, result.and_then(|result| from_host(OP, device, &shape, to_host(&result)?)))
    }
}
