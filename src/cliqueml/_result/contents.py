"""The plain data behind an `Explanation`."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.means import Design, summarise, weigh_rows
from cliqueml._analysis.regions import Evidence, Region, find_regions, shortage
from cliqueml._data.column import Column, column_from_numbers, column_from_series
from cliqueml._data.frames import PandasTable
from cliqueml._data.inputs import as_pandas
from cliqueml._data.table import evenly_spaced
from cliqueml._data.target import MAX_CLASSES, class_positions, labels_of
from cliqueml._messages import check_choice, show, suggestion
from cliqueml._method.question import leading_class
from cliqueml._method.survival import check_outcomes, mean_survival
from cliqueml._method.tasks import REGRESSION, SURVIVAL, TASKS, Task
from cliqueml._note import Note
from cliqueml._result.mean_curves import MeanCurves
from cliqueml._typing import Array, Settings

_DIGESTED_ROWS = 200
_HELD_OUT = "In the whole result, fold >= 0 marks the rows that were."


@dataclass(frozen=True, eq=False)
class Contents:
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
    settings: Settings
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
    #: The line of the file on which each row stands, if the command read one.
    lines: Array | None = None
    pairs: Contents | None = None
    #: Of pairs: the columns of each member.
    members: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    #: What the tests use in place of the values: for pairs, and for rows in time.
    adjusted: Array | None = None

    def __post_init__(self) -> None:
        for array in self._row_arrays().values():
            array.flags.writeable = False

    def _row_arrays(self) -> dict[str, Any]:
        """Give the fields that hold arrays, all of which have an entry for each row."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, rows: Array) -> Contents:
        arrays = {name: array[rows] for name, array in self._row_arrays().items()}
        target = None if self.target is None else self.target.iloc[rows]
        pairs = None if self.pairs is None else self.pairs.take(rows)
        return replace(self, data=self.data.iloc[rows], target=target, pairs=pairs, **arrays)

    def select(self, rows: Array) -> Contents:
        """Take rows, and record that the model's score is still that of the whole run."""
        taken = self.take(rows)
        if np.array_equal(np.sort(rows), np.arange(len(self.fold))):
            return taken
        settings = self.settings.copy()
        if "selected_from" not in settings and self.groups is not None:
            parts = (self.groups, self.values[evenly_spaced(len(self.fold), _DIGESTED_ROWS)])
            digest = hashlib.sha256(b"".join(part.astype(np.float64).tobytes() for part in parts))
            settings["run_digest"] = digest.hexdigest()[:16]
        settings.setdefault("selected_from", len(self.fold))
        curves = self.curves and replace(self.curves, exact=False)
        pairs = self.pairs and self.pairs.select(rows)
        return replace(taken, settings=settings, curves=curves, pairs=pairs)

    def median(self, values: Array, rows: Array) -> float:
        """Give the median of ``values[rows]``, by the rows' own weights if they have any."""
        weights = self.sample_design.weights[rows]
        if not np.ptp(weights):
            return float(np.median(values[rows]))
        return float(np.quantile(values[rows], 0.5, weights=weights, method="inverted_cdf"))

    def in_unit(self, unit: str | None) -> Contents:
        """Give the same result, to be worded with the target's unit."""
        if unit is None:
            return self
        settings = self.settings.copy()
        settings["unit"] = check_unit(unit)
        if self.task not in (REGRESSION, SURVIVAL):
            raise ValueError(
                f"unit= is for a numeric target or a survival time, and the task is "
                f"{self.task.title}. Leave it out."
            )
        worded = replace(self, settings=settings, pairs=self.pairs and self.pairs.in_unit(unit))
        vars(worded)["searches"] = self.searches
        return worded

    @property
    def are_pairs(self) -> bool:
        return bool(self.members)

    def title(self, f: int) -> str:
        name = self.names[f]
        return " × ".join(map(str, name)) if self.are_pairs else str(name)

    @property
    def task(self) -> Task:
        return TASKS[self.settings["task"]]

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
        if by_class := self.settings.get("class_weight"):
            return Design(weigh_rows(by_class, self.true_classes, self.weights), self.groups)
        return self.sample_design

    @property
    def scored_design(self) -> Design:
        return self.design.take(self.scored)

    @cached_property
    def weighted_rows(self) -> Array:
        """The scored rows whose weight is above zero."""
        return self.scored[self.design.weights[self.scored] > 0]

    def summarise(self, rows: Array) -> pd.DataFrame:
        """Give the mean values of these rows with their intervals, most important first."""
        values = self.values if len(rows) == len(self.values) else self.values[rows]
        design = self.design.take(rows)
        table = summarise(values, design, self.names)
        total = design.weights @ self.baseline_loss[rows]
        table["relative"] = table["mean"] * (design.weights.sum() / total if total > 0 else np.nan)
        return table

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return self.summarise(self.scored)

    @cached_property
    def rounding(self) -> float:
        """The size up to which a mean loss or value is only rounding error.

        It follows the loss, unless the model is exact and its loss is itself rounding error.
        """
        if not len(self.scored):
            return 0.0
        score = self.settings["score"]
        if score is not None and score["metric"] == "R²" and score["value"] > 1 - 1e-14:
            return 1e-12 * float(np.abs(self.scored_values).mean(axis=0).max())
        return 1e-13 * float(np.median(np.abs(self.baseline_loss[self.scored])))

    @cached_property
    def searches(self) -> dict[Hashable, list[Any]]:
        """What the slow searches have found: regions by feature, and "failures"."""
        return {}

    def regions(self, f: int | None = None) -> list[Region]:
        """Give the regions of feature `f`, or of all. Their masks cover the scored rows."""
        if f not in self.searches:
            self.searches[f] = find_regions(
                self._evidence(),
                self.columns,
                f,
                self.rule_names,
                column_of=partial(self.column, rows=self.scored),
                own_column=self._own_column,
                design=self.scored_design,
            )
        return self.searches[f]

    @cached_property
    def rule_names(self) -> list[Hashable]:
        """The columns that the model takes."""
        return [name for name in self.table.names if name not in self.settings["unused_columns"]]

    def _own_column(self, name: Hashable) -> Column:
        """Give what a feature's size follows: its value, or how far that is from similar rows'."""
        alone = [f for f, columns in enumerate(self.columns.values()) if columns == [name]]
        deviation = self.deviation(alone[0], self.scored) if alone else None
        return deviation or self.column(name, self.scored)

    def why_no_regions(self) -> str | None:
        """Say why a search may have found nothing, if the rows or groups are too few."""
        return shortage(self.scored_design)

    def _evidence(self) -> Evidence:
        """Give what the scored rows offer to a search for regions."""
        if self.effects is None or self.are_pairs:
            return Evidence(self.scored_values)
        outputs = self.settings["outputs"]
        follows_own_class = self.settings["output"] is None
        two_classes = self.task.has_classes and len(outputs) == 2
        if len(outputs) > 1 and not (follows_own_class or two_classes or self.task is SURVIVAL):
            return Evidence(self.scored_values)  # Values cover every output, and effects only one.
        rows = self.scored if len(self.scored) < len(self.fold) else slice(None)
        found = Evidence(self.scored_values, self.effects[rows])
        if self.residuals is None or self.settings["loss"] == "pinball":
            return found
        prediction = self.followed_prediction
        outcomes = np.column_stack([prediction, prediction + self.residuals])
        return replace(found, outcomes=outcomes[rows], are_chances=two_classes)

    @cached_property
    def true_classes(self) -> Array:
        assert self.target is not None
        classes = np.array(self.settings["classes"], dtype=object)
        return class_positions(labels_of(self.target), classes)

    @cached_property
    def residuals(self) -> Array | None:
        """The target less the followed prediction ``(rows,)``, where one target is on its scale."""
        if self.effects is None or not isinstance(self.target, pd.Series):
            return None
        if self.settings["scale"] == "label" or np.isnan(self.followed_truth).all():
            return None
        return np.asarray(self.followed_truth - self.followed_prediction)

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
        """Give the "values" or the "effects", as ``(rows, features)``."""
        if check_choice("what", what, ["values", "effects"]) == "values":
            return self.values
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
        output = self.settings["output"]
        if output is not None:
            own = output if self.against is None else output[0]
            return np.full(len(self.fold), self.settings["outputs"].index(own))
        if self.target is None:
            return leading_class(np.asarray(self.predictions))
        return self.true_classes

    @cached_property
    def against(self) -> int | None:
        """The column of the outputs that is taken from the followed one."""
        output = self.settings.get("output")
        is_pair = isinstance(output, tuple) and output not in self.settings["outputs"]
        return self.settings["outputs"].index(self.settings["output"][1]) if is_pair else None

    @cached_property
    def followed_prediction(self) -> Array:
        """The prediction that each row's effects move, ``(rows,)``, on the response scale."""
        columns = self.followed
        outputs = np.asarray(self.predictions).reshape(len(columns), len(self.settings["outputs"]))
        if self.task is SURVIVAL:
            return mean_survival(outputs, np.array(self.settings["times"]))
        other = 0 if self.against is None else outputs[:, self.against]
        return np.asarray(outputs[np.arange(len(columns)), columns] - other)

    @cached_property
    def followed_truth(self) -> Array:
        """What the followed prediction aims at ``(rows,)``, or NaN if no target is on its scale."""
        is_one_output = self.settings["output"] is not None and self.against is None
        has_scale = self.settings["scale"] in ("prediction", "probability", "label")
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

    def outcome(self, i: int) -> dict[Hashable, Any]:
        """Give a row's followed "output", its "prediction", and the "truth" if it is known."""
        column = self.followed[i]
        truth = None
        if self.target is not None:
            labels = pd.DataFrame(self.target).iloc[i].tolist()
            truth = labels[0 if len(labels) == 1 else min(column, len(labels) - 1)]
            if self.against is not None and len(labels) > 1:
                truth -= labels[self.against]
            if self.task is SURVIVAL:
                truth = tuple(self.outcomes[i].tolist())
        output = (
            self.settings["outputs"][column] if self.against is None else self.settings["output"]
        )
        return {"output": output, "prediction": float(self.followed_prediction[i]), "truth": truth}

    @property
    def scored_values(self) -> Array:
        return self.values if len(self.scored) == len(self.values) else self.values[self.scored]

    def position(self, feature: Any) -> int:
        """Find a feature by name or, when no name is an integer, by position."""
        names = list(self.columns)
        if self.are_pairs and isinstance(feature, tuple | list):
            feature = tuple(feature if tuple(feature) in names else feature[::-1])
        if pd.api.types.is_hashable(feature) and feature in self.columns:
            return names.index(feature)
        are_numbered = any(isinstance(name, Integral) for name in names)
        if isinstance(feature, Integral) and not are_numbered and 0 <= int(feature) < len(names):
            return int(feature)
        raise ValueError(
            f"{show(feature)} is not an explained feature. {suggestion(feature, names)}"
        )

    def row(self, row: Any) -> int:
        """Check the position of a row that has values."""
        n = len(self.fold)
        if isinstance(row, bool) or not isinstance(row, Integral):
            raise TypeError(
                f"row must be a position; got {show(row)}. For a label, select it with loc[label] first."
            )
        if not -n <= int(row) < n:
            raise RowError(f"row must be a position from 0 to {n - 1:,}; got {row}.")
        if self.fold[int(row)] < 0:
            raise ValueError(f"Row {row} was never held out, so it has no values. {_HELD_OUT}")
        return int(row) % n

    def why_no_values(self) -> str | None:
        """Say so if no split held out any of these rows, such as the start of a time series."""
        if len(self.scored) or not len(self.fold):
            return None
        return f"The selected rows were never held out, so they have no values. {_HELD_OUT}"

    def variable(self, by: Any, argument: str) -> pd.Series:
        """Resolve a column of the data, the target, or one value per row. The index is by position."""
        if pd.api.types.is_list_like(by) and not self.table.has(by):
            found = as_pandas(by, self.table, argument)
            if isinstance(found, pd.DataFrame):
                raise ValueError(
                    f"{argument} must hold one value per row; got shape {found.shape}."
                )
            return found
        target = self.target
        if not self.table.has(by) and target is not None:
            if self.task is SURVIVAL and by == "target":
                kinds = np.where(self.outcomes[:, 1], "event", "censored")
                return pd.Series(kinds, name="outcome", dtype="category")
            if isinstance(target, pd.DataFrame) and by in target.columns:
                return pd.Series(target[by]).reset_index(drop=True)
            if isinstance(target, pd.Series) and by in ("target", "class", target.name):
                named = pd.Series(target, name="target" if target.name is None else target.name)
                named = named.astype("category") if self.task.has_classes else named
                return named.reset_index(drop=True)
        j = self.table.position(by, argument)
        series = self.table.series(j)
        series.name = self.table.names[j]
        return series

    def cohort(self, by: Any) -> pd.Series:
        """Resolve a variable whose distinct values are classes or cohorts."""
        found = self.variable(by, "by")
        n = found.nunique()
        if n > MAX_CLASSES or (found.dtype.kind == "f" and n > max(20, len(found) // 4)):
            raise ValueError(
                f"by has {n:,} distinct values, too many for cohorts. Bin it first, as in "
                "by=pandas.qcut(column, 4), or use contrast."
            )
        return found


def check_unit(unit: Any) -> str:
    if not isinstance(unit, str) or not unit.strip():
        raise ValueError(f"unit= must be text such as '$', 'MPa' or 'days'; got {show(unit)}.")
    return " ".join(unit.split())


class RowError(IndexError, ValueError):
    """A row position is out of range."""
