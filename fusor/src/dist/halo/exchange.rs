//! The messages that carry halos. Their layout and buffers serve every step of a loop.

use fusor_core::error;
use fusor_ops::Tensor;

use super::assemble::{Arrivals, Halos};
use super::{HaloPlan, Overlap, Patch, cut, len_of};
use crate::dist::host::{Bytes, host_memory};
use crate::dist::{Domain, Shard, Stencil};
use crate::{Array, Element, Result, concat};

/// The messages of one direction, end to end in one buffer.
struct Messages {
    /// The other rank of each, and its bytes.
    sizes: Vec<(usize, usize)>,
    buffer: Bytes,
}

impl Messages {
    /// One message for each rank's `patches`, with `width` bytes for each of their positions.
    fn new<'a>(patches: impl Iterator<Item = (&'a usize, &'a Vec<Patch>)>, width: usize) -> Result<Self> {
        let sizes = Vec::from_iter(
            patches.map(|(&rank, patches)| (rank, patches.iter().map(len_of).sum::<usize>() * width)),
        );
        Ok(Self { buffer: host_memory(sizes.iter().map(|&(_, bytes)| bytes).sum())?, sizes })
    }

    fn ranks(&self) -> impl Iterator<Item = usize> {
        self.sizes.iter().map(|&(rank, _)| rank)
    }

    fn each(&mut self) -> impl Iterator<Item = (usize, &mut [u8])> {
        let mut rest = self.buffer.bytes_mut();
        self.sizes.iter().map(move |&(rank, bytes)| {
            (rank, rest.split_off_mut(..bytes).expect("the buffer was sized for every message"))
        })
    }
}

/// An exchange that is ready to run, any number of times. Sending allocates no buffer, so a rank that has
/// failed can still take part.
pub(in crate::dist) struct Exchange<T: Element> {
    plan: HaloPlan<T>,
    fields: Vec<Array<T>>,
    /// The patches of `outgoing`, in order.
    faces: Vec<Patch>,
    outgoing: Messages,
    arrivals: Arrivals,
    incoming: Messages,
}

impl<T: Element> Exchange<T> {
    /// Lays the messages out, and [loads](Self::load) the shards, of which there is at least one.
    pub fn prepare(op: &'static str, shards: &[&Shard<T>], stencil: &Stencil<T>) -> Result<Self> {
        let (domain, device) = (shards[0].domain(), shards[0].local().device());
        for shard in shards {
            device.0.check_same(op, shard.local().device().0)?;
            let (grid, other) = (&domain.split().grid, &shard.domain().split().grid);
            if other != grid {
                return Err(error::invalid(
                    op,
                    format_args!("the shards have different domains: {grid} and {other}"),
                ));
            }
        }
        let plan = HaloPlan::new(op, domain, stencil)?;
        let (incoming, outgoing, width) =
            (plan.incoming()?, plan.outgoing()?, shards.len() * T::DTYPE.size());
        let (mut arrivals, mut start) = (Arrivals::new(), 0);
        for patch in incoming.values().flatten() {
            arrivals.insert(patch.iter().map(|edge| edge.index).collect(), start);
            start += len_of(patch);
        }
        let mut exchange = Self {
            plan,
            fields: Vec::new(),
            outgoing: Messages::new(outgoing.iter(), width)?,
            faces: outgoing.into_values().flatten().collect(),
            arrivals,
            incoming: Messages::new(incoming.iter(), width)?,
        };
        exchange.load(shards.iter().map(|shard| shard.local().clone()).collect())?;
        Ok(exchange)
    }

    /// Reads the faces that other ranks need, in one download. The `fields` are like those it was prepared for.
    pub fn load(&mut self, fields: Vec<Array<T>>) -> Result<()> {
        self.fields = fields;
        if self.faces.is_empty() {
            return Ok(());
        }
        // Otherwise a pending field would be computed once for its faces and once for the body.
        self.fields.iter().try_for_each(|field| field.eval())?;
        let faces = self.faces.iter().flat_map(|patch| self.fields.iter().map(|field| cut(field, patch)));
        let faces = Vec::from_iter(faces.map(|face| face.flatten()));
        concat(&Vec::from_iter(&faces), 0)?.tensor.download(self.outgoing.buffer.bytes_mut())
    }

    pub fn domain(&self) -> &Domain {
        &self.plan.domain
    }

    /// Those last loaded.
    pub fn fields(&self) -> &[Array<T>] {
        &self.fields
    }

    /// The ranks that it sends to.
    pub fn receivers(&self) -> impl Iterator<Item = usize> {
        self.outgoing.ranks()
    }

    /// The ranks that it receives from.
    pub fn senders(&self) -> impl Iterator<Item = usize> {
        self.incoming.ranks()
    }

    /// How to compute while the halos are on their way, if any come from other ranks.
    pub fn overlap(&self) -> Option<Overlap<T>> {
        if self.arrivals.is_empty() { None } else { Overlap::of(&self.plan) }
    }

    /// Sends and receives the halos, and `others` beside them. In between, `meanwhile` is given the fields.
    pub fn send(&mut self, others: Others<'_>, meanwhile: &mut dyn FnMut(&[Array<T>])) -> Result<()> {
        let halos = self.outgoing.each().map(|(rank, bytes)| (rank, &*bytes));
        let (mut sends, mut receives) = (others.sends, others.receives);
        sends.extend(halos);
        receives.extend(self.incoming.each());
        let world = self.plan.domain.world();
        world.transport().exchange(&sends, &mut receives, &mut || world.alone(|| meanwhile(&self.fields)))
    }

    /// Each field with the halo that has arrived, in one upload.
    pub fn blocks(&mut self) -> Result<Vec<Array<T>>> {
        let (device, bytes) = (self.fields[0].device(), &*self.incoming.buffer.bytes_mut());
        let received = Tensor::upload(device.0, T::DTYPE, &[bytes.len() / T::DTYPE.size()], bytes);
        let received = Array::of(received.map_err(|cause| error::named(self.plan.op, cause))?);
        Halos { plan: &self.plan, arrivals: &self.arrivals, fields: &self.fields, received }.blocks()
    }

    /// Sends and receives once, and gives each field with its halo.
    pub fn run(mut self) -> Result<Vec<Array<T>>> {
        self.send(Others::default(), &mut |_| ())?;
        self.blocks()
    }
}

/// Messages that travel with the halos, each with its other rank.
#[derive(Default)]
pub(in crate::dist) struct Others<'a> {
    pub sends: Vec<(usize, &'a [u8])>,
    pub receives: Vec<(usize, &'a mut [u8])>,
}
