//! Sums of products of tensors whose axes have labels.
//!
//! For `ij,jk,k->i`, multiplying the last two first leaves only a vector `j`, where the first two would
//! leave a matrix. So factors are multiplied in pairs, the smallest product first, and a label is summed
//! over as soon as nothing else has it.

use fusor_core::Result;
use fusor_core::ir::{Binary, Shape, Term, ViewMap};

use crate::{Tensor, working};

/// Axes with one label go together. A label is a position in a table of extents.
pub(super) type Labels = Shape;

/// The product of `operands`, summed over each label that `output` lacks. Every axis has its label's
/// extent, or 1.
pub(super) fn contract(
    operands: &[(&Tensor, Labels)],
    output: &[usize],
    extents: &[usize],
) -> Result<Tensor> {
    let (first, contraction) = (operands[0].0, Contraction { output, extents });
    let mut factors = Vec::new();
    for (tensor, labels) in operands {
        first.check_same_device(tensor)?;
        let mut distinct = Labels::new();
        for (&label, &extent) in labels.iter().zip(tensor.shape()) {
            if extent != 1 && !distinct.contains(&label) {
                distinct.push(label);
            }
        }
        factors.push(Labelled { tensor: arranged(tensor, labels, &distinct)?, labels: distinct });
    }
    while factors.len() > 1 {
        let (i, j) = contraction.cheapest_pair(&factors);
        let (right, left) = (factors.remove(j), factors.remove(i));
        factors.push(contraction.multiply(&left, &right, &factors)?);
    }
    let total = contraction.summed(&factors[0], |label| output.contains(label))?;
    Ok(arranged(&total.tensor, &total.labels, output)?.cast(first.dtype()))
}

/// A view with an axis for each of `order`, of extent 1 where `labels` lacks it. Axes of `x` with the
/// same label give their diagonal, and those not in `order` have extent 1.
fn arranged(x: &Tensor, labels: &[usize], order: &[usize]) -> Result<Tensor> {
    let (mut shape, mut map) = (Shape::from_elem(1, order.len()), ViewMap::permuting(0..x.rank()));
    map.terms.clear();
    for (input, (label, &extent)) in labels.iter().zip(x.shape()).enumerate() {
        if let Some(output) = order.iter().position(|wanted| wanted == label).filter(|_| extent != 1) {
            shape[output] = extent;
            map.terms.push(Term { output, input, step: 1 });
        }
    }
    x.view(&shape, map)
}

/// A factor, with a label for each axis.
struct Labelled {
    tensor: Tensor,
    labels: Labels,
}

struct Contraction<'a> {
    output: &'a [usize],
    extents: &'a [usize],
}

impl Contraction<'_> {
    fn shape(&self, labels: &[usize]) -> Shape {
        labels.iter().map(|&label| self.extents[label]).collect()
    }

    fn size<'a>(&self, labels: impl IntoIterator<Item = &'a usize>) -> usize {
        labels.into_iter().fold(1, |size, &label| size.saturating_mul(self.extents[label]))
    }

    /// Sums over the labels that are not kept, in the working type.
    fn summed(&self, factor: &Labelled, is_kept: impl Fn(&usize) -> bool) -> Result<Labelled> {
        let axes: Shape = (0..factor.labels.len()).filter(|&axis| !is_kept(&factor.labels[axis])).collect();
        let labels: Labels = factor.labels.iter().copied().filter(is_kept).collect();
        let wide = if axes.is_empty() { factor.tensor.clone() } else { factor.tensor.widened() };
        Ok(Labelled { tensor: wide.wrapping_sum(&axes)?.squeeze(&axes)?, labels })
    }

    /// The two factors whose product is the smallest beside them, and then the least work.
    fn cheapest_pair(&self, factors: &[Labelled]) -> (usize, usize) {
        let cost = |&(i, j): &(usize, usize)| {
            let (left, right) = (&factors[i].labels, &factors[j].labels);
            let both = || left.iter().chain(right.iter().filter(|label| !left.contains(label)));
            let others = || (0..factors.len()).filter(|&k| k != i && k != j);
            let is_needed = |label: &&usize| {
                self.output.contains(label) || others().any(|k| factors[k].labels.contains(label))
            };
            let growth =
                self.size(both().filter(is_needed)) as i128 - (self.size(left) + self.size(right)) as i128;
            (growth, self.size(both()))
        };
        let pairs = (0..factors.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        pairs.min_by_key(cost).expect("there are two factors")
    }

    /// The product of two factors, summed over the labels that neither `others` nor the output has.
    fn multiply(&self, left: &Labelled, right: &Labelled, others: &[Labelled]) -> Result<Labelled> {
        let is_needed = |label: &usize| {
            self.output.contains(label) || others.iter().any(|other| other.labels.contains(label))
        };
        let left = self.summed(left, |label| is_needed(label) || right.labels.contains(label))?;
        let right = self.summed(right, |label| is_needed(label) || left.labels.contains(label))?;
        let (shared, rows): (Labels, Labels) =
            left.labels.iter().copied().partition(|label| right.labels.contains(label));
        let (batch, inner): (Labels, Labels) = shared.iter().copied().partition(is_needed);
        let columns: Labels = right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let labels = Labels::from_vec([&batch[..], &rows, &columns].concat());

        if [&rows, &inner, &columns].iter().any(|group| group.is_empty()) {
            // Tiles would have nothing to reuse, and this way no axes are merged, so nothing is copied.
            let all = Labels::from_vec([&labels[..], &inner].concat());
            let spread = |x: &Labelled| arranged(&x.tensor, &x.labels, &all).map(|x| x.widened());
            let tensor = spread(&left)?.try_binary(Binary::Mul, &spread(&right)?)?;
            return self.summed(&Labelled { tensor, labels: all }, is_needed);
        }
        // Only the last product may be rounded to 16 bits, which an earlier one could overflow.
        let own = left.tensor.dtype();
        let dtype = if own == right.tensor.dtype() && others.is_empty() { own } else { working(own) };
        let stack = |x: &Labelled, down: &[usize], across: &[usize]| {
            let shape = [&self.shape(&batch)[..], &[self.size(down), self.size(across)]].concat();
            arranged(&x.tensor, &x.labels, &[&batch, down, across].concat())?.cast(dtype).reshape(&shape)
        };
        let product = stack(&left, &rows, &inner)?.matmul(&stack(&right, &inner, &columns)?)?;
        Ok(Labelled { tensor: product.reshape(&self.shape(&labels))?, labels })
    }
}
