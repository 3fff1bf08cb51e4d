//! Filters and spectra of signals, with the conventions of SciPy's `signal`.

pub mod design;
mod matrix;
pub mod recursive;
pub mod resample;
pub mod rolling;
pub mod spectra;
mod windows;

pub use self::windows::{Window, get_window};
