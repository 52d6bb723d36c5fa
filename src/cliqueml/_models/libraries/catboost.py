"""CatBoost: its objectives, parameters and files."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from cliqueml._messages import Unsupported
from cliqueml._models.calling.boosters import adapt_booster, code_columns, real_names, with_codes
from cliqueml._models.calling.predictor import Hints, Predictor
from cliqueml._models.libraries import defaults
from cliqueml._models.libraries.catboost_trees import read_trees
from cliqueml._models.nesting import final_step, inherits, package_of
from cliqueml._models.objective import CUSTOM, Meaning, Objective, read_objective
from cliqueml._models.reading.ensemble import Ensemble, look_up
from cliqueml._question import links
from cliqueml._question.tasks import CLASSIFICATION, MULTILABEL, REGRESSION
from cliqueml._typing import Array

_RANKERS = (
    "YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise", "QueryRMSE", "QuerySoftMax",
    "QueryCrossEntropy", "GroupQuantile", "LambdaMart", "StochasticFilter", "StochasticRank",
)  # fmt: skip
_TASKS = {
    **dict.fromkeys(
        ["Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"], CLASSIFICATION
    ),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], MULTILABEL),
}
_OBJECTIVES = {
    **dict.fromkeys(["RMSE", "MultiRMSE"], Meaning("squared_error", links.IDENTITY)),
    "MultiRMSEWithMissingValues": Meaning("squared_error"),
    "MAE": Meaning("absolute_error", links.IDENTITY),
    "Quantile": Meaning("pinball", links.IDENTITY, setting=("alpha", "0.5")),
    "MultiQuantile": Meaning("pinball", links.IDENTITY, setting=("alpha", "0.5")),
    **dict.fromkeys(["MAPE", "Huber", "Expectile", "LogCosh", "Lq"], Meaning(None, links.IDENTITY)),
    "Poisson": Meaning("poisson", links.EXP),
    "Tweedie": Meaning("tweedie", links.EXP, setting=("variance_power", None)),
    **dict.fromkeys(_TASKS.keys() - {"MultiClass"}, Meaning("log_loss", links.SIGMOID)),
    "MultiClass": Meaning("log_loss", links.SOFTMAX),
    **dict.fromkeys(_RANKERS, Meaning(predicts="rank")),
    **dict.fromkeys(["RMSEWithUncertainty", "LogLinQuantile"], Meaning(predicts="other")),
    "Cox": Meaning(predicts="risk"),
    "SurvivalAft": Meaning(predicts="time"),
}
_LINKS = {name: one.link for name, one in _OBJECTIVES.items() if one.link}
#: Parameters with one number for each feature. They take a list or its text, but no tuple.
_PER_FEATURE = (
    "monotone_constraints",
    "feature_weights",
    "first_feature_use_penalties",
    "per_object_feature_penalties",
)


class _Uncopied(dict[Any, Any]):
    """A parameter that stays the same object in `get_params`, as `sklearn.clone` demands."""

    def __deepcopy__(self, memo: Any) -> "_Uncopied":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Library(defaults.Library):
    offset_argument = "baseline"
    breaks_clone = True  # Its constructor copies lists and dicts.
    thread_safe = True
    thread_argument = "thread_count"
    hides_names = True
    signs_times = True
    tree_models = ("CatBoost", "CatBoostRegressor", "CatBoostClassifier")

    def validation_offsets(
        self, params: Mapping[str, Any], intercept: float, typical: float
    ) -> dict[str, Any]:
        """CatBoost itself refuses a validation set that is no pool with a baseline."""
        given = params.get("eval_set")
        pools: list[Any] = given if isinstance(given, list) else [given]
        if not all(inherits(pool, "catboost", "Pool") for pool in pools):
            return {}
        copies = [pool.slice(np.arange(pool.num_row())) for pool in pools]
        for pool in copies:
            own = pool.get_baseline()
            pool.set_baseline(intercept + (own if own.size else np.full(pool.num_row(), typical)))
        return {"eval_set": copies}

    def add_intercept(self, model: Any, intercept: float) -> None:
        scale, bias = model.get_scale_and_bias()
        model.set_scale_and_bias(scale, float(bias) + intercept)

    def rebuild(self, model: Any, params: dict[str, Any]) -> Any:
        params = {key: _frozen(key, item) for key, item in params.items()}
        if not {"verbose", "silent", "logging_level", "verbose_eval"} & set(params):
            params["verbose"] = False
        params.setdefault("allow_writing_files", "train_dir" in params)
        return type(model)(params) if type(model).__name__ == "CatBoost" else type(model)(**params)

    def seeded_parameters(
        self, params: Mapping[str, Any], seed: int, position: int
    ) -> dict[str, Any]:
        seeded = {"random_seed", "random_state"} & set(params)
        return {"thread_count": 1} | ({} if seeded else {"random_seed": seed})

    def estimator_type(self, model: Any) -> str | None:
        is_plain = type(model).__name__ == "CatBoost"
        if is_plain and _LINKS.get(_objective(model)) is links.EXP:
            return "regressor"
        if is_plain or package_of(model) != "catboost":
            return super().estimator_type(model)
        return "classifier" if type(model).__name__ == "CatBoostClassifier" else "regressor"

    def check_fitted(self, model: Any) -> None:
        if not model.is_fitted():
            raise NotFittedError

    def as_estimator(self, model: Any) -> Any:
        """The plain class predicts raw scores, and no wrapper can clone it."""
        import catboost

        if type(model) is not catboost.CatBoost:
            return model
        if _objective(model) in _TASKS:
            return catboost.to_classifier(model)
        return catboost.to_regressor(model) if _objective(model) in _LINKS else model

    def trained_names(self, model: Any) -> Any:
        return real_names(model.feature_names_, "{}")

    def code_columns(self, model: Any) -> list[int]:
        if not (inherits(model, "catboost", "CatBoost") and model.is_fitted()):
            return []
        return [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]

    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        if package_of(model) != "catboost" or type(model).__name__ != "CatBoost":
            return None
        if hints.classes is None and len(model.classes_):
            hints = hints._replace(classes=np.asarray(model.classes_))
        implied = _TASKS.get(_objective(model), REGRESSION)
        has_log_link = self.link(model) is links.EXP  # It would leave it out.
        kind = "Exponent" if has_log_link else "RawFormulaVal"
        kind = "Probability" if (hints.task or implied).categorical else kind
        function = partial(_predict, model, kind=kind)
        return adapt_booster(model, function, implied, len(model.classes_), hints)

    def margins(self, model: Any, batch: Any) -> Any:
        return _predict(model, batch, "RawFormulaVal")

    risk = margins

    def load(self, path: Path, head: bytes) -> Any:
        is_json = head.lstrip().startswith(b"{")
        if not (is_json or head.startswith(b"CBM1")):
            return None
        import catboost

        return catboost.CatBoost().load_model(str(path), format="json" if is_json else "cbm")

    def objective(self, model: Any) -> Objective | None:
        description = _loss_function(model) if inherits(model, "catboost", "CatBoost") else None
        if description is None:
            return None
        if not isinstance(description, str) or description.startswith("PythonUserDefined"):
            return CUSTOM
        name, _, rest = description.partition(":")
        params = dict(option.partition("=")[::2] for option in rest.split(";"))
        return read_objective(name, params, _OBJECTIVES)

    def link(self, model: Any) -> links.Link | None:
        return _LINKS.get(_objective(model))

    def fit_survival(self, model: Any, X: Any, y: Array, params: dict[str, Any]) -> None:
        labels = self.survival_labels(y)
        objective = self.objective(final_step(model)[1])
        if objective is not None and objective.predicts == "time":  # -1 is an open upper bound.
            labels = np.column_stack([y["time"], np.where(y["event"], y["time"], -1)])
        model.fit(X, labels, **params)

    def risk_scale(self, model: Any) -> tuple[bool, bool]:
        return False, _objective(model) == "Cox"

    def check_trees(self, model: Any) -> None:
        if _has_features(model, "text") or _has_features(model, "embedding"):
            raise Unsupported("CatBoost splits text and embeddings on statistics of its own")

    def has_counters(self, model: Any) -> bool:
        return _has_features(model, "cat")

    def read_trees(self, model: Any) -> Ensemble:
        if self.has_counters(model):
            raise Unsupported("CatBoost's counters of categories cannot join other trees")
        return read_trees(model, output_link(model))


def _predict(model: Any, batch: Any, kind: str) -> Any:
    batch = with_codes(batch, code_columns(model))
    return model.predict(batch, prediction_type=kind, thread_count=1)


def _frozen(key: str, value: Any) -> Any:
    """Give a parameter in a form that CatBoost does not copy, so that a search can clone the model."""
    if isinstance(value, dict):
        return _Uncopied(value)
    if not isinstance(value, list | np.ndarray):
        return value
    items = value if isinstance(value, list) else value.tolist()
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


def _has_features(model: Any, kind: str) -> bool:
    declared = model.get_params().get(f"{kind}_features")
    found = getattr(model, f"get_{kind}_feature_indices")() if model.is_fitted() else declared
    return found is not None and len(found) > 0


def output_link(model: Any) -> links.Link:
    if "binclass_probability_threshold" in model.get_metadata():
        raise Unsupported("it has its own probability threshold")
    if _loss_function(model) is None:  # A sum of models with different objectives.
        return links.IDENTITY
    link = look_up("objective", _objective(model), _LINKS)
    if not _objective(model).startswith("MultiClass"):
        return link
    seen = json.loads(model.get_metadata()["class_params"])["class_to_label"]
    n_classes = len(model.classes_)
    if seen == list(range(n_classes)):
        return link
    spread = np.eye(n_classes)[np.array(seen, dtype=int)]  # An unseen class gets no share.
    return link.followed_by(lambda shares: shares @ spread)
