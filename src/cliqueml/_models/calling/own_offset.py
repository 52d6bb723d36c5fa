"""Models whose own `predict` takes an offset, as glum's does, or an exposure, as pyGAM's does."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._method import links
from cliqueml._method.links import Link
from cliqueml._method.tasks import Task
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor, to_matrix
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import name_of
from cliqueml._models.steps import transformed, unwrap
from cliqueml._typing import Array

#: The usual names of an offset. An exposure is the exponential of one.
OFFSET_NAMES = ("offset", "exposure", "base_margin", "init_score", "baseline")
_LINKS = (links.IDENTITY, links.EXP, links.SIGMOID, links.PROBIT, links.CLOGLOG, links.RECIPROCAL)
_TRIED_ROWS = 16
#: Relative to the largest prediction. It allows for single precision.
_TOLERANCE = 1e-5


def arguments_of(model: Any, method: str) -> Mapping[str, inspect.Parameter]:
    function = getattr(model, method, None)
    return inspect.signature(function).parameters if inspect.ismethod(function) else {}


def own_offset_argument(model: Any) -> str | None:
    """Name the argument of `predict` for an offset. A booster's library speaks for it instead."""
    final = unwrap(model)[1]
    if library_of(final).fitting.offset_argument:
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


def observed_link(predictor: Predictor, table: Table, offset: Array) -> Link:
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
        f"offset= is added on a link scale, but this {name_of(final)} uses its "
        f"{own_offset_argument(final)} otherwise than on any of these: "
        f"{', '.join(link.name for link in _LINKS)}. Make the offset a column of X, and explain a "
        "function that hands it to predict."
    )
