"""Decide what each column of text holds: numbers, dates, booleans or text."""

import numpy as np
import pandas as pd

from cliqueml._files import dates, numbers
from cliqueml._files.sheet import Hints, ReadError

#: These mean "missing" among numbers, dates and booleans. In a column of text they are text.
GAP_WORDS = [
    "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n", "?", ".", "-", "--", "–", "—",
    "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?",
]  # fmt: skip
_TRUTHS = {"true": True, "false": False, "wahr": True, "falsch": False}


def is_gap_word(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(GAP_WORDS)


def _mostly(fits: pd.Series, cells: pd.Series, name: str, kind: str) -> bool:
    """Say whether all cells fit. If only a few do not, they are mistakes, and are named."""
    if fits.all():
        return True
    odd = cells[~fits]
    few = len(odd) <= max(1, 0.05 * len(cells)) and len(odd) < fits.sum() / 2
    if few or (fits.mean() >= 0.5 and cells[fits].nunique() > 20):
        more = f", and {len(odd) - 1:,} more such cells" * (len(odd) > 1)
        raise ReadError(
            f"Column {name!r} holds {kind}, but line {odd.index[0]} has {odd.iloc[0]!r}{more}. "
            f"Correct it, or pass --missing {odd.iloc[0]!r}, --skip-line {odd.index[0]} or "
            f"--categorical {name!r}."
        )
    return False


def _check_units(cells: pd.Series, name: str) -> None:
    odd = numbers.odd_unit(cells)
    if len(odd):
        raise ReadError(
            f"Column {name!r} mixes units: line {odd.index[0]} has {odd.iloc[0]!r}. Convert it to "
            f"one unit, or pass --drop {name!r} or --categorical {name!r}."
        )


def _decimal(
    spelled: numbers.Spelling, cells: pd.Series, name: str, given: str | None, elsewhere: set[str]
) -> str:
    proven = {mark: spelled.proves(mark) for mark in ".," if spelled.proves(mark).any()}
    marks = {given} if given else set(proven) or elsewhere
    if proven:
        mark = given or max(proven, key=lambda one: proven[one].sum())
        if spelled.fits[mark].all():
            return mark
        line = cells.index[~spelled.fits[mark]][0]
        raise ReadError(
            f"Column {name!r} has the decimal mark {mark!r}, but line {line} has {cells[line]!r}. "
            "Correct it, or pass --decimal."
        )
    if len(marks) != 1 and spelled.has_marks.any():
        line = cells.index[spelled.has_marks][0]
        raise ReadError(
            f"In column {name!r}, {cells[line]!r} on line {line} could have a decimal mark or a "
            "thousands separator. Pass --decimal . or --decimal ,"
        )
    return min(marks, default=".")


def convert(
    frame: pd.DataFrame, hints: Hints, usual_decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Type each column. Also give the conventions that were found, in words."""
    out: dict[str, pd.Series] = {}
    spelled = {}
    dated = []
    known = {}
    for name in map(str, frame.columns):
        column = frame[name]
        if column.str.startswith(("'", '="')).any():  # A spreadsheet's marks for "keep as text".
            column = column.str.replace(r'^="(.*)"$', r"\1", regex=True).str.replace(
                r"^'([-+=@\d].*)$", r"\1", regex=True
            )
        present = column[(column != "") & ~column.isin(hints.missing)]
        known[name] = cells = present[~is_gap_word(present)]
        out[name] = present.astype(str)
        lenient = name in hints.categorical
        if not len(present) or (not len(cells) and not lenient):
            out[name] = pd.Series(np.nan, frame.index)
        elif not len(cells) or numbers.are_codes(cells):
            continue
        elif cells.str.lower().isin(_TRUTHS).all():
            out[name] = (
                cells.str.lower()
                .map(_TRUTHS)
                .astype(bool if len(cells) == len(frame) else "boolean")
            )
        elif lenient:
            whole: object = cells.str.fullmatch(r"-?\d+(\.0)?").all()
            out[name] = cells.astype(float).astype(np.int64) if whole else out[name]
        elif _mostly((spelling := numbers.spelling(cells)).is_number, cells, name, "numbers"):
            _check_units(cells, name)
            spelled[name] = spelling
        elif cells.str.fullmatch(r"\d{1,2}:[0-5]\d(:[0-5]\d)?").all():  # Times of day, as hours.
            parts = cells.str.split(":", expand=True).astype(float).fillna(0)
            out[name] = parts.dot(60.0 ** -np.arange(parts.shape[1]))
        elif numbers.are_measures(cells):
            _check_units(cells, name)
        elif _mostly(dates.is_date(cells), cells, name, "dates"):
            dated.append(name)
    found = []
    marks = {mark for mark in ".," if any(one.proves(mark).any() for one in spelled.values())}
    for name, spelling in spelled.items():
        mark = _decimal(
            spelling, known[name], name, hints.decimal, marks or set(usual_decimal or "")
        )
        values = spelling.values(mark)
        whole = (
            len(values) == len(frame) and (values.abs() < 2**53).all() and (values % 1 == 0).all()
        )
        out[name] = values.astype(np.int64) if whole else values
        if spelling.has_marks.any():
            found.append("decimal point" if mark == "." else "decimal comma")
    orders = {order for name in dated for order in dates.proven_orders(known[name])}
    for name in dated:
        out[name], order = dates.parse_dates(known[name], name, hints.date_order, orders)
        found += [f"dates as {order}"] * bool(order)
    for name in set(hints.categorical) & set(out):
        out[name] = out[name].astype("category")
    typed = pd.DataFrame({name: values.reindex(frame.index) for name, values in out.items()})
    return typed, list(dict.fromkeys(found))
