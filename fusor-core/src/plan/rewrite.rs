//! Making one function from another, while remembering which value stands for which node.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Drift, Hold, Request};
use crate::ir::{Function, Instruction, MapOp, Op, Site, Type, ValueId};

/// What a pass knows of a value besides its instruction.
#[derive(Clone, Default)]
pub(super) struct Note {
    /// The value of the function that was asked for whose node gets this one, if it is stored.
    pub original: Option<ValueId>,
    /// See [`Request::drifts`].
    pub drifts: Vec<Drift>,
    /// The elements of an array that its node keeps alive, though the plan does not read that.
    pub pinned: usize,
    /// The line that recorded it, if it is from a call.
    pub site: Option<Site>,
    /// Whether it is a call's result. What it is computed from has no nodes, so a cut can only store it itself.
    pub ends_call: bool,
}

impl Note {
    pub fn is_fixed(&self) -> bool {
        self.drifts.iter().all(Drift::is_none)
    }

    pub fn drift(&self, start: usize) -> Drift {
        self.drifts.get(start).cloned().unwrap_or_default()
    }

    pub fn hold(&self, request: &Request) -> Hold {
        self.original.map(|original| request.holds[original]).unwrap_or_default()
    }
}

/// A function with the same inputs and outputs as the one that was asked for.
pub(super) struct Noted {
    pub function: Function,
    /// By value.
    pub notes: Vec<Note>,
}

impl Noted {
    /// The function in the order that it was recorded.
    pub fn new(function: &Function, request: &Request) -> Self {
        let note = |id| Note {
            original: Some(id),
            drifts: request.drifts.get(id).cloned().unwrap_or_default(),
            ..Note::default()
        };
        let given = Self { function: function.clone(), notes: (0..request.holds.len()).map(note).collect() };
        let (mut lines, mut times) = (given.lines(), vec![0; given.notes.len()]);
        for &(first, line) in &lines {
            // Another thread's clock may be ahead.
            let own = request.times.get(first).copied().unwrap_or(0);
            let time = line.operands.iter().fold(own, |time, &operand| time.max(times[operand]));
            times[first..][..line.results.len()].fill(time);
        }
        lines.sort_by_key(|&(first, _)| times[first]);
        let mut new = Rewriter::new(&given);
        lines.into_iter().for_each(|(first, line)| new.keep(first, line));
        new.finish()
    }

    pub fn types(&self) -> Vec<&Type> {
        self.function.values().map(|(ty, _)| ty).collect()
    }

    /// For each value, the instruction whose first result it is.
    pub fn definitions(&self) -> Vec<Option<&Instruction>> {
        self.function.values().map(|(_, line)| line.filter(|line| line.1 == 0).map(|line| line.0)).collect()
    }

    /// Each instruction, with its first result.
    pub fn lines(&self) -> Vec<(ValueId, &Instruction)> {
        self.definitions().into_iter().enumerate().filter_map(|(id, line)| Some((id, line?))).collect()
    }
}

/// A new function in the making. Its pass goes through the old instructions in order, and keeps or
/// replaces each.
pub(super) struct Rewriter<'a> {
    old: &'a Noted,
    body: Vec<Instruction>,
    pub types: Vec<Type>,
    pub notes: Vec<Note>,
    /// For each old value, the new one that later instructions read.
    pub renamed: Vec<ValueId>,
}

impl<'a> Rewriter<'a> {
    pub fn new(old: &'a Noted) -> Self {
        let types = old.function.inputs().to_vec();
        let renamed =
            (0..old.notes.len()).map(|id| if id < types.len() { id } else { ValueId::MAX }).collect();
        Self { old, body: Vec::new(), notes: old.notes[..types.len()].to_vec(), types, renamed }
    }

    /// Adds an instruction on new values, which stands for no node.
    pub fn push(&mut self, op: Op, operands: &[ValueId], ty: Type) -> ValueId {
        self.body.push(Instruction { op, operands: operands.into(), results: [ty.clone()].into() });
        self.types.push(ty);
        self.notes.push(Note::default());
        self.types.len() - 1
    }

    /// As [`push`](Self::push), with the dtype of the first operand.
    pub fn push_shaped(&mut self, op: Op, operands: &[ValueId], shape: &[usize]) -> ValueId {
        self.push(op, operands, Type { dtype: self.types[operands[0]].dtype, shape: shape.into() })
    }

    pub fn copy(&mut self, value: ValueId) -> ValueId {
        self.push(Op::Map(MapOp::Copy), &[value], self.types[value].clone())
    }

    /// Has a value that was just pushed stand for an `old` one, whose starts it does not share.
    pub fn replace(&mut self, old: ValueId, new: ValueId) {
        let (Note { original, site, ends_call, .. }, note) = (&self.old.notes[old], &mut self.notes[new]);
        (self.renamed[old], note.original, note.site, note.ends_call) =
            (new, *original, note.site.or(*site), *ends_call);
    }

    /// Adds the old instruction whose first result is `first`.
    pub fn keep(&mut self, first: ValueId, line: &Instruction) {
        let operands = line.operands.iter().map(|&operand| self.renamed[operand]).collect();
        let old = self.old;
        for (id, new) in
            (first..).zip(self.add(line, operands, |position| old.notes[first + position].clone()))
        {
            self.renamed[id] = new;
        }
    }

    /// Adds an instruction like `line` on new values, with a `note` for each result, and gives those.
    pub fn add(
        &mut self,
        line: &Instruction,
        operands: SmallVec<[ValueId; 3]>,
        note: impl Fn(usize) -> Note,
    ) -> Range<ValueId> {
        self.body.push(Instruction { operands, ..line.clone() });
        self.types.extend_from_slice(&line.results);
        self.notes.extend((0..line.results.len()).map(note));
        self.types.len() - line.results.len()..self.types.len()
    }

    pub fn finish(self) -> Noted {
        let old = &self.old.function;
        let outputs = old.outputs().iter().map(|&output| self.renamed[output]).collect();
        Noted { function: Function::new(old.inputs().to_vec(), self.body, outputs), notes: self.notes }
    }
}
