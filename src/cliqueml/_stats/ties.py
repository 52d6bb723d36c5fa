"""Find tied columns: those of which one is nearly determined by one to three others.

A *near-copy* follows from one other column. A *formula* follows from two or three, as a sum or a
product does. Replacing one such column alone would make a row that cannot exist.

1. *Near-copies* are columns of which every two have an association of 0.9: in Spearman's or
   Pearson's correlation, the correlation ratio of ranks, or Cramér's V.
2. A *formula* gives one column from two or three others with an R² of 0.98, in values or in
   logarithms. Leaving out any of them must quadruple the residual variance. The relation must show
   in the ranks too, so that a wild row cannot make one.
3. A formula joins the sets that it touches, up to six columns, so that sets do not chain. The total
   leads, or else the most central copy.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from cliqueml._data.column import Column
from cliqueml._stats.association import associations, correlations, ranked, standardised
from cliqueml._typing import Array

#: The least association of two near-copies, and the least R² of a formula.
NEAR_COPY = 0.9
_FORMULA = 0.98
_MOST_PARTS = 3
#: A part belongs to a formula if the residual variance is this many times as large without it.
_NEEDED = 4
#: Residual variance below this share is rounding, so it does not call for another part.
_EXACT = 1e-9
#: Ties that share a column are joined up to this size. Beyond it they would form loose chains.
_MOST_JOINED = 6
_AS_CENTRAL = 0.005
_FEWEST_ROWS = 30
#: Columns in which fewer rows differ from all the rest can agree by luck.
_FEWEST_DIFFERING = 5
#: A relation of the values must also show in their ranks, or else a few wild rows make it.
_IN_RANKS = 0.7


def find_ties(columns: Mapping[int, Column]) -> list[list[int]]:
    """Give the sets of tied columns, each with its leading column first. No two share a column.

    The leader is the total of a formula, or the first of the most central near-copies.
    """
    keys = sorted(j for j in columns if _varies(columns[j]))
    if len(keys) < 2:
        return []
    own = [columns[j] for j in keys]
    n_rows = len(own[0].keys)
    x = np.column_stack([np.full(n_rows, np.nan) if c.kind == "level" else c.floats() for c in own])
    closeness = associations(own)
    with np.errstate(divide="ignore"):
        scales = [x, np.log(np.abs(x))]
    in_ranks = closeness >= _IN_RANKS
    formulas: list[tuple[float, list[int]]] = []
    for values in scales:
        closeness = np.maximum(closeness, np.abs(correlations(_winsorised(values))) * in_ranks)
        formulas += _formulas(values)
    tightest_first = [members for _, members in sorted(formulas)]
    sets = _joined(_near_copies(closeness), tightest_first)
    return sorted(([keys[k] for k in members] for members in sets), key=min)


def _varies(column: Column) -> bool:
    present = column.keys[~column.missing]
    if len(present) < _FEWEST_ROWS:
        return False
    # If nearly all rows have one value, then one of the first few does.
    first = present[:_FEWEST_DIFFERING, None]
    return bool((first != present).sum(axis=1).min() >= _FEWEST_DIFFERING)


def _winsorised(x: Array) -> Array:
    """Pull each column's two lowest and two highest values in to the next ones."""
    ordered = np.sort(x, axis=0)
    n_known = np.count_nonzero(~np.isnan(x), axis=0)
    return np.asarray(np.clip(x, ordered[2], ordered[n_known - 3, np.arange(x.shape[1])]))


def _near_copies(closeness: Array) -> list[list[int]]:
    """Give the clusters in which every two columns are near-copies, each with a central one first."""
    linked = np.flatnonzero((closeness >= NEAR_COPY).sum(axis=1) > 1)
    if not len(linked):
        return []
    from scipy.cluster import hierarchy  # Slow to import, and often not needed.

    distances = 1 - np.minimum(closeness[np.ix_(linked, linked)], 1).round(9)
    tree = hierarchy.linkage(distances[np.triu_indices(len(linked), 1)], "complete")
    labels = hierarchy.fcluster(tree, 1 - NEAR_COPY, "distance")
    clusters = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = linked[labels == label]
        centrality = closeness[np.ix_(members, members)].mean(axis=1)
        is_outer = centrality < centrality.max() - _AS_CENTRAL
        clusters.append(members[np.argsort(is_outer, kind="stable")].tolist())
    return clusters


def _formulas(x: Array) -> Iterator[tuple[float, list[int]]]:
    """Give each linear relation of three or four columns, after the variance that it leaves."""
    scores = standardised(x)
    parts, left = _forward_selection(scores.T @ scores)
    missing = 1 - np.isfinite(x).mean(axis=0)
    # Missing values were filled in, which hides about their share of any relation.
    hidden = 2 * (missing + missing[parts].sum(axis=1))
    seen = set()
    for target in np.flatnonzero(left < np.minimum(1 - _FORMULA + hidden, 0.7)).tolist():
        members = [target, *(set(parts[target].tolist()) - {target})]
        complete = x[np.isfinite(x[:, members]).all(axis=1)][:, members]
        if len(complete) >= _FEWEST_ROWS and (found := _pruned(standardised(complete))):
            residual, places = found
            if (key := frozenset(members[k] for k in places)) not in seen:
                seen.add(key)
                yield residual, [members[k] for k in places]


def _forward_selection(gram: Array) -> tuple[Array, Array]:
    """For every column at once, pick the others that predict it best, one at a time.

    Give the picks ``(columns, steps)``, and the share of each column's variance that is left.
    There is one spare step, since a near-copy of the column may be picked before its parts.
    """
    own = np.arange(len(gram))
    spread = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    gram = gram / spread / spread[:, None]
    # Line t holds what is left of each column, and of its covariance with column t, given t's picks.
    covariances = gram.copy()
    variances = np.ones(gram.shape)
    factors: list[Array] = []
    picks = []
    for _ in range(_MOST_PARTS + 1):
        gains = np.square(covariances) / np.maximum(variances, _EXACT)
        gains[own, own] = 0
        best = gains.argmax(axis=1)
        is_useful = gains[own, best] > _EXACT
        factor = gram[best] - sum(one[own, best, None] * one for one in factors)
        factor *= (is_useful / np.sqrt(np.maximum(variances[own, best], _EXACT)))[:, None]
        covariances -= factor[own, own, None] * factor
        variances -= np.square(factor)
        factors.append(factor)
        picks.append(np.where(is_useful, best, own))
    return np.column_stack(picks), variances[own, own]


def _pruned(scores: Array) -> tuple[float, list[int]] | None:
    """Drop the columns that the first does not need. Give its formula, if it has one, total first."""
    gram = scores.T @ scores / len(scores) + _EXACT * np.eye(scores.shape[1])

    members = np.arange(len(gram))
    while True:
        precision = np.linalg.inv(gram[members][:, members])
        weights = precision[0]
        # Leaving a part out multiplies the residual variance by 1 / (1 - its partial correlation²).
        partial = np.square(weights[1:]) / (weights[0] * precision.diagonal()[1:])
        if len(members) < 3 or 1 / weights[0] > (1 - _FORMULA) * gram[0, 0]:
            return None
        if len(members) <= 1 + _MOST_PARTS and partial.min() > 1 - 1 / _NEEDED:
            break
        members = np.delete(members, 1 + partial.argmin())
    # In "total - a - b = 0", the total has a sign of its own. Otherwise the largest term leads.
    is_alone = (np.sign(weights)[:, None] == np.sign(weights)).sum(axis=1) == 1
    order = np.lexsort((-np.abs(weights), ~is_alone))
    terms = scores[:, members[order]] * weights[order]
    sides = ranked(np.column_stack([terms[:, 0], terms[:, 1:].sum(axis=1)]).round(6))
    if abs(correlations(sides)[0, 1]) < NEAR_COPY:
        return None
    return round(1 / float(weights[0]), 6), members[order].tolist()


def _joined(copies: list[list[int]], formulas: list[list[int]]) -> list[list[int]]:
    """Add each formula to the sets that it touches, unless that would make too large a set."""
    sets = copies
    for members in formulas:
        touched = [one for one in sets if not set(one).isdisjoint(members)]
        largest_first = sorted([members, *touched], key=len, reverse=True)
        union = list(dict.fromkeys(j for one in largest_first for j in one))
        is_new = all(len(one) < len(union) for one in touched)
        if is_new and len(union) <= _MOST_JOINED:
            sets = [*(one for one in sets if one not in touched), union]
    return sets
