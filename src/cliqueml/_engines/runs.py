"""Runs of slots over which a row's outputs stay the same, and near-ties settled by the model."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cliqueml._data.table import Swaps
from cliqueml._engines.base import Block, Setup, model_may_refuse
from cliqueml._engines.predict import batch_rows
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement
from cliqueml._messages import Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.calling.survival import SurvivalPredictor
from cliqueml._question import links
from cliqueml._question.reducers import Changes
from cliqueml._typing import Array, Scale

#: Some rows of a block, and the values to swap into them.
Request = tuple[Array, Swaps]


@dataclass(frozen=True)
class Runs:
    """Run ``r`` gives row ``rows[r]`` the `features[r]` slots from `first[r]` up to `stop[r]`."""

    features: Array
    rows: Array
    first: Array
    stop: Array


class Lines:
    """The slots that each row of a block takes. Where rows differ, a row's are in ascending order.

    A *place* counts along such a line, so that on a shared grid it is the slot itself.
    """

    def __init__(self, replacement: Replacement, block: Block) -> None:
        self.replacement = replacement
        self.block = block
        self.n_rows = len(block.rows)
        self.per_row = replacement.per_row
        self.sizes = np.array([self.per_row or len(grid.weights) for grid in replacement.grids])

    @cached_property
    def picks(self) -> Array:
        """Give ``(features, rows, M)`` slots, where each row has its own."""
        chosen = [self.replacement.choose(f, self.block.draws)[0] for f in range(len(self.sizes))]
        return np.sort(chosen, axis=2)

    @cached_property
    def _keys(self) -> Array:
        """Put all picks in one ascending order, with their line in the upper bits."""
        lines = self.picks.reshape(-1, self.picks.shape[2])
        return np.asarray(lines + (np.arange(len(lines)) << 32)[:, None]).ravel()

    def places(self, runs: Runs) -> Array:
        """Give the first and the stop of runs of slots as ``(2, runs)`` places among the picks."""
        line = runs.features * self.n_rows + runs.rows
        found = self._keys.searchsorted((line << 32) + np.array([runs.first, runs.stop]))
        return np.asarray(found - line * self.picks.shape[2])

    def changes(self, places: Runs, outputs: Array, decision: Array | None) -> Changes:
        features, rows, first, stop = places.features, places.rows, places.first, places.stop
        if self.per_row:
            weights = (stop - first) / self.per_row
            first = self.picks[features, rows, first]
            stop = self.picks[features, rows, stop - 1] + 1
        else:
            grids = self.replacement.grids
            below = np.concatenate([np.append(0, grid.weights.cumsum()) for grid in grids])
            origin = (np.cumsum(self.sizes + 1) - self.sizes - 1)[features]
            weights = below[origin + stop] - below[origin + first]
        cells = features * self.n_rows + rows
        everything = slice(0, len(self.sizes))
        return Changes(everything, cells, rows, first, stop, weights, outputs, decision)


def near_ties(predictor: Predictor, scores: Array, tolerance: float) -> Array:
    """Mark the rows whose label, as `Predictor.align` reads it off the scores, rounding may change."""
    if predictor.classes is None:
        return np.asarray((np.abs(scores - 0.5) <= tolerance).any(axis=1))
    if scores.shape[1] == 2:
        return np.asarray(np.abs(scores[:, 0] - scores[:, 1]) <= tolerance)
    return np.asarray((scores >= scores.max(axis=1, keepdims=True) - tolerance).sum(axis=1) > 1)


def link_to(
    scale: Scale, predictor: Predictor, link: links.Link, n_scores: int, average: bool
) -> links.Link:
    """Give the link to the predictor's own outputs on this scale."""
    is_binary = predictor.classes is not None and n_scores == 1
    if scale == "margin" and not average:
        return links.TWO_MARGINS if is_binary else links.IDENTITY
    if scale in ("margin", "label") or link is links.SIGN:
        raise Unsupported("its outputs are labels, as with a hinge objective")
    if isinstance(predictor, SurvivalPredictor) and predictor.curves_of is not None:
        return link.followed_by(predictor.curves_of)
    if predictor.own_classes is not None and len(predictor.own_classes) == 1:
        return links.CERTAIN
    return link.with_first_class() if is_binary else link


def laid_out(setup: Setup, scores: Array, tolerance: float) -> tuple[Array, Array | None, Array]:
    """Give the outputs, any decision, and a mask of the rows that only the model can settle."""
    predictor = setup.predictor
    outputs = predictor.on_scale(scores, setup.scale)
    if not setup.with_labels:
        return outputs, None, np.zeros(len(scores), dtype=bool)
    return outputs, predictor.align(scores, as_labels=True), near_ties(predictor, scores, tolerance)


def respond_to_all(
    predictor: Predictor, block: Block, requests: list[Request], scale: Scale, with_labels: bool
) -> tuple[Array, Array | None]:
    """Give the model's own outputs and any decisions for these requests, end to end.

    Use one call where the batches can be joined: a forest's predict has a high fixed cost.
    """
    builders = [partial(block.table.batch, *request) for request in requests]
    positions = [block.rows[rows] for rows, _ in requests]
    with model_may_refuse(Exception):
        batches = [build() for build in builders] if len(requests) > 1 else []
        if batches and block.table.stack(batches) is not None:
            builders = [partial(block.table.stack, batches)]
            positions = [np.concatenate(positions)]
        calls = zip(builders, positions, strict=True)
        found = [predictor.respond(build, rows, scale, with_labels) for build, rows in calls]
    outputs, decisions = zip(*found, strict=True)
    return np.vstack(outputs), np.vstack(decisions) if with_labels else None


def settle(setup: Setup, block: Block, changes: Changes, unsure: Array) -> None:
    """Overwrite the `unsure` entries with the model's own answers."""
    entries = np.flatnonzero(unsure)
    entries = entries[np.argsort(changes.cells[entries], kind="stable")]
    step = batch_rows(block.table, setup.predictor, setup.task_bytes)
    for start in range(0, len(entries), step):
        chosen = entries[start : start + step]
        features = changes.features.start + changes.cells[chosen] // len(block.rows)
        groups = np.split(chosen, np.flatnonzero(np.diff(features)) + 1)
        requests: list[Request] = [
            (changes.rows[group], setup.replacement.grids[f].swaps(changes.first_slot[group]))
            for f, group in zip(np.unique(features), groups, strict=True)
        ]
        changes.outputs[chosen], decision = respond_to_all(
            setup.predictor, block, requests, setup.scale, setup.with_labels
        )
        if changes.decision is not None:
            changes.decision[chosen] = decision


def settle_rows(
    setup: Setup,
    block: Block,
    rows: Array,
    unsure: Array,
    outputs: Array,
    decision: Array | None,
    replaced: tuple[Grid, Array] | None = None,
) -> None:
    """Overwrite the `unsure` of these rows with the model's own. `replaced` is a grid and slots."""
    entries = np.flatnonzero(unsure)
    step = batch_rows(setup.carriers, setup.predictor, setup.task_bytes) if len(entries) else 1
    for first in range(0, len(entries), step):
        at = entries[first : first + step]
        swaps = {} if replaced is None else replaced[0].swaps(replaced[1][at])
        found, chosen = respond_to_all(
            setup.predictor, block, [(rows[at], swaps)], setup.scale, decision is not None
        )
        outputs[at] = found[:, -outputs.shape[1] :]
        if decision is not None:
            decision[at] = chosen
