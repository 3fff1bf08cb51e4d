//! Checks that tasks compile for CUDA, on a machine with no GPU.

use std::collections::HashSet;

use fusor_core::ir::info::{BackendKind, device_id};
use fusor_core::ir::{Target, Task};
use fusor_core::{Result, error};
use fusor_gpu::{Capabilities, KernelKey};
use parking_lot::Mutex;

use crate::nvrtc::{CompileTarget, Nvrtc};

/// An H100.
const TARGET: CompileTarget = CompileTarget::Cubin(90);
const COMPUTE_UNITS: u32 = 132;

/// NVRTC with no driver behind it.
pub struct OfflineCompiler {
    nvrtc: Nvrtc,
    capabilities: Capabilities,
    compiled: Mutex<HashSet<KernelKey>>,
}

impl OfflineCompiler {
    /// Loads the NVRTC of CUDA `release`.
    ///
    /// # Errors
    /// `BackendUnavailable` if there is none.
    pub fn load(release: u32) -> Result<Self> {
        let unavailable = |cause| error::unavailable(BackendKind::Cuda, cause);
        let nvrtc = Nvrtc::load(release).map_err(unavailable)?;
        if !nvrtc.version.starts_with(&format!("{release}.")) {
            return Err(unavailable(format!("NVRTC {} was found, and not {release}", nvrtc.version)));
        }
        Ok(Self { nvrtc, capabilities: TARGET.capabilities(COMPUTE_UNITS), compiled: Mutex::default() })
    }

    /// NVRTC's version.
    pub fn version(&self) -> &str {
        &self.nvrtc.version
    }

    /// What a CUDA device asks the planner to keep within.
    pub fn target(&self) -> Target {
        self.capabilities.planner_target()
    }

    /// Compiles each generated kernel of `task` to machine code, unless it has done so before.
    ///
    /// # Errors
    /// `Compile`, with the log and the source.
    pub fn compile(&self, task: &Task) -> Result<()> {
        for dispatch in fusor_gpu::generate(task, &self.capabilities)?.dispatches {
            if !self.compiled.lock().contains(&dispatch.kernel) {
                let text = dispatch.kernel.source(&self.capabilities).text;
                let failed =
                    |log| error::compile(device_id(BackendKind::Cuda, 0), format_args!("{log}\n{text}"));
                self.nvrtc.compile(&text, TARGET).map_err(failed)?;
                self.compiled.lock().insert(dispatch.kernel);
            }
        }
        Ok(())
    }
}
