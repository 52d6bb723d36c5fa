"""Get an offset into a fit.

Given an offset, a booster's own `fit` starts from it alone, and spends its trees on reaching the
level of `y`. So each fit here starts from the offset plus the intercept that gives the mean of its
training rows, and days give the same result as years. Validation sets in `fit_params` get that
intercept too. It then becomes part of the model, so a `final_model` takes the plain offset, in
`explain_fitted` or in its own library. A model that you fitted yourself is explained as it is.

Nothing else that has a value for each row is carried from `fit` to `predict`. So such an argument
in `fit_params` is refused before any fit if `predict` or a step's `transform` takes it too, or if
it has an offset's name and `predict` does not take it. Weights are exempt.

An offset works with regression and two classes. It is refused for a search, whose scores would
leave it out, for a deviance on a model without a log link, for a link that is not known or has no
inverse, such as a square root, and for fitting a booster with several outputs. The run also stops
if a log offset is above 50, which is an exposure that lacks its logarithm, or if an offset is so
low that the model's probability without it rounds to 1 (about −10 for XGBoost).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize
from sklearn.pipeline import Pipeline

from cliqueml._data.inputs import as_pandas
from cliqueml._data.rows import Rows
from cliqueml._data.table import Table
from cliqueml._data.target import check_offset, check_weights
from cliqueml._messages import show
from cliqueml._models.calling.offsets import (
    OFFSET_NAMES,
    arguments_of,
    as_argument,
    check_is_logarithm,
    check_task,
    link_of,
    own_offset_argument,
)
from cliqueml._models.fitting.arguments import fit_takes, is_per_row
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import final_step, is_search, name_of, parts_of
from cliqueml._models.resolving.loss import several_quantiles
from cliqueml._note import option
from cliqueml._question import links
from cliqueml._question.links import Link
from cliqueml._question.losses import AUTO, DEVIANCES, Loss
from cliqueml._question.tasks import Target
from cliqueml._typing import Array

#: The names under which boosters take an offset for each row.
_ARGUMENTS = ("init_score", "base_margin")
_PREDICTING = ("predict", "predict_proba", "decision_function", "transform")


def take_offset(estimator: Any, data: Rows, fit_params: Any) -> tuple[Rows, dict[str, Any]]:
    """Move the model's own argument for an offset out of `fit_params`."""
    if fit_params is None:
        return data, {}
    if not isinstance(fit_params, Mapping):
        raise TypeError(f"fit_params must be a dict of arguments to fit; got {show(fit_params)}.")
    # The other names are common words, which a model may use otherwise.
    own = [library_of(part).offset_argument for part in parts_of(estimator)]
    names = {*_ARGUMENTS, *own, own_offset_argument(estimator)}
    params = {}
    for key, given in fit_params.items():
        if key.rpartition("__")[2] not in names:
            _check_not_needed_to_predict(estimator, key, given, data.table.n_rows)
            params[key] = given
        elif given is not None:
            if data.offset is not None:
                raise ValueError(f"fit_params[{key!r}] is a second offset. Give only one.")
            data = replace(data, offset=_as_offset(key, given, data.table))
    return data, params


def _as_offset(key: str, given: Any, table: Table) -> Array | None:
    per_row = np.full(table.n_rows, given) if np.isscalar(given) else given
    values = check_offset(as_pandas(per_row, table, key), key)
    if values is None or key.rpartition("__")[2] != "exposure":
        return values
    if (values <= 0).any():
        raise ValueError(f"fit_params[{key!r}] must be above zero. Drop the rows without exposure.")
    return np.asarray(np.log(values))


def _check_not_needed_to_predict(estimator: Any, key: str, given: Any, n_rows: int) -> None:
    """Weights are no such argument, though glum's `predict` can multiply by them."""
    step, _, name = key.rpartition("__")
    if name == "sample_weight" or not is_per_row(key, given, n_rows):
        return
    steps = estimator.get_params() if isinstance(estimator, Pipeline) else {}
    receivers = parts_of(steps.get(step, estimator))
    taken = (arguments_of(part, method) for part in receivers for method in _PREDICTING)
    if name in OFFSET_NAMES or any(name in arguments for arguments in taken):
        raise ValueError(
            f"fit_params[{key!r}] changes each row's prediction, but would go to fit alone. Only "
            f"an offset is carried over: pass it as {option('offset')}, with the logarithm of any exposure. "
            "Otherwise make it a column of X, which the model reads itself."
        )


def take_weights(fit_params: Any, estimator: Any, data: Rows) -> tuple[Array | None, Any]:
    """Move weights out of `fit_params`, so that those of an exposure can multiply them."""
    keys = {"sample_weight", f"{final_step(estimator)[0]}sample_weight"}
    given = next((fit_params[key] for key in keys if fit_params.get(key) is not None), None)
    if given is None or data.weights is not None:
        return data.weights, fit_params
    weights = check_weights(as_pandas(given, data.table, "sample_weight"))
    return weights, {key: value for key, value in fit_params.items() if key not in keys}


def offset_in_fit(
    estimator: Any, target: Target, loss: Loss, offset: Array, y: Array, weights: Array | None
) -> tuple[Array, Array | None, dict[str, Array]]:
    """Give the target, the weights and the further arguments that fit a model with an offset.

    A model that takes none gets an equal problem: for a log link, y over the exposure, weighted
    by the exposure to the power ``2 - p``, where the variance grows as the mean to the power ``p``.
    """
    check_task(target.task, target.n_outputs)
    if any(is_search(part) for part in parts_of(estimator)):
        raise ValueError(
            f"{option('offset')} does not work with a search, which would score its candidates without the "
            "offset. Pass the estimator with its parameters chosen."
        )
    prefix, final = final_step(estimator)
    if (name := own_offset_argument(final)) and fit_takes(final, name):
        if name == "exposure":
            check_is_logarithm(links.EXP, offset)
        return y, weights, {prefix + name: as_argument(name, offset)}
    library = library_of(final)
    link = link_of(final, target.task, loss)
    check_is_logarithm(link, offset)
    library.check_takes_offset(final)
    if library.offset_argument:
        if y.size > len(y) or several_quantiles(estimator, AUTO):
            raise ValueError(
                f"{name_of(final)} cannot be fitted with one offset for several outputs or "
                "quantiles. Explain one at a time."
            )
        return y, weights, {prefix + library.offset_argument: offset}
    by_row = offset.reshape(-1, *[1] * (y.ndim - 1))
    if link.slopes:
        return y - by_row, weights, {}
    objective = library.objective(final)
    if objective is None or objective.loss not in DEVIANCES:
        raise ValueError(
            f"{name_of(final)} cannot be fitted with an offset. Use LightGBM, XGBoost or CatBoost."
        )
    power = np.asarray(DEVIANCES[objective.loss] or objective.parameter)
    exposure_weights = np.exp((2 - power) * offset)
    return y / np.exp(by_row), exposure_weights * (1 if weights is None else weights), {}


def with_intercept(
    booster: Any, y: Array, has_classes: bool, params: dict[str, Any]
) -> tuple[float, dict[str, Any]]:
    """Give the intercept, or 0 without an offset, and the arguments of `fit` that start from it.

    Given an offset, boosters start from it alone, and spend their trees on reaching the level of y.
    So the fit starts from the offset plus an intercept, which then becomes part of the model.
    """
    library = library_of(booster)
    name = library.offset_argument
    key = next((key for key in params if key.rpartition("__")[2] == name), None)
    link = library.link(booster) if key else None
    if name is None or key is None or link is None:
        return 0.0, params
    prefix = key.removesuffix(name)
    own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
    target = y == np.unique(y)[-1] if has_classes else y.ravel()
    intercept = _intercept(link, params[key], target, own.get("sample_weight"))
    moved = library.validation_offsets(own, intercept, float(params[key].mean()))
    moved[name] = params[key] + intercept
    return intercept, params | {prefix + k: v for k, v in moved.items()}


def _intercept(link: Link, offset: Array, y: Array, weights: Array | None) -> float:
    """Give the constant with which the offset alone predicts the mean of y."""
    mean = np.average(y, weights=weights)
    level = link.inverted(mean)
    if not np.isfinite(level):  # There are no counts, or one class.
        return -float(offset.mean())

    def excess(intercept: float) -> float:
        return float(np.average(link(offset + intercept), weights=weights) - mean)

    return float(optimize.brentq(excess, level - offset.max() - 1, level - offset.min() + 1))
