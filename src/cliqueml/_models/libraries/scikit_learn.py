"""scikit-learn: its objectives, and its trees, forests, bagging, boosting and isolation forests."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import NoneType
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import dummy, ensemble, linear_model, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.utils import check_array, get_tags

from cliqueml._data.table import native_of
from cliqueml._messages import Unsupported
from cliqueml._models.calling.out_of_bag import BAGGING, FORESTS, has_categories
from cliqueml._models.libraries import defaults
from cliqueml._models.objective import Objective
from cliqueml._models.reading.ensemble import (
    Ensemble,
    Trees,
    check_known,
    join_trees,
    look_up,
    unpack_bits,
)
from cliqueml._question import links
from cliqueml._typing import Array

_SINGLE = (
    tree.DecisionTreeRegressor,
    tree.DecisionTreeClassifier,
    tree.ExtraTreeRegressor,
    tree.ExtraTreeClassifier,
)
_BOOSTED = (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier)
_HISTOGRAM = (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier)
_ISOLATING = (ensemble.IsolationForest,)
_LINKS = {
    "IdentityLink": links.IDENTITY,
    "LogLink": links.EXP,
    "LogitLink": links.SIGMOID,
    "HalfLogitLink": links.sigmoid(2.0),
    "MultinomialLogit": links.SOFTMAX,
}
#: Every parameter of these models, and every node field, from scikit-learn 1.6 to 1.10.
PARAMETERS = (
    "alpha", "bootstrap", "bootstrap_features", "categorical_features", "ccp_alpha",
    "class_weight", "criterion", "early_stopping", "estimator", "init", "interaction_cst",
    "l2_regularization", "learning_rate", "loss", "max_bins", "max_depth", "max_features",
    "max_iter", "max_leaf_nodes", "max_samples", "min_impurity_decrease", "min_samples_leaf",
    "min_samples_split", "min_weight_fraction_leaf", "monotonic_cst", "n_estimators",
    "n_iter_no_change", "n_jobs", "oob_score", "quantile", "random_state", "scoring", "splitter",
    "subsample", "tol", "validation_fraction", "verbose", "warm_start", "contamination",
)  # fmt: skip
_EXACT_FIELDS = (
    "left_child", "right_child", "feature", "threshold", "left_cat_bitset", "impurity",
    "n_node_samples", "weighted_n_node_samples", "missing_go_to_left", "split_kind",
)  # fmt: skip
_HISTOGRAM_FIELDS = (
    "value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right",
    "gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx",
)  # fmt: skip
#: The values of "split_kind".
_LEAF, _NUMERIC, _BITSET, _HASHED = -1, 0, 1, 2
#: Each categorical node lists every level of its column, at about 10 bytes a level.
_MOST_LISTED_LEVELS = 2**26
_LOSSES = {
    **{name: name for name in ("squared_error", "absolute_error", "poisson", "gamma")},
    "friedman_mse": "squared_error",
    "log_loss": "log_loss",
    "gini": "brier",
    "entropy": "log_loss",
    "hinge": "hinge",
}
_LEAST_SQUARES = (
    linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV,
    linear_model.ElasticNet, linear_model.ElasticNetCV, linear_model.LassoCV,
    linear_model.MultiTaskElasticNetCV, linear_model.MultiTaskLassoCV, linear_model.Lars,
    linear_model.OrthogonalMatchingPursuit, linear_model.OrthogonalMatchingPursuitCV,
    linear_model.BayesianRidge, linear_model.ARDRegression,
    linear_model.RidgeClassifier, linear_model.RidgeClassifierCV,
)  # fmt: skip
_FIXED: dict[Any, str] = {
    _LEAST_SQUARES: "squared_error",
    (linear_model.LogisticRegression, neural_network.MLPClassifier): "log_loss",
    (svm.SVC, svm.NuSVC): "hinge",
    (svm.SVR, svm.NuSVR): "epsilon_insensitive",
    linear_model.PoissonRegressor: "poisson",
    linear_model.GammaRegressor: "gamma",
    linear_model.HuberRegressor: "huber",
}
_BY_LOSS = (
    *_BOOSTED,
    *_HISTOGRAM,
    linear_model.SGDRegressor,
    linear_model.SGDClassifier,
    neural_network.MLPRegressor,
    svm.LinearSVC,
    svm.LinearSVR,
)


class Library(defaults.Library):
    thread_safe = True
    tree_models = tuple(
        kind.__name__ for kind in _SINGLE + FORESTS + BAGGING + _BOOSTED + _HISTOGRAM + _ISOLATING
    )

    def seeded_parameters(
        self, params: Mapping[str, Any], seed: int, position: int
    ) -> dict[str, Any]:
        changes = super().seeded_parameters(params, seed, position)
        if params.get("n_jobs") is None:  # Some models warn if it is set.
            changes.pop("n_jobs", None)
        return changes

    def categorical_columns(self, model: Any) -> list[int] | None:
        coded = getattr(model, "is_categorical_", None)
        if coded is None or str(getattr(model, "categorical_features", None)) != "from_dtype":
            return None
        return [j for j, is_coded in enumerate(coded) if is_coded]

    def objective(self, model: Any) -> Objective | None:
        if isinstance(model, linear_model.TweedieRegressor):
            return Objective("tweedie", "tweedie", float(model.power))
        if isinstance(model, linear_model.QuantileRegressor):
            return _quantile(model.quantile)
        if isinstance(model, dummy.DummyRegressor):
            if model.strategy == "quantile":
                return _quantile(model.quantile)
            loss = {"mean": "squared_error", "median": "absolute_error"}.get(model.strategy)
            return Objective(model.strategy, loss)
        name = _objective_name(model)
        if name == "quantile":
            is_exact = isinstance(model, ensemble.GradientBoostingRegressor)
            return _quantile(model.alpha if is_exact else model.quantile)
        if name == "epsilon_insensitive" and getattr(model, "epsilon", None) == 0:
            return Objective(name, "absolute_error")
        return None if name is None else Objective(name, _LOSSES.get(name))

    def link(self, model: Any) -> links.Link | None:
        objective = self.objective(model)
        if objective is None:
            return None
        if is_classifier(model):
            is_additive = isinstance(model, (*_BY_LOSS, linear_model.LogisticRegression))
            return links.SIGMOID if is_additive and objective.loss == "log_loss" else None
        if isinstance(model, linear_model.TweedieRegressor):
            is_log = model.link == "log" or (model.link == "auto" and model.power > 0)
            return links.EXP if is_log else links.IDENTITY if model.power == 0 else None
        return links.EXP if objective.loss in ("poisson", "gamma") else links.IDENTITY

    def check_trees(self, model: Any) -> None:
        member = model.estimator if type(model) in BAGGING else None
        if getattr(member, "categorical_features", None) is not None:
            raise Unsupported("each bagged tree numbers its categories in its own way")
        for part in [model] if member is None else [model, member]:
            check_known("parameter", part.get_params(deep=False), PARAMETERS)
        constant_starts = (NoneType, str, dummy.DummyRegressor)
        if type(model) in _BOOSTED and type(model.init) not in constant_starts:
            raise Unsupported("its init estimator gives each row its own starting value")

    def read_trees(self, model: Any) -> Ensemble:
        if type(model) in _HISTOGRAM:
            return _read_histogram(model)
        if type(model) in _BOOSTED:
            return read_boosted(model, model.learning_rate, _link(model))
        members = [model] if type(model) in _SINGLE else model.estimators_
        is_isolating = type(model) in _ISOLATING
        values, link = _path_lengths(model) if is_isolating else _averaged_values(model, members)
        return read_averaged(model, members, values, link)


def bags_single_trees(model: Any) -> bool:
    return type(model) in BAGGING and type(model.estimator) in (NoneType, *_SINGLE)


def single_tree_votes(model: Any) -> Array:
    """Give each node's choice of class, one-hot, in place of its class shares."""
    if type(model) not in _SINGLE:
        raise Unsupported(f"it counts the votes of {type(model).__name__}, not of single trees")
    votes = np.eye(len(model.classes_))[model.tree_.value[:, 0].argmax(axis=1)]
    return np.ascontiguousarray(votes[:, 1:] if len(model.classes_) == 2 else votes)


def read_boosted(model: Any, rate: float | Array, link: links.Link) -> Ensemble:
    """The learning `rate` may differ from tree to tree."""
    stages, width = model.estimators_.shape
    members = model.estimators_.ravel()
    pairs = zip(members, np.resize(rate, len(members)), strict=True)
    values = np.concatenate([member.tree_.value * scale for member, scale in pairs])
    trees = _join_members(model, members, values, first_output=np.tile(np.arange(width), stages))
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    return Ensemble(trees, base, link, _reader_of(model), model.n_features_in_)


def read_averaged(model: Any, members: Any, values: Array, link: links.Link) -> Ensemble:
    """`values` is ``(nodes, outputs)``, for all members end to end."""
    trees = _join_members(model, members, values)
    base = np.zeros(values.shape[1])
    return Ensemble(trees, base, link, _reader_of(model), model.n_features_in_, average=True)


def _reader_of(model: Any) -> Callable[[Any], Any]:
    return partial(_as_float32, model, get_tags(model).input_tags.allow_nan)


def _as_float32(model: Any, allow_nan: bool, batch: Any) -> Any:
    batch = _preprocessed(model, batch) if has_categories(model) else native_of(batch)
    finite = "allow-nan" if allow_nan and not scipy.sparse.issparse(batch) else True
    return check_array(batch, accept_sparse="csr", dtype=np.float32, ensure_all_finite=finite)


def _preprocessed(model: Any, batch: Any) -> Any:
    return model._preprocess_X(native_of(batch), reset=False)


def _link(model: Any) -> Any:
    return look_up("link", type(model._loss.link).__name__, _LINKS)


def _averaged_values(model: Any, members: Sequence[Any]) -> tuple[Array, Any]:
    """Give each node's outputs, or its class shares."""
    parts = [member.tree_.value for member in members]
    if not is_classifier(model):
        return np.concatenate(parts)[:, :, 0], links.IDENTITY
    if isinstance(model.classes_, list):  # One share of 1 for each label.
        values = np.concatenate(parts)
        ones = [values[:, k, : len(own)] @ (own == 1) for k, own in enumerate(model.classes_)]
        return np.column_stack(ones), links.SHARES
    n_classes = len(model.classes_)
    if type(model) in BAGGING:  # A member may have missed a class.
        parts = [
            part @ np.eye(n_classes)[member.classes_.astype(int)]
            for part, member in zip(parts, members, strict=True)
        ]
    values = np.concatenate(parts)[:, 0]
    return (values[:, 1:] if n_classes == 2 else values), links.SHARES


def _path_lengths(model: Any) -> tuple[Array, Any]:
    """Scale each node's path length, so that the exponential of their mean is the anomaly score."""
    depths = np.concatenate(model._decision_path_lengths) - 1.0
    lengths = depths + np.concatenate(model._average_path_length_per_tree)
    n = model._max_samples
    usual = 2 * (np.log(n - 1) + np.euler_gamma - (n - 1) / n) if n > 2 else n - 1
    relative = lengths / usual if usual else np.ones(len(lengths))
    return -np.log(2) * relative[:, None], links.EXP


def _join_members(model: Any, members: Any, values: Array, first_output: Array | int = 0) -> Trees:
    tables = [member.tree_.__getstate__()["nodes"] for member in members]
    nodes = _stack(tables)
    check_known("node field", nodes.dtype.names or (), _EXACT_FIELDS)
    column = nodes["feature"]
    if type(model) in BAGGING + _ISOLATING:
        pairs = zip(model.estimators_features_, tables, strict=True)
        column = np.concatenate([own[np.maximum(table["feature"], 0)] for own, table in pairs])
    return join_trees(
        [len(table) for table in tables],
        column=column,
        threshold=nodes["threshold"],
        left=nodes["left_child"],
        right=nodes["right_child"],
        missing_left=nodes["missing_go_to_left"],
        values=values,
        first_output=first_output,
        level_sets=_level_sets(model, nodes) if "split_kind" in (nodes.dtype.names or ()) else {},
    )


def _level_sets(model: Any, nodes: Array) -> dict[int, tuple[Array, bool]]:
    """Give each categorical node's sides. Unseen levels arrive as NaN, so no other code occurs."""
    kinds = nodes["split_kind"]
    further = np.flatnonzero((kinds != _LEAF) & (kinds != _NUMERIC))
    if not len(further):
        return {}
    check_known("split kind", np.unique(kinds[further]).tolist(), (_BITSET, _HASHED))
    if not has_categories(model):
        raise Unsupported("its trees split on categories whose codes are not known")
    counts = model._categorical_counts[nodes["feature"][further]]
    if counts.sum() > _MOST_LISTED_LEVELS:
        raise Unsupported(f"its categorical nodes list over {_MOST_LISTED_LEVELS:,} levels in all")
    level_sets = {}
    for count in np.unique(counts):
        at = further[counts == count]
        words = nodes["left_cat_bitset"][at]
        hashed = kinds[at] == _HASHED
        goes_left = np.empty((len(at), count), dtype=bool)
        goes_left[hashed] = _mix(words[hashed, :1] ^ np.arange(count, dtype=np.uint32)) & 1
        goes_left[~hashed] = unpack_bits(words[~hashed], count)
        pairs = zip(at.tolist(), goes_left, strict=True)
        level_sets.update({node: (sides, False) for node, sides in pairs})
    return level_sets


def _mix(x: Array) -> Array:
    """Hash 32-bit integers as scikit-learn's random categorical splits do."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return np.asarray(x ^ (x >> 16))


def _stack(tables: list[Array]) -> Array:
    """Join record arrays as bytes, which is many times faster than field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def _read_histogram(model: Any) -> Ensemble:
    members = [member for stage in model._predictors for member in stage]
    sizes = [len(member.nodes) for member in members]
    nodes = _stack([member.nodes for member in members])
    check_known("node field", nodes.dtype.names or (), _HISTOGRAM_FIELDS)
    leaf = nodes["is_leaf"].astype(bool)
    owner = np.repeat(np.arange(len(members)), sizes)
    level_sets = {}
    for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~leaf):
        words = members[owner[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        level_sets[int(node)] = (unpack_bits(words), bool(nodes["missing_go_to_left"][node]))
    trees = join_trees(
        sizes,
        column=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        left=np.where(leaf, -1, nodes["left"].astype(np.int32)),
        right=nodes["right"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"],
        first_output=np.arange(len(members)) % model.n_trees_per_iteration_,
        level_sets=level_sets,
    )
    # The model's own preprocessing moves categorical columns to the front.
    levels = model.is_categorical_
    return Ensemble(
        trees,
        model._baseline_prediction.ravel(),
        _link(model),
        partial(_preprocessed, model),
        model.n_features_in_,
        sources=None if levels is None else np.argsort(~levels, kind="stable"),
    )


def _objective_name(model: Any) -> str | None:
    if isinstance(model, (tree.BaseDecisionTree, *FORESTS)):
        name = getattr(model, "criterion", None)
    elif isinstance(model, _BY_LOSS):
        name = getattr(model, "loss", "squared_error")  # Older MLPs have no other.
    else:
        return next((name for kinds, name in _FIXED.items() if isinstance(model, kinds)), None)
    return name if isinstance(name, str) else "custom"


def _quantile(level: float | None) -> Objective | None:
    """Without a level the estimator refuses to fit, in its own words."""
    return None if level is None else Objective("quantile", "pinball", float(level))
