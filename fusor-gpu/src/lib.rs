//! Every GPU algorithm of fusor, written once for WGSL, OpenCL C and CUDA C.
