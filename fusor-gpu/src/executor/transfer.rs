//! Uploads and downloads, in chunks of 2 MiB through pinned memory.
//!
//! One core copies several times slower than the bus, so a large transfer is shared among up to 8 threads,
//! called *lanes*. A lane copies one chunk on the host while the device moves another.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;

use fusor_core::Result;
use fusor_core::runtime::wait::CAN_BLOCK;
use parking_lot::Mutex;

use super::allocation::Allocation;
use super::queue::{LeakOnExit, Mark, Queue};
use crate::driver::{Direction, Driver};

const SMALL_CHUNK: usize = 64 << 10;
const CHUNK: usize = 2 << 20;
/// The least that pays for starting a thread.
const LANE: usize = 2 * CHUNK;
const MAX_LANES: usize = 8;
/// The staging buffers kept of each size and direction.
const KEPT: usize = 2 * MAX_LANES;
/// Copies start and end on multiples of this.
const WORD: usize = 4;

/// A staging buffer, and the copy that last used it.
struct StagingSlot<D: Driver> {
    staging: LeakOnExit<D::Staging>,
    copy: Option<Arc<Mark<D>>>,
}

/// Staging buffers of one size and direction, least recently used first.
struct StagingPool<D: Driver> {
    bytes: usize,
    direction: Direction,
    slots: Mutex<VecDeque<StagingSlot<D>>>,
}

/// A slot leased from its pool, to which it returns even if a download's future is dropped.
struct StagingLease<'a, D: Driver> {
    pool: &'a StagingPool<D>,
    slot: Option<StagingSlot<D>>,
}

impl<D: Driver> StagingPool<D> {
    /// A slot that no copy is using.
    fn lease(&self, queue: &Queue<D>) -> Result<StagingLease<'_, D>> {
        let mut slots = self.slots.lock();
        let oldest_copy = slots.front().and_then(|slot| slot.copy.as_ref());
        let busy = oldest_copy.map_or(Ok(false), |copy| queue.has_passed(copy).map(|passed| !passed))?;
        if busy && !CAN_BLOCK {
            // Their reads were abandoned, and cannot be waited for.
            slots.truncate(KEPT - 1);
        }
        let slot = if busy && slots.len() < KEPT { None } else { slots.pop_front() };
        let spare = slots.len() > KEPT;
        drop(slots);
        let mut lease = StagingLease { pool: self, slot };
        if let Some(copy) = lease.slot.as_ref().and_then(|slot| slot.copy.as_ref()) {
            queue.wait(copy)?;
        }
        if spare {
            lease.slot = None;
            return self.lease(queue);
        }
        if lease.slot.is_none() {
            let staging = queue.call(|driver| driver.staging(self.bytes, self.direction))?;
            lease.slot = Some(StagingSlot { staging: LeakOnExit::new(staging), copy: None });
        }
        Ok(lease)
    }
}

impl<D: Driver> StagingLease<'_, D> {
    fn slot(&mut self) -> &mut StagingSlot<D> {
        self.slot.as_mut().expect("a lease holds its slot until it ends")
    }
}

impl<D: Driver> Drop for StagingLease<'_, D> {
    fn drop(&mut self) {
        self.pool.slots.lock().extend(self.slot.take());
    }
}

/// A chunk on its way to the host.
struct PendingDownload<'a, D: Driver> {
    lease: StagingLease<'a, D>,
    copy: Arc<Mark<D>>,
    skip: usize,
    target: &'a mut [u8],
}

impl<D: Driver> PendingDownload<'_, D> {
    fn collect(mut self, queue: &Queue<D>) -> Result<()> {
        queue.wait(&self.copy)?;
        // SAFETY: the read covered these bytes, and has just been waited for.
        queue.call(|driver| unsafe { driver.collect(&mut self.lease.slot().staging, self.skip, self.target) })
    }
}

pub(super) struct Transfers<D: Driver> {
    queue: Arc<Queue<D>>,
    uploads: [StagingPool<D>; 2],
    downloads: [StagingPool<D>; 2],
    lanes: usize,
}

impl<D: Driver> Transfers<D> {
    pub fn new(queue: Arc<Queue<D>>) -> Self {
        // The extra word lets a download start between words.
        let pools = |direction| {
            [SMALL_CHUNK, CHUNK].map(|bytes| StagingPool {
                bytes: bytes + WORD,
                direction,
                slots: Mutex::default(),
            })
        };
        let lanes = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_LANES);
        Self { queue, uploads: pools(Direction::Upload), downloads: pools(Direction::Download), lanes }
    }

    /// Frees the staging buffers that no copy is using.
    pub fn trim(&self) {
        let is_idle = |slot: &StagingSlot<D>| {
            slot.copy.as_ref().is_none_or(|copy| self.queue.has_passed(copy) == Ok(true))
        };
        for pool in self.uploads.iter().chain(&self.downloads) {
            let mut slots = std::mem::take(&mut *pool.slots.lock());
            slots.retain(|slot| !is_idle(slot));
            pool.slots.lock().append(&mut slots);
        }
    }

    pub fn upload(&self, source: &[u8], target: &Allocation<D>, offset: usize) -> Result<()> {
        // Overtaking costs the queues a synchronisation, which a short copy does not win back.
        let idle = source.len() > SMALL_CHUNK && target.is_idle();
        let chunks = source.chunks(CHUNK).zip((offset..).step_by(CHUNK));
        let result = self.in_lanes(source.len(), chunks, |next| {
            while let Some((chunk, offset)) = next() {
                let mut lease = self.uploads[usize::from(chunk.len() > SMALL_CHUNK)].lease(&self.queue)?;
                let slot = lease.slot();
                // SAFETY: the slot holds a chunk, the caller's binding covers the source, and the pool
                // waits for the mark before it leases the slot again.
                let write =
                    |driver: &D| unsafe { driver.write(chunk, &mut slot.staging, target.at(offset), idle) };
                slot.copy = Some(Arc::new(self.queue.mark_aside(write)?));
            }
            Ok(())
        });
        target.note_use(&self.queue);
        result
    }

    pub async fn download(&self, source: &Allocation<D>, offset: usize, target: &mut [u8]) -> Result<()> {
        let (queue, idle) = (&self.queue, source.is_idle());
        if target.len() <= CHUNK {
            let pending = self.request(source, offset, target, idle)?;
            queue.passed(pending.copy.clone()).await?;
            return pending.collect(queue);
        }
        if !CAN_BLOCK {
            // Each answer takes a turn of the browser's event loop, so several chunks travel together.
            let mut chunks = target.chunks_mut(CHUNK).zip((offset..).step_by(CHUNK)).peekable();
            while chunks.peek().is_some() {
                let request = |(chunk, offset)| self.request(source, offset, chunk, idle);
                for pending in chunks.by_ref().take(KEPT).map(request).collect::<Result<Vec<_>>>()? {
                    queue.passed(pending.copy.clone()).await?;
                    pending.collect(queue)?;
                }
            }
            return Ok(());
        }
        // What is left after the queued work is the host's own copying.
        if !idle {
            queue.passed(Arc::new(queue.mark()?)).await?;
        }
        let bytes = target.len();
        self.in_lanes(bytes, target.chunks_mut(CHUNK).zip((offset..).step_by(CHUNK)), |next| {
            let mut in_flight = None;
            while let Some((chunk, offset)) = next() {
                if let Some(earlier) = in_flight.replace(self.request(source, offset, chunk, true)?) {
                    earlier.collect(queue)?;
                }
            }
            in_flight.map_or(Ok(()), |last| last.collect(queue))
        })
    }

    fn request<'a>(
        &'a self,
        source: &Allocation<D>,
        offset: usize,
        target: &'a mut [u8],
        idle: bool,
    ) -> Result<PendingDownload<'a, D>> {
        let mut lease = self.downloads[usize::from(target.len() > SMALL_CHUNK)].lease(&self.queue)?;
        let skip = offset % WORD;
        let bytes = (skip + target.len()).next_multiple_of(WORD);
        let slot = lease.slot();
        // SAFETY: the slot holds a chunk and a word, an allocation is whole words, and the pool waits
        // for the mark before it leases the slot again.
        let read =
            |driver: &D| unsafe { driver.read(source.at(offset - skip), &mut slot.staging, bytes, idle) };
        // The read is not noted as a use: whatever overwrites the source comes after its collection,
        // or after nobody wants it any more.
        let copy = Arc::new(if idle { self.queue.mark_aside(read) } else { self.queue.mark_with(read) }?);
        slot.copy = Some(copy.clone());
        Ok(PendingDownload { lease, copy, skip, target })
    }

    /// Runs `lane` on this thread and as many others as pay. Each takes chunks until none is left.
    fn in_lanes<C>(
        &self,
        bytes: usize,
        chunks: impl Iterator<Item = C> + Send,
        lane: impl Fn(&dyn Fn() -> Option<C>) -> Result<()> + Sync,
    ) -> Result<()> {
        let chunks = Mutex::new(chunks);
        let run = || lane(&|| chunks.lock().next());
        let lanes = self.lanes.min(bytes / LANE);
        if lanes <= 1 {
            return run();
        }
        std::thread::scope(|scope| {
            // A thread that cannot start leaves its chunks to the others.
            let others: Vec<_> = (1..lanes)
                .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, run).ok())
                .collect();
            let joined = others.into_iter().map(|other| other.join());
            joined.fold(run(), |result, other| {
                result.and(other.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }
}
