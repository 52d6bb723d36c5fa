"""The columns that a partitioned folder keeps in its paths, as in ``site=3/open=true/``.

A path holds only text, so the type must come from elsewhere: the levels that the model learned,
then the reference, then the dtypes that pandas recorded in the files, and last the text itself.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from cliqueml._messages import listing, show

_NULL = "__HIVE_DEFAULT_PARTITION__"
_TRUTHS = ("true", "false")
_NUMBER = re.compile(r"-?((0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?|inf)|nan", re.IGNORECASE)
_PADDED_OR_DATE = re.compile(r"\d+|\d{4}-\d\d-\d\d([ T]\d\d:.*)?")


@dataclass(frozen=True)
class Expected:
    """`values` gives examples of what the model takes in a column, if any are known."""

    values: Callable[[str], Sequence[Any]] = field(default=lambda name: ())
    is_used: Callable[[str], bool] = field(default=lambda name: False)


def partition_columns(paths: list[str], schema: pa.Schema, expected: Expected) -> dict[str, Any]:
    """Give an Arrow array for each column, with one value for each path."""
    keys = [_keys_of(path) for path in paths]
    recorded = _recorded_types(schema)
    columns = {}
    for name in dict.fromkeys(name for one in keys for name in one if name not in schema.names):
        texts = pa.array([one.get(name) for one in keys], pa.string())
        examples = expected.values(name)
        kind = _type_of(examples) or recorded.get(name)
        if kind is None:
            kind = _guess(name, texts.drop_null().to_pylist(), expected.is_used(name))
        try:
            columns[name] = _convert(texts, kind, examples)
        except (ValueError, pa.ArrowException):
            raise ValueError(
                f"The partition column {show(name)} holds {listing(texts.unique().to_pylist())}, "
                f"but the model expects {kind} values. Write it as the model was trained on it."
            ) from None
    return columns


def with_constants(table: pa.Table, constants: Mapping[str, Any]) -> pa.Table:
    """Append the partition columns, and keep pandas from turning them into another dtype."""
    if not constants:
        return table
    # First, since a table without columns loses its length when its metadata is replaced.
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    if (record := table.schema.pandas_metadata) is not None:
        retyped = [name for name in constants if name not in record["index_columns"]]
        record["columns"] = [one for one in record["columns"] if one["name"] not in retyped]
        table = table.replace_schema_metadata({"pandas": json.dumps(record)})
    return table


def _keys_of(path: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(name): None if text == _NULL else unquote(text) for name, text in pairs}


def _type_of(examples: Sequence[Any]) -> pa.DataType | None:
    with suppress(pa.ArrowException):  # Values of mixed types say nothing.
        kind = pa.array(list(examples), from_pandas=True).type
        if pa.types.is_timestamp(kind):  # Arrow takes microseconds, whatever the examples have.
            return pa.array(pd.Series(list(examples))).type
        return None if pa.types.is_null(kind) else kind
    return None


def _recorded_types(schema: pa.Schema) -> dict[str, pa.DataType]:
    types = {}
    for column in (schema.pandas_metadata or {}).get("columns", []):
        kind = column["pandas_type"]
        if kind.startswith("datetime"):
            types[column["name"]] = pa.timestamp("us", (column["metadata"] or {}).get("timezone"))
        elif kind == "unicode" or column["numpy_type"] in ("str", "string"):
            types[column["name"]] = pa.string()
        elif kind.startswith(("bool", "int", "uint", "float", "date")):
            types[column["name"]] = pa.type_for_alias("date32" if kind == "date" else kind)
    return types


def _guess(name: str, texts: list[str], is_used: bool) -> pa.DataType:
    if all(_NUMBER.fullmatch(text) for text in texts):
        return pa.float64()
    if all(text.lower() in _TRUTHS for text in texts):
        return pa.bool_()
    if is_used and all(_PADDED_OR_DATE.fullmatch(text) for text in texts):
        raise ValueError(
            f"The partition column {show(name)} holds {listing(sorted(set(texts)))}, which the "
            "model may have been trained on as text, numbers or dates. Give some training rows "
            "as the reference, to show its type."
        )
    return pa.string()


def _convert(texts: pa.Array, kind: pa.DataType, examples: Sequence[Any]) -> pa.Array:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.int64())
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.float64())
        return texts.cast(pa.bool_())
    if pa.types.is_timestamp(kind):
        times = pd.to_datetime(texts.to_pandas(), format="ISO8601", utc=kind.tz is not None)
        return pa.array(times).cast(kind)
    if pa.types.is_string(kind):  # Arrow writes True as "true".
        spelled = {level.lower(): level for level in examples if str(level).lower() in _TRUTHS}
        return pa.array([spelled.get(text, text) for text in texts.to_pylist()], kind)
    return texts.cast(kind)
