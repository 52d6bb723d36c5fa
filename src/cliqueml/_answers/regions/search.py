"""Regions: rules on other columns that say where the model relies on a feature.

A rule is chosen on one part of the rows and confirmed on the rest. Both steps use the ranks of
absolute values and effects, and compare rows at like values of the feature itself, because a
row's value grows with the feature's own extremeness.

1. The rows are split in two at random, with `groups` kept together.
2. On the first part (at most 3,000 rows), up to 100 features are searched: those whose mean is at
   least 5% of the leader's, and a quarter of their own mean absolute value.
3. The search adds the ranks of the feature's absolute values and absolute effects, and takes out
   what the feature's own value explains. It then finds the best condition on another column. A
   second condition stays if it adds much. Each side holds at least 5% of the rows.
4. On the second part, rows are compared only with rows of a like value of the feature. Absolute
   values and absolute effects must each pass a rank test at 1%, divided among all the rules tried.
   Effects are free of the target's noise, so a region that is merely noisier fails. The mean value
   inside must be clearly above zero, and the ratio at least 1.25.
5. Trees bend a little even on additive data, so the target must bear the rule out, by the score
   test on up to 10,000 rows of both parts. Its direction is the feature's mean effect at like
   values inside the rule. For two classes, it runs on the chance and on the log-odds, and either
   will do.

A contrast is *large* if its ratio is 20, or if it is 1.75 and the rule explains 30% of the variance
of the values' ranks (18% if the rule is all but independent of the feature). A large one must pass
step 5 at 1%, and any other at 0.2%.

Step 5 needs `y`, and a predicted mean or the chance of one of two classes. Without those, only
large contrasts count. With several outputs, with `output=` one of more than two classes, or in a
file from 1.0.0, steps 3 and 4 also go without effects.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np

from cliqueml._answers.summary.means import ranking_of
from cliqueml._data.column import Column
from cliqueml._data.table import evenly_spaced
from cliqueml._question.tasks import SURVIVAL
from cliqueml._result.result import Result, cached
from cliqueml._stats import score_test
from cliqueml._stats.means import size_ratio
from cliqueml._stats.regions import Sides, confirmed_size, percentile_ranks
from cliqueml._stats.rules import Rule, Search
from cliqueml._stats.score_test import centred_within, strata_of
from cliqueml._stats.significance import mean_test
from cliqueml._stats.slices import halves, too_few
from cliqueml._typing import Array

#: The chance of any false region, shared among all the rules that are tried.
_ALPHA = 0.01
#: A feature matters if its mean is this share of the top one's, and of its own mean size.
_SHARE_OF_TOP = 0.05
_SHARE_OF_SIZE = 0.25
#: The level at which the target bears out each size of contrast.
_TARGET_ALPHAS = {"large": 0.01, "modest": 0.002}
_MOST_TARGET_ROWS = 10_000
_MOST_FEATURES = 100


@dataclass(frozen=True, eq=False)
class Region:
    """`inside` covers all rows; the ratio, interval and means come from the confirming rows.

    With `only_in_chance`, the target bears it out in the chance but not in the log-odds.
    """

    feature: Hashable
    rule: Rule
    inside: Array
    ratio: float
    interval: tuple[float, float]
    mean_inside: float
    mean_outside: float
    alternatives: tuple[Hashable, ...]
    only_in_chance: bool = False


@cached
def regions_of(result: Result) -> list[Region]:
    """Search every feature that matters. The masks cover the scored rows."""
    return feature_regions(result, None)


def feature_regions(result: Result, named: int | None) -> list[Region]:
    """Search the `named` feature, however small it is, or with None those that matter."""
    design = result.scored_design
    search_rows, confirm_rows = halves(design)
    if too_few(search_rows, confirm_rows):
        return []
    w = design.weights[search_rows]
    searched = result.scored[search_rows]
    held = result.scored[confirm_rows]
    chosen = _leading(result.values[searched], w) if named is None else [named]
    if not chosen:
        return []
    column_of = cache(partial(result.column, rows=result.scored))
    search = Search({name: column_of(name).take(search_rows) for name in result.rule_names}, w)
    confirming = design.take(confirm_rows)
    effects = result.effects if _effects_cover_values(result) else None
    has_target = (
        effects is not None and result.residuals is not None and result.run.loss != "pinball"
    )
    regions = []
    for f in chosen:
        own = result.columns[result.names[f]]
        matched = [_own_column(result, name) for name in own]
        ranks = percentile_ranks(np.abs(result.values[searched, f]))
        if effects is not None:
            ranks = ranks + percentile_ranks(np.abs(effects[searched, f]))
        # A group is matched on the column that explains most of its values.
        scores = [
            centred_within(ranks, strata_of(column.take(search_rows)), w) for column in matched
        ]
        best = int(np.argmin(np.var(scores, axis=1)))
        rules = search.rules(scores[best], own)
        strata = strata_of(matched[best].take(confirm_rows))
        values = result.values[held, f]
        for rule in rules:
            everywhere = rule.mask(column_of)
            inside = everywhere[confirm_rows]
            sides = Sides(inside, strata, confirming, _ALPHA / len(chosen) / len(rules))
            size = confirmed_size(values, None if effects is None else effects[held, f], sides)
            borne_out = {}
            if has_target and size:
                p_values = _target_test(result, f, matched[best], rule, column_of)
                borne_out = {scale: p for scale, p in p_values.items() if p < _TARGET_ALPHAS[size]}
            if borne_out or (size == "large" and not has_target):
                ratio, low, high = size_ratio(np.abs(values), inside, ~inside, confirming)
                a, b = sides.means(np.abs(values), confirming.weights)
                copies = search.near_copies(rule.conditions[0], own)
                worded = rule.worded(column_of)
                region = Region(
                    list(result.columns)[f], worded, everywhere, ratio, (low, high), a, b, copies
                )
                only_in_chance = _has_two_classes(result) and list(borne_out) == ["output"]
                regions.append(replace(region, only_in_chance=only_in_chance))
                break
    return sorted(regions, key=lambda region: (-region.ratio, -region.mean_inside))


def _has_two_classes(result: Result) -> bool:
    return result.task.has_classes and len(result.run.outputs) == 2


def _effects_cover_values(result: Result) -> bool:
    """Values cover every output, and effects only one, which may or may not stand for the rest."""
    is_one_output = len(result.run.outputs) == 1 or result.run.output is None
    stands_for_all = is_one_output or _has_two_classes(result) or result.task is SURVIVAL
    return stands_for_all and not result.are_pairs


def _own_column(result: Result, name: Hashable) -> Column:
    """Give what a feature's size follows: its value, or how far that is from similar rows'."""
    alone = [f for f, columns in enumerate(result.columns.values()) if columns == [name]]
    deviation = result.deviation(alone[0], result.scored) if alone else None
    return deviation or result.column(name, result.scored)


def _leading(values: Array, w: Array) -> list[int]:
    """Give the features that matter, most important first."""
    mean = np.average(values, 0, w)
    size = np.average(np.abs(values), 0, w)
    matters = (mean > _SHARE_OF_TOP * mean.max()) & (mean > _SHARE_OF_SIZE * size)
    return sorted(np.flatnonzero(matters).tolist(), key=lambda f: -mean[f])[:_MOST_FEATURES]


def _target_test(
    result: Result, f: int, own: Column, rule: Rule, column_of: Callable[[Hashable], Column]
) -> dict[str, float]:
    """Test, on each scale, that the target follows the effects inside, beyond any additive model.

    This is the score test of pairs, for a feature and a rule.
    """
    assert result.residuals is not None
    rows = np.flatnonzero(result.scored_design.weights > 0)
    rows = rows[evenly_spaced(len(rows), _MOST_TARGET_ROWS)]
    design = result.scored_design.take(rows)
    effects = result.matrix("effects")[result.scored[rows], f]
    prediction = result.followed_prediction[result.scored[rows]]
    truth = prediction + result.residuals[result.scored[rows]]
    inside = rule.mask(column_of)[rows]
    cells = strata_of(own.take(rows))
    curve = effects - centred_within(effects, cells, design.weights)
    for condition in rule.conditions:
        cells = 2 * cells + condition.mask(column_of(condition.column))[rows]
    # The mean effect at like values leaves out what the feature does with other columns.
    direction = inside * (effects - centred_within(effects, cells, design.weights))
    leaders = ranking_of(result).index[: score_test.MOST_FEATURES]
    members, *others = (
        result.columns[name][: score_test.MOST_COLUMNS] for name in (result.names[f], *leaders)
    )
    names = dict.fromkeys(chain(members, (one.column for one in rule.conditions), *others))
    # The prediction without the feature takes in what the other features do together.
    known = [inside, curve, prediction - effects]
    basis = score_test.additive_basis(known, (column_of(name).take(rows) for name in names))
    p_values = {}
    for scale in ["output", "log-odds"] if _has_two_classes(result) else ["output"]:
        left = score_test.beyond_additive(
            direction[:, None, None], truth[:, None], basis, design.weights, scale
        )
        p_values[scale] = float(mean_test(left.terms(), design, score_test.INFLATION)[1][0])
    return p_values
