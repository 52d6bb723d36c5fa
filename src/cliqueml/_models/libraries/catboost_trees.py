"""Read CatBoost's trees on numeric features from its JSON export."""

import json
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._models.calling.boosters import as_numbers
from cliqueml._models.reading.ensemble import Ensemble, Trees, check_known, join_trees
from cliqueml._question.links import Link
from cliqueml._typing import Array

#: Every key of the JSON export, outside "model_info".
KEYS = (
    "model_info", "features_info", "oblivious_trees", "trees", "scale_and_bias", "float_features",
    "borders", "feature_id", "feature_index", "flat_feature_index", "has_nans", "nan_value_treatment",
    "leaf_values", "leaf_weights", "splits", "split", "left", "right", "value", "weight",
    "border", "float_feature_index", "split_index", "split_type",
)  # fmt: skip
#: Per node: float feature, the number of its border among all borders, left child, right child, leaf values.
_Nodes = tuple[Array, Array, Array, Array, Array]


def read_trees(model: Any, link: Link) -> Ensemble:
    borders = borders_of(model)
    export = export_of(model, borders)
    check_known("model field", [*export, *export["features_info"]], KEYS)
    scale, bias = export["scale_and_bias"]
    if "oblivious_trees" in export:
        members = [_symmetric(member, len(bias)) for member in export["oblivious_trees"]]
    else:
        members = [_nested(member, len(bias)) for member in export["trees"]]
    if not members:
        raise Unsupported("the model has no trees")
    feature, split, left, right, values = map(np.concatenate, zip(*members, strict=True))
    known = sorted(export["features_info"]["float_features"], key=lambda one: one["feature_index"])
    check_known("feature field", set().union(*known), KEYS)
    treatments = [one["nan_value_treatment"] for one in known]
    check_known("treatment of NaN", treatments, ("AsIs", "AsFalse", "AsTrue"))
    border = np.concatenate([*borders, [0]])[split]
    border[np.isnan(border)] = np.inf  # No value is above either.
    trees = join_trees(
        [len(member[0]) for member in members],
        column=np.array([one["flat_feature_index"] for one in known])[feature],
        threshold=border,
        left=left,
        right=right,
        missing_left=(np.array(treatments) != "AsTrue")[feature] | (border == np.inf),
        values=values * scale,
    )
    return Ensemble(
        trees,
        np.array(bias, float),
        link,
        partial(as_numbers, dtype=np.float32),
        len(known),
    )


def borders_of(model: Any) -> list[Array]:
    return [np.array(own, dtype="<f4") for _, own in sorted(model.get_borders().items())]


def export_of(model: Any, borders: list[Array], pool: Any = None) -> Any:
    """Give the JSON export. CatBoost cannot write infinite borders, so a copy has finite ones."""
    if infinite := [own for own in borders if not np.isfinite(own).all()]:
        blob = model._serialize_model()
        for own in infinite:
            length = len(own).to_bytes(4, "little")
            blob = blob.replace(length + own.tobytes(), length + np.nan_to_num(own).tobytes())
        model = type(model)().load_model(blob=blob)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def _check_nodes(nodes: list[dict[str, Any]], splits: list[dict[str, Any]]) -> None:
    check_known("split kind", [split["split_type"] for split in splits], ["FloatFeature"])
    check_known("node field", set().union(*nodes, *splits), KEYS)


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    """Give the level and the children of each node of a full tree, listed level by level."""
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    left = np.where(level < depth, 2 * np.arange(len(level)) + 1, -1)
    return level, left, left + 1


def trees_of_bits(tested: list[list[int]], leaves: Array) -> Trees:
    """Build symmetric trees on columns of 0 and 1. Each lists its columns, with the root's last."""
    levels, left, right = zip(*(_full_tree(len(bits)) for bits in tested), strict=True)
    pairs = zip(tested, levels, strict=True)
    column = np.concatenate([np.array([*bits[::-1], 0])[level] for bits, level in pairs])
    values = np.zeros((len(column), leaves.shape[1]))
    values[np.concatenate(left) < 0] = leaves
    return join_trees(
        [len(level) for level in levels],
        column=column,
        threshold=np.full(len(column), 0.5),
        left=np.concatenate(left),
        right=np.concatenate(right),
        missing_left=np.zeros(len(column)),
        values=values,
    )


def _symmetric(member: dict[str, Any], width: int) -> _Nodes:
    """Split ``j`` sets bit ``j`` of the leaf's number, so the last split becomes the root."""
    splits = (member["splits"] or [])[::-1]
    _check_nodes([member], splits)
    level, left, right = _full_tree(len(splits))
    values = np.zeros((len(level), width))
    values[len(level) // 2 :] = np.reshape(member["leaf_values"], (-1, width))
    feature = np.array([*(split["float_feature_index"] for split in splits), 0])
    number = np.array([*(split["split_index"] for split in splits), 0])
    return feature[level], number[level], left, right, values


def _nested(root: dict[str, Any], width: int) -> _Nodes:
    nodes = [root]
    rows = []
    for node in nodes:  # The list grows as children are found.
        if "split" in node:
            split = node["split"]
            at = len(nodes)
            rows.append(
                (split["float_feature_index"], split["split_index"], at, at + 1, np.zeros(width))
            )
            nodes += [node["left"], node["right"]]
        else:
            rows.append((0, 0, -1, -1, np.resize(node["value"], width)))
    _check_nodes(nodes, [node["split"] for node in nodes if "split" in node])
    feature, number, left, right, values = map(np.array, zip(*rows, strict=True))
    return feature, number, left, right, values
