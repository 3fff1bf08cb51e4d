//! Loads the toolkit's libraries.
//!
//! cudarc looks only for the file names of the CUDA that it was built for, and panics on a missing
//! symbol. Loading them here lets one binary serve CUDA 12 and 13.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;

use libloading::Library;

/// The CUDA releases that fusor knows, newest first.
const RELEASES: [u32; 2] = [13, 12];

/// A library of the CUDA toolkit.
#[derive(Clone, Copy)]
pub(crate) enum Component {
    Nvrtc,
    Cublas,
    Cufft,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvrtc => "NVRTC",
            Self::Cublas => "cuBLAS",
            Self::Cufft => "cuFFT",
        }
    }

    fn file(self, release: u32) -> String {
        let stem = self.name().to_lowercase();
        match self {
            Self::Nvrtc if cfg!(windows) => format!("{stem}64_{release}0_0.dll"),
            _ => {
                let version = if matches!(self, Self::Cufft) { release - 1 } else { release };
                match cfg!(windows) {
                    true => format!("{stem}64_{version}.dll"),
                    false => format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}.{version}"),
                }
            }
        }
    }

    /// The newest copy that a driver of release `driver` can run, or why there is none.
    ///
    /// It stays loaded for good, since its functions and threads outlive any owner.
    pub fn load(self, driver: u32) -> Result<&'static Library, String> {
        let files: Vec<_> =
            RELEASES.into_iter().filter(|&release| release <= driver).map(|r| self.file(r)).collect();
        let folders = folders();
        for path in files.iter().flat_map(|file| folders.iter().map(move |folder| folder.join(file))) {
            // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
            if let Ok(library) = unsafe { Library::new(&path) } {
                return Ok(Box::leak(Box::new(library)));
            }
        }
        Err(format!("{} was not found", files.join(" or ")))
    }
}

/// `FUSOR_CUDA_LIBS` if it is set; else the system's search path, then the toolkit's usual places.
fn folders() -> Vec<PathBuf> {
    if let Some(folders) = std::env::var_os("FUSOR_CUDA_LIBS") {
        return std::env::split_paths(&folders).collect();
    }
    let roots = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let roots = roots.chain(cfg!(unix).then(|| "/usr/local/cuda".into()));
    let below = if cfg!(windows) { ["bin/x64", "bin"] } else { ["lib64", "lib"] };
    std::iter::once(PathBuf::new())
        .chain(roots.flat_map(|root| below.map(|folder| root.join(folder))))
        .collect()
}

/// Declares a table of a library's functions. Each returns a status, which is 0 for success.
macro_rules! functions {
    ($table:ident { $($field:ident = $symbol:literal ($($argument:ty),* $(,)?);)* }) => {
        struct $table {
            $($field: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)*
        }

        impl $table {
            fn find(library: &'static libloading::Library) -> Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the signature is that of NVIDIA's header, and the library is never unloaded.
                    $field: *unsafe { library.get($symbol) }.map_err(|_| format!("it lacks {}", $symbol))?,
                )*})
            }
        }
    };
}

pub(crate) use functions;
