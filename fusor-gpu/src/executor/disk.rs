//! Compiled kernels, kept on disk between runs.
//!
//! An entry is one file: a checksum, the whole key, then the binary. Any failure of the folder or a file
//! counts as a miss.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use once_cell::sync::Lazy;

const CAPACITY: u64 = 256 << 20;
/// Only files that end so are ever removed, because the user may name a folder that holds others.
const SUFFIX: &str = ".fusor-kernel";

/// A folder of at most about `capacity` bytes, which any number of processes may share.
pub(super) struct DiskCache {
    folder: PathBuf,
    capacity: u64,
    written: AtomicU64,
}

impl DiskCache {
    /// The cache in `FUSOR_CACHE_DIR`, else in the user's cache folder; none if that variable is empty.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: Lazy<Option<DiskCache>> = Lazy::new(|| {
            let folder = match std::env::var_os("FUSOR_CACHE_DIR") {
                Some(folder) if folder.is_empty() => return None,
                Some(folder) => folder.into(),
                None => dirs::cache_dir()?.join("fusor"),
            };
            Some(DiskCache::new(folder, CAPACITY))
        });
        SHARED.as_ref()
    }

    fn new(folder: PathBuf, capacity: u64) -> Self {
        Self { folder, capacity, written: AtomicU64::new(0) }
    }

    /// The binary that was stored under `key`, if it is whole.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key);
        let metadata = fs::metadata(&path).ok()?;
        if !metadata.is_file() || metadata.len() > self.capacity {
            return None;
        }
        let entry = fs::read(&path).ok()?;
        let (sum, rest) = entry.split_first_chunk()?;
        let binary = rest.strip_prefix(key.as_bytes())?;
        if *sum != checksum(key, binary) {
            return None;
        }
        // Eviction goes by this date. A read-only cache still serves.
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(binary.to_vec())
    }

    /// Stores `binary`, if the folder allows.
    pub fn put(&self, key: &str, binary: &[u8]) {
        if let Err(error) = self.write(key, binary) {
            tracing::debug!(folder = %self.folder.display(), %error, "a kernel was not cached");
        }
    }

    fn write(&self, key: &str, binary: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let entry = [&checksum(key, binary), key.as_bytes(), binary].concat();
        // The suffix lets eviction clear what a killed process leaves.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&entry)?;
        file.persist(self.path(key))?;

        // Listing the folder is slow, so do it on a process's first write and then now and again.
        let (size, interval) = (entry.len() as u64, self.capacity / 16);
        let before = self.written.fetch_add(size, Relaxed);
        if before == 0 || before / interval != (before + size) / interval {
            evict(&self.folder, self.capacity - interval)?;
        }
        Ok(())
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{:016x}{SUFFIX}", u64::from_le_bytes(checksum(key, &[]))))
    }
}

fn checksum(key: &str, binary: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    hasher.write_usize(key.len());
    hasher.write(key.as_bytes());
    hasher.write(binary);
    hasher.finish().to_le_bytes()
}

/// Keeps the `keep` bytes of entries that were used last.
fn evict(folder: &Path, keep: u64) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))
        .filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        })
        .collect();
    entries.sort_unstable();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > keep {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().join("made/on/demand"), 1 << 20);
        assert_eq!(cache.get("key"), None);
        cache.put("key", b"binary");
        assert_eq!(cache.get("key").unwrap(), b"binary");

        let path = cache.path("key");
        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped[..], &whole[..position]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get("key"), None);
            }
        }
        fs::write(cache.path("ke"), &whole).unwrap();
        assert_eq!(cache.get("ke"), None, "another key's entry");
    }

    #[test]
    fn an_unwritable_folder_is_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache::new(file.path().join("below-a-file"), 1 << 20);
        cache.put("key", b"binary");
        assert_eq!(cache.get("key"), None);
    }

    #[test]
    fn drops_the_oldest_entries_and_no_other_file() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().into(), 16_000);
        let stranger = folder.path().join("notes.txt");
        fs::write(&stranger, "").unwrap();
        for key in 0..100 {
            cache.put(&key.to_string(), &[0; 500]);
            let file = File::options().write(true).open(cache.path(&key.to_string())).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(key)).unwrap();
            let sizes =
                fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
            assert!(sizes.sum::<u64>() <= 16_000);
        }
        assert!(stranger.exists());
        assert!(cache.get("0").is_none() && cache.get("99").is_some());
    }
}
