"""XGBoost, read from its binary export."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._engines.trees import links
from cliqueml._engines.trees.ensemble import Ensemble, Trees, UnwalkableError, join_trees
from cliqueml._engines.trees.readers import ubjson
from cliqueml._engines.trees.readers.frames import as_numbers, codes_in
from cliqueml._typing import Array

_CLASSES = (
    "Booster",
    "XGBRegressor",
    "XGBClassifier",
    "XGBRFRegressor",
    "XGBRFClassifier",
    "XGBRanker",
)
#: Objective -> (link, the function that turns base_score into a raw output).
_OBJECTIVES: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], (links.sigmoid, special.logit)),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"], (links.exp, np.log)),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], (links.softmax, links.identity)),
    **dict.fromkeys(
        ["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror",
         "reg:quantileerror", "binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map"],
        (links.identity, links.identity),
    ),
}  # fmt: skip
#: XGBoost adds its trees up in float32.
_TOLERANCE = 2e-5


def check(model: Any) -> None:
    if type(model).__name__ not in _CLASSES:
        raise UnwalkableError(f"{type(model).__name__} is not a known tree model")
    if getattr(model, "booster", None) == "gblinear":
        raise UnwalkableError("gblinear has no trees")


def read(model: Any) -> Ensemble:
    wrapped = hasattr(model, "get_booster")
    learner = ubjson.decode(bytes((model.get_booster() if wrapped else model).save_raw("ubj")))[
        "learner"
    ]
    booster, params = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] == "gblinear":
        raise UnwalkableError("gblinear has no trees")
    if objective not in _OBJECTIVES:
        raise UnwalkableError(f"the objective {objective!r} is not known")
    forest = booster.get("gbtree", booster)["model"]
    n_trees = len(forest["trees"])
    if wrapped and "best_iteration" in learner["attributes"]:  # A native booster uses them all.
        n_trees = forest["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    drops = booster.get("weight_drop", forest.get("weight_drop", ()))  # Versions differ.
    shrink = np.asarray(drops if len(drops) else np.ones(n_trees), dtype=np.float64)[:n_trees]
    trees = _join(forest["trees"][:n_trees], np.asarray(forest["tree_info"])[:n_trees], shrink)
    link, to_raw = _OBJECTIVES[objective]
    width = max(int(params["num_class"]), int(params["num_target"]))
    base = np.array(params["base_score"].strip("[]").split(","), dtype=np.float32)
    missing = getattr(model, "missing", None)
    return Ensemble(
        trees,
        np.resize(to_raw(base.astype(np.float64)), width),
        link,
        partial(_read_input, [_levels(column) for column in forest.get("cats", {}).get("enc", [])]),
        int(params["num_feature"]),
        absent_is_missing=True,
        blank=None if pd.isna(missing) else partial(_equal, np.float32(missing)),
        tolerance=_TOLERANCE,
    )


def _join(members: list[dict[str, Any]], outputs: Array, shrink: Array) -> Trees:
    def joined(key: str, dtype: Any) -> Array:
        return np.concatenate([member[key] for member in members], dtype=dtype)

    sizes = np.array([len(member["left_children"]) for member in members])
    left, right = joined("left_children", np.int32), joined("right_children", np.int32)
    condition = joined("split_conditions", np.float32)
    values = condition[:, None].astype(np.float64)
    width = int(members[0]["tree_param"]["size_leaf_vector"])
    if width > 1:  # A leaf's right child numbers its vector.
        counts = np.array([len(member["leaf_weights"]) // width for member in members])
        vector = np.where(left < 0, right + np.repeat(np.cumsum(counts) - counts, sizes), 0)
        values = joined("leaf_weights", np.float64).reshape(-1, width)[vector]
    level_sets = {}
    for root, member in zip(np.cumsum(sizes) - sizes, members, strict=True):
        parts = (member[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*parts, strict=True):
            listed = member["categories"][start : start + size]
            level_sets[root + node] = (np.bincount(listed) == 0, True)  # Listed codes go right.
    column = joined("split_indices", np.int64)
    pruned = column == 2**31 - 1
    return join_trees(
        sizes,
        column=column,
        threshold=np.nextafter(condition, np.float32(-np.inf)),  # XGBoost tests x < t.
        left=np.where(pruned, -1, left),
        right=right,
        missing_left=joined("default_left", np.uint8),
        values=values * np.repeat(shrink, sizes)[:, None],
        first_output=outputs,
        level_sets=level_sets,
    )


def _levels(column: dict[str, Any]) -> list[Any]:
    """Give a column's levels in the order of training."""
    if "offsets" not in column:
        return list(np.asarray(column["values"]).tolist())
    text = np.asarray(column["values"]).astype(np.uint8).tobytes()
    if not text.isascii():
        raise UnwalkableError("XGBoost does not store non-ASCII category names whole")
    return [text[start:stop].decode() for start, stop in itertools.pairwise(column["offsets"])]


def _equal(value: np.float32, matrix: Array, _: Array) -> Array:
    return np.asarray(matrix == value)


def _read_input(levels: list[list[Any]], batch: Any) -> Any:
    def recode(j: int, _: int, series: pd.Series) -> Array:
        if not levels:
            return series.cat.codes.to_numpy()
        if not series.cat.categories.isin(levels[j]).all():
            raise UnwalkableError(f"{series.name!r} has categories that the model never saw")
        return codes_in(levels[j], series)

    return as_numbers(batch, np.float32, recode)
