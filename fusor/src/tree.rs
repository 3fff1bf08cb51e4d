//! Several arrays as one value, such as a simulation's state or a model's weights.
//!
//! ```
//! use fusor::{Tree, prelude::*, tree};
//!
//! #[derive(Clone, Tree)]
//! struct Layer {
//!     weights: Array<f32>,
//!     bias: Option<Array<f32>>,
//!     name: String,
//! }
//!
//! let layer = Layer { weights: Array::ones([2, 2])?, bias: Some(Array::ones([2])?), name: "first".into() };
//! let halved = tree::map(&layer, |a: &Array<f32>| Ok(a * 0.5))?;
//! let sum = tree::zip(&layer, &halved, |a: &Array<f32>, b| a.try_add(b))?;
//! assert_eq!((sum.weights.to_vec()?, &*sum.name), (vec![1.5; 4], "first"));
//! # Ok::<(), Error>(())
//! ```

use fusor_core::error;
use fusor_ops::transform::Leaves;
use fusor_ops::{Generator, Tensor};

use crate::{Array, Complex, DynArray, Element, Result, Rng, bf16, f16};

/// What [`jit`](crate::jit), the loops and the derivatives take and return: arrays, with whatever goes with them.
///
/// A tree is an [`Array`], a [`DynArray`], an [`Rng`], or a *plain value*: a number, `bool` or `String`. So is a
/// tuple of up to eight trees, and an array, `Vec` or `Option` of them. A struct takes `#[derive(Clone, Tree)]`.
pub trait Tree: Clone + Send + Sync {
    /// Shows each leaf to `visitor`, always in the same order.
    #[doc(hidden)]
    fn visit(&mut self, visitor: &mut Visitor<'_>);
}

#[doc(hidden)]
pub struct Visitor<'a>(&'a mut dyn FnMut(Leaf<'_>));

enum Leaf<'a> {
    Array(&'a mut Tensor),
    Untyped(&'a mut DynArray),
    Generator(&'a mut Generator),
    /// Its bytes, and whether it is a float.
    Plain(&'a [u8], bool),
    /// Of a list or an `Option`.
    Length(usize),
}

/// A clone of `tree` whose leaves `change` has seen.
fn changed<S: Tree>(tree: &S, change: &mut dyn FnMut(Leaf<'_>)) -> S {
    let mut tree = tree.clone();
    tree.visit(&mut Visitor(change));
    tree
}

pub(crate) fn flatten(tree: &impl Tree) -> Leaves {
    let mut leaves = Leaves::default();
    changed(tree, &mut |leaf| match leaf {
        Leaf::Array(tensor) | Leaf::Untyped(DynArray { tensor, .. }) => leaves.tensors.push(tensor.clone()),
        Leaf::Generator(generator) => leaves.generators.push(generator.clone()),
        Leaf::Plain(bytes, is_float) => {
            leaves.plain.extend(bytes.iter().chain(&bytes.len().to_ne_bytes()));
            leaves.has_plain_float |= is_float;
        }
        Leaf::Length(len) => leaves.structure.push(len),
    });
    leaves
}

/// A tree like `like`, with these tensors. Its generators are replaced too, as far as there are others.
pub(crate) fn rebuilt<S: Tree>(like: &S, tensors: Vec<Tensor>, generators: Vec<Generator>) -> S {
    let (mut tensors, mut generators) = (tensors.into_iter(), generators.into_iter());
    let mut next = || tensors.next().expect("there is a tensor for each array");
    changed(like, &mut |leaf| match leaf {
        Leaf::Array(tensor) => *tensor = next(),
        Leaf::Untyped(array) => *array = DynArray::new(next()),
        Leaf::Generator(generator) => generators.next().into_iter().for_each(|new| *generator = new),
        Leaf::Plain(..) | Leaf::Length(_) => {}
    })
}

/// The same tree, with `f` of each `Array<T>`. All else is kept.
///
/// # Errors
/// The first of `f`'s.
pub fn map<S: Tree, T: Element>(tree: &S, mut f: impl FnMut(&Array<T>) -> Result<Array<T>>) -> Result<S> {
    let mut outcome = Ok(());
    let mapped = changed(tree, &mut |leaf| match leaf {
        Leaf::Array(tensor) if tensor.dtype() == T::DTYPE && outcome.is_ok() => {
            outcome = f(&Array::of(tensor.clone())).map(|new| *tensor = new.tensor);
        }
        _ => {}
    });
    outcome.map(|()| mapped)
}

/// The tree `a`, with `f` of each `Array<T>` and the one at the same place in `b`. All else is kept from `a`.
///
/// # Errors
/// `InvalidArgument` if the two differ in the length of a list, or in an `Option`; and the first of `f`'s.
pub fn zip<S: Tree, T: Element>(
    a: &S,
    b: &S,
    mut f: impl FnMut(&Array<T>, &Array<T>) -> Result<Array<T>>,
) -> Result<S> {
    let [left, right] = [a, b].map(|tree| flatten(tree).structure);
    if let Some((left, right)) = left.iter().zip(&right).find(|(left, right)| left != right) {
        let reason = format_args!(
            "the trees differ: a list or `Option` has {left} items in one and {right} in the other"
        );
        return Err(error::invalid("tree::zip", reason));
    }
    let mut others = Vec::new();
    map(b, |other: &Array<T>| {
        others.push(other.clone());
        Ok(other.clone())
    })?;
    let mut others = others.iter();
    map(a, |own| f(own, others.next().expect("the trees are alike")))
}

/// Each row is a type, and how it shows its leaves.
macro_rules! trees {
    ($([$($generics:tt)*] $type:ty = |$this:pat_param, $visitor:pat_param| $visit:expr;)*) => {$(
        impl<$($generics)*> Tree for $type {
            fn visit(&mut self, $visitor: &mut Visitor<'_>) {
                let $this = self;
                $visit
            }
        }
    )*};
}

trees! {
    [T: Element] Array<T> = |array, visitor| visitor.0(Leaf::Array(&mut array.tensor));
    [] DynArray = |array, visitor| visitor.0(Leaf::Untyped(array));
    [] Rng = |rng, visitor| visitor.0(Leaf::Generator(&mut rng.0));
    [] String = |text, visitor| visitor.0(Leaf::Plain(text.as_bytes(), false));
    [] () = |(), _| ();
    [S: Tree, const N: usize] [S; N] = |items, visitor| items.iter_mut().for_each(|item| item.visit(visitor));
    [S: Tree] Vec<S> = |items, visitor| visit_list(items, visitor);
    [S: Tree] Option<S> = |item, visitor| visit_list(item.as_mut_slice(), visitor);
}

fn visit_list(items: &mut [impl Tree], visitor: &mut Visitor<'_>) {
    visitor.0(Leaf::Length(items.len()));
    items.iter_mut().for_each(|item| item.visit(visitor));
}

macro_rules! plain_values {
    ($is_float:literal: $($type:ty),*) => {
        trees! { $([] $type = |value, visitor| visitor.0(Leaf::Plain(bytemuck::bytes_of(&*value), $is_float));)* }
    };
}

plain_values!(false: bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
plain_values!(true: f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

/// The tuple of these parts, and each shorter one.
macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $($Part:ident $part:ident)*) => {
        trees! {
            [$First: Tree, $($Part: Tree),*] ($First, $($Part),*) = |($first, $($part),*), visitor| {
                $first.visit(visitor);
                $($part.visit(visitor);)*
            };
        }
        tuples!($($Part $part)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h);
