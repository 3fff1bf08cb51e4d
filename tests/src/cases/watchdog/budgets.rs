//! No submission keeps a slow GPU busy until the system resets it.

use fusor_core::ir::{
    Cumulative, Fft, FftKind, Matmul, Matrices, Reduction, RegisterType, ScatterAdd, Sort, Task,
};
use fusor_core::runtime::{Binding, Launch};

use super::recorder::{Command, Recorder, stored, task_of, with_planner};
use crate::prelude::*;

type A = Array<f32>;

const SPEED: &str = "FUSOR_GPU_GFLOPS";
/// The slow GPU's operations and bytes a second.
const FLOPS: f64 = 100e9;
const BYTES: f64 = 10e9;
/// The seconds that a submission may take at those peak rates. The system allows about 2.
const LONGEST: f64 = 0.3;

fn product(dtype: DType, batch: &[usize], [m, n, k]: [usize; 3]) -> Matmul {
    let side = |rows: usize, columns: usize| Matrices {
        offset: 0,
        batch_strides: (1..=batch.len())
            .map(|next| batch[next..].iter().product::<usize>() * rows * columns)
            .collect(),
        row_stride: columns,
        column_stride: 1,
    };
    Matmul { dtype, batch: batch.into(), m, n, k, left: side(m, k), right: side(k, n) }
}

/// The workgroups that each submission has of the dispatches that are `counted`. Ranges must follow one another.
fn workgroups(submissions: &[Vec<Command>], counted: &[bool]) -> Outcome<Vec<usize>> {
    let (mut counts, mut next, mut started) = (vec![0; submissions.len()], 0, 0);
    for (count, commands) in counts.iter_mut().zip(submissions) {
        for command in commands {
            let &Command::Launch { first, groups } = command else {
                return fail(format_args!("{command:?}"));
            };
            ensure!(groups > 0 && (first == 0 || first == next), "{command:?} comes where {next} is due");
            (started, next) = (started + usize::from(first == 0), first + groups);
            *count += if counted[started - 1] { groups } else { 0 };
        }
    }
    Ok(counts)
}

/// Three passes along rows whose every element takes 32 exponentials of `f64`.
fn costly_rows(points: &A, centres: &A) -> Result<Array<f64>> {
    let scores = (points.cast::<f64>()? * centres.cast::<f64>()?).exp().sum(2)?;
    let lowered = &scores - scores.max(Keep(1))? - scores.argmin(Keep(1))?.cast::<f64>()?;
    Ok(&lowered / lowered.sum(Keep(1))?)
}

pub fn costly_rows_go_pass_by_pass(cx: &Context) -> Outcome {
    if cx.device().is_cpu() {
        return skip("for GPUs");
    }
    cx.require_real_driver()?;
    cx.require(DType::F64)?;
    let (mut rng, shape) = (Rng::new(3), [3, 1 << 15]);
    let [points, centres] = with_device(&Device::cpu(), || {
        [[3, 1, 32], [1, shape[1], 32]].map(|shape| rng.uniform::<f32>(shape))
    });
    let (points, centres) = (points?, centres?);
    let found = costly_rows(&points.to_device(&cx.device())?, &centres.to_device(&cx.device())?)?;
    let plan = found.explain();
    ensure!(!plan.contains("step 2") && plan.matches("kernel: reduce in parts").count() == 3, "{plan}");
    check_close(&found, &shape, &costly_rows(&points, &centres)?.to_vec()?, 1e-10)
}

/// Jobs of each kind, with the least seconds that they take on the slow GPU.
fn long_jobs() -> Outcome<Vec<(Task, f64)>> {
    const N: usize = 300_000;
    const LEN: usize = 1 << 30;
    let (column, row, long) = (stored(&[N, 1])?, stored(&[N])?, stored(&[1 << 20])?);
    let gaps = || (&column - &row).abs();
    let pairs = 3.0 * N as f64 * N as f64 / FLOPS;
    let few = || stored(&[3, 1, 1]).map(|few| (few * gaps()).exp());
    let softly = |d: A| (&d - d.max(Keep(-1))?).exp().sum(-1);
    let grid = stored(&[512, 1, 1 << 15])? * stored(&[1 << 15, 512])?.t();
    let mut jobs = vec![
        (task_of(gaps().max(1))?, pairs),
        (task_of(gaps().sum(0))?, pairs),
        (task_of(gaps().argmin(1))?, pairs),
        (task_of(gaps().sum(..))?, pairs),
        (task_of(few()?.sum([1, 2]))?, 10.0 * pairs),
        (task_of(softly(&column - &long))?, 20.0 * (N << 20) as f64 / FLOPS),
        (
            task_of(costly_rows(&stored(&[64, 1, 32])?, &stored(&[1 << 20, 32])?))?,
            3e3 * (64u64 << 25) as f64 / FLOPS,
        ),
        (task_of(softly(grid))?, 20.0 * (1u64 << 33) as f64 / FLOPS),
        (
            task_of(Ok((stored(&[1 << 15, 1])? * stored(&[1 << 15])?).sin().exp().tanh()))?,
            60.0 * LEN as f64 / FLOPS,
        ),
    ];
    let shapes: [(&[usize], _); 5] = [
        (&[], [16_384; 3]),
        (&[], [2048, 2048, 500_000]),
        (&[], [64, 64, 30_000_000]),
        (&[4000], [256; 3]),
        (&[], [20_000, 20_000, 700]),
    ];
    for (batch, [m, n, k]) in shapes {
        let seconds = (2 * batch.iter().product::<usize>() * m * n * k) as f64 / FLOPS;
        jobs.push((Task::Matmul(product(DType::F32, batch, [m, n, k])), seconds));
    }
    let (ty, passes) = (RegisterType::F32, |count: usize| (count * 4 * LEN) as f64 / BYTES);
    jobs.extend([
        (Task::Matmul(product(DType::F64, &[], [4096; 3])), 16.0 * 2.0 * 4096f64.powi(3) / FLOPS),
        (Task::Matmul(product(DType::F32, &[], [2, 1 << 15, 1 << 15])), passes(1)),
        (Task::Matmul(product(DType::F32, &[], [LEN / 4, 4, 4])), passes(2)),
        (Task::Cumulative(Cumulative { op: Reduction::Sum, ty, outer: 1, len: LEN, inner: 1 }), passes(2)),
        (
            Task::Cumulative(Cumulative { op: Reduction::Max, ty, outer: 1, len: LEN / 1024, inner: 1024 }),
            passes(2),
        ),
        (Task::Sort(Sort { ty, rows: 1, len: LEN, positions: false }), passes(8)),
        (Task::Sort(Sort { ty, rows: LEN / 64, len: 64, positions: true }), passes(2)),
        (Task::Fft(Fft { kind: FftKind::Forward, ty, rows: LEN / 2048, len: 1024 }), passes(2)),
        (Task::Fft(Fft { kind: FftKind::Forward, ty, rows: 1, len: 100_000_007 }), passes(4)),
        (
            Task::ScatterAdd(ScatterAdd {
                ty: RegisterType::U32,
                outer: 1,
                len: LEN,
                count: LEN,
                inner: 1,
                has_one_value: false,
            }),
            passes(4),
        ),
        (
            Task::ScatterAdd(ScatterAdd {
                ty,
                outer: 1,
                len: LEN,
                count: LEN,
                inner: 1,
                has_one_value: false,
            }),
            passes(12),
        ),
    ]);
    Ok(jobs)
}

pub fn a_slow_gpu_gets_short_submissions(cx: &Context) -> Outcome {
    with_planner(cx, || {
        for (task, seconds) in long_jobs()? {
            ensure!(seconds > LONGEST, "{task} is too short to tell");
            for gpu in [Recorder::integrated(), Recorder::nvidia().slowed()] {
                // A second stage has little to do in each workgroup.
                let dispatches = fusor_gpu::generate(&task, &gpu.capabilities)?.dispatches;
                let leaves_parts =
                    |name: &str| name.starts_with("reduce in parts,") || name.starts_with("matmul by");
                let is_first_stage = |i: usize| i == 0 || !leaves_parts(&dispatches[i - 1].name);
                let counted: Vec<bool> = (0..dispatches.len()).map(is_first_stage).collect();
                let counts = workgroups(&gpu.run(&task, 1)?, &counted)?;
                let each = seconds / counts.iter().sum::<usize>() as f64;
                let longest = each * counts.iter().copied().max().unwrap_or(0) as f64;
                ensure!(longest <= LONGEST, "{task}: a submission takes {longest} s");
                // A workgroup has only one of the compute units.
                ensure!(8.0 * each <= LONGEST, "{task}: a workgroup takes {each} s of the whole GPU");
            }
        }
        Ok(())
    })
}

pub fn many_short_launches_are_not_one_submission(cx: &Context) -> Outcome {
    with_planner(cx, || {
        let task = Task::Matmul(product(DType::F32, &[], [1024; 3]));
        let submissions = Recorder::integrated().run(&task, 300)?;
        let longest = submissions.iter().map(Vec::len).max().unwrap_or(0);
        ensure!(
            longest > 1 && longest as f64 * 2.0 * 1024f64.powi(3) / FLOPS <= LONGEST,
            "{longest} at once"
        );
        let tiny = Recorder::integrated().run(&task_of(Ok(stored(&[1024])? + 1.0))?, 1024)?;
        assert_eq!(tiny.iter().map(Vec::len).collect::<Vec<_>>(), [256; 4]);
        Ok(())
    })
}

pub fn threads_keep_long_launches_apart(cx: &Context) -> Outcome {
    with_planner(cx, || {
        let gpu = Recorder::integrated();
        let executor = gpu.open()?;
        let prepared = executor.prepare(&Task::Matmul(product(DType::F32, &[], [1900; 3])))?;
        let memory = executor.allocate(256, Placement::Device)?;
        let launch =
            Launch { buffers: &[Binding { memory: &memory, offset: 0 }; 3], scratch: &[], scalars: &[] };
        // SAFETY: this driver touches no memory.
        let work = || (0..2000).for_each(|_| unsafe { prepared.launch(launch) }.expect("it is only noted"));
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(gpu.submissions().iter().map(Vec::len).collect::<Vec<_>>(), [1; 16_000]);
        Ok(())
    })
}

pub fn a_long_copy_is_cut(cx: &Context) -> Outcome {
    with_planner(cx, || {
        let (gpu, total) = (Recorder::integrated(), (8 << 30) + 4);
        let executor = gpu.open()?;
        let memory = executor.allocate(256, Placement::Device)?;
        executor.copy(
            Binding { memory: &memory, offset: 512 },
            Binding { memory: &memory, offset: 0 },
            total,
        )?;
        let mut next = 0;
        for commands in gpu.submissions() {
            let start = next;
            for command in commands {
                let Command::Copy { from, to, bytes } = command else { return fail("no copy") };
                assert_eq!((from, to), (next + 512, next));
                next += bytes;
            }
            ensure!(2.0 * (next - start) as f64 / BYTES <= LONGEST);
        }
        assert_eq!(next, total);
        Ok(())
    })
}

pub fn workgroups_that_meet_share_a_launch(cx: &Context) -> Outcome {
    const ROWS: usize = 10_007;
    with_planner(cx, || {
        let (gpu, a) = (Recorder::nvidia().slowed(), stored(&[ROWS, 100_000])?);
        let task = task_of(Ok(&a - a.max(Keep(1))?))?;
        let meeting = fusor_gpu::generate(&task, &gpu.capabilities)?.dispatches.remove(1);
        ensure!(meeting.name.contains("meet"), "{}", meeting.name);
        let (parts, launches) = (meeting.group_count() / ROWS, gpu.run(&task, 1)?.concat());
        ensure!(parts > 1 && launches.len() > 3, "{launches:?}");
        for launch in &launches[1..] {
            ensure!(matches!(launch, Command::Launch { groups, .. } if groups % parts == 0), "{launch:?}");
        }
        Ok(())
    })
}

/// Where the left input's row and the right matrix are, for each row of the result in turn.
fn operands(product: &Matmul) -> Vec<[usize; 2]> {
    let Matmul { left, right, .. } = product;
    let batch =
        (0..product.batch.len()).map(|i| (product.batch[i], left.batch_strides[i], right.batch_strides[i]));
    batch.chain([(product.m, left.row_stride, 0)]).fold(
        vec![[left.offset, right.offset]],
        |starts, (extent, l, r)| {
            starts.iter().flat_map(|&[a, b]| (0..extent).map(move |i| [a + i * l, b + i * r])).collect()
        },
    )
}

pub fn a_librarys_product_is_cut_into_whole_sums(cx: &Context) -> Outcome {
    with_planner(cx, || {
        let mut gpu = Recorder::nvidia().slowed();
        gpu.has_library = true;
        let shapes: [(&[usize], _); 3] =
            [(&[], [8191, 4096, 4096]), (&[7, 301], [200, 300, 400]), (&[2, 3], [3000, 4096, 4096])];
        for (batch, extents) in shapes {
            let whole = product(DType::F16, batch, extents);
            let mut rows = Vec::new();
            for commands in gpu.run(&Task::Matmul(whole.clone()), 1)? {
                let before = rows.len();
                for command in commands {
                    let Command::Call { task: Task::Matmul(part), start } = command else {
                        return fail("no call");
                    };
                    assert_eq!((start, part.n, part.k), (rows.len() * whole.n * 2, whole.n, whole.k));
                    rows.extend(operands(&part));
                }
                ensure!((2 * (rows.len() - before) * whole.n * whole.k) as f64 / FLOPS <= LONGEST);
            }
            ensure!(rows == operands(&whole), "{whole:?}");
        }
        // Too few rows to cut: generated kernels split the sums instead.
        let deep = Task::Matmul(product(DType::F32, &[], [128, 128, 10_000_000]));
        ensure!(workgroups(&gpu.run(&deep, 1)?, &[true; 2])?.len() > 10);
        (gpu.capabilities.has_watchdog, gpu.speed) = (false, None);
        assert_eq!(gpu.run(&Task::Matmul(product(DType::F32, &[], [50_000; 3])), 1)?.concat().len(), 1);
        Ok(())
    })
}

pub fn a_large_gpu_gets_the_benchmark_uncut(cx: &Context) -> Outcome {
    const LEN: usize = 1 << 26;
    with_planner(cx, || {
        let (a, x, ty) = (stored(&[LEN / 2048, 2048])?, stored(&[16_384])?, RegisterType::F32);
        let gaps = x.expand_dims(1)? - &x;
        let tasks = [
            task_of(Ok(((&a / 3.0).ln() / a.sqrt()).erf() * (&a / 5.0).erf() * a.exp()))?,
            task_of(a.softmax(1))?,
            task_of((&gaps / (&gaps * &gaps + 1e-3).sqrt()).sum(1))?,
            Task::Matmul(product(DType::F32, &[], [4096; 3])),
            Task::Cumulative(Cumulative { op: Reduction::Sum, ty, outer: 1, len: LEN, inner: 1 }),
            Task::Sort(Sort { ty, rows: 1, len: LEN, positions: false }),
            Task::Fft(Fft { kind: FftKind::RealForward, ty, rows: LEN / 2048, len: 2048 }),
        ];
        for (task, gpu) in
            tasks.iter().flat_map(|task| [(task, Recorder::discrete()), (task, Recorder::nvidia())])
        {
            let dispatches = fusor_gpu::generate(task, &gpu.capabilities)?.dispatches.len();
            ensure!(gpu.run(task, 1)?.concat().len() == dispatches, "{task} is cut");
        }
        Ok(())
    })
}

pub fn a_bad_speed_is_refused(cx: &Context) -> Outcome {
    cx.in_new_processes(
        |start| match cx.device().is_cpu() {
            true => ["fast", "0", "NaN"].into_iter().try_for_each(|speed| start(&[(SPEED, speed)])),
            false => skip("the CPU's"),
        },
        || check_error(Recorder::integrated().open(), &[SPEED, "positive number"]).map(drop),
    )
}

/// Results of every kind of kernel, each of several workgroups.
fn one_of_each(cx: &Context) -> Result<Vec<A>> {
    let mut rng = Rng::new(1);
    let mut draw = |shape: &[usize]| rng.uniform::<f32>(shape).and_then(|a| a.eval().map(|()| a));
    let (long, wide) = (draw(&[cx.size(20_011, 3_000_017)])?, draw(&[67, cx.size(300, 100_000)])?);
    let square = draw(&[cx.size(130, 1030); 2])?;
    let mut results =
        vec![long.roll(1, 0)? * &long, long.sum(..)?, wide.softmax(1)?, long.cumsum(0)?, long.sort(0)?];
    // CUDA leaves these to its libraries.
    if cx.device().backend() != BackendKind::Cuda {
        results.extend([square.matmul(&square)?, fusor::fft::rfft(&wide, 1)?.abs()]);
    }
    Ok(results)
}

/// One process runs everything whole, and another with a launch for nearly every workgroup.
pub fn cutting_changes_no_bit(cx: &Context) -> Outcome {
    const FILE: &str = "FUSOR_CONFORMANCE_RESULTS";
    let parent = |start: crate::harness::case::Start<'_>| {
        if cx.device().is_cpu() {
            return skip("for GPUs");
        }
        cx.require_real_driver()?;
        let folder = tempfile::tempdir()?;
        let results = |speed: &str| {
            let file = folder.path().join(speed);
            start(&[(SPEED, speed), (FILE, &file.to_string_lossy())])?;
            Outcome::Ok(std::fs::read(file)?)
        };
        ensure!(results("inf")? == results("0.0001")?, "the results differ");
        Ok(())
    };
    cx.in_new_processes(parent, || {
        let (is_cut, mut bytes) = (std::env::var(SPEED)? != "inf", Vec::new());
        for result in one_of_each(cx)? {
            let plan = result.explain();
            ensure!(plan.contains(" launches") == is_cut, "{plan}");
            bytes.extend(result.to_vec()?.into_iter().flat_map(f32::to_le_bytes));
        }
        Ok(std::fs::write(std::env::var(FILE)?, bytes)?)
    })
}

/// On CUDA these are in `f64`, and so cuBLAS's, in runs of rows and of matrices. Small whole numbers make every sum exact.
pub fn cut_products_are_right(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let check = || {
        let mut rng = Rng::new(2);
        let shapes: [[&[usize]; 2]; 2] = [[&[700, 128], &[128, 128]], [&[3, 1, 140, 130], &[5, 130, 64]]];
        for shapes in shapes {
            let draw = |shape: &[usize]| rng.integers::<i32>(-3..4, shape)?.cast::<f32>();
            let [a, b] = with_device(&Device::cpu(), || shapes.map(draw));
            let (a, b) = (a?, b?);
            let (left, right) = (a.to_device(&cx.device())?, b.to_device(&cx.device())?);
            let found = match cx.device().backend() {
                BackendKind::Cuda => left.cast::<f64>()?.matmul(&right.cast()?)?.cast()?,
                _ => left.matmul(&right)?,
            };
            ensure!(found.explain().contains(" launches"), "{}", found.explain());
            check_same(&found, &a.matmul(&b)?)?;
        }
        Ok(())
    };
    cx.in_new_processes(
        |start| if cx.device().is_cpu() { skip("for GPUs") } else { start(&[(SPEED, "0.05")]) },
        check,
    )
}
