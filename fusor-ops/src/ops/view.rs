//! Tensors that show another's elements in a new arrangement. None copies when it can fuse.

use fusor_core::Result;
use fusor_core::ir::{EdgeRule, Op, Shape, Term, ViewMap};

use super::check::{broadcast, checked_len, invalid, mismatch, too_large};
use crate::Tensor;

impl Tensor {
    /// The view of shape `shape` that `map` describes. The map must stay within this tensor.
    pub fn view(&self, shape: &[usize], mut map: ViewMap) -> Result<Self> {
        if checked_len(shape)? > 0 {
            assert!(map.is_within(self.shape(), shape), "the view leaves its input");
            // A step that is never taken may be as large as a user likes.
            map.terms.retain(|term| shape[term.output] > 1);
        }
        let room = self.room_to_view(shape);
        Ok(self.part(Self::record(
            Op::View(Box::new(map)),
            &[room.as_ref().unwrap_or(self)],
            self.dtype(),
            shape,
        )))
    }

    /// The same elements in the same order. Use it to add and drop axes of extent 1 too.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        if checked_len(shape)? != self.len() {
            return Err(mismatch(self.shape(), shape, "both must have as many elements"));
        }
        Ok(self.rearranged(Self::record(Op::Reshape, &[self], self.dtype(), shape)))
    }

    /// As [`reshape`](Self::reshape), where one extent may be -1.
    pub fn reshape_inferring(&self, wanted: &[i128]) -> Result<Self> {
        let refuse = |why| invalid(format_args!("shape {:?} cannot become {wanted:?}: {why}", self.shape()));
        let unknowns = wanted.iter().filter(|&&extent| extent == -1).count();
        if unknowns > 1 || wanted.iter().any(|&extent| extent < -1) {
            return Err(refuse("one extent may be -1, and no other negative"));
        }
        let size = |extent: i128| usize::try_from(extent.unsigned_abs()).unwrap_or(usize::MAX);
        let known = wanted.iter().fold(1_usize, |known, &extent| known.saturating_mul(size(extent)));
        if unknowns == 1 && (known == 0 || !self.len().is_multiple_of(known)) {
            return Err(refuse("no one extent in place of -1 gives as many elements"));
        }
        let extent = |&extent: &i128| if extent == -1 { self.len() / known } else { size(extent) };
        self.reshape(&wanted.iter().map(extent).collect::<Shape>())
    }

    pub fn flatten(&self) -> Self {
        self.reshape(&[self.len()]).expect("the length is the same")
    }

    pub fn expand_dims(&self, axis: usize) -> Result<Self> {
        self.reshape(
            &self.shape()[..axis].iter().chain(&[1]).chain(&self.shape()[axis..]).copied().collect::<Shape>(),
        )
    }

    /// With leading axes of extent 1, up to `rank` in all.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        self.reshape(&[&Shape::from_elem(1, rank - self.rank()), self.shape()].concat())
    }

    pub fn squeeze(&self, axes: &[usize]) -> Result<Self> {
        if let Some(axis) = axes.iter().find(|&&axis| self.shape()[axis] != 1) {
            return Err(invalid(format_args!("axis {axis} of shape {:?} is not of length 1", self.shape())));
        }
        self.reshape(&self.reduced_shape(axes, false))
    }

    /// Axis `i` of the result is the `i`th of `order`, which has each axis once.
    pub fn permuted(&self, order: impl IntoIterator<Item = usize>) -> Self {
        self.permute(&Shape::from_iter(order)).expect("every axis is named")
    }

    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.rank() {
            return Err(invalid(format_args!("{order:?} must name every axis of shape {:?}", self.shape())));
        }
        if order.iter().copied().eq(0..self.rank()) {
            return Ok(self.clone());
        }
        let shape: Shape = order.iter().map(|&axis| self.shape()[axis]).collect();
        Ok(self.rearranged(self.view(&shape, ViewMap::permuting(order.iter().copied()))?))
    }

    pub fn swap_axes(&self, a: usize, b: usize) -> Self {
        self.permuted((0..self.rank()).map(|axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        }))
    }

    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        let others = (0..self.rank()).filter(|&axis| axis != from);
        self.permuted(others.clone().take(to).chain([from]).chain(others.skip(to)))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        if broadcast(self.shape(), shape)?[..] != *shape {
            return Err(mismatch(self.shape(), shape, "the first must broadcast to the second"));
        }
        Ok(self.rearranged(self.view(shape, ViewMap::broadcasting(self.shape(), shape.len()))?))
    }

    /// `extent` elements along `axis`, from `start` by `step`, all within this tensor.
    pub fn slice_axis(&self, axis: usize, start: usize, step: isize, extent: usize) -> Self {
        let mut map = ViewMap::permuting(0..self.rank());
        (map.starts[axis], map.terms[axis].step) = (start, step);
        self.view(&self.shape_with(axis, &[extent]), map).expect("a slice is no larger than its input")
    }

    pub fn flip(&self, axes: &[usize]) -> Result<Self> {
        let mut map = ViewMap::permuting(0..self.rank());
        for &axis in axes {
            (map.starts[axis], map.terms[axis].step) = (self.shape()[axis].saturating_sub(1), -1);
        }
        Ok(self.rearranged(self.view(self.shape(), map)?))
    }

    /// The diagonal of two distinct `axes`, as a new last axis.
    pub fn diagonal(&self, offset: i128, axes: &[usize]) -> Result<Self> {
        let (shape, map) = self.diagonal_map(offset, axes);
        self.view(&shape, map)
    }

    pub fn diagonal_map(&self, offset: i128, axes: &[usize]) -> (Shape, ViewMap) {
        let mut map = ViewMap::permuting(0..self.rank());
        map.terms.retain(|term| !axes.contains(&term.input));
        map.terms.iter_mut().enumerate().for_each(|(output, term)| term.output = output);
        let (mut shape, mut len) = (self.reduced_shape(axes, false), usize::MAX);
        for (&input, start) in axes.iter().zip([-offset, offset]) {
            map.starts[input] = start.clamp(0, self.shape()[input] as i128) as usize;
            map.terms.push(Term { output: shape.len(), input, step: 1 });
            len = len.min(self.shape()[input] - map.starts[input]);
        }
        shape.push(len);
        (shape, map)
    }

    pub fn sliding_window_view(&self, window: usize, axis: usize) -> Result<Self> {
        let (shape, mut map) = (self.shape(), ViewMap::permuting(0..self.rank()));
        let Some(spare) = shape[axis].checked_sub(window) else {
            return Err(invalid(format_args!(
                "a window of {window} is longer than axis {axis} of shape {shape:?}"
            )));
        };
        map.terms.push(Term { output: self.rank(), input: axis, step: 1 });
        Ok(self.rearranged(self.view(&[&self.shape_with(axis, &[spare + 1]), &[window][..]].concat(), map)?))
    }

    /// `extent` elements along `axis` from position `start` on, where `rule` brings a position outside
    /// the axis back into it. Padding `[1, 2, 3]` by one with `Wrap` starts at -1: `[3, 1, 2, 3, 1]`.
    ///
    /// `Wrap` and `Reflect` apply once, so they reach at most `len` and `len - 1` past either end. The
    /// axis must not be empty.
    pub(crate) fn shifted(&self, axis: usize, rule: EdgeRule, start: isize, extent: usize) -> Result<Self> {
        let (shape, len) = (self.shape_with(axis, &[extent]), self.shape()[axis] as isize);
        if checked_len(&shape)? > 0 && rule != EdgeRule::Clamp {
            let overhang = (-start).max(start + extent as isize - len);
            assert!(overhang <= len - isize::from(rule == EdgeRule::Reflect), "the shift reaches too far");
        }
        Ok(self.part(Self::record(Op::Shifted { axis, rule, start }, &[self], self.dtype(), &shape)))
    }

    pub fn roll(&self, shift: i128, axis: usize) -> Result<Self> {
        let len = self.shape()[axis] as isize;
        // Going the shorter way round leaves the fewest positions to wrap.
        let start = match shift.checked_rem_euclid(len as i128).unwrap_or(0) as isize {
            0 => return Ok(self.clone()),
            shift if shift <= len / 2 => -shift,
            shift => len - shift,
        };
        Ok(self.rearranged(self.shifted(axis, EdgeRule::Wrap, start, len as usize)?))
    }

    /// NumPy's `take_along_axis`, with `U32` positions of the same rank; those past the end take the
    /// last element. The two broadcast against each other along the other axes.
    pub(crate) fn gather(&self, axis: usize, positions: &Self) -> Result<Self> {
        debug_assert_eq!(positions.dtype(), fusor_core::DType::U32);
        self.check_same_device(positions)?;
        let (len, shape) = (self.shape()[axis], broadcast(&self.shape_with(axis, &[1]), positions.shape()));
        let Some(shape) = shape.ok().filter(|_| positions.rank() == self.rank()) else {
            let expected =
                "the positions need the array's rank, and must broadcast with it along the other axes";
            return Err(mismatch(self.shape(), positions.shape(), expected));
        };
        if checked_len(&shape)? > 0 && len == 0 {
            return Err(invalid(format_args!("axis {axis} of shape {:?} is empty", self.shape())));
        }
        if len.saturating_sub(1) > u32::MAX as usize {
            return Err(too_large(len, 1 << 32, "positions"));
        }
        Ok(self.part(Self::record(Op::Gather { axis }, &[positions, self], self.dtype(), &shape)))
    }
}
