"""Take a model apart into its transforming steps and the estimator that predicts."""

import inspect
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.nesting import is_search, name_of, package_of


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


def check_unpatched(model: Any) -> None:
    """Refuse a model that may not predict as its class does."""
    for part in wrappers(model):
        if {"predict", "predict_proba"} & set(getattr(part, "__dict__", ())):
            raise Unsupported(f"this {name_of(part)} has its predict replaced")
        if inspect.ismethod(part):
            raise OtherKind(f"{name_of(part)} is not a known tree model")


def unwrap(model: Any) -> tuple[list[Any], Any]:
    chain = wrappers(model)
    steps = [step for one in chain if type(one) is Pipeline for _, step in one.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")], chain[-1]


def transformed(steps: list[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch
