//! Owned OpenCL objects. Unlike opencl3's, they do not panic when a lost device fails their release.

use std::ffi::c_void;

use opencl3::types::cl_int;

macro_rules! handles {
    ($($name:ident, $release:path;)*) => {$(
        pub(crate) struct $name(pub *mut c_void);

        // SAFETY: every OpenCL call is thread-safe but `clSetKernelArg`, which is made under a lock.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                let _turn = crate::turn::take();
                // SAFETY: this holds one reference, and the driver keeps what queued work still uses.
                let _: Result<(), cl_int> = unsafe { $release(self.0) };
            }
        }
    )*};
}

handles! {
    Context, cl3::context::release_context;
    CommandQueue, cl3::command_queue::release_command_queue;
    Buffer, cl3::memory::release_mem_object;
    Program, cl3::program::release_program;
    CompiledKernel, cl3::kernel::release_kernel;
    Event, cl3::event::release_event;
}
