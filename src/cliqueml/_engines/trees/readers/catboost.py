"""CatBoost on numeric features, read from its JSON export."""

from __future__ import annotations

import json
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cliqueml._engines.trees import links
from cliqueml._engines.trees.ensemble import Ensemble, UnwalkableError, join_trees
from cliqueml._engines.trees.readers.frames import as_numbers
from cliqueml._typing import Array

_LINKS = {
    "MultiClass": links.softmax,
    "Poisson": links.exp,
    "Tweedie": links.exp,
    **dict.fromkeys(
        ["Logloss", "CrossEntropy", "MultiLogloss", "MultiCrossEntropy", "MultiClassOneVsAll"],
        links.sigmoid,
    ),
    **dict.fromkeys(
        ["RMSE", "MAE", "MAPE", "Quantile", "MultiQuantile", "Huber", "Expectile", "LogCosh", "Lq",
         "MultiRMSE"],
        links.identity,
    ),
}  # fmt: skip
_NOT_NUMERIC = "CatBoost splits categories and text on statistics, not on their values"
#: Per node: float feature, border, left child, right child, leaf values.
_Nodes = tuple[Array, Array, Array, Array, Array]


def check(model: Any) -> None:
    if type(model).__name__ not in ("CatBoost", "CatBoostRegressor", "CatBoostClassifier"):
        raise UnwalkableError(f"{type(model).__name__} is not a known tree model")
    if any(
        len(model.get_params().get(f"{kind}_features") or ())
        for kind in ("cat", "text", "embedding")
    ):
        raise UnwalkableError(_NOT_NUMERIC)


def read(model: Any) -> Ensemble:
    if (
        model.get_cat_feature_indices()
        or model.get_text_feature_indices()
        or model.get_embedding_feature_indices()
    ):
        raise UnwalkableError(_NOT_NUMERIC)
    objective = model.get_all_params()["loss_function"].partition(":")[0]
    if objective not in _LINKS:
        raise UnwalkableError(f"the objective {objective!r} is not known")
    if "binclass_probability_threshold" in model.get_metadata():
        raise UnwalkableError("it has its own probability threshold")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        export = json.loads(path.read_bytes())
    scale, bias = export["scale_and_bias"]
    if "oblivious_trees" in export:
        members = [_symmetric(member, len(bias)) for member in export["oblivious_trees"]]
    else:
        members = [_nested(member, len(bias)) for member in export["trees"]]
    feature, border, left, right, values = map(np.concatenate, zip(*members, strict=True))
    known = sorted(export["features_info"]["float_features"], key=lambda one: one["feature_index"])
    trees = join_trees(
        [len(member[0]) for member in members],
        column=np.array([one["flat_feature_index"] for one in known])[feature],
        threshold=border.astype(np.float32),
        left=left,
        right=right,
        missing_left=np.array([one["nan_value_treatment"] != "AsTrue" for one in known])[feature],
        values=values * scale,
    )
    return Ensemble(
        trees,
        np.array(bias, float),
        _LINKS[objective],
        partial(as_numbers, dtype=np.float32),
        len(known),
    )


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    """Give the level and the children of each node of a full tree, listed level by level."""
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    left = np.where(level < depth, 2 * np.arange(len(level)) + 1, -1)
    return level, left, left + 1


def _symmetric(member: dict[str, Any], width: int) -> _Nodes:
    """Split ``j`` sets bit ``j`` of the leaf's number, so the last split becomes the root."""
    splits = (member["splits"] or [])[::-1]
    level, left, right = _full_tree(len(splits))
    values = np.zeros((len(level), width))
    values[len(level) // 2 :] = np.reshape(member["leaf_values"], (-1, width))
    feature = np.array([*(split["float_feature_index"] for split in splits), 0])
    border = np.array([*(split["border"] for split in splits), 0.0])
    return feature[level], border[level], left, right, values


def _nested(root: dict[str, Any], width: int) -> _Nodes:
    nodes, rows = [root], []
    for node in nodes:  # The list grows as children are found.
        if "split" in node:
            split, at = node["split"], len(nodes)
            rows.append(
                (split["float_feature_index"], split["border"], at, at + 1, np.zeros(width))
            )
            nodes += [node["left"], node["right"]]
        else:
            rows.append((0, 0.0, -1, -1, np.resize(node["value"], width)))
    feature, border, left, right, values = map(np.array, zip(*rows, strict=True))
    return feature, border, left, right, values
