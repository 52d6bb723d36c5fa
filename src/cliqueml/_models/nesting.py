"""Look inside an estimator. `children` goes down one level, and the walks over wrappers build on it."""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.labels import NumberedClasses

#: Where scikit-learn's wrappers keep the fitted parts that get only some of the columns.
_COLUMN_TAKERS = ("transformers_", "transformer_list", "_preprocessor")
#: Where each wrapper keeps the fitted parts that get the whole table.
_TABLE_TAKERS = {
    "BaseSearchCV": "best_estimator_",
    "TransformedTargetRegressor": "regressor_",
    "BaseThresholdClassifier": "estimator_",
    "_BaseHeterogeneousEnsemble": "estimators_",
    "FrozenEstimator": "estimator",
    "NumberedClasses": "estimator",
}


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


def parameters_of(model: Any) -> dict[str, Any]:
    """Give the model's own parameters. A model without `get_params` has none."""
    return dict(model.get_params(deep=False)) if hasattr(model, "get_params") else {}


def children(model: Any, *attributes: str) -> list[Any]:
    """Give the estimators directly inside a model: in these attributes, or else in its parameters."""
    if attributes:
        return _estimators_in([getattr(model, "__dict__", {}).get(name) for name in attributes])
    is_booster = package_of(model) in ("xgboost", "lightgbm")  # It has none, and is slow to say.
    return [] if is_booster else _estimators_in(parameters_of(model))


def _estimators_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return _estimators_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [estimator for item in value for estimator in _estimators_in(item)]
    return [value] if hasattr(value, "fit") and not isinstance(value, type) else []


def parts_of(model: Any) -> Iterator[Any]:
    """Yield an estimator, and all that are nested in its parameters. A function has no parts."""
    for part in _estimators_in(model):
        yield part
        yield from parts_of(children(part))


def predicting_parts(model: Any) -> list[Any]:
    """Give the models whose outputs scikit-learn's wrappers pass on, average or transform."""
    model = final_step(_owner(model))[1]
    if package_of(model) not in ("sklearn", "cliqueml"):
        return [model]
    params = parameters_of(model)  # A forest has an `estimator` too, but not as a parameter.
    named = [name for name in ("final_estimator", "regressor", "estimator") if name in params]
    inner = children(model, "best_estimator_", *named)[:1]
    if inherits(model, "sklearn", "_BaseVoting"):
        inner = children(model)
    return [part for child in inner for part in predicting_parts(child)] or [model]


def fitted_parts(model: Any, sees_all: bool = True) -> Iterator[tuple[Any, bool]]:
    """Yield the model and all that is fitted in it, and whether each gets the table as it is."""
    model = _owner(model)
    yield model, sees_all
    if isinstance(model, Pipeline):
        for k, step in enumerate(_steps(model)):
            yield from fitted_parts(step, sees_all and k == 0)
    elif package_of(model) in ("sklearn", "cliqueml"):
        for part in children(model, *_COLUMN_TAKERS):
            yield from fitted_parts(part, False)
        kinds = (kind.__name__ for kind in type(model).__mro__)
        holder = next((_TABLE_TAKERS[kind] for kind in kinds if kind in _TABLE_TAKERS), None)
        calibrated = [
            one.estimator
            for one in getattr(model, "__dict__", {}).get("calibrated_classifiers_", [])
        ]
        for part in children(model, holder) if holder else calibrated:
            yield from fitted_parts(part, sees_all)


def first_part(model: Any) -> Any:
    """Give the part of a fitted model that gets the table first, inside any pipelines and searches."""
    model = _owner(model)
    if isinstance(model, Pipeline):
        return first_part(_steps(model)[0])
    return first_part(getattr(model, "best_estimator_", None)) if is_search(model) else model


def fit_receiver(estimator: Any) -> tuple[str, Any]:
    """Give the prefix that arguments of `fit` need, and the part that gets them."""
    prefix, final = final_step(estimator)
    hands_on = is_search(final) or inherits(final, "sklearn", "TransformedTargetRegressor")
    if hands_on and (inner := children(final, "estimator", "regressor")):
        more, final = fit_receiver(inner[0])
        prefix += more
    return prefix, final


def _owner(model: Any) -> Any:
    """Give the model behind a bound method such as ``model.predict``, or else the model itself."""
    return model.__self__ if inspect.ismethod(model) else model


def _steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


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
    """Give the steps that transform the table, and the model at the end of `wrappers`."""
    chain = wrappers(model)
    steps = [step for one in chain if type(one) is Pipeline for _, step in one.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")], chain[-1]


def transformed(steps: list[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch
