"""The scale of a result's effects or predictions: its name, its unit, and amounts on it."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cliqueml._answers.formatting import cell_text, number, percent, roughly, with_unit
from cliqueml._question.tasks import ANOMALY
from cliqueml._result.result import Result

_TIME_UNIT = re.compile(r"(?<![a-z])(hour|day|week|month|year)s(?![a-z])")
#: What a classifier's output is, without a link.
_CLASS_OUTPUTS = {"probability": "chance of", "margin": "score for", "label": "vote for"}


@dataclass(frozen=True)
class OutputScale:
    """A result's followed output: as it is predicted, or on a `link` such as "log-odds" or "log"."""

    result: Result
    link: str | None = None

    @property
    def in_points(self) -> bool:
        """Whether this is a chance, whose changes are shown in percentage points."""
        return self.link is None and self.result.run.scale in ("probability", "label")

    @property
    def is_survival_time(self) -> bool:
        return self.link is None and self.result.run.scale == "survival"

    @property
    def factor(self) -> int:
        """What a stored number is multiplied by, to be in the `unit`."""
        return 100 if self.in_points else 1

    @property
    def unit(self) -> str:
        """The unit of a change. On a link, there is none."""
        if self.in_points:
            return "points"
        if self.is_survival_time:
            return known_time_unit(self.result) or "units"
        return "" if self.link else self.result.run.unit

    @property
    def level_unit(self) -> str:
        """The unit of the output itself: per cent for a chance, but points between two chances."""
        return "%" if self.in_points and self.result.against is None else self.unit

    def name(self, k: int | None = None, *, article: str = "the ") -> str:
        """Name output `k`, such as "the chance of sex = F". By default, that of all rows."""
        run = self.result.run
        if self.result.against is None:
            return self.name_of(run.output if k is None else run.outputs[k], article)
        first, second = run.output
        if self.link in ("log-odds", "odds"):
            return f"{self.name_of(first, article)} against {cell_text(second)}"
        return f"{self.name_of(first, article)} less {self.name_of(second)}"

    def name_of(self, label: Any, article: str = "the ") -> str:
        """Name the output with this label. None is each row's own class."""
        run = self.result.run
        if self.link == "risk score":
            return f"{article}model's risk score"
        if self.link == "raw score" and not self.result.task.categorical:
            return f"{article}model's raw score"
        if run.scale == "survival":
            span = f"{number(run.outputs[0])} and {number(label)} {time_unit(self.result)}"
            return f"{article}mean survival time (counted between {span})"
        lead = f"{article}log of the " if self.link == "log" else article
        if self.result.task is ANOMALY:
            return f"{lead}anomaly score"
        if run.scale != "prediction":
            kind = f"{self.link} of" if self.link else _CLASS_OUTPUTS[str(run.scale)]
            return f"{article}{kind} {self._class_name(label)}"
        if isinstance(label, float) and 0 < label < 1 and len(run.outputs) > 1:
            return f"{article}predicted {label:g} quantile"
        if isinstance(label, str):
            return f"{lead}predicted {label}"
        is_alone = self.link == "log" or len(run.outputs) == 1
        return f"{lead}prediction" if is_alone else f"output {label}"

    def _class_name(self, label: Any) -> str:
        target = self.result.target
        if label is None:
            return "the row's own class" if self.result.run.labelled else "the predicted class"
        if label in self.result.labels.values():
            return str(label)
        if not self.result.task.has_classes:
            return label if isinstance(label, str) else f"label {label}"
        if isinstance(target, pd.Series) and target.name is not None:
            return f"{target.name} = {cell_text(label)}"
        return f"class {cell_text(label)}"

    def amount(self, change: float) -> str:
        """Write the size of a change."""
        if not self.in_points:
            return with_unit(number(roughly(abs(change))), self.unit)
        return with_unit(number(roughly(100 * abs(change), 2)), "points")

    def text(self, value: float) -> str:
        """Write a value of the output."""
        return percent(value) if self.in_points else with_unit(number(value), self.unit)


def effect_scale(result: Result) -> OutputScale:
    link = result.run.additive_scale
    return OutputScale(result, None if link == "output" else link)


def prediction_scale(result: Result) -> OutputScale:
    return OutputScale(result)


def _time_name(result: Result) -> str:
    column = next(iter(pd.DataFrame(result.target)), None)
    return column if isinstance(column, str) else "time"


def known_time_unit(result: Result) -> str | None:
    """Give the stated unit of survival time, or else any that its column's name holds."""
    named = _TIME_UNIT.search(_time_name(result).lower())
    return result.run.unit or (named[0] if named else None)


def time_unit(result: Result) -> str:
    return known_time_unit(result) or f"units of {_time_name(result)}"
