"""How long a new process waits: for the help, and for the compiler."""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cases import digits
from benchmarks.measure import best_times, publish, seconds, speed_up, table

#: Each fits a model, for a large job.
LARGE_JOBS = {
    "Forest": """
import cliqueml as cq, sklearn.ensemble
X, y = cq.datasets.interaction(20_000)
model = sklearn.ensemble.RandomForestRegressor(random_state=0).fit(X[:1000], y[:1000])
""",
    "LightGBM": """
import cliqueml as cq, lightgbm, sklearn.datasets
X, y = sklearn.datasets.make_friedman1(40_000, 20, noise=1.0, random_state=0)
model = lightgbm.LGBMRegressor(n_estimators=200, n_jobs=1, verbose=-1).fit(X[:4000], y[:4000])
""",
}
#: Prints the times of the first call and the second.
TWO_CALLS = """
import time
for _ in range(2):
    start = time.perf_counter()
    cq.explain_fitted(model, X, y, engine="trees", n_jobs=1)
    print(time.perf_counter() - start)
"""
SAVED_JOB = """
import pathlib, pickle, sys, cliqueml as cq
model, X, y = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
"""
#: Prints the time of one predict for each feature, over its distinct grid values.
BATCHED_PREDICT = """
import numpy as np
grids = [np.unique(np.quantile(x, np.linspace(0, 1, 25), method="nearest")) for x in X.T]
start = time.perf_counter()
for j, grid in enumerate(grids):
    batch = np.tile(X, (len(grid), 1))
    batch[:, j] = np.repeat(grid, len(X))
    model.predict_proba(batch)
print(time.perf_counter() - start)
"""
NEIGHBOURS_JOB = """
import cliqueml as cq, sklearn.datasets, sklearn.neighbors
X, y = sklearn.datasets.make_friedman1(2100, random_state=0)
model = sklearn.neighbors.KNeighborsRegressor().fit(X[100:], y[100:])
cq.explain_fitted(model, X[:100], y[:100], engine="{engine}", n_jobs=1)
"""


def python(*arguments: str, cache: str = "") -> bytes:
    """Run a new process in an empty folder, which is also its compile cache unless one is given."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": cache or folder}
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=env)


def printed_times(code: str, *arguments: str, cache: str) -> list[float]:
    return [float(line) for line in python("-c", code, *arguments, cache=cache).split()]


def extra_time(job: str, cache: str) -> float:
    first, second = printed_times(job + TWO_CALLS, cache=cache)
    return first - second


def large_jobs(cache: str) -> str:
    """Each job compiles into an empty folder of its own, under `cache`."""
    rows = []
    for name, job in LARGE_JOBS.items():
        own = str(Path(cache, name))
        compiling = extra_time(job, own)
        loading = extra_time(job, own)
        rows.append([name, seconds(compiling), seconds(loading)])
    header = ["Extra time of a large job's first call", "Empty cache", "Warm cache"]
    return table(header, rows)


def first_call(cache: str) -> str:
    """Explain digits in new processes that find all of its kernels in the cache."""
    case = digits()
    saved = Path(cache, "digits.pickle")
    saved.write_bytes(pickle.dumps((case.model, case.X, case.y)))
    printed_times(SAVED_JOB + TWO_CALLS, str(saved), cache=cache)
    job = SAVED_JOB + TWO_CALLS + BATCHED_PREDICT
    rounds = [printed_times(job, str(saved), cache=cache) for _ in range(3)]
    first, second, batched = np.min(rounds, axis=0)
    return (
        f"As the first call of a process with a warm cache, digits takes {seconds(first)}, which "
        f"is {speed_up(batched, first)} as fast as batched `predict` ({seconds(batched)}). "
        f"The second call takes {seconds(second)}."
    )


def commands(cache: str) -> str:
    command = partial(python, "-m", "cliqueml")
    short, long, pandas = best_times(
        partial(command, "--help"),
        partial(command, "explain", "--help"),
        partial(python, "-c", "import pandas"),
        rounds=5,
    )
    example = partial(command, "explain", "--example", "and_gate")
    example("--engine", "trees", cache=cache)  # Compiles whatever else the example needs.
    empty, warm = best_times(example, partial(example, cache=cache), rounds=2)
    python("-c", NEIGHBOURS_JOB.format(engine="neighbors"), cache=cache)  # Compiles.
    small = partial(python, "-c", NEIGHBOURS_JOB.format(engine="auto"))
    cold, cached = best_times(small, partial(small, cache=cache), rounds=2)
    compared = [
        ("`cliqueml --help`", short, pandas, "`import pandas`"),
        ("`cliqueml explain --help`", long, pandas, "`import pandas`"),
        ("`--example and_gate`, empty cache", empty, warm, "a warm one"),
        ("100 rows of neighbours, empty cache", cold, cached, "a warm one"),
    ]
    rows = [
        [name, seconds(time), f"{time / other:.2f}× {other_name}"]
        for name, time, other, other_name in compared
    ]
    return table(["Command", "Time", "Ratio of times (lower is better)"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large = large_jobs(folder)
        warm = str(Path(folder, "Forest"))
        parts = [commands(warm), large, first_call(warm)]
    publish("evidence/speed.md", "startup", "\n\n".join(parts))
