"""Turn the tied columns of a table into features, and build their grids."""

from collections.abc import Mapping, Sequence

from cliqueml._data.features import Feature
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._grids.replacements import Conditional, Replacement, build_replacement
from cliqueml._question.options import Options
from cliqueml._stats.ties import find_ties

_SAMPLED_ROWS = 600
_MOST_COLUMNS = 2000
_NAMED = 3


def _sets(table: Table, features: Sequence[Feature]) -> list[list[Feature]]:
    """Give the sets among those features that have one column, each with its leader first."""
    singles = [one for one in features if len(one.columns) == 1][:_MOST_COLUMNS]
    by_column = {one.columns[0]: one for one in singles}
    if len(by_column) < 2:
        return []
    sample = table.take(evenly_spaced(table.n_rows, _SAMPLED_ROWS))
    found = find_ties({j: sample.column(j) for j in by_column})
    return [[by_column[j] for j in columns] for columns in found]


def _as_one(name: str, members: list[Feature]) -> Feature:
    return Feature(name, tuple(one.columns[0] for one in members), is_tied=True)


def with_tied_groups(table: Table, features: list[Feature]) -> list[Feature]:
    """Do what ``feature_groups="correlated"`` asks: put each set where its first member stood."""
    group_of: dict[Feature, Feature] = {}
    for members in _sets(table, features):
        names = [str(one.name) for one in features if one in members]
        if len(names) > _NAMED:
            names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} more"]
        group_of |= dict.fromkeys(members, _as_one(" + ".join(names), members))
    return list(dict.fromkeys(group_of.get(one, one) for one in features))


def tied_grids(
    table: Table, replacement: Replacement, options: Options, may_keep_rows: bool = True
) -> Replacement | None:
    """Give the grids of the tied sets, leaving out the features that the caller grouped or gave values.

    A conditional grid has no need of any, since it keeps to rows that can exist.
    """
    groups = options.feature_groups
    if isinstance(replacement, Conditional) or isinstance(groups, str):
        return None
    features = [grid.feature for grid in replacement.grids if not grid.is_given]
    named = groups if isinstance(groups, Mapping) else {}
    taken = {grid.feature.name for grid in replacement.grids}
    sets = []
    for members in _sets(table, [one for one in features if one.name not in named]):
        name = f"{members[0].name} (+{len(members) - 1} tied)"
        while name in taken:
            name = f"_{name}"
        sets.append(_as_one(name, members))
    grid = "all" if options.grid_name == "all" and may_keep_rows else "weighted"
    return build_replacement(table, sets, grid, max(options.n_grid, 2), seed=0) if sets else None
