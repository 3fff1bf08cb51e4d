//! Where to cut a tape of operations, so that little must be stored and the pieces repeat.
//!
//! In `for _ in 0..1000 { x = &x + 0.1 * &x * &x }` only `x` crosses from one step to the next, so that is
//! the cheapest place, and each piece is the same number of whole steps. If every seventh step also does
//! something else, runs of equal steps go in powers of two, and the odd statement by itself. The choice
//! depends only on the operations, so a program makes the same plans each time it runs.

use rustc_hash::FxHashMap;

use crate::plan::{LONGEST_PIECE, PIECE_COST};

/// Where nothing repeats, a piece has at least this many.
const SHORTEST_PIECE: usize = 128;
/// A shorter repetition is chance, as in `a + b + c + d`.
const SHORTEST_RUN: usize = 12;
const SHORTEST_STATEMENT: usize = 4;

/// What the choice needs to know of the operations, in order.
#[derive(Default)]
pub(super) struct Outline {
    pub hashes: Vec<u32>,
    /// The cost of all before each position.
    pub costs: Vec<usize>,
    /// The bytes that a cut at each position would store.
    pub crossing: Vec<u64>,
}

impl Outline {
    /// For each period, how far from the start the operations repeat with it: Gusfield's Z algorithm.
    fn runs(&self) -> Vec<usize> {
        let hashes = &self.hashes;
        let (mut runs, mut furthest) = (vec![0; hashes.len() / 2 + 1], 0);
        for period in 1..runs.len() {
            let mut end = if period < runs[furthest] {
                runs[furthest].min(runs[period - furthest] + furthest)
            } else {
                period
            };
            while end < hashes.len() && hashes[end] == hashes[end - period] {
                end += 1;
            }
            runs[period] = end;
            furthest = if end > runs[furthest] { period } else { furthest };
        }
        runs
    }

    fn hash(&self, range: std::ops::Range<usize>) -> u32 {
        self.hashes[range]
            .iter()
            .fold(0, |hash: u32, &next| hash.wrapping_mul(0x9E37_79B1).wrapping_add(next))
    }

    fn most_periods(&self, period: usize) -> usize {
        (LONGEST_PIECE / period).min(PIECE_COST / self.costs[period].max(1)).max(1)
    }

    /// The length of a piece of whole periods, if the operations repeat from first to last.
    pub fn periodic_piece(&self) -> Option<usize> {
        self.whole_periods(&self.runs())
    }

    fn whole_periods(&self, runs: &[usize]) -> Option<usize> {
        let period = (1..runs.len()).find(|&period| runs[period] == self.hashes.len())?;
        // The first period is misleading, since what it reads is stored already.
        let phase = (1..=period).rev().min_by_key(|&phase| self.crossing[period + phase])?;
        Some((self.most_periods(period) - 1) * period + phase)
    }

    /// How many operations to evaluate, of more than [`LONGEST_PIECE`].
    pub fn piece(&self) -> usize {
        let runs = self.runs();
        if let Some(piece) = self.whole_periods(&runs) {
            return piece;
        }
        let least = self.crossing[SHORTEST_PIECE..=LONGEST_PIECE].iter().copied().min().unwrap_or(0);
        let is_cheap = |&position: &usize| self.crossing[position] <= least + least / 16;
        let repeated = (1..runs.len()).filter(|&period| runs[period] >= SHORTEST_RUN.max(2 * period));
        let mut pieces = repeated.map(|period| {
            let (count, most) = (runs[period] / period, self.most_periods(period));
            // Only a run that comes back needs a length that others share.
            let mut later = self.hashes[runs[period]..].windows(period.max(SHORTEST_STATEMENT));
            let recurs = later.any(|other| *other == self.hashes[..other.len()]);
            period * if count < most && recurs { 1 << count.ilog2() } else { count.min(most) }
        });
        let is_typical =
            |position: &usize| is_cheap(position) && self.crossing[*position] >= least - least / 16;
        pieces
            .find(is_cheap)
            .or_else(|| self.statements((1..=LONGEST_PIECE).filter(is_typical)))
            .unwrap_or_else(|| {
                // Among equals the operations decide, so that a long body is cut at the same places each time.
                let cheapest =
                    (SHORTEST_PIECE..=LONGEST_PIECE).filter(|&position| self.crossing[position] == least);
                cheapest
                    .min_by_key(|&position| self.hash(position - SHORTEST_RUN..position))
                    .unwrap_or(LONGEST_PIECE)
            })
    }

    /// If the statements between these `ends` mostly recur, the first of them, or all before one that recurs.
    fn statements(&self, ends: impl Iterator<Item = usize>) -> Option<usize> {
        let (mut statements, mut counts) = (Vec::new(), FxHashMap::<u32, usize>::default());
        for end in ends {
            let start = statements.last().map_or(0, |&(end, _)| end);
            if end - start >= SHORTEST_STATEMENT {
                statements.push((end, self.hash(start..end)));
                *counts.entry(self.hash(start..end)).or_default() += 1;
            }
        }
        let unique = statements.iter().take_while(|(_, hash)| counts[hash] == 1).count();
        statements
            .get(unique.max(1) - 1)
            .filter(|_| 2 * counts.len() <= statements.len())
            .map(|&(end, _)| end)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// The pieces of statements of distinct operations, within each of which more is alive.
    fn pieces(statements: impl Iterator<Item = (u32, u32)>) -> Vec<Vec<u32>> {
        let (mut hashes, mut crossing) = (Vec::new(), vec![100]);
        for (name, len) in statements {
            hashes.extend((0..len).map(|op| (name * 1000 + op).wrapping_mul(0x2545_F491)));
            crossing.extend((1..=len).map(|op| if op == len { 100 } else { 200 }));
        }
        let (mut pieces, mut start) = (Vec::new(), 0);
        while let Some(ahead) = hashes.get(start..start + 512) {
            let outline = Outline {
                hashes: ahead.into(),
                costs: (0..=512).collect(),
                crossing: crossing[start..].into(),
            };
            pieces.push(ahead[..outline.piece()].to_vec());
            start += pieces[pieces.len() - 1].len();
        }
        pieces
    }

    fn kinds(pieces: &[Vec<u32>]) -> usize {
        HashSet::<_>::from_iter(pieces).len()
    }

    #[test]
    fn a_body_of_any_length_has_one_piece_after_its_prologue() {
        for len in (1..=256).step_by(5) {
            let pieces =
                pieces([(1, 9)].into_iter().chain(std::iter::repeat_n((2, len), 8000 / len as usize)));
            assert_eq!(kinds(&pieces[1..]), 1, "{len}");
            assert!(pieces[1].len() % len as usize == 0 && pieces[1].len() > 190, "{len}");
        }
    }

    #[test]
    fn a_body_longer_than_the_tape_has_few_pieces() {
        let pieces = pieces((0..4000).map(|statement| (statement % 131, 7)));
        assert!(kinds(&pieces) <= 8 && pieces.len() < 160, "{} of {}", kinds(&pieces), pieces.len());
    }

    #[test]
    fn odd_statements_add_few_pieces() {
        let step = |step: u32| {
            [(1, 6), (7, 2), (50, 3), (113, 5)]
                .into_iter()
                .filter(move |(every, _)| step.is_multiple_of(*every))
        };
        let pieces = pieces((0..30_000).flat_map(step));
        assert!(kinds(&pieces) <= 16, "{}", kinds(&pieces));
    }
}
