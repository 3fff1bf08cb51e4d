//! Finds a kernel in memory, else on disk, else compiles it.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::cache::Cache;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::disk::DiskCache;
use super::queue::{Guarded, Queue};
use crate::driver::{Author, Driver};
use crate::{KernelKey, Source};

const CAPACITY: usize = 512;

pub(super) struct Compiled<D: Driver> {
    pub kernel: Guarded<D::Kernel>,
    pub source: Source,
}

/// Threads that need one kernel wait here for the one that compiles it, and hold up no others.
type Entry<D> = Arc<OnceCell<Arc<Compiled<D>>>>;

pub(super) struct Kernels<D: Driver> {
    pub queue: Arc<Queue<D>>,
    cache: Mutex<Cache<KernelKey, Entry<D>>>,
}

impl<D: Driver> Kernels<D> {
    pub fn new(queue: Arc<Queue<D>>) -> Self {
        Self { queue, cache: Mutex::new(Cache::new(CAPACITY)) }
    }

    pub fn get(&self, key: &KernelKey, author: Author) -> Result<Arc<Compiled<D>>> {
        let mut cache = self.cache.lock();
        let entry = cache.get(key).unwrap_or_else(|| {
            let entry = Entry::default();
            cache.insert(key.clone(), entry.clone());
            entry
        });
        drop(cache);
        let compile = || {
            let source = key.source(self.queue.driver.capabilities());
            let kernel = Guarded::new(self.queue.call_loading(|driver| build(driver, &source, author))?);
            self.queue.count_compilation();
            Ok(Arc::new(Compiled { kernel, source }))
        };
        entry.get_or_try_init(compile).cloned()
    }
}

fn build<D: Driver>(driver: &D, source: &Source, author: Author) -> Result<D::Kernel> {
    let _span = tracing::debug_span!("compile", bytes = source.text.len()).entered();
    let disk = DiskCache::shared().zip(driver.toolchain());
    let disk = disk.map(|(disk, toolchain)| (disk, format!("{toolchain}\n{author:?}\n{}", source.text)));
    if let Some(binary) = disk.as_ref().and_then(|(disk, key)| disk.get(key))
        // SAFETY: the entry holds the whole key, and a checksum of the binary that was stored with it.
        && let Ok(kernel) = unsafe { driver.load(source, author, &binary) }
    {
        return Ok(kernel);
    }
    let (kernel, binary) = driver.compile(source, author)?;
    if let Some(((disk, key), binary)) = disk.zip(binary) {
        disk.put(&key, &binary);
    }
    Ok(kernel)
}
