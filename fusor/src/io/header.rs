//! The header of a `.npy` file. npyz parses and prints it; this vets it first, since npyz trusts it.

use std::io::{Read, Write};

use fusor_core::{DType, Result};
use npyz::{Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};

use super::elements::{self, ByteOrder};
use super::fault::Fault;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. No array of ours needs a tenth of it.
const MAX_TEXT_BYTES: u32 = 10_000;

/// NumPy's code for `dtype`, without a byte order.
fn code(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::Bool => "b1",
        DType::I8 => "i1",
        DType::I16 => "i2",
        DType::I32 => "i4",
        DType::I64 => "i8",
        DType::U8 => "u1",
        DType::U16 => "u2",
        DType::U32 => "u4",
        DType::U64 => "u8",
        DType::F16 => "f2",
        DType::F32 => "f4",
        DType::F64 => "f8",
        DType::Complex64 => "c8",
        DType::Complex128 => "c16",
        _ => return None,
    })
}

pub(crate) struct Header {
    pub dtype: DType,
    pub order: ByteOrder,
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest.
    pub is_fortran: bool,
}

impl Header {
    /// Reads the header of a `.npy` of `size` bytes, and checks that its elements are all there.
    pub fn read(source: &mut dyn Read, size: u64) -> Result<Self, Fault> {
        let bytes = vetted_bytes(source)?;
        let parsed = NpyHeader::from_reader(&bytes[..]).map_err(|cause| damaged(&cause.to_string()))?;
        let npyz::DType::Plain(element) = parsed.dtype() else { return Err(structured()) };
        if parsed.uses_pickled_array() {
            return Err(Fault::format(
                "it is an object array, of pickled Python values; save it with a numeric dtype",
            ));
        }
        let found = element.to_string();
        let dtype =
            DType::ALL.iter().copied().find(|&dtype| code(dtype) == Some(&found[1..])).ok_or_else(|| {
                Fault::format(format_args!(
                    "fusor has no element type like its dtype '{found}'; convert it with `astype`"
                ))
            })?;
        let extent = |&extent: &u64| usize::try_from(extent).unwrap_or(usize::MAX);
        let shape: Vec<_> = parsed.shape().iter().map(extent).collect();
        let (claimed, held) =
            (elements::size(dtype, &shape)? as u64, size.saturating_sub(bytes.len() as u64));
        if claimed > held {
            return Err(Fault::format(format_args!(
                "the file is truncated: its header claims {claimed} bytes of {dtype} in shape {shape:?}, but {held} follow"
            )));
        }
        let order = if element.endianness() == Endianness::Big { ByteOrder::Big } else { ByteOrder::Little };
        Ok(Self { dtype, order, shape, is_fortran: parsed.order() == Order::Fortran })
    }

    /// Refuses other elements than those asked for.
    pub fn expect(&self, dtype: DType) -> Result<(), Fault> {
        if self.dtype == dtype {
            return Ok(());
        }
        let found = self.dtype;
        Err(Fault::format(format_args!(
            "expected {dtype} elements but found {found}; load it as {found}, or with `load_npy_dyn`, and `cast`"
        )))
    }

    /// The axes from the slowest in the file to the fastest. The permutation is its own inverse.
    pub fn file_axes(&self) -> Vec<usize> {
        let axes = 0..self.shape.len();
        if self.is_fortran { axes.rev().collect() } else { axes.collect() }
    }

    /// Writes the header of row-major, little-endian elements.
    pub fn write(dtype: DType, shape: &[usize], target: &mut dyn Write) -> Result<(), Fault> {
        let code = code(dtype).ok_or_else(|| {
            Fault::format(format_args!("NumPy has no {dtype}; `cast` to f32, or use `save_safetensors`"))
        })?;
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let element: TypeStr = format!("{order}{code}").parse().map_err(Fault::format)?;
        let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
        let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(element)).shape(&shape);
        options.writer(target).write_header_only()?;
        Ok(())
    }
}

fn damaged(cause: &str) -> Fault {
    Fault::format(format_args!("its header is damaged: {}", cause.lines().next().unwrap_or_default()))
}

fn structured() -> Fault {
    Fault::format("it has a structured dtype; save each field as an array of its own")
}

/// The whole header, if npyz can take it without a large allocation, deep recursion or an overflow.
fn vetted_bytes(source: &mut dyn Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    source.take(8).read_to_end(&mut bytes)?;
    if !bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
        let hint = if bytes.starts_with(b"PK") { "; it is a zip archive, so try `load_npz`" } else { "" };
        return Err(Fault::format(format_args!("it is not a .npy file{hint}")));
    }
    let width = match bytes[..] {
        [_, _, _, _, _, _, 1, 0] => 2,
        [_, _, _, _, _, _, 2 | 3, 0] => 4,
        [_, _, _, _, _, _, major, minor] => {
            return Err(Fault::format(format_args!(
                "its format version is {major}.{minor}; 1.0 to 3.0 are known"
            )));
        }
        _ => return Err(Fault::format("the file is truncated: it ends before its header")),
    };
    let mut length = [0; 4];
    source.read_exact(&mut length[..width])?;
    bytes.extend(&length[..width]);
    let length = u32::from_le_bytes(length);
    if length > MAX_TEXT_BYTES {
        return Err(Fault::format(format_args!(
            "its header claims {length} bytes; the limit is {MAX_TEXT_BYTES}"
        )));
    }
    let mut text = vec![0; length as usize];
    source.read_exact(&mut text)?;
    vet_text(&mut text)?;
    Ok([bytes, text].concat())
}

/// Lets through only a flat dictionary with one tuple, of extents whose product fits.
fn vet_text(text: &mut [u8]) -> Result<(), Fault> {
    let places = |wanted: u8| (0..text.len()).filter(|&i| text[i] == wanted).collect::<Vec<_>>();
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(structured());
    }
    let extents = match (&places(b'{')[..], &places(b'[')[..], &places(b'(')[..], &places(b')')[..]) {
        // A date's dtype has its unit in brackets.
        ([_], [] | [_], &[open], &[close]) if open < close => &mut text[open + 1..close],
        _ => return Err(damaged("it is not a dictionary with one shape")),
    };
    // Python 2 wrote `(3L, 4L)`.
    extents.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let extents = String::from_utf8_lossy(extents);
    let mut extents = extents.split(',').map(str::trim).filter(|extent| !extent.is_empty());
    let product =
        extents.try_fold(1_u64, |product, extent| product.checked_mul(extent.parse::<u64>().ok()?.max(1)));
    product
        .map(drop)
        .ok_or_else(|| damaged("its shape is not of whole numbers, or claims more than a file can hold"))
}
