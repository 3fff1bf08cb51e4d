//! `.npy`: one array.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use fusor_ops::Tensor;

use super::atomic;
use super::elements::{self, Sink};
use super::fault::{FileFault, reading, reading_old};
use super::header::{Header, MAGIC};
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

fn load(op: &'static str, path: &Path, wanted: Option<DType>) -> Result<Tensor> {
    reading(path, |mut file, size| {
        let header = Header::read(&mut file, size)?;
        if let Some(wanted) = wanted {
            elements::expect(header.dtype, wanted, "load it with `load_npy_dyn`, and `cast`")?;
        }
        read(op, &header, &mut file)
    })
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
