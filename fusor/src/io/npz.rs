//! `.npz`: a zip archive of `.npy` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use fusor_core::error;
use fusor_core::graph::Node;
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::fault::{Fault, reading};
use super::header::Header;
use super::{atomic, named, npy};
use crate::{AnyArray, DynArray, Result};

const SUFFIX: &str = ".npy";
/// The most that deflate can shrink its input by.
const MAX_RATIO: u64 = 1032;

impl From<ZipError> for Fault {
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

/// Loads every array of a `.npz` file, stored or compressed, onto the active device.
///
/// The names are NumPy's, without the `.npy` of their members. Other members are passed over.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("flow.npz");
/// let (u, v) = (Array::<f32>::zeros([2, 3])?, Array::<f32>::ones([2, 3])?);
/// io::save_npz(&path, [("u", &u), ("v", &v)])?;
/// let arrays = io::load_npz(&path)?;
/// assert_eq!(arrays["v"].typed::<f32>()?.sum(..)?.item()?, 6.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`load_npy_dyn`](super::load_npy_dyn), naming the array too; a wrong checksum is
/// [`Format`](crate::Error::Format).
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynArray>> {
    reading(path.as_ref(), read)
}

fn read(file: File, size: u64) -> Result<BTreeMap<String, DynArray>, Fault> {
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    let mut arrays = BTreeMap::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let path = member.name()?.into_owned();
        // macOS keeps a file's attributes in a twin under this folder.
        if let Some(name) = path.strip_suffix(SUFFIX).filter(|name| !name.starts_with("__MACOSX/")) {
            let node = read_member(member, size).map_err(|fault| fault.in_array(name))?;
            arrays.insert(name.to_owned(), DynArray { node });
        }
    }
    if arrays.is_empty() && !archive.is_empty() {
        return Err(Fault::format("it is a zip archive with no .npy files in it"));
    }
    Ok(arrays)
}

fn read_member(mut member: ZipFile<'_, impl Read>, archive_size: u64) -> Result<Node, Fault> {
    // The size in the archive's index is a claim too.
    let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_RATIO };
    let size = member.size().min(member.compressed_size().min(archive_size).saturating_mul(ratio));
    let node = npy::read("load_npz", &Header::read(&mut member, size)?, &mut member)?;
    // The checksum is compared at the end of the member.
    io::copy(&mut member, &mut io::sink())?;
    Ok(node)
}

/// Evaluates `arrays` and saves them by name as an uncompressed `.npz` file, as `numpy.savez` does.
///
/// It takes the map that [`load_npz`] returns, or any pairs of a name and an array.
///
/// ```
/// # use fusor::{AnyArray, io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data.npz");
/// let (images, labels) = (Array::<f32>::zeros([4, 8, 8])?, Array::<u8>::zeros([4])?);
/// io::save_npz(&path, [("images", &images as &dyn AnyArray), ("labels", &labels)])?;
/// io::save_npz(&path, &io::load_npz(&path)?)?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`save_npy`](super::save_npy), and [`InvalidArgument`](crate::Error::InvalidArgument)
/// for a name that is given twice or that a zip archive cannot hold.
pub fn save_npz(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<()> {
    save("save_npz", path.as_ref(), &named("save_npz", arrays)?, CompressionMethod::Stored)
}

/// As [`save_npz`], but deflated, as `numpy.savez_compressed` does.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("mask.npz");
/// io::save_npz_compressed(&path, [("mask", &Array::<u8>::zeros([100, 100])?)])?;
/// assert!(path.metadata().unwrap().len() < 1000);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`save_npz`].
pub fn save_npz_compressed(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<()> {
    let op = "save_npz_compressed";
    save(op, path.as_ref(), &named(op, arrays)?, CompressionMethod::Deflated)
}

fn save(
    op: &'static str,
    path: &Path,
    nodes: &BTreeMap<String, Node>,
    method: CompressionMethod,
) -> Result<()> {
    let longest = usize::from(u16::MAX) - SUFFIX.len();
    if let Some(name) = nodes.keys().find(|name| name.len() > longest || name.contains('\0')) {
        let start: String = name.chars().take(40).collect();
        return Err(error::invalid(
            op,
            format_args!("the name {start:?} has a NUL, or over {longest} bytes"),
        ));
    }
    atomic::replace(path, |file| {
        let mut archive = ZipWriter::new(file);
        // ZIP64 throughout, as NumPy writes it.
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        for (name, node) in nodes {
            archive.start_file(format!("{name}{SUFFIX}"), options)?;
            npy::write(node, &mut archive).map_err(|fault| fault.in_array(name))?;
        }
        archive.finish()?;
        Ok(())
    })
}
