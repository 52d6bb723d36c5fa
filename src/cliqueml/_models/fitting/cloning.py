"""Copy an estimator without anything that it has learned, or refuse it."""

import copy
import inspect
import re
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline

from cliqueml._messages import listing
from cliqueml._models.libraries import as_estimator, library_of
from cliqueml._models.nesting import (
    children,
    final_step,
    inherits,
    is_search,
    name_of,
    package_of,
    parameters_of,
    parts_of,
)
from cliqueml._typing import Array


def check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance: write {estimator.__name__}().")
    # Some estimators show predict only once they are fitted, as a stack does.
    final = final_step(estimator)[1]
    predicts = hasattr(final, "predict") or hasattr(final, "score_samples")
    predicts |= inherits(final, "sklearn", "_BaseStacking")
    if not hasattr(estimator, "fit") or not (predicts or is_search(final)):
        raise TypeError(
            "estimator must have fit and predict, or be a preset name such as 'forest'; got "
            f"{type(estimator).__name__}. For a trained model or a function, use explain_fitted."
        )
    for part in parts_of(estimator):
        library_of(part).check_refittable(part)
    for part in parts_of(fresh(estimator)):
        if kept := _kept_fit(part):
            raise TypeError(
                f"{kept} cannot be trained again without each fold, so it may have seen the rows "
                "that it would explain. Pass unfitted parts, or use explain_fitted on new rows."
            )
    _check_copies(estimator, is_copied_here=True)


def _check_copies(part: Any, is_copied_here: bool) -> None:
    """Refuse a part whose copy is another model. Every wrapper but a pipeline clones its parts."""
    if not hasattr(part, "get_params") or library_of(part).package not in ("", "sklearn"):
        return
    lost = [] if is_copied_here and not is_search(part) else _spoiled_parameters(part)
    if package_of(part) != "sklearn":
        lost += _lost_attributes(part, _clone(part), _clone(part))
    if lost:
        raise TypeError(
            f"Each fold needs a copy of this {name_of(part)}, but a copy loses its {listing(lost)}. "
            "Pass an unfitted one whose get_params gives every setting, or fit the folds yourself "
            "and pass FoldModels.from_fitted."
        )
    for inner in children(part):
        _check_copies(inner, is_copied_here and isinstance(part, Pipeline))


def check_suits_data(estimator: Any, n_columns: int, classes: Array | None) -> None:
    if inherits(estimator, "sklearn", "IsotonicRegression") and n_columns > 1:
        raise TypeError(f"IsotonicRegression takes one column, but X has {n_columns}. Select one.")
    for part in parts_of(estimator):
        is_semi_supervised = type(part).__module__.startswith("sklearn.semi_supervised")
        if is_semi_supervised and classes is not None and -1 in classes.tolist():
            raise ValueError(
                f"{name_of(part)} reads the label -1 as unknown, so those rows have no loss. "
                "Rename that class, or fit the model and pass labelled rows to explain_fitted."
            )


def _kept_fit(part: Any) -> str | None:
    """Name what a part of a fresh copy still holds of an earlier fit."""
    if inherits(part, "sklearn", "FrozenEstimator"):
        return "A FrozenEstimator"
    plain_clone = getattr(type(part), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
    is_reset = hasattr(part, "get_params") and plain_clone is BaseEstimator.__sklearn_clone__
    if not is_reset and _has_learned(part):
        return f"The fitted {name_of(part)} in this estimator"
    params = parameters_of(part)
    cv = params.get("cv")
    if params.get("prefit") is True or (isinstance(cv, str) and cv == "prefit"):
        return f"The prefit model in {name_of(part)}"
    for value in params.values():
        method = value.func if isinstance(value, partial) else value
        owner = method.__self__ if inspect.ismethod(method) else None
        if hasattr(owner, "fit") and owner is not part and _has_learned(owner):
            return f"The fitted {name_of(owner)} whose {name_of(method)} {name_of(part)} calls"
    return None


def fresh(estimator: Any) -> Any:
    """Copy an estimator's parameters, and none of its fitted state."""
    if not hasattr(estimator, "get_params"):
        if _has_learned(estimator):
            raise TypeError(
                f"This {type(estimator).__name__} is already fitted and has no get_params, so "
                "it cannot be reset. Pass an unfitted one, or use explain_fitted."
            )
        return copy.deepcopy(estimator)
    return _clone(estimator)


def _breaks_clone(part: Any) -> bool:
    return library_of(part).breaks_clone or bool(_spoiled_parameters(part))


def _clone_parameter(value: Any) -> Any:
    """A wrapper clones and calls its parts itself, so they must be estimators."""
    if type(value) in (list, tuple):
        return type(value)(map(_clone_parameter, value))
    if type(value) is dict:
        return {key: _clone_parameter(item) for key, item in value.items()}
    return _clone(as_estimator(value))


def _clone(value: Any) -> Any:
    """Clone as scikit-learn does, around the parts that fail its check."""
    if _is_setting(value):
        return copy.deepcopy(value)
    if not any(map(_breaks_clone, parts_of(value))):
        return clone(value, safe=False)
    params = _clone_parameter(dict(value.get_params(deep=False)))
    copied = library_of(value).rebuild(value, params)
    for setting in ("_metadata_request", "_sklearn_output_config"):
        if hasattr(value, setting):
            setattr(copied, setting, copy.deepcopy(getattr(value, setting)))
    return copied


def will_give_probabilities(estimator: Any) -> bool:
    """A stack hides `predict_proba` until fitting has filled in its default last step."""
    filled = fresh(estimator)
    for part in parts_of(filled):
        if inherits(part, "sklearn", "_BaseStacking") and part.final_estimator is None:
            classifies = inherits(part, "sklearn", "StackingClassifier")
            part.final_estimator = LogisticRegression() if classifies else RidgeCV()
    final = as_estimator(final_step(filled)[1])
    return hasattr(filled, "predict_proba") or hasattr(final, "predict_proba")


def _is_setting(value: Any) -> bool:
    """Say whether scikit-learn would rebuild a parameter that is no estimator, as a kernel."""
    if isinstance(value, type) or hasattr(value, "fit") or not hasattr(value, "get_params"):
        return False
    return not children(value)


def _spoiled_parameters(part: Any) -> list[str]:
    """Name the parameters that scikit-learn's `clone` changes, as it empties pyGAM's terms."""
    return [name for name, value in parameters_of(part).items() if _is_spoiled(value)]


def _is_spoiled(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_is_spoiled, value.values() if isinstance(value, dict) else value))
    return _is_setting(value) and _contents(clone(value)) != _contents(value)


def _has_learned(model: Any) -> bool:
    names = getattr(model, "__dict__", ())
    return any(name.endswith("_") and not name.startswith("_") for name in names)


def _lost_attributes(part: Any, copied: Any, copied_again: Any) -> list[str]:
    """Name the options that an estimator holds outside `get_params`, and its copy does not.

    What differs between two copies, such as a random start, is no option.
    """
    own, first, second = (getattr(one, "__dict__", {}) for one in (part, copied, copied_again))
    arguments = inspect.signature(type(part)).parameters
    takes_any = any(one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in arguments.values())
    added = [value for name, value in own.items() if first.get(name) is None]
    if _has_learned(part) or any(hasattr(one, "shape") or hasattr(one, "predict") for one in added):
        options = [name for name in own if takes_any and isinstance(first.get(name), dict)]
    else:  # It shows no sign of a fit, which could have changed any attribute.
        options = [name for name in own if takes_any or first.get(name) is not None]
    params = part.get_params(deep=False)
    return [
        name
        for name in own
        if name not in params
        and (name in arguments or name in options)
        and _contents(own[name]) != _contents(first.get(name)) == _contents(second.get(name))
    ]


def _contents(value: Any) -> Any:
    """Describe a value so that equal ones compare equal, wherever they lie in memory."""
    if isinstance(value, dict):
        return {key: _contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_contents(item) for item in value]
    if _is_setting(value):
        return _contents(vars(value))
    return value if isinstance(value, set) else re.sub("0x[0-9a-fA-F]+", "", repr(value))
