//! From axes as users write them to positions in a shape: -1 of a matrix is axis 1.

use fusor_core::Result;
use fusor_core::error::{self, UNNAMED};
use fusor_core::ir::Shape;

use super::check::invalid;
use crate::Tensor;

/// The position that `index` means among `len`, counting from the end when negative.
pub fn position(index: i128, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index + len as i128 } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < len)
}

/// The axis of `shape` that `axis` names.
pub fn axis_of(axis: i128, shape: &[usize]) -> Result<usize> {
    position(axis, shape.len())
        .ok_or_else(|| error::invalid_axis(UNNAMED, isize::try_from(axis).unwrap_or(isize::MAX), shape))
}

/// Where a new axis goes in `shape`, which may be after the last.
pub fn new_axis_of(axis: i128, shape: &[usize]) -> Result<usize> {
    position(axis, shape.len() + 1).map_or_else(|| axis_of(axis, &[shape, &[1]].concat()), Ok)
}

/// The distinct axes of `shape` that `axes` name, in the order given. `None` names all.
pub fn axes_of(axes: Option<&[i128]>, shape: &[usize]) -> Result<Shape> {
    let Some(axes) = axes else { return Ok((0..shape.len()).collect()) };
    let mut found = Shape::new();
    for &axis in axes {
        let axis = axis_of(axis, shape)?;
        if found.contains(&axis) {
            return Err(invalid(format_args!("axis {axis} of shape {shape:?} is named twice in {axes:?}")));
        }
        found.push(axis);
    }
    Ok(found)
}

/// A shape of `rank` axes that are all 1, but for `extent` along `axis`.
pub fn line(rank: usize, axis: usize, extent: usize) -> Shape {
    (0..rank).map(|other| if other == axis { extent } else { 1 }).collect()
}

impl Tensor {
    pub(crate) fn all_axes(&self) -> Shape {
        (0..self.rank()).collect()
    }

    /// What reducing along `axes` makes of its shape. They stay with extent 1 if `keep`.
    pub fn reduced_shape(&self, axes: &[usize], keep: bool) -> Shape {
        let extent = |axis| if axes.contains(&axis) { keep.then_some(1) } else { Some(self.shape()[axis]) };
        (0..self.rank()).filter_map(extent).collect()
    }
}
