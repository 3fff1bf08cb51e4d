//! The nth allocation, compilation or launch fails, for every n. The read must fail with that
//! error, change no array, leak nothing, and be right when tried again.

use std::sync::{Arc, Mutex};

use fusor_core::error;
use fusor_core::ir::{Task, info};
use fusor_core::runtime::{Executor, Launch, Memory, Prepared};

use crate::harness::intercept::{Diverted, Hooks};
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

#[derive(Default)]
struct Faulty;

impl Hooks for Faulty {
    fn allocate(&self, real: &dyn Executor, bytes: usize, placement: Placement) -> Result<Memory> {
        attempt(Call::Allocate).and_then(|()| real.allocate(bytes, placement))
    }

    fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> Result<Box<dyn Prepared>> {
        attempt(Call::Prepare)?;
        let divert = |_: Launch<'_>| attempt(Call::Launch).err().map(Err);
        Ok(Box::new(Diverted { real: real.prepare(task)?, divert }))
    }
}

type Floats = Array<f32>;
type Program = fn(&Floats, Floats) -> Result<Vec<Floats>>;

/// Each takes an array that stays held, and one that it may write over. On whole numbers they are
/// exact, so any device must give the CPU's bits.
const PROGRAMS: &[Program] = &[
    |held, spent| Ok(vec![spent * 2.0 + held, held - 1.0]),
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
        Ok(vec![spent.min(1)?, &spent + held, spent])
    },
    |held, spent| Ok(vec![((spent - held).cumsum(1)? + held).sort(0)?]),
];

fn inputs(device: &Device, columns: usize) -> Result<(Floats, Floats)> {
    let make =
        |period| device.from_vec((0..9 * columns).map(|i| (i % period) as f32).collect(), [9, columns]);
    Ok((make(5)?, make(7)?))
}

fn with_faulty_devices(cx: &Context, body: impl FnOnce(&Device) -> Outcome) -> Outcome {
    cx.intercepted::<Faulty>(|| body(&cx.device()))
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
        for program in 0..PROGRAMS.len() {
            for spared in 0.. {
                let place = format!("program {program}, after {spared} calls");
                let has_struck = survive(device, program, call, spared)
                    .map_err(|stop| Stop::Failed(format!("{place}: {stop:?}")))?;
                ensure!(device.stats().bytes_live == 0, "{place}: leaked {:?}", device.stats());
                if !has_struck {
                    ensure!(spared > 0, "{place}: the fault never struck");
                    break;
                }
            }
        }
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
        ensure!(injected.is_some() && read.as_ref().err() == injected.as_ref(), "{:?}", read.err());
        check_equal(&x, &[300], &[3000; 300])
    })
}
