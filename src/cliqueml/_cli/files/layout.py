"""Find the table in a sheet: its header line, and the lines that are not data.

A line that looks like units, a comment, a total or a closing remark is skipped when one of these
holds:

- It has no usable target: the cell is empty, or a word in a column of numbers.
- Its `#`, `Total` or remark stands in a column of numbers or dates.
- It is the first line, and has only dashes and empty cells, while no other line has a cell `-`.
- It is a total, and each of its numbers is the sum of the column above.

It is kept when its first word occurs elsewhere in that column. Otherwise the command stops:
`--skip-line` leaves the line out, and `--categorical` or `--missing` keeps it.
"""

import re

import numpy as np
import pandas as pd

from cliqueml._cli.files import dates, numbers
from cliqueml._cli.files.cells import MISSING_WORDS
from cliqueml._cli.files.sheet import Hints, ReadError, Sheet
from cliqueml._messages import listing

_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale?|totaal|average|mean)\s*:?")
_NUMBER = re.compile(r"(?i)[-+]?[\d.,]+(e[-+]?\d+)?")


def clean_name(name: str) -> str:
    return " ".join(name.replace("\u200b", "").replace("\ufeff", "").split())


def wide_rows(sheet: Sheet) -> list[int]:
    """Give the early rows that are full enough to be a header."""
    counts = sheet.filled[:1000].sum(axis=1)
    return np.flatnonzero(2 * counts[:100] > np.bincount(counts).argmax()).tolist() or [0]


def _header_position(sheet: Sheet, hints: Hints) -> int:
    if hints.header_line:
        if hints.header_line not in sheet.lines:
            line = hints.header_line
            raise ReadError(f"Line {line} is blank or past the end. Correct --header-line.")
        return int(np.searchsorted(sheet.lines, hints.header_line))
    wide = wide_rows(sheet)
    uncommented = [k for k in wide if not sheet.cells[k].as_py().startswith("# ")] or wide
    for k in [*uncommented[:12], *wide[:12]]:
        if any(clean_name(cell).removeprefix("# ") == hints.target for cell in sheet.row(k)):
            return k
    k = uncommented[0]
    if np.mean([bool(_NUMBER.fullmatch(cell)) for cell in sheet.row(k) if cell]) > 0.5:
        raise ReadError(
            f"Line {sheet.lines[k]} holds numbers, so the file seems to have no header. Pass "
            "--header-line 0 to name the columns x0, x1, ..., or give the header's line."
        )
    return k


def _units(body: Sheet, hints: Hints) -> list[int]:
    """Give the columns where the first row has words above numbers, if it looks like units."""
    first = body.row(0)
    missing_words = {"", *MISSING_WORDS, *(word.lower() for word in hints.missing)}
    words = [j for j, cell in enumerate(first) if cell.lower() not in missing_words]
    if len(body.lines) < 4 or any(_NUMBER.fullmatch(first[j]) for j in words):
        return []
    below = [body.row(k) for k in (1, 2, 3)]
    over = [j for j in words if all(_NUMBER.fullmatch(row[j]) for row in below)]
    return over if len(over) >= min(2, len(words)) else []


def _has_no_units(body: Sheet, hints: Hints) -> bool:
    """Say whether the first row has only dashes, in a file that does not use them for gaps."""
    first = body.row(0)
    if set(first) - {""} != {"-"} or "-" in hints.missing or len(first) < 2:
        return False
    return all(body.column(j).iloc[1:].ne("-").all() for j in range(len(first)))


def _is_misfit(body: Sheet, k: int, j: int) -> bool:
    """Say whether a cell is a word in a column of numbers or dates."""
    column = body.column(j)
    cells = column.iloc[np.union1d([k], np.arange(len(column))[:200])]
    fits = numbers.is_number(cells) | dates.is_date(cells)
    others = cells.ne("") & ~cells.str.lower().isin(MISSING_WORDS) & (cells.index != body.lines[k])
    return bool(not fits[body.lines[k]] and others.any() and fits[others].mean() > 0.5)


def _adds_up(body: Sheet, k: int) -> bool:
    """Say whether each number in a row is the sum of the column above it."""
    columns = [j for j, cell in enumerate(body.row(k)) if _NUMBER.fullmatch(cell)]
    text = [body.column(j).iloc[: k + 1].str.replace(",", ".") for j in columns]
    values = np.array([pd.to_numeric(one.astype(object), errors="coerce") for one in text])
    if k < 3 or not values.any():
        return False
    return bool(np.allclose(np.nansum(values[:, :k], axis=1), values[:, k], rtol=1e-4))


def _is_note(body: Sheet, k: int, j: int, names: list[str], hints: Hints, kind: str) -> bool:
    """Judge row `k`, whose cell `j` makes it look like `kind`. If it could be either, stop."""
    row = body.row(k)
    name = names[j] if j < len(names) else ""
    if name in hints.categorical and name != hints.target:
        return False
    if hints.target in names:
        t = names.index(hints.target)
        is_lone_missing = row[t].lower() in MISSING_WORDS and body.column(t).eq(row[t]).sum() == 1
        if not row[t] or is_lone_missing or _is_misfit(body, k, t):
            return True
    if kind == "units":
        if hints.target is None and all(_is_misfit(body, k, i) for i, c in enumerate(row) if c):
            return True
    elif _is_misfit(body, k, j) or (kind == "a total" and _adds_up(body, k)):
        return True
    if name in hints.categorical or (kind != "units" and body.column(j).eq(row[j]).sum() > 1):
        return False
    keep = f"--missing {row[j]!r}" if kind == "units" else f"--categorical {name!r}"
    raise ReadError(
        f"Line {body.lines[k]}, with {row[j]!r}, could be {kind} or data. Pass --skip-line "
        f"{body.lines[k]} to leave it out, or {keep} to keep it."
    )


def _notes(body: Sheet, header: list[str], names: list[str], hints: Hints) -> list[int]:
    """Give the rows that cannot be data: repeated headers, comments, units and a footer."""
    filled = body.filled
    counts = filled.sum(axis=1, dtype=np.int32)
    j = next(j for j, cell in enumerate(header) if cell)
    repeats = np.flatnonzero(body.column(j) == header[j]).tolist()
    notes = [k for k in repeats if body.row(k) == header]
    sparse = np.flatnonzero(counts < len(names) - 1)
    has_hash = body.column(0).iloc[sparse].str.contains("^#(?:[ #]|$)").to_numpy(bool)
    comments = sparse[has_hash].tolist()
    notes += [k for k in comments if _is_note(body, k, 0, names, hints, "a comment")]
    units = [] if 0 in notes else _units(body, hints)
    if _has_no_units(body, hints) or (units and _is_note(body, 0, units[0], names, hints, "units")):
        notes.append(0)
    for k in range(len(counts))[:0:-1][:8]:
        j = int(filled[k].argmax())
        word = body.row(k)[j]
        is_remark = len(names) > 2 and counts[k] == 1 and not _NUMBER.fullmatch(word)
        kind = "a remark" if is_remark else "a total" if _TOTAL.fullmatch(word) else ""
        if k not in notes and not (kind and _is_note(body, k, j, names, hints, kind)):
            break
        notes.append(k)
    return sorted(set(notes))


def cut_table(
    sheet: Sheet, hints: Hints, remarks: list[str]
) -> tuple[Sheet, list[tuple[str, int]], int]:
    """Give the rows of data, each column's name and position, and the header's line or 0."""
    if len(sheet.lines) < 2:
        raise ReadError("The file has no rows of data.")
    k = 0 if hints.header_line == 0 else _header_position(sheet, hints)
    header_line = 0 if hints.header_line == 0 else int(sheet.lines[k])
    header = sheet.row(k) if header_line else [f"x{j}" for j in range(sheet.widths[0])]
    names = [clean_name(cell) for cell in header[: sheet.widths[k]]]
    names[0] = names[0].removeprefix("# ")  # As NumPy's savetxt writes it.
    body = sheet.keep((sheet.lines > header_line) & ~np.isin(sheet.lines, hints.skip_line))
    if not len(body.lines):
        raise ReadError("The file has no rows of data.")
    one_more = body.widths == len(names) + 1
    if one_more.all() and body.filled[:, len(names)].all() and body.column(0).is_unique:
        names.insert(0, "")  # R's write.table leaves the row names out of the header.
    if notes := body.lines[_notes(body, header, names, hints)].tolist():
        kinds = "units, comments, totals or repeated headers"
        remarks.append(f"Skipped as {kinds}: line {listing(notes)}.")
        body = body.keep(~np.isin(body.lines, notes))
    if not len(body.lines):
        raise ReadError("The file has no rows of data.")
    filled = body.filled
    for k in np.flatnonzero(filled[:, len(names) :].any(axis=1)).tolist():
        raise ReadError(
            f"Line {body.lines[k]} has {body.widths[k]} cells, but the header has {len(names)}. "
            "Quote any cell that holds the separator, or pass --sep, --header-line or --skip-line."
        )
    if short := body.lines[body.widths < len(names)].tolist():
        remarks.append(f"The last cells of short lines count as missing: line {listing(short)}.")
    used = [j for j, name in enumerate(names) if name or filled[:, j].any()]
    return body, [(names[j] or f"Unnamed: {i}", j) for i, j in enumerate(used)], header_line
