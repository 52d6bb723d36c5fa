"""Stream millions of rows through LightGBM: time, peak memory, and Dask's speed-up."""

from __future__ import annotations

import multiprocessing
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.datasets import make_friedman1

import cliqueml as cq
from benchmarks.measure import best_times, once, publish, seconds, speed_up, table
from cliqueml._stream.source import PART_CELLS
from cliqueml._workers.cluster import Cluster

FILE_ROWS, SIZES, DASK_FILES = 500_000, (1, 3, 10), 2


def draw(n_rows: int, seed: int) -> pd.DataFrame:
    X, y = make_friedman1(n_rows, 50, noise=1.0, random_state=seed)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def stream(model: Any, source: Path, **options: Any) -> float:
    output = source.with_name("out")
    spent = once(
        lambda: cq.explain_dataset(model, source, output, target="y", progress=False, **options)
    )
    shutil.rmtree(output)
    return spent


def in_own_process(model: Any, source: Path) -> tuple[float, int]:
    """Give the time and the process's peak resident memory, as Linux reports it."""
    spent = stream(model, source, n_jobs=2)
    return spent, 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def on_dask(model: Any, source: Path, n_workers: int) -> tuple[float, float]:
    """Give the time of a run, and of one empty task."""
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        cq.explain_fitted(model, draw(5000, 0), "y", client=client)  # Loads the libraries.
        (idle,) = best_times(
            lambda: list(Cluster(client).map(abs, [(k,) for k in range(200)])), rounds=2
        )
        return stream(model, source, client=client), idle / 200


def main() -> None:
    train = draw(20_000, 0)
    model = lightgbm.LGBMRegressor(verbose=-1).fit(train.drop(columns="y"), train.y)
    cq.explain_fitted(model, train[:100], "y")  # Fills the compile cache.
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "source"
        source.mkdir()
        for k in range(1, max(SIZES) + 1):
            draw(FILE_ROWS, k).to_parquet(source / f"{k:02}.parquet", row_group_size=100_000)
            if k == DASK_FILES:
                (one, _), (two, per_task) = on_dask(model, source, 1), on_dask(model, source, 2)
            if k in SIZES:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    spent, peak = pool.apply(in_own_process, (model, source))
                rows.append(
                    [
                        f"{k * FILE_ROWS:,}",
                        seconds(spent),
                        f"{spent / k / FILE_ROWS * 1e6:.1f} µs",
                        f"{peak / 1e9:.2f} GB",
                    ]
                )
    per_row, n_tasks = one / DASK_FILES / FILE_ROWS, 2 * 10**9 * 51 // PART_CELLS
    minutes = (per_row * 1e9 / 100 + per_task * n_tasks) / 60
    text = (
        f"{table(['Rows × 50', 'Time', 'Per row', 'Peak memory'], rows)}\n\n"
        f"On {DASK_FILES * FILE_ROWS:,} rows, one Dask worker takes {seconds(one)} "
        f"({per_row * 1e6:.0f} µs per row) and two are {speed_up(one, two)} as fast. "
        f"Scheduling costs {seconds(per_task)} per task.\n\n"
        f"An estimate, not a measurement: a billion such rows are {per_row * 1e9 / 3600:.1f} "
        f"core-hours and up to {n_tasks:,} tasks. On 100 cores, that is about {minutes:.0f} minutes, "
        "if the storage keeps up with reading 400 GB twice and writing as much once."
    )
    publish("evidence/speed.md", "streaming", text)
