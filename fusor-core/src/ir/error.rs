//! The one error type.

use std::fmt;
use std::path::PathBuf;

use crate::DType;
use crate::ir::info::{BackendKind, DeviceId};

/// `Result` with fusor's [`Error`] as its default error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the operation, what it was given, and the way out.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// Two shapes do not fit together; `expected` says how they should.
    #[non_exhaustive]
    ShapeMismatch { op: &'static str, left: Vec<usize>, right: Vec<usize>, expected: &'static str },
    /// An axis is not one of the array's.
    #[non_exhaustive]
    InvalidAxis { op: &'static str, axis: isize, shape: Vec<usize> },
    /// A position lies outside an axis of length `len`.
    #[non_exhaustive]
    IndexOutOfRange { op: &'static str, index: i128, len: usize },
    /// Any other wrong argument.
    #[non_exhaustive]
    InvalidArgument { op: &'static str, reason: String },
    /// An array's element type is not the one asked for.
    #[non_exhaustive]
    DTypeMismatch { op: &'static str, expected: DType, found: DType },
    /// The device cannot compute with this element type.
    #[non_exhaustive]
    UnsupportedDType { dtype: DType, device: DeviceId },
    /// Operands live on different devices.
    #[non_exhaustive]
    DeviceMismatch { op: &'static str, left: DeviceId, right: DeviceId },
    /// A backend is not compiled in, or its driver is missing.
    #[non_exhaustive]
    BackendUnavailable { backend: BackendKind, reason: String },
    /// No device answers to the request.
    #[non_exhaustive]
    DeviceNotFound { reason: String },
    /// An allocation of `bytes` failed. Every array is whole, and the same read can be tried again.
    #[non_exhaustive]
    OutOfMemory { device: DeviceId, bytes: u64 },
    /// `size` is past `limit`; `unit` says what both count.
    #[non_exhaustive]
    TooLarge { op: &'static str, size: u128, limit: u128, unit: &'static str },
    /// The device stopped working. Its arrays are gone; other devices go on.
    #[non_exhaustive]
    DeviceLost { device: DeviceId, reason: String },
    /// A kernel did not compile; `log` is the driver's.
    #[non_exhaustive]
    Compile { device: DeviceId, log: String },
    /// A driver call failed.
    #[non_exhaustive]
    Driver { device: DeviceId, reason: String },
    /// A matrix is singular or not positive definite, or its factorisation did not converge.
    #[non_exhaustive]
    Linalg { op: &'static str, reason: String },
    /// A file could not be opened, read or written.
    #[non_exhaustive]
    Io { path: PathBuf, kind: std::io::ErrorKind, reason: String },
    /// A file's contents are damaged, or of a kind that fusor does not hold.
    #[non_exhaustive]
    Format { path: PathBuf, reason: String },
    /// A rank of a distributed job failed.
    #[non_exhaustive]
    Rank { rank: usize, reason: String },
    /// A closure given to `jit`, a loop, `vmap` or a derivative did what a recording cannot; `reason` says what to do instead.
    #[non_exhaustive]
    Traced { op: &'static str, reason: String },
    /// An operation gave a NaN or an infinity while `set_check_finite` was on; `reason` has its source line.
    #[non_exhaustive]
    NotFinite { op: &'static str, reason: String },
    /// In a browser, where nothing may block, the call would have to wait for the GPU; `instead` names the async way.
    #[non_exhaustive]
    WouldBlock { op: &'static str, instead: &'static str },
    /// A program's own failure, made by [`Error::other`].
    #[non_exhaustive]
    Other { reason: String },
}

impl Error {
    /// A failure of your own, for a closure that must return this type: a task's body, a rank's
    /// program or a kernel's host function. As `map_err(Error::other)`, it wraps any other error.
    pub fn other(reason: impl fmt::Display) -> Self {
        Self::Other { reason: reason.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShapeMismatch { op, left, right, expected } => {
                write!(f, "{op}: shapes {left:?} and {right:?} do not fit: {expected}")
            }
            Self::InvalidAxis { op, axis, shape } => {
                write!(f, "{op}: axis {axis} is out of range for shape {shape:?}; ")?;
                match shape.len() {
                    0 => write!(f, "a 0-d array has no axes"),
                    rank => write!(f, "use -{rank} to {}", rank - 1),
                }
            }
            Self::IndexOutOfRange { op, index, len } => {
                write!(f, "{op}: index {index} is out of range for an axis of length {len}")
            }
            Self::InvalidArgument { op, reason }
            | Self::Linalg { op, reason }
            | Self::Traced { op, reason }
            | Self::NotFinite { op, reason } => write!(f, "{op}: {reason}"),
            Self::DTypeMismatch { op, expected, found } => {
                write!(f, "{op}: expected {expected} elements but found {found}; convert with `cast`")
            }
            Self::UnsupportedDType { dtype, device } => write!(
                f,
                "{device} does not support {dtype}; `cast` to a type that it has, or use another device"
            ),
            Self::DeviceMismatch { op, left, right } => write!(
                f,
                "{op}: the operands are on different devices, {left} and {right}; move one with `to_device`"
            ),
            Self::BackendUnavailable { backend, reason } => {
                write!(f, "the {backend} backend is not available: {reason}")
            }
            Self::DeviceNotFound { reason } => write!(f, "no such device: {reason}"),
            Self::OutOfMemory { device, bytes } => write!(
                f,
                "{device} is out of memory for {bytes} more bytes; drop some arrays or raise the limit, \
                 then try again"
            ),
            Self::TooLarge { op, size, limit, unit } => {
                write!(f, "{op}: too large: {size} {unit} is past the limit of {limit}; split the work")
            }
            Self::DeviceLost { device, reason } => {
                write!(f, "{device} was lost, and its arrays with it; use another device: {reason}")
            }
            Self::Compile { device, log } => write!(f, "a kernel did not compile on {device}:\n{log}"),
            Self::Driver { device, reason } => write!(f, "the driver of {device} failed: {reason}"),
            Self::Io { path, reason, .. } | Self::Format { path, reason } => {
                write!(f, "{}: {reason}", path.display())
            }
            Self::Rank { rank, reason } => write!(f, "rank {rank} failed: {reason}"),
            Self::WouldBlock { op, instead } => {
                write!(f, "{op}: it would wait for the GPU, which a browser forbids; {instead}")
            }
            Self::Other { reason } => f.write_str(reason),
        }
    }
}

/// The variant and the message, which is what `unwrap` and a `main` that returns `Err` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! name_among {
            ($($variant:ident)*) => {
                match self {
                    $(Self::$variant { .. } => stringify!($variant),)*
                }
            };
        }
        let name = name_among! {
            ShapeMismatch InvalidAxis IndexOutOfRange InvalidArgument DTypeMismatch UnsupportedDType
            DeviceMismatch BackendUnavailable DeviceNotFound OutOfMemory TooLarge DeviceLost
            Compile Driver Linalg Io Format Rank Traced NotFinite WouldBlock Other
        };
        write!(f, "{name}({self})")
    }
}

impl std::error::Error for Error {}

/// The `op` of an error from deep inside an operation, which cannot know what the user called.
pub const UNNAMED: &str = "fusor";

/// Gives an [`UNNAMED`] error the name of the call that failed. `take_with` is called `take`.
#[cold]
pub fn named(call: &'static str, mut error: Error) -> Error {
    if let Error::ShapeMismatch { op, .. }
    | Error::InvalidAxis { op, .. }
    | Error::IndexOutOfRange { op, .. }
    | Error::InvalidArgument { op, .. }
    | Error::DeviceMismatch { op, .. }
    | Error::TooLarge { op, .. }
    | Error::Traced { op, .. }
    | Error::NotFinite { op, .. }
    | Error::WouldBlock { op, .. }
    | Error::DTypeMismatch { op, .. }
    | Error::Linalg { op, .. } = &mut error
        && *op == UNNAMED
    {
        *op = call.trim_start_matches("try_").trim_end_matches("_with");
    }
    error
}

/// The variants are closed to other crates, so fusor's own build them by these, out of users' sight.
macro_rules! constructors {
    ($($name:ident($($parameters:tt)*) = $variant:ident $fields:tt;)*) => {$(
        #[doc = concat!("[`Error::", stringify!($variant), "`].")]
        pub fn $name($($parameters)*) -> Error {
            Error::$variant $fields
        }
    )*};
}

constructors! {
    shape_mismatch(op: &'static str, left: &[usize], right: &[usize], expected: &'static str) =
        ShapeMismatch { op, left: left.to_vec(), right: right.to_vec(), expected };
    invalid_axis(op: &'static str, axis: isize, shape: &[usize]) =
        InvalidAxis { op, axis, shape: shape.to_vec() };
    index_out_of_range(op: &'static str, index: i128, len: usize) = IndexOutOfRange { op, index, len };
    invalid(op: &'static str, reason: impl fmt::Display) = InvalidArgument { op, reason: reason.to_string() };
    dtype_mismatch(op: &'static str, expected: DType, found: DType) = DTypeMismatch { op, expected, found };
    unavailable(backend: BackendKind, reason: impl fmt::Display) =
        BackendUnavailable { backend, reason: reason.to_string() };
    device_not_found(reason: impl fmt::Display) = DeviceNotFound { reason: reason.to_string() };
    out_of_memory(device: DeviceId, bytes: usize) = OutOfMemory { device, bytes: bytes as u64 };
    too_large(op: &'static str, size: u128, limit: u128, unit: &'static str) =
        TooLarge { op, size, limit, unit };
    device_lost(device: DeviceId, reason: impl fmt::Display) =
        DeviceLost { device, reason: reason.to_string() };
    compile(device: DeviceId, log: impl fmt::Display) = Compile { device, log: log.to_string() };
    driver(device: DeviceId, reason: impl fmt::Display) = Driver { device, reason: reason.to_string() };
    linalg(op: &'static str, reason: impl fmt::Display) = Linalg { op, reason: reason.to_string() };
    traced(op: &'static str, reason: impl fmt::Display) = Traced { op, reason: reason.to_string() };
    not_finite(op: &'static str, reason: impl fmt::Display) = NotFinite { op, reason: reason.to_string() };
    would_block(op: &'static str, instead: &'static str) = WouldBlock { op, instead };
    io(path: impl Into<PathBuf>, cause: &std::io::Error) =
        Io { path: path.into(), kind: cause.kind(), reason: cause.to_string() };
    format(path: impl Into<PathBuf>, reason: impl fmt::Display) =
        Format { path: path.into(), reason: reason.to_string() };
    rank(rank: usize, reason: impl fmt::Display) = Rank { rank, reason: reason.to_string() };
}
