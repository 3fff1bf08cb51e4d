//! Products of arrays.

use fusor_core::error;
use fusor_core::graph::Node;
use fusor_core::ir::Binary;

use super::contraction::{Labels, contract};
use super::{matrices, subscripts};
use crate::elementwise::arithmetic::binary;
use crate::matmul::matmul;
use crate::{Array, Number, Result};

/// The sums of products along the last axis of `a` and the second to last of `b`, or its only one.
/// The result has the other axes of `a`, then those of `b`. A 0-d operand scales the other.
///
/// Up to two axes this is [`matmul`](Array::matmul), which is also what stacks of matrices need.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let a = Array::from_slice(&[1, 2, 3], [3])?;
/// assert_eq!(linalg::dot(&a, &a)?.item()?, 14);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If those two axes differ in length, or the devices differ.
pub fn dot<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    untyped_dot(&a.tensor.node, &b.tensor.node).map(Array::from_node)
}

fn untyped_dot(a: &Node, b: &Node) -> Result<Node> {
    const OP: &str = "dot";
    if a.rank() == 0 || b.rank() == 0 {
        return binary(OP, Binary::Mul, a, b);
    }
    let extents = [a.shape(), b.shape()].concat();
    let (last, matching) = (a.rank() - 1, a.rank() + b.rank().saturating_sub(2));
    if extents[last] != extents[matching] {
        return Err(error::shape_mismatch(
            OP,
            a.shape(),
            b.shape(),
            "the first needs as many columns as the second has rows",
        ));
    }
    let right = (a.rank()..extents.len()).map(|label| if label == matching { last } else { label });
    let output: Labels = (0..extents.len()).filter(|label| ![last, matching].contains(label)).collect();
    contract(OP, &[(a, (0..a.rank()).collect()), (b, right.collect())], &output, &extents)
}

/// The inner product of the flattened arrays, with `a` conjugated.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let z = Array::from_slice(&[Complex::new(3.0f32, 4.0)], [1])?;
/// assert_eq!(linalg::vdot(&z, &z)?.item()?, Complex::new(25.0, 0.0));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the numbers of elements or the devices differ.
pub fn vdot<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    if a.len() != b.len() {
        return Err(error::shape_mismatch("vdot", a.shape(), b.shape(), "both must have as many elements"));
    }
    matmul("vdot", &a.flatten().conj().tensor.node, &b.flatten().tensor.node).map(Array::from_node)
}

/// The matrix of each element of `a` times each element of `b`.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// let (a, b) = (Array::from_slice(&[1, 2], [2])?, Array::from_slice(&[1, 10, 100], [3])?);
/// assert_eq!(linalg::outer(&a, &b)?.to_vec()?, [1, 10, 100, 2, 20, 200]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the devices differ.
pub fn outer<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    binary("outer", Binary::Mul, &a.tensor.node.reshape("outer", &[a.len(), 1])?, &b.flatten().tensor.node)
        .map(Array::from_node)
}

/// The [`sum`](Array::sum) of each matrix's diagonal.
///
/// ```
/// # use fusor::{linalg, prelude::*};
/// assert_eq!(linalg::trace(&Array::from_vec(vec![1i32, 2, 3, 4], [2, 2])?)?.item()?, 5);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If there are fewer than two axes.
pub fn trace<T: Number>(a: &Array<T>) -> Result<Array<T::Sum>> {
    matrices("trace", &a.tensor.node)?;
    a.diagonal(0, -2, -1)?.sum(-1)
}

/// Einstein summation: the product of the operands, whose axes `subscripts` names with letters,
/// summed over each letter that is not after the `->`.
///
/// Without `->`, the result has the letters that come once, in ASCII order. A letter twice in one
/// operand takes a diagonal, `...` stands for the axes that have no letter, and axes of extent 1
/// broadcast. Operands are multiplied in pairs, the smallest product first, by
/// [`matmul`](Array::matmul) where that fits.
///
/// ```
/// # use fusor::{linalg::einsum, prelude::*};
/// let (a, v) = (Array::from_vec(vec![1, 2, 3, 4], [2, 2])?, Array::from_slice(&[1, 10], [2])?);
/// assert_eq!(einsum("ij,jk->ki", &[&a, &a])?.to_vec()?, [7, 15, 10, 22]);
/// assert_eq!(einsum("i,ij,j", &[&v, &a, &v])?.item()?, 451);
/// assert_eq!(einsum("...ii->...i", &[&a])?.to_vec()?, [1, 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the subscripts are malformed or do not fit the shapes, there are more than 64 operands, or the
/// devices differ.
pub fn einsum<T: Number>(subscripts: &str, operands: &[&Array<T>]) -> Result<Array<T>> {
    let nodes: Vec<_> = operands.iter().map(|operand| &operand.tensor.node).collect();
    subscripts::einsum(subscripts, &nodes).map(Array::from_node)
}
