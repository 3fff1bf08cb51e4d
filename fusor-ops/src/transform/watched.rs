//! Running a loop whole, or in stretches between which a callback looks at it.

use std::ops::ControlFlow;
use std::time::Duration;

use fusor_core::Result;
use web_time::Instant;

use super::{Leaves, Position, Repetition};
use crate::Tensor;

/// How long a watched loop aims to run between two reports.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// It is given the steps taken, and the state.
type Watch<'a> = &'a mut dyn FnMut(usize, &Leaves) -> ControlFlow<()>;

/// Gives where it ends, what it stacked, and the steps that it is known to have taken.
pub fn run_loop(
    repetition: &Repetition<'_>,
    watch: Option<Watch<'_>>,
) -> Result<(Position, Vec<Tensor>, usize)> {
    let ((recorded, mut position), &Repetition { steps, scanned, .. }) = (repetition.record()?, repetition);
    let Some(watch) = watch.filter(|_| steps > 0) else {
        let stacked = recorded.run(&mut position, scanned, 0..steps)?;
        return Ok((position, stacked, steps));
    };
    // Each new length of a stretch is planned anew, so there are few.
    let (mut done, mut stretch, mut parts) = (0, 1, Vec::new());
    let taken = loop {
        let (start, end) = (Instant::now(), steps.min(done + stretch));
        parts.push(recorded.run(&mut position, scanned, done..end)?);
        let (goes_on, taken) = recorded.wait_for(&position, &parts[parts.len() - 1])?.unwrap_or((true, end));
        done = end;
        if start.elapsed() < REPORT_INTERVAL / 2 {
            stretch *= 4;
        }
        if watch(taken, &position.state).is_break() || done == steps {
            break taken;
        }
        if !goes_on {
            recorded.skip_draws(&mut position, steps - done)?;
            break taken;
        }
    };
    let joined = |at: usize| crate::concat(&Vec::from_iter(parts.iter().map(|part| &part[at])), 0);
    Ok((position, (0..parts[0].len()).map(joined).collect::<Result<_>>()?, taken))
}
