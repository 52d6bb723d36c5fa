"""The plain data behind an `Explanation`, and views of it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_numbers, column_from_series
from cliqueml._data.frames import PandasTable
from cliqueml._data.table import evenly_spaced
from cliqueml._data.target import class_positions, labels_of
from cliqueml._messages import check_choice
from cliqueml._note import Note, option
from cliqueml._question.question import leading_class
from cliqueml._question.survival import check_outcomes, mean_survival
from cliqueml._question.tasks import ANOMALY, SURVIVAL, TASKS, Task
from cliqueml._result.mean_curves import MeanCurves
from cliqueml._result.run import Run
from cliqueml._stats.means import Design, weigh_rows
from cliqueml._typing import Array

_DIGESTED_ROWS = 200
#: The fields that have a column for each feature.
BY_FEATURE = ("values", "stderr", "effects", "centres", "adjusted", "firm")
#: The fields of Shapley values, besides their matrix.
OF_SHAPLEY = ("base_value", "typical_prediction", "shapley_factor")
Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Result:
    """`columns` maps each feature to its columns in `data`; `library` is the caller's frame type.

    A file of format version 1 has no `effects` and `predictions`. One before version 3, pairs, and a
    run whose rows have grids of their own have no `changes` and `curves`.
    """

    values: Array
    baseline_loss: Array
    fold: Array
    stderr: Array | None
    weights: Array | None
    groups: Array | None
    data: pd.DataFrame
    target: pd.Series | pd.DataFrame | None
    columns: dict[Hashable, list[Hashable]]
    library: str
    engine: str
    run: Run
    notes: tuple[Note, ...]
    effects: Array | None = None
    predictions: Array | None = None
    #: If the effects are on a link scale, the followed output ``(rows,)`` on that scale.
    link_predictions: Array | None = None
    #: What each step between a feature's kept values does to each row, ``(rows, steps)``.
    changes: Array | None = None
    curves: MeanCurves | None = None
    #: With ``stability=``, whether each effect's sign should survive a new training sample.
    firm: Array | None = None
    #: On a conditional grid, the typical value ``(rows, features)`` in rows like each.
    centres: Array | None = None
    #: With the `base_value` ``(rows,)``, a row's Shapley values add up to its followed score.
    shapley: Array | None = None
    base_value: Array | None = None
    #: The followed prediction ``(rows,)`` at the reference's mean score, and what a row's Shapley
    #: values are multiplied by to be in its units.
    typical_prediction: Array | None = None
    shapley_factor: Array | None = None
    #: The line of the file on which each row stands, if the command read one.
    lines: Array | None = None
    pairs: Result | None = None
    #: Of pairs: the columns of each member.
    members: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    #: What the tests use in place of the values: for pairs, and for rows in time.
    adjusted: Array | None = None
    #: If some columns are tied, the fields in which the result of their sets differs from this one.
    of_sets: dict[str, Any] | None = None
    #: In a result that is only for showing, the reader's words for the names that it had.
    labels: dict[str, str] = field(default_factory=dict)
    #: The answers of `cached` functions. A changed copy starts without any.
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for array in self._row_arrays().values():
            array.flags.writeable = False

    def _row_arrays(self) -> dict[str, Any]:
        """Give the fields that hold arrays, all of which have an entry for each row."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, rows: Array) -> Result:
        arrays = {name: array[rows] for name, array in self._row_arrays().items()}
        target = None if self.target is None else self.target.iloc[rows]
        pairs = None if self.pairs is None else self.pairs.take(rows)
        of_sets = self.together.take(rows).own_fields() if self.together else None
        data = self.data.iloc[rows]
        return replace(self, data=data, target=target, pairs=pairs, of_sets=of_sets, **arrays)

    def own_fields(self) -> dict[str, Any]:
        """Give the fields that depend on which features were swept."""
        return {name: getattr(self, name) for name in (*BY_FEATURE, "columns", "changes", "curves")}

    @cached_property
    def together(self) -> Result | None:
        """The result whose features are the sets of tied columns."""
        if self.of_sets is None:
            return None
        own = self.of_sets | self._shapley_of(self.of_sets["columns"])
        return replace(self, **own, of_sets=None, pairs=None)

    def _shapley_of(self, features: dict[Hashable, list[Hashable]]) -> dict[str, Any]:
        """Add up the values of each one's members. Those of any other features join the base."""
        if self.shapley is None:
            return {}
        place = {columns[0]: f for f, columns in enumerate(self.columns.values())}
        members = [[place[name] for name in own if name in place] for own in features.values()]
        sums = np.column_stack([self.shapley[:, own].sum(axis=1) for own in members])
        others = np.delete(self.shapley, np.concatenate(members), axis=1).sum(axis=1)
        return {"shapley": sums, "base_value": self.base_value + others}

    @cached_property
    def in_sets(self) -> Result:
        """The result that findings speak of: each set of tied columns in place of its members.

        A detector's columns stay apart, since one that breaks its tie is what makes a row unusual.
        """
        sets = self.together
        if sets is None or self.task is ANOMALY:
            return self
        set_of = {one: k for k, columns in enumerate(sets.columns.values()) for one in columns}
        places: list[tuple[Any, int, Hashable]] = []
        for f, (name, (first, *others)) in enumerate(self.columns.items()):
            is_tied = first in set_of and not others
            places.append(
                (sets, set_of[first], sets.names[set_of[first]]) if is_tied else (self, f, name)
            )
        parts = {name: (owner, f) for owner, f, name in places}
        own: dict[str, Any] = {"changes": None, "curves": None}
        for name in BY_FEATURE:
            if getattr(self, name) is not None:
                own[name] = np.column_stack([getattr(one, name)[:, f] for one, f in parts.values()])
        if self.curves is not None:
            own["curves"] = MeanCurves.of_parts([(one.curves, f) for one, f in parts.values()])
            own["changes"] = np.hstack(
                [one.changes[:, one.curves.steps[f]] for one, f in parts.values()]
            )
        columns = {name: owner.columns[name] for name, (owner, _) in parts.items()}
        return replace(self, **own, **self._shapley_of(columns), columns=columns, of_sets=None)

    def is_set(self, f: int) -> bool:
        """Say whether a feature is a set of tied columns, rather than a group of the caller's."""
        return not self.are_pairs and self.columns[self.names[f]] in self.run.collinear_sets

    def select(self, rows: Array) -> Result:
        """Take rows, and record that the model's score is still that of the whole run."""
        taken = self.take(rows)
        if np.array_equal(np.sort(rows), np.arange(len(self.fold))):
            return taken
        run = self.run
        if run.selected_from is None:
            run = replace(run, selected_from=len(self.fold), run_digest=self._digest())
        curves = self.curves and replace(self.curves, exact=False)
        pairs = self.pairs and self.pairs.select(rows)
        of_sets = self.together.select(rows).own_fields() if self.together else None
        return replace(taken, run=run, curves=curves, pairs=pairs, of_sets=of_sets)

    def _digest(self) -> str | None:
        """Identify a run with groups."""
        if self.groups is None:
            return None
        parts = (self.groups, self.values[evenly_spaced(len(self.fold), _DIGESTED_ROWS)])
        digest = hashlib.sha256(b"".join(part.astype(np.float64).tobytes() for part in parts))
        return digest.hexdigest()[:16]

    @property
    def are_pairs(self) -> bool:
        return bool(self.members)

    def title(self, f: int) -> str:
        name = self.names[f]
        return " × ".join(map(str, name)) if self.are_pairs else str(name)

    @property
    def task(self) -> Task:
        return TASKS[self.run.task]

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index(list(self.columns), name="feature", tupleize_cols=False)

    @cached_property
    def table(self) -> PandasTable:
        return PandasTable(self.data, list(self.data.columns))

    @cached_property
    def scored(self) -> Array:
        return np.flatnonzero(self.fold >= 0)

    @cached_property
    def sample_design(self) -> Design:
        """The rows' own weights and groups, without any class weights."""
        weights = np.ones(len(self.fold)) if self.weights is None else self.weights
        return Design(weights, self.groups)

    @cached_property
    def design(self) -> Design:
        if by_class := self.run.class_weight:
            return Design(weigh_rows(by_class, self.true_classes, self.weights), self.groups)
        return self.sample_design

    @property
    def scored_design(self) -> Design:
        return self.design.take(self.scored)

    @cached_property
    def weighted_rows(self) -> Array:
        """The scored rows whose weight is above zero."""
        return self.scored[self.design.weights[self.scored] > 0]

    @cached_property
    def rule_names(self) -> list[Hashable]:
        """The columns that the model takes."""
        return [name for name in self.table.names if name not in self.run.unused_columns]

    @cached_property
    def true_classes(self) -> Array:
        assert self.target is not None
        classes = np.array(self.run.classes, dtype=object)
        return class_positions(labels_of(self.target), classes)

    @cached_property
    def residuals(self) -> Array | None:
        """The target less the followed prediction ``(rows,)``, where one target is on its scale."""
        if self.effects is None or not isinstance(self.target, pd.Series):
            return None
        if self.run.scale == "label" or np.isnan(self.followed_truth).all():
            return None
        return np.asarray(self.followed_truth - self.followed_prediction)

    def position(self, feature: Hashable) -> int:
        return list(self.columns).index(feature)

    def series(self, name: Hashable) -> pd.Series:
        """Give a column of the data, indexed by position."""
        series = self.table.series(self.table.position(name, "data"))
        series.name = name
        return series

    def column(self, name: Hashable, rows: Array) -> Column:
        series = self.data.iloc[:, self.table.position(name, "data")]
        return column_from_series(series.iloc[rows], name)

    def first_column(self, f: int, rows: Array) -> Column:
        return self.column(self.columns[self.names[f]][0], rows)

    def deviation(self, f: int, rows: Array) -> Column | None:
        """On a conditional grid, give how far a number lies from that of similar rows."""
        if self.centres is None or np.isnan(self.centres[:, f]).all():
            return None
        own = self.first_column(f, rows).floats()
        return column_from_numbers(own - self.centres[rows, f])

    def matrix(self, what: str) -> Array:
        """Give the "values", the "effects" or the "shapley" values, as ``(rows, features)``."""
        if check_choice("what", what, ["values", "effects", "shapley"]) == "values":
            return self.values
        if what == "shapley":
            if self.shapley is None:
                advice = f"Explain again with {option('shapley', True)}."
                why = "Pairs have none." if self.are_pairs else advice
                raise ValueError(f"This explanation has no Shapley values. {why}")
            return self.shapley
        if self.effects is None:
            raise ValueError(
                "This result was made by cliqueml 1.0.0, which kept no effects or predictions. "
                "Run the explanation again to get them."
            )
        return self.effects

    @cached_property
    def followed(self) -> Array:
        """The column of the outputs that each row's effects follow, ``(rows,)``."""
        self.matrix("effects")
        output = self.run.output
        if output is not None:
            own = output if self.against is None else output[0]
            return np.full(len(self.fold), self.run.outputs.index(own))
        if self.target is None:
            return leading_class(np.asarray(self.predictions))
        return self.true_classes

    @cached_property
    def against(self) -> int | None:
        """The column of the outputs that is taken from the followed one."""
        output = self.run.output
        is_pair = isinstance(output, tuple) and output not in self.run.outputs
        return self.run.outputs.index(self.run.output[1]) if is_pair else None

    @cached_property
    def followed_prediction(self) -> Array:
        """The prediction that each row's effects move, ``(rows,)``, on the response scale."""
        columns = self.followed
        outputs = np.asarray(self.predictions).reshape(len(columns), len(self.run.outputs))
        if self.task is SURVIVAL:
            return mean_survival(outputs, np.array(self.run.times))
        other = 0 if self.against is None else outputs[:, self.against]
        return np.asarray(outputs[np.arange(len(columns)), columns] - other)

    @cached_property
    def followed_truth(self) -> Array:
        """What the followed prediction aims at ``(rows,)``, or NaN if no target is on its scale."""
        is_one_output = self.run.output is not None and self.against is None
        has_scale = self.run.scale in ("prediction", "probability", "label")
        if self.target is None or not is_one_output or not has_scale:
            return np.full(len(self.fold), np.nan)
        if self.task.has_classes:
            return np.asarray(self.true_classes == self.followed, dtype=float)
        targets = pd.DataFrame(self.target).to_numpy(float)
        return targets[:, self.followed[0] if targets.shape[1] > 1 else 0]

    @cached_property
    def outcomes(self) -> Array:
        """The times and events of a survival target, ``(rows, 2)``."""
        assert self.target is not None
        return check_outcomes(labels_of(self.target))

    @property
    def scored_values(self) -> Array:
        return self.values if len(self.scored) == len(self.values) else self.values[self.scored]


def cached(function: Callable[[Result], Found]) -> Callable[[Result], Found]:
    """Compute a slow answer once for each result."""

    @wraps(function)
    def remembering(result: Result) -> Found:
        if function.__name__ not in result.cache:
            result.cache[function.__name__] = function(result)
        answer: Found = result.cache[function.__name__]
        return answer

    return remembering
