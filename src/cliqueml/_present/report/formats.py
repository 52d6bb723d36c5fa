"""One format for a column of numbers. The page's script hands it to ``Intl.NumberFormat``."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cliqueml._answers.formatting import affixes, with_unit
from cliqueml._data.column import look_like_years

_MOST_DECIMALS = 8


@dataclass(frozen=True)
class Format:
    """`decimals` is None where only an exponent will do. Years are not `grouped` in thousands."""

    decimals: int | None
    grouped: bool = True
    unit: str = ""

    @classmethod
    def of_sizes(cls, values: Any, unit: str = "") -> Self:
        """Give the largest of these computed numbers three digits."""
        sizes = np.abs(np.asarray(values, dtype=float))
        largest = sizes.max(initial=0, where=np.isfinite(sizes))
        decimals = _decimals(largest, digits=3)
        return cls(decimals if decimals <= _MOST_DECIMALS and largest < 1e15 else None, True, unit)

    @classmethod
    def of_cells(cls, values: Any, unit: str = "", noise: float = 1e-12) -> Self:
        """Keep the decimals that a person typed, or else give the column's spread four digits.

        `noise` is the relative error of the type that the cells were stored in.
        """
        distinct = np.unique(values[np.isfinite(values)])
        largest = np.abs(distinct).max(initial=0)
        spread = np.ptp(np.quantile(distinct, [0.25, 0.75])) if len(distinct) > 1 else largest
        most = _decimals(spread, digits=4)
        if most > _MOST_DECIMALS + 3 or largest > 2**53:
            return cls(None, True, unit)
        tried = range(max(most, 3) + 1)
        exact = (d for d in tried if np.allclose(distinct.round(d), distinct, rtol=noise, atol=0))
        return cls(next(exact, most), bool(unit) or not look_like_years(distinct), unit)

    def __call__(self, value: float, *, signed: bool = False) -> str:
        if math.isnan(value):
            return "n/a"
        style = (
            ".3e" if self.decimals is None else f"{',' if self.grouped else ''}.{self.decimals}f"
        )
        digits = f"{abs(value):{style}}"
        sign = "\N{MINUS SIGN}" if value < 0 else "+" if signed else ""
        is_zero = not (value if self.decimals is None else round(float(value), self.decimals))
        return with_unit(digits if is_zero else sign + digits, self.unit)

    def for_script(self) -> dict[str, Any]:
        return {"decimals": self.decimals, "grouped": self.grouped, "unit": affixes(self.unit)}


def _decimals(size: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(size))) if size else 0
