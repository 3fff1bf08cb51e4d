//! Failures that do not yet name their file: "the file is truncated" gets its path on the way out.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use fusor_core::{Error, Result, error};

pub(crate) enum FileFault {
    /// The system's.
    Io(io::Error),
    /// The contents are damaged, or of a kind that cannot be held.
    Format(String),
    /// Nothing to do with the file.
    Other(Error),
}

impl FileFault {
    pub fn format(reason: impl Display) -> Self {
        Self::Format(reason.to_string())
    }

    /// Names the array of an archive that is at fault.
    pub fn in_array(self, name: &str) -> Self {
        match self {
            Self::Format(reason) => Self::Format(format!("array {name:?}: {reason}")),
            Self::Io(cause) => Self::Io(io::Error::new(cause.kind(), format!("array {name:?}: {cause}"))),
            other => other,
        }
    }

    pub fn at(self, path: &Path) -> Error {
        match self {
            Self::Io(cause) => error::io(path, &cause),
            Self::Format(reason) => error::format(path, reason),
            Self::Other(error) => error,
        }
    }
}

impl From<io::Error> for FileFault {
    fn from(cause: io::Error) -> Self {
        // Parsers and decompressors report bad contents as I/O errors, without a system's code.
        match (cause.kind(), cause.raw_os_error()) {
            (ErrorKind::UnexpectedEof, None) => Self::format("the file is truncated"),
            (ErrorKind::InvalidData | ErrorKind::InvalidInput, None) => Self::format(cause),
            _ => Self::Io(cause),
        }
    }
}

impl From<Error> for FileFault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Refuses folders, devices and pipes, which have no size to check and cannot be replaced.
pub(super) fn check_regular(metadata: &std::fs::Metadata) -> Result<(), FileFault> {
    if metadata.is_dir() {
        Err(FileFault::Io(ErrorKind::IsADirectory.into()))
    } else if !metadata.is_file() {
        Err(FileFault::Io(io::Error::new(ErrorKind::InvalidInput, "not a regular file")))
    } else {
        Ok(())
    }
}

/// Runs `read` on the file at `path` and its size.
pub(crate) fn reading<R>(path: &Path, read: impl FnOnce(File, u64) -> Result<R, FileFault>) -> Result<R> {
    open(path).and_then(|(file, size)| read(file, size)).map_err(|fault| fault.at(path))
}

/// The file at `path`, and its size.
pub(super) fn open(path: &Path) -> Result<(File, u64), FileFault> {
    // Opening a pipe would wait for its writer.
    check_regular(&path.metadata()?)?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    Ok((file, size))
}

/// What `read` makes of the file that a save is about to replace. `None` if there is no such file,
/// or none that could have been loaded.
pub(super) fn reading_old<R>(
    path: &Path,
    read: impl FnOnce(File, u64) -> Result<R, FileFault>,
) -> Result<Option<R>, FileFault> {
    if !path.is_file() {
        return Ok(None);
    }
    match open(path).and_then(|(file, size)| read(file, size)) {
        Ok(found) => Ok(Some(found)),
        Err(FileFault::Format(_)) => Ok(None),
        Err(FileFault::Io(cause))
            if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
        {
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}
