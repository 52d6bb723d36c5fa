"""Dates and times of day as people write them."""

import pandas as pd

from cliqueml._cli.files.sheet import ReadError

_ZONE = r"( ?(Z|UTC|[-+][0-9]{2}(:?[0-9]{2})?))?"
_TIME = rf"([ T,]+[0-9]{{1,2}}:[0-9]{{2}}(:[0-9]{{2}}([.,][0-9]+)?)?( ?[AaPp][Mm])?{_ZONE})?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_WEEKDAY = r"((?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*,? )?"
_DAY = r"[0-9]{1,2}(st|nd|rd|th|\.)?"
_YEAR = r"([0-9]{4}|[0-9][0-9])"
_YEAR_FIRST = rf"[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_TIME}|[12][0-9]{{3}}-(0[0-9]|1[0-2])"
_IN_WORDS = rf"{_WEEKDAY}({_DAY}[- /]?{_MONTH}[-, /]*{_YEAR}|{_MONTH} {_DAY},? {_YEAR}){_TIME}"
_YEAR_LAST = rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{_YEAR}{_TIME}"


def is_date(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"({_YEAR_FIRST}|{_IN_WORDS}|{_YEAR_LAST})")


def as_hours(cells: pd.Series) -> pd.Series | None:
    """Give times of day as hours, or None unless every cell is one."""
    colons = r"[0-9]{1,2}:[0-5][0-9](:[0-5][0-9]([.,][0-9]+)?)?( ?[AaPp][Mm])?"
    dots = r"([01]?[0-9]|2[0-4])\.[0-5][0-9]\.[0-5][0-9]([.,][0-9]+)?"
    dotted_date = r"(0?[1-9]|[12][0-9])\.(0[1-9]|1[0-2])\.[0-9][0-9]"
    if not cells.str.fullmatch(f"({colons}|{dots})").all():
        return None
    if cells.str.fullmatch(dotted_date).mean() > 0.9:
        return None
    pointed = cells.str.replace(",", ".")
    parts = pointed.str.extract(r"([0-9]+)[:.]([0-9]+)[:.]?([0-9.]+)?").astype(float)
    half = cells.str[-2:].str.lower().map({"am": 0, "pm": 12}).astype(float)
    hours = parts[0].where(half.isna(), parts[0] % 12 + half)
    return hours + parts[1] * 60.0**-1 + parts[2].fillna(0) * 60.0**-2


def _two_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    parts = cells[cells.str.fullmatch(_YEAR_LAST)].str.extract(r"^([0-9]+)\D([0-9]+)").astype(int)
    return parts[0], parts[1]


def _century(years: pd.Series) -> pd.Series:
    """Read two-digit years as 1940 to 2039."""
    return years.astype(int).lt(40).map({True: "20", False: "19"}).astype(years.dtype)


def proven_orders(cells: pd.Series) -> set[str]:
    """Give "dmy" if a first number is over 12, and "mdy" if a second one is."""
    first, second = _two_numbers(cells)
    return {order for order, day in (("dmy", first), ("mdy", second)) if (day > 12).any()}


def parse_dates(
    cells: pd.Series, name: str, given: str | None, elsewhere: set[str]
) -> tuple[pd.Series, str | None]:
    """Give the dates, and the order of day and month where it had to be chosen."""
    short = cells.str.fullmatch(rf"[0-9][0-9][-/.](0[0-9]|1[0-2])[-/.]([0-2][0-9]|3[01]){_TIME}")
    if given == "ymd":
        cells = cells.mask(short, _century(cells[short].str[:2]) + cells[short])
        given = None
    elif not given and short.all() and cells.str.match(r"[0-9]+-").all():
        raise ReadError(
            f"In column {name!r}, the date {cells.iloc[0]!r} on line {cells.index[0]} could have "
            "the year first or last. Pass --date-order with ymd, dmy or mdy."
        )
    first, second = _two_numbers(cells)
    orders = {given} if given else proven_orders(cells) or elsewhere
    if not orders and cells[first.index].str.match(r"[0-9]+\.").all():
        orders = {"dmy"}  # Nobody writes the month first with dots.
    if len(orders) != 1 and (first != second).any():
        line = first.index[first != second][0]
        raise ReadError(
            f"In column {name!r}, the date {cells[line]!r} on line {line} could have the day or "
            "the month first. Pass --date-order dmy or --date-order mdy."
        )
    order = min(orders, default="dmy")
    day, month = (first, second) if order == "dmy" else (second, first)
    rest = cells[first.index].str.replace(r"^[0-9]+\D[0-9]+\D", "", regex=True)
    rest = rest.mask(~rest.str.match(r"[0-9]{4}"), _century(rest.str[:2]) + rest)
    text = cells.astype(object)
    text[first.index] = [f"{m}/{d}/{year}" for m, d, year in zip(month, day, rest, strict=True)]
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    bad = dates.isna() | (month > 12).reindex(dates.index, fill_value=False)
    if bad.any():
        line = cells.index[bad][0]
        raise ReadError(
            f"In column {name!r}, {cells[line]!r} on line {line} is not a valid "
            "date. Correct it, or pass --date-order or --missing."
        )
    zoned = cells.str.contains(r":[0-9][0-9](?:[.,][0-9]+)? ?(?:Z|UTC|[-+][0-9][0-9])").any()
    return dates if zoned else dates.dt.tz_localize(None), order if len(first) else None
