//! Runs a program on one band of its rows at a time, to bound its scratch memory.
//!
//! If the partial results of 1024 rows would take 128 MiB, four bands of 256 take turns at one buffer of 32
//! MiB.

use fusor_core::ir::{Geometry, RowProgram};

/// The most words of partial results that are kept at once: 32 MiB.
pub(super) const SCRATCH_WORDS: usize = 8 << 20;
/// Bands that start at multiples of this keep their accesses aligned, and so share a kernel.
const ALIGNMENT: usize = 64;

/// The program in bands, if it takes too many `words` of scratch and has several rows. A band that
/// is one coordinate thick may need cutting again, along another axis.
pub(super) fn cut<'a>(
    program: &'a RowProgram,
    geometry: &'a Geometry,
    words: usize,
) -> Option<impl Iterator<Item = (RowProgram, Geometry)> + 'a> {
    let axis = (0..program.row_axes).max_by_key(|&axis| geometry.extents[axis])?;
    let extent = geometry.extents[axis];
    if words <= SCRATCH_WORDS || extent == 1 {
        return None;
    }
    let fitting = (SCRATCH_WORDS / words.div_ceil(extent)).clamp(1, extent - 1);
    let thickness = if fitting > ALIGNMENT { fitting - fitting % ALIGNMENT } else { fitting };
    Some((0..extent).step_by(thickness).map(move |first| {
        let mut band = geometry.clone();
        band.extents[axis] = thickness.min(extent - first);
        for access in &mut band.accesses {
            access.offset += access.strides[axis] * first as isize;
        }
        for (range, _) in band.edges.iter_mut().zip(&program.edges).filter(|(_, edge)| edge.axis == axis) {
            range.start += range.step * first as isize;
        }
        (program.clone(), band)
    }))
}
