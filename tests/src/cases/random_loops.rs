//! Adding `eval` to a loop never helps much, and naming a value never hurts much. Both are checked on
//! random loops, by counts of bytes, plans and kernels.

use std::cell::RefCell;

use crate::prelude::*;

pub const CASES: &[Case] = cases![neither_eval_nor_a_name_matters];

type Field = Array<i32>;

/// A field is then larger than what pending work may always keep alive.
const SIDE: usize = 768;
const FIELD_BYTES: u64 = 4 * (SIDE * SIDE) as u64;
/// Enough for several cuts.
const STEPS: usize = 120;
/// A plain loop has a first, a steady and a last piece, each perhaps at three lists of starts.
const SPARE_PLANS: u64 = 9;

#[derive(Clone, Copy, Debug)]
enum Statement {
    Mix,
    Roll,
    Interior,
    Walls,
    Row,
    Column,
    Shift,
    Join,
    Accumulate,
    LogSum,
    LogSensors,
    LogRow,
}

const STATEMENTS: [Statement; 12] = {
    use Statement::*;
    [Mix, Roll, Interior, Walls, Row, Column, Shift, Join, Accumulate, LogSum, LogSensors, LogRow]
};

/// How a loop is written.
#[derive(Clone, Copy, Debug)]
struct Style {
    /// Whether each step ends by evaluating all that it made.
    evaluates: bool,
    /// Whether every intermediate has a name, which lives to the end of the step.
    names: bool,
}

struct State {
    fields: [Field; 2],
    sensors: Array<u32>,
    log: Vec<Field>,
}

impl State {
    /// Evaluates the fields, and the log from this entry on.
    fn evaluate(&self, device: &Device, entry: usize) -> Result<()> {
        let arrays = self.fields.iter().chain(&self.log[entry..]);
        device.resolve_batch(&Vec::from_iter(arrays.map(|array| array as &dyn AnyArray)))
    }

    fn execute(
        &mut self,
        statement: Statement,
        which: usize,
        step: usize,
        name: &dyn Fn(Field) -> Field,
    ) -> Result<()> {
        let [own, other] = self.fields.get_disjoint_mut([which, 1 - which]).expect("they are two");
        match statement {
            Statement::Mix => *own = name(&*own * 3) ^ name(&*other + 1),
            Statement::Roll => {
                *own = name(name(own.roll(1, 0)?) + name(own.roll(-1, 1)?)) - name(own.roll(1, 1)?)
            }
            Statement::Interior => {
                let slope = name(name(other.slice(s![2.., 1..-1])?) - name(other.slice(s![1..-1, ..-2])?));
                own.assign_add(s![1..-1, 1..-1], slope)?;
            }
            Statement::Walls => {
                own.assign(s![0], name(own.slice(s![1])?))?;
                own.assign(s![.., -1], 7)?;
            }
            Statement::Row => {
                own.assign(s![step + 1], name(name(own.slice(s![step])?) * 5) + name(other.slice(s![step])?))?
            }
            Statement::Column => own.assign_sub(s![.., step + 1], name(own.slice(s![.., step])?))?,
            Statement::Shift => own.assign_add(s![1..], name(other.slice(s![..-1])?))?,
            Statement::Join => {
                *own = name(concat(&[&name(own.slice(s![-1..])?), &name(own.slice(s![..-1])? + 1)], 0)?)
                    + &*other
            }
            Statement::Accumulate => *own += &*other,
            Statement::LogSum => self.log.push(name(&*own & 255).wrapping_sum(..)?),
            Statement::LogSensors => self.log.push(name(own.reshape([SIDE * SIDE])?).take(&self.sensors, 0)?),
            Statement::LogRow => self.log.push(name(own.slice(s![step])?).wrapping_sum(..)?),
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Cost {
    moved: u64,
    launched: u64,
    /// With the two fields.
    peak: u64,
    planned: u64,
}

fn run(cx: &Context, body: &[(Statement, usize)], style: Style) -> Outcome<(Vec<i32>, Cost)> {
    let device = cx.device();
    let field = |seed: i32| {
        Array::from_vec((0..(SIDE * SIDE) as i32).map(|i| i.wrapping_mul(seed)).collect(), [SIDE, SIDE])
    };
    let mut state = State {
        fields: [field(7919)?, field(104_729)?],
        sensors: Array::from_vec(vec![5, 70_001], [2])?,
        log: Vec::new(),
    };
    device.trim();
    let mut steps = || {
        for step in 0..STEPS {
            let (names, logged) = (RefCell::new(Vec::new()), state.log.len());
            for &(statement, which) in body {
                state.execute(statement, which, step, &|value| {
                    names.borrow_mut().extend(style.names.then(|| value.clone()));
                    value
                })?;
            }
            if style.evaluates {
                state.evaluate(&device, logged)?;
            }
        }
        state.evaluate(&device, 0)
    };
    let ((done, profile), counts) = cx.count(|| Ok(device.profile(&mut steps)))?;
    done?;
    let sums =
        state.fields.iter().chain(&state.log).map(|array| (array ^ (array >> 3)).wrapping_sum(..)?.item());
    let moved = profile.kernels.iter().map(|kernel| kernel.bytes).sum();
    let cost = Cost {
        moved,
        launched: counts.launched,
        peak: counts.peak + 2 * FIELD_BYTES,
        planned: counts.planned,
    };
    Ok((sums.collect::<Result<_>>()?, cost))
}

/// Whether `cost` is at most half as much again as `best`. Either may make one more pass over the fields.
fn is_near(cost: &Cost, best: &Cost) -> bool {
    let pairs =
        [(cost.moved, best.moved + 4 * FIELD_BYTES), (cost.launched, best.launched), (cost.peak, best.peak)];
    pairs.iter().all(|&(own, best)| 2 * own <= 3 * best) && cost.planned <= best.planned + SPARE_PLANS
}

fn neither_eval_nor_a_name_matters(cx: &Context) -> Outcome {
    cx.require_real_driver()?;
    let mut faults = Vec::new();
    for seed in 0..if cx.device().is_cpu() { 24 } else { 4 } {
        let mut random = fastrand::Rng::with_seed(seed);
        // `usize` would draw other bodies where it has 32 bits.
        let mut below = |end: usize| random.u64(..end as u64) as usize;
        let body = Vec::from_iter((0..1 + below(4)).map(|_| (STATEMENTS[below(STATEMENTS.len())], below(2))));
        let in_style = |evaluates, names| run(cx, &body, Style { evaluates, names });
        let [plain, evaluated, named, both] =
            [in_style(false, false)?, in_style(true, false)?, in_style(false, true)?, in_style(true, true)?];
        ensure!(
            [&evaluated, &named, &both].iter().all(|other| other.0 == plain.0),
            "{body:?} depends on its style"
        );
        // Both together may cost a copy, since a name that is alive at an `eval` keeps what an update writes over.
        let comparisons = [("eval helps", &plain, &evaluated), ("names hurt", &named, &plain)];
        for (fault, (_, cost), (_, best)) in
            comparisons.into_iter().filter(|(_, own, best)| !is_near(&own.1, &best.1))
        {
            faults.push(format!("{fault} in {body:?}: {cost:?} against {best:?}"));
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
