//! The conformance suite: one body of cases, run on every device.
//!
//! A case is a function in a file of [`mod@cases`], written with [`prelude`]. [`harness`] runs each in
//! a process whose active device is the one under test.

#![allow(missing_docs, reason = "nothing outside the suite uses these items")]

/// wasm has no standard output.
#[cfg(target_family = "wasm")]
macro_rules! println {
    () => { println!("") };
    ($($text:tt)+) => { $crate::harness::browser::print(&format!($($text)+)) };
}

pub mod accuracy;
pub mod calculus;
pub mod cases;
pub mod distributed;
pub mod fixture;
pub mod harness;
pub mod oracle;
pub mod programs;

/// What a file of cases imports.
pub mod prelude {
    pub use fusor::prelude::*;

    pub use crate::fixture::Fixture;
    pub use crate::harness::case::{Case, Context, Outcome, Stop, fail, skip};
    pub use crate::harness::check::{check_close, check_equal, check_error, check_same, check_within};
    pub use crate::oracle::Sample;
    pub use crate::{cases, ensure};
}
