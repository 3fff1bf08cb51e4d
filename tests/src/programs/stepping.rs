//! Random time loops: slices that move, boundary lines, joins and short axes, with names and logs.

use fusor::DType;

use super::generate::Generator;
use super::program::Id;
use crate::oracle::{Binary, Cut, Op, Reduction};

/// One statement of a loop's body. Each makes a new version of one of the loop's arrays.
#[derive(Clone, Copy)]
enum Statement {
    /// The line at the step's position along `axis`, from itself and the line `back` before it.
    Line { axis: usize, back: usize, trim: usize },
    /// The interior, from its neighbours along `axis` in the other array.
    Interior { axis: usize },
    /// A wall, from the line `inward` of it, or else a constant.
    Wall { axis: usize, is_last: bool, inward: usize },
    /// Every second line, from those between.
    Alternate { axis: usize, first: usize },
    /// A few lines, from those that they overlap.
    Nudge { axis: usize },
    /// Taken apart along `axis`, and joined in another order.
    Rejoin { axis: usize, is_stack: bool },
    /// Plus its own sums along `axis`.
    Centre { axis: usize },
    /// Its line at the step's position is summed, or only kept.
    Log { axis: usize, is_summed: bool },
}

/// `cut` along `axis`, and all but `trim` positions at each end of the others.
fn cuts(shape: &[usize], axis: usize, cut: Cut, trim: usize) -> Vec<Cut> {
    let other =
        |len: usize| if len > 2 * trim { Cut::Range(trim, len - trim, 1) } else { Cut::Range(0, len, 1) };
    shape.iter().enumerate().map(|(own, &len)| if own == axis { cut } else { other(len) }).collect()
}

impl Generator {
    pub fn stepping(&mut self) {
        let shapes: [&[usize]; 9] =
            [&[40], &[9, 11], &[30, 3], &[3, 20], &[12, 8], &[5, 6, 7], &[6, 4, 3], &[70, 64], &[65, 67]];
        let (shape, dtype) =
            (self.pick(&shapes), self.pick(&[DType::I32, DType::I32, DType::U8, DType::I64]));
        let mut arrays = [(); 2].map(|()| self.input(dtype, shape));
        let body = Vec::from_iter(
            (0..self.random.usize(1..6)).map(|_| (self.random.usize(..2), self.statement(shape))),
        );
        let (evaluated, is_named) = (self.pick(&[0, 0, 1, 3]), self.random.bool());
        let most = if shape.iter().product::<usize>() > 1000 { 12 } else { self.pick(&[3, 10, 150]) };
        for step in 0..self.random.usize(2..=most) {
            let mut names = Vec::new();
            for &(which, statement) in &body {
                let (own, other) = (arrays[which], arrays[1 - which]);
                if let Some(next) = self.execute(statement, step, [own, other], shape, &mut names) {
                    names.retain(|&name| name != next);
                    self.drop(own);
                    arrays[which] = next;
                }
                if !is_named {
                    names.drain(..).for_each(|name| self.drop(name));
                }
            }
            if evaluated > 0 && step % evaluated == 0 {
                self.eval(arrays[body[0].0]);
            }
            names.into_iter().for_each(|name| self.drop(name));
        }
    }

    fn statement(&mut self, shape: &[usize]) -> Statement {
        let (axis, flag, small) =
            (self.random.usize(..shape.len()), self.random.bool(), self.random.usize(..3));
        match self.random.u8(..14) {
            0..3 => Statement::Line { axis, back: small, trim: flag.into() },
            3..5 => Statement::Interior { axis },
            5..9 => Statement::Wall { axis, is_last: flag, inward: small },
            9 => Statement::Alternate { axis, first: flag.into() },
            10 => Statement::Nudge { axis },
            11 => Statement::Rejoin { axis, is_stack: flag && shape[axis] <= 9 },
            12 => Statement::Centre { axis },
            _ => Statement::Log { axis, is_summed: flag },
        }
    }

    /// Gives the new version of `own`, if there is one. What it makes on the way goes in `names`.
    fn execute(
        &mut self,
        statement: Statement,
        step: usize,
        [own, other]: [Id; 2],
        shape: &[usize],
        names: &mut Vec<Id>,
    ) -> Option<Id> {
        let dtype = self.signature(own).0;
        let mut apply = |op: Op, operands: &[Id]| self.apply(op, operands).inspect(|&id| names.push(id));
        let (add, sub) = (Op::Binary(Binary::Add), Op::Binary(Binary::Sub));
        match statement {
            Statement::Line { axis, back, trim } => {
                let line = |at: usize| cuts(shape, axis, Cut::At(at % shape[axis]), trim);
                let earlier = apply(Op::Slice(line(step)), &[own])?;
                let beside = apply(Op::Slice(line(step + back)), &[if trim > 0 { other } else { own }])?;
                let sum = apply(add, &[earlier, beside])?;
                apply(Op::Assign(line(step + back)), &[own, sum])
            }
            Statement::Interior { axis } => {
                let part = |from: usize| cuts(shape, axis, Cut::Range(from, shape[axis] - 2 + from, 1), 1);
                let [before, after] = [0, 2].map(|from| apply(Op::Slice(part(from)), &[other]));
                let (slope, centre) = (apply(sub, &[after?, before?])?, apply(Op::Slice(part(1)), &[own])?);
                let sum = apply(add, &[centre, slope])?;
                apply(Op::Assign(part(1)), &[own, sum])
            }
            Statement::Wall { axis, is_last, inward } => {
                let line = |depth: usize| {
                    cuts(shape, axis, Cut::At(if is_last { shape[axis] - 1 - depth } else { depth }), 0)
                };
                let value = match inward {
                    0 => apply(Op::Slice(vec![Cut::At(1); shape.len()]), &[other])?,
                    _ => apply(Op::Slice(line(inward)), &[own])?,
                };
                apply(Op::Assign(line(0)), &[own, value])
            }
            Statement::Alternate { axis, first } => {
                let lines = |first: usize| cuts(shape, axis, Cut::Range(first, shape[axis] / 2 * 2, 2), 0);
                let [same, between] = [first, 1 - first].map(|first| apply(Op::Slice(lines(first)), &[own]));
                let sum = apply(add, &[same?, between?])?;
                apply(Op::Assign(lines(first)), &[own, sum])
            }
            Statement::Nudge { axis } => {
                let start = step % (shape[axis] - 2);
                let lines = |start: usize| cuts(shape, axis, Cut::Range(start, start + 2, 1), 0);
                let moved = apply(Op::Slice(lines(start)), &[own])?;
                apply(Op::Assign(lines(start + 1)), &[own, moved])
            }
            Statement::Rejoin { axis, is_stack } => {
                let len = shape[axis];
                let parts = match is_stack {
                    true => Vec::from_iter((0..len).map(|at| Cut::At((at + 1) % len))),
                    false => {
                        vec![Cut::Range(len - 1, len, 1), Cut::Range(1, len - 1, 1), Cut::Range(0, 1, 1)]
                    }
                };
                let parts = parts.into_iter().map(|cut| apply(Op::Slice(cuts(shape, axis, cut, 0)), &[own]));
                let parts: Vec<Id> = parts.collect::<Option<_>>()?;
                let joined = apply(if is_stack { Op::Stack(axis) } else { Op::Concat(axis) }, &parts)?;
                apply(sub, &[joined, other])
            }
            Statement::Centre { axis } => {
                let both = apply(add.clone(), &[own, other])?;
                let sums = apply(Op::Reduce { kind: Reduction::Sum, axes: vec![axis], keep: true }, &[both])?;
                let sums = apply(Op::Cast(dtype), &[sums])?;
                apply(add, &[own, sums])
            }
            Statement::Log { axis, is_summed } => {
                let line = apply(Op::Slice(cuts(shape, axis, Cut::At(step % shape[axis]), 0)), &[own])?;
                if is_summed {
                    apply(
                        Op::Reduce {
                            kind: Reduction::Sum,
                            axes: (0..shape.len() - 1).collect(),
                            keep: false,
                        },
                        &[line],
                    )?;
                }
                // It is read at the end of the program.
                names.pop();
                None
            }
        }
    }
}
