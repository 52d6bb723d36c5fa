"""The numbers of a comparison: the gap between two runs, who carries it, and where it lies."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cliqueml._answers.comparison.broken import broken_columns
from cliqueml._answers.summary.loss_words import measure_of
from cliqueml._answers.summary.means import rounding_of
from cliqueml._messages import listing
from cliqueml._result.arguments import in_unit
from cliqueml._result.labels import Labels, relabelled
from cliqueml._result.result import Result
from cliqueml._stats.means import Design, mean_interval, two_sample_interval
from cliqueml._stats.slices import Slice, find_slices, tamed
from cliqueml._typing import Array

_MOST_REGIONS = 2
#: In a region, the winner's loss is at most this share of the loser's.
_CLEAR_WIN = 0.85
_LARGEST_SHARE = 1.5
#: "A few rows" are five, or a tenth of the root of the number of rows, and at most 2% of them.
_FEW_ROWS = 5
_FEW_SHARE = 0.02
#: From this share of the gap on, those rows make it, and no feature gets a share.
_DECISIVE = 0.5
#: Two models' measured class weights are never equal. Within this factor, their mean serves both.
_ALIKE_WEIGHTS = 2
REGION_COLUMNS = [
    "higher", "by", "threshold", "rule", "a", "b", "difference", "ci_low", "ci_high", "n_inside",
    "n_outside", "by2", "threshold2", "alternatives", "in_short",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Gap:
    """The runs' `totals` are their losses or their predictions, on the scale of the effects."""

    a: Result
    b: Result
    paired: bool
    what: str
    names: dict[str, str]
    #: Whether the names are phrases such as "the first model", rather than proper names.
    has_phrases: bool = False

    def subject(self, name: str) -> str:
        """Open a sentence with one of the `names`."""
        return name.capitalize() if self.has_phrases else f"Model {name}"

    @property
    def of_loss(self) -> bool:
        return self.what == "loss" and self.a.run.labelled

    @property
    def has_parts(self) -> bool:
        """Say whether the table's differences are signed parts of a gap in the mean prediction."""
        return self.what == "prediction" or not (self.of_loss or self.paired)

    @cached_property
    def drops_class_weights(self) -> bool:
        """Say whether there are class weights to leave out. A mean prediction never has any.

        Losses keep those that compare. Two sets of rows may each have their own, as with "balanced".
        """
        first, second = (one.run.class_weight for one in (self.a, self.b))
        if not (first and second and self.of_loss):
            return bool(first or second)
        x, y = np.array([(weight, second[label]) for label, weight in first.items()]).T
        return self.paired and bool((np.outer(x, y) > _ALIKE_WEIGHTS * np.outer(y, x)).any())

    def _design(self, run: Result) -> Design:
        return run.sample_design if self.drops_class_weights else run.design

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        if not self.paired:
            return self.a.scored, self.b.scored
        both = np.intersect1d(self.a.scored, self.b.scored)
        if not self._design(self.a).weights[both].any():
            raise ValueError("No row was held out in both runs. Give both the same cv.")
        return both, both

    @cached_property
    def designs(self) -> tuple[Design, Design]:
        first = self._design(self.a).take(self.rows[0])
        second = self._design(self.b).take(self.rows[1])
        if not self.paired:
            return first, second
        groups = second.groups if first.groups is None else first.groups
        shared = Design(np.sqrt(first.weights * second.weights), groups)
        return shared, shared

    @cached_property
    def totals(self) -> list[Array]:
        return [self._total(self.a)[self.rows[0]], self._total(self.b)[self.rows[1]]]

    def _total(self, run: Result) -> Array:
        if self.of_loss:
            return run.baseline_loss
        return run.followed_prediction if run.link_predictions is None else run.link_predictions

    @cached_property
    def _by_feature(self) -> tuple[Array, Array]:
        """The values or effects ``(rows, features)`` of each run, in the order of a's features."""
        what = "values" if self.of_loss else "effects"
        order = [self.b.position(name) for name in self.a.names]
        return self.a.matrix(what)[self.rows[0]], self.b.matrix(what)[self.rows[1]][:, order]

    def means(self, first: Array, second: Array) -> Array:
        """Give, for each column: a's mean, b's mean, their difference and its interval."""
        a = np.average(first, axis=0, weights=self.designs[0].weights)
        b = np.average(second, axis=0, weights=self.designs[1].weights)
        if self.paired:
            return np.column_stack([a, b, *mean_interval(second - first, self.designs[0])])
        # Each run numbers its own groups, so only selections from one can be known to share any.
        runs = {one.run.run_digest for one in (self.a, self.b)}
        is_one_run = len(runs) == 1 and None not in runs
        interval = two_sample_interval(first, second, *self.designs, same_groups=is_one_run)
        return np.column_stack([a, b, *interval])

    @cached_property
    def overall(self) -> pd.Series:
        means = self.means(*(total[:, None] for total in self.totals))[0]
        return pd.Series(means, ["a", "b", "difference", "ci_low", "ci_high"])

    @cached_property
    def deciding(self) -> list[tuple[int, int]]:
        """Give the rows that widen the gap most, as (0 for a or 1 for b, place among its `rows`)."""
        a, b = self.totals
        weights = [design.weights / design.weights.sum() for design in self.designs]
        parts = (
            [weights[0] * (b - a)]
            if self.paired
            else [weights[0] * (self.overall.a - a), weights[1] * (b - self.overall.b)]
        )
        sign = -1 if self.overall.difference < 0 else 1
        n_rows = [np.count_nonzero(weights[side]) for side in range(len(parts))]
        few = max(_FEW_ROWS, int(np.sqrt(sum(n_rows)) / 10))
        found = [
            (sign * part[place], side, int(place))
            for side, part in enumerate(parts)
            for place in np.argsort(-sign * part)[: min(few, n_rows[side] // 2)]
        ]
        leading = sorted(found, reverse=True)[: min(few, max(1, int(_FEW_SHARE * sum(n_rows))))]
        return [(side, place) for part, side, place in leading if part > self.rounding]

    @cached_property
    def without_deciding(self) -> Array:
        """The means of a and b without the `deciding` rows."""
        means = []
        for k, (total, design) in enumerate(zip(self.totals, self.designs, strict=True)):
            weights = design.weights.copy()
            weights[[place for side, place in self.deciding if self.paired or side == k]] = 0
            means.append(np.average(total, weights=weights))
        return np.array(means)

    @cached_property
    def deciding_share(self) -> float:
        """The share of a clear gap, as it is shown, that goes with the `deciding` rows."""
        if not (self.is_clear and self.deciding):
            return 0.0
        means = np.array([self.overall.to_numpy()[:2], self.without_deciding])
        whole, rest = np.diff(measure_of(self.a.run).size(means) if self.of_loss else means)[:, 0]
        return float(1 - rest / whole)

    @property
    def rests_on_few_rows(self) -> bool:
        return self.deciding_share >= _DECISIVE

    def relabelled(self, labels: Labels) -> "Gap":
        if labels is None:
            return self
        return replace(self, a=relabelled(self.a, labels), b=relabelled(self.b, labels))

    def in_unit(self, unit: str | None) -> "Gap":
        """Give the same comparison, worded in one unit: this one, or any that both runs have."""
        own = {run.run.unit for run in (self.a, self.b)} - {""}
        if len(own) > 1:
            raise ValueError(f"The runs have different units: {listing(own)}. Convert one target.")
        if unit is None and own:
            (unit,) = own
        return (
            self
            if unit is None
            else replace(self, a=in_unit(self.a, unit), b=in_unit(self.b, unit))
        )

    @cached_property
    def remainder(self) -> pd.Series:
        """As `overall`, less what each feature carries. A feature's value lowers the loss."""
        sign = -1 if self.of_loss else 1
        sides = zip(self.totals, self._by_feature, strict=True)
        rests = [(total - sign * matrix.sum(axis=1))[:, None] for total, matrix in sides]
        return pd.Series(self.means(*rests)[0], self.overall.index)

    @property
    def rounding(self) -> float:
        of_losses = max(rounding_of(self.a), rounding_of(self.b)) * self.of_loss
        return float(max(of_losses, 1e-9 * abs(self.overall.a)))

    @property
    def is_clear(self) -> bool:
        is_rounding = abs(self.overall.difference) <= self.rounding
        return bool(self.overall.ci_low * self.overall.ci_high > 0 and not is_rounding)

    @cached_property
    def broken(self) -> dict[Hashable, str]:
        """The columns of b whose values are clearly unlike those of a, each with a sentence."""
        return {} if self.paired else broken_columns(self.a, self.b)

    @cached_property
    def table(self) -> pd.DataFrame:
        first, second = self._by_feature
        by_size = not (self.of_loss or self.has_parts)  # Over its own grid, effects cancel.
        if by_size:
            first = np.abs(first)
            second = np.abs(second)
        table = pd.DataFrame(self.means(first, second), self.a.names, self.overall.index)
        table["share_of_gap"] = np.nan
        if not self.is_clear or by_size:
            return table.sort_values("difference", key=np.abs, ascending=False, kind="stable")
        sign = -1 if self.of_loss else 1
        shares = sign * table.difference / self.overall.difference + 0.0
        if not self.rests_on_few_rows:
            table["share_of_gap"] = shares
        return table.iloc[np.argsort(-shares.to_numpy(), kind="stable")]

    @cached_property
    def leading(self) -> pd.DataFrame:
        """The table as it is shown: parts of either sign by size, and no shares that cancel."""
        table = self.table.copy()
        if table.share_of_gap.abs().max() > _LARGEST_SHARE:
            table["share_of_gap"] = np.nan
        if not self.has_parts:
            return table
        return table.sort_values("difference", key=np.abs, ascending=False, kind="stable")

    @cached_property
    def regions(self) -> pd.DataFrame:
        """Give the slices where one run's total is higher than the other's, and more so than elsewhere."""
        rows = self.rows[0]
        names = [name for name in self.a.rule_names if self.b.table.has(name)]
        column_of = partial(self.a.column, rows=rows)
        lines = []
        for higher, (low, high) in (("a", self.totals[::-1]), ("b", self.totals)):
            matters = partial(self._is_clearly_higher, low, high)
            lead = np.maximum(tamed(high - low), 0)  # The other's lead must not choose the rule.
            found = find_slices(lead, names, column_of, self.designs[0], matters, _MOST_REGIONS)
            lines += [{"higher": higher} | self._region_line(one) for one in found]
        table = pd.DataFrame(lines, columns=REGION_COLUMNS)
        return table.sort_values("difference", key=np.abs, ascending=False, ignore_index=True)

    def _is_clearly_higher(self, low: Array, high: Array, inside: Array, outside: Array) -> bool:
        design = self.designs[0].take(inside)
        (mean,), (bound,), _ = mean_interval((high - low)[inside, None], design)
        size = np.average(high[inside], weights=design.weights) if self.of_loss else high.std()
        return bool(bound > self.rounding and mean >= (1 - _CLEAR_WIN) * abs(size))

    def _region_line(self, found: Slice) -> dict[str, object]:
        rows = found.confirming[found.inside[found.confirming]]
        design = self.designs[0].take(rows)
        a, b = (total[rows] for total in self.totals)
        difference, low, high = (one[0] for one in mean_interval((b - a)[:, None], design))
        means = {"a": np.average(a, 0, design.weights), "b": np.average(b, 0, design.weights)}
        interval = {"difference": difference, "ci_low": low, "ci_high": high}
        return found.table_columns() | means | interval | {"in_short": found.rule.in_short}
