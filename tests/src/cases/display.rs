//! `Display` against NumPy's `print`, and `Debug`.

use crate::fixture::Fixture;
use crate::prelude::*;

pub const CASES: &[Case] = cases![arrays_print_as_in_numpy, only_the_edges_are_read, debug_runs_nothing];

/// The array that a line of the fixture lists, if the device has its dtype.
fn listed<T: Sample>(cx: &Context, line: &'static str) -> Outcome<Option<DynArray>> {
    let Some(name) = line.split('|').next().filter(|&name| name == T::DTYPE.to_string()) else {
        return Ok(None);
    };
    let (shape, values) = Fixture(line).elements::<T>(name)?;
    let elements = values.into_iter().cycle().take(shape.iter().product()).collect();
    let device = if cx.device().supports(T::DTYPE) { cx.device() } else { Device::cpu() };
    Ok(Some(device.from_vec(elements, shape)?.into()))
}

fn arrays_print_as_in_numpy(cx: &Context) -> Outcome {
    let readers = [
        listed::<bool>,
        listed::<i32>,
        listed::<i64>,
        listed::<u64>,
        listed::<f16>,
        listed::<f32>,
        listed::<f64>,
        listed::<Complex<f32>>,
        listed::<Complex<f64>>,
    ];
    let mut wrong = String::new();
    for line in include_str!("../../fixtures/display.txt").lines() {
        let [entry, precision, expected] = line.split('\t').collect::<Vec<_>>()[..] else {
            return fail(format_args!("{line:?} does not have three fields"));
        };
        let Some(array) = readers.iter().find_map(|read| read(cx, entry).transpose()).transpose()? else {
            return fail(format_args!("{entry:?} has an unknown dtype"));
        };
        let found = match precision.parse::<usize>() {
            Ok(precision) => format!("{array:.precision$}"),
            Err(_) => array.to_string(),
        };
        let expected = expected.replace("\\n", "\n");
        if found != expected {
            wrong += &format!("\n{entry} prints as\n{found}\nand not as\n{expected}");
        }
    }
    ensure!(wrong.is_empty(), "{wrong}");
    Ok(())
}

fn only_the_edges_are_read(cx: &Context) -> Outcome {
    let large = Array::arange(0, 1 << 20, 1)?;
    let (text, counts) = cx.count(|| Ok(large.to_string()))?;
    assert_eq!(text, "[      0       1       2 ... 1048573 1048574 1048575]");
    ensure!(counts.downloaded <= 24 && counts.peak < 1 << 12, "{counts:?}");
    Ok(())
}

fn debug_runs_nothing(cx: &Context) -> Outcome {
    let pending = Array::from_vec(vec![1.0_f32; 6], [2, 3])?.exp();
    let (text, counts) = cx.count(|| Ok(format!("{pending:?}")))?;
    ensure!(["f32", "[2, 3]", &cx.device().to_string()].iter().all(|word| text.contains(word)), "{text}");
    ensure!(counts.launched == 0 && counts.downloaded == 0, "{counts:?}");
    Ok(())
}
