//! Every way that CUDA can be half installed. None panics, and `info()` names what is missing.

use std::path::Path;

use super::mock;
use crate::harness::case::Start;
use crate::prelude::*;

pub const CASES: &[Case] = cases![what_is_missing_is_named];

/// Words that `info()` must hold, between `|`s.
const WORDS: &str = "FUSOR_CONFORMANCE_WORDS";

/// A driver with one device, which does not open. The environment gives its version, `cuInit`'s status, and
/// the major compute capability.
const DRIVER: &str = r#"
    #include <stdlib.h>
    #include <string.h>
    int cuInit(unsigned flags) { return atoi(getenv("MOCK_STATUS")); }
    int cuDriverGetVersion(int* version) { *version = atoi(getenv("MOCK_VERSION")); return 0; }
    int cuGetErrorString(int status, const char** text) { *text = "mocked failure"; return 0; }
    int cuDeviceGetCount(int* count) { *count = 1; return 0; }
    int cuDeviceGet(int* device, int position) { *device = 0; return 0; }
    int cuDeviceTotalMem_v2(size_t* bytes, int device) { *bytes = 1 << 30; return 0; }
    int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Mock GPU"); return 0; }
    int cuDeviceGetAttribute(int* value, int attribute, int device) {
        *value = attribute == 75 ? atoi(getenv("MOCK_MAJOR")) : attribute == 76 ? 0 : 7;
        return 0;
    }
    int cuDevicePrimaryCtxRetain(void** context, int device) { return 2; }"#;

/// NVRTC of one release, for compute capabilities from `oldest` on. It compiles to nothing.
fn nvrtc(folder: &Path, release: u32, oldest: u32) -> Outcome {
    let mut source = format!(
        "int nvrtcVersion(int* major, int* minor) {{ *major = {release}; *minor = 0; return 0; }}
         int nvrtcGetNumSupportedArchs(int* count) {{ *count = 1; return 0; }}
         int nvrtcGetSupportedArchs(int* list) {{ *list = {oldest}; return 0; }}"
    );
    for action in ["Create", "Destroy", "Compile"] {
        source += &format!("int nvrtc{action}Program() {{ return 0; }}");
    }
    for product in ["ProgramLog", "CUBIN", "PTX"] {
        source +=
            &format!("int nvrtcGet{product}Size() {{ return 0; }} int nvrtcGet{product}() {{ return 0; }}");
    }
    mock::library(folder, &format!("libnvrtc.so.{release}"), &source).map(drop)
}

fn what_is_missing_is_named(cx: &Context) -> Outcome {
    if !cfg!(feature = "cuda") {
        return skip("the `cuda` feature is off");
    }
    let survives = || {
        let platform = platforms().into_iter().find(|platform| platform.backend == BackendKind::Cuda);
        let told = format!("{}\n{:?}", info(), platform.map(|platform| platform.extensions));
        for word in std::env::var(WORDS)?.split('|') {
            ensure!(told.contains(word), "{word:?} is not in:\n{told}");
        }
        check_error(set_backend(BackendKind::Cuda), &["cuda"])?;
        ensure!(Device::auto_blocking().backend() != BackendKind::Cuda);
        check_equal(&(Array::from_vec(vec![1_f32, 2.0], [2])? + 1.0), &[2], &[2.0, 3.0])
    };
    let install_bit_by_bit = |start: Start<'_>| {
        mock::require(cx)?;
        let temporary = tempfile::tempdir()?;
        let (folder, name) = (temporary.path(), &*temporary.path().to_string_lossy());
        let expect_of = |major, version, status, words| {
            let mock =
                [("MOCK_MAJOR", major), ("MOCK_VERSION", version), ("MOCK_STATUS", status), (WORDS, words)];
            start(&[&mock[..], &[("LD_LIBRARY_PATH", name), ("FUSOR_CUDA_LIBS", name)]].concat())
        };
        let expect = |version, status, words| expect_of("9", version, status, words);
        let expect_of_volta = |version, words| expect_of("7", version, "0", words);
        mock::library(folder, "libcuda.so", DRIVER)?;
        expect("13000", "100", "driver did not start|mocked failure")?;
        expect("11080", "0", "CUDA 11.8|12 or later")?;
        expect(
            "13000",
            "0",
            "NVRTC is missing|libnvrtc.so.13 or libnvrtc.so.12|FUSOR_CUDA_LIBS|`nvidia-cuda-nvrtc==13.*`",
        )?;
        expect_of_volta("13000", "NVRTC is missing (libnvrtc.so.12|`nvidia-cuda-nvrtc-cu12`")?;
        mock::library(folder, "libnvrtc.so.13", "")?;
        expect("13000", "0", "NVRTC is missing|lacks nvrtcVersion")?;
        nvrtc(folder, 13, 75)?;
        expect("12080", "0", "NVRTC is missing|libnvrtc.so.12|CUDA 12 toolkit|`nvidia-cuda-nvrtc-cu12`")?;
        expect_of_volta("13000", "Mock GPU is too old for NVRTC 13.0|`nvidia-cuda-nvrtc-cu12`")?;
        nvrtc(folder, 12, 50)?;
        expect(
            "12080",
            "0",
            "cuda:0 Mock GPU|NVRTC 12.0|cuBLAS is missing|libcublas.so.12|`nvidia-cublas-cu12`|`nvidia-cufft-cu12`",
        )?;
        mock::library(folder, "libcublas.so.13", "")?;
        expect_of_volta("13000", "cuda:0 Mock GPU|NVRTC 12.0|cuBLAS is missing (libcublas.so.12 was not")?;
        expect("14000", "0", "cuda:0 Mock GPU|NVRTC 13.0|cuBLAS is missing (it lacks|`nvidia-cufft==12.*`")
    };
    cx.in_new_processes(install_bit_by_bit, survives)
}
