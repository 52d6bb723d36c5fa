"""Get weights, groups and the caller's own arguments to the `fit` that takes them."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from cliqueml._messages import show
from cliqueml._models.nesting import final_step, fit_receiver, is_search, parts_of
from cliqueml._typing import Array


@dataclass(frozen=True)
class FitArguments:
    """With `routed`, scikit-learn's metadata routing delivers `params`; otherwise, step prefixes."""

    params: Mapping[str, Any]
    routed: bool

    def of_rows(self, rows: Array, n_rows: int) -> dict[str, Any]:
        """Slice the parameters that hold one entry per row."""
        return {
            key: _safe_indexing(value, rows) if is_per_row(key, value, n_rows) else value
            for key, value in self.params.items()
        }

    def with_weight(self, rows: Array) -> Array:
        """Leave out the rows whose weight is zero."""
        for key, weights in self.params.items():
            if key.endswith("sample_weight") and weights is not None:
                rows = rows[np.asarray(weights)[rows] > 0]
        return rows


def is_per_row(key: str, value: Any, n_rows: int) -> bool:
    if key.rpartition("__")[2].startswith(("eval_", "cat_", "categorical_", "feature_")):
        return False
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (n_rows,)


def fit_arguments(
    estimator: Any,
    fit_params: Any,
    weights: Array | None,
    groups: Array | None,
    offset: Mapping[str, Array],
) -> FitArguments:
    if fit_params is not None and not isinstance(fit_params, Mapping):
        raise TypeError(f"fit_params must be a dict of arguments to fit; got {show(fit_params)}.")
    params = dict(fit_params or {})
    routed = _relies_on_routing(estimator, params, weights is not None)
    if offset and not params and weights is None:
        routed = False  # The offset alone finds its step without a request.
    params |= {key.rpartition("__")[2] if routed else key: value for key, value in offset.items()}
    if groups is not None:
        params = _nested_groups(estimator, groups, routed) | params
    if weights is not None:
        key = _weight_parameter(estimator, routed)
        if key in params:
            raise ValueError(f"Weights are given both as sample_weight and in fit_params[{key!r}].")
        params[key] = weights
    return FitArguments(params, routed)


def _relies_on_routing(estimator: Any, params: Mapping[str, Any], has_weights: bool) -> bool:
    """Routing refuses weights that no part requested. Such a model is fitted as without it."""
    if not sklearn.get_config()["enable_metadata_routing"] or any("__" in key for key in params):
        return False
    has_requests = any(hasattr(part, "_metadata_request") for part in parts_of(estimator))
    return has_requests or not has_weights


def _weight_parameter(estimator: Any, routed: bool) -> str:
    prefix, final = fit_receiver(estimator)
    accepted = inspect.signature(final.fit).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    if "sample_weight" not in accepted and not takes_any:
        raise TypeError(
            f"sample_weight was given, but {type(final).__name__}.fit takes no weights. "
            "Leave them out, or use a model that accepts them."
        )
    return "sample_weight" if routed else f"{prefix}sample_weight"


def splits_by_group(estimator: Any) -> bool:
    return "Group" in type(getattr(estimator, "cv", None)).__name__


def _asks_for_groups(part: Any) -> bool:
    if not hasattr(part, "fit") or not has_fit_parameter(part, "groups"):
        return False
    return bool(get_routing_for_object(part).consumes("fit", ["groups"]))


def _nested_groups(estimator: Any, groups: Array, routed: bool) -> dict[str, Array]:
    """Pass the groups on to the splitters inside each fold's model, and to steps that ask."""
    if routed:
        inner = estimator.estimator if is_search(estimator) else estimator
        is_wanted = any(splits_by_group(part) or _asks_for_groups(part) for part in parts_of(inner))
        return {"groups": groups} if is_wanted else {}
    steps = estimator.steps if isinstance(estimator, Pipeline) else []  # A search may swap its own.
    found = {f"{name}__groups": groups for name, step in steps if _asks_for_groups(step)}
    prefix, final = final_step(estimator)
    if prefix and is_search(final) and splits_by_group(final):
        found[f"{prefix}groups"] = groups
    return found
