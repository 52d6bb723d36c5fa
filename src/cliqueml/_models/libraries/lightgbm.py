"""LightGBM. Trees are read from its text export, which stops at the best iteration as `predict` does."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cliqueml._data.table import native_of
from cliqueml._messages import Unsupported
from cliqueml._models.calling.boosters import (
    TrainedLevels,
    adapt_booster,
    as_numbers,
    own_codes,
    real_names,
)
from cliqueml._models.calling.predictor import Hints, Predictor
from cliqueml._models.libraries import defaults
from cliqueml._models.nesting import inherits
from cliqueml._models.objective import Meaning, Objective, read_objective
from cliqueml._models.reading.ensemble import (
    Ensemble,
    check_known,
    join_trees,
    look_up,
    unpack_bits,
)
from cliqueml._question import links
from cliqueml._question.tasks import CLASSIFICATION, REGRESSION
from cliqueml._typing import Array

#: LightGBM reads magnitudes up to this as zero.
_ZERO = float(np.float32(1e-35))
_OBJECTIVES = {
    "regression": Meaning("squared_error", links.IDENTITY),
    "regression_l1": Meaning("absolute_error", links.IDENTITY),
    "quantile": Meaning("pinball", links.IDENTITY, setting=("alpha", 0.9)),
    **dict.fromkeys(["huber", "fair", "mape", "custom"], Meaning(None, links.IDENTITY)),
    "poisson": Meaning("poisson", links.EXP),
    "gamma": Meaning("gamma", links.EXP),
    "tweedie": Meaning("tweedie", links.EXP, setting=("tweedie_variance_power", 1.5)),
    **dict.fromkeys(
        ["binary", "multiclassova", "cross_entropy"], Meaning("log_loss", links.SIGMOID)
    ),
    "multiclass": Meaning("log_loss", links.SOFTMAX),
    "cross_entropy_lambda": Meaning(None, links.SOFTPLUS, "other"),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], Meaning(None, links.IDENTITY, "rank")),
}
#: Every key of the text export, up to the end of the trees.
_HEADER_KEYS = (
    "", "tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx",
    "objective", "average_output", "feature_names", "monotone_constraints", "feature_infos",
    "tree_sizes",
)  # fmt: skip
_TREE_KEYS = (
    "Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type",
    "left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value",
    "internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "is_linear",
    "shrinkage",
)  # fmt: skip
#: A wrapper hands its parameters to `predict`. Of those named for predicting, these change nothing.
_HARMLESS = ("predict_disable_shape_check", "pred_early_stop_freq", "pred_early_stop_margin")
#: The parameters that set the objective. In a wrapper the others override "objective".
_OBJECTIVE_KEYS = ("objective_type", "app", "application", "loss", "objective")
_ALIASES = {
    **dict.fromkeys(
        ["regression_l2", "l2", "mean_squared_error", "mse", "l2_root", "root_mean_squared_error", "rmse"],
        "regression",
    ),
    **dict.fromkeys(["l1", "mean_absolute_error", "mae"], "regression_l1"),
    **dict.fromkeys(["multiclass_ova", "ova", "ovr"], "multiclassova"),
    **dict.fromkeys(["xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart"], "rank_xendcg"),
    **dict.fromkeys(["none", "null", "na"], "custom"),
    "mean_absolute_percentage_error": "mape",
    "softmax": "multiclass",
    "xentropy": "cross_entropy",
    "xentlambda": "cross_entropy_lambda",
}  # fmt: skip


class Library(defaults.Library):
    offset_argument = "init_score"
    validation_offset_argument = "eval_init_score"
    thread_safe = True
    thread_argument = "num_threads"
    hides_names = True
    tree_models = ("Booster", "LGBMRegressor", "LGBMClassifier", "LGBMRanker")

    def check_takes_offset(self, model: Any) -> None:
        params = model.get_params()
        modes = {params.get(key) for key in ("boosting_type", "boosting", "boost")}
        if modes & {"rf", "random_forest"} or params.get("reg_sqrt"):
            raise ValueError(
                "LightGBM takes no offset as a random forest, or with reg_sqrt. Use its defaults."
            )

    def validation_labels(self, params: Mapping[str, Any]) -> list[Any]:
        if (apart := params.get("eval_y")) is not None:
            return list(apart) if isinstance(apart, tuple) else [apart]
        sets = params.get("eval_set") or []
        return [y for _, y in ([sets] if isinstance(sets, tuple) else sets)]

    def add_intercept(self, model: Any, intercept: float) -> None:
        """It goes where LightGBM puts its own: into the leaves of the first tree."""

        def raised(line: re.Match[str]) -> str:
            return line[1] + " ".join(repr(float(word) + intercept) for word in line[2].split())

        text = re.sub("\ntree_sizes=.*", "", model.booster_.model_to_string())
        for key in ("leaf_value", "leaf_const"):
            text = re.sub(f"(\n{key}=)(.*)", raised, text, count=1)
        model.booster_.model_from_string(text)

    def trained_names(self, model: Any) -> Any:
        return real_names(_booster(model).feature_name(), "Column_{}")

    def categorical_columns(self, model: Any) -> list[int]:
        booster = _booster(model)
        if not booster.pandas_categorical:
            return []
        infos = booster.dump_model(num_iteration=1)["feature_infos"]
        return [
            j for j, name in enumerate(booster.feature_name()) if infos.get(name, {}).get("values")
        ]

    def trained_levels(self, model: Any) -> dict[str, Any]:
        booster = _booster(model)
        names = [booster.feature_name()[j] for j in self.categorical_columns(model)]
        levels = booster.pandas_categorical or []
        return dict(zip(names, levels, strict=True)) if len(names) == len(levels) else {}

    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        if not inherits(model, "lightgbm", "Booster"):
            return None
        header = model.dump_model(num_iteration=1)
        classifies = header.get("objective", "").startswith(("binary", "multiclass"))
        implied = CLASSIFICATION if classifies else REGRESSION
        function = partial(model.predict, num_threads=1)
        return adapt_booster(model, function, implied, header["num_class"], hints)

    def margins(self, model: Any, batch: Any) -> Any:
        return model.predict(batch, raw_score=True, num_threads=1)

    def load(self, path: Path, head: bytes) -> Any:
        if not head.startswith((b"tree\n", b"tree\r\n")):
            return None
        import lightgbm

        text = path.read_text(encoding="utf-8")
        if "end of trees" not in text:  # LightGBM would end the process.
            raise ValueError("it is cut short")
        return lightgbm.Booster(model_str=text)

    def objective(self, model: Any) -> Objective | None:
        booster = _booster(model)
        if inherits(booster, "lightgbm", "Booster"):
            params = booster.params
            name = _description(booster).split()[0]
        elif hasattr(model, "get_params"):
            params = model.get_params()
            given = (params[key] for key in _OBJECTIVE_KEYS if params.get(key) is not None)
            name = next(given, _default_objective(model))
        else:
            return None
        name = _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else "custom"
        return read_objective(name, params, _OBJECTIVES)

    def link(self, model: Any) -> links.Link | None:
        booster = _booster(model)
        if inherits(booster, "lightgbm", "Booster"):
            description = _description(booster)
        else:
            objective = self.objective(model)
            description = f"{objective.name} sigmoid:1" if objective else "custom"
        has_link = description.split()[0] in _OBJECTIVES.keys() - {"custom", "multiclassova"}
        return _link(description) if has_link else None

    def check_trees(self, model: Any) -> None:
        params = model.get_params() if hasattr(model, "get_params") else {}
        if params.get("pred_early_stop"):
            raise Unsupported("pred_early_stop skips trees row by row")
        for_predict = [key for key, value in params.items() if key.startswith("pred") and value]
        check_known("prediction parameter", for_predict, _HARMLESS)
        if params.get("linear_tree"):
            raise Unsupported("linear_tree puts a linear model in each leaf")

    def read_trees(self, model: Any) -> Ensemble:
        return _read(_booster(model))


def _booster(model: Any) -> Any:
    return getattr(model, "booster_", model)


def _description(booster: Any) -> str:
    """Give the objective's name and options. The text export is far faster than the JSON one."""
    found = re.search("\nobjective=(.+)", booster.model_to_string(num_iteration=1))
    return found[1] if found else "custom"


def _default_objective(model: Any) -> str:
    if inherits(model, "lightgbm", "LGBMRanker"):
        return "lambdarank"
    return "binary" if inherits(model, "lightgbm", "LGBMClassifier") else "regression"


def _read(booster: Any) -> Ensemble:
    header, _, text = booster.model_to_string().partition("\nTree=")
    text = text[: text.find("end of trees")]
    if "\nis_linear=1" in text:
        raise Unsupported("linear_tree puts a linear model in each leaf")
    head = dict(line.partition("=")[::2] for line in header.splitlines())
    check_known("format version", [head.get("version")], ("v3", "v4"))
    check_known("model field", head, _HEADER_KEYS)
    fields: defaultdict[str, list[str]] = defaultdict(list)
    for line in filter(None, text.split("\n")[1:]):
        key, _, value = line.partition("=")
        fields[key].append(value)
    check_known("tree field", fields, _TREE_KEYS)

    def numbers(key: str, dtype: Any) -> Array:
        line = " ".join(fields[key]).strip()
        if dtype is not np.float64 or not line:
            return np.fromstring(line, dtype=dtype, sep=" ")
        # Arrow reads floats as exactly as NumPy, and faster.
        words = pc.ascii_split_whitespace(pa.array([line], pa.large_string())).flatten()
        return np.array(words.cast(pa.float64()))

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

    column = numbers("split_feature", np.int64)
    kind = numbers("decision_type", np.int64)
    check_known("split kind", pd.unique(kind).tolist(), range(12))
    threshold = numbers("threshold", np.float64)
    is_level = (kind & 1) == 1
    missing = (kind >> 2) & 3  # Missing is: 0 nothing, 1 zero, 2 NaN.
    missing_left = np.where(missing == 0, threshold >= 0, (kind & 2) == 2) & ~is_level
    level_sets = {}
    with_levels = np.unique(tree[splits[is_level]])
    stored = {
        t: (np.array(bounds.split(), dtype=np.int64), np.array(words.split(), dtype="<u4"))
        for t, bounds, words in zip(
            with_levels, fields["cat_boundaries"], fields["cat_threshold"], strict=True
        )
    }
    for node, index in zip(splits[is_level], threshold[is_level].astype(int), strict=True):
        bounds, words = stored[tree[node]]
        level_sets[node] = (unpack_bits(words[bounds[index] : bounds[index + 1]]), False)
    near_zero = (threshold >= -_ZERO) & (threshold < _ZERO)
    threshold[near_zero] = np.where(threshold[near_zero] < 0, np.nextafter(-_ZERO, -1), _ZERO)
    width = int(head["num_tree_per_iteration"])
    n_columns = int(head["max_feature_idx"]) + 1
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
    levels = booster.pandas_categorical
    return Ensemble(
        trees,
        np.zeros(width),
        _link(head.get("objective", "custom")),
        partial(_read_input, None if levels is None else list(map(TrainedLevels, levels))),
        n_columns,
        blank=partial(_zeros, zero_is_missing) if zero_is_missing.any() else None,
    )


def _link(objective: str) -> Any:
    name, *words = objective.split()
    options = dict(word.partition(":")[::2] for word in words)
    check_known("objective option", options, ("sigmoid", "num_class", "sqrt"))
    if name in ("binary", "multiclassova"):
        return links.sigmoid(float(options["sigmoid"]))
    link = look_up("objective", name, _OBJECTIVES).link
    return links.SIGNED_SQUARE if "sqrt" in words else link


def _zeros(zero_is_missing: Array, matrix: Array, columns: Array) -> Array:
    return np.asarray((np.abs(matrix) <= _ZERO) & zero_is_missing[columns])


def _read_input(levels: list[TrainedLevels] | None, batch: Any) -> Any:
    def recode(_: int, n_before: int, values: pd.Categorical) -> Array:
        return (own_codes if levels is None else levels[n_before].codes_of)(values.categories)

    narrow = getattr(native_of(batch), "dtype", np.dtype(float)).kind in "biu"
    return as_numbers(batch, np.float32 if narrow else np.float64, recode)
