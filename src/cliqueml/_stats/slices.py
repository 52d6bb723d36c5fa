"""Slices: rules for the rows where some score is high, chosen on half of the rows and confirmed on the rest."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._data.column import Column
from cliqueml._stats.means import Design, mean_gap
from cliqueml._stats.rules import Rule, Search
from cliqueml._typing import Array

#: The chance of any false slice in one search, shared among the rules that are tried.
_ALPHA = 0.01
_FEWEST_INSIDE = 8
FEWEST_ROWS = 60
_MOST_SEARCH_ROWS = 3000
#: A further slice must have this share of its rows outside the earlier ones.
_LEAST_NEW = 0.5


@dataclass(frozen=True, eq=False)
class Slice:
    """`inside` covers all rows. `confirming` lists the rows that did not choose the rule."""

    rule: Rule
    inside: Array
    confirming: Array
    alternatives: tuple[Hashable, ...]

    def table_columns(self) -> dict[str, object]:
        return self.rule.table_columns(self.inside) | {"alternatives": self.alternatives}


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


def too_few(search_rows: Array, confirm_rows: Array) -> bool:
    return 2 * min(len(search_rows), len(confirm_rows)) < FEWEST_ROWS


def tamed(values: Array) -> Array:
    """Pull in the farthest values, so that a few rows cannot choose a rule."""
    return np.asarray(np.clip(values, *np.quantile(values, [0.01, 0.99])))


def find_slices(
    score: Array,
    names: Sequence[Hashable],
    column_of: Callable[[Hashable], Column],
    design: Design,
    matters: Callable[[Array, Array], bool],
    most: int,
) -> list[Slice]:
    """Find one slice after another, each among the rows that the earlier ones leave.

    `matters` judges whether a sure difference is large enough, from the confirming rows inside and outside.
    """
    search_rows, confirm_rows = halves(design)
    column_of = cache(column_of)
    is_left = np.ones(len(score), dtype=bool)
    found: list[Slice] = []
    while len(found) < most:
        searched = search_rows[is_left[search_rows]]
        held = confirm_rows[is_left[confirm_rows]]
        if too_few(searched, held):
            break
        columns = {name: column_of(name).take(searched) for name in names}
        search = Search(columns, design.weights[searched])
        # Rows that either of two columns picks are two slices, each with its own cause.
        rules = [
            rule
            for rule in search.rules(score[searched], [])
            if rule.joint == "and" or len({one.column for one in rule.conditions}) == 1
        ]
        for rule in rules:
            inside = rule.mask(column_of)
            sides = (held[inside[held]], held[~inside[held]])
            is_new = is_left[inside].sum() >= _LEAST_NEW * inside.sum()
            alpha = _ALPHA / len(rules)
            if is_new and is_higher(score, *sides, design, alpha) and matters(*sides):
                copies = search.near_copies(rule.conditions[0], [])
                found.append(Slice(rule.worded(column_of), inside, confirm_rows, copies))
                is_left &= ~inside
                break
        else:
            break
    return found


def is_higher(score: Array, inside: Array, outside: Array, design: Design, alpha: float) -> bool:
    if min(len(inside), len(outside)) < _FEWEST_INSIDE:
        return False
    gap, error, degrees = mean_gap(score, outside, inside, design)
    return bool(degrees >= 2 and special.stdtr(degrees, -gap / max(error, 1e-300)) < alpha)
