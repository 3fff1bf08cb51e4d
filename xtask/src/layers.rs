//! Checks that no import points upwards: `plan` may use `ir`, but not `graph`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::paths::{self, FoundPath};
use crate::workspace::{self, Dependency};

/// Each layer's folder, and the layers that it may import. A layer is a whole crate or one module of
/// a crate, and is named by the last part of its folder.
const LAYERS: &[Layer] = &[
    Layer("fusor-core/src/ir", &[]),
    Layer("fusor-core/src/plan", &["ir"]),
    Layer("fusor-core/src/runtime", &["ir", "plan"]),
    Layer("fusor-core/src/graph", &["ir", "plan", "runtime"]),
    Layer("fusor-fft", &[]),
    Layer("fusor-linalg", &["ir"]),
    Layer("fusor-cpu", &["ir", "runtime", "fusor-fft", "fusor-linalg"]),
    Layer("fusor-gpu", &["ir", "runtime"]),
    Layer("fusor-opencl", &["ir", "runtime", "fusor-gpu"]),
    Layer("fusor-wgpu", &["ir", "runtime", "fusor-gpu"]),
    Layer("fusor-cuda", &["ir", "runtime", "fusor-gpu"]),
    Layer("fusor-ops/src/ops", &["ir", "runtime", "graph"]),
    Layer("fusor-ops/src/transform", &["ir", "runtime", "graph", "ops"]),
    Layer("fusor-ops/src/science", &["ir", "runtime", "graph", "ops", "transform"]),
    Layer("fusor-derive", &[]),
    Layer("fusor", ALL_BEFORE),
    Layer("fusor-python", &["ir", "runtime", "graph", "ops", "transform", "science", "fusor"]),
    Layer("bench", &["fusor"]),
    Layer("demo", &["fusor"]),
    Layer("embed", &["fusor"]),
    Layer("tests", ALL_BEFORE),
    Layer("xtask", ALL_BEFORE),
];

/// Every layer that comes earlier in [`LAYERS`].
const ALL_BEFORE: &[&str] = &["*"];

#[derive(PartialEq)]
struct Layer(&'static str, &'static [&'static str]);

impl Layer {
    fn name(&self) -> &'static str {
        self.0.rsplit_once('/').map_or(self.0, |(_, name)| name)
    }

    fn crate_folder(&self) -> &'static str {
        self.0.split_once('/').map_or(self.0, |(folder, _)| folder)
    }

    fn imports(&self) -> Vec<&'static str> {
        let before = LAYERS.iter().take_while(|&layer| layer != self);
        if self.1 == ALL_BEFORE { before.map(Layer::name).collect() } else { self.1.to_vec() }
    }
}

/// The layers that a file is in, or that a path reaches. A crate's root is in all of the crate's.
type Layers = Vec<&'static Layer>;

/// Fails with a line for each import, dependency or file that [`LAYERS`] does not allow.
pub fn check(shell: &Shell) -> Result<()> {
    let root = shell.current_dir();
    let mut checker = Checker::default();
    let mut sources = Vec::new();
    for package in workspace::packages(shell, &root)? {
        let manifest = package.folder.strip_prefix(&root)?.join("Cargo.toml");
        checker.check_manifest(&manifest, &shell.read_file(&manifest)?, &package.dependencies, &root);
        for file in workspace::files(shell, &package.folder)? {
            let source = if workspace::is_rust(&file) { shell.read_file(&file)? } else { String::new() };
            sources.push((file.strip_prefix(&root)?.to_owned(), source));
        }
    }
    sources.sort_by_key(|(file, _)| LAYERS.iter().position(|layer| file.starts_with(layer.crate_folder())));
    for (file, source) in &sources {
        checker.learn_exports(file, source)?;
    }
    for (file, source) in &sources {
        checker.check_file(file, source)?;
    }
    checker.faults.dedup();
    let faults = checker.faults.join("\n");
    ensure!(faults.is_empty(), "the layers of xtask/src/layers.rs are broken:\n{faults}");
    Ok(())
}

#[derive(Default)]
struct Checker {
    /// The layers behind each name at a crate's root: `fusor_core::Error` is `ir`'s.
    exports: HashMap<String, Layers>,
    faults: Vec<String>,
}

impl Checker {
    /// Notes what a file puts at its crate's root: macros, and the re-exports of a `lib.rs`. Call it
    /// for lower crates first.
    fn learn_exports(&mut self, file: &Path, source: &str) -> Result<()> {
        let module = module_of(file);
        if let Some(layer) = module.get(1).and_then(|name| module_layer(&module[0], name)) {
            for name in paths::exported_macros(source) {
                self.exports.insert(format!("{}::{name}", module[0]), vec![layer]);
            }
        }
        if !file.ends_with("src/lib.rs") || crate_layers(&module[0]).len() < 2 {
            return Ok(());
        }
        for found in paths::find(source, &module).with_context(|| file.display().to_string())? {
            let mut path = found.absolute();
            if module_layer(&module[0], path[0]).is_some() {
                path.insert(0, &module[0]);
            }
            let name = found.alias.as_deref().unwrap_or(path[path.len() - 1]);
            let reached = self.reached_by(&path);
            self.exports.entry(format!("{}::{name}", module[0])).or_default().extend(reached);
        }
        Ok(())
    }

    /// The layers that an absolute path gives access to. `use fusor_core::*` and `use fusor_core as c`
    /// reach all four. A name that the root does not list may come from any of the root's globs.
    fn reached_by(&self, path: &[&str]) -> Layers {
        let exported = |name| self.exports.get(&format!("{}::{name}", path[0])).cloned();
        let owners = path.get(1).filter(|&&name| name != "*").and_then(|&name| {
            let layer = module_layer(path[0], name).map(|layer| vec![layer]);
            layer.or_else(|| exported(name)).or_else(|| exported("*"))
        });
        owners.unwrap_or_else(|| crate_layers(path[0]))
    }

    fn check_file(&mut self, file: &Path, source: &str) -> Result<()> {
        let module = module_of(file);
        let mut own = crate_layers(&module[0]);
        if let (Some(name), 2..) = (module.get(1), own.len()) {
            let Some(layer) = module_layer(&module[0], name) else {
                self.faults.push(in_no_layer(file, 3));
                return Ok(());
            };
            own = vec![layer];
        }
        if own.is_empty() {
            return Ok(()); // `check_manifest` reports the crate.
        }
        let allowed = allowed_in(&own);
        for found in paths::find(source, &module).with_context(|| file.display().to_string())? {
            let path = found.absolute();
            // `tests::helper` is a local module, though the workspace has a folder of that name.
            if path[0].starts_with("fusor")
                && !self.reached_by(&path).iter().all(|layer| allowed.contains(&layer.name()))
            {
                let FoundPath { line, segments, .. } = found;
                let (file, path) = (file.display(), segments.join("::"));
                self.faults.push(format!("{file}:{line}: `{path}`: {}", rule(&own)));
            }
        }
        Ok(())
    }

    /// A crate may depend on another if one of its layers may import one of the other's.
    fn check_manifest(&mut self, file: &Path, text: &str, dependencies: &[Dependency], root: &Path) {
        let own = crate_layers(&module_of(file)[0]);
        if own.is_empty() {
            return self.faults.push(in_no_layer(file, 1));
        }
        let allowed = allowed_in(&own);
        for dependency in dependencies {
            let Some(Ok(folder)) = dependency.folder.as_ref().map(|folder| folder.strip_prefix(root)) else {
                continue;
            };
            let reached = crate_layers(&module_of(folder)[0]);
            let reason = if dependency.rename.is_some() {
                "renaming it would hide its imports from this check".into()
            } else if reached.iter().any(|layer| allowed.contains(&layer.name())) {
                continue;
            } else {
                rule(&own)
            };
            let name = &dependency.name;
            let names_it = |line: &str| line.split([' ', '.', '"', ']']).any(|word| word == name);
            let line = text.lines().position(names_it).map_or(1, |index| index + 1);
            self.faults.push(format!("{}:{line}: the dependency `{name}`: {reason}", file.display()));
        }
    }
}

/// The layers of a crate, by the name that code calls it. A crate from elsewhere has none.
fn crate_layers(name: &str) -> Layers {
    LAYERS.iter().filter(|layer| layer.crate_folder().replace('-', "_") == name).collect()
}

/// The layer that is the module `crate_name::module`.
fn module_layer(crate_name: &str, module: &str) -> Option<&'static Layer> {
    crate_layers(crate_name).into_iter().find(|layer| layer.name() == module)
}

/// `a-b/src/c/mod.rs` is `a_b::c`. A file outside `src` counts as the crate's root.
fn module_of(file: &Path) -> Vec<String> {
    let parts: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
    let parts: Vec<_> = parts.iter().map(|part| part.trim_end_matches(".rs")).collect();
    let inner = match &parts[1..] {
        ["src", "lib"] => &[],
        ["src", inner @ .., "mod"] if !inner.is_empty() => inner,
        ["src", inner @ ..] => inner,
        _ => &[],
    };
    [parts[0].replace('-', "_")].into_iter().chain(inner.iter().map(|&part| part.into())).collect()
}

/// The names of the layers that code in `own` may use, its own included.
fn allowed_in(own: &Layers) -> Vec<&'static str> {
    own.iter().flat_map(|layer| layer.imports().into_iter().chain([layer.name()])).collect()
}

/// Such as "`plan` may import only ir".
fn rule(own: &Layers) -> String {
    let allowed = allowed_in(own);
    let others = LAYERS.iter().filter(|layer| allowed.contains(&layer.name()) && !own.contains(layer));
    let others = others.map(Layer::name).collect::<Vec<_>>().join(", ");
    let name = if own.len() == 1 { own[0].name() } else { own[0].crate_folder() };
    if others.is_empty() {
        format!("`{name}` may import no other layer")
    } else {
        format!("`{name}` may import only {others}")
    }
}

/// Blames the first `depth` parts of `file`, so that a folder is reported once.
fn in_no_layer(file: &Path, depth: usize) -> String {
    let place: PathBuf = file.iter().take(depth).collect();
    format!("{}: it is in no layer; move it into one, or add it to the table", place.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = "fusor-core/src/plan/fuse.rs";

    fn faults(file: &str, source: &str) -> Vec<String> {
        let mut checker = Checker::default();
        let core = "pub use ir::DType; pub use ir::error::{self, Error, Result}; pub use graph::Node as N;";
        let ops = "pub use fusor_core::Result; pub use ops::*; pub use crate::transform::grad;";
        checker.learn_exports(Path::new("fusor-core/src/lib.rs"), core).unwrap();
        checker.learn_exports(Path::new("fusor-ops/src/lib.rs"), ops).unwrap();
        checker.learn_exports(Path::new(file), source).unwrap();
        checker.check_file(Path::new(file), source).unwrap();
        checker.faults
    }

    /// Asserts that just these paths of `source` are refused.
    #[track_caller]
    fn refuses(file: &str, source: &str, paths: &[&str]) {
        let faults = faults(file, source);
        let refused: Vec<_> = faults.iter().map(|fault| fault.split('`').nth(1).unwrap()).collect();
        assert_eq!(refused, paths, "in {source}");
    }

    #[test]
    fn the_table_names_only_earlier_layers() {
        for (index, layer) in LAYERS.iter().enumerate() {
            let earlier: Vec<_> = LAYERS[..index].iter().map(Layer::name).collect();
            assert!(layer.imports().iter().all(|name| earlier.contains(name)), "{}", layer.0);
        }
    }

    #[test]
    fn a_fault_gives_the_place_the_path_and_the_rule() {
        assert_eq!(
            faults(PLAN, "use crate::{\n    error,\n    graph::Node,\n};"),
            ["fusor-core/src/plan/fuse.rs:3: `crate::graph::Node`: `plan` may import only ir"]
        );
    }

    #[test]
    fn paths_are_found_wherever_they_are() {
        for source in [
            "use crate::graph::Node;",
            "pub use {std::fmt, crate::{ir::{self, Task}, {graph::{Node}}}};",
            "use crate::graph::Node as Vertex;",
            "use crate::r#graph::Node;",
            "fn f(nodes: Vec<&crate::graph::Node>) {}",
            "fn f() { crate::graph::Node::<f32>::new(); }",
            "fn f() { assert!(matches!(x, crate::graph::Node { .. })); }",
            "macro_rules! m { () => { $crate::graph::Node }; }",
            "#[cfg(test)] mod tests { use crate::graph::Node; }",
        ] {
            refuses(PLAN, source, &["crate::graph::Node"]);
        }
        let source = "use ::fusor_core::graph; impl ::fusor_core::plan::T for X {}";
        refuses("fusor-gpu/src/lib.rs", source, &["fusor_core::graph", "fusor_core::plan::T"]);
    }

    #[test]
    fn comments_and_strings_are_not_code() {
        let source = r##"//! crate::graph::A
            /// [`crate::graph::B`]
            fn f<'a>() { /* crate::graph::C */ g('"', "crate::graph::D", r#"" crate::graph::E"#); }"##;
        refuses(PLAN, source, &[]);
    }

    #[test]
    fn the_code_that_a_derive_writes_is_not_its_own() {
        let source = "fn f() { quote! { impl ::fusor::Tree for X {} }; fusor::jit(); }";
        refuses("fusor-derive/src/lib.rs", source, &["fusor::jit"]);
    }

    #[test]
    fn super_is_followed_out_of_files_and_inline_modules() {
        refuses(PLAN, "use super::graph; use super::super::{graph, ir};", &["super::super::graph"]);
        refuses(PLAN, "mod tests { use super::super::graph; }", &[]);
        refuses(PLAN, "mod $name { use super::super::graph; }", &[]);
        refuses(
            PLAN,
            "mod a {} fn f() { self::super::super::graph::g() }",
            &["self::super::super::graph::g"],
        );
        for file in ["fusor-core/src/plan/mod.rs", "fusor-core/src/plan.rs"] {
            refuses(file, "pub(super) use super::graph; mod tests { use super::*; }", &["super::graph"]);
        }
    }

    #[test]
    fn the_root_of_a_crate_reaches_all_its_layers() {
        refuses(PLAN, "use crate::*; use crate as root; use crate::{*};", &["crate::*", "crate", "crate::*"]);
        refuses(PLAN, "macro_rules! m { ($m:ident) => { crate::$m::X }; }", &["crate::*"]);
        let source = "extern crate fusor_core as a; use fusor_core::{self as b};";
        refuses("fusor-cpu/src/pool.rs", source, &["fusor_core", "fusor_core::self"]);
        refuses("fusor/src/array.rs", source, &[]);
    }

    #[test]
    fn a_re_export_belongs_to_the_layer_that_defines_it() {
        refuses("fusor-core/src/ir/task.rs", "use crate::{DType, Error, N, Result, error};", &["crate::N"]);
        refuses(
            "fusor-ops/src/ops/sum.rs",
            "use crate::{Result, Tensor, grad, *};",
            &["crate::grad", "crate::*"],
        );
        refuses(PLAN, "\n#[macro_export]\nmacro_rules! m { () => { $crate::m!() } }", &[]);
    }

    #[test]
    fn other_crates_see_only_their_layers() {
        let source = "use fusor_core::{Error, graph, ir, plan, runtime}; use fusor_gpu::Driver;";
        refuses("fusor-cuda/src/lib.rs", source, &["fusor_core::graph", "fusor_core::plan"]);
        for file in ["fusor-ops/src/ops/mod.rs", "fusor-ops/src/lib.rs", "fusor-ops/tests/sum.rs"] {
            refuses(file, source, &["fusor_core::plan", "fusor_gpu::Driver"]);
        }
        refuses("fusor/src/lib.rs", source, &[]);
    }

    #[test]
    fn a_local_module_may_be_named_like_a_folder_of_the_workspace() {
        refuses(PLAN, "use tests::helper; fn f() { bench::run() }", &[]);
    }

    #[test]
    fn a_file_must_be_in_a_layer() {
        for (file, blamed) in [("eval/walk.rs", "eval"), ("util.rs", "util.rs"), ("notes.txt", "notes.txt")] {
            let faults = faults(&format!("fusor-core/src/{file}"), "");
            assert!(faults[0].starts_with(&format!("fusor-core/src/{blamed}: it is in no layer")));
        }
        refuses("fusor-core/src/lib.rs", "pub use crate::graph::Node;", &[]);
    }

    #[test]
    fn dependencies_follow_the_same_table() {
        let faults = |folder: &str, name: &str, rename: Option<&str>| {
            let root = Path::new("/root");
            let dependency = Dependency {
                name: name.into(),
                rename: rename.map(String::from),
                folder: Some(root.join(name)),
                ..Dependency::default()
            };
            let (mut checker, text) =
                (Checker::default(), format!("[dependencies]\n{name}.workspace = true"));
            checker.check_manifest(&Path::new(folder).join("Cargo.toml"), &text, &[dependency], root);
            checker.faults.join("\n")
        };
        assert_eq!(faults("fusor-ops", "fusor-core", None), "");
        assert_eq!(faults("tests/manual", "fusor", None), "");
        assert_eq!(
            faults("fusor-ops", "fusor-cpu", None),
            "fusor-ops/Cargo.toml:2: the dependency `fusor-cpu`: `fusor-ops` may import only ir, runtime, graph"
        );
        assert!(faults("fusor-core", "fusor-fft", None).ends_with("may import no other layer"));
        assert!(faults("fusor-gpu", "fusor-core", Some("engine")).contains("renaming"));
        assert!(faults("fusor-new", "fusor-core", None).starts_with("fusor-new: it is in no layer"));
    }
}
