"""Threads, memory, randomness, interruption and awkward environments."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor

import cliqueml as cq
from cliqueml._workers.threads import Threads
from tests.samples import Spy, numbered, numbers

JOB = """
import numpy as np, cliqueml as cq
from sklearn.ensemble import RandomForestRegressor
X, y = cq.datasets.interaction(100)
def job():
    return cq.explain(RandomForestRegressor(5), X, y, engine="trees", n_jobs=2).values
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"} | env,
        check=True,
        capture_output=True,
        text=True,
        timeout=200,
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [RandomForestRegressor(10, n_jobs=-1), MLPRegressor(hidden_layer_sizes=(8,), max_iter=20)],
)
def test_an_unseeded_model_gives_the_same_result_for_any_jobs(model):
    X, y = numbers(n=700)
    state = np.random.get_state()[1].copy(), np.random.get_state()[2]  # noqa: NPY002
    one, two, other = (
        cq.explain(model, X, y, cv=2, n_jobs=n, random_state=s).values
        for n, s in ((1, 0), (2, 0), (2, 1))
    )
    np.testing.assert_array_equal(one, two)
    assert not np.allclose(one, other)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002
    assert model.random_state is None


def test_tasks_share_one_thread_budget_which_is_then_restored():
    code = """
import threading, threadpoolctl, cliqueml as cq
from sklearn.linear_model import Ridge
seen = set()
class Watcher(Ridge):
    def predict(self, X):
        pools = threadpoolctl.threadpool_info()
        seen.update((threading.get_ident(), pool["num_threads"]) for pool in pools)
        return super().predict(X)
before = threadpoolctl.threadpool_info()
assert max(pool["num_threads"] for pool in before) == 2
cq.explain(Watcher(), *cq.datasets.interaction(100), n_jobs=2, engine="predict")
assert 1 <= len({thread for thread, _ in seen} - {threading.get_ident()}) <= 2
assert {n for _, n in seen} == {1}
assert threadpoolctl.threadpool_info() == before
"""
    run(code)


def test_a_function_is_called_from_the_caller_s_thread():
    threads = set()
    cq.explain_fitted(
        lambda rows: threads.add(threading.get_ident()) or rows[:, 0], numbers(n=3000)[0]
    )
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("kind", ["function", "forest"])
def test_memory_stays_within_the_limit_plus_input_and_output(kind):
    X = np.random.default_rng(0).random((20_000, 100))
    model = (
        (lambda rows: rows[:, 0])
        if kind == "function"
        else RandomForestRegressor(3, random_state=0).fit(X[:99], X[:99, 0])
    )
    engine = "trees" if kind == "forest" else "predict"
    cq.explain_fitted(model, X[:50], n_grid=3, engine=engine)

    def peak():
        tracemalloc.start()
        cq.explain_fitted(model, X, max_memory="16MB", n_grid=3, n_jobs=2, engine=engine)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak() < 16e6 + 4 * X.nbytes  # The result holds X, values, effects and changes.


def test_few_tasks_run_ahead_and_any_error_comes_back():
    given = []
    tasks = ((given.append(k) or k,) for k in range(100))
    results = Threads(2).map(abs, tasks)
    assert next(results) == 0
    assert len(given) == 5
    assert list(results) == list(range(1, 100))
    with pytest.raises(SystemExit):
        list(Threads(2).map(sys.exit, [(1,), (2,)]))


def test_two_threads_may_explain_at_once():
    X, y = numbers()
    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(lambda _: cq.explain(RandomForestRegressor(10), X, y).values, range(2))
    np.testing.assert_array_equal(one, two)


@posix
def test_run_fork_and_run_again():
    code = "import os\nfirst = job()\nif not os.fork():\n    os._exit(int((job() != first).any()))\nprint(os.wait()[1])"
    assert run(JOB + code).stdout == "0\n"


@posix
def test_it_works_where_no_cache_can_be_written():
    deny = "import numba.core.caching as c\ndef deny(self): raise PermissionError\n"
    deny += "c._CacheLocator.ensure_cache_path = deny\n"
    found = run(deny + JOB + "print(job().shape)", HOME="/nonexistent", NUMBA_DISABLE_JIT="0")
    assert found.stdout.startswith("(100, 4)")


@posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_does_not_wait_for_running_fits(n_jobs):
    code = f"""
import signal, threading, cliqueml as cq
from sklearn.linear_model import Ridge
signal.signal(signal.SIGINT, signal.default_int_handler)
class Endless(Ridge):
    def fit(self, X, y):
        print("fitting", flush=True)
        threading.Event().wait()
cq.explain(Endless(), *cq.datasets.interaction(), n_jobs={n_jobs})
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_progress_goes_to_standard_error_only_when_wanted(capsys):
    cq.explain(Spy(), *numbered())
    assert capsys.readouterr() == ("", "")
    cq.explain(Spy(), *numbered(), progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert all(text in err for text in ("Fitting", "5/5", "Explaining", "40/40"))


def test_importing_loads_no_heavy_or_optional_library():
    heavy = {
        "numba",
        "matplotlib",
        "lightgbm",
        "xgboost",
        "catboost",
        "torch",
        "polars",
        "dask",
    }
    assert run(f"import sys, cliqueml; print(set(sys.modules) & {heavy})").stdout == "set()\n"
