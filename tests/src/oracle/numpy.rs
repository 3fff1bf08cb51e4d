//! Holds the oracle to NumPy's answers, which `fixtures/oracle.py` wrote.

use fusor::DType;
use serde::Deserialize;

use super::op::dtype_named;
use super::value::{roundoff, working_type};
use super::{Arithmetic, Op, Span, Tensor, Value, apply};

#[derive(Deserialize)]
struct Written(#[serde(deserialize_with = "dtype_named")] DType, Vec<usize>, String);

impl Written {
    fn tensor(self) -> Tensor {
        let Self(dtype, shape, text) = self;
        let value = |word: &str| match word.split_once(',') {
            Some((re, im)) => Value::complex(re.parse().unwrap(), im.parse().unwrap()),
            None if dtype.is_float() => Value::real(word.parse().unwrap()),
            None => Value::Int(word.parse().unwrap()),
        };
        Tensor { dtype, shape, values: text.split_whitespace().map(value).collect() }
    }
}

/// Each case's operation, the oracle's answer and NumPy's.
fn answers(arithmetic: Arithmetic) -> impl Iterator<Item = (Op, Tensor, Tensor)> {
    include_str!("../../fixtures/oracle.jsonl").lines().map(move |line| {
        let (op, operands, numpy): (Op, Vec<Written>, Written) = serde_json::from_str(line).unwrap();
        let operands: Vec<_> = operands.into_iter().map(Written::tensor).collect();
        let ours = apply(&op, &operands.iter().collect::<Vec<_>>(), arithmetic);
        (op, ours.unwrap_or_else(|| panic!("refused: {line}")), numpy.tensor())
    })
}

#[test]
fn the_oracle_admits_numpys_answers() {
    let answers = answers(Arithmetic::Ieee).chain(answers(Arithmetic::Relaxed));
    let wrong: Vec<_> =
        answers.filter_map(|(op, ours, numpy)| Some((op, ours.dtype, ours.check(&numpy).err()?))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// An oracle that admitted anything would pass the test above.
#[test]
fn the_oracle_admits_little_else() {
    let (mut unknown, mut total) = (0, 0);
    for (op, ours, _) in answers(Arithmetic::Ieee) {
        // Room for a function's own error, or a transform's, and for a narrow type's one rounding.
        let relative = if matches!(op, Op::Transform(..)) { 1024.0 } else { 128.0 }
            * roundoff(working_type(ours.dtype))
            + 16.0 * roundoff(ours.dtype);
        let is_tight = |x: Span, size: f64| x.is_settled() || x.high - x.low <= relative * size.max(1.0);
        for value in ours.values {
            total += 1;
            match value {
                Value::Real(x) => assert!(is_tight(x, x.magnitude()), "{op:?}: {x:?}"),
                Value::Complex(re, im) => {
                    let size = re.magnitude().hypot(im.magnitude());
                    assert!(is_tight(re, size) && is_tight(im, size), "{op:?}: {value:?}");
                }
                Value::Any => unknown += 1,
                Value::Int(_) => {}
            }
        }
    }
    assert!(unknown * 200 < total, "{unknown} of {total} are unknown");
}
