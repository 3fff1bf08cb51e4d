//! Lazy, fused arrays on CPU, wgpu, OpenCL and CUDA, picked at run time.
