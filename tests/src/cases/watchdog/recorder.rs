//! A GPU driver that runs nothing and notes what it is given, so that jobs of hours take a moment.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fusor_core::ir::info::{device_id, device_info};
use fusor_core::ir::{Grid, Task};
use fusor_core::runtime::{Binding, Executor, Launch, Prepared};
use fusor_gpu::driver::{Author, Direction, Driver, LibraryCall, Slice};
use fusor_gpu::{Capabilities, Dialect, GpuExecutor, KernelSource, ParameterBlock};

use crate::harness::intercept::{Hooks, intercept};
use crate::prelude::*;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a log is short")]
pub enum Command {
    Launch {
        first: usize,
        groups: usize,
    },
    Copy {
        from: usize,
        to: usize,
        bytes: usize,
    },
    /// A library's call, with the byte where its output starts.
    Call {
        task: Task,
        start: usize,
    },
}

/// The commands of each submission.
type Log = Arc<Mutex<Vec<Vec<Command>>>>;

#[derive(Clone)]
pub struct Recorder {
    pub capabilities: Capabilities,
    pub speed: Option<u32>,
    pub has_library: bool,
    log: Log,
}

impl Recorder {
    /// A GPU of 100 GFLOP/s and 10 GB/s under wgpu, but with buffers of any size.
    pub fn integrated() -> Self {
        let capabilities = Capabilities {
            max_binding_bytes: u64::MAX,
            int64: true,
            float64: true,
            compute_units: 16,
            ..Capabilities::baseline(Dialect::Wgsl)
        };
        Self { capabilities, speed: None, has_library: false, log: Log::default() }
    }

    /// An H100 as wgpu describes it.
    pub fn discrete() -> Self {
        let mut recorder = Self { speed: Some(16), ..Self::integrated() };
        let capabilities = &mut recorder.capabilities;
        (capabilities.max_threads, capabilities.max_shared_bytes) = (1024, 48 << 10);
        (capabilities.compute_units, capabilities.subgroup) = (128, Some(32));
        recorder
    }

    /// An H100 under CUDA.
    pub fn nvidia() -> Self {
        let mut recorder = Self { speed: None, ..Self::discrete() };
        let capabilities = &mut recorder.capabilities;
        (capabilities.dialect, capabilities.max_groups[0]) = (Dialect::Cuda, i32::MAX as u32);
        (capabilities.compute_units, capabilities.compute_capability) = (132, Some(90));
        recorder
    }

    /// The same GPU, taken to be as slow as any.
    pub fn slowed(self) -> Self {
        Self { speed: Some(1), ..self }
    }

    pub fn open(&self) -> Result<Box<dyn Executor>> {
        let mut info =
            device_info(device_id(BackendKind::Wgpu, 0), "recorder".into(), DeviceKind::Gpu, u64::MAX);
        info.compute_units = Some(self.capabilities.compute_units);
        *self.log.lock().unwrap() = vec![Vec::new()];
        GpuExecutor::open(&info, Arc::default(), || Ok(self.clone()))
    }

    /// The submissions since it was opened.
    pub fn submissions(&self) -> Vec<Vec<Command>> {
        self.log.lock().unwrap().clone()
    }

    /// The submissions that launching `task` so many `times` makes.
    pub fn run(&self, task: &Task, times: usize) -> Result<Vec<Vec<Command>>> {
        let executor = self.open()?;
        let (prepared, memory) = (executor.prepare(task)?, executor.allocate(256, Placement::Device)?);
        let bindings = [Binding { memory: &memory, offset: 0 }; 32];
        let scratch = &bindings[..prepared.scratch().len()];
        for _ in 0..times {
            // SAFETY: this driver touches no memory.
            unsafe { prepared.launch(Launch { buffers: &bindings, scratch, scalars: &[0; 32] }) }?;
        }
        Ok(self.submissions())
    }

    fn note(&self, command: Command) -> Result<()> {
        self.log.lock().unwrap().last_mut().expect("one is open").push(command);
        Ok(())
    }
}

impl Driver for Recorder {
    type Buffer = ();
    type Staging = ();
    type Kernel = ();
    type Fence = ();

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn speed(&self) -> Option<u32> {
        self.speed
    }

    fn allocate(&self, _: usize, _: Placement) -> Result<()> {
        Ok(())
    }

    fn copy(&self, (_, from): Slice<'_, Self>, (_, to): Slice<'_, Self>, bytes: usize) -> Result<()> {
        self.note(Command::Copy { from, to, bytes })
    }

    fn staging(&self, _: usize, _: Direction) -> Result<()> {
        Ok(())
    }

    unsafe fn write(&self, _: &[u8], _: &mut (), _: Slice<'_, Self>, _: bool) -> Result<()> {
        self.fence()
    }

    unsafe fn read(&self, _: Slice<'_, Self>, _: &mut (), _: usize, _: bool) -> Result<()> {
        self.fence()
    }

    unsafe fn collect(&self, _: &mut (), _: usize, _: &mut [u8]) -> Result<()> {
        Ok(())
    }

    fn toolchain(&self) -> Option<&str> {
        None
    }

    fn compile(&self, _: &KernelSource, _: Author) -> Result<((), Option<Vec<u8>>)> {
        Ok(((), None))
    }

    unsafe fn load(&self, _: &KernelSource, _: Author, _: &[u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn dispatch(
        &self,
        _: &(),
        _: &[Slice<'_, Self>],
        block: ParameterBlock,
        grid: Grid,
    ) -> Result<()> {
        assert!(grid.groups.iter().zip(self.capabilities.max_groups).all(|(&groups, most)| groups <= most));
        let groups = grid.groups.iter().map(|&groups| groups as usize).product();
        self.note(Command::Launch { first: block[0] as usize, groups })
    }

    fn library(&self, task: &Task) -> Option<Box<dyn LibraryCall<Self>>> {
        self.has_library.then(|| Box::new(Call(task.clone())) as _)
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        self.log.lock().unwrap().push(Vec::new());
        Ok(())
    }

    fn has_passed(&self, _: &()) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self, _: &()) -> Result<()> {
        Ok(())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        work().map(|()| Duration::ZERO)
    }
}

struct Call(Task);

impl LibraryCall<Recorder> for Call {
    fn name(&self) -> String {
        self.0.to_string()
    }

    unsafe fn launch(&self, driver: &Recorder, buffers: &[Slice<'_, Recorder>]) -> Result<()> {
        driver.note(Command::Call { task: self.0.clone(), start: buffers[2].1 })
    }
}

static PLANNED: Mutex<Vec<Task>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Planning;

impl Hooks for Planning {
    fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> Result<Box<dyn Prepared>> {
        PLANNED.lock().unwrap().push(task.clone());
        real.prepare(task)
    }
}

/// Runs `body` once for all devices, in a process where [`task_of`] works.
pub fn with_planner(cx: &Context, body: impl FnOnce() -> Outcome) -> Outcome {
    let check = || if cx.device().is_cpu() { Ok(()) } else { skip("the CPU's") };
    cx.in_new_processes(
        |start| check().and_then(|()| start(&[("FUSOR_GPU_GFLOPS", "")])),
        || {
            intercept::<Planning>();
            with_device(&Device::cpu(), body)
        },
    )
}

/// The one task that would compute `array`, whose plan is not yet cached.
pub fn task_of<T: Element>(array: Result<Array<T>>) -> Outcome<Task> {
    let plan = array?.explain();
    let mut tasks = std::mem::take(&mut *PLANNED.lock().unwrap());
    ensure!(tasks.len() == 1, "{} tasks: {plan}", tasks.len());
    Ok(tasks.remove(0))
}

/// A stored array whose pages are never touched.
pub fn stored(shape: &[usize]) -> Result<Array<f32>> {
    Array::from_vec(vec![0.0; shape.iter().product()], shape)
}
