//! Tests that gathers, integer division and wide casts run as native code, and give the naive results.

use fusor_core::ir::RegisterType::{F32, F64, I32, I64, U32, U64};
use fusor_core::ir::{Binary, Reduction, RowOp, Scope, Storage, Unary};

use super::build::{add_buffer, check, load, store};
use super::random::{Generator, Random};

#[test]
fn gathers_of_every_storage_and_layout_are_native() {
    const CHOICES: usize = 5;
    let mut random = Random(0);
    for storage in [Storage::Byte, Storage::Short, Storage::Word(U32), Storage::Word(U64)] {
        for [rows, columns] in [[3, 53], [53, 3], [32, 32]] {
            // The strides of the table and of its index, and those of the indices themselves.
            let layouts = [
                ([0, 0], 1, [columns, 1]),
                ([0, 1], columns, [1, 0]),
                ([1, 0], rows, [0, 1]),
                ([0, CHOICES], 1, [1, 0]),
                ([CHOICES, 0], 1, [columns, 1]),
                ([0, 1], columns, [columns, 1]),
                ([0, 0], 3, [1, 0]),
                ([0, 0], 3, [0, 0]),
            ];
            for (strides, index_stride, index_strides) in layouts {
                for ty in [storage.ty(), U64] {
                    let mut generator = Generator::new(0, &[rows], &[columns], None);
                    let index = Some(load(&mut generator, U32, &index_strides, Scope::Element));
                    let (buffer, access) =
                        add_buffer(&mut generator, storage, false, &strides, (CHOICES - 1) * index_stride);
                    generator.case.geometry.accesses[access].index_stride = index_stride as isize;
                    let mut push = |op, ty| generator.push(op, ty, Scope::Element);
                    let taken = push(RowOp::Load { buffer, access, index }, storage.ty());
                    let taken = push(RowOp::Unary(Unary::Cast(ty), taken), ty);
                    // A long turn is interleaved with the next.
                    let value =
                        (0..12).fold(taken, |sum, _| push(RowOp::Binary(Binary::Add, sum, taken), ty));
                    let sum = generator.push(RowOp::Reduce(Reduction::Sum, value), ty, Scope::Row);
                    store(&mut generator, value, &[columns, 1], Scope::Element);
                    store(&mut generator, sum, &[1, 0], Scope::Row);

                    let spans = &generator.case.geometry.spans;
                    let mut inputs: Vec<_> = spans.iter().map(|&span| vec![0; span]).collect();
                    inputs[0].fill_with(|| random.below(CHOICES) as u64);
                    *inputs[0].last_mut().unwrap() = CHOICES as u64 - 1;
                    inputs[1].fill_with(|| random.bits() >> (64 - 8 * storage.size()));
                    check(&generator.case, &inputs);
                }
            }
        }
    }
}

/// Integers near each power of two and each tie between floats, of both signs.
fn awkward_integers() -> impl Iterator<Item = u64> {
    let powers = (0..64).map(|shift| 1u64 << shift);
    let ties =
        powers.flat_map(|power| [0, power >> 24, 3 * (power >> 24), power >> 53].map(|rest| power + rest));
    ties.flat_map(|tie| [tie - 1, tie, tie + 1]).flat_map(|bits| [bits, bits.wrapping_neg()])
}

#[test]
fn integer_division_is_native() {
    let mut random = Random(0);
    for (ty, beside) in [(I32, U32), (U32, U32), (I32, U64), (U32, U64), (I64, U32), (U64, U32)] {
        let kept = u64::MAX >> (64 - 8 * ty.size());
        let values = awkward_integers().chain((0..101).map(|_| random.bits() >> random.below(64)));
        let mut values: Vec<u64> = values.map(|bits| bits & kept).collect();
        values.sort_unstable();
        values.dedup();
        let len = values.len();
        let mut generator = Generator::new(0, &[len, len], &[], None);
        let [a, b] = [[1, 0], [0, 1]].map(|strides| load(&mut generator, ty, &strides, Scope::Row));
        let others = (RowOp::Unary(Unary::Cast(beside), b), beside);
        for (op, ty) in
            [(RowOp::Binary(Binary::Div, a, b), ty), (RowOp::Binary(Binary::Rem, a, b), ty), others]
        {
            let value = generator.push(op, ty, Scope::Row);
            store(&mut generator, value, &[len, 1], Scope::Row);
        }
        let outputs = vec![0; len * len];
        check(&generator.case, &[values.clone(), values, outputs.clone(), outputs.clone(), outputs]);
    }
}

#[test]
fn casts_between_floats_and_wide_integers_are_native() {
    let magnitudes =
        awkward_integers().map(|bits| bits as f64).chain([0.5, 1.5, 1e-310, 1e30, f64::INFINITY, f64::NAN]);
    let floats: Vec<f64> = magnitudes.flat_map(|x| [x, x.next_down(), -x, -x.next_down()]).collect();
    for (from, targets) in [(I64, [F32, F64]), (U64, [F32, F64]), (F32, [I64, U64]), (F64, [I64, U64])] {
        let values: Vec<u64> = match from {
            F32 => floats.iter().map(|&x| (x as f32).to_bits().into()).collect(),
            F64 => floats.iter().map(|x| x.to_bits()).collect(),
            _ => awkward_integers().collect(),
        };
        let mut generator = Generator::new(0, &[values.len()], &[], None);
        let loaded = load(&mut generator, from, &[1], Scope::Row);
        for to in targets {
            let value = generator.push(RowOp::Unary(Unary::Cast(to), loaded), to, Scope::Row);
            store(&mut generator, value, &[1], Scope::Row);
        }
        let outputs = vec![0; values.len()];
        check(&generator.case, &[values, outputs.clone(), outputs]);
    }
}
