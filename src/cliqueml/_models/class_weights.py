"""Read the class weights that a fitted model was trained with, however its library spells them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from cliqueml._models.libraries import library_of, objective_of
from cliqueml._models.nesting import final_step, inherits, wrappers

#: Parameter -> the values with which it balances the classes.
_BALANCING = {
    "class_weight": ("balanced", "balanced_subsample"),
    **dict.fromkeys(["is_unbalance", "unbalance", "unbalanced_sets"], ("true", "+")),
}
#: Parameters that hold a weight for each class, or one for the second of two.
_FACTORS = ("class_weight", "class_weights", "scale_pos_weight")
#: The wrappers that keep their parts' shifted probabilities, as a calibrator does not.
_PARTS = {
    **dict.fromkeys(["BaseThresholdClassifier", "RFE", "SelfTrainingClassifier"], "estimator_"),
    **dict.fromkeys(
        ["BaggingClassifier", "OneVsRestClassifier", "VotingClassifier"], "estimators_"
    ),
    "StackingClassifier": "final_estimator_",
}
#: These balance the classes' sums of sample weights. The others count rows.
_BALANCE_SUMS = ("LogisticRegression", "LinearSVC", "ForestClassifier")


@dataclass(frozen=True)
class Weighting:
    """A class's weight is its factor, over its share to the power of `balance`."""

    factors: tuple[float, ...] = ()
    balance: int = 0
    uses_sample_weight: bool = False


UNWEIGHTED = Weighting()


def own_weighting(models: Sequence[Any]) -> Weighting:
    """Give what the models have in common, with the mean of their factors, in their order of classes."""
    found = [_weighting(model) for model in models]
    if len({(len(one.factors), one.balance) for one in found}) != 1:
        return UNWEIGHTED
    factors = np.mean([one.factors for one in found], axis=0)
    return Weighting(tuple(factors), found[0].balance, found[0].uses_sample_weight)


def _weighting(model: Any) -> Weighting:
    last = final_step(wrappers(model)[-1])[1]
    last = getattr(last, "best_estimator_", last)
    if last is not model:
        return _weighting(last)
    for wrapper, attribute in _PARTS.items():
        if inherits(model, "sklearn", wrapper):
            parts = getattr(model, attribute, [])
            return own_weighting(parts if isinstance(parts, list) else [parts])
    params = _effective_params(model)
    balance = sum(str(params.get(name)).lower() in words for name, words in _BALANCING.items())
    lists = [_as_factors(params.get(name), model) for name in _FACTORS]
    uneven = [one for one in lists if len(set(one)) > 1]
    factors = (
        np.prod([one for one in uneven if len(one) == len(uneven[0])], axis=0) if uneven else ()
    )
    uses_sample_weight = any(inherits(model, "sklearn", name) for name in _BALANCE_SUMS)
    return Weighting(tuple(factors), balance, uses_sample_weight and balance > 0)


def _effective_params(model: Any) -> Mapping[str, Any]:
    """Give the parameters that took effect, as computed from the training rows if they are kept."""
    package = library_of(model).package
    if package == "xgboost":
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        objective = json.loads(booster.save_config())["learner"]["objective"]
        return {key: float(text) for key, text in objective.get("reg_loss_param", {}).items()}
    if package == "catboost":
        stored = json.loads(model.get_metadata().get("params", "{}"))
        return dict(stored.get("data_processing_options", {}))
    if package == "lightgbm":
        objective = objective_of(model)
        is_binary = objective is not None and objective.name in ("binary", "multiclassova")
        params = getattr(model, "booster_", model).params if is_binary else {}
        return {**params, "class_weight": getattr(model, "class_weight", None)}
    if inherits(model, "sklearn", "BaseSVC"):  # Its probabilities come from a calibrator.
        return {} if model.probability is True else {"class_weights": model.class_weight_}
    return {name: getattr(model, name, None) for name in (*_BALANCING, *_FACTORS)}


def _as_factors(value: Any, model: Any) -> list[float]:
    if isinstance(value, Mapping):
        labels = np.asarray(getattr(model, "classes_", [])).tolist()
        by_position = inherits(model, "sklearn", "HistGradientBoostingClassifier")
        value = [value.get(key, 1) for key in (range(len(labels)) if by_position else labels)]
    numbers = list(value) if isinstance(value, list | tuple | np.ndarray) else [1, value]
    are_weights = all(isinstance(one, Real) and 0 <= float(one) < np.inf for one in numbers)
    return [float(one) for one in numbers] if are_weights else []
