//! What a case is, what it is given, and how it ends.

use std::fmt::Display;
use std::panic::Location;

use fusor::{DType, Device, DeviceKind};
use serde::{Deserialize, Serialize};

use super::intercept::{Hooks, intercept};
use super::memory;
use super::worker::{self, Role};

/// A named test of one device.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub run: fn(&Context) -> Outcome,
    /// Whether it must have the machine to itself.
    pub alone: bool,
}

/// Lists functions as [`Case`]s. Those after `; alone:` run when nothing else does.
#[macro_export]
macro_rules! cases {
    ($($case:ident),* $(,)? $(; alone: $($alone:ident),* $(,)?)?) => {
        &[
            $($crate::harness::case::Case { name: stringify!($case), run: $case, alone: false },)*
            $($($crate::harness::case::Case { name: stringify!($alone), run: $alone, alone: true },)*)?
        ]
    };
}

/// How a case ends. A panic is a failure too, so `assert_eq!` serves.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a case did not pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Skipped(String),
    Failed(String),
}

impl<E: std::error::Error> From<E> for Stop {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::Failed(format!("{}: {error}", Location::caller()))
    }
}

/// Ends a case that cannot run here.
pub fn skip<T>(reason: impl Display) -> Outcome<T> {
    Err(Stop::Skipped(reason.to_string()))
}

/// Fails a case, naming the caller's line.
#[track_caller]
pub fn fail<T>(message: impl Display) -> Outcome<T> {
    Err(Stop::Failed(format!("{}: {message}", Location::caller())))
}

/// Fails the case unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr $(,)?) => {
        $crate::ensure!($condition, "{} is false", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => (),
            false => return $crate::harness::case::fail(format_args!($($message)+)),
        }
    };
}

/// What some work added to a device's statistics.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub launched: u64,
    pub compiled: u64,
    pub planned: u64,
    pub uploaded: u64,
    pub downloaded: u64,
    /// The most bytes live at once, above those live at the start.
    pub peak: u64,
}

/// Runs a case's body in a new process, with some environment added.
pub type Start<'a> = &'a (dyn Fn(&[(&str, &str)]) -> Outcome + Sync);

/// The device under test. It is the active one, and no other case uses it in this process meanwhile.
pub struct Context {
    pub(super) role: Role,
    pub(super) job: String,
}

impl Context {
    pub fn device(&self) -> Device {
        self.open().expect("the device under test opens")
    }

    /// [`Self::device`], for a case in which it may fail to open.
    pub fn open(&self) -> fusor::Result<Device> {
        Device::open(self.role.backend, self.role.id)
    }

    /// Skips the case where the device lacks `dtype`.
    pub fn require(&self, dtype: DType) -> Outcome {
        if self.device().supports(dtype) { Ok(()) } else { skip(format_args!("no {dtype}")) }
    }

    /// Skips the case where the device's floating-point arithmetic is not IEEE's.
    pub fn require_ieee(&self) -> Outcome {
        if self.device().info().ieee { Ok(()) } else { skip("not IEEE") }
    }

    /// Whether large arrays and many kernels are affordable: on the CPU and on hardware.
    pub fn is_large(&self) -> bool {
        !self.role.quick && self.device().info().kind != DeviceKind::Software
    }

    /// Skips the case unless [`Self::is_large`].
    pub fn require_large(&self) -> Outcome {
        if self.is_large() { Ok(()) } else { skip("large") }
    }

    /// Skips a case of many millions of elements on oclgrind, which would take hours or gigabytes.
    pub fn require_real_driver(&self) -> Outcome {
        if self.device().info().name.starts_with("Oclgrind") { skip("too large to simulate") } else { Ok(()) }
    }

    /// For a large case that holds more than [`memory::ALLOWANCE`] on the host: skips it unless
    /// `bytes` are to spare. List it after `alone:`.
    pub fn require_memory(&self, bytes: u64) -> Outcome {
        self.require_large()?;
        let limit = bytes + memory::ALLOWANCE;
        if memory::available().is_none_or(|available| available < limit) {
            return skip(format_args!("needs {} GiB of free memory", limit >> 30));
        }
        memory::set_limit(limit);
        Ok(())
    }

    /// `large` where that is affordable, else `small`.
    pub fn size<T>(&self, small: T, large: T) -> T {
        if self.is_large() { large } else { small }
    }

    /// Runs `work`, waits for the device, and says what it cost.
    pub fn count<R>(&self, work: impl FnOnce() -> Outcome<R>) -> Outcome<(R, Counts)> {
        let device = self.device();
        device.sync()?;
        device.reset_peak();
        let before = device.stats();
        let result = work()?;
        device.sync()?;
        let after = device.stats();
        let counts = Counts {
            launched: after.kernels_launched - before.kernels_launched,
            compiled: after.kernels_compiled - before.kernels_compiled,
            planned: after.plans_made - before.plans_made,
            uploaded: after.bytes_uploaded - before.bytes_uploaded,
            downloaded: after.bytes_downloaded - before.bytes_downloaded,
            peak: after.bytes_peak.saturating_sub(before.bytes_live),
        };
        Ok((result, counts))
    }

    /// Runs `body` in a new process with `environment` added, which must then exit with status 0.
    ///
    /// That process runs the case from its start, and ends after the first such call. The harness
    /// has not touched fusor there.
    pub fn in_new_process(&self, environment: &[(&str, &str)], body: impl FnOnce() -> Outcome) -> Outcome {
        let body = || {
            // No variable can name the default device there.
            if cfg!(target_family = "wasm") {
                fusor::set_device(&self.device());
            }
            body()
        };
        self.in_new_processes(|start| start(environment), body)
    }

    /// Runs `body` in a new process whose devices go through `H`.
    pub fn intercepted<H: Hooks>(&self, body: impl FnOnce() -> Outcome) -> Outcome {
        let body = || {
            intercept::<H>();
            fusor::set_device(&self.device());
            body()
        };
        self.in_new_processes(|start| start(&[]), body)
    }

    /// [`Self::in_new_process`] for a case that sets files up first, or needs several processes.
    pub fn in_new_processes(
        &self,
        parent: impl FnOnce(Start<'_>) -> Outcome,
        body: impl FnOnce() -> Outcome,
    ) -> Outcome {
        if self.role.single {
            worker::exit_with(body())
        }
        parent(&|environment| worker::run_single(self.role, &self.job, environment))
    }
}
