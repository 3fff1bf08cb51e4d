//! The order in which a plan's kernels and tasks run.
//!
//! Of 200 products that are each reduced, the first is reduced before the second is made. A step runs as
//! soon as it can if it frees as much as it takes. Otherwise the program's own order decides, so a plan
//! never needs much more memory than running each statement as it came.

use std::collections::BTreeSet;

/// How many of the steps that could run are weighed, which keeps ordering linear.
const WEIGHED: usize = 64;

/// A step, by the slots that it touches.
#[derive(Default)]
pub(super) struct Footing {
    /// A step reads only what those of higher levels write.
    pub level: usize,
    /// Where in the program its results are.
    pub position: usize,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

/// A slot, as far as the order goes.
pub(super) struct Weight {
    pub bytes: usize,
    /// Whether it comes free after its last reader.
    pub is_freed: bool,
    /// For an update that may happen in place, the slot of its base, and the level where it is complete.
    pub over: Option<(usize, usize)>,
}

/// For each step, those that must come before it.
fn predecessors(steps: &[Footing], slots: &[Weight], readers: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut before, mut writers) = (vec![Vec::new(); steps.len()], vec![Vec::new(); slots.len()]);
    for (step, footing) in steps.iter().enumerate() {
        footing.writes.iter().for_each(|&slot| writers[slot].push(step));
    }
    for (slot, mut writers) in writers.into_iter().enumerate() {
        // An update in place follows the levels, by which the fuser put reads before the writes over them.
        if let Some((base, level)) = slots[slot].over {
            writers.extend(readers[base].iter().filter(|&&reader| steps[reader].level >= level));
            writers.sort_by_key(|&step| (std::cmp::Reverse(steps[step].level), step));
            writers.dedup();
            writers.windows(2).for_each(|pair| before[pair[1]].push(pair[0]));
        }
        for &reader in &readers[slot] {
            before[reader]
                .extend(writers.iter().filter(|&&writer| steps[writer].level > steps[reader].level));
        }
    }
    before
}

pub(super) fn order(steps: &[Footing], slots: &[Weight]) -> Vec<usize> {
    let mut readers = vec![Vec::new(); slots.len()];
    for (step, footing) in steps.iter().enumerate() {
        footing.reads.iter().for_each(|&slot| readers[slot].push(step));
    }
    let (mut after, mut waiting) = (vec![Vec::new(); steps.len()], Vec::new());
    for (step, before) in predecessors(steps, slots, &readers).into_iter().enumerate() {
        waiting.push(before.len());
        before.into_iter().for_each(|earlier| after[earlier].push(step));
    }
    // A kernel that makes the small operands of many steps is due when the first of those is.
    let (mut due, mut by_level) =
        (Vec::from_iter(steps.iter().map(|own| own.position)), Vec::from_iter(0..steps.len()));
    by_level.sort_by_key(|&step| steps[step].level);
    for step in by_level {
        due[step] = after[step].iter().fold(due[step], |own, &later| own.min(due[later]));
    }
    let entry = |step: usize| (due[step], step);
    let mut ready: BTreeSet<_> = (0..steps.len()).filter(|&step| waiting[step] == 0).map(entry).collect();
    let (mut unread, mut is_allocated) =
        (Vec::from_iter(readers.iter().map(Vec::len)), vec![false; slots.len()]);
    let (mut order, mut just_readied) = (Vec::new(), Vec::new());
    while let Some(&(_, earliest)) = ready.first() {
        let gain = |step: usize| {
            let freed = steps[step].reads.iter().filter(|&&slot| slots[slot].is_freed && unread[slot] == 1);
            let taken = steps[step].writes.iter().filter(|&&slot| !is_allocated[slot]);
            freed.map(|&slot| slots[slot].bytes as isize).sum::<isize>()
                - taken.map(|&slot| slots[slot].bytes as isize).sum::<isize>()
        };
        let weighed = ready.iter().take(WEIGHED).map(|entry| entry.1).chain(just_readied.drain(..));
        let best = weighed.max_by_key(|&step| (gain(step), std::cmp::Reverse(entry(step))));
        let step = best.filter(|&step| gain(step) >= 0).unwrap_or(earliest);
        ready.remove(&entry(step));
        steps[step].reads.iter().for_each(|&slot| unread[slot] -= 1);
        steps[step].writes.iter().for_each(|&slot| is_allocated[slot] = true);
        for &later in &after[step] {
            waiting[later] -= 1;
            if waiting[later] == 0 {
                ready.insert(entry(later));
                just_readied.push(later);
            }
        }
        order.push(step);
    }
    assert_eq!(order.len(), steps.len(), "levels leave no circle");
    order
}
