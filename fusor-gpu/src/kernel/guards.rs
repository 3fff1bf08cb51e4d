//! Stops a compiler from rewriting float arithmetic in the ways that [`Liberties`](crate::Liberties) lists.
//!
//! A compiler may turn `(x + a) + b` into `x + (a + b)`, which rounds differently. So the bits of `x + a`
//! are first combined with a zero that is known only at run time. The compiler can then do no algebra
//! across that guard, and assume nothing about the number.

use fusor_core::ir::{Binary, RegisterType, Unary};

use super::ir::{KernelTerm, NativeOp};
use super::{SourceBuilder, Val};

/// A grid's depth, shifted right by this, is zero. No grid is deeper, but a compiler cannot know that.
pub(super) const DEPTH_BITS: u32 = 15;

impl SourceBuilder {
    /// The same number, which a [loose](crate::Capabilities::is_loose) compiler can do no algebra across.
    pub fn opaque<'k>(&'k self, a: Val<'k>) -> Val<'k> {
        if self.capabilities.is_loose() { self.hide(a) } else { a }
    }

    /// The same number, with no trace of how it was made.
    pub(super) fn hide<'k>(&'k self, a: Val<'k>) -> Val<'k> {
        self.hidden_bits(a).bitcast(a.ty())
    }

    /// The bits of a number, with no trace of how they were made.
    pub(super) fn hidden_bits<'k>(&'k self, a: Val<'k>) -> Val<'k> {
        let ty = a.ty().unsigned();
        let (bits, zero) = (self.reinterpret(a, ty), self.unknown_zero(ty));
        // A sealed float may be hidden twice, and a second XOR would undo the first. But XOR is the quicker.
        if a.ty().is_float() && self.capabilities.liberties.needs_seals() { bits + zero } else { bits ^ zero }
    }

    fn unknown_zero(&self, ty: RegisterType) -> Val<'_> {
        (self.groups(2) >> DEPTH_BITS).cast(ty)
    }

    /// A bitcast with no guard.
    pub(super) fn reinterpret<'k>(&'k self, a: Val<'k>, ty: RegisterType) -> Val<'k> {
        match a.as_constant() {
            _ if a.ty() == ty => a,
            Some(bits) => self.bits(ty, bits),
            None => self.native(NativeOp::Unary(Unary::Bitcast(ty)), ty, &[a]),
        }
    }

    /// The result of a sum, which no later operation can be regrouped with.
    pub(super) fn seal_sum<'k>(&'k self, sum: Val<'k>) -> Val<'k> {
        if sum.ty().is_float() && self.capabilities.liberties.regroups_sums { self.hide(sum) } else { sum }
    }

    /// The result of a product, quotient or root, which no later operation can be regrouped with.
    pub(super) fn seal_product<'k>(&'k self, product: Val<'k>) -> Val<'k> {
        if !(product.ty().is_float() && self.capabilities.liberties.regroups_products) {
            return product;
        }
        let sealed = self.hide(product);
        self.module.borrow_mut().products.insert(sealed.term, product.term);
        sealed
    }

    /// A float that any operations may have made, which no later one can be regrouped with.
    pub(super) fn seal<'k>(&'k self, a: Val<'k>) -> Val<'k> {
        if self.capabilities.liberties.needs_seals() { self.hide(a) } else { a }
    }

    /// `a + b` or `a - b` of floats. One product is left in view, to be contracted; two could be factored.
    pub(super) fn sealed_sum<'k>(&'k self, op: Binary, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let product = |value: Val<'k>| {
            self.module.borrow().products.get(&value.term).map(|&term| Val { term, ..value })
        };
        let b = self.unfactorable(a, b);
        self.seal_sum(match product(a) {
            Some(a) => a.bare(op, b),
            None => a.bare(op, product(b).unwrap_or(b)),
        })
    }

    /// `a * b`.
    pub(super) fn sealed_product<'k>(&'k self, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let product = a * b;
        self.module.borrow_mut().factors.insert(product.term, [a.term, b.term]);
        self.seal_product(product)
    }

    /// `b`, to be added to `a`. It is hidden if both are products with a factor in common. NVIDIA's compiler
    /// takes that one liberty with products, and guarding it alone costs far less than sealing them all.
    pub(super) fn unfactorable<'k>(&'k self, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let factors = |product: Val<'k>| self.module.borrow().factors.get(&product.term).copied();
        let shares =
            factors(a).zip(factors(b)).is_some_and(|(a, b)| a.iter().any(|factor| b.contains(factor)));
        if shares && b.ty().is_float() { self.opaque(b) } else { b }
    }

    /// Whether a compiler can see that `a` is a square root.
    pub(super) fn is_root(&self, a: Val<'_>) -> bool {
        let computed = &self.module.borrow().computed;
        computed.iter().any(|((op, _), (term, _))| *op == NativeOp::Unary(Unary::Sqrt) && *term == a.term)
    }

    /// `Eq`, `Lt` or `Le` of floats, where the compiler assumes that neither is NaN or infinite.
    ///
    /// The device still compares the numbers, so that it flushes the subnormals that its arithmetic does.
    pub(super) fn guarded_comparison<'k>(&'k self, op: Binary, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        let hide = |value: Val<'k>| if value.as_constant().is_some() { value } else { self.hide(value) };
        !(a.is_nan() | b.is_nan()) & hide(a).bare(op, hide(b))
    }

    /// What a selection gives where it does not give `then`. It is hidden if `condition` compares the two, or
    /// under fast maths if anything has.
    pub(super) fn guarded_alternative<'k>(
        &'k self,
        condition: Val<'k>,
        then: Val<'k>,
        otherwise: Val<'k>,
    ) -> Val<'k> {
        let liberties = self.capabilities.liberties;
        if !(then.ty().is_float() && liberties.merges_selections) {
            return otherwise;
        }
        let result = |op: NativeOp, operands: &[KernelTerm]| {
            self.module.borrow().computed.get(&(op, operands.into())).map(|&(term, _)| term)
        };
        let orders = [[then.term, otherwise.term], [otherwise.term, then.term]];
        let mut comparisons = [Binary::Lt, Binary::Le]
            .into_iter()
            .flat_map(|op| orders.iter().filter_map(move |operands| result(NativeOp::Binary(op), operands)));
        let decides = |comparison: KernelTerm| {
            [Some(comparison), result(NativeOp::Unary(Unary::Not), &[comparison])]
                .contains(&Some(condition.term))
        };
        if !comparisons.any(|comparison| liberties.assumes_finite || decides(comparison)) {
            return otherwise;
        }
        // A sum, since `otherwise` may have been hidden by an XOR, which a second would undo.
        let ty = otherwise.ty().unsigned();
        (self.reinterpret(otherwise, ty) + self.unknown_zero(ty)).bitcast(otherwise.ty())
    }

    /// `1 / a` of an `F32`, where the compiler assumes finite numbers. It may refine an estimate, and that
    /// makes NaN of a zero or an infinity, so those are swapped here.
    pub(super) fn guarded_reciprocal<'k>(&'k self, a: Val<'k>) -> Val<'k> {
        let (bits, infinity) = (a.bitcast(RegisterType::U32), f32::INFINITY.to_bits());
        let magnitude = bits & (u32::MAX >> 1);
        let is_special = magnitude.eq(infinity) | magnitude.lt(f32::MIN_POSITIVE.to_bits());
        let swapped = (bits & f32::NEG_INFINITY.to_bits()) ^ infinity;
        is_special.select(swapped, (a.like(1.0) / a).bitcast(RegisterType::U32)).bitcast(RegisterType::F32)
    }

    /// Mends `root`, which is that of `a`, likewise.
    pub(super) fn guarded_root<'k>(&'k self, root: Val<'k>, a: Val<'k>) -> Val<'k> {
        // A subnormal number may equal zero, and then has zero's root.
        let bits = |number: Val<'k>| number.bitcast(a.ty().unsigned());
        let zero = (bits(a) & bits(a.like(-0.0))).bitcast(a.ty());
        a.eq(0.0).select(zero, a.eq(f64::INFINITY).select(a, root))
    }
}
