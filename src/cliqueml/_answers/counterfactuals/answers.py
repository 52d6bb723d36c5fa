"""Search a request's rows, and give the answers as a table with sentences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.counterfactuals.choices import Choices
from cliqueml._answers.counterfactuals.followers import Follower
from cliqueml._answers.counterfactuals.goal import Goal
from cliqueml._answers.counterfactuals.search import FURTHEST, THRIFTY, Answer, BeamSearch, merged
from cliqueml._answers.formatting import cell_text, joined, number, told_apart, value_text
from cliqueml._data.request_cells import as_cells
from cliqueml._data.requests import Schema
from cliqueml._data.table import Table
from cliqueml._engines.prepared import Prepared
from cliqueml._question.tasks import ANOMALY
from cliqueml._stats.typical import Typical
from cliqueml._sweep.limits import MOST_PREDICTIONS
from cliqueml._typing import Array

MOST_CHANGES = 10
#: What the search holds for one slot of one path.
_SLOT_BYTES = 100
_COLUMNS = ["found", "changes", "n_changes", "prediction", "cost", "sentence"]


def check_size(n_rows: int, choices: list[Choices], max_changes: int) -> None:
    n_paths = 1 + (FURTHEST + THRIFTY) * (min(max_changes, len(choices)) - 1)
    n_tried = n_rows * n_paths * sum(len(one.changes) for one in choices)
    if n_tried > MOST_PREDICTIONS:
        raise ValueError(
            f"This search could try {n_tried:,} changed rows; the limit is {MOST_PREDICTIONS:,}. "
            "Pass fewer rows, name fewer features in vary, or lower max_changes."
        )


@dataclass(frozen=True)
class Request:
    """One goal within one set of limits. Its model is `prepared` on the grids of the `choices`."""

    prepared: Prepared
    choices: list[Choices]
    followers: dict[int, list[Follower]]
    schema: Schema
    goal: Goal
    max_changes: int
    typical: Typical | None

    def answer(self, table: Table, offset: Array | None, task_bytes: int) -> pd.DataFrame:
        n_slots = sum(len(one.changes) for one in self.choices)
        row_bytes = (FURTHEST + THRIFTY) * (_SLOT_BYTES * n_slots + 3 * table.row_bytes())
        step = max(1, 4 * task_bytes // row_bytes)
        lines = []
        for first in range(0, table.n_rows, step):
            rows = np.arange(first, min(first + step, table.n_rows))
            part = table if len(rows) == table.n_rows else table.take(rows)
            own = None if offset is None else offset[rows]
            with self.prepared.predictor.running():
                lines += self._lines(
                    BeamSearch(
                        self.prepared,
                        self.choices,
                        self.followers,
                        self.schema,
                        self.goal,
                        part,
                        own,
                    )
                )
        return pd.DataFrame(lines, columns=_COLUMNS)

    def _lines(self, search: BeamSearch) -> list[tuple[Any, ...]]:
        everyone = np.arange(search.table.n_rows)
        values, _, is_met = search.predict(everyone, [{}] * len(everyone))
        answers = search.run(everyone[~is_met], self.max_changes)
        lines: list[tuple[Any, ...]] = [
            (met, {}, 0, value, 0.0 if met else np.nan, self._unchanged(value, met))
            for value, met in zip(values, is_met, strict=True)
        ]
        if not answers:
            return lines
        changes = [
            merged(answers[row].changes if row in answers else []) for row in everyone.tolist()
        ]
        tables = (search.table, search.changed(everyone, changes)[0])
        moved = [list(dict.fromkeys([*change, *search.following(change)])) for change in changes]
        touched = {j for columns in moved for j in columns}
        old, new = ({j: as_cells(one.series(j)) for j in touched} for one in tables)
        odd_before, odd = (
            {} if self.typical is None else self.typical.unusual(one) for one in tables
        )
        names = search.table.names
        levels = {j for j in touched if search.table.column(j).kind == "level"}
        for row, answer in answers.items():
            columns = [j for j in moved[row] if _differs(old[j][row], new[j][row])]
            ifs = [_were(names[j], old[j][row], new[j][row], j in levels) for j in columns]
            unusual = [names[j] for j in columns if j in odd and odd[j][row] > odd_before[j][row]]
            sentence = self._sentence(ifs, values[row], answer, unusual)
            found = {names[j]: new[j][row] for j in columns}
            n_changes = sum(map(bool, answer.changes))
            lines[row] = (True, found, n_changes, answer.value, sum(answer.costs), sentence)
        return lines

    @property
    def _output(self) -> str:
        followed = self.goal.followed
        if self.prepared.predictor.task is ANOMALY:
            return "the anomaly score"
        if followed.scale == "survival":
            span = f"{number(followed.labels[0])} and {number(followed.label)}"
            return f"the mean survival time (counted between {span})"
        if followed.scale == "prediction" and len(followed.labels) == 1:
            return "the prediction"
        lead = {"probability": "the chance of", "prediction": "output"}.get(
            followed.scale, "the score of"
        )
        columns = [k for k in (followed.column, followed.against) if k is not None]
        if followed.scale != "prediction" and not isinstance(followed.labels[0], str):
            lead += " class" if followed.task.has_classes else " label"
        return " less ".join(f"{lead} {cell_text(followed.labels[k])}" for k in columns)

    def _figure(self, value: float, is_bound: bool = False) -> str:
        """Write an output with enough digits to show on which side of the bound it lies."""
        is_chance = self.goal.followed.scale == "probability"
        bound = np.inf if self.goal.bound is None else self.goal.bound
        digits = 12 if is_bound else 3
        while digits < 12 and abs(float(f"{value:.{digits}g}") - value) >= abs(value - bound):
            digits += 1
        return f"{number(100 * value, digits)}%" if is_chance else number(value, digits)

    def _unchanged(self, value: float, is_met: bool) -> str:
        changes = "1 change" if self.max_changes == 1 else f"{self.max_changes} changes"
        nothing = f"Nothing was found within {changes}"
        if self.goal.bound is None:
            label = cell_text(self.goal.followed.label)
            if is_met:
                return f"No change is needed: the model already chooses {label}."
            return f"{nothing} that makes the model choose {label}."
        side = "above" if self.goal.side > 0 else "below"
        wanted = f"{side} {self._figure(self.goal.bound, is_bound=True)}"
        if is_met:
            return (
                f"No change is needed: {self._output} is {self._figure(value)}, which is {wanted}."
            )
        return f"{nothing} that brings {self._output} from {self._figure(value)} to {wanted}."

    def _sentence(self, ifs: list[str], before: float, answer: Answer, unusual: list[Any]) -> str:
        outcome = f"{self._output} would be {self._figure(answer.value)} rather than {self._figure(before)}"
        if self.goal.bound is None:
            choice = f"the model would choose {cell_text(self.goal.followed.label)}"
            outcome = (
                f"{choice}, and {outcome}" if self.goal.followed.scale == "probability" else choice
            )
        doubt = ""
        if unusual:
            doubt = (
                f" The changed row is unlike the reference: its {joined(unusual)} would be unusual "
                "beside its other values, so the model may be guessing."
            )
        return f"If {joined(ifs)}, {outcome}.{doubt}"


def _differs(old: Any, new: Any) -> bool:
    return not pd.isna(new) and (pd.isna(old) or old != new)


def _were(name: Any, old: Any, new: Any, are_levels: bool) -> str:
    """The new value is written in full, since a rounded one might miss the goal."""
    in_full = value_text(new, are_levels)
    if isinstance(new, float) and new % 1:
        in_full = str(np.float32(new) if float(np.float32(new)) == new else new)
    return f"{name} were {in_full} rather than {told_apart(old, new, are_levels)[0]}"
