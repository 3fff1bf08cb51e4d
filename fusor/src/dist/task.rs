//! Work on shards.

use std::fmt;
use std::marker::PhantomData;

use fusor_core::error;
use fusor_ops::Tensor;

use super::halo::Exchange;
use super::{Domain, ReduceOp, Shard, Stencil, World};
use crate::{Array, Device, Element, Error, Number, Result, with_device};

/// A named stencil computation, from shards of `T` to shards of `U`, that can run any number of times.
///
/// The body is ordinary array code, and fuses as such. It gets this rank's block of each input with
/// its halo, and returns arrays of the block's shape without the halo. Blocks may be empty.
///
/// A run may call the body twice: with stand-ins for the halos, to compute the interior while the
/// real ones are on their way, and again for the edges. So a body should only record work, and not
/// read elements, as by [`item`](Array::item). It can make no collective call.
///
/// `F` is the type of the body. A task whose body captures nothing can be named as `Task<T, U>`.
///
/// ```
/// # use fusor::{dist::{Domain, ReduceOp, Stencil, Task, World}, prelude::*};
/// let slope = Task::new("slope", Stencil::new(&[(0, 1)], Boundary::Edge), |a: &[Array<i32>]| {
///     Ok(vec![a[0].slice(s![1..])? - a[0].slice(s![..-1])?])
/// });
/// World::local(2, |world| {
///     let heights = Array::from_vec(vec![0, 1, 4, 9, 10], [5])?;
///     let heights = Domain::new(world, [5], 0)?.scatter(0, Some(&heights))?;
///     assert_eq!(slope.reduce(&[&heights], ReduceOp::Max)?, [5]);
///     if let Some(slopes) = slope.gather(&[&heights], 0)? {
///         assert_eq!(slopes[0].to_vec()?, [1, 3, 5, 1, 0]);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
pub struct Task<T: Element, U: Element = T, F: ?Sized = fn(&[Array<T>]) -> Result<Vec<Array<U>>>> {
    name: String,
    stencil: Stencil<T>,
    output: PhantomData<U>,
    body: F,
}

/// A task with any body, so that the work of running it is compiled once.
type AnyTask<'a, T, U> = Task<T, U, dyn Fn(&[Array<T>]) -> Result<Vec<Array<U>>> + 'a>;

impl<T: Element, U: Element, F: Fn(&[Array<T>]) -> Result<Vec<Array<U>>>> Task<T, U, F> {
    /// A task whose `body` runs with the device of its blocks active. Errors give its `name`.
    pub fn new(name: impl Into<String>, stencil: Stencil<T>, body: F) -> Self {
        Self { name: name.into(), stencil, output: PhantomData, body }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Exchanges the halos of `inputs` and starts the body's work, without waiting for the device.
    ///
    /// # Errors
    /// If there are no inputs, or they differ in domain or device, or the stencil does not have their
    /// axes; if the body fails or returns another shape; and those of any
    /// [collective call](super#collective-calls).
    pub fn run(&self, inputs: &[&Shard<T>]) -> Result<Vec<Shard<U>>> {
        AnyTask::step(self, inputs, false)
    }

    /// As [`run`](Self::run), but returns once every rank's device has finished.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), and any failure of a device.
    pub fn run_sync(&self, inputs: &[&Shard<T>]) -> Result<Vec<Shard<U>>> {
        AnyTask::step(self, inputs, true)
    }

    /// Runs, and gives rank `root` each output whole, as [`Shard::gather`] does.
    ///
    /// # Errors
    /// Those of [`run`](Self::run) and [`Shard::gather`].
    pub fn gather(&self, inputs: &[&Shard<T>], root: usize) -> Result<Option<Vec<Array<U>>>> {
        let outputs = self.run(inputs)?;
        let wholes = outputs.iter().map(|output| output.gather(root)).collect::<Result<Vec<_>>>()?;
        Ok((inputs[0].domain().world().rank() == root).then(|| wholes.into_iter().flatten().collect()))
    }

    /// Reduces each output over all its elements on all ranks, and gives every rank the same values.
    ///
    /// The body is called once, after the exchange. Its outputs fuse into the reduction and are never
    /// stored, so they may have any shape.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), and `Min` or `Max` over an empty domain.
    pub fn reduce(&self, inputs: &[&Shard<T>], op: ReduceOp) -> Result<Vec<U>>
    where
        U: Number,
    {
        AnyTask::reduction(self, inputs, op)
    }
}

impl<T: Element, F: Fn(&[Array<T>]) -> Result<Vec<Array<T>>>> Task<T, T, F> {
    /// Runs `steps` times, each run on the outputs of the one before. See the [module](super).
    ///
    /// # Errors
    /// Those of [`run`](Self::run).
    pub fn iterate(&self, inputs: &[&Shard<T>], steps: usize) -> Result<Vec<Shard<T>>> {
        let start = inputs.iter().map(|&shard| shard.clone()).collect();
        (0..steps).try_fold(start, |shards: Vec<_>, _| self.run(&shards.iter().collect::<Vec<_>>()))
    }
}

impl<T: Element, U: Element> AnyTask<'_, T, U> {
    fn begin<'s>(
        &self,
        inputs: &[&'s Shard<T>],
        end: impl fmt::Display,
    ) -> Result<(&'s World, Exchange<'s, T>)> {
        // With no shard there is no world to tell. The other ranks learn of it at this one's next call.
        let first = inputs.first().ok_or_else(|| self.misuse("it needs at least one shard"))?;
        let (split, count) = (first.domain().split(), inputs.len());
        let call = format_args!(
            "{end} of task {:?} from {count} of {} to {} with {} and {:?}",
            self.name,
            T::DTYPE,
            U::DTYPE,
            split.grid,
            self.stencil
        );
        Ok((&split.world, split.world.agree(call, Exchange::prepare("Task", inputs, &self.stencil))?))
    }

    fn reduction(&self, inputs: &[&Shard<T>], op: ReduceOp) -> Result<Vec<U>>
    where
        U: Number,
    {
        let (world, exchange) = self.begin(inputs, format_args!("a reduction by {op:?}"))?;
        let has_elements = !inputs[0].domain().shape().contains(&0);
        let outputs = exchange.run(&mut || ()).and_then(|blocks| self.call(world, &blocks));
        let named = |cause| error::named("Task::reduce", cause);
        let partials = outputs.and_then(|outputs| op.partials(&outputs, has_elements).map_err(named));
        world.combine(format_args!("the end of task {:?}", self.name), partials, op, &Device::cpu())?.to_vec()
    }

    fn step(&self, inputs: &[&Shard<T>], waits: bool) -> Result<Vec<Shard<U>>> {
        let (world, exchange) = self.begin(inputs, "a run")?;
        let (domain, device) = (inputs[0].domain(), inputs[0].local().device());
        let outputs = self.record(domain, exchange).and_then(started);
        let outputs =
            outputs.and_then(|outputs| if waits { device.sync().map(|()| outputs) } else { Ok(outputs) });
        let count = outputs.as_ref().map_or(0, Vec::len);
        let outputs =
            world.agree(format_args!("the end of task {:?} with {count} outputs", self.name), outputs)?;
        Ok(outputs.into_iter().map(|output| Shard::new(domain, output)).collect())
    }

    /// Exchanges the halos and gives the outputs, of which the interiors may have been started.
    fn record(&self, domain: &Domain, exchange: Exchange<'_, T>) -> Result<Vec<Array<U>>> {
        let Some(overlap) = exchange.overlap() else {
            return self.outputs(domain, &exchange.run(&mut || ())?);
        };
        let mut early = Ok(None);
        let blocks = exchange.run(&mut || {
            // A body that fails on the stand-ins has its say on the real halos.
            let outputs = self.outputs(domain, &overlap.blocks).ok();
            early = outputs.filter(|outputs| overlap.is_sound_for(outputs)).map(started).transpose();
        })?;
        let (early, exact) = (early?, self.outputs(domain, &blocks)?);
        match early {
            Some(early) if early.len() == exact.len() => overlap.mend(early, &exact),
            _ => Ok(exact),
        }
    }

    fn call(&self, world: &World, blocks: &[Array<T>]) -> Result<Vec<Array<U>>> {
        let device = blocks[0].device();
        let outputs = world.alone(|| with_device(&device, || (self.body)(blocks)))?;
        outputs.iter().try_for_each(|output| device.0.check_same("Task", output.device().0))?;
        if outputs.iter().any(|output| output.tensor.node.is_traced()) {
            return Err(error::named("Task", fusor_core::graph::trace::unreadable()));
        }
        Ok(outputs)
    }

    /// The body's results for `blocks`, if they can be shards.
    fn outputs(&self, domain: &Domain, blocks: &[Array<T>]) -> Result<Vec<Array<U>>> {
        let (outputs, shape) = (self.call(domain.world(), blocks)?, domain.local_shape());
        match outputs.iter().find(|output| output.shape() != shape) {
            Some(output) => Err(self.misuse(format_args!(
                "its body returned shape {:?} for blocks of shape {:?}; it must return {shape:?}, the block without its halo",
                output.shape(),
                blocks[0].shape()
            ))),
            None => Ok(outputs),
        }
    }

    fn misuse(&self, reason: impl fmt::Display) -> Error {
        error::invalid("Task", format_args!("{:?}: {reason}", self.name))
    }
}

/// Starts the work of `arrays`, which are on one device, as one plan.
fn started<T: Element>(arrays: Vec<Array<T>>) -> Result<Vec<Array<T>>> {
    if let Some(first) = arrays.first() {
        Tensor::evaluate_all(
            first.device().0,
            &arrays.iter().map(|array| &array.tensor).collect::<Vec<_>>(),
        )?;
    }
    Ok(arrays)
}

impl<T: Element, U: Element, F: ?Sized> fmt::Debug for Task<T, U, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("name", &self.name)
            .field("stencil", &self.stencil)
            .finish_non_exhaustive()
    }
}
