"""Train one fresh, seeded model on some rows."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn import model_selection
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from cliqueml._data.table import Table
from cliqueml._data.target import Task
from cliqueml._messages import show
from cliqueml._models.anatomy import final_step, inherits, is_search, library_of, parts_of
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.out_of_bag import FORESTS
from cliqueml._typing import Array

_TORCH_SEED_LOCK = threading.Lock()


@dataclass(frozen=True)
class Training:
    """What every fit draws its rows from."""

    table: Table
    y: Array
    task: Task
    params: Mapping[str, Any]


def check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance: write {estimator.__name__}().")
    if not hasattr(estimator, "fit") or not (hasattr(estimator, "predict") or is_search(estimator)):
        raise TypeError(
            "estimator must have fit and predict, or be a preset name such as 'forest'; got "
            f"{type(estimator).__name__}. For a trained model or a function, use explain_fitted."
        )
    if inherits(final_step(estimator)[1], "sklearn", "FrozenEstimator"):
        raise TypeError(
            "A FrozenEstimator cannot be trained again without each fold. Use explain_fitted."
        )
    for part in parts_of(estimator):
        if (
            inherits(part, "skorch")
            and part.initialized_
            and inherits(part.module, "torch", "Module")
        ):
            raise TypeError(
                "This skorch net was built from a module instance and has been fitted, so every "
                "fold would start from weights that have seen its rows. Build it from the module's "
                "class, or use explain_fitted."
            )
    fresh(estimator)


def fresh(estimator: Any) -> Any:
    """Copy an estimator's parameters, and none of its fitted state."""
    if not hasattr(estimator, "get_params"):
        if any(key.endswith("_") and not key.startswith("_") for key in vars(estimator)):
            raise TypeError(
                f"This {type(estimator).__name__} is already fitted and has no get_params, so "
                "it cannot be reset. Pass an unfitted one, or use explain_fitted."
            )
        return copy.deepcopy(estimator)
    if any(inherits(part, "catboost") for part in parts_of(estimator)):
        return _rebuild(estimator)
    return clone(estimator)


def _rebuild(value: Any) -> Any:
    """Clone around CatBoost, whose constructor copies lists and so fails scikit-learn's check."""
    if type(value) in (list, tuple):
        return type(value)(_rebuild(item) for item in value)
    if not any(inherits(part, "catboost") for part in parts_of(value)):
        return clone(value, safe=False)
    params = {key: _rebuild(item) for key, item in value.get_params(deep=False).items()}
    if not inherits(value, "catboost"):
        return type(value)(**params)
    params = {key: tuple(item) if type(item) is list else item for key, item in params.items()}
    if not {"verbose", "silent", "logging_level", "verbose_eval"} & set(params):
        params["verbose"] = False
    params.setdefault("allow_writing_files", "train_dir" in params)
    return type(value)(params) if type(value).__name__ == "CatBoost" else type(value)(**params)


def weight_parameter(estimator: Any) -> str:
    """Give the name under which `fit` takes sample weights."""
    prefix, final = final_step(estimator)
    while is_search(final):
        more, final = final_step(final.estimator)
        prefix += more
    accepted = inspect.signature(final.fit).parameters
    if "sample_weight" not in accepted and not any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()
    ):
        raise TypeError(
            f"sample_weight was given, but {type(final).__name__}.fit takes no weights. "
            "Leave them out, or use a model that accepts them."
        )
    return ("" if sklearn.get_config()["enable_metadata_routing"] else prefix) + "sample_weight"


def nested_groups(estimator: Any, groups: Array | None) -> dict[str, Array]:
    """Pass the groups on to a search at the end of a pipeline, if its splitter takes them."""
    prefix, final = final_step(estimator)
    if (
        groups is None
        or not prefix
        or not is_search(final)
        or "Group" not in type(final.cv).__name__
    ):
        return {}
    return {("" if sklearn.get_config()["enable_metadata_routing"] else prefix) + "groups": groups}


def check_fit_params(fit_params: Any) -> dict[str, Any]:
    if fit_params is not None and not isinstance(fit_params, Mapping):
        raise TypeError(f"fit_params must be a dict of arguments to fit; got {show(fit_params)}.")
    return dict(fit_params or {})


def _configure(estimator: Any, seed: int, n_threads: int) -> Any:
    """Give a fresh copy whose unset seeds are set, within the thread budget.

    Only forests get more than one thread: other models' sums depend on the thread count.
    """
    model = fresh(estimator)
    for k, part in enumerate(parts_of(model)):
        params = part.get_params(deep=False) if hasattr(part, "get_params") else {}
        changes: dict[str, Any] = {}
        if inherits(part, "catboost"):
            changes["thread_count"] = 1
            if not {"random_seed", "random_state"} & set(params):
                changes["random_seed"] = seed
        elif "random_state" in params and params["random_state"] is None and "seed" not in params:
            changes["random_state"] = (seed + k) % 2**31
        if "n_jobs" in params and (params["n_jobs"] is not None or library_of(part) != "sklearn"):
            changes["n_jobs"] = 1
        if isinstance(part, FORESTS):
            changes["n_jobs"] = n_threads
        if changes:
            part.set_params(**changes)
    return model


@contextmanager
def _seeded_torch(model: Any, seed: int) -> Iterator[None]:
    """Seed skorch networks, which draw from torch's global generator."""
    if not any(inherits(part, "skorch") for part in parts_of(model)):
        yield
        return
    import torch

    with _TORCH_SEED_LOCK, torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def _sliced(params: Mapping[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Slice the parameters that hold one entry per row."""

    def per_row(key: str, value: Any) -> bool:
        if key.rpartition("__")[2].startswith(("eval_", "cat_", "categorical_", "feature_")):
            return False
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        return tuple(shape[:1]) == (n_rows,)

    return {k: _safe_indexing(v, rows) if per_row(k, v) else v for k, v in params.items()}


def fit_model(estimator: Any, training: Training, rows: Array, seed: int, n_threads: int) -> Any:
    """Fit a fresh copy of the estimator on these rows."""
    model = _configure(estimator, seed, n_threads)
    forests = [part for part in parts_of(model) if isinstance(part, FORESTS)]
    y = training.y[rows]
    if training.task == "classification" and inherits(final_step(model)[1], "xgboost"):
        labels = np.unique(y)
        if labels.tolist() != list(range(len(labels))):
            model = NumberedClasses(model)
    with _seeded_torch(model, seed), joblib.parallel_config(backend="threading"):
        params = _sliced(training.params, rows, training.table.n_rows)
        model.fit(training.table.batch(rows, {}), y, **params)
    for forest in forests:
        forest.set_params(n_jobs=None)  # Threads would add the trees up in a varying order.
    return model


def tune(search: Any, training: Training, groups: Array | None, seed: int, n_threads: int) -> Any:
    """Run a search once, on all rows, and give its best parameters."""
    if hasattr(search, "best_params_"):
        return dict(search.best_params_)
    search = _configure(search, seed, 1)
    search.set_params(n_jobs=n_threads)
    if search.refit is True and not inherits(search, "sklearn", "BaseSuccessiveHalving"):
        search.set_params(refit=False)
    if groups is not None and (search.cv is None or isinstance(search.cv, int)):
        classes = training.task == "classification"
        kind = model_selection.StratifiedGroupKFold if classes else model_selection.GroupKFold
        search.set_params(cv=kind(min(search.cv or 5, len(np.unique(groups)))))
    if getattr(search.cv, "shuffle", True) and getattr(search.cv, "random_state", 0) is None:
        search.cv.random_state = seed
    y = training.y
    if training.task == "classification" and inherits(final_step(search.estimator)[1], "xgboost"):
        y = np.unique(y, return_inverse=True)[1]
    params = dict(training.params) | ({} if groups is None else {"groups": groups})
    with _seeded_torch(search, seed), joblib.parallel_config(backend="threading"):
        search.fit(training.table.batch(np.arange(len(y)), {}), y, **params)
    if not hasattr(search, "best_params_"):
        raise ValueError("The search has several metrics. Set its refit to the one that decides.")
    return dict(search.best_params_)
