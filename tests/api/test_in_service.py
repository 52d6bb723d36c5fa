"""What a service relies on: the check, threads, forks, pickles, and no work left for requests."""

import json
import multiprocessing
import pickle
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble

import cliqueml as cq
from cliqueml._engines.trees import engine as tree_engine
from tests.samples import assert_close, encoded, mixed, needs, numbers

ROOT = Path(__file__).resolve().parents[2]
X, Y = numbers(n=200)


def forest():
    return ensemble.RandomForestRegressor(8, random_state=0)


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    "is_odd", [np.isnan, lambda x: x > X[:, 0].max() + 1], ids=["gap", "beyond"]
)
def test_a_misreading_of_values_that_the_reference_lacks_is_caught_at_once(is_odd, monkeypatch):
    predict = ensemble.RandomForestRegressor.predict
    monkeypatch.setattr(
        ensemble.RandomForestRegressor,
        "predict",
        lambda model, rows: predict(model, rows) + is_odd(rows[:, 0]),
    )
    model = forest().fit(X, Y)
    assert cq.explain_fitted(model, X).engine == "trees"
    explainer = cq.Explainer(model, X)
    assert explainer.engine == "predict"
    assert "does not give its own predictions" in explainer.explain(X[0]).settings["fallback"]
    with pytest.raises(ValueError, match="engine='trees' cannot run"):
        cq.Explainer(model, X, engine="trees")


def test_a_misreading_of_unseen_levels_is_caught_at_once(monkeypatch):
    lightgbm = needs("lightgbm")
    frame, y = mixed(200)
    frame = frame[["size", "grade"]]
    model = lightgbm.LGBMRegressor(verbose=-1).fit(frame, y)
    predict = lightgbm.LGBMRegressor.predict

    def with_surcharge(model, rows, **options):
        return predict(model, rows, **options) + ~rows.grade.isin([*"abcz", np.nan]).to_numpy()

    monkeypatch.setattr(lightgbm.LGBMRegressor, "predict", with_surcharge)
    assert cq.explain_fitted(model, frame).engine == "trees"
    assert cq.Explainer(model, frame).engine == "predict"


def test_a_request_neither_reads_nor_calls_the_model(monkeypatch):
    explainer = cq.Explainer(forest().fit(X, Y), X)
    monkeypatch.delattr(tree_engine.TreeEngine, "__init__")
    monkeypatch.setattr(ensemble.RandomForestRegressor, "predict", None)
    rows = numbers(seed=1, gaps=True)[0]
    assert_close(explainer.explain(rows, rows[:, 3]).effects, explainer.effects(rows))


def test_no_request_compiles_or_loads_a_kernel():
    needs("lightgbm")
    found = run_python("""
import warnings, lightgbm, numba.core.event, numba.core.dispatcher, cliqueml as cq
from sklearn import ensemble, neighbors, neural_network
warnings.simplefilter("ignore")
X, y = cq.datasets.interaction(600)
models = [lightgbm.LGBMRegressor(verbose=-1), lightgbm.LGBMClassifier(verbose=-1),
          neighbors.KNeighborsRegressor(), neural_network.MLPRegressor(max_iter=5),
          ensemble.ExtraTreesClassifier(5, max_features=1)]
explainers = [cq.Explainer(model.fit(X, y > 0), X, pairs=2) for model in models]
def refuse(*arguments): raise SystemExit("a kernel was compiled or loaded")
numba.core.dispatcher.Dispatcher.compile = refuse
for explainer in explainers:
    for rows in (X[:1], X[:2], X[:70], X.to_numpy()[:3], X[:3].astype("float32")):
        explainer.effects(rows)
        explainer.explain(rows, (y > 0).to_numpy()[: len(rows)])
        explainer.curves(rows, "v1")
explainers[1].effects(X[:1], offset=[0.5])
print([explainer.engine for explainer in explainers])
""")
    assert found.stdout.strip() == "['trees', 'trees', 'neighbors', 'mlp', 'trees']"


@pytest.mark.parametrize("slowdowns", [(0.001, 1000), (1000, 0.001)], ids=["jumps", "walks"])
def test_a_search_keeps_the_loaded_kernel_even_if_the_other_suits_its_grids(slowdowns):
    found = run_python(f"""
import numba.core.dispatcher, cliqueml as cq
from cliqueml._engines.trees import jumper
from sklearn.ensemble import RandomForestRegressor
X, y = cq.datasets.interaction(600)
jumper._slowdown = lambda: {slowdowns[0]}
explainer = cq.Explainer(RandomForestRegressor(5, max_depth=6).fit(X, y), X)
def refuse(*arguments): raise SystemExit("a kernel was compiled or loaded")
numba.core.dispatcher.Dispatcher.compile = refuse
jumper._slowdown = lambda: {slowdowns[1]}
explainer.counterfactuals(X[:5], above=y.max() / 2, vary=["v1", "v2"])
print(explainer._last_search[1][0].engine)
""")
    assert found.stdout.strip() == "trees"


class KeepsState:
    """Gives wrong answers if two calls overlap."""

    def __call__(self, rows):
        self.rows = rows
        time.sleep(0.0002)
        return self.rows[:, 0] * self.rows[:, 1]


@pytest.mark.parametrize("make", [lambda: forest().fit(X, Y), KeepsState])
def test_threads_share_an_explainer(make):
    explainer = cq.Explainer(make(), X)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(explainer.effects, X))
    assert_close(np.vstack(found), explainer.effects(X))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_in_the_middle_of_a_request_leaves_the_child_free():
    is_busy = threading.Event()
    may_end = threading.Event()

    def model(rows):
        if threading.current_thread().name == "busy":
            is_busy.set()
            may_end.wait()
        return rows[:, 0] * rows[:, 1]

    explainer = cq.Explainer(model, X)
    busy = threading.Thread(target=explainer.effects, args=(X[0],), name="busy")
    busy.start()
    is_busy.wait()
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(explainer.effects(X[1])), daemon=True)
    child.start()
    may_end.set()
    assert_close(answers.get(timeout=60), explainer.effects(X[1]))


def test_a_pickle_gives_the_same_numbers_in_a_new_process():
    frame, y = mixed(200)
    explainer = cq.Explainer(encoded(forest()).fit(frame, y), frame)
    joblib.dump((explainer, frame), "both.joblib")
    code = "import joblib; one, X = joblib.load('both.joblib'); print(one.effects(X).tolist())"
    np.testing.assert_array_equal(json.loads(run_python(code).stdout), explainer.effects(frame))


def test_a_pickle_holds_no_rows_of_the_reference_and_none_of_our_classes():
    def saved(n_rows):
        reference = pd.DataFrame(numbers(n=n_rows)[0]).assign(id=[f"n{i}" for i in range(n_rows)])
        return pickle.dumps(cq.Explainer(len_of_ids, reference)), reference

    small, _ = saved(2000)
    large, reference = saved(40_000)
    assert len(large) < 1.1 * len(small)
    assert sum(value.tobytes() in large for value in reference[0].to_numpy()[:2000]) < 20
    assert set(re.findall(rb"cliqueml[\w.]*", large)) == {b"cliqueml"}


def len_of_ids(rows):
    return rows["id"].str.len() * rows[0]


def test_a_pickle_of_a_later_release_asks_for_an_upgrade():
    state = cq.Explainer(forest().fit(X, Y), X).__getstate__()
    with pytest.raises(ValueError, match="Upgrade cliqueml"):
        object.__new__(cq.Explainer).__setstate__(state | {"version": 99})


def test_the_service_of_the_manual_answers_under_uvicorn():
    httpx = needs("httpx")
    for module in ("lightgbm", "fastapi", "uvicorn"):
        needs(module)
    page = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    scope = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], scope)
    Path("service.py").write_text(re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0])
    row = scope["patient"]
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/effects"
        command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(listening.fileno())]
        with subprocess.Popen(command, pass_fds=[listening.fileno()]) as server:
            try:
                bad = httpx.post(url, json=row | {"bmi": "high"}, timeout=120, trust_env=False)
                good = httpx.post(url, json=row, trust_env=False)
            finally:
                server.terminate()
    assert bad.status_code == 422
    assert "'bmi' holds numbers" in bad.json()["detail"]
    assert list(good.json().values()) == scope["explainer"].effects(row)[0].tolist()
