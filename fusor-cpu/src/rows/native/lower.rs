//! Turns a kernel's lines, loads, stores and reductions into instructions on virtual registers.
//!
//! Each goes in the outermost section of the loops that it can. In `x - row_max`, with lanes along the
//! rows, `row_max` is loaded before the inner loop and `x` inside it.

use fusor_core::ir::math::{Arithmetic, expand, expand2};
use fusor_core::ir::{Binary, RegisterType, Storage, Unary};

use super::interleave::interleave;
use super::machine::{Arg, Bank, Inst, InstKind, MachineIr, MachineVar, Section, whole};
use super::select::by_width;
use super::target::Selector;
use crate::host::Isa;
use crate::rows::kernel::{
    Accumulation, Code, Combine, LANES, Level, LineId, Order, Stream, StreamRole, TileKernel,
};

/// Longer code would take many milliseconds to assemble. The planner's kernels seldom reach it.
const MAX_INSTRUCTIONS: usize = 8000;

pub struct LoweredKernel {
    pub machine: MachineIr,
    /// The lanes of a vector.
    pub lanes: usize,
}

pub fn lower(kernel: &TileKernel, isa: Isa) -> Option<LoweredKernel> {
    let wide = kernel.lines.iter().any(|line| line.ty.size() == 8);
    let mut selector = Selector::new(isa, wide);
    let rest = selector.load_copies(Arg::Rest, RegisterType::U32);
    let lane_numbers = selector.machine.constant(4, |lane| lane as u64);
    let present = selector.compare(Binary::Lt, RegisterType::I32, lane_numbers, rest);
    let narrow =
        if selector.masks_are_wider_than(RegisterType::I32) { selector.narrowed(present) } else { present };
    let mut lowering = KernelLowering { kernel, selector, lane_numbers, present: [narrow, present] };

    let mut vars = Vec::with_capacity(kernel.lines.len());
    for id in 0..kernel.lines.len() {
        vars.push(lowering.line(id, &vars));
        if lowering.selector.machine.sections.iter().map(Vec::len).sum::<usize>() > MAX_INSTRUCTIONS {
            return None;
        }
    }
    lowering.enter(Section::Inner);
    for stream in kernel.prefetches() {
        lowering.selector.prefetch(Arg::Stream(stream, 0));
    }
    let independent = lowering.selector.machine.sections[Section::Inner as usize].len();
    for accumulation in &kernel.accumulations {
        match accumulation.combine {
            Combine::By(op) => lowering.accumulate(accumulation, op, vars[accumulation.value]),
            Combine::Least => lowering.find_least(accumulation, vars[accumulation.value]),
        }
    }
    lowering.enter(Section::Inner);
    for &(stream, value) in &kernel.stores {
        lowering.store(stream, vars[value]);
    }
    let (lanes, mut machine) = (lowering.selector.lanes(), lowering.selector.machine);
    if kernel.order == Order::Along {
        interleave(&mut machine, independent, lanes, isa);
    }
    Some(LoweredKernel { machine, lanes })
}

struct KernelLowering<'a> {
    kernel: &'a TileKernel,
    selector: Selector,
    lane_numbers: MachineVar,
    /// The mask of the lanes that the last, partial vector has: for 32-bit values, and for 64-bit.
    present: [MachineVar; 2],
}

impl KernelLowering<'_> {
    fn enter(&mut self, section: Section) {
        self.selector.machine.section = section;
    }

    fn line(&mut self, id: usize, vars: &[MachineVar]) -> MachineVar {
        let line = self.kernel.lines[id];
        self.enter(match self.kernel.order.level(line.varies) {
            Level::Call => Section::Call,
            Level::Outer => Section::Outer,
            Level::Inner => Section::Inner,
        });
        let (selector, ty) = (&mut self.selector, |id: usize| self.kernel.lines[id].ty);
        match line.code {
            Code::Constant(bits) => selector.constant(line.ty, bits),
            Code::Load(stream) => self.load(Arg::Stream(stream, 0), line.ty, line.varies.lanes),
            Code::Gather(stream, storage, index) => self.gather(stream, storage, index, vars[index]),
            Code::Unary(op, a) => selector.unary(op, ty(a), vars[a]),
            Code::Binary(op, a, b) => selector.binary(op, ty(a), vars[a], vars[b]),
            Code::MathFn(function, a) => {
                selector.function(expand(function, line.ty, Arithmetic::Ieee), &[vars[a]])
            }
            Code::MathFn2(function, a, b) => {
                selector.function(expand2(function, line.ty, Arithmetic::Ieee), &[vars[a], vars[b]])
            }
            Code::MulAdd(a, b, c) => selector.mul_add(line.ty, [vars[a], vars[b], vars[c]]),
            Code::Select(mask, a, b) => selector.select(line.ty, vars[mask], vars[a], vars[b]),
        }
    }

    fn present(&self, ty: RegisterType) -> MachineVar {
        by_width(ty, self.present[0], self.present[1])
    }

    /// Adjacent words if it `has_lanes`, else copies of one.
    fn load(&mut self, memory: Arg, ty: RegisterType, has_lanes: bool) -> MachineVar {
        match has_lanes {
            true => self.selector.load(memory, ty, self.present(ty)),
            false => self.selector.load_copies(memory, ty),
        }
    }

    /// `indices` is the value of the line `index`.
    fn gather(&mut self, stream: usize, storage: Storage, index: LineId, indices: MachineVar) -> MachineVar {
        let (table, memory) = (self.kernel.streams[stream], Arg::Indexed(stream, 0, indices));
        let has_one_index = !self.kernel.lines[index].varies.lanes;
        // One index picks one element or a run of adjacent ones, which takes no gathering.
        let is_run = has_one_index && table.lane_bytes(self.kernel.order).is_some();
        let kind = match storage {
            Storage::Word(ty) if is_run => return self.load(memory, ty, table.varies.lanes),
            _ if !is_run || !table.varies.lanes => InstKind::Gather { is_partial: false },
            _ => self.selector.widening_load(storage),
        };
        let result = self.selector.machine.var(Bank::Vector);
        let inst = |kind| Inst::new(kind, Some(result), [memory]);
        let has_lanes = table.varies.lanes || !has_one_index;
        let partial = has_lanes.then(|| inst(InstKind::Gather { is_partial: true }).into());
        self.selector.machine.push(Inst { partial, ..inst(kind) });
        result
    }

    fn store(&mut self, stream: usize, value: MachineVar) {
        let (Stream { ty, varies, role, .. }, memory) = (self.kernel.streams[stream], Arg::Stream(stream, 0));
        match varies.lanes {
            true => self.selector.store(memory, ty, value, self.present(ty), role == StreamRole::Streamed),
            false => self.selector.store_first(memory, ty, value),
        }
    }

    /// A variable that is `initial` at the start of each inner loop.
    fn variable(&mut self, initial: MachineVar) -> MachineVar {
        self.enter(Section::Outer);
        let variable = self.selector.machine.var(Bank::Vector);
        self.assign(variable, initial);
        variable
    }

    fn assign(&mut self, variable: MachineVar, value: MachineVar) {
        self.selector.machine.push(Inst::new(InstKind::Move, Some(variable), [whole(value)]));
    }

    /// As `assign`, for the value of the last instruction, which nothing else reads.
    fn assign_last(&mut self, variable: MachineVar, value: MachineVar) {
        let machine = &mut self.selector.machine;
        let last = machine.sections[machine.section as usize].last_mut();
        last.filter(|last| last.result == Some(value)).expect("it was computed last").result = Some(variable);
    }

    /// `value`, with `identity` in the lanes that a row's last vector lacks.
    fn padded(&mut self, ty: RegisterType, value: MachineVar, identity: MachineVar) -> MachineVar {
        self.enter(Section::Inner);
        if self.kernel.order == Order::Across {
            return value;
        }
        let result = self.selector.machine.var(Bank::Vector);
        let partial = Some(self.selector.blend(result, ty, self.present(ty), value, identity).into());
        self.selector
            .machine
            .push(Inst { partial, ..Inst::new(InstKind::Move, Some(result), [whole(value)]) });
        result
    }

    /// Where a vector has fewer than [`LANES`], the accumulators of floats are a ring of several,
    /// which turns once for each vector. The order of the others does not matter.
    fn accumulate(&mut self, accumulation: &Accumulation, op: Binary, value: MachineVar) {
        let ty = self.kernel.lines[accumulation.value].ty;
        let identity = self.selector.constant(ty, accumulation.combine.identity(ty));
        let is_ring = self.kernel.order == Order::Along && ty.is_float();
        let count = if is_ring { LANES / self.selector.lanes() } else { 1 };
        let mut ring: Vec<MachineVar> = (0..count).map(|_| self.variable(identity)).collect();
        // A NaN is kept on the side, so that each turn waits for one instruction of the turn before.
        let nan = (ty.is_float() && matches!(op, Binary::Min | Binary::Max)).then(|| self.variable(identity));

        let value = self.padded(ty, value, identity);
        let next = match nan {
            Some(nan) => {
                let is_nan = self.selector.unary(Unary::IsNan, ty, value);
                let seen = self.selector.select(ty, is_nan, value, nan);
                self.assign_last(nan, seen);
                self.selector.extreme(op, ty, ring[0], value)
            }
            None => self.selector.binary(op, ty, ring[0], value),
        };
        if count == 1 {
            self.assign_last(ring[0], next);
        } else {
            self.turn(&ring, next);
            self.enter(Section::Rotate);
            let first = self.selector.machine.var(Bank::Vector);
            self.assign(first, ring[0]);
            self.turn(&ring, first);
            self.selector.machine.rings.push(ring.clone());
        }
        if accumulation.combine.has_runs(ty) {
            for run in &mut ring {
                let total = self.variable(identity);
                self.enter(Section::Flush);
                let sum = self.selector.binary(op, ty, total, *run);
                self.assign_last(total, sum);
                self.assign(*run, identity);
                self.enter(Section::Finish);
                *run = self.selector.binary(op, ty, total, *run);
            }
        }
        self.enter(Section::Finish);
        if let Some(nan) = nan {
            ring[0] = self.selector.binary(op, ty, ring[0], nan);
        }
        while ring.len() > 1 {
            let upper = ring.split_off(ring.len() / 2);
            for (lower, upper) in ring.iter_mut().zip(upper) {
                *lower = self.selector.binary(op, ty, *lower, upper);
            }
        }
        let result = self.combine_lanes(op, ty, ring[0]);
        self.store(accumulation.stream, result);
    }

    fn turn(&mut self, ring: &[MachineVar], last: MachineVar) {
        for (&variable, &next) in ring.iter().zip(ring[1..].iter().chain([&last])) {
            self.assign(variable, next);
        }
    }

    /// For rows along the lanes, their combination: in the first lane, and for integers in all.
    fn combine_lanes(&mut self, op: Binary, ty: RegisterType, mut value: MachineVar) -> MachineVar {
        let mut half = if self.kernel.order == Order::Along { self.selector.lanes() / 2 } else { 0 };
        while half > 0 {
            let other = self.selector.swapped(value, half * ty.size());
            (value, half) = (self.selector.binary(op, ty, value, other), half / 2);
        }
        value
    }

    fn find_least(&mut self, accumulation: &Accumulation, value: MachineVar) {
        let (ty, along) = (self.kernel.lines[accumulation.value].ty, self.kernel.order == Order::Along);
        let greatest = self.selector.constant(ty, Combine::Least.identity(ty));
        let zero = self.selector.constant(RegisterType::U32, 0);
        let (first, pitch) = if along { (self.lane_numbers, self.selector.lanes()) } else { (zero, 1) };
        let (least, mut position, here) =
            (self.variable(greatest), self.variable(zero), self.variable(first));

        let value = self.padded(ty, value, greatest);
        let better = self.selector.compare(Binary::Lt, ty, value, least);
        let next = self.selector.select(RegisterType::U32, better, here, position);
        self.assign_last(position, next);
        let next = self.selector.binary(Binary::Min, ty, least, value);
        self.assign_last(least, next);
        let pitch = self.selector.constant(RegisterType::U32, pitch as u64);
        let next = self.selector.binary(Binary::Add, RegisterType::U32, here, pitch);
        self.assign_last(here, next);

        self.enter(Section::Finish);
        let overall = self.combine_lanes(Binary::Min, ty, least);
        if along {
            let has_it = self.selector.compare(Binary::Eq, ty, least, overall);
            let nowhere = self.selector.constant(RegisterType::U32, u32::MAX.into());
            let candidates = self.selector.select(RegisterType::U32, has_it, position, nowhere);
            position = self.combine_lanes(Binary::Min, RegisterType::U32, candidates);
        }
        self.store(accumulation.stream, overall);
        self.store(accumulation.stream + 1, position);
    }
}
