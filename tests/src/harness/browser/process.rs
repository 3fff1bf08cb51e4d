//! A worker as a Web Worker, with the interface of `../process.rs`.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use js_sys::Promise;
use js_sys::futures::jspi_block_on_promise;
use wasm_bindgen::prelude::*;

use crate::harness::case::{Outcome, skip};
use crate::harness::intercept::{Hooks, intercept};

#[wasm_bindgen(raw_module = "./process.js")]
extern "C" {
    pub fn print(line: &str);
    #[wasm_bindgen(js_name = nextInput)]
    fn next_input() -> Promise;
    #[wasm_bindgen(js_name = exit)]
    fn report_exit(status: i32) -> Promise;

    type Child;
    #[wasm_bindgen(constructor)]
    fn new(role: &str) -> Child;
    #[wasm_bindgen(method)]
    fn send(this: &Child, line: Option<&str>);
    #[wasm_bindgen(method, js_name = nextLine)]
    fn next_line(this: &Child, milliseconds: f64) -> Promise;
    #[wasm_bindgen(method, getter)]
    fn failure(this: &Child) -> Option<String>;
    #[wasm_bindgen(method)]
    fn kill(this: &Child);
}

pub use print as complain;

fn settle(promise: &Promise) -> JsValue {
    jspi_block_on_promise(promise).expect("the script rejects no promise")
}

/// There is no environment to hold one; the script passes it to [`run`](super::run).
pub fn role() -> Option<String> {
    None
}

#[derive(Default)]
struct Unchanged;

impl Hooks for Unchanged {}

/// Any interceptor makes reads [settled](super::settled).
pub fn prepare_worker() {
    intercept::<Unchanged>();
}

/// A worker that is started for the case of a page's first moments is left to connect by itself.
pub fn input(is_single: bool) -> impl Iterator<Item = String> {
    let is_left_alone = move |job: &str| is_single && job == "browser::devices_before_any_await";
    std::iter::from_fn(|| settle(&next_input()).as_string()).inspect(move |job| {
        if !is_left_alone(job) {
            super::connect();
        }
    })
}

pub fn exit(status: i32) -> ! {
    settle(&report_exit(status));
    unreachable!("that promise never settles")
}

pub struct Process(Child);

impl Process {
    pub fn start(role: &str, _device: &str, environment: &[(&str, &str)]) -> Outcome<Self> {
        if environment.is_empty() { Ok(Self(Child::new(role))) } else { skip("no environment variables") }
    }

    pub fn send(&mut self, line: &str) {
        self.0.send(Some(line));
    }

    pub fn end_input(&mut self) {
        self.0.send(None);
    }

    pub fn next_line(&self, timeout: Duration) -> Result<String, RecvTimeoutError> {
        let line = settle(&self.0.next_line(timeout.as_secs_f64() * 1e3));
        line.as_string().ok_or(if line.is_null() {
            RecvTimeoutError::Disconnected
        } else {
            RecvTimeoutError::Timeout
        })
    }

    /// Describes any end but one with status 0. Its output has ended.
    pub fn wait(&mut self) -> Result<(), String> {
        self.0.failure().map_or(Ok(()), Err)
    }

    pub fn kill(&mut self) {
        self.0.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
