"""The jump kernel gives what the walk gives, for any rows, and on any processor."""

import os
import pickle
import platform
import re
import subprocess
import sys
from functools import cache

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble

import cliqueml as cq
from cliqueml._engines.trees import jumper, program, vectors
from tests import naive
from tests.samples import assert_close, needs, numbers

pytestmark = pytest.mark.parametrize("tree_kernel", ["jumps"], indirect=True)


def table(n, seed):
    """Gaps, infinities, more levels than a word has bits, and a column that no tree tests."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(numbers(n=n, seed=seed, gaps=True)[0], columns=list("abcd"))
    X["d"] = X.d.mask(X.d > 0.97, np.inf)
    X["level"] = pd.Categorical(
        np.where(rng.random(n) < 0.1, None, rng.integers(0, 70, n)), range(70)
    )
    X["idle"] = 0.0
    y = X.a.fillna(1) * (X.b > 0) + X.c.fillna(-1) + X.level.cat.codes % 3 + (X.d > 0.5)
    return X, y.to_numpy()


@cache
def boosted(task):
    X, y = table(600, 0)
    lightgbm = needs("lightgbm")
    options = {"n_estimators": 6, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}
    options["n_jobs"] = 1
    targets = {"regression": np.asarray, "poisson": np.exp, "binary": lambda y: y > 1}
    target = targets.get(task, lambda y: np.digitize(y, [0.5, 2]))
    if task in ("regression", "poisson"):
        model = lightgbm.LGBMRegressor(objective=task, cat_smooth=1, **options)
    else:
        model = lightgbm.LGBMClassifier(objective=task, sigmoid=0.7, cat_smooth=1, **options)
    new, y_new = table(150, 1)
    return model.fit(X, target(y)), new.assign(idle=y_new), target(y_new)


OPTIONS = {
    "moments": {},
    "listed changes": {"loss": "absolute_error"},
    "several passes": {"grid": "all"},
    "shared columns": {"features": {"ab": ["a", "b"], "bc": ["b", "c", "level"], "idle": "idle"}},
    "picks": {"grid": "permutation", "n_grid": 4},
    "picks, listed": {"grid": "conditional", "n_grid": 4, "loss": "absolute_error"},
}


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("task", ["regression", "poisson", "binary", "multiclass", "multiclassova"])
def test_it_equals_the_walk_with_the_same_exact_zeros(task, case, tree_kernel, monkeypatch):
    model, X, y = boosted(task)
    found = cq.explain_fitted(model, X, y, engine="trees", **OPTIONS[case])
    assert set(tree_kernel) == {"jumps"}
    monkeypatch.setattr(jumper, "_WALKED_LEVEL", 0)
    walked = cq.explain_fitted(model, X, y, engine="trees", **OPTIONS[case])
    assert tree_kernel[-1] == "walk"
    for name in ("values", "effects", "predictions"):
        assert_close(getattr(found, name), getattr(walked, name), 1e-12)
    if case == "moments":
        assert_close(found.values, naive.importance(model, X, y))
    assert not found.effects[walked.effects == 0].any()
    assert not found.values[:, -1].any()


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_no_bit_depends_on_the_other_rows_of_a_call_or_on_the_threads(task, tree_kernel):
    model, X, y = boosted(task)
    explainer = cq.Explainer(model, X)
    whole = explainer.explain(X, y)
    for rows in ([7], np.arange(3, 70), np.arange(150)[::-1]):
        part = explainer.explain(X.iloc[rows], y[rows])
        np.testing.assert_array_equal(part.values, whole.values[rows])
        np.testing.assert_array_equal(part.effects, whole.effects[rows])
    for n_jobs in (1, 3):
        found = cq.explain_fitted(model, X, y, reference=X, n_jobs=n_jobs)
        np.testing.assert_array_equal(found.values, whole.values)


def test_the_choice_follows_the_size_of_the_trees(tree_kernel, monkeypatch):
    monkeypatch.setattr(jumper, "_WALKED_LEVEL", 5.5)
    X, y = numbers(n=3000)
    for depth in (3, None):
        cq.Explainer(ensemble.ExtraTreesRegressor(3, max_depth=depth).fit(X, y), X)
    assert tree_kernel == ["jumps", "walk"]


@pytest.mark.parametrize("limit", ["entries", "numbers"])
def test_a_program_that_outgrows_its_room_gives_way_to_the_walk(limit, tree_kernel, monkeypatch):
    write = program.write_program
    if limit == "entries":
        monkeypatch.setattr(jumper, "write_program", lambda *given: write(*given[:3], 7))
    else:
        monkeypatch.setattr(program, "MOST_NUMBERS", 100)
    model, X, y = boosted("regression")
    assert_close(cq.explain_fitted(model, X, y).values, naive.importance(model, X, y))
    assert set(tree_kernel) == {"walk"}


def test_the_vector_exponential_is_exact_to_rounding(tree_kernel):
    @numba.njit
    def exponentials(x):
        for at in range(0, len(x), vectors.LANES):
            vectors.store(x, at, vectors.exp(vectors.load(x, at)))
        return x

    x = np.concatenate([np.linspace(-699, 699, 4000), np.linspace(-1, 1, 4000)])
    np.testing.assert_allclose(exponentials(x.copy()), np.exp(x), rtol=1e-15)
    extremes = exponentials(np.repeat([-np.inf, -1e300, 1e300, np.inf], 2))
    np.testing.assert_allclose(extremes, np.exp(np.repeat([-700.0, 700.0], 4)), rtol=1e-15)


ELSEWHERE = """
import pickle, warnings, cliqueml as cq
from cliqueml._engines.trees import jumper, jumps
jumper._WALKED_LEVEL = 1e6
found = [cq.explain_fitted(*case, engine="trees").values for case in pickle.load(open("cases", "rb"))]
(code,) = jumps.run_blocks.inspect_asm().values()
pickle.dump((found, code), open("found", "wb"))
"""
AVX2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The targets are those of x86")
@pytest.mark.parametrize(
    ("name", "features", "used", "unused"),
    [("haswell", AVX2, r"vsubpd\s.*%ymm", "%zmm"), ("generic", "", r"\ssubpd\s.*%xmm", "%ymm")],
)
def test_other_processors_get_the_same_values_from_vector_instructions(
    name, features, used, unused, tree_kernel, tmp_path
):
    cases = [boosted(task) for task in ("regression", "binary", "multiclass")]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    target = {
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", ELSEWHERE], env=os.environ | target, check=True)
    found, code = pickle.loads((tmp_path / "found").read_bytes())
    for values, case in zip(found, cases, strict=True):
        assert_close(values, cq.explain_fitted(*case).values, 1e-12)
    assert len(re.findall(used, code)) >= vectors.PARTS
    assert unused not in code
