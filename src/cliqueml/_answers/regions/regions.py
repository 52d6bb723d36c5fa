"""Regions as a table, and in words."""

import numpy as np
import pandas as pd

from cliqueml._answers.directions.pushes import push
from cliqueml._answers.formatting import capitalised, format_ratio
from cliqueml._answers.regions.search import Region
from cliqueml._answers.summary.loss_words import measure_of
from cliqueml._result.result import Result
from cliqueml._stats.slices import FEWEST_ROWS, halves, too_few

#: With fewer groups than this, even a large contrast often fails the test.
_FEW_GROUPS = 30
ONLY_IN_CHANCE = "that may be only because a chance hardly moves near 0% or 100%"
#: From this printed ratio on, a feature matters "almost only" in its region.
_ALMOST_ONLY = 10
_COLUMNS = [
    "feature", "by", "threshold", "rule", "ratio", "ci_low", "ci_high", "n_inside", "n_outside",
    "mean_abs_inside", "mean_abs_outside", "by2", "threshold2", "alternatives", "sentence",
]  # fmt: skip


def why_no_regions(result: Result) -> str | None:
    """Say why these rows are too few to confirm a region, if they are."""
    design = result.scored_design
    n_rows = np.count_nonzero(design.weights)
    remedy = "In Python, contrast compares sides of your own choice."
    if n_rows < FEWEST_ROWS:
        return (
            f"Finding regions takes at least {FEWEST_ROWS} rows, and only {n_rows} have values "
            f"and a weight above zero. {remedy}"
        )
    search_rows, confirm_rows = halves(design)
    if design.groups is None:
        return None
    n_groups = len(np.unique(design.groups[design.weights > 0]))
    if too_few(search_rows, confirm_rows):
        return (
            f"Finding regions takes two parts of at least {FEWEST_ROWS // 2} rows, but keeping "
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


def region_table(result: Result, regions: list[Region]) -> pd.DataFrame:
    lines = []
    for region in regions:
        low, high = region.interval
        line = vars(region) | region.rule.table_columns(region.inside)
        line |= {"mean_abs_inside": region.mean_inside, "mean_abs_outside": region.mean_outside}
        sentence = region_sentence(result, region)
        lines.append(line | {"ci_low": low, "ci_high": high, "sentence": sentence})
    return pd.DataFrame(lines, columns=_COLUMNS)


def region_ratios(result: Result, region: Region) -> list[str]:
    """Write a region's ratio and the ends of its interval, on the scale of printed sizes."""
    measure = measure_of(result.run)
    return [format_ratio(measure.ratio(ratio)) for ratio in (region.ratio, *region.interval)]


def region_headline(result: Result, region: Region) -> str:
    how = f"{region_ratios(result, region)[0]} more"
    if measure_of(result.run).ratio(region.ratio) >= _ALMOST_ONLY:
        how = "only" if np.isinf(region.ratio) else "almost only"
    return f"{region.feature} matters {how} where {region.rule.in_short}"


def region_push(result: Result, region: Region) -> list[str]:
    """Say which way the feature pushes inside its region, if it does."""
    there = push(result, result.position(region.feature), result.scored[region.inside])
    return [] if there is None else [f"There, {there}"]


def region_details(result: Result, region: Region) -> list[str]:
    return [
        *region_push(result, region),
        *([capitalised(ONLY_IN_CHANCE)] if region.only_in_chance else []),
    ]


def region_sentence(result: Result, region: Region) -> str:
    return ". ".join([region_headline(result, region), *region_details(result, region)])
