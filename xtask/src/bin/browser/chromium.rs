//! Drives a headless Chromium through chromedriver, by the WebDriver protocol.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Agent;

const QUIET: [&str; 8] = [
    "--headless",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=960,680",
];

/// WebGPU on SwiftShader, which is the same on every machine. The last three let its canvases be seen.
const WEBGPU: [&str; 5] = [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--use-angle=swiftshader",
];
const NO_WEBGPU: [&str; 1] = ["--disable-gpu"];

/// A browser with one page. Dropping it ends the browser and its driver.
pub struct Chromium {
    driver: Child,
    agent: Agent,
    /// The driver's, and then the session's.
    address: String,
}

impl Chromium {
    pub fn start(has_webgpu: bool) -> Result<Self> {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut this =
            Self { driver: driver.context("chromedriver does not run")?, agent, address: String::new() };
        let mut lines = BufReader::new(this.driver.stdout.take().context("it has no output")?).lines();
        let port_in = |line: String| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        };
        let port =
            lines.by_ref().map_while(Result::ok).find_map(port_in).context("chromedriver did not start")?;
        std::thread::spawn(|| lines.count());
        this.address = format!("http://127.0.0.1:{port}/session");

        let mut args = [&QUIET[..], if has_webgpu { &WEBGPU } else { &NO_WEBGPU }].concat();
        // As root, Chromium does not start with its sandbox.
        if Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout.trim_ascii() == b"0") {
            args.push("--no-sandbox");
        }
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "timeouts": { "script": 600_000 } });
        let session = this.post("", json!({ "capabilities": { "alwaysMatch": wanted } }))?;
        this.address += &format!("/{}", session["sessionId"].as_str().context("the session has no id")?);
        Ok(this)
    }

    /// Loads a page, on which the script `first` runs before its own.
    pub fn open(&self, page: &str, first: &str) -> Result<()> {
        let command =
            json!({ "cmd": "Page.addScriptToEvaluateOnNewDocument", "params": { "source": first } });
        self.post("/goog/cdp/execute", command)?;
        self.post("/url", json!({ "url": page })).map(drop)
    }

    /// What the body of a JavaScript function returns. A promise is awaited.
    pub fn run(&self, script: &str) -> Result<Value> {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Moves the mouse to a pixel of the page.
    pub fn point_at(&self, [x, y]: [u32; 2]) -> Result<()> {
        let moves = json!([{ "type": "pointerMove", "x": x, "y": y, "duration": 0 }]);
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": moves }] }))
            .map(drop)
    }

    /// A PNG of the page.
    pub fn screenshot(&self) -> Result<Vec<u8>> {
        let encoded = value_of(self.agent.get(format!("{}/screenshot", self.address)).call()?)?;
        Ok(BASE64_STANDARD.decode(encoded.as_str().context("the screenshot is no text")?)?)
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = self.agent.post(format!("{}{path}", self.address)).content_type("application/json");
        value_of(request.send(body.to_string())?)
    }
}

fn value_of(mut response: ureq::http::Response<ureq::Body>) -> Result<Value> {
    let value =
        serde_json::from_reader::<_, Value>(BufReader::new(response.body_mut().as_reader()))?["value"].take();
    ensure!(
        response.status().is_success(),
        "chromedriver: {}",
        value["message"].as_str().unwrap_or_default()
    );
    Ok(value)
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // Each fails only if there is nothing left to end.
        let _ = self.agent.delete(&self.address).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
