"""Evaluate a block of rows by combining what the engines of a wrapper's parts give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cliqueml._engines.base import Block, Engine, EngineKind, Setup, model_may_refuse
from cliqueml._engines.composite.merge import RowSlots, list_outputs, merge
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.runs import near_ties, settle
from cliqueml._messages import TooSmall, Unsupported
from cliqueml._models.libraries import scikit_learn_wrappers as wrappers
from cliqueml._models.nesting import check_unpatched, unwrap
from cliqueml._models.reading.combination import Combination, Component
from cliqueml._question.reducers import Outputs
from cliqueml._typing import Array

#: How much a wrapper may magnify its parts' rounding before its own predict is asked.
_GAIN = 128
_LEAST_TOLERANCE = 1e-9
_NO_FAST_PART = "none of its parts has a faster engine than predict"
_Answers = tuple[Array, Array | None, Array]


def check(model: Any, kinds: Mapping[str, EngineKind]) -> None:
    """Refuse a model, fitted or not, unless it is a known wrapper of something fast."""
    check_unpatched(model)
    steps, final = unwrap(model)
    wrappers.check_wrapper(final)
    parts = [Component(part, "prediction").behind(steps) for part in wrappers.declared_parts(final)]
    if parts and not any(_accepts(kind, part) for part in parts for kind in kinds.values()):
        raise Unsupported(_NO_FAST_PART)


def _accepts(kind: EngineKind, model: Any) -> bool:
    try:
        kind.check(model)
    except Unsupported:
        return False
    return not kind.calls_model


def _first_engine(
    setup: Setup, kinds: Mapping[str, EngineKind], passed: list[Unsupported]
) -> Engine:
    """Build a part's engine, and add to `passed` why those before it did not run."""
    for kind in kinds.values():
        try:
            kind.check(setup.predictor.model)
            return kind.build(setup)
        except Unsupported as reason:
            passed.append(reason)
    raise Unsupported("no engine can run one of its parts")


class CompositeEngine(Engine):
    def __init__(self, setup: Setup, kinds: Mapping[str, EngineKind]) -> None:
        self.setup = setup
        self.predictor = setup.predictor
        read = partial(wrappers.read_combination, self.predictor)
        self.combination = read(setup.scale)
        self.labels = read("label") if self.predictor.task.categorical else None
        if self.labels and not setup.with_labels:  # Only the own rows' labels count then.
            is_free = set(map(_key, self.labels.parts)) <= set(map(_key, self.combination.parts))
            self.labels = self.labels if is_free and self.predictor.decides else None
        wanted = [*self.combination.parts, *(self.labels.parts if self.labels else [])]
        self.parts = list({_key(part): part for part in wanted}.values())
        setups = [self._setup_of(part) for part in self.parts]
        passed: list[Unsupported] = []
        self.engines = [_first_engine(one, kinds, passed) for one in setups]
        if all(isinstance(engine, PredictEngine) for engine in self.engines):
            too_small = (reason for reason in passed if isinstance(reason, TooSmall))
            raise next(too_small, Unsupported(_NO_FAST_PART))
        large = np.full((1, 1), 2.0**64)  # Beside it, only relative rounding counts.
        relative = [engine.rounding(large) / large.item() for engine in self.engines]
        self.tolerance = max(_LEAST_TOLERANCE, *relative)
        n_slots = setup.n_slots
        # A task keeps its combined runs, and the parts' runs for only some of its rows at a time.
        self.run_bytes = 96 + sum(56 + 24 * one.predictor.n_outputs for one in setups)
        self.first_rows = max(1, setup.task_bytes // (2 * n_slots * self.run_bytes))
        self.most_task_rows = setup.task_bytes // (n_slots * (64 + 24 * self.predictor.n_outputs))

    def _setup_of(self, part: Component) -> Setup:
        """Engines take labels from probabilities or margins, where a model has them."""
        predictor = part.predictor(unwrap(self.predictor.model)[0], self.predictor)
        scale = part.scale
        if scale == "label" and predictor.has_probabilities:
            scale = "probability"
        elif scale == "label" and hasattr(part.model, "decision_function"):
            is_by_pairs = getattr(unwrap(part.model)[1], "decision_function_shape", "") == "ovo"
            scale = "label" if is_by_pairs else "margin"
        with_labels = part.scale == "label"
        setup = replace(self.setup, predictor=predictor, scale=scale, with_labels=with_labels)
        return replace(setup, meets_steps=setup.meets_steps or self.combination.has_steps)

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        wanted = min(engine.rows_per_task(n_rows, n_workers) for engine in self.engines)
        return max(1, min(wanted, self.most_task_rows))

    def rounding(self, outputs: Array) -> float:
        return _GAIN * self.tolerance * float(np.abs(outputs).max())

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        """The wrapper's own predict has a high fixed cost, so all near-ties are settled together."""
        pieces = zip(*self._pieces(block), strict=True)
        own, rarity, runs, changed = (list(piece) for piece in pieces)
        prediction, decision, unsure = _stacked(own)
        everyone = np.arange(len(block.rows))
        settle(self.setup, block, everyone, unsure, prediction, decision)
        if decision is None and self.predictor.decides:
            batch = block.table.batch(everyone, {})
            with model_may_refuse(Exception):
                decision = self.predictor.predict(batch, block.rows, as_labels=True)
        listed = []
        if changed := [answers for answers in changed if answers]:
            outputs, decided, unsure = _stacked(changed)
            places = np.hstack(runs)
            listed.append(RowSlots(self.setup.replacement, block).changes(places, outputs, decided))
            replaced = (places[0], listed[0].first_slot)
            settle(self.setup, block, places[1], unsure, outputs, decided, replaced)
        yield Outputs(slice(None), prediction, iter(listed), None, decision, np.concatenate(rarity))

    def _pieces(self, block: Block) -> Iterator[tuple[Any, ...]]:
        """Give, for some rows at a time: their answers and rarity, and their runs with theirs.

        The first piece has room for a run at every slot. Later ones go by the runs found so far.
        """
        first = 0
        step = self.first_rows
        n_runs = 1
        while first < len(block.rows):
            rows = np.arange(first, min(first + step, len(block.rows)))
            lines = RowSlots(self.setup.replacement, block.take(rows))
            listings = [
                list_outputs(engine, lines, as_labels=part.scale == "label")
                for engine, part in zip(self.engines, self.parts, strict=True)
            ]
            outputs, part_runs, rarities = zip(*listings, strict=True)
            runs, changed = merge(outputs, part_runs, lines)
            runs[1] += first
            labels = self.labels if self.setup.with_labels else None
            own = self._respond([table[: len(rows)] for table in outputs], self.labels)
            yield own, sum(rarities), runs, self._respond(changed, labels) if runs.size else None
            first += len(rows)
            n_runs += runs.shape[1]
            fitting = self.setup.task_bytes * first // (2 * n_runs * self.run_bytes)
            step = max(self.first_rows, min(fitting, 16 * first))

    def _respond(self, outputs: Sequence[Array], labels: Combination | None) -> _Answers:
        """Give the outputs, any decision, and the rows that only the model can settle."""
        by_part = dict(zip(map(_key, self.parts), outputs, strict=True))
        if self.setup.scale == "label":
            decision, unsure = self._decide(self.combination, by_part)
            return decision, decision.copy() if labels else None, unsure
        scores, unsure = self._combine(self.combination, by_part)
        scores = self.predictor.on_scale(scores, self.setup.scale)
        if labels is None:
            return scores, None, unsure
        decision, tied = self._decide(labels, by_part)
        return scores, decision, unsure | tied

    def _decide(self, combination: Combination, by_part: dict[Any, Array]) -> tuple[Array, Array]:
        scores, unsure = self._combine(combination, by_part)
        # Whole votes are counted exactly, and the first class wins a tie, as in the wrapper.
        is_exact = combination.then is None and all(
            part.scale == "label" for part in combination.parts
        )
        if not is_exact:
            unsure |= near_ties(self.predictor, scores, self.rounding(scores))
        return self.predictor.align(scores, as_labels=True), unsure

    def _combine(self, combination: Combination, by_part: dict[Any, Array]) -> tuple[Array, Array]:
        """Where a wrapper has steps, nudge its parts both ways to find the rows that sit on one."""
        inputs = [by_part[_key(part)] for part in combination.parts]
        with model_may_refuse(Exception):
            scores = combination.combine(inputs)
            is_odd = ~np.isfinite(scores)
            scores[is_odd] = 0
            zeros_count = self.predictor.task.categorical and self.setup.exact_zeros
            if combination.has_steps and (
                zeros_count or self._may_jump(combination, inputs, scores)
            ):
                low, high = (
                    combination.combine(self._nudged(combination, inputs, s)) for s in (-1, 1)
                )
                is_odd |= ~(np.abs(high - low) <= self.rounding(scores))
                if zeros_count:
                    is_odd |= (low == 0) != (high == 0)
        return scores, is_odd @ np.ones(scores.shape[1], dtype=bool)

    def _may_jump(self, combination: Combination, inputs: list[Array], scores: Array) -> bool:
        """Say whether nudging the parts could move a score by more than is put down to rounding."""
        widest = 2 * self.tolerance * max(float(np.abs(output).max()) for output in inputs)
        return not combination.gain * widest <= self.rounding(scores)

    def _nudged(self, combination: Combination, inputs: list[Array], sign: int) -> list[Array]:
        nudged = []
        for part, output in zip(combination.parts, inputs, strict=True):
            step = 0 if part.scale == "label" else sign * self.tolerance * np.abs(output).max()
            nudged.append(output + step)
        return nudged


def _stacked(pieces: list[_Answers]) -> _Answers:
    outputs, decisions, unsure = zip(*pieces, strict=True)
    decision = None if decisions[0] is None else np.vstack(decisions)
    return np.vstack(outputs), decision, np.concatenate(unsure)


def _key(part: Component) -> tuple[int, str, bytes]:
    return id(part.model), part.scale, b"" if part.columns is None else part.columns.tobytes()
