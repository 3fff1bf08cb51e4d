//! What an archive holds.

use std::collections::BTreeMap;
use std::fmt;

use super::ArchiveFormat;
use crate::{DType, DynArray};

/// What an [`Archive`](super::Archive) says of one of its members, without loading it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// NumPy's name for it, without `.npy`, or its name in safetensors.
    pub name: String,
    /// The extent of each axis. Records, damaged members and other files have none.
    pub shape: Option<Vec<usize>>,
    /// The type of the elements that it loads as, or why it is no array.
    pub dtype: Result<DType, String>,
}

/// Prints as `data: f32 [2, 3]`, or with the reason why it is no array.
impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.dtype {
            Ok(dtype) => write!(f, "{}: {dtype} {:?}", self.name, self.shape.as_deref().unwrap_or_default()),
            Err(reason) => write!(f, "{}: {reason}", self.name),
        }
    }
}

/// What a file's index says.
pub(super) struct Listing {
    pub format: ArchiveFormat,
    /// In the file's order, with names that all differ.
    pub members: Vec<Listed>,
    pub notes: Notes,
}

pub(super) struct Listed {
    pub member: Member,
    pub loading: Loading,
}

/// What loading a whole archive does with a member.
pub(super) enum Loading {
    Loads,
    /// Leaves it out, for this reason. Saving what was loaded would lose it.
    PassedOver(String),
    /// Fails, for this reason, since it may be an array.
    Fails(String),
    /// A folder's entry, which holds nothing.
    NothingToLoad,
}

impl Listed {
    pub fn array(name: String, shape: Vec<usize>, dtype: DType) -> Self {
        Self { member: Member { name, shape: Some(shape), dtype: Ok(dtype) }, loading: Loading::Loads }
    }

    pub fn no_array(
        name: String,
        shape: Option<Vec<usize>>,
        reason: String,
        loading: fn(String) -> Loading,
    ) -> Self {
        Self { member: Member { name, shape, dtype: Err(reason.clone()) }, loading: loading(reason) }
    }
}

/// What an archive holds besides its members.
#[derive(Default)]
pub(super) struct Notes {
    /// The `__metadata__` of safetensors.
    pub metadata: BTreeMap<String, String>,
    /// The comment of a zip archive.
    pub comment: Vec<u8>,
}

impl Notes {
    /// Names those of them that `format` has no place for.
    pub fn lost_in(&self, format: ArchiveFormat) -> Option<&'static str> {
        match format {
            ArchiveFormat::Safetensors => (!self.comment.is_empty()).then_some("the archive's comment"),
            _ => (!self.metadata.is_empty()).then_some("__metadata__"),
        }
    }
}

/// Where a member's contents are.
pub(super) enum MemberData {
    /// In the file that was opened, at this position of its [`Listing`].
    Kept(usize),
    Inserted(DynArray),
    /// One ASCII string, such as the `format` of a sparse matrix. It is only written, and only to a `.npz`.
    Word(&'static str),
}
