"""Look inside an estimator: its package and its parts."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline


def package_of(model: Any) -> str:
    """Name the package that defines the model's own class, without importing anything."""
    return type(model).__module__.partition(".")[0]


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


def parts_of(estimator: Any) -> Iterator[Any]:
    """Yield the estimator and every estimator nested in its parameters."""
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from parts_of(item)
    elif hasattr(estimator, "fit") and not isinstance(estimator, type):
        yield estimator
        if hasattr(estimator, "get_params"):
            yield from parts_of(list(estimator.get_params(deep=False).values()))
