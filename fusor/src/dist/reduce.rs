//! Reductions over ranks.

use std::fmt::Display;

use fusor_core::graph::Node;
use fusor_core::op::{Binary, Reduction};
use fusor_core::{error, transfer};

use super::World;
use super::host::{download, from_host, host_memory, to_host};
use super::world::tree;
use crate::{Array, Device, Number, Result, stack};

/// How the values of the ranks combine, with the semantics of the array method of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum. Integers wrap.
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

    fn check<T: Number>(self, op: &'static str) -> Result<()> {
        if T::DTYPE.is_complex() && matches!(self, Self::Min | Self::Max) {
            return Err(error::invalid(op, format_args!("{} has no order for {self:?}", T::DTYPE)));
        }
        Ok(())
    }

    /// One rank's share of the reduction of each of `arrays`, as a 1-d array.
    pub(super) fn partials<T: Number>(
        self,
        arrays: &[Array<T>],
        others_have_elements: bool,
    ) -> Result<Array<T>> {
        const OP: &str = "Task::reduce";
        self.check::<T>(OP)?;
        let partial = |array: &Array<T>| match self {
            Self::Min | Self::Max if array.is_empty() && others_have_elements => {
                // This saturates to the extreme of an integer type.
                let identity = T::from_f64(if self == Self::Min { f64::INFINITY } else { f64::NEG_INFINITY });
                array.device().full([], identity)
            }
            _ => {
                let axes: Vec<_> = (0..array.ndim()).collect();
                Ok(Array::from_node(array.node.reduce(OP, self.operations().1, &axes)?.reshape(OP, &[])?))
            }
        };
        let partials = arrays.iter().map(partial).collect::<Result<Vec<_>>>()?;
        if partials.is_empty() {
            Device::cpu().zeros([0])
        } else {
            stack(&partials.iter().collect::<Vec<_>>(), 0)
        }
    }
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
    /// If the ranks' shapes differ, for `Min` or `Max` of complex numbers, and those of any
    /// [collective call](super#collective-calls).
    pub fn all_reduce<T: Number>(&self, array: &Array<T>, op: ReduceOp) -> Result<Array<T>> {
        let own = op.check::<T>("all_reduce").map(|()| array.clone());
        self.combine("all_reduce", own, op, &array.device())
    }

    /// Reduces up a fixed tree on the host, and broadcasts the result.
    pub(super) fn combine<T: Number>(
        &self,
        name: impl Display,
        own: Result<Array<T>>,
        op: ReduceOp,
        device: &Device,
    ) -> Result<Array<T>> {
        const OP: &str = "all_reduce";
        let shape = own.as_ref().map(|own| own.shape().to_vec()).unwrap_or_default();
        let call = format!("{name} by {op:?} of {} in shape {shape:?}", T::DTYPE);
        let buffers = own.and_then(|own| Ok((to_host(&own.node)?, host_memory(own.node.bytes())?)));
        let (mut total, mut other) = self.agree(&call, buffers)?;

        let on_host = |bytes: &[u8]| transfer::upload(OP, Device::cpu().0, T::DTYPE, &shape, bytes);
        let (parent, children) = tree(self.rank(), self.size());
        // A rank that fails goes on passing messages, so that the others reach the last agreement.
        let mut outcome = Ok(());
        for child in children {
            self.receive(child, other.bytes_mut())?;
            outcome = outcome.and_then(|()| {
                let both = Node::binary(
                    OP,
                    op.operations().0,
                    &on_host(total.bytes_mut())?,
                    &on_host(other.bytes_mut())?,
                )?;
                download(&both, total.bytes_mut())
            });
        }
        if let Some(parent) = parent {
            self.send(parent, total.bytes_mut())?;
        }
        self.broadcast(0, total.bytes_mut())?;
        self.agree(call, outcome.and_then(|()| from_host(OP, device, &shape, total)))
    }
}
