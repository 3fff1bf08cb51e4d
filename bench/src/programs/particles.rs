//! Particles, and other systems of ordinary differential equations.

use fusor::prelude::*;
use fusor::{iterate, scan};

use super::forms::{Runs, with_clones};
use super::inputs::field;
use super::{A, Sizes};

/// Rows to scan over, for a loop that logs but reads nothing: `iterate` stacks no results.
fn step_numbers(steps: usize) -> Result<Array<u32>> {
    Array::arange(0, steps as u32, 1)
}

/// Kick, drift, kick, with the total energy after each step.
pub fn nbody_leapfrog([n, steps, _]: Sizes) -> Result<Runs> {
    const DT: f32 = 0.01;
    const SOFTENING: f32 = 0.01;
    fn acceleration(position: &A, mass: &A) -> Result<A> {
        let apart = position.expand_dims(0)? - position.expand_dims(1)?;
        let r2 = apart.square().sum(-1)? + SOFTENING;
        (&apart * (mass / (&r2 * r2.sqrt())).expand_dims(-1)?).sum(1)
    }
    fn energy(position: &A, velocity: &A, mass: &A) -> Result<A> {
        let r2 = (position.expand_dims(0)? - position.expand_dims(1)?).square().sum(-1)? + SOFTENING;
        let potential = (mass.expand_dims(1)? * mass / r2.sqrt()).triu(1)?.sum(..)?;
        Ok(0.5 * (mass * velocity.square().sum(-1)?).sum(..)? - potential)
    }
    let (position, velocity) = (field(&[n, 3], 1, -1.0, 2.0)?, field(&[n, 3], 2, -0.1, 0.2)?);
    let mass = field(&[n], 3, 0.5 / n as f32, 1.0 / n as f32)?;
    let plain = with_clones!([position, velocity, mass], move || {
        let (mut position, mut velocity, mut energies) =
            (position.clone(), velocity.clone(), A::zeros([steps])?);
        let mut pull = acceleration(&position, &mass)?;
        for step in 0..steps {
            velocity += 0.5 * DT * &pull;
            position += DT * &velocity;
            pull = acceleration(&position, &mass)?;
            velocity += 0.5 * DT * &pull;
            energies.assign(s![step], energy(&position, &velocity, &mass)?)?;
        }
        Ok(vec![position, velocity, energies])
    });
    let compiled = move || {
        let start = (position.clone(), velocity.clone(), acceleration(&position, &mass)?);
        let ((position, velocity, _), energies) =
            scan(&start, &step_numbers(steps)?, |(mut position, mut velocity, mut pull), _| {
                velocity += 0.5 * DT * &pull;
                position += DT * &velocity;
                pull = acceleration(&position, &mass)?;
                velocity += 0.5 * DT * &pull;
                let total = energy(&position, &velocity, &mass)?;
                Ok(((position, velocity, pull), total))
            })?;
        Ok(vec![position, velocity, energies])
    };
    Ok(Runs::new(plain, compiled))
}

/// Lorenz systems below the onset of chaos. The arrays are tiny, so this measures overhead.
pub fn rk4_ensemble([n, steps, _]: Sizes) -> Result<Runs> {
    const DT: f32 = 0.002;
    fn slope(state: &A, rho: &A) -> Result<A> {
        let (x, y, z) = (state.slice(s![0])?, state.slice(s![1])?, state.slice(s![2])?);
        stack(&[&(10.0 * (&y - &x)), &(&x * (rho - &z) - &y), &(&x * &y - 8.0 / 3.0 * &z)], 0)
    }
    let (state, rho) = (field(&[3, n], 1, 1.0, 4.0)?, field(&[n], 2, 2.0, 10.0)?);
    let plain = with_clones!([state, rho], move || {
        let mut state = state.clone();
        for _ in 0..steps {
            let k1 = slope(&state, &rho)?;
            let k2 = slope(&(&state + 0.5 * DT * &k1), &rho)?;
            let k3 = slope(&(&state + 0.5 * DT * &k2), &rho)?;
            let k4 = slope(&(&state + DT * &k3), &rho)?;
            state += DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        }
        Ok(vec![state])
    });
    let compiled = move || {
        let state = iterate(steps, &state, |state, _| {
            let k1 = slope(&state, &rho)?;
            let k2 = slope(&(&state + 0.5 * DT * &k1), &rho)?;
            let k3 = slope(&(&state + 0.5 * DT * &k2), &rho)?;
            let k4 = slope(&(&state + DT * &k3), &rho)?;
            Ok(state + DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4))
        })?;
        Ok(vec![state])
    };
    Ok(Runs::new(plain, compiled))
}

/// Charged particles in a magnetic bottle and an electric well, by Boris's method.
pub fn boris_push([n, steps, _]: Sizes) -> Result<Runs> {
    const DT: f32 = 0.05;
    fn parts(a: &A) -> Result<[A; 3]> {
        Ok([a.slice(s![.., 0])?, a.slice(s![.., 1])?, a.slice(s![.., 2])?])
    }
    fn cross(a: &A, b: &A) -> Result<A> {
        let ([ax, ay, az], [bx, by, bz]) = (parts(a)?, parts(b)?);
        stack(&[&(&ay * &bz - &az * &by), &(&az * &bx - &ax * &bz), &(&ax * &by - &ay * &bx)], 1)
    }
    let (position, velocity) = (field(&[n, 3], 1, -1.0, 2.0)?, field(&[n, 3], 2, -1.0, 2.0)?);
    let plain = with_clones!([position, velocity], move || {
        let (mut position, mut velocity) = (position.clone(), velocity.clone());
        for _ in 0..steps {
            let [x, y, z] = parts(&position)?;
            let magnetic = stack(&[&(-&x * &z), &(-&y * &z), &(2.0 + &z * &z)], 1)?;
            let (kick, turn) = (-0.25 * DT * &position, 0.5 * DT * magnetic);
            let before = &velocity + &kick;
            let halfway = &before + cross(&before, &turn)?;
            let scale = 2.0 / (1.0 + turn.square().sum(Keep(1))?);
            velocity = before + scale * cross(&halfway, &turn)? + kick;
            position += DT * &velocity;
        }
        Ok(vec![position, velocity])
    });
    let compiled = move || {
        let start = (position.clone(), velocity.clone());
        let (position, velocity) = iterate(steps, &start, |(mut position, mut velocity), _| {
            let [x, y, z] = parts(&position)?;
            let magnetic = stack(&[&(-&x * &z), &(-&y * &z), &(2.0 + &z * &z)], 1)?;
            let (kick, turn) = (-0.25 * DT * &position, 0.5 * DT * magnetic);
            let before = &velocity + &kick;
            let halfway = &before + cross(&before, &turn)?;
            let scale = 2.0 / (1.0 + turn.square().sum(Keep(1))?);
            velocity = before + scale * cross(&halfway, &turn)? + kick;
            position += DT * &velocity;
            Ok((position, velocity))
        })?;
        Ok(vec![position, velocity])
    };
    Ok(Runs::new(plain, compiled))
}

/// Coupled oscillators falling into step, with their coherence logged. The arrays are tiny.
pub fn kuramoto([n, steps, _]: Sizes) -> Result<Runs> {
    const DT: f32 = 0.01;
    const COUPLING: f32 = 1.5;
    let (phase, frequency) = (field(&[n], 1, -2.0, 4.0)?, field(&[n], 2, -0.5, 1.0)?);
    let plain = with_clones!([phase, frequency], move || {
        let (mut phase, mut coherence) = (phase.clone(), A::zeros([steps])?);
        for step in 0..steps {
            let (cos, sin) = (phase.cos(), phase.sin());
            let (x, y) = (cos.mean(..)?, sin.mean(..)?);
            phase += DT * (&frequency + COUPLING * (&y * cos - &x * sin));
            coherence.assign(s![step], (&x * &x + &y * &y).sqrt())?;
        }
        Ok(vec![phase, coherence])
    });
    let compiled = move || {
        let (phase, coherence) = scan(&phase, &step_numbers(steps)?, |mut phase, _| {
            let (cos, sin) = (phase.cos(), phase.sin());
            let (x, y) = (cos.mean(..)?, sin.mean(..)?);
            phase += DT * (&frequency + COUPLING * (&y * cos - &x * sin));
            Ok((phase, (&x * &x + &y * &y).sqrt()))
        })?;
        Ok(vec![phase, coherence])
    };
    Ok(Runs::new(plain, compiled))
}
