//! Computing a block's interior before its halo has arrived, and its edges afterwards.
//!
//! With a halo of 1, elements `1..99` of a block of 100 need nothing from other ranks. So the body runs
//! early on a stand-in halo, and elements 0 and 99 are overwritten once the real one is here.

use fusor_core::error::named;
use fusor_core::graph::Node;
use fusor_core::graph::region::{Derivation, Region, whole};
use fusor_core::ir::ViewMap;

use super::HaloPlan;
use crate::dist::stencil::Reach;
use crate::{Array, Boundary, Element, Result};

/// A block, cut into the elements that need another block's and those that do not.
pub(in crate::dist) struct Overlap<T: Element> {
    /// The fields with stand-ins for their halos along the split axes.
    pub blocks: Vec<Array<T>>,
    /// All of `blocks` but the stand-ins.
    genuine: Region,
    interior: Region,
    edges: Vec<Region>,
}

impl<T: Element> Overlap<T> {
    /// `None` if the block is all edge.
    pub(super) fn of(plan: &HaloPlan<'_, T>) -> Option<Self> {
        let shape = &plan.split.block.shape;
        let (mut genuine, mut interior, mut edges) = (Region::new(), whole(shape), Vec::new());
        let mut blocks: Vec<_> = plan.fields.iter().map(|&field| field.clone()).collect();
        for (axis, (&len, mut reach)) in shape.iter().zip(plan.reach.iter().copied()).enumerate() {
            let Reach { before, after, .. } = reach;
            if plan.split.grid.parts[axis] == 1 {
                genuine.push(0..before + len + after);
            } else {
                genuine.push(before..before + len);
                interior[axis] = before..len.saturating_sub(after);
                for side in [0..before, interior[axis].end..len].into_iter().filter(|side| !side.is_empty()) {
                    let mut edge = whole(shape);
                    edge[axis] = side;
                    edges.push(edge);
                }
                // Any values will do, and wrapped loads need no mask.
                reach.boundary = Boundary::Wrap;
            }
            if interior[axis].is_empty() {
                return None;
            }
            // The real blocks are padded alike, and report whatever is wrong.
            blocks = blocks.iter().map(|block| reach.pad(block, axis).ok()).collect::<Option<_>>()?;
        }
        Some(Self { blocks, genuine, interior, edges })
    }

    /// Whether the interiors of `outputs`, made from [`Self::blocks`], owe nothing to the stand-ins.
    pub fn is_sound_for<U: Element>(&self, outputs: &[Array<U>]) -> bool {
        Derivation::of(&nodes(outputs)).reads_only(&self.interior, &nodes(&self.blocks), &self.genuine)
    }

    /// Overwrites the edges of the `early` outputs, in place, with those of the pending `exact` ones.
    pub fn mend<U: Element>(&self, mut early: Vec<Array<U>>, exact: &[Array<U>]) -> Result<Vec<Array<U>>> {
        let exact = Derivation::of(&nodes(exact));
        for edge in &self.edges {
            let starts = edge.iter().map(|side| side.start).collect();
            let region = ViewMap { starts, ..ViewMap::permuting(0..edge.len()) };
            for (output, value) in early.iter_mut().zip(exact.narrowed(edge)) {
                let mended = output.tensor.with_region(region.clone(), &value.into());
                output.set(mended.map_err(|cause| named("Task", cause)))?;
            }
        }
        Ok(early)
    }
}

fn nodes<T>(arrays: &[Array<T>]) -> Vec<&Node> {
    arrays.iter().map(|array| &array.tensor.node).collect()
}
