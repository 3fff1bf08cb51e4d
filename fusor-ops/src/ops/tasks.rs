//! The primitives that never fuse: each is stored, by a task of its own.

use std::sync::Arc;

use fusor_core::ir::{FftKind, Layout, MapOp, Op, Reduction, ScatterAdd, Segments, TaskOp, ViewMap, part_of};
use fusor_core::{DType, Result};

use super::check::{check_positions, checked_len};
use crate::Tensor;

/// Whether it is 1-d, and `U32` or else `I32`, of which none may be negative.
fn is_position_list(list: &Tensor) -> bool {
    matches!(list.dtype(), DType::U32 | DType::I32) && list.rank() == 1
}

impl Tensor {
    /// The tensor in a dtype that scans, sorts and scatters compute in.
    fn at_least_32_bits(&self) -> Self {
        self.cast(match self.dtype() {
            DType::Bool | DType::U8 | DType::U16 => DType::U32,
            DType::I8 | DType::I16 => DType::I32,
            DType::F16 | DType::BF16 => DType::F32,
            wide => wide,
        })
    }

    /// A tensor of `shape` with each piece written to its region, over `base` if there is one. No two
    /// elements may meet, and without a base the pieces must cover all.
    pub fn assemble(shape: &[usize], pieces: Vec<(ViewMap, &Self)>, base: Option<&Self>) -> Result<Self> {
        checked_len(shape)?;
        let (first, mut regions, mut operands) =
            (base.unwrap_or_else(|| pieces[0].1), Vec::new(), Vec::new());
        for (mut region, value) in pieces {
            first.check_same_device(value)?;
            assert!(
                !value.is_empty() && region.is_within(shape, value.shape()),
                "the region leaves its array"
            );
            region.terms.retain(|term| value.shape()[term.output] > 1);
            regions.push(Layout::contiguous(shape).viewed(&region, value.rank()));
            operands.push(value);
        }
        operands.extend(base);
        Ok(Self::record(Op::Assemble(regions), &operands, first.dtype(), shape))
    }

    /// This tensor with one region replaced: in place, if nothing else reaches it by then.
    pub fn with_region(&self, region: ViewMap, value: &Self) -> Result<Self> {
        if value.is_empty() {
            return self.check_same_device(value).map(|()| self.clone());
        }
        Self::assemble(self.shape(), vec![(region, value)], Some(self))
    }

    /// The running `Sum`, `Prod`, `Min` or `Max` of a real tensor along `axis`.
    pub(crate) fn cumulative(&self, op: Reduction, axis: usize) -> Self {
        let wide = self.at_least_32_bits();
        Self::record(Op::Task(TaskOp::Cumulative { op, axis }), &[&wide], wide.dtype(), self.shape())
            .cast(self.dtype())
    }

    /// A real tensor sorted stably along `axis`, or the `U32` `positions` that would sort it.
    pub(crate) fn sort_real(&self, axis: usize, positions: bool) -> Result<Self> {
        let (len, last) = (self.shape()[axis], self.rank() - 1);
        check_positions(len)?;
        let rows = self.at_least_32_bits().swap_axes(axis, last);
        let dtype = if positions { DType::U32 } else { rows.dtype() };
        let sorted = Self::record(Op::Task(TaskOp::Sort { positions }), &[&rows], dtype, rows.shape())
            .swap_axes(axis, last);
        Ok(if positions { sorted.positions_below(len) } else { self.rearranged(sorted.cast(self.dtype())) })
    }

    /// The unscaled transform along the last axis of a signal of `len` samples, which is at least 1.
    /// The tensor has the dtype and last extent that [`FftKind`] says.
    pub(crate) fn fft_rows(&self, kind: FftKind, len: usize) -> Self {
        let (last, half) = (self.rank() - 1, len / 2 + 1);
        let complex = if part_of(self.dtype()) == DType::F32 { DType::Complex64 } else { DType::Complex128 };
        let (taken, given) = match kind {
            FftKind::Forward | FftKind::Inverse => ((complex, len), (complex, len)),
            FftKind::RealForward => ((part_of(complex), len), (complex, half)),
            FftKind::RealInverse => ((complex, half), (part_of(complex), len)),
        };
        assert!(len > 0 && (self.dtype(), self.shape()[last]) == taken, "{kind:?} takes {taken:?}");
        Self::record(
            Op::Task(TaskOp::Fft { kind, len }),
            &[self],
            given.0,
            &self.shape_with(last, &[given.1]),
        )
    }

    /// This real tensor with slices of `values` added along `axis` at the [`positions`](is_position_list),
    /// skipping those past the end. `values` broadcasts to this shape with one slice per position.
    pub(crate) fn add_at(&self, axis: usize, positions: &Self, values: &Self) -> Result<Self> {
        assert!(is_position_list(positions) && values.dtype() == self.dtype());
        self.check_same_device(positions)?;
        self.check_same_device(values)?;
        check_positions(positions.len())?;
        let values = values.at_least_32_bits().broadcast_to(&self.shape_with(axis, &[positions.len()]))?;
        if values.is_empty() {
            return Ok(self.clone());
        }
        let is_count = self.rank() == 1
            && self.dtype().is_integer()
            && values.node.splat_element().is_some()
            && ScatterAdd::is_tally(self.len(), positions.len(), self.device().is_cpu());
        let values = if is_count { values.slice_axis(0, 0, 1, 1) } else { values };
        let operands = [positions, &values, &self.at_least_32_bits()];
        Ok(Self::record(Op::Task(TaskOp::ScatterAdd { axis }), &operands, values.dtype(), self.shape())
            .cast(self.dtype()))
    }

    /// As [`add_at`](Self::add_at), for complex tensors too.
    pub(crate) fn scatter_at(&self, axis: usize, positions: &Self, values: &Self) -> Result<Self> {
        let added = |part: fn(&Self) -> Self| part(self).add_at(axis, positions, &part(values));
        if self.dtype().is_complex() {
            Self::complex(&added(Self::real)?, &added(Self::imag)?)
        } else {
            added(Self::real)
        }
    }

    /// This tensor of floats with the sum of one of the `segments` of `values` added to each slice along
    /// `axis`. With an `order`, the segments are of the slices of `values` at those positions.
    pub(crate) fn add_segments(
        &self,
        axis: usize,
        (by, segments): (Segments, &Self),
        values: &Self,
        order: Option<&Self>,
    ) -> Self {
        let (len, count) = (self.shape()[axis], values.shape()[axis]);
        assert!(
            is_position_list(segments)
                && segments.len() == if by == Segments::Keys { count } else { len + 1 }
        );
        assert!(order.is_none_or(|order| is_position_list(order) && order.len() == count));
        assert!(
            count > 0
                && values.dtype() == self.dtype()
                && *values.shape() == *self.shape_with(axis, &[count])
        );
        let (values, base) = (values.at_least_32_bits(), self.at_least_32_bits());
        let operands = Vec::from_iter([segments, &values, &base].into_iter().chain(order));
        Self::record(Op::Task(TaskOp::SegmentSum { axis, by }), &operands, base.dtype(), self.shape())
            .cast(self.dtype())
    }

    /// This tensor with one slice of `values` written along `axis` at each of the
    /// [`positions`](is_position_list): in place, if nothing else reaches it by then.
    pub(crate) fn put_at(&self, axis: usize, positions: &Self, values: &Self) -> Result<Self> {
        assert!(is_position_list(positions) && values.dtype() == self.dtype());
        assert!(*values.shape() == *self.shape_with(axis, &[positions.len()]));
        check_positions(positions.len())?;
        if values.is_empty() {
            return Ok(self.clone());
        }
        // A task cannot write over what it reads, so values that may be a slice of this tensor are copied
        // out of it. For those that are still to be computed, the copy fuses.
        let may_be_slice = match (values.node.as_stored(), self.node.as_stored()) {
            (Some(values), Some(own)) => Arc::ptr_eq(&values.buffer, &own.buffer),
            (values, _) => values.is_none(),
        };
        let copy = (may_be_slice && values.len() < self.len())
            .then(|| Self::record(Op::Map(MapOp::Copy), &[values], values.dtype(), values.shape()));
        let operands = [positions, copy.as_ref().unwrap_or(values), self];
        Ok(Self::record(Op::Task(TaskOp::Put { axis }), &operands, self.dtype(), self.shape()))
    }
}
