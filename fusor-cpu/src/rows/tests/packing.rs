//! Tests that short rows and the columns of narrow arrays are copied once, and rightly.

use fusor_core::ir::RegisterType::{F32, U32, U64};
use fusor_core::ir::{Access, Binary, RowOp, Scope, Storage, Store};

use super::build::check;
use super::random::{Case, Generator, Random};
use super::{Engine, RowTask, exponentials, prepare, run};
use crate::rows::kernel::StreamRole;
use crate::rows::pass::Port;

/// `out[.., c] = a[.., c] + a[.., 0]` for the first `used` of `width` columns, with an access for each.
/// There are `planes` of `rows`, with a gap between them.
fn unrolled(storage: Storage, [planes, rows]: [usize; 2], width: usize, used: usize) -> Case {
    let mut generator = Generator::new(0, &[planes, rows], &[], None);
    let pitch = (rows + 1) * width;
    let span = (planes - 1) * pitch + (rows - 1) * width + used;
    let [input, output] = [false, true].map(|written| generator.buffer(storage, written, span));
    let mut first = None;
    for access in 0..used {
        let strides = [pitch as isize, width as isize].into_iter().collect();
        generator.case.geometry.accesses.push(Access {
            offset: access as isize,
            strides,
            ..Access::default()
        });
        let mut push = |op| generator.push(op, storage.ty(), Scope::Row);
        let loaded = push(RowOp::Load { buffer: input, access, index: None });
        let value = push(RowOp::Binary(Binary::Add, loaded, *first.get_or_insert(loaded)));
        generator.case.program.stores.push(Store { buffer: output, access, value, scope: Scope::Row });
    }
    generator.case
}

fn fastest(case: &Case) -> RowTask {
    prepare(case, Engine::available().last().unwrap())
}

/// The ports that pack or unpack, in any pass.
fn copying(task: &RowTask) -> impl Iterator<Item = &Port> {
    let ports = task.stages.iter().flat_map(|stage| &stage.pass.ports);
    ports.filter(|port| port.copies > 0 && task.tiling.view.packs(&task.flat, &port.source))
}

#[test]
fn neighbouring_columns_are_copied_together() {
    let mut random = Random(0);
    for storage in [Storage::Byte, Storage::Short, Storage::Word(U32), Storage::Word(U64)] {
        for (width, used) in [(2, 2), (3, 3), (4, 4), (5, 5), (9, 9), (3, 1), (4, 1), (3, 2), (7, 5)] {
            for extents in [[1, 64], [3, 77], [1, 8195]] {
                let case = unrolled(storage, extents, width, used);
                assert_eq!(Vec::from_iter(copying(&fastest(&case)).map(|port| port.copies)), [used; 2]);
                let span = case.geometry.spans[0];
                let mut buffer = || (0..span).map(|_| random.bits() >> (64 - 8 * storage.size())).collect();
                check(&case, &[buffer(), buffer()]);
            }
        }
    }
}

#[test]
fn short_rows_are_packed_once_for_all_passes() {
    for width in [2, 3, 4, 5, 7, 8, 13, 33, 65] {
        let case = exponentials([1003, width], [width as isize, 1], true);
        let task = fastest(&case);
        assert_eq!(Vec::from_iter(copying(&task).map(|port| port.role.writes())), [false, true]);
        let values = Vec::from_iter((0..1003 * width).map(|at| (at % 1009) as f32 / 100.0));
        let inputs = [values.iter().map(|x| x.to_bits().into()).collect(), vec![0; values.len()]];
        for (found, row) in run(&case, &task, &inputs, true)[1].chunks(width).zip(values.chunks(width)) {
            let exact = || row.iter().map(|&x| f64::from(x).exp());
            let sum: f64 = exact().sum();
            for (&bits, exact) in found.iter().zip(exact()) {
                assert!((f64::from(f32::from_bits(bits as u32)) * sum / exact - 1.0).abs() < 2e-6);
            }
        }
    }
}

#[test]
fn large_arrays_of_short_rows_are_prefetched_and_streamed() {
    let has = |task: &RowTask, role| {
        task.stages.iter().flat_map(|stage| &stage.pass.ports).any(|port| port.role == role)
    };
    let softmax = fastest(&exponentials([1 << 18, 33], [33, 1], true));
    assert!(has(&softmax, StreamRole::Prefetched) && has(&softmax, StreamRole::Streamed));

    let case = unrolled(Storage::Word(F32), [1, 3_000_001], 3, 3);
    let task = fastest(&case);
    assert!(has(&task, StreamRole::Prefetched) && has(&task, StreamRole::Streamed));
    let (len, bits) = (case.geometry.spans[0], |number: usize| u64::from((number as f32).to_bits()));
    let inputs = [(0..len).map(|at| bits(at % 1009)).collect(), vec![0; len]];
    // The end of a guarded buffer is aligned, so this one's start is not.
    let found = run(&case, &task, &inputs, true).remove(1);
    assert!(found.into_iter().eq((0..len).map(|at| bits(at % 1009 + (at - at % 3) % 1009))));
}

#[test]
fn rows_that_end_within_cache_lines_are_not_streamed() {
    for (width, is_streamed) in [(100, false), (256, true), (1001, true)] {
        let task = fastest(&exponentials([1 << 18, width], [width as isize, 1], true));
        assert_eq!(task.streams, is_streamed, "{width}");
    }
}
