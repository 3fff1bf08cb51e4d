//! The packages of a workspace, and their files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use xshell::{Shell, cmd};

#[derive(Default)]
pub struct Package {
    pub name: String,
    pub folder: PathBuf,
    pub edition: String,
    pub is_proc_macro: bool,
    /// Each feature, and what it turns on.
    pub features: BTreeMap<String, Vec<String>>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Default)]
pub struct Dependency {
    /// The name of its package.
    pub name: String,
    pub rename: Option<String>,
    /// Where it is, unless it comes from a registry.
    pub folder: Option<PathBuf>,
    pub version: String,
    /// Whether the library itself uses it, and not only tests or a build script.
    pub is_for_library: bool,
    /// The `cfg(..)` that it is limited to.
    pub platform: Option<String>,
    /// The features asked of it, with `default` unless that is turned off.
    pub features: Vec<String>,
}

/// The members of the workspace at `root`.
pub fn packages(shell: &Shell, root: &Path) -> Result<Vec<Package>> {
    let command =
        cmd!(shell, "cargo metadata --no-deps --format-version 1 --manifest-path {root}/Cargo.toml");
    let metadata: Value = serde_json::from_str(&command.read()?)?;
    list(&metadata["packages"]).map(package).collect()
}

fn package(json: &Value) -> Result<Package> {
    Ok(Package {
        name: text(&json["name"]),
        folder: Path::new(&text(&json["manifest_path"])).parent().unwrap_or(Path::new("")).into(),
        edition: text(&json["edition"]),
        is_proc_macro: list(&json["targets"]).any(|target| target["kind"][0] == "proc-macro"),
        features: serde_json::from_value(json["features"].clone())?,
        dependencies: list(&json["dependencies"]).map(dependency).collect(),
    })
}

fn dependency(json: &Value) -> Dependency {
    let default = (json["uses_default_features"] == true).then(|| "default".into());
    Dependency {
        name: text(&json["name"]),
        rename: json["rename"].as_str().map(String::from),
        folder: json["path"].as_str().map(PathBuf::from),
        version: text(&json["req"]),
        is_for_library: json["kind"].is_null(),
        platform: json["target"].as_str().map(String::from),
        features: list(&json["features"]).map(text).chain(default).collect(),
    }
}

fn list(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten()
}

fn text(json: &Value) -> String {
    json.as_str().unwrap_or_default().into()
}

/// Every file under `folder`, at any depth.
pub fn files(shell: &Shell, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in shell.read_dir(folder)? {
        if path.is_dir() {
            found.extend(files(shell, &path)?);
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

pub fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
}
