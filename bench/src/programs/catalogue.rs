//! The table of programs.

use fusor::Result;
use serde::{Deserialize, Serialize};

use super::forms::Runs;
use super::{
    Sizes, flows, geophysics, gradients, graphs, images, iterations, logistics, matter, particles, samples,
    stencils,
};
use crate::cases::Size;
use crate::protocol::ProgramJob;

/// The filters that name those without derivatives, and those with.
pub const GROUPS: [&str; 2] = ["programs", "gradients"];

/// What a program had to do with the tuning of the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Set as a target before the tuning.
    Given,
    /// Written before the tuning, and used in it.
    TunedOn,
    /// Written after the tuning, so it shows how well that carries over.
    HeldOut,
    /// It spends its time in derivatives. These have a mean of their own, and only some peers can run them.
    Gradient,
}

/// Stores a program's inputs on the active device, once for both forms.
#[derive(Clone, Copy)]
pub enum SetUp {
    F32(fn(Sizes) -> Result<Runs<f32>>),
    F64(fn(Sizes) -> Result<Runs<f64>>),
}

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub set_up: SetUp,
    pub origin: Origin,
    /// Whether its arrays are so small that only a compiled loop can win.
    pub is_tiny: bool,
    /// For `Small`, `Cpu` and `Gpu`.
    sizes: [Sizes; 3],
    /// NumPy's checksum at the small size, or for a gradient JAX's. For a new row put 0, and a run with `--small` reports NumPy's.
    pub small_checksum: f64,
}

/// A row's name is that of its function, in Rust and in Python.
macro_rules! programs {
    ($($file:ident::$name:ident, $dtype:ident, $origin:ident, $is_tiny:ident, $sizes:expr, $checksum:expr;)*) => {
        &[$(Program {
            name: stringify!($name),
            set_up: SetUp::$dtype($file::$name),
            origin: Origin::$origin,
            is_tiny: $is_tiny,
            sizes: $sizes,
            small_checksum: $checksum,
        }),*]
    };
}

const TINY: bool = true;
const LARGE: bool = false;

pub const PROGRAMS: &[Program] = programs! {
    stencils::jacobi_2d, F32, Given, LARGE, [[48, 5, 0], [700, 50, 0], [4096, 50, 0]], 1.994973;
    stencils::fdtd_2d, F32, Given, LARGE, [[40, 6, 0], [600, 50, 0], [4096, 40, 0]], 6.484966;
    flows::lbm_d2q9, F32, Given, LARGE, [[16, 32, 5], [256, 512, 30], [1024, 2048, 20]], 0.4463527;
    iterations::thomas, F32, Given, LARGE, [[12, 100, 0], [160, 131072, 0], [160, 131072, 0]], 0.9967746;
    iterations::mandelbrot, F32, Given, LARGE, [[48, 20, 0], [800, 60, 0], [2048, 100, 0]], 30.93229;
    particles::nbody_leapfrog, F32, Given, LARGE, [[40, 3, 0], [600, 10, 0], [4096, 10, 0]], 3.156882;
    graphs::sparse_cg, F32, Given, LARGE, [[500, 8, 0], [200000, 25, 0], [2000000, 25, 0]], 0.1523624;
    particles::rk4_ensemble, F32, Given, TINY, [[16, 20, 0], [256, 1000, 0], [256, 250, 0]], 11.84363;
    stencils::heat_3d, F32, TunedOn, LARGE, [[12, 5, 0], [128, 20, 0], [384, 20, 0]], 0.6257327;
    flows::cavity_flow, F64, TunedOn, LARGE, [[17, 4, 6], [101, 20, 50], [257, 10, 50]], 0.03908306889551;
    flows::shallow_water, F64, TunedOn, LARGE, [[20, 5, 0], [384, 20, 0], [2048, 20, 0]], 4.311900632134;
    iterations::seam_costs, F32, TunedOn, LARGE, [[12, 50, 0], [1000, 8192, 0], [500, 65536, 0]], 6.893207;
    iterations::kepler, F64, TunedOn, LARGE, [[200, 6, 0], [250000, 8, 0], [16000000, 10, 0]], 16.79791601457;
    particles::boris_push, F32, TunedOn, LARGE, [[50, 5, 0], [100000, 20, 0], [4000000, 25, 0]], 3.889748;
    particles::kuramoto, F32, TunedOn, TINY, [[16, 20, 0], [256, 2000, 0], [256, 500, 0]], 5.221212;
    graphs::pagerank, F64, TunedOn, LARGE, [[200, 700, 6], [100000, 800000, 20], [1000000, 8000000, 20]], 3.490202302529;
    samples::equalise_frames, F32, TunedOn, LARGE, [[3, 500, 0], [16, 524288, 0], [24, 2097152, 0]], 2.015476;
    samples::asian_option, F32, TunedOn, LARGE, [[100, 6, 0], [16384, 50, 0], [262144, 100, 0]], 0.2058742;
    samples::blocked_search, F32, TunedOn, LARGE, [[48, 60, 8], [8192, 4096, 128], [65536, 32768, 1024]], 13.65914;
    samples::rolling_score, F64, TunedOn, LARGE, [[3, 80, 10], [64, 16384, 50], [256, 65536, 200]], 3.280791626715;
    geophysics::seismic_shot, F32, HeldOut, LARGE, [[32, 12, 0], [700, 60, 0], [4096, 60, 0]], 0.3759056;
    geophysics::plume_3d, F64, HeldOut, LARGE, [[8, 14, 5], [48, 144, 15], [128, 512, 20]], 16.98920139142;
    geophysics::aquifer, F64, HeldOut, LARGE, [[15, 3, 5], [96, 30, 30], [192, 12, 30]], 1.867541959697;
    images::harris_corners, F32, HeldOut, LARGE, [[2, 40, 0], [6, 1024, 0], [16, 2048, 0]], 385191.0;
    images::sphere_tracing, F32, HeldOut, LARGE, [[32, 16, 0], [720, 48, 0], [4096, 48, 0]], 26.5914;
    images::mutual_information, F32, HeldOut, LARGE, [[3, 2000, 0], [32, 2097152, 0], [24, 4194304, 0]], 2.507367;
    matter::particle_in_cell, F64, HeldOut, LARGE, [[400, 16, 6], [400000, 512, 15], [8000000, 4096, 20]], 13.98393125904;
    matter::ising, F32, HeldOut, LARGE, [[12, 4, 0], [256, 16, 0], [1024, 50, 0]], 9.357639;
    logistics::holt_winters, F64, HeldOut, LARGE, [[30, 50, 0], [240, 100000, 0], [120, 1000000, 0]], 47.29237124301;
    logistics::shortest_paths, F32, HeldOut, LARGE, [[1500, 6, 0], [200000, 16, 0], [4000000, 20, 0]], 24.33283;
    gradients::adam_training, F32, Gradient, LARGE, [[16, 24, 3], [256, 512, 10], [1024, 1024, 20]], 2.864083;
    gradients::logistic_regression, F32, Gradient, LARGE, [[200, 12, 4], [200000, 64, 20], [4000000, 64, 20]], 0.3821261;
    gradients::option_greeks, F32, Gradient, LARGE, [[100, 6, 0], [131072, 50, 0], [2097152, 100, 0]], 1.139533;
    gradients::wave_adjoint, F32, Gradient, LARGE, [[16, 8, 0], [512, 100, 0], [2048, 200, 0]], 1.947151;
    gradients::molecular_forces, F32, Gradient, LARGE, [[3, 3, 0], [10, 10, 0], [16, 10, 0]], 5.455012;
    gradients::clipped_gradients, F32, Gradient, LARGE, [[8, 12, 2], [256, 128, 5], [1024, 512, 5]], 3.213289;
};

/// The programs in which each element or row depends only on its own past. A compiled loop can keep such a
/// state out of memory, which says little about other programs, so the tables also give a mean without them.
pub const RECURRENCES: &[&str] = &[
    "thomas",
    "mandelbrot",
    "rk4_ensemble",
    "kepler",
    "boris_push",
    "asian_option",
    "sphere_tracing",
    "holt_winters",
];

/// How far a checksum in `f32` may be from the right one, as a share of it.
pub const F32_TOLERANCE: f64 = 1e-4;
/// Tight enough to catch a program that was narrowed to `f32`.
pub const F64_TOLERANCE: f64 = 1e-10;

impl Program {
    pub fn is_f64(&self) -> bool {
        matches!(self.set_up, SetUp::F64(_))
    }

    pub fn sizes(&self, size: Size) -> Sizes {
        let [small, cpu, gpu] = self.sizes;
        match size {
            Size::Small => small,
            Size::Cpu => cpu,
            Size::Gpu => gpu,
        }
    }

    pub fn job(&self, size: Size) -> ProgramJob {
        let sizes = self.sizes(size).into_iter().filter(|&size| size != 0).collect();
        ProgramJob {
            name: self.name.into(),
            sizes,
            is_f64: self.is_f64(),
            is_differentiated: self.origin == Origin::Gradient,
        }
    }

    /// Whether the checksum `found` is close enough to `wanted`. A NaN never is.
    pub fn agrees(&self, found: f64, wanted: f64) -> bool {
        let tolerance = if self.is_f64() { F64_TOLERANCE } else { F32_TOLERANCE };
        (found - wanted).abs() <= tolerance * wanted.abs()
    }
}

/// The programs that `filters` name. No filter names them all.
pub fn select(filters: &[String]) -> Vec<&'static Program> {
    let is_named = |program: &&Program| {
        let group = GROUPS[usize::from(program.origin == Origin::Gradient)];
        filters.is_empty() || filters.iter().any(|filter| filter == group || filter == program.name)
    };
    PROGRAMS.iter().filter(is_named).collect()
}

#[cfg(test)]
mod tests {
    use fusor::Device;

    use super::*;
    use crate::cases;
    use crate::programs::forms::Form;
    use crate::programs::timing;

    #[test]
    fn every_program_gives_the_checksum_that_numpy_does_in_both_forms() {
        let mut faults = Vec::new();
        for program in PROGRAMS {
            let (name, wanted) = (program.name, program.small_checksum);
            let checksums = timing::checksums_on(&Device::cpu(), program, Size::Small, &Form::ALL);
            for (form, found) in Form::ALL.into_iter().zip(checksums) {
                if !found.as_ref().is_ok_and(|&found| program.agrees(found, wanted)) {
                    faults.push(format!("{name}, {}, gives {found:?}, not {wanted}", form.name()));
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    #[test]
    fn every_recurrence_is_a_program() {
        for name in RECURRENCES {
            assert!(PROGRAMS.iter().any(|program| program.name == *name), "{name}");
        }
    }

    #[test]
    fn a_name_selects_one_program_and_no_other_case() {
        for program in PROGRAMS {
            let filters = [program.name.into()];
            assert_eq!(cases::validate(program.name), Ok(()));
            assert_eq!(select(&filters).len(), 1);
            assert!(cases::select(cases::catalogue(Size::Small, true), &filters).is_empty());
        }
    }
}
