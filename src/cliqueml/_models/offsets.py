"""Offsets: the link on which a model takes one, and how it gets into the fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._data.dataset import Dataset
from cliqueml._data.inputs import as_pandas
from cliqueml._data.target import check_offset, check_weights
from cliqueml._method import links
from cliqueml._method.links import Link
from cliqueml._method.losses import DEVIANCES, loss_name
from cliqueml._method.offsets import Shift
from cliqueml._method.tasks import REGRESSION, Task
from cliqueml._models.anatomy import final_step, is_search, name_of, parts_of
from cliqueml._models.libraries import library_of
from cliqueml._models.own_loss import several_quantiles
from cliqueml._models.predictor import Predictor
from cliqueml._models.steps import unwrap
from cliqueml._typing import Array, LossLike

#: The names under which boosters take an offset for each row.
_ARGUMENTS = ("init_score", "base_margin")
#: No exposure has a larger logarithm.
_LARGEST_LOG = 50
NEEDS_LOSS = (
    "Pass loss='poisson', 'gamma' or 'tweedie' to explain for a log exposure, or "
    "loss='squared_error' for an offset in the units of y."
)


def take_offset(estimator: Any, data: Dataset, fit_params: Any) -> tuple[Dataset, Any]:
    """Move a booster's own argument for an offset out of `fit_params`."""
    if not isinstance(fit_params, Mapping):
        return data, fit_params
    params = dict(fit_params)
    # CatBoost's name, "baseline", is a common word, which other models may use otherwise.
    names = {*_ARGUMENTS, *(library_of(part).offset_argument for part in parts_of(estimator))}
    for key in [key for key in params if key.rpartition("__")[2] in names]:
        if (given := params.pop(key)) is not None:
            if data.offset is not None:
                raise ValueError(f"fit_params[{key!r}] is a second offset. Give only one.")
            data = replace(data, offset=check_offset(as_pandas(given, data.table, key), key))
    return data, params


def link_of(model: Any, task: Task, n_outputs: int, loss: LossLike) -> Link:
    """Give the link for an offset. A function has none, so a loss that is named stands for it."""
    final = unwrap(model)[1]
    if not (task is REGRESSION or (task.has_classes and n_outputs == 2)):
        raise ValueError(
            f"offset works with regression and two classes, not with this {task.title}. Remove it."
        )
    link = library_of(final).link(final)
    name = loss_name(loss)
    if link is None and not hasattr(final, "fit") and not library_of(final).package:
        if name in (None, "auto", "objective") and not task.has_classes:
            raise ValueError(
                f"offset is added on the link scale, but a function has none. {NEEDS_LOSS}"
            )
        link = links.EXP if name in DEVIANCES else links.IDENTITY
        link = links.SIGMOID if task.has_classes else link
    if link is None or link.inverse is None:
        raise ValueError(
            f"offset is added on the link scale, which is not known for this {name_of(final)}. "
            "Use a booster or a GLM, or make the offset a feature."
        )
    if name in DEVIANCES and link.slopes:
        raise ValueError(
            f"This {name_of(final)} has no log link, so offset would be added to its predictions "
            f"as it is. Train it with a {name} objective."
        )
    return link


def _check_is_logarithm(link: Link, offset: Array) -> None:
    if link is links.EXP and offset.max() > _LARGEST_LOG:
        raise ValueError(
            f"offset reaches {offset.max():g}, but it is added on the log scale. Pass the "
            "logarithm of the exposure."
        )


def shift_of(predictor: Predictor, loss: LossLike, offset: Array) -> Shift:
    link = link_of(predictor.model, predictor.task, predictor.n_outputs, loss)
    _check_is_logarithm(link, offset)
    if predictor.task.has_classes and not (predictor.has_probabilities and predictor.is_aligned):
        raise ValueError("offset needs a model with probabilities for both classes. Remove it.")
    final = unwrap(predictor.model)[1]
    library = library_of(final)
    return Shift(link, library.offset_start(final), predictor.task.has_classes, library.precision)


def take_weights(fit_params: Any, estimator: Any, data: Dataset) -> tuple[Array | None, Any]:
    """Move weights out of `fit_params`, so that those of an exposure can multiply them."""
    keys = {"sample_weight", f"{final_step(estimator)[0]}sample_weight"}
    if data.weights is not None or not isinstance(fit_params, Mapping):
        return data.weights, fit_params
    given = next((fit_params[key] for key in keys if fit_params.get(key) is not None), None)
    if given is None:
        return None, fit_params
    weights = check_weights(as_pandas(given, data.table, "sample_weight"))
    return weights, {key: value for key, value in fit_params.items() if key not in keys}


def offset_in_fit(
    estimator: Any, link: Link, offset: Array, y: Array, weights: Array | None
) -> tuple[Array, Array | None, dict[str, Array]]:
    """Give the target, the weights and the further arguments that fit a model with an offset.

    A model that takes none gets an equal problem: for a log link, y over the exposure, weighted
    by the exposure to the power ``2 - p``, where the variance grows as the mean to the power ``p``.
    """
    if any(is_search(part) for part in parts_of(estimator)):
        raise ValueError(
            "A search would score its candidates without the offset. Pass the estimator with "
            "its parameters chosen."
        )
    prefix, final = final_step(estimator)
    library = library_of(final)
    _check_is_logarithm(link, offset)
    library.check_takes_offset(final)
    if library.offset_argument:
        if y.size > len(y) or several_quantiles(estimator, "auto"):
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
    return (
        y / np.exp(by_row),
        np.exp((2 - power) * offset) * (1 if weights is None else weights),
        {},
    )
