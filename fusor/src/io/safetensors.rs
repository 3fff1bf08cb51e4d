//! safetensors: the length of a JSON header, the header, and each tensor's elements.
//!
//! The safetensors crate knows the types. Its own loading wants the whole file in memory, and
//! refuses all of it for one type that is newer than the crate.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use fusor_core::error;
use fusor_ops::Tensor;
use safetensors::Dtype;
use serde_json::{Map, Value, json};

use super::ArchiveFormat;
use super::elements::{self, ByteOrder};
use super::fault::FileFault;
use super::float8::Float8;
use super::input::Input;
use super::member::{Listed, Listing, Loading, MemberData, Notes};
use crate::{DType, DynArray, Result, get_active_device};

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

/// What the header says of a tensor.
struct HeaderEntry {
    /// Its whole entry, with any fields that are not known here.
    entry: Value,
    /// `None` for a type that is not known here.
    dtype: Option<Dtype>,
    shape: Vec<usize>,
    /// Where its elements are, counted from the end of the header.
    bytes: Range<u64>,
}

impl HeaderEntry {
    fn parse(entry: Value) -> Result<Self, FileFault> {
        let field = |key: &str| entry.get(key).cloned().unwrap_or_default();
        let shape: Vec<usize> = serde_json::from_value(field("shape")).map_err(damaged)?;
        let (start, end): (u64, u64) = serde_json::from_value(field("data_offsets")).map_err(damaged)?;
        let name: String = serde_json::from_value(field("dtype")).map_err(damaged)?;
        let dtype: Option<Dtype> = serde_json::from_value(name.into()).ok();
        let bits = |dtype: Dtype| {
            shape.iter().try_fold(dtype.bitsize() as u128, |bits, &extent| bits.checked_mul(extent as u128))
        };
        if start > end || dtype.is_some_and(|dtype| bits(dtype) != Some(8 * u128::from(end - start))) {
            return Err(damaged(format_args!("shape {shape:?} does not fill bytes {start} to {end}")));
        }
        Ok(Self { entry, dtype, shape, bytes: start..end })
    }

    /// The type that it loads as, if any, and the 8-bit floats that it is widened from.
    fn loaded_as(&self) -> Option<(DType, Option<Float8>)> {
        let dtype = self.dtype?;
        let plain = DTYPES.iter().find(|pair| pair.1 == dtype).map(|pair| (pair.0, None));
        plain.or_else(|| Float8::of(dtype).map(|float8| (float8.widened(), Some(float8))))
    }

    fn describe(&self, name: String) -> Listed {
        let reason = match (self.loaded_as(), elements::excess_axes(&self.shape)) {
            (Some((dtype, _)), None) => return Listed::array(name, self.shape.clone(), dtype),
            (Some(_), Some(reason)) => reason,
            (None, _) => format!("it holds elements of a type that fusor lacks, {}", self.entry["dtype"]),
        };
        Listed::no_array(name, Some(self.shape.clone()), reason, Loading::PassedOver)
    }
}

fn damaged(cause: impl std::fmt::Display) -> FileFault {
    FileFault::format(format_args!("its header is damaged: {cause}"))
}

/// Reads tensors by their position in the file.
pub(super) struct SafetensorsReader {
    file: Input,
    /// Where the header ends.
    first: u64,
    tensors: Vec<HeaderEntry>,
}

impl SafetensorsReader {
    /// Lists a file of `size` bytes, whose tensors must fill all after the header, without gaps.
    pub fn open(mut file: Input, size: u64) -> Result<(Self, Listing), FileFault> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let (length, rest) = (u64::from_le_bytes(length), size.saturating_sub(8));
        if length > rest.min(MAX_HEADER_BYTES) {
            return Err(FileFault::format(format_args!(
                "it is truncated, or not a safetensors file: its header claims {length} of its {size} bytes"
            )));
        }
        let mut header: Map<String, Value> =
            serde_json::from_reader(BufReader::new((&mut file).take(length))).map_err(damaged)?;
        let metadata: Option<_> =
            serde_json::from_value(header.remove(RESERVED_NAME).unwrap_or_default()).map_err(damaged)?;
        let parse = |(name, entry): (String, Value)| match HeaderEntry::parse(entry) {
            Ok(tensor) => Ok((name, tensor)),
            Err(fault) => Err(fault.in_array(&name)),
        };
        let mut tensors = header.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        tensors.sort_by_key(|(_, tensor)| (tensor.bytes.start, tensor.bytes.end));
        check_filled(&tensors, rest - length)?;

        let (members, tensors) =
            tensors.into_iter().map(|(name, tensor)| (tensor.describe(name), tensor)).unzip();
        let notes = Notes { metadata: metadata.unwrap_or_default(), ..Notes::default() };
        Ok((
            Self { file, first: 8 + length, tensors },
            Listing { format: ArchiveFormat::Safetensors, members, notes },
        ))
    }

    fn elements(&self, index: usize) -> io::Result<io::Take<Input>> {
        let (mut file, bytes) = (self.file.clone(), &self.tensors[index].bytes);
        file.seek(SeekFrom::Start(self.first + bytes.start))?;
        Ok(file.take(bytes.end - bytes.start))
    }

    pub fn load(&mut self, index: usize) -> Result<(Tensor, Option<Float8>), FileFault> {
        let tensor = &self.tensors[index];
        let (dtype, float8) = tensor.loaded_as().expect("only what is listed as an array is loaded");
        let fill = |bytes: &mut [u8]| {
            let start = if float8.is_some() { bytes.len() / 2 } else { 0 };
            self.elements(index)?.read_exact(&mut bytes[start..])?;
            if let Some(float8) = float8 {
                float8.widen(bytes);
            }
            Ok(())
        };
        let (op, device) = ("load_safetensors", get_active_device()?);
        Ok((elements::read(op, &device, (dtype, ByteOrder::Little), &tensor.shape, fill)?, float8))
    }

    fn copy(&self, index: usize, target: &mut impl Write) -> Result<(), FileFault> {
        let mut elements = self.elements(index)?;
        let length = elements.limit();
        let copied = match elements.get_ref() {
            // The system copies between two files by itself, if it can see that they are files.
            Input::File(file) => io::copy(&mut (&**file).take(length), target)?,
            Input::Bytes(_) => io::copy(&mut elements, target)?,
        };
        if copied < length { Err(FileFault::format("the file is truncated")) } else { Ok(()) }
    }
}

/// Refuses `tensors`, which are in order, unless they take exactly `held` bytes, end to end.
fn check_filled(tensors: &[(String, HeaderEntry)], held: u64) -> Result<(), FileFault> {
    let mut claimed = 0;
    for (name, HeaderEntry { bytes, .. }) in tensors {
        if bytes.start != claimed {
            return Err(
                damaged(format_args!("it starts at byte {}, not {claimed}", bytes.start)).in_array(name)
            );
        }
        claimed = bytes.end;
    }
    if claimed != held {
        let state = if claimed > held { "truncated" } else { "damaged" };
        return Err(FileFault::format(format_args!(
            "the file is {state}: its header claims {claimed} bytes of elements, but {held} follow"
        )));
    }
    Ok(())
}

pub(super) fn check_name(op: &'static str, name: &str) -> Result<()> {
    if name == RESERVED_NAME {
        return Err(error::invalid(op, format_args!("the format reserves the name {RESERVED_NAME}")));
    }
    Ok(())
}

/// A member on its way into a file.
struct OutgoingMember<'a> {
    name: &'a str,
    body: &'a MemberData,
    /// Its entry in the header, but for the offsets.
    entry: Value,
    bytes: u64,
    /// The bytes of an element, rounded down.
    width: u64,
}

impl<'a> OutgoingMember<'a> {
    fn of(name: &'a str, body: &'a MemberData, old: Option<&SafetensorsReader>) -> Result<Self, FileFault> {
        let (entry, shape, bytes) = match body {
            MemberData::Kept(index) => {
                let tensor = &old.expect("a kept member has a file").tensors[*index];
                (tensor.entry.clone(), &tensor.shape[..], tensor.bytes.end - tensor.bytes.start)
            }
            MemberData::Word(_) => unreachable!("only a .npz has one"),
            MemberData::Inserted(array) => {
                let dtype = saved_as(array).map_err(|fault| fault.in_array(name))?;
                let entry = json!({"dtype": dtype, "shape": array.shape()});
                (entry, array.shape(), (array.len() * (dtype.bitsize() / 8)) as u64)
            }
        };
        let width = shape.iter().fold(bytes, |rest, &extent| rest / extent.max(1) as u64);
        Ok(Self { name, body, entry, bytes, width })
    }
}

fn float8_of(array: &DynArray) -> Option<Float8> {
    array.origin.as_ref()?.float8
}

fn saved_as(array: &DynArray) -> Result<Dtype, FileFault> {
    let plain = || DTYPES.iter().find(|pair| pair.0 == array.dtype()).map(|pair| pair.1);
    float8_of(array).map(Float8::dtype).or_else(plain).ok_or_else(|| {
        FileFault::format(format_args!("safetensors has no {}; `cast` it, or use `save_npz`", array.dtype()))
    })
}

/// Writes a file of `members`, of which the kept ones are in `old`.
pub(super) fn write(
    file: &mut impl Write,
    members: &[(&str, &MemberData)],
    metadata: &BTreeMap<String, String>,
    old: Option<&SafetensorsReader>,
) -> Result<(), FileFault> {
    let mut plan = members
        .iter()
        .map(|&(name, body)| OutgoingMember::of(name, body, old))
        .collect::<Result<Vec<_>, _>>()?;
    // Widest first keeps every tensor aligned, for readers that map the file.
    plan.sort_by_key(|planned| Reverse(planned.width));
    write_header(file, &mut plan, metadata)?;
    for OutgoingMember { name, body, .. } in plan {
        let written = match body {
            MemberData::Kept(index) => old.expect("a kept member has a file").copy(*index, file),
            MemberData::Word(_) => unreachable!("only a .npz has one"),
            MemberData::Inserted(array) => match float8_of(array).map(Float8::narrower) {
                Some(narrow) => elements::write(&array.tensor, &mut |bytes| file.write_all(narrow(bytes))),
                None => elements::write(&array.tensor, &mut |bytes| file.write_all(bytes)),
            },
        };
        written.map_err(|fault| fault.in_array(name))?;
    }
    Ok(())
}

fn write_header(
    file: &mut impl Write,
    plan: &mut [OutgoingMember<'_>],
    metadata: &BTreeMap<String, String>,
) -> Result<(), FileFault> {
    let (mut header, mut end) = (Map::new(), 0_u64);
    if !metadata.is_empty() {
        header.insert(RESERVED_NAME.into(), json!(metadata));
    }
    for OutgoingMember { name, entry, bytes, .. } in plan {
        let start = end;
        end = start.saturating_add(*bytes);
        entry["data_offsets"] = json!([start, end]);
        header.insert((*name).into(), entry.take());
    }
    let mut header = serde_json::to_vec(&header).map_err(FileFault::format)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(FileFault::format(format_args!(
            "the names, shapes and metadata take over {MAX_HEADER_BYTES} bytes"
        )));
    }
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    Ok(file.write_all(&header)?)
}
