"""The run-time check: recompute a sample of an engine's finished answers with the model's `predict`.

It compares the predictions of the rows that reach the most rarely used parts of the model, and
whole cells for a few features: the leading ones, one of each kind, and a spread of the rest.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._engines.base import Block
from cliqueml._engines.prepared import Prepared
from cliqueml._engines.runs import Request, respond_to_all, with_outputs
from cliqueml._grids.grids import Grid
from cliqueml._messages import Mismatch, show
from cliqueml._question.reducers import REDUCERS, Changes, Outputs
from cliqueml._typing import Array

_FEWEST_ROWS = 128
_MOST_ROWS = 2048
#: The changed rows to predict, unless one cell alone needs more.
_CHANGED_ROWS = 200
_LEADING_FEATURES = 2
_OTHER_FEATURES = 2


class Sample:
    """The rarest `rows` of a fold of `n_rows`, with each of their `answers` ``(rows, ...)``.

    It holds as many as the check can afford, and is complete once all the fold's rows were offered.
    """

    def __init__(self, n_rows: int) -> None:
        self.size = min(n_rows, int(np.clip(n_rows // 10, _FEWEST_ROWS, _MOST_ROWS)))
        self.rows: Array = np.empty(0, np.intp)
        self.rarity: Array = np.empty(0)
        self.answers: dict[str, Array] = {}

    def offer(self, rows: Array, rarity: Array, answers: dict[str, Array]) -> None:
        """Let rarer rows take the places of others, so that only their answers are copied."""
        n_held = len(self.rows)
        rows = np.concatenate([self.rows, rows])
        rarity = np.concatenate([self.rarity, rarity])
        chosen = _rarest_first(rows, rarity)[: self.size]
        newcomers = chosen[chosen >= n_held]
        kept = np.arange(len(chosen))
        places = np.delete(kept, chosen[chosen < n_held])
        kept[places] = newcomers
        self.rows = rows[kept]
        self.rarity = rarity[kept]
        for name, answer in answers.items():
            if name == "changes":  # They are the outputs behind the effects, which are checked.
                continue
            if name not in self.answers:
                self.answers[name] = np.empty((self.size, *answer.shape[1:]))
            self.answers[name][places] = answer[newcomers - n_held]


def _rarest_first(rows: Array, rarity: Array) -> Array:
    scattered = rows * 0.6180339887 % 1  # Spreads the rows that are equally rare.
    return np.lexsort((scattered, -rarity))


def check_answers(prepared: Prepared, everything: Block, sample: Sample) -> None:
    """Raise `Mismatch` unless the sample's answers are those of the model itself."""
    answers = sample.answers
    if prepared.on_link is not None and "effects" in answers:
        of_scores = {"prediction": answers["scores"], "effects": answers["effects"]}
        _check(prepared.on_link, everything, sample, of_scores)
        answers = {name: answer for name, answer in answers.items() if name != "effects"}
    _check(prepared, everything, sample, answers)


def _check(
    prepared: Prepared, everything: Block, sample: Sample, answers: dict[str, Array]
) -> None:
    question = prepared.question
    wanted = [name for name in answers if name in REDUCERS]
    if not wanted:
        return
    block = everything.take(sample.rows)
    cells = _choose_cells(prepared, sample, answers[wanted[0]])
    with prepared.predictor.running():
        own, changes = _predict_cells(prepared, block, cells)
    rounding = prepared.engine.rounding(own.prediction)
    expected = prepared.reduce(replace(own, changes=iter(changes)), block, wanted)
    shifted_rounding = max(rounding, prepared.engine.rounding(expected["prediction"]))
    gaps = np.abs(expected["prediction"] - answers["prediction"])
    agrees = (gaps <= shifted_rounding).all()
    if question.loss.uses_labels:
        agrees &= np.array_equal(expected["squared_error"], answers["squared_error"])
    if not agrees:
        raise Mismatch("the model, as read, does not give its own predictions")
    for name in wanted:
        errors = np.abs(answers[name] - expected[name])
        slack = np.full_like(errors, 1e-9 * np.abs(answers[name]).max())
        places = {f: REDUCERS[name].cells(rows, f) for f, rows in cells.items()}
        if REDUCERS[name].in_output_units and question.takes_logs:
            slack += 4 * shifted_rounding * _steepest(prepared, expected["prediction"], changes)
        elif question.loss.uses_margins:  # No margin's rounding counts more than once in a hinge.
            slack += 4 * rounding
        elif REDUCERS[name].in_output_units:
            blend = question.blend
            slack += 2 * shifted_rounding * (1 if blend is None else np.abs(blend).sum())
        elif any((errors[at] > slack[at]).any() for at in places.values()):
            for answer in _rounded_answers(prepared, block, own, changes, rounding, name):
                slack += np.abs(answer - expected[name])
            is_certain = any(one.outputs.max() > 1 - rounding for one in changes)
            if is_certain and question.scale == "probability":
                slack += rounding  # A chance of 1 cannot be moved further, but is rounded too.
        for f, at in places.items():
            if (errors[at] > slack[at]).any():
                feature = show(prepared.grids[f].feature.name)
                raise Mismatch(f"the faster one disagreed with the model's predict on {feature}")


def _steepest(prepared: Prepared, own: Array, changes: list[Changes]) -> float:
    """Give the largest slope of the link at these outputs."""
    outputs = np.vstack([own, *(one.outputs for one in changes)])
    step = 1e-7 * np.abs(outputs).max()
    scaled = prepared.question.scaled
    return float(np.abs(scaled(outputs + step) - scaled(outputs - step)).max() / step + 1)


def _choose_cells(prepared: Prepared, sample: Sample, answer: Array) -> dict[int, Array]:
    """Give some features, each with positions in the sample: its largest cell, then rare rows."""
    n_rows = len(sample.rows)
    size = np.abs(answer).reshape(n_rows, len(prepared.grids), -1).max(axis=2)
    order = np.argsort(-size.sum(axis=0), kind="stable").tolist()
    leader_of_kind = {_kind(prepared.grids[f]): f for f in reversed(order)}
    others = [order[k] for k in evenly_spaced(len(order), _OTHER_FEATURES + 1)]
    features = list(dict.fromkeys([*order[:_LEADING_FEATURES], *leader_of_kind.values(), *others]))
    rarest = _rarest_first(sample.rows, sample.rarity)
    cells: dict[int, Array] = {}
    room = _CHANGED_ROWS
    for k, f in enumerate(features):
        n_slots = prepared.replacement.per_row or len(prepared.grids[f].weights)
        if cells and n_slots > room:
            continue
        n_rare = max(0, room // (len(features) - k) // n_slots - 1)
        rare = rarest[np.arange(k * n_rare, (k + 1) * n_rare) % n_rows]
        cells[f] = np.union1d(rare, size[:, f].argmax())
        room -= len(cells[f]) * n_slots
    return cells


def _kind(grid: Grid) -> tuple[str, bool, bool]:
    """Tell apart the features that take different paths through an engine."""
    keys = grid.keys[0]
    return keys.kind, len(grid.keys) > 1, bool(keys.missing[-1])


def _predict_cells(
    prepared: Prepared, block: Block, cells: dict[int, Array]
) -> tuple[Outputs, list[Changes]]:
    """Predict the block as it is, and each cell's row at every slot."""
    requests: list[Request] = [(np.arange(len(block.rows)), {})]
    changes = []
    for f, chosen in cells.items():
        draws = None if block.draws is None else block.draws[chosen]
        slots, weights = np.broadcast_arrays(
            *prepared.replacement.choose(f, draws), chosen[:, None]
        )[:2]
        rows = np.repeat(chosen, slots.shape[1])
        slots = slots.ravel()
        requests.append((rows, prepared.grids[f].swaps(slots)))
        runs = (slots, slots + 1, weights.ravel())
        changes.append(Changes(slice(f, f + 1), rows, rows, *runs, outputs=np.empty(0)))
    question = prepared.question
    outputs, decisions = respond_to_all(
        prepared.predictor, block, requests, question.scale, question.loss.uses_labels
    )
    n_own = len(block.rows)
    decision = None if decisions is None else decisions[:n_own]
    own = Outputs(slice(None), outputs[:n_own], iter(()), decision=decision)
    return own, with_outputs(changes, outputs, decisions, n_own)


def _rounded_answers(
    prepared: Prepared,
    block: Block,
    own: Outputs,
    changes: list[Changes],
    rounding: float,
    name: str,
) -> Iterator[Array]:
    """Give an answer again, with the own outputs or the changed ones off by rounding.

    Outputs move away from the truth, so that the steps cannot cancel in a loss. They stay on their
    side of 0, and probabilities below 1, so that any loss accepts them.
    """
    truth = own.prediction if block.target is None else block.target.truth()
    if terms := prepared.question.loss.squared_terms(truth):
        truth = terms[1]

    def moved(outputs: Array, away_from: Array) -> Array:
        lowest = np.where(outputs >= 0, outputs / 16, -np.inf)
        highest = 1 - (1 - outputs) / 16 if prepared.question.scale == "probability" else np.inf
        step = np.where(outputs < away_from, -rounding, rounding)
        return np.asarray(np.clip(outputs + step, lowest, highest))

    shifted = [replace(c, outputs=moved(c.outputs, truth[c.rows])) for c in changes]
    own_moved = replace(own, prediction=moved(own.prediction, truth), changes=iter(changes))
    for outputs in (own_moved, replace(own, changes=iter(shifted))):
        yield prepared.reduce(outputs, block, [name])[name]
