"""Train one fresh, seeded model on some rows."""

from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn import model_selection
from sklearn.utils import _safe_indexing

from cliqueml._data.table import Table
from cliqueml._models.calling.out_of_bag import FORESTS
from cliqueml._models.fitting.arguments import is_per_row, splits_by_group
from cliqueml._models.fitting.cloning import fresh
from cliqueml._models.fitting.offsets import with_intercept
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.libraries import library_of, own_randomness
from cliqueml._models.nesting import children, final_step, inherits, parameters_of, parts_of, unwrap
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Task
from cliqueml._typing import Array

_NUMBERING_WRAPPERS = (
    "_BaseStacking", "_BaseVoting", "BaseBagging", "OneVsRestClassifier", "OneVsOneClassifier",
    "OutputCodeClassifier",
)  # fmt: skip


@dataclass(frozen=True)
class Training:
    """What every fit draws its rows from. A detector's `y` is a stand-in, which it never gets.

    With `routed`, scikit-learn's metadata routing delivers `params`; otherwise, step prefixes.
    """

    table: Table
    y: Array
    task: Task
    params: dict[str, Any]
    routed: bool

    def fit(self, model: Any, rows: Array, y: Array, params: dict[str, Any], seed: int) -> None:
        with (
            own_randomness(model, seed),
            joblib.parallel_config(backend="threading"),
            sklearn.config_context(enable_metadata_routing=self.routed),
        ):
            batch = self.table.batch(rows, {})
            if self.task is SURVIVAL:
                library_of(unwrap(model)[1]).fit_survival(model, batch, y, params)
            else:
                model.fit(batch, None if self.task is ANOMALY else y, **params)


def _configure(estimator: Any, seed: int, n_threads: int) -> Any:
    """Give a fresh copy whose unset seeds are set, within the thread budget.

    Only forests get more than one thread: other models' sums depend on the thread count.
    """
    model = fresh(estimator)
    for k, part in enumerate(parts_of(model)):
        changes = library_of(part).seeded_parameters(parameters_of(part), seed, k)
        if isinstance(part, FORESTS):
            changes["n_jobs"] = n_threads
        if changes:
            part.set_params(**changes)
    return model


def _needs_numbered_classes(model: Any) -> bool:
    """Say whether the labels themselves reach a part that takes only 0, 1, 2, ..."""
    if any(inherits(model, "sklearn", name) for name in _NUMBERING_WRAPPERS):
        return False
    inner = children(model)
    return library_of(model).numbers_classes or any(map(_needs_numbered_classes, inner))


def fit_model(estimator: Any, training: Training, rows: Array, seed: int, n_threads: int) -> Any:
    """Fit a fresh copy of the estimator on these rows."""
    model = _configure(estimator, seed, n_threads)
    forests = [part for part in parts_of(model) if isinstance(part, FORESTS)]
    final = final_step(model)[1]
    if training.task is ANOMALY:  # An isolation forest fails to draw rows of no weight.
        for key, weights in training.params.items():
            if key.endswith("sample_weight") and weights is not None:
                rows = rows[np.asarray(weights)[rows] > 0]
    y = training.y[rows]
    if training.task.has_classes and _needs_numbered_classes(model):
        labels = np.unique(y)
        if labels.tolist() != list(range(len(labels))):
            model = NumberedClasses(model)
    params = {
        key: _safe_indexing(value, rows) if is_per_row(key, value, len(training.y)) else value
        for key, value in training.params.items()
    }
    intercept, params = with_intercept(final, y, training.task.has_classes, params)
    training.fit(model, rows, y, params, seed)
    if intercept:
        library_of(final).add_intercept(final, intercept)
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
    if training.task.has_classes and _needs_numbered_classes(search):
        y = np.unique(y, return_inverse=True)[1]
    params = dict(training.params)
    if groups is not None and (splits_by_group(search) or not training.routed):
        params["groups"] = groups
    training.fit(search, np.arange(len(y)), y, params, seed)
    if not hasattr(search, "best_params_"):
        raise ValueError("The search has several metrics. Set its refit to the one that decides.")
    return dict(search.best_params_)
