"""Fill the caches of kernels and of byte code once, before pytest starts its workers."""

import warnings
from contextlib import suppress
from importlib import import_module

import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor

import cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._engines.trees import jumper

LIBRARIES = "distributed lightgbm moto.server polars sksurv.ensemble skorch statsmodels.api xgboost"


def main():
    for name in LIBRARIES.split():
        with suppress(ImportError):
            import_module(name)
    warnings.simplefilter("ignore")
    compiler.FORCED = True
    X, y = cq.datasets.interaction(100)
    forest = RandomForestRegressor(3).fit(X, y)
    for cost_of_walking in (0, 1e6):
        jumper._WALKED_LEVEL = cost_of_walking
        cq.explain_fitted(forest, X, y, pairs=2, shapley=True)
        cq.explain_fitted(forest, X, y, loss="absolute_error")
    for model in (KNeighborsRegressor(), MLPRegressor(max_iter=2)):
        cq.explain_fitted(model.fit(X, y), X, y)
    with suppress(ImportError):
        quiet = {"verbose": False, "allow_writing_files": False}
        model = import_module("catboost").CatBoostRegressor(30, cat_features=["level"], **quiet)
        X = X.assign(level=pd.cut(y, 5, labels=False))
        cq.explain_fitted(model.fit(X, y), X, y)


if __name__ == "__main__":
    main()
