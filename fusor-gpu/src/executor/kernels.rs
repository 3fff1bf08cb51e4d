//! Finds a kernel in memory, else on disk, else compiles it.

use std::collections::HashSet;
use std::sync::Arc;

use fusor_core::Result;
use fusor_core::runtime::{COMPILER_STACK, Cache};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::disk::DiskCache;
use super::queue::{LeakOnExit, Queue};
use crate::driver::{Author, Driver};
use crate::{KernelKey, KernelSource};

const CAPACITY: usize = 512;
const BUDGET: usize = 64 << 20;
/// What a kernel is taken to hold for each byte of its source, since drivers do not tell.
const BYTES_PER_SOURCE_BYTE: usize = 4;

pub(super) struct Compiled<D: Driver> {
    pub kernel: LeakOnExit<D::Kernel>,
    pub source: KernelSource,
}

/// Threads that need one kernel wait here for the one that compiles it, and hold up no others.
type KernelCell<D> = Arc<OnceCell<Arc<Compiled<D>>>>;

pub(super) struct Kernels<D: Driver> {
    pub queue: Arc<Queue<D>>,
    cache: Mutex<Cache<KernelKey, KernelCell<D>>>,
}

impl<D: Driver> Kernels<D> {
    pub fn new(queue: Arc<Queue<D>>) -> Self {
        Self { queue, cache: Mutex::new(Cache::within(CAPACITY, BUDGET)) }
    }

    /// A kernel for each key. Those that are new are compiled side by side.
    pub fn get_all<'a>(
        &self,
        keys: impl Iterator<Item = &'a KernelKey>,
        author: Author,
    ) -> Result<Vec<Arc<Compiled<D>>>> {
        let entries: Vec<_> = keys.map(|key| (key, self.entry(key))).collect();
        let mut seen = HashSet::new();
        let new = entries.iter().filter(|(key, entry)| entry.get().is_none() && seen.insert(key));
        std::thread::scope(|scope| {
            for (key, entry) in new.skip(1) {
                // Whatever fails on the way leaves the entry empty, for this thread to fill.
                let thread = std::thread::Builder::new().stack_size(COMPILER_STACK);
                let _ = thread.spawn_scoped(scope, || self.fill(key, entry, author));
            }
            entries.iter().map(|(key, entry)| self.fill(key, entry, author)).collect()
        })
    }

    fn entry(&self, key: &KernelKey) -> KernelCell<D> {
        let mut cache = self.cache.lock();
        cache.get(key).unwrap_or_else(|| {
            let entry = KernelCell::default();
            cache.insert(key.clone(), entry.clone());
            entry
        })
    }

    fn fill(&self, key: &KernelKey, entry: &KernelCell<D>, author: Author) -> Result<Arc<Compiled<D>>> {
        let compile = || {
            let source = key.source(self.queue.driver.capabilities());
            let kernel = LeakOnExit::new(self.queue.call_loading(|driver| build(driver, &source, author))?);
            self.queue.count_compilation();
            self.cache.lock().insert_sized(
                key.clone(),
                entry.clone(),
                source.text.len() * BYTES_PER_SOURCE_BYTE,
            );
            Ok(Arc::new(Compiled { kernel, source }))
        };
        entry.get_or_try_init(compile).cloned()
    }
}

fn build<D: Driver>(driver: &D, source: &KernelSource, author: Author) -> Result<D::Kernel> {
    let span = tracing::debug_span!("compile", bytes = source.text.len(), from_disk = false).entered();
    let disk = DiskCache::shared().zip(driver.toolchain());
    let disk = disk.map(|(disk, toolchain)| (disk, format!("{toolchain}\n{author:?}\n{source:?}")));
    if let Some(binary) = disk.as_ref().and_then(|(disk, key)| disk.get(key))
        // SAFETY: the entry holds the whole key, and a checksum of the binary that was stored with it.
        && let Ok(kernel) = unsafe { driver.load(source, author, &binary) }
    {
        span.record("from_disk", true);
        return Ok(kernel);
    }
    let (kernel, binary) = driver.compile(source, author)?;
    if let Some(((disk, key), binary)) = disk.zip(binary) {
        disk.put(&key, &binary);
    }
    Ok(kernel)
}
