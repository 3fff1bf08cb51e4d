//! `cargo xtask semver REV`: fails if anything that users could name at that commit has been broken.
//!
//! cargo-semver-checks does not follow `pub use fusor_core::Error` into another crate, so it would
//! miss a removed variant, and call a moved type missing. Each revision is therefore flattened into
//! one crate, in which `fusor`, `fusor_core` and the others are private modules, and which exports what
//! `fusor` does. The tool compares the rustdoc JSON of those two copies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::features;
use crate::paths::exported_macros;
use crate::workspace::{self, Dependency, Package};

/// Slow to build, and named only inside function bodies, which rustdoc does not check. If a signature
/// ever names one, rustdoc fails.
const LEFT_OUT: &[&str] = &["fusor-cuda", "fusor-opencl", "fusor-wgpu"];

/// What cargo-semver-checks itself passes to rustdoc.
const RUSTDOC_FLAGS: &[&str] = &[
    "-Zunstable-options",
    "--output-format=json",
    "--document-private-items",
    "--document-hidden-items",
    "--cap-lints=allow",
];

pub fn run(shell: &Shell, mut args: Arguments) -> Result<()> {
    let revision: String = args.free_from_str().context("name the commit to compare with")?;
    let options = args.finish();
    cmd!(shell, "cargo semver-checks --version")
        .read()
        .context("install it with `cargo install --locked cargo-semver-checks`")?;

    let (root, scratch) = (shell.current_dir(), shell.current_dir().join("target/semver"));
    let checkout = scratch.join("checkout");
    shell.remove_path(&checkout)?;
    shell.create_dir(&checkout)?;
    cmd!(shell, "git archive --output {checkout}.tar {revision}").run()?;
    cmd!(shell, "tar -xf {checkout}.tar -C {checkout}").run()?;

    let (old, new) = (workspace::packages(shell, &checkout)?, workspace::packages(shell, &root)?);
    let buildable = features::buildable(shell)?;
    let unbuildable: Vec<_> =
        find(&new, "fusor")?.features.keys().filter(|feature| !buildable.contains(feature)).collect();
    let baseline = document(shell, &checkout, &old, &unbuildable, &scratch.join("baseline"))?;
    let current = document(shell, &root, &new, &unbuildable, &scratch.join("current"))?;

    // Whatever the version numbers say, nothing may break.
    cmd!(shell, "cargo semver-checks --baseline-rustdoc {baseline} --current-rustdoc {current}")
        .args(["--release-type", "minor"])
        .args(options)
        .run()?;
    check_features(find(&old, "fusor")?, find(&new, "fusor")?)
}

/// Fails if a feature is gone, or turns on less. The tool cannot tell, as rustdoc's JSON has no features.
fn check_features(old: &Package, new: &Package) -> Result<()> {
    for (feature, enabled) in &old.features {
        let now = new.features.get(feature).with_context(|| format!("the feature `{feature}` is gone"))?;
        for other in enabled.iter().filter(|&other| old.features.contains_key(other)) {
            ensure!(now.contains(other), "the feature `{feature}` no longer turns on `{other}`");
        }
    }
    Ok(())
}

fn find<'a>(packages: &'a [Package], name: &str) -> Result<&'a Package> {
    packages.iter().find(|package| package.name == name).with_context(|| format!("no package {name}"))
}

/// Flattens the workspace at `root` into `copy`, and returns the path of its rustdoc JSON.
fn document(
    shell: &Shell,
    root: &Path,
    packages: &[Package],
    unbuildable: &[&String],
    copy: &Path,
) -> Result<PathBuf> {
    let (parts, dependencies) = parts(packages, unbuildable)?;
    shell.remove_path(copy)?;
    copy_sources(shell, &parts, &copy.join("src"))?;
    shell.write_file(copy.join("Cargo.toml"), manifest(&parts, &dependencies, unbuildable))?;
    shell.copy_file(root.join("Cargo.lock"), copy)?;

    // Both copies share one build of their dependencies, which later runs reuse.
    let build = copy.with_file_name("build");
    cmd!(shell, "cargo rustdoc --manifest-path {copy}/Cargo.toml --target-dir {build} --all-features")
        .arg("--")
        .args(RUSTDOC_FLAGS)
        .env("RUSTC_BOOTSTRAP", "1")
        .run()?;
    shell.copy_file(build.join("doc/fusor.json"), copy)?;
    Ok(copy.join("fusor.json"))
}

/// The crates that become modules, starting with `fusor`, and their other dependencies.
fn parts<'a>(
    packages: &'a [Package],
    unbuildable: &[&String],
) -> Result<(Vec<&'a Package>, Vec<&'a Dependency>)> {
    let (mut parts, mut outside) = (vec![find(packages, "fusor")?], Vec::new());
    let mut next = 0;
    while let Some(&part) = parts.get(next) {
        next += 1;
        for dependency in part.dependencies.iter().filter(|dependency| dependency.is_for_library) {
            let name = &dependency.name;
            if LEFT_OUT.contains(&name.as_str()) || unbuildable.contains(&name) {
                continue;
            }
            match find(packages, name) {
                Ok(_) if parts.iter().any(|part| &part.name == name) => {}
                Ok(package) if !package.is_proc_macro => parts.push(package),
                _ => outside.push(dependency),
            }
        }
    }
    Ok((parts, outside))
}

/// Writes a crate that has each of `parts` as a private module, and exports what `fusor` does.
fn copy_sources(shell: &Shell, parts: &[&Package], src: &Path) -> Result<()> {
    let modules: Vec<_> = parts.iter().map(|part| part.name.replace('-', "_")).collect();
    let mut root = String::from("pub use fusor::*;\n");
    for (part, module) in parts.iter().zip(&modules) {
        let (from, to) = (part.folder.join("src"), src.join(module));
        // An exported macro lands at the copy's root, but paths still look for it in its module.
        let mut macro_imports = String::new();
        for file in workspace::files(shell, &from)? {
            let mut contents = shell.read_binary_file(&file)?;
            if workspace::is_rust(&file) {
                let source = String::from_utf8(contents)?;
                macro_imports
                    .extend(exported_macros(&source).map(|name| format!("pub use crate::{name};\n")));
                contents = reroot(&source, module, &modules).into();
            }
            shell.write_file(to.join(file.strip_prefix(&from)?), contents)?;
        }
        shell.write_file(to.join("mod.rs"), shell.read_file(to.join("lib.rs"))? + &macro_imports)?;
        root += &format!("mod {module};\n");
    }
    Ok(shell.write_file(src.join("lib.rs"), root)?)
}

/// Rewrites the paths of the crate that has become `own`, one of `modules`.
fn reroot(source: &str, own: &str, modules: &[String]) -> String {
    let mut source = source.replace("crate::", &format!("crate::{own}::"));
    for module in modules.iter().filter(|&module| module != own) {
        source = source.replace(&format!("{module}::"), &format!("crate::{module}::"));
    }
    source
}

/// The copy's `Cargo.toml`. No dependency is optional, so its features need only exist.
fn manifest(parts: &[&Package], dependencies: &[&Dependency], unbuildable: &[&String]) -> String {
    let mut text = format!("[workspace]\n[package]\nname = \"fusor\"\nedition = {:?}\n", parts[0].edition);
    text += "[profile.dev]\ndebug = false\n[features]\n";
    let features: BTreeSet<_> = parts.iter().flat_map(|part| part.features.keys()).collect();
    for feature in features.into_iter().filter(|feature| !unbuildable.contains(feature)) {
        text += &format!("{feature} = []\n");
    }

    // Several parts may ask for different features of one dependency.
    let mut tables = BTreeMap::<_, (&Dependency, Vec<&String>)>::new();
    for &dependency in dependencies {
        let platform = dependency.platform.as_deref().unwrap_or("cfg(all())");
        let name = dependency.rename.as_ref().unwrap_or(&dependency.name);
        let table = format!("target.'{platform}'.dependencies.{name}");
        tables.entry(table).or_insert((dependency, Vec::new())).1.extend(&dependency.features);
    }
    for (table, (Dependency { name, version, folder, .. }, mut features)) in tables {
        let has_default = features.extract_if(.., |feature| *feature == "default").count() > 0;
        text += &format!("[{table}]\npackage = {name:?}\nversion = {version:?}\n");
        text += &format!("default-features = {has_default}\nfeatures = {features:?}\n");
        text.extend(folder.iter().map(|folder| format!("path = {folder:?}\n")));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_a_crate_into_its_module() {
        let modules = ["fusor_core".into(), "fusor_ops".into()];
        let source = "pub(crate) use {crate::a, fusor_core::b}; $crate::c";
        assert_eq!(
            reroot(source, "fusor_ops", &modules),
            "pub(crate) use {crate::fusor_ops::a, crate::fusor_core::b}; $crate::fusor_ops::c"
        );
    }

    #[test]
    fn only_exported_macros_are_listed() {
        let source =
            "macro_rules! a {}\n#[macro_export]\n#[doc(hidden)]\nmacro_rules! b {}\nmacro_rules! c {}";
        assert_eq!(exported_macros(source).collect::<Vec<_>>(), ["b"]);
    }

    #[test]
    fn features_may_be_added_but_not_removed() {
        let package = |features: &str| Package {
            features: serde_json::from_str(features).unwrap(),
            ..Package::default()
        };
        let old = package(r#"{"default": ["cuda"], "cuda": ["dep:a"]}"#);
        let check = |new| check_features(&old, &package(new)).map_err(|error| error.to_string());
        assert_eq!(check(r#"{"default": ["cuda", "new"], "cuda": ["dep:b"], "new": []}"#), Ok(()));
        assert_eq!(check(r#"{"default": []}"#), Err("the feature `cuda` is gone".into()));
        assert!(check(r#"{"default": [], "cuda": []}"#).unwrap_err().contains("no longer turns on `cuda`"));
    }
}
