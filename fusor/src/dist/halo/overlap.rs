//! Computing a block's interior before its halo has arrived, and its edges afterwards.
//!
//! With a halo of 1, elements `1..99` of a block of 100 need nothing from other ranks. So the body runs
//! early on a stand-in halo, and elements 0 and 99 are overwritten once the real one is here.
//! In a loop, both analyses are made once for each computation that the body records.

use std::cell::RefCell;

use fusor_core::error::named;
use fusor_core::graph::Node;
use fusor_core::graph::region::{Derivation, Region, whole};
use fusor_core::ir::ViewMap;
use fusor_ops::Tensor;
use fusor_ops::transform::replay::{Findings, Replay};

use super::HaloPlan;
use crate::dist::stencil::Reach;
use crate::{Array, Boundary, Element, Result};

/// A block, cut into the elements that need another block's and those that do not.
pub(in crate::dist) struct Overlap<T: Element> {
    /// How to pad a field along each axis, with stand-ins along the split ones.
    padding: Vec<Reach<T>>,
    /// All of a padded field but the stand-ins.
    genuine: Region,
    interior: Region,
    edges: Vec<Region>,
    soundness: RefCell<Findings<bool>>,
    mending: RefCell<Replay>,
}

impl<T: Element> Overlap<T> {
    /// `None` if the block is all edge.
    pub(super) fn of(plan: &HaloPlan<T>) -> Option<Self> {
        let shape = plan.domain.local_shape();
        let (mut genuine, mut interior, mut edges) = (Region::new(), whole(shape), Vec::new());
        let mut padding = Vec::new();
        for (axis, (&len, mut reach)) in shape.iter().zip(plan.reach.iter().copied()).enumerate() {
            let Reach { before, after, .. } = reach;
            if plan.domain.grid()[axis] == 1 {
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
            padding.push(reach);
        }
        Some(Self {
            padding,
            genuine,
            interior,
            edges,
            soundness: RefCell::default(),
            mending: RefCell::default(),
        })
    }

    /// What `body` makes of `fields` with stand-ins for their halos, if its interiors owe nothing to those.
    ///
    /// Whatever fails here has its say on the real halos.
    pub fn early<U: Element>(
        &self,
        fields: &[Array<T>],
        body: impl FnOnce(&[Array<T>]) -> Result<Vec<Array<U>>>,
    ) -> Option<Vec<Array<U>>> {
        let padded = |field: &Array<T>| {
            self.padding
                .iter()
                .enumerate()
                .try_fold(field.clone(), |block, (axis, reach)| reach.pad(&block, axis))
        };
        let blocks = fields.iter().map(padded).collect::<Result<Vec<_>>>().ok()?;
        let outputs = body(&blocks).ok().filter(|outputs| !outputs.is_empty())?;
        let (sources, roots) = (nodes(&blocks), nodes(&outputs));
        let is_sound = || Derivation::of(&roots).reads_only(&self.interior, &sources, &self.genuine);
        self.soundness.borrow_mut().find(&sources, &roots, is_sound).then_some(outputs)
    }

    /// Overwrites the edges of the `early` outputs, in place, with those of the pending `exact` ones.
    pub fn mend<U: Element>(&self, early: Vec<Array<U>>, exact: Vec<Array<U>>) -> Result<Vec<Array<U>>> {
        let rewrite = |early: &[&Node], exact: &[&Node]| with_edges(&self.edges, early, exact);
        let mended = self.mending.borrow_mut().apply(&nodes(&early), &nodes(&exact), &rewrite);
        Ok(mended
            .map_err(|cause| named("Task", cause))?
            .into_iter()
            .map(|node| Array::of(node.into()))
            .collect())
    }
}

fn with_edges(edges: &[Region], early: &[&Node], exact: &[&Node]) -> Result<Vec<Node>> {
    let mut outputs = Vec::from_iter(early.iter().map(|&node| Tensor::from(node.clone())));
    let exact = Derivation::of(exact);
    for edge in edges {
        let starts = edge.iter().map(|side| side.start).collect();
        let region = ViewMap { starts, ..ViewMap::permuting(0..edge.len()) };
        for (output, value) in outputs.iter_mut().zip(exact.narrowed(edge)) {
            *output = output.with_region(region.clone(), &value.into())?;
        }
    }
    Ok(outputs.into_iter().map(|output| output.node).collect())
}

fn nodes<T>(arrays: &[Array<T>]) -> Vec<&Node> {
    arrays.iter().map(|array| &array.tensor.node).collect()
}
