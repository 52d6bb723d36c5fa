"""pandas frames as plain Arrow columns plus a JSON description.

Parquet alone would lose unused categories, mixed objects, second resolution and most labels.
"""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cliqueml._result import tagged

#: Table name -> column name -> values. Each table becomes one Parquet member.
Tables = dict[str, dict[str, Any]]


def put_frame(tables: Tables, name: str, frame: pd.DataFrame) -> dict[str, Any]:
    columns = [_put(tables, name, series) for _, series in frame.items()]
    return {"labels": put_index(tables, f"{name}_labels", frame.columns), "columns": columns}


def get_frame(tables: Tables, spec: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame({j: _get(tables, column) for j, column in enumerate(spec["columns"])})
    return frame.set_axis(index).set_axis(get_index(tables, spec["labels"]), axis=1)


def put_index(tables: Tables, name: str, index: pd.Index) -> dict[str, Any]:
    spec: dict[str, Any] = {"names": tagged.encode(list(index.names))}
    if isinstance(index, pd.RangeIndex):
        return spec | {"range": [index.start, index.stop, index.step]}
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    spec["levels"] = [_put(tables, name, pd.Series(level, dtype=level.dtype)) for level in levels]
    step = index.freqstr if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return spec | {"multi": isinstance(index, pd.MultiIndex), "freq": step}


def get_index(tables: Tables, spec: dict[str, Any]) -> pd.Index:
    names = tagged.decode(spec["names"])
    if "range" in spec:
        start, stop, step = spec["range"]
        return pd.RangeIndex(start, stop, step, name=names[0])
    columns = [_get(tables, level) for level in spec["levels"]]
    levels = [pd.Index(one, dtype=one.dtype, tupleize_cols=False) for one in columns]
    if spec["multi"]:
        return pd.MultiIndex.from_arrays(levels, names=names)
    index: pd.Index = levels[0].set_names(names)
    if spec["freq"]:
        with suppress(ValueError):  # A name does not hold all of a custom frequency.
            index.freq = spec["freq"]  # type: ignore[attr-defined]
    return index


def _put(tables: Tables, name: str, series: pd.Series) -> dict[str, Any]:
    dtype: Any = series.dtype
    spec: dict[str, Any] = {"kind": "plain", "dtype": str(dtype)}
    values: Any = series
    if isinstance(dtype, pd.SparseDtype):
        dense = _put(tables, name, pd.Series(series.to_numpy()))
        return {"kind": "sparse", "fill": tagged.encode(dtype.fill_value), "dense": dense}
    if isinstance(dtype, pd.CategoricalDtype):
        levels = put_index(tables, f"levels_{len(tables)}", dtype.categories)
        spec = {"kind": "category", "levels": levels, "ordered": bool(dtype.ordered)}
        values = series.cat.codes
    elif isinstance(dtype, pd.ArrowDtype):
        unit = getattr(dtype.pyarrow_dtype, "unit", None) if dtype.kind == "M" else None
        spec = {"kind": "arrow", "unit": unit}
    elif isinstance(dtype, pd.StringDtype):
        spec = {"kind": "string", "storage": dtype.storage, "nullable": dtype.na_value is pd.NA}
    elif dtype.kind == "M":
        spec = {"kind": "datetime", "unit": series.dt.unit}
    elif dtype.kind == "O":  # Objects, periods and intervals.
        spec["kind"] = "json"
        values = pa.array([json.dumps(tagged.encode(cell)) for cell in series], pa.large_string())
    elif dtype == np.float16:
        values = series.astype(np.float32)
    columns = tables.setdefault(name, {})
    column = str(len(columns))
    columns[column] = pa.array(values)
    return spec | {"table": name, "column": column}


def _get(tables: Tables, spec: dict[str, Any]) -> Any:
    """Give a Series."""
    if spec["kind"] == "sparse":
        dense = _get(tables, spec["dense"])
        return dense.astype(pd.SparseDtype(dense.dtype, tagged.decode(spec["fill"])))
    values = tables[spec["table"]][spec["column"]]
    match spec["kind"]:
        case "category":
            levels = get_index(tables, spec["levels"])
            return pd.Series(pd.Categorical.from_codes(values.to_numpy(), levels, spec["ordered"]))
        case "arrow":
            if spec["unit"]:
                values = values.cast(pa.timestamp(spec["unit"], values.type.tz))
            return pd.Series(pd.arrays.ArrowExtensionArray(values))
        case "string":
            return values.to_pandas().astype(_string_dtype(spec["storage"], spec["nullable"]))
        case "datetime":
            return values.to_pandas().dt.as_unit(spec["unit"])
        case "json":
            cells = [tagged.decode(json.loads(cell)) for cell in values.to_pylist()]
            return pd.Series(cells, dtype=object).astype(spec["dtype"])
        case "plain":
            dtype = pd.api.types.pandas_dtype(spec["dtype"])
            mapper = None if isinstance(dtype, np.dtype) else lambda _: dtype
            return values.to_pandas(types_mapper=mapper).astype(dtype)
    raise ValueError(f"unknown column kind {spec['kind']!r}")


def _string_dtype(storage: Any, nullable: bool) -> Any:
    if nullable:
        return pd.StringDtype(storage)
    try:
        return pd.StringDtype(storage, na_value=np.nan)
    except TypeError:  # Before pandas 2.3, such text is held as objects.
        return object
