"""Get an offset into a fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._data.dataset import Dataset
from cliqueml._data.inputs import as_pandas
from cliqueml._data.target import check_offset, check_weights
from cliqueml._method.links import Link
from cliqueml._method.losses import DEVIANCES
from cliqueml._models.calling.offsets import check_is_logarithm
from cliqueml._models.calling.own_loss import several_quantiles
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import final_step, is_search, name_of, parts_of
from cliqueml._typing import Array

#: The names under which boosters take an offset for each row.
_ARGUMENTS = ("init_score", "base_margin")


def take_offset(estimator: Any, data: Dataset, fit_params: Any) -> tuple[Dataset, Any]:
    """Move a booster's own argument for an offset out of `fit_params`."""
    if not isinstance(fit_params, Mapping):
        return data, fit_params
    params = dict(fit_params)
    # CatBoost's name, "baseline", is a common word, which other models may use otherwise.
    own = [library_of(part).fitting.offset_argument for part in parts_of(estimator)]
    names = {*_ARGUMENTS, *own}
    for key in [key for key in params if key.rpartition("__")[2] in names]:
        if (given := params.pop(key)) is not None:
            if data.offset is not None:
                raise ValueError(f"fit_params[{key!r}] is a second offset. Give only one.")
            data = replace(data, offset=check_offset(as_pandas(given, data.table, key), key))
    return data, params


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
    check_is_logarithm(link, offset)
    library.fitting.check_takes_offset(final)
    if library.fitting.offset_argument:
        if y.size > len(y) or several_quantiles(estimator, "auto"):
            raise ValueError(
                f"{name_of(final)} cannot be fitted with one offset for several outputs or "
                "quantiles. Explain one at a time."
            )
        return y, weights, {prefix + library.fitting.offset_argument: offset}
    by_row = offset.reshape(-1, *[1] * (y.ndim - 1))
    if link.slopes:
        return y - by_row, weights, {}
    objective = library.objectives.objective(final)
    if objective is None or objective.loss not in DEVIANCES:
        raise ValueError(
            f"{name_of(final)} cannot be fitted with an offset. Use LightGBM, XGBoost or CatBoost."
        )
    power = np.asarray(DEVIANCES[objective.loss] or objective.parameter)
    exposure_weights = np.exp((2 - power) * offset)
    return y / np.exp(by_row), exposure_weights * (1 if weights is None else weights), {}
