"""The losses that a run can name: each one's formula, and what it asks of the model and the target."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cliqueml._messages import check_choice, listing, show
from cliqueml._note import Term, option
from cliqueml._question import formulas, survival
from cliqueml._typing import Array, LossLike

Formula: TypeAlias = Callable[..., Array]
#: The power of the mean by which each deviance's variance grows. Tweedie's is its parameter.
DEVIANCES = {"poisson": 1.0, "gamma": 2.0, "tweedie": None}


class _NotFiniteError(ValueError):
    pass


@dataclass(frozen=True)
class Loss:
    """A formula, and what the rest of the package may assume about it.

    With `uses_labels`, predictions are the model's chosen labels, one-hot encoded; with
    `uses_margins`, its decision function. `is_squared` promises the mean squared difference. A loss
    that `takes` a parameter gets it from `with_parameter`.
    """

    name: str
    title: str
    formula: Formula
    classifiers_only: bool = False
    uses_labels: bool = False
    is_squared: bool = False
    regressors_only: bool = False
    uses_margins: bool = False
    takes: str | None = None
    parameter: Any = None
    terms: Callable[[Array], tuple[Array, Array]] | None = None
    #: The formula for several labels, where that is another one.
    multilabel: Formula | None = None

    @property
    def is_open(self) -> bool:
        """Whether the caller left the choice to us."""
        return self.name in ("auto", "objective")

    def __call__(self, truth: Array, prediction: Array) -> Array:
        return self.formula(truth, prediction)

    def squared_terms(self, truth: Array) -> tuple[Array, Array] | None:
        """Give weights and targets ``(rows, outputs)``, if the loss is a weighted sum of squares.

        Engines can sum such a loss without forming each prediction.
        """
        if self.is_squared:
            return np.broadcast_to(1 / truth.shape[1], truth.shape), truth
        return None if self.terms is None else self.terms(truth)

    def with_parameter(self, given: Any) -> Loss:
        if given is None:
            example = 0.9 if self.takes == "quantile" else 1.5
            both = Term(f"loss=({self.name!r}, {example})", f"--loss-parameter {example}")
            raise ValueError(
                f"{option('loss', self.name)} needs a {self.takes}, and the model has none. Pass {both}."
            )
        parameter = _quantiles(given) if self.takes == "quantile" else _power(given)
        formula = partial(self.formula, parameter=parameter)
        return replace(self, formula=formula, parameter=parameter)

    def check_target(self, values: Array) -> None:
        """Refuse targets ``(rows, outputs)`` that a deviance has no value for."""
        power = DEVIANCES.get(self.name, 0) or self.parameter
        if self.name not in DEVIANCES or power < 1:
            return
        rows = np.flatnonzero(((values <= 0) if power >= 2 else (values < 0)).any(axis=1))
        if len(rows):
            raise ValueError(
                f"The {self.title} needs y {'above zero' if power >= 2 else 'of zero or more'}, "
                f"but {len(rows):,} rows go down to {values.min():g} (positions {listing(rows)}). "
                "Correct them, or choose another loss."
            )

    def try_out(self, truth: Array) -> None:
        """Let a loss of the wrong shape fail before any model is fitted."""
        guess = np.full_like(truth, 1 / truth.shape[1]) if truth.shape[1] > 1 else truth
        with np.errstate(all="ignore"), suppress(_NotFiniteError):
            self(truth, guess)


def _quantiles(given: Any) -> float | tuple[float, ...]:
    levels = np.ravel(given)
    if levels.dtype.kind != "f" or not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"The pinball loss takes quantiles between 0 and 1; got {show(given)}.")
    return float(levels[0]) if len(levels) == 1 else tuple(levels.tolist())


def _power(given: Any) -> float:
    if not isinstance(given, int | float | np.number) or not (given <= 0 or 1 <= given < np.inf):
        raise ValueError(f"Tweedie's power must be 0 or less, or 1 or more; got {show(given)}.")
    return float(given)


def _deviance(name: str, title: str) -> Loss:
    power = DEVIANCES[name]
    if power is None:
        return Loss(name, title, formulas.deviance, regressors_only=True, takes="power")
    formula = partial(formulas.deviance, parameter=power)
    return Loss(name, title, formula, regressors_only=True)


_LOSSES = [
    Loss("squared_error", "squared error", formulas.squared_error, is_squared=True),
    Loss("absolute_error", "absolute error", formulas.absolute_error),
    Loss("brier", "Brier loss", formulas.squared_error, classifiers_only=True, is_squared=True),
    Loss(
        "log_loss",
        "log loss",
        formulas.log_loss,
        classifiers_only=True,
        multilabel=formulas.multilabel_log_loss,
    ),
    Loss("zero_one", "0/1 loss", formulas.zero_one, classifiers_only=True, uses_labels=True),
    Loss(
        "hinge",
        "hinge loss",
        formulas.hinge,
        classifiers_only=True,
        uses_margins=True,
        multilabel=formulas.multilabel_hinge,
    ),
    _deviance("poisson", "Poisson deviance"),
    _deviance("gamma", "gamma deviance"),
    _deviance("tweedie", "Tweedie deviance"),
    Loss("pinball", "pinball loss", formulas.pinball, regressors_only=True, takes="quantile"),
    Loss("integrated_brier", "integrated Brier score", survival.integrated_brier, takes="times"),
]
LOSSES = {loss.name: loss for loss in _LOSSES}
#: What the caller may ask for in place of a loss: the task's usual one, or the model's own.
AUTO = replace(LOSSES["squared_error"], name="auto")
OBJECTIVE = replace(AUTO, name="objective")


def _checked_loss(function: Callable[..., Any], truth: Array, prediction: Array) -> Array:
    """Call the caller's loss on copies, flat for a single output, and check its answer."""
    shape = len(truth) if truth.shape[1] == 1 else truth.shape
    result = function(truth.reshape(shape).copy(), prediction.reshape(shape).copy())
    values = np.array(result, dtype=np.float64)
    if values.shape not in ((len(truth),), (len(truth), 1)):
        raise ValueError(
            f"loss must return one value per row: {len(truth)} rows gave shape "
            f"{values.shape}. Leave out the mean over rows that a scikit-learn metric takes."
        )
    if not np.isfinite(values).all():
        raise _NotFiniteError("loss returned NaN or infinity. Clip its inputs to keep it finite.")
    return values.ravel()


def parse_loss(given: LossLike) -> Loss:
    """Check the `loss` argument. `AUTO`, `OBJECTIVE` and a missing parameter wait for the model."""
    if callable(given):
        label = f"custom ({getattr(given, '__name__', type(given).__name__)})"
        return Loss(label, "custom loss", partial(_checked_loss, given))
    is_pair = isinstance(given, tuple) and len(given) == 2
    name: Any = given[0] if is_pair else given
    parameter = given[1] if is_pair else None
    known = {"auto": AUTO, "objective": OBJECTIVE, **LOSSES}
    forms = "a function of (y_true, y_pred), or a pair such as ('pinball', 0.9)"
    loss = known[check_choice("loss", name, known, forms)]
    if is_pair and not loss.takes:
        raise ValueError(
            f"{option('loss', name)} takes no parameter; got {show(given)}. Pass its name alone."
        )
    if parameter is None or loss.takes == "times":  # Times are checked against the follow-up.
        return replace(loss, parameter=parameter)
    return loss.with_parameter(parameter)
