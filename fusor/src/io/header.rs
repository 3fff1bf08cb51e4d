//! The header of a `.npy` file: `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.

use std::io::Read;

use fusor_core::{DType, Result};

use super::descr::{self, Descr};
use super::dictionary::Dictionary;
use super::elements::{self, ByteOrder};
use super::fault::FileFault;
use super::strings::Strings;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. No array of ours needs a tenth of it.
const MAX_TEXT_BYTES: u32 = 10_000;
/// The format has the elements start at a multiple of this.
const ALIGNMENT: usize = 64;

/// What a header says of an array of numbers.
pub(crate) struct Header {
    pub dtype: DType,
    pub order: ByteOrder,
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest.
    pub is_fortran: bool,
}

/// What a sound `.npy` file holds.
pub(super) enum Contents {
    Array(Header),
    Other { reason: String, shape: Option<Vec<usize>>, strings: Option<Strings> },
}

impl Contents {
    /// Reads the header of a `.npy` of `size` bytes, and checks that an array's elements are all there.
    pub fn read(source: &mut dyn Read, size: u64) -> Result<Self, FileFault> {
        let (length, before) = read_lengths(source)?;
        let mut text = Vec::new();
        source.take(length.min(MAX_TEXT_BYTES).into()).read_to_end(&mut text)?;
        // Records may nest, and have any names and any length, so they are not parsed.
        if has_fields(&text) {
            return Ok(Self::Other {
                reason: "it holds records, of a structured dtype".into(),
                shape: None,
                strings: None,
            });
        } else if length > MAX_TEXT_BYTES {
            return Err(FileFault::format(format_args!(
                "its header claims {length} bytes; the limit is {MAX_TEXT_BYTES}"
            )));
        } else if text.len() < length as usize {
            return Err(FileFault::format("the file is truncated: it ends inside its header"));
        }
        let Dictionary { descr: found, is_fortran, shape } =
            Dictionary::parse(&String::from_utf8_lossy(&text))
                .map_err(|cause| FileFault::format(format_args!("its header is damaged: {cause}")))?;
        let (descr, order) = descr::parse(&found);
        let (what, strings) = match descr {
            Descr::Number(dtype) => {
                let held = size.saturating_sub(before as u64 + u64::from(length));
                return Self::of_numbers(Header { dtype, order, shape, is_fortran }, held);
            }
            Descr::String { len, unit } => ("strings", Some(Strings { len, unit, order, is_fortran })),
            Descr::Other(what) => (what, None),
        };
        Ok(Self::Other {
            reason: format!("it holds {what}, of dtype '{found}'"),
            shape: Some(shape),
            strings,
        })
    }

    fn of_numbers(header: Header, held: u64) -> Result<Self, FileFault> {
        let Header { dtype, shape, .. } = &header;
        if let Some(reason) = elements::excess_axes(shape) {
            return Ok(Self::Other { reason, shape: Some(header.shape), strings: None });
        }
        let claimed = elements::size(*dtype, shape)? as u64;
        if claimed > held {
            return Err(FileFault::format(format_args!(
                "the file is truncated: its header claims {claimed} bytes of {dtype} in shape {shape:?}, but {held} follow"
            )));
        }
        Ok(Self::Array(header))
    }
}

impl Header {
    /// As [`Contents::read`], for a file that must hold an array.
    pub fn read(source: &mut dyn Read, size: u64) -> Result<Self, FileFault> {
        match Contents::read(source, size)? {
            Contents::Array(header) => Ok(header),
            Contents::Other { reason, .. } => Err(FileFault::format(format_args!(
                "{reason}; convert it to a plain array of numbers in NumPy"
            ))),
        }
    }

    /// The axes from the slowest in the file to the fastest. The permutation is its own inverse.
    pub fn file_axes(&self) -> Vec<usize> {
        let axes = 0..self.shape.len();
        if self.is_fortran { axes.rev().collect() } else { axes.collect() }
    }

    /// The header of row-major, little-endian elements.
    pub fn bytes_for(dtype: DType, shape: &[usize]) -> Result<Vec<u8>, FileFault> {
        let code = descr::code(dtype).ok_or_else(|| {
            FileFault::format(format_args!("NumPy has no {dtype}; `cast` to f32, or use `save_safetensors`"))
        })?;
        let order = if dtype.size() == 1 { '|' } else { '<' };
        Self::bytes_of(&format!("{order}{code}"), shape)
    }

    /// The same, by NumPy's code for the elements.
    pub fn bytes_of(code: &str, shape: &[usize]) -> Result<Vec<u8>, FileFault> {
        let text = Dictionary { descr: code.into(), is_fortran: false, shape: shape.into() }.to_string();
        let mut bytes = [MAGIC, &[1, 0]].concat();
        let before = bytes.len() + size_of::<u16>();
        let padded = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
        bytes.extend(u16::try_from(padded + 1).map_err(FileFault::format)?.to_le_bytes());
        bytes.extend(format!("{text:padded$}\n").bytes());
        Ok(bytes)
    }
}

/// The length of the header's text, and of all that comes before it.
fn read_lengths(source: &mut dyn Read) -> Result<(u32, usize), FileFault> {
    let mut bytes = Vec::new();
    source.take(8).read_to_end(&mut bytes)?;
    if !bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
        let hint = if bytes.starts_with(b"PK") { "; it is a zip archive, so try `load_npz`" } else { "" };
        return Err(FileFault::format(format_args!("it is not a .npy file{hint}")));
    }
    let width = match bytes[..] {
        [_, _, _, _, _, _, 1, 0] => 2,
        [_, _, _, _, _, _, 2 | 3, 0] => 4,
        [_, _, _, _, _, _, major, minor] => {
            return Err(FileFault::format(format_args!(
                "its format version is {major}.{minor}; 1.0 to 3.0 are known"
            )));
        }
        _ => return Err(FileFault::format("the file is truncated: it ends before its header")),
    };
    let mut length = [0; 4];
    source.read_exact(&mut length[..width])?;
    Ok((u32::from_le_bytes(length), bytes.len() + width))
}

/// Whether the `descr` in `text` is a list of fields.
fn has_fields(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    text.split_once("descr")
        .is_some_and(|(_, rest)| rest.trim_start_matches(['\'', '"', ':', ' ']).starts_with('['))
}
