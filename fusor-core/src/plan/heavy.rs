//! Writing the tasks that are not row programs.

use smallvec::SmallVec;

use super::Place;
use super::schedule::Location;
use super::vertex::Vertex;
use crate::graph::Op;
use crate::ir::{Cumulative, Fft, Matmul, Matrices, RegisterType, ScatterAdd, Sort, Task};

/// The task of a heavy vertex that has no pieces, and where the inputs that it binds are.
pub(super) fn task(kind: &Op, vertex: &Vertex, inputs: &[(&Vertex, &Location)]) -> (Task, Vec<Place>) {
    let shape = &vertex.shape;
    let around =
        |axis: usize| (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product());
    let (ty, rows) =
        (RegisterType::carrying(inputs[inputs.len() - 1].0.dtype), shape[..shape.len() - 1].iter().product());
    let dense = |inputs: &[(&Vertex, &Location)]| {
        inputs.iter().map(|(input, location)| location.place(input)).collect()
    };
    match *kind {
        Op::Matmul => {
            let places = inputs.iter().map(|(_, location)| Place { slot: location.slot, offset: 0 });
            (Task::Matmul(matmul(vertex, inputs[0], inputs[1].1)), places.collect())
        }
        Op::Cumulative { op, axis } => {
            let (outer, len, inner) = around(axis);
            (Task::Cumulative(Cumulative { op, ty, outer, len, inner }), dense(inputs))
        }
        Op::Sort { positions } => {
            (Task::Sort(Sort { ty, rows, len: vertex.len / rows, positions }), dense(inputs))
        }
        Op::Fft { kind, len } => (Task::Fft(Fft { kind, ty, rows, len }), dense(inputs)),
        Op::ScatterAdd { axis } => {
            let (outer, len, inner) = around(axis);
            (
                Task::ScatterAdd(ScatterAdd { ty, outer, len, count: inputs[0].0.len, inner }),
                dense(&inputs[..2]),
            )
        }
        _ => unreachable!("{kind:?} is written as row programs"),
    }
}

fn matmul(product: &Vertex, (left_vertex, left): (&Vertex, &Location), right: &Location) -> Matmul {
    let rank = product.shape.len();
    let (mut m, n, k) = (product.shape[rank - 2], product.shape[rank - 1], left_vertex.shape[rank - 1]);
    let strides_along = |axis: usize| [left, right].map(|operand| operand.layout.strides[axis] as usize);

    let mut batch: Vec<(usize, [usize; 2])> = Vec::new();
    for axis in (0..rank - 2).filter(|&axis| product.shape[axis] != 1) {
        let (extent, strides) = (product.shape[axis], strides_along(axis));
        match batch.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride * extent) => {
                *outer = (outer.0 * extent, strides)
            }
            _ => batch.push((extent, strides)),
        }
    }
    let ([mut left_rows, right_rows], [left_columns, right_columns]) =
        (strides_along(rank - 2), strides_along(rank - 1));
    // A stack of matrices times one matrix is one taller product.
    if let Some(&(extent, [stride, 0])) = batch.last()
        && (m == 1 || stride == m * left_rows)
    {
        (left_rows, m) = (stride / m, m * extent);
        batch.pop();
    }

    let matrices = |side: usize,
                    location: &Location,
                    [rows, columns]: [usize; 2],
                    [row_stride, column_stride]: [usize; 2]| {
        // The stride of a lone row or column is free, so it is made one that libraries accept.
        let column_stride = if columns == 1 { 1 } else { column_stride };
        Matrices {
            offset: location.layout.offset,
            batch_strides: batch.iter().map(|(_, strides)| strides[side]).collect(),
            row_stride: if rows > 1 {
                row_stride
            } else if column_stride == 1 {
                columns
            } else {
                1
            },
            column_stride,
        }
    };
    Matmul {
        dtype: product.dtype,
        batch: batch.iter().map(|(extent, _)| *extent).collect::<SmallVec<_>>(),
        left: matrices(0, left, [m, k], [left_rows, left_columns]),
        right: matrices(1, right, [k, n], [right_rows, right_columns]),
        m,
        n,
        k,
    }
}
