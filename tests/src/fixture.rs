//! Named arrays that a Python script wrote, as inputs and answers.
//!
//! Each line of a fixture is `name|shape|values`, with spaces between extents and between values. A
//! value is an integer, a float (`nan` and `inf` too) or a complex `re,im`; a `bool` is 0 or 1.

use fusor::Array;
use num_complex::Complex;

use crate::harness::case::{Outcome, fail};
use crate::harness::check::{check_equal, check_within};
use crate::oracle::{Sample, Value};

/// The text of a fixture: `Fixture(include_str!(..))`.
#[derive(Clone, Copy)]
pub struct Fixture(pub &'static str);

impl Fixture {
    /// The shape and elements of an entry, as `T`.
    #[track_caller]
    pub fn elements<T: Sample>(self, name: &str) -> Outcome<(Vec<usize>, Vec<T>)> {
        let (shape, values) = self.entry(name)?;
        Ok((shape, values.into_iter().map(T::from_value).collect()))
    }

    /// An entry on the active device.
    #[track_caller]
    pub fn array<T: Sample>(self, name: &str) -> Outcome<Array<T>> {
        let (shape, elements) = self.elements(name)?;
        Ok(Array::from_vec(elements, shape)?)
    }

    /// The same array as a view, whose axes are stored backwards and in the opposite order.
    #[track_caller]
    pub fn view<T: Sample>(self, name: &str) -> Outcome<Array<T>> {
        let (shape, elements) = self.elements::<T>(name)?;
        let turned = fusor::Device::cpu().from_vec(elements, shape)?.t().flip(..)?;
        Ok(Array::from_vec(turned.to_vec()?, turned.shape())?.flip(..)?.t())
    }

    /// `found` has the entry's shape and exactly its elements.
    #[track_caller]
    pub fn check_equal<T: Sample>(self, found: &Array<T>, name: &str) -> Outcome {
        let (shape, expected) = self.elements(name)?;
        check_equal(found, &shape, &expected)
    }

    /// `found` has the entry's shape, and each element is within `tolerance * (1 + |expected|)`.
    #[track_caller]
    pub fn check_close<T: Sample>(self, found: &Array<T>, name: &str, tolerance: f64) -> Outcome {
        let (shape, expected) = self.elements::<Complex<f64>>(name)?;
        check_within(found, &shape, &expected, tolerance, tolerance)
    }

    #[track_caller]
    fn entry(self, name: &str) -> Outcome<(Vec<usize>, Vec<Value>)> {
        let entry =
            self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('|')?.split_once('|'));
        let Some((shape, values)) = entry else { return fail(format_args!("the fixture has no {name}")) };
        let shape = shape.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        Ok((shape, values.split_whitespace().map(parse).collect::<Result<_, _>>()?))
    }
}

fn parse(text: &str) -> Result<Value, std::num::ParseFloatError> {
    Ok(match (text.parse(), text.split_once(',')) {
        (Ok(integer), _) if text != "-0" => Value::Int(integer),
        (_, Some((re, im))) => Value::complex(re.parse()?, im.parse()?),
        _ => Value::real(text.parse()?),
    })
}
