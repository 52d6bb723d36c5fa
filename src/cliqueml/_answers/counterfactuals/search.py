"""A beam search. One sweep gives every single further change to each row in the beam.

A *slot* is one allowed value of one feature, counted along all of them. A *path* is a tuple of
slots, and a *change* maps the positions of columns to their new cells.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cliqueml._answers.counterfactuals.choices import Choices
from cliqueml._answers.counterfactuals.followers import Follower
from cliqueml._answers.counterfactuals.goal import Goal
from cliqueml._data.request_cells import as_cells
from cliqueml._data.requests import Schema
from cliqueml._data.table import Table
from cliqueml._engines.base import Block
from cliqueml._engines.prepared import Prepared
from cliqueml._question.reducers import Outputs
from cliqueml._typing import Array

#: The paths that a row keeps: those that came furthest, and those that came far for their cost.
FURTHEST = 16
THRIFTY = 8
#: How many are kept where no change has helped yet, so that nothing ranks them.
_ON_A_PLATEAU = 64
Change: TypeAlias = dict[int, Any]
Path: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Answer:
    """`changes` has one for each changed feature. `value` is the model's own output after them."""

    changes: list[Change]
    costs: list[float]
    value: float


def merged(changes: Sequence[Change]) -> Change:
    return {j: cell for change in changes for j, cell in change.items()}


@dataclass(eq=False)
class BeamSearch:
    """The search for the rows of one `table`. The engine of `prepared` runs on the `choices`."""

    prepared: Prepared
    choices: list[Choices]
    #: For each tied column among them, the columns that follow it.
    followers: Mapping[int, list[Follower]]
    schema: Schema
    goal: Goal
    table: Table
    offset: Array | None

    def __post_init__(self) -> None:
        choices = self.choices
        sizes = [len(one.changes) for one in choices]
        self.origins = np.cumsum([0, *sizes])
        self.features = np.repeat(np.arange(len(sizes)), sizes)
        self.changes = [change for one in choices for change in one.changes]
        self.places = np.concatenate([one.places[0] for one in choices])
        self.own_places = np.column_stack([one.own_places(self.table) for one in choices])
        self.costs = np.hstack([one.costs(self.table) for one in choices])

    def following(self, columns: Iterable[int]) -> list[int]:
        """Give the columns that follow any of these."""
        return [one.choices.columns[0] for j in columns for one in self.followers.get(j, [])]

    def changed(self, rows: Array, changes: Sequence[Change]) -> tuple[Table, Array]:
        """Build these rows, each with its change. Mark those in which the tied columns could follow."""
        touched: dict[int, list[int]] = {}
        for k, change in enumerate(changes):
            for j in change:
                touched.setdefault(j, []).append(k)
        own = {
            j: as_cells(self.table.series(j))[rows] for j in (*touched, *self.following(touched))
        }
        cells = {j: column.copy() for j, column in own.items()}
        is_possible = np.ones(len(rows), dtype=bool)
        for j, lines in touched.items():
            cells[j][lines] = new = np.fromiter((changes[k][j] for k in lines), dtype=object)
            for follower in self.followers.get(j, []):
                column = cells[follower.choices.columns[0]]
                column[lines], is_allowed = follower.after(own[j][lines], new, column[lines])
                is_possible[lines] &= is_allowed
        swaps = {}
        for j, column in cells.items():
            values = self.schema.types[j].cast(column)
            series = pd.Series(values, dtype=values.dtype)
            swaps[j] = (self.table.convert(j, series), np.arange(len(rows)))
        return self.table.take(rows, swaps), is_possible

    def predict(self, rows: Array, changes: Sequence[Change]) -> tuple[Array, Array, Array]:
        """Ask the model itself. Give the followed output, the progress, and whether the goal is met."""
        predictor = self.prepared.predictor
        table, is_possible = self.changed(rows, changes)
        everyone = np.arange(len(rows))
        build = partial(predictor.stage(table).batch, everyone, {})
        wants_labels = self.prepared.question.loss.uses_labels
        prediction, decision = predictor.respond(
            build, everyone, self.goal.followed.scale, wants_labels
        )
        own = self._shifted(Outputs(everyone, prediction, iter(()), decision=decision), rows)
        progress, meets = self.goal.judge(own.prediction, own.decision)
        progress = np.where(is_possible, progress, -np.inf)
        return self.goal.value(own.prediction), progress, meets & is_possible

    def _shifted(self, outputs: Outputs, rows: Array) -> Outputs:
        if self.prepared.shift is None or self.offset is None:
            return outputs
        return self.prepared.shift.of_outputs(outputs, self.offset[rows[outputs.rows]])

    def _change_of(self, path: Path) -> Change:
        return merged([self.changes[slot] for slot in path])

    def _sweep(self, rows: Array, paths: list[Path]) -> tuple[Array, Array]:
        """Give the progress ``(paths, slots)`` after each further change, and whether it meets the goal."""
        so_far = [self._change_of(path) for path in paths]
        table, is_possible = self.changed(rows, so_far)
        everyone = np.arange(len(rows))
        progress = np.empty((len(rows), len(self.changes)))
        meets = np.empty(progress.shape, dtype=bool)
        block = Block(table, everyone, None, None, is_checked=False)
        for outputs in self.prepared.engine.evaluate(block):
            outputs = self._shifted(outputs, rows)
            own = everyone[outputs.rows]
            progress[own] = self.goal.judge(outputs.prediction, outputs.decision)[0][:, None]
            meets[own] = False
            for changes in outputs.changes:
                entries, slots = changes.each_slot()
                slots += self.origins[changes.features.start + changes.cells // len(own)][entries]
                gains, hits = self.goal.judge(changes.outputs, changes.decision)
                if self.goal.bound is not None:  # The model's own predict must agree.
                    hits &= gains > self.prepared.engine.rounding(outputs.prediction)
                progress[own[changes.rows[entries]], slots] = gains[entries]
                meets[own[changes.rows[entries]], slots] = hits[entries]
        # An engine moves one feature at a time, so the model itself must try those with followers.
        tied = [slot for slot, change in enumerate(self.changes) if self.following(change)]
        if tied:
            tried = [change | self.changes[slot] for change in so_far for slot in tied]
            _, gains, hits = self.predict(np.repeat(rows, len(tied)), tried)
            progress[:, tied] = gains.reshape(len(rows), -1)
            meets[:, tied] = hits.reshape(len(rows), -1)
        return progress, meets & is_possible[:, None]

    def run(self, rows: Array, max_changes: int) -> dict[int, Answer]:
        """Give an answer for those of the `rows` that have one."""
        beams: dict[int, list[Path]] = {row: [()] for row in rows.tolist()}
        found: dict[int, Path] = {}
        for depth in range(1, max_changes + 1):
            if not beams:
                break
            sizes = [len(beam) for beam in beams.values()]
            paths = [path for beam in beams.values() for path in beam]
            swept = self._sweep(np.repeat(list(beams), sizes), paths)
            progress, meets = (np.split(one, np.cumsum(sizes)[:-1]) for one in swept)
            for (row, beam), gains, hits in zip(list(beams.items()), progress, meets, strict=True):
                del beams[row]
                costs = np.where(np.isneginf(gains), np.inf, self._costs(row, beam))
                prices = np.where(hits, costs, np.inf)
                line, slot = divmod(int(prices.argmin()), len(self.changes))
                if np.isfinite(prices[line, slot]):
                    found[row] = (*beam[line], slot)
                elif depth < max_changes and np.isfinite(costs).any():
                    beams[row] = self._next_beam(row, beam, costs, gains)
        return self._refined(found)

    def _costs(self, row: int, beam: list[Path]) -> Array:
        """Give the whole cost ``(paths, slots)`` with each further change. A column changes once."""
        costs = self.costs[row] + self.costs[row][np.array(beam, np.intp)].sum(axis=1)[:, None]
        for line, path in zip(costs, beam, strict=True):
            changed = self._change_of(path).keys()
            used = {*changed, *self.following(changed)}
            for f, choices in enumerate(self.choices if path else []):
                if used.intersection(choices.columns) or changed & set(
                    self.following(choices.columns)
                ):
                    line[self.origins[f] : self.origins[f + 1]] = np.inf
        return np.asarray(costs)

    def _next_beam(self, row: int, beam: list[Path], costs: Array, progress: Array) -> list[Path]:
        lines, slots = np.nonzero(np.isfinite(costs))
        cost = costs[lines, slots]
        gain = progress[lines, slots]
        # One for each feature and way, or level. Where none helps yet, the largest change may later.
        features = self.features[slots]
        moves = self.places[slots] - self.own_places[row, features]
        kinds = np.where(np.isnan(moves), slots, self.origins[features + 1] - 1 - (moves < 0))
        order = np.lexsort((-cost, -gain))
        firsts = np.unique((lines * len(self.changes) + kinds)[order], return_index=True)[1]
        furthest = order[np.sort(firsts)]
        order = np.lexsort((-gain, cost))
        front = order[np.diff(np.maximum.accumulate(gain[order]), prepend=-np.inf) > 0]
        thrifty = front[np.linspace(0, len(front) - 1, THRIFTY).astype(np.intp)]

        def distinct(picks: Array) -> list[Path]:
            return list(
                dict.fromkeys(tuple(sorted((*beam[lines[k]], int(slots[k])))) for k in picks)
            )

        is_flat = gain[furthest[:FURTHEST][-1]] == gain[furthest[0]]
        width = _ON_A_PLATEAU if is_flat else FURTHEST
        return list(dict.fromkeys(distinct(furthest[: 3 * width])[:width] + distinct(thrifty)))

    def _refined(self, found: dict[int, Path]) -> dict[int, Answer]:
        """Move each change in turn back towards the row's own value. Keep what the model confirms."""
        changes = {row: [self.changes[slot] for slot in path] for row, path in found.items()}
        costs = {row: self.costs[row, list(path)].tolist() for row, path in found.items()}
        answers = {}
        for turn in range(max(map(len, found.values()), default=0)):
            trials = [
                (row, *trial)
                for row, path in found.items()
                if turn < len(path)
                for trial in self._up_to(row, path[turn], can_drop=len(path) > 1)
            ]
            rest = {row: merged(own[:turn] + own[turn + 1 :]) for row, own in changes.items()}
            rows = np.array([row for row, _, _ in trials])
            values, _, holds = self.predict(rows, [rest[row] | change for row, change, _ in trials])
            passed = np.flatnonzero(holds)
            for k in passed[np.unique(rows[passed], return_index=True)[1]]:
                row, change, cost = trials[k]
                changes[row][turn] = change
                costs[row][turn] = cost
                answers[row] = Answer(changes[row], costs[row], values[k])
        return answers

    def _up_to(self, row: int, slot: int, can_drop: bool) -> list[tuple[Change, float]]:
        """Give the changes that could stand in for that to `slot`, and then it, with their costs."""
        f = self.features[slot]
        own = self.own_places[row, f]
        changes, places = self.choices[f].on_the_way(own, slot - self.origins[f])
        smaller = zip(changes, self.choices[f].shift(own, places).tolist(), strict=True)
        nothing: list[tuple[Change, float]] = [({}, 0.0)] * can_drop
        return [*nothing, *smaller, (self.changes[slot], self.costs[row, slot])]
