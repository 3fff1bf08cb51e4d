//! Describes the host: its processor, its memory and the vector instructions that it has.

use std::fmt;

pub(crate) use fusor_core::runtime::CACHE_LINE;

/// Starts to bring a line into the second cache.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
}

/// A set of vector instructions that loops are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Isa {
    /// What the build targets: SSE2 on x86-64, NEON on AArch64, and wasm's SIMD if that is turned on.
    Baseline,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Isa {
    /// Whether this processor runs it.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("f16c");
            let avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            self == Self::Baseline || avx2 && (self == Self::Avx2 || avx512)
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            self == Self::Baseline
        }
    }

    /// The sets that this processor runs, the widest last.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Baseline, Self::Avx2, Self::Avx512].into_iter().filter(|isa| isa.is_available())
    }

    /// The widest set that this processor runs.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Baseline)
    }

    /// The `f32`s in one of its vectors.
    pub fn f32_lanes(self) -> u32 {
        match self {
            Self::Baseline => 4,
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Baseline if cfg!(target_arch = "aarch64") => "neon",
            Self::Baseline if cfg!(target_arch = "x86_64") => "sse2",
            Self::Baseline if cfg!(target_feature = "simd128") => "simd128",
            Self::Baseline => "scalar",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        })
    }
}

/// The first value of `key` in one of Linux's `key: value` files. Other systems have none.
fn system_field(path: &str, key: &str) -> Option<String> {
    use std::io::BufRead;
    let lines = std::io::BufReader::new(std::fs::File::open(path).ok()?).lines();
    lines.map_while(Result::ok).find_map(|line| {
        let (name, value) = line.split_once(':')?;
        (name.trim() == key).then(|| value.trim().to_owned())
    })
}

pub(crate) fn name() -> String {
    system_field("/proc/cpuinfo", "model name")
        .unwrap_or_else(|| format!("{} processor", std::env::consts::ARCH))
}

pub(crate) fn vendor() -> Option<String> {
    system_field("/proc/cpuinfo", "vendor_id")
}

/// The installed memory, in bytes.
pub(crate) fn memory() -> Option<u64> {
    let kibibytes: u64 = system_field("/proc/meminfo", "MemTotal")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

/// The bytes of all the third-level caches together. Only Linux tells.
#[cfg(feature = "faer")]
pub(crate) fn last_cache_bytes() -> Option<usize> {
    let share_of = |processor: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(processor.path().join("cache/index3").join(name)).ok();
        let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        let mask = read("shared_cpu_map")?;
        let sharers: u32 = mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        (kibibytes << 10).checked_div(sharers as usize)
    };
    Some(std::fs::read_dir("/sys/devices/system/cpu").ok()?.flatten().filter_map(share_of).sum())
}
