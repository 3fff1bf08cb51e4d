//! Finds out how a device's compiler rewrites float arithmetic, by running one small kernel.
//!
//! `(1 + 2^100) - 2^100` is 0 as written, so a compiler that gives 1 regroups sums. Each answer is exact
//! like that, and stays the same whether or not a driver contracts, flushes subnormals or rounds quotients
//! loosely. The kernel has no guards but those that every WGSL kernel has.

use fusor_core::ir::{Binary, Grid, Placement, RegisterType, Storage, Unary};
use fusor_core::{Error, Result, error};

use crate::driver::{Author, Direction, Driver};
use crate::kernel::{SourceBuilder, Val};
use crate::{Capabilities, Dialect, KernelSource, Liberties, Parameters, append_offsets};

const SETTING: &str = "FUSOR_GPU_MATHS";
/// Each thread has operands of its own, as elements of an array are. The first one's answers count.
const THREADS: usize = 32;

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;
const HUGE: f32 = (1_u128 << 100) as f32;
const TINY: f32 = 1.0 / HUGE;

/// A formula of an element and two scalars, its operands, and its answer. `true` is 1.
type Question = (for<'k> fn(Val<'k>, Val<'k>, Val<'k>) -> Val<'k>, [f32; 3], f32);

const NON_FINITE: &[Question] = &[
    (|x, a, _| x.lt(a), [NAN, 1.0, 0.0], 0.0),
    (|x, a, _| !x.lt(a), [NAN, 1.0, 0.0], 1.0),
    (|x, a, _| !x.ge(a), [NAN, 1.0, 0.0], 1.0),
    (|x, a, _| x.eq(a), [NAN, 1.0, 0.0], 0.0),
    (|x, a, _| x.ne(a), [NAN, 1.0, 0.0], 1.0),
    (|x, a, _| x.lt(a) | x.ge(a), [NAN, 1.0, 0.0], 0.0),
    (|x, a, _| x.max(a), [NAN, 1.0, 0.0], NAN),
    (|x, _, _| x.le(f64::INFINITY), [NAN, 0.0, 0.0], 0.0),
    (|x, _, _| x.lt(f64::INFINITY), [INFINITY, 0.0, 0.0], 0.0),
    (|x, a, _| multiply(x, a).eq(f64::INFINITY), [HUGE, HUGE, 0.0], 1.0),
    (|x, a, _| multiply(x, a).is_nan(), [INFINITY, 0.0, 0.0], 1.0),
    (|x, _, _| subtract(x, x).is_nan(), [INFINITY, 0.0, 0.0], 1.0),
    (|x, a, _| x.builder().binary(Binary::Div, a, x), [0.0, 1.0, 0.0], INFINITY),
    (|x, _, _| x.builder().unary(Unary::Sqrt, x), [INFINITY, 0.0, 0.0], INFINITY),
];

const SELECTIONS: &[Question] = &[
    (|x, a, _| x.lt(a).select(x, a), [NAN, 1.0, 0.0], 1.0),
    (|x, a, _| x.lt(a).select(x, a), [1.0, NAN, 0.0], NAN),
    (|x, a, _| x.ge(a).select(x, a), [1.0, NAN, 0.0], NAN),
];

const SUMS: &[Question] = &[
    (|x, a, b| add(add(x, a), b), [1.0, HUGE, -HUGE], 0.0),
    (|x, a, b| add(add(x, a), b), [HUGE, -HUGE, 1.0], 1.0),
    (|x, a, _| subtract(add(a, x), a), [1.0, HUGE, 0.0], 0.0),
    (|m, x, c| add(multiply(x, m), multiply(c, subtract(m.like(1.0), m))), [1.0, 1.0, -HUGE], 1.0),
    (|m, one, c| add(m, multiply(c, subtract(one, m))), [1.0, 1.0, -HUGE], 1.0),
    (|m, x, c| add(multiply(x, m), subtract(c, multiply(c, m))), [1.0, 1.0, -HUGE], 1.0),
    (|x, a, b| multiply(add(x, a), b), [HUGE, -HUGE, HUGE], 0.0),
];

const PRODUCTS: &[Question] = &[
    (|x, a, b| multiply(multiply(x, a), b), [TINY, HUGE, HUGE], HUGE),
    (|x, a, _| multiply(multiply(x, a), multiply(x, a)), [HUGE, TINY, 0.0], 1.0),
    (|x, a, b| multiply(multiply(x, a), multiply(x, b)), [HUGE, TINY, TINY], 1.0),
    (|x, a, b| add(multiply(x, a), multiply(x, b)), [0.25, f32::MAX, f32::MAX], f32::MAX / 2.0),
];

const TOPICS: [&[Question]; 4] = [NON_FINITE, SELECTIONS, SUMS, PRODUCTS];

fn add<'k>(a: Val<'k>, b: Val<'k>) -> Val<'k> {
    a.builder().binary(Binary::Add, a, b)
}

fn subtract<'k>(a: Val<'k>, b: Val<'k>) -> Val<'k> {
    a.builder().binary(Binary::Sub, a, b)
}

fn multiply<'k>(a: Val<'k>, b: Val<'k>) -> Val<'k> {
    a.builder().binary(Binary::Mul, a, b)
}

fn questions() -> impl Iterator<Item = &'static Question> {
    TOPICS.into_iter().flatten()
}

/// Whether the user has said that drivers may take liberties, whatever they promise.
pub fn is_maths_in_doubt() -> bool {
    std::env::var_os(SETTING).is_some_and(|value| value == "probe" || value == "guard")
}

/// The liberties that the kernels of a newly opened `driver` must guard against.
///
/// OpenCL and CUDA promise to take none unless they are told to, so they are not asked by default.
pub fn probe(driver: &impl Driver) -> Result<Liberties> {
    let Capabilities { dialect, liberties: known, .. } = *driver.capabilities();
    match std::env::var_os(SETTING).filter(|value| !value.is_empty()) {
        None if dialect != Dialect::Wgsl || known == Liberties::ALL => return Ok(known),
        None => {}
        Some(value) if value == "probe" => {}
        Some(value) if value == "guard" => return Ok(Liberties::ALL),
        Some(value) if value == "trust" => return Ok(Liberties::NONE),
        Some(value) => {
            let reason = format_args!("it is {value:?}; set it to probe, guard or trust, or unset it");
            return Err(error::invalid(SETTING, reason));
        }
    }
    let liberties = match ask(driver) {
        Ok(answers) => judge(&answers),
        Err(error @ Error::DeviceLost { .. }) => return Err(error),
        Err(error) => {
            tracing::warn!(%error, "the compiler could not be probed, so every guard is on");
            Liberties::ALL
        }
    };
    tracing::debug!(?liberties, "probed the compiler");
    Ok(liberties)
}

fn source(capabilities: &Capabilities) -> KernelSource {
    let k = SourceBuilder::new(
        &Capabilities { liberties: Liberties::NONE, ..capabilities.clone() },
        THREADS as u32,
    );
    let answers = k.output(Storage::Word(RegisterType::F32));
    for (number, (formula, ..)) in questions().enumerate() {
        // No two questions share an operand, because a compiler leaves shared work alone.
        let element = (k.parameter(RegisterType::U32) + k.thread()).bitcast(RegisterType::F32);
        let [a, b] = k.parameters(RegisterType::F32);
        answers.skip(number * THREADS).store(k.thread(), formula(element, a, b).cast(RegisterType::F32));
    }
    k.finish()
}

/// The device's answer to each question.
fn ask<D: Driver>(driver: &D) -> Result<Vec<f32>> {
    let operands =
        questions().flat_map(|(_, operands, _)| operands.map(|operand| operand.to_bits() as usize));
    let mut block = Parameters::of(RegisterType::U32, operands).block(&[]);
    if driver.capabilities().dialect == Dialect::OpenCl {
        append_offsets(&mut block, [0]);
    }
    let (kernel, _) = driver.compile(&source(driver.capabilities()), Author::Fusor)?;
    let mut bytes = vec![0; questions().count() * THREADS * size_of::<f32>()];
    let buffer = driver.allocate(bytes.len(), Placement::Device)?;
    let mut staging = driver.staging(bytes.len(), Direction::Download)?;
    let grid = Grid { groups: [1; 3], threads: [THREADS as u32, 1, 1] };
    // SAFETY: the block has the kernel's parameters in order, and each thread writes floats of its own, which
    // both buffers have room for. The staging buffer is collected only after the read has been waited for.
    unsafe {
        driver.dispatch(&kernel, &[(&buffer, 0)], block, grid)?;
        driver.wait(&driver.read((&buffer, 0), &mut staging, bytes.len(), false)?)?;
        driver.collect(&mut staging, 0, &mut bytes)?;
    }
    Ok(bytes.as_chunks().0.iter().step_by(THREADS).map(|&word| f32::from_ne_bytes(word)).collect())
}

fn judge(answers: &[f32]) -> Liberties {
    let mut answers = answers.iter();
    let [assumes_finite, merges_selections, regroups_sums, regroups_products] = TOPICS.map(|topic| {
        let marked = topic.iter().zip(&mut answers).enumerate();
        let wrong: Vec<_> = marked
            .filter(|&(_, (&(.., right), &given))| given != right && !(given.is_nan() && right.is_nan()))
            .map(|(number, (_, given))| (number, given))
            .collect();
        tracing::trace!(?wrong, "marked a topic");
        !wrong.is_empty()
    });
    // That is fast maths, which may take any liberty, whether or not it took it here.
    if assumes_finite && (regroups_sums || regroups_products) {
        Liberties::ALL
    } else {
        Liberties { assumes_finite, merges_selections, regroups_sums, regroups_products }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is made of a driver that gives -1 for the first question of each of these topics.
    fn judged(failed: &[usize]) -> Liberties {
        let mut answers: Vec<_> = questions().map(|&(.., right)| right).collect();
        for &topic in failed {
            answers[TOPICS[..topic].iter().map(|questions| questions.len()).sum::<usize>()] = -1.0;
        }
        judge(&answers)
    }

    #[test]
    fn a_wrong_answer_turns_on_its_own_guard() {
        let none = Liberties::NONE;
        assert_eq!(judged(&[]), none);
        assert_eq!(judged(&[0]), Liberties { assumes_finite: true, ..none });
        assert_eq!(judged(&[1]), Liberties { merges_selections: true, ..none });
        assert_eq!(judged(&[2]), Liberties { regroups_sums: true, ..none });
        assert_eq!(judged(&[3]), Liberties { regroups_products: true, ..none });
        assert_eq!(judged(&[0, 3]), Liberties::ALL);
    }
}
