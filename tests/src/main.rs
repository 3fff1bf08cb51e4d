//! The conformance suite as one program, which needs no file beside it.

fn main() -> std::process::ExitCode {
    fusor_tests::harness::main()
}
