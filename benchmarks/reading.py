"""The command's reader against pandas.read_csv, on clean files."""

import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import best_times, machine, seconds, table
from cliqueml._cli.files.sheet import Hints
from cliqueml._cli.files.tables import read_table


def tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    long = pd.DataFrame(rng.normal(size=(150_000, 20))).add_prefix("x")
    wide = pd.DataFrame(rng.normal(size=(60, 3_000))).add_prefix("x")
    mixed = long.round(4)
    for j in range(1, 5):
        mixed[f"x{j}"] = rng.choice(["north", "south", "east", "west"], len(mixed))
        mixed[f"x{j + 4}"] = rng.integers(0, 1000, len(mixed))
    return {
        "17 digits": long,
        "4 decimals": long.round(4),
        "4 decimals; 4 columns of text, 4 of counts": mixed,
        "17 digits, wide": wide,
        "4 decimals, wide": wide.round(4),
    }


def processor_time(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5))


def compare(path: Path) -> list[str]:
    calls = [lambda: read_table(path, Hints("x0")), lambda: pd.read_csv(path)]
    ours, theirs = best_times(*calls)
    work = processor_time(calls[0]) / processor_time(calls[1])
    return [seconds(ours), f"{ours / theirs:.1f}×", f"{work:.1f}×"]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        for name, frame in tables().items():
            frame.to_csv(path, index=False)
            rows.append([f"{len(frame):,} × {frame.shape[1]:,}", name, *compare(path)])
    header = [
        "Rows × columns",
        "Cells",
        "Time",
        "Time over pandas's (lower is better)",
        "The same, in processor time",
    ]
    print(f"{table(header, rows)}\n\n{machine('pandas', 'pyarrow')}")
