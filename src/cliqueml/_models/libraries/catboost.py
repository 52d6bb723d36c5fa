"""CatBoost. Trees on numeric features are read from its JSON export."""

import json
import tempfile
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from cliqueml._data.table import Table
from cliqueml._messages import Unsupported
from cliqueml._method import links
from cliqueml._method.tasks import CLASSIFICATION, MULTILABEL, REGRESSION, Task
from cliqueml._models.anatomy import final_step, inherits
from cliqueml._models.boosters import (
    BoosterPredictor,
    as_numbers,
    known_objective,
    real_names,
)
from cliqueml._models.ensemble import Ensemble, check_known, join_trees
from cliqueml._models.libraries.base import Library
from cliqueml._models.objective import CUSTOM, Objective, Predicts, as_parameter
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array

_LINKS = {
    "MultiClass": links.SOFTMAX,
    "Poisson": links.EXP,
    "Tweedie": links.EXP,
    **dict.fromkeys(
        ["Logloss", "CrossEntropy", "MultiLogloss", "MultiCrossEntropy", "MultiClassOneVsAll"],
        links.SIGMOID,
    ),
    **dict.fromkeys(
        ["RMSE", "MAE", "MAPE", "Quantile", "MultiQuantile", "Huber", "Expectile", "LogCosh", "Lq",
         "MultiRMSE"],
        links.IDENTITY,
    ),
}  # fmt: skip
_TASKS = {
    **dict.fromkeys(
        ["Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"], CLASSIFICATION
    ),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], MULTILABEL),
}
_LOSSES = {
    **dict.fromkeys(["RMSE", "MultiRMSE", "MultiRMSEWithMissingValues"], "squared_error"),
    **dict.fromkeys(["Quantile", "MultiQuantile"], "pinball"),
    **dict.fromkeys(_TASKS, "log_loss"),
    "MAE": "absolute_error",
    "Poisson": "poisson",
    "Tweedie": "tweedie",
}
#: Objective -> its parameter, and that parameter's default.
_PARAMETERS = {
    **dict.fromkeys(["Quantile", "MultiQuantile"], ("alpha", "0.5")),
    "Tweedie": ("variance_power", None),
}
_PREDICTS: dict[str, Predicts] = {
    **dict.fromkeys(
        ["YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise", "QueryRMSE", "QuerySoftMax",
         "QueryCrossEntropy", "GroupQuantile", "LambdaMart", "StochasticFilter", "StochasticRank"],
        "rank",
    ),
    **dict.fromkeys(["RMSEWithUncertainty", "LogLinQuantile"], "other"),
    "Cox": "risk",
    "SurvivalAft": "time",
}  # fmt: skip
#: Every key of the JSON export, outside "model_info".
_KEYS = (
    "model_info", "features_info", "oblivious_trees", "trees", "scale_and_bias", "float_features",
    "borders", "feature_id", "feature_index", "flat_feature_index", "has_nans", "nan_value_treatment",
    "leaf_values", "leaf_weights", "splits", "split", "left", "right", "value", "weight",
    "border", "float_feature_index", "split_index", "split_type",
)  # fmt: skip
#: Parameters with one number for each feature. They take a list or its text, but no tuple.
_PER_FEATURE = (
    "monotone_constraints",
    "feature_weights",
    "first_feature_use_penalties",
    "per_object_feature_penalties",
)
#: Per node: float feature, the number of its border among all borders, left child, right child, leaf values.
_Nodes = tuple[Array, Array, Array, Array, Array]


class _Booster(BoosterPredictor):
    def scores(self, batch: Any, rows: Array) -> Any:
        has_log_link = _objective(self.model) in ("Poisson", "Tweedie")  # It would leave it out.
        kind = "Exponent" if has_log_link else "RawFormulaVal"
        kind = "Probability" if self.task.categorical else kind
        return self.model.predict(batch, prediction_type=kind, thread_count=1)

    def margins(self, batch: Any) -> Any:
        return LIBRARY.margins(self.model, batch)


class CatBoost(Library):
    package = "catboost"
    thread_safe = True
    thread_argument = "thread_count"
    hides_names = True
    offset_argument = "baseline"
    signs_times = True
    breaks_clone = True  # Its constructor copies lists.
    tree_models = ("CatBoost", "CatBoostRegressor", "CatBoostClassifier")

    def estimator_type(self, model: Any) -> str | None:
        if not self.defines(model) or type(model).__name__ == "CatBoost":
            return super().estimator_type(model)
        return "classifier" if type(model).__name__ == "CatBoostClassifier" else "regressor"

    def check_fitted(self, model: Any) -> None:
        if not model.is_fitted():
            raise NotFittedError

    def trained_names(self, model: Any) -> Any:
        return real_names(model.feature_names_, "{}")

    def native_predictor(
        self, model: Any, sample: Table, y: Any, task: Task | None, classes: Array | None
    ) -> Predictor | None:
        if not self.defines(model) or type(model).__name__ != "CatBoost":
            return None
        if classes is None and len(model.classes_):
            classes = np.asarray(model.classes_)
        booster = _Booster(model, _TASKS.get(_objective(model), REGRESSION), len(model.classes_))
        return booster.complete(sample, y, task, classes)

    def rebuild(self, model: Any, params: dict[str, Any]) -> Any:
        params = {
            key: _frozen(key, item) if type(item) is list else item for key, item in params.items()
        }
        if not {"verbose", "silent", "logging_level", "verbose_eval"} & set(params):
            params["verbose"] = False
        params.setdefault("allow_writing_files", "train_dir" in params)
        return type(model)(params) if type(model).__name__ == "CatBoost" else type(model)(**params)

    def fit_settings(self, params: Mapping[str, Any], seed: int, position: int) -> dict[str, Any]:
        seeded = {"random_seed", "random_state"} & set(params)
        return {"thread_count": 1} | ({} if seeded else {"random_seed": seed})

    def objective(self, model: Any) -> Objective | None:
        description = _loss_function(model) if inherits(model, "catboost", "CatBoost") else None
        if description is None:
            return None
        if not isinstance(description, str) or description.startswith("PythonUserDefined"):
            return CUSTOM
        name, _, rest = description.partition(":")
        params = dict(option.partition("=")[::2] for option in rest.split(";"))
        given = params.get(*_PARAMETERS[name]) if name in _PARAMETERS else None
        parameter = None if given is None else as_parameter(given)
        return Objective(name, _LOSSES.get(name), parameter, _PREDICTS.get(name, "target"))

    def link(self, model: Any) -> links.Link | None:
        return _LINKS.get(_objective(model))

    def margins(self, model: Any, batch: Any) -> Any:
        return model.predict(batch, prediction_type="RawFormulaVal", thread_count=1)

    def fit_survival(self, model: Any, X: Any, y: Array, params: dict[str, Any]) -> None:
        labels = self.survival_labels(y)
        objective = self.objective(final_step(model)[1])
        if objective is not None and objective.predicts == "time":  # -1 is an open upper bound.
            labels = np.column_stack([y["time"], np.where(y["event"], y["time"], -1)])
        model.fit(X, labels, **params)

    def risk(self, model: Any, batch: Any) -> Any:
        return self.margins(model, batch)

    def risk_scale(self, model: Any) -> tuple[bool, bool]:
        return False, _objective(model) == "Cox"

    def check_trees(self, model: Any) -> None:
        for kind in ("cat", "text", "embedding"):
            declared = model.get_params().get(f"{kind}_features")
            found = (
                getattr(model, f"get_{kind}_feature_indices")() if model.is_fitted() else declared
            )
            if found is not None and len(found):
                raise Unsupported(
                    "CatBoost splits categories and text on statistics, not on their values"
                )

    def read_trees(self, model: Any) -> Ensemble:
        return _read(model)

    def load(self, path: Path, head: bytes) -> Any:
        is_json = head.lstrip().startswith(b"{")
        if not (is_json or head.startswith(b"CBM1")):
            return None
        import catboost

        return catboost.CatBoost().load_model(str(path), format="json" if is_json else "cbm")


LIBRARY = CatBoost()


def _frozen(key: str, items: list[Any]) -> Any:
    """Give a list in a form that CatBoost does not copy, so that a search can clone the model."""
    return f"({','.join(map(str, items))})" if key in _PER_FEATURE else tuple(items)


def _objective(model: Any) -> str:
    return str(_loss_function(model)).partition(":")[0]


def _loss_function(model: Any) -> Any:
    """Give text such as "Quantile:alpha=0.9", the user's own object, or None if none is stored."""
    if not model.is_fitted():
        params = model.get_params()
        return params.get("objective") or params.get("loss_function") or _default_loss(model)
    metadata = model.get_metadata()
    stored = json.loads(metadata["params"]).get("loss_function") if "params" in metadata else None
    if stored is None and "loss_function" in metadata:  # A sum of models has it here.
        stored = json.loads(metadata["loss_function"])
    if stored is None:
        return None
    options = ";".join(f"{key}={value}" for key, value in dict(stored.get("params", {})).items())
    return f"{stored['type']}:{options}"


def _default_loss(model: Any) -> str:
    if inherits(model, "catboost", "CatBoostRanker"):
        return "YetiRank"
    return "Logloss" if inherits(model, "catboost", "CatBoostClassifier") else "RMSE"


def _read(model: Any) -> Ensemble:
    link = _link(model)
    if "binclass_probability_threshold" in model.get_metadata():
        raise Unsupported("it has its own probability threshold")
    borders = [np.array(own, dtype="<f4") for _, own in sorted(model.get_borders().items())]
    export = _export(model, borders)
    check_known("model field", [*export, *export["features_info"]], _KEYS)
    scale, bias = export["scale_and_bias"]
    if "oblivious_trees" in export:
        members = [_symmetric(member, len(bias)) for member in export["oblivious_trees"]]
    else:
        members = [_nested(member, len(bias)) for member in export["trees"]]
    if not members:
        raise Unsupported("the model has no trees")
    feature, split, left, right, values = map(np.concatenate, zip(*members, strict=True))
    known = sorted(export["features_info"]["float_features"], key=lambda one: one["feature_index"])
    check_known("feature field", set().union(*known), _KEYS)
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


def _link(model: Any) -> links.Link:
    if _loss_function(model) is None:  # A sum of models with different objectives.
        return links.IDENTITY
    link: links.Link = known_objective(_objective(model), _LINKS)
    if not _objective(model).startswith("MultiClass"):
        return link
    seen = json.loads(model.get_metadata()["class_params"])["class_to_label"]
    n_classes = len(model.classes_)
    if seen == list(range(n_classes)):
        return link
    return links.Link(partial(_with_unseen_classes, link, np.array(seen, dtype=int), n_classes))


def _with_unseen_classes(link: links.Link, seen: Array, n_classes: int, raw: Array) -> Array:
    shares = np.zeros((len(raw), n_classes))
    shares[:, seen] = link(raw)
    return shares


def _export(model: Any, borders: list[Array]) -> Any:
    """Give the JSON export. CatBoost cannot write infinite borders, so a copy has finite ones."""
    if infinite := [own for own in borders if not np.isfinite(own).all()]:
        blob = model._serialize_model()
        for own in infinite:
            length = len(own).to_bytes(4, "little")
            blob = blob.replace(length + own.tobytes(), length + np.nan_to_num(own).tobytes())
        model = type(model)().load_model(blob=blob)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        return json.loads(path.read_bytes())


def _check_nodes(nodes: list[dict[str, Any]], splits: list[dict[str, Any]]) -> None:
    check_known("split kind", [split["split_type"] for split in splits], ["FloatFeature"])
    check_known("node field", set().union(*nodes, *splits), _KEYS)


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    """Give the level and the children of each node of a full tree, listed level by level."""
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    left = np.where(level < depth, 2 * np.arange(len(level)) + 1, -1)
    return level, left, left + 1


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
