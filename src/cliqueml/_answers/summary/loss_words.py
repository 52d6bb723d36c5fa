"""Losses and importances as sizes that people know. What is stored stays in units of loss."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import numbers, roughly, with_unit
from cliqueml._question.losses import LOSSES
from cliqueml._question.tasks import TASKS
from cliqueml._result.result import Result
from cliqueml._result.run import Run
from cliqueml._stats.means import mean_interval
from cliqueml._typing import Array


@dataclass(frozen=True)
class Measure:
    """How a loss is shown: as it is or by its root, and in which `unit`."""

    meaning: str
    name: str = ""
    is_root: bool = False
    unit: str = ""
    factor: int = 1
    #: Whether it is a distance between chances, in percentage points.
    in_points: bool = False

    @property
    def title(self) -> str:
        unit = "percentage points" if self.in_points else self.unit
        return f"{self.name} (in {unit})" if unit else self.name

    def size(self, loss: Any) -> Any:
        size = np.sqrt(np.maximum(loss, 0)) if self.is_root else loss
        return size * self.factor

    def text(self, loss: float) -> str:
        return with_unit(numbers([roughly(self.size(loss))])[0], self.unit)

    def ratio(self, ratio: float) -> float:
        """Turn a ratio of losses, or of importances, into one of sizes."""
        return float(np.sqrt(ratio)) if self.is_root else ratio

    def rise(self, loss: Any, values: Any) -> Any:
        return self.size(loss + values) - self.size(loss) if self.is_root else self.size(values)

    def rise_terms(self, loss: Array, values: Array, weights: Array) -> Array:
        """Give terms ``(rows, features)`` with the mean and the sampling error of the rise.

        This is the delta method: a root moves by half as large a share as the mean under it.
        """
        if not self.is_root:
            return np.asarray(self.size(values))

        def linear(losses: Array) -> Any:
            mean = np.average(losses, axis=0, weights=weights)
            return self.size(mean) * (1 + losses / np.where(mean > 0, mean, 1)) / 2

        terms = linear(loss[:, None] + values) - linear(loss[:, None])
        return np.where(values.any(axis=0), terms, 0.0)


_GAP = "the gap between the prediction and the truth"
_CHANCE_GAP = "the gap between a predicted chance and what happened (0 or 100%)"
_ROOT = ". It is a root mean square, in which large gaps count for more"
_CENSORED = ". Known outcomes are scaled up to stand for the unknown, so a row's error can pass 100"
_WRONG_CLASS = "the share of rows that get the wrong class"
_IN_CHANCES = Measure(
    _CHANCE_GAP + _ROOT, "typical error", is_root=True, unit="points", factor=100, in_points=True
)
_DEVIANCE = Measure(f"{_GAP}, allowing larger values to vary more")
_CUSTOM = Measure("a measure that the author of this report chose")
_MEASURES = {
    "squared_error": Measure(_GAP + _ROOT, "typical error", is_root=True),
    "absolute_error": Measure(_GAP, "average error"),
    "brier": _IN_CHANCES,
    "integrated_brier": replace(_IN_CHANCES, meaning=f"{_CHANCE_GAP} over time{_ROOT}{_CENSORED}"),
    "zero_one": Measure(_WRONG_CLASS, "error rate", unit="%", factor=100),
    "log_loss": Measure("how surprised the model was by what happened, so 0 is perfect"),
    "hinge": Measure("how far a row falls short of lying safely on the right side of the decision"),
    "pinball": Measure(f"{_GAP}, weighted so that the wanted quantile does best"),
    "poisson": _DEVIANCE,
    "gamma": _DEVIANCE,
    "tweedie": _DEVIANCE,
}


def loss_title(run: Run) -> str:
    name = LOSSES[run.loss].title if run.loss in LOSSES else "custom loss"
    if run.loss_parameter is not None:
        name += f" at {', '.join(f'{one:g}' for one in np.ravel(run.loss_parameter))}"
    return name


def measure_of(run: Run) -> Measure:
    loss = run.loss
    if loss == "tweedie" and run.loss_parameter == 0:
        loss = "squared_error"
    if loss == "squared_error" and TASKS[run.task].categorical:
        loss = "brier"
    measure = _MEASURES.get(loss, Measure(f"the {loss_title(run)}") if loss in LOSSES else _CUSTOM)
    if loss in ("squared_error", "absolute_error", "pinball"):
        measure = replace(measure, unit=run.unit)
    if run.labelled:
        return replace(measure, name=measure.name or loss_title(run))
    other = f"change in output ({loss_title(run)})"
    return replace(measure, name="typical change in output" if measure.is_root else other)


def own_losses(result: Result, rows: Array) -> Array:
    """Give the loss ``(rows,)`` that importance adds to. Rows without a target have none."""
    return np.asarray(result.baseline_loss[rows] * result.run.labelled)


def mean_loss(result: Result, rows: Array) -> float:
    weights = result.design.weights[rows]
    return float(np.average(own_losses(result, rows), 0, weights)) if weights.any() else np.nan


def rises(result: Result, names: Any, rows: Array) -> Array:
    """Give what each feature adds to these rows' error, and its 95% interval: ``(names, 3)``."""
    design = result.design.take(rows)
    if not design.weights.any():
        return np.full((len(names), 3), np.nan)
    values = result.values[:, [result.position(name) for name in names]][rows]
    measure = measure_of(result.run)
    loss = own_losses(result, rows)
    sizes = np.column_stack(mean_interval(measure.rise_terms(loss, values, design.weights), design))
    # A wild loss can carry an end across zero. It then comes from the end of the values' interval.
    ends = np.column_stack(mean_interval(values, design))
    highest_loss = mean_interval(loss[:, None], design)[2]
    return np.where(sizes * ends < 0, measure.rise(highest_loss, ends), sizes)


def size_table(result: Result, names: Any, rows: Array) -> pd.DataFrame:
    """Write the `rises` in one format. A single row has no interval."""
    sizes = rises(result, names, rows)
    error = measure_of(result.run).size(mean_loss(result, rows))
    texts = numbers(np.column_stack([error + sizes[:, 0], sizes]).ravel())
    swapped, rise, low, high = (pd.Series(texts[k::4], dtype=object) for k in range(4))
    table = pd.DataFrame({"change": rise})
    if result.run.labelled:
        signed = rise.mask(sizes[:, 0] > 0, "+" + rise)
        table = pd.DataFrame({"error if swapped": swapped, "rise": signed})
    if not np.isnan(sizes[:, 1]).all():
        table["95% interval"] = low + " to " + high
    return table
