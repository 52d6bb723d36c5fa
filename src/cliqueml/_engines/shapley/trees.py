"""The Shapley values of a tree model, with each node's shares counted from the reference."""

from typing import Any

import numpy as np
import scipy.sparse

from cliqueml._data.table import Table
from cliqueml._engines.base import Block, Setup
from cliqueml._engines.shapley.method import Basis, Method
from cliqueml._engines.trees import shapley as kernel
from cliqueml._engines.trees.engine import read_packed
from cliqueml._engines.trees.joined import UNKNOWN
from cliqueml._engines.trees.model import has_counters
from cliqueml._engines.trees.nodes import pack_nodes
from cliqueml._messages import Unsupported
from cliqueml._typing import Array

#: The name of the raw scores, by the link's curve.
_SCALES = {"line": "output", "sigmoid": "log-odds", "softmax": "softmax score", "exp": "log"}
#: The kernel's time for one row, at one visit and one point.
_SECONDS_A_STEP = 1.3e-10
_MOST_ROWS = 8192


class TreeMethod(Method):
    def __init__(self, setup: Setup, players: Array, basis: Basis) -> None:
        self.predictor = setup.predictor
        self.width = int(players.max()) + 1
        self.output_scale = setup.scale
        self.share_out: Any = None
        if has_counters(self.predictor.model):
            players = self._read_counters(setup, players)
        else:
            self.model, self.nodes, self.used = read_packed(
                self.predictor, setup.scale, setup.carriers
            )
            if UNKNOWN in self.model.sources[self.used]:
                raise Unsupported("a step of its pipeline mixes columns")
            players = players[self.model.sources[self.used]]
        ensemble = self.model.ensemble
        self.trees = trees = ensemble.trees
        curve = ensemble.link.curve
        is_known = curve is not None and curve.gain == 1
        self.scale = _SCALES[curve.name] if curve and is_known else "raw score"
        self.tolerance = ensemble.tolerance
        row_bytes = 3 * setup.carriers.row_bytes() + 24 * (ensemble.n_columns + self.width)
        self.most_rows = int(np.clip(setup.task_bytes // row_bytes, 1, _MOST_ROWS))
        self.summary = {"digest": trees.digest(), "counts": self._counts(basis)}
        counts = self.summary["counts"]
        self.tour = kernel.plan_tour(self.nodes, players, counts)
        self.seconds_a_row = _SECONDS_A_STEP * (np.diff(self.tour.ends) @ self.tour.n_points[:-1])
        #: The raw scores ``(trees, leaf's outputs)`` that each tree adds to.
        self.scores_of = trees.first_output[:, None] + np.arange(trees.values.shape[1])
        at_leaves = np.where((trees.column < 0)[:, None], trees.values, 0) * counts[:, None]
        self.tree_means = np.zeros((len(trees.roots), len(ensemble.base)))
        means = np.add.reduceat(at_leaves, trees.roots) / counts[trees.roots, None]
        np.put_along_axis(self.tree_means, self.scores_of, means, axis=1)
        self.divisor = len(trees.roots) if ensemble.average else 1
        self.mean = ensemble.base + self.tree_means.sum(axis=0) / self.divisor
        self._blended: dict[bytes, Array] = {}

    def _read_counters(self, setup: Setup, players: Array) -> Array:
        """CatBoost tests combinations of columns. Each is a player, whose features share its value."""
        from cliqueml._engines.counters.engine import CounterEngine

        self.model, columns = CounterEngine(setup).as_trees()
        self.nodes, self.used = pack_nodes(self.model.ensemble.trees, len(columns))
        teams = [frozenset(players[columns[bit]].tolist()) for bit in self.used]
        places = {team: k for k, team in enumerate(dict.fromkeys(teams))}
        self.share_out = scipy.sparse.lil_array((max(1, len(places)), self.width))
        for team, k in places.items():
            self.share_out[k, list(team)] = 1 / len(team)
        self.share_out = self.share_out.tocsr()
        self.width = self.share_out.shape[0]
        return np.array([places[team] for team in teams], np.intp)

    def _counts(self, basis: Basis) -> Array:
        if basis.summary is None:
            pieces = map(self._encode, basis.pieces(self.most_rows))
            counts = sum(kernel.count_rows(self.nodes, matrix) for matrix in pieces)
            return np.asarray(counts, np.min_scalar_type(len(basis.rows)))
        if basis.summary.get("digest") != self.trees.digest():
            raise Unsupported("its trees are not those whose rows were counted")
        return np.asarray(basis.summary["counts"])

    def _encode(self, table: Table) -> Array:
        return self.model.encode_table(table, self.used)

    def outputs(self, scores: Array) -> Array:
        return self.predictor.on_scale(self.model.ensemble.link(scores), self.output_scale)

    def split(self, block: Block, weights: Array) -> tuple[Array, Array]:
        n_rows = len(block.rows)
        votes: Array = np.ones((1, n_rows), bool)
        divisor: Any = self.divisor
        start: Array = np.broadcast_to(self.mean, (n_rows, len(self.mean)))
        if self.predictor.votes is not None:  # Out of bag, each row has trees of its own.
            votes = self.predictor.votes[:, block.rows]
            divisor = votes.sum(axis=0)[:, None]
            start = np.asarray(self.model.ensemble.base + votes.T @ self.tree_means / divisor)
        leaves, factors = self._leaves(weights)
        matrix = self._encode(block.table)
        values = kernel.add_up(self.nodes, self.tour, leaves, factors, matrix, votes, self.width)
        values /= divisor
        if self.share_out is not None:
            values = values @ self.share_out
        return values, start

    def _leaves(self, weights: Array) -> tuple[Array, Array]:
        """Give one number for each node, and a factor for each tree, that make ``scores @ weights``."""
        by_tree, values = weights[self.scores_of], self.trees.values
        if values.shape[1] == 1:
            return values.ravel(), by_tree.ravel()
        if (key := weights.tobytes()) not in self._blended:
            sizes = np.diff(self.trees.roots, append=len(values))
            self._blended[key] = np.einsum("nk,nk->n", values, np.repeat(by_tree, sizes, axis=0))
        return self._blended[key], np.asarray(by_tree.any(axis=1), np.float64)
