"""The one face that every fitted model shows to the engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cliqueml._data.inputs import as_array, is_lazy
from cliqueml._data.table import Table
from cliqueml._data.target import class_positions
from cliqueml._messages import listing
from cliqueml._models.calling.row_labels import RowLabels
from cliqueml._note import Note, option
from cliqueml._question.survival import Horizon
from cliqueml._question.tasks import Task
from cliqueml._typing import Array, Scale

#: How far a probability may stray from [0, 1], or their sum from 1. Half precision needs this.
PROBABILITY_SLACK = 1e-2


class BadOutputError(ValueError):
    """The model answered, but not with something that a loss can use."""


class Hints(NamedTuple):
    """Some rows on which to try a fitted model, and what the caller said of its outputs."""

    sample: Table
    y: Any
    task: Task | None
    classes: Array | None


class Predictor(ABC):
    """Turns a batch into a checked ``(rows, outputs)`` float matrix.

    For classification, the columns follow `classes`, which may hold classes that the model
    never saw; `own_classes` is the order of the model's own probabilities.
    """

    has_probabilities = True
    #: Whether `labels` gives the model's own choice, which is else read off the scores.
    chooses_labels = False
    #: Whether it may choose another class than the likeliest, as a tuned threshold does.
    decides = False
    #: Whether the model is called from several threads when `n_jobs` is not given.
    threads_by_default = True
    #: Whether it gave only 0 and 1, though it is not known to give labels.
    may_give_labels = False
    #: Whether the task was guessed from the data.
    inferred = False
    #: Whether the model has passed the probes of its batches.
    is_probed = False
    #: A guess about the outputs that the data could not confirm.
    caution: Note | None = None
    #: For out-of-bag scoring: ``(trees, rows)``, set where the tree may vote on the row.
    votes: Array | None = None
    #: For survival: the times of the outputs.
    horizon: Horizon | None = None
    #: The levels of a model that gives several quantiles of one target.
    quantiles: tuple[float, ...] | None = None
    #: Held from a call of the model until its answer is copied.
    turn: AbstractContextManager[Any] = nullcontext()

    def __init__(self, model: Any, task: Task, n_outputs: int, classes: Array | None) -> None:
        self.model = model
        self.task = task
        self.n_outputs = n_outputs
        self.classes = self.own_classes = classes
        #: The trees as packed on each scale and as read, for a further sweep with other grids.
        self.read_trees: dict[Scale, Any] = {}
        self.ensemble: Any = None
        self.by_label = RowLabels()

    @abstractmethod
    def scores(self, batch: Any, rows: Array) -> Any:
        """Give the model's outputs or probabilities. `rows` are the batch's positions in X."""

    def labels(self, batch: Any) -> Any:
        """Give the model's own choice of class, if it `chooses_labels`."""
        raise NotImplementedError

    def margins(self, batch: Any) -> Any:
        """Give the model's decision function, or None if it has none with a column per class."""
        return None

    def stage(self, table: Table) -> Table:
        """Move a block of rows to where the model wants its batches built."""
        return table

    def running(self) -> AbstractContextManager[Any]:
        """Put the model in the state for prediction, and restore it afterwards."""
        return nullcontext()

    def builder(self, table: Table) -> Callable[[], Any]:
        """Give a function that makes a new batch of all these rows."""
        return partial(self.stage(table).batch, np.arange(table.n_rows), {})

    def predict(self, batch: Any, rows: Array, *, as_labels: bool = False) -> Array:
        return self.respond(lambda: batch, rows, "label" if as_labels else "prediction", False)[0]

    def outputs(self, table: Table) -> Array:
        """Predict a few rows that are already as the model takes them."""
        as_labels = self.task.categorical and not self.has_probabilities
        with self.running():
            return self.predict(self.builder(table)(), np.arange(table.n_rows), as_labels=as_labels)

    def respond(
        self, build: Callable[[], Any], rows: Array, scale: Scale, with_labels: bool
    ) -> tuple[Array, Array | None]:
        """Give the outputs on a scale and, if wanted, the one-hot decision.

        Each call of the model gets a batch of its own from `build`, since a model may change it.
        """
        decision = None
        with self.turn:
            if self.chooses_labels and (with_labels or scale == "label"):
                decision = self._one_hot(self.labels(build()), len(rows))
                if scale == "label":
                    return decision, decision if with_labels else None
            if scale == "margin":
                return self.align_margins(self.margins(build()), len(rows)), decision
            scores = self._checked(self.scores(build(), rows), len(rows))
        if with_labels and decision is None:
            decision = self.align(scores, as_labels=True)
        return self.align(scores, as_labels=scale == "label"), decision

    def align_margins(self, output: Any, n: int) -> Array:
        """A class that the model never saw lies on the far side of the margin, at -1."""
        if output is None:
            raise BadOutputError("The model has no decision function with a column per class.")
        margins = to_matrix(output, n).astype(np.float64)
        width = self.own_width
        if self.classes is not None and width == 2 and margins.shape[1] == 1:
            margins = np.hstack([-margins, margins])
        if margins.shape[1] != width or not np.isfinite(margins).all():
            raise BadOutputError("The decision function must give one finite number per class.")
        return self._by_class(margins, -1.0)

    @property
    def own_width(self) -> int:
        return self.n_outputs if self.own_classes is None else len(self.own_classes)

    @property
    def is_aligned(self) -> bool:
        """Say whether the model's own columns are already those of `classes`."""
        if self.classes is None or self.own_classes is None:
            return True
        return bool(self.own_classes.tolist() == self.classes.tolist())

    def align(self, scores: Array, *, as_labels: bool) -> Array:
        """Lay out the model's own scores by `classes`, as probabilities or one-hot labels."""
        if as_labels and self.classes is None:
            return (scores > 0.5).astype(np.float64)
        if as_labels:
            scores = (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])).astype(float)
        return self._by_class(scores, 0.0)

    def on_scale(self, scores: Array, scale: Scale) -> Array:
        """Lay out an engine's margins, or its other outputs, as `respond` does the model's."""
        if scale == "margin":
            return self.align_margins(scores, len(scores))
        return self.align(scores, as_labels=False)

    def _by_class(self, scores: Array, unseen: float) -> Array:
        if self.classes is None or self.own_classes is None or self.is_aligned:
            return scores
        aligned = np.full((len(scores), len(self.classes)), unseen)
        aligned[:, class_positions(self.own_classes, self.classes)] = scores
        return aligned

    def _checked(self, output: Any, n: int) -> Array:
        width = self.own_width
        scores = to_matrix(output, n)
        try:
            scores = np.array(scores, dtype=np.float64, order="C")  # The model may reuse its own.
        except (TypeError, ValueError):
            raise BadOutputError(
                f"The model returned {listing(scores[:3, 0])}, but {self.task.name} needs numbers."
            ) from None
        if self.classes is not None and width == 2 and scores.shape[1] == 1:
            scores = np.hstack([1 - scores, scores])
        if self.classes is not None and width == 1:
            scores = np.ones((n, 1))  # Libraries disagree on what one class's probability is.
        if scores.shape[1] != width:
            raise BadOutputError(
                f"The model returned shape {scores.shape} for {n} rows, but the target has "
                f"{width} outputs or classes. Check y, task and classes."
            )
        low = scores.min()
        high = scores.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            raise BadOutputError(
                f"The model returned NaN or infinity for {(~np.isfinite(scores)).any(1).sum():,} "
                f"of {n:,} rows. Make it handle every value in the data, missing ones included."
            )
        if (self.task.categorical or self.horizon) and not in_unit_range(np.array([low, high])):
            raise BadOutputError(
                f"The model returned values from {low:g} to {high:g}, which are not "
                "probabilities. Apply a sigmoid or softmax in a function, and explain that."
            )
        return scores

    def _one_hot(self, output: Any, n: int) -> Array:
        labels = to_matrix(output, n)
        if self.classes is None:
            return self._checked(labels, n)
        codes = class_positions(labels[:, 0], self.classes)
        if labels.shape[1] != 1 or (codes < 0).any():
            raise BadOutputError(
                f"The model must return one of {listing(self.classes)} for each row; got shape "
                f"{labels.shape} with {listing(np.unique(labels.astype(str)))}. "
                f"Pass {option('classes')} or, for a quantity, {option('task', 'regression')}."
            )
        return np.asarray(codes[:, None] == np.arange(len(self.classes)), dtype=np.float64)


def in_unit_range(sample: Array) -> bool:
    if sample.dtype.kind not in "biuf":
        return False
    return bool(sample.min() >= -PROBABILITY_SLACK and sample.max() <= 1 + PROBABILITY_SLACK)


def to_matrix(output: Any, n: int) -> Array:
    """Shape a model's answer as one row per input row, never by broadcasting."""
    if is_lazy(output):
        raise BadOutputError("The model returned a lazy frame. Return its .collect() instead.")
    array = as_array(output.toarray() if scipy.sparse.issparse(output) else output)
    if array.size and isinstance(first := array.flat[0], Mapping):
        raise BadOutputError(
            f"The model returned dicts with the keys {listing(first)}. Pass a function that returns "
            "pd.DataFrame(output)[keys], with the key of the prediction or one key for each class."
        )
    if array.ndim not in (1, 2) or len(array) != n:
        raise BadOutputError(
            f"The model returned shape {array.shape} for {n} rows. It must return ({n},) or "
            f"({n}, outputs)."
        )
    return array.reshape(n, -1)
