//! The files of a page: its own, a program built for wasm, and the script that wasm-bindgen writes for that.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wasm_bindgen_cli_support::Bindgen;
use xshell::{Shell, cmd};

const TARGET: &str = "wasm32-unknown-unknown";

/// Each file's contents, by its name.
pub type Site = HashMap<String, Vec<u8>>;

/// Cargo's folder for the target.
pub fn folder() -> Result<PathBuf> {
    let this = std::env::current_exe()?;
    Ok(this.ancestors().nth(2).context("this program is in Cargo's target folder")?.join(TARGET))
}

/// Builds with `cargo_args`, which make the file `wasm` of the target's folder. `page` is the folder of the other files.
pub fn build(shell: &Shell, cargo_args: &[&str], wasm: &str, page: &str) -> Result<Site> {
    cmd!(shell, "cargo build --target {TARGET} {cargo_args...}").run()?;
    let (wasm, bound) = (folder()?.join(wasm), shell.create_temp_dir()?);
    // Only a trace of the stack needs the names of functions.
    let is_debug = wasm.starts_with(folder()?.join("debug"));
    Bindgen::new()
        .input_path(wasm)
        .remove_name_section(!is_debug)
        .web(true)?
        .omit_default_module_path(false)
        .generate(bound.path())?;
    let files = [shell.read_dir(bound.path())?, shell.read_dir(page)?].concat();
    let read = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((name, shell.read_binary_file(file)?))
    };
    files.iter().filter(|file| file.is_file()).map(read).collect()
}
