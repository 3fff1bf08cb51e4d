//! Finds the state that says when an element of a recurrence is finished.
//!
//! After `x = done.select(x, guess); done |= is_good`, an element that is `done` keeps both its states in every later
//! turn. So a kernel may leave out the turns in which all of a thread's elements are.

use crate::ir::{Binary, RegisterType, RowOp, RowProgram, RowValue, Settling, Storage, Unary};

/// What a value is, given the flag.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    SameAs(RowValue),
    /// A `Bool`, or the integer that it was cast to.
    Truth(bool),
}

/// `carries` are as in [`Recurrence`](crate::ir::Recurrence).
pub(super) fn settling(program: &RowProgram, carries: &[(RowValue, usize)]) -> Option<Settling> {
    let is_flag = |store: usize| program.buffers[program.stores[store].buffer].storage == Storage::Byte;
    let flags = carries.iter().filter(|&&(_, store)| is_flag(store));
    flags.flat_map(|&flag| [(flag, true), (flag, false)]).find_map(|((load, store), truth)| {
        let known = given(program, load, truth);
        let stays = |(number, value): (usize, RowValue)| match known[value.index()] {
            Known::SameAs(same) => carries.contains(&(same, number)),
            Known::Truth(own) => number == store && own == truth,
        };
        program.stores.iter().map(|own| own.value).enumerate().all(stays).then_some(Settling { store, truth })
    })
}

/// What each value is where the byte `flag` is 1 or 0.
fn given(program: &RowProgram, flag: RowValue, truth: bool) -> Vec<Known> {
    use Known::{SameAs, Truth};
    let mut known = Vec::<Known>::new();
    for (line, value) in program.body.iter().zip((0..).map(RowValue)) {
        let (of, is_bool) = (|operand: RowValue| known[operand.index()], line.ty == RegisterType::Bool);
        let found = match line.op {
            _ if value == flag => Some(Truth(truth)),
            _ if line.ty.is_float() && !matches!(line.op, RowOp::Select(..)) => None,
            RowOp::Constant(0) => Some(Truth(false)),
            RowOp::Unary(op, operand) => match (op, of(operand)) {
                (Unary::Cast(_), Truth(own)) => Some(Truth(own)),
                (Unary::Not, Truth(own)) if is_bool => Some(Truth(!own)),
                _ => None,
            },
            RowOp::Binary(op, left, right) => match (op, of(left), of(right)) {
                (Binary::Ne, Truth(left), Truth(right)) => Some(Truth(left != right)),
                (Binary::Or | Binary::Add, Truth(false), other)
                | (Binary::Or | Binary::Add, other, Truth(false)) => Some(other),
                (Binary::And, Truth(false), _) | (Binary::And, _, Truth(false)) => Some(Truth(false)),
                (Binary::Or, Truth(true), _) | (Binary::Or, _, Truth(true)) if is_bool => Some(Truth(true)),
                (Binary::And, Truth(true), other) | (Binary::And, other, Truth(true)) if is_bool => {
                    Some(other)
                }
                _ => None,
            },
            RowOp::Select(mask, chosen, other) => match of(mask) {
                Truth(own) => Some(of(if own { chosen } else { other })),
                SameAs(_) => None,
            },
            _ => None,
        };
        known.push(found.unwrap_or(SameAs(value)));
    }
    known
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{BufferUse, RowInstruction, Scope, Store};

    /// Of `x = done.select(x, guess); done = done op is_good`.
    fn settling_with(op: Binary, keeps_x: bool) -> Option<Settling> {
        use RegisterType::{Bool, F32, U32};
        let load = |buffer| RowOp::Load { buffer, access: 0, index: None };
        let [x, flag, guess, is_good, zero, done, next_x, next_done, next_flag] =
            std::array::from_fn(|at| RowValue(at as u32));
        let lines = [
            (load(0), F32),
            (load(1), U32),
            (RowOp::Scalar(0), F32),
            (RowOp::Scalar(1), Bool),
            (RowOp::Constant(0), U32),
            (RowOp::Binary(Binary::Ne, flag, zero), Bool),
            (if keeps_x { RowOp::Select(done, x, guess) } else { RowOp::Select(done, guess, x) }, F32),
            (RowOp::Binary(op, done, is_good), Bool),
            (RowOp::Unary(Unary::Cast(U32), next_done), U32),
        ];
        let program = RowProgram {
            buffers: [Storage::Word(F32), Storage::Byte]
                .map(|storage| BufferUse { storage, written: true })
                .into(),
            body: lines.map(|(op, ty)| RowInstruction { op, ty, scope: Scope::Row, phase: 0 }).into(),
            stores: [(0, next_x), (1, next_flag)]
                .map(|(buffer, value)| Store { buffer, access: 0, value, scope: Scope::Row })
                .into(),
            ..RowProgram::default()
        };
        settling(&program, &[(x, 0), (flag, 1)])
    }

    #[test]
    fn a_flag_must_keep_itself_and_every_state() {
        assert_eq!(settling_with(Binary::Or, true), Some(Settling { store: 1, truth: true }));
        assert_eq!(settling_with(Binary::And, false), Some(Settling { store: 1, truth: false }));
        assert_eq!(settling_with(Binary::Or, false), None);
        assert_eq!(settling_with(Binary::And, true), None);
    }
}
