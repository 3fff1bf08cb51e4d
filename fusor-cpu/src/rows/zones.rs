//! The zones of a domain, in each of which every `Inside` has one answer.
//!
//! A stencil with walls has nine: the interior, four sides and four corners. No tile crosses from one to
//! another, so each zone gets a kernel that computes only what shows there.

use std::ops::Range;

use fusor_core::ir::{Binary, RowOp, RowProgram};

use super::flat::{EdgeMap, Flat};

/// With more zones than this, one kernel computes everything and picks.
const MOST_ZONES: usize = 64;

/// The coordinates along each axis.
pub(super) type Bounds = Vec<Range<usize>>;

/// A bit for each edge index that a program tests, set where it is inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Zone {
    tested: u64,
    inside: u64,
}

impl Zone {
    /// The zones of a program of one pass, the largest first, each with a box round it. None if it tests nothing.
    pub fn all(program: &RowProgram, flat: &Flat) -> Vec<(Zone, Bounds)> {
        let tested = program.body.iter().fold(0_u64, |tested, line| match line.op {
            RowOp::Inside(edge @ ..64) if flat.edges[edge].axis < flat.spare_axis() => tested | 1 << edge,
            _ => tested,
        });
        let mut zones = vec![(0, Bounds::new())];
        for (axis, &extent) in flat.extents.iter().enumerate() {
            let edges = || {
                (0..)
                    .zip(&flat.edges)
                    .take(64)
                    .filter(|(bit, edge)| tested >> bit & 1 == 1 && edge.axis == axis)
            };
            let cuts =
                edges().flat_map(|(_, edge)| edge.cuts()).map(|cut| cut.clamp(0, extent as isize) as usize);
            let mut cuts = Vec::from_iter(cuts.chain([0, extent]));
            cuts.sort_unstable();
            cuts.dedup();
            if zones.len() * (cuts.len() - 1) > MOST_ZONES {
                return Vec::new();
            }
            let within = |(outer, bounds): &(u64, Bounds), ends: &[usize]| {
                let own: u64 = edges().map(|(bit, edge)| u64::from(edge.is_inside(ends[0])) << bit).sum();
                (outer | own, bounds.iter().cloned().chain(std::iter::once(ends[0]..ends[1])).collect())
            };
            zones =
                zones.iter().flat_map(|zone| cuts.windows(2).map(move |ends| within(zone, ends))).collect();
        }
        zones.sort_by_key(|(_, bounds)| std::cmp::Reverse(bounds.iter().map(Range::len).product::<usize>()));
        let mut distinct: Vec<(Zone, Bounds)> = Vec::new();
        for (inside, bounds) in zones.into_iter().filter(|_| tested != 0 && flat.passes == 1) {
            match distinct.iter_mut().find(|(zone, _)| zone.inside == inside) {
                Some((_, hull)) => hull
                    .iter_mut()
                    .zip(bounds)
                    .for_each(|(all, own)| *all = all.start.min(own.start)..all.end.max(own.end)),
                None => distinct.push((Zone { tested, inside }, bounds)),
            }
        }
        distinct
    }

    /// The zone of the same program that has the point `at`.
    pub fn at(self, edges: &[EdgeMap], at: &[usize]) -> Zone {
        let tested = (0..).zip(edges).take(64).filter(|(bit, _)| self.tested >> bit & 1 == 1);
        Zone {
            inside: tested.map(|(bit, edge)| u64::from(edge.is_inside(at[edge.axis])) << bit).sum(),
            ..self
        }
    }

    /// For each line of a program, its answer if that is the same throughout the zone.
    pub fn answers(self, program: &RowProgram) -> Vec<Option<bool>> {
        let mut answers: Vec<Option<bool>> = Vec::with_capacity(program.body.len());
        for line in &program.body {
            answers.push(match line.op {
                RowOp::Inside(edge @ ..64) if self.tested >> edge & 1 == 1 => {
                    Some(self.inside >> edge & 1 == 1)
                }
                RowOp::Binary(Binary::And, a, b) => {
                    answers[a.index()].zip(answers[b.index()]).map(|(a, b)| a && b)
                }
                _ => None,
            });
        }
        answers
    }
}

/// For each line, whether a store or a reduction needs it, given some `answers`.
pub(super) fn shown(program: &RowProgram, answers: &[Option<bool>]) -> Vec<bool> {
    let mut is_shown = Vec::from_iter(program.body.iter().map(|line| matches!(line.op, RowOp::Reduce(..))));
    program.stores.iter().for_each(|store| is_shown[store.value.index()] = true);
    for (index, line) in program.body.iter().enumerate().rev() {
        match line.op {
            _ if !is_shown[index] || answers[index].is_some() => {}
            RowOp::Select(mask, a, b) if let Some(answer) = answers[mask.index()] => {
                is_shown[if answer { a } else { b }.index()] = true
            }
            op => op.operands().iter().for_each(|operand| is_shown[operand.index()] = true),
        }
    }
    is_shown
}
