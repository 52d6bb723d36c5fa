"""Turn a table into the tensors that an ONNX graph takes."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.inputs import as_table
from cliqueml._messages import show
from cliqueml._typing import Array

_DTYPES: dict[str, Any] = {"float": np.float32, "double": np.float64, "string": object}


class Input:
    """One input of a session. A `width` or `batch_size` of None is free."""

    def __init__(self, described: Any, is_only: bool) -> None:
        self.name: str = described.name
        kind = described.type.removeprefix("tensor(").removesuffix(")")
        sizes = [size if isinstance(size, int) else None for size in described.shape]
        self.is_flat = len(sizes) == 1
        self.batch_size, self.width, *more = [*sizes, 1] if self.is_flat else sizes or [None, None]
        is_tokens = self.width is None and kind not in ("float", "double")
        if more or is_tokens or "(" in kind or not (is_only or self.width == 1):
            raise ValueError(
                f"The ONNX input {show(self.name)} is a {described.type} of shape {described.shape}. "
                "Models of images and sequences cannot be explained: the graph must take one "
                "(rows, columns) tensor, or one input for each column. For other tables, pass a "
                "function that calls the session."
            )
        self.dtype = np.dtype(_DTYPES.get(kind, kind))


def feed(inputs: list[Input], batch: Any, texts: Collection[str]) -> dict[str, Array]:
    """The batch's columns are in the order of the inputs. `texts` are those that the graph lists."""
    table = as_table(batch.toarray() if scipy.sparse.issparse(batch) else batch)
    n_columns = len(table.names)
    expected = sum(one.width or n_columns for one in inputs)
    if n_columns != expected:
        raise ValueError(
            f"The ONNX model takes {expected} columns, but X has {n_columns}. Pass the columns "
            "that it was trained on, in the same order."
        )
    tensors = {}
    for k, one in enumerate(inputs):
        own = range(k, k + (one.width or n_columns))
        if table.library == "numpy" and one.dtype.kind == table.native.dtype.kind == "f":
            matrix = table.native[:, own.start : own.stop]
        else:
            columns = [_column(table.series(j), table.names[j], one.dtype, texts) for j in own]
            matrix = np.array(columns).T
        tensors[one.name] = np.ascontiguousarray(matrix[:, 0] if one.is_flat else matrix, one.dtype)
    return tensors


def _column(values: pd.Series, name: Any, dtype: Any, texts: Collection[str]) -> Array:
    """Convert a column only where nothing is lost or guessed."""
    if dtype.kind == "O":
        held = pd.api.types.infer_dtype(values.dropna().astype(object))
        fits = held in ("string", "integer", "empty")
        marks = [mark for mark in ("", "nan") if mark in texts]
        if fits and (len(marks) == 1 or not (values.hasnans and (marks or "None" in texts))):
            return np.where(values.isna(), "".join(marks), values.astype(object).map(str))
        wanted = "text, and does not say which stands for a gap" if fits else "text"
    else:
        wanted = "numbers" if dtype.kind == "f" else "whole numbers without gaps"
        if values.dtype == object or (values.dtype == "category" and dtype.kind != "f"):
            values = pd.Series(values.astype(object).where(values.notna(), np.nan).tolist())
        if values.dtype.kind in "biuf":
            numbers = values.to_numpy(np.float64, na_value=np.nan)
            if dtype.kind == "f":
                return numbers
            if np.isfinite(numbers).all() and (numbers.astype(dtype) == numbers).all():
                return values.to_numpy(dtype)
    raise ValueError(
        f"The ONNX model takes column {show(name)} ({values.dtype}) as {wanted}. Convert or fill "
        "the column, and any grid for it, as you do when you run the model."
    )
