//! Runs the conformance suite's quick cases in Chromium, on the CPU and on WebGPU. Unless they are named, WebGPU gets a sample.

use std::time::Duration;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::chromium::Chromium;
use crate::{server, site};

const BUILD: [&str; 4] =
    ["--package=fusor-tests", "--bin=conformance", "--no-default-features", "--features=wgpu"];

pub fn test(shell: &Shell, suite_args: &[&str]) -> Result<()> {
    let site = site::build(shell, &BUILD, "debug/conformance.wasm", "tests/browser")?;
    let mut args = [&["--quick", "--require", "wgpu"], suite_args].concat();
    if !suite_args.contains(&"--backend") {
        args.extend(["--backend", "cpu", "--backend", "wgpu"]);
    }
    let escaped = |arg: &&str| String::from_iter(arg.bytes().map(|byte| format!("%{byte:02x}")));
    let query = Vec::from_iter(args.iter().map(escaped)).join("&arg=");
    let browser = Chromium::start(true)?;
    browser.open(&format!("{}?arg={query}", server::start(site, 0)?), "")?;
    loop {
        // It fails if the page's scripts have not loaded.
        let news = browser.run("return [suite.output.splice(0), suite.status]")?;
        news[0]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|line| line.as_str())
            .for_each(|line| println!("{line}"));
        if let Some(status) = news[1].as_u64() {
            ensure!(status == 0, "the suite failed in the browser");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}
