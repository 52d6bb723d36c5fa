"""The scale on which a model adds up its features: the raw score of a booster or GLM, else its output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import BaseDecisionTree

from cliqueml._data.table import Table
from cliqueml._models.calling.detectors import isolates
from cliqueml._models.calling.out_of_bag import FORESTS
from cliqueml._models.calling.predictor import BadOutputError, Predictor, to_matrix
from cliqueml._models.calling.survival import SurvivalPredictor
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import unwrap
from cliqueml._question import links
from cliqueml._question.offsets import Shift
from cliqueml._typing import Array, Scale

_TRIED_ROWS = 32


@dataclass(frozen=True)
class AdditiveScale:
    """`scores` gives ``(rows, scores)`` for a batch and its rows, and `outputs` turns those back.

    Two classes have one score, that of the second. `name` is "output" where there is no link.
    """

    name: str
    scores: Callable[[Any, Array], Array]
    outputs: Callable[[Array], Array]


def additive_scale(predictor: Predictor, scale: Scale, table: Table, rows: Array) -> AdditiveScale:
    """A classifier's link is the one that turns its margins into its probabilities on some rows."""
    final = unwrap(predictor.model)[1]
    library = library_of(final)
    is_binary = predictor.task.has_classes and predictor.n_outputs == 2
    if isinstance(predictor, SurvivalPredictor) and predictor.has_risk_score:
        link = links.EXP if library.risk_scale(final)[0] else links.IDENTITY
        assert predictor.curves_of is not None
        return AdditiveScale(
            "risk score",
            lambda batch, rows: link.inverted(predictor.risk(batch, rows).astype(np.float64)),
            link.followed_by(predictor.curves_of),
        )

    def plain(batch: Any, rows: Array) -> Array:
        outputs = predictor.respond(lambda: batch, rows, scale, with_labels=False)[0]
        return outputs[:, 1:] if is_binary else outputs

    averages = isinstance(final, (BaseDecisionTree, *FORESTS))  # Leaves hold means, not raw scores.
    own = None if averages else library.link(final)
    own = links.EXP if isolates(predictor) else own
    if scale == "prediction" and own is not None and own.name == "log":
        return AdditiveScale("log", lambda batch, rows: own.inverted(plain(batch, rows)), own)
    if scale == "probability":
        rows = rows[:_TRIED_ROWS]
        if found := _log_odds(predictor, predictor.builder(table.take(rows)), rows):
            return found
    if scale == "margin":
        back = links.TWO_MARGINS if is_binary else links.IDENTITY
    elif scale == "prediction":
        back = links.IDENTITY
    else:
        back = links.SHARES.with_first_class() if is_binary else links.SHARES
    return AdditiveScale("output", plain, back)


def offset_scale(predictor: Predictor, scale: Scale, shift: Shift) -> AdditiveScale:
    """Give the scale on which an offset is added."""
    link = shift.link

    def scores(batch: Any, rows: Array) -> Array:
        outputs = predictor.respond(lambda: batch, rows, scale, with_labels=False)[0]
        return link.inverted(outputs[:, 1:] if shift.two_classes else outputs)

    name = {"identity": "output", "log": "log", "logit": "log-odds"}.get(link.name, "raw score")
    return AdditiveScale(name, scores, link.with_first_class() if shift.two_classes else link)


def _log_odds(predictor: Predictor, build: Callable[[], Any], rows: Array) -> AdditiveScale | None:
    final = unwrap(predictor.model)[1]
    try:
        with predictor.running():
            margins = _margins(predictor, build(), rows)
            probabilities = predictor.predict(build(), rows)
    except (BadOutputError, AttributeError):
        return None
    for link in (library_of(final).link(final), links.SOFTMAX, links.SIGMOID):
        if link is None or (link is links.SOFTMAX and margins.shape[1] == 1):
            continue
        own = link.with_first_class() if margins.shape[1] == 1 else link
        outputs = own.followed_by(partial(predictor.align, as_labels=False))
        has_all = own(margins).shape[1] == predictor.own_width
        if has_all and np.allclose(outputs(margins), probabilities, atol=1e-5):
            name = "softmax score" if link is links.SOFTMAX else "log-odds"
            return AdditiveScale(name, partial(_margins, predictor), outputs)
    return None


def _margins(predictor: Predictor, batch: Any, rows: Array) -> Array:
    margins = predictor.margins(batch)
    if margins is None:
        raise BadOutputError("The model has no decision function.")
    return to_matrix(margins, len(rows)).astype(np.float64)
