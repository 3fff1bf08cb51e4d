//! Stable sorts: a merge sort for short rows, and a radix sort for the rest.
//!
//! Elements are compared by an unsigned key made from their bits, but the bits themselves are moved. So
//! `-0.0` sorts as equal to `0.0`, and keeps its sign.

mod merge;
mod radix;
mod tile;

use fusor_core::ir::{RegisterType, Sort};
use fusor_core::{Result, error};

use super::workgroup;
use crate::kernel::Val;
use crate::{BufferSlot, Capabilities, LaunchList};

pub fn add(launches: &mut LaunchList, capabilities: &Capabilities, task: &Sort) -> Result<()> {
    let output = Some(BufferSlot::Task(1));
    let (values, positions) = if task.positions { (None, output) } else { (output, None) };
    let Sort { ty, rows, len, .. } = *task;
    SortJob { ty, rows, len, greatest: u32::MAX, input: BufferSlot::Task(0), values, positions }
        .add(launches, capabilities)
}

/// A sort of each row of `input`.
pub struct SortJob {
    pub ty: RegisterType,
    pub rows: usize,
    pub len: usize,
    /// The `U32`s from this one up sort as equals, which saves the passes over their higher bits.
    pub greatest: u32,
    pub input: BufferSlot,
    /// Where the sorted elements go, if anywhere.
    pub values: Option<BufferSlot>,
    /// Where their positions go, if anywhere.
    pub positions: Option<BufferSlot>,
}

impl SortJob {
    pub fn add(&self, launches: &mut LaunchList, capabilities: &Capabilities) -> Result<()> {
        // Positions in a row overshoot its end by up to a workgroup's share.
        const LONGEST: usize = u32::MAX as usize - (1 << 24);
        if self.len > LONGEST {
            return Err(error::too_large("sort", self.len as u128, LONGEST as u128, "elements in a row"));
        }
        let index = capabilities.index_type(self.rows * self.len)?;
        match self.len <= workgroup(capabilities) {
            true => merge::add(launches, capabilities, self, index),
            false => radix::add(launches, capabilities, self, index),
        }
    }

    /// The input, then each output.
    fn buffers(&self) -> Vec<BufferSlot> {
        [Some(self.input), self.values, self.positions].into_iter().flatten().collect()
    }

    /// The low bits in which keys can differ.
    fn key_bits(&self) -> usize {
        if self.ty == RegisterType::U32 {
            self.greatest.max(1).ilog2() as usize + 1
        } else {
            self.ty.size() * 8
        }
    }
}

/// An unsigned integer that orders as the `ty` with these `bits` sorts.
fn key<'k>(ty: RegisterType, bits: Val<'k>, greatest: Val<'k>) -> Val<'k> {
    let sign = 1u64 << (ty.size() * 8 - 1);
    match ty {
        RegisterType::U32 => bits.lt(greatest).select(bits, u32::MAX),
        RegisterType::U64 | RegisterType::Bool => bits,
        RegisterType::I32 | RegisterType::I64 => bits ^ sign,
        RegisterType::F32 | RegisterType::F64 => {
            let infinity = bits.builder().constant(ty, f64::INFINITY).bitcast(bits.ty());
            // Negating the bits, where inverting them is usual, gives both zeros one key.
            let number = bits.ge(sign).select(-bits, bits ^ sign);
            (bits & (sign - 1)).le(infinity).select(number, u64::MAX)
        }
    }
}

/// The bits of a `ty` that nothing sorts after.
fn last_bits(ty: RegisterType) -> u64 {
    if ty.is_signed() { (1 << (ty.size() * 8 - 1)) - 1 } else { u64::MAX }
}
