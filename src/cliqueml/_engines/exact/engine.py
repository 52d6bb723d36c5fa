"""Evaluate a block of rows by updating a model's raw scores, one feature at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.columnwise import trace_steps
from cliqueml._engines.exact.formula import Formula, Move, Scores, dense
from cliqueml._engines.exact.inputs import encode, encode_grids, far_limits
from cliqueml._engines.exact.known import take_apart
from cliqueml._engines.exact.linear import LOGISTIC, ClosedForm, Linear, LogisticForm
from cliqueml._engines.predict import predict_rows
from cliqueml._engines.runs import factors_of_scores, settle
from cliqueml._grids.kept import Recorder, Trace
from cliqueml._messages import Unsupported
from cliqueml._models.calling.survival import SurvivalPredictor
from cliqueml._question import links
from cliqueml._question.reducers import Changes, Outputs, Quadratic
from cliqueml._typing import Array

#: Slots evaluated together, if memory allows.
_SLOTS = 32
#: Rounding errors that may pile up in one sum.
_PILED = 64
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class _Encoded:
    """Some `rows` of a block, with their encoded `matrix`, the formula's `state` and `own` outputs."""

    block: Block
    rows: Array
    matrix: Array
    state: Any
    own: Array


class ExactEngine(Engine):
    """Raw scores go through `link`, and then through `spread`, which adds the first of two classes."""

    def __init__(self, setup: Setup, family: str, read: Callable[[Any, Setup], Formula]) -> None:
        self.predictor = setup.predictor
        self.replacement = setup.replacement
        self.scale = setup.scale
        self.setup = setup
        self.steps, final, scaler = take_apart(family, self.predictor.model)
        if self.predictor.own_classes is not None and len(self.predictor.own_classes) < 2:
            raise Unsupported("the model saw only one class")
        sources = trace_steps(self.steps, len(setup.carriers.names))
        precision = float(np.finfo(encode(self.steps, setup.carriers, len(sources)).dtype).eps)
        self.formula = read(final, setup)
        self.formula.precision = precision
        self.grids = encode_grids(self.steps, sources, setup, self.formula.used)
        self.limits = far_limits(self.grids, len(sources))
        self.tolerance = max(_TOLERANCE, _PILED * precision)
        self.noise = 8 * precision * self.formula.bulk
        self.link = self._link(scaler)
        self.spread = self._spread()
        self.closed_form = self._closed_form()
        self._share_memory(setup)

    def _link(self, scaler: Any) -> links.Link:
        head = self.formula.head
        if self.scale == "label":
            return links.IDENTITY
        link = head.margin if self.scale == "margin" else head.output
        if link is None:
            raise Unsupported(f"its {self.scale} has no known formula")
        if scaler is not None:
            link = link.followed_by(partial(_unscaled, scaler))
            self.noise *= 1 if scaler.scale_ is None else float(scaler.scale_.max())
        if isinstance(self.predictor, SurvivalPredictor):
            if self.predictor.curves_of is None or not self.predictor.has_risk_score:
                raise Unsupported("its survival curves come from no risk score")
            link = link.followed_by(self.predictor.curves_of)
        return link

    def _spread(self) -> links.Link:
        width = self.link(np.zeros((1, self.formula.n_scores))).shape[1]
        if self.predictor.classes is None or width > 1:
            return links.IDENTITY
        return links.TWO_MARGINS if self.scale == "margin" else links.IDENTITY.with_first_class()

    def _closed_form(self) -> ClosedForm | None:
        formula = self.formula
        if not isinstance(formula, Linear) or formula.head.jumps or self.replacement.per_row:
            return None
        parts = (formula.weights, self.grids, [grid.weights for grid in self.replacement.grids])
        if self.link is LOGISTIC and formula.n_scores == 1:
            form = LogisticForm(*parts)
            return form if form.is_safe else None
        return ClosedForm(*parts) if self.link is links.IDENTITY else None

    def _share_memory(self, setup: Setup) -> None:
        """Give a third each to the task's encoded rows, a part's state, and a step of slots."""
        formula = self.formula
        share = setup.task_bytes // 3
        width = len(formula.used)
        widest = max(len(columns) for columns, _ in self.grids)
        outputs = formula.n_scores + self.predictor.n_outputs
        slot_bytes = 8 * (formula.slot_size + 2 * widest + 8 * outputs + 8)
        row_bytes = 8 * (formula.row_size + 2 * width + 8 * outputs)
        if self.closed_form is not None:
            row_bytes += 8 * (len(self.closed_form.columns) + 6 * len(self.grids))
        fitting = share // max(row_bytes, _SLOTS * slot_bytes)
        self.part_rows = max(1, min(formula.best_rows, fitting))
        self.step = max(1, min(_SLOTS, share // (self.part_rows * slot_bytes)))
        row_bytes = 3 * setup.carriers.row_bytes() + 16 * width + 48 * len(self.grids)
        self.most_task_rows = max(1, share // row_bytes)

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Ignoring n_workers keeps the matrix products, and so their rounding, the same for all.
        wanted = int(np.clip(-(-n_rows // 8), self.part_rows, 8 * self.part_rows))
        return min(wanted, self.most_task_rows)

    def rounding(self, outputs: Array) -> float:
        return self.tolerance * float(np.abs(outputs).max()) + self.noise

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        encoded = encode(self.steps, block.table, len(self.formula.used))
        n_rows = len(block.rows)
        can_sum = self.predictor.is_aligned and not self.setup.with_labels and self.scale != "label"
        for rows in np.array_split(np.arange(n_rows), -(-n_rows // self.part_rows)):
            span: slice | Array = slice(int(rows[0]), int(rows[-1]) + 1)
            matrix = dense(encoded[span])
            if (is_far := np.abs(matrix) > self.limits).any():
                is_near = ~is_far.any(axis=1)
                yield from predict_rows(self.setup, block, rows[~is_near])
                span = rows = rows[is_near]
                matrix = matrix[is_near]
                if not len(rows):
                    continue
            scores, state = self.formula.start(matrix)
            with_labels = self.setup.with_labels or self.predictor.decides
            own, decision, unsure = self._outputs(scores, with_labels)
            settle(self.setup, block, rows, unsure, own, decision)
            part = _Encoded(block, rows, matrix, state, own)
            shortcut = partial(self._sum_quadratics, part) if can_sum else None
            yield Outputs(span, own, self._changes(part), shortcut, decision)

    def _linked(self, scores: Scores) -> tuple[Array, Array]:
        """Give the scores ``(entries, scores)`` through the link, and the unsure entries."""
        raw, unsure = scores
        unsure = np.zeros(len(raw), dtype=bool) if unsure is None else unsure
        if self.scale == "margin" and self.formula.head.jumps:
            unsure = unsure | self._rank(raw)[1]
        with np.errstate(all="ignore"):
            linked = self.link(raw)
        if not np.isfinite(linked.sum()):
            raise Unsupported("some of its outputs are not finite")
        return linked, unsure

    def _rank(self, raw: Array) -> tuple[Array, Array]:
        tolerance = self.rounding(raw) + self.tolerance
        if self.predictor.classes is None:  # Each label has a score of its own.
            return (raw > 0).astype(np.float64), np.abs(raw).min(axis=1) <= tolerance
        return self.formula.head.rank(raw, tolerance)

    def _outputs(self, scores: Scores, with_labels: bool) -> tuple[Array, Array | None, Array]:
        """Give the outputs on the run's scale, any decision, and the unsure entries."""
        raw, _ = scores
        linked, unsure = self._linked(scores)
        decision = None
        if with_labels or self.scale == "label":
            merits, tied = self._rank(raw)
            decision = self.predictor.align(merits, as_labels=True)
            unsure = unsure | tied
            if self.scale == "label":
                return decision, decision if with_labels else None, unsure
        return self.predictor.on_scale(self.spread(linked), self.scale), decision, unsure

    def _moves(self, part: _Encoded, f: int) -> Iterator[tuple[Move, Array, Array]]:
        """Give a few slots at a time, with their weights and where ``(M, rows)`` they change a row."""
        columns, values = self.grids[f]
        if not len(columns):
            return
        old = part.matrix[:, columns]
        draws = part.block.draws
        slots, weights = self.replacement.choose(f, None if draws is None else draws[part.rows])
        for first in range(0, len(weights), self.step):
            chosen = slice(first, first + self.step)
            move = Move(columns, old, values, slots[:, chosen].T)
            yield move, weights[chosen], (move.new != old).any(axis=2)

    def _changes(self, part: _Encoded) -> Iterator[Changes]:
        for f in range(len(self.grids)):
            for move, weights, differs in self._moves(part, f):
                if not differs.any():
                    continue
                raw, unsure = self.formula.moved(part.state, move)
                picks, rows = np.nonzero(differs)
                slots = np.broadcast_to(move.slots, differs.shape)[differs]
                kept = raw.reshape(differs.size, -1).take(np.flatnonzero(differs), axis=0)
                scores = (kept, None if unsure is None else unsure[differs])
                outputs, decision, unsure = self._outputs(scores, self.setup.with_labels)
                settle(
                    self.setup, part.block, part.rows[rows], unsure, outputs, decision, (f, slots)
                )
                runs = (slots, slots + 1, weights[picks])
                yield Changes(slice(f, f + 1), rows, rows, *runs, outputs, decision)

    def _sum_quadratics(self, part: _Encoded, forms: list[Quadratic]) -> tuple[Array, Trace | None]:
        slopes = np.array(self.spread.slopes)
        square, linear = factors_of_scores(forms, slopes)
        recorder = None
        if part.block.shares is not None:
            shares = part.block.shares[part.rows]
            recorder = Recorder(self.replacement.kept, shares, square.shape[2], slopes)
        if self.closed_form is not None:
            sums = self.closed_form.sum_quadratics(
                part.matrix, part.state, square, linear, recorder
            )
            return sums, self.closed_form.trace(recorder) if recorder else None
        sums = np.zeros((len(forms), len(self.grids), len(part.rows)))
        own = np.ascontiguousarray(part.own[:, -square.shape[2] :])
        for f in range(len(self.grids)):
            for mean, mean_square in self._moments(part, f, own, recorder):
                sums[:, f] += (square * mean_square + linear * mean).sum(axis=2)
        return sums.transpose(0, 2, 1), recorder.trace if recorder else None

    def _moments(
        self, part: _Encoded, f: int, own: Array, recorder: Recorder | None
    ) -> Iterator[tuple[Array, Array]]:
        """Give shares of the weighted sums ``(rows, outputs)`` of the change and of its square."""
        for move, weights, differs in self._moves(part, f):
            raw, unsure = self.formula.moved(part.state, move)
            flat = (raw.reshape(differs.size, -1), None if unsure is None else unsure.ravel())
            linked, unsure = self._linked(flat)
            unsure = unsure & differs.ravel()
            if unsure.any():
                rows = np.tile(part.rows, len(weights))
                slots = np.broadcast_to(move.slots, differs.shape).ravel()
                settle(self.setup, part.block, rows, unsure, linked, None, (f, slots))
            change = np.ascontiguousarray(linked).reshape(*differs.shape, -1) - own
            change.reshape(differs.size, -1)[np.flatnonzero(~differs)] = 0
            if recorder:
                recorder.record(f, move.slots[0, 0], change)
            change = change.reshape(len(weights), -1)
            mean = weights @ change
            mean_square = weights @ np.square(change, out=change)
            yield mean.reshape(own.shape), mean_square.reshape(own.shape)


def _unscaled(scaler: Any, outputs: Array) -> Array:
    outputs = outputs * scaler.scale_ if scaler.with_std else outputs
    return outputs + scaler.mean_ if scaler.with_mean else outputs
