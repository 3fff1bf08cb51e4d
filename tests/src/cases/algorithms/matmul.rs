//! Products of small whole numbers, which are exact in any order of summation.

use fusor::Float;

use super::{about, fraction, repeatable, scramble, sizes};
use crate::prelude::*;

/// The left's rows and the right's columns repeat with these periods, which keeps the reference cheap.
/// No tile is a multiple of either.
const PERIODS: [usize; 2] = [13, 11];

/// How an input of four axes lies in memory. What is between its elements is NaN.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Plain,
    Transposed,
    /// With this many more columns on each side.
    Inset(usize),
    /// Every other column.
    Stepped,
    Flipped,
    /// The second batch axis comes after the rows, as the heads of attention do.
    Heads,
    /// [`Layout::Heads`] of the transpose.
    TransposedHeads,
    /// The first batch axis has one entry.
    Broadcast,
}
use Layout::*;

impl Layout {
    fn arrange<T: Float>(self, host: &Array<T>) -> Result<Array<T>> {
        let stored = |array: Array<T>| Array::from_vec(array.to_vec()?, array.shape());
        match self {
            Plain | Broadcast => stored(host.clone()),
            Transposed => stored(host.swap_axes(2, 3)?)?.swap_axes(2, 3),
            Inset(margin) => {
                let padded =
                    host.pad(&[(0, 0), (0, 0), (0, 0), (margin, margin)], Boundary::Constant(T::nan()))?;
                stored(padded)?.slice(s![.., .., .., margin..margin + host.shape()[3]])
            }
            Stepped => stored(stack(&[host, &host.full_like(T::nan())], 4)?)?.slice(s![.., .., .., .., 0]),
            Flipped => stored(host.flip([2, 3])?)?.flip([2, 3]),
            Heads => stored(host.swap_axes(1, 2)?)?.swap_axes(1, 2),
            TransposedHeads => stored(host.permute([0, 3, 1, 2])?)?.permute([0, 2, 3, 1]),
        }
    }
}

/// The two batch axes, `m`, `k` and `n`.
type Extents = [usize; 5];

/// Checks one product, and gives the kernels and library calls that it took.
fn product<T: Float + Sample>(cx: &Context, extents: Extents, layouts: [Layout; 2]) -> Outcome<u64> {
    let [outer, inner, m, k, n] = extents;
    let outers = layouts.map(|layout| if matches!(layout, Broadcast) { 1 } else { outer });
    let lines = [0, 1].map(|side| {
        let line = |line| (0..k).map(move |depth| (scramble((depth * 2 + side) * 16 + line) % 7) as i32 - 3);
        (0..PERIODS[side]).map(|number| line(number).collect::<Vec<_>>()).collect::<Vec<_>>()
    });
    let line_of = |side: usize, matrix: usize, line: usize| {
        (matrix % (outers[side] * inner) * (side + 2) + line) % PERIODS[side]
    };
    let input = |side: usize, count: usize| {
        let numbers: Vec<Vec<T>> =
            lines[side].iter().map(|line| line.iter().map(|&x| T::from_f64(x.into())).collect()).collect();
        let each =
            (0..outers[side] * inner * count).map(|i| &numbers[line_of(side, i / count, i % count)][..]);
        Device::cpu().from_vec(each.collect::<Vec<_>>().concat(), [outers[side], inner, count, k])
    };
    let left = layouts[0].arrange(&input(0, m)?)?;
    let right = layouts[1].arrange(&input(1, n)?.swap_axes(2, 3)?)?;

    let dot = |a: &[i32], b: &[i32]| T::from_f64(a.iter().zip(b).map(|(a, b)| a * b).sum::<i32>().into());
    let dots: Vec<Vec<T>> = lines[0].iter().map(|a| lines[1].iter().map(|b| dot(a, b)).collect()).collect();
    let mut expected = Vec::with_capacity(outer * inner * m * n);
    for (matrix, row) in (0..outer * inner * m).map(|i| (i / m, i % m)) {
        let dots = dots[line_of(0, matrix, row)].iter().cycle();
        expected.extend(dots.skip(line_of(1, matrix, 0)).take(n));
    }
    let check = || check_equal(&left.matmul(&right)?, &[outer, inner, m, n], &expected);
    Ok(cx.count(|| about((T::DTYPE, extents, layouts), check))?.1.launched)
}

fn products<T: Float + Sample>(cx: &Context, all: &[Extents], layouts: &[[Layout; 2]]) -> Outcome {
    cx.require(T::DTYPE)?;
    for &extents in all {
        layouts.iter().try_for_each(|&layouts| product::<T>(cx, extents, layouts).map(drop))?;
    }
    Ok(())
}

pub fn matmul_tiles(cx: &Context) -> Outcome {
    let small =
        [[1, 1, 9, 7, 9], [1, 3, 16, 16, 16], [1, 1, 17, 9, 33], [1, 1, 68, 20, 132], [1, 1, 67, 41, 131]];
    let large = [
        [1, 1, 64, 64, 64],
        [1, 1, 300, 300, 300],
        [1, 200, 32, 32, 32],
        [1, 1, 1025, 2, 17],
        [1, 1, 1536, 64, 2048],
        [1, 1, 1543, 61, 2053],
        [1, 1, 772, 2052, 1028],
        [1, 150, 129, 12, 65],
    ];
    products::<f32>(cx, &sizes(cx, &small, &large), &[[Plain, Plain]])
}

pub fn matmul_thin_and_deep(cx: &Context) -> Outcome {
    let small = [
        [1, 70, 3, 3, 3],
        [2, 35, 4, 4, 4],
        [1, 9, 5, 9, 4],
        [1, 1, 2, 300, 37],
        [1, 1, 20, 1100, 20],
        [1, 1, 2, 9001, 2],
    ];
    let large = [
        [1, 100_000, 2, 2, 2],
        [1, 5000, 8, 8, 8],
        [1, 1, 3000, 1000, 2],
        [1, 1, 2, 1001, 3000],
        [1, 1, 3000, 1000, 1],
        [1, 1, 1, 1001, 3000],
        [1, 1, 50_000, 3, 3],
        [1, 1, 3, 200_000, 5],
        [1, 1, 40, 50_001, 24],
    ];
    products::<f32>(cx, &sizes(cx, &small, &large), &[[Plain, Plain]])?;
    products::<f32>(cx, &sizes(cx, &[[1, 1, 37, 4100, 2]], &large[2..6]), &[[Plain, Transposed]])
}

pub fn matmul_views(cx: &Context) -> Outcome {
    let layouts =
        [[Transposed, Transposed], [Inset(4), Inset(1)], [Stepped, Flipped], [Broadcast, Transposed]];
    products::<f32>(
        cx,
        &sizes(
            cx,
            &[[2, 3, 20, 12, 36], [2, 3, 5, 4, 8]],
            &[[2, 3, 5, 6, 7], [2, 3, 5, 10, 7], [4, 9, 260, 20, 132]],
        ),
        &layouts,
    )?;
    products::<f32>(cx, &sizes(cx, &[], &[[3, 2, 33, 35, 37]]), &[[Plain, Broadcast], [Inset(1), Transposed]])
}

/// Attention's two products take their views as they are.
pub fn matmul_of_heads(cx: &Context) -> Outcome {
    for [batch, heads, tokens, width] in sizes(cx, &[[2, 3, 19, 8]], &[[300, 12, 37, 32], [3, 4, 64, 6]]) {
        let scores = ([batch, heads, tokens, width, tokens], [Heads, TransposedHeads]);
        for (extents, layouts) in [scores, ([batch, heads, tokens, tokens, width], [Plain, Heads])] {
            assert_eq!(product::<f32>(cx, extents, layouts)?, 1);
            if cx.is_large() {
                assert_eq!(product::<f16>(cx, extents, layouts)?, 1);
            }
        }
    }
    Ok(())
}

fn of_type<T: Float + Sample>(cx: &Context) -> Outcome {
    let small = [[1, 1, 35, 19, 21], [1, 1, 3, 5001, 2]];
    let large = [[1, 7, 3, 5, 3], [1, 2, 64, 64, 64], [1, 1, 1540, 36, 2052], [1, 1, 20, 30_000, 24]];
    products::<T>(cx, &sizes(cx, &small, &large), &[[Plain, Plain]])?;
    let whole_vectors = [[1, 2, 136, 72, 200], [1, 1, 2056, 520, 2048]];
    products::<T>(cx, &sizes(cx, &[], &whole_vectors), &[[Plain, Plain], [Transposed, Transposed]])?;
    products::<T>(cx, &sizes(cx, &[], &[[2, 3, 36, 40, 44]]), &[[Transposed, Inset(1)], [Heads, Broadcast]])
}

pub fn matmul_f64(cx: &Context) -> Outcome {
    of_type::<f64>(cx)
}

pub fn matmul_f16(cx: &Context) -> Outcome {
    of_type::<f16>(cx)
}

pub fn matmul_bf16(cx: &Context) -> Outcome {
    of_type::<bf16>(cx)
}

/// TF32 would lose the low 13 bits of each factor.
pub fn matmul_keeps_every_bit_of_f32(cx: &Context) -> Outcome {
    let side = cx.size(40, 1024);
    let a = Array::from_vec((0..side * side).map(|i| fraction(i) as f32).collect(), [side, side])?;
    check_same(&a.matmul(&Array::eye(side)?)?, &a)?;
    repeatable(|| a.matmul(&a)).map(drop)
}

pub fn matmul_of_pending_views(_: &Context) -> Outcome {
    const SIDE: usize = 20;
    let at = |row: usize, column: usize| (scramble(row * SIDE + column) % 5) as f32;
    let each = |element: &dyn Fn(usize, usize) -> f32| {
        (0..SIDE * SIDE).map(|i| element(i / SIDE, i % SIDE)).collect::<Vec<_>>()
    };
    let square = |row: usize, column: usize| (0..SIDE).map(|k| at(row, k) * at(k, column)).sum::<f32>();
    let a = Array::from_vec(each(&at), [SIDE, SIDE])?;
    let found = a.matmul(&a)?.flip(0)?.matmul(&(&a + 1.0).roll(3, 1)?.t())?;
    let term = |row, column, k| square(SIDE - 1 - row, k) * (at(column, (k + SIDE - 3) % SIDE) + 1.0);
    check_equal(&found, &[SIDE, SIDE], &each(&|row, column| (0..SIDE).map(|k| term(row, column, k)).sum()))
}
