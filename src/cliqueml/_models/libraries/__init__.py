"""One module for all that we know about each model library. None imports its library early."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from cliqueml._models.libraries import defaults
from cliqueml._models.nesting import final_step, package_of, parts_of, predicting_parts
from cliqueml._models.objective import Objective

#: Package -> the module here that has its `Library`.
_MODULES = {
    "sklearn": "scikit_learn",
    "sksurv": "scikit_survival",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
    "catboost": "catboost",
    "statsmodels": "statsmodels",
    "torch": "torch",
    "skorch": "skorch",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "mlflow": "mlflow",
    "pyspark": "pyspark",
}


@cache
def library_named(package: str) -> defaults.Library:
    """Give the library of a package, or the defaults for an empty name."""
    module = importlib.import_module(f"{__name__}.{_MODULES[package]}") if package else defaults
    library: defaults.Library = module.Library(package)
    return library


def library_of(model: Any) -> defaults.Library:
    """Give the library of the model's class, or of the nearest class that it derives from."""
    packages = (
        package_of(model),
        *(kind.__module__.partition(".")[0] for kind in type(model).__mro__),
    )
    known = sorted((name for name in packages if name in _MODULES), key="sklearn".__eq__)
    return library_named(known[0] if known else "")


def estimator_type(estimator: Any) -> str | None:
    final = final_step(estimator)[1]
    return library_of(final).estimator_type(final)


def as_estimator(model: Any) -> Any:
    return library_of(model).as_estimator(model)


def objective_of(model: Any) -> Objective | None:
    """Give the objective of the parts that make the prediction, if they agree on one."""
    found = [library_of(part).objective(part) for part in predicting_parts(model)]
    meanings = {one and (one.loss, one.parameter, one.predicts) for one in found}
    return found[0] if len(meanings) == 1 else None


def is_well_known(model: Any) -> bool:
    """Say whether every part is a library's own class that can predict on several threads."""
    return all(
        package_of(part) == "cliqueml"
        or (library_of(part).thread_safe and library_of(part).defines(part))
        for part in parts_of(model)
    )


def is_known_estimator(model: Any) -> bool:
    """Do as `is_well_known`, but leave out what has no `fit`, such as a function."""
    return hasattr(model, "fit") and is_well_known(model)


@contextmanager
def own_randomness(model: Any, seed: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        for library in {library_of(part) for part in parts_of(model)}:
            stack.enter_context(library.own_randomness(seed))
        yield
