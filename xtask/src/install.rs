//! `cargo xtask install-check`: builds the README's programs as a user would, from the last commit.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::features;

/// `fusor` and the crates that it depends on.
const CRATES: &[&str] = &[
    "fusor",
    "fusor-core",
    "fusor-ops",
    "fusor-derive",
    "fusor-cpu",
    "fusor-fft",
    "fusor-linalg",
    "fusor-gpu",
    "fusor-wgpu",
    "fusor-opencl",
    "fusor-cuda",
];

/// The longest that a clean release build may take on two cores.
const BUILD_LIMITS: [(&str, &str, Duration); 2] = [
    ("no features", "default-features = false", Duration::from_secs(150)),
    ("default features", "default-features = true", Duration::from_secs(420)),
];

pub fn run(shell: &Shell, mut args: Arguments) -> Result<()> {
    let is_timed = !args.contains("--untimed");
    crate::finish(args)?;
    let scratch = shell.create_temp_dir()?;
    let readme = shell.read_file("README.md")?;
    let user = Shell::new()?;
    user.change_dir(scratch.path());
    user.set_var("CARGO_TARGET_DIR", scratch.path().join("target"));
    user.write_file("src/main.rs", example(&readme, "rust")?)?;
    let depend = |source: &str| {
        let manifest = "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n";
        user.write_file("Cargo.toml", format!("{manifest}{source}\n[profile.dev]\ndebug = false\n"))
    };

    let (url, commit) =
        (format!("file://{}", shell.current_dir().display()), cmd!(shell, "git rev-parse HEAD").read()?);
    let git = format!("git = {url:?}, rev = {commit:?}");
    let mut timings = Vec::new();
    for (label, features, limit) in BUILD_LIMITS.into_iter().filter(|_| is_timed) {
        depend(&format!("fusor = {{ {git}, {features} }}"))?;
        user.remove_path("target")?;
        cmd!(user, "cargo fetch").run()?;
        let start = Instant::now();
        cmd!(user, "cargo build --release --jobs 2").env("RUSTC_WRAPPER", "").run()?;
        timings.push((label, start.elapsed(), limit));
        cmd!(user, "cargo run --release").run()?;
    }
    depend(&format!("fusor = {{ {git}, default-features = false }}"))?;
    cmd!(user, "cargo run").run()?;
    for feature in features::buildable(shell)? {
        println!("feature {feature} alone");
        depend(&format!("fusor = {{ {git}, default-features = false, features = [{feature:?}] }}"))?;
        cmd!(user, "cargo check").run()?;
    }

    let (patches, version) = (unpack(shell, &scratch.path().join("packages"))?, env!("CARGO_PKG_VERSION"));
    depend(&format!("fusor = \"={version}\"\n[patch.crates-io]\n{patches}"))?;
    user.remove_path("Cargo.lock")?;
    cmd!(user, "cargo run").run()?;
    check_python(&user, &format!("git+{url}@{commit}"), example(&readme, "python")?)?;
    for (label, time, limit) in &timings {
        println!("a clean release build with {label}: {time:.0?}, of {limit:?} allowed");
    }
    ensure!(
        timings.iter().all(|(_, time, limit)| time <= limit),
        "a build took too long; --untimed skips this"
    );
    Ok(())
}

fn example<'a>(readme: &'a str, language: &str) -> Result<&'a str> {
    let found = readme.split_once(&format!("```{language}\n")).and_then(|(_, rest)| rest.split_once("```"));
    Ok(found.with_context(|| format!("the README has no {language} example"))?.0)
}

/// Runs `program` in one new environment that installs from `url`, and in another that installs a wheel.
fn check_python(user: &Shell, url: &str, program: &str) -> Result<()> {
    let environment = |name: &str| -> Result<_> {
        cmd!(user, "python3 -m venv {name}").run()?;
        Ok(user.current_dir().join(name).join(if cfg!(windows) { "Scripts/python" } else { "bin/python" }))
    };
    user.write_file("example.py", program)?;
    let python = environment("from-git")?;
    cmd!(user, "{python} -m pip install {url}").run()?;
    cmd!(user, "{python} -I example.py").run()?;
    cmd!(user, "{python} -m pip wheel --wheel-dir wheels {url}").run()?;
    let python = environment("from-wheel")?;
    cmd!(user, "{python} -m pip install --no-index --find-links wheels fusor").run()?;
    Ok(cmd!(user, "{python} -I example.py").run()?)
}

/// Packages the crates into `folder`, and returns the lines of a `[patch]` table that name them.
fn unpack(shell: &Shell, folder: &Path) -> Result<String> {
    let packages = CRATES.iter().flat_map(|name| ["--package", name]);
    // A lock file would be resolved against crates.io, where these names are other people's.
    cmd!(shell, "cargo package {packages...} --no-verify --exclude-lockfile --target-dir {folder}").run()?;
    let mut patches = String::new();
    for name in CRATES {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        cmd!(shell, "tar -xzf {folder}/package/{stem}.crate -C {folder}").run()?;
        patches += &format!("{name} = {{ path = {:?} }}\n", folder.join(stem));
    }
    Ok(patches)
}
