"""A model's trees behind its steps, and how those of a wrapper's parts join into one ensemble."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cliqueml._data.features import Feature
from cliqueml._data.table import Table, native_of
from cliqueml._engines.base import model_may_refuse
from cliqueml._engines.trees.layout import tested_columns
from cliqueml._messages import Unsupported
from cliqueml._models.nesting import transformed
from cliqueml._models.reading.combination import Combination
from cliqueml._models.reading.ensemble import Ensemble, Trees
from cliqueml._question import links
from cliqueml._typing import Array

#: How much a smooth combination, such as a sigmoid calibrator, may magnify its parts' rounding.
_GAIN = 16
#: The source of a tree column that no single column of X is known to give.
UNKNOWN = -1


@dataclass(frozen=True)
class TreeModel:
    """Trees behind column-wise steps. `sources` gives the column of X behind each tree column.

    Unless the model `adds_up`, its raw scores are not the scale on which pairs are measured.
    """

    steps: list[Any]
    ensemble: Ensemble
    sources: Array
    adds_up: bool = True
    #: The columns of X that a step combines with others, or None until that has been learnt.
    mixed: frozenset[int] | None = frozenset()

    def mixes(self, feature: Feature) -> bool:
        return self.mixed is None or not self.mixed.isdisjoint(feature.columns)

    def encode(self, batch: Any, columns: Array) -> Array:
        """Give these tree columns of a batch, as ``(rows, columns)`` numbers."""
        with model_may_refuse(ValueError, TypeError, KeyError):
            matrix = self.ensemble.read_input(transformed(self.steps, batch))
        return self.ensemble.dense_columns(matrix, columns)

    def encode_table(self, table: Table, columns: Array) -> Array:
        """A step may work in place, so it gets a copy. Readers take a table, whose columns are at hand."""
        return self.encode(
            table.batch(np.arange(table.n_rows), {}) if self.steps else table, columns
        )


def join(combination: Combination, members: Sequence[TreeModel]) -> Ensemble:
    """Parts that are linear in their leaves share raw scores. Others keep theirs side by side."""
    ensembles = [member.ensemble for member in members]
    if len({one.trees.values.shape[1] for one in ensembles}) > 1:
        raise Unsupported("the leaves of its parts differ in their number of outputs")
    shapes = {(one.link.slopes, len(one.base)) for one in ensembles}
    is_linear = len(shapes) == 1 and ensembles[0].link.slopes is not None
    if is_linear and combination.weights is not None:
        weights = combination.weights
        starts = np.zeros(len(members), dtype=np.int32)
        base = weights @ np.array([one.base for one in ensembles])
        link = ensembles[0].link
        link = link if combination.then is None else link.followed_by(combination.then)
    else:
        weights = np.ones(len(members))
        starts = np.cumsum([0, *(len(one.base) for one in ensembles[:-1])], dtype=np.int32)
        base = np.concatenate([one.base for one in ensembles])
        link = links.Link(partial(_combined, combination, [one.link for one in ensembles], starts))
        link = links.IDENTITY if is_linear and combination.combine is np.hstack else link
    trees, used = _end_to_end(ensembles, weights, starts)
    sources = [member.sources[columns] for member, columns in zip(members, used, strict=True)]
    return Ensemble(
        trees,
        base,
        link,
        partial(_encode, members, used),
        sum(map(len, used)),
        sources=np.concatenate(sources),
        tolerance=max(one.tolerance for one in ensembles) * (1 if link.slopes else _GAIN),
    )


def _combined(
    combination: Combination, own_links: list[links.Link], starts: Array, raw: Array
) -> Array:
    pairs = zip(own_links, np.split(raw, starts[1:], axis=1), strict=True)
    with model_may_refuse(Exception):
        outputs = combination.combine([link(scores) for link, scores in pairs])
    if not np.isfinite(outputs).all():
        raise Unsupported("it gives NaN or infinity")
    return outputs


def _encode(members: Sequence[TreeModel], used: list[Array], batch: Any) -> Array:
    """A part's steps may work in place, so they get a copy."""
    pairs = zip(members, used, strict=True)
    batch = native_of(batch)
    return np.hstack([m.encode(copy.deepcopy(batch) if m.steps else batch, c) for m, c in pairs])


def _end_to_end(
    ensembles: list[Ensemble], weights: Array, starts: Array
) -> tuple[Trees, list[Array]]:
    """Give each part its own nodes and its scores from `starts` on, and list its tested columns."""
    moved = []
    used = []
    n_nodes = 0
    n_columns = 0
    for ensemble, weight, start in zip(ensembles, weights, starts, strict=True):
        trees = ensemble.trees
        columns, places = tested_columns(trees.column, ensemble.n_columns)
        used.append(columns)
        moved.append(
            replace(
                trees,
                roots=trees.roots + n_nodes,
                column=np.where(places < 0, places, places + n_columns),
                left=trees.left + n_nodes,
                right=trees.right + n_nodes,
                values=trees.values * (weight / len(trees.roots) if ensemble.average else weight),
                first_output=trees.first_output + start,
                level_sets={node + n_nodes: sides for node, sides in trees.level_sets.items()},
            )
        )
        n_nodes += len(trees.column)
        n_columns += len(columns)
    arrays = [name for name in vars(moved[0]) if name != "level_sets"]
    joined = Trees(
        **{name: np.concatenate([vars(trees)[name] for trees in moved]) for name in arrays},
        level_sets={node: sides for trees in moved for node, sides in trees.level_sets.items()},
    )
    return joined, used
