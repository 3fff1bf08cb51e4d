//! Compiled kernels on disk, from one process to the next.

use std::fs;
use std::path::{Path, PathBuf};

use super::spans::recorded;
use super::{POCL, platform_of};
use crate::prelude::*;

pub const CASES: &[Case] =
    cases![a_damaged_entry_is_a_miss, an_unusable_folder_is_a_miss, processes_share_a_folder];

/// Tells a process whether its kernel must come from the disk; `any` if either will do.
const FROM_DISK: &str = "FUSOR_CONFORMANCE_FROM_DISK";

/// Runs a process with this cache folder, and this value of [`FROM_DISK`].
type Run<'a> = &'a (dyn Fn(&Path, &str) -> Outcome + Sync);

/// Gives `parent` an empty folder, and a way to run one kernel in a new process.
fn with_a_folder(cx: &Context, parent: impl FnOnce(&Path, Run<'_>) -> Outcome) -> Outcome {
    let one_kernel = || {
        let a = Array::from_vec(vec![2_u32; 1000], [1000])?;
        let (outcome, spans) = recorded(|| check_equal(&(&a * &a + 1), &[1000], &[5; 1000]));
        let compiled = spans.iter().filter(|span| span.name == "compile");
        let from_disk: Vec<_> = compiled.map(|span| &span.fields["from_disk"]).collect();
        let expected = std::env::var(FROM_DISK)?;
        ensure!(expected == "any" || from_disk == [&expected], "from disk: {from_disk:?}, not {expected}");
        outcome
    };
    cx.in_new_processes(
        |start| {
            let (device, info) = (cx.device(), cx.device().info());
            let has_binaries = match info.backend {
                BackendKind::Wgpu => info.extensions.iter().any(|feature| feature == "PIPELINE_CACHE"),
                _ => device.is_gpu() && platform_of(&device) != POCL,
            };
            if !has_binaries {
                return skip("no disk cache");
            }
            parent(tempfile::tempdir()?.path(), &|folder, from_disk| {
                start(&[("FUSOR_CACHE_DIR", &folder.to_string_lossy()), (FROM_DISK, from_disk)])
            })
        },
        one_kernel,
    )
}

fn only_file(folder: &Path) -> Outcome<PathBuf> {
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    ensure!(files.len() == 1, "the cache holds {files:?}");
    Ok(files[0].clone())
}

fn a_damaged_entry_is_a_miss(cx: &Context) -> Outcome {
    with_a_folder(cx, |folder, run| {
        run(folder, "false")?;
        run(folder, "true")?;
        let entry = only_file(folder)?;
        let mut flipped = fs::read(&entry)?;
        *flipped.last_mut().expect("an entry is not empty") ^= 1;
        for damaged in [&flipped[..], &flipped[..flipped.len() / 2]] {
            fs::write(&entry, damaged)?;
            run(folder, "false")?;
        }
        run(folder, "true")
    })
}

fn an_unusable_folder_is_a_miss(cx: &Context) -> Outcome {
    with_a_folder(cx, |folder, run| {
        // Permissions do not bind root, but nobody can make a folder inside a file.
        let file = folder.join("file");
        fs::write(&file, "kept")?;
        run(&file.join("cache"), "false")?;
        assert_eq!(fs::read_to_string(only_file(folder)?)?, "kept");
        // An empty name turns the cache off.
        (0..2).try_for_each(|_| run(Path::new(""), "false"))
    })
}

fn processes_share_a_folder(cx: &Context) -> Outcome {
    with_a_folder(cx, |folder, run| {
        let folder = &folder.join("made on demand");
        std::thread::scope(|scope| {
            let processes: Vec<_> = (0..3).map(|_| scope.spawn(|| run(folder, "any"))).collect();
            processes.into_iter().try_for_each(|process| process.join().expect("no thread panics"))
        })?;
        only_file(folder)?;
        run(folder, "true")
    })
}
