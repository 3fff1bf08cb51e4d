//! `.npy`: one array.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use fusor_ops::Tensor;

use super::atomic;
use super::elements::{self, Sink};
use super::fault::{FileFault, reading, reading_old};
use super::header::{Header, MAGIC};
use super::input::NO_PATH;
use super::origin::FileOrigin;
use crate::dyn_array::tensor_of;
use crate::{AnyArray, Array, DType, DynArray, Element, Result, get_active_device};

/// Loads a `.npy` file of `T`s onto the active device.
///
/// Both byte orders, Fortran order and format versions 1 to 3 load. See the [module](super) for an
/// example.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it is
/// truncated or damaged, if it holds another element type, or if the device lacks `T`:
/// [`load_npy_dyn`] takes any.
pub fn load_npy<T: Element>(path: impl AsRef<Path>) -> Result<Array<T>> {
    load("load_npy", path.as_ref(), Some(T::DTYPE)).map(Array::of)
}

/// Loads a `.npy` file of any element type onto the active device. What the device cannot hold
/// [stays on the host](DynArray) until it is cast or sliced.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("pixels.npy");
/// io::save_npy(&path, &Array::from_vec(vec![0_u8, 255], [2])?)?;
/// assert_eq!(io::load_npy_dyn(&path)?.cast::<f32>()?.to_vec()?, [0.0, 255.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it is
/// truncated or damaged, or holds objects, strings, dates or records.
pub fn load_npy_dyn(path: impl AsRef<Path>) -> Result<DynArray> {
    let path = path.as_ref();
    Ok(FileOrigin { path: path.into(), name: None, float8: None }.of(load("load_npy_dyn", path, None)?))
}

/// [`load_npy`] for the bytes of a file.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("a.npy");
/// # io::save_npy(&path, &Array::from_vec(vec![1_i32, 2], [2])?)?;
/// let bytes = std::fs::read(&path).unwrap(); // or fetched, or from `include_bytes!`
/// assert_eq!(io::load_npy_bytes::<i32>(&bytes)?.to_vec()?, [1, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Format`](crate::Error::Format), as for a file.
pub fn load_npy_bytes<T: Element>(bytes: impl AsRef<[u8]>) -> Result<Array<T>> {
    load_bytes("load_npy_bytes", bytes.as_ref(), Some(T::DTYPE)).map(Array::of)
}

/// [`load_npy_dyn`] for the bytes of a file.
///
/// # Errors
/// [`Format`](crate::Error::Format), as for a file.
pub fn load_npy_dyn_bytes(bytes: impl AsRef<[u8]>) -> Result<DynArray> {
    let tensor = load_bytes("load_npy_dyn_bytes", bytes.as_ref(), None)?;
    Ok(FileOrigin { path: NO_PATH.into(), name: None, float8: None }.of(tensor))
}

fn load(op: &'static str, path: &Path, wanted: Option<DType>) -> Result<Tensor> {
    reading(path, |mut file, size| read_whole(op, &mut file, size, wanted))
}

fn load_bytes(op: &'static str, mut bytes: &[u8], wanted: Option<DType>) -> Result<Tensor> {
    let size = bytes.len() as u64;
    read_whole(op, &mut bytes, size, wanted).map_err(|fault| fault.at(NO_PATH.as_ref()))
}

fn read_whole(
    op: &'static str,
    source: &mut dyn Read,
    size: u64,
    wanted: Option<DType>,
) -> Result<Tensor, FileFault> {
    let header = Header::read(source, size)?;
    if let Some(wanted) = wanted {
        elements::expect(header.dtype, wanted, "load it with `load_npy_dyn`, and `cast`")?;
    }
    read(op, &header, source)
}

/// Evaluates `array` and saves it as a `.npy` file, at exactly `path`.
///
/// See the [module](super) for an example.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be written, [`Format`](crate::Error::Format) for
/// `bf16`, which NumPy lacks, or if the old file holds several arrays in a row, and those of
/// evaluation. An old file at `path` is then untouched.
pub fn save_npy(path: impl AsRef<Path>, array: &(impl AnyArray + ?Sized)) -> Result<()> {
    save(path.as_ref(), tensor_of(array))
}

fn save(path: &Path, tensor: &Tensor) -> Result<()> {
    check_replaceable(path).map_err(|fault| fault.at(path))?;
    atomic::replace(path, |file| write(tensor, &mut |bytes| file.write_all(bytes)))
}

/// Refuses to replace a file that `numpy.save` wrote several arrays to, since only its first loads.
pub(crate) fn check_replaceable(path: &Path) -> Result<(), FileFault> {
    let has_more = reading_old(path, |mut file, size| {
        let header = Header::read(&mut file, size)?;
        file.seek(SeekFrom::Current(elements::size(header.dtype, &header.shape)? as i64))?;
        let mut next = [0; MAGIC.len()];
        file.read_exact(&mut next)?;
        Ok(next == MAGIC)
    })?;
    if has_more == Some(true) {
        return Err(FileFault::format(
            "it holds several arrays in a row, and replacing it would lose those after the first; \
             save to another path, or delete the file first",
        ));
    }
    Ok(())
}

/// Reads the elements that follow `header`.
pub(super) fn read(op: &'static str, header: &Header, source: &mut dyn Read) -> Result<Tensor, FileFault> {
    let axes = header.file_axes();
    let stored: Vec<_> = axes.iter().map(|&axis| header.shape[axis]).collect();
    let (device, fill) = (get_active_device()?, |bytes: &mut [u8]| source.read_exact(bytes));
    Ok(elements::read(op, &device, (header.dtype, header.order), &stored, fill)?.permuted(axes))
}

pub(super) fn write(tensor: &Tensor, sink: Sink<'_>) -> Result<(), FileFault> {
    sink(&mut Header::bytes_for(tensor.dtype(), tensor.shape())?)?;
    elements::write(tensor, sink)
}
