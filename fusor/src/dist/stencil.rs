//! How far a task's body reads round each element.

use fusor_core::error;
use fusor_ops::axis_of;

use crate::{Array, Boundary, Element, Int, Result};

/// The halo that a block needs along each axis, and what lies past the domain's edges.
///
/// A block with its halo holds what [`Array::pad`] of the whole array has there, padded one axis
/// after another. The halo may be wider than the neighbouring blocks.
///
/// ```
/// # use fusor::{dist::Stencil, prelude::*};
/// // A five-point stencil in a channel: periodic along it, zero on its walls.
/// let channel = Stencil::new(&[(1, 1), (1, 1)], Boundary::Wrap).boundary(0, Boundary::Constant(0.0_f32))?.star();
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Stencil<T: Element> {
    /// Empty where there is no halo, whatever the number of axes.
    axes: Vec<Reach<T>>,
    is_star: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reach<T: Element> {
    pub before: usize,
    pub after: usize,
    pub boundary: Boundary<T>,
}

impl<T: Element> Stencil<T> {
    /// No halo, on any domain: for elementwise work and reductions.
    pub fn none() -> Self {
        Self { axes: Vec::new(), is_star: false }
    }

    /// A box, corners included, that reaches `(before, after)` elements along each axis.
    pub fn new(widths: &[(usize, usize)], boundary: Boundary<T>) -> Self {
        Self {
            axes: widths.iter().map(|&(before, after)| Reach { before, after, boundary }).collect(),
            is_star: false,
        }
    }

    /// Gives one axis a boundary of its own.
    ///
    /// # Errors
    /// If the stencil has no such axis.
    pub fn boundary(mut self, axis: impl Int, boundary: Boundary<T>) -> Result<Self> {
        let extents: Vec<_> =
            self.axes.iter().map(|it| it.before.saturating_add(it.after).saturating_add(1)).collect();
        let axis = axis_of(axis.widen(), &extents).map_err(|it| error::named("Stencil::boundary", it))?;
        self.axes[axis].boundary = boundary;
        Ok(self)
    }

    /// Makes it a star, which reads along one axis at a time.
    ///
    /// No corners are sent, so a rank has 4 neighbours instead of 8 in two dimensions, and 6 instead
    /// of 26 in three. The values in the halo's corners are then unspecified.
    #[must_use]
    pub fn star(self) -> Self {
        Self { is_star: true, ..self }
    }

    pub(super) fn is_star(&self) -> bool {
        self.is_star
    }

    /// Its reach along each axis of `shape`.
    pub(super) fn over(&self, op: &'static str, shape: &[usize]) -> Result<Vec<Reach<T>>> {
        if self.axes.is_empty() {
            return Ok(vec![Reach { before: 0, after: 0, boundary: Boundary::Edge }; shape.len()]);
        }
        if self.axes.len() != shape.len() {
            let count = self.axes.len();
            return Err(error::invalid(
                op,
                format_args!("the stencil has {count} axes, but the domain has shape {shape:?}"),
            ));
        }
        Ok(self.axes.clone())
    }
}

impl<T: Element> Reach<T> {
    pub fn width(&self) -> usize {
        self.before.saturating_add(self.after)
    }

    /// Pads `axis` of `block` from the block itself.
    pub fn pad(&self, block: &Array<T>, axis: usize) -> Result<Array<T>> {
        if self.width() == 0 {
            return Ok(block.clone());
        }
        let mut widths = vec![(0, 0); block.ndim()];
        widths[axis] = (self.before, self.after);
        block.pad(&widths, self.boundary)
    }
}
