//! The latest values of a chain's fields, which each thread keeps for its own cells and gets from its neighbours for theirs.

use std::collections::BTreeMap;

use fusor_core::ir::{Offsets, StageBuffer};

use super::Strip;
use crate::kernel::{Val, Var};

/// A field, a cell, and an age.
type Place = (usize, Offsets, usize);

/// What lasts from one turn to the next.
pub(super) struct FieldVariables<'k>(BTreeMap<Place, Var<'k>>);

/// What a turn has so far.
#[derive(Clone)]
pub(super) struct FieldValues<'k>(BTreeMap<Place, Val<'k>>);

impl<'k> FieldVariables<'k> {
    pub fn new(strip: &Strip<'k>) -> Self {
        let (k, mut variables) = (strip.draft.k, BTreeMap::new());
        for (field, window) in strip.pipeline.windows.iter().enumerate() {
            let zero = k.bits(strip.chain.fields[field].1.ty(), 0);
            for (cell, ages) in window {
                variables.extend(
                    ages.clone().filter(|&age| age > 0).map(|age| ((field, cell.clone(), age), k.var(zero))),
                );
            }
        }
        Self(variables)
    }

    pub fn values(&self) -> FieldValues<'k> {
        FieldValues(self.0.iter().map(|(place, variable)| (place.clone(), variable.get())).collect())
    }

    /// Ends a turn: each value becomes one turn older, and those of other threads' cells arrive.
    pub fn age(&self, strip: &Strip<'k>, FieldValues(values): &FieldValues<'k>) {
        let (k, passed) = (strip.draft.k, strip.pipeline.passed(strip.stream));
        let shelves =
            Vec::from_iter(passed.iter().map(|place| k.shared(values[place].ty(), k.threads() as usize)));
        if !passed.is_empty() {
            k.barrier();
            passed.iter().zip(&shelves).for_each(|(place, shelf)| shelf.store(k.thread(), values[place]));
            k.barrier();
        }
        for ((field, cell, age), variable) in &self.0 {
            variable.set(values.get(&(*field, cell.clone(), age - 1)).copied().unwrap_or_else(|| {
                let (distance, own) = strip.stream.owner(cell);
                let shelf = passed.binary_search(&(*field, own, age - 1)).expect("its owner passes it on");
                // Past the workgroup's sides any value will do: it stays in the border.
                shelves[shelf].load((k.thread() + distance) & (k.threads() - 1))
            }));
        }
    }
}

impl<'k> FieldValues<'k> {
    pub fn get(&self, field: usize, cell: Offsets, age: usize) -> Val<'k> {
        self.0[&(field, cell, age)]
    }

    /// Takes what a stage has computed: each of its stores, at each cell.
    pub fn set(&mut self, strip: &Strip<'k>, stage: usize, values: &[Val<'k>]) {
        let stage = &strip.chain.stages[stage];
        for (store, values) in stage.stencil.program.stores.iter().zip(values.chunks(strip.cells.len())) {
            let StageBuffer::Field(field) = stage.buffers[store.buffer] else { continue };
            for (cell, &value) in strip.cells.iter().zip(values) {
                self.0.insert((field, cell.clone(), 0), value.as_stored(strip.chain.fields[field].1));
            }
        }
    }
}
