"""Decide what each column of text holds: numbers, dates, booleans or text."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cliqueml._cli.files import dates, numbers
from cliqueml._cli.files.sheet import Hints, ReadError, Sheet
from cliqueml._typing import Array

#: These mean "missing" among numbers, dates and booleans. In a column of text they are text.
MISSING_WORDS = [
    "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n", "?", ".", "-", "--", "–", "—",
    "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?",
]  # fmt: skip
_TRUTHS = {"true": True, "false": False, "wahr": True, "falsch": False}
#: As a number, this would lose its leading zeros or its last digits.
_CODE = r"0[0-9]+|[0-9]{16,}"
_SAMPLE_CELLS = 200
#: The most words of a column, or flags of one kind, that a refusal lists.
_MOST_LISTED = 30


def _cast(cells: pa.Array) -> Array | None:
    try:
        if len(cells) > _SAMPLE_CELLS:  # A long cast is slow to fail.
            cells[:_SAMPLE_CELLS].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _plain_numbers(body: Sheet, columns: dict[str, int], hints: Hints) -> dict[str, Array]:
    """Give the columns that pyarrow casts as they stand, with a decimal point, and are no codes."""
    spellings = [spell(word) for word in MISSING_WORDS for spell in (str, str.upper, str.title)]
    missing_words = pa.array(["", *spellings, *hints.missing], body.cells.type)
    is_digits = pc.ascii_is_decimal(body.cells)
    is_code = pc.match_substring_regex(body.cells.filter(is_digits), f"^(?:{_CODE})")
    code_cells = np.asarray(pc.indices_nonzero(is_digits))[np.asarray(is_code)]
    with_codes = set(code_cells // len(body.lines))
    cells = body.cells
    if len(body.lines) <= _SAMPLE_CELLS:  # Short columns are cheaper to search all at once.
        cells = pc.if_else(pc.is_in(cells, missing_words), None, cells)
    plain = {}
    for name, j in columns.items():
        if j in with_codes or name in hints.categorical:
            continue
        column = cells.slice(j * len(body.lines), len(body.lines))
        values = _cast(column)
        if values is None:
            values = _cast(pc.if_else(pc.is_in(column, missing_words), None, column))
        if values is not None:
            plain[name] = values
    return plain


def _are_mistakes(cells: pd.Series, fits: pd.Series) -> bool:
    """Say whether the cells that do not fit a kind are too few to make the column text."""
    n_odd = (~fits).sum()
    few = n_odd <= max(1, 0.05 * len(cells)) and n_odd < fits.sum() / 2
    return bool(few or (fits.mean() >= 0.5 and cells[fits].nunique() > 20))


def _refuse(strays: dict[str, pd.Series]) -> NoReturn:
    """List the stray cells of all columns, and each set of flags that would settle them all."""
    sentences = []
    for name, cells in strays.items():
        words = cells.drop_duplicates().head(_MOST_LISTED)
        places = ", ".join(f"line {line} has {word!r}" for line, word in words.items())
        n_more = len(cells) - len(words)
        more = f", and {n_more:,} more such cells" if n_more else ""
        sentences.append(f"Column {name!r} holds {cells.name}, but {places}{more}.")
    every = pd.concat(strays.values())
    flags = {"--missing": every.unique().tolist(), "--skip-line": sorted(set(every.index.tolist()))}
    flags = {flag: values for flag, values in flags.items() if len(values) <= _MOST_LISTED}
    flags["--categorical"] = list(strays)
    fixes = (" ".join(f"{flag} {value!r}" for value in values) for flag, values in flags.items())
    raise ReadError(f"{' '.join(sentences)} Correct the file, or pass {', or '.join(fixes)}.")


def _without(cells: pd.Series, words: pd.Series) -> pd.Series:
    return cells[~cells.isin(words)] if len(words) else cells


def _classify(column: pd.Series, name: str, hints: Hints) -> tuple[str, pd.Series]:
    """Give "numbers" or "dates" with the cells still to parse, or "done" with the values.

    A column of either kind that has "strays" gives those cells, named by the kind.
    A sample rules a kind out. Only the whole column rules one in.
    """
    if column.str.startswith(("'", '="')).any():  # A spreadsheet's marks for "keep as text".
        column = column.str.replace(r'^="(.*)"$', r"\1", regex=True)
        column = column.str.replace(r"^'([-+=@0-9].*)$", r"\1", regex=True)
    levels = pd.Series(column.unique())
    present = _without(column, levels.loc[levels.isin(["", *hints.missing])])
    cells = _without(present, levels.loc[levels.str.lower().isin(MISSING_WORDS)])
    if not len(cells):
        is_text = len(present) and name in hints.categorical
        return "done", present.astype(str) if is_text else pd.Series(np.nan, column.index)
    sample = cells.sample(min(len(cells), _SAMPLE_CELLS), random_state=0)
    if sample.iloc[0].lower() in _TRUTHS and cells.str.lower().isin(_TRUTHS).all():
        truths = cells.str.lower().map(_TRUTHS)
        return "done", truths.astype(bool if len(cells) == len(column) else "boolean")
    if sample.str.contains(r"[0-9]|(?i:^-?inf)").mean() < 0.25 or (
        cells.str.fullmatch(r"[0-9]+").mean() > 0.5 and cells.str.fullmatch(_CODE).any()
    ):  # Words, or codes.
        return "done", present.astype(str)
    if name in hints.categorical:
        whole = cells.str.fullmatch(r"-?[0-9]+(\.0)?").all()
        return "done", cells.astype(float).astype(np.int64) if whole else present.astype(str)
    has_unit = sample.str.fullmatch(r"-?[0-9.,]+( |[.,][0-9]+)[^0-9\s.,:/-]{1,5}")
    if has_unit.mean() > 0.9 and cells.nunique() > 20:
        numbers.check_units(cells, name)
    if numbers.is_number(sample).any():
        if (fits := numbers.is_number(cells)).all():
            numbers.check_units(cells, name)
            return "numbers", numbers.bare(cells)
        if _are_mistakes(cells, fits):
            return "strays", cells[~fits].rename("numbers")
    if (hours := dates.as_hours(cells)) is not None:
        return "done", hours
    if dates.is_date(sample).any():
        if (fits := dates.is_date(cells)).all():
            return "dates", cells
        if _are_mistakes(cells, fits):
            return "strays", cells[~fits].rename("dates")
    return "done", present.astype(str)


def _has_point(cells: pa.Array) -> bool:
    return "." in cells[0].as_py() or bool(pc.match_substring(cells, ".").true_count)


def _whole_if_possible(values: Array) -> Array:
    is_whole = values[0].is_integer() and (np.trunc(values) == values).all()
    return values.astype(np.int64) if is_whole and np.abs(values).max() < 2**53 else values


def convert(body: Sheet, columns: dict[str, int], hints: Hints) -> tuple[pd.DataFrame, list[str]]:
    """Type the columns, indexed by line. Also give the conventions that were found, in words."""
    plain = _plain_numbers(body, columns, hints)
    kinds: dict[str, dict[str, pd.Series]] = {"numbers": {}, "dates": {}, "done": {}, "strays": {}}
    for name, j in columns.items():
        if name not in plain:
            kind, cells = _classify(body.column(j), name, hints)
            kinds[kind][name] = cells
    if kinds["strays"]:
        _refuse(kinds["strays"])

    pointed = [name for name in plain if _has_point(body.text(columns[name]))]
    marks = {mark for cells in kinds["numbers"].values() for mark in numbers.proofs(cells)}
    samples = (
        body.column(columns[name]).iloc[:n] for n in (_SAMPLE_CELLS, None) for name in pointed
    )
    if any("." in numbers.proofs(sample) for sample in samples):
        marks.add(".")
    marks = set(hints.decimal or marks or body.usual_decimal)
    found = ["decimal point"] if pointed and marks == {"."} else []
    if marks != {"."}:  # The cast assumed a decimal point, so it is in doubt.
        for name in pointed:
            cells = body.column(columns[name])
            kinds["numbers"][name] = cells[~np.isnan(plain[name]) & ~cells.isin(hints.missing)]
    for name, cells in kinds["numbers"].items():
        values, mark = numbers.parse_numbers(cells, name, hints.decimal, marks)
        plain[name] = values.reindex(body.lines).to_numpy()
        found += ["decimal point" if mark == "." else "decimal comma"] if mark else []

    orders = {order for cells in kinds["dates"].values() for order in dates.proven_orders(cells)}
    for name, cells in kinds["dates"].items():
        kinds["done"][name], order = dates.parse_dates(cells, name, hints.date_order, orders)
        found += [f"dates as {order}"] if order else []

    typed: dict[str, Any] = {name: _whole_if_possible(values) for name, values in plain.items()}
    for name, values in kinds["done"].items():
        typed[name] = values.astype("category") if name in hints.categorical else values
    frame = pd.DataFrame({name: typed[name] for name in columns}, index=body.lines)
    return frame, list(dict.fromkeys(found))
