"""Check what the caller passed as a table, and wrap it."""

import sys
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.arrays import DenseTable, SparseTable
from cliqueml._data.frames import ArrowTable, PandasTable, series_from_arrow, storage_of
from cliqueml._data.table import Table
from cliqueml._messages import listing
from cliqueml._typing import Array


def as_table(X: Any, argument: str = "X") -> Table:
    """Wrap an array, sparse matrix or frame. Nothing is copied."""
    if isinstance(X, Table):
        return X
    table = _wrap(X, argument)
    if table.n_rows == 0 or not table.names:
        raise ValueError(
            f"{argument} has {table.n_rows} rows and {len(table.names)} feature columns; "
            "it needs at least one of each."
        )
    repeated = [name for name, count in Counter(table.names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"{argument} has duplicate column names: {listing(repeated)}. Rename or drop them."
        )
    return table


def _wrap(X: Any, argument: str) -> Table:
    if isinstance(X, pd.DataFrame):
        return PandasTable(X, list(X.columns))
    if scipy.sparse.issparse(X) and X.ndim == 2:
        matrix = X if X.format in ("csr", "csc") else X.tocsr()
        return SparseTable(matrix, [f"x{j}" for j in range(X.shape[1])])
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return ArrowTable(X, frame.columns)
        _check_collected(X, argument)
    array = as_array(X)
    if array.ndim == 0 or array.dtype.names:
        raise TypeError(
            f"{argument} must be a 2-D array, a sparse matrix, or a pandas, polars or Arrow "
            f"frame; got {type(X).__name__}."
        )
    if array.ndim != 2:
        raise ValueError(
            f"{argument} must have rows and columns; got shape {array.shape}. "
            "Use reshape(len(X), -1), or select frame columns with a list: df[['a']]."
        )
    return DenseTable(array, [f"x{j}" for j in range(array.shape[1])])


def is_lazy(values: Any) -> bool:
    if isinstance(values, np.ndarray | pd.Series | pd.DataFrame):
        return False
    return isinstance(nw.from_native(values, pass_through=True), nw.LazyFrame)


def _check_collected(values: Any, argument: str) -> None:
    if type(values).__module__.startswith("pyspark."):
        raise TypeError(
            f"{argument} is a Spark frame. Pass a sample of it, as {argument}.sample(0.01).toPandas(). "
            "To explain all its rows on Spark, use Explainer.transform."
        )
    if is_lazy(values):
        raise TypeError(
            f"{argument} is a lazy frame. Collect it first, as with {argument}.collect() in polars, "
            "or write the rows to Parquet and use explain_dataset."
        )


def as_array(values: Any) -> Array:
    """Convert a tensor, masked array or list, without turning numbers into text."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        return np.asarray(tensor.float() if tensor.dtype == torch.bfloat16 else tensor)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def as_pandas(values: Any, table: Table, argument: str) -> pd.Series | pd.DataFrame:
    """Check per-row values (a target, weights or groups) against the table's rows."""
    _check_collected(values, argument)
    if scipy.sparse.issparse(values):
        values = values.toarray()
    out: pd.Series | pd.DataFrame
    if isinstance(values, pd.Series | pd.DataFrame):
        out = values.copy()
    elif isinstance(values, pd.api.extensions.ExtensionArray | pd.Index):
        out = pd.Series(values, copy=True)
    elif isinstance(
        other := nw.from_native(values, pass_through=True, allow_series=True), nw.Series
    ):
        out = series_from_arrow(other).rename(other.name or None)
    elif isinstance(other, nw.DataFrame):
        out = ArrowTable(values, other.columns).to_pandas()
    else:
        array = as_array(values)
        if array.dtype.names:
            out = _time_and_event(array, argument)
        elif array.ndim not in (1, 2):
            raise ValueError(
                f"{argument} must hold one value per row, or name a column; got "
                f"{type(values).__name__} of shape {array.shape}."
            )
        else:
            out = pd.Series(array.copy()) if array.ndim == 1 else pd.DataFrame(array.copy())
    if len(out) != table.n_rows:
        raise ValueError(
            f"X has {table.n_rows:,} rows but {argument} has {len(out):,}. They must match."
        )
    if isinstance(values, pd.Series | pd.DataFrame) and isinstance(table, PandasTable):
        _check_order(table.native.index, values.index, argument)
    if isinstance(out, pd.DataFrame) and out.shape[1] == 1:
        out = out.iloc[:, 0]
    return out.reset_index(drop=True).infer_objects()


def _time_and_event(records: Array, argument: str) -> pd.DataFrame:
    names = sorted(records.dtype.names or (), key=lambda name: records.dtype[name].kind == "b")
    kinds = "".join(records.dtype[name].kind for name in names)
    if argument != "y" or records.ndim != 1 or kinds not in ("fb", "ib", "ub"):
        raise TypeError(
            f"{argument} is a record array with the fields {listing(names)}. Only a survival "
            "target may be one, with a boolean event and a time."
        )
    return pd.DataFrame({name: records[name] for name in names})


def _check_order(rows: pd.Index, other: pd.Index, argument: str) -> None:
    if not rows.equals(other) and Counter(rows) == Counter(other):
        raise ValueError(
            f"X and {argument} have the same index labels in a different order, and rows are "
            f"matched by position. Pass {argument}.loc[X.index] to match by label, or "
            f"{argument}.to_numpy() to keep this order."
        )


def match_reference(reference: Any, table: Table, given: Table) -> Table:
    """Give `reference` the columns, order and library of `table`, which the model gets for `given`."""
    other = as_table(reference, "reference")
    if not other.named and given.named and len(other.names) == len(given.names):
        other = other.select([given.position(name, "reference") for name in table.names])
    elif other.named and (table.named or given.named):
        absent = [name for name in table.names if not other.has(name)]
        if absent:
            raise ValueError(f"reference lacks these columns of X: {listing(absent)}. Add them.")
        other = other.select([other.position(name, "reference") for name in table.names])
    elif len(other.names) != len(table.names):
        raise ValueError(
            f"reference has {len(other.names)} columns but X has {len(table.names)}. "
            "Give both the same columns."
        )
    if isinstance(other, PandasTable) and isinstance(table, PandasTable):
        dtypes = table.native.dtypes.items()
        other = other.with_categories(
            n for n, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)
        )
    if other.library == table.library or not (other.named or table.named):
        return type(other)(other.native, table.names)
    frame = other.to_pandas()
    if not table.named:
        return DenseTable(plain_array(frame), table.names)
    columns = []
    for j, name in enumerate(table.names):
        values = frame.iloc[:, j]
        own = table.series(j)
        if isinstance(own.dtype, pd.CategoricalDtype):  # A few rows may lack some of the levels.
            known = own.cat.categories
            own = own.cat.add_categories([v for v in values.dropna().unique() if v not in known])
        try:
            columns.append(storage_of(cast_like(values, own)))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {name!r} of reference does not fit that of X: {error}."
            ) from error
    return table.of_columns(columns)


def plain_array(frame: pd.DataFrame) -> Array:
    """Convert a frame for a model that was trained on an array."""
    nullable = not all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
    if nullable and all(dtype.kind in "iufb" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return frame.to_numpy()


def cast_like(values: pd.Series, column: pd.Series) -> pd.Series:
    """Give `values` the column's dtype. Integers become floats only where they must."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        unknown = values[values.notna() & ~values.isin(dtype.categories)]
        if len(unknown):
            raise ValueError(f"{listing(unknown.unique())} is not among the column's categories")
        return values.astype(object).astype(dtype)
    if dtype.kind in "iu":
        numbers = pd.to_numeric(values)
        try:
            whole = numbers.astype(dtype)
        except (TypeError, ValueError, OverflowError):
            whole = None
        if whole is not None and bool((whole == numbers).all()):
            return whole
        return numbers.astype(np.float64 if isinstance(dtype, np.dtype) else "Float64")
    if dtype.kind == "b" and not values.dropna().isin([0, 1]).all():
        raise ValueError("the column holds only True and False")
    return values.astype(dtype)
