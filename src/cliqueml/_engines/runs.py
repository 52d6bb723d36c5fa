"""Turn an engine's scores into outputs, and let the model itself settle the near-ties."""

from dataclasses import replace
from functools import partial

import numpy as np

from cliqueml._data.table import Swaps, Table
from cliqueml._engines.base import Block, Setup, model_may_refuse
from cliqueml._messages import Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.calling.survival import SurvivalPredictor
from cliqueml._question import links
from cliqueml._question.reducers import Changes, Quadratic
from cliqueml._typing import Array, Scale

#: Some rows of a block, and the values to swap into them.
Request = tuple[Array, Swaps]
#: Larger batches fall out of the processor's cache, and gain nothing.
_MOST_BATCH_ROWS = 32_768
_MOST_BATCH_BYTES = 24 * 2**20
#: Allowed per batch row for what the model allocates itself.
_MODEL_ROW_BYTES = 1024


def batch_rows(table: Table, predictor: Predictor, task_bytes: int) -> int:
    row_bytes = table.row_bytes()
    # The batch, up to two copies in the model, and the loss's temporaries.
    needed = 3 * row_bytes + 48 * predictor.n_outputs + _MODEL_ROW_BYTES
    return max(1, min(task_bytes // needed, _MOST_BATCH_BYTES // row_bytes, _MOST_BATCH_ROWS))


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


def factors_of_scores(forms: list[Quadratic], slopes: Array) -> tuple[Array, Array]:
    """Give `square` and `linear` as ``(forms, rows, scores)``. A score moves its outputs by `slopes`."""
    shape = (len(forms), len(forms[0].square), -1, len(slopes))
    square = np.reshape([form.square for form in forms], shape) @ np.square(slopes)
    return square, np.reshape([form.linear for form in forms], shape) @ slopes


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


def with_outputs(
    changes: list[Changes], outputs: Array, decision: Array | None, first: int = 0
) -> list[Changes]:
    """Share out the outputs and any decisions, which lie end to end from `first` on."""
    ends = np.cumsum([first, *(len(one.rows) for one in changes)])
    return [
        replace(one, outputs=outputs[at], decision=None if decision is None else decision[at])
        for one, at in zip(changes, map(slice, ends, ends[1:]), strict=True)
    ]


def settle(
    setup: Setup,
    block: Block,
    rows: Array,
    unsure: Array,
    outputs: Array,
    decision: Array | None,
    replaced: tuple[Array | int, Array] | None = None,
) -> None:
    """Overwrite the `unsure` outputs and decisions of these rows with the model's own.

    Where the rows are changed, `replaced` gives each one's feature and the slot that it takes.
    """
    entries = np.flatnonzero(unsure)
    if not len(entries):
        return
    features = np.broadcast_to(replaced[0] if replaced else 0, len(rows))
    entries = entries[np.argsort(features[entries], kind="stable")]
    step = batch_rows(setup.carriers, setup.predictor, setup.task_bytes)
    for first in range(0, len(entries), step):
        at = entries[first : first + step]
        requests: list[Request] = []
        for group in np.split(at, np.flatnonzero(np.diff(features[at])) + 1):
            grid = setup.replacement.grids[features[group[0]]]
            requests.append((rows[group], grid.swaps(replaced[1][group]) if replaced else {}))
        found, chosen = respond_to_all(
            setup.predictor, block, requests, setup.scale, decision is not None
        )
        outputs[at] = found[:, -outputs.shape[1] :]
        if decision is not None:
            decision[at] = chosen
