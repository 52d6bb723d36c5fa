"""Train one fresh, seeded model on some rows."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn import model_selection
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from cliqueml._data.table import Table
from cliqueml._messages import show
from cliqueml._method.tasks import Task
from cliqueml._models.anatomy import final_step, inherits, is_search, parts_of
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.libraries import library_of, own_randomness
from cliqueml._models.out_of_bag import FORESTS
from cliqueml._typing import Array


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
        library_of(part).check_refittable(part)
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
    return _clone(estimator)


def _clone(value: Any) -> Any:
    """Clone as scikit-learn does, around the parts that fail its check."""
    if type(value) in (list, tuple):
        return type(value)(_clone(item) for item in value)
    if not any(library_of(part).breaks_clone for part in parts_of(value)):
        return clone(value, safe=False)
    params = {key: _clone(item) for key, item in value.get_params(deep=False).items()}
    return library_of(value).rebuild(value, params)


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
        changes = library_of(part).fit_settings(params, seed, k)
        if isinstance(part, FORESTS):
            changes["n_jobs"] = n_threads
        if changes:
            part.set_params(**changes)
    return model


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
    if training.task.has_classes and library_of(final_step(model)[1]).numbers_classes:
        labels = np.unique(y)
        if labels.tolist() != list(range(len(labels))):
            model = NumberedClasses(model)
    with own_randomness(model, seed), joblib.parallel_config(backend="threading"):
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
        classes = training.task.has_classes
        kind = model_selection.StratifiedGroupKFold if classes else model_selection.GroupKFold
        search.set_params(cv=kind(min(search.cv or 5, len(np.unique(groups)))))
    if getattr(search.cv, "shuffle", True) and getattr(search.cv, "random_state", 0) is None:
        search.cv.random_state = seed
    y = training.y
    if training.task.has_classes and library_of(final_step(search.estimator)[1]).numbers_classes:
        y = np.unique(y, return_inverse=True)[1]
    params = dict(training.params) | ({} if groups is None else {"groups": groups})
    with own_randomness(search, seed), joblib.parallel_config(backend="threading"):
        search.fit(training.table.batch(np.arange(len(y)), {}), y, **params)
    if not hasattr(search, "best_params_"):
        raise ValueError("The search has several metrics. Set its refit to the one that decides.")
    return dict(search.best_params_)
