//! A global shape, split over the ranks.

use std::fmt;
use std::rc::Rc;

use fusor_core::error;
use fusor_ops::check::{checked_len, invalid};

use super::grid::{RankBlock, RankGrid};
use super::host::{from_host, host_memory};
use super::{Shard, World};
use crate::args::chosen_axes;
use crate::{Array, Axes, Element, Result, Shape, get_active_device};

/// A global shape, split into one block per rank over a Cartesian grid.
///
/// Along each axis, blocks differ in length by one at most; where there are more ranks than
/// elements, the last blocks are empty. Cloning is cheap.
///
/// ```
/// # use fusor::dist::{Domain, World};
/// let blocks = World::local(3, |world| {
///     let domain = Domain::new(world, [10, 4], 0)?;
///     Ok((domain.local_offset()[0], domain.local_shape()[0]))
/// })?;
/// assert_eq!(blocks, [(0, 4), (4, 3), (7, 3)]);
/// # Ok::<(), fusor::Error>(())
/// ```
#[derive(Clone)]
pub struct Domain(Rc<Split>);

pub(super) struct Split {
    pub world: World,
    pub grid: RankGrid,
    /// This rank's.
    pub block: RankBlock,
}

impl Domain {
    /// Splits `shape` along `split_axes` (`0`, `[0, 1]`, or `..` for all), keeping blocks near cubes.
    ///
    /// # Errors
    /// For a wrong axis, for no axis when there are several ranks, and those of any
    /// [collective call](super#collective-calls).
    pub fn new(world: &World, shape: impl Shape, split_axes: impl Axes) -> Result<Self> {
        const OP: &str = "Domain::new";
        let shape = shape.to_dims();
        let grid = checked_len(&shape).and_then(|_| chosen_axes(split_axes, &shape)).and_then(|(axes, _)| {
            let ranks = world.size();
            if axes.is_empty() && ranks > 1 {
                return Err(invalid(format_args!("{ranks} ranks need an axis of {shape:?} to split")));
            }
            Ok(RankGrid::new(&shape, &axes, ranks))
        });
        let grid = grid.map_err(|cause| error::named(OP, cause));
        let call = grid.as_ref().map(|grid| format!("{OP} of {grid}")).unwrap_or_default();
        let grid = world.agree(call, grid)?;
        Ok(Self(Rc::new(Split { world: world.share(), block: grid.block(world.rank()), grid })))
    }

    pub(super) fn split(&self) -> &Split {
        &self.0
    }

    /// The ranks that it is split over.
    pub fn world(&self) -> &World {
        &self.0.world
    }

    /// The global shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.grid.shape
    }

    /// The number of blocks along each axis. Ranks are in row-major order on this grid.
    pub fn grid(&self) -> &[usize] {
        &self.0.grid.parts
    }

    /// The shape of this rank's block.
    pub fn local_shape(&self) -> &[usize] {
        &self.0.block.shape
    }

    /// The global position of the first element of this rank's block.
    pub fn local_offset(&self) -> &[usize] {
        &self.0.block.offset
    }

    /// Makes a shard of the block that each rank has made for itself, on any device.
    ///
    /// ```
    /// # use fusor::{dist::{Domain, World}, prelude::*};
    /// World::local(2, |world| {
    ///     let domain = Domain::new(world, [5, 4], 0)?;
    ///     let ones = domain.shard(Array::<f32>::ones(domain.local_shape())?)?;
    ///     assert_eq!(ones.local().shape(), [3 - world.rank(), 4]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `local` is not of [`local_shape`](Self::local_shape), and those of any
    /// [collective call](super#collective-calls).
    pub fn shard<T: Element>(&self, local: Array<T>) -> Result<Shard<T>> {
        let checked = if local.shape() == self.local_shape() {
            Ok(Shard::new(self, local))
        } else {
            let expected = "the array must have the domain's `local_shape`";
            Err(error::shape_mismatch("shard", local.shape(), self.local_shape(), expected))
        };
        self.world().agree(format_args!("shard of {} with {}", T::DTYPE, self.0.grid), checked)
    }

    /// Sends each rank its block of the `whole` array of rank `root`, onto its active device.
    ///
    /// The other ranks' `whole` is ignored. See the [module](super) for an example.
    ///
    /// # Errors
    /// If `root` gives no array or one of another shape, and those of any
    /// [collective call](super#collective-calls).
    pub fn scatter<T: Element>(&self, root: usize, whole: Option<&Array<T>>) -> Result<Shard<T>> {
        const OP: &str = "scatter";
        let Split { world, grid, block } = self.split();
        let size = T::DTYPE.size();
        let prepare = || {
            world.check_root(OP, root)?;
            let own = host_memory(block.len() * size)?;
            if world.rank() != root {
                return Ok((own, None));
            }
            let whole = whole
                .ok_or_else(|| error::invalid(OP, format_args!("the root, rank {root}, gave no array")))?;
            if whole.shape() != grid.shape {
                return Err(error::shape_mismatch(
                    OP,
                    whole.shape(),
                    &grid.shape,
                    "the array must have the domain's shape",
                ));
            }
            whole.eval()?;
            // No other block is larger than the first.
            let staging = if world.size() == 1 { 0 } else { grid.block(0).len() * size };
            Ok((own, Some((whole, host_memory(staging)?))))
        };
        let call = format!("{OP} of {} from rank {root} to {grid}", T::DTYPE);
        let (mut own, source) = world.agree(&call, prepare())?;
        // A root that fails goes on sending, so that the others reach the last agreement.
        let mut outcome = Ok(());
        if let Some((whole, mut staging)) = source {
            for rank in 0..world.size() {
                let part = grid.block(rank).of(&whole.tensor);
                let bytes =
                    &mut if rank == root { &mut own } else { &mut staging }.bytes_mut()[..part.bytes()];
                outcome = outcome.and_then(|()| part.download(bytes));
                if rank != root {
                    world.send(rank, bytes)?;
                }
            }
        } else {
            world.receive(root, own.bytes_mut())?;
        }
        let local = outcome.and_then(|()| from_host(OP, &get_active_device()?, &block.shape, own));
        Ok(Shard::new(self, world.agree(call, local)?))
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Domain({}, rank {})", self.0.grid, self.world().rank())
    }
}
