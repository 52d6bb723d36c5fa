"""Rules that pick rows: one condition on a column, or two joined by "and" or "or"."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._typing import Array


def format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.12g}"
    return str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Condition:
    """`test` is ">" or "≤" with a `threshold`, "in" with `levels`, or "present".

    Rows with a gap pass if `with_missing` is set. Dates compare in UTC.
    """

    column: Hashable
    test: str
    threshold: Any = np.nan
    levels: tuple[Any, ...] = ()
    with_missing: bool = False

    def mask(self, column: Column) -> Array:
        if self.test == "in":
            passes = pd.Series(column.keys, dtype=object).isin(self.levels).to_numpy()
        elif self.test == "present":
            passes = ~column.missing
        else:
            bound = (
                self.threshold.to_numpy() if column.kind == "date" else np.float64(self.threshold)
            )
            passes = (column.keys > bound) == (self.test == ">")
        return np.where(column.missing, self.with_missing, passes)

    def __str__(self) -> str:
        if self.test == "present":
            return f"{self.column} is not missing"
        if self.test == "in":
            *first, last = [*map(str, self.levels), *["missing"] * self.with_missing]
            return f"{self.column} is " + (
                f"one of {{{', '.join([*first, last])}}}" if first else last
            )
        text = f"{self.column} {self.test} {format_value(self.threshold)}"
        return f"{text} (or missing)" if self.with_missing else text


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...]
    joint: str = "and"

    def mask(self, column_of: Callable[[Hashable], Column]) -> Array:
        masks = [condition.mask(column_of(condition.column)) for condition in self.conditions]
        return np.asarray(np.all(masks, axis=0) if self.joint == "and" else np.any(masks, axis=0))

    def __str__(self) -> str:
        return f" {self.joint} ".join(map(str, self.conditions))
