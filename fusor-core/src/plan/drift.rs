//! Slice starts that change from one run of a plan to the next.
//!
//! In `for k in 1..n { t.assign(s![k], t.slice(s![k - 1])? * 2.0)? }` both starts grow by a row on each
//! step. The plan has one parameter, and each start is what it was when the plan was made, plus a
//! multiple of that parameter. Starts with equal drifts keep their distance, so the planner still knows
//! that the read misses the write.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::gcd;

/// `Σ factor × parameter`, in the order of the parameters. It is 0 when the plan is made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Drift(pub(super) SmallVec<[(usize, isize); 1]>);

impl Drift {
    /// `factor` times the first parameter.
    pub(super) fn by(factor: isize) -> Self {
        Self((factor != 0).then_some((0, factor)).into_iter().collect())
    }

    pub(super) fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `factor × other`.
    pub(super) fn add(&mut self, other: &Drift, factor: isize) {
        for &(parameter, step) in &other.0 {
            match self.0.binary_search_by_key(&parameter, |term| term.0) {
                Ok(known) => self.0[known].1 += step * factor,
                Err(place) => self.0.insert(place, (parameter, step * factor)),
            }
        }
        self.0.retain(|term| term.1 != 0);
    }

    /// What divides all its values.
    pub(super) fn unit(&self) -> isize {
        self.0.iter().fold(0, |unit, term| gcd(unit, term.1))
    }

    pub fn at(&self, parameters: &[isize]) -> isize {
        self.0.iter().map(|&(parameter, factor)| parameters[parameter] * factor).sum()
    }
}

/// The values of a plan's parameters in one run.
pub(crate) type Parameters = SmallVec<[isize; 4]>;

/// The lists of starts that one plan serves.
#[derive(Clone)]
pub(crate) struct Starts {
    /// Those that it was made for.
    pub first: Box<[isize]>,
    /// For each, its parameter and factor, which is 0 if it stays. Empty if all stay. Parameters are
    /// numbered as they first appear.
    terms: Box<[(usize, isize)]>,
}

impl Starts {
    pub fn exactly(starts: &[isize]) -> Self {
        Self { first: starts.into(), terms: Box::default() }
    }

    pub fn is_exact(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn drift(&self, start: usize) -> Drift {
        Drift(self.terms.get(start).copied().filter(|term| term.1 != 0).into_iter().collect())
    }

    /// Whether it serves `starts`, and then with these `parameters`.
    #[inline]
    pub fn fit(&self, starts: &[isize], parameters: &mut Parameters) -> bool {
        parameters.clear();
        if self.is_exact() {
            return self.first.iter().eq(starts);
        }
        starts.iter().zip(&self.first).zip(&self.terms).all(|((now, first), &(parameter, factor))| {
            if factor != 0 && parameter == parameters.len() {
                parameters.push((now - first) / factor);
            }
            Some(now - first) == if factor == 0 { Some(0) } else { factor.checked_mul(parameters[parameter]) }
        })
    }

    /// The same, widened to serve `starts` too, which become the first. Each widening splits a parameter
    /// or shrinks its factors, so there are few.
    pub fn widened(&self, starts: &[isize]) -> Self {
        let mut parameters = FxHashMap::default();
        let term = |(at, (now, first)): (usize, (&isize, &isize))| {
            let (moved, (old, factor)) = (now - first, self.terms.get(at).copied().unwrap_or_default());
            let (class, factor) = match (factor, moved) {
                (0, 0) => return (0, 0),
                (0, _) => (None, moved),
                // Starts stay together if they moved by the same fraction of their factors.
                _ => {
                    let common = gcd(moved, factor) * factor.signum();
                    (Some((old, moved / common, factor / common)), common)
                }
            };
            let next = parameters.len();
            (*parameters.entry(class).or_insert(next), factor)
        };
        Self { first: starts.into(), terms: starts.iter().zip(&self.first).enumerate().map(term).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widenings(lists: impl Iterator<Item = Vec<isize>>) -> (usize, Starts) {
        let (mut seen, mut count, mut served) = (Vec::new(), 0, None::<Starts>);
        for list in lists {
            let known = served.get_or_insert_with(|| Starts::exactly(&list));
            if !known.fit(&list, &mut Parameters::new()) {
                (*known, count) = (known.widened(&list), count + 1);
            }
            seen.push(list);
        }
        let served = served.unwrap();
        for list in seen {
            let mut parameters = Parameters::new();
            assert!(served.fit(&list, &mut parameters));
            let found = (0..list.len()).map(|at| served.first[at] + served.drift(at).at(&parameters));
            assert_eq!(Vec::from_iter(found), list);
        }
        (count, served)
    }

    #[test]
    fn a_loop_over_rows_has_one_parameter() {
        let (count, served) = widenings((1..50).map(|k| vec![0, k - 1, 7 * k, 100 - k]));
        assert_eq!(count, 1);
        assert_eq!(*served.terms, [(0, 0), (0, 1), (0, 7), (0, -1)]);
    }

    #[test]
    fn unrelated_starts_settle_and_keep_their_alignment() {
        let (count, served) = widenings((0..500).map(|k| vec![8 * (k * k % 31), 8 * (k * 5 % 17), k / 100]));
        assert!(count <= 6, "{count}");
        assert_eq!([0, 1, 2].map(|at| served.drift(at).unit()), [8, 8, 1]);
    }
}
