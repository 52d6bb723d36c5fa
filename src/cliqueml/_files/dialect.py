"""Delimited text: find the encoding and the separator, and split it into cells."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from cliqueml._files.sheet import Hints, ReadError, Sheet

#: On a tie the earlier one wins, since commas and spaces also occur inside cells.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF32_BE, "utf-32"), (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"),
]  # fmt: skip
_NUMBER_LIKE = re.compile(r"\s*[-+]?[\d.,]+\s*")
_SAMPLE_RECORDS = 300


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Give the text and its encoding: by byte-order mark, else UTF-8, else Windows-1252."""
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    head = data[:2000]
    if marked is None and head.count(0) > len(head) / 4:
        marked = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    for name in [encoding or marked] if encoding or marked else ["utf-8", "cp1252"]:
        try:
            text = data.decode(str(name))
        except LookupError:
            raise ReadError(
                f"--encoding {name!r} is not known. Try utf-8, cp1252 or latin-1."
            ) from None
        except UnicodeError:
            continue
        text = text.lstrip("\ufeff").rstrip("\x1a\x00")
        if "\x00" in text:
            break
        guessed = name == "cp1252" and not encoding
        return text, "not UTF-8, so read as cp1252" if guessed else str(name).removesuffix("-sig")
    raise ReadError(
        "The file is not text in a known encoding. Pass --encoding, or save it as UTF-8 CSV."
    )


def _records(text: str, sep: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    lines = (
        line.strip(" \r\n") + "\n" if sep == " " else line for line in io.StringIO(text, newline="")
    )
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for record in reader:
            if any(cell.strip() for cell in record):
                yield start, record
            start = reader.line_num + 1
    except csv.Error as error:
        raise ReadError(
            f"Line {start} has a quote that is not closed properly ({error}). Fix that line."
        ) from None


def _fit(text: str, sep: str) -> tuple[float, ...]:
    """Score a separator: do the records split evenly, and into clean cells?"""
    try:
        records = [
            r
            for _, r in itertools.islice(_records(text, sep, False), _SAMPLE_RECORDS)
            if r[0][:1] != "#"
        ]
    except ReadError:
        return (0,)
    widths = Counter(len(record) for record in records if len(record) > 1)
    if 2 * widths.total() <= len(records) - 6 or not widths:
        return (0,)
    width, count = widths.most_common(1)[0]
    cells = [cell for record in records if len(record) == width for cell in record]
    numbers = sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells) / len(cells)
    unsplit = sum(any(other in cell for other in '\t;"' if other != sep) for cell in cells) / len(
        cells
    )
    even = count >= 0.7 * len(records)
    return (sep != " " or numbers > 0.5, even, sep != " ", round(numbers - unsplit, 1), count)


def read_text(data: bytes, hints: Hints) -> Sheet:
    text, encoding = decode(data, hints.encoding)
    names = {name: sep for sep, name in SEPARATORS.items()} | {"\\t": "\t"}
    sep = names.get(hints.sep or "", hints.sep)
    if declared := re.match(r'"?sep=([^\r\n"])"?[ \t,;]*(?=[\r\n])', text):  # Excel's own hint.
        sep = sep or declared[1]
        text = text[declared.end() :]
    if sep is None:
        sample = text[:2_000_000]
        fits = {one: _fit(sample, one) for one in SEPARATORS}
        sep = max(fits, key=fits.__getitem__) if any(fit[0] for fit in fits.values()) else ","
    if len(sep) != 1 or sep in '"\r\n':
        raise ReadError(
            f"--sep must be one character, or one of {', '.join(SEPARATORS.values())}; got {sep!r}."
        )
    try:
        found = list(_records(text, sep, strict=True))
    except ReadError:  # Spaces after a closing quote are harmless.
        tidied = re.sub(rf'" +(?=[{re.escape(sep)}\r\n]|\Z)', '"', text)
        found = list(_records(tidied, sep, strict=True))
    description = f"{SEPARATORS.get(sep, repr(sep))}-separated text, {encoding}"
    return Sheet(
        [r for _, r in found],
        [line for line, _ in found],
        description,
        "." if sep in ", " else None,
    )
