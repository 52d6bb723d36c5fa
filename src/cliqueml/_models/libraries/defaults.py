"""What may differ between model libraries. The defaults suit any scikit-learn-like estimator."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from cliqueml._messages import Unsupported
from cliqueml._models.calling.predictor import Hints, Predictor
from cliqueml._models.nesting import package_of
from cliqueml._models.objective import Objective
from cliqueml._models.reading.ensemble import Ensemble
from cliqueml._question.links import Link
from cliqueml._typing import Array

ToCurves = Callable[[Array], Array]
#: The attributes in which models keep the names of their columns, or something for each name.
_NAME_HOLDERS = re.compile(
    r"_?(feature|column|col|term|input|coef|param)s?(_(names?|dtypes|cols|columns))?(_in)?_?"
)


class Library:
    """A library's module subclasses this, under the same name, and overrides only what differs."""

    #: Whether its classifiers train only on classes numbered from 0.
    numbers_classes = False
    #: Whether a regression target that came as a column must stay one.
    keeps_y_column = False
    #: Whether `sklearn.clone` fails on its models, so that `rebuild` must copy them.
    breaks_clone = False
    #: The argument of `fit` that takes an offset.
    offset_argument: str | None = None
    #: The argument of `fit` that takes one for each validation set.
    validation_offset_argument = ""
    #: Whether a model can predict on several threads at once.
    thread_safe = False
    #: The argument that keeps `predict` to one thread.
    thread_argument: str | None = None
    #: Whether its models know column names that a wrapper around them does not pass on.
    hides_names = False
    #: The relative rounding of its predictions.
    precision = float(np.finfo(np.float64).eps)
    #: Whether its Cox objective takes times whose sign marks censoring.
    signs_times = False
    #: The classes that `read_trees` reads.
    tree_models: Collection[str] = ()

    def __init__(self, package: str) -> None:
        self.package = package

    def defines(self, model: Any) -> bool:
        """Say whether the model's class is the library's own, and not a subclass."""
        return package_of(model) == self.package

    # How to copy, seed and train its models.

    def check_takes_offset(self, model: Any) -> None:
        """Refuse parameters with which the library cannot fit an offset."""

    def validation_offsets(
        self, params: Mapping[str, Any], intercept: float, typical: float
    ) -> dict[str, Any]:
        """Give the arguments of `fit` that add an intercept to the offsets of its validation sets.

        A set without an offset gets the `typical` one.
        """
        given = params.get(self.validation_offset_argument) or []
        own = given if isinstance(given, dict) else dict(enumerate(given))
        moved = [
            intercept + (np.full(len(y), typical) if own.get(k) is None else np.asarray(own[k]))
            for k, y in enumerate(self.validation_labels(params))
        ]
        return {self.validation_offset_argument: moved} if moved else {}

    def validation_labels(self, params: Mapping[str, Any]) -> list[Any]:
        return [y for _, y in params.get("eval_set") or []]

    def add_intercept(self, model: Any, intercept: float) -> None:
        """Raise the raw scores of a model that was fitted with `offset_argument`, in place."""
        raise NotImplementedError

    def check_refittable(self, model: Any) -> None:
        """Refuse a model whose copy would keep what it has learned."""

    def rebuild(self, model: Any, params: dict[str, Any]) -> Any:
        return type(model)(**params)

    def seeded_parameters(
        self, params: Mapping[str, Any], seed: int, position: int
    ) -> dict[str, Any]:
        """Give the parameters that seed the part at `position`, and keep it to one thread."""
        changes: dict[str, Any] = {"n_jobs": 1} if "n_jobs" in params else {}
        if params.get("random_state", 0) is None and "seed" not in params:
            changes["random_state"] = (seed + position) % 2**31
        return changes

    def own_randomness(self, seed: int | None) -> AbstractContextManager[Any]:
        """Shield a global generator that the library draws from, and seed it for a fit."""
        return nullcontext()

    # How to load its fitted models, which columns they take, and how to call them.

    def estimator_type(self, model: Any) -> str | None:
        """Give "classifier", "regressor" or another type, or None if the model does not say."""
        try:
            declared: str | None = get_tags(model).estimator_type
        except AttributeError:
            declared = None
        declared = declared or getattr(model, "_estimator_type", None)
        return declared or ("classifier" if hasattr(model, "classes_") else None)

    def check_fitted(self, model: Any) -> None:
        check_is_fitted(model)

    def adopt(self, model: Any) -> Any:
        """Wrap a fitted model that cannot take a table, or cannot be pickled."""
        return model

    def stored_name(self, name: str) -> str:
        """Spell a column's name as a model may have stored it. LightGBM keeps no spaces."""
        return name.replace(" ", "_")

    def as_estimator(self, model: Any) -> Any:
        """Give the same model in a class whose `predict` is on the scale of y."""
        return model

    def margins(self, model: Any, batch: Any) -> Any:
        """Give the raw scores of a classifier without `decision_function`, if it has any."""
        return None

    def trained_names(self, model: Any) -> Any:
        return getattr(model, "feature_names_in_", None)

    def likely_names(self, model: Any) -> list[list[Any]]:
        """Give lists that may name its columns in order, or may name what it makes of them."""
        fields = getattr(model, "__dict__", {})
        held = [value for name, value in fields.items() if _NAME_HOLDERS.fullmatch(name)]
        held = [value.index if isinstance(value, pd.Series) else value for value in held]
        lists: list[Any] = [one for one in held if isinstance(one, list | tuple | dict | pd.Index)]
        lists += [one.ravel() for one in held if isinstance(one, np.ndarray)]
        return [list(one) for one in lists if all(isinstance(name, str) for name in one)]

    def categorical_columns(self, model: Any) -> list[int] | None:
        """Give the columns that must be pandas categories, or None if the library has no such need."""
        return None

    def code_columns(self, model: Any) -> list[int]:
        """Give the columns that must hold text or integers, and no floats or gaps."""
        return []

    def trained_levels(self, model: Any) -> dict[str, Any]:
        """Give the levels of the categorical columns, by name, where the model keeps them."""
        return {}

    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        """Wrap a model that is no estimator, such as a native booster."""
        return None

    def load(self, path: Path, head: bytes) -> Any:
        """Load the library's own model file, or give None if `head` does not start one."""
        return None

    # What its models minimise, and the link behind their outputs.

    def objective(self, model: Any) -> Objective | None:
        """Say what the model, fitted or not, minimises, if that is known."""
        return None

    def link(self, model: Any) -> Link | None:
        """Give the link from the model's one additive score to its output, fitted or not."""
        return None

    def offset_start(self, model: Any) -> float:
        """Give the part of a fitted model's raw score that an offset replaces."""
        return 0.0

    def needs_offset(self, model: Any) -> bool:
        """Say whether the model is known to have been fitted with an offset."""
        return False

    # How its models are fitted to censored times, and give risks or curves.

    def fit_survival(self, model: Any, X: Any, y: Array, params: dict[str, Any]) -> None:
        """Fit a model or pipeline that ends in this library. `y` is a scikit-survival array."""
        model.fit(X, self.survival_labels(y), **params)

    def survival_labels(self, y: Array) -> Array:
        if not self.signs_times:
            return y
        time = np.maximum(y["time"], np.finfo(np.float32).tiny)  # Zero has no sign.
        return np.asarray(np.where(y["event"], time, -time))

    def gives_curves(self, model: Any) -> bool:
        return hasattr(model, "predict_survival_function")

    def curves(self, model: Any, batch: Any, times: Array) -> Array:
        """Give the chance of surviving past each time, as ``(rows, times)``."""
        functions = model.predict_survival_function(batch)
        return np.array([(one.a * one.y + one.b)[steps_at(one.x, times)] for one in functions])

    def curves_of_scores(self, model: Any, row: Any, times: Array) -> ToCurves | None:
        """Give the model's own way from its `risk` to curves, if it has one. `row` is any row."""
        return None

    def risk(self, model: Any, batch: Any) -> Any:
        return getattr(model, "predict", model)(batch)

    def risk_scale(self, model: Any) -> tuple[bool, bool]:
        """Say whether to take the logarithm of `risk`, and whether that gives a log hazard ratio."""
        return False, False

    # How to read its trees.

    def check_trees(self, model: Any) -> None:
        """Raise `Unsupported` for one of `tree_models`, fitted or not, that cannot be read."""

    def has_counters(self, model: Any) -> bool:
        """Say whether its trees split on statistics of categories, which `Ensemble` cannot hold."""
        return False

    def read_trees(self, model: Any) -> Ensemble:
        raise NotImplementedError

    def read_curves(self, model: Any, times: Array) -> Ensemble:
        """Read trees whose leaves hold survival curves."""
        raise Unsupported("its leaves hold no survival curves")


def steps_at(step_times: Array, times: Array) -> Array:
    """Find the step of a scikit-survival curve at each time. The first step reaches back to zero."""
    return np.asarray(np.maximum(np.searchsorted(step_times, times, "right") - 1, 0))
