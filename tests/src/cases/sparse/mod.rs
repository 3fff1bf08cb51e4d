//! Sparse matrices, held to the dense ones that they stand for.

mod files;
mod solvers;

use fusor::sparse::Csr;
use fusor::{Number, grad, iterate, tree, vmap};

use self::{files::*, solvers::*};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    operations_match_the_dense_ones,
    a_row_may_hold_most_entries,
    short_rows_read_only_their_own_entries,
    a_wide_product_takes_a_few_columns_at_a_time,
    bad_indices_name_their_entry,
    a_matrix_is_a_tree,
    a_product_never_waits,
    segments_are_checked_once,
    each_solver_solves,
    a_preconditioner_and_a_guess_save_iterations,
    failing_to_converge_is_an_error,
    a_solve_is_differentiated_by_another,
    an_exponential_turns_and_grows,
    files_round_trip,
    matrix_market_loads_as_people_save_it,
    a_damaged_matrix_market_file_names_its_line,
];

fn list<T: Element>(elements: &[T]) -> Result<Array<T>> {
    Array::from_slice(elements, [elements.len()])
}

/// Small whole numbers at random places, some of them twice, so that every sum is exact. The second is the dense matrix.
fn scattered<T: Number>([height, width]: [usize; 2], count: usize, seed: u64) -> Result<(Csr<T>, Array<T>)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut places, mut values, mut dense) = ([vec![], vec![]], vec![], vec![0; height * width]);
    for _ in 0..count {
        let (row, column, value) = (random.usize(..height), random.usize(..width), random.i32(1..9));
        places[0].push(row as u32);
        places[1].push(column as u32);
        values.push(value);
        dense[row * width + column] += value;
    }
    let matrix =
        Csr::from_triplets([height, width], &list(&places[0])?, &list(&places[1])?, &list(&values)?.cast()?)?;
    Ok((matrix, Array::from_vec(dense, [height, width])?.cast()?))
}

fn check_operations<T: Number + Sample>(shape: [usize; 2], count: usize) -> Outcome
where
    T::Sum: Sample,
{
    let ((a, dense), (b, other)) = (scattered::<T>(shape, count, 1)?, scattered::<T>(shape, count / 2, 2)?);
    let x = Rng::new(3).integers(0..5, [shape[1], 3])?.cast::<T>()?;
    check_same(&a.to_dense()?, &dense)?;
    check_same(Csr::from_dense(&dense)?.columns(), a.columns())?;
    check_same(&a.matmul(&x)?, &dense.matmul(&x)?)?;
    check_same(&a.matmul(&x.slice(s![.., 1])?)?, &dense.matmul(&x.slice(s![.., 1])?)?)?;
    check_same(&a.transpose()?.to_dense()?, &dense.t())?;
    check_same(&a.add(&b.scale(T::one() + T::one())?)?.to_dense()?, &(&dense + &other + &other))?;
    check_same(&a.diagonal()?, &dense.diagonal(0, 0, 1)?)?;
    [0, -1].into_iter().try_for_each(|axis| check_same(&a.sum(axis)?, &dense.sum(axis)?))
}

fn operations_match_the_dense_ones(_: &Context) -> Outcome {
    for (shape, count) in [([40, 23], 300), ([3, 5], 0), ([0, 4], 0), ([4, 0], 0)] {
        check_operations::<f32>(shape, count)?;
    }
    check_operations::<i16>([6, 9], 20)?;
    check_operations::<Complex<f32>>([6, 9], 20)?;
    // Repeated and unsorted entries stay as they are given.
    let a = Csr::new([2, 3], &list(&[0, 3, 3])?, &list(&[2, 0, 2])?, &list(&[1.0_f32, 2.0, 4.0])?)?;
    check_equal(&a.to_dense()?, &[2, 3], &[2.0, 0.0, 5.0, 0.0, 0.0, 0.0])?;
    // Its places do not fit 32 bits.
    let far = Csr::from_triplets(
        [100_000; 2],
        &list(&[99_999, 7])?,
        &list(&[99_998, 5])?,
        &list(&[1.0_f32, 2.0])?,
    )?;
    check_equal(far.transpose()?.columns(), &[2], &[7, 99_999])
}

fn short_rows_read_only_their_own_entries(cx: &Context) -> Outcome {
    let values = list(&[1.0_f32, 2.0, f32::INFINITY, 3.0, 4.0, 5.0])?;
    let a = Csr::new([4, 3], &list(&[0, 2, 2, 5, 6])?, &list(&[0, 1, 2, 0, 1, 1])?, &values)?;
    let x = list(&[1.0_f32, 10.0, 100.0])?;
    let (y, counts) = cx.count(|| Ok((a.matmul(&x)? + 1.0).copy()?))?;
    let ((), more) = cx.count(|| Ok(y.eval()?))?;
    ensure!(cx.device().is_cpu() || counts.launched + more.launched == 1, "{counts:?} {more:?}");
    check_equal(&y, &[4], &[22.0, 1.0, f32::INFINITY, 51.0])?;
    let slopes = grad(&a, |a| a.matmul(&x)?.sum(..))?;
    check_equal(slopes.values(), &[6], &[1.0, 10.0, 100.0, 1.0, 10.0, 10.0])
}

fn a_row_may_hold_most_entries(cx: &Context) -> Outcome {
    let len = cx.size(20_000, 3_000_000) as u32;
    let starts = Vec::from_iter([0, 0].into_iter().chain(len - 100..=len));
    let a = Csr::new(
        [102, 10],
        &list(&starts)?,
        &(Array::arange(0, len, 1)? % 10),
        &Array::<f32>::ones([len as usize])?,
    )?;
    let expected = Vec::from_iter([0.0, (len - 100) as f32].into_iter().chain([1.0; 100]));
    check_equal(&a.matmul(&Array::ones([10])?)?, &[102], &expected)
}

fn a_wide_product_takes_a_few_columns_at_a_time(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let (side, width) = (1024, 70);
    let (a, x) =
        (Csr::from_dense(&Array::<f32>::ones([side, side])?)?, Array::arange(0.0, width as f32, 1.0)?);
    a.values().eval()?;
    let (found, counts) = cx.count(|| Ok(a.matmul(&x.broadcast_to([side, width])?)?.to_vec()?))?;
    ensure!(counts.peak < 2 * (side * side * width) as u64, "{counts:?}");
    check_equal(&(x * side as f32).broadcast_to([side, width])?, &[side, width], &found)
}

fn bad_indices_name_their_entry(_: &Context) -> Outcome {
    let values = list(&[1.0_f32, 2.0, 3.0])?;
    let new = |starts: &[u32], columns: &[u32]| Csr::new([2, 3], &list(starts)?, &list(columns)?, &values);
    check_error(new(&[0, 1, 3], &[0, 3, 1]), &["entry 1 is in column 3"])?;
    check_error(new(&[1, 1, 3], &[0, 1, 1]), &["row start 0 is 1"])?;
    check_error(new(&[0, 4, 3], &[0, 1, 1]), &["row start 1 is 4"])?;
    check_error(new(&[0, 1, 2], &[0, 1, 1]), &["row start 2 is 2"])?;
    check_error(new(&[0, 3], &[0, 1, 1]), &["row starts", "3 integers"])?;
    check_error(new(&[0, 1, 3], &[0, 1]), &["columns", "3 integers"])?;
    check_error(
        Csr::from_triplets([2, 3], &list(&[0, 1, u32::MAX])?, &list(&[0; 3])?, &values),
        &["entry 2 is in row 4294967295"],
    )?;
    check_error(
        Csr::from_triplets([usize::MAX, 3], &list(&[0; 3])?, &list(&[0; 3])?, &values),
        &["from_triplets"],
    )?;
    check_error(Csr::from_dense(&values), &["2 axes"])?;
    let a = new(&[0, 1, 3], &[0, 1, 2])?;
    check_error(a.matmul(&Array::ones([2])?), &["matmul", "[2, 3]"])?;
    check_error(a.add(&a.transpose()?), &["add", "[3, 2]"])?;
    check_error(tree::map(&a, |own: &Array<f32>| own.sum(..))?.to_dense(), &["one value"]).map(drop)
}

fn a_matrix_is_a_tree(_: &Context) -> Outcome {
    let ((a, dense), x) = (scattered::<f32>([5, 5], 12, 4)?, Array::arange(1.0, 6.0, 1.0)?);
    let (of_a, of_x) = grad(&(a.clone(), x.clone()), |(a, x)| a.transpose()?.matmul(x)?.square().sum(..))?;
    let (of_dense, expected) = grad(&(dense.clone(), x.clone()), |(a, x)| a.t().matmul(x)?.square().sum(..))?;
    check_same(&of_a.to_dense()?, &dense.ne(0.0)?.select(&of_dense, 0.0)?)?;
    check_same(&of_x, &expected)?;
    check_same(&vmap(&dense, |row| a.matmul(row))?, &dense.matmul(&dense.t())?)?;
    check_same(&iterate(3, &a, |a, _| a.scale(2.0))?.to_dense()?, &(dense * 8.0))?;
    check_error(iterate(3, &a, |a, _| a.transpose()), &["iterate"]).map(drop)
}

fn a_product_never_waits(cx: &Context) -> Outcome {
    let ((a, _), x) = (scattered::<f32>([300, 300], 3000, 5)?, Array::ones([300])?);
    a.matmul(&x)?.eval()?;
    let (_, counts) = cx.count(|| Ok(a.matmul(&(&x * 2.0))?))?;
    ensure!(counts.launched == 0 && counts.downloaded == 0, "{counts:?}");
    Ok(())
}

fn segments_are_checked_once(cx: &Context) -> Outcome {
    let (a, starts) = (Array::from_vec(vec![200_u8; 10], [2, 5])?, list(&[1, 1, 4, 5])?);
    check_equal(&a.sum_segments(&starts, 1)?, &[2, 4], &[0, 600, 200, 0, 0, 600, 200, 0])?;
    let (sums, counts) = cx.count(|| Ok(a.cast::<f32>()?.sum_segments(&starts, -1)?))?;
    ensure!(counts.launched == 0, "{counts:?}");
    check_equal(&sums.slice(s![0])?, &[4], &[0.0, 600.0, 200.0, 0.0])?;
    check_equal(&a.sum_segments(&list::<u32>(&[])?, 0)?, &[0, 5], &[])?;
    check_error(a.sum_segments(&list(&[2, 1])?, 1), &["never fall"])?;
    [-1, 6].into_iter().try_for_each(|start| {
        check_error(a.sum_segments(&list(&[start])?, 1), &[&start.to_string()]).map(drop)
    })
}
