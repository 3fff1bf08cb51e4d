//! Writes a module for each `rust` block of the manual, named by its page and line, with the block
//! as its doctest.
//!
//! A block without a `main` gets the prelude and may use `?`. Each runs in an empty folder.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let (readme, docs) = (Path::new("../../README.md"), Path::new("../../docs"));
    println!("cargo::rerun-if-changed={}\ncargo::rerun-if-changed={}", readme.display(), docs.display());
    let mut pages =
        fs::read_dir(docs)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    pages.push(readme.into());
    pages.retain(|page| page.is_file() && page.extension().is_some_and(|extension| extension == "md"));

    let mut modules = String::new();
    for page in pages {
        let stem = page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = stem.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let text = fs::read_to_string(&page)?;
        let mut lines = (1..).zip(text.lines());
        while let Some((number, fence)) = lines.find(|(_, line)| line.trim_start().starts_with("```rust")) {
            let code = lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "```");
            let doctest = format!("{}\n{}\n```", fence.trim(), program(code));
            modules += &format!("#[doc = {doctest:?}]\nmod {stem}_line_{number} {{}}\n");
        }
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("blocks.rs"), modules)?)
}

fn program<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut code = lines.collect::<Vec<_>>().join("\n");
    if !code.contains("fn main(") {
        let ending = if code.ends_with("(())") { ".map_err(Into::into)" } else { "Ok(())" };
        code = format!(
            "use fusor::prelude::*;\nfn main() -> Result<(), Box<dyn std::error::Error>> {{\n{code}\n{ending}\n}}"
        );
    }
    format!(
        "fn main() -> std::process::ExitCode {{
             let folder = tempfile::tempdir().unwrap();
             std::env::set_current_dir(&folder).unwrap();
             {{\n{code}\nstd::process::Termination::report(main())\n}}
         }}"
    )
}
