//! The conformance suite as one program, which needs no file beside it.

#[cfg(all(windows, target_env = "gnu"))]
mod mingw;

fn main() -> std::process::ExitCode {
    if cfg!(target_family = "wasm") {
        // The page calls the entry points of `harness::browser`, which may wait.
        return std::process::ExitCode::SUCCESS;
    }
    match std::env::args_os().nth(1) {
        Some(command) if command == "ulp" => fusor_tests::accuracy::main(),
        _ => fusor_tests::harness::main(),
    }
}
