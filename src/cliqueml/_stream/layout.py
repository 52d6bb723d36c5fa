"""Which columns of the source a stream reads, and which of them it may store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from cliqueml._data.rows import Rows, gather
from cliqueml._messages import show, suggestion
from cliqueml._stream.reader import to_frame
from cliqueml._stream.sample import may_take, target_names


@dataclass(frozen=True)
class Layout:
    """What a run reads. `columns` are the model's, the target and the offset, in order.

    The model ignores those in `blanks`, so stored rows have that made-up value in their place.
    Parquet keeps only categories of text, so `categories` has the reference's other ones.
    """

    columns: list[Any]
    target: Any
    ids: dict[str, pa.DataType]
    offset: str | None
    categories: dict[Any, pd.CategoricalDtype]
    blanks: dict[str, pd.Series] = field(default_factory=dict)

    def to_store(self, table: pa.Table) -> pa.Table:
        """Leave out every column that the job does not need."""
        needed = {str(name) for name in self.columns if name not in self.blanks}
        return table.select([name for name in table.column_names if name in needed])

    def dataset(self, table: pa.Table) -> Rows:
        """Split rows of the source into the features, the target and the offset."""
        frame = to_frame(table)
        for name in self.blanks.keys() - set(frame.columns):
            frame[name] = self.blanks[name].array.repeat(len(frame))
        for name, dtype in self.categories.items():
            known = dtype.categories
            unseen = [value for value in frame[name].dropna().unique() if value not in known]
            frame[name] = pd.Categorical(frame[name], [*known, *unseen], dtype.ordered)
        frame = frame[self.columns]
        names = target_names(self.target)
        features = frame.drop(columns=[name for name in names if name != self.offset])
        # The target goes by its values: beside two rows, a list of two names would be values.
        return gather(features, frame[names] if names else None, offset=self.offset)


def layout_of(
    table: pa.Table, model: Any, target: Any, ids: Sequence[str], offset: str | None, reference: Any
) -> Layout:
    """Find the columns that the arguments name, and those that the model takes, in some rows."""
    known = list(to_frame(table).columns)
    named = {"target": target_names(target), "offset": target_names(offset), "ids": ids}
    for argument, wanted in named.items():
        among = table.column_names if argument == "ids" else known
        for name in wanted:
            if name not in among:
                raise ValueError(
                    f"{argument} names {show(name)}, which the source lacks. {suggestion(name, among)}"
                )
    columns = [
        name
        for name in known
        if name in named["target"] or name == offset or may_take(model, name, ids)
    ]
    types = {}
    for name in ids:
        kind = table.schema.field(name).type
        types[name] = kind.value_type if pa.types.is_dictionary(kind) else kind
    features = [name for name in columns if name not in (*named["target"], offset)]
    categories = {
        name: dtype
        for name, dtype in (reference.dtypes.items() if isinstance(reference, pd.DataFrame) else ())
        if name in features and isinstance(dtype, pd.CategoricalDtype)
        if dtype.categories.dtype.kind != "O"
    }
    return Layout(columns, target, types, offset, categories)
