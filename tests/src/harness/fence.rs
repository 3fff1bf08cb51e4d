//! Runs the CPU's tasks by a chosen engine, on copies of their buffers that touch a guard page. A
//! stray access then ends the process.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use fusor::Result;
use fusor_core::ir::{StageBuffer, Target, Task};
use fusor_core::runtime::{Binding, Executor, HostMemory, Launch, Memory, Prepared};
use fusor_cpu::{Engine, Isa};

use super::intercept::{Diverted, Hooks};
use super::tiles::Tiled;

/// A multiple of every system's page.
const PAGE: usize = 1 << 16;
const CACHE_LINE: usize = 64;

thread_local! {
    static ENGINE: Cell<Option<Engine>> = const { Cell::new(None) };
    /// Fences are kept, since protecting pages costs more than most tasks.
    static SPARE: RefCell<Vec<&'static Fence>> = const { RefCell::new(Vec::new()) };
}

/// Each kind of native loop that this processor runs, and its best interpreter.
pub fn engines() -> impl Iterator<Item = Engine> {
    Engine::available()
        .filter(|&engine| matches!(engine, Engine::Native(_)) || engine == Engine::Interpreter(Isa::best()))
}

/// Runs `work` with this thread's tasks fenced, and run by `engine` whatever their plan was made with.
pub fn with_engine<R>(engine: Engine, work: impl FnOnce() -> R) -> R {
    ENGINE.set(Some(engine));
    let result = work();
    ENGINE.set(None);
    result
}

#[derive(Default)]
pub struct Fenced;

impl Hooks for Fenced {
    fn target(&self, real: &dyn Executor) -> Target {
        Tiled.target(real)
    }

    fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> Result<Box<dyn Prepared>> {
        // A user's closure gets checked slices, and must not outlive its kernel.
        if let Task::Kernel(..) = task {
            return real.prepare(task);
        }
        let (prepared, executor, task) = (real.prepare(task)?, real.clone(), task.clone());
        let divert = move |launch: Launch<'_>| {
            // SAFETY: `Diverted` hands over a launch with the promise that it came with.
            ENGINE.get().map(|engine| unsafe {
                launch_fenced(&*prepare_by(engine, &*executor, &task)?, &task, launch)
            })
        };
        Ok(Box::new(Diverted { real: prepared, divert }))
    }
}

fn prepare_by(engine: Engine, executor: &dyn Executor, task: &Task) -> Result<Box<dyn Prepared>> {
    let usual = fusor_cpu::engine()?;
    fusor_cpu::set_engine(engine)?;
    let prepared = executor.prepare(task);
    fusor_cpu::set_engine(usual).and(prepared)
}

/// # Safety
/// As for [`Prepared::launch`].
unsafe fn launch_fenced(prepared: &dyn Prepared, task: &Task, launch: Launch<'_>) -> Result<()> {
    // Overruns are the likelier fault. The choice follows from the task, so that a failure repeats.
    let at_end = BuildHasherDefault::<DefaultHasher>::default().hash_one(task) % 4 != 0;
    let mut fences = Vec::new();
    let mut fenced = |bytes: usize| {
        let fence = Fence::take(bytes);
        fences.push(fence);
        fence.binding(bytes, at_end)
    };
    let mut written = Vec::new();
    let mut buffers = Vec::new();
    for (index, &binding) in launch.buffers.iter().enumerate() {
        let held = host(binding.memory).size() - binding.offset;
        let (bytes, is_written) = match task {
            Task::Rows(program, geometry) => {
                let buffer = program.buffers[index];
                let is_fixed = geometry.accesses.iter().all(|access| access.drift.is_none());
                let whole = held - held % buffer.storage.size();
                (if is_fixed { geometry.spans[index] * buffer.storage.size() } else { whole }, buffer.written)
            }
            Task::Chain(chain) => {
                let mut last = chain
                    .stages
                    .iter()
                    .flat_map(|stage| stage.buffers.iter().zip(&stage.stencil.program.buffers));
                (held, last.any(|(buffer, own)| own.written && *buffer == StageBuffer::Bound(index)))
            }
            Task::Factor(factor) => (held, index >= factor.operands.len()),
            _ => (held, index + 1 == launch.buffers.len()),
        };
        assert!(bytes <= held, "{task}: buffer {index} holds {held} bytes, not {bytes}");
        let copy = fenced(bytes);
        // SAFETY: both hold that many bytes, and nothing else uses the fence.
        unsafe { start(copy).copy_from_nonoverlapping(start(binding), bytes) };
        written.extend(is_written.then_some((copy, binding, bytes)));
        buffers.push(copy);
    }
    let scratch: Vec<_> =
        prepared.scratch().iter().map(|bytes| fenced(bytes.next_multiple_of(CACHE_LINE))).collect();
    // SAFETY: the copies cover what the originals were promised to.
    let result = unsafe { prepared.launch(Launch { buffers: &buffers, scratch: &scratch, ..launch }) };
    for (copy, original, bytes) in written {
        // SAFETY: as above, and the launch may write to the original.
        unsafe { start(original).copy_from_nonoverlapping(start(copy), bytes) };
    }
    SPARE.with_borrow_mut(|spare| spare.append(&mut fences));
    result
}

fn host(memory: &Memory) -> &HostMemory {
    memory.host().expect("only the CPU's launches are fenced")
}

fn start(binding: Binding<'_>) -> *mut u8 {
    host(binding.memory).as_ptr().wrapping_add(binding.offset)
}

/// `room` bytes from offset `first`, between two guard pages. It is never freed.
struct Fence {
    memory: Memory,
    first: usize,
    room: usize,
}

impl Fence {
    fn take(bytes: usize) -> &'static Self {
        let room = bytes.next_power_of_two().max(PAGE);
        let spare = SPARE.with_borrow_mut(|spare| {
            Some(spare.swap_remove(spare.iter().position(|fence| fence.room == room)?))
        });
        spare.unwrap_or_else(|| {
            let memory = HostMemory::zeroed(room + 3 * PAGE).expect("the host has room for a fence");
            let first = memory.as_ptr().align_offset(PAGE) + PAGE;
            #[cfg(unix)]
            for guard in [first - PAGE, first + room] {
                // SAFETY: these are whole pages of our own allocation, which is never freed.
                let status =
                    unsafe { libc::mprotect(memory.as_ptr().add(guard).cast(), PAGE, libc::PROT_NONE) };
                assert_eq!(status, 0);
            }
            Box::leak(Box::new(Self { memory: Memory::Host(memory), first, room }))
        })
    }

    fn binding(&self, bytes: usize, at_end: bool) -> Binding<'_> {
        Binding { memory: &self.memory, offset: self.first + if at_end { self.room - bytes } else { 0 } }
    }
}
