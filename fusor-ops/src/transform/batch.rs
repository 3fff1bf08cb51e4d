//! A function of one element as a function of a whole batch.
//!
//! Each value that depends on the batch gains a first axis, and the others stay as they are. So a value is *batched*
//! if it has one axis more than its instruction says. A sum along axis 0 becomes one along axis 1, and so on.

use std::sync::Arc;

use fusor_core::Result;
use fusor_core::ir::{Callee, CustomRule, Instruction, Layout, Loop, Mark, Op, TaskOp, Term, Type};
use fusor_core::runtime::Device;

use super::derivative::transposes::positions_of;
use super::program::{Derivation, Program, apply, flagged, interpret, picked, spread, zeros};
use super::repeat::repeat;
use crate::check::{check_positions, checked_len};
use crate::{Tensor, line};

/// The outputs of `callee` for a batch of this `size`, each with the batch's axis. Any of the `operands` may have that.
pub(super) fn call_on_all(
    device: Device,
    callee: &Arc<Callee>,
    size: usize,
    operands: &[Tensor],
) -> Result<Vec<Tensor>> {
    let (batch, types) = (Batch { device, size }, callee.function.inputs());
    if size == 0 {
        return callee.results.iter().map(|ty| batch.spread(&zeros(device, ty), ty)).collect();
    }
    batch.program(callee, &are_batched(operands, types), true)?.call(device, operands.iter().cloned())
}

fn are_batched(values: &[Tensor], types: &[Type]) -> Vec<bool> {
    values.iter().zip(types).map(|(value, ty)| value.rank() > ty.shape.len()).collect()
}

#[derive(Clone, Copy)]
struct Batch {
    device: Device,
    size: usize,
}

impl Batch {
    fn ty(self, ty: &Type) -> Type {
        Type { dtype: ty.dtype, shape: [self.size].into_iter().chain(ty.shape.iter().copied()).collect() }
    }

    /// A value of this type for each element, batched whether or not it was.
    fn spread(self, value: &Tensor, ty: &Type) -> Result<Tensor> {
        value.broadcast_to(&self.ty(ty).shape)
    }

    fn spread_all(self, values: &[Tensor], types: &[Type]) -> Result<Vec<Tensor>> {
        values.iter().zip(types).map(|(value, ty)| self.spread(value, ty)).collect()
    }

    /// For these batched `inputs`. If it `spreads_all`, every output is batched.
    fn program(self, callee: &Arc<Callee>, inputs: &[bool], spreads_all: bool) -> Result<Arc<Program>> {
        let derivation = Derivation::Batch { size: self.size, inputs: inputs.into(), spreads_all };
        let ty = |(ty, &is_batched): (&Type, &bool)| if is_batched { self.ty(ty) } else { ty.clone() };
        let types = || callee.function.inputs().iter().zip(inputs).map(ty).collect();
        Program::derived(self.device, (callee, derivation), types, |inputs| {
            let outputs = self.run(callee, inputs.into())?;
            if spreads_all { self.spread_all(&outputs, &callee.results) } else { Ok(outputs) }
        })
    }

    fn run(self, callee: &Callee, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let all = Vec::from_iter(callee.function.values().map(|(ty, _)| ty.clone()));
        let values = interpret(callee, inputs, |_, line, operands| {
            let types = picked(&all, &line.operands);
            match are_batched(&operands, &types).contains(&true) {
                true => self.rule(line, &operands, &types),
                false => apply(self.device, &line.op, &operands, &line.results),
            }
        })?;
        Ok(picked(&values, callee.function.outputs()))
    }

    /// The operands, with axes of extent 1 after the batch's so that each batched one has this `rank` besides.
    fn aligned(operands: &[Tensor], types: &[Type], rank: usize) -> Result<Vec<Tensor>> {
        let align = |(value, ty): (&Tensor, &Type)| match value.rank() > ty.shape.len() {
            true => {
                value.reshape(&[&value.shape()[..1], &vec![1; rank - ty.shape.len()], &ty.shape].concat())
            }
            false => Ok(value.clone()),
        };
        operands.iter().zip(types).map(align).collect()
    }

    /// Of an instruction with a batched operand. `types` are those of the operands for one element.
    fn rule(self, line: &Instruction, operands: &[Tensor], types: &[Type]) -> Result<Vec<Tensor>> {
        let results = Vec::from_iter(line.results.iter().map(|ty| self.ty(ty)));
        results.iter().try_for_each(|ty| checked_len(&ty.shape).map(drop))?;
        let (shape, as_it_is) = (&results[0].shape, || operands.to_vec());
        let (op, operands) = match line.op {
            Op::Map(_) | Op::Task(TaskOp::Attention(_)) => {
                (line.op.clone(), Self::aligned(operands, types, shape.len() - 1)?)
            }
            Op::View(ref map) => {
                let mut map = (**map).clone();
                map.starts.insert(0, 0);
                map.terms
                    .iter_mut()
                    .for_each(|term| (term.output, term.input) = (term.output + 1, term.input + 1));
                map.terms.push(Term { output: 0, input: 0, step: 1 });
                return Ok(vec![operands[0].view(shape, map)?]);
            }
            Op::Reshape | Op::Task(TaskOp::Sort { .. } | TaskOp::Fft { .. }) => (line.op.clone(), as_it_is()),
            Op::Shifted { axis, rule, start } => (Op::Shifted { axis: axis + 1, rule, start }, as_it_is()),
            Op::Reduce { op, axes } => (Op::Reduce { op, axes: axes << 1 }, as_it_is()),
            Op::Task(TaskOp::Cumulative { op, axis }) => {
                (Op::Task(TaskOp::Cumulative { op, axis: axis + 1 }), as_it_is())
            }
            Op::Gather { axis } => {
                return Ok(vec![
                    operands[1]
                        .with_rank(shape.len())?
                        .gather(axis + 1, &operands[0].with_rank(shape.len())?)?,
                ]);
            }
            Op::Assemble(ref regions) => {
                let pitch = line.results[0].len() as isize;
                let region =
                    |own: &Layout| Layout { strides: [&[pitch], &own.strides[..]].concat().into(), ..*own };
                (Op::Assemble(regions.iter().map(region).collect()), self.spread_all(operands, types)?)
            }
            Op::Task(TaskOp::Matmul) => return Ok(vec![self.matmul(operands, types)?.reshape(shape)?]),
            Op::Task(TaskOp::ScatterAdd { .. } | TaskOp::SegmentSum { .. } | TaskOp::Put { .. }) => {
                return Ok(vec![self.scatter(&line.op, operands, types)?]);
            }
            Op::Task(TaskOp::Factor(..)) => {
                (line.op.clone(), [&self.spread_all(&operands[..2], types)?, &operands[2..]].concat())
            }
            Op::Task(TaskOp::Convolve(_)) if operands[0].rank() == types[0].shape.len() => {
                let (images, result) = (&types[1].shape, &line.results[0]);
                let merged = Type {
                    dtype: result.dtype,
                    shape: [&result.shape[..2], &[self.size * images[0]], &result.shape[3..]].concat().into(),
                };
                let all = [
                    operands[0].clone(),
                    operands[1].reshape(&[&[self.size * images[0]], &images[1..]].concat())?,
                ];
                let sums = apply(self.device, &line.op, &all, &[merged])?.remove(0);
                return Ok(vec![sums.reshape(&sums.shape_with(2, &[self.size, images[0]]))?.move_axis(2, 0)]);
            }
            Op::Task(TaskOp::Kernel(_) | TaskOp::Convolve(_) | TaskOp::SparseProduct) => {
                return self.one_by_one(line, operands, types);
            }
            Op::Task(TaskOp::Loop(ref repeated)) => return self.repeat(repeated, operands, types),
            Op::Call(ref callee) => return self.run(callee, as_it_is()),
            Op::Mark(ref mark) => return self.mark(mark, line, operands, types),
            Op::Iota | Op::Inside { .. } => unreachable!("it has no operand"),
        };
        apply(self.device, &op, &operands, &results)
    }

    /// Where only one side is batched, its matrices are rows or columns of one product.
    fn matmul(self, operands: &[Tensor], types: &[Type]) -> Result<Tensor> {
        let (a, b) = (&operands[0], &operands[1]);
        match (&are_batched(operands, types)[..], a.shape(), b.shape()) {
            ([true, false], _, &[inner, _]) => a.reshape(&[a.len() / inner, inner])?.matmul(b),
            ([false, true], &[_, inner], &[size, _, 1]) => {
                b.reshape(&[size, inner])?.matmul(&a.swap_axes(0, 1))
            }
            _ => {
                let aligned = Self::aligned(operands, types, types[0].shape.len().max(types[1].shape.len()))?;
                aligned[0].matmul(&aligned[1])
            }
        }
    }

    fn scatter(self, op: &Op, operands: &[Tensor], types: &[Type]) -> Result<Tensor> {
        let (flags, base) = (are_batched(operands, types), self.spread(&operands[2], &types[2])?);
        let write = |base: &Tensor, axis, positions: &Tensor, values: &Tensor| match op {
            Op::Task(TaskOp::Put { .. }) => base.put_at(axis, positions, values),
            _ => base.add_at(axis, positions, values),
        };
        let values = self.spread(&operands[1], &types[1])?;
        if let (&Op::Task(TaskOp::SegmentSum { axis, by }), false) =
            (op, flags[0] || flags.get(3) == Some(&true))
        {
            return Ok(base.add_segments(axis + 1, (by, &operands[0]), &values, operands.get(3)));
        }
        let mut axis = 0;
        let listing = Program::traced(self.device, types, |operands| {
            let positions;
            (positions, axis) = positions_of(op, operands)?;
            Ok(vec![positions])
        })?;
        let positions = self
            .run(&listing.callee, operands.iter().cloned().chain(listing.constants(self.device)).collect())?
            .remove(0);
        if positions.rank() == 1 {
            return write(&base, axis + 1, &positions, &values);
        }
        // Each element's positions are moved to its own stretch of one long axis.
        let (len, count) = (types[2].shape[axis], positions.shape()[1]);
        check_positions(self.size * len)?;
        let moved = &positions + positions.positions_along(0)? * len as f64;
        let positions = positions.lt(len as f64).select(moved, f64::from(u32::MAX)).flatten();
        let merged = |x: &Tensor, extent: usize| {
            let shape =
                [&types[2].shape[..axis], &[self.size * extent], &types[2].shape[axis + 1..]].concat();
            x.broadcast_to(&base.shape_with(axis + 1, &[extent]))?.move_axis(0, axis).reshape(&shape)
        };
        let written = write(&merged(&base, len)?, axis, &positions, &merged(&values, count)?)?;
        Ok(written.reshape(&written.shape_with(axis, &[self.size, len]))?.move_axis(axis, 0))
    }

    /// A user's kernel is written for its own shapes, so it is launched for each element.
    fn one_by_one(self, line: &Instruction, operands: &[Tensor], types: &[Type]) -> Result<Vec<Tensor>> {
        let flags = are_batched(operands, types);
        let scanned = Vec::from_iter(flagged(operands, &flags));
        repeat(self.device, (self.size, None), &[], &scanned, &|_, _, rows| {
            let rows = spread(&mut rows.into_iter(), &flags).into_iter().zip(operands);
            apply(
                self.device,
                &line.op,
                &Vec::from_iter(rows.map(|(row, whole)| row.unwrap_or_else(|| whole.clone()))),
                &line.results,
            )
        })
    }

    /// With a batched condition it goes on until every element's is false, and those that are done stay as they are.
    fn repeat(self, repeated: &Loop, operands: &[Tensor], types: &[Type]) -> Result<Vec<Tensor>> {
        let (&Loop { ref body, steps, states, scanned, .. }, condition) =
            (repeated, repeated.condition.map(|own| own.state));
        let mut flags = [vec![false], are_batched(operands, types)].concat();
        let (program, outputs) = loop {
            let program = self.program(body, &flags, false)?;
            let is_batched = |(own, ty): (&Type, &Type)| own.shape.len() > ty.shape.len();
            let outputs = Vec::from_iter(program.callee.results.iter().zip(&body.results).map(is_batched));
            let is_ragged = condition.is_some_and(|state| flags[1 + state]);
            let grown =
                Vec::from_iter((0..states).filter(|&at| !flags[1 + at] && (outputs[at] || is_ragged)));
            if grown.is_empty() {
                break (program, outputs);
            }
            grown.into_iter().for_each(|at| flags[1 + at] = true);
        };
        let as_state = |at: usize, value: &Tensor| {
            if flags[1 + at] { self.spread(value, &types[at]) } else { Ok(value.clone()) }
        };
        let by_steps =
            |value: &Tensor, is_batched: bool| if is_batched { value.swap_axes(0, 1) } else { value.clone() };
        let first = (0..states).map(|at| as_state(at, &operands[at])).collect::<Result<Vec<_>>>()?;
        let rows =
            Vec::from_iter((states..states + scanned).map(|at| by_steps(&operands[at], flags[1 + at])));
        let mut results = repeat(self.device, (steps, condition), &first, &rows, &|number, given, rows| {
            let inputs = [std::slice::from_ref(number), &given, &rows, &operands[states + scanned..]];
            let mut next = program.call(self.device, inputs.concat())?;
            for (at, (new, old)) in next.iter_mut().zip(&given).enumerate() {
                *new = as_state(at, new)?;
                if let Some(runs) = condition.map(|state| &given[state]).filter(|runs| runs.rank() > 0) {
                    *new = runs.reshape(&line(old.rank(), 0, self.size))?.select(&*new, old);
                }
            }
            Ok(next)
        })?;
        (states..results.len()).for_each(|at| results[at] = by_steps(&results[at], outputs[at]));
        Ok(results)
    }

    fn mark(
        self,
        mark: &Mark,
        line: &Instruction,
        operands: &[Tensor],
        types: &[Type],
    ) -> Result<Vec<Tensor>> {
        let count = line.results.len();
        let ((values, others), own) = (operands.split_at(count), &types[count..]);
        let with_constants = |first: Vec<Tensor>, program: &Program| {
            first.into_iter().chain(program.constants(self.device)).collect()
        };
        let (mark, others) = match *mark {
            // A product with a vector is a plain sum, but for a batch of vectors it is a matrix product.
            Mark::Like(Op::Task(TaskOp::Matmul)) => {
                return Ok(vec![self.matmul(others, own)?.reshape(&self.ty(&line.results[0]).shape)?]);
            }
            Mark::Like(Op::Map(_)) => {
                (mark.clone(), Self::aligned(others, own, line.results[0].shape.len())?)
            }
            Mark::Like(Op::Reduce { op, axes }) => {
                (Mark::Like(Op::Reduce { op, axes: axes << 1 }), self.spread_all(others, own)?)
            }
            Mark::Like(Op::Call(ref callee)) => {
                let program = self.program(callee, &are_batched(others, own), true)?;
                (Mark::Like(Op::Call(program.callee.clone())), with_constants(others.into(), &program))
            }
            Mark::Like(ref op) => unreachable!("nothing is differentiated like {op}"),
            Mark::Constant => (Mark::Constant, Vec::new()),
            Mark::Missing(_) => (mark.clone(), self.spread_all(others, own)?),
            Mark::Padded { axis, start } => {
                (Mark::Padded { axis: axis + 1, start }, self.spread_all(others, own)?)
            }
            Mark::Custom(ref custom) => {
                let (inputs, captures) = others.split_at(custom.inputs);
                let mut flags = vec![true; custom.rule.function.inputs().len() - captures.len()];
                flags.extend(are_batched(captures, &own[inputs.len()..]));
                let program = self.program(&custom.rule, &flags, true)?;
                let others = with_constants([&self.spread_all(inputs, own)?, captures].concat(), &program);
                (Mark::Custom(CustomRule { rule: program.callee.clone(), ..custom.clone() }), others)
            }
        };
        let values = self.spread_all(values, types)?;
        apply(
            self.device,
            &Op::Mark(Arc::new(mark)),
            &[&values[..], &others].concat(),
            &super::program::types(&values),
        )
    }
}
