"""How each of scikit-learn's wrappers combines the outputs of its parts.

Some wrappers join their parts into one ensemble for the tree engine, if every part is made of
trees. The rest go to the composite engine.

CatBoost with categories is not joined to other trees, and nor is a multi-class forest to a booster:
those go to `"composite"`. Where rounding could move a row across a threshold, a tied vote or a
steep step, that one prediction comes from the wrapper's own `predict`.

Stacking with `passthrough=True` or several labels falls back to `predict`, and so does `cv="oob"`
for bagged models other than single trees. Pairs are walked for weighted means and stacked outputs
of trees that have no link. For other wrappers, and for CatBoost with categories, they use
`predict`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import calibration, compose, ensemble, model_selection, multiclass, multioutput
from sklearn import preprocessing as pre
from sklearn.base import is_classifier

from cliqueml._data.target import class_positions
from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.nesting import children, name_of, package_of, unwrap
from cliqueml._models.reading.combination import Combination, Component
from cliqueml._models.reading.ensemble import check_known
from cliqueml._typing import Array, Scale

#: Every parameter of these wrappers, from scikit-learn 1.6 to 1.10.
_PARAMETERS = (
    "algorithm", "bootstrap", "bootstrap_features", "check_inverse", "cv", "ensemble", "estimator",
    "estimators", "final_estimator", "flatten_transform", "func", "inverse_func", "learning_rate",
    "loss", "max_features", "max_samples", "method", "n_estimators", "n_jobs", "oob_score",
    "passthrough", "pos_label", "random_state", "refit", "regressor", "response_method", "scoring",
    "stack_method", "store_cv_results", "threshold", "thresholds", "transformer", "verbose",
    "voting", "warm_start", "weights",
)  # fmt: skip
_SCALES: dict[str, Scale] = {"predict_proba": "probability", "decision_function": "margin"}
_SMOOTH_TRANSFORMERS = (
    pre.MaxAbsScaler,
    pre.MinMaxScaler,
    pre.PowerTransformer,
    pre.RobustScaler,
    pre.StandardScaler,
)
_SMOOTH_INVERSES = (None, np.exp, np.exp2, np.expm1, np.square, np.sinh, special.expit)
#: From scikit-learn 1.10, calibration prefers probabilities to margins, and takes their logits.
_CALIBRATES_LOGITS = hasattr(calibration, "_get_calibration_logits")
#: Modules whose classifiers give probabilities in double precision, whatever their input.
_IN_DOUBLE = (
    "catboost.",
    "lightgbm.",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._hist_gradient_boosting",
    "sklearn.tree",
)
_THRESHOLDS = (model_selection.FixedThresholdClassifier, model_selection.TunedThresholdClassifierCV)


def is_wrapper(model: Any) -> bool:
    return type(model) in _RECIPES


def check_wrapper(model: Any) -> None:
    """Refuse a wrapper, fitted or not, that has no combination."""
    if not is_wrapper(model):
        raise OtherKind(f"{name_of(model)} is not a known wrapper")
    params = model.get_params(deep=False)
    check_known(f"{name_of(model)} parameter", params, _PARAMETERS)
    if params.get("passthrough"):
        raise Unsupported("with passthrough=True, its final estimator reads the features too")
    if isinstance(model, calibration.CalibratedClassifierCV):
        check_known("calibration method", [model.method], ("sigmoid", "isotonic", "temperature"))


def has_steps(model: Any) -> bool:
    """Say whether a wrapper, fitted or not, may answer a tiny change in a part with a jump."""
    params = model.get_params(deep=False)
    final = params.get("final_estimator")
    transformer = params.get("transformer")
    return (
        type(model) in (*_THRESHOLDS, ensemble.AdaBoostRegressor)
        or params.get("method") == "isotonic"
        or params.get("voting") == "hard"
        or not (final is None or type(final).__module__.startswith("sklearn.linear_model"))
        or not (transformer is None or type(transformer) in _SMOOTH_TRANSFORMERS)
        or params.get("inverse_func") not in _SMOOTH_INVERSES
    )


def declared_parts(model: Any) -> list[Any]:
    """Give the estimators that a wrapper copies. Its own default is left out."""
    return children(model, "estimators", "estimator", "regressor")


def read_combination(predictor: Predictor, scale: Scale) -> Combination:
    if predictor.votes is not None:
        raise Unsupported("out of bag, only single trees can be left out row by row")
    if type(predictor) is not EstimatorPredictor:
        raise Unsupported("its outputs are not those of the wrapper's own predict")
    model = unwrap(predictor.model)[1]
    check_wrapper(model)
    if scale == "margin" and not hasattr(model, "decision_function"):
        raise Unsupported(f"this {name_of(model)} has no decision function")
    return _RECIPES[type(model)](model, scale)


def _transformed_target(model: Any, scale: Scale) -> Combination:
    part = Component(model.regressor_, scale, is_whole=True)
    return Combination([part], partial(_untransformed, model.transformer_), has_steps(model))


def _untransformed(transformer: Any, outputs: Sequence[Array]) -> Array:
    original = transformer.inverse_transform(outputs[0].copy())  # It may work in place.
    return np.asarray(original, dtype=np.float64).reshape(len(outputs[0]), -1)


def _first_scale(model: Any, methods: Sequence[str]) -> Scale:
    check_known("response method", methods, _SCALES)
    return next(_SCALES[method] for method in methods if hasattr(model, method))


def _shares_of_total(shares: Array, if_none: float) -> Array:
    total = (shares @ np.ones(shares.shape[1]))[:, None]
    return np.asarray(np.divide(shares, total, out=np.full_like(shares, if_none), where=total != 0))


def _calibrated(model: Any, scale: Scale) -> Combination:
    members = model.calibrated_classifiers_
    methods = ["decision_function", "predict_proba"]
    if _CALIBRATES_LOGITS:
        methods.reverse()
    parts = [Component(one.estimator, _first_scale(one.estimator, methods)) for one in members]
    if any(len(part.model.classes_) < min(3, len(model.classes_)) for part in parts):
        raise Unsupported("a calibrated part saw too few of the classes")
    gain = np.inf
    if len(model.classes_) == 2 and all(one.method == "isotonic" for one in members):
        gain = max(_steepest(one.calibrators[0]) for one in members)
    return Combination(parts, partial(_calibrate, members, parts), has_steps(model), gain=gain)


def _steepest(isotonic: Any) -> float:
    """Give the largest slope of the lines that join an isotonic fit's knots."""
    slopes = np.diff(isotonic.y_thresholds_) / np.diff(isotonic.X_thresholds_)
    return float(np.abs(slopes).max(initial=0))


def _calibrator_input(method: str, part: Component, output: Array) -> Array:
    """The logit of a probability near 0 or 1 depends on the precision that the part holds it in.

    Where that is not known, it is NaN, so that the wrapper settles it.
    """
    if part.scale == "margin" or method == "isotonic":
        return output
    if method == "sigmoid" and not _CALIBRATES_LOGITS:
        return output
    if not type(unwrap(part.model)[1]).__module__.startswith(_IN_DOUBLE):
        output = np.where((output < 1e-6) | (output > 1 - 1e-3), np.nan, output)
    if not _CALIBRATES_LOGITS:
        return np.log(output + 1e-12)
    eps = np.finfo(np.float64).eps
    clipped = np.clip(output, eps, 1 - eps)
    return np.asarray(np.log(clipped) if method == "temperature" else special.logit(clipped))


def _calibrate(members: list[Any], parts: list[Component], outputs: Sequence[Array]) -> Array:
    n_classes = len(members[0].classes)
    total = np.zeros((n_classes, len(outputs[0]))).T
    for member, part, output in zip(members, parts, outputs, strict=True):
        scores = _calibrator_input(member.method, part, output)
        if member.method == "temperature":
            total += special.softmax(float(member.calibrators[0].beta_) * scores, axis=1)
        elif n_classes == 2:
            second = member.calibrators[0].predict(scores[:, 1])
            total[:, 0] += 1 - second
            total[:, 1] += second
        else:
            shares = np.zeros_like(total)
            places = class_positions(np.asarray(part.model.classes_), np.sort(member.classes))
            by_class = zip(places, scores.T, member.calibrators, strict=False)
            for place, column, calibrator in by_class:
                shares[:, place] = calibrator.predict(column)
            total += _shares_of_total(shares, 1 / n_classes)
    return np.asarray(np.minimum(total / len(members), 1))


def _thresholded(model: Any, scale: Scale) -> Combination:
    inner = getattr(model, "estimator_", model.estimator)
    if scale != "label":
        return Combination.mean([Component(inner, scale)])
    method = model.response_method
    read = _first_scale(inner, list(_SCALES) if method == "auto" else [method])
    if type(model) is model_selection.TunedThresholdClassifierCV:
        threshold = model.best_threshold_
        label = model._curve_scorer._get_pos_label()
    else:
        default = 0.5 if read == "probability" else 0.0
        threshold = default if model.threshold == "auto" else model.threshold
        label = model.pos_label
    positive = 1 if label is None else list(model.classes_).index(label)
    is_positive = np.arange(2) == positive
    parts = [Component(inner, read)]
    return Combination(parts, lambda outputs: np.where(is_positive, outputs[0], threshold))


def _voting(model: Any, scale: Scale) -> Combination:
    read = "probability" if getattr(model, "voting", None) == "soft" else scale
    parts = [Component(voter, read) for voter in model.estimators_]
    if read != "label":
        return Combination.mean(parts, model._weights_not_none)
    # Votes are summed as the wrapper sums them. A mean could round a narrow lead into a tie.
    weights = np.resize(model._weights_not_none or 1.0, len(parts))
    return Combination(parts, lambda votes: np.asarray(sum(map(np.multiply, weights, votes))))


def _stacking(model: Any, scale: Scale) -> Combination:
    if isinstance(getattr(model, "classes_", None), list):
        raise Unsupported("it stacks several labels")
    if package_of(model.final_estimator_) not in ("sklearn", "lightgbm", "xgboost"):
        raise Unsupported(f"its final {name_of(model.final_estimator_)} is not a known model")
    plain: Scale = "label" if is_classifier(model) else "prediction"
    methods = [method for method in model.stack_method_ if method != "drop"]
    pairs = zip(model.estimators_, methods, strict=True)
    parts = [
        Component(one, _SCALES.get(method, plain if is_classifier(one) else "prediction"))
        for one, method in pairs
    ]
    combine = partial(_stack, model.final_estimator_, parts, scale)
    return Combination(parts, combine, has_steps(model) or scale == "label")


def _stack(final: Any, parts: list[Component], scale: Scale, outputs: Sequence[Array]) -> Array:
    columns = []
    for part, output in zip(parts, outputs, strict=True):
        if part.scale == "label":
            columns.append(output @ part.model.classes_)
        else:
            columns.append(output[:, 1] if output.shape[1] == 2 else output)
    inputs = np.column_stack(columns)
    if scale == "probability":
        return np.asarray(final.predict_proba(inputs), dtype=np.float64)
    if scale == "margin":
        margins = final.decision_function(inputs).reshape(len(inputs), -1)
        return np.hstack([-margins, margins]) if margins.shape[1] == 1 else np.asarray(margins)
    predicted = final.predict(inputs).reshape(len(inputs), -1)
    return np.asarray(predicted == final.classes_ if scale == "label" else predicted, np.float64)


def _bagging(model: Any, scale: Scale) -> Combination:
    if scale in ("probability", "label"):
        scale = "probability" if hasattr(model.estimators_[0], "predict_proba") else "label"
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    parts = [Component(member, scale, columns) for member, columns in pairs]
    if scale == "prediction" or all(len(p.model.classes_) == model.n_classes_ for p in parts):
        return Combination.mean(parts)
    if scale == "margin":
        raise Unsupported("a bagged member saw too few of the classes")
    seen = np.concatenate([part.model.classes_ for part in parts]).astype(int)
    spread = np.eye(model.n_classes_)[seen]
    return Combination(parts, lambda outputs: np.hstack(outputs) @ spread / len(parts))


def _boosted_votes(model: Any, scale: Scale) -> Combination:
    if model.n_classes_ < 2:
        raise Unsupported("it saw only one class")
    columns = np.arange(model.n_features_in_)
    parts = [Component(member, "label", columns) for member in model.estimators_]
    weights = model.estimator_weights_[: len(parts)]
    return Combination.mean(parts, weights, partial(_of_vote_shares, scale))


def _of_vote_shares(scale: Scale, shares: Array) -> Array:
    """Turn each class's share of AdaBoost's votes into margins or probabilities."""
    n_classes = shares.shape[1]
    margins = (n_classes * shares - 1) / (n_classes - 1)
    if scale == "probability":
        return np.asarray(special.softmax(margins / (n_classes - 1), axis=1))
    return np.asarray(2 * margins if n_classes == 2 else margins)


def _boosted_median(model: Any, scale: Scale) -> Combination:
    columns = np.arange(model.n_features_in_)
    parts = [Component(member, scale, columns) for member in model.estimators_]
    return Combination(parts, partial(_weighted_median, model.estimator_weights_))


def _weighted_median(weights: Array, outputs: Sequence[Array]) -> Array:
    """It moves no further than its parts do, unless some of them hold just half of the weight."""
    predictions = np.hstack(outputs)
    order = predictions.argsort(axis=1)
    surplus = weights[order].cumsum(axis=1) / weights[: len(outputs)].sum() - 0.5
    rows = np.arange(len(order))
    middle = (surplus >= -1e-12).argmax(axis=1)
    median = predictions[rows, order[rows, middle]]
    return np.asarray(np.where(surplus[rows, middle] > 1e-12, median, np.nan)[:, None])


def _one_vs_rest(model: Any, scale: Scale) -> Combination:
    members = model.estimators_
    if not all(is_classifier(member) for member in members):
        raise Unsupported("a class is constant, or its parts are not classifiers")
    read = scale
    if scale == "label":
        read = _first_scale(members[0], ("decision_function", "predict_proba"))
    parts = [Component(member, read) for member in members]
    if len(parts) == 1:
        return Combination.mean(parts)
    if scale == "probability" and not model.multilabel_:
        return Combination(parts, lambda outputs: _shares_of_total(_second_classes(outputs), 0))
    shift = 0.5 if (scale, read) == ("label", "margin") else 0.0
    return Combination(parts, lambda outputs: _second_classes(outputs) + shift)


def _second_classes(outputs: Sequence[Array]) -> Array:
    return np.column_stack([output[:, 1] for output in outputs])


def _multi_output(model: Any, scale: Scale) -> Combination:
    parts = [Component(member, scale) for member in model.estimators_]
    if scale == "prediction":
        return Combination(parts, np.hstack)
    ones = [np.asarray(part.model.classes_ == 1, dtype=np.float64) for part in parts]
    return Combination(parts, lambda outputs: np.column_stack(list(map(np.matmul, outputs, ones))))


_RECIPES: dict[type, Callable[[Any, Scale], Combination]] = {
    calibration.CalibratedClassifierCV: _calibrated,
    **dict.fromkeys(_THRESHOLDS, _thresholded),
    compose.TransformedTargetRegressor: _transformed_target,
    **dict.fromkeys([ensemble.VotingClassifier, ensemble.VotingRegressor], _voting),
    **dict.fromkeys([ensemble.StackingClassifier, ensemble.StackingRegressor], _stacking),
    **dict.fromkeys([ensemble.BaggingClassifier, ensemble.BaggingRegressor], _bagging),
    ensemble.AdaBoostClassifier: _boosted_votes,
    ensemble.AdaBoostRegressor: _boosted_median,
    multiclass.OneVsRestClassifier: _one_vs_rest,
    multioutput.MultiOutputClassifier: _multi_output,
    multioutput.MultiOutputRegressor: _multi_output,
}
