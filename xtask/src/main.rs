//! The project's own commands: `cargo xtask COMMAND`.

mod bench;
mod browser;
mod cluster;
mod features;
mod install;
mod layers;
mod lint;
mod nvrtc;
mod paths;
mod platform;
mod python;
mod semver;
mod setup;
mod test;
mod ulp;
mod workspace;

use std::path::Path;

use anyhow::{Result, bail};
use pico_args::Arguments;
use xshell::Shell;

/// A subcommand. It runs in a shell at the workspace's root.
struct Command {
    name: &'static str,
    usage: &'static str,
    summary: &'static str,
    run: fn(&Shell, Arguments) -> Result<()>,
}

const COMMANDS: &[Command] = &[
    Command {
        name: "test",
        usage: "[--setup] [--platform arm|windows|browser|cluster] [--backend NAME] [FILTER...]",
        summary: "unit and doc tests, then the conformance suite on every device; --setup installs drivers first; --platform runs the CPU's share under qemu or wine, the quick cases and the demo in Chromium, or the MPI tests with two libraries and on two hosts",
        run: test::run,
    },
    Command {
        name: "demo",
        usage: "[--port N]",
        summary: "builds the browser's demo, a fluid that follows the pointer, and serves it on localhost",
        run: browser::demo,
    },
    Command {
        name: "fuzz",
        usage: "[--backend NAME] [--programs N] [--seed N]",
        summary: "random programs against the oracle, 2000 on each device unless told",
        run: test::fuzz,
    },
    Command { name: "bench", usage: "[OPTIONS] [WORKLOAD...]", summary: bench::SUMMARY, run: bench::run },
    Command {
        name: "ulp",
        usage: "[--backend NAME] [--samples N] [--exhaustive] [FUNCTION...]",
        summary: "the greatest error of each maths function, by type and backend; --exhaustive tries every f32",
        run: ulp::run,
    },
    Command {
        name: "semver",
        usage: "REV [OPTIONS OF cargo-semver-checks]",
        summary: "fails if anything that users of that commit could name has been broken",
        run: semver::run,
    },
    Command {
        name: "install-check",
        usage: "[--untimed]",
        summary: "builds the README's program in a new crate: from git, from packages, and with each feature alone; then installs the Python package",
        run: install::run,
    },
    Command {
        name: "lint",
        usage: "",
        summary: "imports against the layers, ruff and mypy, then rustfmt, and clippy, check and rustdoc on every feature, with warnings denied",
        run: lint::run,
    },
];

fn main() -> Result<()> {
    let mut args = Arguments::from_env();
    let Some(name) = args.subcommand()?.filter(|name| name != "help") else {
        println!("{}", usage(COMMANDS));
        return Ok(());
    };
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        bail!("there is no command {name:?}\n\n{}", usage(COMMANDS));
    };
    if args.contains(["-h", "--help"]) {
        println!("{}", usage(std::slice::from_ref(command)));
        return Ok(());
    }
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace"));
    (command.run)(&shell, args)
}

fn usage(commands: &[Command]) -> String {
    let entry = |c: &Command| format!("cargo xtask {} {}\n    {}", c.name, c.usage, c.summary);
    commands.iter().map(entry).collect::<Vec<_>>().join("\n")
}

/// Refuses whatever a command has not taken from `args`.
fn finish(args: Arguments) -> Result<()> {
    match args.finish().first() {
        Some(extra) => bail!("unexpected argument {extra:?}; see `cargo xtask help`"),
        None => Ok(()),
    }
}
