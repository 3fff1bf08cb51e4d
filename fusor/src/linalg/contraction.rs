//! Sums of products of arrays whose axes have labels.

use fusor_core::Result;
use fusor_core::graph::Node;
use fusor_core::ir::{Binary, Reduction, Term, ViewMap};

use crate::args::Dims;
use crate::element::working;
use crate::elementwise::arithmetic::binary;
use crate::elementwise::expr::Expr;
use crate::matmul::matmul;
use crate::reduce::reduce;

/// Axes with one label go together. A label is a position in a table of extents.
pub(super) type Labels = Dims;

/// The product of `operands`, summed over each label that `output` lacks. Every axis has its label's
/// extent, or 1.
pub(super) fn contract(
    op: &'static str,
    operands: &[(&Node, Labels)],
    output: &[usize],
    extents: &[usize],
) -> Result<Node> {
    let (first, contraction) = (operands[0].0, Contraction { op, output, extents });
    let mut factors = Vec::new();
    for (node, labels) in operands {
        first.device().check_same(op, node.device())?;
        let operand = Factor { node: Node::clone(node), labels: labels.clone() };
        let mut distinct = Labels::new();
        for (&label, &extent) in labels.iter().zip(node.shape()) {
            if extent != 1 && !distinct.contains(&label) {
                distinct.push(label);
            }
        }
        factors.push(Factor { node: contraction.arranged(&operand, &distinct)?, labels: distinct });
    }
    while factors.len() > 1 {
        let (i, j) = contraction.cheapest_pair(&factors);
        let (right, left) = (factors.remove(j), factors.remove(i));
        factors.push(contraction.multiply(&left, &right, &factors)?);
    }
    let total = contraction.summed(&factors[0], |label| output.contains(label))?;
    contraction.arranged(&total, output)?.cast(first.dtype())
}

/// An array with a label for each axis.
struct Factor {
    node: Node,
    labels: Labels,
}

struct Contraction<'a> {
    op: &'static str,
    output: &'a [usize],
    extents: &'a [usize],
}

impl Contraction<'_> {
    fn shape(&self, labels: &[usize]) -> Dims {
        labels.iter().map(|&label| self.extents[label]).collect()
    }

    fn size<'a>(&self, labels: impl IntoIterator<Item = &'a usize>) -> usize {
        labels.into_iter().fold(1, |size, &label| size.saturating_mul(self.extents[label]))
    }

    /// A view with an axis for each of `order`, of extent 1 where the factor lacks that label. Axes
    /// with the same label give their diagonal, and those not in `order` have extent 1.
    fn arranged(&self, factor: &Factor, order: &[usize]) -> Result<Node> {
        let (mut shape, mut map) =
            (Dims::from_elem(1, order.len()), ViewMap::permuting(0..factor.labels.len()));
        map.terms.clear();
        for (input, (label, &extent)) in factor.labels.iter().zip(factor.node.shape()).enumerate() {
            if let Some(output) = order.iter().position(|wanted| wanted == label).filter(|_| extent != 1) {
                shape[output] = extent;
                map.terms.push(Term { output, input, step: 1 });
            }
        }
        factor.node.view(self.op, &shape, &map)
    }

    /// Sums over the labels that are not kept, in the working type.
    fn summed(&self, factor: &Factor, is_kept: impl Fn(&usize) -> bool) -> Result<Factor> {
        let axes: Dims = (0..factor.labels.len()).filter(|&axis| !is_kept(&factor.labels[axis])).collect();
        let labels: Labels = factor.labels.iter().copied().filter(is_kept).collect();
        let wide = factor.node.cast(if axes.is_empty() {
            factor.node.dtype()
        } else {
            working(factor.node.dtype())
        })?;
        let node = reduce(self.op, Reduction::Sum, &wide, &axes)?.reshape(self.op, &self.shape(&labels))?;
        Ok(Factor { node, labels })
    }

    /// The two factors whose product is the smallest beside them, and then the least work.
    fn cheapest_pair(&self, factors: &[Factor]) -> (usize, usize) {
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
    fn multiply(&self, left: &Factor, right: &Factor, others: &[Factor]) -> Result<Factor> {
        let op = self.op;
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
            let spread = |factor| self.arranged(factor, &all).map(|node| Expr::widened(&node).0);
            let node = binary(op, Binary::Mul, &spread(&left)?, &spread(&right)?)?;
            return self.summed(&Factor { node, labels: all }, is_needed);
        }
        // Only the last product may be rounded to 16 bits, which an earlier one could overflow.
        let dtype = if left.node.dtype() == right.node.dtype() && others.is_empty() {
            left.node.dtype()
        } else {
            working(left.node.dtype())
        };
        let stack = |factor, down: &[usize], across: &[usize]| {
            let shape = [&self.shape(&batch)[..], &[self.size(down), self.size(across)]].concat();
            self.arranged(factor, &[&batch, down, across].concat())?.cast(dtype)?.reshape(op, &shape)
        };
        let product = matmul(op, &stack(&left, &rows, &inner)?, &stack(&right, &inner, &columns)?)?;
        Ok(Factor { node: product.reshape(op, &self.shape(&labels))?, labels })
    }
}
