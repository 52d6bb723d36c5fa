"""The Shapley values of a linear model: each term, less its mean in the reference."""

import numpy as np
import scipy.sparse

from cliqueml._engines.base import Block, Setup
from cliqueml._engines.columnwise import trace_steps
from cliqueml._engines.exact import linear
from cliqueml._engines.exact.engine import ExactEngine
from cliqueml._engines.exact.formula import dense
from cliqueml._engines.exact.inputs import encode
from cliqueml._engines.shapley.method import Basis, Method
from cliqueml._messages import Unsupported
from cliqueml._models.calling.additive import additive_scale
from cliqueml._question import links
from cliqueml._typing import Array


class LinearMethod(Method):
    def __init__(self, setup: Setup, players: Array, basis: Basis) -> None:
        self.predictor = setup.predictor
        self.engine = engine = ExactEngine(setup, "linear", linear.read)
        assert isinstance(engine.formula, linear.Linear)
        if setup.scale == "label" or engine.formula.head.jumps:
            raise Unsupported("its outputs are votes")
        self.slopes = engine.formula.weights
        n_columns = len(self.slopes)
        owners = players[trace_steps(engine.steps, len(players))]
        entries = (np.ones(n_columns), (np.arange(n_columns), owners))
        self.owned = scipy.sparse.csr_array(entries, shape=(n_columns, players.max() + 1))
        self.most_rows = max(
            1, setup.task_bytes // (3 * setup.carriers.row_bytes() + 32 * n_columns)
        )
        self.summary = basis.summary
        if self.summary is None:
            pieces = (encode(engine.steps, one, n_columns) for one in basis.pieces(self.most_rows))
            sums = sum(np.ravel(piece.astype(np.float64).sum(axis=0)) for piece in pieces)
            self.summary = {"means": sums / len(basis.rows)}
        self.mean = self.summary["means"] @ self.slopes + engine.formula.intercept
        self.tolerance = engine.rounding(size := self.outputs(self.mean[None]))
        self.tolerance = max(engine.tolerance, self.tolerance / (np.abs(size).max() or np.inf))
        rows = np.arange(setup.carriers.n_rows)
        name = additive_scale(self.predictor, setup.scale, setup.carriers, rows).name
        self.scale = "raw score" if name == "output" and engine.link is not links.IDENTITY else name

    def outputs(self, scores: Array) -> Array:
        engine = self.engine
        return self.predictor.on_scale(engine.spread(engine.link(scores)), engine.scale)

    def split(self, block: Block, weights: Array) -> tuple[Array, Array]:
        matrix = dense(encode(self.engine.steps, block.table, len(self.slopes)))
        terms = (matrix - self.summary["means"]) * (self.slopes @ weights)
        return terms @ self.owned, np.broadcast_to(self.mean, (len(terms), len(self.mean)))
