//! Files: NumPy's `.npy` and `.npz`, and safetensors.
//!
//! Arrays load onto the active device, through at most one copy of their data in host memory. Sizes
//! that a header claims are held against the file's before anything is allocated. A save is atomic:
//! the new file takes the place of the old one only once it is whole.
//!
//! ```
//! # use fusor::{io, prelude::*};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("a.npy");
//! let a = Array::from_vec(vec![1_i32, 2, 3, 4, 5, 6], [2, 3])?;
//! io::save_npy(&path, &a.t())?;
//! assert_eq!(io::load_npy::<i32>(&path)?.to_vec()?, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), Error>(())
//! ```
//!
//! [`load_npz`] and [`load_safetensors`] give all the arrays of a file. An [`Archive`] lists a file,
//! loads one member at a time, and keeps what you do not change. Each way to load has a form that takes a file's
//! bytes, such as [`load_npy_bytes`], for a browser or an `include_bytes!`.

mod archive;
pub(crate) mod atomic;
mod claim;
mod descr;
mod dictionary;
pub(crate) mod elements;
pub(crate) mod fault;
mod float8;
pub(crate) mod header;
mod input;
mod maps;
mod member;
pub(crate) mod npy;
mod npz;
pub(crate) mod origin;
mod quiet;
mod safetensors;
mod source;
pub(crate) mod sparse;
mod strings;
pub(crate) mod sweeper;

pub use self::archive::{Archive, ArchiveFormat};
pub use self::maps::{
    load_npz, load_npz_bytes, load_safetensors, load_safetensors_bytes, save_npz, save_npz_compressed,
    save_safetensors,
};
pub use self::member::Member;
pub use self::npy::{load_npy, load_npy_bytes, load_npy_dyn, load_npy_dyn_bytes, save_npy};
