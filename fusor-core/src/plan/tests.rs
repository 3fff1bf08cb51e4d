//! What the planner makes of small functions. No device is opened.

use super::*;
use crate::DType::{self, F32, U32};
use crate::Error;
use crate::ir::{
    Binary, EdgeRule, FactorJob, Instruction, MapOp, MathFn, Op, Reduction, Shape, TaskOp, Type, ViewMap,
    broadcast,
};

const SIDE: usize = 256;
const SQUARE: &[usize] = &[SIDE, SIDE];
const BYTES: usize = 4 * SIDE * SIDE;

fn ty(dtype: DType, shape: &[usize]) -> Type {
    Type { dtype, shape: shape.into() }
}

/// A function in the making. Its `f32` inputs start row-major, held, and in buffers of their own.
struct Sketch {
    types: Vec<Type>,
    body: Vec<Instruction>,
    request: Request,
}

impl Sketch {
    fn new<const N: usize>(shapes: [&[usize]; N]) -> (Self, [ValueId; N]) {
        let source = |(slot, shape)| InputSource::Buffer { slot, layout: Layout::contiguous(shape) };
        let request = Request {
            purpose: Purpose::Read,
            inputs: shapes.into_iter().enumerate().map(source).collect(),
            buffers: vec![InputBuffer::default(); N],
            holds: vec![Hold { is_held: true, was_computed: false }; N],
            drifts: Vec::new(),
            times: Vec::new(),
            room: 1 << 30,
        };
        let sketch = Self { types: shapes.map(|shape| ty(F32, shape)).into(), body: Vec::new(), request };
        (sketch, std::array::from_fn(|input| input))
    }

    /// The user has let go of this input.
    fn abandon(&mut self, input: ValueId) {
        self.request.holds[input].is_held = false;
        self.request.buffers[input] =
            InputBuffer { freed_bytes: self.types[input].bytes(), may_overwrite: true, is_huge: false };
    }

    fn lay_out(&mut self, input: ValueId, offset: usize, strides: &[isize]) {
        self.request.inputs[input] =
            InputSource::Buffer { slot: input, layout: Layout { offset, strides: strides.into() } };
    }

    /// Adds an instruction, and gives its first result.
    fn push(&mut self, op: Op, operands: &[ValueId], results: &[Type]) -> ValueId {
        self.body.push(Instruction { op, operands: operands.into(), results: results.into() });
        self.types.extend_from_slice(results);
        self.request.holds.resize(self.types.len(), Hold::default());
        self.types.len() - results.len()
    }

    fn like(&mut self, op: Op, operands: &[ValueId], like: ValueId) -> ValueId {
        self.push(op, operands, &[self.types[like].clone()])
    }

    fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> ValueId {
        let shape = broadcast(&self.types[a].shape, &self.types[b].shape).unwrap();
        self.push(Op::Map(MapOp::Binary(op)), &[a, b], &[ty(F32, &shape)])
    }

    fn exp(&mut self, x: ValueId) -> ValueId {
        self.like(Op::Map(MapOp::MathFn(MathFn::Exp)), &[x], x)
    }

    fn reduce(&mut self, op: Reduction, x: ValueId, axis: usize) -> ValueId {
        let mut shape = self.types[x].shape.clone();
        shape[axis] = 1;
        self.push(Op::Reduce { op, axes: 1 << axis }, &[x], &[ty(F32, &shape)])
    }

    fn roll(&mut self, x: ValueId, start: isize) -> ValueId {
        self.like(Op::Shifted { axis: 0, rule: EdgeRule::Wrap, start }, &[x], x)
    }

    fn matmul(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.like(Op::Task(TaskOp::Matmul), &[a, b], a)
    }

    fn sort(&mut self, x: ValueId) -> ValueId {
        self.like(Op::Task(TaskOp::Sort { positions: false }), &[x], x)
    }

    fn softmax(&mut self, x: ValueId) -> ValueId {
        let greatest = self.reduce(Reduction::Max, x, 1);
        let shifted = self.binary(Binary::Sub, x, greatest);
        let exponentials = self.exp(shifted);
        let total = self.reduce(Reduction::Sum, exponentials, 1);
        self.binary(Binary::Div, exponentials, total)
    }

    fn function(&self, outputs: &[ValueId]) -> Function {
        Function::new(self.types[..self.request.inputs.len()].to_vec(), self.body.clone(), outputs.to_vec())
    }

    fn plan_for(&mut self, outputs: &[ValueId], target: Target) -> Result<Plan> {
        outputs.iter().for_each(|&output| self.request.holds[output].is_held = true);
        plan(&self.function(outputs), &self.request, &target)
    }

    fn plan(&mut self, outputs: &[ValueId]) -> Plan {
        self.plan_for(outputs, Target::webgpu()).unwrap()
    }
}

impl Plan {
    fn tasks(&self) -> Vec<&Task> {
        self.steps.iter().flat_map(|step| &step.actions).map(|action| &action.work).collect()
    }

    fn stored(&self) -> Vec<ValueId> {
        self.steps.iter().flat_map(|step| &step.commits).map(|&(value, _)| value).collect()
    }

    fn origins(&self) -> Vec<Origin> {
        self.steps.iter().flat_map(|step| &step.outputs).map(|output| output.origin).collect()
    }

    fn copies(&self) -> usize {
        self.steps.iter().flat_map(|step| &step.actions).map(|action| action.copies.len()).sum()
    }

    /// Its kernels, what it stores in order, and its peak bytes.
    fn summary(&self) -> (usize, Vec<ValueId>, usize) {
        (self.tasks().len(), self.stored(), self.peak_bytes)
    }
}

#[test]
fn softmax_is_one_step_that_stores_only_its_result() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let y = sketch.softmax(x);
    let plan = sketch.plan(&[y]);
    assert_eq!((plan.steps.len(), plan.summary()), (1, (1, vec![y], BYTES)));
}

#[test]
fn the_target_says_which_rows_are_too_long_for_one_kernel() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let y = sketch.softmax(x);
    let plan = sketch
        .plan_for(&[y], Target { short_row: SIDE - 1, long_row: SIDE - 1, ..Target::webgpu() })
        .unwrap();
    // The maxima and the sums are stored, but the exponentials are computed twice.
    assert_eq!((plan.tasks().len(), plan.peak_bytes), (3, BYTES + 2 * 4 * SIDE));
}

#[test]
fn outputs_of_one_shape_share_a_kernel() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let outputs = [Reduction::Min, Reduction::Max].map(|op| sketch.reduce(op, x, 1));
    assert_eq!(sketch.plan(&outputs).summary(), (1, outputs.to_vec(), 2 * 4 * SIDE));
}

#[test]
fn a_stencil_stores_what_it_reads_at_five_places_but_not_at_two() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let source = sketch.exp(x);
    let [a, b, c, d] = [-2, -1, 1, 2].map(|start| sketch.roll(source, start));
    let two = sketch.binary(Binary::Add, a, b);
    let five = [c, d, source].into_iter().fold(two, |sum, next| sketch.binary(Binary::Add, sum, next));
    assert_eq!(sketch.plan(&[five]).summary(), (2, vec![source, five], 2 * BYTES));

    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let source = sketch.exp(x);
    let [above, below] = [-1, 1].map(|start| sketch.roll(source, start));
    let two = sketch.binary(Binary::Add, above, below);
    assert_eq!(sketch.plan(&[two]).summary(), (1, vec![two], BYTES));
}

#[test]
fn all_pairs_are_never_stored_even_if_held() {
    let (mut sketch, [column, row]) = Sketch::new([&[4096, 1], &[1, 4096]]);
    let differences = sketch.binary(Binary::Sub, column, row);
    sketch.request.holds[differences] = Hold { is_held: true, was_computed: true };
    let farthest = sketch.reduce(Reduction::Max, differences, 1);
    assert_eq!(sketch.plan(&[farthest]).summary(), (1, vec![farthest], 4 * 4096));
}

#[test]
fn a_held_value_is_stored_the_second_time_it_is_computed() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let held = sketch.exp(x);
    let sums = sketch.reduce(Reduction::Sum, held, 1);
    sketch.request.holds[held].is_held = true;
    let first = sketch.plan(&[sums]);
    assert_eq!((first.stored(), first.unstored), (vec![sums], vec![held]));
    sketch.request.holds[held].was_computed = true;
    assert_eq!(sketch.plan(&[sums]).summary(), (1, vec![held, sums], BYTES + 4 * SIDE));
}

#[test]
fn a_map_writes_over_an_abandoned_input_but_a_roll_does_not() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let y = sketch.exp(x);
    assert_eq!(sketch.plan(&[y]).origins(), [Origin::Fresh]);
    sketch.abandon(x);
    let plan = sketch.plan(&[y]);
    assert_eq!((plan.origins(), plan.peak_bytes), (vec![Origin::Reused(0)], 0));

    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    sketch.abandon(x);
    let y = sketch.roll(x, 1);
    assert_eq!(sketch.plan(&[y]).origins(), [Origin::Fresh]);
}

#[test]
fn a_chain_of_products_holds_two_at_a_time() {
    let (mut sketch, [x, weights]) = Sketch::new([SQUARE, SQUARE]);
    let y = (0..10).fold(x, |y, _| {
        let product = sketch.matmul(y, weights);
        sketch.exp(product)
    });
    let plan = sketch.plan(&[y]);
    assert_eq!((plan.tasks().len(), plan.peak_bytes), (20, 2 * BYTES));
}

#[test]
fn writing_a_row_copies_only_an_array_that_is_still_held() {
    let (mut sketch, [table, row]) = Sketch::new([SQUARE, &[SIDE]]);
    let region = Layout { offset: SIDE, ..Layout::contiguous(&[SIDE]) };
    let written = sketch.like(Op::Assemble(vec![region]), &[row, table], table);
    let plan = sketch.plan(&[written]);
    assert_eq!((plan.origins(), plan.copies(), plan.peak_bytes), (vec![Origin::Fresh], 1, BYTES));
    sketch.abandon(table);
    let plan = sketch.plan(&[written]);
    assert_eq!((plan.origins(), plan.peak_bytes), (vec![Origin::Reused(0)], 0));
}

#[test]
fn an_input_is_copied_only_if_its_layout_does_not_suit_the_task() {
    let side = SIDE as isize;
    // The kernels that a sort and a product then take.
    let layouts = [
        ((0, [side, 1]), [1, 1]),
        ((64, [side, 1]), [1, 1]),
        ((1, [side, 1]), [2, 1]),
        ((0, [1, side]), [2, 1]),
        ((SIDE - 1, [side, -1]), [2, 2]),
    ];
    for ((offset, strides), expected) in layouts {
        let kernels = [Sketch::sort, |sketch: &mut Sketch, x| sketch.matmul(x, x)].map(|task| {
            let (mut sketch, [x]) = Sketch::new([SQUARE]);
            sketch.lay_out(x, offset, &strides);
            let y = task(&mut sketch, x);
            let plan = sketch.plan(&[y]);
            assert_eq!(plan.stored(), [y]);
            plan.tasks().len()
        });
        assert_eq!(kernels, expected, "from {offset} by {strides:?}");
    }
}

#[test]
fn the_copy_of_an_abandoned_input_takes_its_place() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    sketch.lay_out(x, 0, &[1, SIDE as isize]);
    sketch.abandon(x);
    let y = sketch.sort(x);
    assert_eq!(sketch.plan(&[y]).summary(), (2, vec![x, y], BYTES));
}

#[test]
fn a_stored_reshape_shares_its_operands_buffer() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let sorted = sketch.sort(x);
    let flat = sketch.push(Op::Reshape, &[sorted], &[ty(F32, &[SIDE * SIDE])]);
    sketch.request.holds[sorted].is_held = true;
    assert_eq!(sketch.plan(&[flat]).summary(), (1, vec![sorted, flat], BYTES));
}

#[test]
fn a_kernel_keeps_within_the_targets_buffers() {
    let (mut sketch, inputs) = Sketch::new([SQUARE; 20]);
    let sum = inputs.into_iter().reduce(|sum, next| sketch.binary(Binary::Add, sum, next)).unwrap();
    for (max_buffers, kernels) in [(64, 1), (7, 4), (5, 7)] {
        let plan = sketch.plan_for(&[sum], Target { max_buffers, ..Target::webgpu() }).unwrap();
        let actions = Vec::from_iter(plan.steps.iter().flat_map(|step| &step.actions));
        assert!(actions.iter().all(|action| action.buffers.len() <= max_buffers));
        assert_eq!((actions.len(), plan.peak_bytes), (kernels, BYTES));
    }
}

#[test]
fn a_value_past_the_targets_largest_buffer_may_pass_through_but_not_be_stored() {
    let (mut sketch, [column, row]) = Sketch::new([&[1 << 16, 1], &[1, 1 << 16]]);
    let pairs = sketch.binary(Binary::Mul, column, row);
    let sums = sketch.reduce(Reduction::Sum, pairs, 1);
    assert_eq!(sketch.plan(&[sums]).peak_bytes, 4 << 16);
    assert!(matches!(sketch.plan_for(&[pairs], Target::webgpu()), Err(Error::TooLarge { .. })));
}

/// `lu` of a matrix, and the product of its factors.
fn factors_multiplied() -> (Sketch, ValueId) {
    let (mut sketch, [a, sides, tolerance]) = Sketch::new([&[4, 4], &[4, 0], &[]]);
    sketch.types[tolerance].dtype = DType::F64;
    (sketch.request.inputs[sides], sketch.request.inputs[tolerance]) =
        (InputSource::Splat(0), InputSource::Splat(4));
    let results = FactorJob::Lu.results(F32, &[], [4, 4, 0]);
    let order = sketch.push(Op::Task(TaskOp::Factor(FactorJob::Lu, "lu")), &[a, sides, tolerance], &results);
    let product = sketch.matmul(order + 1, order + 2);
    (sketch, product)
}

#[test]
fn one_task_stores_all_its_results_before_any_is_read() {
    let (mut sketch, product) = factors_multiplied();
    sketch.request.holds[3].is_held = true;
    let plan = sketch.plan(&[product]);
    assert!(matches!(plan.tasks()[..], [Task::Factor(_), Task::Matmul(_)]));
    assert_eq!(plan.stored(), [3, 4, 5, product]);
    assert_eq!((&sketch.types[3], plan.peak_bytes), (&ty(U32, &[4]), 16 + 3 * 64));
}

#[test]
fn a_function_prints_a_line_for_each_instruction() {
    let (mut sketch, product) = factors_multiplied();
    let mut flip = ViewMap::permuting([1, 0].into_iter());
    (flip.starts, flip.terms[0].step) = (Shape::from_slice(&[0, 3]), -1);
    let turned = sketch.like(Op::View(Box::new(flip)), &[product], product);
    let rolled = sketch.roll(turned, -1);
    let sums = sketch.reduce(Reduction::Sum, rolled, 1);
    let expected = "\
fn(v0: f32[4, 4], v1: f32[4, 0], v2: f64[]) {
    v3: u32[4], v4: f32[4, 4], v5: f32[4, 4] = lu(v0, v1, v2)
    v6: f32[4, 4] = matmul(v4, v5)
    v7: f32[4, 4] = view[i1, 3 - i0](v6)
    v8: f32[4, 4] = wrap[axis 0 from -1](v7)
    v9: f32[4, 1] = sum[1](v8)
    return v3, v9
}";
    assert_eq!(sketch.function(&[3, sums]).to_string(), expected);
}

#[test]
#[should_panic = "reads a later value"]
fn a_function_cannot_read_a_value_before_it_is_defined() {
    let (mut sketch, [x]) = Sketch::new([SQUARE]);
    let y = sketch.like(Op::Reshape, &[x + 1], x);
    sketch.function(&[y]);
}
