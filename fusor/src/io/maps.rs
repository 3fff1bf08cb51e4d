//! Whole archives, as maps from names to arrays.

use std::collections::BTreeMap;
use std::path::Path;

use fusor_core::error;

use super::fault::{FileFault, reading_old};
use super::input::{Input, NO_PATH};
use super::member::{Listed, Loading};
use super::source::OpenFile;
use super::{Archive, ArchiveFormat};
use crate::{AnyArray, DynArray, Result};

/// An error names at most this many members.
const MOST_NAMED: usize = 10;

/// Loads every numeric array of a `.npz` file, stored or compressed, onto the active device.
///
/// The names are NumPy's, without the `.npy` of their members. Strings, dates, records, objects and
/// other files are passed over; an [`Archive`] lists them.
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
/// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it or a
/// member is truncated or damaged, or if none of its members is an array.
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynArray>> {
    load(path.as_ref(), Input::open(path.as_ref())?, ArchiveFormat::Npz)
}

/// [`load_npz`] for the bytes of a file, such as a `Vec<u8>`.
///
/// # Errors
/// [`Format`](crate::Error::Format), as for a file.
pub fn load_npz_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<BTreeMap<String, DynArray>> {
    load(NO_PATH.as_ref(), Input::of(bytes), ArchiveFormat::Npz)
}

/// Loads every array of a safetensors file onto the active device.
///
/// 8-bit floats are widened exactly, to `f16`, or `bf16` for `F8_E8M0`. Tensors of other types that
/// fusor lacks are passed over; an [`Archive`] lists them, and reads `__metadata__`.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// io::save_safetensors(&path, [("dense.weight", &Array::<f32>::eye(3)?)])?;
/// let weights = io::load_safetensors(&path)?;
/// assert_eq!(weights["dense.weight"].typed::<f32>()?.shape(), [3, 3]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it is
/// truncated or damaged, or if none of its tensors loads.
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynArray>> {
    load(path.as_ref(), Input::open(path.as_ref())?, ArchiveFormat::Safetensors)
}

/// [`load_safetensors`] for the bytes of a file, such as a `Vec<u8>`.
///
/// # Errors
/// [`Format`](crate::Error::Format), as for a file.
pub fn load_safetensors_bytes(
    bytes: impl AsRef<[u8]> + Send + Sync + 'static,
) -> Result<BTreeMap<String, DynArray>> {
    load(NO_PATH.as_ref(), Input::of(bytes), ArchiveFormat::Safetensors)
}

fn load(path: &Path, file: Input, format: ArchiveFormat) -> Result<BTreeMap<String, DynArray>> {
    let read = || {
        let (source, listing) = OpenFile::open(path, file, format)?;
        let mut arrays = BTreeMap::new();
        for (index, Listed { member, loading }) in listing.members.iter().enumerate() {
            let name = &member.name;
            match loading {
                Loading::Loads => drop(arrays.insert(name.clone(), source.load(index, name)?)),
                // Damage to an array's header can make it look like something else.
                Loading::PassedOver(_) => source.verify(index).map_err(|fault| fault.in_array(name))?,
                Loading::Fails(reason) => return Err(FileFault::format(reason).in_array(name)),
                Loading::NothingToLoad => {}
            }
        }
        match passed_over(&listing.members) {
            Some(others) if arrays.is_empty() => Err(FileFault::format(format_args!(
                "it holds no array that loads, only {others}; `io::Archive` lists its members and reads strings"
            ))),
            _ => Ok(arrays),
        }
    };
    read().map_err(|fault| fault.at(path))
}

/// The members that a load passes over, each with the reason, if there are any.
fn passed_over(members: &[Listed]) -> Option<String> {
    let mut others = members.iter().filter_map(|listed| match &listed.loading {
        Loading::PassedOver(reason) => Some((&listed.member.name, reason)),
        _ => None,
    });
    let named = others.by_ref().take(MOST_NAMED).map(|(name, reason)| format!("{name:?} ({reason})"));
    let named = named.reduce(|list, next| list + ", " + &next)?;
    Some(match others.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    })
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
/// for a name that is given twice or that a zip archive cannot hold. It is a
/// [`Format`](crate::Error::Format) error to replace an archive with members that [`load_npz`] passes
/// over: an [`Archive`] keeps them.
pub fn save_npz(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<()> {
    save("save_npz", path.as_ref(), ArchiveFormat::Npz, named(arrays))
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
    save("save_npz_compressed", path.as_ref(), ArchiveFormat::NpzCompressed, named(arrays))
}

/// Evaluates `arrays` and saves them by name as a safetensors file.
///
/// It takes the map that [`load_safetensors`] returns, or any pairs of a name and an array, as
/// [`save_npz`] does. See [`load_safetensors`] for an example.
///
/// The `__metadata__` of the file that it replaces is kept. A [`DynArray`] that was loaded from 8-bit
/// floats is saved as those.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be written, [`Format`](crate::Error::Format) for
/// `Complex<f64>`, which the format lacks, or if the old file has members that loading passes
/// over, [`InvalidArgument`](crate::Error::InvalidArgument) for a
/// name that is given twice or is `__metadata__`, and those of evaluation. An old file at `path` is
/// then untouched.
pub fn save_safetensors(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<()> {
    save("save_safetensors", path.as_ref(), ArchiveFormat::Safetensors, named(arrays))
}

fn named(arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>) -> Vec<(String, DynArray)> {
    arrays.into_iter().map(|(name, array)| (name.as_ref().to_owned(), array.to_dyn())).collect()
}

fn save(op: &'static str, path: &Path, format: ArchiveFormat, arrays: Vec<(String, DynArray)>) -> Result<()> {
    let mut by_name = BTreeMap::new();
    for (name, array) in arrays {
        if by_name.insert(name.clone(), array).is_some() {
            return Err(error::invalid(op, format_args!("two arrays are called {name:?}")));
        }
    }
    let (mut archive, old_members) = successor(op, path, format).map_err(|fault| fault.at(path))?;
    // Python programs unpack an archive's arrays by their order, so that is kept too.
    let in_old_order: Vec<_> =
        old_members.iter().filter_map(|old| by_name.remove_entry(&old.member.name)).collect();
    for (name, array) in in_old_order.into_iter().chain(by_name) {
        archive.insert_as(op, name, array)?;
    }
    archive.save(path)
}

/// An archive with the notes of the one at `path`, and that one's members. It refuses if that one
/// has anything else that a map of arrays cannot carry.
fn successor(
    op: &'static str,
    path: &Path,
    format: ArchiveFormat,
) -> Result<(Archive, Vec<Listed>), FileFault> {
    let mut archive = Archive::new(format);
    let old = reading_old(path, |mut file, _| {
        let format = OpenFile::format_of(&mut file)?.unwrap_or(format);
        Ok(OpenFile::open(path, file.into(), format)?.1)
    })?;
    let Some(old) = old else { return Ok((archive, Vec::new())) };
    let notes = || old.notes.lost_in(format).map(String::from);
    if let Some(lost) = passed_over(&old.members).or_else(notes) {
        return Err(FileFault::format(format_args!(
            "{op} would lose what loading passes over: {lost}. To keep that, change the file with \
             `io::Archive`'s `open`, `insert` and `save`; to drop it, delete the file first"
        )));
    }
    archive.notes = old.notes;
    Ok((archive, old.members))
}
