//! The conformance suite as one program, which needs no file beside it.

#[cfg(all(windows, target_env = "gnu"))]
mod mingw;

fn main() -> std::process::ExitCode {
    match std::env::args_os().nth(1) {
        Some(command) if command == "ulp" => fusor_tests::accuracy::main(),
        _ => fusor_tests::harness::main(),
    }
}
