//! The Python packages that the tests and the lints use.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

const FOLDER: &str = "target/python";
/// They read back the files that the suite saves.
const PACKAGES: [&str; 2] = ["numpy", "safetensors"];

const LINT_FOLDER: &str = "target/python-lint";
/// Pinned, since each release finds new faults in unchanged code. mypy reads NumPy's annotations.
const LINTERS: [&str; 3] = ["ruff==0.17.8", "mypy==2.5.0", "numpy==2.4.6"];

/// Installs the tests' packages for the commands of `shell` alone, unless `FUSOR_PYTHON` names an interpreter.
pub fn provide(shell: &Shell) -> Result<()> {
    if shell.var_os("FUSOR_PYTHON").is_some() {
        return Ok(());
    }
    shell.set_var("PYTHONPATH", install(shell, FOLDER, &PACKAGES)?);
    shell.set_var("FUSOR_PYTHON", "python3");
    Ok(())
}

/// Runs ruff and mypy on every Python file that git does not ignore.
pub fn lint(shell: &Shell) -> Result<()> {
    let _path = shell.push_env("PYTHONPATH", install(shell, LINT_FOLDER, &LINTERS)?);
    let listing = cmd!(shell, "git ls-files --cached --others --exclude-standard '*.py'").read()?;
    let files = &listing.lines().filter(|file| shell.path_exists(file)).collect::<Vec<_>>();
    cmd!(shell, "python3 -m ruff check {files...}").run()?;
    cmd!(shell, "python3 -m ruff format --check {files...}").run()?;
    Ok(cmd!(shell, "python3 -m mypy {files...}").run()?)
}

/// Puts `packages` in `folder`, unless they are there, and returns its full path.
fn install(shell: &Shell, folder: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = shell.current_dir().join(folder);
    let is_there = |package: &&str| match package.split_once("==") {
        Some((name, version)) => folder.join(format!("{name}-{version}.dist-info")).exists(),
        None => folder.join(package).exists(),
    };
    if !packages.iter().all(is_there) {
        let options = ["--quiet", "--upgrade", "--only-binary", ":all:", "--target"];
        cmd!(shell, "python3 -m pip install {options...} {folder} {packages...}").run()?;
    }
    Ok(folder)
}
