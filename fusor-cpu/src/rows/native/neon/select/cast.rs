//! Picks the instructions that convert between types. They saturate and turn NaN into 0, as Rust's `as` does.

use fusor_core::ir::RegisterType;

use super::super::opcodes::*;
use super::Selector;
use crate::rows::native::machine::MachineVar;

impl Selector {
    /// The casts that [`Selector::cast`] leaves to each architecture.
    pub fn convert(&mut self, from: RegisterType, to: RegisterType, a: MachineVar) -> MachineVar {
        let size = from.size().max(to.size());
        // Widening is exact, so it comes first.
        let a = match from.size() < size {
            false => a,
            true if from.is_float() => self.op(fcvtl(4), &[a]),
            true => self.op(if from.is_signed() { sxtl(4) } else { uxtl(4) }, &[a]),
        };
        let narrows = to.size() < size;
        match (from.is_float(), to.is_float()) {
            (true, true) if narrows => self.op(fcvtn(4), &[a]),
            (true, true) | (false, false) => a,
            (true, false) => {
                let (convert, narrow) =
                    if to.is_signed() { (fcvtzs(size), sqxtn(4)) } else { (fcvtzu(size), uqxtn(4)) };
                let converted = self.op(convert, &[a]);
                if narrows { self.op(narrow, &[converted]) } else { converted }
            }
            // By way of an `f64` it would be rounded twice.
            (false, true) if narrows => {
                let opcode = if from.is_signed() { scvtf_single() } else { ucvtf_single() };
                let lanes = [0, 1].map(|lane| self.special(Special::ToSingle { opcode, lane }, &[a]));
                self.op(zip1_32(), &lanes)
            }
            (false, true) => self.op(if from.is_signed() { scvtf(size) } else { ucvtf(size) }, &[a]),
        }
    }
}
