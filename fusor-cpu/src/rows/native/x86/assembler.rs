//! Encodes instructions one after another, and resolves jumps.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use crate::host::Isa;

#[derive(Clone, Copy, Debug)]
pub enum AsmOperand {
    Register(Register),
    /// `base + index * scale + displacement`. From `RIP`, the displacement is a place in the image.
    Memory {
        base: Register,
        index: Register,
        scale: usize,
        displacement: usize,
    },
    Byte(u8),
    /// A small immediate of a 64-bit instruction.
    Number(usize),
}

impl AsmOperand {
    pub fn at(base: Register, displacement: usize) -> Self {
        Self::Memory { base, index: Register::None, scale: 1, displacement }
    }
}

impl From<Register> for AsmOperand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

pub struct Assembler {
    pub avx512: bool,
    encoder: Encoder,
    len: usize,
    labels: Vec<usize>,
    jumps: Vec<(usize, Code, Label)>,
    failed: bool,
}

impl Assembler {
    /// Continues after `data`.
    pub fn new(data: Vec<u8>, isa: Isa) -> Self {
        let (mut encoder, len) = (Encoder::new(64), data.len());
        encoder.set_buffer(data);
        Self {
            avx512: isa == Isa::Avx512,
            encoder,
            len,
            labels: Vec::new(),
            jumps: Vec::new(),
            failed: false,
        }
    }

    pub fn emit(&mut self, code: Code, operands: &[AsmOperand]) {
        self.emit_masked(code, operands, Register::None, false);
    }

    pub fn emit_masked(&mut self, code: Code, operands: &[AsmOperand], mask: Register, zeroing: bool) {
        let mut instruction = Instruction::new();
        instruction.set_code(code);
        instruction.set_op_mask(mask);
        instruction.set_zeroing_masking(zeroing);
        for (number, &operand) in (0..).zip(operands) {
            let kind = match operand {
                AsmOperand::Register(register) => {
                    instruction.set_op_register(number, register);
                    OpKind::Register
                }
                AsmOperand::Memory { base, index, scale, displacement } => {
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale as u32);
                    instruction.set_memory_displacement64(displacement as u64);
                    // Asking for one byte gets the shortest form that fits.
                    instruction.set_memory_displ_size(if base == Register::RIP {
                        8
                    } else {
                        (displacement > 0).into()
                    });
                    OpKind::Memory
                }
                AsmOperand::Byte(byte) => {
                    instruction.set_immediate8(byte);
                    OpKind::Immediate8
                }
                AsmOperand::Number(number) => {
                    instruction.set_immediate32to64(number as i64);
                    OpKind::Immediate32to64
                }
            };
            instruction.set_op_kind(number, kind);
        }
        self.encode(&instruction);
    }

    fn encode(&mut self, instruction: &Instruction) {
        let encoded = self.encoder.encode(instruction, self.len as u64);
        debug_assert!(encoded.is_ok(), "{:?}: {encoded:?}", instruction.code());
        self.failed |= encoded.is_err();
        self.len += encoded.unwrap_or(0);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.len;
    }

    /// A label for the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    /// `code` is a jump with a 32-bit distance.
    pub fn jump(&mut self, code: Code, label: Label) {
        self.jumps.push((self.len, code, label));
        self.encode(&branch(code, 0));
    }

    pub fn skip_if_zero(&mut self, label: Label) {
        self.jump(Code::Je_rel32_64, label);
    }

    /// The image, unless an instruction could not be encoded.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        let mut bytes = self.encoder.take_buffer();
        for (at, code, label) in self.jumps {
            let len = self.encoder.encode(&branch(code, self.labels[label.0]), at as u64).ok()?;
            bytes[at..at + len].copy_from_slice(&self.encoder.take_buffer());
        }
        (!self.failed).then_some(bytes)
    }
}

fn branch(code: Code, target: usize) -> Instruction {
    let mut instruction = Instruction::new();
    instruction.set_code(code);
    instruction.set_op0_kind(OpKind::NearBranch64);
    instruction.set_near_branch64(target as u64);
    instruction
}
