"""Times the `embed` example beside PyTorch eager in f32, on 32 sentences of 128 tokens, and compares their results.

    cargo build --release --example embed
    python embed/bench.py --device cpu

It needs torch and transformers. The weights are seeded random numbers in all-MiniLM-L6-v2's shapes, unless
--model names a folder.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import BertConfig, BertModel

SENTENCES, TOKENS = 32, 128


def save_random_model(folder):
    torch.manual_seed(0)
    model = BertModel(BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536))
    # Biases start at 0 and scales at 1, which would hide a mistake in their use.
    for parameter in model.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    model.save_pretrained(folder)


def run_fusor(program, folder, device, out):
    command = [program, "--bench", "--model", folder, "--out", out]
    report = subprocess.check_output(command, env={**os.environ, "FUSOR_DEVICE": device}, text=True)
    return float(re.search(r"median of \d+: (\S+) ms", report)[1]), np.load(out), report


@torch.inference_mode()
def run_torch(model):
    ids = (torch.arange(SENTENCES * TOKENS) * 7919 % 29_000 + 1000).reshape(SENTENCES, TOKENS).to(model.device)
    mask = torch.ones_like(ids)

    def embed():
        states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return torch.nn.functional.normalize((states * mask[..., None]).sum(1)).cpu().numpy()

    def timed():
        start = time.perf_counter()
        embed()
        return (time.perf_counter() - start) * 1e3

    embeddings, _ = embed(), embed()
    start, times = time.perf_counter(), []
    while len(times) < 5 or time.perf_counter() - start < 2:
        times.append(timed())
    return statistics.median(times), embeddings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", nargs="+", default=["cpu"], help="values of FUSOR_DEVICE; PyTorch uses cuda for any but cpu")
    parser.add_argument("--model", help="a folder with config.json and model.safetensors")
    parser.add_argument("--program", default=Path(__file__).parent.parent / "target/release/examples/embed")
    parser.add_argument("--profile", action="store_true", help="print the time of each of fusor's kernels")
    args = parser.parse_args()
    torch.set_float32_matmul_precision("highest")

    with tempfile.TemporaryDirectory() as scratch:
        if not args.model:
            save_random_model(scratch)
        folder = args.model or scratch
        model = BertModel.from_pretrained(folder, add_pooling_layer=False, dtype=torch.float32).eval()
        for device in args.device:
            ours, found, report = run_fusor(args.program, folder, device, Path(scratch) / "embeddings.npy")
            theirs, expected = run_torch(model.to("cpu" if device == "cpu" else "cuda"))
            error = np.abs(found - expected).max()
            print(report if args.profile else report.splitlines()[0])
            print(f"{device}: fusor {ours:.2f} ms, PyTorch {theirs:.2f} ms, {theirs / ours:.2f}x; results differ by {error:.1e}", flush=True)
            assert error < 1e-4, "the results differ"


if __name__ == "__main__":
    main()
