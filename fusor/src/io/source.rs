//! The open file behind an archive, of either format.

use std::fs::File;
use std::io::{BufWriter, Read, Seek};
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};

use super::fault::FileFault;
use super::input::{Input, Stamp};
use super::member::{Listing, MemberData, Notes};
use super::origin::FileOrigin;
use super::{ArchiveFormat, npz, safetensors};
use crate::DynArray;

/// The file stays open, so it can be read even after a save has put another in its place.
pub(super) struct OpenFile {
    pub path: PathBuf,
    file: Input,
    /// What the file's size and time were when it was listed.
    stamp: Stamp,
    reader: Mutex<AnyReader>,
}

enum AnyReader {
    Npz(npz::NpzReader),
    Safetensors(safetensors::SafetensorsReader),
}

impl OpenFile {
    /// The format that a file's first bytes show, if any. All zip archives count as `Npz`.
    pub fn format_of(file: &mut (impl Read + Seek)) -> Result<Option<ArchiveFormat>, FileFault> {
        let mut start = Vec::new();
        file.take(9).read_to_end(&mut start)?;
        file.rewind()?;
        Ok(match start[..] {
            // The length of a header, which is under 2^32, and the start of its JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\r' | b'\n'] => Some(ArchiveFormat::Safetensors),
            [b'P', b'K', ..] => Some(ArchiveFormat::Npz),
            _ => None,
        })
    }

    /// Lists the file, which is the one at `path`.
    pub fn open(path: &Path, file: Input, format: ArchiveFormat) -> Result<(Self, Listing), FileFault> {
        let stamp = file.stamp()?;
        let (reader, listing) = if format == ArchiveFormat::Safetensors {
            let (reader, listing) = safetensors::SafetensorsReader::open(file.clone(), stamp.0)?;
            (AnyReader::Safetensors(reader), listing)
        } else {
            let (reader, listing) = npz::NpzReader::open(file.clone(), stamp.0)?;
            (AnyReader::Npz(reader), listing)
        };
        Ok((Self { path: path.into(), file, stamp, reader: Mutex::new(reader) }, listing))
    }

    /// Refuses a file that has been written over, as NumPy's saves do, since its listing is stale.
    fn reader(&self) -> Result<MutexGuard<'_, AnyReader>, FileFault> {
        if self.file.stamp()? != self.stamp {
            let path = self.path.display();
            return Err(FileFault::format(format_args!(
                "{path} has changed since it was opened; open it again"
            )));
        }
        Ok(self.reader.lock())
    }

    /// Loads the member at `index` of the listing, which is an array called `name`.
    pub fn load(&self, index: usize, name: &str) -> Result<DynArray, FileFault> {
        let load = || match &mut *self.reader()? {
            AnyReader::Npz(reader) => Ok((reader.load(index)?, None)),
            AnyReader::Safetensors(reader) => reader.load(index),
        };
        let (tensor, float8) = load().map_err(|fault| fault.in_array(name))?;
        Ok(FileOrigin { path: self.path.clone(), name: Some(name.into()), float8 }.of(tensor))
    }

    /// The strings of a member, if it holds any kind of text.
    pub fn strings(&self, index: usize) -> Result<Option<Vec<String>>, FileFault> {
        match &mut *self.reader()? {
            AnyReader::Npz(reader) => reader.strings(index),
            AnyReader::Safetensors(_) => Ok(None),
        }
    }

    /// Compares a `.npy` member with its checksum.
    pub fn verify(&self, index: usize) -> Result<(), FileFault> {
        match &mut *self.reader()? {
            AnyReader::Npz(reader) => reader.verify(index),
            AnyReader::Safetensors(_) => Ok(()),
        }
    }
}

/// Writes an archive of `members`. Those that are kept come from `source`, which has this format.
pub(super) fn write(
    target: &mut BufWriter<&File>,
    format: ArchiveFormat,
    members: &[(&str, &MemberData)],
    notes: &Notes,
    source: Option<&OpenFile>,
) -> Result<(), FileFault> {
    let is_compressed = format == ArchiveFormat::NpzCompressed;
    match source.map(OpenFile::reader).transpose()?.as_deref_mut() {
        Some(AnyReader::Safetensors(old)) => safetensors::write(target, members, &notes.metadata, Some(old)),
        Some(AnyReader::Npz(old)) => npz::write(target, members, &notes.comment, is_compressed, Some(old)),
        None if format == ArchiveFormat::Safetensors => {
            safetensors::write(target, members, &notes.metadata, None)
        }
        None => npz::write(target, members, &notes.comment, is_compressed, None),
    }
}
