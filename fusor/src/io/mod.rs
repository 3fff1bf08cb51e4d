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

pub(crate) mod atomic;
pub(crate) mod elements;
pub(crate) mod fault;
pub(crate) mod header;
mod npy;
mod npz;
mod safetensors;

use std::collections::BTreeMap;

use fusor_core::graph::Node;
use fusor_core::{Result, error};

pub use self::npy::{load_npy, load_npy_dyn, save_npy};
pub use self::npz::{load_npz, save_npz, save_npz_compressed};
pub use self::safetensors::{load_safetensors, save_safetensors};
use crate::AnyArray;
use crate::dyn_array::node_of;

/// The arrays of an archive to be saved, by name.
fn named(
    op: &'static str,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AnyArray)>,
) -> Result<BTreeMap<String, Node>> {
    let mut nodes = BTreeMap::new();
    for (name, array) in arrays {
        if nodes.insert(name.as_ref().to_owned(), node_of(&array).clone()).is_some() {
            return Err(error::invalid(op, format_args!("two arrays are called {:?}", name.as_ref())));
        }
    }
    Ok(nodes)
}
