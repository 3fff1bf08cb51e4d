//! Comparisons of arrays and errors with what a case expects.

use fusor::Array;

use super::case::{Outcome, fail};
use crate::ensure;
use crate::oracle::Sample;

/// Reads `array` and holds each element to `expected` by `agree`.
#[track_caller]
fn check_each<T: Sample, E: std::fmt::Debug>(
    array: &Array<T>,
    shape: &[usize],
    expected: &[E],
    agree: impl Fn(T, &E) -> bool,
) -> Outcome {
    ensure!(array.shape() == shape, "the shape is {:?}, not {shape:?}", array.shape());
    let found = array.to_vec()?;
    ensure!(found.len() == expected.len(), "{} elements, not {}", found.len(), expected.len());
    let mut wrong = (0..found.len()).filter(|&i| !agree(found[i], &expected[i]));
    let Some(first) = wrong.next() else { return Ok(()) };
    let near = first.saturating_sub(2)..found.len().min(first + 6);
    fail(format_args!(
        "{} of {} elements differ, first at {first}; {near:?} holds\n  {:?}, not\n  {:?}",
        wrong.count() + 1,
        found.len(),
        &found[near.clone()],
        &expected[near.clone()],
    ))
}

/// The array has this shape and exactly these elements. NaN equals NaN, and `-0.0` equals `0.0`.
#[track_caller]
pub fn check_equal<T: Sample>(array: &Array<T>, shape: &[usize], expected: &[T]) -> Outcome {
    check_each(array, shape, expected, |found, &wanted| {
        found == wanted || found.to_value() == wanted.to_value()
    })
}

/// [`check_equal`] against another array, which may be on another device.
#[track_caller]
pub fn check_same<T: Sample>(array: &Array<T>, expected: &Array<T>) -> Outcome {
    check_equal(array, expected.shape(), &expected.to_vec()?)
}

/// Each element is within `relative * |expected|`. NaN and the infinities must match.
#[track_caller]
pub fn check_close<T: Sample, E: Sample>(
    array: &Array<T>,
    shape: &[usize],
    expected: &[E],
    relative: f64,
) -> Outcome {
    check_within(array, shape, expected, relative, 0.0)
}

/// Each element is within `relative * |expected| + absolute`; complex ones by their modulus.
#[track_caller]
pub fn check_within<T: Sample, E: Sample>(
    array: &Array<T>,
    shape: &[usize],
    expected: &[E],
    relative: f64,
    absolute: f64,
) -> Outcome {
    check_each(array, shape, expected, |found, wanted| {
        let (found, wanted) = (found.to_value().to_complex(), wanted.to_value().to_complex());
        if wanted.is_finite() {
            (found - wanted).norm() <= relative * wanted.norm() + absolute
        } else {
            found == wanted || (found.is_nan() && wanted.is_nan())
        }
    })
}

/// The call failed with a message that holds each of `words`. Returns the error, to match its kind.
#[track_caller]
pub fn check_error<T>(result: fusor::Result<T>, words: &[&str]) -> Outcome<fusor::Error> {
    let Err(error) = result else { return fail(format_args!("no error, where one with {words:?} is due")) };
    let message = error.to_string();
    for word in words {
        ensure!(message.contains(word), "the error {message:?} does not say {word:?}");
    }
    Ok(error)
}
