//! Picks the instructions that load and store. The last, partial vector goes through the mask `present`.

use fusor_core::ir::{RegisterType, Storage};
use iced_x86::Code;

use super::super::opcodes::*;
use super::{Selector, only};
use crate::rows::native::machine::{Arg, Bank, Inst, InstKind, MachineVar, Part};
use crate::rows::native::select::by_width;

impl Selector {
    /// The part of a vector that values of `ty` fill.
    fn part(&self, ty: RegisterType) -> Part {
        if self.wide && ty.size() == 4 { Part::Half } else { Part::Whole }
    }

    /// One word in every lane.
    pub fn load_copies(&mut self, memory: Arg, ty: RegisterType) -> MachineVar {
        let (result, opcode) = (self.machine.var(Bank::Vector), by_width(ty, BROADCAST_32, BROADCAST_64));
        self.machine.push(Inst::new(InstKind::Plain(opcode), Some(result), [memory]));
        result
    }

    pub fn load(&mut self, memory: Arg, ty: RegisterType, present: MachineVar) -> MachineVar {
        let result = self.machine.var(Bank::Vector);
        let load =
            |opcode, args: &[Arg]| Inst::new(InstKind::Plain(opcode), Some(result), args.iter().copied());
        let part = self.part(ty);
        let (opcode, masked) = match part {
            Part::Half => (LOAD_HALF, Code::VEX_Vmaskmovps_xmm_xmm_m128),
            _ => (LOAD, Code::VEX_Vmaskmovps_ymm_ymm_m256),
        };
        let doubles = Opcode::only(OperandForm::Same, Code::EVEX_Vmovupd_zmm_k1z_zmmm512);
        let partial = match self.avx512 {
            true => Inst { mask: Some(present), ..load(by_width(ty, opcode, doubles), &[memory]) },
            false => load(Opcode::only(opcode.form, masked), &[Arg::Var(present, part), memory]),
        };
        self.machine.push(Inst { partial: Some(partial.into()), ..load(opcode, &[memory]) });
        result
    }

    /// What loads adjacent bytes or shorts into 32-bit lanes.
    pub fn widening_load(&self, storage: Storage) -> InstKind {
        InstKind::Plain(match (storage, self.wide) {
            (Storage::Byte, false) => LOAD_BYTES,
            (Storage::Byte, true) => LOAD_BYTES_HALF,
            (_, false) => U16_TO_32,
            (_, true) => LOAD_SHORTS_HALF,
        })
    }

    pub fn prefetch(&mut self, memory: Arg) {
        self.machine.push(Inst::new(InstKind::Plain(only(Code::Prefetcht1_m8)), None, [memory]));
    }

    pub fn store_first(&mut self, memory: Arg, ty: RegisterType, value: MachineVar) {
        let kind = InstKind::Plain(by_width(ty, STORE_FIRST_32, STORE_FIRST_64));
        self.machine.push(Inst::new(kind, None, [memory, Arg::Var(value, Part::Low)]));
    }

    pub fn store(
        &mut self,
        memory: Arg,
        ty: RegisterType,
        value: MachineVar,
        present: MachineVar,
        is_streamed: bool,
    ) {
        let store = |opcode, args: &[Arg]| Inst::new(InstKind::Plain(opcode), None, args.iter().copied());
        let part = self.part(ty);
        let (opcode, masked) = match part {
            Part::Half => (STORE_HALF, Code::VEX_Vmaskmovps_m128_xmm_xmm),
            _ => (STORE, Code::VEX_Vmaskmovps_m256_ymm_ymm),
        };
        let (doubles, value) =
            (Opcode::only(opcode.form, Code::EVEX_Vmovupd_zmmm512_k1z_zmm), Arg::Var(value, part));
        let partial = match self.avx512 {
            true => Inst { mask: Some(present), ..store(by_width(ty, opcode, doubles), &[memory, value]) },
            false => store(Opcode::only(opcode.form, masked), &[memory, Arg::Var(present, part), value]),
        };
        // Large outputs all start at one place in their pages, and a Zen 3 then takes up to ten times as long
        // over two streams of half lines as over ordinary stores. One stream among those does not stall.
        let kind = if is_streamed && part == Part::Whole && (self.avx512 || !self.has_streamed) {
            self.has_streamed = true;
            InstKind::Special(Special::Stream)
        } else {
            InstKind::Plain(opcode)
        };
        self.machine.push(Inst { partial: Some(partial.into()), ..Inst::new(kind, None, [memory, value]) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Isa;

    #[test]
    fn only_whole_lines_are_streamed_side_by_side() {
        for (isa, expected) in [(Isa::Avx2, 1), (Isa::Avx512, 3)] {
            let mut selector = Selector::new(isa, false);
            let value = selector.constant(RegisterType::F32, 0);
            for (stream, is_streamed) in [false, true, true, true].into_iter().enumerate() {
                selector.store(Arg::Stream(stream, 0), RegisterType::F32, value, value, is_streamed);
            }
            let insts = selector.machine.sections.iter().flatten();
            let streamed = insts.filter(|inst| matches!(inst.kind, InstKind::Special(Special::Stream)));
            assert_eq!(streamed.count(), expected, "{isa}");
        }
    }
}
