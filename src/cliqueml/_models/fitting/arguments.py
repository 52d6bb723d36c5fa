"""Get weights, groups and the caller's own arguments to the `fit` that takes them."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from cliqueml._models.nesting import fit_receiver, inherits, is_search, parts_of
from cliqueml._typing import Array


def is_per_row(key: str, value: Any, n_rows: int) -> bool:
    if key.rpartition("__")[2].startswith(("eval_", "cat_", "categorical_", "feature_")):
        return False
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (n_rows,)


def _has_requests(estimator: Any) -> bool:
    return any(hasattr(part, "_metadata_request") for part in parts_of(estimator))


def requested_names(estimator: Any) -> set[str]:
    """Give the names under which an estimator or its parts have asked for arguments of `fit`."""
    if not _has_requests(estimator):
        return set()
    routing = get_routing_for_object(estimator)
    names = routing._get_param_names(method="fit", return_alias=True, ignore_self_request=False)
    return set(routing.consumes("fit", names))


def as_requested(
    estimator: Any, params: dict[str, Any], weights: Array | None, is_tuned: bool
) -> tuple[dict[str, Any], Array | None]:
    """Give the arguments and the weights that `cross_validate` would pass to `fit`.

    A model that `is_tuned` may lack a use for some, which only its search needed.
    """
    if not (_relies_on_routing(estimator, params, True) and (params or weights is not None)):
        return params, weights
    mapping = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner="explain").add(model=estimator, method_mapping=mapping)
    if not is_tuned:
        router.validate_metadata(method="fit", params=params)
    if weights is not None:
        params = _with_weights(params, "sample_weight", weights)
    try:
        params = dict(router.route_params(caller="fit", params=params)["model"]["fit"])
    except UnsetMetadataPassedError as error:  # What a lone model has not declined, it gets.
        params = {**error.routed_params, **error.unrequested_params}
    is_weighted = weights is not None and params.get("sample_weight") is weights
    weights = params.pop("sample_weight") if is_weighted else None
    return params, weights


def _with_weights(params: dict[str, Any], key: str, weights: Array) -> dict[str, Any]:
    if key in params:
        raise ValueError(f"Weights are given both as sample_weight and in fit_params[{key!r}].")
    return params | {key: weights}


def fit_arguments(
    estimator: Any,
    params: dict[str, Any],
    weights: Array | None,
    groups: Array | None,
    offset: Mapping[str, Array],
    *,
    is_offset_alone: bool,
) -> tuple[dict[str, Any], bool]:
    """Give the arguments of `fit`, and whether metadata routing delivers them.

    An offset alone finds its step without a request, even where it has become weights.
    """
    routed = not is_offset_alone and _relies_on_routing(estimator, params, weights is not None)
    params = params | {
        key.rpartition("__")[2] if routed else key: value for key, value in offset.items()
    }
    if groups is not None:
        params = _nested_groups(estimator, groups, routed) | params
    if weights is not None:
        params = _with_weights(params, _weight_parameter(estimator, routed), weights)
    return params, routed


def _relies_on_routing(estimator: Any, params: Mapping[str, Any], has_weights: bool) -> bool:
    """Routing refuses weights that no part requested. Such a model is fitted as without it."""
    if not sklearn.get_config()["enable_metadata_routing"] or any("__" in key for key in params):
        return False
    return _has_requests(estimator) or not has_weights


def fit_takes(model: Any, name: str) -> bool:
    accepted = inspect.signature(model.fit).parameters
    return name in accepted or any(one.kind is one.VAR_KEYWORD for one in accepted.values())


def _weight_parameter(estimator: Any, routed: bool) -> str:
    if routed:
        return "sample_weight"
    prefix, final = fit_receiver(estimator)
    if not fit_takes(final, "sample_weight"):
        raise TypeError(
            f"sample_weight was given, but {type(final).__name__}.fit takes no weights. "
            "Leave them out, or use a model that accepts them."
        )
    return f"{prefix}sample_weight"


def check_takes_exposure(estimator: Any) -> None:
    """An offset that has become weights must not be routed past the model."""
    prefix, final = fit_receiver(estimator)
    if prefix and "sample_weight" not in requested_names(final):
        raise ValueError(
            f"{type(final).__name__} takes an offset as weights, but has not requested any. "
            "Call its set_fit_request(sample_weight=True)."
        )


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
    return dict.fromkeys(_group_parameters(estimator, ""), groups)


def _group_parameters(part: Any, prefix: str) -> set[str]:
    """Name the arguments that take groups, through pipelines and searches, without routing."""
    if isinstance(part, Pipeline):
        found = (_group_parameters(step, f"{prefix}{name}__") for name, step in part.steps)
        return set().union(*found)
    splits = splits_by_group(part) and (is_search(part) or inherits(part, "sklearn", "RFECV"))
    keys = {f"{prefix}groups"} if splits or _asks_for_groups(part) else set()
    if is_search(part):
        keys |= _group_parameters(part.estimator, prefix)
        for name, step in _swapped_steps(part):  # All candidates get the same arguments.
            own = f"{prefix}{name}__"
            keys -= {key for key in keys if key.startswith(own)} - _group_parameters(step, own)
    return keys


def _swapped_steps(search: Any) -> Iterator[tuple[str, Any]]:
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        for name, values in grid.items():
            if isinstance(values, list | tuple):
                yield from ((name, value) for value in values if hasattr(value, "fit"))
