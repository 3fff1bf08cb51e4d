//! Recording a long formula as one operation.
//!
//! `var` is thirty operations, and in a small layer norm the host takes longer over them than a GPU does. So it is traced once for
//! each shape and line of the program. After that it is one call, which the planner replaces with the same thirty.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fusor_core::Result;
use fusor_core::graph::trace::Absorb;
use fusor_core::graph::{Call, Node, record};
use fusor_core::ir::{Callee, Op, Shape, Site, Type};
use fusor_core::runtime::Cache;

use super::tracing::traced;
use crate::Tensor;

const KEPT_FORMULAS: usize = 256;
/// Beside more elements the host's time does not matter, and `dist` sees better what plain operations read.
const MOST_ELEMENTS: usize = 1 << 16;
/// A shape is taken to keep growing once it has done so this often. A size class then serves it, and cannot see into a call.
const GROWTHS: u8 = 4;
const WATCHED_SHAPES: usize = 8;

thread_local! {
    /// The last shapes that had no kept formula, each with how often it has grown.
    static NEW_SHAPES: RefCell<Vec<(Shape, u8)>> = const { RefCell::new(Vec::new()) };
}

/// Notes a shape that has no kept formula.
fn keeps_growing(shape: &[usize]) -> bool {
    let watch = |known: &RefCell<Vec<(Shape, u8)>>| {
        let known = &mut *known.borrow_mut();
        let has_led_here = |(old, _): &(Shape, u8)| {
            let changes = || old.iter().zip(shape).filter(|(old, new)| old != new);
            old.len() == shape.len() && changes().count() <= 1 && changes().all(|(old, new)| old < new)
        };
        let before = known.iter().rposition(has_led_here).map(|at| known.remove(at));
        let growths = before.map_or(0, |(old, growths)| growths.saturating_add((*old != *shape).into()));
        known.drain(..known.len().saturating_sub(WATCHED_SHAPES));
        known.push((shape.into(), growths));
        growths >= GROWTHS
    };
    NEW_SHAPES.try_with(watch).unwrap_or(false)
}

/// A formula's name, and the numbers that it depends on.
pub(crate) type FormulaName = (&'static str, Shape);

struct KeptFormula {
    /// It takes the constants last.
    callee: Arc<Callee>,
    /// Each with the bytes of its one element. A node would tie them to a device.
    constants: Vec<(Type, Vec<u8>)>,
}

impl Tensor {
    /// What `formula` gives. Apart from this tensor, that may read only scalars, and must follow from its `name` and this type alone.
    pub(crate) fn by_kept_formula(
        &self,
        name: FormulaName,
        formula: &dyn Fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        type Formulas = Cache<(FormulaName, Type, Option<Site>), Arc<KeptFormula>>;
        static FORMULAS: LazyLock<Mutex<Formulas>> = LazyLock::new(|| Mutex::new(Cache::new(KEPT_FORMULAS)));
        let formulas = || FORMULAS.lock().unwrap_or_else(PoisonError::into_inner);
        if self.node.is_traced() || !(1..=MOST_ELEMENTS).contains(&self.len()) {
            return formula(self);
        }
        let (key, device) = ((name, self.node.ty(), Call::site()), self.device());
        let known = formulas().get(&key);
        let kept = match known {
            Some(kept) => kept,
            None if keeps_growing(self.shape()) => return formula(self),
            None => self.kept(formula).inspect(|kept| formulas().insert(key, kept.clone()))?,
        };
        let constant = |(ty, element): &(Type, Vec<u8>)| Node::splat(device, ty.dtype, &ty.shape, element);
        let (constants, Type { dtype, shape }) =
            (Vec::from_iter(kept.constants.iter().map(constant)), &kept.callee.results[0]);
        let operands = Vec::from_iter([&self.node].into_iter().chain(&constants));
        Ok(record(device, *dtype, shape, Op::Call(kept.callee.clone()), &operands).into())
    }

    fn kept(&self, formula: &dyn Fn(&Self) -> Result<Self>) -> Result<Arc<KeptFormula>> {
        let (trace, (input, output), _) = traced(self.device(), false, |trace| {
            let input = Self::from(trace.placeholder(self.dtype(), self.shape()));
            formula(&input).map(|output| (input, output))
        })?;
        let (callee, captures) =
            trace.recording(&[&input.node], &[&output.node], Absorb::Constants)?.into_callee();
        let constant = |node: &Node| (node.ty(), node.splat_element().expect("it reads only scalars").into());
        Ok(Arc::new(KeptFormula { callee, constants: captures.iter().map(constant).collect() }))
    }
}
