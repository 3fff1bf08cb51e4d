//! Elementwise operations on nodes of any dtype: each picks the primitive or formula for that dtype.

use fusor_core::graph::Node;
use fusor_core::ir::{Binary, MathFn, MathFn2, Unary};
use fusor_core::{DType, Result, error};

use super::complex::Parts;
use super::expr::{Expr, check_together};
use super::real;
use crate::args::Dims;

/// Of two operands of one dtype. `Rem` takes floats too, and complex numbers take all that they can.
pub fn binary(op: &'static str, binary: Binary, left: &Node, right: &Node) -> Result<Node> {
    match left.dtype() {
        dtype if dtype.is_complex() => complex_binary(op, binary, left, right),
        dtype if binary == Binary::Rem && dtype.is_float() => Node::function2(op, MathFn2::Fmod, left, right),
        _ => Node::binary(op, binary, left, right),
    }
}

fn complex_binary(op: &'static str, binary: Binary, left: &Node, right: &Node) -> Result<Node> {
    check_together(op, &[left, right])?;
    let (a, b) = (Parts::of(left), Parts::of(right));
    let left_unless =
        |right_wins: Expr| Node::select(op, &(right_wins | (b.is_nan() & !a.is_nan())).0, right, left);
    Ok(match binary {
        Binary::Add => a.add(&b).join(),
        Binary::Sub => a.sub(&b).join(),
        Binary::Mul => a.mul(&b).join(),
        Binary::Div => a.div(&b).join(),
        Binary::Rem => a.rem(&b).join(),
        Binary::Eq => a.equals(&b).0,
        Binary::Ne => (!a.equals(&b)).0,
        Binary::Lt => a.precedes(&b).0,
        Binary::Le => (a.precedes(&b) | a.equals(&b)).0,
        Binary::Min => left_unless(b.precedes(&a))?,
        Binary::Max => left_unless(a.precedes(&b))?,
        _ => unreachable!("only integers have {binary:?}"),
    })
}

/// `Lt` or `Le` with its operands exchanged, though not in its errors.
pub fn reversed(op: &'static str, comparison: Binary, left: &Node, right: &Node) -> Result<Node> {
    check_together(op, &[left, right])?;
    binary(op, comparison, right, left)
}

/// A formula of a real node, worked in `f32` and rounded once if it is a 16-bit float.
pub fn formula(x: &Node, formula: impl FnOnce(&Expr) -> Expr) -> Node {
    formula(&Expr::widened(x)).cast(x.dtype()).0
}

/// As [`formula`], of two nodes.
pub fn formula2(op: &'static str, a: &Node, b: &Node, formula: fn(&Expr, &Expr) -> Expr) -> Result<Node> {
    if a.dtype().is_complex() {
        return Err(error::invalid(op, format_args!("it takes real numbers, not {}", a.dtype())));
    }
    check_together(op, &[a, b])?;
    Ok(formula(&Expr::widened(a), &Expr::widened(b)).cast(a.dtype()).0)
}

/// One formula for a real node, and another for a complex one.
pub fn either(x: &Node, real: impl FnOnce(&Node) -> Node, complex: impl FnOnce(&Parts) -> Node) -> Node {
    if x.dtype().is_complex() { complex(&Parts::of(x)) } else { real(x) }
}

/// A function of a float or complex node.
pub fn function(x: &Node, function: MathFn) -> Node {
    either(x, |x| x.function(function), |z| z.apply(function).join())
}

pub fn neg(x: &Node) -> Node {
    either(x, |x| x.unary(Unary::Neg), |z| z.neg().join())
}

/// One formula for a real node, and for each part of a complex one.
pub fn each_part(x: &Node, formula: &dyn Fn(&Expr) -> Expr) -> Node {
    either(x, |x| formula(&Expr::of(x)).0, |z| z.each(formula).join())
}

/// The two parts of a complex node, or a real one alone.
pub fn parts_of(x: &Node) -> Vec<Expr> {
    if x.dtype().is_complex() { vec![Expr(x.real()), Expr(x.imaginary())] } else { vec![Expr::of(x)] }
}

/// The inverse of [`parts_of`].
pub fn from_parts(parts: &[Expr]) -> Node {
    match parts {
        [re, im] => Parts { re: re.clone(), im: im.clone() }.join(),
        _ => parts[0].0.clone(),
    }
}

/// As [`each_part`], for a formula that can fail.
pub fn try_each_part(x: &Node, formula: impl FnMut(&Expr) -> Result<Expr>) -> Result<Node> {
    Ok(from_parts(&parts_of(x).iter().map(formula).collect::<Result<Vec<_>>>()?))
}

/// The size of the larger part, which unlike [`abs`] never overflows.
pub fn larger_part(x: &Node) -> Expr {
    Expr(either(x, |x| x.unary(Unary::Abs), |z| z.larger_part().0))
}

pub fn abs(x: &Node) -> Node {
    either(x, |x| x.unary(Unary::Abs), |z| z.abs().0)
}

pub fn conj(x: &Node) -> Node {
    either(x, Node::clone, |z| z.conj().join())
}

pub fn real_part(x: &Node) -> Node {
    either(x, Node::clone, |z| z.re.0.clone())
}

/// A test that only a float can pass; a complex number passes it if either part does.
pub fn classify(x: &Node, test: fn(&Expr) -> Expr) -> Node {
    if x.dtype().is_integer() || x.dtype() == DType::Bool {
        return Node::splat(x.device(), DType::Bool, Dims::from_slice(x.shape()), &[]);
    }
    either(x, |x| test(&Expr::of(x)).0, |z| (test(&z.re) | test(&z.im)).0)
}

/// Whether each element is other than 0.
pub fn is_nonzero(x: &Node) -> Node {
    Expr::of(x).cast(DType::Bool).0
}

/// `value` everywhere, with the shape, dtype and device of `x`.
pub fn filled(x: &Node, value: f64) -> Node {
    Expr::of(x).constant(value).0.broadcast_to("full", x.shape()).expect("a scalar broadcasts to any array")
}

pub fn powi(x: &Node, exponent: i128) -> Node {
    if exponent == 0 {
        return filled(x, 1.0);
    }
    either(x, |x| formula(x, |x| real::powi(x, exponent)), |z| z.powi(exponent).join())
}
