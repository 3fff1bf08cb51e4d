//! Chooses between the interpreter and native code for each kernel, and caches the result.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fusor_core::runtime::{Cache, Counters};
use fusor_core::{Result, error};
use once_cell::sync::Lazy;
use parking_lot::Mutex;

use super::interpreter::Interpreted;
use super::kernel::{Cursor, Extent, TileKernel};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::native::NativeKernel;
use crate::host::Isa;

const CACHED_KERNELS: usize = 512;
const CACHED_KERNEL_BYTES: usize = 32 << 20;

/// How the CPU runs fused loops. All give the same bits, but for which NaN a NaN is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// The block interpreter, over loops compiled for this instruction set.
    Interpreter(Isa),
    /// Loops assembled for this instruction set. The interpreter runs what they do not cover.
    Native(Isa),
}

impl Engine {
    /// The engines that this processor runs, the fastest last.
    pub fn available() -> impl Iterator<Item = Self> {
        let is_neon = cfg!(all(target_arch = "aarch64", target_endian = "little"));
        let native = Isa::available().filter(move |&isa| is_neon || isa != Isa::Baseline);
        Isa::available().map(Self::Interpreter).chain(native.map(Self::Native))
    }

    pub(super) fn isa(self) -> Isa {
        let (Self::Interpreter(isa) | Self::Native(isa)) = self;
        isa
    }

    fn named(name: &str) -> Result<Self> {
        let name = name.trim().to_lowercase();
        let interpreter = (name == "interpreter").then(|| Self::Interpreter(Isa::best()));
        interpreter.or_else(|| Self::available().find(|engine| engine.to_string() == name)).ok_or_else(|| {
            let known: Vec<_> = Self::available().map(|engine| engine.to_string()).collect();
            let known = known.join(", ");
            error::invalid(
                "FUSOR_CPU",
                format_args!("this processor has no {name:?}; use interpreter, {known}"),
            )
        })
    }
}

/// As `FUSOR_CPU` takes it.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interpreter(isa) => write!(f, "interpreter-{isa}"),
            Self::Native(isa) => write!(f, "{isa}"),
        }
    }
}

static ENGINE: Lazy<Mutex<Result<Engine>>> = Lazy::new(|| {
    Mutex::new(match std::env::var_os("FUSOR_CPU") {
        Some(name) if !name.is_empty() => Engine::named(&name.to_string_lossy()),
        _ => Ok(Engine::available().last().unwrap_or(Engine::Interpreter(Isa::Baseline))),
    })
});

/// The engine in use: what [`set_engine`] chose, or `FUSOR_CPU`, or the fastest.
///
/// # Errors
/// `InvalidArgument` if `FUSOR_CPU` names none that this processor runs.
pub fn engine() -> Result<Engine> {
    ENGINE.lock().clone()
}

/// Chooses the engine of the programs that are prepared from now on. Cached plans keep theirs.
///
/// # Errors
/// `InvalidArgument` unless it is [available](Engine::available).
pub fn set_engine(engine: Engine) -> Result<()> {
    if !Engine::available().any(|available| available == engine) {
        return Err(error::invalid("set_engine", format_args!("this processor cannot run {engine:?}")));
    }
    *ENGINE.lock() = Ok(engine);
    Ok(())
}

/// A kernel with the code that runs it.
pub(super) struct Runnable {
    kernel: TileKernel,
    isa: Isa,
    code: KernelCode,
}

enum KernelCode {
    Interpreted(Interpreted),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Native(NativeKernel),
}

impl Runnable {
    fn new(kernel: TileKernel, engine: Engine) -> Self {
        let isa = engine.isa();
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Engine::Native(_) = engine
            && let Some(native) = NativeKernel::new(&kernel, isa)
        {
            return Self { kernel, isa, code: KernelCode::Native(native) };
        }
        Self { code: KernelCode::Interpreted(Interpreted::new(&kernel, isa)), kernel, isa }
    }

    /// The working memory of a call.
    pub fn frame_bytes(&self) -> usize {
        match &self.code {
            KernelCode::Interpreted(code) => code.frame_bytes(),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            KernelCode::Native(code) => code.frame_bytes(),
        }
    }

    /// The engine that really runs it.
    pub fn engine(&self) -> Engine {
        match self.code {
            KernelCode::Interpreted(_) => Engine::Interpreter(self.isa),
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            KernelCode::Native(_) => Engine::Native(self.isa),
        }
    }

    /// Runs the kernel on one tile, leaving the cursors anywhere.
    ///
    /// # Safety
    /// There is a cursor for each stream, which covers the tile as the stream says. `frame` is
    /// aligned to a cache line, and has [`Runnable::frame_bytes`] initialised bytes for this call alone.
    #[inline]
    pub unsafe fn run(&self, cursors: &mut [Cursor], tile: Extent, frame: *mut u8) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match &self.code {
                KernelCode::Interpreted(code) => code.run(cursors, tile, frame),
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                KernelCode::Native(code) => code.run(cursors, tile, frame),
            }
        }
    }
}

impl fmt::Display for Runnable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.engine(), self.kernel)?;
        #[cfg(target_arch = "aarch64")]
        if let KernelCode::Native(code) = &self.code {
            writeln!(f, "{}", code.counts)?;
        }
        Ok(())
    }
}

/// Makes kernels runnable, once each.
pub(crate) struct Compiler {
    cache: Mutex<Cache<(TileKernel, Engine), Arc<Runnable>>>,
    counters: Arc<Counters>,
}

impl Compiler {
    pub(crate) fn new(counters: Arc<Counters>) -> Self {
        Self { cache: Mutex::new(Cache::within(CACHED_KERNELS, CACHED_KERNEL_BYTES)), counters }
    }

    pub(super) fn compile(&self, kernel: TileKernel, engine: Engine) -> Arc<Runnable> {
        let key = (kernel, engine);
        if let Some(known) = self.cache.lock().get(&key) {
            return known;
        }
        self.counters.kernels_compiled.fetch_add(1, Ordering::Relaxed);
        let runnable = Arc::new(Runnable::new(key.0.clone(), engine));
        // A page of code at least, and each line as a key, a listing and instructions.
        let bytes = 4096 + 256 * key.0.lines.len();
        self.cache.lock().insert_sized(key, runnable.clone(), bytes);
        runnable
    }
}
