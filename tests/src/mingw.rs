//! Takes the place of the C functions that the oracle trusts, and that MinGW gets wrong: `sin(2^63)` by
//! over 1%, and some powers by 300 ulp.

macro_rules! from_libm {
    ($($name:ident($($operand:ident),*)),*) => {$(
        // SAFETY: this has the C function's type and meaning. The linker then leaves MinGW's in its archive.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($operand: f64),*) -> f64 {
            libm::$name($($operand),*)
        }
    )*};
}

from_libm!(sin(x), cos(x), tan(x), pow(x, y));
