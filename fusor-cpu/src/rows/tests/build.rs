//! Builds small programs by hand, and checks them against the naive evaluator.

use fusor_core::ir::{Access, RegisterType, RowOp, RowValue, Scope, Storage, Store};
use fusor_core::runtime::Prepared;

use super::random::{Case, Generator};
use super::{Engine, first_difference, naive, prepare, run};

/// Checks every engine, with the buffers against each of their guards.
pub fn check(case: &Case, inputs: &[Vec<u64>]) {
    let mut expected = inputs.to_vec();
    naive::evaluate(case, &mut expected);
    #[cfg(target_arch = "x86_64")]
    {
        let widest = Engine::Native(crate::Isa::Avx512);
        assert!(prepare(case, widest).stages.iter().all(|stage| stage.code.engine() == widest));
    }
    for engine in Engine::available() {
        let task = prepare(case, engine);
        let source = task.describe().remove(0).source.unwrap();
        assert!(task.stages.iter().all(|stage| stage.code.engine() == engine), "{source}");
        for at_end in [false, true] {
            let difference = first_difference(case, &run(case, &task, inputs, at_end), &expected);
            assert_eq!(difference, None, "{:?}\n{source}", case.geometry);
        }
    }
}

/// Adds a buffer that is just large enough for one access, and returns both.
pub fn add_buffer(
    generator: &mut Generator,
    storage: Storage,
    written: bool,
    strides: &[usize],
    more: usize,
) -> (usize, usize) {
    let geometry = &mut generator.case.geometry;
    let last: usize =
        strides.iter().zip(&geometry.extents).map(|(stride, extent)| stride * (extent - 1)).sum();
    let strides = strides.iter().map(|&stride| stride as isize).collect();
    geometry.accesses.push(Access { strides, ..Access::default() });
    let access = geometry.accesses.len() - 1;
    (generator.buffer(storage, written, last + more + 1), access)
}

pub fn load(generator: &mut Generator, ty: RegisterType, strides: &[usize], scope: Scope) -> RowValue {
    let (buffer, access) = add_buffer(generator, Storage::Word(ty), false, strides, 0);
    generator.push(RowOp::Load { buffer, access, index: None }, ty, scope)
}

pub fn store(generator: &mut Generator, value: RowValue, strides: &[usize], scope: Scope) {
    let storage = Storage::Word(generator.case.program.body[value.index()].ty);
    let (buffer, access) = add_buffer(generator, storage, true, strides, 0);
    generator.case.program.stores.push(Store { buffer, access, value, scope });
}
