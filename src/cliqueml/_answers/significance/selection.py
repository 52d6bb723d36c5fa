"""Choose features so that a model of only those is as accurate as one of all."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._data.table import evenly_spaced
from cliqueml._result.result import Result
from cliqueml._stats.association import associations
from cliqueml._typing import Array

#: Fewer features are as good if their rise in loss, plus two standard errors, is under this share of it.
_MOST_RISE = 0.01
#: A feature that is not significant may still be added: with a p-value under this,
_PROMISING = 0.05
#: or if it goes with the target by this many standard errors.
_RELATED = 3
_MOST_ROWS = 5000


def enough_features(
    result: Result, tests: pd.DataFrame, losses_with: Callable[[list[Hashable]], Array]
) -> list[Hashable]:
    """Keep the significant features, and add the next best until the model loses no accuracy.

    `losses_with` gives each row's cross-validated loss under a model of some features. Each try adds
    twice as many as the last.
    """
    kept = list(tests.index[tests.selected])
    others = tests.p_value[~tests.selected].sort_values(kind="stable")
    spare = [
        name for name, p in others.items() if p < _PROMISING or _goes_with_target(result, name)
    ]
    if not kept:
        score = result.run.main_score
        if score is None or score["skill"] <= 0:
            return []
        kept, spare = spare[:1] or [others.index[0]], spare[1:]
    count = 0
    while count < len(spare) and not _is_as_good(result, losses_with([*kept, *spare[:count]])):
        count = 2 * count or 1
    return [*kept, *spare[:count]]


def _goes_with_target(result: Result, feature: Hashable) -> bool:
    """A model may need a feature that it does not clearly rely on, if others can stand in for it."""
    if result.adjusted is not None:  # Over time, any slow column goes with a target that drifts.
        return False
    rows = result.weighted_rows[evenly_spaced(len(result.weighted_rows), _MOST_ROWS)]
    targets = pd.DataFrame(result.target).iloc[rows]
    targets = targets.astype("category") if result.task.has_classes else targets
    columns = [column_from_series(one, name) for name, one in targets.items()]
    found = associations([result.column(result.columns[feature][0], rows), *columns])[0, 1:]
    return bool(found.max() > _RELATED / np.sqrt(result.design.take(rows).n_units()))


def _is_as_good(result: Result, losses: Array) -> bool:
    design = result.scored_design
    shares = design.weights / design.weights.sum()
    before = result.baseline_loss[result.scored]
    rises = losses[result.scored] - before
    deviations = shares * (rises - shares @ rises)
    by_draw = deviations if design.groups is None else np.bincount(design.groups + 1, deviations)
    return bool(shares @ rises + 2 * np.linalg.norm(by_draw) <= _MOST_RISE * abs(shares @ before))
