//! The CUDA driver of fusor.
