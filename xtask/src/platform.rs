//! `cargo xtask test --platform`: the CPU's tests, built for another system and run by its emulator.

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::{browser, setup};

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    Arm,
    Windows,
    Browser,
}

impl FromStr for Platform {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "arm" => Ok(Self::Arm),
            "windows" => Ok(Self::Windows),
            "browser" => Ok(Self::Browser),
            _ => bail!("the platforms are arm, windows, browser and cluster"),
        }
    }
}

struct Toolchain {
    target: &'static str,
    /// Debian's and Ubuntu's.
    packages: &'static [&'static str],
    linker: &'static str,
    emulator: &'static str,
    profile: &'static str,
    /// The suite, from the target's folder.
    suite: &'static str,
    /// The tests and cases that the emulator cannot run, each with the reason.
    unfit: &'static [(&'static str, &'static str)],
}

const ARM: Toolchain = Toolchain {
    target: "aarch64-unknown-linux-gnu",
    packages: &["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
    linker: "aarch64-linux-gnu-gcc",
    // Graviton 2's core. qemu's default has every extension, and would hide the use of one.
    emulator: "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu",
    profile: "emulated",
    suite: "emulated/conformance",
    unfit: &[
        ("long_sums_stay_accurate", "too slow under qemu"),
        ("counts_past_32_bits", "too slow under qemu"),
        ("fft_tables_are_bounded_and_trimmed", "too slow under qemu"),
        ("the_system_refuses_a_library_its_memory", "qemu ignores a limit on address space"),
        ("a_forked_child_keeps_only_the_cpu", "qemu aborts when the child of a fork starts a thread"),
    ],
};

const OPEN_FILE: &str = "wine 8 refuses to rename a file over one that is open";

const WINDOWS: Toolchain = Toolchain {
    target: "x86_64-pc-windows-gnu",
    packages: &["gcc-mingw-w64-x86-64-win32", "wine", "wine64"],
    linker: "x86_64-w64-mingw32-gcc",
    emulator: "wine",
    profile: "dev",
    suite: "debug/conformance.exe",
    unfit: &[
        ("archives::one_member_loads_alone", OPEN_FILE),
        ("archives::an_npz_keeps_all_that_was_not_changed", OPEN_FILE),
        ("archives::python_finds_the_other_members_unchanged", OPEN_FILE),
        ("archives::members_that_share_a_name_are_kept", OPEN_FILE),
        ("archives::a_checkpoint_keeps_its_metadata", OPEN_FILE),
        ("archives::tensors_of_other_types_are_kept", OPEN_FILE),
        ("archives::a_new_archive_saves_in_each_format", OPEN_FILE),
    ],
};

/// No GPU driver is there to be found.
const SELECTION: [&str; 3] = ["--package=fusor-cpu", "--package=fusor-tests", "--no-default-features"];

/// With any `suite_args`, only the conformance suite runs.
pub fn test(shell: &Shell, platform: Platform, is_set_up: bool, suite_args: &[OsString]) -> Result<()> {
    let Toolchain { target, packages, linker, emulator, profile, suite, unfit } = match platform {
        Platform::Arm => ARM,
        Platform::Windows => WINDOWS,
        Platform::Browser => return browser::test(shell, is_set_up, suite_args),
    };
    if is_set_up {
        setup::install(shell, packages)?;
    }
    require_target(shell, target, is_set_up)?;
    let (program, options) = emulator.split_once(' ').unwrap_or((emulator, ""));
    for tool in [linker, program] {
        let version = cmd!(shell, "{tool} --version").quiet().ignore_stderr().read();
        version.with_context(|| format!("{tool} does not run; --setup installs {}", packages.join(" ")))?;
    }

    let this = std::env::current_exe()?;
    let folder = this.ancestors().nth(2).context("xtask is in Cargo's target folder")?.join(target);
    let variable = format!("CARGO_TARGET_{}", target.to_uppercase().replace('-', "_"));
    shell.set_var(format!("{variable}_LINKER"), linker);
    shell.set_var(format!("{variable}_RUNNER"), emulator);
    if platform == Platform::Arm {
        // The suite starts itself again for its workers.
        shell.set_var("FUSOR_EMULATOR", emulator);
    } else {
        prepare_wine(shell, &folder.join("wine"))?;
    }

    let build = &[&SELECTION[..], &["--target", target, "--profile", profile]].concat();
    unfit.iter().for_each(|(name, reason)| println!("skipped: {name}: {reason}"));
    let skips = &Vec::from_iter(unfit.iter().flat_map(|&(name, _)| ["--skip", name]));
    if suite_args.is_empty() {
        cmd!(shell, "cargo test {build...} --tests -- --quiet --skip conformance_on_the_cpu {skips...}")
            .run()?;
    } else {
        cmd!(shell, "cargo test {build...} --test conformance --no-run").run()?;
    }
    let (options, suite) = (options.split_whitespace(), folder.join(suite));
    let run = cmd!(
        shell,
        "{program} {options...} {suite} --backend cpu --variant plain {skips...} {suite_args...}"
    );
    // The large cases are too slow under qemu.
    Ok(run.args((platform == Platform::Arm).then_some("--quick")).run()?)
}

/// Lints the code that only Arm's and the browser's builds have, for each target whose standard library is there.
pub fn lint(shell: &Shell) -> Result<()> {
    let parts =
        [(ARM.target, "fusor-cpu"), ("aarch64-apple-darwin", "fusor-cpu"), (browser::TARGET, "fusor-demo")];
    for (target, package) in parts {
        if has_target(shell, target)? {
            cmd!(shell, "cargo clippy --package {package} --target {target} -- -D warnings").run()?;
        } else {
            println!("skipped: clippy for {target}; `rustup target add {target}` provides for it");
        }
    }
    Ok(())
}

/// Fails unless Rust has the standard library of `target`, or `may_add` it.
pub fn require_target(shell: &Shell, target: &str, may_add: bool) -> Result<()> {
    if may_add && !has_target(shell, target)? {
        cmd!(shell, "rustup target add {target}").run()?;
    }
    ensure!(
        has_target(shell, target)?,
        "Rust has no standard library for {target}; --setup has rustup add it"
    );
    Ok(())
}

fn has_target(shell: &Shell, target: &str) -> Result<bool> {
    Ok(shell.path_exists(cmd!(shell, "rustc --print target-libdir --target {target}").quiet().read()?))
}

/// Gives wine a Windows of its own in `prefix`, so that the user's is left alone.
fn prepare_wine(shell: &Shell, prefix: &Path) -> Result<()> {
    /// Rust's standard library imports this, and wine 8 lacks it.
    const RANDOM_BYTES: &str = "#include <windows.h>\n#include <bcrypt.h>\n\
        __declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T len) {\n\
            return BCryptGenRandom(NULL, bytes, (ULONG)len, BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0;\n\
        }\n";

    shell.set_var("WINEPREFIX", prefix);
    shell.set_var("WINEDEBUG", "-all");
    // Otherwise it offers to download .NET and a browser.
    shell.set_var("WINEDLLOVERRIDES", "mscoree,mshtml=");
    let (library, compiler) = (prefix.join("drive_c/windows/system32/bcryptprimitives.dll"), WINDOWS.linker);
    if !library.exists() {
        shell.create_dir(prefix)?;
        cmd!(shell, "wine wineboot --init").run()?;
    }
    if !library.exists() {
        cmd!(shell, "{compiler} -shared -x c - -lbcrypt -o {library}").stdin(RANDOM_BYTES).run()?;
    }
    Ok(())
}
