//! [`GpuWork`], an estimate of how long something keeps a slow GPU busy.
//!
//! Windows, macOS and Linux's drivers reset a GPU that spends about 2 s on one submission. So
//! generators bound the work of a workgroup and say what each dispatch costs, and the executor cuts
//! launches and submissions to a budget.

use std::iter::Sum;
use std::ops::{Add, Mul};

use fusor_core::ir::RegisterType;

/// Time on a GPU of 100 GFLOP/s and 10 GB/s, counted in its `f32` operations. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuWork(pub u64);

impl GpuWork {
    /// The speed of that GPU.
    pub(crate) const GFLOPS: f64 = 100.0;
    /// What it is given at once: a quarter of a second, which leaves room for a poor estimate.
    pub(crate) const SUBMISSION: GpuWork = GpuWork(25_000_000_000);
    /// The most for a workgroup whose loop is cheap to split, so that a launch has many of them.
    pub(crate) const GROUP: GpuWork = GpuWork(Self::SUBMISSION.0 / 64);
    /// The most for any workgroup. It runs on one compute unit, and a small GPU has about eight.
    pub(crate) const LONGEST_GROUP: GpuWork = GpuWork(Self::SUBMISSION.0 / 8);

    /// Instructions on values of `ty`. A GFLOP/s counts two operations to an instruction.
    pub(crate) fn instructions(count: usize, ty: RegisterType) -> Self {
        let each = match ty {
            // Most GPUs have few units for these.
            RegisterType::F64 => 32,
            RegisterType::I64 | RegisterType::U64 => 8,
            _ => 2,
        };
        GpuWork(each) * count
    }

    /// Bytes read from the device's memory, or written to it.
    pub(crate) fn bytes(count: usize) -> Self {
        GpuWork(10) * count
    }

    /// Accesses to unrelated addresses, each of which moves a cache line.
    pub(crate) fn scattered(count: usize) -> Self {
        Self::bytes(64) * count
    }

    /// How many times `part` fits in it.
    pub(crate) fn fits(self, part: GpuWork) -> usize {
        usize::try_from(self.0 / part.0.max(1)).unwrap_or(usize::MAX)
    }

    /// One of `count` equal parts.
    pub(crate) fn per(self, count: usize) -> Self {
        GpuWork(self.0.div_ceil(count.max(1) as u64))
    }
}

impl Add for GpuWork {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        GpuWork(self.0.saturating_add(other.0))
    }
}

impl Mul<usize> for GpuWork {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        GpuWork(self.0.saturating_mul(count as u64))
    }
}

impl Sum for GpuWork {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(GpuWork(0), Add::add)
    }
}
