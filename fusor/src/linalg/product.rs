//! Products of arrays.

use crate::wrappers::tensors;
use crate::{Array, Inexact, Number, Result};

wrappers! {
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
    pub fn dot<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> = a.tensor.dot(&b.tensor);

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
    pub fn vdot<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> = a.tensor.vdot(&b.tensor);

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
    pub fn outer<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> = a.tensor.outer(&b.tensor);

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
    pub fn trace<T: Number>(a: &Array<T>) -> Result<Array<T::Sum>> = a.tensor.trace();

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
    pub fn einsum<T: Number>(subscripts: &str, operands: &[&Array<T>]) -> Result<Array<T>> =
        fusor_ops::einsum(subscripts, &tensors(operands));
}

wrappers! {
    /// The Kronecker product: a copy of `b` for each element of `a`, times that element.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// assert_eq!(linalg::kron(&Array::from_slice(&[1, 10], [2])?, &Array::arange(1, 3, 1)?)?.to_vec()?, [1, 2, 10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result would be too large, either has over 16 axes, or the devices differ.
    pub fn kron<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> = a.tensor.kron(&b.tensor);

    /// The cross product of vectors of 3 elements along the last axis. The other axes broadcast.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let axes = Array::<i32>::eye(3)?;
    /// assert_eq!(linalg::cross(&axes.slice(s![0])?, &axes.slice(s![1])?)?.to_vec()?, [0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, or the devices differ.
    pub fn cross<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> = a.tensor.cross(&b.tensor);

    /// A square matrix times itself, by repeated squaring. A negative `exponent` takes the inverse first.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let fibonacci = Array::from_vec(vec![1, 1, 1, 0], [2, 2])?;
    /// assert_eq!(linalg::matrix_power(&fibonacci, 10)?.to_vec()?, [89, 55, 55, 34]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is not square; or for a negative power, if it is singular or of integers.
    pub fn matrix_power<T: Number>(a: &Array<T>, exponent: i32) -> Result<Array<T>> = a.tensor.matrix_power(exponent.into());

    /// The exponential of each square matrix: `expm(a t) x` solves `dx/dt = a x`. It waits for the matrices' norms.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let a = Array::from_vec(vec![0.0f32, 3.0, 0.0, 0.0], [2, 2])?;
    /// assert_eq!(linalg::expm(&a)?.to_vec()?, [1.0, 3.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square. In a traced closure, if a norm is above 2³².
    pub fn expm<T: Inexact>(a: &Array<T>) -> Result<Array<T>> = a.tensor.expm();

    /// Solves tridiagonal systems, which lie along the last axis. The other axes broadcast. Rows are exchanged as in LAPACK, so the
    /// diagonal need not dominate. The systems run side by side, and the rows of one in turn.
    ///
    /// ```
    /// # use fusor::{linalg, prelude::*};
    /// let (beside, diagonal) = (Array::full([2], -1.0f32)?, Array::full([3], 2.0)?);
    /// let x = linalg::solve_tridiagonal(&beside, &diagonal, &beside, &Array::from_slice(&[0.0, 0.0, 4.0], [3])?)?;
    /// assert_eq!(x.round().to_vec()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `diagonal` is not as long as `b`, `lower` and `upper` are not one shorter, or a pivot is 0. It waits to check that.
    pub fn solve_tridiagonal<T: Inexact>(lower: &Array<T>, diagonal: &Array<T>, upper: &Array<T>, b: &Array<T>) -> Result<Array<T>> =
        fusor_ops::science::solve_tridiagonal([&lower.tensor, &diagonal.tensor, &upper.tensor], &b.tensor);
}
