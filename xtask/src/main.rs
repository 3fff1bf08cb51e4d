//! Test, benchmark and lint commands for fusor.
fn main() {}
