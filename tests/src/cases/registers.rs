//! The NEON loops of the benchmark's twelve expressions keep their values in registers.
//!
//! An emulator's times say nothing, but it assembles the same code as hardware does. With
//! `FUSOR_PRINT_LOOPS=FILE` the counts of every loop are written there.

#[path = "../../../bench/src/formulas.rs"]
mod formulas;

use std::sync::{Arc, Mutex};

use fusor_core::ir::Task;
use fusor_core::runtime::{Executor, Launch, Prepared};

use crate::harness::intercept::{Diverted, Hooks, intercept};
use crate::prelude::*;

pub const CASES: &[Case] = cases![the_twelve_expressions_spill_nothing];

/// The text of each kernel that has been prepared.
static SOURCES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Prepares tasks but launches none, so that the benchmark's own sizes cost nothing.
#[derive(Default)]
struct Listed;

impl Hooks for Listed {
    fn prepare(&self, real: &Arc<dyn Executor>, task: &Task) -> Result<Box<dyn Prepared>> {
        let real = real.prepare(task)?;
        SOURCES.lock().unwrap().extend(real.describe().into_iter().filter_map(|kernel| kernel.source));
        Ok(Box::new(Diverted { real, divert: |_: Launch<'_>| Some(Ok(())) }))
    }
}

type Formula = fn(&[Array<f32>]) -> Result<()>;

fn together<const N: usize>(results: [Array<f32>; N]) -> Result<()> {
    Device::cpu().resolve_batch(&results.each_ref().map(|result| result as _))
}

const FLAT: &[usize] = &[1 << 24];
const GRID: &[usize] = &[4096, 4096];
const ROWS: &[usize] = &[8192, 2048];

const EXPRESSIONS: [(&str, &[&[usize]], Formula); 12] = [
    ("chain", &[FLAT; 3], |x| formulas::chain(&x[0], &x[1], &x[2]).eval()),
    ("black_scholes", &[FLAT; 3], |x| together(formulas::black_scholes(&x[0], &x[1], &x[2]))),
    ("distance", &[FLAT; 2], |x| formulas::distance(&x[0], &x[1])?.eval()),
    ("column_sum", &[GRID], |x| x[0].sum(0)?.eval()),
    ("softmax", &[ROWS], |x| formulas::softmax(&x[0])?.eval()),
    ("layer_norm", &[ROWS, &[2048], &[2048]], |x| formulas::layer_norm(&x[0], &x[1], &x[2])?.eval()),
    ("transpose_add", &[GRID; 2], |x| (&x[0] + x[1].t()).eval()),
    ("heat", &[GRID], |x| formulas::heat(&x[0])?.eval()),
    ("cg_step", &[GRID; 3], |x| together(formulas::cg_step(&x[0], &x[1], &x[2])?)),
    ("nbody", &[&[4096], &[4096], &[4096], &[4096]], |x| {
        together(formulas::nbody(&x[0], &x[1], &x[2], &x[3])?)
    }),
    ("nearest_centre", &[&[1 << 16, 16], &[64, 16]], |x| formulas::nearest_centre(&x[0], &x[1])?.eval()),
    ("tiny", &[&[1024], &[1024]], |x| formulas::tiny(&x[0], &x[1]).eval()),
];

fn the_twelve_expressions_spill_nothing(cx: &Context) -> Outcome {
    if fusor_cpu::engine()?.to_string() != "neon" {
        return skip("only NEON's loops are counted");
    }
    cx.in_new_process(&[], || {
        intercept::<Listed>();
        if !cx.device().is_cpu() {
            return skip("only the CPU has these loops");
        }
        fusor::set_device(&cx.device());
        let mut report = String::new();
        for (name, shapes, formula) in EXPRESSIONS {
            let input = |shape: &&[usize]| Array::from_vec(vec![0.0; shape.iter().product()], *shape);
            formula(&shapes.iter().map(input).collect::<Result<Vec<_>>>()?)?;
            let source = std::mem::take(&mut *SOURCES.lock().unwrap()).concat();
            let loops = Vec::from_iter(source.lines().filter_map(|line| line.strip_prefix("inner loop: ")));
            ensure!(!loops.is_empty() && !source.contains("interpreter"), "{name}:\n{source}");
            report.extend(loops.iter().map(|counts| format!("{name}: {counts}\n")));
        }
        if let Some(file) = std::env::var_os("FUSOR_PRINT_LOOPS") {
            std::fs::write(file, &report)?;
        }
        ensure!(report.lines().all(|counts| counts.ends_with(" 0 spills")), "{report}");
        Ok(())
    })
}
