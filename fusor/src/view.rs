//! Arrays that show another's elements in a new arrangement. None copies when it can fuse.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::{EdgeRule, Term, ViewMap};

use crate::args::{ChosenAxes, Dims, axis_of, distinct_axes_of, new_axis_of};
use crate::slice::Selection;
use crate::{Array, Axes, Element, Int, Ints, Result, Shape, SliceItem, oversized};

impl<T: Element> Array<T> {
    /// The same elements in the same row-major order, in another shape. One extent may be -1, for
    /// whatever is left.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 12, 1)?.reshape([-1, 4])?.shape(), [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` cannot have as many elements.
    pub fn reshape(&self, shape: impl Ints) -> Result<Self> {
        Ok(self.rearranged(self.node.reshape("reshape", &inferred(&self.node, &shape.widen_all())?)?))
    }

    /// The same elements in the same order, along one axis.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3])?.flatten().shape(), [6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn flatten(&self) -> Self {
        self.rearranged(self.node.reshape("flatten", &[self.len()]).expect("the length is the same"))
    }

    /// The transpose: all axes in reverse order. For a stack of matrices, use `swap_axes(-1, -2)`.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::zeros([2, 3, 4])?;
    /// assert_eq!(a.t().shape(), [4, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn t(&self) -> Self {
        self.rearranged(self.node.permute(&(0..self.ndim()).rev().collect::<Dims>()))
    }

    /// Exchanges two axes.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::<f32>::zeros([2, 3, 4])?;
    /// assert_eq!(a.swap_axes(-1, -2)?.shape(), [2, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is out of range.
    pub fn swap_axes(&self, a: impl Int, b: impl Int) -> Result<Self> {
        let (a, b) = (axis_of("swap_axes", a, self.shape())?, axis_of("swap_axes", b, self.shape())?);
        Ok(self.rearranged(self.node.swap_axes(a, b)))
    }

    /// Moves one axis to position `to`, and keeps the others in order.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3, 4])?.move_axis(0, -1)?.shape(), [3, 4, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If either is out of range.
    pub fn move_axis(&self, from: impl Int, to: impl Int) -> Result<Self> {
        let from = axis_of("move_axis", from, self.shape())?;
        let mut order: Dims = (0..self.ndim()).filter(|&axis| axis != from).collect();
        order.insert(axis_of("move_axis", to, self.shape())?, from);
        Ok(self.rearranged(self.node.permute(&order)))
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this array.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([2, 3, 4])?.permute([2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `order` names each axis once.
    pub fn permute(&self, order: impl Ints) -> Result<Self> {
        let (order, shape) = (distinct_axes_of("permute", &order.widen_all(), self.shape())?, self.shape());
        if order.len() != self.ndim() {
            return Err(error::invalid(
                "permute",
                format_args!("{order:?} must name every axis of shape {shape:?}"),
            ));
        }
        Ok(self.rearranged(self.node.permute(&order)))
    }

    /// Repeats the array along new leading axes and along axes of length 1, without copying.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 2, 1)?.broadcast_to([2, 2])?.to_vec()?, [0, 1, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it does not broadcast to `shape`.
    pub fn broadcast_to(&self, shape: impl Shape) -> Result<Self> {
        Ok(self.rearranged(self.node.broadcast_to("broadcast_to", &shape.to_dims())?))
    }

    /// Inserts an axis of length 1, which is `axis` of the result.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let column = Array::<f32>::zeros([3])?.expand_dims(-1)?;
    /// assert_eq!(column.shape(), [3, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn expand_dims(&self, axis: impl Int) -> Result<Self> {
        let axis = new_axis_of("expand_dims", axis, self.shape())?;
        Ok(self.rearranged(with_new_axis("expand_dims", &self.node, axis)?))
    }

    /// Removes an axis of length 1, or several.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::<f32>::zeros([1, 3, 1])?.squeeze(-1)?.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If one is out of range, or has another length.
    pub fn squeeze(&self, axes: impl Ints) -> Result<Self> {
        let (axes, shape) = (distinct_axes_of("squeeze", &axes.widen_all(), self.shape())?, self.shape());
        if let Some(axis) = axes.iter().find(|&&axis| shape[axis] != 1) {
            return Err(error::invalid(
                "squeeze",
                format_args!("axis {axis} of shape {shape:?} is not of length 1"),
            ));
        }
        Ok(self.rearranged(self.node.reshape("squeeze", &ChosenAxes { axes, keep: false }.reduced(shape))?))
    }

    /// Reverses the elements along one axis, several, or `..` for all.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 3, 1)?.flip(0)?.to_vec()?, [2, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        let mut map = ViewMap::permuting(0..self.ndim());
        for axis in ChosenAxes::of("flip", axes, self.shape())?.axes {
            (map.starts[axis], map.terms[axis].step) = (self.shape()[axis].saturating_sub(1), -1);
        }
        Ok(self.rearranged(self.node.view("flip", self.shape(), &map)?))
    }

    /// Moves the elements `shift` places along `axis`; those that leave one end enter the other.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// assert_eq!(Array::arange(0, 4, 1)?.roll(1, 0)?.to_vec()?, [3, 0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range.
    pub fn roll(&self, shift: impl Int, axis: impl Int) -> Result<Self> {
        Ok(self.rearranged(roll(&self.node, shift.widen(), axis_of("roll", axis, self.shape())?)?))
    }

    /// The part of the array that [`s!`](crate::s) describes.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 12, 1)?.reshape([3, 4])?;
    /// assert_eq!(a.slice(s![1.., ..;2])?.to_string(), "[[ 4  6]\n [ 8 10]]");
    /// assert_eq!(a.slice(s![-1])?.to_vec()?, [8, 9, 10, 11]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a position or bound is outside its axis, a step is 0, or there are more items than axes.
    pub fn slice(&self, items: impl AsRef<[SliceItem]>) -> Result<Self> {
        let Selection { map, shape } = Selection::of("slice", items.as_ref(), self.shape())?;
        Ok(self.part(oversized::derive(&self.node, |node| node.view("slice", &shape, &map))?))
    }

    /// The elements at `i` along axis `first` and `i + offset` along axis `second`. Those two axes
    /// are replaced by one at the end.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let a = Array::arange(0, 9, 1)?.reshape([3, 3])?;
    /// assert_eq!(a.diagonal(0, 0, 1)?.to_vec()?, [0, 4, 8]);
    /// assert_eq!(a.diagonal(1, -2, -1)?.to_vec()?, [1, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range, or the two are the same.
    pub fn diagonal(&self, offset: impl Int, first: impl Int, second: impl Int) -> Result<Self> {
        let axes = distinct_axes_of("diagonal", &[first.widen(), second.widen()], self.shape())?;
        Ok(self.part(diagonal(&self.node, offset.widen(), [axes[0], axes[1]])?))
    }

    /// Every run of `window` neighbours along `axis`, on a new last axis, without copying.
    ///
    /// ```
    /// # use fusor::prelude::*;
    /// let windows = Array::arange(0, 4, 1)?.sliding_window_view(3, 0)?;
    /// assert_eq!(windows.to_string(), "[[0 1 2]\n [1 2 3]]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range or shorter than `window`.
    pub fn sliding_window_view(&self, window: usize, axis: impl Int) -> Result<Self> {
        const OP: &str = "sliding_window_view";
        let (axis, mut shape) = (axis_of(OP, axis, self.shape())?, Dims::from_slice(self.shape()));
        let Some(spare) = shape[axis].checked_sub(window) else {
            let reason =
                format_args!("a window of {window} is longer than axis {axis} of shape {:?}", self.shape());
            return Err(error::invalid(OP, reason));
        };
        shape[axis] = spare + 1;
        shape.push(window);
        let mut map = ViewMap::permuting(0..self.ndim());
        map.terms.push(Term { output: self.ndim(), input: axis, step: 1 });
        Ok(self.rearranged(self.node.view(OP, &shape, &map)?))
    }
}

/// The shape that `wanted` means for `x`, with its -1 filled in.
fn inferred(x: &Node, wanted: &[i128]) -> Result<Dims> {
    let refuse = |why| {
        error::invalid("reshape", format_args!("shape {:?} cannot become {wanted:?}: {why}", x.shape()))
    };
    let unknowns = wanted.iter().filter(|&&extent| extent == -1).count();
    if unknowns > 1 || wanted.iter().any(|&extent| extent < -1) {
        return Err(refuse("one extent may be -1, and no other negative"));
    }
    let known =
        wanted.iter().fold(1_usize, |known, extent| known.saturating_mul(extent.unsigned_abs() as usize));
    if unknowns == 1 && (known == 0 || !x.len().is_multiple_of(known)) {
        return Err(refuse("no one extent in place of -1 gives as many elements"));
    }
    Ok(wanted.iter().map(|&extent| usize::try_from(extent).unwrap_or_else(|_| x.len() / known)).collect())
}

/// `x` with an axis of length 1 inserted at `axis`.
pub(crate) fn with_new_axis(op: &'static str, x: &Node, axis: usize) -> Result<Node> {
    let mut shape = Dims::from_slice(x.shape());
    shape.insert(axis, 1);
    x.reshape(op, &shape)
}

/// `x` with leading axes of extent 1 added, up to `rank`.
pub(crate) fn with_rank(op: &'static str, x: &Node, rank: usize) -> Result<Node> {
    x.reshape(op, &[&Dims::from_elem(1, rank - x.rank()), x.shape()].concat())
}

/// A shape of `rank` axes with `extent` along `axis`, and 1 along the others.
pub(crate) fn line(rank: usize, axis: usize, extent: usize) -> Dims {
    (0..rank).map(|other| if other == axis { extent } else { 1 }).collect()
}

fn roll(x: &Node, shift: i128, axis: usize) -> Result<Node> {
    let len = x.shape()[axis] as isize;
    // Going the shorter way round leaves the fewest positions to wrap.
    let start = match shift.checked_rem_euclid(len as i128).unwrap_or(0) as isize {
        0 => return Ok(x.clone()),
        shift if shift <= len / 2 => -shift,
        shift => len - shift,
    };
    x.fold("roll", axis, EdgeRule::Wrap, start, len as usize)
}

pub(crate) fn diagonal(x: &Node, offset: i128, axes: [usize; 2]) -> Result<Node> {
    let mut map = ViewMap::permuting(0..x.rank());
    map.terms.retain(|term| !axes.contains(&term.input));
    map.terms.iter_mut().enumerate().for_each(|(output, term)| term.output = output);
    let mut shape: Dims = map.terms.iter().map(|term| x.shape()[term.input]).collect();
    let mut len = usize::MAX;
    for (input, start) in axes.into_iter().zip([-offset, offset]) {
        map.starts[input] = start.clamp(0, x.shape()[input] as i128) as usize;
        map.terms.push(Term { output: shape.len(), input, step: 1 });
        len = len.min(x.shape()[input] - map.starts[input]);
    }
    shape.push(len);
    x.view("diagonal", &shape, &map)
}
