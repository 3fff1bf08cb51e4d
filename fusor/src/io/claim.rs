//! Telling the drafts of running saves from those that killed processes left behind.
//!
//! The draft `.fusor-NAME` has a lock file `.fusor-locks/NAME`, which its process locks before it
//! makes the draft. The system lets go of the lock when the process dies. The draft itself is not
//! locked, since Windows and SMB would then keep other ranks from writing to it. The locks have a
//! folder of their own so that a save never lists the user's, which may hold a million files.
//!
//! Whatever fails here, a draft is left alone rather than removed, and the save goes on.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sweeper::Sweeper;

const DRAFT_PREFIX: &str = ".fusor-";
const LOCKS: &str = ".fusor-locks";
/// Enough that no two saves ever draw the same name.
const RANDOM_LETTERS: usize = 16;
/// After failing this often to take a lock, a save goes on without one.
const ATTEMPTS: usize = 8;
/// Some shared folders are mounted with locks that other machines do not see. So the draft of
/// another machine must also have lain unwritten for this long.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// This process's hold on a draft. Dropping it deletes the draft, if that is still there.
pub(super) struct DraftClaim {
    draft: PathBuf,
    /// Dropped after the draft is gone.
    _lock: Option<Lock>,
    /// Started before the draft and its lock are made, and dropped after both are gone.
    _sweeper: Option<Sweeper>,
}

impl DraftClaim {
    /// Makes an empty draft in `folder`, with the permissions that any new file gets.
    pub fn new_draft(folder: &Path) -> io::Result<(File, Self)> {
        let mut attempts = 0..ATTEMPTS;
        let make = |draft: &Path| {
            let sweeper = sweeper_of(draft);
            let lock = match attempts.next().and(lock_name(draft)) {
                // This error has the builder try again, with a name that no other save has seen unlocked.
                Some(name) => Some(Lock::take(folder, name).ok_or(ErrorKind::AlreadyExists)?),
                None => None,
            };
            Ok((File::create_new(draft)?, Self { draft: draft.into(), _lock: lock, _sweeper: sweeper }))
        };
        let prefix = format!("{DRAFT_PREFIX}{}-", machine());
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).rand_bytes(RANDOM_LETTERS).disable_cleanup(true);
        Ok(builder.make_in(folder, make)?.into_file())
    }

    pub fn draft(&self) -> &Path {
        &self.draft
    }
}

impl Drop for DraftClaim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.draft);
    }
}

fn lock_name(draft: &Path) -> Option<&str> {
    draft.file_name().and_then(OsStr::to_str)?.strip_prefix(DRAFT_PREFIX)
}

/// What removes `draft` and its lock file, whichever process made them, if this one dies.
pub(super) fn sweeper_of(draft: &Path) -> Option<Sweeper> {
    Sweeper::start(draft, &draft.with_file_name(LOCKS).join(lock_name(draft)?))
}

/// A lock file that this process holds. Dropping it deletes it, and its folder if that is then empty.
struct Lock {
    path: PathBuf,
    file: Option<File>,
}

impl Lock {
    /// `None` where there are no locks, or if another save took the new file or its folder for abandoned.
    fn take(folder: &Path, name: &str) -> Option<Self> {
        let locks = folder.join(LOCKS);
        if fs::create_dir(&locks).is_ok() {
            // Whoever may save in the folder may lock in it.
            let _ = folder.metadata().and_then(|outer| fs::set_permissions(&locks, outer.permissions()));
        }
        let path = is_own_folder(&locks).then(|| locks.join(name))?;
        let lock = Self { file: Some(File::create_new(&path).ok()?), path };
        lock.file.as_ref()?.try_lock().ok()?;
        lock.path.exists().then_some(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // NFS keeps a deleted file in its folder for as long as it is open.
        self.file = None;
        let _ = fs::remove_file(&self.path);
        let _ = self.path.parent().map(fs::remove_dir);
    }
}

/// A link in place of the folder of locks could lead to anybody's files.
fn is_own_folder(locks: &Path) -> bool {
    locks.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Removes the drafts in `folder` whose processes are dead.
pub(super) fn remove_abandoned(folder: &Path) {
    let locks = Some(folder.join(LOCKS)).filter(|locks| is_own_folder(locks));
    for entry in locks.into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let _ = remove_if_abandoned(folder, &entry);
    }
}

fn remove_if_abandoned(folder: &Path, entry: &DirEntry) -> io::Result<()> {
    let name = entry.file_name().into_string().unwrap_or_default();
    let Some((owner, random)) = name.split_once('-') else { return Ok(()) };
    let is_random = random.len() == RANDOM_LETTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_random || !entry.file_type()?.is_file() || entry.metadata()?.len() > 0 {
        return Ok(());
    }
    let lock = File::open(entry.path())?;
    lock.try_lock_shared()?;
    let draft = folder.join(format!("{DRAFT_PREFIX}{name}"));
    if owner.is_empty() || owner != machine() {
        let written = draft.metadata().or_else(|_| entry.metadata())?.modified()?;
        if written.elapsed().unwrap_or_default() < PATIENCE {
            return Ok(());
        }
    }
    match fs::remove_file(draft) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
        _ => fs::remove_file(entry.path()),
    }
}

/// Letters that stand for the running system, whose processes all see one another's locks. On
/// Linux containers share them, though their host names differ.
fn machine() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name());
    id.chars().filter(char::is_ascii_alphanumeric).take(64).collect()
}

#[cfg(unix)]
fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer has the length that is passed with it.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(&name).into_owned()
}

#[cfg(not(unix))]
fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}
