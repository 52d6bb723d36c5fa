"""A labelled output belongs to the rows that its labels name."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from cliqueml._typing import Array


class RowLabels:
    """Calls one model, and gives its outputs in the order of the batch.

    A frame goes in with rising labels, so an output that is merely numbered is already in order.
    """

    def __init__(self) -> None:
        self._are_kept = False

    def call(self, method: Callable[[Any], Any], batch: Any) -> Any:
        if not isinstance(batch, pd.DataFrame):
            return method(batch)
        labels = batch.index
        if labels.nlevels > 1 or not (labels.is_monotonic_increasing and labels.is_unique):
            labels = pd.RangeIndex(len(batch))
            batch = batch.set_axis(labels)
        output = method(batch)
        if not isinstance(output, pd.Series | pd.DataFrame) or output.index.equals(labels):
            return output
        places = _places(output, labels)
        if places is None:
            return output
        self._are_kept = self._are_kept or _keeps_labels(method, batch)
        return output.iloc[places] if self._are_kept else output


def _places(output: pd.Series | pd.DataFrame, labels: pd.Index) -> Array | None:
    """Find each label in the output, if it has just these. A `groupby` puts its keys before them."""
    own = output.index.get_level_values(-1)
    if len(own) != len(labels) or not own.is_unique:
        return None
    places = own.get_indexer(labels)
    return places if (places >= 0).all() else None


def _keeps_labels(method: Callable[[Any], Any], batch: pd.DataFrame) -> bool:
    """Labels from elsewhere, such as the keys of a lookup table, may equal the batch's by chance."""
    others = pd.RangeIndex(-len(batch), 0)
    try:
        return _places(method(batch.set_axis(others)), others) is not None
    except Exception:  # The outputs then go by position, which the probes put to the test.
        return False
