//! Wraps a driver's queue: it ends submissions, tracks which work has finished, and waits for it.
//!
//! Commands fill a *window* of 256 shares. A tiny kernel takes one share, and one as long as the device's
//! budget takes all. A full window is submitted with a fence, and the host may run four windows ahead.
//! In a browser nothing can hold the host back, but the program's own `await`s.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::time::Duration;

use fusor_core::ir::info::{DeviceId, DeviceInfo, DeviceKind, device_id};
use fusor_core::runtime::Counters;
use fusor_core::runtime::wait::CAN_BLOCK;
use fusor_core::{Error, Result, error};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use web_time::Instant;

use super::budget;
use crate::driver::Driver;
use crate::{GpuWork, exit};

/// The shares between two of the fences that end a submission and hold the host back.
const WINDOW: usize = 256;
/// The windows that the host may run ahead of the device.
const WINDOWS_AHEAD: usize = 4;
/// How long a wait polls before it sleeps. Waking a thread takes longer than many kernels do.
const POLLING: Duration = Duration::from_millis(2);

/// How much of a window a command takes. Each takes a share at least, and the whole budget takes all.
#[derive(Clone, Copy)]
pub(super) struct WindowShare(usize);

/// A driver's fence, and the epoch that it ends.
pub(super) struct Mark<D: Driver> {
    fence: LeakOnExit<D::Fence>,
    epoch: u64,
}

/// A driver's object, which is leaked instead of dropped once the process is exiting.
pub(super) struct LeakOnExit<T>(Option<T>);

impl<T> LeakOnExit<T> {
    pub fn new(object: T) -> Self {
        Self(Some(object))
    }
}

impl<T> std::ops::Deref for LeakOnExit<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl<T> std::ops::DerefMut for LeakOnExit<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("taken only on drop")
    }
}

impl<T> Drop for LeakOnExit<T> {
    fn drop(&mut self) {
        match exit::permit() {
            Some(_permit) => drop(self.0.take()),
            None => std::mem::forget(self.0.take()),
        }
    }
}

/// Where the waiting thread leaves its answer for a future.
#[derive(Default)]
struct Answer {
    result: Option<Result<()>>,
    waker: Option<Waker>,
}

type WaitRequest<D> = (Arc<Mark<D>>, Arc<Mutex<Answer>>);

pub(super) struct Queue<D: Driver> {
    pub driver: D,
    pub device: DeviceId,
    counters: Arc<Counters>,
    polling: Duration,
    lost: OnceCell<Error>,
    /// The most work of one submission.
    pub budget: GpuWork,
    /// The shares taken of the open window.
    shares: AtomicUsize,
    /// Held from counting a long command to queueing it, or those of many threads might share a window.
    turn: Mutex<()>,
    windows: Mutex<VecDeque<Mark<D>>>,
    /// Each mark ends an epoch. They count from 1.
    epoch: AtomicU64,
    finished_epoch: AtomicU64,
    waiter: OnceCell<mpsc::Sender<WaitRequest<D>>>,
}

impl<D: Driver> Queue<D> {
    pub fn open(
        info: &DeviceInfo,
        counters: Arc<Counters>,
        open: impl FnOnce() -> Result<D>,
    ) -> Result<Arc<Self>> {
        let device = device_id(info.backend, info.id);
        let driver = exit::loading(open).unwrap_or_else(|| Err(exiting(device)))?;
        // A software device needs the cores that polling would take.
        let software = info.kind == DeviceKind::Software;
        let queue = Arc::new(Self {
            budget: budget::of(&driver, info)?,
            driver,
            device,
            counters,
            polling: if software || !CAN_BLOCK { Duration::ZERO } else { POLLING },
            lost: OnceCell::new(),
            shares: AtomicUsize::new(0),
            turn: Mutex::new(()),
            windows: Mutex::default(),
            epoch: AtomicU64::new(1),
            finished_epoch: AtomicU64::new(0),
            waiter: OnceCell::new(),
        });
        if software {
            let queue = queue.clone();
            exit::on_exit(move |deadline| {
                if let Ok(mark) = queue.mark() {
                    exit::wait_until(deadline, || queue.has_passed(&mark) != Ok(false));
                }
            });
        }
        Ok(queue)
    }

    /// Calls the driver, unless the device is lost or the process is exiting.
    pub fn call<R>(&self, call: impl FnOnce(&D) -> Result<R>) -> Result<R> {
        if let Some(lost) = self.lost.get() {
            return Err(lost.clone());
        }
        let _permit = exit::permit().ok_or_else(|| exiting(self.device))?;
        call(&self.driver).inspect_err(|error| {
            if matches!(error, Error::DeviceLost { .. }) {
                self.lost.get_or_init(|| error.clone());
            }
        })
    }

    /// [`Queue::call`] for a call that may load libraries.
    pub fn call_loading<R>(&self, call: impl FnOnce(&D) -> Result<R>) -> Result<R> {
        exit::loading(|| self.call(call)).unwrap_or_else(|| Err(exiting(self.device)))
    }

    pub fn share(&self, work: GpuWork) -> WindowShare {
        WindowShare(work.fits(self.budget.per(WINDOW)).min(WINDOW - 1) + 1)
    }

    /// Queues a command, in a new window if the open one has no room for its `share`.
    pub fn command(
        &self,
        WindowShare(share): WindowShare,
        call: impl FnOnce(&D) -> Result<()>,
    ) -> Result<()> {
        let _turn = if share > 1 { Some(self.call(|_| Ok(self.turn.lock()))?) } else { None };
        if self.shares.fetch_add(share, Relaxed) + share > WINDOW {
            self.shares.store(share, Relaxed);
            self.end_window()?;
        }
        self.call(call)
    }

    /// Starts a new window unless the open one has room for these many small `commands`. A sequence that repeats
    /// is then cut at the same places each time.
    pub fn keep_together(&self, commands: usize) -> Result<()> {
        if self.shares.load(Relaxed) + commands.min(WINDOW) > WINDOW {
            self.shares.store(0, Relaxed);
            self.end_window()?;
        }
        Ok(())
    }

    /// Submits the queued work, and waits if the host is far ahead: a driver keeps memory for each command.
    fn end_window(&self) -> Result<()> {
        if !CAN_BLOCK {
            return self.call(D::flush);
        }
        let mark = self.mark()?;
        self.call(D::flush)?;
        let mut windows = self.windows.lock();
        windows.push_back(mark);
        let oldest = if windows.len() > WINDOWS_AHEAD { windows.pop_front() } else { None };
        drop(windows);
        oldest.map_or(Ok(()), |oldest| self.wait(&oldest))
    }

    /// Counts a kernel, however many launches it was cut into.
    pub fn count_launch(&self) {
        self.counters.kernels_launched.fetch_add(1, Relaxed);
    }

    pub fn count_compilation(&self) {
        self.counters.kernels_compiled.fetch_add(1, Relaxed);
    }

    /// An epoch whose end comes after everything queued so far.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Whether the work of `epoch` is known to be done.
    pub fn has_finished(&self, epoch: u64) -> bool {
        epoch <= self.finished_epoch.load(SeqCst)
    }

    /// Marks the end of the queued work.
    pub fn mark(&self) -> Result<Mark<D>> {
        self.mark_with(D::fence)
    }

    /// Marks the end of the queued work with the fence that `call` gives.
    pub fn mark_with(&self, call: impl FnOnce(&D) -> Result<D::Fence>) -> Result<Mark<D>> {
        let epoch = self.epoch.fetch_add(1, SeqCst);
        Ok(Mark { fence: LeakOnExit::new(self.call(call)?), epoch })
    }

    /// Marks a command that may overtake the queued work, and so tells nothing about it.
    pub fn mark_aside(&self, call: impl FnOnce(&D) -> Result<D::Fence>) -> Result<Mark<D>> {
        Ok(Mark { fence: LeakOnExit::new(self.call(call)?), epoch: 0 })
    }

    pub fn has_passed(&self, mark: &Mark<D>) -> Result<bool> {
        let passed = self.call(|driver| driver.has_passed(&mark.fence))?;
        if passed {
            self.finished_epoch.fetch_max(mark.epoch, SeqCst);
        }
        Ok(passed)
    }

    /// Blocks until `mark` has passed.
    pub fn wait(&self, mark: &Mark<D>) -> Result<()> {
        if !self.poll_briefly(mark)? {
            self.call(|driver| driver.wait(&mark.fence))?;
            self.finished_epoch.fetch_max(mark.epoch, SeqCst);
        }
        Ok(())
    }

    fn poll_briefly(&self, mark: &Mark<D>) -> Result<bool> {
        let start = Instant::now();
        while !self.has_passed(mark)? {
            if start.elapsed() >= self.polling {
                return Ok(false);
            }
            std::thread::yield_now();
        }
        Ok(true)
    }

    /// Resolves when `mark` has passed, leaving a long wait to another thread, or to the browser.
    pub async fn passed(self: &Arc<Self>, mark: Arc<Mark<D>>) -> Result<()> {
        if self.poll_briefly(&mark)? {
            return Ok(());
        }
        if !CAN_BLOCK {
            return poll_fn(|context| {
                self.driver.wake_on_progress(context.waker());
                if self.has_passed(&mark)? { Poll::Ready(Ok(())) } else { Poll::Pending }
            })
            .await;
        }
        let answer = Arc::new(Mutex::new(Answer::default()));
        let waiter = self.waiter.get_or_try_init(|| self.start_waiter())?;
        waiter.send((mark, answer.clone())).map_err(|cause| error::driver(self.device, cause))?;
        poll_fn(|context| {
            let mut answer = answer.lock();
            answer.waker = Some(context.waker().clone());
            answer.result.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn start_waiter(self: &Arc<Self>) -> Result<mpsc::Sender<WaitRequest<D>>> {
        let (sender, requests) = mpsc::channel::<WaitRequest<D>>();
        let queue = self.clone();
        let serve = move || {
            for (mark, answer) in requests {
                let result = queue.wait(&mark);
                let mut answer = answer.lock();
                answer.result = Some(result);
                let waker = answer.waker.take();
                drop(answer);
                if let Some(waker) = waker {
                    waker.wake();
                }
            }
        };
        let thread = std::thread::Builder::new().name(format!("fusor {}", self.device)).spawn(serve);
        thread.map(|_| sender).map_err(|cause| error::driver(self.device, cause))
    }
}

fn exiting(device: DeviceId) -> Error {
    error::device_lost(device, exit::REASON)
}
