//! The little linear algebra that a recursive filter needs on the host, with or without the `linalg` feature.

use std::ops::{Index, Mul};

/// Row-major.
#[derive(Clone)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<f64>,
}

impl Matrix {
    pub fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self {
            rows,
            columns,
            values: (0..rows * columns).map(|at| entry(at / columns, at % columns)).collect(),
        }
    }

    pub fn identity(side: usize) -> Self {
        Self::from_fn(side, side, |row, column| f64::from(row == column))
    }

    pub fn largest(&self) -> f64 {
        self.values.iter().fold(0.0, |most, value| value.abs().max(most))
    }

    /// The lower triangular `L` for which `L Lᵀ` is `I + M Mᵀ`, and its inverse. It turns each column into it, and so squares nothing.
    pub fn root_of_one_plus_square(&self) -> [Self; 2] {
        let (side, mut root) = (self.rows, Self::identity(self.rows));
        for added in 0..self.columns {
            let mut rest = Vec::from_iter((0..side).map(|row| self[[row, added]]));
            for pivot in 0..side {
                let length = root[[pivot, pivot]].hypot(rest[pivot]);
                let (cos, sin) = (root[[pivot, pivot]] / length, rest[pivot] / length);
                for (row, other) in rest.iter_mut().enumerate().skip(pivot) {
                    let own = &mut root.values[row * side + pivot];
                    (*own, *other) = (cos * *own + sin * *other, cos * *other - sin * *own);
                }
            }
        }
        let mut inverse = Self::identity(side);
        for (row, column) in (0..side).flat_map(|row| (0..=row).map(move |column| (row, column))) {
            let known: f64 = (column..row).map(|k| root[[row, k]] * inverse[[k, column]]).sum();
            inverse.values[row * side + column] = (f64::from(row == column) - known) / root[[row, row]];
        }
        [root, inverse]
    }
}

impl Index<[usize; 2]> for Matrix {
    type Output = f64;

    fn index(&self, [row, column]: [usize; 2]) -> &f64 {
        &self.values[row * self.columns + column]
    }
}

impl Mul for &Matrix {
    type Output = Matrix;

    fn mul(self, other: Self) -> Matrix {
        Matrix::from_fn(self.rows, other.columns, |row, column| {
            (0..self.columns).map(|k| self[[row, k]] * other[[k, column]]).sum()
        })
    }
}
