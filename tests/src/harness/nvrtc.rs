//! Checks CUDA's kernels on a machine with no GPU. The CPU runs the cases, and each task that it is
//! given is first generated for an H100 and compiled by NVRTC.

/// Names the CUDA release whose NVRTC a worker compiles with.
pub const RELEASE: &str = "FUSOR_CONFORMANCE_NVRTC";

pub use imp::{describe, intercept_if_asked};

#[cfg(not(feature = "cuda"))]
mod imp {
    pub fn describe(_release: u32) -> Result<String, String> {
        Err("the `cuda` feature is off".into())
    }

    pub fn intercept_if_asked() -> bool {
        false
    }
}

#[cfg(feature = "cuda")]
mod imp {
    use std::sync::Arc;

    use fusor_core::ir::{Target, Task};
    use fusor_core::runtime::{Executor, Prepared};
    use fusor_cuda::OfflineCompiler;

    use crate::harness::intercept::{Hooks, intercept};

    /// The compiler's name, or why there is none.
    pub fn describe(release: u32) -> Result<String, String> {
        let compiler = OfflineCompiler::load(release).map_err(|error| error.to_string())?;
        Ok(format!("NVRTC {}, compiling only", compiler.version()))
    }

    /// Puts NVRTC in front of this worker's devices if it is one of that variant, and says whether it is.
    pub fn intercept_if_asked() -> bool {
        release().map(|_| intercept::<Compiling>()).is_some()
    }

    fn release() -> Option<u32> {
        std::env::var(super::RELEASE).ok()?.parse().ok()
    }

    struct Compiling(OfflineCompiler);

    impl Default for Compiling {
        fn default() -> Self {
            Self(OfflineCompiler::load(release().expect("it was asked for")).expect("the runner loaded it"))
        }
    }

    impl Hooks for Compiling {
        fn target(&self, real: &dyn Executor) -> Target {
            Target {
                max_buffers: self.0.target().max_buffers.min(real.target().max_buffers),
                tiles: None,
                ..real.target()
            }
        }

        fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> fusor::Result<Box<dyn Prepared>> {
            if !matches!(task, Task::Factor(_) | Task::Kernel(..)) {
                self.0.compile(task)?;
            }
            real.prepare(task)
        }
    }
}
