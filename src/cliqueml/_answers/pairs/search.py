"""Pairs of features: rank them on a sample of rows, and then explain every row for the leaders."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from cliqueml._data.column import Column, column_from_numbers
from cliqueml._data.table import random_sample
from cliqueml._engines.pair_job import PairJob
from cliqueml._engines.prepared import Prepared
from cliqueml._engines.runs import batch_rows
from cliqueml._grids.pairs import IfCheap, all_pairs, coarse, resolve_pairs
from cliqueml._messages import TooSmall, Unsupported
from cliqueml._models.calling.additive import additive_scale
from cliqueml._models.held_out import Fold
from cliqueml._note import option
from cliqueml._stats import score_test
from cliqueml._sweep import limits
from cliqueml._sweep.averages import RowMeans
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array
from cliqueml._workers.progress import progress_bar

#: How many leading features are screened, on how many rows: by a walk, and by predict.
_WALKED = (300, 2000)
_PREDICTED = (12, 250)
_SCREENING_SLOTS = 5
#: Weaker pairs keep an adjusted value of zero, and so a p-value of one.
_MOST_TESTED = 200
#: A real pair can have a small value. So a walk tests some more pairs, of so many values in all,
#: and those that reach this z can take a place in the weaker half.
_SPARE_PAIRS = 20
_SPARE_VALUES = 1_000_000
_PROMISING = 3.0
_MOST_CURVES = 10
_MOST_TASK_ROWS = 4000
#: Pairs that are wanted only if they are cheap are explained for a sample of this many rows.
_SAMPLED_ROWS = 10_000
#: The test takes as many rows as fit in memory at so many bytes each, within these bounds.
_TESTED_BYTES = 8000
_TESTED_ROWS = (2000, 20_000)


@dataclass(frozen=True)
class PairResult:
    """`answers` has "values", "effects" and "adjusted", each ``(rows, pairs)``.

    The last are the rows' terms in the `test`. `n_tried` pairs had a chance to be kept.
    Each has an `inflation` of its variance, and a weight in the correction among the `priors`.
    """

    pairs: Array
    answers: dict[str, Array]
    stderr: Array | None
    n_tried: int
    inflation: Array
    priors: Array
    scale: str
    test: str
    engine: str
    #: The rows that the test took.
    n_tested: int
    fallback: Unsupported | None = None


def _walks_pairs(answers: Answers) -> bool:
    """Pairs are walked where the trees were swept, and where a small job's pairs need the walk."""
    sweeper = answers.sweeper
    held_out = answers.held_out
    if sweeper.engine != "trees":
        n_rows = sum(len(fold.test_rows) for fold in held_out.folds)
        was_small = isinstance(sweeper.failed.get("trees"), TooSmall)
        if not (was_small and limits.pairs_need_walk(sweeper.options, sweeper.grids, n_rows)):
            return False
    from cliqueml._engines.trees.engine import adds_up  # Loads Numba.

    scale = sweeper.question.scale
    return all(adds_up(fold.predictor, scale, held_out.table) for fold in held_out.folds)


def why_skipped(answers: Answers) -> str | None:
    """Give the reason, if pairs were wanted only where they are cheap and these are not."""
    wanted = answers.sweeper.options.pairs
    grids = answers.sweeper.grids
    if not isinstance(wanted, IfCheap):
        return None
    if answers.sweeper.replacement.per_row:
        return "per_row_grid"
    if not len(all_pairs(range(min(len(grids), 50)), grids)):
        return "one_feature"
    n_rows = answers.held_out.table.n_rows
    count = min(wanted.count, math.comb(len(grids), 2))
    if count > limits.pairs_in_memory(n_rows, answers.held_out.predictor.n_outputs):
        return "memory"
    n_predictions = wanted.count * limits.largest_pair(grids) * n_rows * answers.held_out.n_repeats
    return None if n_predictions <= limits.CHEAP_PREDICTIONS or _walks_pairs(answers) else "slow"


def explain_pairs(answers: Answers, weights: Array) -> PairResult:
    fallback = None
    if _walks_pairs(answers):
        try:
            return _PairRun(answers, weights, by_predict=False).explain()
        except Unsupported as reason:
            if (engine := answers.sweeper.options.engine) != "auto":
                raise ValueError(
                    f"{option('engine', engine)} cannot find pairs for this model: {reason}. "
                    f"Use {option('engine', 'auto')}."
                ) from None
            fallback = reason
    found = _PairRun(answers, weights, by_predict=True).explain()
    return replace(found, fallback=fallback)


def _keep_leaders(order: Array, z: Array, count: int) -> Array:
    """Keep `count` pairs, in their `order` by value. A promising test can take a place in the weaker half."""
    has_claim = (z[order] > _PROMISING) | (np.arange(len(order)) < count / 2)
    return np.asarray(order[np.sort(np.argsort(~has_claim, kind="stable")[:count])])


def _priors_by_rank(pairs: Array, leading: Array) -> Array:
    """Give each pair's weight in the correction for many tests. Over all pairs, they average one.

    Features that matter alone are the likeliest to matter together, so those ranked i and j weigh 1 / (i j).
    """
    shares = 1 / (1 + np.argsort(leading))
    total = shares @ (shares.sum() - shares) / 2
    return np.asarray(shares[pairs].prod(axis=1) * math.comb(len(leading), 2) / total)


@dataclass(frozen=True)
class _Piece:
    """One model's `scores` ``(rows, scores)`` and `interactions` ``(rows, pairs, scores)``."""

    job: PairJob
    rows: Array
    scores: Array
    interactions: Array


class _PairRun:
    def __init__(self, answers: Answers, weights: Array, by_predict: bool) -> None:
        held_out = answers.held_out
        self.held_out = held_out
        self.sweeper = answers.sweeper
        self.weights = weights
        self.by_predict = by_predict
        self.workers = answers.sweeper.workers(held_out.predictor)
        self.scored = answers.scored
        self.leading = self._by_importance(answers.values)
        options = self.sweeper.options
        if isinstance(options.pairs, IfCheap):
            self.scored = random_sample(self.scored, _SAMPLED_ROWS)
        n_tested = int(np.clip(options.max_memory // _TESTED_BYTES, *_TESTED_ROWS))
        self.tested_rows = random_sample(self.scored, n_tested)
        self.effects = answers.effects
        self.everything = replace(answers.block, is_checked=False)
        self.shared = self.workers.share(self.everything)
        self.jobs = list(map(self._job, held_out.folds, self.sweeper.prepared))

    def _job(self, fold: Fold, prepared: Prepared) -> PairJob:
        table = self.held_out.table
        grids = self.sweeper.grids
        scale = self.sweeper.question.scale
        additive = additive_scale(fold.predictor, scale, table, fold.test_rows)
        n_rows = batch_rows(table, fold.predictor, self.sweeper.options.task_bytes)
        if self.by_predict:
            return PairJob(prepared, additive, grids, n_rows, None)
        from cliqueml._engines.trees.engine import PlannedTrees  # Loads Numba.

        trees = prepared.engine
        if isinstance(trees, PlannedTrees):
            return PairJob(prepared, additive, grids, n_rows, trees)
        planned = PlannedTrees(fold.predictor, scale, table.take(fold.test_rows), grids)
        return PairJob(prepared, additive, grids, n_rows, planned)

    def _by_importance(self, values: Array) -> Array:
        totals = self.weights[self.scored] @ values[self.scored]
        return np.argsort(-totals, kind="stable")

    def explain(self) -> PairResult:
        wanted = self.sweeper.options.pairs
        wanted = resolve_pairs(
            wanted.count if isinstance(wanted, IfCheap) else wanted, self.sweeper.grids
        )
        with ExitStack() as stack:
            for fold in self.held_out.folds:
                stack.enter_context(fold.predictor.running())
            self._check_cost(wanted)
            pairs = self._screen(wanted) if isinstance(wanted, int) else wanted
            self._check_cost(pairs)
            answers, stderr, pieces = self._all_rows(pairs)
            if not self.by_predict:
                self._check(pieces, pairs)
        order = self._by_importance(answers["values"])
        truth = self._truth(pieces)
        if truth is None and isinstance(wanted, int):
            order = order[:wanted]
        tested = order[:_MOST_TESTED]
        terms = np.full((len(self.weights), len(pairs)), np.nan)
        terms[self.scored] = 0
        inflation = np.ones(len(pairs))
        z = np.zeros(len(pairs))
        if truth is None:
            self._fill_loss_terms(terms, pieces, pairs, tested)
        else:
            rows, left = self._beyond_additive(pieces, pairs, tested, truth)
            found = score_test.pair_terms(left, len(tested))
            terms[np.ix_(rows, tested)], inflation[tested], z[tested] = found
        answers["adjusted"] = terms
        kept: Array | slice = slice(None)
        priors = np.ones(len(pairs))
        n_tried = len(pairs)
        if isinstance(wanted, int):
            kept = _keep_leaders(order, z, wanted)
            n_tried = math.comb(len(self.leading), 2)
            priors = _priors_by_rank(pairs, self.leading)
        return PairResult(
            pairs[kept],
            {name: answer[:, kept] for name, answer in answers.items()},
            None if stderr is None else stderr[:, kept],
            n_tried,
            inflation[kept],
            priors[kept],
            self.jobs[0].scale.name,
            "loss" if truth is None else "score",
            "predict" if self.by_predict else "trees",
            len(self.tested_rows),
        )

    def _check_cost(self, pairs: int | Array) -> None:
        """Only now is it known whether the fitted trees can be walked, and which pairs lead."""
        if self.by_predict:
            n_rows = self.held_out.table.n_rows * self.held_out.n_repeats
            limits.check_pair_predictions(n_rows, self.sweeper.grids, pairs)

    def _tasks(
        self, jobs: list[PairJob], chosen: list[Array], n_pairs: int
    ) -> Iterator[tuple[int, PairJob, Array]]:
        """Cut each fold's chosen rows into tasks that fit in memory."""
        row_bytes = 40 * n_pairs * self.held_out.predictor.n_outputs
        step = int(np.clip(self.sweeper.options.task_bytes // row_bytes, 1, _MOST_TASK_ROWS))
        for k, (job, rows) in enumerate(zip(jobs, chosen, strict=False)):
            shared = self.workers.share(job)
            for part in np.array_split(rows, -(-len(rows) // step)) if len(rows) else []:
                yield k, shared, part

    def _screen(self, count: int) -> Array:
        n_features, n_rows = _PREDICTED if self.by_predict else _WALKED
        if not self.by_predict:
            n_values = len(self.weights) * self.held_out.predictor.n_outputs
            count += min(_SPARE_PAIRS, _SPARE_VALUES // n_values)
        n_features = max(n_features, int(np.sqrt(2 * count)) + 2)
        pairs = all_pairs(self.leading[:n_features], self.sweeper.grids)
        if len(pairs) <= count:
            return pairs
        jobs = self.jobs
        if self.by_predict:
            grids = [coarse(grid, _SCREENING_SLOTS) for grid in self.sweeper.grids]
            jobs = [replace(job, grids=grids) for job in jobs]
        weighted = self.scored[self.weights[self.scored] > 0]
        sample = np.random.default_rng(0).permutation(weighted)[:n_rows]
        folds = [fold for fold in self.held_out.folds if fold.repeat == 0]
        tasks = self._tasks(
            jobs, [np.intersect1d(fold.test_rows, sample) for fold in folds], len(pairs)
        )
        calls = ((job, self.shared, rows, pairs, self.weights[rows]) for _, job, rows in tasks)
        totals = np.zeros(len(pairs)) + sum(self.workers.map(PairJob.totals, calls))
        return pairs[np.argsort(-totals, kind="stable")[:count]]

    def _all_rows(self, pairs: Array) -> tuple[dict[str, Array], Array | None, list[_Piece]]:
        """Give the mean values and effects, the values' error, and each row's first interactions."""
        folds = self.held_out.folds
        n_rows = len(self.weights)
        chosen = [fold.test_rows[np.isin(fold.test_rows, self.scored)] for fold in folds]
        tasks = list(self._tasks(self.jobs, chosen, len(pairs)))
        calls = ((job, self.shared, rows, pairs) for _, job, rows in tasks)
        values = RowMeans(n_rows, with_stderr=True)
        effects = RowMeans(n_rows, with_stderr=False)
        is_new = np.isin(np.arange(n_rows), self.tested_rows)
        pieces = []
        total = sum(len(rows) for _, _, rows in tasks)
        with progress_bar(self.sweeper.options.progress, "Pairs", total, "row") as advance:
            results = self.workers.map(PairJob.answers, calls)
            for (k, _, rows), found in zip(tasks, results, strict=True):
                values.add(rows, found["values"], folds[k].repeat)
                effects.add(rows, found["effects"], folds[k].repeat)
                if (new := is_new[rows]).any():
                    kept = (found["scores"][new], found["interactions"][new])
                    pieces.append(_Piece(self.jobs[k], rows[new], *kept))
                is_new[rows] = False
                advance(len(rows))
        return {"values": values.mean(), "effects": effects.mean()}, values.stderr(), pieces

    def _check(self, pieces: list[_Piece], pairs: Array) -> None:
        """Compare the largest interaction with the model's own predictions.

        If the sweep did not use the trees, nothing has checked how they were read. Then compare
        each piece's largest interaction, and the outputs of all its rows too.
        """
        if self.sweeper.engine == "trees":
            pieces = [max(pieces, key=lambda one: one.interactions.max())]
        else:
            calls = ((piece.job, self.shared, piece.rows, pairs[0]) for piece in pieces)
            list(self.workers.map(PairJob.check_rows, calls))
        cells = []
        for piece in pieces:
            row, k, _ = np.unravel_index(piece.interactions.argmax(), piece.interactions.shape)
            grids = [self.sweeper.grids[f] for f in pairs[k]]
            if limits.largest_pair(grids) <= limits.MOST_CHECKED_CELLS:
                cells.append((piece.job, self.shared, int(piece.rows[row]), pairs[k]))
        list(self.workers.map(PairJob.check_cell, cells))

    def _truth(self, pieces: list[_Piece]) -> Array | None:
        """Give the target ``(rows, scores)``, if the scores model its mean, as a score test needs."""
        target = self.held_out.target
        job = self.jobs[0]
        question = self.sweeper.question
        if target is None or target.horizon is not None or question.loss.name == "pinball":
            return None
        shift = job.prepared.shift
        is_bent = question.scale == "margin" or (shift and not shift.link.slopes)
        if job.scale.name == "output" and is_bent:
            return None
        truth = target.truth()
        truth = truth[:, 1:] if target.task.has_classes and target.n_outputs == 2 else truth
        is_whole = all(piece.scores.shape[1] == truth.shape[1] for piece in pieces)
        return truth if is_whole and (job.scale.name != "log" or truth.min() >= 0) else None

    def _column(self, f: int, rows: Array) -> Column:
        return self.held_out.table.column(self.sweeper.grids[f].feature.columns[0]).take(rows)

    def _basis(self, pairs: Array, rows: Array) -> Array:
        """Give the additive model's terms: for any offset, the leaders, and the pairs' members."""
        leaders = self.leading[: score_test.MOST_FEATURES]
        features = dict.fromkeys(
            [*leaders[:5], *pairs[: score_test.MOST_FEATURES].ravel(), *leaders]
        )
        of_features = [self.sweeper.grids[f].feature.columns for f in features]
        used = [j for columns in of_features for j in columns[: score_test.MOST_COLUMNS]]
        table = self.held_out.table.take(rows)
        columns = [table.column(j) for j in used]
        if self.held_out.offset is not None:
            columns.insert(0, column_from_numbers(self.held_out.offset[rows]))
        curves = []
        for f in leaders[: np.clip(len(rows) // 20, 1, _MOST_CURVES)]:
            effects = self.effects[rows, f]
            strata = score_test.strata_of(self._column(f, rows))
            curves.append(effects - score_test.centred_within(effects, strata, self.weights[rows]))
        return score_test.additive_basis(curves, columns)

    def _beyond_additive(
        self, pieces: list[_Piece], pairs: Array, tested: Array, truth: Array | None
    ) -> tuple[Array, score_test.Remainder]:
        """Give the pieces' rows, and what the additive model leaves of the pairs' directions."""
        rows = np.concatenate([piece.rows for piece in pieces])
        directions = np.concatenate([piece.interactions[:, tested] for piece in pieces])
        n_scores = directions.shape[2]
        if truth is not None and n_scores == 1:
            ranks = {
                f: score_test.ranks(self._column(f, rows).codes()) - 0.5
                for f in np.unique(pairs[tested])
            }
            products = np.column_stack([ranks[j] * ranks[k] for j, k in pairs[tested]])
            directions = np.concatenate([directions, products[:, :, None]], axis=1)
        return rows, score_test.beyond_additive(
            directions,
            np.zeros((len(rows), n_scores)) if truth is None else truth[rows],
            self._basis(pairs[tested], rows),
            self.weights[rows],
            "output" if truth is None else self.jobs[0].scale.name,
        )

    def _fill_loss_terms(
        self, terms: Array, pieces: list[_Piece], pairs: Array, tested: Array
    ) -> None:
        """Write the values ``(rows, pairs)`` of what main effects and other pairs cannot stand for."""
        leaders = range(min(len(tested), score_test.MOST_RIVALS))
        rivals = [[j for j in leaders if j != k] for k in range(len(tested))]
        # A model that never saw some class has fewer scores.
        for width in {piece.scores.shape[1] for piece in pieces}:
            alike = [piece for piece in pieces if piece.scores.shape[1] == width]
            left = self._beyond_additive(alike, pairs, tested, None)[1].without(rivals)
            ends = np.cumsum([len(piece.rows) for piece in alike])
            for piece, part in zip(alike, np.split(left.directions, ends[:-1]), strict=True):
                block = self.everything.take(piece.rows)
                values = piece.job.values(block, piece.scores, part.transpose(1, 2, 0))
                terms[np.ix_(piece.rows, tested)] = values
