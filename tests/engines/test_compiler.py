"""Each engine chooses its kernels once, from the size of the job and the state of the cache."""

import math
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

import cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._engines.registry import ENGINES
from tests.samples import needs, numbers

SMALL_JOBS = """
import cliqueml as cq
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
X, y = cq.datasets.interaction(100)
forest = ensemble.RandomForestRegressor(20)
nearest = neighbors.KNeighborsRegressor()
network = neural_network.MLPRegressor(max_iter=5)
vote = ensemble.VotingRegressor([("a", forest), ("b", nearest), ("c", network)])
for model in (forest, linear_model.Ridge(), svm.SVR(), network, nearest, vote):
    print(cq.explain(model, X, y, cv=2, pairs=2 if model is forest else None).engine)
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


def test_the_first_example_compiles_nothing(tmp_path):
    output_without_compiling(tmp_path, "-m", "cliqueml", "explain", "--example", "and_gate")
    assert cq.load(tmp_path / "cliqueml-results" / "explanation.clique").engine == "trees"


def test_small_first_jobs_compile_nothing(tmp_path):
    assert output_without_compiling(tmp_path, "-c", SMALL_JOBS) == list(ENGINES)[:-1]


def test_a_small_first_job_on_counters_compiles_nothing(tmp_path):
    needs("catboost")
    assert output_without_compiling(tmp_path, "-c", SMALL_CATBOOST_JOB) == ["trees"]


def test_a_loop_of_small_calls_never_starts_compiling(tmp_path):
    assert output_without_compiling(tmp_path, "-c", MANY_CALLS) == ["trees"]


@pytest.mark.parametrize(
    ("state", "chosen"),
    [
        ("absent", [False, False, True]),
        ("cached", [False, True, True]),
        ("loaded", [True, True, True]),
    ],
)
def test_a_kernel_is_chosen_once_it_saves_more_than_it_costs(state, chosen, tmp_path, monkeypatch):
    def kernel():
        pass

    kernel.__qualname__ = "kernel"
    kernel.stats = SimpleNamespace(cache_path=tmp_path)
    kernel.overloads = {"signature": "code"} if state == "loaded" else {}
    if state == "cached":
        (tmp_path / "test_compiler.kernel-1.py311.nbi").touch()
    monkeypatch.setattr(compiler.numba.config, "DISABLE_JIT", False)
    monkeypatch.setattr(compiler, "FORCED", None)
    monkeypatch.setattr(compiler, "_KERNELS", [kernel])
    choices = [pickle.loads(pickle.dumps(compiler.choose(s))) for s in (0.01, 1, 100)]
    assert [choice.has(kernel) for choice in choices] == chosen


def counters():
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return needs("catboost").CatBoostRegressor(5, cat_features=[1], **settings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("engine", "make"),
    [
        ("trees", lambda: RandomForestRegressor(3)),
        ("trees", lambda: RandomForestRegressor(3, min_samples_split=1000)),
        ("trees", counters),
        ("mlp", lambda: MLPRegressor(max_iter=2)),
        ("neighbors", KNeighborsRegressor),
    ],
)
def test_a_service_outweighs_any_wait_for_the_compiler(engine, make, monkeypatch):
    X, y = numbers()
    X = (4 * X).astype(int)
    kind = ENGINES[engine]
    asked = set()
    service = replace(kind, build=lambda setup: kind.build(replace(setup, n_rows=math.inf)))
    monkeypatch.setitem(ENGINES, engine, service)
    monkeypatch.setattr(compiler, "_pays", lambda kernel, seconds: asked.add(seconds))
    cq.explain_fitted(make().fit(X, y), X, y, engine=engine)
    assert asked == {math.inf}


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
    assert sorted(path.suffix for path in tmp_path.rglob("*.nb?")) == [".nbc", ".nbi"]
