"""Regions: rules on other columns that say where the model relies on a feature.

A rule is chosen on one part of the rows and confirmed on the rest. Both steps use the ranks of
absolute values, and compare rows at like values of the feature itself, because a row's value
grows with the feature's own extremeness.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._analysis.contrasts import size_ratio
from cliqueml._analysis.means import Design
from cliqueml._analysis.rules import Rule
from cliqueml._analysis.search import Search
from cliqueml._data.column import Column
from cliqueml._typing import Array

#: The chance of any false region, shared among all the rules that are tried.
_ALPHA = 0.01
#: The least ratio of sizes, both overall and at like values of the feature.
_SMALLEST_RATIO = 1.75
#: A feature matters if its mean is this share of the top one's, and of its own mean size.
_SHARE_OF_TOP = 0.05
_SHARE_OF_SIZE = 0.25
#: The share of the comparison that must remain once rows are matched on the feature.
_LEAST_OVERLAP = 0.25
#: Trees bend a little even on additive data, most at the edges and along correlated columns.
#: So a rule must explain a good share of the ranks' variance; or a fair share, if it is all but
#: independent of the feature; or have a ratio that no such bend reaches.
_GOOD_SHARE = 0.3
_FAIR_SHARE = 0.14
_INDEPENDENT_OVERLAP = 0.85
_SHARP_RATIO = 20
FEWEST_ROWS = 60
_MOST_SEARCH_ROWS = 3000
_MOST_FEATURES = 100


@dataclass(frozen=True, eq=False)
class Region:
    """`inside` covers all rows; the ratio, interval and means come from the confirming rows."""

    feature: Hashable
    rule: Rule
    inside: Array
    ratio: float
    interval: tuple[float, float]
    mean_inside: float
    mean_outside: float
    alternatives: tuple[Hashable, ...]

    @property
    def sentence(self) -> str:
        if np.isinf(self.ratio):
            return f"{self.feature} matters only where {self.rule}"
        return f"{self.feature} matters {format_ratio(self.ratio)} more where {self.rule}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):,.0f}×"


def find_regions(
    values: Array,
    features: Mapping[Hashable, list[Hashable]],
    wanted: Sequence[int],
    names: Sequence[Hashable],
    column_of: Callable[[Hashable], Column],
    design: Design,
) -> list[Region]:
    """Search the `wanted` features. `column_of` gives any of the columns in `names`."""
    search_rows, confirm_rows = _halves(design)
    if 2 * min(len(search_rows), len(confirm_rows)) < FEWEST_ROWS:
        return []
    part = values[search_rows]
    w = design.weights[search_rows]
    mean = np.average(part, 0, w)
    size = np.average(np.abs(part), 0, w)
    matters = (mean > _SHARE_OF_TOP * mean.max()) & (mean > _SHARE_OF_SIZE * size)
    chosen = sorted((f for f in wanted if matters[f]), key=lambda f: -mean[f])[:_MOST_FEATURES]
    if not chosen:
        return []
    column_of = cache(column_of)
    search = Search({name: column_of(name).take(search_rows) for name in names}, w)
    confirming = design.take(confirm_rows)
    labels = list(features)
    regions = []
    for f in chosen:
        own = features[labels[f]]
        sizes = np.abs(values[:, f])
        ranks = _ranks(sizes[search_rows])
        # A group is matched on the column that explains most of its values.
        scores = [_centred(ranks, _strata(column_of(c).take(search_rows)), w) for c in own]
        best = int(np.argmin(np.var(scores, axis=1)))
        rules = search.rules(scores[best], own)
        strata = _strata(column_of(own[best]).take(confirm_rows))
        held = sizes[confirm_rows]
        for rule in rules:
            everywhere = rule.mask(column_of)
            inside = everywhere[confirm_rows]
            if _confirmed(held, inside, strata, confirming, _ALPHA / len(chosen) / len(rules)):
                ratio, low, high = size_ratio(held, inside, ~inside, confirming)
                if ratio >= _SMALLEST_RATIO and low > 1:
                    a, b = (
                        float(np.average(held[s], weights=confirming.weights[s]))
                        for s in (inside, ~inside)
                    )
                    copies = search.near_copies(rule.conditions[0], own)
                    regions.append(
                        Region(labels[f], rule, everywhere, ratio, (low, high), a, b, copies)
                    )
                    break
    return sorted(regions, key=lambda region: (-region.ratio, -region.mean_inside))


def _halves(design: Design) -> tuple[Array, Array]:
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


def _strata(column: Column) -> Array:
    """Number the rows by like values of a column."""
    codes = column.codes()
    counts = np.bincount(codes)
    n_strata = int(np.clip(len(codes) // 16, 2, 60))
    if column.kind == "level" or len(counts) <= n_strata:
        return codes
    bins = ((np.cumsum(counts) - counts / 2) * n_strata // len(codes)).astype(np.intp)
    return np.where(column.missing, n_strata, bins[codes])


def _centred(values: Array, strata: Array, w: Array) -> Array:
    means = np.bincount(strata, values * w) / np.maximum(np.bincount(strata, w), 1e-300)
    return np.asarray(values - means[strata])


def _confirmed(size: Array, inside: Array, strata: Array, design: Design, alpha: float) -> bool:
    """Test, within strata, that sizes are larger inside, surely and by enough."""
    w = design.weights
    if min(inside.sum(), (~inside).sum()) < 5:
        return False
    lean = _centred(inside * 1.0, strata, w)
    spread = np.average(lean**2, weights=w)
    ranks = _ranks(size)
    overlap = spread / np.cov(inside, aweights=w, ddof=0)
    if overlap < _LEAST_OVERLAP:
        return False
    high, low = (np.average(size[s], weights=(w * np.abs(lean))[s]) for s in (inside, ~inside))
    terms = design.per_unit(w * lean * _centred(ranks, strata, w))
    if high < _SMALLEST_RATIO * low or len(terms) < 3 or not terms.std():
        return False
    explained = (terms.sum() / w.sum()) ** 2 / spread / np.cov(ranks, aweights=w, ddof=0)
    needed = _FAIR_SHARE if overlap >= _INDEPENDENT_OVERLAP else _GOOD_SHARE
    if explained < needed and high < _SHARP_RATIO * low:
        return False
    # Centring within strata uses up rows, which would otherwise flatter the test.
    z = (
        terms.mean()
        / terms.std(ddof=1)
        * np.sqrt(len(terms) * (1 - len(np.unique(strata)) / len(size)))
    )
    return bool(special.stdtr(len(terms) - 1, -z) < alpha)


def region_table(regions: Sequence[Region], sentence: Callable[[Region], str]) -> pd.DataFrame:
    def line(region: Region) -> list[object]:
        first, *more = region.rule.conditions
        second = (more[0].column, more[0].threshold) if more else (None, np.nan)
        n_inside = int(region.inside.sum())
        return [
            region.feature, first.column, first.threshold, str(region.rule), region.ratio,
            *region.interval, n_inside, len(region.inside) - n_inside, region.mean_inside,
            region.mean_outside, *second, region.alternatives, sentence(region),
        ]  # fmt: skip

    columns = [
        "feature", "by", "threshold", "rule", "ratio", "ci_low", "ci_high", "n_inside",
        "n_outside", "mean_abs_inside", "mean_abs_outside", "by2", "threshold2", "alternatives",
        "sentence",
    ]  # fmt: skip
    return pd.DataFrame([line(region) for region in regions], columns=columns)
