//! A program as a value. `(&x * 2.0).sum(..)` of 1,000 floats is this function:
//!
//! ```text
//! fn(v0: f32[1000], v1: f32[]) {
//!     v2: f32[1000] = mul(v0, v1)
//!     v3: f32[1] = sum[0](v2)
//!     v4: f32[] = reshape(v3)
//!     return v4
//! }
//! ```
//!
//! It has shapes and dtypes, but no elements: even the 2.0 is an input. So every step of a loop is the
//! same function.

use std::fmt;

use smallvec::SmallVec;

use super::{DType, Op, Reading, Shape};

/// The number of a value. A function's inputs come first, then each result of each instruction.
pub type ValueId = usize;

/// What a value is, without its elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

impl Type {
    /// The number of elements.
    #[expect(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of its elements together.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }
}

/// One line of a function. Only a task, a call or a mark may have several results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Instruction {
    pub op: Op,
    pub operands: SmallVec<[ValueId; 3]>,
    pub results: SmallVec<[Type; 1]>,
}

impl Instruction {
    /// The operands that its results start from, and can be written over.
    pub fn bases(&self) -> impl Iterator<Item = ValueId> {
        let operands = self.operands.iter().enumerate();
        operands.filter(|&(at, _)| matches!(self.op.reading(at), Reading::Base(_))).map(|(_, &base)| base)
    }
}

/// An immutable computation, from some inputs to some outputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    inputs: Vec<Type>,
    body: Vec<Instruction>,
    outputs: Vec<ValueId>,
}

impl Function {
    /// # Panics
    /// If a value is used before it is defined, or an instruction has a wrong number of results.
    pub fn new(inputs: Vec<Type>, body: Vec<Instruction>, outputs: Vec<ValueId>) -> Self {
        let mut defined = inputs.len();
        for Instruction { op, operands, results } in &body {
            assert!(operands.iter().all(|&operand| operand < defined), "{op} reads a later value");
            assert!(
                results.len() == 1
                    || (results.len() > 1 && matches!(op, Op::Task(_) | Op::Call(_) | Op::Mark(_))),
                "{op} gives {results:?}"
            );
            defined += results.len();
        }
        assert!(outputs.iter().all(|&output| output < defined), "an output is not defined");
        Self { inputs, body, outputs }
    }

    /// The types of its first values.
    pub fn inputs(&self) -> &[Type] {
        &self.inputs
    }

    /// Its instructions, each after those that it reads.
    pub fn body(&self) -> &[Instruction] {
        &self.body
    }

    /// The values that it returns.
    pub fn outputs(&self) -> &[ValueId] {
        &self.outputs
    }

    /// The type of each value in turn. A result comes with its instruction, and its position there.
    pub fn values(&self) -> impl Iterator<Item = (&Type, Option<(&Instruction, usize)>)> {
        let results =
            self.body.iter().flat_map(|line| line.results.iter().zip((0..).map(move |at| Some((line, at)))));
        self.inputs.iter().map(|input| (input, None)).chain(results)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut ids = 0..;
        let mut define = |types: &[Type]| {
            Vec::from_iter(types.iter().zip(&mut ids).map(|(ty, id)| format!("v{id}: {ty}"))).join(", ")
        };
        let name = |values: &[ValueId]| Vec::from_iter(values.iter().map(|id| format!("v{id}"))).join(", ");
        writeln!(f, "fn({}) {{", define(&self.inputs))?;
        for Instruction { op, operands, results } in &self.body {
            let inner = op.callee().map(|callee| format!(" of {}", callee.function).replace('\n', "\n    "));
            writeln!(f, "    {} = {op}({}){}", define(results), name(operands), inner.unwrap_or_default())?;
        }
        write!(f, "    return {}\n}}", name(&self.outputs))
    }
}
