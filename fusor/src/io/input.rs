//! What arrays are loaded from: a file, or the bytes of one.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fusor_core::Result;

use super::fault::{self, FileFault};

/// What errors call bytes, which have no path.
pub(super) const NO_PATH: &str = "<bytes>";

/// A file's size, and when it was last written.
pub(super) type Stamp = (u64, Option<SystemTime>);

#[derive(Clone)]
pub(super) struct SharedBytes(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// The contents of an archive. Clones of a file share its position, so a reader seeks first.
#[derive(Clone)]
pub(super) enum Input {
    File(Arc<File>),
    Bytes(Cursor<SharedBytes>),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        fault::reading(path, |file, _| Ok(file.into()))
    }

    pub fn of(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::Bytes(Cursor::new(SharedBytes(Arc::new(bytes))))
    }

    pub fn stamp(&self) -> Result<Stamp, FileFault> {
        match self {
            Self::File(file) => {
                Ok(file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))?)
            }
            Self::Bytes(bytes) => Ok((bytes.get_ref().as_ref().len() as u64, None)),
        }
    }
}

impl From<File> for Input {
    fn from(file: File) -> Self {
        Self::File(Arc::new(file))
    }
}

impl Read for Input {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(target),
            Self::Bytes(bytes) => bytes.read(target),
        }
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::File(file) => file.seek(to),
            Self::Bytes(bytes) => bytes.seek(to),
        }
    }
}
