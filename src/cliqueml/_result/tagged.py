"""Labels and other small Python values as JSON, without losing their types."""

import datetime
import decimal
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

#: Tag -> (type, how to write it as text, how to read it). Subclasses come before their bases.
_TEXTUAL: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda value: str(pd.Timedelta(value)), pd.Timedelta),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (uuid.UUID, str, uuid.UUID),
}
#: Tag -> how to build the value from its decoded content.
_READERS: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, (_, _, read) in _TEXTUAL.items()},
    "missing": lambda name: {"NA": pd.NA, "NaT": pd.NaT}[name],
    "tuple": tuple,
    "dict": dict,
    "interval": lambda parts: pd.Interval(*parts),
    "period": lambda parts: pd.Period(*parts),
}


def encode(value: Any) -> Any:
    """Keep what JSON holds as it is, and write anything else as ``{tag: content}``."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    is_finite = isinstance(value, float) and math.isfinite(value)
    if is_finite or isinstance(value, bool | int | str | None):
        return value
    if value is pd.NA or value is pd.NaT:
        return {"missing": "NA" if value is pd.NA else "NaT"}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, pd.Interval):
        return {"interval": encode([value.left, value.right, value.closed])}
    if isinstance(value, pd.Period):
        return {"period": [str(value), value.freqstr]}
    for tag, (kind, write, _) in _TEXTUAL.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    raise TypeError(
        f"A .clique file cannot hold {type(value).__name__} objects such as {value!r}. "
        "Convert that column or label to text before explaining."
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return _READERS[tag](decode(content))
