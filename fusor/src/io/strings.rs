//! NumPy's arrays of strings, which are padded with NULs to one length.

use std::io::Read;

use super::elements::ByteOrder;
use super::fault::FileFault;
use crate::DType;

/// The most text that is read from one member.
const MAX_BYTES: u64 = 16 << 20;

/// What a header says of an array of strings.
pub(super) struct Strings {
    /// The characters of each, with its padding.
    pub len: usize,
    /// The bytes of a character: 1, or 4 in UTF-32.
    pub unit: usize,
    pub order: ByteOrder,
    pub is_fortran: bool,
}

impl Strings {
    /// Reads the strings of an array of `shape`, and returns them in row-major order.
    pub fn read(&self, shape: &[usize], source: &mut dyn Read) -> Result<Vec<String>, FileFault> {
        let (count, width) = (shape.iter().product::<usize>(), self.len.saturating_mul(self.unit));
        // Even an empty string takes memory.
        check_size(count.saturating_mul(width.max(size_of::<String>())) as u64)?;
        let mut bytes = vec![0; count * width];
        source.read_exact(&mut bytes)?;
        if self.unit == 4 {
            self.order.convert(DType::U32, &mut bytes);
        }
        let stored_at = |position| if self.is_fortran { column_major(position, shape) } else { position };
        (0..count).map(|position| self.decode(&bytes[stored_at(position) * width..][..width])).collect()
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, FileFault> {
        let mut text = if self.unit == 4 {
            let letters =
                bytes.as_chunks().0.iter().map(|&letter| char::try_from(u32::from_ne_bytes(letter)));
            letters.collect::<Result<_, _>>().map_err(|_| FileFault::format("it is not Unicode text"))?
        } else {
            utf8(bytes.to_vec())?
        };
        text.truncate(text.trim_end_matches('\0').len());
        Ok(text)
    }
}

/// Reads a whole file of `size` bytes as one string.
pub(super) fn read_file(source: &mut dyn Read, size: u64) -> Result<String, FileFault> {
    check_size(size)?;
    let mut bytes = Vec::new();
    source.take(size).read_to_end(&mut bytes)?;
    utf8(bytes)
}

fn utf8(bytes: Vec<u8>) -> Result<String, FileFault> {
    String::from_utf8(bytes).map_err(|cause| FileFault::format(format_args!("it is not UTF-8 text: {cause}")))
}

fn check_size(bytes: u64) -> Result<(), FileFault> {
    if bytes > MAX_BYTES {
        return Err(FileFault::format(format_args!(
            "as strings it takes {bytes} bytes; the limit is {MAX_BYTES}"
        )));
    }
    Ok(())
}

/// Where the element at a row-major `position` is when the first axis varies fastest.
fn column_major(mut position: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |stored, &extent| {
        let coordinate = position % extent;
        position /= extent;
        stored * extent + coordinate
    })
}
