//! The nth allocation, compilation or launch fails, for every n. The read must fail with that
//! error, change no array, leak nothing, and be right when tried again.

use std::any::Any;
use std::sync::Mutex;

use fusor_core::backend::{Binding, Executor, KernelReport, Launch, Limits, Pending, Prepared};
use fusor_core::memory::Memory;
use fusor_core::task::Task;
use fusor_core::{error, info, registry};

use crate::prelude::*;

pub const CASES: &[Case] = cases![allocations, compilations, launches, a_failed_flush_shows_at_the_next_read];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Allocate,
    Prepare,
    Launch,
}

/// After `spared` more of them, every such call fails.
struct Fault {
    call: Call,
    spared: usize,
    error: Error,
    has_struck: bool,
}

static FAULT: Mutex<Option<Fault>> = Mutex::new(None);

fn attempt(call: Call) -> Result<()> {
    match FAULT.lock().unwrap().as_mut().filter(|fault| fault.call == call) {
        Some(fault) if fault.spared == 0 => {
            fault.has_struck = true;
            return Err(fault.error.clone());
        }
        Some(fault) => fault.spared -= 1,
        None => {}
    }
    Ok(())
}

/// Runs `work` under a fault. With its result comes the fault's error, if it struck.
fn under_fault<R>(
    device: &Device,
    call: Call,
    spared: usize,
    work: impl FnOnce() -> R,
) -> (R, Option<Error>) {
    let id = info::device_id(device.backend(), device.id());
    let error = match call {
        Call::Allocate => error::out_of_memory(id, 1),
        Call::Prepare => error::compile(id, "injected"),
        Call::Launch => error::driver(id, "injected"),
    };
    *FAULT.lock().unwrap() = Some(Fault { call, spared, error, has_struck: false });
    let result = work();
    let fault = FAULT.lock().unwrap().take();
    (result, fault.filter(|fault| fault.has_struck).map(|fault| fault.error))
}

struct Faulty<T: ?Sized>(Box<T>);

impl Executor for Faulty<dyn Executor> {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn allocate(&self, bytes: usize, placement: Placement) -> Result<Memory> {
        attempt(Call::Allocate).and_then(|()| self.0.allocate(bytes, placement))
    }

    fn upload(&self, source: &[u8], target: Binding<'_>) -> Result<()> {
        self.0.upload(source, target)
    }

    fn download<'a>(&'a self, source: Binding<'a>, target: &'a mut [u8]) -> Pending<'a> {
        self.0.download(source, target)
    }

    fn is_peer(&self, other: &dyn Executor) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| self.0.is_peer(&*other.0))
    }

    fn copy(&self, source: Binding<'_>, target: Binding<'_>, bytes: usize) -> Result<()> {
        self.0.copy(source, target, bytes)
    }

    fn prepare(&self, task: &Task) -> Result<Box<dyn Prepared>> {
        attempt(Call::Prepare)?;
        Ok(Box::new(Faulty(self.0.prepare(task)?)))
    }

    fn submit(&self) -> Result<()> {
        self.0.submit()
    }

    fn synchronise(&self) -> Pending<'_> {
        self.0.synchronise()
    }
}

impl Prepared for Faulty<dyn Prepared> {
    fn scratch(&self) -> &[usize] {
        self.0.scratch()
    }

    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()> {
        attempt(Call::Launch)?;
        // SAFETY: the caller's promise is passed on with the launch.
        unsafe { self.0.launch(launch) }
    }

    fn describe(&self) -> Vec<KernelReport> {
        self.0.describe()
    }
}

type Floats = Array<f32>;

/// Each takes an array that stays held, and one that it may write over. On whole numbers they are
/// exact, so any device must give the CPU's bits.
const PROGRAMS: &[fn(&Floats, Floats) -> Result<Vec<Floats>>] = &[
    |held, spent| Ok(vec![spent * 2.0 + held]),
    |held, spent| {
        let centred = spent - held.sum(..)?;
        let smoothed = centred.roll(1, 0)? + centred.roll(-1, 1)?;
        Ok(vec![smoothed.max(0)?, smoothed - centred])
    },
    |held, spent| Ok(vec![(spent + 1.0).matmul(&held.t())? + 1.0]),
    |held, mut spent| {
        spent.assign(s![1..3, ..], &held.slice(s![..2, ..])?)?;
        let indices = held.device().from_slice(&[4_u32, 0, 4], [3])?;
        spent.scatter_add(&indices, &held.slice(s![..3, ..])?, 0)?;
        Ok(vec![spent.min(1)?, spent])
    },
];

fn inputs(device: &Device, columns: usize) -> Result<(Floats, Floats)> {
    let make =
        |period| device.from_vec((0..9 * columns).map(|i| (i % period) as f32).collect(), [9, columns]);
    Ok((make(5)?, make(7)?))
}

fn with_faulty_devices(cx: &Context, body: impl FnOnce(&Device) -> Outcome) -> Outcome {
    cx.in_new_process(&[], || {
        registry::intercept(|_, executor| Box::new(Faulty(executor)));
        body(&cx.device())
    })
}

/// Whether the fault struck.
fn survive(device: &Device, program: usize, call: Call, spared: usize) -> Outcome<bool> {
    // A new shape each time, or a cached plan would have nothing left to prepare.
    let columns = 40 + spared;
    let (held, spent) = inputs(device, columns)?;
    let results = PROGRAMS[program](&held, spent)?;
    let read = || results.iter().map(Array::to_vec).collect::<Result<Vec<_>>>();
    device.trim();
    let (first_read, injected) = under_fault(device, call, spared, read);
    let is_injected =
        |error: &Error| injected.as_ref().map(std::mem::discriminant) == Some(std::mem::discriminant(error));
    ensure!(first_read.as_ref().map_or_else(is_injected, |_| injected.is_none()), "{:?}", first_read.err());
    let (original, spent) = inputs(&Device::cpu(), columns)?;
    check_same(&held, &original)?;
    let expected = PROGRAMS[program](&original, spent)?;
    results.iter().zip(&expected).try_for_each(|(result, expected)| check_same(result, expected))?;
    Ok(injected.is_some())
}

fn fail_every(cx: &Context, call: Call) -> Outcome {
    with_faulty_devices(cx, |device| {
        let mut strikes = 0;
        for program in 0..PROGRAMS.len() {
            for spared in 0.. {
                let place = format!("program {program}, after {spared} calls");
                let has_struck = survive(device, program, call, spared)
                    .map_err(|stop| Stop::Failed(format!("{place}: {stop:?}")))?;
                ensure!(device.stats().bytes_live == 0, "{place}: leaked {:?}", device.stats());
                if !has_struck {
                    break;
                }
                strikes += 1;
            }
        }
        ensure!(strikes >= PROGRAMS.len(), "the fault struck only {strikes} times");
        Ok(())
    })
}

fn allocations(cx: &Context) -> Outcome {
    fail_every(cx, Call::Allocate)
}

fn compilations(cx: &Context) -> Outcome {
    fail_every(cx, Call::Prepare)
}

fn launches(cx: &Context) -> Outcome {
    fail_every(cx, Call::Launch)
}

fn a_failed_flush_shows_at_the_next_read(cx: &Context) -> Outcome {
    with_faulty_devices(cx, |device| {
        let start = device.from_vec(vec![0_u32; 300], [300])?;
        let ((x, read), injected) = under_fault(device, Call::Launch, 1, || {
            let x = (0..3000).fold(start, |x, _| x + 1);
            let read = x.to_vec();
            (x, read)
        });
        ensure!(injected.is_some() && read.err() == injected);
        check_equal(&x, &[300], &[3000; 300])
    })
}
