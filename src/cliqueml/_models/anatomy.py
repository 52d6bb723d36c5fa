"""Look inside an estimator: its library, its parts, and what it says of itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags


def library_of(model: Any) -> str:
    """Name the package that defines the model's own class, without importing anything."""
    return type(model).__module__.partition(".")[0]


def inherits(model: Any, library: str, name: str | None = None) -> bool:
    """Say whether the model derives from a class of this package, without importing it."""
    return any(
        kind.__module__.partition(".")[0] == library and name in (None, kind.__name__)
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


def parts_of(estimator: Any) -> Iterator[Any]:
    """Yield the estimator and every estimator nested in its parameters."""
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from parts_of(item)
    elif hasattr(estimator, "fit") and not isinstance(estimator, type):
        yield estimator
        if hasattr(estimator, "get_params"):
            yield from parts_of(list(estimator.get_params(deep=False).values()))


def estimator_type(estimator: Any) -> str | None:
    """Give "classifier", "regressor" or another type, or None if the estimator does not say."""
    _, final = final_step(estimator)
    if library_of(final) == "catboost" and type(final).__name__ != "CatBoost":
        return "classifier" if type(final).__name__ == "CatBoostClassifier" else "regressor"
    try:
        declared: str | None = get_tags(final).estimator_type
    except AttributeError:
        declared = None
    declared = declared or getattr(final, "_estimator_type", None)
    return declared or ("classifier" if hasattr(final, "classes_") else None)
