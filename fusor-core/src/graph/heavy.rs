//! Nodes that are always stored, each by a task of its own.

use super::{Body, Inputs, Node, Op};
use crate::ir::{FftKind, Layout, Reduction, Shape, ViewMap, broadcast, check_positions, checked_len};
use crate::runtime::Device;
use crate::{DType, Result, error};

/// A value, and the elements of a larger array that it is written to.
pub struct Piece {
    /// From the value's coordinates to the larger array's; no two elements may meet.
    pub region: ViewMap,
    /// Of the region's very shape.
    pub value: Node,
}

/// The dtype that tasks other than row programs and matmul compute `dtype` in.
fn widened(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::U8 | DType::U16 => DType::U32,
        DType::I8 | DType::I16 => DType::I32,
        DType::F16 | DType::BF16 => DType::F32,
        wide => wide,
    }
}

impl Node {
    /// An array of `shape` that `pieces` cover completely: a concatenation of many parts.
    pub fn assemble(
        op: &'static str,
        device: Device,
        dtype: DType,
        shape: &[usize],
        pieces: Vec<Piece>,
    ) -> Result<Self> {
        checked_len(op, shape)?;
        let (regions, inputs) = Self::regions(op, device, shape, pieces)?;
        Ok(Self::pending(device, dtype, shape, Op::Assemble(regions), &Vec::from_iter(&inputs)))
    }

    /// This array with one region replaced: in place, if nothing else reaches it by then.
    pub fn assigned(&self, op: &'static str, piece: Piece) -> Result<Self> {
        let (regions, mut inputs) = Self::regions(op, self.device(), self.shape(), vec![piece])?;
        if regions.is_empty() {
            return Ok(self.clone());
        }
        // The planner stores this copy first if the value reads what it overwrites.
        inputs[0] = inputs[0].copy();
        inputs.push(self.dense());
        let inputs = Vec::from_iter(&inputs);
        Ok(Self::pending(self.device(), self.dtype(), self.shape(), Op::Assemble(regions), &inputs))
    }

    fn regions(
        op: &'static str,
        device: Device,
        shape: &[usize],
        pieces: Vec<Piece>,
    ) -> Result<(Vec<Layout>, Inputs)> {
        let (whole, mut regions, mut values) = (Layout::contiguous(shape), Vec::new(), Inputs::new());
        for Piece { mut region, value } in pieces {
            device.check_same(op, value.device())?;
            if !value.is_empty() {
                assert!(region.is_within(shape, value.shape()), "{op}: the region leaves its array");
                region.terms.retain(|term| value.shape()[term.output] > 1);
                regions.push(whole.viewed(&region, value.rank()));
                values.push(value);
            }
        }
        Ok((regions, values))
    }

    /// The matrix product of two real float nodes of rank 2 or more, broadcasting their leading axes.
    pub fn matmul(op: &'static str, left: &Node, right: &Node) -> Result<Self> {
        left.device().check_same(op, right.device())?;
        let mismatch = |expected| error::shape_mismatch(op, left.shape(), right.shape(), expected);
        let (&[ref left_batch @ .., m, k], &[ref right_batch @ .., right_k, n]) =
            (left.shape(), right.shape())
        else {
            return Err(mismatch("both need at least two axes"));
        };
        if k != right_k {
            return Err(mismatch("the first needs as many columns as the second has rows"));
        }
        let batch =
            broadcast(op, left_batch, right_batch).map_err(|_| mismatch("the batch axes must broadcast"))?;
        let stacked = |rows, columns| batch.iter().copied().chain([rows, columns]).collect::<Shape>();
        let shape = stacked(m, n);
        if checked_len(op, &shape)? == 0 || k == 0 {
            return Ok(Self::splat(left.device(), left.dtype(), shape, &[]));
        }
        let inputs = [
            left.forward().broadcast_to(op, &stacked(m, k))?,
            right.forward().broadcast_to(op, &stacked(k, n))?,
        ];
        Ok(Self::pending(left.device(), left.dtype(), &shape, Op::Matmul, &inputs.each_ref()))
    }

    /// A node of the same value that evaluates to a buffer with no negative stride.
    fn forward(&self) -> Self {
        let is_forward = match &self.state().body {
            Body::Stored(stored) => stored.layout.strides.iter().all(|&stride| stride >= 0),
            Body::Inline(_) => false,
            Body::Splat(_) | Body::Pending(..) => true,
        };
        if is_forward { self.clone() } else { self.copy() }
    }

    /// The running `Sum`, `Prod`, `Min` or `Max` of a real node along `axis`.
    pub fn scan(&self, reduction: Reduction, axis: usize) -> Result<Self> {
        let wide = self.cast(widened(self.dtype()))?;
        wide.dense()
            .derive(wide.dtype(), self.shape(), Op::Cumulative { op: reduction, axis })
            .cast(self.dtype())
    }

    /// A real node sorted stably along `axis`, or the `U32` `positions` that would sort it.
    pub fn sort(&self, op: &'static str, axis: usize, positions: bool) -> Result<Self> {
        check_positions(op, self.shape()[axis])?;
        let last = self.rank() - 1;
        let rows = self.cast(widened(self.dtype()))?.swap_axes(axis, last).dense();
        let (sorted_as, dtype) =
            if positions { (DType::U32, DType::U32) } else { (rows.dtype(), self.dtype()) };
        rows.derive(sorted_as, rows.shape(), Op::Sort { positions }).swap_axes(axis, last).cast(dtype)
    }

    /// The unscaled transform along the last axis of a signal of `len` samples, which is at least 1.
    /// The node has the dtype and last extent that [`FftKind`] says.
    pub fn fft(&self, kind: FftKind, len: usize) -> Self {
        let mut shape = Shape::from_slice(self.shape());
        let extent = shape.last_mut().expect("a transform has an axis");
        assert!(len > 0 && *extent == if kind == FftKind::RealInverse { len / 2 + 1 } else { len });
        *extent = if kind == FftKind::RealForward { len / 2 + 1 } else { len };
        let dtype = match (kind, self.dtype()) {
            (FftKind::Forward | FftKind::Inverse, complex @ (DType::Complex64 | DType::Complex128)) => {
                complex
            }
            (FftKind::RealForward, DType::F32) => DType::Complex64,
            (FftKind::RealForward, DType::F64) => DType::Complex128,
            (FftKind::RealInverse, DType::Complex64) => DType::F32,
            (FftKind::RealInverse, DType::Complex128) => DType::F64,
            (kind, dtype) => panic!("{kind:?} does not take {dtype}"),
        };
        self.dense().derive(dtype, &shape, Op::Fft { kind, len })
    }

    /// This real node with slices of `values` added along `axis` at the 1-d `U32` `positions`,
    /// skipping those past the end. `values` broadcasts to this shape with one slice per position.
    pub fn scatter_add(
        &self,
        op: &'static str,
        axis: usize,
        positions: &Node,
        values: &Node,
    ) -> Result<Self> {
        assert!(positions.dtype() == DType::U32 && positions.rank() == 1 && values.dtype() == self.dtype());
        self.device().check_same(op, positions.device())?;
        self.device().check_same(op, values.device())?;
        check_positions(op, positions.len())?;
        let mut slices = Shape::from_slice(self.shape());
        slices[axis] = positions.len();
        let wide = widened(self.dtype());
        let values = values.cast(wide)?.broadcast_to(op, &slices)?;
        if values.is_empty() {
            return Ok(self.clone());
        }
        let inputs = [&positions.dense(), &values.dense(), &self.cast(wide)?.dense()];
        Self::pending(self.device(), wide, self.shape(), Op::ScatterAdd { axis }, &inputs).cast(self.dtype())
    }
}
