//! The primitives that never fuse: each is stored, by a task of its own.

use fusor_core::ir::{FftKind, Layout, Op, Reduction, TaskOp, ViewMap, part_of};
use fusor_core::{DType, Result};

use super::check::{check_positions, checked_len};
use crate::Tensor;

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

    /// This real tensor with slices of `values` added along `axis` at the 1-d `U32` `positions`,
    /// skipping those past the end. `values` broadcasts to this shape with one slice per position.
    pub(crate) fn add_at(&self, axis: usize, positions: &Self, values: &Self) -> Result<Self> {
        assert!(positions.dtype() == DType::U32 && positions.rank() == 1 && values.dtype() == self.dtype());
        self.check_same_device(positions)?;
        self.check_same_device(values)?;
        check_positions(positions.len())?;
        let values = values.at_least_32_bits().broadcast_to(&self.shape_with(axis, &[positions.len()]))?;
        if values.is_empty() {
            return Ok(self.clone());
        }
        let operands = [positions, &values, &self.at_least_32_bits()];
        Ok(Self::record(Op::Task(TaskOp::ScatterAdd { axis }), &operands, values.dtype(), self.shape())
            .cast(self.dtype()))
    }
}
