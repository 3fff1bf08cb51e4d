//! Tests every engine against the others and against a naive evaluator, with guard pages round the buffers.

mod build;
mod coverage;
mod guarded;
mod naive;
mod packing;
mod random;

use fusor_core::ir::{
    Access, Binary, MathFn, Reduction, RegisterType, RowOp, RowValue, Scope, Storage, Store,
};
use fusor_core::runtime::{Launch, Prepared};

use super::{Compiler, Engine, RowTask};
use crate::{Isa, set_threads};
use guarded::GuardedBuffer;
use random::{Case, Generator, Random};

fn prepare(case: &Case, engine: Engine) -> RowTask {
    RowTask::new(&case.program, &case.geometry, &Compiler::new(Default::default()), engine, None)
}

/// The buffers after a launch, with one `u64` for each element.
fn run(case: &Case, task: &RowTask, inputs: &[Vec<u64>], at_end: bool) -> Vec<Vec<u64>> {
    let sizes = || case.program.buffers.iter().map(|buffer| buffer.storage.size());
    let guard = |(elements, size): (&Vec<u64>, usize)| {
        let bytes = elements.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size));
        GuardedBuffer::new(&bytes.collect::<Vec<_>>(), at_end)
    };
    let buffers: Vec<_> = inputs.iter().zip(sizes()).map(guard).collect();
    let scratch: Vec<_> =
        task.scratch().iter().map(|&bytes| GuardedBuffer::new(&vec![0xab; bytes], true)).collect();
    let [bound, spare] =
        [&buffers, &scratch].map(|all| all.iter().map(GuardedBuffer::binding).collect::<Vec<_>>());
    // SAFETY: each buffer has its span, and is ours alone.
    unsafe { task.launch(Launch { buffers: &bound, scratch: &spare, scalars: &case.scalars }).unwrap() };
    let element = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    buffers
        .iter()
        .zip(sizes())
        .map(|(buffer, size)| buffer.bytes().chunks(size).map(element).collect())
        .collect()
}

fn first_difference(case: &Case, left: &[Vec<u64>], right: &[Vec<u64>]) -> Option<String> {
    case.program.buffers.iter().enumerate().find_map(|(buffer, used)| {
        let is_nan = |bits: u64| match used.storage.ty() {
            RegisterType::F32 => f32::from_bits(bits as u32).is_nan(),
            ty => ty == RegisterType::F64 && f64::from_bits(bits).is_nan(),
        };
        let mut pairs = left[buffer].iter().zip(&right[buffer]).enumerate();
        let (at, (a, b)) = pairs.find(|&(_, (&a, &b))| a != b && !(is_nan(a) && is_nan(b)))?;
        Some(format!("element {at} of buffer {buffer} is {a:#x}, not {b:#x}"))
    })
}

/// `FUSOR_SEEDS=1000..9000` runs other programs than the usual ones.
fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("FUSOR_SEEDS").unwrap_or("0..400".into());
    let (start, end) = text.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn engines_and_thread_counts_agree_on_random_programs() {
    let (mut kernels, mut covered) = (0, 0);
    for seed in seeds() {
        let (case, mut random) = (Generator::generate(seed), Random(seed));
        let buffers = case.program.buffers.iter().zip(&case.geometry.spans);
        let inputs = buffers.map(|(buffer, &span)| {
            let kept = u64::MAX >> (64 - 8 * buffer.storage.size());
            (0..span).map(|_| random.value(buffer.storage.ty()) & kept).collect()
        });
        let inputs: Vec<Vec<u64>> = inputs.collect();
        let mut expected = case.exact.then(|| {
            let mut buffers = inputs.clone();
            naive::evaluate(&case, &mut buffers);
            buffers
        });
        for (number, engine) in Engine::available().enumerate() {
            set_threads(1 + number % 3).unwrap();
            let task = prepare(&case, engine);
            kernels += task.stages.len();
            covered += task.stages.iter().filter(|stage| stage.code.engine() == engine).count();
            let found = run(&case, &task, &inputs, seed % 4 != 0);
            if let Some(difference) = first_difference(&case, &found, expected.get_or_insert(found.clone())) {
                let report = task.describe().remove(0);
                let (extents, source) = (&case.geometry.extents, report.source.unwrap());
                panic!("seed {seed}, {engine}, {extents:?}, {}: {difference}\n{source}", report.name);
            }
        }
    }
    assert!(covered * 100 > kernels * 99, "only {covered} of {kernels} kernels ran on the engine asked for");
}

/// Assembling runs nothing, so any x86-64 processor can check that each instruction has an encoding.
#[test]
#[cfg(target_arch = "x86_64")]
fn random_programs_assemble_for_avx512() {
    let engine = Engine::Native(Isa::Avx512);
    let stages = seeds().flat_map(|seed| prepare(&Generator::generate(seed), engine).stages);
    let (native, interpreted): (Vec<_>, Vec<_>) = stages.partition(|stage| stage.code.engine() == engine);
    assert!(interpreted.len() * 100 <= native.len(), "{} kernels were refused", interpreted.len());
}

/// `out = exp(a - max) / sum(exp(a - max))` along the rows if `reduces`, else `exp(a)`.
fn exponentials([rows, columns]: [usize; 2], strides: [isize; 2], reduces: bool) -> Case {
    let mut generator = Generator::new(0, &[rows], &[columns], None);
    let [input, output] = [false, true]
        .map(|written| generator.buffer(Storage::Word(RegisterType::F32), written, rows * columns));
    let mut push = |op, scope| generator.push(op, RegisterType::F32, scope);
    let mut value = push(RowOp::Load { buffer: input, access: 0, index: None }, Scope::Element);
    if reduces {
        let most = push(RowOp::Reduce(Reduction::Max, value), Scope::Row);
        value = push(RowOp::Binary(Binary::Sub, value, most), Scope::Element);
    }
    value = push(RowOp::MathFn(MathFn::Exp, value), Scope::Element);
    if reduces {
        let sum = push(RowOp::Reduce(Reduction::Sum, value), Scope::Row);
        value = push(RowOp::Binary(Binary::Div, value, sum), Scope::Element);
    }
    let mut case = generator.case;
    case.program.stores.push(Store { buffer: output, access: 1, value, scope: Scope::Element });
    let access = |strides: [isize; 2]| Access { strides: strides.into_iter().collect(), ..Access::default() };
    case.geometry.accesses = vec![access(strides), access([columns as isize, 1])];
    case
}

#[test]
fn large_arrays_are_streamed_prefetched_and_kept_alike_by_every_engine() {
    const SHAPE: [usize; 2] = [2053, 4100];
    let len = SHAPE[0] * SHAPE[1];
    let value = |at: usize| (at % 1009) as f32 / 100.0;
    let inputs = [(0..len).map(|at| value(at).to_bits().into()).collect(), vec![0; len]];
    for (strides, reduces) in [([SHAPE[1], 1], true), ([1, SHAPE[0]], false)] {
        let case = exponentials(SHAPE, strides.map(|stride| stride as isize), reduces);
        let expected = run(&case, &prepare(&case, Engine::Interpreter(Isa::best())), &inputs, true);
        for row in [0, 300, SHAPE[0] - 1] {
            let exact =
                || (0..SHAPE[1]).map(|column| f64::from(value(row * strides[0] + column * strides[1])).exp());
            let sum = if reduces { exact().sum() } else { 1.0 };
            for (&bits, exact) in expected[1][row * SHAPE[1]..].iter().zip(exact()) {
                assert!((f64::from(f32::from_bits(bits as u32)) * sum / exact - 1.0).abs() < 2e-6);
            }
        }
        for engine in Engine::available().filter(|engine| matches!(engine, Engine::Native(_))) {
            let task = prepare(&case, engine);
            let source = task.describe().remove(0).source.unwrap();
            assert!(source.contains("Stream") && source.matches("Exp").count() == 1, "{source}");
            assert!(source.contains("Prefetch") || !reduces, "{source}");
            assert!(run(&case, &task, &inputs, true) == expected, "{engine}");
        }
    }
}

/// The sums of `rows` rows of `columns` values, read at these strides from a buffer of `span`.
fn sums(rows: usize, columns: usize, strides: [isize; 2], span: usize, ty: RegisterType) -> Case {
    let mut generator = Generator::new(0, &[rows], &[columns], None);
    let storage = Storage::Word(ty);
    let (input, output) = (generator.buffer(storage, false, span), generator.buffer(storage, true, rows));
    let loaded = generator.push(RowOp::Load { buffer: input, access: 0, index: None }, ty, Scope::Element);
    let value = generator.push(RowOp::Reduce(Reduction::Sum, loaded), ty, Scope::Row);
    let mut case = generator.case;
    case.program.stores.push(Store { buffer: output, access: 1, value, scope: Scope::Row });
    let access = |strides: [isize; 2]| Access { strides: strides.into_iter().collect(), ..Access::default() };
    case.geometry.accesses = vec![access(strides), access([1, 0])];
    case
}

#[test]
fn small_maps_are_shared_evenly_by_sixteen_threads() {
    // Whatever each costs, a thread gets about the same rows.
    for cheap in [true, false] {
        let mut case = exponentials([600, 600], [600, 1], false);
        if cheap {
            case.program.body.truncate(1);
            case.program.stores[0].value = RowValue(0);
        }
        let tiling = prepare(&case, Engine::available().last().unwrap()).tiling;
        let units = tiling.rows.count * tiling.groups;
        let chunks = super::walk::chunks(units, tiling.cycles, 16);
        assert!(units.is_multiple_of(16) && chunks.is_multiple_of(16), "{units} units in {chunks} chunks");
    }
}

#[test]
fn long_sums_stay_accurate_along_and_across() {
    let engine = Engine::available().last().unwrap();
    for (rows, columns) in [(1, 1 << 26), (16, 1 << 26), (4096, 1 << 14)] {
        for value in [0.1f32, 0.7, 1.0 / 3.0, 1.999_999] {
            let case = sums(rows, columns, [1, 0], rows, RegisterType::F32);
            let inputs = [vec![value.to_bits().into(); rows], vec![0; rows]];
            for &bits in &run(&case, &prepare(&case, engine), &inputs, true)[1] {
                let ratio = f64::from(f32::from_bits(bits as u32)) / (f64::from(value) * columns as f64);
                assert!((ratio - 1.0).abs() < 2e-6, "{rows} rows of {value}: {ratio}");
            }
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn counts_past_32_bits() {
    let columns = (1 << 32) + 5;
    let case = sums(1, columns, [0, 0], 1, RegisterType::U64);
    let task = prepare(&case, Engine::available().last().unwrap());
    assert_eq!(run(&case, &task, &[vec![3], vec![0]], true)[1], [3 * columns as u64]);
}
