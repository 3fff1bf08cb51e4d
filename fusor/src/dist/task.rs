//! Work on shards.

use std::fmt;
use std::marker::PhantomData;

use fusor_core::error;
use fusor_ops::Tensor;

use super::alarm::{Alarm, Moment};
use super::halo::{Exchange, Others, Overlap};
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
    /// It is one collective call, so a step costs less than a [`run`](Self::run): the ranks agree only before
    /// the first and after the last. The body is called in each step, just as by `run`.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), from the first step that fails on any rank. The others may have called
    /// their bodies for up to log₂ of the number of ranks more steps, rounded up, but never on a failed rank's halo.
    pub fn iterate(&self, inputs: &[&Shard<T>], steps: usize) -> Result<Vec<Shard<T>>> {
        let (mut shards, mut left) = (Vec::from_iter(inputs.iter().map(|&shard| shard.clone())), steps);
        while left > 0 {
            (shards, left) = AnyTask::stretch(self, shards, left)?;
        }
        Ok(shards)
    }
}

impl<T: Element> AnyTask<'_, T, T> {
    /// Takes `steps`, at least one, or fewer if the number of fields changes, and with it the size of the messages. Gives the
    /// shards, and how many steps are left.
    ///
    /// A rank whose step fails, or changes that number, *stops*. It goes on sending until all know of it.
    fn stretch(&self, inputs: Vec<Shard<T>>, steps: usize) -> Result<(Vec<Shard<T>>, usize)> {
        let (_, mut exchange) = self.begin(&Vec::from_iter(&inputs), format_args!("{steps} steps"))?;
        let (domain, count, overlap) = (exchange.domain().clone(), inputs.len(), exchange.overlap());
        drop(inputs);
        let (mut alarm, mut stop) = (Alarm::new(domain.world()), None);
        for step in 0..steps {
            if alarm.ends_before(step) {
                break;
            }
            let overlap = overlap.as_ref().filter(|_| !alarm.is_raised());
            let early =
                alarm.pass_on(step, &mut exchange, |exchange, notes| self.send(exchange, overlap, notes))?;
            if alarm.is_raised() {
                continue;
            }
            stop = match early.and_then(|early| self.finish(&mut exchange, overlap.zip(early))) {
                Ok(outputs) if outputs.len() == count && step + 1 < steps => {
                    exchange.load(outputs).err().map(|cause| (Moment::before(step + 1), Err(cause)))
                }
                outcome => Some((Moment::after(step), outcome)),
            };
            stop.iter().for_each(|&(moment, _)| alarm.raise(moment));
        }
        let earliest = alarm.earliest()?;
        // The ranks compare what they had at that moment. One that got past it had `count` fields and no error.
        let outcome = match stop {
            Some((moment, outcome)) if moment == earliest => outcome,
            _ => Ok(exchange.fields().to_vec()),
        };
        Ok((self.end(&domain, outcome)?, steps - earliest.next_step()))
    }
}

impl<T: Element, U: Element> AnyTask<'_, T, U> {
    fn begin<'s>(&self, inputs: &[&'s Shard<T>], end: impl fmt::Display) -> Result<(&'s World, Exchange<T>)> {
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
        let outputs = exchange.run().and_then(|blocks| self.call(world, &blocks));
        let named = |cause| error::named("Task::reduce", cause);
        let partials = outputs.and_then(|outputs| op.partials(&outputs, has_elements).map_err(named));
        world.combine(format_args!("the end of task {:?}", self.name), partials, op, &Device::cpu())?.to_vec()
    }

    fn step(&self, inputs: &[&Shard<T>], waits: bool) -> Result<Vec<Shard<U>>> {
        let (_, mut exchange) = self.begin(inputs, "a run")?;
        let (overlap, device) = (exchange.overlap(), inputs[0].local().device());
        let early = self.send(&mut exchange, overlap.as_ref(), Others::default()).flatten();
        let outputs = early.and_then(|early| self.finish(&mut exchange, overlap.as_ref().zip(early)));
        let outputs =
            outputs.and_then(|outputs| if waits { device.sync().map(|()| outputs) } else { Ok(outputs) });
        self.end(inputs[0].domain(), outputs)
    }

    /// Exchanges the halos, and meanwhile starts the outputs' interiors if it can. The outer error is the
    /// transport's, and the inner one this rank's own.
    fn send(
        &self,
        exchange: &mut Exchange<T>,
        overlap: Option<&Overlap<T>>,
        others: Others<'_>,
    ) -> Result<Result<Option<Vec<Array<U>>>>> {
        let (domain, mut early) = (exchange.domain().clone(), Ok(None));
        exchange.send(others, &mut |fields| {
            let outputs =
                overlap.and_then(|overlap| overlap.early(fields, |blocks| self.outputs(&domain, blocks)));
            early = outputs.map(started).transpose();
        })?;
        Ok(early)
    }

    /// Starts the outputs, now that the halos have arrived: only their edges, if there are `early` ones.
    fn finish(
        &self,
        exchange: &mut Exchange<T>,
        early: Option<(&Overlap<T>, Vec<Array<U>>)>,
    ) -> Result<Vec<Array<U>>> {
        let exact = exchange.blocks().and_then(|blocks| self.outputs(exchange.domain(), &blocks))?;
        started(match early.filter(|(_, early)| early.len() == exact.len()) {
            Some((overlap, early)) => overlap.mend(early, exact)?,
            None => exact,
        })
    }

    fn end(&self, domain: &Domain, outputs: Result<Vec<Array<U>>>) -> Result<Vec<Shard<U>>> {
        let count = outputs.as_ref().map_or(0, Vec::len);
        let call = format_args!("the end of task {:?} with {count} outputs", self.name);
        let outputs = domain.world().agree(call, outputs)?;
        Ok(outputs.into_iter().map(|output| Shard::new(domain, output)).collect())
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
