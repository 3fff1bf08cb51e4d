//! Each `rust` block of the README and of the pages under `docs/`, as a doctest: see `build.rs`.

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
