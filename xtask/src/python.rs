//! Tests and lints of Python code, and the packages that they use.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

const FOLDER: &str = "target/python";
/// The first two read back the files that the suite saves, and the others test the Python package.
const PACKAGES: [&str; 5] =
    ["numpy==2.4.6", "safetensors", "scipy==1.17.1", "pytest==9.2.0", "hypothesis==6.179.0"];

const SOURCE: &str = "fusor-python/python";
const TESTS: &str = "fusor-python/tests";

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

/// Puts the native module that has just been built beside the package's source, and runs pytest on that.
pub fn test(shell: &Shell) -> Result<()> {
    let built = std::env::current_exe()?.with_file_name(format!("{DLL_PREFIX}_native{DLL_SUFFIX}"));
    let module =
        Path::new(SOURCE).join(if cfg!(windows) { "fusor/_native.pyd" } else { "fusor/_native.abi3.so" });
    // A process that has the old one loaded would crash if it were written over.
    shell.remove_path(&module)?;
    shell.copy_file(built, module)?;
    let path = std::env::join_paths([shell.current_dir().join(SOURCE), install(shell, FOLDER, &PACKAGES)?])?;
    Ok(cmd!(shell, "python3 -m pytest --quiet -rs")
        .env("PYTHONPATH", path)
        .env("FUSOR_DEVICE", "cpu")
        .run()?)
}

/// Runs ruff on every Python file that git does not ignore, and mypy on all but the package's tests.
pub fn lint(shell: &Shell) -> Result<()> {
    let _path = shell.push_env("PYTHONPATH", install(shell, LINT_FOLDER, &LINTERS)?);
    let listing = cmd!(shell, "git ls-files --cached --others --exclude-standard '*.py' '*.pyi'").read()?;
    let files = &listing.lines().filter(|file| shell.path_exists(file)).collect::<Vec<_>>();
    cmd!(shell, "python3 -m ruff check {files...}").run()?;
    cmd!(shell, "python3 -m ruff format --check {files...}").run()?;
    let source = files.iter().filter(|file| !file.starts_with(TESTS));
    Ok(cmd!(shell, "python3 -m mypy {source...}").run()?)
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
