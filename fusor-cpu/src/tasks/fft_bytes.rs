//! The memory of rustfft's plans, which it does not tell.
//!
//! Each stage has a twiddle for each element, and stages at least halve. A large prime factor becomes a convolution, which has its
//! own twiddles and a filter, and transforms that filter through two buffers. Bluestein's is up to three times as long as the factor.

use fusor_core::ir::primes::{factors_above, prime_factors};
use fusor_core::ir::{Fft, FftKind};

const FIXED_BYTES: usize = 8 << 10;
/// What a convolution by Bluestein's algorithm holds for each element, and takes besides while it is made.
const BLUESTEIN_ELEMENTS: usize = 7;

/// Upper bounds on the bytes that a plan holds, and on those that it takes besides while it is made.
pub(super) fn plan_bytes(Fft { kind, ty, len, .. }: Fft) -> [usize; 2] {
    let is_packed = matches!(kind, FftKind::RealForward | FftKind::RealInverse) && len.is_multiple_of(2);
    let (len, unpacking) = if is_packed { (len / 2, len / 4) } else { (len, 0) };
    let size = 2 * ty.size();
    let [held, passing] =
        if crate::Isa::Avx2.is_available() { with_avx(len) } else { without_avx(len, size) };
    [
        held.saturating_add(unpacking).saturating_mul(size).saturating_add(FIXED_BYTES),
        passing.saturating_mul(size),
    ]
}

/// In elements. One convolution serves all the large factors, and the stages leave out the twiddles that are 1.
fn with_avx(len: usize) -> [usize; 2] {
    // Every launch asks, so the large factors are not searched for.
    let convolved = factors_above(len, 11);
    let convolution = convolved.saturating_mul(BLUESTEIN_ELEMENTS);
    [convolution.saturating_add(if convolved == len { 0 } else { len }), convolution]
}

/// In elements of this `size`. Each large factor has its own convolution, which is Rader's, and no longer, if that length is smooth.
fn without_avx(len: usize, size: usize) -> [usize; 2] {
    // NEON's and wasm's stages of four first reserve 32 bytes for each twiddle.
    let reserved = |len: usize| len.saturating_mul(32 / size);
    let by_fours =
        |len: usize| reserved((1 << len.max(1).trailing_zeros()) * if len.is_multiple_of(3) { 3 } else { 1 });
    let convolution = |prime: usize| match prime_factors(prime - 1).all(|own| own <= 23) {
        true => [prime.saturating_mul(3), by_fours(prime - 1).max(prime.saturating_mul(2))],
        false => {
            let held = prime.saturating_mul(BLUESTEIN_ELEMENTS);
            [held, held.max(reserved(prime).saturating_mul(3))]
        }
    };
    let staged = if prime_factors(len).count() > 1 { len.saturating_mul(2) } else { 0 };
    let convolutions = prime_factors(len).filter(|&prime| prime > 31).map(convolution);
    convolutions.fold([staged, by_fours(len)], |all, own| [all[0].saturating_add(own[0]), all[1].max(own[1])])
}
