"""Confirm that a feature matters more inside a rule than outside, at like values of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._stats.means import Design, mean_interval, size_ratio
from cliqueml._stats.score_test import centred_within
from cliqueml._typing import Array

#: The least ratio of sizes, both overall and at like values of the feature.
_SMALLEST_RATIO = 1.25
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


def percentile_ranks(values: Array) -> Array:
    return np.asarray(pd.Series(values).rank(pct=True))


@dataclass(frozen=True)
class Sides:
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


def confirmed_size(values: Array, effects: Array | None, sides: Sides) -> str | None:
    """Say whether the contrast is "large" or "modest", if the feature surely matters more inside."""
    inside = sides.inside
    if min(inside.sum(), (~inside).sum()) < 5 or sides.overlap < _LEAST_OVERLAP:
        return None
    sizes = np.abs(values)
    ranks = percentile_ranks(sizes)
    if not sides.is_higher(ranks):
        return None
    # Values also grow with the target's noise, and effects do not.
    if effects is not None and not sides.is_higher(percentile_ranks(np.abs(effects))):
        return None
    # A useless feature has large values of both signs wherever the model is unsure.
    _, least_mean, _ = mean_interval(values[inside, None], sides.design.take(inside))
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
