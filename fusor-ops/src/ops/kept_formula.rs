//! Recording a long formula as one operation.
//!
//! `var` is thirty operations, and in a small layer norm the host takes longer over them than a GPU does. So it is traced once for
//! each shape and line of the program. After that it is one call, which the planner replaces with the same thirty.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fusor_core::Result;
use fusor_core::graph::{Call, record};
use fusor_core::ir::info::BackendKind;
use fusor_core::ir::{Op, Shape, Site, Type};
use fusor_core::runtime::Cache;

use super::program::Program;
use crate::Tensor;

const KEPT_FORMULAS: usize = 256;
/// Beside more elements the host's time does not matter, and `dist` sees better what plain operations read.
const MOST_ELEMENTS: usize = 1 << 16;
/// A shape is taken to keep growing once it has done so this often. Each length would be traced for one use, and a size class
/// cannot see into a call.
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

impl Tensor {
    /// What `formula` gives. Apart from this tensor, that may read only scalars, and must follow from its `name` and this type alone.
    pub(crate) fn by_kept_formula(
        &self,
        name: FormulaName,
        formula: &dyn Fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        type Formulas = Cache<(FormulaName, Type, Option<Site>, (BackendKind, usize)), Arc<Program>>;
        static FORMULAS: LazyLock<Mutex<Formulas>> = LazyLock::new(|| Mutex::new(Cache::new(KEPT_FORMULAS)));
        let formulas = || FORMULAS.lock().unwrap_or_else(PoisonError::into_inner);
        if self.node.is_traced() || !(1..=MOST_ELEMENTS).contains(&self.len()) {
            return formula(self);
        }
        let device = self.device();
        let key = (name, self.node.ty(), Call::site(), (device.info().backend, device.info().id));
        let known = formulas().get(&key);
        let kept = match known {
            Some(kept) => kept,
            None if keeps_growing(self.shape()) => return formula(self),
            None => {
                let traced =
                    Program::traced(device, &[self.node.ty()], |inputs| Ok(vec![formula(&inputs[0])?]));
                traced.map(Arc::new).inspect(|kept| formulas().insert(key, kept.clone()))?
            }
        };
        let (constants, Type { dtype, shape }) =
            (Vec::from_iter(kept.constants(device)), &kept.callee.results[0]);
        let operands = Vec::from_iter([self].into_iter().chain(&constants).map(|operand| &operand.node));
        Ok(record(device, *dtype, shape, Op::Call(kept.callee.clone()), &operands).into())
    }
}
