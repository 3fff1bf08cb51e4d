"""Making images, and measuring them."""

import numpy as np

from libraries import Array, Arrays, Library

from .inputs import F, field
from .registry import Program, program


@program
def harris_corners(X: Library, frames: int, n: int) -> Program:
    def smooth_down(a: Array) -> Array:
        return 0.25 * (a[:, :-2] + 2.0 * a[:, 1:-1] + a[:, 2:])

    def smooth_across(a: Array) -> Array:
        return 0.25 * (a[:, :, :-2] + 2.0 * a[:, :, 1:-1] + a[:, :, 2:])

    def blur(a: Array) -> Array:
        return smooth_across(smooth_down(a))

    @X.step
    def run(film: Array) -> Arrays:
        soft = blur(film)
        gx, gy = smooth_down(soft[:, :, 2:] - soft[:, :, :-2]), smooth_across(soft[:, 2:] - soft[:, :-2])
        xx, yy, xy = blur(gx * gx), blur(gy * gy), blur(gx * gy)
        response = xx * yy - xy * xy - 0.04 * (xx + yy) ** 2
        centre = response[:, 1:-1, 1:-1]
        vertical = X.xp.maximum(response[:, :-2, 1:-1], response[:, 2:, 1:-1])
        horizontal = X.xp.maximum(response[:, 1:-1, :-2], response[:, 1:-1, 2:])
        strongest = X.xp.amax(response, (1, 2))[:, None, None]
        is_corner = (centre > X.xp.maximum(vertical, horizontal)) & (centre > 0.01 * strongest)
        return [X.xp.where(is_corner, centre, 0.0)]

    return run, [X.put(field((frames, n, n), 1, 0.0, 255.0))]


@program
def sphere_tracing(X: Library, n: int, steps: int) -> Program:
    near, far = 1e-3, 12.0

    def clearance(x: Array, y: Array, z: Array) -> Array:
        ball = X.xp.sqrt(x * x + y * y + z * z) - 0.8
        ring = X.xp.sqrt((X.xp.sqrt(x * x + z * z) - 1.5) ** 2 + (y + 0.5) ** 2) - 0.3
        return X.xp.minimum(X.xp.minimum(ball, ring), y + 1.0)

    @X.step
    def rays(u: Array, v: Array) -> Arrays:
        dz = 1.0 / X.xp.sqrt(u * u + v * v + 1.0)
        return u * dz, v * dz, dz

    @X.step
    def step(depth: Array, dx: Array, dy: Array, dz: Array) -> Array:
        gap = clearance(depth * dx, depth * dy, depth * dz - 4.0)
        return X.xp.where((gap > near) & (depth < far), depth + gap, depth)

    def run(u: Array, v: Array) -> Arrays:
        direction = rays(u, v)
        return [X.xp.clip(X.loop(steps, lambda _, depth: step(depth, *direction), X.zeros(n, n)), None, far)]

    ramp = (np.arange(n, dtype=F) + F(0.5)) / F(n) - F(0.5)
    return run, [X.put(ramp.reshape(1, n)), X.put(ramp.reshape(n, 1))]


@program
def mutual_information(X: Library, bands: int, pixels: int) -> Program:
    bins = 32

    def bin_of(a: Array) -> Array:
        return X.cast(X.xp.clip(a * bins, 0.0, bins - 1.0), "int32")

    @X.step
    def shared(rows: Array, band: Array) -> Array:
        counts = X.bincount(rows + bin_of(band), bins * bins)
        joint = X.cast(counts, "float32").reshape(bins, bins) / pixels
        independent = joint.sum(1)[:, None] * joint.sum(0)
        ratio = X.xp.where(joint > 0.0, joint / X.xp.clip(independent, 1e-20, None), 1.0)
        return (joint * X.xp.log(ratio)).sum()

    def run(reference: Array, image: Array) -> Arrays:
        rows = bin_of(reference) * bins
        return [X.loop(bands, lambda k, information: X.set(information, k, shared(rows, image[k])), X.zeros(bands))]

    reference = field((pixels,), 1)
    return run, [X.put(reference), X.put(F(0.75) * reference + F(0.25) * field((bands, pixels), 2))]
