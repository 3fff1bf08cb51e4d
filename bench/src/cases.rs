//! The catalogue: which formula runs at which size, and what its time is held against.

use serde::{Deserialize, Serialize};

use crate::programs::catalogue as programs;
use crate::protocol::{Formula, Job};

/// A set of sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// For software drivers, and for trying the benchmark itself.
    Small,
    Cpu,
    Gpu,
}

/// The table that a case belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// The plain copy, which sets the bandwidth that others are a share of.
    Copy,
    Fused,
    Heavy,
    Transfer,
    /// Awkward sizes and values, against the round case.
    Cliffs,
    /// A case and one ten times its size.
    Scaling,
}

impl Group {
    /// The groups that a filter can name.
    pub const NAMED: [(&str, Group); 5] = [
        ("fused", Group::Fused),
        ("heavy", Group::Heavy),
        ("transfer", Group::Transfer),
        ("cliffs", Group::Cliffs),
        ("scaling", Group::Scaling),
    ];

    /// Whether the peers run these too.
    pub fn is_raced(self) -> bool {
        !matches!(self, Group::Cliffs | Group::Scaling)
    }
}

/// How a case's inputs differ from contiguous values in [0.1, 1.1).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twist {
    None,
    /// Each matrix is `whole[1.., 1..]`, so that no row is aligned.
    Sliced,
    /// Values are multiplied by this.
    Scaled(f32),
    /// Values above this are minus infinity, as under an attention mask.
    MaskedAbove(f32),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub group: Group,
    pub job: Job,
    pub twist: Twist,
    /// The case that this one's time is held against.
    pub baseline: Option<String>,
}

impl Case {
    /// The least traffic to memory, for the formulas that memory limits.
    pub fn bytes(&self) -> Option<u64> {
        let passes = match self.job.formula {
            Formula::ColumnSum | Formula::Upload | Formula::Download => 1,
            Formula::Copy | Formula::Distance | Formula::Softmax | Formula::LayerNorm => 2,
            Formula::Heat | Formula::Cumsum | Formula::Fft => 2,
            Formula::TransposeAdd => 3,
            Formula::Chain => 4,
            Formula::BlackScholes => 5,
            // Its two dependent sums force three sweeps, which read seven arrays and write three.
            Formula::CgStep => 10,
            Formula::Nbody | Formula::NearestCentre | Formula::Tiny => return None,
            Formula::Matmul | Formula::MatmulF16 | Formula::Sort => return None,
        };
        Some(passes * 4 * self.job.shapes[0].iter().product::<usize>() as u64)
    }

    fn matches(&self, filter: &str) -> bool {
        self.name == filter
            || (filter.ends_with('/') && self.name.starts_with(filter))
            || (filter.starts_with('/') && self.name.ends_with(filter))
            || Group::NAMED.contains(&(filter, self.group))
    }
}

/// The inputs of a formula whose large operands all have `shape`.
fn inputs(formula: Formula, shape: &[usize]) -> Vec<Vec<usize>> {
    let count = match formula {
        Formula::LayerNorm => return vec![shape.to_vec(), vec![shape[1]], vec![shape[1]]],
        Formula::NearestCentre => return vec![shape.to_vec(), vec![64, shape[1]]],
        Formula::Nbody => 4,
        Formula::Chain | Formula::BlackScholes | Formula::CgStep => 3,
        Formula::Distance | Formula::TransposeAdd | Formula::Tiny => 2,
        Formula::Matmul | Formula::MatmulF16 => 2,
        _ => 1,
    };
    vec![shape.to_vec(); count]
}

/// Every case at `size`. Transfers and `f16` products are left out where `on_gpu` is false.
pub fn catalogue(size: Size, on_gpu: bool) -> Vec<Case> {
    use Formula::*;
    let (side, bodies, points, gemm) = match size {
        Size::Small => (512, 256, 1 << 10, 128),
        Size::Cpu => (4096, 4096, 1 << 16, 1024),
        Size::Gpu => (8192, 16384, 1 << 19, 4096),
    };
    let len = side * side;
    let (flat, grid, rows) = (&[len][..], &[side, side][..], &[len / 2048, 2048][..]);
    let case = |name: &str, group, formula, shape: &[usize]| {
        let calls = match formula {
            Tiny => 1000,
            Upload | Download => 1,
            _ if size == Size::Gpu => 10,
            _ => 1,
        };
        let job = Job { formula, shapes: inputs(formula, shape), calls };
        Case { name: name.into(), group, job, twist: Twist::None, baseline: None }
    };
    let mut cases = vec![
        case("copy", Group::Copy, Copy, flat),
        case("chain", Group::Fused, Chain, flat),
        case("black_scholes", Group::Fused, BlackScholes, flat),
        case("distance", Group::Fused, Distance, flat),
        case("column_sum", Group::Fused, ColumnSum, grid),
        case("softmax", Group::Fused, Softmax, rows),
        case("layer_norm", Group::Fused, LayerNorm, rows),
        case("transpose_add", Group::Fused, TransposeAdd, grid),
        case("heat", Group::Fused, Heat, grid),
        case("cg_step", Group::Fused, CgStep, grid),
        case("nbody", Group::Fused, Nbody, &[bodies]),
        case("nearest_centre", Group::Fused, NearestCentre, &[points, 16]),
        case("tiny", Group::Fused, Tiny, &[1024]),
        case("matmul", Group::Heavy, Matmul, &[gemm, gemm]),
        case("cumsum", Group::Heavy, Cumsum, flat),
        case("sort", Group::Heavy, Sort, flat),
        case("fft", Group::Heavy, Fft, rows),
    ];
    if on_gpu {
        cases.push(case("matmul_f16", Group::Heavy, MatmulF16, &[gemm, gemm]));
        cases.push(case("upload", Group::Transfer, Upload, flat));
        cases.push(case("download", Group::Transfer, Download, flat));
    }

    for round in cases.clone() {
        let formula = round.job.formula;
        let mut cliff = |suffix: &str, shape: &[usize], twist| {
            let plain = case(&format!("{}/{suffix}", round.name), Group::Cliffs, formula, shape);
            cases.push(Case { twist, baseline: Some(round.name.clone()), ..plain });
        };
        if matches!(formula, Chain | Distance | ColumnSum | TransposeAdd | Heat | CgStep) {
            cliff("odd", &[side - 1, side - 1], Twist::None);
            cliff("sliced", grid, Twist::Sliced);
        }
        if matches!(formula, Softmax | LayerNorm) {
            cliff("odd", &[side - 1, side - 1], Twist::None);
            cliff("sliced", rows, Twist::Sliced);
        }
        if matches!(formula, ColumnSum | Softmax | LayerNorm) {
            for width in [3, 33, 1000, 100_000] {
                cliff(&format!("rows{width}"), &[len / width, width], Twist::None);
            }
        }
        if formula == Softmax {
            cliff("wide", rows, Twist::Scaled(100.0));
            cliff("masked", rows, Twist::MaskedAbove(0.8));
        }
    }

    for (name, formula, mut shape) in [
        ("cumsum", Cumsum, vec![len / 10]),
        ("sort", Sort, vec![len / 10]),
        ("fft", Fft, vec![16, len / 256]),
    ] {
        let once = case(&format!("{name}/x1"), Group::Scaling, formula, &shape);
        let last = shape.len() - 1;
        shape[last] *= 10;
        let tenfold = case(&format!("{name}/x10"), Group::Scaling, formula, &shape);
        let baseline = Some(once.name.clone());
        cases.extend([once, Case { baseline, ..tenfold }]);
    }
    cases
}

/// Refuses a filter that names nothing.
pub fn validate(filter: &str) -> Result<(), String> {
    let cases = catalogue(Size::Small, true);
    if cases.iter().any(|case| case.matches(filter)) || !programs::select(&[filter.into()]).is_empty() {
        return Ok(());
    }
    let names = Group::NAMED.iter().map(|group| group.0).chain(cases.iter().map(|case| &*case.name));
    let names = names.chain(programs::GROUPS).chain(programs::PROGRAMS.iter().map(|program| program.name));
    Err(format!("no workload is called {filter:?}; use one of {}", names.collect::<Vec<_>>().join(" ")))
}

/// The cases that `filters` name, with those that they are held against. No filter names them all.
pub fn select(mut cases: Vec<Case>, filters: &[String]) -> Vec<Case> {
    let named = |case: &Case| filters.is_empty() || filters.iter().any(|filter| case.matches(filter));
    if !cases.iter().any(named) {
        return Vec::new();
    }
    let baselines: Vec<_> = cases.iter().filter(|c| named(c)).filter_map(|c| c.baseline.clone()).collect();
    cases.retain(|case| case.group == Group::Copy || named(case) || baselines.contains(&case.name));
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cliff_brings_its_round_case_and_the_copy() {
        let cases = select(catalogue(Size::Small, false), &["/wide".into()]);
        let names: Vec<_> = cases.iter().map(|case| &*case.name).collect();
        assert_eq!(names, ["copy", "softmax", "softmax/wide"]);
    }

    #[test]
    fn an_unknown_filter_is_refused() {
        assert!(validate("softmax/").is_ok());
        assert!(validate("sofmax").unwrap_err().contains("softmax"));
    }
}
