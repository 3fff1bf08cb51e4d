//! Builds a program from a seed. Operations are proposed blindly, and kept if the oracle takes them.

use std::collections::BTreeMap;

use fastrand::Rng;
use fusor::DType;

use super::data::{self, Flavour};
use super::program::{Id, Program, Source, Step};
use crate::oracle::{self, Arithmetic, Binary, Op, Tensor, Value};

/// On each side of the widths of vectors, subgroups, workgroups and blocks.
const LONG_EXTENTS: &[usize] = &[
    8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 128, 129, 255, 256, 257, 1000, 1024, 1025, 2048, 4099,
    20_000, 70_001,
];

/// The elements of `shape` with its empty axes left out, as a later operation may do.
pub fn bulk(shape: &[usize]) -> usize {
    shape.iter().map(|&extent| extent.max(1)).product()
}

pub struct Generator {
    pub random: Rng,
    /// The few types that this program keeps to, so that operands find partners.
    pub palette: Vec<DType>,
    pub supported: Vec<DType>,
    arithmetic: Arithmetic,
    /// The most elements in a new input; results may have some times more.
    budget: usize,
    program: Program,
    /// The variables that have not been dropped.
    live: BTreeMap<Id, Tensor>,
}

pub fn generate(seed: u64, supported: &[DType], arithmetic: Arithmetic) -> Program {
    let mut random = Rng::with_seed(seed);
    let budget = match random.u8(..200) {
        0 => 150_000,
        1..8 => 10_000,
        8..60 => 1_200,
        60..130 => 150,
        _ => 30,
    };
    let mut palette = vec![if random.u8(..3) == 0 { DType::I32 } else { DType::F32 }];
    palette.extend((0..random.usize(..3)).map(|_| supported[random.usize(..supported.len())]));
    let supported = supported.to_vec();
    let mut generator = Generator {
        random,
        palette,
        supported,
        arithmetic,
        budget,
        program: Program::default(),
        live: BTreeMap::new(),
    };
    generator.fill();
    generator.program
}

impl Generator {
    fn fill(&mut self) {
        let dtype = *self.palette.last().expect("it has a first type");
        let shape = self.shape();
        self.input(dtype, &shape);
        if self.one_in(8) {
            self.stepping();
        }
        let most = if self.budget > 1_200 { 8 } else { self.pick(&[4, 10, 10, 30]) };
        for _ in 0..self.random.usize(2..=most) {
            if self.budget <= 150 && self.one_in(150) {
                self.long_loop();
            }
            self.grow();
            self.disturb();
        }
        // Whatever is still held must be intact, whichever is read first.
        let newest = self.recent();
        self.drop_some(newest);
        let mut held: Vec<_> = self.live.keys().copied().collect();
        self.random.shuffle(&mut held);
        match self.random.u8(..3) {
            0 => self.program.steps.push(Step::Batch(held.clone())),
            1 => self.program.steps.push(Step::Read(newest)),
            _ => {}
        }
        self.program.steps.extend(held.into_iter().map(Step::Read));
    }

    fn drop_some(&mut self, spared: Id) {
        let tenths = self.pick(&[0, 5, 8, 10]);
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            if id != spared && self.random.u8(..10) < tenths {
                self.drop(id);
            }
        }
    }

    /// Adds some operation.
    fn grow(&mut self) {
        for _ in 0..30 {
            let (steps, a) = (self.program.steps.len(), self.operand());
            if self.propose(a).is_some() {
                return;
            }
            self.program.steps.truncate(steps);
            self.live.split_off(&steps);
        }
    }

    /// Perhaps evaluates, reads or drops something.
    fn disturb(&mut self) {
        let id = self.operand();
        let step = match self.random.u8(..32) {
            0 => Step::Eval(id),
            1 => Step::Read(id),
            2 => Step::Batch(vec![id, self.operand(), self.operand()]),
            3..10 if id != self.recent() => return self.drop(id),
            10 => return self.drop_some(self.recent()),
            _ => return,
        };
        self.program.steps.push(step);
    }

    /// Repeats a random body on a variable, often enough for the graph to flush itself.
    fn long_loop(&mut self) {
        let (start, first) = (self.program.steps.len(), self.recent());
        (0..self.random.usize(..4)).for_each(|_| self.grow());
        let (dtype, shape) = self.signature(first);
        let fits = |tensor: &Tensor| {
            tensor.dtype == dtype && oracle::broadcast(&tensor.shape, &shape) == Some(shape.clone())
        };
        let update = self.live.iter().rfind(|(_, tensor)| fits(tensor)).map_or(first, |(id, _)| *id);
        let op = if dtype == DType::Bool { Binary::Xor } else { self.pick(&[Binary::Add, Binary::Sub]) };
        let Some(last) = self.apply(Op::Binary(op), &[first, update]) else { return };
        let body = self.program.steps[start..].to_vec();
        if body.iter().any(|step| matches!(step, Step::Apply { op, .. } if op.hangs_on_elements())) {
            return;
        }
        let mut variable = last;
        for _ in 0..self.random.usize(50..1200) / body.len() {
            let (begin, mut names) = (self.program.steps.len(), BTreeMap::from([(first, variable)]));
            for mut step in body.iter().cloned() {
                step.rename(|id| names.get(&id).copied().unwrap_or(id));
                match step {
                    Step::Make { id, dtype, source: Source::Scalar(_), .. } => {
                        names.insert(id, self.scalar(dtype))
                    }
                    Step::Apply { id, op, operands } => {
                        let tensor = self.result(&op, &operands).expect("the types and shapes repeat");
                        names.insert(id, self.define(op, &operands, tensor))
                    }
                    _ => None,
                };
            }
            let spent: Vec<_> = [variable].into_iter().chain(begin..names[&last]).collect();
            spent.into_iter().for_each(|id| self.drop(id));
            variable = names[&last];
        }
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.random.u32(..n) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn recent(&self) -> Id {
        *self.live.last_key_value().expect("the newest variable is never dropped").0
    }

    /// A live variable, most often the newest, so that graphs grow deep.
    fn operand(&mut self) -> Id {
        let back = if self.random.bool() { 0 } else { self.random.usize(..self.live.len()) };
        *self.live.keys().nth_back(back).expect("it is within the count")
    }

    /// A live variable that suits, if there is one.
    pub fn find(&mut self, suits: impl Fn(&Tensor) -> bool) -> Option<Id> {
        let found: Vec<_> = self.live.iter().filter(|(_, tensor)| suits(tensor)).map(|(id, _)| *id).collect();
        self.random.choice(found)
    }

    pub fn signature(&self, id: Id) -> (DType, Vec<usize>) {
        (self.live[&id].dtype, self.live[&id].shape.clone())
    }

    /// The length of a new axis beside `others` elements.
    pub fn extent(&mut self, others: usize) -> usize {
        let room = self.budget / others.max(1);
        let fitting = LONG_EXTENTS.partition_point(|&extent| extent <= room);
        match self.random.u8(..60) {
            0 => 0,
            1..6 => 1,
            6..20 if fitting > 0 => LONG_EXTENTS[fitting - 1],
            20..40 if fitting > 0 => self.pick(&LONG_EXTENTS[..fitting]),
            _ => self.random.usize(2..=room.clamp(2, 7)),
        }
    }

    pub fn shape(&mut self) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5]) {
            shape.push(self.extent(bulk(&shape)));
        }
        self.random.shuffle(&mut shape);
        shape
    }

    fn flavour(&mut self) -> Flavour {
        use Flavour::*;
        self.pick(&[Whole, Whole, Positive, Positive, Signed, Signed, Signed, Wild])
    }

    pub fn make(&mut self, dtype: DType, shape: &[usize], source: Source) -> Id {
        let tensor = source.tensor(dtype, shape);
        let id = self.program.make(dtype, shape, source);
        self.live.insert(id, tensor);
        id
    }

    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> Id {
        let flavour = self.flavour();
        let source = match self.random.u8(..16) {
            0 => Source::Full(data::draw(&mut self.random, dtype, flavour)),
            1 if bulk(shape) <= self.room() => Source::Arange,
            2 if dtype == DType::F32 => Source::Uniform(self.random.u64(..1000)),
            _ => Source::Data(flavour, self.random.u64(..1000)),
        };
        self.make(dtype, shape, source)
    }

    pub fn scalar(&mut self, dtype: DType) -> Id {
        let flavour = self.flavour();
        let value = data::draw(&mut self.random, dtype, flavour);
        self.make(dtype, &[], Source::Scalar(value))
    }

    /// Adds the operation, unless it is ill-formed, too large, or leaves little to check.
    pub fn apply(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        let tensor = self.result(&op, operands)?;
        let (len, unknown) =
            (tensor.values.len(), tensor.values.iter().filter(|&&x| x == Value::Any).count());
        let is_affordable = bulk(&tensor.shape) <= self.room() && tensor.rank() <= 6;
        (is_affordable && 2 * unknown <= len).then(|| self.define(op, operands, tensor))
    }

    /// The most elements in a result.
    pub fn room(&self) -> usize {
        (8 * self.budget).min(200_000)
    }

    fn result(&self, op: &Op, operands: &[Id]) -> Option<Tensor> {
        let operands: Vec<_> = operands.iter().map(|id| &self.live[id]).collect();
        oracle::apply(op, &operands, self.arithmetic)
    }

    fn define(&mut self, op: Op, operands: &[Id], tensor: Tensor) -> Id {
        let id = self.program.apply(op, operands);
        self.live.insert(id, tensor);
        id
    }

    pub fn eval(&mut self, id: Id) {
        self.program.steps.push(Step::Eval(id));
    }

    pub fn drop(&mut self, id: Id) {
        self.live.remove(&id);
        self.program.steps.push(Step::Drop(id));
    }
}
