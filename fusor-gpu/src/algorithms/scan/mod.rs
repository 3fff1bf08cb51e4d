//! Scans, such as cumulative sums.
//!
//! A row that one workgroup cannot hold is cut into pieces. For `[1, 2 | 3, 4]`, one pass writes the totals
//! `[3, 7]`, those are scanned, and a second pass scans the pieces from 0 and from 3. Devices that allow it
//! need only one pass: see [`lookback`]. The order of every combination depends on the extents alone, so
//! each run gives the same bits.

mod buffers;
mod contiguous;
mod lookback;
mod strided;

use fusor_core::Result;
use fusor_core::ir::{Cumulative, Reduction, RegisterType};

use self::contiguous::Contiguous;
use self::strided::Strided;
use super::team::Monoid;
use crate::{BufferSlot, Capabilities, LaunchList, mailbox};

/// What a kernel does with each piece of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ScanPass {
    /// Scans it: it is the whole row.
    Whole,
    /// Writes its total.
    Totals,
    /// Scans it, from the scanned totals in a third buffer. The totals themselves are in a fourth.
    Seeded,
    /// Scans it, from the totals that other workgroups post in a third buffer.
    Chained { levels: usize },
}

/// What the kernels of one scan have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ScanForm {
    monoid: Monoid,
    index: RegisterType,
    /// Whether it scans the totals of another scan's pieces, and not elements.
    is_of_totals: bool,
}

impl ScanForm {
    /// Whether its totals are [`ScaledProduct`](super::partial::ScaledProduct).
    fn is_scaled(self) -> bool {
        self.monoid.op == Reduction::Prod && self.monoid.ty.is_float()
    }

    /// The bytes of one total.
    fn total_size(self) -> usize {
        self.monoid.ty.size() * (1 + usize::from(self.is_scaled()))
    }

    /// The bytes of one of the values that it reads and writes.
    fn value_size(self) -> usize {
        if self.is_of_totals { self.total_size() } else { self.monoid.ty.size() }
    }
}

/// Adds a scan of `input` into `output`.
pub fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    task: &Cumulative,
    input: BufferSlot,
    output: BufferSlot,
) -> Result<()> {
    let index = capabilities.index_type(task.outer * task.len * task.inner)?;
    let form = ScanForm { monoid: Monoid { op: task.op, ty: task.ty }, index, is_of_totals: false };
    add_passes(launches, capabilities, task, form, [input, output])
}

fn add_passes(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    task: &Cumulative,
    form: ScanForm,
    [input, output]: [BufferSlot; 2],
) -> Result<()> {
    let contiguous = Contiguous::new(capabilities, task, form);
    let strided = Strided::new(capabilities, task, form);
    let pieces = task.len.div_ceil(if task.inner == 1 {
        contiguous.piece()
    } else {
        strided.piece(capabilities, task)
    });
    let run = |launches: &mut LaunchList, pass, buffers: &[BufferSlot]| match task.inner {
        1 => contiguous.add(launches, capabilities, task, pass, buffers),
        _ => strided.add(launches, capabilities, task, pass, buffers),
    };

    if pieces == 1 {
        return run(launches, ScanPass::Whole, &[input, output]);
    }
    if let Some(levels) = lookback::levels(capabilities, pieces).filter(|_| task.inner == 1) {
        let mailbox =
            mailbox::add(launches, capabilities, levels * task.outer * pieces * form.total_size() / 4)?;
        return run(launches, ScanPass::Chained { levels }, &[input, output, mailbox]);
    }
    let [totals, seeds] =
        [(); 2].map(|()| launches.add_scratch(task.outer * pieces * task.inner * form.total_size()));
    run(launches, ScanPass::Totals, &[input, totals])?;
    let (of_totals, form) = (Cumulative { len: pieces, ..*task }, ScanForm { is_of_totals: true, ..form });
    add_passes(launches, capabilities, &of_totals, form, [totals, seeds])?;
    run(launches, ScanPass::Seeded, &[input, output, seeds, totals])
}

impl ScanPass {
    fn name(self) -> &'static str {
        match self {
            ScanPass::Whole => "scan",
            ScanPass::Totals => "scan: totals",
            ScanPass::Seeded => "scan from totals",
            ScanPass::Chained { .. } => "scan with look-back",
        }
    }
}
