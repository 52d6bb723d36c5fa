"""Excel and OpenDocument workbooks as a sheet of text cells."""

import datetime
import io
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from cliqueml._cli.files.layout import clean_name, wide_rows
from cliqueml._cli.files.sheet import Hints, ReadError, Sheet
from cliqueml._messages import listing, suggestion


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell)
        like_thousands = text[-4:-3] == "." and "e" not in text
        return f"{text}0" if like_thousands else text  # 1.2340 is not 1,234.
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    return unicodedata.normalize("NFC", str(cell))


def _as_text(source: CalamineSheet, all_names: list[str]) -> Sheet:
    rows = source.to_python(skip_empty_area=False) or [[""]]
    for (top, left), (bottom, _) in source.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    cells = [_text(cell) for column in zip(*rows, strict=True) for cell in column]
    others = [name for name in all_names if name != source.name]
    description = f"workbook, sheet {source.name!r}"
    description += f" and not {listing(others, 3)}" if others else ""
    lines = np.arange(len(rows)) + 1
    widths = np.full(len(rows), len(rows[0]))
    return Sheet(pa.array(cells, pa.large_string()), lines, widths, description, ".").trimmed()


def _likeness(sheet: Sheet, target: str | None) -> tuple[bool, ...]:
    """Say whether a sheet names the target in its header, or anywhere, and holds a table."""
    if len(sheet.lines) < 2:
        return ()
    named = [target in {clean_name(cell) for cell in sheet.row(k)} for k in wide_rows(sheet)[:12]]
    is_table = (sheet.filled.sum(axis=1) > 1).sum() > 1
    return is_table and named[0], any(named), is_table


def read_workbook(data: bytes, hints: Hints) -> Sheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            entry.name: _as_text(book.get_sheet_by_name(entry.name), book.sheet_names)
            for entry in book.sheets_metadata
            if entry.name == hints.sheet
            or (hints.sheet is None and entry.visible == SheetVisibleEnum.Visible)
        }
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # A panic in the reader is no Exception.
        raise ReadError(
            f"The workbook cannot be opened ({error}). Save it again, without a password."
        ) from None
    if not sheets:
        advice = suggestion(hints.sheet, book.sheet_names)
        raise ReadError(f"--sheet: there is no sheet {hints.sheet!r}. {advice}")
    likeness = {name: _likeness(sheet, hints.target) for name, sheet in sheets.items()}
    best = [name for name in sheets if likeness[name] == max(likeness.values())]
    if len(best) > 1 and any(likeness[best[0]]):
        raise ReadError(f"The sheets {listing(best)} could each be the data. Pass --sheet.")
    return sheets[best[0]]
