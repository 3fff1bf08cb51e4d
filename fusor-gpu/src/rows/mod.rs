//! Generates kernels for row programs, the fused maps and reductions.
//!
//! There is one emitter. A [`ThreadLayout`] groups the domain's axes into a few dimensions, and says for
//! each how many threads lie along it, how many coordinates each thread holds in registers, and
//! whether it loops. Maps, stencils, transposes, row and column reductions and all-pairs sums differ
//! only in those numbers, which `choose` picks from the extents and strides.
//!
//! If a thread holds 4 × 4 points of `exp(a[i]) * b[j]`, it computes 4 exponentials and 16 products: a
//! value is computed only along the dimensions that it varies on, which also hoists it out of loops.
//! Workgroups that share a row combine their results through `parts`.
//!
//! Three things keep a huge domain within a device's limits. A workgroup's loop ends at a set `cost`. Rows
//! go in `bands` if their partial results would take much memory. If those are not enough, `spill` splits
//! the program into several. A recurrence's turns go in as many launches as keep its workgroups short.

mod arguments;
mod bands;
mod choose;
mod class;
mod cost;
mod divide;
mod emit;
mod layout;
mod memory;
mod parts;
mod reduce;
mod spill;
mod stages;
mod tile;
mod traffic;
mod transpose;

use fusor_core::ir::{Geometry, RegisterType, RowOp, RowProgram, RowValue, Scope, Store};
use fusor_core::{Result, error};
use smallvec::SmallVec;

use self::choose::{MachineModel, choose};
use self::class::{AccessClass, Stride};
pub(crate) use self::cost::cell_work;
use self::layout::{DimRole, LaunchTiling, ThreadLayout};
use self::spill::Spilled;
use self::stages::Partials;
use self::traffic::MemoryTraffic;
use crate::{BufferSlot, Capabilities, Dialect, GpuWork, KernelSource, KernelSpec, LaunchList, mailbox};

/// With a grid's surplus, workgroups' numbers stay below the 2^31 that their division takes.
const MAX_GROUPS: usize = (1 << 31) - (1 << 16);

/// Adds the kernels that run `program` at one size.
pub fn add(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    program: &RowProgram,
    geometry: &Geometry,
) -> Result<()> {
    let slots = (0..program.buffers.len()).map(BufferSlot::Task).collect();
    add_stages(launches, program, geometry, slots, capabilities)
}

/// As [`add`], with the program's buffers in these `slots`.
pub(crate) fn add_stages(
    launches: &mut LaunchList,
    program: &RowProgram,
    geometry: &Geometry,
    mut slots: Vec<BufferSlot>,
    capabilities: &Capabilities,
) -> Result<()> {
    let phases = program.phases() as usize;
    let traffic = MemoryTraffic::of(program, geometry);
    // Sharing a row among workgroups takes one more buffer, which a later stage may not have left.
    let tiling = match buffers_used(program) < capabilities.max_buffers {
        true => choose(&traffic, phases == 1, machine(capabilities)),
        false => choose(&traffic, false, MachineModel { max_meeting: 0, ..machine(capabilities) }),
    };
    let (work, iterations) = (cost::of_group(&traffic, &tiling), tiling.steps.saturating_mul(phases));
    let passed_limit = capabilities.max_loop_iterations.filter(|&limit| iterations >= limit as usize);
    if phases > 1 && (work > GpuWork::LONGEST_GROUP || passed_limit.is_some()) {
        return match bands::cut(program, geometry, spill::words(program, geometry)) {
            Some(bands) => add_in_turn(launches, bands, &slots, capabilities),
            None => add_spilled(launches, spill::by_pass(program, geometry), slots, capabilities),
        };
    }
    if let Some(limit) = passed_limit {
        return Err(error::too_large("eval", iterations as u128, limit.into(), "steps of one thread"));
    }
    let groups =
        tiling.groups(DimRole::Row, geometry).saturating_mul(tiling.groups(DimRole::Column, geometry));
    if groups > MAX_GROUPS {
        return Err(error::too_large("eval", groups as u128, MAX_GROUPS as u128, "workgroups"));
    }
    let grid = capabilities.flat_grid(groups)?;

    let has_reductions = program.body.iter().any(|line| matches!(line.op, RowOp::Reduce(..)));
    let partials = (tiling.layout.split && has_reductions).then(|| Partials::of(program, geometry, &tiling));
    let words = partials.as_ref().map_or(0, Partials::words);
    let scratch_words = words.saturating_mul(if tiling.layout.meets { 2 } else { 1 });
    if let Some(bands) = bands::cut(program, geometry, scratch_words) {
        return add_in_turn(launches, bands, &slots, capabilities);
    }
    if words > bands::SCRATCH_WORDS
        && let Some(spilled) = spill::by_axis(program, geometry, &tiling, words)
    {
        return add_spilled(launches, spilled, slots, capabilities);
    }
    let kernel = RowKernel {
        program: program.clone(),
        accesses: class::classify(program, &traffic, &tiling.layout),
        edge_steps: geometry.edges.iter().map(|range| class::known(range.step, 1..=1)).collect(),
        index: index_type(program, geometry, &tiling, words.saturating_mul(2)),
        layout: tiling.layout.clone(),
        leaves_partials: partials.is_some() && !tiling.layout.meets,
        moving: (0..geometry.accesses.len())
            .filter(|&access| geometry.turns.count > 0 && geometry.accesses[access].drift.is_some())
            .collect(),
    };
    let needs = kernel.needs();
    let for_turns =
        |turns| arguments::parameters(&kernel, &needs, geometry, &tiling, partials.as_ref(), turns);
    let parameters = for_turns(0..0);
    if parameters.bytes() > capabilities.max_parameter_bytes {
        let [bytes, limit] =
            [parameters.bytes(), capabilities.max_parameter_bytes].map(|bytes| bytes as u128);
        return Err(error::too_large("eval", bytes, limit, "bytes of kernel arguments"));
    }
    let mut bound: SmallVec<[BufferSlot; 8]> = needs.buffers().map(|(buffer, _)| slots[buffer]).collect();
    if program.recurrence.is_some() {
        let (count, limit) = (
            geometry.turns.count,
            capabilities.max_loop_iterations.map_or(usize::MAX, |limit| limit as usize / 2),
        );
        let most = GpuWork::GROUP.fits(work).min(limit).max(1);
        for turns in (0..count).step_by(most).map(|first| first..count.min(first + most)) {
            launches.add(tiling.to_string(), kernel.clone(), grid, &bound, for_turns(turns.clone()));
            launches.weigh_groups(work * turns.len());
        }
        return Ok(());
    }
    if tiling.layout.meets {
        bound.push(mailbox::add(launches, capabilities, words)?);
    } else if partials.is_some() {
        slots.push(launches.add_scratch(words.saturating_mul(4)));
        bound.extend(slots.last().copied());
    }
    launches.add(tiling.to_string(), kernel, grid, &bound, parameters);
    let dispatch = launches.weigh_groups(work);
    if tiling.layout.meets {
        dispatch.together = tiling.groups(DimRole::Column, geometry);
    }

    let Some(partials) = partials.filter(|_| !tiling.layout.meets) else { return Ok(()) };
    let (program, geometry) = stages::second_stage(program, geometry, &tiling, &partials);
    add_stages(launches, &program, &geometry, slots, capabilities)
}

/// Adds `programs`, each of which takes over the scratch that the one before added.
fn add_in_turn(
    launches: &mut LaunchList,
    programs: impl IntoIterator<Item = (RowProgram, Geometry)>,
    slots: &[BufferSlot],
    capabilities: &Capabilities,
) -> Result<()> {
    let earlier = launches.scratch.clone();
    programs.into_iter().try_for_each(|(program, geometry)| {
        let mut own = LaunchList { scratch: earlier.clone(), dispatches: Vec::new() };
        add_stages(&mut own, &program, &geometry, slots.to_vec(), capabilities)
            .map(|()| launches.follow_with(own))
    })
}

fn add_spilled(
    launches: &mut LaunchList,
    spilled: Spilled,
    mut slots: Vec<BufferSlot>,
    capabilities: &Capabilities,
) -> Result<()> {
    slots.push(launches.add_scratch(spilled.words.saturating_mul(4)));
    add_in_turn(launches, spilled.programs, &slots, capabilities)
}

/// A later stage or pass lists every buffer of the first, and uses only some.
fn buffers_used(program: &RowProgram) -> usize {
    let is_used = |&used: &usize| {
        program.stores.iter().any(|store| store.buffer == used)
            || program.body.iter().any(|line| matches!(line.op, RowOp::Load { buffer, .. } if buffer == used))
    };
    (0..program.buffers.len()).filter(is_used).count()
}

fn machine(capabilities: &Capabilities) -> MachineModel {
    let (threads, resident) = match capabilities.software {
        true => (256, 16 << 10),
        false => (1024, capabilities.compute_units.max(1) as usize * 2048),
    };
    let fitting = capabilities.max_shared_bytes / (reduce::SHARED_PER_THREAD + transpose::SHARED_PER_POINT);
    let max_threads = 1 << fitting.min(capabilities.max_threads as usize).clamp(1, threads).ilog2();
    // A multiprocessor holds a workgroup at least. The margin is for kernels of other streams.
    let max_meeting =
        if mailbox::are_available(capabilities) { capabilities.compute_units as usize / 2 } else { 0 };
    MachineModel {
        max_threads,
        resident,
        shared_bytes: capabilities.max_shared_bytes,
        max_meeting,
        compiles_slowly: capabilities.dialect != Dialect::Wgsl,
    }
}

/// The type of coordinates and addresses, which wrap: a negative stride is its two's complement.
fn index_type(
    program: &RowProgram,
    geometry: &Geometry,
    tiling: &LaunchTiling,
    scratch_words: usize,
) -> RegisterType {
    let reach = |stride: isize, extent: usize| stride.unsigned_abs().saturating_mul(extent);
    let extents = tiling.layout.dims.iter().map(|dim| dim.extent(geometry));
    let positions = program.edges.iter().zip(&geometry.edges).map(|(edge, range)| {
        let last = range.start + range.step * (geometry.extents[edge.axis] - 1) as isize;
        range.len.max(range.start.unsigned_abs()).max(last.unsigned_abs())
    });
    let wide_addresses = program.body.iter().filter_map(|line| match line.op {
        RowOp::Address(access) if line.ty == RegisterType::U64 => Some(&geometry.accesses[access]),
        _ => None,
    });
    let addresses = wide_addresses.map(|access| {
        let along =
            access.strides.iter().zip(&geometry.extents).map(|(&stride, &extent)| reach(stride, extent));
        let mapped = access.edges.iter().map(|&(edge, stride)| reach(stride, geometry.edges[edge].len));
        along.chain(mapped).fold(access.offset.unsigned_abs(), usize::saturating_add)
    });
    let spans = geometry.spans.iter().copied();
    // WGSL's buffers are too small to need 64 bits, but a domain may.
    let largest = extents.chain(positions).chain(addresses).chain(spans).fold(scratch_words, usize::max);
    if largest > i32::MAX as usize { RegisterType::U64 } else { RegisterType::U32 }
}

/// Everything that decides a row kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct RowKernel {
    program: RowProgram,
    layout: ThreadLayout,
    accesses: Vec<AccessClass>,
    edge_steps: SmallVec<[Stride; 8]>,
    index: RegisterType,
    /// Whether it stores its reductions for a second stage, which then does the per-row stores.
    leaves_partials: bool,
    /// The accesses that move on with each turn of a recurrence.
    moving: Vec<usize>,
}

impl KernelSpec for RowKernel {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        emit::emit(self, capabilities)
    }
}

/// The parts of its program that a kernel uses.
struct Needs {
    values: Vec<bool>,
    /// For each buffer that it uses, whether it writes it.
    written: Vec<Option<bool>>,
}

impl Needs {
    /// The buffers that the kernel binds, and whether it writes them.
    fn buffers(&self) -> impl Iterator<Item = (usize, bool)> {
        self.written.iter().enumerate().filter_map(|(buffer, written)| Some((buffer, (*written)?)))
    }
}

impl RowKernel {
    fn stores(&self) -> impl Iterator<Item = &Store> {
        self.program.stores.iter().filter(|store| !self.leaves_partials || store.scope == Scope::Element)
    }

    /// Each `Reduce`, with its phase.
    fn reductions(&self) -> impl Iterator<Item = (RowValue, u32)> {
        let lines = (0..).map(RowValue).zip(&self.program.body);
        lines
            .filter(|(_, line)| matches!(line.op, RowOp::Reduce(..)))
            .map(|(value, line)| (value, line.phase))
    }

    fn needs(&self) -> Needs {
        let body = &self.program.body;
        let mut needs =
            Needs { values: vec![false; body.len()], written: vec![None; self.program.buffers.len()] };
        for store in self.stores() {
            needs.values[store.value.index()] = true;
            needs.written[store.buffer] = Some(true);
        }
        self.reductions().for_each(|(value, _)| needs.values[value.index()] = true);
        for (index, line) in body.iter().enumerate().rev() {
            if needs.values[index] {
                line.op.operands().iter().for_each(|operand| needs.values[operand.index()] = true);
                if let RowOp::Load { buffer, .. } = line.op {
                    needs.written[buffer].get_or_insert(false);
                }
            }
        }
        needs
    }
}
