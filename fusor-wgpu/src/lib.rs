//! The wgpu driver of fusor.
