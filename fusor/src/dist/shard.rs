//! One rank's block of a distributed array.

use super::domain::Split;
use super::halo::Exchange;
use super::host::{from_host, host_memory, to_host};
use super::{Domain, Stencil};
use crate::{Array, Element, Result};

/// One rank's block of an array that is split over a [`Domain`]. Like an array, it is a cheap value.
#[derive(Clone, Debug)]
pub struct Shard<T: Element> {
    domain: Domain,
    local: Array<T>,
}

impl<T: Element> Shard<T> {
    /// `local` has the domain's local shape.
    pub(super) fn new(domain: &Domain, local: Array<T>) -> Self {
        Self { domain: domain.clone(), local }
    }

    /// This rank's block, without a halo.
    pub fn local(&self) -> &Array<T> {
        &self.local
    }

    /// How the whole array is split.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// This rank's block with the halo of `stencil` round it, fetched from the ranks that hold it.
    ///
    /// A [`Task`](super::Task) does this by itself, and computes while it waits.
    ///
    /// ```
    /// # use fusor::{dist::{Domain, Stencil, World}, prelude::*};
    /// let blocks = World::local(2, |world| {
    ///     let a = Domain::new(world, [4], 0)?.scatter(0, Some(&Array::arange(1, 5, 1)?))?;
    ///     a.with_halo(&Stencil::new(&[(1, 1)], Boundary::Constant(0)))?.to_vec()
    /// })?;
    /// assert_eq!(blocks, [[0, 1, 2, 3], [2, 3, 4, 0]]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the stencil does not have the domain's axes, and those of any
    /// [collective call](super#collective-calls).
    pub fn with_halo(&self, stencil: &Stencil<T>) -> Result<Array<T>> {
        let Split { world, grid, .. } = self.domain.split();
        let call = format!("with_halo of {} with {grid} and {stencil:?}", T::DTYPE);
        let exchange = world.agree(&call, Exchange::prepare("with_halo", &[self], stencil))?;
        Ok(world.agree(call, exchange.run())?.remove(0))
    }

    /// The whole array on rank `root`, on the device of its block, and `None` on the other ranks.
    ///
    /// See the [module](super) for an example.
    ///
    /// # Errors
    /// Those of evaluation, and of any [collective call](super#collective-calls).
    pub fn gather(&self, root: usize) -> Result<Option<Array<T>>> {
        const OP: &str = "gather";
        let Split { world, grid, .. } = self.domain.split();
        let size = T::DTYPE.size();
        let prepare = || {
            world.check_root(OP, root)?;
            let own = to_host(&self.local.tensor)?;
            if world.rank() != root {
                return Ok((own, None));
            }
            let whole = host_memory(grid.shape.iter().product::<usize>() * size)?;
            // No block is larger than the first.
            Ok((own, Some((whole, host_memory(grid.block(0).len() * size)?))))
        };
        let call = format!("{OP} of {} to rank {root} from {grid}", T::DTYPE);
        let (mut own, target) = world.agree(&call, prepare())?;
        let Some((mut whole, mut staging)) = target else {
            world.send(root, own.bytes_mut())?;
            return world.agree(call, Ok(None));
        };
        for rank in 0..world.size() {
            let block = grid.block(rank);
            let bytes =
                &mut if rank == root { &mut own } else { &mut staging }.bytes_mut()[..block.len() * size];
            if rank != root {
                world.receive(rank, bytes)?;
            }
            for (stretch, start) in block.stretches(&grid.shape, size) {
                whole.bytes_mut()[start..][..stretch.len()].copy_from_slice(&bytes[stretch]);
            }
        }
        world.agree(call, from_host(OP, &self.local.device(), &grid.shape, whole).map(Some))
    }
}
