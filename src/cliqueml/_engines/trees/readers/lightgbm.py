"""LightGBM, read from its text export, which stops at the best iteration as `predict` does."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._engines.trees import links
from cliqueml._engines.trees.ensemble import Ensemble, UnwalkableError, join_trees
from cliqueml._engines.trees.readers.frames import as_numbers, codes_in
from cliqueml._typing import Array

#: LightGBM reads magnitudes up to this as zero.
_ZERO = float(np.float32(1e-35))
_LINKS = {
    "multiclass": links.softmax,
    "cross_entropy": links.sigmoid,
    "cross_entropy_lambda": links.softplus,
    **dict.fromkeys(["poisson", "gamma", "tweedie"], links.exp),
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank", "rank_xendcg", "custom"],
        links.identity,
    ),
}  # fmt: skip


def check(model: Any) -> None:
    if type(model).__name__ not in ("Booster", "LGBMRegressor", "LGBMClassifier", "LGBMRanker"):
        raise UnwalkableError(f"{type(model).__name__} is not a known tree model")
    params = model.get_params() if hasattr(model, "get_params") else {}
    if params.get("pred_early_stop"):
        raise UnwalkableError("pred_early_stop skips trees row by row")
    if params.get("linear_tree"):
        raise UnwalkableError("linear_tree puts a linear model in each leaf")


def read(model: Any) -> Ensemble:
    booster = getattr(model, "booster_", model)
    header, _, text = booster.model_to_string().partition("\nTree=")
    text = text[: text.find("end of trees")]
    if "\nis_linear=1" in text:
        raise UnwalkableError("linear_tree puts a linear model in each leaf")
    head = dict(line.partition("=")[::2] for line in header.splitlines())

    def lines(key: str) -> list[str]:
        return re.findall(f"\n{key}=(.*)", text)

    def numbers(key: str, dtype: Any) -> Array:
        return np.fromstring(" ".join(lines(key)).strip(), dtype=dtype, sep=" ")

    # Each tree's splits come first, then its leaves. A child -c stands for leaf c - 1.
    n_splits = numbers("num_leaves", np.int64) - 1
    sizes = 2 * n_splits + 1
    tree = np.repeat(np.arange(len(sizes)), sizes)
    is_split = np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[tree] < n_splits[tree]
    splits = np.flatnonzero(is_split)

    def spread(values: Array, fill: Any) -> Array:
        out = np.full(len(tree), fill, dtype=values.dtype)
        out[splits] = values
        return out

    def children(key: str) -> Array:
        child = numbers(key, np.int64)
        return spread(np.where(child < 0, n_splits[tree[splits]] + ~child, child), -1)

    column, kind = numbers("split_feature", np.int64), numbers("decision_type", np.int64)
    threshold = numbers("threshold", np.float64)
    is_level, missing = (kind & 1) == 1, (kind >> 2) & 3  # Missing is: 0 nothing, 1 zero, 2 NaN.
    missing_left = np.where(missing == 0, threshold >= 0, (kind & 2) == 2) & ~is_level
    level_sets = {}
    with_levels = np.unique(tree[splits[is_level]])
    stored = {
        t: (np.array(bounds.split(), dtype=np.int64), np.array(words.split(), dtype="<u4"))
        for t, bounds, words in zip(
            with_levels, lines("cat_boundaries"), lines("cat_threshold"), strict=True
        )
    }
    for node, index in zip(splits[is_level], threshold[is_level].astype(int), strict=True):
        bounds, words = stored[tree[node]]
        bits = np.unpackbits(
            words[bounds[index] : bounds[index + 1]].view(np.uint8), bitorder="little"
        )
        level_sets[node] = (bits.astype(bool), False)
    near_zero = (threshold >= -_ZERO) & (threshold < _ZERO)
    threshold[near_zero] = np.where(threshold[near_zero] < 0, np.nextafter(-_ZERO, -1), _ZERO)
    width, n_columns = int(head["num_tree_per_iteration"]), int(head["max_feature_idx"]) + 1
    values = np.zeros(len(tree))
    values[~is_split] = numbers("leaf_value", np.float64)
    if "average_output" in head:
        values /= len(sizes) // width
    trees = join_trees(
        sizes,
        column=spread(column, -1),
        threshold=spread(threshold, 0),
        left=children("left_child"),
        right=children("right_child"),
        missing_left=spread(missing_left, False),
        values=values,
        first_output=np.arange(len(sizes)) % width,
        level_sets=level_sets,
    )
    zero_is_missing = np.zeros(n_columns, dtype=bool)
    zero_is_missing[column[(missing == 1) & ~is_level]] = True
    return Ensemble(
        trees,
        np.zeros(width),
        _link(head.get("objective", "custom")),
        partial(_read_input, booster.pandas_categorical),
        n_columns,
        blank=partial(_zeros, zero_is_missing) if zero_is_missing.any() else None,
    )


def _link(objective: str) -> Any:
    name, *words = objective.split()
    if name in ("binary", "multiclassova"):
        options = dict(word.split(":") for word in words)
        return partial(links.scaled_sigmoid, float(options["sigmoid"]))
    if name not in _LINKS:
        raise UnwalkableError(f"the objective {name!r} is not known")
    return links.signed_square if "sqrt" in words else _LINKS[name]


def _zeros(zero_is_missing: Array, matrix: Array, columns: Array) -> Array:
    return np.asarray((np.abs(matrix) <= _ZERO) & zero_is_missing[columns])


def _read_input(levels: list[list[Any]] | None, batch: Any) -> Any:
    def recode(_: int, n_before: int, series: pd.Series) -> Array:
        return series.cat.codes.to_numpy() if levels is None else codes_in(levels[n_before], series)

    narrow = getattr(batch, "dtype", np.dtype(float)).kind in "biu"
    return as_numbers(batch, np.float32 if narrow else np.float64, recode)
