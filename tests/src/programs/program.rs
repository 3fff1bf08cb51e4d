//! A program as data.

use fusor::{DType, Device, Rng, with_device};

use super::data::{self, Flavour};
use crate::oracle::{self, Arithmetic, Op, Sample, Tensor, Value, round_to};

/// Names a variable. Each is defined once.
pub type Id = usize;

/// Where an array that depends on no other comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A buffer of elements drawn with this seed.
    Data(Flavour, u64),
    /// A buffer of these elements.
    Listed(Vec<Value>),
    Full(Value),
    /// Counting from 0, then cast.
    Arange,
    /// fusor's own uniform `f32`s. They must come out as they do on the CPU with nothing fused.
    Uniform(u64),
    /// A 0-d array, passed as a plain scalar where an operation takes one.
    Scalar(Value),
}

impl Source {
    pub fn tensor(&self, dtype: DType, shape: &[usize]) -> Tensor {
        let len = shape.iter().product();
        let values = match self {
            Self::Data(flavour, seed) => {
                let mut random = fastrand::Rng::with_seed(*seed);
                (0..len).map(|_| data::draw(&mut random, dtype, *flavour)).collect()
            }
            Self::Uniform(seed) => {
                let draw = || Rng::new(*seed).uniform::<f32>(shape)?.to_vec();
                let drawn = with_device(&Device::cpu(), draw).expect("the CPU draws random numbers");
                drawn.into_iter().map(Sample::to_value).collect()
            }
            Self::Listed(values) => values.iter().cycle().take(len).copied().collect(),
            Self::Full(value) | Self::Scalar(value) => vec![*value; len],
            Self::Arange if dtype.is_float() => {
                (0..len).map(|i| Value::real(round_to(dtype, i as f64))).collect()
            }
            Self::Arange => {
                let values = (0..len as i128).map(Value::Int).collect();
                let counts = Tensor { dtype: DType::U32, shape: shape.to_vec(), values };
                return oracle::apply(&Op::Cast(dtype), &[&counts], Arithmetic::Ieee)
                    .expect("a u32 casts to anything");
            }
        };
        Tensor { dtype, shape: shape.to_vec(), values }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Make {
        id: Id,
        dtype: DType,
        shape: Vec<usize>,
        source: Source,
    },
    Apply {
        id: Id,
        op: Op,
        operands: Vec<Id>,
    },
    Eval(Id),
    Batch(Vec<Id>),
    /// Reads an array and checks it.
    Read(Id),
    Drop(Id),
}

impl Step {
    pub fn defines(&self) -> Option<Id> {
        match self {
            Self::Make { id, .. } | Self::Apply { id, .. } => Some(*id),
            _ => None,
        }
    }

    pub fn uses(&self) -> &[Id] {
        match self {
            Self::Make { .. } => &[],
            Self::Apply { operands: ids, .. } | Self::Batch(ids) => ids,
            Self::Eval(id) | Self::Read(id) | Self::Drop(id) => std::slice::from_ref(id),
        }
    }

    /// Renames what it uses.
    pub fn rename(&mut self, new_name: impl Fn(Id) -> Id) {
        match self {
            Self::Make { .. } => {}
            Self::Apply { operands: ids, .. } | Self::Batch(ids) => {
                ids.iter_mut().for_each(|id| *id = new_name(*id))
            }
            Self::Eval(id) | Self::Read(id) | Self::Drop(id) => *id = new_name(*id),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub steps: Vec<Step>,
}

impl Program {
    pub fn make(&mut self, dtype: DType, shape: &[usize], source: Source) -> Id {
        let id = self.steps.len();
        self.steps.push(Step::Make { id, dtype, shape: shape.to_vec(), source });
        id
    }

    pub fn apply(&mut self, op: Op, operands: &[Id]) -> Id {
        let id = self.steps.len();
        self.steps.push(Step::Apply { id, op, operands: operands.to_vec() });
        id
    }

    /// Evaluates these in one plan, and reads each.
    pub fn read_together(&mut self, ids: &[Id]) {
        self.steps.push(Step::Batch(ids.to_vec()));
        self.steps.extend(ids.iter().copied().map(Step::Read));
    }
}
