//! Runs the rows of [`operations`](super::operations), and sees that no public operation is left out.

use fusor::grad;

use super::Floats;
use super::operations::{self, Row};
use crate::calculus::{Arrays, Check, Precision, changes_like, each_part};
use crate::oracle::{Tensor, Value, round_to};
use crate::prelude::*;

/// A driver that compiles slowly gets one row in this many, to the first order.
const SAMPLE: usize = 16;

/// The same rows in single and in double precision.
struct Table {
    dtype: DType,
    rows: [Vec<Row>; 2],
}

/// A table takes a GPU's compiler minutes, so each is a case of its own.
macro_rules! tables {
    ($($case:ident $(and $complex_case:ident)?: $name:ident;)*) => {
        $(tables!(@cases $name, $case $(, $complex_case)?);)*

        #[cfg(test)]
        fn all_rows() -> Vec<Row> {
            [$(operations::$name::<f64>()),*].into_iter().flatten().collect()
        }
    };
    (@cases $name:ident, $case:ident $(, $complex_case:ident)?) => {
        pub fn $case(cx: &Context) -> Outcome {
            check(cx, Table { dtype: DType::F64, rows: [operations::$name::<f32>(), operations::$name::<f64>()] })
        }

        $(pub fn $complex_case(cx: &Context) -> Outcome {
            let rows = [operations::$name::<Complex<f32>>(), operations::$name::<Complex<f64>>()];
            check(cx, Table { dtype: DType::Complex128, rows })
        })?
    };
}

tables! {
    of_elementwise_operations_on_floats: elementwise_on_floats;
    of_elementwise_operations and of_complex_elementwise_operations: elementwise;
    of_statistics: statistics;
    of_reductions and of_complex_reductions: reductions;
    of_views_and_indexing and of_complex_views_and_indexing: arrangements;
    of_real_transforms: real_transforms;
    of_products and of_complex_products: products;
    of_image_filters: images;
    of_real_signals_and_special_functions: real_science;
    of_signals and of_complex_signals: science;
    of_factorisations and of_complex_factorisations: factorisations;
}

fn check(cx: &Context, Table { dtype, rows: [single, double] }: Table) -> Outcome {
    if single.is_empty() {
        return skip("no `linalg` feature");
    }
    let (device, mut failures) = (cx.device(), Vec::new());
    let is_thorough = cx.is_large() || device.is_cpu();
    for (seed, (single, double)) in
        single.iter().zip(&double).enumerate().step_by(if is_thorough { 1 } else { SAMPLE })
    {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut draw = |shape: &&[usize]| {
            let zeros = Tensor {
                dtype,
                shape: shape.to_vec(),
                values: vec![Value::real(0.0); shape.iter().product()],
            };
            each_part(&zeros, |_| round_to(DType::F32, 0.1 + 0.8 * random.f64()))
        };
        let [first, second] = [0, 1].map(|_| Vec::from_iter(double.shapes.iter().map(&mut draw)));
        let function = &|precision, at: &Arrays| {
            (if precision == Precision::Single { single } else { double }.function)(at)
        };
        let direction = &changes_like(&first, &mut random);
        let check = Check {
            function,
            precision: Precision::Single,
            points: [&first, &second],
            direction,
            scale: 1.0,
        };
        let best = Check { precision: Precision::best_of(&device), ..check };
        let outcome = check
            .all()
            .and_then(|()| if is_thorough { best.all().and_then(|()| best.second_order()) } else { Ok(()) });
        failures.extend(outcome.err().map(|problem| format!("{} of {dtype}: {problem}", double.source)));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

type Unary = fn(&Floats) -> Result<Floats>;

/// Those that have no derivative, each with a use that must fail.
const REFUSED: &[(&str, Unary)] = &[
    ("bitcast", |x| x.cast::<f16>()?.bitcast::<bf16>()?.cast()),
    ("from_dense", |x| Ok(fusor::sparse::Csr::from_dense(&x.expand_dims(0)?)?.values().clone())),
    ("unique", |x| x.unique()),
    ("unique_counts", |x| Ok(x.unique_counts()?.0)),
    ("unique_inverse", |x| Ok(x.unique_inverse()?.0)),
    ("union1d", |x| x.union1d(x)),
    ("intersect1d", |x| x.intersect1d(x)),
    ("setdiff1d", |x| x.setdiff1d(&x.zeros_like())),
    ("histogram", |x| Ok(x.histogram(fusor::Bins::Count(2))?.1)),
    ("histogram2d", |x| Ok(fusor::histogram2d(x, x, [fusor::Bins::Count(2); 2])?.1)),
];

pub fn an_operation_without_a_rule_is_an_error(_: &Context) -> Outcome {
    let x = Array::from_vec(vec![1.0, 2.0, 2.0], [3])?;
    for (name, operation) in REFUSED {
        let error = check_error(grad(&x, |x| operation(x)?.sum(..)), &[name])?;
        ensure!(matches!(error, Error::Traced { .. }), "{error:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use super::*;

    /// Those that take no floats, or give none.
    const CONSTANT: &str = "
        from_vec from_slice scalar full zeros ones eye full_like zeros_like ones_like arange linspace fftfreq rfftfreq
        eq ne lt le gt ge is_nan is_infinite is_finite is_sign_negative isclose allclose isin all any count_nonzero
        argmin argmax nanargmin nanargmax argsort searchsorted nonzero flatnonzero bincount matrix_rank matrix_rank_with
        wrapping_sum wrapping_prod wrapping_cumsum wrapping_cumprod try_bitand try_bitor try_bitxor try_shl try_shr
        butter butter_sos firwin get_window unravel_index label distance_transform_edt fill to_array
        one_hot shape nnz row_starts columns";

    /// A sparse matrix's, which only pass its values on.
    const SPARSE: &str = "new values from_triplets to_device";

    /// Where there is no operation on arrays, or only what takes a closure.
    const OTHER_FILES: &str = "
        args array backends compiled derivatives device display dist dlpack dyn_array element interop io kernel lib opencl operand random
        read slice solvers tree untyped wrappers";

    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
    }

    /// Each is a `pub fn`, or has a word of its own in a row of a macro's table.
    fn add_public_names(path: &Path, names: &mut BTreeSet<String>) {
        if words(OTHER_FILES).any(|other| path.file_stem().is_some_and(|stem| stem == other)) {
            return;
        }
        if path.is_dir() {
            return path
                .read_dir()
                .unwrap()
                .for_each(|entry| add_public_names(&entry.unwrap().path(), names));
        }
        let text = std::fs::read_to_string(path).unwrap();
        let mut is_documented = false;
        for line in text.lines().map(str::trim) {
            let is_row = line.ends_with(';');
            let first = words(line).next().filter(|word| line.starts_with(word));
            let is_operator = |word: &&str| word.starts_with("assign_") || word.starts_with("try_");
            match (line.strip_prefix("pub fn "), first) {
                (Some(rest), _) if !rest.starts_with('$') => {
                    names.extend(words(rest).next().map(String::from))
                }
                (_, Some(name))
                    if is_row
                        && is_documented
                        && line.contains('"')
                        && name.starts_with(char::is_lowercase) =>
                {
                    names.insert(name.into());
                }
                _ if is_row && !line.contains('.') => {
                    names.extend(words(line).filter(is_operator).map(String::from))
                }
                _ => {}
            }
            is_documented = line.starts_with("///");
        }
    }

    #[test]
    fn every_public_operation_has_a_derivative_or_is_known_to_have_none() {
        let (mut names, rows) = (BTreeSet::new(), all_rows());
        add_public_names(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../fusor/src"), &mut names);
        for name in ["exp", "hypot", "nanvar", "assign_div", "try_rem", "solve", "reshape"] {
            assert!(names.contains(name), "the search of the source has missed {name}");
        }
        let sources = rows
            .iter()
            .map(|row| row.source)
            .chain(REFUSED.iter().map(|own| own.0))
            .chain([CONSTANT, SPARSE]);
        let listed = BTreeSet::from_iter(sources.flat_map(words));
        names.retain(|name| !listed.contains(&**name));
        assert!(names.is_empty(), "these need a row in operations.rs, or a place in a list here: {names:?}");
    }
}
