//! Memory that passes between fusor and other libraries, or the user's own passes.

pub mod dlpack;
#[cfg(feature = "wgpu")]
pub mod own_wgpu;
#[cfg(not(feature = "wgpu"))]
pub mod own_wgpu {
    pub const CASES: &[crate::prelude::Case] = &[];
}
