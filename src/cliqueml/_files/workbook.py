"""Excel and OpenDocument workbooks as a sheet of text cells."""

import datetime
import io
from typing import Any

from python_calamine import CalamineWorkbook

from cliqueml._files.sheet import Hints, ReadError, Sheet
from cliqueml._messages import listing, suggestion


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell)
        return (
            f"{text}0" if text[-4:-3] == "." and "e" not in text else text
        )  # 1.2340 is not 1,234.
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    return str(cell)


def read_workbook(data: bytes, hints: Hints) -> Sheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if hints.sheet in (None, name)]
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names
        }
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in the reader is no Exception.
        raise ReadError(
            f"The workbook cannot be opened ({error}). Save it again, without a password."
        ) from None
    if not sheets:
        raise ReadError(
            f"There is no sheet {hints.sheet!r}. {suggestion(hints.sheet, book.sheet_names)}"
        )

    def has_target(rows: list[list[Any]]) -> bool:
        return any(_text(cell).strip() == hints.target for row in rows[:50] for cell in row)

    # A cover or notes sheet may come first, or mention the target.
    name = max(sheets, key=lambda one: (has_target(sheets[one]), len(sheets[one])))
    rows = [(line, [_text(cell) for cell in row]) for line, row in enumerate(sheets[name], 1)]
    rows = [(line, row) for line, row in rows if any(cell.strip() for cell in row)]
    others = [other for other in book.sheet_names if other != name]
    description = f"workbook, sheet {name!r}" + (f" and not {listing(others, 3)}" if others else "")
    return Sheet([row for _, row in rows], [line for line, _ in rows], description, ".")
