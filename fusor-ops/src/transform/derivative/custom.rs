//! Functions with a derivative of the user's, and checkpoints. Each is a call with a [mark](Mark) on its results.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::{Attachment, CustomRule, Mark, Op};
use fusor_core::runtime::Device;

use super::forward::or_zeros;
use super::reverse::add;
use super::{Tangents, check_alike};
use crate::Tensor;
use crate::check::misuse;
use crate::tracing::{Explanation, Status};
use crate::transform::program::{apply, call, expanded};
use crate::transform::{Closure, Untyped};

impl Closure {
    /// What it returns. A reverse derivative computes it again, and keeps nothing from within it.
    pub fn checkpointed(&self) -> Result<Vec<Tensor>> {
        let outputs = call(self.device, &self.callee, &self.operands)?;
        let (mark, operands) =
            (Mark::Like(Op::Call(self.callee.clone())), [&outputs[..], &self.operands].concat());
        self.checked(apply(self.device, &Op::Mark(Arc::new(mark)), &operands, &self.callee.results)?)
    }

    /// What it returns, with a `rule` that takes the arguments, those results, and the tangents or cotangents.
    pub fn with_rule(&self, is_reverse: bool, rule: Untyped<'_>) -> Result<Vec<Tensor>> {
        let outputs = self.checked(call(self.device, &self.callee, &self.operands)?)?;
        if !outputs.iter().any(|output| output.node.is_traced()) {
            return Ok(outputs);
        }
        let (inputs, captures) = self.operands.split_at(self.arguments);
        let (taken, given) = if is_reverse { (&outputs[..], inputs) } else { (inputs, &outputs[..]) };
        // The function's captures are passed to the rule too, so that a derivative can see if it reaches them.
        let unbounded = Vec::from_iter(taken.iter().map(|like| like.filled(0.0)));
        let rule = Self::record(
            self.device,
            &[inputs, &outputs, &unbounded, captures].concat(),
            Box::new(|mut all| {
                all.truncate(all.len() - captures.len());
                rule(all).and_then(|found| check_alike(given, &found, "the rule's result").map(|()| found))
            }),
        )?;
        let operands = [&outputs, inputs, captures, &rule.operands[rule.arguments..]].concat();
        let checks = Attachment(Arc::new(rule.explanations));
        let mark = Mark::Custom(CustomRule { rule: rule.callee, is_reverse, inputs: inputs.len(), checks });
        apply(self.device, &Op::Mark(Arc::new(mark)), &operands, &self.callee.results[..outputs.len()])
    }
}

/// What the rule gives for these tangents or cotangents. `is_live` is for the inputs and the captures.
fn run(
    device: Device,
    own: &CustomRule,
    (operands, is_live): (&[Tensor], &[bool]),
    results: &[Tensor],
    changes: &[Tensor],
) -> Result<Vec<Tensor>> {
    if is_live[own.inputs..].contains(&true) {
        let reason = "a function with a custom rule has captured an array that is being differentiated; pass it as an argument";
        return Err(misuse(reason));
    }
    let (inputs, captures) = operands.split_at(own.inputs);
    let mut found = expanded(device, &own.rule, [inputs, results, changes, captures].concat())?;
    let explanations = own.checks.0.downcast_ref::<Vec<Explanation>>().expect("`with_rule` attached them");
    Status::settle_last(&mut found, explanations).map(|()| found)
}

pub(super) fn tangents(
    own: &CustomRule,
    operands: &[Tensor],
    results: &[Tensor],
    given: &[Option<Tensor>],
) -> Result<Tangents> {
    if own.is_reverse {
        let reason = "`custom_vjp` gives no forward derivative; use `custom_jvp`, which serves both ways";
        return Err(misuse(reason));
    }
    let (is_live, changes) =
        (Vec::from_iter(given.iter().map(Option::is_some)), or_zeros(&given[..own.inputs], operands));
    Ok(run(results[0].device(), own, (operands, &is_live), results, &changes)?
        .into_iter()
        .map(Some)
        .collect())
}

pub(super) fn add_cotangents(
    own: &CustomRule,
    operands: &[Tensor],
    results: &[Tensor],
    given: &[Option<Tensor>],
    wanted: &[bool],
    totals: &mut [Option<Tensor>],
) -> Result<()> {
    let found = run(results[0].device(), own, (operands, wanted), results, &or_zeros(given, results))?;
    found.into_iter().enumerate().for_each(|(at, found)| add(&mut totals[at], wanted[at].then_some(found)));
    Ok(())
}
