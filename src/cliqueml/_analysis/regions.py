"""Regions: rules on other columns that say where the model relies on a feature.

A rule is chosen on one part of the rows and confirmed on the rest. Both steps use the ranks of
absolute values and effects, and compare rows at like values of the feature itself, because a
row's value grows with the feature's own extremeness.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._analysis.contrasts import size_ratio
from cliqueml._analysis.means import Design, mean_interval
from cliqueml._analysis.rules import Rule, Search
from cliqueml._analysis.significance import mean_test
from cliqueml._data.column import Column
from cliqueml._data.table import evenly_spaced
from cliqueml._method import score_test
from cliqueml._method.score_test import centred_within, strata_of
from cliqueml._typing import Array

#: The chance of any false region, shared among all the rules that are tried.
_ALPHA = 0.01
#: The least ratio of sizes, both overall and at like values of the feature.
_SMALLEST_RATIO = 1.25
#: A feature matters if its mean is this share of the top one's, and of its own mean size.
_SHARE_OF_TOP = 0.05
_SHARE_OF_SIZE = 0.25
#: The share of the comparison that must remain once rows are matched on the feature.
_LEAST_OVERLAP = 0.25
#: Trees bend a little even on additive data, most at the edges and along correlated columns.
#: A contrast is large, and so seldom such a bend, at this ratio. It must also explain a good share
#: of the ranks' variance; or a fair share, if it is all but independent of the feature; or have a
#: ratio that no such bend reaches. Where no target can bear a rule out, nothing less counts.
_LARGE_RATIO = 1.75
_GOOD_SHARE = 0.3
_FAIR_SHARE = 0.18
_INDEPENDENT_OVERLAP = 0.85
_SHARP_RATIO = 20
#: The level at which the target bears out each size of contrast.
_TARGET_ALPHAS = {"large": 0.01, "modest": 0.002}
_MOST_TARGET_ROWS = 10_000
_FEWEST_ROWS = 60
#: With fewer groups than this, even a large contrast often fails the test.
_FEW_GROUPS = 30
_MOST_SEARCH_ROWS = 3000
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


@dataclass(frozen=True)
class Evidence:
    """`values` and `effects` are ``(rows, features)``, or ``(rows,)`` for one feature.

    `outcomes`, ``(rows, 2)``, are the prediction that the effects move, and its target.
    """

    values: Array
    effects: Array | None = None
    outcomes: Array | None = None
    are_chances: bool = False

    def take(self, rows: Array, f: int) -> "Evidence":
        effects = None if self.effects is None else self.effects[rows, f]
        return Evidence(self.values[rows, f], effects)


def find_regions(
    evidence: Evidence,
    features: Mapping[Hashable, list[Hashable]],
    named: int | None,
    names: Sequence[Hashable],
    column_of: Callable[[Hashable], Column],
    own_column: Callable[[Hashable], Column],
    design: Design,
) -> list[Region]:
    """Search the `named` feature or, with None, those that matter.

    `column_of` gives any of the columns in `names`, for rules. `own_column` gives, for any column
    of a feature, the values on which that feature's rows are matched.
    """
    search_rows, confirm_rows = halves(design)
    if too_few(search_rows, confirm_rows):
        return []
    w = design.weights[search_rows]
    chosen = _leading(evidence.values[search_rows], w) if named is None else [named]
    if not chosen:
        return []
    column_of = cache(column_of)
    search = Search({name: column_of(name).take(search_rows) for name in names}, w)
    confirming = design.take(confirm_rows)
    labels = list(features)
    target = (
        None if evidence.outcomes is None else _TargetTest(evidence, features, column_of, design)
    )
    regions = []
    for f in chosen:
        own = features[labels[f]]
        matched = [own_column(name) for name in own]
        part = evidence.take(search_rows, f)
        ranks = _ranks(np.abs(part.values))
        if part.effects is not None:
            ranks = ranks + _ranks(np.abs(part.effects))
        # A group is matched on the column that explains most of its values.
        scores = [
            centred_within(ranks, strata_of(column.take(search_rows)), w) for column in matched
        ]
        best = int(np.argmin(np.var(scores, axis=1)))
        rules = search.rules(scores[best], own)
        strata = strata_of(matched[best].take(confirm_rows))
        held = evidence.take(confirm_rows, f)
        sizes = np.abs(held.values)
        for rule in rules:
            everywhere = rule.mask(column_of)
            inside = everywhere[confirm_rows]
            comparison = _Comparison(inside, strata, confirming, _ALPHA / len(chosen) / len(rules))
            size = _confirmed_size(held, comparison)
            scales = target.scales(f, matched[best], rule, size) if target and size else []
            if scales or (size == "large" and not target):
                ratio, low, high = size_ratio(sizes, inside, ~inside, confirming)
                a, b = comparison.means(sizes, confirming.weights)
                copies = search.near_copies(rule.conditions[0], own)
                worded = rule.worded(column_of)
                region = Region(labels[f], worded, everywhere, ratio, (low, high), a, b, copies)
                only_in_chance = evidence.are_chances and scales == ["output"]
                regions.append(replace(region, only_in_chance=only_in_chance))
                break
    return sorted(regions, key=lambda region: (-region.ratio, -region.mean_inside))


def shortage(design: Design) -> str | None:
    """Say why these rows are too few to confirm a region, if they are."""
    n_rows = np.count_nonzero(design.weights)
    remedy = "In Python, contrast compares sides of your own choice."
    if n_rows < _FEWEST_ROWS:
        return (
            f"Finding regions takes at least {_FEWEST_ROWS} rows, and only {n_rows} have values "
            f"and a weight above zero. {remedy}"
        )
    search_rows, confirm_rows = halves(design)
    if design.groups is None:
        return None
    n_groups = len(np.unique(design.groups[design.weights > 0]))
    if too_few(search_rows, confirm_rows):
        return (
            f"Finding regions takes two parts of at least {_FEWEST_ROWS // 2} rows, but keeping "
            f"groups together leaves {min(len(search_rows), len(confirm_rows))} in one. {remedy}"
        )
    if n_groups < _FEW_GROUPS:
        n_confirming = len(np.unique(design.groups[confirm_rows]))
        return (
            f"The rows come in only {n_groups} groups, of which {n_confirming} can confirm a rule. "
            f"Each counts as one draw, so with fewer than {_FEW_GROUPS} groups even a large "
            f"contrast can be missed. {remedy}"
        )
    return None


def too_few(search_rows: Array, confirm_rows: Array) -> bool:
    return 2 * min(len(search_rows), len(confirm_rows)) < _FEWEST_ROWS


def _leading(values: Array, w: Array) -> list[int]:
    """Give the features that matter, most important first."""
    mean = np.average(values, 0, w)
    size = np.average(np.abs(values), 0, w)
    matters = (mean > _SHARE_OF_TOP * mean.max()) & (mean > _SHARE_OF_SIZE * size)
    return sorted(np.flatnonzero(matters).tolist(), key=lambda f: -mean[f])[:_MOST_FEATURES]


def halves(design: Design) -> tuple[Array, Array]:
    """Split the weighted rows in two, keeping groups together."""
    rows = np.flatnonzero(design.weights > 0)
    rng = np.random.default_rng(0)
    if not len(rows):
        return rows, rows
    unit = np.arange(len(rows)) if design.groups is None else pd.factorize(design.groups[rows])[0]
    order = rng.permutation(unit.max() + 1)
    counts = np.bincount(unit)[order]
    searching = np.isin(unit, order[np.cumsum(counts) - counts / 2 <= len(rows) / 2])
    return np.sort(rng.permutation(rows[searching])[:_MOST_SEARCH_ROWS]), rows[~searching]


def _ranks(values: Array) -> Array:
    return np.asarray(pd.Series(values).rank(pct=True))


@dataclass(frozen=True)
class _Comparison:
    """The rows inside a rule against those outside, within strata, at the level `alpha`."""

    inside: Array
    strata: Array
    design: Design
    alpha: float

    def centred(self, values: Array) -> Array:
        return centred_within(values, self.strata, self.design.weights)

    @cached_property
    def lean(self) -> Array:
        return self.centred(self.inside * 1.0)

    @cached_property
    def matching(self) -> Array:
        """Weights that give both sides the same mix of strata."""
        return np.asarray(self.design.weights * np.abs(self.lean))

    @cached_property
    def overlap(self) -> float:
        """The share of the comparison that remains within strata."""
        w = self.design.weights
        return float(np.average(self.lean**2, weights=w) / np.cov(self.inside, aweights=w, ddof=0))

    def means(self, values: Array, w: Array) -> tuple[float, float]:
        high, low = (np.average(values[s], weights=w[s]) for s in (self.inside, ~self.inside))
        return float(high), float(low)

    def explained(self, score: Array) -> float:
        """Give the share of a score's variance that the rule explains."""
        w = self.design.weights
        moments = np.cov(self.lean, score, aweights=w, ddof=0)
        return float(moments[0, 1] ** 2 / moments[0, 0] / moments[1, 1])

    def is_higher(self, score: Array) -> bool:
        """Test that a score is higher inside."""
        terms = self.design.per_unit(self.design.weights * self.lean * self.centred(score))
        if len(terms) < 3 or not terms.std():
            return False
        # Centring within strata uses up rows, which would otherwise flatter the test.
        kept = 1 - len(np.unique(self.strata)) / len(score)
        z = terms.mean() / terms.std(ddof=1) * np.sqrt(len(terms) * kept)
        return bool(special.stdtr(len(terms) - 1, -z) < self.alpha)


def _confirmed_size(held: Evidence, sides: _Comparison) -> str | None:
    """Say whether the contrast is "large" or "modest", if the feature surely matters more inside."""
    inside = sides.inside
    if min(inside.sum(), (~inside).sum()) < 5 or sides.overlap < _LEAST_OVERLAP:
        return None
    sizes = np.abs(held.values)
    ranks = _ranks(sizes)
    if not sides.is_higher(ranks):
        return None
    # Values also grow with the target's noise, and effects do not.
    if held.effects is not None and not sides.is_higher(_ranks(np.abs(held.effects))):
        return None
    # A useless feature has large values of both signs wherever the model is unsure.
    _, least_mean, _ = mean_interval(held.values[inside, None], sides.design.take(inside))
    if not least_mean[0] > 0:
        return None
    overall, lower_bound, _ = size_ratio(sizes, inside, ~inside, sides.design)
    high, low = sides.means(sizes, sides.matching)
    matched = high / low if low else np.inf
    ratio = min(overall, matched)
    if not (lower_bound > 1 and ratio >= _SMALLEST_RATIO):
        return None
    needed = _FAIR_SHARE if sides.overlap >= _INDEPENDENT_OVERLAP else _GOOD_SHARE
    is_clear = sides.explained(ranks) >= needed or matched >= _SHARP_RATIO
    return "large" if ratio >= _LARGE_RATIO and is_clear else "modest"


@dataclass(frozen=True)
class _TargetTest:
    """The score test of pairs, for a feature and a rule."""

    evidence: Evidence
    features: Mapping[Hashable, list[Hashable]]
    column_of: Callable[[Hashable], Column]
    design: Design

    @cached_property
    def leaders(self) -> list[Hashable]:
        order = np.argsort(-self.design.weights @ self.evidence.values, kind="stable")
        groups = list(self.features.values())
        leading = order[: score_test.MOST_FEATURES]
        return [name for f in leading for name in groups[f][: score_test.MOST_COLUMNS]]

    def scales(self, f: int, own: Column, rule: Rule, size: str) -> list[str]:
        """Name the scales on which the target follows the effects inside, beyond any additive model."""
        evidence = self.evidence
        assert evidence.effects is not None
        assert evidence.outcomes is not None
        rows = np.flatnonzero(self.design.weights > 0)
        rows = rows[evenly_spaced(len(rows), _MOST_TARGET_ROWS)]
        design = self.design.take(rows)
        effects = evidence.effects[rows, f]
        prediction, truth = evidence.outcomes[rows].T
        inside = rule.mask(self.column_of)[rows]
        cells = strata_of(own.take(rows))
        curve = effects - centred_within(effects, cells, design.weights)
        for condition in rule.conditions:
            cells = 2 * cells + condition.mask(self.column_of(condition.column))[rows]
        # The mean effect at like values leaves out what the feature does with other columns.
        direction = inside * (effects - centred_within(effects, cells, design.weights))
        members = list(self.features.values())[f][: score_test.MOST_COLUMNS]
        names = dict.fromkeys([*members, *(one.column for one in rule.conditions), *self.leaders])
        # The prediction without the feature takes in what the other features do together.
        known = [inside, curve, prediction - effects]
        basis = score_test.additive_basis(known, (self.column_of(n).take(rows) for n in names))
        found = []
        for scale in ["output", "log-odds"] if evidence.are_chances else ["output"]:
            left = score_test.beyond_additive(
                direction[:, None, None], truth[:, None], basis, design.weights, scale
            )
            _, p_value = mean_test(left.terms(), design, score_test.INFLATION)
            found += [scale] * bool(p_value[0] < _TARGET_ALPHAS[size])
        return found


def region_table(regions: Sequence[Region], sentence: Callable[[Region], str]) -> pd.DataFrame:
    lines = []
    for region in regions:
        low, high = region.interval
        line = vars(region) | region.rule.table_columns(region.inside)
        line |= {"mean_abs_inside": region.mean_inside, "mean_abs_outside": region.mean_outside}
        lines.append(line | {"ci_low": low, "ci_high": high, "sentence": sentence(region)})
    columns = [
        "feature", "by", "threshold", "rule", "ratio", "ci_low", "ci_high", "n_inside",
        "n_outside", "mean_abs_inside", "mean_abs_outside", "by2", "threshold2", "alternatives",
        "sentence",
    ]  # fmt: skip
    return pd.DataFrame(lines, columns=columns)
