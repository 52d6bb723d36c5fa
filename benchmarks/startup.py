"""How long a new process waits: for the help, and for the compiler."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.measure import best_times, once, publish, seconds, table

#: Prints what the first call costs beyond the second, for a job too large for NumPy.
LARGE_JOB = """
import time, cliqueml as cq, sklearn.ensemble
X, y = cq.datasets.interaction(20_000)
model = sklearn.ensemble.RandomForestRegressor(random_state=0).fit(X[:1000], y[:1000])
times = [time.perf_counter()]
for _ in range(2):
    cq.explain_fitted(model, X, y, engine="trees", n_jobs=1)
    times.append(time.perf_counter())
print(2 * times[1] - times[0] - times[2])
"""
NEIGHBOURS_JOB = """
import cliqueml as cq, sklearn.datasets, sklearn.neighbors
X, y = sklearn.datasets.make_friedman1(2100, random_state=0)
model = sklearn.neighbors.KNeighborsRegressor().fit(X[100:], y[100:])
cq.explain_fitted(model, X[:{rows}], y[:{rows}], engine="neighbors", n_jobs=1)
"""


def python(*arguments: str, cache: str = "") -> bytes:
    """Run a new process in an empty folder, which is also its compile cache unless one is given."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": cache or folder}
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=env)


def main() -> None:
    command = partial(python, "-m", "cliqueml")
    short, long, pandas = best_times(
        partial(command, "--help"),
        partial(command, "explain", "--help"),
        partial(python, "-c", "import pandas"),
        rounds=5,
    )
    example = partial(command, "explain", "--example", "and_gate")
    with tempfile.TemporaryDirectory() as cache:
        compiling, loading = (float(python("-c", LARGE_JOB, cache=cache)) for _ in range(2))
        once(partial(example, cache=cache))  # Compiles whatever else the example needs.
        empty, warm = best_times(example, partial(example, cache=cache), rounds=2)
        python("-c", NEIGHBOURS_JOB.format(rows=2100), cache=cache)  # Large enough to compile.
        small = partial(python, "-c", NEIGHBOURS_JOB.format(rows=100))
        cold, cached = best_times(small, partial(small, cache=cache), rounds=3)
    rows = [
        ["`cliqueml --help`", seconds(short), f"**{short / pandas:.2f}×** `import pandas`"],
        ["`cliqueml explain --help`", seconds(long), f"**{long / pandas:.2f}×** `import pandas`"],
        [
            "`--example and_gate`, empty cache",
            seconds(empty),
            f"**{empty / warm:.2f}×** a warm one",
        ],
        [
            "100 rows of neighbours, empty cache",
            seconds(cold),
            f"**{cold / cached:.2f}×** a warm one",
        ],
    ]
    text = (
        f"A larger job's first call takes **{seconds(compiling)}** extra with an empty compile "
        f"cache, and **{seconds(loading)}** extra with a warm one."
    )
    publish("performance.md", "startup", f"{table(['Command', 'Time', 'Ratio'], rows)}\n\n{text}")
