"""Read the tree operators of ONNX as onnxruntime runs them."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.libraries.onnx_graph import attributes
from cliqueml._models.libraries.onnx_model import OnnxModel
from cliqueml._models.reading.ensemble import Ensemble, Trees, check_known, look_up
from cliqueml._question import links
from cliqueml._typing import Array

LINKS = {"NONE": links.IDENTITY, "EXP": links.EXP, "LOGISTIC": links.SIGMOID, "SOFTMAX": links.SOFTMAX}  # fmt: skip
_MODES = [f"BRANCH_{one}" for one in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
_LEAF, _LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER = range(-1, 7)
#: Branches may share a subtree, which we copy. The copies may hold so many times the nodes.
_MOST_GROWTH = 16


class _Nodes(NamedTuple):
    """Splits and leaves in any order. `children` is ``(2, nodes)``: if true, and if false."""

    roots: Array
    mode: Array
    column: Array
    threshold: Array
    missing_true: Array
    children: Array
    values: Array


def tree_node(model: OnnxModel) -> Any:
    """Give the tree operator, if the model's output is a known link of its sums."""
    graph = model.graph
    if not any(node.op_type.startswith("TreeEnsemble") for node in graph.makers.values()):
        raise OtherKind("this ONNX graph has no trees")
    if model.is_own_graph is False:
        raise Unsupported("its session does not answer as its graph does")
    node, factor = graph.source(model.output)
    if node and node.op_type in ("Exp", "Sigmoid", "Softmax"):
        is_plain = graph.link(node.input[0])[0] == "NONE" and model.classes is None
        is_plain &= factor == 1 or (model.link == "EXP" and factor > 0)
        node, factor = graph.source(node.input[0]) if is_plain else (node, 1)
    if not node or not node.op_type.startswith("TreeEnsemble") or factor != 1:
        raise Unsupported("other operators change the output of its trees")
    if model.label and graph.source(model.label)[0] != node and model.classes is not None:
        raise Unsupported("its labels are not those of its trees")
    return node


def read(model: OnnxModel) -> Ensemble:
    node = tree_node(model)
    fields = {key.removesuffix("_as_tensor"): one for key, one in attributes(node).items()}
    nodes = _from_opset_5(fields) if node.op_type == "TreeEnsemble" else _from_opset_3(fields)
    link = look_up("post-transform", model.link, LINKS)
    base = fields.get("base_values", np.zeros(0))
    if node.op_type == "TreeEnsembleClassifier":
        link = links.SHARES if link is links.IDENTITY else link
        if nodes.values.shape[1] == 2:
            _check_two_classes(fields, model.link)
            nodes = nodes._replace(values=nodes.values[:, :1])
    if len(base) not in (0, nodes.values.shape[1]):
        raise Unsupported("it does not have one base value for each output")
    base = np.resize(base, nodes.values.shape[1]) + np.log(model.graph.source(model.output)[1])
    aggregate = fields.get("aggregate_function", "SUM")
    check_known("aggregate function", [aggregate], ("SUM", "AVERAGE", 1, 0))
    if aggregate in ("AVERAGE", 0):
        nodes = nodes._replace(values=nodes.values / len(nodes.roots))
    inputs = {one.name: k + np.arange(one.width or 0) for k, one in enumerate(model.inputs)}
    if not all(map(len, inputs.values())):
        raise Unsupported("its input does not say how many columns it has")
    sources = model.graph.columns_behind(node.input[0], inputs)
    sets = _test_sets_in_columns(nodes, fields.get("membership_values", []), len(sources))
    sources = np.append(sources, sources[[column for column, _ in sets]])
    reader = partial(_read_input, model, node.input[0], sets)
    # onnxruntime adds the leaves in float32.
    tolerance = 2e-5 + float(np.finfo(np.float32).eps) * len(nodes.roots) / 2
    n_inputs = sum(map(len, inputs.values()))
    ensemble = Ensemble(_to_trees(nodes), base, link, reader, len(sources), tolerance=tolerance)
    return replace(ensemble, sources=sources, n_inputs=n_inputs)


def _check_two_classes(fields: dict[str, Any], link: str) -> None:
    """With one score, onnxruntime takes it for a chance if no weight is negative, whatever the link."""
    if fields["class_ids"].any():
        raise Unsupported("onnxruntime has its own rules for weights of the second of two classes")
    if link != ("NONE" if (fields["class_weights"] >= 0).all() else "LOGISTIC"):
        raise Unsupported(
            f"onnxruntime has its own rules for two classes with these weights and {link}"
        )


def _from_opset_3(fields: dict[str, Any]) -> _Nodes:
    tree = fields["nodes_treeids"]
    known = pd.Index(tree << 32 | fields["nodes_nodeids"])
    prefix = "class" if "class_ids" in fields else "target"
    labels = (len(one) for key, one in fields.items() if key.startswith("classlabels"))
    values = np.zeros((len(tree), fields.get("n_targets") or max(labels, default=1)))
    leaves = known.get_indexer(fields[f"{prefix}_treeids"] << 32 | fields[f"{prefix}_nodeids"])
    np.add.at(
        values, (leaves, fields[f"{prefix}_ids"]), fields[f"{prefix}_weights"] * (leaves >= 0)
    )
    sides = (fields[f"nodes_{side}nodeids"] for side in ("true", "false"))
    return _Nodes(
        roots=np.flatnonzero(np.diff(tree, prepend=tree[0] - 1)),
        mode=pd.Index(_MODES).get_indexer(fields["nodes_modes"]),
        column=fields["nodes_featureids"],
        threshold=fields["nodes_values"].astype(np.float64),
        missing_true=np.resize(fields.get("nodes_missing_value_tracks_true", 0), len(tree)) == 1,
        children=np.array([known.get_indexer(tree << 32 | ids) for ids in sides]),
        values=values,
    )


def _from_opset_5(fields: dict[str, Any]) -> _Nodes:
    """Its leaves are listed apart, so they go after the splits."""
    n_splits = len(fields["nodes_modes"])
    targets = fields["leaf_targetids"]
    values = np.zeros((n_splits + len(targets), fields["n_targets"]))
    values[n_splits + np.arange(len(targets)), targets] = fields["leaf_weights"]

    def padded(key: str, fill: float = 0) -> Array:
        return np.append(np.resize(fields.get(f"nodes_{key}", 0), n_splits), [fill] * len(targets))

    sides = [padded(f"{s}nodeids") + n_splits * padded(f"{s}leafs") for s in ("true", "false")]
    splits = (padded("modes", _LEAF), padded("featureids"), padded("splits", 0.0))
    missing_true = padded("missing_value_tracks_true") == 1
    return _Nodes(fields["tree_roots"], *splits, missing_true, np.array(sides), values)


def _test_sets_in_columns(nodes: _Nodes, listed: Any, n_columns: int) -> list[tuple[int, Any]]:
    """Point each test of equality, in place, at a further column: 0 for a member, and else 1."""
    members = iter(np.split(listed, np.flatnonzero(np.isnan(listed))))
    sets: dict[tuple[int, Any], int] = {}
    for k in np.flatnonzero(nodes.mode >= _EQ):
        own = next(members) if nodes.mode[k] == _MEMBER else nodes.threshold[k : k + 1]
        key = (nodes.column[k], tuple(own[~np.isnan(own)]))
        nodes.column[k] = sets.setdefault(key, n_columns + len(sets))
        nodes.threshold[k] = 0.5
    return list(sets)


def _to_trees(nodes: _Nodes) -> Trees:
    """Lay out each tree level by level, with a copy of any node that several branches share."""
    levels = [nodes.roots]
    owners = [np.arange(len(nodes.roots))]
    room = _MOST_GROWTH * len(nodes.mode)
    while (splits := nodes.mode[levels[-1]] != _LEAF).any():
        levels.append(nodes.children[:, levels[-1][splits]].T.ravel())
        owners.append(owners[-1][splits].repeat(2))
        room -= len(levels[-1])
        if room < 0:
            raise Unsupported("too many of its branches share a subtree")
    order = np.argsort(np.concatenate(owners), kind="stable")
    place = np.argsort(order).astype(np.int32)
    # Level by level, the children of the n-th split are the n-th pair after the roots.
    n_splits = np.cumsum(nodes.mode[np.concatenate(levels)] != _LEAF)[order]
    if_true = len(nodes.roots) + 2 * n_splits - 2
    kept = np.concatenate(levels)[order]
    mode, threshold, values = nodes.mode[kept], nodes.threshold[kept], nodes.values[kept]
    is_strict = np.isin(mode, (_LT, _GTE))
    if not (threshold > -np.inf)[is_strict].all() or np.isnan(threshold[mode != _LEAF]).any():
        raise Unsupported("a threshold is NaN or minus infinity")
    true_is_right = np.isin(mode, (_GTE, _GT, _NEQ))
    roots = place[: len(nodes.roots)]
    values[mode != _LEAF] = 0
    feeds = np.logical_or.reduceat(values != 0, roots)
    is_scalar = feeds.sum(axis=1).max() == 1 and feeds[:, -1].any()
    return Trees(
        roots=roots,
        column=np.where(mode == _LEAF, -1, nodes.column[kept]).astype(np.int32),
        threshold=np.where(is_strict, np.nextafter(threshold, -np.inf), threshold),
        left=place.take(if_true + true_is_right, mode="clip"),
        right=place.take(if_true + ~true_is_right, mode="clip"),
        missing_left=(nodes.missing_true[kept] | (mode == _NEQ)) != true_is_right,
        values=values.sum(axis=1, keepdims=True) if is_scalar else values,
        first_output=(feeds.argmax(axis=1) * is_scalar).astype(np.int32),
    )


def _read_input(model: OnnxModel, name: str, sets: list[Any], batch: Any) -> Array:
    """Let onnxruntime run the steps before the trees, so that they round as its own do."""
    has_steps = name in model.graph.makers
    matrix = model.run(name, batch, is_raw=True) if has_steps else model.feed(batch)[name]
    matrix = matrix.reshape(len(matrix), -1)
    matrix = matrix if matrix.dtype == np.float64 else matrix.astype(np.float32, copy=False)
    tests = [
        np.where(np.isnan(matrix[:, j]), np.nan, ~np.isin(matrix[:, j], own)) for j, own in sets
    ]
    return np.column_stack([matrix, *tests]) if tests else matrix
