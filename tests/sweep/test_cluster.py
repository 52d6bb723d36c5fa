"""Dask runs, on worker processes that these tests start on loopback."""

import os
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import assert_close, encoded, mixed, needs, numbers

distributed = needs("distributed")
Cluster = needs("cliqueml._workers.cluster").Cluster
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_dask_gives_what_threads_give(client, capsys):
    X, y = mixed(600)
    search = GridSearchCV(
        encoded(RandomForestRegressor(5)), {"randomforestregressor__max_depth": [2, 9]}, cv=2
    )
    options = {"cv": 2, "repeats": 2, "grid": "permutation"}
    there = cq.explain(search, X, y, client=client, progress=True, **options)
    assert "1200/1200" in capsys.readouterr().err
    assert there.engine == "trees"
    np.testing.assert_array_equal(
        there.values, cq.explain(search, X, y, n_jobs=1, **options).values
    )
    folds = cq.cross_fit(Ridge(), *numbers(), client=client)
    assert_close(
        cq.explain(folds, *numbers(), client=client).values, cq.explain(Ridge(), *numbers()).values
    )


@pytest.mark.parametrize("engine", ["auto", "predict"])
def test_dask_gives_the_shapley_values_that_threads_give(client, engine):
    X, y = numbers(n=150)
    here, there = (
        cq.explain(RandomForestRegressor(5), X, y, cv=2, shapley=True, engine=engine, client=one)
        for one in (None, client)
    )
    np.testing.assert_array_equal(there.shapley, here.shapley)


def test_workers_read_and_write_their_own_parts(client):
    X, y = mixed(600)
    X = X.astype({"town": "category"})
    model = encoded(RandomForestRegressor(5)).fit(*mixed(seed=1))
    X.assign(y=y, half=np.arange(600) // 200).to_parquet("in", partition_cols=["half"])
    result = pd.read_parquet(cq.explain_dataset(model, "in", "out", target="y", client=client))
    np.testing.assert_array_equal(result[list(X)], cq.explain_fitted(model, X, y).values)


def test_the_model_reaches_each_worker_once_and_both_take_part(client, tmp_path):
    log = tmp_path / "calls"

    def model(rows, token=[]):  # noqa: B006
        import threadpoolctl

        # Each copy logs its first call. One worker may copy the function after another called it.
        if os.getpid() not in token:
            token.append(os.getpid())
            with log.open("a") as file:
                print(
                    os.getpid(),
                    max(p["num_threads"] for p in threadpoolctl.threadpool_info()),
                    file=file,
                )
            deadline = time.monotonic() + 60  # Else a quick worker could take all the tasks.
            while log.read_text().count("\n") < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
        return rows[:, 0]

    home = os.getpid()
    cq.explain_fitted(
        lambda rows: rows[:, 0] if os.getpid() == home else model(rows),
        numbers(n=5000)[0],
        client=client,
    )
    calls = [line.split() for line in log.read_text().splitlines()]
    assert len(calls) == len({pid for pid, _ in calls}) == 2
    assert {threads for _, threads in calls} == {"1"}


def test_an_error_in_the_model_comes_home(client):
    home = os.getpid()
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        cq.explain_fitted(
            lambda rows: rows[:, 0] * (1 / (os.getpid() == home)), numbers()[0], client=client
        )


def test_a_timeout_inside_a_task_is_not_taken_for_a_slow_task(client):
    def fail():
        raise TimeoutError("the store did not answer")

    with pytest.raises(TimeoutError, match="the store did not answer"):
        list(Cluster(client).map(fail, [()]))


def test_the_command_takes_a_scheduler(client):
    line = "explain --example interaction --preset linear --out out --scheduler"
    with distributed.get_task_stream(client) as stream:
        assert main([*line.split(), client.scheduler.address]) == 0
    assert len(stream.data) >= 10
    assert_close(
        cq.load("out/explanation.clique").values,
        cq.explain("linear", *cq.datasets.interaction()).values,
    )


def test_killing_a_worker_mid_run_loses_nothing(client, tmp_path):
    X, y = numbers(n=5000)
    home, marker, calls = os.getpid(), tmp_path / "killed", []

    def model(rows):
        calls.append(1)
        if os.getpid() != home and len(calls) > 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return rows[:, 0] * rows[:, 1]

    values = cq.explain_fitted(model, X, y, client=client).values
    assert Path(marker).exists()
    np.testing.assert_array_equal(values, cq.explain_fitted(model, X, y).values)


def own_cluster(n_workers):
    return distributed.LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def test_a_stream_whose_workers_are_all_gone_stops_and_then_resumes(tmp_path, monkeypatch):
    """A worker that is slow to restart, as on a busy machine, is dropped by its cluster."""
    monkeypatch.setattr("cliqueml._workers.cluster._PATIENCE", 0.2)
    # The worker may end between finishing a task and handing over its result.
    monkeypatch.setattr(distributed.Future, "done", lambda future: True)
    X, _ = numbers(n=600)
    rows = pd.DataFrame(X).add_prefix("x")
    rows.assign(third=np.arange(600) // 200).to_parquet("in", partition_cols=["third"])
    home = os.getpid()

    def model(batch):
        if os.getpid() != home and any(tmp_path.glob("out/_totals/part-*")):
            os._exit(1)
        return batch.x0 * batch.x1

    with (
        needs("dask").config.set({"distributed.deploy.lost-worker-timeout": "10ms"}),
        own_cluster(1) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(RuntimeError, match="no workers left"),
    ):
        cq.explain_dataset(model, "in", "out", client=client)
    assert len(pd.read_parquet("out")) == 200
    result = pd.read_parquet(cq.explain_dataset(model, "in", "out"))
    assert_close(result[list(rows)], cq.explain_fitted(model, rows).values)


def test_a_run_says_that_it_waits_for_workers(monkeypatch):
    monkeypatch.setattr("cliqueml._workers.cluster._PATIENCE", 0.1)
    X, _ = numbers()
    with (
        own_cluster(0) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False) as client,
    ):

        def start_a_worker(message, *_, **__):
            if "has no workers" in str(message):
                warned.append(message)
                threading.Thread(target=cluster.scale, args=(1,)).start()

        warned = []
        monkeypatch.setattr("cliqueml._workers.cluster.warnings.warn", start_a_worker)
        values = cq.explain_fitted(lambda rows: rows[:, 0], X, client=client).values
    assert len(warned) == 1
    assert_close(values, cq.explain_fitted(lambda rows: rows[:, 0], X).values)
