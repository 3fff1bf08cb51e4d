//! Tests each task against a naive version of it, at sizes that reach every way of cutting it.

use bytemuck::Pod;
use fusor_core::DType;
use fusor_core::ir::{
    Cumulative, Fft, FftKind, Matmul, Matrices, Put, Reduction, RegisterType, ScatterAdd, SegmentSum,
    Segments, Sort, Task,
};
use fusor_core::runtime::{Binding, HostMemory, Launch, Memory};
use half::{bf16, f16};

fn bytes<T: Pod>(elements: &[T]) -> &[u8] {
    bytemuck::cast_slice(elements)
}

/// Runs `task` on one thread and on five, and gives what both leave in place of `output`.
fn run<T: Pod>(task: Task, inputs: &[&[u8]], output: &[T]) -> Vec<T> {
    static THREADS: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = THREADS.lock();
    let holding = |contents: &[u8]| {
        let mut memory = HostMemory::zeroed(contents.len()).unwrap();
        memory.bytes_mut().copy_from_slice(contents);
        Memory::Host(memory)
    };
    let [alone, shared] = [1, 5].map(|threads| {
        crate::set_threads(threads).unwrap();
        let prepared = super::prepare(&task, &Default::default()).unwrap();
        let mut memory: Vec<_> =
            inputs.iter().chain([&bytes(output)]).map(|contents| holding(contents)).collect();
        memory.extend(prepared.scratch().iter().map(|&size| holding(&vec![0xff; size])));
        let bindings: Vec<_> = memory.iter().map(|memory| Binding { memory, offset: 0 }).collect();
        let (buffers, scratch) = bindings.split_at(inputs.len() + 1);
        // SAFETY: the tests size their buffers for their tasks.
        unsafe { prepared.launch(Launch { buffers, scratch, scalars: &[] }) }.unwrap();
        let Memory::Host(mut result) = memory.swap_remove(inputs.len()) else { unreachable!() };
        bytemuck::cast_slice::<u8, T>(result.bytes_mut()).to_vec()
    });
    assert!(bytes(&alone) == bytes(&shared), "{task:?} depends on the thread count");
    alone
}

fn random(len: usize) -> impl Iterator<Item = u64> {
    (1..=len as u64).map(|i| {
        let mixed = i.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ (mixed >> 31)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        mixed ^ (mixed >> 32)
    })
}

fn uniform(len: usize) -> impl Iterator<Item = f64> {
    random(len).map(|bits| bits as f64 / 2f64.powi(64))
}

fn check_matmul<T: Pod + Into<f64>>(dtype: DType, convert: fn(f64) -> T, tolerance: f64) {
    let shapes = [
        (1, 1, 1),
        (3, 2, 5),
        (17, 33, 9),
        (300, 290, 70),
        (257, 193, 600),
        (1600, 1, 40),
        (3001, 1, 200),
        (1, 700, 600),
        (3, 4, 70_000),
    ];
    for (m, n, k) in shapes {
        for (step, transposed) in [(1, false), (1, true), (2, false)] {
            let layout = |rows: usize, columns: usize, batch: [usize; 2]| Matrices {
                offset: 3,
                batch_strides: batch.map(|moves| moves * rows * columns * step).into(),
                row_stride: if transposed { step } else { columns * step },
                column_stride: if transposed { rows * step } else { step },
            };
            let (left, right) = (layout(m, k, [1, 0]), layout(k, n, [0, 1]));
            let data: Vec<T> = uniform(3 + 2 * step * k * m.max(n)).map(|x| convert(x - 0.3)).collect();
            let task =
                Matmul { dtype, batch: [2, 2].into(), m, n, k, left: left.clone(), right: right.clone() };
            let got = run(Task::Matmul(task), &[bytes(&data); 2], &vec![convert(f64::NAN); 4 * m * n]);
            let at = |of: &Matrices, batch: usize, row: usize, column: usize| -> f64 {
                let start = of.offset + batch / 2 * of.batch_strides[0] + batch % 2 * of.batch_strides[1];
                data[start + row * of.row_stride + column * of.column_stride].into()
            };
            assert!(got.iter().all(|&value| !value.into().is_nan()));
            for index in (0..got.len()).step_by(1 + got.len() / 997) {
                let (batch, row, column) = (index / (m * n), index / n % m, index % n);
                let terms = (0..k).map(|i| at(&left, batch, row, i) * at(&right, batch, i, column));
                let (exact, size) =
                    terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
                assert!(
                    (got[index].into() - exact).abs() <= tolerance * size,
                    "{dtype} {m}×{n}×{k} at {index}"
                );
            }
        }
    }
}

#[test]
fn matmul_of_every_type_and_layout() {
    check_matmul(DType::F32, |x| x as f32, 2e-6);
    check_matmul(DType::F64, |x| x, 1e-13);
    check_matmul(DType::F16, f16::from_f64, 5e-4);
    check_matmul(DType::BF16, bf16::from_f64, 4e-3);
}

fn check_scan<T: Pod>(op: Reduction, ty: RegisterType, make: impl Fn(u64) -> T, combine: impl Fn(T, T) -> T) {
    for (outer, len, inner) in
        [(1, 1, 1), (900, 41, 1), (2, 140_001, 1), (2, 30_001, 5), (1, 300, 700), (20, 9, 3)]
    {
        let input: Vec<T> = random(outer * len * inner).map(&make).collect();
        let mut exact = input.clone();
        for index in (0..exact.len()).filter(|index| index / inner % len > 0) {
            exact[index] = combine(exact[index - inner], input[index]);
        }
        let task = Cumulative { op, ty, outer, len, inner };
        assert!(bytes(&run(Task::Cumulative(task), &[bytes(&input)], &input)) == bytes(&exact), "{task:?}");
    }
}

#[test]
fn scans_match_a_serial_loop() {
    check_scan(Reduction::Sum, RegisterType::F32, |bits| (bits % 9) as f32, |a, b| a + b);
    check_scan(
        Reduction::Sum,
        RegisterType::F64,
        |bits| if bits % 99_991 == 0 { f64::INFINITY } else { -0.0 },
        |a, b| a + b,
    );
    check_scan(Reduction::Sum, RegisterType::I32, |bits| bits as i32, i32::wrapping_add);
    check_scan(Reduction::Prod, RegisterType::I64, |bits| bits as i64 | 1, i64::wrapping_mul);
    check_scan(
        Reduction::Prod,
        RegisterType::F32,
        |bits| if bits % 2 == 0 { 0.0 } else { 9.5f32 },
        |a, b| a * b,
    );
    check_scan(Reduction::Min, RegisterType::I32, |bits| bits as i32, i32::min);
    check_scan(Reduction::Max, RegisterType::U64, |bits| bits, u64::max);
    let sometimes_nan = |bits| if bits % 99_991 == 0 { f32::NAN } else { bits as f32 };
    check_scan(
        Reduction::Max,
        RegisterType::F32,
        sometimes_nan,
        |a, b| if a.is_nan() || a > b { a } else { b },
    );
}

#[test]
fn long_sums_stay_accurate() {
    let task = |ty| Task::Cumulative(Cumulative { op: Reduction::Sum, ty, outer: 1, len: 1 << 20, inner: 1 });
    let (single, double) = (vec![0.3f32; 1 << 20], vec![0.3f64; 1 << 20]);
    assert_eq!(run(task(RegisterType::F32), &[bytes(&single)], &single)[(1 << 20) - 1], 0.3 * 1_048_576.0);
    assert_eq!(run(task(RegisterType::F64), &[bytes(&double)], &double)[(1 << 20) - 1], 0.3 * 1_048_576.0);
}

fn check_sort<T: Pod + PartialOrd>(ty: RegisterType, make: impl Fn(u64) -> T) {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    for (rows, len) in [(1, 1), (300, 37), (5, 129), (3, 5000), (2, 140_000)] {
        let input: Vec<T> = random(rows * len).map(&make).collect();
        let task = |positions| Task::Sort(Sort { ty, rows, len, positions });
        let values = run(task(false), &[bytes(&input)], &input);
        let positions = run(task(true), &[bytes(&input)], &vec![u32::MAX; rows * len]);
        for ((row, values), positions) in input.chunks(len).zip(values.chunks(len)).zip(positions.chunks(len))
        {
            let mut order: Vec<u32> = (0..len as u32).collect();
            order.sort_by(|&a, &b| {
                let (a, b) = (&row[a as usize], &row[b as usize]);
                a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
            });
            let sorted: Vec<T> = order.iter().map(|&position| row[position as usize]).collect();
            assert!(positions == order && bytes(values) == bytes(&sorted), "{:?}", task(false));
        }
    }
}

#[test]
fn sorts_are_stable_for_any_spread_of_keys() {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0, -1.0];
    check_sort(RegisterType::F32, |bits| f32::from_bits(bits as u32));
    check_sort(RegisterType::F32, |bits| special[bits as usize % 8] as f32);
    check_sort(RegisterType::F64, |bits| {
        special.get(bits as usize % 64).copied().unwrap_or(bits as i64 as f64)
    });
    check_sort(RegisterType::I32, |bits| bits as i32 % 100);
    check_sort(RegisterType::U32, |_| 7u32);
    check_sort(RegisterType::I64, |bits| bits as i64 >> (bits % 64));
    check_sort(RegisterType::U64, |bits| bits & 0x8000_0100_0003_00ff);
}

#[test]
fn transforms_match_the_definition() {
    for (rows, len) in [(1, 1), (2, 2), (3, 15), (2, 97), (400, 64)] {
        let run = |kind, input: &[f64], len_out: usize| {
            let task = |ty| Task::Fft(Fft { kind, ty, rows, len });
            let narrow: Vec<f32> = input.iter().map(|&x| x as f32).collect();
            let single = run(task(RegisterType::F32), &[bytes(&narrow)], &vec![f32::NAN; rows * len_out]);
            let double = run(task(RegisterType::F64), &[bytes(input)], &vec![f64::NAN; rows * len_out]);
            let tolerance = 1e-5 * len as f64;
            assert!(single.iter().zip(&double).all(|(&a, b)| (f64::from(a) - b).abs() < tolerance));
            double
        };
        let close = |a: &[f64], b: &[f64], scale: usize| {
            a.iter().zip(b).all(|(a, b)| (a - b * scale as f64).abs() < 1e-10)
        };
        let (signal, bins) = (uniform(rows * len).collect::<Vec<_>>(), len / 2 + 1);
        let complex: Vec<f64> = signal.iter().flat_map(|&x| [x, 0.0]).collect();
        let spectrum = run(FftKind::Forward, &complex, 2 * len);
        for (bin, got) in spectrum.chunks(2).enumerate().step_by(1 + rows) {
            let terms = signal[bin / len * len..][..len].iter().enumerate();
            let exact = terms.fold([0.0; 2], |[re, im], (i, x)| {
                let angle = -std::f64::consts::TAU * (i * bin % len) as f64 / len as f64;
                [re + x * angle.cos(), im + x * angle.sin()]
            });
            assert!(close(got, &exact, 1));
        }
        assert!(close(&run(FftKind::Inverse, &spectrum, 2 * len), &complex, len));
        let mut half = run(FftKind::RealForward, &signal, 2 * bins);
        assert!(
            half.chunks(2 * bins).zip(spectrum.chunks(2 * len)).all(|(half, whole)| close(half, whole, 1))
        );
        half[1] = 5.0;
        assert!(close(&run(FftKind::RealInverse, &half, len), &signal, len));
    }
}

#[test]
fn a_long_scatter_rounds_once_and_skips_stray_indices() {
    for (outer, len, count, inner) in [
        (1, 7, 1000, 1),
        (40, 5, 900, 3),
        (1, 50, 9000, 20),
        (2, 300, 100, 2),
        (1, 9, 200_001, 1),
        (1, 90_000, 200_001, 1),
        (1, 900_000, 100_000, 2),
    ] {
        let indices: Vec<u32> = random(count).map(|bits| (bits % (len as u64 + 2)) as u32).collect();
        let values: Vec<f32> = uniform(outer * count * inner).map(|x| x as f32).collect();
        let mut exact = vec![1.0f64; outer * len * inner];
        let task = ScatterAdd { ty: RegisterType::F32, outer, len, count, inner, has_one_value: false };
        let got = run(Task::ScatterAdd(task), &[bytes(&indices), bytes(&values)], &vec![1.0f32; exact.len()]);
        for (place, &value) in values.iter().enumerate() {
            let index = indices[place / inner % count] as usize;
            if index < len {
                exact[(place / (count * inner) * len + index) * inner + place % inner] += f64::from(value);
            }
        }
        assert_eq!(got, exact.iter().map(|&sum| sum as f32).collect::<Vec<_>>());
    }
}

#[test]
fn segment_sums_have_the_bits_of_a_scatter() {
    let ty = RegisterType::F64;
    for (outer, len, count, inner) in [(2, 2, 100_001, 1), (1, 90_000, 200_001, 1), (3, 50, 400, 300)] {
        let indices: Vec<u32> = uniform(count).map(|x| (x * x * len as f64) as u32).collect();
        let (values, base) = (Vec::from_iter(uniform(outer * count * inner)), vec![0.1; outer * len * inner]);
        let mut order = Vec::from_iter(0..count as u32);
        order.sort_by_key(|&entry| indices[entry as usize]);
        let keys = Vec::from_iter(order.iter().map(|&entry| indices[entry as usize]));
        let starts =
            Vec::from_iter((0..=len as u32).map(|row| keys.partition_point(|&key| key < row) as u32));
        for (has_order, indices) in [(true, &indices), (false, &keys)] {
            let scatter = Task::ScatterAdd(ScatterAdd { ty, outer, len, count, inner, has_one_value: false });
            let scattered = run(scatter, &[bytes(indices), bytes(&values)], &base);
            for (by, list) in [(Segments::Keys, &keys), (Segments::Starts, &starts)] {
                let task = SegmentSum { ty, by, has_order, weighted_rows: None, outer, len, count, inner };
                let inputs = &[bytes(list), bytes(&values), bytes(&order)][..2 + usize::from(has_order)];
                assert!(run(Task::SegmentSum(task), inputs, &base) == scattered, "{task:?}");
            }
        }
    }
}

#[test]
fn a_put_keeps_the_last_value_and_skips_stray_indices() {
    for (len, count) in [(9, 200_001), (90_000, 200_001)] {
        let indices: Vec<u32> = random(count).map(|bits| (bits % (len as u64 + 2)) as u32).collect();
        let (values, mut expected) = (Vec::from_iter(1..=count as u32), vec![0; len + 2]);
        let task = Task::Put(Put { size: 4, outer: 1, len, count, inner: 1 });
        let got = run(task, &[bytes(&indices), bytes(&values)], &expected[..len]);
        indices.iter().zip(values).for_each(|(&index, value)| expected[index as usize] = value);
        assert!(got == expected[..len]);
    }
}
