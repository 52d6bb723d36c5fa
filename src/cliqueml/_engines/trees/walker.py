"""Score rows with the walk, which serves any trees."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cliqueml._engines.compiler import Choice
from cliqueml._engines.trees import totals, uncompiled, walk
from cliqueml._engines.trees.layout import Batch, Differences, Lines, Nodes, Pass, Scored, Tracked
from cliqueml._engines.trees.nodes import to_keys
from cliqueml._models.reading.ensemble import Ensemble
from cliqueml._typing import Array


@dataclass(frozen=True)
class Walker:
    nodes: Nodes
    passes: list[Pass]
    ensemble: Ensemble
    lines: Lines
    kernels: Choice

    def score(self, batches: Iterable[Batch], with_rarity: bool, to_list: bool) -> Iterator[Scored]:
        """All batches sum into the same memory, so use one up before asking for the next.

        The walk finds the rows' rarity, and keeps the changes to list, whether asked to or not.
        """
        seen = np.zeros(len(self.nodes.column), dtype=bool)
        space = np.empty(0)
        for matrix, votes, picks, divisor, tracked in batches:
            keys = to_keys(matrix)
            shape = (len(self.lines.weights), len(self.ensemble.base), len(divisor))
            space = space if len(space) else np.zeros(math.prod(shape))  # The first is the largest.
            steps = space[: math.prod(shape)]
            cover = walk.Cover(seen, np.zeros(len(divisor)))
            for one in self.passes:
                sums = np.zeros(shape[1:])
                given = (keys, votes, picks, self.lines.start)
                walk.walk(self.nodes, one, *given, sums, steps, cover, self.kernels)
            own = np.ascontiguousarray(self.ensemble.base + (sums / divisor).T)
            walked = Differences(steps.reshape(shape), *self.lines, 1 / divisor, own)
            is_linear = bool(self.ensemble.link.slopes)
            shortcut = partial(self._sum_quadratics, walked, tracked) if is_linear else None
            yield Scored(own, cover.rarity, partial(Differences, *walked), shortcut, tracked)

    def _sum_quadratics(
        self, walked: Differences, tracked: Tracked, square: Array, linear: Array
    ) -> Array:
        sums = np.zeros((len(square), len(walked.start) - 1, len(walked.own)))
        add = self.kernels.either(totals.sum_quadratics, uncompiled.sum_quadratics)
        add(walked, square, linear, sums, tracked)
        return sums
