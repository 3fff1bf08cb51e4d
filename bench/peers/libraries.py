"""What the benchmark needs of each library, beyond operators, slices and the names that they all share."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

# The libraries' arrays have no type in common.
Array = Any
Arrays = Sequence[Array]
Function = Callable[..., Any]


class Slices:
    """np.s_, which torch.compile cannot trace."""

    def __getitem__(self, where: Any) -> Any:
        return where


S = Slices()


class Library:
    """NumPy, and whatever the others do as it does."""

    # The array module.
    xp: Any
    # Only the libraries that differentiate have these.
    grad: Function
    vmap: Function
    relu: Function
    logsumexp: Function
    eye: Function

    def __init__(self, gpu: bool) -> None:
        import scipy.special

        self.xp, self.erf, self.version = np, scipy.special.erf, np.__version__

    def put(self, a: Array) -> Array:
        return self.xp.asarray(a)

    def indices(self, a: Array) -> Array:
        """Uploads integers as the type that the library indexes fastest with."""
        return self.put(a.astype(np.intp))

    def download(self, a: Array) -> Array:
        return np.asarray(a)

    def wait(self, result: Any) -> None:
        pass

    def release(self) -> None:
        """Hands cached device memory back, since the other contestants share the device."""

    def allow_f64(self, allowed: bool) -> None:
        """For a library that narrows f64 unless it is told otherwise."""

    def step(self, function: Function) -> Function:
        """Compiles one step of a program, if that is what the library compiles."""
        return function

    def whole(self, function: Function) -> Function:
        """Compiles a whole program, if that is what the library compiles."""
        return function

    def counters(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, dtype=np.uint32)

    def wrapped(self, product: Array) -> Array:
        return product

    def cast(self, a: Array, dtype: str) -> Array:
        return a.astype(dtype)

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a)

    def copy(self, a: Array) -> Array:
        return a.copy()

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32)

    def take(self, a: Array, indices: Array) -> Array:
        return a.take(indices, axis=0)

    def segment_sum(self, values: Array, rows: Array, starts: Array) -> Array:
        return self.xp.add.reduceat(values, starts)

    def scatter_sum(self, values: Array, indices: Array, length: int) -> Array:
        """The sum of the values at each index. The indices are in no order."""
        return self.xp.bincount(indices, values, length)

    def bincount(self, indices: Array, length: int) -> Array:
        return self.xp.bincount(indices, minlength=length)

    def rolling_mean(self, a: Array, window: int) -> Array:
        """The mean of each whole window along the rows of a matrix."""
        return self.xp.lib.stride_tricks.sliding_window_view(a, window, 1).mean(-1)

    def set(self, a: Array, where: Any, value: Array) -> Array:
        a[where] = value
        return a

    def add(self, a: Array, where: Any, value: Array) -> Array:
        part = a[where]
        part += value
        return a

    def loop(self, count: int, body: Function, state: Any) -> Any:
        for i in range(count):
            state = body(i, state)
        return state

    def scan(self, body: Function, carry: Arrays, inputs: Arrays, reverse: bool = False) -> Arrays:
        """Each level's carry, stacked."""
        outputs = [self.xp.empty_like(inputs[0]) for _ in carry]
        levels = range(len(inputs[0]))
        for k in reversed(levels) if reverse else levels:
            carry = body(*carry, *[a[k] for a in inputs])
            for output, row in zip(outputs, carry):
                output[k] = row
        return outputs

    def fold(self, body: Function, carry: Arrays, inputs: Arrays) -> Arrays:
        """The last carry."""
        for rows in zip(*inputs):
            carry = body(*carry, *rows)
        return carry

    def value_and_grad(self, function: Function, at: Arrays) -> Arrays:
        """The value and then the gradients, of a function that may call compiled steps."""
        raise NotImplementedError

    def peak_bytes(self, run: Function) -> int | None:
        """The most memory that a run adds to its inputs, if the library can tell."""
        return None

    def in_blocks(self, body: Function, a: Array, block: int) -> Array:
        """`body` of each block of rows, joined."""
        return self.xp.concatenate([body(a[start : start + block]) for start in range(0, len(a), block)])


class CuPy(Library):
    def __init__(self, gpu: bool) -> None:
        import cupy
        import cupyx.scipy.special

        self.xp, self.erf, self.version = cupy, cupyx.scipy.special.erf, cupy.__version__

    def indices(self, a: Array) -> Array:
        return self.put(a.astype(np.int32))

    def download(self, a: Array) -> Array:
        return a.get()

    def wait(self, result: Any) -> None:
        self.xp.cuda.Device().synchronize()

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def segment_sum(self, values: Array, rows: Array, starts: Array) -> Array:
        total = self.zeros(len(starts))
        self.xp.add.at(total, rows, values)
        return total

    def scatter_sum(self, values: Array, indices: Array, length: int) -> Array:
        total = self.xp.zeros(length, values.dtype)
        self.xp.add.at(total, indices, values)
        return total


class Torch(Library):
    def __init__(self, gpu: bool) -> None:
        import torch

        self.xp, self.erf, self.version = torch, torch.erf, str(torch.__version__)
        self.device = "cuda" if gpu else "cpu"
        self.grad, self.vmap, self.relu = torch.func.grad, torch.vmap, torch.relu
        self.logsumexp, self.eye = lambda a: torch.logsumexp(a, -1), lambda n: torch.eye(n, device=self.device)
        if gpu:
            torch.cuda.init()

    def put(self, a: Array) -> Array:
        return self.xp.from_numpy(np.ascontiguousarray(a)).to(self.device)

    def indices(self, a: Array) -> Array:
        return self.put(a.astype(np.int32 if self.device == "cuda" else np.int64))

    def download(self, a: Array) -> Array:
        return a.cpu().numpy()

    def wait(self, result: Any) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def release(self) -> None:
        if self.device == "cuda":
            self.xp.cuda.empty_cache()

    def counters(self, start: int, stop: int) -> Array:
        return self.xp.arange(start, stop, device=self.device)

    def wrapped(self, product: Array) -> Array:
        return product & 0xFFFFFFFF  # torch has no arithmetic on uint32

    def cast(self, a: Array, dtype: str) -> Array:
        return a.to(getattr(self.xp, dtype))

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a).values

    def copy(self, a: Array) -> Array:
        return a.clone()

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, device=self.device)

    def take(self, a: Array, indices: Array) -> Array:
        return a.index_select(0, indices)

    def segment_sum(self, values: Array, rows: Array, starts: Array) -> Array:
        return self.zeros(len(starts)).index_add_(0, rows, values)

    def scatter_sum(self, values: Array, indices: Array, length: int) -> Array:
        return values.new_zeros(length).index_add_(0, indices, values)

    def rolling_mean(self, a: Array, window: int) -> Array:
        return a.unfold(1, window, 1).mean(-1)

    def value_and_grad(self, function: Function, at: Arrays) -> Arrays:
        leaves = [a.detach().requires_grad_() for a in at]
        value = function(*leaves)
        return [value.detach(), *self.xp.autograd.grad(value, leaves)]

    def peak_bytes(self, run: Function) -> int | None:
        profiler = self.xp.profiler
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
            run()
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        changes = [e.nbytes() for e in events if e.name() == "[memory]" and e.device_type().name.lower() == self.device]
        return max(accumulate(changes), default=0)


class TorchCompile(Torch):
    def step(self, function: Function) -> Function:
        return self.xp.compile(function, dynamic=False)


class Jax(Library):
    def __init__(self, gpu: bool) -> None:
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.xp, self.erf, self.version = jax, jax.numpy, jax.lax.erf, jax.__version__
        self.grad, self.vmap, self.relu = jax.grad, jax.vmap, jax.nn.relu
        self.logsumexp, self.eye = lambda a: jax.nn.logsumexp(a, -1), jax.numpy.eye

    def put(self, a: Array) -> Array:
        return self.jax.device_put(a)

    def indices(self, a: Array) -> Array:
        return self.put(a.astype(np.int32))

    def download(self, a: Array) -> Array:
        # An array keeps its first download, so each call reads a new copy on the device.
        return np.asarray(a.copy())

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)

    def allow_f64(self, allowed: bool) -> None:
        # Left on, it would widen the indices of the workloads in f32.
        self.jax.config.update("jax_enable_x64", allowed)

    def whole(self, function: Function) -> Function:
        return self.jax.jit(function)

    def copy(self, a: Array) -> Array:
        return a

    def take(self, a: Array, indices: Array) -> Array:
        return a[indices]

    def segment_sum(self, values: Array, rows: Array, starts: Array) -> Array:
        return self.jax.ops.segment_sum(values, rows, len(starts), indices_are_sorted=True)

    def scatter_sum(self, values: Array, indices: Array, length: int) -> Array:
        return self.jax.ops.segment_sum(values, indices, length)

    def bincount(self, indices: Array, length: int) -> Array:
        return self.xp.bincount(indices, length=length)

    def rolling_mean(self, a: Array, window: int) -> Array:
        return self.jax.lax.reduce_window(a, 0.0, self.jax.lax.add, (1, window), (1, 1), "VALID") / window

    def set(self, a: Array, where: Any, value: Array) -> Array:
        return a.at[where].set(value)

    def add(self, a: Array, where: Any, value: Array) -> Array:
        return a.at[where].set(a[where] + value)

    def loop(self, count: int, body: Function, state: Any) -> Any:
        return self.jax.lax.fori_loop(0, count, body, state)

    def scan(self, body: Function, carry: Arrays, inputs: Arrays, reverse: bool = False) -> Arrays:
        return self.jax.lax.scan(lambda c, rows: (body(*c, *rows),) * 2, carry, inputs, reverse=reverse)[1]

    def fold(self, body: Function, carry: Arrays, inputs: Arrays) -> Arrays:
        return self.jax.lax.scan(lambda c, rows: (body(*c, *rows), None), carry, inputs)[0]

    def value_and_grad(self, function: Function, at: Arrays) -> Arrays:
        value, slopes = self.jax.value_and_grad(lambda at: function(*at))(at)
        return [value, *slopes]

    def in_blocks(self, body: Function, a: Array, block: int) -> Array:
        return self.xp.concatenate(self.jax.lax.map(body, a.reshape(-1, block, *a.shape[1:])))


LIBRARIES = {"numpy": Library, "cupy": CuPy, "jax.jit": Jax, "torch": Torch, "torch.compile": TorchCompile}
