"""What every experiment is given: its size, its data, and a way to run seeds."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

DATA_HELP = """\
The real data comes from the paper's repository, github.com/KelvynBladen/CLIQUE (GPL-3). Copy
`inst/extdata/mnist38.parquet` into a folder, and convert `data/concrete.rda` and
`data/lichen.rda` in R: `load("concrete.rda"); write.csv(concrete, "concrete.csv", row.names = FALSE)`.
Then set `CLIQUEML_DATA` to that folder."""


def data_path(name: str) -> Path | None:
    path = Path(os.environ.get("CLIQUEML_DATA", "")) / name
    return path if path.is_file() else None


def load(name: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    path = data_path(name)
    data = pd.read_csv(path) if name.endswith(".csv") else pd.read_parquet(path)
    return data.drop(columns=target), data[target]


@dataclass(frozen=True)
class Setting:
    """A quick run only exercises the code: one seed, and few trees and rows."""

    quick: bool

    def size(self, full: int, quick: int = 10) -> int:
        return min(quick, full) if self.quick else full

    def over_seeds(
        self, n: int, trial: Callable[..., Any], *arguments: Any, n_jobs: int = -1
    ) -> list[Any]:
        seeds = range(self.size(n, 1))
        pool = Parallel(1 if self.quick else n_jobs, return_as="generator")
        results = pool(delayed(trial)(self, seed, *arguments) for seed in seeds)
        return list(tqdm(results, total=len(seeds), unit="seed", leave=False, disable=None))
