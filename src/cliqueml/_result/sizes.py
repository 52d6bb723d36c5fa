"""Losses and importances as sizes that people know. What is stored stays in units of loss."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.means import mean_interval
from cliqueml._method.losses import LOSSES
from cliqueml._method.tasks import TASKS
from cliqueml._result.contents import Contents
from cliqueml._result.figures import numbers, with_unit
from cliqueml._typing import Array, Settings


@dataclass(frozen=True)
class Measure:
    """How a loss is shown: as it is or by its root, and in which `unit`."""

    meaning: str
    name: str = ""
    is_root: bool = False
    unit: str = ""
    in_hundredths: bool = False

    @property
    def title(self) -> str:
        unit = "percentage points" if self.unit == "points" and self.in_hundredths else self.unit
        return f"{self.name} (in {unit})" if unit else self.name

    def size(self, loss: Any) -> Any:
        size = np.sqrt(np.maximum(loss, 0)) if self.is_root else loss
        return size * (100 if self.in_hundredths else 1)

    def text(self, loss: float) -> str:
        return with_unit(numbers([self.size(loss)])[0], self.unit)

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
_ROOT = ", as a root mean square, in which large gaps count for more"
_CENSORED = ". Known outcomes are scaled up to stand for the unknown, so a row's error can pass 100"
_WRONG_CLASS = "the share of rows that get the wrong class"
_IN_CHANCES = Measure(
    _CHANCE_GAP + _ROOT, "typical error", is_root=True, unit="points", in_hundredths=True
)
_DEVIANCE = Measure(f"{_GAP}, allowing larger values to vary more")
_CUSTOM = Measure("a measure that the author of this report chose")
_MEASURES = {
    "squared_error": Measure(_GAP + _ROOT, "typical error", is_root=True),
    "absolute_error": Measure(_GAP, "average error"),
    "brier": _IN_CHANCES,
    "integrated_brier": replace(_IN_CHANCES, meaning=f"{_CHANCE_GAP} over time{_ROOT}{_CENSORED}"),
    "zero_one": Measure(_WRONG_CLASS, "error rate", unit="%", in_hundredths=True),
    "log_loss": Measure("how surprised the model was by what happened, so 0 is perfect"),
    "hinge": Measure("how far a row falls short of lying safely on the right side of the decision"),
    "pinball": Measure(f"{_GAP}, weighted so that the wanted quantile does best"),
    "poisson": _DEVIANCE,
    "gamma": _DEVIANCE,
    "tweedie": _DEVIANCE,
}


def loss_title(settings: Settings) -> str:
    name = LOSSES[settings["loss"]].title if settings["loss"] in LOSSES else "custom loss"
    if "loss_parameter" in settings:
        name += f" at {', '.join(f'{one:g}' for one in np.ravel(settings['loss_parameter']))}"
    return name


def measure_of(settings: Settings) -> Measure:
    loss = settings["loss"]
    if loss == "tweedie" and settings.get("loss_parameter") == 0:
        loss = "squared_error"
    if loss == "squared_error" and TASKS[settings["task"]].categorical:
        loss = "brier"
    measure = _MEASURES.get(loss, _CUSTOM)
    if loss in ("squared_error", "absolute_error", "pinball"):
        measure = replace(measure, unit=settings.get("unit", ""))
    if settings["labelled"]:
        return replace(measure, name=measure.name or loss_title(settings))
    other = f"change in output ({loss_title(settings)})"
    return replace(measure, name="typical change in output" if measure.is_root else other)


def own_losses(contents: Contents, rows: Array) -> Array:
    """Give the loss ``(rows,)`` that importance adds to. Rows without a target have none."""
    return np.asarray(contents.baseline_loss[rows] * contents.settings["labelled"])


def mean_loss(contents: Contents, rows: Array) -> float:
    weights = contents.design.weights[rows]
    return float(np.average(own_losses(contents, rows), 0, weights)) if weights.any() else np.nan


def rises(contents: Contents, names: Any, rows: Array) -> Array:
    """Give what each feature adds to these rows' error, and its 95% interval: ``(names, 3)``."""
    design = contents.design.take(rows)
    if not design.weights.any():
        return np.full((len(names), 3), np.nan)
    values = contents.values[:, [contents.position(name) for name in names]][rows]
    measure = measure_of(contents.settings)
    terms = measure.rise_terms(own_losses(contents, rows), values, design.weights)
    return np.column_stack(mean_interval(terms, design))


def size_table(contents: Contents, names: Any, rows: Array) -> pd.DataFrame:
    """Write the `rises` in one format. A single row has no interval."""
    sizes = rises(contents, names, rows)
    error = measure_of(contents.settings).size(mean_loss(contents, rows))
    texts = numbers(np.column_stack([error + sizes[:, 0], sizes]).ravel())
    shuffled, rise, low, high = (pd.Series(texts[k::4], dtype=object) for k in range(4))
    table = pd.DataFrame({"change": rise})
    if contents.settings["labelled"]:
        signed = rise.mask(sizes[:, 0] > 0, "+" + rise)
        table = pd.DataFrame({"error if shuffled": shuffled, "rise": signed})
    if not np.isnan(sizes[:, 1]).all():
        table["95% interval"] = low + " to " + high
    return table
