//! Particles, and other systems of ordinary differential equations.

use fusor::prelude::*;

use super::inputs::field;
use super::{A, Run, Sizes};

/// Kick, drift, kick, with the total energy after each step.
pub fn nbody_leapfrog([n, steps, _]: Sizes) -> Result<Run> {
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
    Ok(Box::new(move || {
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
    }))
}

/// Lorenz systems below the onset of chaos. The arrays are tiny, so this measures overhead.
pub fn rk4_ensemble([n, steps, _]: Sizes) -> Result<Run> {
    const DT: f32 = 0.002;
    fn slope(state: &A, rho: &A) -> Result<A> {
        let (x, y, z) = (state.slice(s![0])?, state.slice(s![1])?, state.slice(s![2])?);
        stack(&[&(10.0 * (&y - &x)), &(&x * (rho - &z) - &y), &(&x * &y - 8.0 / 3.0 * &z)], 0)
    }
    let (state, rho) = (field(&[3, n], 1, 1.0, 4.0)?, field(&[n], 2, 2.0, 10.0)?);
    Ok(Box::new(move || {
        let mut state = state.clone();
        for _ in 0..steps {
            let k1 = slope(&state, &rho)?;
            let k2 = slope(&(&state + 0.5 * DT * &k1), &rho)?;
            let k3 = slope(&(&state + 0.5 * DT * &k2), &rho)?;
            let k4 = slope(&(&state + DT * &k3), &rho)?;
            state += DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        }
        Ok(vec![state])
    }))
}
