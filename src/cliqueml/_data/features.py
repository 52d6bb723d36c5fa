"""The features to explain: single columns, or named groups of columns."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cliqueml._data.table import Table
from cliqueml._messages import listing, show


@dataclass(frozen=True)
class Feature:
    name: Hashable
    columns: tuple[int, ...]
    #: Whether we found these columns to be tied, so that they need no real rows as their grid.
    is_tied: bool = False


def resolve_features(
    features: Any, table: Table, order: Iterable[Hashable], argument: str = "features"
) -> list[Feature]:
    """Find the columns of `features`. `order` lists the columns as the caller has them.

    Errors name the `argument` that gave the features.
    """
    names = [name for name in order if table.has(name)]

    def find(label: Any) -> int:
        # Positions count in the caller's order, which may differ from the model's.
        j = table.position(label, argument)
        return j if table.has(label) else table.position(names[j], argument)

    if features is None:
        features = names
    if isinstance(features, Mapping):
        found = [
            Feature(name, tuple(dict.fromkeys(map(find, _as_list(columns, table)))))
            for name, columns in features.items()
        ]
    else:
        found = [Feature(table.names[j], (j,)) for j in map(find, _as_list(features, table))]
    if not found or not all(feature.columns for feature in found):
        raise ValueError(
            f"{argument}, and each group in it, must name at least one column; got {show(features)}."
        )
    repeated = [name for name, count in Counter(f.name for f in found).items() if count > 1]
    if repeated:
        raise ValueError(f"{argument} names {listing(repeated)} more than once. List each once.")
    return found


def with_groups(
    features: list[Feature], groups: Mapping[Any, Any], table: Table, order: Iterable[Hashable]
) -> list[Feature]:
    """Put the groups first, and then the features that none of them holds."""
    found = resolve_features(groups, table, order, "feature_groups") if groups else []
    grouped = {j for group in found for j in group.columns}
    rest = [feature for feature in features if not grouped.issuperset(feature.columns)]
    if clash := {group.name for group in found} & {feature.name for feature in rest}:
        raise ValueError(
            f"The feature group {listing(clash)} has the name of another feature. Rename it."
        )
    return found + rest


def _as_list(labels: Any, table: Table) -> list[Any]:
    if isinstance(labels, str) or not isinstance(labels, Iterable) or table.has(labels):
        return [labels]
    if isinstance(labels, set | frozenset):
        return sorted(labels, key=str)
    return list(labels)
