"""Fluids, whose steps have several stages."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field
from .registry import Program, program


@program
def lbm_d2q9(X: Library, ny: int, nx: int, steps: int) -> Program:
    CX, CY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)

    @X.step
    def step(f: Array, cx: Array, cy: Array, w: Array, solid: Array, opposite: Array) -> Array:
        rho = f.sum(0)
        ux, uy = (f * cx).sum(0) / rho, (f * cy).sum(0) / rho
        cu = 3.0 * (cx * ux + cy * uy)
        equilibrium = w * rho * (1.0 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        out = X.xp.where(solid, X.take(f, opposite), f - 1.25 * (f - equilibrium))
        return X.xp.stack([X.xp.roll(out[i], (CY[i], CX[i]), (0, 1)) for i in range(9)])

    def run(f: Array, *constants: Array) -> Arrays:
        return [X.loop(steps, lambda _, f: step(f, *constants), f)]

    cx, cy, w = (np.array(c, F).reshape(9, 1, 1) for c in (CX, CY, (16, 4, 4, 4, 4, 1, 1, 1, 1)))
    w = w / F(36)
    solid = (np.arange(ny)[:, None] - ny // 2) ** 2 + (np.arange(nx) - nx // 4) ** 2 < (ny // 8) ** 2
    f = w * (field((9, ny, nx), 1, 1.0, 0.01) + F(0.15) * cx)
    return run, [X.put(a) for a in (f, cx, cy, w, solid)] + [X.indices(np.array([0, 3, 4, 1, 2, 7, 8, 5, 6]))]
