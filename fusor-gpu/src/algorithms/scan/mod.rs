//! Scans. The order of every combination depends on the extents alone, so each run gives the same bits.
//!
//! A row that one workgroup cannot hold is cut into pieces: their totals are scanned, and seed a
//! second pass. Devices that allow it do without that pass: see [`lookback`].

mod contiguous;
mod lookback;
mod strided;

use fusor_core::Result;
use fusor_core::dtype::Storage;
use fusor_core::task::Scan;

use self::contiguous::Contiguous;
use self::strided::Strided;
use super::team::Monoid;
use crate::kernel::{Array, Builder};
use crate::{Capabilities, Recipe, Slot, posts};

/// What a kernel does with each piece of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Pass {
    /// Scans it: it is the whole row.
    Whole,
    /// Writes its total.
    Totals,
    /// Scans it, from the scanned totals in a third buffer.
    Seeded,
    /// Scans it, from the totals that other workgroups post in a third buffer.
    Chained { levels: usize },
}

/// The input, the output, and the seeds if the pass has them.
fn buffers(k: &Builder, monoid: Monoid, pass: Pass) -> (Array<'_>, Array<'_>, Option<Array<'_>>) {
    let storage = Storage::Word(monoid.ty);
    let (input, output) = (k.input(storage), k.output(storage));
    match pass {
        Pass::Whole | Pass::Totals | Pass::Chained { .. } => (input, output, None),
        Pass::Seeded => (input, output, Some(k.input(storage))),
    }
}

/// Adds a scan of `input` into `output`.
pub fn add(
    recipe: &mut Recipe,
    capabilities: &Capabilities,
    task: &Scan,
    input: Slot,
    output: Slot,
) -> Result<()> {
    let monoid = Monoid { op: task.op, ty: task.ty };
    let index = capabilities.index_type(task.outer * task.len * task.inner)?;
    let contiguous = Contiguous::new(capabilities, task, monoid, index);
    let strided = Strided::new(capabilities, task, monoid, index);
    let pieces = task.len.div_ceil(if task.inner == 1 {
        contiguous.piece()
    } else {
        strided.piece(capabilities, task)
    });
    let run = |recipe: &mut Recipe, pass, buffers: &[Slot]| match task.inner {
        1 => contiguous.add(recipe, capabilities, task, pass, buffers),
        _ => strided.add(recipe, capabilities, task, pass, buffers),
    };

    if pieces == 1 {
        return run(recipe, Pass::Whole, &[input, output]);
    }
    if let Some(levels) = lookback::levels(capabilities, pieces).filter(|_| task.inner == 1) {
        let posts = posts::add(recipe, capabilities, levels * task.outer * pieces * task.ty.size() / 4)?;
        return run(recipe, Pass::Chained { levels }, &[input, output, posts]);
    }
    let [totals, seeds] =
        [(); 2].map(|()| recipe.add_scratch(task.outer * pieces * task.inner * task.ty.size()));
    run(recipe, Pass::Totals, &[input, totals])?;
    add(recipe, capabilities, &Scan { len: pieces, ..*task }, totals, seeds)?;
    run(recipe, Pass::Seeded, &[input, output, seeds])
}

impl Pass {
    fn name(self) -> &'static str {
        match self {
            Pass::Whole => "scan",
            Pass::Totals => "scan: totals",
            Pass::Seeded => "scan from totals",
            Pass::Chained { .. } => "scan with look-back",
        }
    }
}
