"""Numbers as people write them: decimal commas, thousands, currencies and percentages."""

import numpy as np
import pandas as pd

from cliqueml._cli.files.sheet import ReadError

# Digits are [0-9] in all readers: from pandas 3.1, \d also matches digits that pyarrow cannot cast.
_CURRENCY = r"(US\$|[$€£¥₹]|USD|EUR|GBP|CHF)"
_ONLY_DIGITS_AND_MARKS = r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?"
_WITH_UNIT = r"^[-+(0-9.,' ]*[0-9] ?([^0-9\s.,%)/:-][^0-9]{0,11}[23]?)$"
_SAMPLE_CELLS = 1000


def _fits(cells: pd.Series, decimal: str) -> pd.Series:
    point, thousands = (r"\.", ",") if decimal == "." else (",", r"\.")
    western = rf"[1-9][0-9]{{0,2}}(({thousands}[0-9]{{3}})+|([ '’][0-9]{{3}})+)"
    indian = rf"[1-9][0-9]?({thousands}[0-9][0-9])+{thousands}[0-9]{{3}}"
    digits = rf"(([0-9]+|{western}|{indian})({point}[0-9]*)?|{point}[0-9]+)"
    return cells.str.fullmatch(rf"[-+]?({digits}([eE][-+]?[0-9]+|%)?|(?i:inf|infinity))")


def _usual_unit(cells: pd.Series) -> str | None:
    """Give the unit of most amounts. Words have none, and zero needs none.

    Levels such as "2 or more", or "1st" to "9th", have no usual unit.
    """
    nonzero = cells[~cells.str.fullmatch(r"[-+]?[0.,]+")]
    sample = nonzero.iloc[:: len(nonzero) // _SAMPLE_CELLS + 1]
    is_plain = sample.str.fullmatch(_ONLY_DIGITS_AND_MARKS)
    units = sample[~is_plain].str.extract(_WITH_UNIT, expand=False).dropna()
    if not len(units):
        return None
    unit = str(units.mode().iloc[0])
    amounts = nonzero[nonzero.str.endswith(unit)]
    n_usual = units.eq(unit).sum()
    is_usual = n_usual > is_plain.sum() and len(units) - n_usual <= max(1, 0.05 * len(units))
    return unit if is_usual and amounts.nunique() >= min(2, cells.nunique()) else None


def bare(cells: pd.Series) -> pd.Series:
    """Remove currencies and the column's usual unit, and put a plain minus sign first."""
    if cells.str.fullmatch(_ONLY_DIGITS_AND_MARKS).all():
        return cells
    cells = cells.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
    cells = cells.str.replace(rf" ?{_CURRENCY} ?", "", regex=True).str.replace(" %", "%")
    if unit := _usual_unit(cells):
        cells = cells.str.removesuffix(unit).str.rstrip()
    cells = cells.str.replace(r"^\((.*)\)(%?)$", r"-\1\2", regex=True)
    return cells.str.replace(r"^([0-9.,]+)-(%?)$", r"-\1\2", regex=True)


def is_number(cells: pd.Series) -> pd.Series:
    cells = bare(cells)
    return _fits(cells, ".") | _fits(cells, ",")


def proofs(cells: pd.Series) -> dict[str, int]:
    """Count, for each decimal mark that has any, the bare cells that fit no other."""
    point = _fits(cells, ".")
    comma = _fits(cells, ",")
    counts = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: count for mark, count in counts.items() if count}


def parse_numbers(
    cells: pd.Series, name: str, given: str | None, elsewhere: set[str]
) -> tuple[pd.Series, str | None]:
    """Give the values of bare cells, and the decimal mark where it had to be chosen."""
    marked = cells[cells.str.contains("[.,]")]
    proven = proofs(marked)
    if len(marked) and not given and not proven and len(elsewhere) != 1:
        raise ReadError(
            f"In column {name!r}, {marked.iloc[0]!r} on line {marked.index[0]} could have a "
            "decimal mark or a thousands separator. Pass --decimal . or --decimal ,"
        )
    mark = given or max(proven, key=proven.__getitem__, default=min(elsewhere, default="."))
    if len(odd := marked[~_fits(marked, mark)]):
        raise ReadError(
            f"Column {name!r} has the decimal mark {mark!r}, but line {odd.index[0]} has "
            f"{odd.iloc[0]!r}. Correct it, or pass --decimal."
        )
    text = cells.str.replace("^[+]|[, '’]" if mark == "." else "^[+]|[. '’]", "", regex=True)
    text = text.str.replace(",", ".").str.replace("%", "e-2")  # Exact, unlike dividing.
    return text.astype("float64[pyarrow]").astype(np.float64), mark if len(marked) else None


def check_units(cells: pd.Series, name: str) -> None:
    """Refuse a currency, per cent sign or unit that is not the column's usual one."""
    if cells.str.fullmatch(_ONLY_DIGITS_AND_MARKS).all():
        return
    units = cells[cells.str.contains("[1-9]")].str.normalize("NFKC")  # Zero needs no unit.
    units = units.str.replace(r"(?i)inf(inity)?|[eE][-+]?[0-9]|[-+−–0-9.,'’() ]", "", regex=True)
    if units.str.fullmatch(_CURRENCY).any():
        units = units.loc[units != ""]  # A bare amount beside "$5" is fine.
    if units.nunique() > 1:
        line = units.index[units != units.mode().iloc[0]][0]
        raise ReadError(
            f"Column {name!r} mixes units: line {line} has {cells[line]!r}. Convert it to "
            f"one unit, or pass --drop {name!r} or --categorical {name!r}."
        )
