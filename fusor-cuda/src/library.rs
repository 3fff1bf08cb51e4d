//! Finds and loads the CUDA toolkit's libraries: NVRTC, cuBLAS, cuFFT and cuSOLVER.
//!
//! cudarc looks only for the file names of the CUDA that it was built for, and panics on a missing
//! symbol. Loading them here lets one binary serve CUDA 12 and 13.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

/// The CUDA releases that fusor knows, newest first.
const RELEASES: [u32; 2] = [13, 12];

/// A library of the CUDA toolkit.
#[derive(Clone, Copy)]
pub(crate) enum Component {
    Nvrtc,
    Cublas,
    Cufft,
    Cusolver,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvrtc => "NVRTC",
            Self::Cublas => "cuBLAS",
            Self::Cufft => "cuFFT",
            Self::Cusolver => "cuSOLVER",
        }
    }

    /// Its own first number in a CUDA release.
    fn major_version(self, release: u32) -> u32 {
        if matches!(self, Self::Cufft | Self::Cusolver) { release - 1 } else { release }
    }

    fn file(self, release: u32) -> String {
        let stem = self.name().to_lowercase();
        match self {
            Self::Nvrtc if cfg!(windows) => format!("{stem}64_{release}0_0.dll"),
            _ => file_name(&stem, &self.major_version(release).to_string()),
        }
    }

    /// The newest copy that a driver of release `driver` can run and its folder, or why there is none.
    ///
    /// It stays loaded for good, since its functions and threads outlive any owner.
    pub fn load(self, driver: u32) -> Result<(&'static Library, PathBuf), String> {
        let releases = || RELEASES.into_iter().filter(|&release| release <= driver);
        let folders = folders();
        for (release, folder) in releases().flat_map(|r| folders.iter().map(move |folder| (r, folder))) {
            let path = folder.join(self.file(release));
            if matches!(self, Self::Cublas) && path.is_file() {
                load_companion(folder, &file_name("cublasLt", &release.to_string()));
            }
            // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
            if let Ok(library) = unsafe { Library::new(&path) } {
                return Ok((Box::leak(Box::new(library)), folder.clone()));
            }
        }
        let files: Vec<_> = releases().map(|release| self.file(release)).collect();
        Err(format!("{} was not found", files.join(" or ")))
    }

    /// How to get the copy for a driver of release `driver`.
    pub fn advice(self, driver: u32) -> String {
        let release = driver.min(RELEASES[0]);
        let stem = match self {
            Self::Nvrtc => "cuda-nvrtc",
            Self::Cublas => "cublas",
            Self::Cufft => "cufft",
            Self::Cusolver => "cusolver",
        };
        let package = match release {
            12 => format!("nvidia-{stem}-cu12"),
            _ => format!("nvidia-{stem}=={}.*", self.major_version(release)),
        };
        format!(
            "install the CUDA {release} toolkit or PyPI's `{package}`, and put its folder on the library path \
             or in FUSOR_CUDA_LIBS"
        )
    }
}

/// The file of a library whose `version` has its numbers between dots.
pub(crate) fn file_name(stem: &str, version: &str) -> String {
    match cfg!(windows) {
        true => format!("{stem}64_{}.dll", version.replace('.', "")),
        false => format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}.{version}"),
    }
}

/// Loads a library that one in the same `folder` asks for by name alone. Windows would not look for it
/// there, but finds what is already loaded. If it is not there, the other's own error says so.
pub(crate) fn load_companion(folder: &Path, file: &str) {
    // SAFETY: it is NVIDIA's library, whose initialisers ask nothing of the caller.
    std::mem::forget(unsafe { Library::new(folder.join(file)) }.ok());
}

static PACKAGE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders in which a package manager has put NVIDIA's libraries. Only the first call counts.
pub fn set_package_folders(folders: Vec<PathBuf>) {
    PACKAGE_FOLDERS.get_or_init(|| folders);
}

/// `FUSOR_CUDA_LIBS` if it is set; else the packages' folders, the system's search path, and the toolkit's usual places.
fn folders() -> Vec<PathBuf> {
    if let Some(folders) = std::env::var_os("FUSOR_CUDA_LIBS") {
        return std::env::split_paths(&folders).collect();
    }
    let roots = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let roots = roots.chain(cfg!(unix).then(|| "/usr/local/cuda".into()));
    let below = if cfg!(windows) { ["bin/x64", "bin"] } else { ["lib64", "lib"] };
    PACKAGE_FOLDERS
        .get()
        .into_iter()
        .flatten()
        .cloned()
        .chain([PathBuf::new()])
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
            /// Each name follows this `prefix`.
            fn find(library: &'static libloading::Library, prefix: &str) -> Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the signature is that of NVIDIA's header, and the library is never unloaded.
                    $field: *unsafe { library.get(format!("{prefix}{}", $symbol)) }.map_err(|_| format!("it lacks {prefix}{}", $symbol))?,
                )*})
            }
        }
    };
}

pub(crate) use functions;
