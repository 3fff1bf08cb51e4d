//! Images, signals, random draws and NumPy's small tools, held to the answers in `fixtures/scientific.txt`.

mod conveniences;
mod draws;
mod edges;
mod images;
mod numerics;
mod signals;

use self::{conveniences::*, draws::*, edges::*, images::*, numerics::*, signals::*};
use crate::prelude::*;

/// Makes a case in each precision of a function that fills a [`Table`].
macro_rules! tables {
    ($($table:ident: $single:ident $double:ident,)*) => {$(
        fn $single(cx: &Context) -> Outcome {
            Table::check(cx, DType::F32, $table::<f32>)
        }

        fn $double(cx: &Context) -> Outcome {
            Table::check(cx, DType::F64, $table::<f64>)
        }
    )*};
}

tables! {
    filters: filters_in_f32 filters_in_f64,
    masks: masks_in_f32 masks_in_f64,
    geometry: geometry_in_f32 geometry_in_f64,
    colours: colours_in_f32 colours_in_f64,
    recursions: recursions_in_f32 recursions_in_f64,
    spectra: spectra_in_f32 spectra_in_f64,
    rolling: rolling_in_f32 rolling_in_f64,
    cosines: cosines_in_f32 cosines_in_f64,
    tools: tools_in_f32 tools_in_f64,
}

pub const CASES: &[Case] = cases![
    filters_in_f32,
    filters_in_f64,
    masks_in_f32,
    masks_in_f64,
    geometry_in_f32,
    geometry_in_f64,
    colours_in_f32,
    colours_in_f64,
    recursions_in_f32,
    recursions_in_f64,
    spectra_in_f32,
    spectra_in_f64,
    rolling_in_f32,
    rolling_in_f64,
    cosines_in_f32,
    cosines_in_f64,
    tools_in_f32,
    tools_in_f64,
    bytes_round_and_saturate,
    designs_are_scipys,
    a_spiral_is_one_region,
    a_large_mean_costs_a_rolling_variance_nothing,
    draws_fit_their_distributions,
    parameters_may_be_arrays,
    orders_and_choices_are_fair,
    a_long_permutation_is_the_order_of_its_keys,
    normal_vectors_have_their_covariance,
    streams_are_independent,
    a_loop_draws_what_plain_code_would,
    empty_input_gives_empty_output,
    a_nan_reaches_only_what_reads_it,
    bad_parameters_are_named,
    floats_step_to_their_neighbours,
    lists_may_own_their_arrays,
    a_real_scales_a_complex_array,
    a_mutable_slice_writes_through,
    the_cpu_lends_and_gives_its_memory,
    a_copy_lets_go_of_its_source,
];

const SCIPY: Fixture = Fixture(include_str!("../../../fixtures/scientific.txt"));

/// A driver that compiles slowly gets one row in this many.
const SAMPLE: usize = 13;

/// A float that has a complex form.
trait Part: fusor::Float + Sample {}
impl Part for f32 {}
impl Part for f64 {}

/// Compares results with the fixture, and gathers the failures.
struct Table {
    step: usize,
    rows: usize,
    tolerance: f64,
    failures: Vec<String>,
}

impl Table {
    fn check(cx: &Context, dtype: DType, fill: fn(&mut Self) -> Outcome) -> Outcome {
        cx.require(dtype)?;
        let is_double = dtype == DType::F64;
        let step = if cx.is_large() || cx.device().is_cpu() { 1 } else { SAMPLE };
        // The two precisions try different rows.
        let rows = usize::from(is_double) * (step - 1);
        let mut table =
            Self { step, rows, tolerance: if is_double { 1e-10 } else { 2e-5 }, failures: Vec::new() };
        fill(&mut table)?;
        ensure!(table.failures.is_empty(), "{}", table.failures.join("\n"));
        Ok(())
    }

    #[track_caller]
    fn row<T: Sample>(&mut self, name: impl std::fmt::Display, work: impl FnOnce() -> Result<Array<T>>) {
        self.rows += 1;
        if (self.rows - 1).is_multiple_of(self.step)
            && let Err(Stop::Failed(problem)) = work()
                .map_err(Stop::from)
                .and_then(|found| SCIPY.check_close(&found, &name.to_string(), self.tolerance))
        {
            self.failures.push(format!("{name}: {problem}"));
        }
    }
}

/// Inputs of the fixture, as views with reversed and exchanged axes.
#[track_caller]
fn given<T: Sample, const N: usize>(names: [&str; N]) -> Outcome<[Array<T>; N]> {
    let arrays = names.iter().map(|name| SCIPY.view(name)).collect::<Outcome<Vec<_>>>()?;
    Ok(arrays.try_into().expect("there is one for each name"))
}
