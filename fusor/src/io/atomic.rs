//! Replacing a file all at once: a draft is written beside it, and then renamed over it.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use fusor_core::Result;

use super::claim::{self, DraftClaim};
use super::fault::{FileFault, check_regular};
use super::sweeper::Sweeper;

/// A new file beside the one that it will replace. Dropping it deletes it.
pub(crate) struct DraftFile {
    file: File,
    /// Dropped after `file` is closed, since not every system deletes an open file.
    claim: DraftClaim,
    target: PathBuf,
}

impl DraftFile {
    pub fn beside(path: &Path) -> Result<Self, FileFault> {
        let (target, old) = resolve(path)?;
        if let Some(old) = &old {
            check_regular(old)?;
            // A rename would overwrite a file that its owner has protected.
            File::options().write(true).open(&target)?;
        }
        let folder = target.parent().unwrap_or(&target);
        claim::remove_abandoned(folder);
        let (file, claim) = DraftClaim::new_draft(folder)?;
        let draft = Self { file, claim, target };
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away; anyone else keeps the group if they are in it.
                let _ = fchown(&draft.file, Some(old.uid()), Some(old.gid()))
                    .or_else(|_| fchown(&draft.file, None, Some(old.gid())));
            }
            draft.file.set_permissions(old.permissions())?;
        }
        Ok(draft)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// What another process needs to [`join`](Self::join) it.
    pub fn name(&self) -> String {
        self.claim.draft().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Opens for writing the draft called `name` that another process has made beside `path`.
    pub fn join(path: &Path, name: &str) -> io::Result<File> {
        File::options().write(true).open(resolve(path)?.0.with_file_name(name))
    }

    /// Removes that draft if this process dies, since its maker may be gone by then, machine and all.
    pub fn sweeper(path: &Path, name: &str) -> Option<Sweeper> {
        claim::sweeper_of(&resolve(path).ok()?.0.with_file_name(name))
    }

    /// Puts it in the target's place, once it is on the disk.
    pub fn commit(self) -> Result<(), FileFault> {
        self.file().sync_all()?;
        Ok(fs::rename(self.claim.draft(), &self.target)?)
    }
}

/// The file to replace, and what it is if it exists. A link stays, and the file behind it goes.
fn resolve(path: &Path) -> io::Result<(PathBuf, Option<Metadata>)> {
    match path.canonicalize() {
        Ok(target) => Ok((target, Some(path.metadata()?))),
        // A loop of links is another error, so this ends.
        Err(cause) if cause.kind() == ErrorKind::NotFound => match path.read_link() {
            Ok(behind) => resolve(&path.with_file_name("").join(behind)),
            Err(_) => Ok((std::path::absolute(path)?, None)),
        },
        Err(cause) => Err(cause),
    }
}

/// Makes the file at `path` hold what `write` writes, or on failure leaves it as it was.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), FileFault>,
) -> Result<()> {
    let save = || {
        let draft = DraftFile::beside(path)?;
        let mut writer = BufWriter::new(draft.file());
        write(&mut writer)?;
        writer.into_inner().map_err(|failure| failure.into_error())?;
        draft.commit()
    };
    save().map_err(|fault| fault.at(path))
}
