//! The OpenCL driver of fusor.
