//! Nodes that move elements without changing them.

use super::{Body, Node, Op, Stored};
use crate::ir::{EdgeRule, Layout, Shape, ViewMap, broadcast, checked_len};
use crate::{DType, Result, error};

impl Node {
    /// Rearranges at no cost what is stored or the same everywhere; records `kind` for the rest.
    fn rearrange(
        &self,
        shape: &[usize],
        restride: impl FnOnce(&Layout) -> Option<Layout>,
        kind: impl FnOnce() -> Op,
    ) -> Self {
        let (device, dtype) = (self.device(), self.dtype());
        if shape.contains(&0) {
            return Self::splat(device, dtype, Shape::from_slice(shape), &[]);
        }
        let state = self.state();
        let is_plain = match &state.body {
            Body::Splat(element) => return Self::splat(device, dtype, Shape::from_slice(shape), element),
            Body::Stored(Stored { buffer, layout, placement }) => match restride(layout) {
                Some(layout) => {
                    let stored = Stored { buffer: buffer.clone(), layout, placement: *placement };
                    return Self::sharing(device, dtype, shape, stored);
                }
                None => false,
            },
            Body::Inline(_) => false,
            Body::Pending(..) => true,
        };
        drop(state);
        // The planner relies on a pending view's input evaluating to a contiguous buffer.
        if is_plain { self.derive(dtype, shape, kind()) } else { self.copy().derive(dtype, shape, kind()) }
    }

    /// The view of shape `shape` that `map` describes. The map must stay within this node.
    pub fn view(&self, op: &'static str, shape: &[usize], map: &ViewMap) -> Result<Self> {
        let mut map = map.clone();
        if checked_len(op, shape)? > 0 {
            assert!(map.is_within(self.shape(), shape), "{op}: the view leaves its input");
            // A step that is never taken may be as large as a user likes.
            map.terms.retain(|term| shape[term.output] > 1);
        }
        let restride = |layout: &Layout| Some(layout.viewed(&map, shape.len()));
        Ok(self.rearrange(shape, restride, || Op::View(Box::new(map.clone()))))
    }

    /// The same elements in the same order. Use it to add and drop axes of extent 1 too.
    pub fn reshape(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        if checked_len(op, shape)? != self.len() {
            return Err(error::shape_mismatch(op, self.shape(), shape, "both must have as many elements"));
        }
        if matches!(self.state().body, Body::Pending(Op::Iota, _)) {
            return Ok(Self::iota(self.device(), self.dtype(), shape));
        }
        Ok(self.rearrange(shape, |layout| layout.reshaped(self.shape(), shape), || Op::Reshape))
    }

    /// Axis `i` of the result is axis `order[i]` of this node.
    pub fn permute(&self, order: &[usize]) -> Self {
        if order.iter().copied().eq(0..self.rank()) {
            return self.clone();
        }
        let shape: Shape = order.iter().map(|&axis| self.shape()[axis]).collect();
        let map = ViewMap::permuting(order.iter().copied());
        self.view("permute", &shape, &map).expect("a permutation keeps the size and rank")
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, a: usize, b: usize) -> Self {
        let mut order: Shape = (0..self.rank()).collect();
        order.swap(a, b);
        self.permute(&order)
    }

    /// Repeats along new leading axes, and along axes of extent 1.
    pub fn broadcast_to(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        if broadcast(op, self.shape(), shape)?[..] != *shape {
            return Err(error::shape_mismatch(
                op,
                self.shape(),
                shape,
                "the first must broadcast to the second",
            ));
        }
        self.view(op, shape, &ViewMap::broadcasting(self.shape(), shape.len()))
    }

    /// `extent` elements along `axis`, from `start` by `step`, all within this node.
    pub fn slice_axis(&self, axis: usize, start: usize, step: isize, extent: usize) -> Self {
        let (mut shape, mut map) = (Shape::from_slice(self.shape()), ViewMap::permuting(0..self.rank()));
        (shape[axis], map.starts[axis], map.terms[axis].step) = (extent, start, step);
        self.view("slice", &shape, &map).expect("a slice is no larger than its input")
    }

    /// `extent` elements along `axis`, read from position `start` on and folded back into range.
    ///
    /// A roll by `s` is `Wrap` from `len - s`; a pad starts at `-before`. `Wrap` and `Reflect` fold
    /// once, so they reach at most `len` and `len - 1` past either end. The axis must not be empty.
    pub fn fold(
        &self,
        op: &'static str,
        axis: usize,
        kind: EdgeRule,
        start: isize,
        extent: usize,
    ) -> Result<Self> {
        let mut shape = Shape::from_slice(self.shape());
        let len = std::mem::replace(&mut shape[axis], extent) as isize;
        if checked_len(op, &shape)? > 0 {
            let overhang = (-start).max(start + extent as isize - len);
            let reach = match kind {
                EdgeRule::Wrap => len,
                EdgeRule::Reflect => len - 1,
                EdgeRule::Clamp => isize::MAX,
            };
            assert!(len > 0 && overhang <= reach, "{op}: the fold reaches too far");
        }
        Ok(self.derive(self.dtype(), &shape, Op::Shifted { axis, kind, start }))
    }

    /// NumPy's `take_along_axis`, with `U32` positions of the same rank; those past the end take the
    /// last element. The two broadcast against each other along the other axes.
    pub fn gather(&self, op: &'static str, axis: usize, positions: &Node) -> Result<Self> {
        debug_assert_eq!(positions.dtype(), DType::U32);
        self.device().check_same(op, positions.device())?;
        let mismatch = || {
            let expected =
                "the positions need the array's rank, and must broadcast with it along the other axes";
            error::shape_mismatch(op, self.shape(), positions.shape(), expected)
        };
        if positions.rank() != self.rank() {
            return Err(mismatch());
        }
        let mut others = Shape::from_slice(self.shape());
        let len = std::mem::replace(&mut others[axis], 1);
        let shape = broadcast(op, &others, positions.shape()).map_err(|_| mismatch())?;
        if checked_len(op, &shape)? > 0 && len == 0 {
            return Err(error::invalid(op, format_args!("axis {axis} of shape {:?} is empty", self.shape())));
        }
        if len.saturating_sub(1) > u32::MAX as usize {
            return Err(error::too_large(op, len as u128, 1 << 32, "positions"));
        }
        Ok(Self::pending(self.device(), self.dtype(), &shape, Op::Gather { axis }, &[positions, self]))
    }
}
