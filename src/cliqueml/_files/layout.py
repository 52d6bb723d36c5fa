"""Find the table in a sheet: its header line, and the lines that are not data."""

import re
from collections import Counter

import pandas as pd

from cliqueml._files.cells import GAP_WORDS
from cliqueml._files.sheet import Hints, ReadError, Sheet
from cliqueml._messages import listing

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totale?|totaal|average|mean)\s*:?", re.IGNORECASE
)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_SEARCHED_RECORDS = 100


def clean_name(name: str) -> str:
    return " ".join(name.replace("\u200b", "").replace("\ufeff", "").split())


def _filled(record: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _header_position(sheet: Sheet, hints: Hints) -> int:
    if hints.header_line:
        if hints.header_line not in sheet.lines:
            raise ReadError(
                f"Line {hints.header_line} is blank or past the end. Correct --header-line."
            )
        return sheet.lines.index(hints.header_line)
    records = sheet.records[:_SEARCHED_RECORDS]
    width = Counter(map(_filled, sheet.records[:1000])).most_common(1)[0][0]
    wide = [k for k, record in enumerate(records) if 2 * _filled(record) > width] or [0]
    uncommented = [k for k in wide if not records[k][0].startswith("# ")] or wide
    for k in [*uncommented[:12], *wide[:12]]:
        if any(clean_name(cell).removeprefix("# ") == hints.target for cell in records[k]):
            return k
    k = uncommented[0]
    if 2 * sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in records[k]) > _filled(records[k]):
        raise ReadError(
            f"Line {sheet.lines[k]} holds numbers, so the file seems to have no header. Pass "
            "--header-line 0 to name the columns x0, x1, ..., or give the header's line."
        )
    return k


def _holds_units(record: list[str], *below: list[str]) -> bool:
    """Say whether a line has words above two columns of numbers, or nothing else, and no number."""
    words = [
        j for j, cell in enumerate(record) if cell.strip() and cell.strip().lower() not in GAP_WORDS
    ]
    over = [
        j for j in words if all(_NUMBER.fullmatch("".join(r[j : j + 1]).strip()) for r in below)
    ]
    numbers = any(_NUMBER.fullmatch(record[j].strip()) for j in words)
    return not numbers and len(over) >= min(2, max(1, len(words)))


def cut_table(sheet: Sheet, hints: Hints, remarks: list[str]) -> tuple[pd.DataFrame, int]:
    """Give the cells as text, indexed by line number, and the header's line (0 for none)."""
    if len(sheet.records) < 2:
        raise ReadError("The file has no rows of data.")
    if hints.header_line == 0:
        start = 0
        header = [f"x{j}" for j in range(len(sheet.records[0]))]
    else:
        start = _header_position(sheet, hints) + 1
        header = sheet.records[start - 1]
    names = [clean_name(cell) for cell in header]
    names[0] = names[0].removeprefix("# ")  # As NumPy's savetxt writes it.
    skipped = set(hints.skip_lines)
    body = {
        line: r
        for line, r in zip(sheet.lines[start:], sheet.records[start:], strict=True)
        if line not in skipped
    }
    notes = [
        line
        for line, r in body.items()
        if r == header or (r[0][:1] == "#" and r[0][1:2] in " #" and _filled(r) < len(names) - 1)
    ]
    first_lines = list(body)[:4]
    if len(first_lines) == 4 and _holds_units(*(body[line] for line in first_lines)):
        notes.append(first_lines[0])
    for line in reversed(list(body)[1:][-8:]):  # A footer: remarks and totals.
        first = next(cell.strip() for cell in body[line] if cell.strip())
        earlier = sum(first in record for record in sheet.records[start : start + 1000])
        remark = len(names) > 2 and _filled(body[line]) == 1 and not _NUMBER.fullmatch(first)
        if not remark and not (_TOTAL.fullmatch(first) and earlier <= 1):
            break
        notes.append(line)
    if notes:
        remarks.append(
            f"Skipped as units, comments, totals or repeated headers: line {listing(sorted(set(notes)))}."
        )
        body = {line: record for line, record in body.items() if line not in notes}
    if not body:
        raise ReadError("The file has no rows of data.")
    if all(len(r) == len(names) + 1 and r[-1].strip() for r in body.values()) and len(
        {r[0] for r in body.values()}
    ) == len(body):
        names.insert(0, "")  # R's write.table leaves the row names out of the header.
    cells = _rectangle(body, len(names), remarks)
    keep = [j for j, name in enumerate(names) if name or (cells[j] != "").any()]
    cells = cells[keep].set_axis([names[j] or f"Unnamed: {k}" for k, j in enumerate(keep)], axis=1)
    return cells, sheet.lines[start - 1] if start else 0


def _rectangle(body: dict[int, list[str]], width: int, remarks: list[str]) -> pd.DataFrame:
    short = []
    for line, record in body.items():
        if len(record) < width:
            short.append(line)
        elif _filled(record[width:]):
            raise ReadError(
                f"Line {line} has {len(record)} cells, but the header has {width}. Quote any cell "
                "that holds the separator, or pass --sep, --header-line or --skip-line."
            )
    if short:
        remarks.append(f"The last cells of short lines count as missing: line {listing(short)}.")
    records = [r if len(r) == width else (r + [""] * width)[:width] for r in body.values()]
    cells = pd.DataFrame(records, index=list(body), dtype="string[pyarrow]")
    return pd.DataFrame(
        {j: column.str.strip().str.strip("\u00a0\u200b\ufeff") for j, column in cells.items()}
    )
