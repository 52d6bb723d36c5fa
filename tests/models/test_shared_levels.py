"""pandas 2 fills an index's hash table at its first lookup, which threads must not share."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd

import cliqueml as cq
from tests.samples import assert_close, needs


def test_first_requests_on_eight_threads_find_their_levels():
    rng = np.random.default_rng(0)
    levels = rng.permutation(20_000)  # The more there are, the longer the table is half full.
    codes = rng.integers(len(levels) - 6, len(levels), 200)
    X = pd.DataFrame({"shop": pd.Categorical.from_codes(codes, levels), "x": rng.normal(size=200)})
    light = {"n_estimators": 4, "verbose": -1, "min_data_per_group": 2, "n_jobs": 1}
    model = needs("lightgbm").LGBMRegressor(**light).fit(X, codes % 2 + X.x)
    explainer = cq.Explainer(model, X)
    requests = [{"shop": shop, "x": 0.5} for shop in (*levels[-4:], -1, -2, -3, -4)]
    expected = [explainer.effects(request) for request in requests]
    saved = pickle.dumps(explainer)
    start = Barrier(len(requests))

    def first_request(loaded, request):
        start.wait()
        return loaded.effects(request)

    with ThreadPoolExecutor(len(requests)) as pool:
        for _ in range(10):
            loaded = [pickle.loads(saved)] * len(requests)
            assert_close(list(pool.map(first_request, loaded, requests)), expected)
