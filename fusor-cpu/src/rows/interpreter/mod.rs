//! The block interpreter, which runs a kernel without generating code.
//!
//! For `a * b + c` it multiplies 256 lanes, then adds 256, then moves to the next block. So it decodes a
//! line once for each block, and the block stays in the first cache. Loads are read in place, and a value
//! that is the same in all lanes is one vector.

mod accumulate;
mod loops;

use std::slice;

use fusor_core::ir::math::Native;
use fusor_core::ir::{RegisterType, Storage};

use accumulate::BlockAccumulator;
use loops::MathCall;
pub(super) use loops::{Loop, LoopOperand, binary_loop};

use super::kernel::{Code, Cursor, Extent, LANES, Level, Line, LineId, Order, RUN, StreamRole, TileKernel};
use super::pass::SpaceAllocator;
use crate::host::Isa;

/// The lanes of a block. A block along a row is one run of each accumulator.
const BLOCK: usize = LANES * RUN;

#[derive(Clone, Copy, Debug)]
enum LineAction {
    Constant(u64),
    /// A stream that is the same in all lanes.
    Broadcast(usize),
    /// A contiguous stream, and whether it may be read in place.
    Load(usize, bool),
    Gather(usize, Storage),
    Loop(Loop),
    Call(MathCall),
}

/// A line with its place in the frame.
#[derive(Clone, Copy, Debug)]
struct PreparedLine {
    action: LineAction,
    id: LineId,
    /// Padded with the line itself.
    operands: [LineId; 3],
    ty: RegisterType,
    has_lanes: bool,
    register: usize,
}

/// A kernel as the interpreter runs it. Its frame starts with a [`LoopOperand`] for each line.
pub(super) struct Interpreted {
    order: Order,
    isa: Isa,
    /// By [`Level`].
    prepared: [Vec<PreparedLine>; 3],
    stores: Vec<(usize, LineId, RegisterType)>,
    accumulators: Vec<BlockAccumulator>,
    /// Room for two blocks.
    spare: usize,
    frame_bytes: usize,
}

impl Interpreted {
    pub fn new(kernel: &TileKernel, isa: Isa) -> Self {
        let lines = &kernel.lines;
        let mut frame = SpaceAllocator::default();
        frame.take(lines.len() * size_of::<LoopOperand>());
        let level = |id: LineId| kernel.order.level(lines[id].varies);
        let bytes = |line: &Line| if line.varies.lanes { BLOCK } else { LANES } * line.ty.size();

        // A register is free after its last reader, unless a loop further in or an output reads it.
        let mut last_reader: Vec<LineId> = vec![0; lines.len()];
        for (id, line) in lines.iter().enumerate() {
            for operand in line.code.operands() {
                let reader = if level(operand) == level(id) { id } else { LineId::MAX };
                last_reader[operand] = last_reader[operand].max(reader);
            }
        }
        kernel.stores.iter().for_each(|&(_, value)| last_reader[value] = LineId::MAX);
        kernel.accumulations.iter().for_each(|accumulation| last_reader[accumulation.value] = LineId::MAX);

        let mut registers = vec![0; lines.len()];
        let prepared = [Level::Call, Level::Outer, Level::Inner].map(|wanted| {
            let mut free: Vec<(usize, usize)> = Vec::new();
            let lines_here = lines.iter().enumerate().filter(|&(id, _)| level(id) == wanted);
            let prepared = lines_here.map(|(id, line)| {
                let reused = free.iter().rposition(|&(size, _)| size == bytes(line));
                registers[id] = reused.map_or_else(|| frame.take(bytes(line)), |at| free.swap_remove(at).1);
                let mut operands = [id; 3];
                for (slot, operand) in operands.iter_mut().zip(line.code.operands()) {
                    *slot = operand;
                    if last_reader[operand] == id {
                        last_reader[operand] = LineId::MAX;
                        free.push((bytes(&lines[operand]), registers[operand]));
                    }
                }
                let action = action(kernel, line, isa);
                PreparedLine {
                    action,
                    id,
                    operands,
                    ty: line.ty,
                    has_lanes: line.varies.lanes,
                    register: registers[id],
                }
            });
            prepared.collect()
        });
        let accumulators =
            kernel.accumulations.iter().map(|each| BlockAccumulator::new(kernel, each, isa, &mut frame));
        Self {
            order: kernel.order,
            isa,
            prepared,
            stores: kernel.stores.iter().map(|&(stream, value)| (stream, value, lines[value].ty)).collect(),
            accumulators: accumulators.collect(),
            spare: frame.take(2 * BLOCK * 8),
            frame_bytes: frame.bytes,
        }
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// # Safety
    /// As for `Runnable::run`.
    pub unsafe fn run(&self, cursors: &[Cursor], tile: Extent, frame: *mut u8) {
        let block = |lane: usize, step: usize| LaneBlock {
            cursors,
            frame,
            lane,
            step,
            lanes: BLOCK.min(tile.lanes - lane),
        };
        let (outer, inner) = match self.order {
            Order::Along => (tile.steps, tile.lanes.div_ceil(BLOCK)),
            Order::Across => (tile.lanes.div_ceil(BLOCK), tile.steps),
        };
        // SAFETY: every block is within the tile, and each level runs after those that it reads.
        unsafe {
            self.compute(Level::Call, &block(0, 0));
            for outer in 0..outer {
                let block = |inner: usize| match self.order {
                    Order::Along => block(inner * BLOCK, outer),
                    Order::Across => block(outer * BLOCK, inner),
                };
                self.compute(Level::Outer, &block(0));
                self.accumulators.iter().for_each(|accumulator| accumulator.start(&block(0)));
                for block in (0..inner).map(block) {
                    self.compute(Level::Inner, &block);
                    self.accumulators.iter().for_each(|accumulator| accumulator.take(&block, tile));
                    for &(stream, value, ty) in &self.stores {
                        write(block.value(value), block.element(stream, ty), ty, block.lanes);
                    }
                }
                self.accumulators.iter().for_each(|accumulator| accumulator.finish(&block(0)));
            }
        }
    }

    /// # Safety
    /// The block is within the tile, and the levels further out have been computed for it.
    unsafe fn compute(&self, level: Level, block: &LaneBlock<'_>) {
        for line in &self.prepared[level as usize] {
            let start = block.frame.wrapping_add(line.register);
            let (result, lanes) = match line.has_lanes {
                true => (LoopOperand::lanes(start), block.lanes),
                false => (LoopOperand::scalar(start), 1),
            };
            // SAFETY: the frame has this line's entry and register, operands are computed before
            // their readers, and streams cover the block.
            unsafe {
                let entry = block.frame.cast::<LoopOperand>().add(line.id);
                *entry = result;
                let [a, b, c] = line.operands.map(|operand| block.value(operand));
                match line.action {
                    LineAction::Loop(run) => run(&[result, a, b, c], lanes.div_ceil(LANES)),
                    LineAction::Constant(bits) => fill(start, line.ty, bits, LANES),
                    LineAction::Broadcast(stream) => {
                        let cursor = &block.cursors[stream];
                        let word = cursor.start.wrapping_offset(block.step as isize * cursor.step);
                        write(LoopOperand::scalar(word), start, line.ty, LANES);
                    }
                    // Loops read whole vectors, which a buffer's last one may not be.
                    LineAction::Load(stream, in_place) => match block.element(stream, line.ty) {
                        source if in_place && lanes % LANES == 0 => *entry = LoopOperand::lanes(source),
                        source => write(LoopOperand::lanes(source), start, line.ty, lanes),
                    },
                    LineAction::Gather(stream, storage) => {
                        gather(block, &block.cursors[stream], storage, a, start, lanes);
                    }
                    LineAction::Call(call) if line.ty == RegisterType::F64 => {
                        self.call::<f64>(call, block, [result, a, b], lanes)
                    }
                    LineAction::Call(call) => self.call::<f32>(call, block, [result, a, b], lanes),
                }
                if !line.has_lanes && matches!(line.action, LineAction::Gather(..) | LineAction::Call(_)) {
                    write(result, start, line.ty, LANES);
                }
            }
        }
    }

    /// # Safety
    /// The operands have `lanes` values of `T`, and the result is a register of its own.
    unsafe fn call<T: Native>(
        &self,
        call: MathCall,
        block: &LaneBlock<'_>,
        [result, a, b]: [LoopOperand; 3],
        lanes: usize,
    ) {
        let b = if matches!(call, MathCall::One(_)) { a } else { b };
        // SAFETY: the caller's promise; a scalar is spread over its own spare block first.
        unsafe {
            let [a, b] = [(a, 0), (b, BLOCK)].map(|(operand, offset)| {
                let mut start = operand.start.cast::<T>();
                if operand.pitch == 0 && lanes > LANES {
                    let spread = block.frame.add(self.spare).cast::<T>().add(offset);
                    slice::from_raw_parts_mut(spread, lanes).fill(*start);
                    start = spread;
                }
                slice::from_raw_parts(start, lanes)
            });
            call.run(self.isa, a, b, slice::from_raw_parts_mut(result.start.cast(), lanes));
        }
    }
}

fn action(kernel: &TileKernel, line: &Line, isa: Isa) -> LineAction {
    let ty = |id: LineId| kernel.lines[id].ty;
    match line.code {
        Code::Constant(bits) => LineAction::Constant(bits),
        Code::Load(stream) if line.varies.lanes => {
            LineAction::Load(stream, kernel.streams[stream].role == StreamRole::Read)
        }
        Code::Load(stream) => LineAction::Broadcast(stream),
        Code::Gather(stream, storage, _) => LineAction::Gather(stream, storage),
        Code::Unary(op, a) => LineAction::Loop(loops::unary_loop(isa, op, ty(a))),
        Code::Binary(op, a, _) => LineAction::Loop(binary_loop(isa, op, ty(a))),
        Code::MathFn(function, _) => LineAction::Call(MathCall::One(function)),
        Code::MathFn2(function, ..) => LineAction::Call(MathCall::Two(function)),
        Code::MulAdd(..) => LineAction::Loop(loops::mul_add_loop(isa, line.ty)),
        Code::Select(..) => LineAction::Loop(loops::select_loop(isa, line.ty)),
    }
}

/// Some lanes of one step of a tile.
struct LaneBlock<'a> {
    cursors: &'a [Cursor],
    frame: *mut u8,
    lane: usize,
    step: usize,
    lanes: usize,
}

impl LaneBlock<'_> {
    /// # Safety
    /// The line has been computed.
    unsafe fn value(&self, id: LineId) -> LoopOperand {
        let entry = self.frame.cast::<LoopOperand>().wrapping_add(id);
        // One wide load of fields that were just stored apart would stall for longer than a loop runs.
        // SAFETY: the frame starts with an entry for each line.
        unsafe { LoopOperand { start: (&raw const (*entry).start).read_volatile(), pitch: (*entry).pitch } }
    }

    /// The block's first word in a contiguous stream.
    fn element(&self, stream: usize, ty: RegisterType) -> *mut u8 {
        let cursor = &self.cursors[stream];
        cursor.start.wrapping_offset(self.step as isize * cursor.step).wrapping_add(self.lane * ty.size())
    }
}

/// # Safety
/// `target` has room for `count` words of `ty`.
unsafe fn fill(target: *mut u8, ty: RegisterType, bits: u64, count: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match ty.size() {
            8 => slice::from_raw_parts_mut(target.cast(), count).fill(bits),
            _ => slice::from_raw_parts_mut(target.cast(), count).fill(bits as u32),
        }
    }
}

/// # Safety
/// `value` has `count` words of `ty`, or is a scalar; `target` has room for them elsewhere.
unsafe fn write(value: LoopOperand, target: *mut u8, ty: RegisterType, count: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match (value.pitch, ty.size()) {
            (0, 8) => fill(target, ty, *value.start.cast(), count),
            (0, _) => fill(target, ty, (*value.start.cast::<u32>()).into(), count),
            (_, size) => std::ptr::copy_nonoverlapping(value.start, target, count * size),
        }
    }
}

/// # Safety
/// The first `lanes` indices are within bounds, and `result` has room for as many words.
unsafe fn gather(
    block: &LaneBlock<'_>,
    cursor: &Cursor,
    storage: Storage,
    index: LoopOperand,
    result: *mut u8,
    lanes: usize,
) {
    let first =
        cursor.start.wrapping_offset(block.step as isize * cursor.step + block.lane as isize * cursor.lane);
    let (indices, spacing) = (index.start.cast::<u32>(), index.pitch / LANES);
    macro_rules! gather {
        ($element:ty => $word:ty) => {
            for lane in 0..lanes {
                // SAFETY: the caller's promise.
                unsafe {
                    let offset =
                        lane as isize * cursor.lane + *indices.add(lane * spacing) as isize * cursor.index;
                    *result.cast::<$word>().add(lane) =
                        (*first.wrapping_offset(offset).cast::<$element>()).into();
                }
            }
        };
    }
    match storage {
        Storage::Byte => gather!(u8 => u32),
        Storage::Short => gather!(u16 => u32),
        // SAFETY: one index picks a contiguous line.
        Storage::Word(ty) if spacing == 0 && cursor.lane == ty.size() as isize => unsafe {
            write(
                LoopOperand::lanes(first.wrapping_offset(*indices as isize * cursor.index)),
                result,
                ty,
                lanes,
            );
        },
        Storage::Word(ty) if ty.size() == 8 => gather!(u64 => u64),
        Storage::Word(_) => gather!(u32 => u32),
    }
}
