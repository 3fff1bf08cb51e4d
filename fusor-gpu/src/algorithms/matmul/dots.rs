//! Matrix products as separate dot products, for shapes that reuse too little to tile, such as a matrix
//! times a vector. A team of threads computes each element straight from the buffers.

use fusor_core::Result;
use fusor_core::ir::{Matmul, Reduction, RegisterType, Storage};

use super::{MatmulSignature, ProductView, has_vectors, matrices, narrow, sum_type, widen};
use crate::algorithms::team::Monoid;
use crate::algorithms::workgroup;
use crate::kernel::{SourceBuilder, Val};
use crate::{BufferSlot, Capabilities, GpuWork, KernelSource, KernelSpec, LaunchList, Parameters};

/// The accesses that a thread has in flight, each with a sum of its own.
const UNROLL: usize = 4;

/// How a workgroup's threads are shared among its sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Teams {
    threads: usize,
    /// The threads for each sum.
    size: usize,
    /// Whether neighbouring threads work on one sum, or on neighbouring sums.
    adjacent: bool,
}

impl Teams {
    /// Teams that read `sums` sums of `terms` accesses well.
    fn new(capabilities: &Capabilities, sums: usize, terms: usize, adjacent: bool) -> Self {
        let threads = workgroup(capabilities);
        let useful = (terms / if adjacent { UNROLL } else { 4 * UNROLL }).max(1).next_power_of_two();
        let most = if adjacent { threads } else { threads / sums.next_power_of_two().min(32).min(threads) };
        Self { threads, size: useful.min(most), adjacent }
    }

    fn count(self) -> usize {
        self.threads / self.size
    }

    /// This thread's team, and its number in that.
    fn place(self, k: &SourceBuilder, index: RegisterType) -> [Val<'_>; 2] {
        match self.adjacent {
            true => [k.thread() / self.size, k.thread() % self.size],
            false => [k.thread() % self.count(), k.thread() / self.count()],
        }
        .map(|number| number.cast(index))
    }

    /// The sum of what `add` adds for `start`, `start + step` and so on below `end`, which only the
    /// first member of each team gets.
    fn sum<'k>(
        self,
        ty: RegisterType,
        start: Val<'k>,
        end: Val<'k>,
        step: usize,
        add: impl Fn(Val<'k>, Val<'k>) -> Val<'k>,
    ) -> Val<'k> {
        let (k, stride) = (start.builder(), self.size * step);
        let [_, member] = self.place(k, start.ty());
        let sums = [(); UNROLL].map(|()| k.var(k.constant(ty, 0)));
        let position = k.var(start + member * step);
        k.repeat(|| {
            let first = position.get();
            k.break_if((first + (UNROLL - 1) * stride).ge(end));
            sums.iter().enumerate().for_each(|(i, sum)| sum.set(add(sum.get(), first + i * stride)));
            position.set(first + UNROLL * stride);
        });
        k.for_range(position.get(), end, stride, |position| sums[0].set(add(sums[0].get(), position)));

        let monoid = Monoid { op: Reduction::Sum, ty };
        let mut sum = monoid.reduce(&sums.map(|sum| sum.get()));
        let (shared, spacing) = (k.shared(ty, self.threads), if self.adjacent { 1 } else { self.count() });
        let mut members = self.size;
        while members > 1 {
            let ways = members.min(8);
            members /= ways;
            // A thread overwrites only the element that it alone reads.
            k.when(member.lt(members * ways), || shared.store(k.thread(), sum));
            k.barrier();
            sum = k.guarded(member.lt(members), sum, || {
                monoid.reduce(
                    &(0..ways)
                        .map(|way| shared.skip(way * members * spacing).load(k.thread()))
                        .collect::<Vec<_>>(),
                )
            });
        }
        sum
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dots {
    teams: Teams,
    /// The elements in an access along the contracted axis.
    lanes: usize,
}

impl Dots {
    pub fn new(capabilities: &Capabilities, task: &Matmul) -> Self {
        let (left, right) = (&task.left, &task.right);
        let sides = [
            (left, task.m, left.row_stride, left.column_stride),
            (right, task.n, right.column_stride, right.row_stride),
        ];
        let vectors = sides.iter().all(|&(side, lines, line_stride, depth_stride)| {
            has_vectors(side, 4, depth_stride, task.k, if lines == 1 { 0 } else { line_stride })
        });
        // The larger input decides which way neighbouring threads go.
        let (_, lines, line_stride, depth_stride) = sides[usize::from(task.n > task.m)];
        let (adjacent, lanes) = (lines == 1 || depth_stride <= line_stride, if vectors { 4 } else { 1 });
        Self {
            teams: Teams::new(capabilities, matrices(task) * task.m * task.n, task.k / lanes, adjacent),
            lanes,
        }
    }

    /// The workgroups for one part.
    pub fn groups(&self, task: &Matmul) -> usize {
        (matrices(task) * task.m * task.n).div_ceil(self.teams.count())
    }

    /// A workgroup's work for each term of its sums.
    pub fn work(&self, task: &Matmul) -> GpuWork {
        super::work(task, 1, 2) * self.teams.count()
    }

    pub fn part_len(&self, capabilities: &Capabilities, task: &Matmul) -> usize {
        // Bounding each serial run bounds the rounding error of a long dot product.
        const MOST_STEPS: usize = 256;
        const FEWEST_STEPS: usize = 16;
        const GROUPS_PER_UNIT: usize = 16;
        let step = self.teams.size * self.lanes * UNROLL;
        let parts = (capabilities.compute_units as usize * GROUPS_PER_UNIT / self.groups(task)).max(1);
        task.k.div_ceil(step).div_ceil(parts).clamp(FEWEST_STEPS, MOST_STEPS) * step
    }
}

impl KernelSpec for (Dots, MatmulSignature) {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let (Dots { teams, lanes }, signature) = *self;
        let k = &SourceBuilder::new(capabilities, teams.threads as u32);
        let product = ProductView::new(k, signature);
        let results = product.results();
        let (part, group) = k.flat_group().cast(signature.index).div_rem(results.div_ceil(teams.count()));
        let (start, end) = product.range_of(part);
        let [team, member] = teams.place(k, signature.index);
        let result = group * teams.count() + team;
        let lines = product.lines_of(result.min(results - 1));

        let sum = teams.sum(sum_type(signature.input), start, end, lanes, |sum, depth| {
            let [left, right] = lines.map(|line| line.load(depth, lanes));
            left.into_iter()
                .zip(right)
                .fold(sum, |sum, (a, b)| widen(signature.input, a).mul_add(widen(signature.input, b), sum))
        });
        k.when(member.eq(0) & result.lt(results), || {
            product.output.store(part * results + result, narrow(signature.output, sum))
        });
        k.finish()
    }
}

/// Adds the kernel that sums the `parts` of each of `results` elements, from one of the `buffers` to the other.
pub fn add_sum(
    launches: &mut LaunchList,
    capabilities: &Capabilities,
    signature: MatmulSignature,
    [parts, results]: [usize; 2],
    buffers: [BufferSlot; 2],
) -> Result<()> {
    let teams = Teams::new(capabilities, results, parts, results == 1);
    let grid = capabilities.flat_grid(results.div_ceil(teams.count()))?;
    let parameters = Parameters::of(signature.index, [parts, results]);
    launches.add("matmul: sum the parts", SumParts(teams, signature), grid, &buffers, parameters);
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SumParts(Teams, MatmulSignature);

impl KernelSpec for SumParts {
    fn source(&self, capabilities: &Capabilities) -> KernelSource {
        let Self(teams, signature) = *self;
        let k = &SourceBuilder::new(capabilities, teams.threads as u32);
        let (input, output) =
            (k.input(Storage::of(signature.input)), k.output(Storage::of(signature.output)));
        let [parts, results] = k.parameters(signature.index);
        let [team, member] = teams.place(k, signature.index);
        let result = k.flat_group().cast(signature.index) * teams.count() + team;
        let first = result.min(results - 1);
        let sum = teams.sum(sum_type(signature.input), parts.like(0), parts, 1, |sum, part| {
            sum + input.load(first + part * results)
        });
        k.when(member.eq(0) & result.lt(results), || output.store(result, narrow(signature.output, sum)));
        k.finish()
    }
}
