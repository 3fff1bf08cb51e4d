//! `.npz`: a zip archive of `.npy` files.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Seek, Write};

use fusor_core::error;
use fusor_ops::Tensor;
use zip::read::{Config, OwnedZipFileEntry, ZipFile, ZipReadOptions};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::fault::FileFault;
use super::header::{Contents, Header};
use super::input::Input;
use super::member::{Listed, Listing, Loading, MemberData, Notes};
use super::quiet::{Failure, Quiet};
use super::{ArchiveFormat, npy, strings};
use crate::Result;

const SUFFIX: &str = ".npy";
/// The most that deflate can shrink its input by.
const MAX_RATIO: u64 = 1032;

/// zip seeks before each read, so several of these can share a file.
type Buffered = BufReader<Input>;

impl From<ZipError> for FileFault {
    fn from(cause: ZipError) -> Self {
        match cause {
            ZipError::Io(cause) => cause.into(),
            ZipError::InvalidArchive(_) => {
                Self::format(format_args!("it is truncated, or not a .npz file: {cause}"))
            }
            other => Self::format(other),
        }
    }
}

/// Reads members by their index: first those that NumPy sees, then the hidden ones.
pub(super) struct NpzReader {
    archive: ZipArchive<Buffered>,
    /// Members that a later one of the same name hides, as appending to an archive leaves them.
    hidden: Vec<OwnedZipFileEntry>,
    hidden_input: Buffered,
    size: u64,
}

impl NpzReader {
    pub fn open(file: Input, size: u64) -> Result<(Self, Listing), FileFault> {
        let archive = ZipArchive::new(BufReader::new(file.clone()))?;
        let mut hidden = Vec::new();
        if archive.has_duplicate_names() {
            let mut last = HashMap::new();
            for entry in ZipIterable::try_new(BufReader::new(file.clone()), Config::default())?.files()? {
                let entry = OwnedZipFileEntry::from(entry?);
                hidden.extend(last.insert(entry.name_raw().to_vec(), entry));
            }
        }
        let mut reader = Self { archive, hidden, hidden_input: BufReader::new(file), size };
        let listing = reader.list()?;
        Ok((reader, listing))
    }

    fn list(&mut self) -> Result<Listing, FileFault> {
        let (visible, mut format) = (self.archive.len(), ArchiveFormat::Npz);
        let mut members = (0..visible + self.hidden.len())
            .map(|index| self.describe(index))
            .collect::<Result<Vec<_>, _>>()?;
        for listed in &mut members[visible..] {
            if !matches!(listed.loading, Loading::NothingToLoad) {
                listed.loading = Loading::PassedOver("a later member of the same name hides it".into());
            }
        }
        make_names_differ(&mut members);
        for index in 0..visible {
            if self.archive.by_index_data(index)?.compression() != CompressionMethod::Stored {
                format = ArchiveFormat::NpzCompressed;
            }
        }
        let notes = Notes { comment: self.archive.comment().to_vec(), ..Notes::default() };
        Ok(Listing { format, members, notes })
    }

    fn describe(&mut self, index: usize) -> Result<Listed, FileFault> {
        let path = self.path(index)?;
        let Some(name) = array_name(&path).map(String::from) else {
            return Ok(if path.ends_with('/') {
                Listed::no_array(path, None, "it is a folder".into(), |_| Loading::NothingToLoad)
            } else {
                Listed::no_array(path, None, "it is not a .npy file".into(), Loading::PassedOver)
            });
        };
        match self.member(index).and_then(|(mut member, size)| Contents::read(&mut member, size)) {
            Ok(Contents::Array(Header { shape, dtype, .. })) => Ok(Listed::array(name, shape, dtype)),
            Ok(Contents::Other { reason, shape, .. }) => {
                Ok(Listed::no_array(name, shape, reason, Loading::PassedOver))
            }
            Err(FileFault::Format(reason)) => Ok(Listed::no_array(name, None, reason, Loading::Fails)),
            Err(fault) => Err(fault.in_array(&name)),
        }
    }

    fn path(&self, index: usize) -> Result<String, FileFault> {
        Ok(match index.checked_sub(self.archive.len()) {
            None => self.archive.by_index_data(index)?.name()?.into_owned(),
            Some(index) => self.hidden[index].name()?.into_owned(),
        })
    }

    /// A member's contents, and the most bytes that they can have.
    fn member(&mut self, index: usize) -> Result<(ZipFile<'_, Buffered>, u64), FileFault> {
        let member = match index.checked_sub(self.archive.len()) {
            None => self.archive.by_index(index)?,
            Some(index) => {
                self.hidden[index].as_ref().with_reader(&mut self.hidden_input, ZipReadOptions::new())?
            }
        };
        // The size in the archive's index is a claim too.
        let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_RATIO };
        let size = member.size().min(member.compressed_size().min(self.size).saturating_mul(ratio));
        Ok((member, size))
    }

    /// Runs `read` on a member and its size, and then compares the member with its checksum.
    fn checked<R>(
        &mut self,
        index: usize,
        read: impl FnOnce(&mut ZipFile<'_, Buffered>, u64) -> Result<R, FileFault>,
    ) -> Result<R, FileFault> {
        let (mut member, size) = self.member(index)?;
        let result = read(&mut member, size)?;
        io::copy(&mut member, &mut io::sink())?;
        Ok(result)
    }

    pub fn load(&mut self, index: usize) -> Result<Tensor, FileFault> {
        self.checked(index, |member, size| npy::read("load_npz", &Header::read(member, size)?, member))
    }

    pub fn strings(&mut self, index: usize) -> Result<Option<Vec<String>>, FileFault> {
        if array_name(&self.path(index)?).is_none() {
            return self.checked(index, |member, size| Ok(Some(vec![strings::read_file(member, size)?])));
        }
        self.checked(index, |member, size| match Contents::read(member, size)? {
            Contents::Other { strings: Some(strings), shape: Some(shape), .. } => {
                strings.read(&shape, member).map(Some)
            }
            _ => Ok(None),
        })
    }

    pub fn verify(&mut self, index: usize) -> Result<(), FileFault> {
        if index < self.archive.len() && array_name(&self.path(index)?).is_some() {
            self.checked(index, |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// Copies a member as it is, still compressed. A hidden one takes the name that it is listed by.
    fn copy(
        &mut self,
        index: usize,
        name: &str,
        target: &mut ZipWriter<impl Write + Seek>,
    ) -> Result<(), FileFault> {
        if index < self.archive.len() {
            return Ok(target.raw_copy_file(self.archive.by_index_raw(index)?)?);
        }
        let suffix = if array_name(&self.path(index)?).is_some() { SUFFIX } else { "" };
        Ok(target.raw_copy_file_rename(self.member(index)?.0, format!("{name}{suffix}"))?)
    }
}

/// NumPy's name for the member at `path`, if it is a `.npy` file.
fn array_name(path: &str) -> Option<&str> {
    // macOS keeps a file's attributes in a twin under this folder.
    path.strip_suffix(SUFFIX).filter(|name| !name.starts_with("__MACOSX/"))
}

/// Calls the members that share the name `u` `u`, `u~1`, `u~2` and so on. An array that loads comes first.
fn make_names_differ(members: &mut [Listed]) {
    let mut members: Vec<_> = members.iter_mut().collect();
    members.sort_by_key(|listed| !matches!(listed.loading, Loading::Loads));
    let (mut taken, mut counts) = (HashSet::new(), HashMap::new());
    members.retain(|listed| !taken.insert(listed.member.name.clone()));
    for Listed { member, .. } in members {
        let (stem, count) = (member.name.clone(), counts.entry(member.name.clone()).or_insert(0));
        while !taken.insert(member.name.clone()) {
            *count += 1;
            member.name = format!("{stem}~{count}");
        }
    }
}

pub(super) fn check_name(op: &'static str, name: &str) -> Result<()> {
    let longest = usize::from(u16::MAX) - SUFFIX.len();
    if name.len() > longest || name.contains('\0') {
        let start: String = name.chars().take(40).collect();
        return Err(error::invalid(
            op,
            format_args!("the name {start:?} has a NUL, or over {longest} bytes"),
        ));
    }
    Ok(())
}

/// Writes an archive of `members`, of which the kept ones are in `old`.
pub(super) fn write(
    file: impl Write + Seek,
    members: &[(&str, &MemberData)],
    comment: &[u8],
    is_compressed: bool,
    mut old: Option<&mut NpzReader>,
) -> Result<(), FileFault> {
    let failure = Failure::default();
    let mut archive = ZipWriter::new(Quiet::new(file, &failure));
    archive.set_raw_comment(comment.into())?;
    let method = if is_compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    // ZIP64 throughout, as NumPy writes it.
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    for &(name, body) in members {
        let mut write_member = || match body {
            MemberData::Kept(index) => {
                old.as_mut().expect("a kept member has a file").copy(*index, name, &mut archive)
            }
            MemberData::Word(word) => {
                archive.start_file(format!("{name}{SUFFIX}"), options)?;
                let header = Header::bytes_of(&format!("|S{}", word.len()), &[])?;
                Ok(archive.write_all(&[&header, word.as_bytes()].concat())?)
            }
            MemberData::Inserted(array) => {
                archive.start_file(format!("{name}{SUFFIX}"), options)?;
                npy::write(&array.tensor, &mut |bytes| {
                    archive.write_all(bytes).and_then(|()| failure.check())
                })
            }
        };
        write_member().and_then(|()| Ok(failure.check()?)).map_err(|fault| fault.in_array(name))?;
    }
    archive.finish()?;
    Ok(failure.check()?)
}
