//! Picks the instructions that load and store. They find the lanes of a partial vector by its count, so
//! none takes the mask of those that are present.

use fusor_core::ir::{RegisterType, Storage};

use super::super::opcodes::Special;
use super::Selector;
use crate::rows::native::machine::{Arg, Bank, Inst, InstKind, MachineVar, whole};

impl Selector {
    /// One word in every lane.
    pub fn load_copies(&mut self, memory: Arg, ty: RegisterType) -> MachineVar {
        let (result, kind) = (self.machine.var(Bank::Vector), Special::LoadCopies { size: ty.size() });
        self.machine.push(Inst::new(InstKind::Special(kind), Some(result), [memory]));
        result
    }

    pub fn load(&mut self, memory: Arg, ty: RegisterType, _present: MachineVar) -> MachineVar {
        let (result, size) = (self.machine.var(Bank::Vector), ty.size());
        let load = |is_partial| {
            Inst::new(InstKind::Special(Special::Load { size, is_partial }), Some(result), [memory])
        };
        self.machine.push(Inst { partial: Some(load(true).into()), ..load(false) });
        result
    }

    /// What loads adjacent bytes or shorts into 32-bit lanes.
    pub fn widening_load(&self, storage: Storage) -> InstKind {
        InstKind::Special(Special::Load { size: storage.size(), is_partial: false })
    }

    pub fn prefetch(&mut self, memory: Arg) {
        self.machine.push(Inst::new(InstKind::Special(Special::Prefetch), None, [memory]));
    }

    pub fn store_first(&mut self, memory: Arg, ty: RegisterType, value: MachineVar) {
        let kind = InstKind::Special(Special::Store { size: ty.size(), lanes: 1 });
        self.machine.push(Inst::new(kind, None, [memory, whole(value)]));
    }

    /// No store of a single vector goes past the caches, so a streamed one is like any other.
    pub fn store(
        &mut self,
        memory: Arg,
        ty: RegisterType,
        value: MachineVar,
        _present: MachineVar,
        _is_streamed: bool,
    ) {
        let (size, lanes) = (ty.size(), self.lanes());
        let store = |special| Inst::new(InstKind::Special(special), None, [memory, whole(value)]);
        let partial = Some(store(Special::StorePartial { size }).into());
        self.machine.push(Inst { partial, ..store(Special::Store { size, lanes }) });
    }
}
