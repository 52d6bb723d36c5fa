"""Numbers as people write them: decimal commas, thousands, currencies and percentages."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_CURRENCY = r"(US\$|[$€£¥₹]|USD|EUR|GBP|CHF)"


def _pattern(decimal: str) -> str:
    point, thousands = (r"\.", ",") if decimal == "." else (",", r"\.")
    western = rf"[1-9]\d{{0,2}}(({thousands}\d{{3}})+|([ '’]\d{{3}})+)"
    indian = rf"[1-9]\d?({thousands}\d\d)+{thousands}\d{{3}}"
    whole = rf"(\d+|{western}|{indian})"
    return rf"[-+]?(({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"


@dataclass(frozen=True)
class Spelling:
    """A column's non-missing cells without their signs of currency and per cent.

    `fits` says, for each decimal mark, which cells are numbers under it.
    """

    bare: pd.Series
    percent: pd.Series | None
    fits: dict[str, pd.Series]

    @property
    def is_number(self) -> pd.Series:
        return self.fits["."] | self.fits[","]

    def proves(self, decimal: str) -> pd.Series:
        return self.fits[decimal] & ~self.fits["," if decimal == "." else "."]

    @property
    def has_marks(self) -> pd.Series:
        return self.bare.str.contains(r"[.,]")

    def values(self, decimal: str) -> pd.Series:
        text = self.bare.str.replace(
            "[, '’]" if decimal == "." else "[. '’]", "", regex=True
        ).str.replace(",", ".")
        if self.percent is not None:  # Shifting the exponent is exact, and dividing is not.
            text = text.mask(self.percent, text + "e-2")
        return text.str.removeprefix("+").astype("float64[pyarrow]").astype(np.float64)


def spelling(cells: pd.Series) -> Spelling:
    bare = cells
    percent = None
    if not cells.str.fullmatch(_PLAIN).all():
        bare = cells.str.normalize("NFKC").str.replace(
            "[−–]", "-", regex=True
        )  # Also plain spaces.
        bare = bare.str.replace(rf" ?{_CURRENCY} ?", "", regex=True)
        unit = re.fullmatch(r"[-+(\d.,' ]*\d( ?[^\d\s.,%)/:-][^\d]{0,11}[23]?)", bare.iloc[0])
        if unit and bare.str.endswith(unit[1]).all():  # The same unit is typed beside every number.
            bare = bare.str.removesuffix(unit[1])
        percent = bare.str.fullmatch("[^eEi]*%")
        bare = bare.mask(percent, bare.str.replace(" ?%$", "", regex=True))
        bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(
            r"^([\d.,]+)-$", r"-\1", regex=True
        )
    return Spelling(bare, percent, {mark: bare.str.fullmatch(_pattern(mark)) for mark in ".,"})


def odd_unit(cells: pd.Series) -> pd.Series:
    """Give the cells whose currency, per cent sign or unit is not the column's usual one."""
    if cells.str.fullmatch(r"[-+\d.,eE]*").all():
        return cells[:0]
    units = cells.str.normalize("NFKC").str.replace(
        r"(?i)inf(inity)?|[eE][-+]?\d|[-+−–\d.,'’() ]", "", regex=True
    )
    units = units.loc[cells.str.contains("[1-9]")]  # Zero needs no unit.
    if units.str.fullmatch(_CURRENCY).any():
        units = units.loc[units != ""]  # A bare amount beside "$5" is fine.
    return cells[units.index[units != units.mode().iloc[0]]] if len(units) else cells[:0]


def are_measures(cells: pd.Series) -> bool:
    """Say whether the cells are many different numbers, each with a unit."""
    fits = cells.str.fullmatch(r"-?[\d.,]+( |[.,]\d+)[^\d\s.,:/-]{1,5}")
    return bool(fits.mean() > 0.9 and cells.nunique() > 20)


def are_codes(cells: pd.Series) -> bool:
    """Say whether reading digits as numbers would lose leading zeros or the last digits."""
    return bool(
        cells.str.fullmatch(r"\d+").mean() > 0.5 and cells.str.fullmatch(r"0\d+|\d{16,}").any()
    )
