"""Probes that a row's output depends on that row alone, which every batch of a sweep assumes.

Only the predict engine needs them. The others compute each row by itself, and the run-time check
holds them to the model.

Random outputs, as from dropout, pass, and so does rounding. The probes can miss a dependence that
is below 0.1% of the outputs' spread (2% for a row's place), that a random model's noise hides, or
that only rare rows show. Estimators made only of scikit-learn's, scikit-survival's and the
boosters' own classes are probed only if they hold a function.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._engines.base import Setup
from cliqueml._models.libraries import is_known_estimator
from cliqueml._models.nesting import parts_of
from cliqueml._typing import Array

_ROWS = 64
#: A random model is called so often on each batch. A real gap's square is so many times its variance.
_REPEATS = 8
_BEYOND_NOISE = 50
#: What rounding may do, as shares of the outputs' spread and of their size. It can do more to a
#: row in another place, or in a batch of another size.
_IN_PLACE = (1e-3, 1e-6)
_ELSEWHERE = (2e-2, 1e-3)

_OTHER_ROWS = (
    "{} gives a row an output that depends on the other rows of its batch, or on their order, so "
    "the values would be wrong. Take any scaling, ranks, fill values or codes of levels from "
    "the training rows. Compute lags beforehand as columns, and put a torch module in eval mode. "
    "Return the rows in the order given. Failing that, pass a function that calls the model on "
    "one row at a time."
)
_POSITION = (
    "{} gives a row an output that depends on its place in the batch (the order of the rows, their "
    "number or their index), so the values would be wrong. Put all that it needs in columns of X."
)


def check_independent(setup: Setup, table: Table, rows: Array) -> None:
    """Refuse a model that fails a probe. `rows` are those of the table that it may explain."""
    if _has_only_library_code(setup.predictor.model):
        return
    rows = np.resize(rows[evenly_spaced(len(rows), _ROWS)], _ROWS)
    fault = None
    with setup.predictor.running(), np.errstate(all="ignore"):
        for swaps in (_mixed_slots(setup), {}):
            with suppress(Exception):  # The sweep reports the failures that matter.
                probes = type(table)(table.batch(rows, swaps), table.names)
                fault = _Probe(setup, probes, rows).fault()
                break
    if fault:
        raise ValueError(fault.format(setup.where))


def _has_only_library_code(model: Any) -> bool:
    """The libraries that we know predict row by row, unless they were handed a function."""
    if not is_known_estimator(model):
        return False
    return not any(callable(field) for part in parts_of(model) for field in vars(part).values())


def _mixed_slots(setup: Setup) -> dict[int, Any]:
    """Spread each feature over its grid, gaps included, so that even one row gives many."""
    rng = np.random.default_rng(0)
    swaps: dict[int, Any] = {}
    for grid in setup.replacement.grids:
        if len(grid.weights) > 1:
            slots = np.resize(evenly_spaced(len(grid.weights), _ROWS), _ROWS)
            swaps |= grid.swaps(rng.permutation(slots))
    return swaps


class _Probe:
    """Compares the outputs for some rows with those for the same rows in other batches."""

    def __init__(self, setup: Setup, table: Table, rows: Array) -> None:
        self.setup = setup
        self.table = setup.predictor.stage(table)
        self.rows = rows
        self.everyone = np.arange(len(rows))
        self.own = self._outputs(self.everyone)

    def fault(self) -> str | None:
        # Rows with like outputs keep their places, and copies of the outermost take the others.
        ranked = np.argsort(self.own[:, self.own.std(axis=0).argmax()], kind="stable")
        for kept in (*np.split(ranked, 2), ranked[:1], ranked[-1:]):
            picks = np.full(_ROWS, ranked[0] if ranked[0] in kept else ranked[-1])
            picks[kept] = kept
            if self._share_moved(picks, kept, _IN_PLACE) > 0:
                return _OTHER_ROWS
        # Rounding may also break a few ties differently.
        few = np.arange(_ROWS // 4)
        if self._share_moved(few[::-1], few, _ELSEWHERE) > 1 / 3 and not self._is_seeded_noise():
            return _POSITION
        return None

    def _outputs(self, picks: Array, first_label: int = 0) -> Array:
        def build() -> Any:
            batch = self.table.batch(picks, {})
            if isinstance(batch, pd.DataFrame):
                batch.index = pd.RangeIndex(first_label, first_label + len(picks))
            return batch

        setup = self.setup
        found = setup.predictor.respond(build, self.rows[picks], setup.scale, setup.with_labels)
        return np.hstack([part for part in found if part is not None])

    def _share_moved(self, picks: Array, places: Array, rounding: tuple[float, float]) -> float:
        """Give the share of these places in a batch whose output is not their row's own."""
        rows = picks[places]
        slack = rounding[0] * self.own.std(axis=0) + rounding[1] * np.abs(self.own[rows])
        try:
            if (np.abs(self._outputs(picks)[places] - self.own[rows]) <= slack).all():
                return 0.0
            runs = [
                (self._outputs(self.everyone)[rows], self._outputs(picks)[places])
                for _ in range(_REPEATS)
            ]
        except Exception:  # A batch that it cannot take, such as one without some level.
            return 0.0
        gaps = np.abs(np.subtract(*np.mean(runs, axis=0)))
        variance = np.var(runs, axis=0, ddof=1).sum(axis=0) / _REPEATS
        if np.square(gaps).sum() <= _BEYOND_NOISE * variance.sum():
            return 0.0
        return float((gaps > slack).any(axis=1).mean())

    def _is_seeded_noise(self) -> bool:
        """A model that seeds itself in each call scatters copies of a row, whatever their labels."""
        copies = np.repeat(self.everyone[:4], _ROWS)
        with suppress(Exception):
            if np.allclose(self._outputs(self.everyone, first_label=1), self.own):
                outputs = self._outputs(copies).reshape(4, _ROWS, -1)
                # For independent draws this is 2. A trend gives about 0, and an alternation 4.
                ratio = np.square(np.diff(outputs, axis=1)).mean() / outputs.var(axis=1).mean()
                return bool(1 < ratio < 3)
        return False
