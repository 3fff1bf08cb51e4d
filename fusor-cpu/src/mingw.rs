//! Takes the place of MinGW's `fma` and `fmaf`, which do not always round correctly.
//!
//! `mul_add` calls them in code that is not compiled for FMA, so the engines' bits would differ. The same
//! code is compiled with FMA too, where it must stay one instruction; so it is the symbols that are replaced.

// SAFETY: this has the C function's type and meaning. The linker then leaves MinGW's in its archive.
#[unsafe(no_mangle)]
extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
    libm::fma(a, b, c)
}

// SAFETY: as for `fma`.
#[unsafe(no_mangle)]
extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    libm::fmaf(a, b, c)
}
