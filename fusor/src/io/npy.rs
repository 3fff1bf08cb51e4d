//! `.npy`: one array.

use std::io::{Read, Write};
use std::path::Path;

use fusor_core::graph::Node;

use super::fault::{Fault, reading};
use super::header::Header;
use super::{atomic, elements};
use crate::dyn_array::node_of;
use crate::{AnyArray, Array, DType, DynArray, Element, Result, get_active_device};

/// Loads a `.npy` file of `T`s onto the active device.
///
/// Both byte orders, Fortran order and format versions 1 to 3 load. See the [module](super) for an
/// example.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be read. [`Format`](crate::Error::Format) if it is
/// truncated or damaged, or holds another element type: [`load_npy_dyn`] takes any.
pub fn load_npy<T: Element>(path: impl AsRef<Path>) -> Result<Array<T>> {
    load("load_npy", path.as_ref(), Some(T::DTYPE)).map(Array::from_node)
}

/// Loads a `.npy` file of any element type onto the active device.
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
    load("load_npy_dyn", path.as_ref(), None).map(|node| DynArray { node })
}

fn load(op: &'static str, path: &Path, wanted: Option<DType>) -> Result<Node> {
    reading(path, |mut file, size| {
        let header = Header::read(&mut file, size)?;
        header.expect(wanted.unwrap_or(header.dtype))?;
        read(op, &header, &mut file)
    })
}

/// Evaluates `array` and saves it as a `.npy` file, at exactly `path`.
///
/// See the [module](super) for an example.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be written, [`Format`](crate::Error::Format) for
/// `bf16`, which NumPy lacks, and those of evaluation. An old file at `path` is then untouched.
pub fn save_npy(path: impl AsRef<Path>, array: &(impl AnyArray + ?Sized)) -> Result<()> {
    save(path.as_ref(), node_of(array))
}

fn save(path: &Path, node: &Node) -> Result<()> {
    atomic::replace(path, |file| write(node, file))
}

/// Reads the elements that follow `header`.
pub(super) fn read(op: &'static str, header: &Header, source: &mut dyn Read) -> Result<Node, Fault> {
    let axes = header.file_axes();
    let stored: Vec<_> = axes.iter().map(|&axis| header.shape[axis]).collect();
    Ok(elements::read(op, &get_active_device()?, (header.dtype, header.order), &stored, |bytes| {
        source.read_exact(bytes)
    })?
    .permute(&axes))
}

pub(super) fn write(node: &Node, target: &mut dyn Write) -> Result<(), Fault> {
    Header::write(node.dtype(), node.shape(), target)?;
    elements::write(node, target)
}
