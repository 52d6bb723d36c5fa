"""Delimited text: choose the separator on a sample, and let pyarrow split the cells."""

import csv
import re
import unicodedata
from collections import Counter
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cliqueml._cli.files.sheet import Hints, ReadError, Sheet

#: On a tie the earlier one wins, since commas and spaces also occur inside cells.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
#: The library judges text as prose, and so takes UTF-8 such as "€5" for cp1252. With next to no
#: sample, it goes by what decodes. UTF-16 then needs its byte-order mark, since most bytes decode.
_DECODING: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"],
    "steps": 1,
    "chunk_size": 1,
    "threshold": np.inf,
}
_ENCODING_ADVICE = (
    "Pass --encoding with a name such as latin-1 or shift-jis, or save it as UTF-8 CSV."
)
_QUOTED = r'"(?:[^"]++|"")*+"'


def _decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Give the text and its encoding."""
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, ValueError):
            raise ReadError(f"The file is not text in {encoding}. {_ENCODING_ADVICE}") from None
    match = charset_normalizer.from_bytes(data, **_DECODING).best()
    if match is None:
        raise ReadError(f"The file is not text in a known encoding. {_ENCODING_ADVICE}")
    return str(match), match.encoding.replace("_", "-")


def _tidy(text: str, sep: str) -> str:
    """Remove the padding that pyarrow would take for content: alignment, and spaces by quotes."""
    if sep == " ":
        text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
        return re.sub(rf"(?<!\S)({_QUOTED})|[ \t]+", lambda found: found[1] or " ", text)
    if '"' in text and (f'{sep} "' in text or '  "' in text or '\n "' in text or '" ' in text):
        ends = re.escape(sep) + "\n"
        return re.sub(rf'(?<![^{ends}]) *(?:({_QUOTED}) *(?=[{ends}])|(?<= )(?="))', r"\1", text)
    return text


def _fit(sample: str, sep: str) -> tuple[tuple[float, ...], int]:
    """Score a separator: do the lines split evenly, and into clean cells? Also give their width."""
    lines = _tidy(sample, sep).splitlines(keepends=True)
    try:
        rows = [row for row in csv.reader(lines, delimiter=sep) if any(row) and row[0][:1] != "#"]
    except csv.Error:
        return (0,), 1
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or 2 * widths.total() <= len(rows) - 6:
        return (0,), 1
    width, count = widths.most_common(1)[0]
    cells = [cell.strip() for row in rows if len(row) == width for cell in row[:30]]
    numbers = np.mean([bool(re.fullmatch(r"[-+]?[\d.,]+", cell)) for cell in cells])
    unsplit = np.mean([bool(set(cell) & set('\t;"') - {sep}) for cell in cells])
    aligned = sum(bool(re.fullmatch(r"[-\d.?]+  +[-\d.? ]+", cell)) for cell in cells)
    plausible = numbers > 0.5 if sep == " " else aligned < count / 2
    even = count >= 0.7 * len(rows)
    return (bool(plausible), even, sep != " ", round(float(numbers - unsplit), 1), count), width


def _check(text: str, sep: str) -> None:
    """Refuse what pyarrow would split without complaint, but wrongly."""
    if re.match(r"(?i)(\s*+%.*+)*+\s*@relation\s", text):
        raise ReadError("ARFF files are not supported. Save the data as CSV or Parquet.")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise ReadError(
            f"Line {line} holds a NUL character. Remove it or, if the file is UTF-16 without a "
            "byte-order mark, pass --encoding utf-16-le or utf-16-be."
        )
    ends = re.escape(sep) + "\n"
    sound = rf'(?:[^"]++|(?<=[^{ends}])"|{_QUOTED}(?=[{ends}]))*+'
    if '"' in text and (found := re.match(sound, text)) and found.end() < len(text):
        line = text.count("\n", 0, found.end()) + 1
        raise ReadError(f"Line {line} has a quote that is not closed properly. Fix that line.")


def _split(text: str, sep: str, width: int) -> tuple[pa.Table, list[Any]]:
    """Give the rows of one width as a table of text, and pyarrow's record of each other row."""
    others: list[Any] = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    names = [str(j) for j in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return table, others


def read_text(data: bytes, hints: Hints) -> Sheet:
    text, encoding = _decode(data, hints.encoding)
    text = unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a\x00")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text += "" if text.endswith("\n") else "\n"
    names = {name: sep for sep, name in SEPARATORS.items()} | {"\\t": "\t"}
    sep = names.get(hints.sep or "", hints.sep)
    if declared := re.match(r'"?sep=([^\n"])"?[ \t,;]*(?=\n)', text):  # Excel's own hint.
        sep = sep or declared[1]
        text = text[declared.end() :]
    if sep is not None and (len(sep) != 1 or sep in '"\r\n' or not "\0" < sep < "\x7f"):
        words = ", ".join(SEPARATORS.values())
        raise ReadError(f"--sep must be one ASCII character, or one of {words}; got {sep!r}.")
    sample = "\n".join(text[: text.find("\n", 50_000) + 1 or None].split("\n")[:150])
    fits = {one: _fit(sample, one) for one in sep or SEPARATORS}
    if sep is None:
        sep = max(fits, key=lambda one: fits[one][0])
        sep = sep if fits[sep][0][0] else ","
    text = _tidy(text, sep)
    _check(text, sep)

    table, ragged = _split(text, sep, fits[sep][1])
    widths = np.full(len(table) + len(ragged), table.num_columns)
    if ragged:  # Pad them, split them too, and put them back in their places.
        widths[[row.number - 1 for row in ragged]] = [row.actual_columns for row in ragged]
        widest = int(widths.max())
        padded = "".join(row.text + sep * (widest - row.actual_columns) + "\n" for row in ragged)
        places = np.argsort(widths != table.num_columns, kind="stable")
        table = pa.concat_tables([table, _split(padded, sep, widest)[0]], promote_options="default")
        table = table.take(np.argsort(places))
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    cells = cells.fill_null("") if ragged else cells
    spans = np.ones(len(table), dtype=int)
    if '"' in text and text.count("\n") > len(table):  # Some cells hold line breaks.
        spans += np.asarray(pc.count_substring(cells, "\n")).reshape(-1, len(table)).sum(axis=0)
    lines = np.cumsum(spans) - spans + 1
    description = f"{SEPARATORS.get(sep, repr(sep))}-separated text, {encoding}"
    return Sheet(cells, lines, widths, description, "." if sep in ", " else "").trimmed()
