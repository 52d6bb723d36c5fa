"""Look inside an estimator: its package, its parts, and the steps before the one that predicts."""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.labels import NumberedClasses


def package_of(model: Any) -> str:
    """Name the package that defines the model's own class, or that an adapter of ours stands for."""
    return str(getattr(type(model), "_stands_for", type(model).__module__)).partition(".")[0]


def name_of(model: Any) -> str:
    """Name a model, or a setting that may be a function, without its address."""
    return (
        model if isinstance(model, str) else str(getattr(model, "__name__", type(model).__name__))
    )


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


def wrappers(model: Any) -> list[Any]:
    """List the model, and whatever it hands its prediction on to, down to the last."""
    chain = [model]
    while True:
        if inspect.ismethod(model) and model.__name__ in ("predict", "predict_proba"):
            model = model.__self__
        elif type(model) is Pipeline:
            model = model.steps[-1][1]
        elif type(model) in (NumberedClasses, FrozenEstimator):
            model = model.estimator
        elif is_search(model) and package_of(model) == "sklearn":
            model = getattr(model, "best_estimator_", model.estimator)
        else:
            return chain
        chain.append(model)


def check_unpatched(model: Any, title: str = "tree model") -> None:
    """Refuse a model that may not predict as its class does."""
    for part in wrappers(model):
        if {"predict", "predict_proba", "decision_function"} & set(getattr(part, "__dict__", ())):
            raise Unsupported(f"this {name_of(part)} has its predict replaced")
        if inspect.ismethod(part):
            raise OtherKind(f"{name_of(part)} is not a known {title}")


def unwrap(model: Any) -> tuple[list[Any], Any]:
    chain = wrappers(model)
    steps = [step for one in chain if type(one) is Pipeline for _, step in one.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")], chain[-1]


def transformed(steps: list[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch
