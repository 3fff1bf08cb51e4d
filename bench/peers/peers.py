"""Speaks for one Python library in fusor's benchmark: peers.py LIBRARY cpu|gpu

The messages, the inputs and the ways of timing are those of src/protocol.rs.
"""

import json
import math
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

import formulas
from libraries import LIBRARIES, Array, Arrays, Function, Library
from programs import PROGRAMS

Message = dict[str, Any]


class Peer:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.streams: dict[int, Array] = {}
        self.functions: dict[str, Function] = {}
        self.programs: dict[str, tuple[Function, Arrays]] = {}

    def stream(self, index: int, length: int) -> Array:
        """The first `length` values of input number `index`."""
        if len(self.streams.get(index, ())) < length:
            x = self.library.counters(index << 28, (index << 28) + length)
            for shift, factor in (16, 0x21F0AAAD), (15, 0x735A2D97):
                x = self.library.wrapped((x ^ (x >> shift)) * factor)
            self.streams[index] = self.library.cast(x >> 8, "float32") * 2.0**-24 + 0.1
        return self.streams[index][:length]

    def bind(self, job: Message) -> tuple[Function, Arrays]:
        """A job's function and its stored inputs."""
        library, formula = self.library, job["formula"]
        library.allow_f64(False)
        inputs = [self.stream(i, math.prod(shape)).reshape(shape) for i, shape in enumerate(job["shapes"])]
        if formula == "matmul_f16":
            inputs = [library.cast(a, "float16") for a in inputs]
        library.wait(inputs)
        if formula == "upload":
            return library.put, [np.array(library.download(inputs[0]))]
        if formula == "download":
            return library.download, inputs
        if formula not in self.functions:
            self.functions[formula] = library.whole(library.step(getattr(formulas, formula)))
        return self.functions[formula], inputs

    def bind_program(self, job: Message) -> tuple[Function, Arrays]:
        """A program's function and its stored inputs."""
        library, name = self.library, job["name"]
        library.allow_f64(job["is_f64"])
        if name not in self.programs:
            run, inputs = PROGRAMS[name](library, *job["sizes"])
            library.wait(inputs)
            self.programs[name] = library.whole(run), inputs
        return self.programs[name]

    def sample(self, function: Function, inputs: Arrays, calls: int) -> tuple[float, Any]:
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*inputs)
        self.library.wait(result)
        return (time.perf_counter() - start) * 1e3, result

    def prepare(self, job: Message) -> Message:
        return {"status": "prepared", "first_ms": self.sample(*self.bind(job), 1)[0]}

    def prepare_program(self, job: Message) -> Message:
        return {"status": "prepared", "first_ms": self.sample(*self.bind_program(job), 1)[0]}

    def time(self, job: Message, positions: list[list[int]]) -> Message:
        run = *self.bind(job), job["calls"]
        warm_up = self.sample(*run)[0]
        times = [warm_up, self.sample(*run)[0]] if warm_up > 500 else [self.sample(*run)[0] for _ in range(6)]
        last, result = self.sample(*run)
        outputs = result if isinstance(result, tuple) else (result,)
        values = [self.read(output, np.array(at)) for output, at in zip(outputs, positions)]
        return {"status": "timed", "ms": statistics.median([*times, last]) / job["calls"], "values": values}

    def time_program(self, job: Message) -> Message:
        run = *self.bind_program(job), 1
        del self.programs[job["name"]]  # It is timed once, and its inputs are large.
        # This run also refills the library's pool, which was released after the first.
        checksum = self.checksum(self.sample(*run)[1])
        if not math.isfinite(checksum):
            raise ArithmeticError(f"the checksum is {checksum}")
        times: list[float] = []
        while len(times) < 2 or (len(times) < 50 and sum(times) < 300):
            times.append(self.sample(*run)[0])
        peak = self.library.peak_bytes(lambda: self.sample(*run)) if job["is_differentiated"] else None
        return {"status": "timed_program", "ms": statistics.median(times), "checksum": checksum, "peak_bytes": peak}

    def read(self, output: Array, positions: Array) -> list[float]:
        values = output.reshape(-1)[positions]
        values = values if isinstance(values, np.ndarray) else self.library.download(values)
        return (values.view(np.float32) if np.iscomplexobj(values) else values).astype(float).tolist()

    def checksum(self, results: Arrays) -> float:
        total = 0.0
        for result in results:
            flat = np.abs(self.library.download(result)).reshape(-1)
            total += sum((1 + k) * flat[k::7].sum(dtype=np.float64) for k in range(7)) / flat.size
        return float(total)


def failure(error: Exception) -> Message:
    return {"status": "failed", "reason": f"{type(error).__name__}: {error}"}


def main(name: str, where: str) -> None:
    # Libraries print; only replies may reach the real standard output.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(reply: Message) -> None:
        print(json.dumps(reply), file=replies, flush=True)

    try:
        library = LIBRARIES[name](where == "gpu")
    except Exception as error:  # noqa: BLE001 (any failure of a library is a reply)
        return send(failure(error))
    formulas.xp, formulas.erf, formulas.sorted_copy = library.xp, library.erf, library.sort
    send({"status": "started", "version": library.version})
    peer = Peer(library)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(peer, request.pop("verb"))(**request)
        except Exception as error:  # noqa: BLE001 (any failure of a library is a reply)
            reply = failure(error)
        library.release()
        send(reply)


if __name__ == "__main__":
    main(*sys.argv[1:])
