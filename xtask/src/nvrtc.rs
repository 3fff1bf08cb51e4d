//! NVIDIA's run-time compiler from PyPI, with which the suite checks CUDA kernels without a GPU.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

/// The first NVRTC of each CUDA release that fusor supports, and the folder of its libraries.
const PACKAGES: [(&str, &str); 2] = [
    ("nvidia-cuda-nvrtc==13.0.88", "nvidia/cu13/lib"),
    ("nvidia-cuda-nvrtc-cu12==12.0.76", "nvidia/cuda_nvrtc/lib"),
];

fn root(shell: &Shell, package: &str) -> PathBuf {
    shell.current_dir().join("target/nvrtc").join(package.replace("==", "-"))
}

pub fn install(shell: &Shell) -> Result<()> {
    for (package, libraries) in PACKAGES {
        let root = root(shell, package);
        if !root.join(libraries).exists() {
            cmd!(
                shell,
                "python3 -m pip install --quiet --no-deps --only-binary :all: --target {root} {package}"
            )
            .run()?;
        }
    }
    Ok(())
}

/// Lets the commands of `shell` find what [`install`] has fetched, after any NVRTC already on the path.
pub fn put_on_the_library_path(shell: &Shell) -> Result<()> {
    const PATH: &str = "LD_LIBRARY_PATH";
    let mut folders: Vec<_> = shell.var_os(PATH).iter().flat_map(env::split_paths).collect();
    folders.extend(PACKAGES.map(|(package, libraries)| root(shell, package).join(libraries)));
    shell.set_var(PATH, env::join_paths(folders)?);
    Ok(())
}
