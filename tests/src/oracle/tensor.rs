//! A row-major array of values.

use fusor::DType;

use super::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Vec<Value>,
}

/// No test needs more elements; a proposal with more is refused before it is computed.
pub const ELEMENT_LIMIT: usize = 1 << 20;

impl Tensor {
    /// Calls `element` with each index in order.
    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Value,
    ) -> Option<Self> {
        let len = shape.iter().try_fold(1_usize, |len, &extent| len.checked_mul(extent));
        let mut values = Vec::with_capacity(len.filter(|&len| len <= ELEMENT_LIMIT)?);
        for_each_index(shape, |index| values.push(element(index)));
        Some(Self { dtype, shape: shape.to_vec(), values })
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The position in `values` of `index`, which may be of a shape that this one broadcasts to.
    pub fn position(&self, index: &[usize]) -> usize {
        let skipped = index.len() - self.shape.len();
        let mut position = 0;
        for (axis, &extent) in self.shape.iter().enumerate() {
            position = position * extent + if extent == 1 { 0 } else { index[skipped + axis] };
        }
        position
    }

    pub fn at(&self, index: &[usize]) -> Value {
        self.values[self.position(index)]
    }

    /// Says where `found` is not one of the answers that this allows.
    pub fn check(&self, found: &Self) -> Result<(), String> {
        if (self.dtype, &self.shape) != (found.dtype, &found.shape) {
            return Err(format!(
                "it is {} {:?}, not {} {:?}",
                found.dtype, found.shape, self.dtype, self.shape
            ));
        }
        let mut wrong = (0..self.values.len()).filter(|&i| !self.values[i].admits(found.values[i]));
        let Some(first) = wrong.next() else { return Ok(()) };
        Err(format!(
            "element {first} is {:?}, not {:?} ({} of {} are wrong)",
            found.values[first],
            self.values[first],
            wrong.count() + 1,
            self.values.len()
        ))
    }
}

pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}

/// The shape that both broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let extent =
        |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |i| shape[i]);
    (0..rank)
        .map(|axis| match (extent(a, axis), extent(b, axis)) {
            (1, n) | (n, 1) => Some(n),
            (m, n) => (m == n).then_some(n),
        })
        .collect()
}

/// `Some` if the condition holds, for `?`.
pub fn given(condition: bool) -> Option<()> {
    condition.then_some(())
}
