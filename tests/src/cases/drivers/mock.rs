//! Stand-ins for drivers and libraries that are broken, old or absent, built from C.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::prelude::*;

/// Skips the case on all devices but the CPU, since no device matters to it, and off Linux.
pub fn require(cx: &Context) -> Outcome {
    match cx.device().is_cpu() {
        false => skip("the CPU's"),
        true if cfg!(target_os = "linux") => Ok(()),
        true => skip("drivers cannot be replaced"),
    }
}

/// Builds `source` into the shared library `name` in `folder`.
pub fn library(folder: &Path, name: &str, source: &str) -> Outcome<PathBuf> {
    linked_library(folder, name, source, &[])
}

/// As [`library`], with these arguments for the linker.
pub fn linked_library(folder: &Path, name: &str, source: &str, links: &[&str]) -> Outcome<PathBuf> {
    let (input, output) = (folder.join("mock.c"), folder.join(name));
    std::fs::write(&input, source)?;
    let Ok(status) = Command::new("cc")
        .args(["-shared", "-fPIC", "-w", "-o"])
        .args([&output, &input])
        .args(links)
        .status()
    else {
        return skip("no C compiler");
    };
    ensure!(status.success(), "{name} did not build");
    Ok(output)
}
