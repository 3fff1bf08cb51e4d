"""The applications of ../apps as a PyTorch user would write them: apps.py small|cpu|gpu torch|torch.compile [NAME...]

Prints `peer name milliseconds checksum`, with tabs. TF32 is off. Under torch.compile a loop stays in Python, and its
body is compiled. With GATE set to a path, it warms up, makes PATH.ready and waits for PATH.go before it times anything,
so that several may compile side by side.
"""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

Tensor = Any
Shape = tuple[int, ...]
Results = tuple[Any, ...]
Run = Callable[[], Any]
Jit = Any
SIZE = ("small", "cpu", "gpu").index(sys.argv[1])
DEVICE = "cuda" if SIZE == 2 else "cpu"
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False


def pick(*by_size: Any) -> Any:
    return by_size[SIZE]


def tensor(values: list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=DEVICE)


class Data:
    """The same numbers as `Data` in apps/data.rs."""

    def __init__(self) -> None:
        self.draws = 0

    def bits(self, shape: Shape) -> Tensor:
        self.draws += 1
        h = (torch.arange(math.prod(shape), device=DEVICE) + self.draws * 0x9E3779B1) & 0xFFFFFFFF
        for _ in range(2):
            h = (((h >> 16) ^ h) * 0x45D9F3B) & 0xFFFFFFFF
        return ((h >> 16) ^ h).reshape(shape)

    def floats(self, shape: Shape, centre: float, spread: float) -> Tensor:
        return ((self.bits(shape) >> 8).float() / 8388608 - 1) * spread + centre

    def weights(self, shape: Shape, fan_in: int) -> Tensor:
        return self.floats(shape, 0, math.sqrt(3 / fan_in))

    def below(self, shape: Shape, limit: int) -> Tensor:
        return self.bits(shape) % limit

    def linear(self, inputs: int, outputs: int) -> Results:
        return self.weights((inputs, outputs), inputs), self.floats((outputs,), 0, 0.1)

    def norm(self, width: int) -> Results:
        return self.floats((width,), 1, 0.1), self.floats((width,), 0, 0.1)


def linear(x: Tensor, layer: Results) -> Tensor:
    return torch.addmm(layer[1], x, layer[0])


def gpt2_decode(data: Data, jit: Jit) -> Run:
    layers, vocabulary = pick((2, 1000), (6, 50257), (12, 50257))
    width, heads, context, prompt = 768, 12, 1024, 128
    words, places = data.floats((vocabulary, width), 0, 0.1), data.floats((context, width), 0, 1)
    blocks = [
        (
            data.norm(width),
            data.norm(width),
            data.linear(width, 3 * width),
            data.linear(width, width),
            data.linear(width, 4 * width),
            data.linear(4 * width, width),
            data.floats((1, heads, context, 64), 0, 1),
            data.floats((1, heads, context, 64), 0, 1),
        )
        for _ in range(layers)
    ]
    last = data.norm(width)

    @jit
    def block(
        x: Tensor,
        at: int,
        norm1: Results,
        norm2: Results,
        qkv: Results,
        out: Results,
        up: Results,
        down: Results,
        keys: Tensor,
        values: Tensor,
    ) -> Tensor:
        q, k, v = linear(F.layer_norm(x, (768,), *norm1), qkv).view(3, 1, 12, 1, 64).unbind(0)
        keys[:, :, at : at + 1] = k
        values[:, :, at : at + 1] = v
        x = x + linear(
            F.scaled_dot_product_attention(q, keys[:, :, : at + 1], values[:, :, : at + 1]).reshape(1, 768), out
        )
        return x + linear(F.gelu(linear(F.layer_norm(x, (768,), *norm2), up), approximate="tanh"), down)

    def run() -> Results:
        token, text = 1, []
        for at in range(prompt, prompt + 32):
            x = words[token : token + 1] + places[at]
            for weights in blocks:
                x = block(x, at, *weights)
            logits = F.linear(F.layer_norm(x, (width,), *last), words)
            token = logits.argmax().item()
            text.append(token / vocabulary)
        return logits, tensor(text)

    return run


def resnet18(data: Data, jit: Jit) -> Run:
    def new(inputs: int, outputs: int, side: int, stride: int) -> Results:
        filters = data.weights((outputs, inputs, side, side), inputs * side * side)
        return filters, stride, side // 2, [data.floats((outputs,), centre, 0.1) for centre in (0, 1, 1, 0)]

    def conv(x: Tensor, layer: Results) -> Tensor:
        return F.batch_norm(F.conv2d(x, layer[0], None, layer[1], layer[2]), *layer[3])

    batch, side = pick((2, 64), (4, 224), (64, 224))
    images = data.floats((batch, 3, side, side), 0, 1)
    stem, blocks, old = new(3, 64, 7, 2), [], 64
    for to in (64, 64, 128, 128, 256, 256, 512, 512):
        blocks.append((new(old, to, 3, to // old), new(to, to, 3, 1), None if to == old else new(old, to, 1, 2)))
        old = to
    head = data.linear(512, 1000)

    @jit
    def forward(x: Tensor) -> Results:
        x = F.max_pool2d(F.relu(conv(x, stem)), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = F.relu(conv(F.relu(conv(x, first)), second) + (x if shortcut is None else conv(x, shortcut)))
        return (linear(x.mean((2, 3)), head),)

    return lambda: forward(images)


def attention(data: Data, jit: Jit, dtype: Any) -> Run:
    layers, heads, length = pick((2, 2, 200), (2, 8, 2048), (8, 6, 8192))
    inputs = [data.floats((1, heads, length, 64), 0, 2).to(dtype) for _ in range(3)]

    @jit
    def forward(x: Tensor, keys: Tensor, values: Tensor) -> Results:
        for _ in range(layers):
            x = x + F.scaled_dot_product_attention(x, keys, values, is_causal=True)
        return (x,)

    return lambda: forward(*inputs)


def attention_f16(data: Data, jit: Jit) -> Run:
    return attention(data, jit, torch.float16)


def stft(data: Data, jit: Jit) -> Run:
    clips, samples = pick((2, 8000), (16, 480_000), (128, 480_000))
    audio, mel = data.floats((clips, samples), 0, 1), data.floats((201, 80), 0.01, 0.01)
    hann = torch.hann_window(400, device=DEVICE)

    @jit
    def forward(audio: Tensor) -> Results:
        power = torch.stft(audio, 400, 160, window=hann, center=False, return_complex=True).abs().square()
        return ((power.mT @ mel).clamp(min=1e-10).log10(),)

    return lambda: forward(audio)


def group_by(data: Data, jit: Jit) -> Run:
    rows, groups = pick((5000, 50), (4_000_000, 10_000), (32_000_000, 100_000))
    keys, values = data.below((rows,), groups), data.floats((rows,), 1, 1)

    @jit
    def rolling(keys: Tensor, values: Tensor, means: Tensor) -> Tensor:
        return (values - means[keys]).unfold(0, 50, 1).mean(-1)

    def run() -> Results:
        means = torch.bincount(keys, values, groups) / torch.bincount(keys, minlength=groups)
        return means, rolling(keys, values, means)

    return run


def solve(data: Data, jit: Jit) -> Run:
    n = pick(96, 2048, 2048)
    a, b = data.weights((n, n), n) + 2 * torch.eye(n, device=DEVICE), data.floats((n,), 0, 1)
    forward = jit(lambda a, b: (torch.linalg.solve(a, b),))
    return lambda: forward(a, b)


def inv3x3(data: Data, jit: Jit) -> Run:
    a = data.floats((pick(1000, 300_000, 1_000_000), 3, 3), 0, 0.5) + 2 * torch.eye(3, device=DEVICE)
    forward = jit(lambda a: (torch.linalg.inv(a),))
    return lambda: forward(a)


def attention_f32(data: Data, jit: Jit) -> Run:
    return attention(data, jit, torch.float32)


def encoder_f16(data: Data, jit: Jit) -> Run:
    batch, tokens, width = pick(1, 2, 64), pick(32, 128, 256), 768
    start = data.floats((batch, tokens, width), 0, 1).half()
    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layers = [[(w.half().T, b.half()) for w, b in (data.linear(*size) for size in sizes)] for _ in range(4)]

    @jit
    def forward(x: Tensor) -> Results:
        for qkv, out, up, down in layers:
            q, k, v = F.linear(x, *qkv).view(batch, tokens, 3, 12, 64).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(batch, tokens, width)
            x = F.layer_norm(x + F.linear(mixed, *out), (width,))
            x = F.layer_norm(x + F.linear(F.gelu(F.linear(x, *up)), *down), (width,))
        return (x,)

    return lambda: forward(start)


def unet(data: Data, jit: Jit) -> Run:
    batch, side = pick((1, 32), (1, 128), (8, 256))
    images = data.floats((batch, 3, side, side), 0, 1)
    sizes = [(3, 32), (32, 64), (64, 128), (128, 256), (256, 128), (128, 64), (64, 32)]
    filters = [data.weights((to, old, 3, 3), old * 9) for old, to in sizes]
    spread = [data.weights((old, old // 2, 2, 2), old) for old in (256, 128, 64)]

    @jit
    def forward(x: Tensor) -> Results:
        skipped = []
        for down in filters[:3]:
            skipped.append(F.relu(F.conv2d(x, down, padding=1)))
            x = F.max_pool2d(skipped[-1], 2)
        x = F.relu(F.conv2d(x, filters[3], padding=1))
        for larger, up in zip(spread, filters[4:], strict=True):
            x = torch.cat([F.conv_transpose2d(x, larger, stride=2), skipped.pop()], 1)
            x = F.relu(F.conv2d(x, up, padding=1))
        return (x.softmax(1),)

    return lambda: forward(images)


def lstm(data: Data, jit: Jit) -> Run:
    steps, batch, width = pick((5, 4, 32), (50, 32, 512), (200, 64, 512))
    inputs = data.floats((steps, batch, width), 0, 1)
    (entry, bias), recurrent = data.linear(width, 4 * width), data.weights((width, 4 * width), width)
    layer = torch.nn.LSTM(width, width, device=DEVICE).requires_grad_(False)
    for own, value in zip(layer.parameters(), (entry.T, recurrent.T, bias, 0 * bias), strict=True):
        own.copy_(value)
    forward = jit(lambda x: layer(x)[1])
    return lambda: forward(inputs)


def pca(data: Data, jit: Jit) -> Run:
    rows, columns = pick((500, 48), (20_000, 512), (200_000, 512))
    table = data.floats((rows, columns), 1, 1) / (torch.arange(columns, device=DEVICE) * 0.2 + 1)

    @jit
    def forward(table: Tensor) -> Results:
        centred = table - table.mean(0)
        values, vectors = torch.linalg.eigh(centred.T @ centred / (rows - 1))
        return values[-16:], (centred @ vectors[:, -16:]).norm(dim=1)

    return lambda: forward(table)


def kalman(data: Data, jit: Jit) -> Run:
    steps, targets = pick((3, 100), (20, 10_000), (20, 100_000))
    seen, noise = data.floats((steps, targets, 3, 1), 0, 1), data.floats((targets, 1, 1), 0.5, 0.2)
    six = torch.eye(6, device=DEVICE)
    motion = six + 0.1 * six.roll(3, 1).triu()

    @jit
    def update(x: Tensor, p: Tensor, seen: Tensor) -> Results:
        x, p = motion @ x, motion @ p @ motion.T + 0.01 * six
        gain = p[:, :, :3] @ torch.linalg.inv(p[:, :3, :3] + noise * six[:3, :3])
        return x + gain @ (seen - x[:, :3]), p - gain @ p[:, :3]

    def run() -> Results:
        x, p = torch.zeros(targets, 6, 1, device=DEVICE), six.repeat(targets, 1, 1)
        for step in range(steps):
            x, p = update(x, p, seen[step])
        return x, p

    return run


def gaussian_process(data: Data, jit: Jit) -> Run:
    known, asked = pick((100, 30), (2048, 512), (8192, 2048))
    inputs = data.floats((known, 4), 0, 2), data.floats((known, 1), 0, 1), data.floats((asked, 4), 0, 2)

    @jit
    def forward(x: Tensor, y: Tensor, new: Tensor) -> Results:
        own, across = ((-(x[:, None] - b).square().sum(-1)).exp() for b in (x, new))
        lower = torch.linalg.cholesky(own + 0.1 * torch.eye(known, device=DEVICE))
        v = torch.linalg.solve_triangular(lower, across, upper=False)
        return v.T @ torch.linalg.solve_triangular(lower, y, upper=False), 1 - v.square().sum(0)

    return lambda: forward(*inputs)


def poisson_cg(data: Data, jit: Jit) -> Run:
    side = pick(20, 500, 2000)
    n = side * side
    nodes = torch.arange(n, device=DEVICE).reshape(side, side)
    near = [nodes, nodes.roll(1, 0), nodes.roll(-1, 0), nodes.roll(1, 1), nodes.roll(-1, 1)]
    places = torch.stack([nodes.flatten().repeat_interleave(5), torch.stack(near, 2).flatten()])
    wide = torch.sparse_coo_tensor(places, tensor([4.01, -1, -1, -1, -1]).repeat(n)).to_sparse_csr()
    a = torch.sparse_csr_tensor(wide.crow_indices().int(), wide.col_indices().int(), wide.values())
    b = data.floats((n,), 0, 1)

    @jit
    def update(x: Tensor, r: Tensor, p: Tensor, q: Tensor, old: Tensor) -> Results:
        step = old / (p @ q)
        r = r - step * q
        new = r @ r
        return x + step * p, r, r + new / old * p, new

    def run() -> Results:
        x, r, p, old = torch.zeros_like(b), b, b.clone(), b @ b
        for _ in range(pick(10, 100, 100)):
            x, r, p, old = update(x, r, p, a @ p, old)
        return (x,)

    return run


APPS = [gpt2_decode, resnet18, attention_f16, attention_f32, stft, group_by, solve, inv3x3]
APPS += [encoder_f16, unet, lstm, pca, kalman, gaussian_process, poisson_cg]


def checksum(results: Results) -> float:
    flat = [result.flatten().double() for result in results]
    return float(sum(((x.abs() + 0.5 * x) * (1 + torch.arange(len(x), device=DEVICE) % 7)).mean() for x in flat))


def milliseconds(run: Run) -> float:
    """The median of up to 20 runs, or as many as half a second takes."""
    times: list[float] = []
    while len(times) < 3 or (len(times) < 20 and sum(times) < 0.5):
        start = time.perf_counter()
        run()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main(peer: str, *names: str) -> None:
    jit = {"torch": lambda function: function, "torch.compile": torch.compile}[peer]
    runs = {app.__name__: app(Data(), jit) for app in APPS if not names or app.__name__ in names}
    sums = {name: checksum(run()) for name, run in runs.items()}
    if gate := os.environ.get("GATE"):
        Path(f"{gate}.ready").touch()
        while not Path(f"{gate}.go").exists():
            time.sleep(0.05)
    for name, run in runs.items():
        print(f"{peer}\t{name}\t{milliseconds(run):.3f}\t{sums[name]:.6e}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[2:])
