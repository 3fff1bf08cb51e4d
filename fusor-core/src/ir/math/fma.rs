//! `a * b + c` with one rounding, on the host.

/// `f32` or `f64`.
pub trait Fma {
    /// As `mul_add`, in a form that vectorises where it can.
    fn fma(self, b: Self, c: Self) -> Self;
}

impl Fma for f32 {
    #[inline(always)]
    fn fma(self, b: Self, c: Self) -> Self {
        // wasm has no such instruction, and a call for each element would keep every maths function from using its SIMD.
        if cfg!(target_family = "wasm") { through_f64(self, b, c) } else { self.mul_add(b, c) }
    }
}

impl Fma for f64 {
    #[inline(always)]
    fn fma(self, b: Self, c: Self) -> Self {
        self.mul_add(b, c)
    }
}

/// The product is exact in `f64`. The sum is rounded to odd, so that rounding it again to `f32` does no harm.
#[inline(always)]
fn through_f64(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let of_c = sum - product;
    let error = (product - (sum - of_c)) + (c - of_c);
    // It is NaN where the sum is not finite.
    let is_inexact = u64::from(error.abs() > 0.0);
    let went_outwards = (error.to_bits() ^ sum.to_bits()) >> 63 & is_inexact;
    f64::from_bits(sum.to_bits().wrapping_sub(went_outwards) | is_inexact) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(a: f32, b: f32, c: f32) {
        let (found, exact) = (through_f64(a, b, c), a.mul_add(b, c));
        assert!(
            found.to_bits() == exact.to_bits() || found.is_nan() && exact.is_nan(),
            "{a:e} * {b:e} + {c:e}"
        );
    }

    #[test]
    fn the_wide_form_rounds_once() {
        let sizes = [0.0, 1e-45, 1e-38, 1e-20, 1.0, 3.0, f32::MAX, f32::INFINITY, f32::NAN];
        let special = Vec::from_iter(sizes.into_iter().flat_map(|size| [size, -size]));
        for (&a, &b) in special.iter().flat_map(|a| special.iter().map(move |b| (a, b))) {
            special.iter().for_each(|&c| check(a, b, c));
        }
        // These products lie halfway between two `f32`s, so an addend that `f64` loses still decides.
        for odd in (4097..5000).step_by(2) {
            special.iter().for_each(|&c| check(odd as f32, 4097.0, c));
        }
        let scattered = |n: u32| f32::from_bits(n.wrapping_mul(0x9e37_79b9));
        for n in 0..100_000 {
            let [a, b, c] = [0, 1, 2].map(|k| scattered(3 * n + k));
            [c, -(a * b)].into_iter().for_each(|c| check(a, b, c));
        }
    }
}
