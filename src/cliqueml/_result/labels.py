"""Find rows by their labels."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from cliqueml._messages import listing, show
from cliqueml._typing import Array


def positions_of(labels: Any, index: pd.Index) -> Array:
    """Give the positions of the rows that ``loc[labels]`` of pandas takes."""
    is_pair = isinstance(labels, tuple) and index.nlevels == 1 and index.inferred_type != "mixed"
    if callable(labels) or is_pair:
        raise TypeError(f"loc takes rows only, by labels, a slice or a mask; got {show(labels)}.")
    if isinstance(nw.from_native(labels, pass_through=True, allow_series=True), nw.Series):
        labels = labels if isinstance(labels, pd.Series) else np.asarray(labels)
    is_several = pd.api.types.is_list_like(labels) and not isinstance(labels, tuple)
    try:
        found = np.atleast_1d(pd.Series(np.arange(len(index)), index).loc[labels])
    except KeyError as error:
        if isinstance(labels, slice):
            raise KeyError(f"The ends of {show(labels)} do not mark a range: {error}") from None
        unknown = [one for one in labels if one not in index] if is_several else [labels]
    else:
        if found.size or is_several or isinstance(labels, slice):
            return found
        unknown = [labels]  # For a month without rows, pandas gives none and no error.
    raise KeyError(f"No row is labelled {listing(unknown)}. The labels are {listing(index, 3)}.")
