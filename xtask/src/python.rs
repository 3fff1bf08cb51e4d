//! NumPy and Python's safetensors, which read back the files that the suite saves.

use anyhow::Result;
use xshell::{Shell, cmd};

const FOLDER: &str = "target/python";
const PACKAGES: [&str; 2] = ["numpy", "safetensors"];

/// Installs them for the commands of `shell` alone, unless `FUSOR_PYTHON` names an interpreter.
pub fn provide(shell: &Shell) -> Result<()> {
    if shell.var_os("FUSOR_PYTHON").is_some() {
        return Ok(());
    }
    let folder = shell.current_dir().join(FOLDER);
    if !PACKAGES.iter().all(|package| folder.join(package).exists()) {
        let options = ["--quiet", "--upgrade", "--only-binary", ":all:", "--target"];
        cmd!(shell, "python3 -m pip install {options...} {folder} {PACKAGES...}").run()?;
    }
    shell.set_var("PYTHONPATH", folder);
    shell.set_var("FUSOR_PYTHON", "python3");
    Ok(())
}
