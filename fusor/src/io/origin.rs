//! Where a loaded array came from.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use fusor_ops::Tensor;

use super::fault::FileFault;
use super::float8::Float8;
use crate::{DynArray, Error};

pub(crate) struct FileOrigin {
    pub(super) path: PathBuf,
    /// Its name in an archive.
    pub(super) name: Option<String>,
    /// The 8-bit floats that it was widened from, and is saved as again.
    pub(super) float8: Option<Float8>,
}

impl FileOrigin {
    pub(super) fn of(self, tensor: Tensor) -> DynArray {
        DynArray { tensor, origin: Some(Arc::new(self)) }
    }

    /// An error that names the file and the array.
    pub fn error(&self, reason: impl Display) -> Error {
        let fault = FileFault::format(reason);
        match &self.name {
            Some(name) => fault.in_array(name).at(&self.path),
            None => fault.at(&self.path),
        }
    }
}
