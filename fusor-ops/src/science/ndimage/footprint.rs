//! The cells round each element that a filter looks at.

use fusor_core::Result;
use fusor_core::ir::Shape;

use super::{Mode, extended};
use crate::Tensor;
use crate::check::{checked_len, invalid, too_large};

/// Beyond this rank, the cells round one are too many to list.
const MOST_CONNECTED_AXES: usize = 8;

/// A box, or some of its cells. Of an even extent, it has one more cell before its centre than after.
#[derive(Clone)]
pub struct Footprint {
    pub(super) shape: Shape,
    /// Row-major; `None` if all are set.
    pub(super) mask: Option<Vec<bool>>,
    /// Whether it has been turned about its centre, as for a convolution.
    is_turned: bool,
}

impl Footprint {
    pub fn of_size(shape: &[usize]) -> Result<Self> {
        if checked_len(shape)? == 0 {
            return Err(invalid(format_args!(
                "the window's `size` must be 1 or more along each axis, not {shape:?}"
            )));
        }
        Ok(Self { shape: shape.into(), mask: None, is_turned: false })
    }

    /// It waits for the mask, for an image of this `rank`.
    pub fn of_mask(mask: &Tensor, rank: usize) -> Result<Self> {
        let mut bytes = vec![0; mask.len()];
        mask.download(&mut bytes)?;
        if mask.rank() != rank || bytes.iter().all(|&byte| byte == 0) {
            return Err(invalid(format_args!(
                "the `footprint` needs {rank} axes and a true element; it has shape {:?}",
                mask.shape()
            )));
        }
        Ok(Self::of_size(mask.shape())?.with_cells(bytes.into_iter().map(|byte| byte != 0).collect()))
    }

    /// The neighbours that differ along at most `connectivity` axes.
    pub fn connected(connectivity: usize, rank: usize) -> Result<Self> {
        crate::science::require(connectivity > 0, "Connectivity", "1 or more", connectivity)?;
        if rank > MOST_CONNECTED_AXES {
            return Err(too_large(rank, MOST_CONNECTED_AXES as u128, "axes"));
        }
        let all = Self::of_size(&vec![3; rank])?;
        let is_near =
            all.cells().map(|cell| cell.iter().filter(|&&at| at != 1).count() <= connectivity).collect();
        Ok(all.with_cells(is_near))
    }

    fn with_cells(self, mask: Vec<bool>) -> Self {
        Self { mask: mask.contains(&false).then_some(mask), ..self }
    }

    pub(super) fn turned(&self) -> Self {
        let mask = self.mask.as_ref().map(|mask| mask.iter().rev().copied().collect());
        Self { shape: self.shape.clone(), mask, is_turned: !self.is_turned }
    }

    pub(super) fn count(&self) -> usize {
        self.mask
            .as_ref()
            .map_or(self.shape.iter().product(), |mask| mask.iter().filter(|&&is_set| is_set).count())
    }

    /// The position in the box of each cell that is set.
    pub(super) fn cells(&self) -> impl Iterator<Item = Shape> {
        let set = (0..self.shape.iter().product())
            .filter(|&at: &usize| self.mask.as_ref().is_none_or(|mask| mask[at]));
        set.map(|at| {
            (0..self.shape.len())
                .map(|axis| at / self.shape[axis + 1..].iter().product::<usize>() % self.shape[axis])
                .collect()
        })
    }

    /// How far it reaches before and after its centre.
    pub(super) fn reach(&self, axis: usize) -> (usize, usize) {
        let (longer, shorter) = (self.shape[axis] / 2, (self.shape[axis] - 1) / 2);
        if self.is_turned { (shorter, longer) } else { (longer, shorter) }
    }

    /// `x` with all the cells beyond its edges that any window reaches.
    pub(super) fn extend(&self, x: &Tensor, mode: Mode) -> Result<Tensor> {
        (0..x.rank()).try_fold(x.clone(), |x, axis| extended(&x, axis, self.reach(axis), mode))
    }

    /// For each window of an [extended](Self::extend) image, the element at one `cell`.
    pub(super) fn at(&self, wide: &Tensor, cell: &[usize]) -> Tensor {
        (0..wide.rank())
            .fold(wide.clone(), |x, axis| x.stretch(axis, cell[axis], x.shape()[axis] + 1 - self.shape[axis]))
    }

    /// Each box of an extended image along as many further axes, and those axes.
    pub(super) fn boxes(&self, wide: &Tensor) -> Result<(Tensor, Shape)> {
        let boxes = (0..wide.rank())
            .try_fold(wide.clone(), |x, axis| x.sliding_window_view(self.shape[axis], axis))?;
        Ok((boxes, (wide.rank()..2 * wide.rank()).collect()))
    }

    /// `chosen` at the cells of such boxes that are set, and `other` at the rest.
    pub(super) fn select(&self, chosen: Tensor, other: &Tensor) -> Result<Tensor> {
        let Some(mask) = &self.mask else { return Ok(chosen) };
        Ok(Tensor::upload(chosen.device(), fusor_core::DType::Bool, &self.shape, bytemuck::cast_slice(mask))?
            .select(chosen, other))
    }
}
