//! Saves that run out of room, or are killed, and the hidden files that they write first.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fusor::dist::{Domain, World};
use fusor::io::{self, Archive};

use crate::harness::case::Start;
use crate::harness::stall::{limit_files, listing, stall_past};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_save_that_runs_out_of_room_prints_nothing,
    the_next_save_removes_only_a_dead_processs_draft,
    another_machines_draft_must_be_old_too,
    a_shards_draft_gets_its_length_before_any_byte,
    saves_in_one_folder_leave_one_another_alone,
    only_lock_files_are_taken_for_locks,
];

fn require_cpu(cx: &Context) -> Outcome {
    if cx.device().is_cpu() { Ok(()) } else { skip("the CPU's") }
}

fn save_in(folder: &Path) -> Outcome {
    Ok(io::save_npy(folder.join("next.npy"), &Array::scalar(1_u8)?)?)
}

fn a_save_that_runs_out_of_room_prints_nothing(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    cx.in_new_process(&[], || {
        let folder = tempfile::tempdir()?;
        let (path, noise) = (folder.path().join("full.npz"), Rng::new(1).uniform::<f32>([5000])?);
        let arrays = [("a", &noise), ("b", &noise)];
        io::save_npz_compressed(&path, arrays)?;
        let (old, archive) = (fs::read(&path)?, Archive::open(&path)?);

        let (mut printed, writer) = std::io::pipe()?;
        // SAFETY: both descriptors are open, and stderr stays so.
        unsafe { libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO) };
        // In a header, in each member, and in the index.
        for room in [10, 9000, 30_000, old.len() as u64 - 1] {
            limit_files(room, libc::SIG_IGN);
            for result in [io::save_npz(&path, arrays), io::save_npz_compressed(&path, arrays)] {
                let error = check_error(result, &["full.npz"])?;
                ensure!(
                    matches!(error, Error::Io { kind: std::io::ErrorKind::FileTooLarge, .. }),
                    "{error:?}"
                );
            }
        }
        limit_files(9000, libc::SIG_IGN);
        check_error(archive.save(&path), &["full.npz"])?;
        // SAFETY: as above.
        unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDERR_FILENO) };
        drop(writer);

        let mut text = String::new();
        printed.read_to_string(&mut text)?;
        ensure!(text.is_empty(), "{text}");
        ensure!(fs::read(&path)? == old && listing(folder.path())? == ["full.npz"]);
        Ok(())
    })
}

/// In a new process, runs `save` on a path until it reaches byte 1000 of its file, and stalls there.
fn stall_in(save: impl FnOnce(&Path) -> Result<()>) -> Outcome {
    std::env::set_current_dir(std::env::var("SIGNALS")?)?;
    fs::write("pid", std::process::id().to_string())?;
    stall_past(1000);
    save(&Path::new(&std::env::var("FOLDER")?).join("never.npy"))?;
    fail("the save did not stall")
}

/// Starts a process that will [`stall_in`] a save, runs `meanwhile`, kills it, and returns its draft.
fn kill_a_save(start: Start<'_>, folder: &Path, meanwhile: impl FnOnce() -> Outcome) -> Outcome<PathBuf> {
    let signals = tempfile::tempdir()?;
    let (signals, text) = (signals.path(), |path: &Path| path.display().to_string());
    std::thread::scope(|scope| {
        let child = scope.spawn(|| start(&[("SIGNALS", &text(signals)), ("FOLDER", &text(folder))]));
        while !signals.join("stalled").exists() {
            if child.is_finished() {
                return child.join().expect("it does not panic");
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let (outcome, pid) = (meanwhile(), fs::read_to_string(signals.join("pid"))?.parse()?);
        // SAFETY: it takes no pointer, and the process is the stalled child.
        unsafe { libc::kill(pid, libc::SIGKILL) };
        outcome
    })?;
    let mut names = listing(folder)?;
    names.retain(|name| name.starts_with(".fusor-") && folder.join(name).is_file());
    ensure!(names.len() == 1, "{names:?}");
    Ok(folder.join(&names[0]))
}

fn long_save(path: &Path) -> Result<()> {
    io::save_npy(path, &Array::<u8>::ones([5000])?)
}

fn the_next_save_removes_only_a_dead_processs_draft(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    let parent = |start: Start<'_>| {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        kill_a_save(start, folder, || save_in(folder))?;
        fs::write(folder.join(".fusor-config"), "the user's own")?;
        save_in(folder)?;
        assert_eq!(listing(folder)?, [".fusor-config", "next.npy"]);
        Ok(())
    };
    cx.in_new_processes(parent, || stall_in(long_save))
}

fn another_machines_draft_must_be_old_too(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    let parent = |start: Start<'_>| {
        let folder = tempfile::tempdir()?;
        let (folder, name) = (folder.path(), "elsewhere-0123456789abcdef");
        let (draft, locks) = (folder.join(format!(".fusor-{name}")), folder.join(".fusor-locks"));
        fs::rename(kill_a_save(start, folder, || Ok(()))?, &draft)?;
        fs::rename(locks.join(&listing(&locks)?[0]), locks.join(name))?;
        save_in(folder)?;
        ensure!(draft.exists(), "its machine may hold a lock that this one does not see");

        File::open(&draft)?.set_modified(SystemTime::now() - Duration::from_secs(2 * 24 * 3600))?;
        let lock = File::open(locks.join(name))?;
        lock.lock()?;
        save_in(folder)?;
        ensure!(draft.exists(), "it is locked");
        drop(lock);
        save_in(folder)?;
        assert_eq!(listing(folder)?, ["next.npy"]);
        Ok(())
    };
    cx.in_new_processes(parent, || stall_in(long_save))
}

fn a_shards_draft_gets_its_length_before_any_byte(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    let parent = |start: Start<'_>| {
        let folder = tempfile::tempdir()?;
        assert_eq!(fs::read(kill_a_save(start, folder.path(), || Ok(()))?)?, b"");
        Ok(())
    };
    let save = |path: &Path| {
        World::local(2, |world| {
            Domain::new(world, [5000], 0)?.shard(Array::<u8>::ones([2500])?)?.save_npy(path)
        })
    };
    cx.in_new_processes(parent, || stall_in(|path| save(path).map(drop)))
}

fn saves_in_one_folder_leave_one_another_alone(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    let folder = tempfile::tempdir()?;
    std::thread::scope(|scope| {
        let savers = [(); 4].map(|()| scope.spawn(|| (0..25).try_for_each(|_| save_in(folder.path()))));
        savers.into_iter().try_for_each(|saver| saver.join().expect("it does not panic"))
    })?;
    assert_eq!(listing(folder.path())?, ["next.npy"]);
    Ok(())
}

fn only_lock_files_are_taken_for_locks(cx: &Context) -> Outcome {
    require_cpu(cx)?;
    let (folder, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let old_file = |path: &Path, contents: &str| {
        fs::write(path, contents)?;
        File::open(path)?.set_modified(SystemTime::now() - Duration::from_secs(2 * 24 * 3600))
    };
    let (name, locks) = ("model-0123456789abcdef", folder.path().join(".fusor-locks"));
    fs::create_dir(&locks)?;
    old_file(&locks.join(name), "weights")?;
    save_in(folder.path())?;
    assert_eq!(listing(&locks)?, [name]);

    fs::remove_dir_all(&locks)?;
    old_file(&elsewhere.path().join(name), "")?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(elsewhere.path(), &locks)?;
    save_in(folder.path())?;
    assert_eq!(listing(elsewhere.path())?, [name]);
    Ok(())
}
