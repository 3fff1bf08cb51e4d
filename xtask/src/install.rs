//! `cargo xtask install-check`: builds the README's program as a user would, from the last commit.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use pico_args::Arguments;
use xshell::{Shell, cmd};

/// `fusor` and the crates that it depends on.
const CRATES: &[&str] = &[
    "fusor",
    "fusor-core",
    "fusor-cpu",
    "fusor-fft",
    "fusor-gpu",
    "fusor-wgpu",
    "fusor-opencl",
    "fusor-cuda",
];

pub fn run(shell: &Shell, args: Arguments) -> Result<()> {
    crate::finish(args)?;
    let scratch = shell.create_temp_dir()?;
    let readme = shell.read_file("README.md")?;
    let program = readme.split_once("```rust\n").and_then(|(_, rest)| rest.split_once("```"));
    let user = Shell::new()?;
    user.change_dir(scratch.path());
    user.write_file("src/main.rs", program.context("the README has no Rust program")?.0)?;
    let depend = |source: &str| {
        let manifest = "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n";
        user.write_file("Cargo.toml", format!("{manifest}{source}\n"))
    };

    let git = format!("git = {:?}", format!("file://{}", shell.current_dir().display()));
    for (label, features) in
        [("no features", "default-features = false"), ("default features", "features = []")]
    {
        depend(&format!("fusor = {{ {git}, {features} }}"))?;
        user.remove_path("target")?;
        cmd!(user, "cargo fetch").run()?;
        let start = Instant::now();
        cmd!(user, "cargo build --release").env("RUSTC_WRAPPER", "").run()?;
        println!("a clean release build with {label} took {:.0?}", start.elapsed());
        cmd!(user, "cargo run --release").run()?;
    }
    for feature in features(&shell.read_file("fusor/Cargo.toml")?) {
        depend(&format!("fusor = {{ {git}, default-features = false, features = [{feature:?}] }}"))?;
        println!("feature {feature} alone");
        cmd!(user, "cargo build").run()?;
    }

    let patches = unpack(shell, &scratch.path().join("packages"))?;
    depend(&format!("fusor = \"{}\"\n[patch.crates-io]\n{patches}", env!("CARGO_PKG_VERSION")))?;
    user.remove_path("Cargo.lock")?;
    Ok(cmd!(user, "cargo run").run()?)
}

/// The names in a manifest's `[features]` table, but `default`.
fn features(manifest: &str) -> impl Iterator<Item = &str> {
    let table = manifest.lines().skip_while(|&line| line != "[features]").skip(1);
    let entries = table.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#'));
    entries.filter_map(|line| Some(line.split_once(" = ")?.0)).filter(|&name| name != "default")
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
