//! How long each value must stay whole, so that an evaluation that fails midway can be taken up again.
//!
//! In `y = &x * 2.0`, `y` is pending until its kernel has run. Until then a second try would read `x`, so nothing
//! may be written over that. Times are the numbers of launches.

use super::{Purpose, Request};
use crate::ir::{Function, Op};

/// Later than every launch.
pub(super) const FOR_GOOD: usize = usize::MAX;

/// A node's getting its buffer, after which it reads nothing.
#[derive(Clone, Copy)]
pub(super) struct Commit {
    pub after: usize,
    /// The last launch that uses the buffer.
    pub last_use: usize,
}

/// For each value of the function that was asked for, the launch after which no pending node reads it.
///
/// What is inside a call has no nodes to commit, so a call that is fused with later ones stays pending long after
/// it has read its arguments. Were those committed, a chain of such calls would keep them all. So they are taken
/// out of `commits`, and only the chain's first is kept.
pub(super) fn needed_until(
    function: &Function,
    request: &Request,
    commits: &mut [Option<Commit>],
) -> Vec<usize> {
    let mut needed = Vec::from_iter(request.holds.iter().map(|hold| if hold.is_held { FOR_GOOD } else { 0 }));
    function.outputs().iter().for_each(|&output| needed[output] = FOR_GOOD);
    let has_calls = function.body().iter().any(|line| matches!(line.op, Op::Call(_)));
    if request.purpose != Purpose::Chunk {
        pass_to_operands(function, &mut needed, &mut |id, needed| {
            commits[id].take_if(|commit| has_calls && needed != FOR_GOOD && needed > commit.last_use);
            commits[id].map_or(needed, |commit| commit.after)
        });
    }
    needed
}

/// `pending_until` is given a value, and how long that is needed.
fn pass_to_operands(
    function: &Function,
    needed: &mut [usize],
    pending_until: &mut dyn FnMut(usize, usize) -> usize,
) {
    let mut end = needed.len();
    for line in function.body().iter().rev() {
        let results = end - line.results.len()..end;
        end = results.start;
        let pending = results.map(|id| pending_until(id, needed[id]));
        let mut inner = Vec::new();
        let longest = match &line.op {
            // A second try leaves out what only the stored results need.
            Op::Call(callee) => {
                inner.resize(callee.function.values().count(), 0);
                for (&output, until) in callee.function.outputs().iter().zip(pending) {
                    inner[output] = until.max(inner[output]);
                }
                pass_to_operands(&callee.function, &mut inner, &mut |_, needed| needed);
                0
            }
            Op::Mark(_) => {
                inner.extend(pending);
                0
            }
            _ => pending.max().unwrap_or(0),
        };
        for (position, &operand) in line.operands.iter().enumerate() {
            needed[operand] = needed[operand].max(inner.get(position).copied().unwrap_or(longest));
        }
    }
}
