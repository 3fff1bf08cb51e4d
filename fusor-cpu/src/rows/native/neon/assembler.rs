//! Puts instructions one after another, and resolves jumps. A number that no instruction can hold fails
//! the whole image.

use super::SCRATCH;
use super::opcodes::{self, Condition, Opcode};
use crate::host::Isa;

/// A general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub usize);

/// As the result of a subtraction or an operand of one with no number: elsewhere it may be the stack pointer.
pub const ZERO: Register = Register(31);

/// A base, and the bytes after it.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub Register, pub usize);

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jump {
    Always,
    If(Condition),
    IfZero(Register),
}

/// The jump over a slow path.
pub const SKIP: Jump = Jump::IfZero(SCRATCH[0]);

pub struct Assembler {
    data: Vec<u8>,
    words: Vec<u32>,
    labels: Vec<usize>,
    jumps: Vec<(usize, Jump, Label)>,
    failed: bool,
}

impl Assembler {
    /// Continues after `data`, which is whole vectors.
    pub fn new(data: Vec<u8>, _: Isa) -> Self {
        Self { data, words: Vec::new(), labels: Vec::new(), jumps: Vec::new(), failed: false }
    }

    /// An instruction on the registers of these numbers, whichever kind it takes.
    pub fn emit(&mut self, opcode: Opcode, registers: &[usize]) {
        self.words.push(opcode.with(registers));
    }

    /// An instruction on general registers.
    pub fn scalar<const N: usize>(&mut self, opcode: Opcode, registers: [Register; N]) {
        self.emit(opcode, &registers.map(|register| register.0));
    }

    /// `number`, for a field of 12 bits.
    fn small(&mut self, number: usize) -> usize {
        self.failed |= number >= 1 << 12;
        number % (1 << 12)
    }

    /// The words from one place to another, for a signed field of `bits`.
    fn distance(&mut self, from: usize, to: usize, bits: u32) -> usize {
        self.failed |= from.abs_diff(to) >= 1 << (bits - 1);
        to.wrapping_sub(from) % (1 << bits)
    }

    /// Loads or stores `size` bytes, at a multiple of that after the base.
    pub fn access(&mut self, opcode: fn(usize) -> Opcode, size: usize, register: usize, address: Address) {
        let Address(base, bytes) = address;
        assert!(bytes.is_multiple_of(size));
        let offset = self.small(bytes / size);
        self.emit(opcode(offset), &[register, base.0]);
    }

    pub fn load(&mut self, register: Register, address: Address) {
        self.access(opcodes::ldr_x, 8, register.0, address);
    }

    pub fn store(&mut self, register: Register, address: Address) {
        self.access(opcodes::str_x, 8, register.0, address);
    }

    /// Loads the vector at this many bytes into the data.
    pub fn load_constant(&mut self, vector: usize, place: usize) {
        let words = self.distance(self.data.len() / 4 + self.words.len(), place / 4, 19);
        self.emit(opcodes::ldr_q_literal(words), &[vector]);
    }

    pub fn set(&mut self, register: Register, number: usize) {
        let number = self.small(number);
        self.scalar(opcodes::movz(number), [register]);
    }

    pub fn add(&mut self, result: Register, operand: Register, number: usize) {
        if result != operand || number > 0 {
            let number = self.small(number);
            self.scalar(opcodes::add_number(number), [result, operand]);
        }
    }

    /// It sets the flags, so with [`ZERO`] as its result it compares.
    pub fn subtract(&mut self, result: Register, operand: Register, number: usize) {
        let number = self.small(number);
        self.scalar(opcodes::subs_number(number), [result, operand]);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.words.len();
    }

    /// A label for the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    pub fn jump(&mut self, jump: Jump, label: Label) {
        self.jumps.push((self.words.len(), jump, label));
        self.words.push(0);
    }

    pub fn skip_if_zero(&mut self, label: Label) {
        self.jump(SKIP, label);
    }

    /// The instructions so far, with zeros for the jumps.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Each jump in order, between its own place and that of its label.
    pub fn jumps(&self) -> impl Iterator<Item = (usize, Jump, usize)> {
        self.jumps.iter().map(|&(at, jump, label)| (at, jump, self.labels[label.0]))
    }

    /// The image, unless an instruction could not be encoded.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        for (at, jump, to) in Vec::from_iter(self.jumps()) {
            let words = self.distance(at, to, if jump == Jump::Always { 26 } else { 19 });
            self.words[at] = match jump {
                Jump::Always => opcodes::b(words).with(&[]),
                Jump::If(condition) => opcodes::b_if(words, condition as usize).with(&[]),
                Jump::IfZero(register) => opcodes::cbz(words).with(&[register.0]),
            };
        }
        self.data.extend(self.words.iter().flat_map(|word| word.to_le_bytes()));
        (!self.failed).then_some(self.data)
    }
}
