"""`Explainer.transform`: explain a frame where it lives, and give one of the same kind."""

import hashlib
import pickle
import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from cliqueml._data.requests import as_request
from cliqueml._messages import listing, show, suggestion
from cliqueml._models.nesting import package_of
from cliqueml._typing import Array

if TYPE_CHECKING:
    from cliqueml._api.explainer import Explainer

#: The explainers that this worker has loaded, by the digest of their pickle, with the newest last.
_LOADED: dict[str, "Explainer"] = {}
_MOST_LOADED = 4
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Scoring:
    """`what` names the explainer's method. It takes the `inputs`, and gives the `features`."""

    what: str
    inputs: Sequence[Hashable]
    features: Sequence[Hashable]
    keep: Sequence[Hashable]
    offset: Any

    def run(self, explainer: "Explainer", X: Any) -> Any:
        library = package_of(X)
        if library in ("dask", "dask_expr", "pyspark"):
            self._check_columns(list(X.columns), self._needed(X.columns))
            if self.what == "shapley":
                explainer._splitting.check_is_exact()
            return (self._on_spark if library == "pyspark" else self._on_dask)(explainer, X)
        frame = nw.from_native(X, pass_through=True)
        if isinstance(X, pd.DataFrame) or not isinstance(frame, nw.DataFrame):
            shown = X if isinstance(X, pd.DataFrame) else as_request(X).to_pandas()
            return self._of_pandas(explainer, X, shown)
        self._check_columns(frame.columns)
        columns = {str(name): frame[str(name)] for name in self.keep}
        found = self._matrix(explainer, X, len(frame))
        columns |= dict(zip(map(str, self.features), found.T.copy(), strict=True))
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    def _needed(self, columns: Sequence[Hashable]) -> list[Hashable]:
        """Give the columns that the workers must read. A model without names takes all the others."""
        if not isinstance(self.offset, str | int | float | None):
            raise TypeError("For a lazy frame, offset must be a number or name a column.")
        inputs = self.inputs or [name for name in columns if name not in (*self.keep, self.offset)]
        return [*inputs, *([self.offset] if isinstance(self.offset, str) else [])]

    def _check_columns(self, columns: Sequence[Hashable], needed: Sequence[Hashable] = ()) -> None:
        if absent := [name for name in needed if name not in columns]:
            raise ValueError(f"X lacks these columns that the model needs: {listing(absent)}.")
        for name in self.keep:
            if name not in columns:
                raise ValueError(
                    f"keep names {show(name)}, which X lacks. {suggestion(name, columns)}"
                )
            if name in self.features:
                raise ValueError(
                    f"keep names {show(name)}, but the result has a column of that name for the "
                    "feature. Copy it to a column of another name, and keep that."
                )

    def _matrix(self, explainer: "Explainer", X: Any, n_rows: int) -> Array:
        if not n_rows:
            return np.empty((0, len(self.features)))
        if not self.inputs and self.keep and isinstance(X, pd.DataFrame):
            X = X[self._needed(list(X.columns))]
        offset = self.offset
        offset = np.full(n_rows, offset) if isinstance(offset, int | float) else offset
        return np.asarray(getattr(explainer, self.what)(X, offset=offset))

    def _of_pandas(self, explainer: "Explainer", X: Any, shown: pd.DataFrame) -> pd.DataFrame:
        self._check_columns(list(shown.columns))
        names = pd.Index(list(self.features), tupleize_cols=False)
        found = pd.DataFrame(self._matrix(explainer, X, len(shown)), shown.index, names)
        for k, name in enumerate(self.keep):
            found.insert(k, name, shown[name].array)
        return found

    def of_partition(self, part: pd.DataFrame, pickled: tuple[str, bytes]) -> pd.DataFrame:
        return self._of_pandas(_loaded(*pickled), part, part)

    def _on_dask(self, explainer: "Explainer", X: Any) -> Any:
        import cloudpickle

        pickled = _with_digest(cloudpickle.dumps(explainer))
        X = X[list(dict.fromkeys([*self._needed(X.columns), *self.keep]))]
        meta = X._meta[list(self.keep)].reindex(columns=[*self.keep, *self.features])
        return X.map_partitions(partial(self.of_partition, pickled=pickled), meta=meta)

    def _on_spark(self, explainer: "Explainer", X: Any) -> Any:
        from pyspark import cloudpickle
        from pyspark.sql import types

        pickled = _with_digest(cloudpickle.dumps(explainer))

        names = list(dict.fromkeys([*self._needed(X.columns), *self.keep]))
        sent_as = {name: f"c{k}" for k, name in enumerate(names)}  # Spark fails on some names.
        # pandas would round long integers beside a null, so those travel as text.
        own = {name: X.schema[name] for name in self.keep}
        longs = [k for k, one in own.items() if one.nullable and one.dataType == types.LongType()]
        X = X.toDF(*(sent_as.get(name, f"unused{k}") for k, name in enumerate(X.columns)))
        sent = X.select(list(sent_as.values()))
        sent = sent.withColumns({sent_as[k]: sent[sent_as[k]].cast("string") for k in longs})
        fields = [sent.schema[sent_as[name]] for name in self.keep]
        fields += [
            types.StructField(f"f{k}", types.DoubleType()) for k, _ in enumerate(self.features)
        ]
        schema = types.StructType(fields)

        def explain(parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for part in parts:
                found = self.of_partition(part.set_axis(names, axis=1), pickled)
                yield found.set_axis(schema.names, axis=1)

        found = sent.mapInPandas(explain, schema)
        found = found.withColumns({sent_as[k]: found[sent_as[k]].cast("long") for k in longs})
        return found.toDF(*map(str, [*self.keep, *self.features]))


def _with_digest(data: bytes) -> tuple[str, bytes]:
    return hashlib.sha256(data).hexdigest(), data


def _loaded(digest: str, data: bytes) -> "Explainer":
    with _LOADING:
        if digest not in _LOADED:
            _LOADED[digest] = pickle.loads(data)
            for old in list(_LOADED)[:-_MOST_LOADED]:
                del _LOADED[old]
        return _LOADED[digest]
