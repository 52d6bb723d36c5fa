"""Look inside an estimator: its package and its parts."""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline


def package_of(model: Any) -> str:
    """Name the package that defines the model's own class, or that an adapter of ours stands for."""
    return str(getattr(type(model), "_stands_for", type(model).__module__)).partition(".")[0]


def name_of(model: Any) -> str:
    return str(getattr(model, "__name__", type(model).__name__))


def inherits(model: Any, library: str, name: str) -> bool:
    """Say whether the model derives from this class, without importing it."""
    return any(
        kind.__module__.partition(".")[0] == library and kind.__name__ == name
        for kind in type(model).__mro__
    )


def is_search(estimator: Any) -> bool:
    return inherits(estimator, "sklearn", "BaseSearchCV")


def final_step(estimator: Any) -> tuple[str, Any]:
    """Give the estimator at the end of any pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def parts_of(estimator: Any, deep: bool = True) -> Iterator[Any]:
    """Yield the estimator, or those in a container, and with `deep` all that are nested in them."""
    if isinstance(estimator, dict):
        yield from parts_of(list(estimator.values()), deep)
    elif isinstance(estimator, list | tuple):
        for item in estimator:
            yield from parts_of(item, deep)
    elif hasattr(estimator, "fit") and not isinstance(estimator, type):
        yield estimator
        is_booster = package_of(estimator) in ("xgboost", "lightgbm")  # No parts, and slow to say.
        if deep and not is_booster and hasattr(estimator, "get_params"):
            yield from parts_of(estimator.get_params(deep=False))


def predicting_parts(model: Any) -> list[Any]:
    """Give the models whose outputs scikit-learn's wrappers pass on, average or transform."""
    model = final_step(model.__self__ if inspect.ismethod(model) else model)[1]
    if package_of(model) not in ("sklearn", "cliqueml") or not hasattr(model, "get_params"):
        return [model]
    params = model.get_params(deep=False)
    inner = [params.get(name) for name in ("final_estimator", "regressor", "estimator")]
    for part in [vars(model).get("best_estimator_"), *inner]:
        if part is not None:
            return predicting_parts(part)
    if inherits(model, "sklearn", "_BaseVoting"):
        voters = [voter for _, voter in model.estimators if voter != "drop"]
        return [part for voter in voters for part in predicting_parts(voter)]
    return [model]
