//! An archive that is read, and changed, one member at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use fusor_core::error;

use super::fault::FileFault;
use super::input::{Input, NO_PATH};
use super::member::{Member, MemberData, Notes};
use super::source::{self, OpenFile};
use super::{atomic, elements, npz, safetensors};
use crate::{AnyArray, Array, DynArray, Element, Error, Result};

/// The kind of file that an [`Archive`] is saved as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArchiveFormat {
    /// `.npz`, as `numpy.savez` writes it.
    Npz,
    /// `.npz` with deflated members, as `numpy.savez_compressed` writes it.
    NpzCompressed,
    /// safetensors.
    Safetensors,
}

/// A `.npz` or safetensors file, of which members load one at a time.
///
/// Saving it keeps all that you did not change, including the members that are no arrays and the
/// metadata. Those are copied from the file, which stays open, and never reach a device.
///
/// ```
/// # use fusor::{io, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// # io::save_safetensors(&path, [("bias", &Array::<f32>::ones([3])?), ("weight", &Array::eye(3)?)])?;
/// let mut archive = io::Archive::open(&path)?;
/// let listed: Vec<_> = archive.members().map(|member| member.to_string()).collect();
/// assert_eq!(listed, ["bias: f32 [3]", "weight: f32 [3, 3]"]);
///
/// let doubled = archive.load::<f32>("bias")? * 2.0;
/// archive.insert("bias", &doubled)?;
/// archive.save(&path)?;
/// # Ok::<(), Error>(())
/// ```
pub struct Archive {
    format: ArchiveFormat,
    entries: BTreeMap<String, HeldMember>,
    /// The position of the next new member.
    end: usize,
    pub(super) notes: Notes,
    source: Option<OpenFile>,
}

struct HeldMember {
    member: Member,
    body: MemberData,
    /// Members are listed and saved in this order.
    position: usize,
}

// A read starts by seeking, so one that panicked leaves nothing behind.
impl std::panic::UnwindSafe for Archive {}
impl std::panic::RefUnwindSafe for Archive {}

impl Archive {
    /// An archive with no members, and no file yet.
    ///
    /// ```
    /// # use fusor::{io::{Archive, ArchiveFormat}, prelude::*};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let mut archive = Archive::new(ArchiveFormat::Safetensors);
    /// archive.insert("weight", &Array::<f32>::eye(3)?)?;
    /// archive.metadata_mut().insert("format".into(), "pt".into());
    /// archive.save(&path)?;
    /// assert_eq!(Archive::open(&path)?.metadata()["format"], "pt");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new(format: ArchiveFormat) -> Self {
        Self { format, entries: BTreeMap::new(), end: 0, notes: Notes::default(), source: None }
    }

    /// Lists a file, and loads nothing. Its contents tell the format, whatever its name.
    ///
    /// # Errors
    /// [`Io`](Error::Io) if the file cannot be read. [`Format`](Error::Format) if it is neither
    /// format, or its index is damaged. A damaged member of a `.npz` is listed as that.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::list(path.as_ref(), Input::open(path.as_ref())?)
    }

    /// [`open`](Self::open) for the bytes of a file, such as a `Vec<u8>`. It keeps them, and copies none.
    ///
    /// # Errors
    /// [`Format`](Error::Format), as for a file.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::list(NO_PATH.as_ref(), Input::of(bytes))
    }

    fn list(path: &Path, mut file: Input) -> Result<Self> {
        let open = || {
            let unknown = || {
                FileFault::format("it is not a .npz or safetensors file; a .npy loads with `load_npy_dyn`")
            };
            let format = OpenFile::format_of(&mut file)?.ok_or_else(unknown)?;
            OpenFile::open(path, file, format)
        };
        let (source, listing) = open().map_err(|fault| fault.at(path))?;
        let end = listing.members.len();
        let entries = listing.members.into_iter().enumerate().map(|(position, listed)| {
            (
                listed.member.name.clone(),
                HeldMember { member: listed.member, body: MemberData::Kept(position), position },
            )
        });
        Ok(Self {
            format: listing.format,
            entries: entries.collect(),
            end,
            notes: listing.notes,
            source: Some(source),
        })
    }

    /// The kind of file that it is saved as. A `.npz` with any deflated member is compressed.
    pub fn format(&self) -> ArchiveFormat {
        self.format
    }

    /// Every member, in the file's order, and then those that were added.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.in_order().into_iter().map(|entry| &entry.member)
    }

    /// The member called `name`, if there is one.
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.entries.get(name).map(|entry| &entry.member)
    }

    /// Loads one array of `T`s onto the active device.
    ///
    /// # Errors
    /// Those of [`load_dyn`](Self::load_dyn), and [`Format`](Error::Format) if the member holds
    /// another element type or the device lacks `T`.
    pub fn load<T: Element>(&self, name: &str) -> Result<Array<T>> {
        if let Ok(found) = self.entry("load", name)?.member.dtype {
            elements::expect(found, T::DTYPE, "load it with `load_dyn`, and `cast`")
                .map_err(|fault| self.error("load", fault.in_array(name)))?;
        }
        self.load_dyn(name)?.typed()
    }

    /// Loads one array of any element type onto the active device, as
    /// [`load_npy_dyn`](super::load_npy_dyn) does. An array that was inserted comes back as it is.
    ///
    /// # Errors
    /// [`Io`](Error::Io) if the file cannot be read. [`Format`](Error::Format) if the member is
    /// missing, damaged or no array, or if the file has been written over since it was opened.
    pub fn load_dyn(&self, name: &str) -> Result<DynArray> {
        let HeldMember { member, body, .. } = self.entry("load_dyn", name)?;
        let loaded = match (&member.dtype, body) {
            (Err(reason), _) => {
                Err(FileFault::format(format_args!("{name:?} is no array that loads: {reason}")))
            }
            (_, MemberData::Kept(index)) => self.source().load(*index, name),
            (_, MemberData::Inserted(array)) => Ok(array.clone()),
            (_, MemberData::Word(_)) => unreachable!("no archive holds one"),
        };
        loaded.map_err(|fault| self.error("load_dyn", fault))
    }

    /// Reads a member of a `.npz` that is one string, such as the `format` of a SciPy sparse matrix,
    /// or a file of UTF-8 text.
    ///
    /// # Errors
    /// Those of [`strings`](Self::strings), and [`Format`](Error::Format) unless it is one string.
    pub fn string(&self, name: &str) -> Result<String> {
        let [string] = self.strings(name)?.try_into().map_err(|strings: Vec<_>| {
            let count = strings.len();
            self.error(
                "string",
                FileFault::format(format_args!("{name:?} holds {count} strings; use `strings`")),
            )
        })?;
        Ok(string)
    }

    /// Reads a member of a `.npz` that is an array of strings, in row-major order.
    ///
    /// # Errors
    /// [`Io`](Error::Io) if the file cannot be read. [`Format`](Error::Format) if the member is
    /// missing, damaged or not text, or takes over 16 MiB.
    pub fn strings(&self, name: &str) -> Result<Vec<String>> {
        let HeldMember { member, body, .. } = self.entry("strings", name)?;
        let strings = match body {
            MemberData::Kept(index) => self.source().strings(*index).map_err(|fault| fault.in_array(name)),
            MemberData::Inserted(_) | MemberData::Word(_) => Ok(None),
        };
        let other = || FileFault::format(format_args!("there are no strings in {member}"));
        strings.and_then(|strings| strings.ok_or_else(other)).map_err(|fault| self.error("strings", fault))
    }

    /// The `__metadata__` of safetensors. A `.npz` has none.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.notes.metadata
    }

    /// The `__metadata__`, to change. A `.npz` cannot be saved with any.
    pub fn metadata_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.notes.metadata
    }

    /// Adds `array`, or puts it in the place of the member called `name`. It is evaluated when the
    /// archive is saved.
    ///
    /// # Errors
    /// [`InvalidArgument`](Error::InvalidArgument) for a name that the format cannot hold.
    pub fn insert(&mut self, name: &str, array: &(impl AnyArray + ?Sized)) -> Result<()> {
        self.insert_as("insert", name.into(), array.to_dyn())
    }

    pub(super) fn insert_as(&mut self, op: &'static str, name: String, array: DynArray) -> Result<()> {
        match self.format {
            ArchiveFormat::Safetensors => safetensors::check_name(op, &name)?,
            _ => npz::check_name(op, &name)?,
        }
        let position = self.entries.get(&name).map_or(self.end, |old| old.position);
        self.end += 1;
        let member =
            Member { name: name.clone(), shape: Some(array.shape().to_vec()), dtype: Ok(array.dtype()) };
        self.entries.insert(name, HeldMember { member, body: MemberData::Inserted(array), position });
        Ok(())
    }

    /// Takes out the member called `name`, and returns what it was, if there is one.
    pub fn remove(&mut self, name: &str) -> Option<Member> {
        self.entries.remove(name).map(|entry| entry.member)
    }

    /// Saves it at `path`, in the place of whatever is there. That may be the file that it was
    /// opened from, and the archive can still be used afterwards.
    ///
    /// # Errors
    /// [`Io`](Error::Io) if the file cannot be written. [`Format`](Error::Format) for a dtype or
    /// metadata that the format lacks, or if the opened file has been written over since. And those
    /// of evaluation. An old file at `path` is then untouched.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if let Some(lost) = self.notes.lost_in(self.format) {
            return Err(error::format(path, format_args!("this format has no place for {lost}")));
        }
        let members: Vec<_> =
            self.in_order().iter().map(|entry| (&*entry.member.name, &entry.body)).collect();
        atomic::replace(path, |file| {
            source::write(file, self.format, &members, &self.notes, self.source.as_ref())
        })
    }

    fn in_order(&self) -> Vec<&HeldMember> {
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| entry.position);
        entries
    }

    fn entry(&self, op: &'static str, name: &str) -> Result<&HeldMember> {
        let missing = || FileFault::format(format_args!("it has no member {name:?}; `members` lists them"));
        self.entries.get(name).ok_or_else(|| self.error(op, missing()))
    }

    fn source(&self) -> &OpenFile {
        self.source.as_ref().expect("only an archive that was opened has kept members")
    }

    /// Names the file in `fault`, or else the call.
    fn error(&self, op: &'static str, fault: FileFault) -> Error {
        match (&self.source, fault) {
            (Some(source), fault) => fault.at(&source.path),
            (None, FileFault::Format(reason)) => error::invalid(op, reason),
            (None, FileFault::Io(cause)) => error::invalid(op, cause),
            (None, FileFault::Other(error)) => error,
        }
    }
}

/// Prints the format, the file and the members.
impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive")
            .field("format", &self.format)
            .field("path", &self.source.as_ref().map(|source| &source.path))
            .field("members", &self.members().collect::<Vec<_>>())
            .finish()
    }
}
