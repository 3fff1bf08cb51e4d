//! Compiles CUDA C with NVRTC, which needs no GPU and no driver.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use fusor_gpu::{Capabilities, Dialect};

use crate::library::{Component, file_name, functions, load_companion};

type Program = *mut c_void;

functions! { Api {
    version = "nvrtcVersion"(*mut c_int, *mut c_int);
    architecture_count = "nvrtcGetNumSupportedArchs"(*mut c_int);
    architectures = "nvrtcGetSupportedArchs"(*mut c_int);
    create = "nvrtcCreateProgram"(
        *mut Program, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    );
    destroy = "nvrtcDestroyProgram"(*mut Program);
    compile = "nvrtcCompileProgram"(Program, c_int, *const *const c_char);
    log_size = "nvrtcGetProgramLogSize"(Program, *mut usize);
    log = "nvrtcGetProgramLog"(Program, *mut u8);
    cubin_size = "nvrtcGetCUBINSize"(Program, *mut usize);
    cubin = "nvrtcGetCUBIN"(Program, *mut u8);
    ptx_size = "nvrtcGetPTXSize"(Program, *mut usize);
    ptx = "nvrtcGetPTX"(Program, *mut u8);
}}

/// Exact division, roots and subnormals are the defaults; contraction is the one thing to turn off.
const OPTIONS: [&str; 2] = ["--fmad=false", "--std=c++17"];
/// What shortens every compilation, with the release that brought it: leaving out textures and the
/// runtime API, and a disk cache that only repeats fusor's.
const NEWER_OPTIONS: [((c_int, c_int), &str); 2] = [((12, 4), "-minimal"), ((12, 9), "--no-cache")];

/// What to compile for, by compute capability: 90 is 9.0.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CompileTarget {
    /// Machine code, which loads at once and on a driver older than the compiler.
    Cubin(c_int),
    /// For a device newer than the compiler: the driver finishes the job.
    Ptx(c_int),
}

pub(crate) struct Nvrtc {
    api: Api,
    pub version: String,
    pub options: Vec<&'static str>,
    architectures: Vec<c_int>,
}

impl Nvrtc {
    /// The newest NVRTC that a driver of release `driver` can use.
    pub fn load(driver: u32) -> Result<Self, String> {
        let (library, folder) = Component::Nvrtc.load(driver)?;
        let api = Api::find(library, "")?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each call fills the integers that it is given, the last as many as were counted.
        let architectures = unsafe {
            check((api.version)(&mut major, &mut minor))?;
            check((api.architecture_count)(&mut count))?;
            let mut architectures = vec![0; count as usize];
            check((api.architectures)(architectures.as_mut_ptr()))?;
            architectures
        };
        let version = format!("{major}.{minor}");
        load_companion(&folder, &file_name("nvrtc-builtins", &version));
        let newer = NEWER_OPTIONS.into_iter().filter(|&(since, _)| (major, minor) >= since);
        let options = OPTIONS.into_iter().chain(newer.map(|(_, option)| option)).collect();
        Ok(Self { api, version, options, architectures })
    }

    /// `None` for a device too old for this compiler.
    pub fn target(&self, capability: c_int) -> Option<CompileTarget> {
        let nearest = self.architectures.iter().copied().filter(|&known| known <= capability).max()?;
        Some(if nearest == capability { CompileTarget::Cubin(nearest) } else { CompileTarget::Ptx(nearest) })
    }

    /// A module's image, or the compiler's log.
    pub fn compile(&self, source: &str, target: CompileTarget) -> Result<Vec<u8>, String> {
        let api = &self.api;
        let (architecture, size, contents) = match target {
            CompileTarget::Cubin(capability) => (format!("-arch=sm_{capability}"), api.cubin_size, api.cubin),
            CompileTarget::Ptx(capability) => (format!("-arch=compute_{capability}"), api.ptx_size, api.ptx),
        };
        let terminated = |text: &str| CString::new(text).map_err(|_| "the source holds a NUL character");
        let source = terminated(source)?;
        let options: Vec<_> =
            self.options.iter().copied().chain([&*architecture]).map(terminated).collect::<Result<_, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: the strings outlive the program, and each buffer has the size that NVRTC asked for.
        unsafe {
            check((api.create)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
            let status = (api.compile)(program, options.len() as c_int, options.as_ptr());
            let (size, contents) = if status == 0 { (size, contents) } else { (api.log_size, api.log) };
            let mut len = 0;
            let fetched = check(size(program, &mut len)).and_then(|()| {
                let mut bytes = vec![0; len];
                check(contents(program, bytes.as_mut_ptr())).map(|()| bytes)
            });
            (api.destroy)(&mut program);
            match (status, fetched?) {
                (0, image) => Ok(image),
                (_, log) => Err(String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).into()),
            }
        }
    }
}

fn check(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("NVRTC gave status {status}")) }
}

impl CompileTarget {
    /// What generated kernels may use. The limits are those of every device that CUDA 12 supports.
    pub fn capabilities(self, compute_units: u32) -> Capabilities {
        const MAX_BUFFERS: usize = 32;
        let (Self::Cubin(capability) | Self::Ptx(capability)) = self;
        Capabilities {
            max_threads: 1024,
            max_shared_bytes: 48 << 10,
            max_buffers: MAX_BUFFERS,
            max_binding_bytes: u64::MAX,
            max_parameter_bytes: 4096 - MAX_BUFFERS * size_of::<u64>(),
            max_groups: [i32::MAX as u32, 65_535, 65_535],
            subgroup: Some(32),
            float64: true,
            compute_units,
            compute_capability: Some(capability as u32),
            ..Capabilities::baseline(Dialect::Cuda)
        }
    }
}
