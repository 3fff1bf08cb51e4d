//! Products whose sums are a few terms long, such as of a stack of 3 × 3 matrices or of points and a
//! rotation. A thread computes neighbouring elements straight from the buffers, with no loop.

use fusor_core::ir::Matmul;

use super::{MatmulSignature, ProductView, has_vectors, matrices, narrow, sum_type, widen};
use crate::algorithms::workgroup;
use crate::kernel::{Lanes, SourceBuilder, Val};
use crate::{Capabilities, GpuWork, KernelSource, KernelSpec};

/// The most terms of a sum, and the most rows or columns on the result's shorter side.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shallow {
    depth: usize,
    /// The elements in an access to a row of the left input, and of the right one.
    lanes: [usize; 2],
}

impl Shallow {
    pub fn new(task: &Matmul) -> Option<Self> {
        let lanes = [(&task.left, task.k), (&task.right, task.n)].map(|(side, columns)| {
            if has_vectors(side, 4, side.column_stride, columns, side.row_stride) { 4 } else { 1 }
        });
        (task.k <= FEW && task.m.min(task.n) <= FEW).then_some(Self { depth: task.k, lanes })
    }

    /// A workgroup's work for each term of its sums, with the storing of them.
    pub fn work(&self, capabilities: &Capabilities, task: &Matmul) -> GpuWork {
        super::work(task, 1, 2) * (workgroup(capabilities) * self.lanes[1])
    }

    pub fn groups(&self, capabilities: &Capabilities, task: &Matmul) -> usize {
        (matrices(task) * task.m * task.n / self.lanes[1]).div_ceil(workgroup(capabilities))
    }
}

impl KernelSpec for (Shallow, MatmulSignature) {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (Shallow { depth, lanes }, signature) = *self;
        let k = &SourceBuilder::new(capabilities, workgroup(capabilities) as u32);
        let product = ProductView::new(k, signature);
        let result = k.global_thread(signature.index) * lanes[1];
        k.return_if(result.ge(product.results()));
        let [left, right] = product.lines_of(result);

        let factors: Vec<Val> = (0..depth).step_by(lanes[0]).flat_map(|i| left.load(i, lanes[0])).collect();
        let zeros = Lanes::from_elem(k.constant(sum_type(signature.input), 0), lanes[1]);
        let sums = factors.into_iter().enumerate().fold(zeros, |sums, (i, factor)| {
            let terms = right.load(i, lanes[1]).into_iter().zip(sums);
            terms
                .map(|(other, sum)| {
                    widen(signature.input, factor).mul_add(widen(signature.input, other), sum)
                })
                .collect()
        });
        product.output.store_vector(
            result,
            &sums.into_iter().map(|sum| narrow(signature.output, sum)).collect::<Lanes>(),
        );
        k.finish()
    }
}
