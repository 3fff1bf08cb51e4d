//! `cargo xtask test` and `cargo xtask fuzz`.

use std::env::consts::EXE_SUFFIX;

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::{cluster, features, nvrtc, platform, python, setup};

pub fn run(shell: &Shell, mut args: Arguments) -> Result<()> {
    let is_set_up = args.contains("--setup");
    let other_platform: Option<String> = args.opt_value_from_str("--platform")?;
    let suite_args = args.finish();
    if other_platform.as_deref() == Some("cluster") {
        return cluster::test(shell, is_set_up, &suite_args);
    }
    if let Some(other) = other_platform {
        return platform::test(shell, other.parse()?, is_set_up, &suite_args);
    }
    let mut required = &[][..];
    if is_set_up {
        setup::install(shell, setup::DRIVERS)?;
        nvrtc::install(shell)?;
        python::provide(shell)?;
        required = &["--require", "wgpu", "--require", "opencl", "--require-nvrtc"];
    }
    nvrtc::put_on_the_library_path(shell)?;
    // Transfers between peers need two devices in one context.
    if shell.var_os("POCL_DEVICES").is_none() {
        shell.set_var("POCL_DEVICES", "pthread pthread");
    }
    let everything = &features::everything(shell)?;
    // With a backend or a filter named, only the conformance suite is wanted.
    if suite_args.is_empty() {
        // Tests alone do not build the Python module.
        cmd!(shell, "cargo build {everything...} --lib --tests").run()?;
        // Each doc test is a process, and would start every driver in search of a GPU.
        let tests = cmd!(shell, "cargo test {everything...} -- --quiet --skip conformance_on_the_cpu");
        tests.env("FUSOR_DEVICE", "cpu").run()?;
        if is_set_up {
            python::test(shell)?;
            cmd!(shell, "cargo test {everything...} --test models -- --ignored --nocapture").run()?;
        }
    } else {
        cmd!(shell, "cargo test {everything...} --test conformance --no-run").run()?;
    }
    let suite = std::env::current_exe()?.with_file_name(format!("conformance{EXE_SUFFIX}"));
    Ok(cmd!(shell, "{suite} {required...} {suite_args...}").run()?)
}

pub fn fuzz(shell: &Shell, mut args: Arguments) -> Result<()> {
    let programs: u64 = args.opt_value_from_str("--programs")?.unwrap_or(2000);
    let (programs, rest) = (programs.to_string(), args.finish());
    let suite = ["run", "--release", "--package", "fusor-tests", "--"];
    Ok(cmd!(shell, "cargo {suite...} programs:: --programs {programs} {rest...}").run()?)
}
