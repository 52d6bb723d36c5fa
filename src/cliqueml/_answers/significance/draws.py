"""Which rows count as one draw in tests and intervals, and what the tests compare each row with.

In a time series, any slow column can stand in for the date, and so looks useful. The tests then
replace a feature only with values from the row's own stretch of time, and count that stretch once.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cliqueml._grids.replacements import build_replacement
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._note import Note
from cliqueml._question.tasks import ANOMALY, SURVIVAL
from cliqueml._stats.copies import find_copies
from cliqueml._stats.timelines import Timeline, timelines
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

#: The chance that independent errors are taken to persist, which costs the tests only some power.
_LEVEL = 0.02
#: The same where the target itself persists, since a slow column may then have taken up the drift.
_LEVEL_IF_TARGET_PERSISTS = 0.3
_FEWEST_ROWS = 30
#: An unrelated slow column hardly ever lowers the loss by this many times the drift that is left.
_DWARFS = 14


@dataclass(frozen=True)
class Draws:
    """`groups` numbers the rows that count as one draw. Tests use `tested` in place of the values."""

    groups: Array | None
    tested: Array | None = None
    note: Note | None = None


def find_draws(answers: Answers) -> Draws:
    """The caller's own groups always stay the draws."""
    held_out = answers.held_out
    data = held_out.data
    target = held_out.target
    scored = answers.scored
    if target is None or target.task is ANOMALY or len(scored) < _FEWEST_ROWS:
        return Draws(data.groups)
    cv = held_out.fitting["cv"]
    draws = Draws(data.groups)
    copies = None
    if data.groups is None and not isinstance(cv, str):  # A splitter may have parted the copies.
        copies = find_copies(data.table, target.values)
    if copies is not None:
        kept = "stay in one fold and " * (cv is not None)
        finding = (
            f"Only {copies.max() + 1:,} of the {len(copies):,} rows are distinct, so a row's copies "
            f"{kept}count as one draw in tests and intervals."
        )
        draws = Draws(copies, note=Note("copies", finding, is_caution=False))
    if target.task is SURVIVAL or cv == "oob":
        return draws

    in_order = Timeline("the order of the rows", np.arange(data.table.n_rows))
    dates = list(timelines(data.table)) if data.groups is None or isinstance(cv, str) else []
    forward = [one for one in [*dates, in_order] if _only_looks_back(one, held_out.folds)]
    unmixed = [one for one in dates if data.groups is None and not _mixes(held_out, one)]
    distinct = scored if copies is None else np.unique(copies, return_index=True)[1]
    if forward:
        parts = [([fold], fold.test_rows, fold.train_rows) for fold in held_out.folds]
        finding = (
            "Each model trained only on earlier rows, so the tests replace a feature only with the "
            "values in those rows."
        )
        tested = _values_on_local_grids(answers, parts)
        draws = Draws(draws.groups, tested, Note("earlier_rows", finding, is_caution=False))
    level = _LEVEL_IF_TARGET_PERSISTS if "folds_along" in held_out.fitting else _LEVEL
    for timeline in forward or unmixed:
        if timeline.take(distinct).persists(_errors(answers)[distinct], level):
            return _by_stretch(timeline, answers, draws.tested)
    return draws


def _mixes(held_out: HeldOut, timeline: Timeline) -> bool:
    """Say whether the models trained on rows just before and after those that they explain."""
    fold = held_out.folds[0]
    if fold.train_rows is None or held_out.fitting.get("folds_along") == timeline.name:
        return False
    return timeline.is_mixed(fold.train_rows, fold.test_rows)


def _only_looks_back(timeline: Timeline, folds: list[Fold]) -> bool:
    steps = timeline.steps
    return all(
        one.train_rows is not None and steps[one.train_rows].max() < steps[one.test_rows].min()
        for one in folds
    )


def _errors(answers: Answers) -> Array:
    """Give the residuals ``(rows, outputs)``, or the target itself if it is on another scale."""
    assert answers.held_out.target is not None
    truth = answers.held_out.target.truth()
    if answers.sweeper.question.scale == "margin":
        return truth
    return np.asarray(truth - answers.prediction)


def _by_stretch(timeline: Timeline, answers: Answers, wide: Array | None) -> Draws:
    """Test within stretches of time. A feature that dwarfs the drift keeps its `wide` values."""
    scored = answers.scored
    data = answers.held_out.data
    wide = answers.values if wide is None else wide
    stretches = np.full(len(answers.fold), -1)
    stretches[scored] = timeline.take(scored).stretches()
    members = [np.flatnonzero(stretches == k) for k in range(stretches.max() + 1)]
    tested = _values_on_local_grids(answers, [(answers.held_out.folds, r, r) for r in members])
    drift = _persistent_share(_errors(answers)[scored], stretches[scored])
    dwarfs = wide[scored].mean(axis=0) > _DWARFS * drift * answers.baseline_loss[scored].mean()
    tested = np.where(dwarfs, wide, tested)
    finding = (
        f"The model's errors persist along {timeline.name}, so the tests do not credit a feature "
        "for merely following that drift."
    )
    if data.groups is None:
        finding += f" Tests and intervals count each of the {len(members)} stretches as one draw."
    groups = stretches if data.groups is None else data.groups
    return Draws(groups, tested, Note("stretches", finding, is_caution=False))


def _persistent_share(errors: Array, stretches: Array) -> float:
    """Give the share of the squared errors that the stretches' own mean errors make up."""
    sizes = np.bincount(stretches)
    between = sum((np.bincount(stretches, column) ** 2 / sizes).sum() for column in errors.T)
    return float(between / np.square(errors).sum())


def _values_on_local_grids(
    answers: Answers, parts: Iterable[tuple[list[Fold], Array, Array | None]]
) -> Array:
    """Compute the values again. Each part has some folds, rows to explain, and rows for their grids."""
    held_out = answers.held_out
    sweeper = replace(answers.sweeper.quiet(), n_rows=answers.sweeper.n_rows or len(answers.fold))
    features = [grid.feature for grid in sweeper.grids]
    n_grid = max(2, sweeper.options.n_grid)
    sums = np.zeros(answers.values.shape)
    counts = np.zeros((len(sums), 1))
    for folds, rows, donors in parts:
        assert donors is not None
        grids = build_replacement(held_out.table.take(donors), features, "weighted", n_grid, 0)
        part = replace(held_out, folds=folds).take(rows)
        sums[rows] += (
            sweeper.with_grids(grids).sweep(part, ["values"], checked=sweeper.engine).values
        )
        counts[rows] += 1
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))
