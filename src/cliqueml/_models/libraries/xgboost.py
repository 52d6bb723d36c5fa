"""XGBoost. Trees are read from its binary export."""

import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._messages import Unsupported
from cliqueml._models.calling.boosters import TrainedLevels, adapt_booster, as_numbers, own_codes
from cliqueml._models.calling.predictor import Hints, Predictor
from cliqueml._models.libraries import defaults, ubjson, xgboost_aft
from cliqueml._models.nesting import final_step, inherits
from cliqueml._models.objective import CUSTOM, Meaning, Objective, as_parameter, read_objective
from cliqueml._models.reading.ensemble import Ensemble, Trees, check_known, join_trees, look_up
from cliqueml._question import links
from cliqueml._question.tasks import CLASSIFICATION, REGRESSION
from cliqueml._typing import Array

_OBJECTIVES = {
    **dict.fromkeys(["reg:squarederror", "reg:linear"], Meaning("squared_error", links.IDENTITY)),
    "reg:absoluteerror": Meaning("absolute_error", links.IDENTITY),
    "reg:quantileerror": Meaning("pinball", links.IDENTITY, setting=("quantile_alpha", None)),
    **dict.fromkeys(["reg:squaredlogerror", "reg:pseudohubererror"], Meaning(None, links.IDENTITY)),
    "count:poisson": Meaning("poisson", links.EXP),
    "reg:gamma": Meaning("gamma", links.EXP),
    "reg:tweedie": Meaning("tweedie", links.EXP, setting=("tweedie_variance_power", 1.5)),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], Meaning("log_loss", links.SIGMOID)),
    "binary:logitraw": Meaning("log_loss", links.IDENTITY, "other"),
    "binary:hinge": Meaning("hinge", links.SIGN),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], Meaning("log_loss", links.SOFTMAX)),
    **dict.fromkeys(
        ["rank:pairwise", "rank:ndcg", "rank:map"], Meaning(None, links.IDENTITY, "rank")
    ),
    "survival:cox": Meaning(None, links.EXP, "risk"),
    "survival:aft": Meaning(None, links.EXP, "time"),
}
_LINKS = {name: one.link for name, one in _OBJECTIVES.items() if one.link}
#: The export carries the version of the library that wrote it.
_NEWEST_VERSION = (3, 4)
_TREE_KEYS = (
    "base_weights", "categories", "categories_nodes", "categories_segments", "categories_sizes",
    "default_left", "id", "leaf_weights", "left_children", "loss_changes", "parents",
    "right_children", "split_conditions", "split_indices", "split_type", "sum_hessian", "tree_param",
)  # fmt: skip
#: Each object of the export -> the keys that it may have.
_KEYS = {
    "export": ("learner", "version"),
    "learner": ("attributes", "feature_names", "feature_types", "gradient_booster",
                "learner_model_param", "objective"),
    "learner_model_param": ("base_score", "boost_from_average", "num_class", "num_feature", "num_target"),
    "gradient_booster": ("gbtree", "model", "name", "weight_drop"),
    "gbtree": ("model", "name"),
    "model": ("cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"),
    "gbtree_model_param": ("num_parallel_tree", "num_trees"),
    "cats": ("enc", "feature_segments", "sorted_idx"),
    "enc": ("offsets", "type", "values"),
    "trees": _TREE_KEYS,
    "tree_param": ("num_deleted", "num_feature", "num_nodes", "size_leaf_vector"),
}  # fmt: skip
#: XGBoost adds its trees up in float32.
_TOLERANCE = 2e-5


class Library(defaults.Library):
    numbers_classes = True
    offset_argument = "base_margin"
    validation_offset_argument = "base_margin_eval_set"
    thread_safe = True
    precision = float(np.finfo(np.float32).eps)
    signs_times = True
    tree_models = (
        "Booster", "XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "XGBRanker"
    )  # fmt: skip

    def add_intercept(self, model: Any, intercept: float) -> None:
        """A base margin would replace the base score, so it goes into the first tree's leaves."""
        export = json.loads(model.get_booster().save_raw("json"))
        booster = export["learner"]["gradient_booster"]
        stored = booster.get("gbtree", booster)["model"]
        if booster["name"] == "gblinear":
            stored["weights"][-1] += intercept
        else:
            shrink = booster.get("weight_drop") or stored.get("weight_drop") or [1.0]
            tree = stored["trees"][0]
            for leaf in np.flatnonzero(np.less(tree["left_children"], 0)):
                tree["split_conditions"][leaf] += intercept / shrink[0]
        model.get_booster().load_model(bytearray(json.dumps(export, ensure_ascii=False), "utf-8"))

    def trained_names(self, model: Any) -> Any:
        return getattr(model, "feature_names", None) or super().trained_names(model)

    def categorical_columns(self, model: Any) -> list[int]:
        booster = _booster(model)
        coded = [j for j, kind in enumerate(booster.feature_types or []) if kind == "c"]
        has_levels = coded and hasattr(booster, "get_categories")
        return coded if has_levels and not booster.get_categories().empty() else []

    def trained_levels(self, model: Any) -> dict[str, Any]:
        if not self.categorical_columns(model):
            return {}
        columns = _booster(model).get_categories(export_to_arrow=True).to_arrow()
        return {name: levels.to_pylist() for name, levels in columns if levels is not None}

    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        if not inherits(model, "xgboost", "Booster"):
            return None
        learner = json.loads(model.save_config())["learner"]
        objective = learner["objective"]["name"]
        implied = CLASSIFICATION if objective.startswith(("binary:", "multi:")) else REGRESSION
        n_classes = int(learner["learner_model_param"]["num_class"])
        booster = adapt_booster(model, partial(_predict, model), implied, n_classes, hints)
        booster.has_probabilities = objective not in ("binary:hinge", "multi:softmax")
        if not booster.has_probabilities and (classes := booster.classes) is not None:
            booster.chooses_labels = True
            booster.choose = lambda batch: classes[_predict(model, batch).astype(int)]
        return booster

    def margins(self, model: Any, batch: Any) -> Any:
        return _predict(model, batch, output_margin=True)

    def load(self, path: Path, head: bytes) -> Any:
        if not (head.lstrip().startswith(b"{") and b"learner" in head):
            return None
        import xgboost

        booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
        best = booster.attr("best_iteration")  # Use the trees that the saved wrapper would use.
        return booster if best is None else booster[: int(best) + 1]

    def objective(self, model: Any) -> Objective | None:
        if callable(getattr(model, "objective", None)):
            return CUSTOM
        if inherits(model, "xgboost", "XGBModel") and not model.__sklearn_is_fitted__():
            params = model.get_params()
            name = params["objective"] or "reg:squarederror"
        elif inherits(_booster(model), "xgboost", "Booster"):
            stored = json.loads(_booster(model).save_config())["learner"]["objective"]
            name = stored.pop("name")
            groups = (group for group in stored.values() if isinstance(group, dict))
            params = {key: value for group in groups for key, value in group.items()}
        else:
            return None
        return read_objective(name, params, _OBJECTIVES, _as_typed)

    def link(self, model: Any) -> links.Link | None:
        objective = self.objective(model)
        return _LINKS.get(objective.name) if objective and objective.predicts == "target" else None

    def offset_start(self, model: Any) -> float:
        """A base margin takes the place of the base score."""
        base = _raw_base(json.loads(_booster(model).save_config())["learner"])
        if (base != base[0]).any():
            raise ValueError("offset does not work with XGBoost's several outputs. Remove it.")
        return float(base[0])

    def fit_survival(self, model: Any, X: Any, y: Array, params: dict[str, Any]) -> None:
        prefix, final = final_step(model)
        if getattr(final, "objective", None) != "survival:aft":
            super().fit_survival(model, X, y, params)
            return
        while model is not final:
            if len(model) > 1:
                steps = model[:-1]
                X = steps.fit_transform(X, self.survival_labels(y))
                model.steps[:-1] = steps.steps
            model = model[-1]
        own = {key.removeprefix(prefix): value for key, value in params.items()}
        xgboost_aft.fit(final, X, y["time"], y["event"], own)

    def risk(self, model: Any, batch: Any) -> Any:
        return _predict(model, batch)

    def risk_scale(self, model: Any) -> tuple[bool, bool]:
        return True, True

    def curves_of_scores(self, model: Any, row: Any, times: Array) -> defaults.ToCurves | None:
        objective = self.objective(model)
        is_aft = objective is not None and objective.predicts == "time"
        return xgboost_aft.curves_of(_booster(model), times) if is_aft else None

    def check_trees(self, model: Any) -> None:
        if getattr(model, "booster", None) == "gblinear":
            raise Unsupported("gblinear has no trees")

    def read_trees(self, model: Any) -> Ensemble:
        wrapped = hasattr(model, "get_booster")
        export = ubjson.decode(bytes(_booster(model).save_raw("ubj")))
        learner = export["learner"]
        booster = learner["gradient_booster"]
        params = learner["learner_model_param"]
        if booster["name"] == "gblinear":
            raise Unsupported("gblinear has no trees")
        major, minor, *_ = export["version"]
        if (major, minor) > _NEWEST_VERSION:
            raise Unsupported(f"the format version '{major}.{minor}' is not known")
        check_known("booster", [booster["name"]], ("gbtree", "dart"))
        _check_keys("export", [export])
        link = look_up("objective", learner["objective"]["name"], _LINKS)
        forest = booster.get("gbtree", booster)["model"]
        n_trees = len(forest["trees"])
        if wrapped and "best_iteration" in learner["attributes"]:  # A native booster uses them all.
            n_trees = forest["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
        drops = booster.get("weight_drop", forest.get("weight_drop", ()))  # Versions differ.
        shrink = np.asarray(drops if len(drops) else np.ones(n_trees), dtype=np.float64)[:n_trees]
        trees = _join(forest["trees"][:n_trees], np.asarray(forest["tree_info"])[:n_trees], shrink)
        width = max(int(params["num_class"]), int(params["num_target"]))
        missing = getattr(model, "missing", None)
        levels = [TrainedLevels(_levels(one)) for one in forest.get("cats", {}).get("enc", [])]
        columns = np.arange(int(params["num_feature"]))
        is_coded = np.isin(columns, trees.column[list(trees.level_sets)])
        missing = np.float32(np.nan if missing is None else missing)
        return Ensemble(
            trees,
            np.resize(_raw_base(learner), width),
            link,
            partial(_read_input, levels, missing, is_coded),
            len(columns),
            absent_is_missing=True,
            tolerance=_TOLERANCE,
        )


def _booster(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") else model


def _predict(model: Any, batch: Any, **options: Any) -> Any:
    import xgboost

    if not hasattr(model, "get_booster"):
        batch = xgboost.DMatrix(batch, enable_categorical=True, nthread=1)
    return model.predict(batch, **options)


def _raw_base(learner: dict[str, Any]) -> Array:
    """The base score is a float32, on the scale of the outputs where the link has an inverse."""
    base = np.ravel(as_parameter(learner["learner_model_param"]["base_score"])).astype(np.float32)
    to_raw = _LINKS[learner["objective"]["name"]].inverse or np.asarray
    return np.asarray(to_raw(base.astype(np.float64)))


def _as_typed(parameter: Any) -> float | tuple[float, ...]:
    """Undo XGBoost's float32, which stores 0.9 as 0.899999976."""
    return as_parameter([str(number) for number in np.ravel(as_parameter(parameter)).astype("f4")])


def _check_keys(name: str, objects: list[dict[str, Any]]) -> None:
    """Check all the export's objects of one name, and those inside them."""
    found = set().union(*objects)
    check_known("model field", found, _KEYS[name])
    for key in found & _KEYS.keys():
        held = [one[key] for one in objects if key in one]
        _check_keys(key, list(itertools.chain(*held)) if key in ("trees", "enc") else held)


def _join(members: list[dict[str, Any]], outputs: Array, shrink: Array) -> Trees:
    def joined(key: str, dtype: Any) -> Array:
        return np.concatenate([member[key] for member in members], dtype=dtype)

    if not members:
        raise Unsupported("the model has no trees")
    check_known("split kind", pd.unique(joined("split_type", np.int64)).tolist(), (0, 1))
    sizes = np.array([len(member["left_children"]) for member in members])
    left = joined("left_children", np.int32)
    right = joined("right_children", np.int32)
    condition = joined("split_conditions", np.float32)
    values = condition[:, None].astype(np.float64)
    width = int(members[0]["tree_param"]["size_leaf_vector"])
    if width > 1:  # A leaf's right child numbers its vector.
        counts = np.array([len(member["leaf_weights"]) // width for member in members])
        vector = np.where(left < 0, right + np.repeat(np.cumsum(counts) - counts, sizes), 0)
        values = joined("leaf_weights", np.float64).reshape(-1, width)[vector]
    level_sets = {}
    for root, member in zip(np.cumsum(sizes) - sizes, members, strict=True):
        if not len(member["categories_nodes"]):
            continue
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
        raise Unsupported("XGBoost does not store non-ASCII category names whole")
    return [text[start:stop].decode() for start, stop in itertools.pairwise(column["offsets"])]


def _read_input(
    levels: list[TrainedLevels], missing: np.float32, is_coded: Array, batch: Any
) -> Any:
    """Give float32 with NaN for `missing`. `is_coded` marks the columns that hold category codes."""
    recoded = []

    def recode(j: int, _: int, values: pd.Categorical) -> Array:
        codes = (levels[j].codes_of if levels else own_codes)(values.categories)
        if np.isnan(codes[:-1]).any():
            raise Unsupported(f"column {j} has categories that the model never saw")
        recoded.append(j)
        # XGBoost compares `missing` with the frame's own code, not with the code of training.
        return np.where(np.arange(len(codes)) == missing, np.nan, codes)

    matrix = as_numbers(batch, np.float32, recode)
    if matrix.shape[1] != len(is_coded) or (np.isnan(missing) and not is_coded.any()):
        return matrix
    if scipy.sparse.issparse(matrix):
        matrix = matrix.tocsr(copy=True)
        matrix.data = _settle(matrix.data, missing, is_coded[matrix.indices])
        return matrix
    by_column = np.full(len(is_coded), missing)
    by_column[recoded] = np.nan
    return _settle(matrix, by_column, is_coded)


def _settle(values: Array, missing: Any, is_coded: Array) -> Array:
    """Blank `missing`, and keep a negative code such as -0.5 from being truncated to code 0."""
    settled = np.where(is_coded & (values < 0), np.float32(-1), values)
    settled[values == missing] = np.nan
    return settled
