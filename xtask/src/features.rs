//! The features of `fusor`, and the one selection of them that tests and lints build.

use anyhow::Result;
use xshell::{Shell, cmd};

/// The names in the `[features]` table of `fusor`, but `default`.
fn names(shell: &Shell) -> Result<Vec<String>> {
    let manifest = shell.read_file("fusor/Cargo.toml")?;
    let table = manifest.lines().skip_while(|&line| line != "[features]").skip(1);
    let entries = table.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#'));
    let names = entries.filter_map(|line| Some(line.split_once(" = ")?.0));
    Ok(names.filter(|&name| name != "default").map(String::from).collect())
}

/// Those of [`names`] that build on this machine.
pub fn buildable(shell: &Shell) -> Result<Vec<String>> {
    let mut names = names(shell)?;
    if cmd!(shell, "mpicc -show").quiet().ignore_stderr().read().is_err() {
        println!("skipped: the mpi feature, for want of mpicc; `cargo xtask test --setup` installs it");
        names.retain(|name| name != "mpi");
    }
    Ok(names)
}

/// Cargo's arguments for every package with every feature that builds here. Any other selection
/// would unify features differently, and so build the dependencies again.
pub fn everything(shell: &Shell) -> Result<[String; 3]> {
    Ok(["--workspace".into(), "--features".into(), buildable(shell)?.join(",")])
}
