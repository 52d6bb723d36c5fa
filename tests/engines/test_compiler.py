"""A job waits for kernels or uses predict, by its size and the state of Numba's cache."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor

import cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._engines.trees import engine as tree_engine
from cliqueml._messages import TooSmall
from tests.samples import assert_close, needs, numbers

SMALL_JOBS = """
import cliqueml as cq
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
X, y = cq.datasets.interaction(100)
forest = ensemble.RandomForestRegressor(20)
nearest = neighbors.KNeighborsRegressor()
network = neural_network.MLPRegressor(max_iter=5)
vote = ensemble.VotingRegressor([("a", forest), ("b", nearest), ("c", network)])
for model in (forest, linear_model.Ridge(), svm.SVR(), network, nearest, vote):
    print(cq.explain(model, X, y, cv=2, pairs=6 if model is forest else None).engine)
"""
SMALL_CATBOOST_JOB = """
import catboost, cliqueml as cq
X, y = cq.datasets.interaction(100)
X = X.assign(level=list("abcde") * 20)
model = catboost.CatBoostRegressor(30, cat_features=["level"], verbose=False).fit(X, y)
print(cq.explain_fitted(model, X, y).engine)
"""
MANY_CALLS = """
import cliqueml as cq
from sklearn.ensemble import RandomForestRegressor
X, y = cq.datasets.interaction(150)
model = RandomForestRegressor(20, random_state=0).fit(X, y)
print(*{cq.explain_fitted(model, X).engine for _ in range(40)})
"""


def output_without_compiling(folder, *arguments):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "NUMBA_DISABLE_JIT": "0"}
    output = subprocess.check_output([sys.executable, "-Wignore", *arguments], env=env, text=True)
    assert (folder / "cache").is_dir(), "no kernel was imported"
    assert not list(folder.rglob("*.nbi"))
    return output.split()


def test_the_first_example_compiles_nothing_but_its_shapley_values(tmp_path):
    line = ["-m", "cliqueml", "explain", "--example", "and_gate", "--no-shapley"]
    output_without_compiling(tmp_path, *line)
    assert cq.load(tmp_path / "cliqueml-results" / "explanation.clique").pairs.engine == "predict"


def test_small_first_jobs_compile_nothing(tmp_path):
    engines = ["predict", "linear", "kernel", "mlp", "predict", "composite"]
    assert output_without_compiling(tmp_path, "-c", SMALL_JOBS) == engines


def test_a_small_first_job_on_counters_compiles_nothing(tmp_path):
    needs("catboost")
    assert output_without_compiling(tmp_path, "-c", SMALL_CATBOOST_JOB) == ["predict"]


def test_a_loop_of_small_calls_never_starts_compiling(tmp_path):
    assert output_without_compiling(tmp_path, "-c", MANY_CALLS) == ["predict"]


def one():
    return 1


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Numba is turned off")
def test_a_kernel_is_used_once_it_saves_more_than_it_costs(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "FORCED", False)
    monkeypatch.setattr(compiler, "_spent_in_predict", 0.0)

    def choices(kernel):
        return [compiler.worth_waiting([kernel], seconds, 5) for seconds in (0.2, 1, 100)]

    kernel = numba.njit(one, cache=True)
    assert choices(kernel) == [False, False, True]
    kernel()
    assert choices(kernel) == [True, True, True]
    only_cached = numba.njit(one, cache=True)
    assert choices(only_cached) == [False, True, True]
    with pytest.raises(TooSmall):
        compiler.require([only_cached], 0.2, 5, n_models=1)
    assert choices(only_cached) == [True, True, True]


@pytest.fixture
def _only_endless_jobs_compile(monkeypatch, _fresh_start):
    monkeypatch.setattr(compiler, "worth_waiting", lambda _, without, __: without == float("inf"))


def counters():
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return needs("catboost").CatBoostRegressor(5, cat_features=[1], **settings)


@pytest.mark.usefixtures("_only_endless_jobs_compile")
@pytest.mark.parametrize(
    ("engine", "make"),
    [
        ("trees", lambda: RandomForestRegressor(3)),
        ("trees", lambda: RandomForestRegressor(3, min_samples_split=1000)),
        ("trees", counters),
        ("neighbors", KNeighborsRegressor),
        ("composite", lambda: CalibratedClassifierCV(RandomForestClassifier(3), method="isotonic")),
    ],
)
def test_a_named_engine_and_an_explainer_compile_for_a_small_job(engine, make):
    X, y = numbers("binary")
    X = (4 * X).astype(int)
    model = make().fit(X, y)
    small = cq.explain_fitted(model, X, y)
    assert small.engine == "predict"
    assert "so small" in small.settings["fallback"]
    named = cq.explain_fitted(model, X, y, engine=engine)
    assert named.engine == cq.Explainer(model, X).engine == engine
    np.testing.assert_allclose(small.values, named.values, rtol=0, atol=1e-9)
    assert small.notes == named.notes


@pytest.mark.usefixtures("_only_endless_jobs_compile")
@pytest.mark.parametrize(
    ("pairs", "engine"), [(6, "predict"), ([(0, 1)], "predict"), (2, "trees")], ids=str
)
def test_the_pairs_found_do_not_depend_on_what_is_compiled(pairs, engine):
    X, y = numbers()
    model = RandomForestRegressor(3).fit(X, y)
    small = cq.explain_fitted(model, X, y, pairs=pairs)
    named = cq.explain_fitted(model, X, y, pairs=pairs, engine="trees")
    assert (small.engine, small.pairs.engine) == ("predict", engine)
    assert small.pairs.feature_names == named.pairs.feature_names
    assert_close(small.pairs.values, named.pairs.values)


@pytest.mark.usefixtures("_only_endless_jobs_compile")
@pytest.mark.parametrize("task", ["regression", "binary", "multi-class"])
@pytest.mark.parametrize(("kind", "cv"), [("RandomForest", "oob"), ("HistGradientBoosting", 2)])
def test_a_small_job_walks_only_its_leading_pairs(kind, cv, task):
    X, y = numbers(task, 150)
    make = getattr(ensemble, kind + ("Regressor" if task == "regression" else "Classifier"))
    model = make(random_state=0, **{"n_estimators" if cv == "oob" else "max_iter": 20})
    small, named = (
        cq.explain(model, X, y, cv=cv, pairs=2, engine=engine) for engine in ("auto", "trees")
    )
    assert (small.engine, small.pairs.engine) == ("predict", "trees")
    assert small.pairs.feature_names == named.pairs.feature_names
    assert_close(small.pairs.values, named.pairs.values)


@pytest.mark.usefixtures("_only_endless_jobs_compile")
def test_pairs_too_large_to_check_alone_bring_the_sweep_and_its_check():
    X, y = numbers("regression", 150)
    model = RandomForestRegressor(3).fit(X, y)
    assert cq.explain_fitted(model, X, y, pairs=2, grid="all").engine == "trees"


@pytest.mark.usefixtures("_only_endless_jobs_compile")
@pytest.mark.parametrize("damage", ["leaf", "slots"])
def test_pairs_that_are_walked_without_a_sweep_are_checked(damage, monkeypatch):
    plan_slots = tree_engine.plan_slots

    def misplan(nodes, *arguments):
        plan = plan_slots(nodes, *arguments)
        if damage == "leaf":  # These are a view of the values that were read.
            nodes.leaf_key[np.flatnonzero(nodes.column < 0)[0]] += 0.1
        else:
            plan.passes[0].test[:] += 1
        return plan

    X, y = numbers()
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    right = cq.explain_fitted(model, X, y, pairs=2, engine="predict")
    monkeypatch.setattr(tree_engine, "plan_slots", misplan)
    exp = cq.explain_fitted(model, X, y, pairs=2)
    assert exp.pairs.engine == "predict"
    assert_close(exp.pairs.values, right.pairs.values)


@pytest.mark.usefixtures("_only_endless_jobs_compile")
def test_a_small_job_on_counters_predicts_its_pairs():
    X, y = numbers("binary")
    X = (4 * X).astype(int)
    assert cq.explain_fitted(counters().fit(X, y), X, y, pairs=2).pairs.engine == "predict"


def test_an_edit_to_a_callee_or_to_the_compiler_replaces_the_cached_code(tmp_path):
    shutil.copy(compiler.__file__, tmp_path)
    folder = tmp_path / "kernels"
    folder.mkdir()
    caller = "from compiler import compiled\nfrom .callee import g\n@compiled\ndef f(): return g()"
    (folder / "caller.py").write_text(caller)
    env = os.environ | {"NUMBA_DISABLE_JIT": "0", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result_and_hits(value):
        callee = f"from compiler import inlined\n@inlined\ndef g(): return {value}"
        (folder / "callee.py").write_text(callee)
        code = "from kernels.caller import f; print(f(), len(f.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert result_and_hits(1) == ["1", "0"]
    assert result_and_hits(1) == ["1", "1"]
    assert result_and_hits(2) == ["2", "0"]
    with (tmp_path / "compiler.py").open("a") as file:
        file.write("# An edit.\n")
    assert result_and_hits(2) == ["2", "0"]


KERNEL = "from cliqueml._engines.compiler import compiled\n@compiled\ndef f(x): return 7 * x"


def flip_a_byte(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 255]) + data[middle + 1 :]


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Give a function that imports one small kernel afresh, as a new process would."""
    if numba.config.DISABLE_JIT:
        pytest.skip("Numba is turned off")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / tmp_path.name).mkdir()
    (tmp_path / tmp_path.name / "kernel.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: importlib.reload(importlib.import_module(f"{tmp_path.name}.kernel")).f


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], flip_a_byte], ids=["empty", "cut", "byte"]
)
def test_a_damaged_cache_file_is_compiled_again_and_mended(tmp_path, load_kernel, suffix, damage):
    load_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    kernel = load_kernel()
    compiler._is_cached(kernel)  # Asking must not fail either.
    assert kernel(2) == 14
    if suffix == "nbc":
        assert not kernel.stats.cache_hits
    mended = load_kernel()
    assert mended(3) == 21
    assert mended.stats.cache_hits


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_disk_that_takes_no_cache_stops_no_job(load_kernel, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert load_kernel()(2) == 14


def test_a_warm_cache_that_is_read_only_is_loaded(load_kernel, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    load_kernel()(1)
    monkeypatch.setattr(numba.core.caching.tempfile, "TemporaryFile", refuse)
    kernel = load_kernel()
    assert kernel(2) == 14
    assert kernel.stats.cache_hits


ZIPPED_JOB = """
import cliqueml as cq, numpy as np
from sklearn.neural_network import MLPRegressor
assert ".zip" in cq.__file__
X, y = cq.datasets.interaction(100)
model = MLPRegressor(max_iter=5).fit(X, y)
fast, plain = (cq.explain_fitted(model, X, y, engine=name) for name in ("mlp", "predict"))
cq.report(fast, "report.html")
print(np.allclose(fast.values, plain.values))
"""


def test_the_package_runs_from_a_zip(tmp_path):
    package = Path(cq.__file__).parent
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, tmp_path / "copy" / package.name, ignore=ignored)
    archive = shutil.make_archive(tmp_path / "package", "zip", tmp_path / "copy")
    env = os.environ | {"PYTHONPATH": archive, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-Wignore", "-c", ZIPPED_JOB]
    assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split() == ["True"]
