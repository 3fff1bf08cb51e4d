//! Rewrites a finished kernel for a device without 64-bit integers: each becomes a [`WordPair`].
//!
//! Memory and the parameter block keep their layout, with the low word first.

use std::collections::HashMap;

use fusor_core::ir::{Binary, RegisterType, Storage, Unary};
use smallvec::smallvec;

use super::ir::{
    Address, AddressSpace, Declaration, KernelModule, KernelTerm, NativeOp, Statement, TermPlace,
};
use super::pair::WordPair;
use super::{Lanes, SourceBuilder, Val, Var};
use crate::Capabilities;

const WORD: Storage = Storage::Word(RegisterType::U32);

fn is_wide(ty: RegisterType) -> bool {
    matches!(ty, RegisterType::I64 | RegisterType::U64)
}

/// The types of the registers that hold a `ty`.
fn registers(ty: RegisterType) -> impl Iterator<Item = RegisterType> {
    if is_wide(ty) { std::iter::repeat_n(RegisterType::U32, 2) } else { std::iter::repeat_n(ty, 1) }
}

/// The same kernel with no `I64` or `U64`.
pub(super) fn split(module: &KernelModule, capabilities: &Capabilities) -> KernelModule {
    let k = SourceBuilder::new(capabilities, module.threads);
    let mut splitter = Splitter { k: &k, values: HashMap::new(), blocks: Vec::new() };
    module.body.iter().for_each(|statement| splitter.statement(statement));
    KernelModule {
        resident_groups: module.resident_groups,
        arrays: module.arrays.iter().map(|&array| declare(array)).collect(),
        parameters: module.parameters.iter().flat_map(|&ty| registers(ty)).collect(),
        ..k.module.take()
    }
}

fn declare(array: Declaration) -> Declaration {
    if !is_wide(array.storage.ty()) {
        return array;
    }
    Declaration {
        space: match array.space {
            AddressSpace::Shared { len } => AddressSpace::Shared { len: 2 * len },
            buffer => buffer,
        },
        storage: WORD,
        widest_access: 2 * array.widest_access,
        narrowest_store: array.narrowest_store.saturating_mul(2),
        ..array
    }
}

/// A loop's 64-bit counter, which the end of its body advances.
struct Counter<'k> {
    words: [Var<'k>; 2],
    next: WordPair<'k>,
}

struct Splitter<'k> {
    k: &'k SourceBuilder,
    /// What each local of the old kernel has become.
    values: HashMap<KernelTerm, Lanes<'k>>,
    /// The blocks that are open.
    blocks: Vec<Option<Counter<'k>>>,
}

impl<'k> Splitter<'k> {
    fn words(&self, term: KernelTerm) -> Lanes<'k> {
        let word = |place| self.k.value(RegisterType::U32, place);
        match term.place {
            TermPlace::Local(_) => self.values[&term].clone(),
            TermPlace::Constant(bits) if is_wide(term.ty) => {
                smallvec![self.k.u32(bits), self.k.u32(bits >> 32)]
            }
            TermPlace::Parameter(first) if is_wide(term.ty) => {
                smallvec![word(TermPlace::Parameter(first)), word(TermPlace::Parameter(first + 1))]
            }
            place => smallvec![self.k.value(term.ty, place)],
        }
    }

    /// A narrow value, or the low word of a wide one.
    fn low(&self, term: KernelTerm) -> Val<'k> {
        self.words(term)[0]
    }

    fn pair(&self, term: KernelTerm) -> WordPair<'k> {
        let words = self.words(term);
        WordPair { low: words[0], high: words[1] }
    }

    /// New locals for one that a statement defines.
    fn define(&mut self, term: KernelTerm) -> Vec<KernelTerm> {
        let locals: Lanes = registers(term.ty).map(|ty| self.k.local(ty)).collect();
        let terms = locals.iter().map(|local| local.term).collect();
        self.values.insert(term, locals);
        terms
    }

    /// No device without 64-bit integers has a buffer that a word cannot index.
    fn address(&self, address: Address) -> Address {
        let index = self.low(address.index);
        match is_wide(address.cell.ty()) {
            true => Address { cell: WORD, index: (index << 1).term, offset: 2 * address.offset, ..address },
            false => Address { index: index.term, ..address },
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let k = self.k;
        match *statement {
            Statement::Let { result, op, ref operands } => {
                let words = self.operation(op, result.ty, operands);
                self.values.insert(result, words);
            }
            Statement::Var { variable, value } => {
                let words = self.words(value).into_iter().map(|word| k.var(word).0).collect();
                self.values.insert(variable, words);
            }
            Statement::Assign { variable, value } => {
                let words = self.words(variable).into_iter().zip(self.words(value));
                words.for_each(|(variable, value)| Var(variable).set(value));
            }
            Statement::Load { ref results, address } => {
                let address = self.address(address);
                let results = results.iter().flat_map(|&result| self.define(result)).collect();
                k.emit(Statement::Load { results, address });
            }
            Statement::Prefetch(address) => k.emit(Statement::Prefetch(self.address(address))),
            Statement::Store { ref values, address } => {
                let values = values.iter().flat_map(|&value| self.words(value)).map(|word| word.term);
                k.emit(Statement::Store { values: values.collect(), address: self.address(address) });
            }
            Statement::Atomic { result, op, address, value } => {
                let (address, value) = (self.address(address), self.low(value).term);
                k.emit(Statement::Atomic { result: self.define(result)[0], op, address, value });
            }
            Statement::If(condition) => self.open(Statement::If(self.low(condition).term)),
            Statement::Loop => self.open(Statement::Loop),
            Statement::For { counter, start, end, step } if is_wide(counter.ty) => {
                let start = self.pair(start);
                let words = [start.low, start.high].map(|word| k.var(word));
                k.emit(Statement::Loop);
                let [low, high] = words.map(Var::get);
                let current = WordPair { low, high };
                k.break_if(!current.lt(self.pair(end), counter.ty.is_signed()));
                self.values.insert(counter, smallvec![low, high]);
                self.blocks.push(Some(Counter { words, next: current + self.pair(step) }));
            }
            Statement::For { counter, start, end, step } => {
                let [start, end, step] = [start, end, step].map(|term| self.low(term).term);
                let counter = self.define(counter)[0];
                self.open(Statement::For { counter, start, end, step });
            }
            Statement::End => {
                if let Some(Counter { words: [low, high], next }) = self.blocks.pop().flatten() {
                    low.set(next.low);
                    high.set(next.high);
                }
                k.emit(Statement::End);
            }
            Statement::Matrix { .. } => unreachable!("a device with tensor cores has 64-bit integers"),
            Statement::Else
            | Statement::KeepRolled
            | Statement::Break
            | Statement::Return
            | Statement::Barrier { .. } => k.emit(statement.clone()),
        }
    }

    fn open(&mut self, opening: Statement) {
        self.k.emit(opening);
        self.blocks.push(None);
    }

    /// The registers of `op`'s result, which is a `ty`.
    fn operation(&self, op: NativeOp, ty: RegisterType, operands: &[KernelTerm]) -> Lanes<'k> {
        let (k, first) = (self.k, operands[0]);
        if !is_wide(ty) {
            return smallvec![match is_wide(first.ty) {
                // WGSL works constants out early, and refuses a division by zero that would never run.
                true => k.native(NativeOp::Copy, ty, &[self.narrow_result(op, ty, operands)]),
                false => k.native(op, ty, &operands.iter().map(|&term| self.low(term)).collect::<Lanes>()),
            }];
        }
        let pair = |position: usize| self.pair(operands[position]);
        let signed = ty.is_signed();
        let result = match op {
            NativeOp::Copy => {
                return self
                    .words(first)
                    .into_iter()
                    .map(|word| k.native(op, RegisterType::U32, &[word]))
                    .collect();
            }
            NativeOp::Select => WordPair::select(self.low(first), pair(1), pair(2)),
            NativeOp::Unary(Unary::Cast(_)) if first.ty == RegisterType::F32 => {
                WordPair::truncate(self.low(first))
            }
            NativeOp::Unary(Unary::Cast(_)) => WordPair::extend(self.low(first)),
            NativeOp::Unary(Unary::Bitcast(_)) => pair(0),
            NativeOp::Unary(Unary::Abs) => pair(0).sign_and_magnitude(signed).1,
            NativeOp::Unary(Unary::Not) => WordPair { low: !pair(0).low, high: !pair(0).high },
            NativeOp::Binary(Binary::Shl) => pair(0).shift_left(self.low(operands[1])),
            NativeOp::Binary(Binary::Shr) => pair(0).shift_right(self.low(operands[1]), signed),
            NativeOp::Binary(op) => arithmetic(op, pair(0), pair(1), signed),
            _ => unreachable!("{op:?} gives no 64-bit integer"),
        };
        smallvec![result.low, result.high]
    }

    /// A comparison or a cast of wide operands.
    fn narrow_result(&self, op: NativeOp, ty: RegisterType, operands: &[KernelTerm]) -> Val<'k> {
        let (a, signed) = (self.pair(operands[0]), operands[0].ty.is_signed());
        let b = || self.pair(operands[1]);
        match op {
            NativeOp::Unary(Unary::Cast(RegisterType::F32)) => a.to_float(signed),
            NativeOp::Unary(Unary::Cast(RegisterType::I32 | RegisterType::U32)) => a.low.bitcast(ty),
            NativeOp::Binary(Binary::Eq) => a.eq(b()),
            NativeOp::Binary(Binary::Ne) => !a.eq(b()),
            NativeOp::Binary(Binary::Lt) => a.lt(b(), signed),
            NativeOp::Binary(Binary::Le) => !b().lt(a, signed),
            _ => unreachable!("{op:?} takes no 64-bit integer on a device without F64"),
        }
    }
}

fn arithmetic<'k>(op: Binary, a: WordPair<'k>, b: WordPair<'k>, signed: bool) -> WordPair<'k> {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a.divide(b, signed),
        Binary::Rem => a - a.divide(b, signed) * b,
        Binary::Min => WordPair::select(a.lt(b, signed), a, b),
        Binary::Max => WordPair::select(a.lt(b, signed), b, a),
        Binary::And | Binary::Or | Binary::Xor => a.zip(b, |a, b| a.bare(op, b)),
        _ => unreachable!("{op:?} gives no 64-bit integer"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dialect;

    #[test]
    fn embedded_opencl_is_given_no_long() {
        let print = |int64| {
            let k =
                SourceBuilder::new(&Capabilities { int64, ..Capabilities::baseline(Dialect::OpenCl) }, 64);
            let (numbers, shared) =
                (k.output(Storage::Word(RegisterType::I64)), k.shared(RegisterType::I64, 64));
            let (end, divisor) = (k.parameter(RegisterType::U64), k.parameter(RegisterType::I64));
            k.for_range(k.global_thread(RegisterType::U64), end, 64, |i| {
                shared.store(
                    k.thread(),
                    k.unary(Unary::Abs, numbers.load(i)).cast(RegisterType::F32).cast(RegisterType::I64),
                );
                numbers.store(i, k.binary(Binary::Div, shared.load(k.thread()), divisor));
            });
            k.finish()
        };
        let (native, paired) = (print(true), print(false));
        assert!(native.text.contains("long") && !paired.text.contains("long"), "{}", paired.text);
        assert_eq!(native.parameter_bytes, paired.parameter_bytes);
    }
}
