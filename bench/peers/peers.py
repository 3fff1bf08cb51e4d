"""Speaks for one Python library in fusor's benchmark: peers.py LIBRARY cpu|gpu

The messages, the inputs and the way of timing are those of src/protocol.rs.
"""

import json
import math
import os
import statistics
import sys
import time

import numpy as np

# The library's array module, and the two functions that not all of them keep there.
xp = erf = sorted_copy = None


def copy(a):
    return xp.abs(a)  # The inputs are positive, and a compiler would drop `a * 1.0`.


def chain(a, b, c):
    return a * b + 2.0 * c - xp.sqrt(xp.abs(a - b)) / (c + 1.0)


def black_scholes(spot, strike, years):
    rate, vol = 0.02, 0.3
    spread = vol * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    n1, n2 = (0.5 + 0.5 * erf(d / math.sqrt(2)) for d in (d1, d1 - spread))
    present = strike * xp.exp(-rate * years)
    return spot * n1 - present * n2, present * (1.0 - n2) - spot * (1.0 - n1)


def distance(a, b):
    return xp.sqrt(((a - b) * (a - b)).sum())


def column_sum(a):
    return a.sum(0)


def softmax(a):
    e = xp.exp(a - xp.amax(a, 1)[:, None])
    return e / e.sum(1)[:, None]


def layer_norm(a, gain, bias):
    centred = a - a.mean(1)[:, None]
    return centred / xp.sqrt((centred * centred).mean(1)[:, None] + 1e-5) * gain + bias


def transpose_add(a, b):
    return a + b.T


def neighbours(u):
    return xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)


def heat(u):
    return u + 0.2 * (neighbours(u) - 4.0 * u)


def cg_step(x, r, p):
    q = 4.1 * p - neighbours(p)
    rr = (r * r).sum()
    alpha = rr / (p * q).sum()
    r = r - alpha * q
    return x + alpha * p, r, r + (r * r).sum() / rr * p


def nbody(x, y, z, mass):
    dx, dy, dz = x[None] - x[:, None], y[None] - y[:, None], z[None] - z[:, None]
    r2 = dx * dx + dy * dy + dz * dz + 1e-3
    pull = mass[None] / (r2 * xp.sqrt(r2))
    return (dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)


def nearest_centre(points, centres):
    d = points[:, None] - centres[None]
    return (d * d).sum(2).argmin(1)


def tiny(a, b):
    return xp.tanh(a * 0.99 + b) - a * b


def matmul(a, b):
    return a @ b


def matmul_f16(a, b):
    return a @ b


def cumsum(a):
    return a.cumsum(0)


def sort(a):
    return sorted_copy(a)


def fft(a):
    return xp.fft.rfft(a)


class NumPy:
    """What the benchmark needs of a library besides its array functions."""

    def __init__(self, gpu):
        import scipy.special

        self.module, self.erf, self.sort, self.version = np, scipy.special.erf, np.sort, np.__version__

    def counters(self, start, stop):
        return self.module.arange(start, stop, dtype=np.uint32)

    def wrapped(self, product):
        return product

    def cast(self, a, dtype):
        return a.astype(dtype)

    def upload(self, a):
        return self.module.asarray(a)

    def download(self, a):
        return np.asarray(a)

    def compile(self, function):
        return function

    def wait(self, result):
        pass

    def release(self):
        """Hands cached device memory back, since the other contestants share the device."""


class CuPy(NumPy):
    def __init__(self, gpu):
        import cupy
        import cupyx.scipy.special

        self.module, self.erf, self.sort, self.version = cupy, cupyx.scipy.special.erf, cupy.sort, cupy.__version__

    def download(self, a):
        return a.get()

    def wait(self, result):
        self.module.cuda.Device().synchronize()

    def release(self):
        self.module.get_default_memory_pool().free_all_blocks()


class Jax(NumPy):
    def __init__(self, gpu):
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        self.module, self.erf, self.sort, self.version = jax.numpy, jax.lax.erf, jax.numpy.sort, jax.__version__
        self.compile, self.wait, self.upload = jax.jit, jax.block_until_ready, jax.device_put

    def download(self, a):
        # An array keeps its first download, so each call reads a new copy on the device.
        return np.asarray(a.copy())


class Torch(NumPy):
    def __init__(self, gpu):
        import torch

        self.module, self.erf, self.version = torch, torch.erf, str(torch.__version__)
        self.sort = lambda a: torch.sort(a).values
        self.device = "cuda" if gpu else "cpu"
        if gpu:
            torch.cuda.init()
            self.wait, self.release = lambda _: torch.cuda.synchronize(), torch.cuda.empty_cache

    def counters(self, start, stop):
        return self.module.arange(start, stop, device=self.device)

    def wrapped(self, product):
        return product & 0xFFFFFFFF  # torch has no arithmetic on uint32

    def cast(self, a, dtype):
        return a.to(getattr(self.module, dtype))

    def upload(self, a):
        return self.module.from_numpy(a).to(self.device)

    def download(self, a):
        return a.cpu().numpy()


class TorchCompile(Torch):
    def compile(self, function):
        return self.module.compile(function, dynamic=False)


class Peer:
    def __init__(self, library):
        self.library, self.streams, self.functions = library, {}, {}

    def stream(self, index, length):
        """The first `length` values of input number `index`."""
        if len(self.streams.get(index, ())) < length:
            x = self.library.counters(index << 28, (index << 28) + length)
            for shift, factor in (16, 0x21F0AAAD), (15, 0x735A2D97):
                x = self.library.wrapped((x ^ (x >> shift)) * factor)
            self.streams[index] = self.library.cast(x >> 8, "float32") * 2.0**-24 + 0.1
        return self.streams[index][:length]

    def bind(self, job):
        """A job's function and its stored inputs."""
        library, formula = self.library, job["formula"]
        inputs = [self.stream(i, math.prod(shape)).reshape(shape) for i, shape in enumerate(job["shapes"])]
        if formula == "matmul_f16":
            inputs = [library.cast(a, "float16") for a in inputs]
        library.wait(inputs)
        if formula == "upload":
            return library.upload, [np.array(library.download(inputs[0]))]
        if formula == "download":
            return library.download, inputs
        if formula not in self.functions:
            self.functions[formula] = library.compile(globals()[formula])
        return self.functions[formula], inputs

    def sample(self, function, inputs, calls):
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*inputs)
        self.library.wait(result)
        return (time.perf_counter() - start) * 1e3, result

    def prepare(self, job):
        return {"status": "prepared", "first_ms": self.sample(*self.bind(job), 1)[0]}

    def time(self, job, positions):
        run = *self.bind(job), job["calls"]
        warm_up = self.sample(*run)[0]
        times = [warm_up, self.sample(*run)[0]] if warm_up > 500 else [self.sample(*run)[0] for _ in range(6)]
        last, result = self.sample(*run)
        outputs = result if isinstance(result, tuple) else (result,)
        values = [self.read(output, np.array(at)) for output, at in zip(outputs, positions)]
        return {"status": "timed", "ms": statistics.median([*times, last]) / job["calls"], "values": values}

    def read(self, output, positions):
        values = output.reshape(-1)[positions]
        values = values if isinstance(values, np.ndarray) else self.library.download(values)
        return (values.view(np.float32) if np.iscomplexobj(values) else values).astype(float).tolist()


def failure(error):
    return {"status": "failed", "reason": f"{type(error).__name__}: {error}"}


def main(name, where):
    global xp, erf, sorted_copy
    # Libraries print; only replies may reach the real standard output.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(reply):
        print(json.dumps(reply), file=replies, flush=True)

    libraries = {"numpy": NumPy, "cupy": CuPy, "jax.jit": Jax, "torch": Torch, "torch.compile": TorchCompile}
    try:
        library = libraries[name](where == "gpu")
    except Exception as error:
        return send(failure(error))
    xp, erf, sorted_copy = library.module, library.erf, library.sort
    send({"status": "started", "version": library.version})
    peer = Peer(library)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(peer, request.pop("verb"))(**request)
        except Exception as error:
            reply = failure(error)
        library.release()
        send(reply)


if __name__ == "__main__":
    main(*sys.argv[1:])
