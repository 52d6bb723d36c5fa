"""pandas 2 fills an index's hash table at its first lookup, which threads must not share."""

import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from tests.samples import assert_close, needs

distributed, lightgbm = map(needs, ["distributed", "lightgbm"])
LOCAL = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def lookups(monkeypatch):
    """The race itself is rare, so note each lookup off the main thread, and if its table was full."""
    seen = []
    get_indexer = pd.Index.get_indexer

    def noting(index, *args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            is_hashed = getattr(index._engine, "is_mapping_populated", True)
            seen.append((index, threading.get_ident(), is_hashed))
        return get_indexer(index, *args, **kwargs)

    monkeypatch.setattr(pd.Index, "get_indexer", noting)
    return seen


@pytest.mark.parametrize(
    ("model", "grid"), [("lightgbm", "quantile"), ("forest", "quantile"), ("forest", "conditional")]
)
def test_a_worker_s_threads_share_no_index_that_is_yet_to_be_hashed(model, grid, lookups):
    rng = np.random.default_rng(0)
    shops = np.repeat([50, 7, 31, 12, 44, 3, 90, 21], 30)
    X = pd.DataFrame({"shop": pd.Categorical(shops), "x": rng.normal(size=len(shops))})
    y = shops % 2 + X.x
    if model == "lightgbm":
        model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1, min_data_per_group=2).fit(X, y)
    else:
        X = X.astype({"shop": str})
        model = cq.cross_fit(model, X, y, cv=2).models[0]
    Path("rows").mkdir()
    for k, (_, part) in enumerate(X.assign(y=y).groupby("shop", observed=True)):
        part.assign(shop=part.shop.tolist()).to_parquet(f"rows/{k}.parquet", index=False)
    options = {"target": "y", "grid": grid, "reference": X}
    expected = pd.read_parquet(cq.explain_dataset(model, "rows", "alone", n_jobs=1, **options))
    with distributed.Client(n_workers=1, threads_per_worker=8, processes=False, **LOCAL) as client:
        folder = cq.explain_dataset(model, "rows", "shared", client=client, **options)
    assert_close(pd.read_parquet(folder)[list(X)], expected[list(X)])
    uses = {(id(index), thread) for index, thread, _ in lookups}
    n_threads = Counter(index for index, _ in uses)
    assert lookups
    assert all(is_hashed or n_threads[id(index)] == 1 for index, _, is_hashed in lookups)
