"""The link on which a model takes an offset, and any argument of its own `predict` for one."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor, to_matrix
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import name_of, transformed, unwrap
from cliqueml._note import option
from cliqueml._question import links
from cliqueml._question.links import Link
from cliqueml._question.losses import DEVIANCES, LOSSES, Loss
from cliqueml._question.offsets import Shift
from cliqueml._question.tasks import REGRESSION, Task
from cliqueml._typing import Array

#: No exposure has a larger logarithm.
_LARGEST_LOG = 50
#: The usual names of an offset. An exposure, as pyGAM takes, is the exponential of one.
OFFSET_NAMES = ("offset", "exposure", "base_margin", "init_score", "baseline")
_LINKS = (links.IDENTITY, links.EXP, links.SIGMOID, links.PROBIT, links.CLOGLOG, links.RECIPROCAL)
_TRIED_ROWS = 16
#: Relative to the largest prediction. It allows for single precision.
_TOLERANCE = 1e-5


def name_a_loss() -> str:
    """Say how to settle the scale of an offset."""
    return (
        f"Pass {option('loss', 'poisson')}, 'gamma' or 'tweedie' to explain for a log exposure, or "
        f"{option('loss', 'squared_error')} for an offset in the units of y."
    )


def check_task(task: Task, n_outputs: int) -> None:
    if not (task is REGRESSION or (task.has_classes and n_outputs == 2)):
        raise ValueError(
            f"offset works with regression and two classes, not with this {task.title}. Remove it."
        )


def link_of(final: Any, task: Task, loss: Loss) -> Link:
    """Give the link for an offset. A function has none, so a loss that is named stands for it."""
    link = library_of(final).link(final)
    name = loss.name
    if link is None and not hasattr(final, "fit") and not library_of(final).package:
        if name not in LOSSES and not task.has_classes:
            raise ValueError(
                f"offset is added on the link scale, but a function has none. {name_a_loss()}"
            )
        link = links.EXP if name in DEVIANCES else links.IDENTITY
        link = links.SIGMOID if task.has_classes else link
    if link is None or link.inverse is None:
        raise ValueError(
            f"offset is added on the link scale, which is not known for this {name_of(final)}. "
            "Use a booster, a GLM or a model whose fit and predict take an offset, or make the "
            "offset a feature."
        )
    if name in DEVIANCES and link.slopes:
        raise ValueError(
            f"This {name_of(final)} has no log link, so offset would be added to its predictions "
            f"as it is. Train it with a {name} objective."
        )
    return link


def check_is_logarithm(link: Link, offset: Array) -> None:
    if link.name == "log" and offset.max() > _LARGEST_LOG:
        raise ValueError(
            f"offset reaches {offset.max():g}, but it is added on the log scale. Pass the "
            "logarithm of the exposure."
        )


def shift_of(predictor: Predictor, loss: Loss, table: Table, offset: Array) -> Shift:
    """`table` has some rows as the model takes them."""
    check_task(predictor.task, predictor.n_outputs)
    final = unwrap(predictor.model)[1]
    if predictor.task.has_classes and not (predictor.has_probabilities and predictor.is_aligned):
        raise ValueError("offset needs a model with probabilities for both classes. Remove it.")
    if own_offset_argument(final):
        link = _observed_link(predictor, table, offset)
    else:
        link = link_of(final, predictor.task, loss)
    check_is_logarithm(link, offset)
    library = library_of(final)
    return Shift(
        link,
        library.offset_start(final),
        predictor.task.has_classes,
        library.precision,
    )


def arguments_of(model: Any, method: str) -> Mapping[str, inspect.Parameter]:
    function = getattr(model, method, None)
    return inspect.signature(function).parameters if inspect.ismethod(function) else {}


def own_offset_argument(model: Any) -> str | None:
    """Name the argument of `predict` for an offset. A booster's library speaks for it instead."""
    final = unwrap(model)[1]
    if library_of(final).offset_argument:
        return None
    accepted = arguments_of(final, "predict")
    return next((name for name in OFFSET_NAMES if name in accepted), None)


def requires_offset(model: Any) -> bool:
    name = own_offset_argument(model)
    accepted = arguments_of(unwrap(model)[1], "predict")
    return name is not None and accepted[name].default is inspect.Parameter.empty


def as_argument(name: str, offset: Array) -> Array:
    return np.exp(offset) if name == "exposure" else offset


def _call_with_offset(model: Any, method: str, batch: Any, offset: Array) -> Any:
    steps, final = unwrap(model)
    name = str(own_offset_argument(final))
    return getattr(final, method)(transformed(steps, batch), **{name: as_argument(name, offset)})


class ZeroOffsetPredictor(EstimatorPredictor):
    """Predicts at an offset of zero, from which a `Shift` moves each row to its own."""

    def __init__(self, model: Any, task: Task) -> None:
        classes = np.asarray(model.classes_) if task.has_classes else None
        super().__init__(model, task, 1 if classes is None else len(classes), classes)

    def _call(self, method: str, batch: Any) -> Any:
        return _call_with_offset(self.model, method, batch, np.zeros(batch.shape[0]))


def _observed_link(predictor: Predictor, table: Table, offset: Array) -> Link:
    """Find the link by which the predictor's outputs become the model's own, given an offset."""
    rows = np.resize(evenly_spaced(table.n_rows, _TRIED_ROWS), _TRIED_ROWS)
    # A single offset would fit many links.
    tried = np.linspace(offset.min() - 0.5, offset.max() + 0.5, _TRIED_ROWS)
    final = unwrap(predictor.model)[1]
    gives_shares = predictor.task.has_classes and hasattr(final, "predict_proba")
    method = "predict_proba" if gives_shares else "predict"
    plain = predictor.predict(table.batch(rows, {}), rows)[:, -1]
    output = _call_with_offset(predictor.model, method, table.batch(rows, {}), tried)
    wanted = to_matrix(output, _TRIED_ROWS)[:, -1]
    with np.errstate(all="ignore"):
        gaps = np.abs([link(link.inverted(plain) + tried) - wanted for link in _LINKS])
    errors = np.nan_to_num(gaps, nan=np.inf).max(axis=1)
    if errors.min() < _TOLERANCE * np.abs(wanted).max():
        return _LINKS[int(errors.argmin())]
    raise ValueError(
        f"{option('offset')} is added on a link scale, but this {name_of(final)} uses its "
        f"{own_offset_argument(final)} otherwise than on any of these: "
        f"{', '.join(link.name for link in _LINKS)}. Make the offset a column of X, and explain a "
        "function that hands it to predict."
    )
