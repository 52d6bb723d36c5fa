"""A torch module on a GPU: batches built on the device, against batches copied from the host."""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np

import cliqueml as cq
from benchmarks.measure import best_times, seconds, speed_up


def main() -> None:
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch is None or not torch.cuda.is_available():
        print("Skipping the GPU benchmark: there is no CUDA device.")
        return
    nn = torch.nn
    layers = nn.Linear(100, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)
    module = nn.Sequential(*layers).cuda()
    X = np.random.default_rng(0).random((20_000, 100), dtype=np.float32)

    @torch.no_grad()
    def from_host(batch: np.ndarray) -> Any:
        return module(torch.from_numpy(batch).cuda())

    device, host = best_times(
        lambda: cq.explain_fitted(module, X), lambda: cq.explain_fitted(from_host, X), rounds=3
    )
    text = (
        f"A torch network (two layers of 512) on one {torch.cuda.get_device_name()} explains "
        f"20,000 × 100 in {seconds(device)}: {speed_up(host, device)} faster than with the same "
        "batches copied from the host."
    )
    print(text)
