//! safetensors: the length of a JSON header, the header, and each array's elements.
//!
//! The safetensors crate reads, checks and prints the header. Its own loading wants the whole file
//! in memory, and its saving cannot report an array that fails to evaluate.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use fusor_core::error;
use fusor_core::graph::Node;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::elements::{self, ByteOrder};
use super::fault::{Fault, reading};
use super::{atomic, named};
use crate::{AnyArray, DType, DynArray, Result, get_active_device};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const RESERVED_NAME: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
];

/// Loads every array of a safetensors file onto the active device.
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
/// truncated or damaged, or holds floats of 8 bits or fewer.
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, DynArray>> {
    reading(path.as_ref(), read)
}

fn read(file: File, size: u64) -> Result<BTreeMap<String, DynArray>, Fault> {
    let mut file = BufReader::new(file);
    let header = read_header(&mut file, size)?;
    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    let dtype = |(name, info): &(String, &TensorInfo)| dtype_of(info).map_err(|fault| fault.in_array(name));
    let dtypes = tensors.iter().map(dtype).collect::<Result<Vec<_>, _>>()?;

    let (device, mut arrays) = (get_active_device()?, BTreeMap::new());
    for ((name, info), dtype) in tensors.into_iter().zip(dtypes) {
        let node =
            elements::read("load_safetensors", &device, (dtype, ByteOrder::Little), &info.shape, |bytes| {
                file.read_exact(bytes)
            })?;
        arrays.insert(name, DynArray { node });
    }
    Ok(arrays)
}

/// The header of a file of `size` bytes, whose arrays fill the rest of it in order and without gaps.
fn read_header(file: &mut impl Read, size: u64) -> Result<Metadata, Fault> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let (length, rest) = (u64::from_le_bytes(length), size.saturating_sub(8));
    if length > rest.min(MAX_HEADER_BYTES) {
        return Err(Fault::format(format_args!(
            "it is truncated, or not a safetensors file: its header claims {length} of its {size} bytes"
        )));
    }
    let header: Metadata = serde_json::from_reader(file.take(length))
        .map_err(|cause| Fault::format(format_args!("its header is damaged: {cause}")))?;
    let (claimed, held) = (header.data_len() as u64, rest - length);
    if claimed != held {
        let state = if claimed > held { "truncated" } else { "damaged" };
        return Err(Fault::format(format_args!(
            "the file is {state}: its header claims {claimed} bytes of elements, but {held} follow"
        )));
    }
    Ok(header)
}

/// The element type of an array that fusor can hold.
fn dtype_of(info: &TensorInfo) -> Result<DType, Fault> {
    let unknown = || Fault::format(format_args!("fusor has no element type like its {}", info.dtype));
    let dtype = DTYPES.iter().find(|pair| pair.1 == info.dtype).ok_or_else(unknown)?.0;
    elements::size(dtype, &info.shape)?;
    Ok(dtype)
}

/// Evaluates `arrays` and saves them by name as a safetensors file.
///
/// It takes the map that [`load_safetensors`] returns, or any pairs of a name and an array, as
/// [`save_npz`](super::save_npz) does. See [`load_safetensors`] for an example.
///
/// # Errors
/// [`Io`](crate::Error::Io) if the file cannot be written, [`Format`](crate::Error::Format) for
/// `Complex<f64>`, which the format lacks, [`InvalidArgument`](crate::Error::InvalidArgument) for a
/// name that is given twice or is `__metadata__`, and those of evaluation. An old file at `path` is
/// then untouched.
pub fn save_safetensors(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<()> {
    save(path.as_ref(), named("save_safetensors", arrays)?)
}

fn save(path: &Path, nodes: BTreeMap<String, Node>) -> Result<()> {
    if nodes.contains_key(RESERVED_NAME) {
        return Err(error::invalid(
            "save_safetensors",
            format_args!("the format reserves the name {RESERVED_NAME}"),
        ));
    }
    // Widest first keeps every array aligned, for readers that map the file.
    let mut nodes: Vec<_> = nodes.into_iter().collect();
    nodes.sort_by_key(|(_, node)| Reverse(node.dtype().size()));
    atomic::replace(path, |file| {
        let (mut infos, mut end) = (Vec::new(), 0_usize);
        for (name, node) in &nodes {
            let lacking = || {
                Fault::format(format_args!(
                    "safetensors has no {}; `cast` it, or use `save_npz`",
                    node.dtype()
                ))
            };
            let dtype =
                DTYPES.iter().find(|pair| pair.0 == node.dtype()).ok_or_else(|| lacking().in_array(name))?.1;
            let start = end;
            end = start.saturating_add(node.bytes());
            infos.push((
                name.clone(),
                TensorInfo { dtype, shape: node.shape().to_vec(), data_offsets: (start, end) },
            ));
        }
        let header = Metadata::new(None, infos).map_err(Fault::format)?;
        let mut header = serde_json::to_vec(&header).map_err(Fault::format)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() as u64 > MAX_HEADER_BYTES {
            return Err(Fault::format(format_args!(
                "the names and shapes take over {MAX_HEADER_BYTES} bytes"
            )));
        }
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        nodes.iter().try_for_each(|(_, node)| elements::write(node, file))
    })
}
