"""From the model's outputs at the replaced values to an answer. Several share one pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from cliqueml._grids.grids import Grid
from cliqueml._grids.kept import Kept, Trace
from cliqueml._question.question import Question
from cliqueml._typing import Array


@dataclass(frozen=True)
class Baseline:
    """Rows with nothing replaced.

    `prediction`, `judged` (what the loss sees of it) and `truth` are ``(rows, outputs)``. `loss` and
    `columns`, each row's followed one, are ``(rows,)``.
    """

    prediction: Array
    judged: Array
    truth: Array
    loss: Array
    question: Question
    columns: Array

    @cached_property
    def scaled(self) -> Array:
        return self.question.scaled(self.prediction)

    def factors(self) -> Array:
        """Give the weight ``(rows, outputs)`` of each output in the followed one."""
        blend = self.question.blend
        if blend is None:
            blend = self.columns[:, None] == np.arange(self.prediction.shape[1])
        return np.full(self.prediction.shape, blend, dtype=np.float64)

    def moves(self, changes: "Changes") -> Array:
        """Give how far each entry moves its row's followed output."""
        columns = self.columns
        scaled = self.question.scaled
        if (blend := self.question.blend) is not None:
            return np.asarray((scaled(changes.outputs) - self.scaled[changes.rows]) @ blend)
        if (columns == columns[0]).all():
            own = self.scaled[:, columns[0]]
            changed = changes.outputs[:, columns[0]]
        else:
            own = self.scaled[np.arange(len(columns)), columns]
            changed = changes.outputs[np.arange(len(changes.rows)), columns[changes.rows]]
        return np.asarray(scaled(changed) - own[changes.rows])


@dataclass(frozen=True)
class Changes:
    """Outputs that may differ from the baseline, for some `features`. All others equal it.

    Entry ``e`` says that row ``rows[e]`` gives ``outputs[e]`` at the slots from ``first_slot[e]`` up
    to ``stop_slot[e]``, which together weigh ``weights[e]``. ``cells[e]`` also names the feature: it
    is ``(feature - features.start) * n_rows + row``. `decision` is there if the loss uses labels.
    With `in_places`, each row has slots of its own, and the runs count along them in ascending order.
    """

    features: slice
    cells: Array
    rows: Array
    first_slot: Array
    stop_slot: Array
    weights: Array
    outputs: Array
    decision: Array | None = None
    in_places: bool = False

    @property
    def judged(self) -> Array:
        return self.outputs if self.decision is None else self.decision

    def each_slot(self) -> tuple[Array, Array]:
        """Give an entry and a slot for every slot of every run."""
        lengths = self.stop_slot - self.first_slot
        entries = np.repeat(np.arange(len(lengths)), lengths)
        return entries, np.arange(len(entries)) + (self.stop_slot - np.cumsum(lengths))[entries]

    def add_weighted(self, amounts: Array, total: Array) -> None:
        """Add each entry's weighted amount to its cell in `total` ``(rows, features)``."""
        part = total.T[self.features]
        part += np.bincount(self.cells, amounts * self.weights, part.size).reshape(part.shape)


@dataclass(frozen=True)
class Quadratic:
    """The weighted mean of ``square · d² + linear · d``, where ``d`` is the change in the outputs.

    Both fields are ``(rows, outputs)``.
    """

    square: Array
    linear: Array


@dataclass(frozen=True)
class Outputs:
    """The model's `prediction` for some `rows` of a block, and how replacing features changes it.

    Use either `changes` or `sum_quadratics`, once, before taking the engine's next `Outputs`. The
    latter gives ``(forms, rows, features)``, with a `Trace` if the block has shares. It exists where an
    engine has such a shortcut.

    `decision` holds the model's own choice of class, one-hot, if the loss uses labels or the choice
    need not be the likeliest class.
    `rarity` is high for rows that reach parts of the model which few others do.
    """

    rows: Array | slice
    prediction: Array
    changes: Iterator[Changes]
    sum_quadratics: Callable[[list[Quadratic]], tuple[Array, Trace | None]] | None = None
    decision: Array | None = None
    rarity: Array | float = 0.0


class Reducer(ABC):
    """Builds one answer, as an array with a line for each row."""

    #: Whether each repeat counts once, however many of its splits held the row out.
    by_repeat = True
    #: Whether the answer is a difference of outputs, and so is rounded as they are.
    in_output_units = False

    def __init__(self, grids: list[Grid], baseline: Baseline) -> None:
        self.grids = grids
        self.loss = baseline.question.loss
        self.baseline = baseline

    def start(self) -> Array:
        """Give the answer of a model whose output never changes."""
        return np.zeros((len(self.grids), len(self.baseline.loss))).T

    @staticmethod
    def cells(rows: Array, f: int) -> Any:
        """Give the index of what the answer says of these rows and feature `f`."""
        return rows, f

    @abstractmethod
    def add(self, changes: Changes, answer: Array) -> None: ...

    def as_quadratic(self) -> Quadratic | None:
        """Give the answer as a form that an engine may sum without listing the changes."""
        return None


class LossRise(Reducer):
    """CLIQUE's values ``(rows, features)``: the weighted mean rise in each row's loss."""

    def add(self, changes: Changes, answer: Array) -> None:
        changed = self.loss(self.baseline.truth.take(changes.rows, 0), changes.judged)
        changes.add_weighted(changed - self.baseline.loss[changes.rows], answer)

    def as_quadratic(self) -> Quadratic | None:
        terms = self.loss.squared_terms(self.baseline.truth)
        if terms is None:
            return None
        weights, target = terms
        return Quadratic(square=weights, linear=2 * weights * (self.baseline.prediction - target))


class Effect(Reducer):
    """The effects ``(rows, features)``: the followed output, less its weighted mean over the grid."""

    in_output_units = True

    def add(self, changes: Changes, answer: Array) -> None:
        changes.add_weighted(-self.baseline.moves(changes), answer)

    def as_quadratic(self) -> Quadratic | None:
        if self.baseline.question.takes_logs:
            return None
        factors = self.baseline.factors()
        return Quadratic(square=np.zeros(factors.shape), linear=-factors)


class OutputsAtSlots(Reducer):
    """The outputs ``(rows, slots, outputs)`` at each slot of a single feature."""

    by_repeat = False

    def start(self) -> Array:
        return np.repeat(self.baseline.judged[:, None], len(self.grids[0].weights), axis=1)

    @staticmethod
    def cells(rows: Array, f: int) -> Any:
        return rows

    def add(self, changes: Changes, answer: Array) -> None:
        entries, slots = changes.each_slot()
        answer[changes.rows[entries], slots] = changes.judged[entries]


class WhatIf:
    """What setting a feature does: each row's "changes", and the rows' summed "curves".

    The first is ``(rows, steps)``, in the followed output. The second is ``(slots, lines)``, summed
    by `shares`, with one line for each class if rows follow their own, and otherwise just one.
    """

    def __init__(self, kept: Kept, shares: Array, baseline: Baseline) -> None:
        self.kept = kept
        self.shares = shares
        self.baseline = baseline
        self.by_class = baseline.question.column is None

    @cached_property
    def _at_kept(self) -> Array:
        return np.zeros((len(self.kept.slots), len(self.shares)))

    @cached_property
    def _rises(self) -> Array:
        """Each line's step up to each slot."""
        n_lines = self.baseline.prediction.shape[1] if self.by_class else 1
        return np.zeros((n_lines, self.kept.origins[-1] + 1))

    def add(self, changes: Changes) -> None:
        origins = self.kept.origins[changes.features.start : changes.features.stop + 1]
        own = slice(origins[0], origins[-1] + 1)
        first = changes.first_slot
        stop = changes.stop_slot
        if len(origins) > 2:
            offsets = (origins - origins[0])[changes.cells // len(self.shares)]
            first = first + offsets
            stop = stop + offsets
        moves = self.baseline.moves(changes)
        shares = self.shares[changes.rows]
        rises = self._rises[:, own]
        if self.by_class:
            # Each entry's moves count from its first slot on, and no longer from its stop slot on.
            entries_at = (np.outer(shares, [1, -1]).ravel(), np.column_stack([first, stop]).ravel())
            starts = np.arange(0, 2 * len(shares) + 1, 2)
            spread = scipy.sparse.csc_array((*entries_at, starts), (rises.shape[1], len(shares)))
            changed = self.baseline.question.scaled(changes.outputs)
            rises += (spread @ (changed - self.baseline.scaled[changes.rows])).T
        else:
            rises += np.bincount(first, moves * shares, rises.shape[1])
            rises -= np.bincount(stop, moves * shares, rises.shape[1])
        n_before = self.kept.n_before[own]
        places = n_before[first]
        ends = n_before[stop]
        entries = np.flatnonzero(places < ends)
        while len(entries):  # A run may cover several kept slots.
            self._at_kept[places[entries], changes.rows[entries]] = moves[entries]
            places[entries] += 1
            entries = entries[places[entries] < ends[entries]]

    def answers(self, trace: Trace | None) -> dict[str, Array]:
        """Read them from the engine's trace, or else from the changes that were added."""
        kept = self.kept
        if trace is None:
            changes = kept.steps_of(self._at_kept, np.arange(len(kept.slots)))
            return {"changes": changes.T, "curves": self._rises.cumsum(axis=1).T[:-1]}
        factors = self.baseline.factors()
        of_scores = factors.reshape(len(factors), -1, len(trace.slopes)) @ trace.slopes
        if trace.steps.shape[1] > 1:
            changes = np.einsum("ksr,sr->kr", trace.steps, np.ascontiguousarray(of_scores.T))
        else:
            changes = (
                trace.steps[:, 0] if of_scores[0, 0] == 1 else trace.steps[:, 0] * of_scores[0]
            )
        curves = (trace.totals[:, :, None] * trace.slopes).reshape(len(trace.totals), -1)
        return {
            "changes": changes.T,
            "curves": curves if self.by_class else curves @ factors[:1].T,
        }


REDUCERS: dict[str, type[Reducer]] = {
    "values": LossRise,
    "effects": Effect,
    "curve": OutputsAtSlots,
}
#: What every sweep also gives for each row, to score the model.
FIT_MEASURES = ("baseline_loss", "squared_error", "correct")


def reduce_outputs(
    outputs: Outputs,
    truth: Array | None,
    grids: list[Grid],
    question: Question,
    names: Sequence[str],
    tracked: tuple[Kept, Array] | None = None,
) -> dict[str, Array]:
    """Give the named answers, the prediction and `FIT_MEASURES`.

    Without `truth`, the prediction stands in. With the `tracked` slots and shares of the rows, the
    answers of `WhatIf` come too.
    """
    loss = question.loss
    prediction = outputs.prediction
    decision = prediction if outputs.decision is None else outputs.decision
    judged = decision if loss.uses_labels else prediction
    columns = question.columns(prediction if truth is None else truth)
    if truth is None:
        truth = _labels_of_margins(judged, question) if loss.uses_margins else judged
    baseline = Baseline(prediction, judged, truth, loss(truth, judged), question, columns)
    reducers = [REDUCERS[name](grids, baseline) for name in names]
    forms = [form for reducer in reducers if (form := reducer.as_quadratic())]
    what_if = tracked and WhatIf(*tracked, baseline)
    trace = None
    if outputs.sum_quadratics and len(forms) == len(reducers):
        sums, trace = outputs.sum_quadratics(forms)
        answers = list(sums)
    else:
        answers = [reducer.start() for reducer in reducers]
        for changes in outputs.changes:
            for reducer, answer in zip(reducers, answers, strict=True):
                reducer.add(changes, answer)
            if what_if:
                what_if.add(changes)
    found = dict(zip(names, answers, strict=True))
    if what_if:
        found |= what_if.answers(trace)
    if question.link:
        found["link_prediction"] = (baseline.scaled * baseline.factors()).sum(axis=1)
    return found | {
        "prediction": prediction,
        "baseline_loss": baseline.loss,
        "squared_error": np.square(truth - judged).mean(axis=1),
        "correct": truth.argmax(axis=1) == decision.argmax(axis=1),
    }


def _labels_of_margins(margins: Array, question: Question) -> Array:
    if not question.task.has_classes:
        return (margins > 0).astype(np.float64)
    return np.asarray(np.eye(margins.shape[1])[margins.argmax(axis=1)])
