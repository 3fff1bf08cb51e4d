//! Splitting a length into primes, for Fourier transforms and for grids of ranks.

/// In rising order, and as often as they divide it. A large prime costs as many divisions as its root.
pub fn prime_factors(mut rest: usize) -> impl Iterator<Item = usize> {
    let mut least = 2;
    std::iter::from_fn(move || {
        (rest > 1).then_some(())?;
        least = (least..=rest.isqrt()).find(|&own| rest.is_multiple_of(own)).unwrap_or(rest);
        rest /= least;
        Some(least)
    })
}

/// The product of the prime factors of `len` that exceed `largest`. It does not search for them, so it is quick.
pub fn factors_above(len: usize, largest: usize) -> usize {
    (2..=largest).fold(len.max(1), |mut rest, factor| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_split_into_its_primes() {
        assert_eq!(Vec::from_iter(prime_factors(360 * 1009)), [2, 2, 2, 3, 3, 5, 1009]);
        assert_eq!([0, 1].map(|len| prime_factors(len).count()), [0, 0]);
        for len in 0..2000 {
            for largest in [7, 11, 13] {
                let expected = prime_factors(len).filter(|&prime| prime > largest).product::<usize>();
                assert_eq!(factors_above(len, largest), expected, "{len}");
            }
        }
    }
}
