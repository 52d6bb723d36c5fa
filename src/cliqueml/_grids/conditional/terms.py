"""Terms of a regression, and the search for the one that its residuals ask for most."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cliqueml._typing import Array

_KNOTS = np.linspace(0, 1, 8)[1:-1]
#: The chance that noise alone brings in a term of any one kind.
_ALPHA = 0.01
_MOST_PAIRED = 60


@dataclass(frozen=True)
class Terms:
    """Inputs by position: as they are, as splines, multiplied, and the first over the second."""

    linear: tuple[int, ...] = ()
    curves: tuple[int, ...] = ()
    products: tuple[tuple[int, int], ...] = ()
    ratios: tuple[tuple[int, int], ...] = ()

    @property
    def is_curved(self) -> bool:
        return bool(self.curves or self.products or self.ratios)

    def with_linear(self, *inputs: int) -> "Terms":
        return replace(self, linear=tuple(dict.fromkeys([*self.linear, *inputs])))


@dataclass(frozen=True)
class Basis:
    """How to build terms on one `scale`. `knots` is ``(inputs, knots)``."""

    scale: int
    zero: Array
    knots: Array

    def curve(self, x: Array, k: int) -> Array:
        hinges = np.maximum(x[:, [k]] - self.knots[k], 0)
        return np.column_stack([np.square(x[:, k]), np.abs(x[:, k] - self.zero[k]), hinges])

    def inverse(self, x: Array, k: int | Array) -> Array:
        distance = x[:, k] - self.zero[k]
        return np.asarray(distance / (np.square(distance) + 1e-12))

    def matrix(self, inputs: Array, terms: Terms) -> Array:
        """Give ``(rows, columns)`` from ``(scales, rows, inputs)``."""
        x = inputs[self.scale]
        columns = [x[:, list(terms.linear)]]
        columns += [self.curve(x, k) for k in terms.curves]
        columns += [x[:, a] * x[:, b] for a, b in terms.products]
        for a, b in terms.ratios:
            columns += [x[:, a] * self.inverse(x, b), self.inverse(x, b)]
        return np.vstack([one.T for one in columns]).T


class Screen:
    """Scores every term against residuals, for the first rows of the inputs."""

    def __init__(self, inputs: Array, scale: int, zero: Array) -> None:
        self.basis = basis = Basis(scale, zero, np.quantile(inputs[scale], _KNOTS, axis=0).T)
        n_rows = int(np.clip(2**20 // max(1, inputs.shape[2]), 500, 5000))
        x = inputs[scale, :n_rows]
        self.x = np.asfortranarray(x, np.float32)  # Columns are picked from it.
        self.squares = np.square(self.x)
        self.sizes = np.abs(self.x)
        self.numbers = np.flatnonzero([len(np.unique(column)) > 2 for column in x.T])
        self.splines = np.zeros((len(x), len(self.numbers), 2 + len(_KNOTS)), np.float32)
        for place, k in enumerate(self.numbers.tolist()):
            self.splines[:, place] = _beyond_line(basis.curve(x, k), x[:, k])
        self.inverses = basis.inverse(x, np.arange(x.shape[1])).astype(np.float32)
        self.inverses -= self.inverses.mean(axis=0)
        self.divides = (np.abs(x - zero) > 1e-9).all(axis=0) & (scale == 0)

    def related(self, targets: Array, rows: Array, allowed: Array) -> Array:
        """Give the inputs that correlate with a column of `targets` beyond chance, strongest first."""
        residuals = self._spread_out(targets - targets.mean(axis=0), rows)
        z = np.abs(_robust_z(residuals.T @ self.x, np.square(residuals).T @ self.squares))
        strength = z.max(axis=0) * allowed
        order = np.argsort(-strength, kind="stable")
        return np.asarray(order[strength[order] > _bar(z.size)])

    def next_terms(
        self, terms: Terms, residuals: Array, rows: Array, allowed: Array
    ) -> Terms | None:
        """Add the significant term that explains most of ``(rows, outputs)`` residuals."""
        residuals = self._spread_out(residuals, rows)
        widest = np.argsort(-np.square(residuals).sum(axis=0), kind="stable")[:3]
        found = [
            one
            for r in residuals.T[widest]
            if r.any()
            for one in (
                *self._lines(terms, r, allowed),
                *self._curves(terms, r, allowed),
                *self._pairs(terms, r, allowed),
            )
        ]
        return max(found, key=lambda one: one[0])[1] if found else None

    def _spread_out(self, values: Array, rows: Array) -> Array:
        """Give a line for each screened row: its standardised values, or zeros."""
        out = np.zeros((len(self.x), values.shape[1]), np.float32)
        kept = rows < len(out)
        out[rows[kept]] = values[kept] / (np.sqrt(np.square(values).mean()) or 1)
        return out

    def _lines(self, terms: Terms, r: Array, allowed: Array) -> list[tuple[float, Terms]]:
        sums = r @ self.x
        z = np.abs(_robust_z(sums, np.square(r) @ self.squares)) * allowed
        z[list(terms.linear)] = 0
        k = int(z.argmax())
        return [(float(sums[k] ** 2 / len(r)), terms.with_linear(k))] if z[k] > _bar(len(z)) else []

    def _curves(self, terms: Terms, r: Array, allowed: Array) -> list[tuple[float, Terms]]:
        if not len(self.numbers):
            return []
        width = self.splines.shape[2]
        sums = (r @ self.splines.reshape(len(r), -1)).reshape(-1, width)
        gain = (
            np.square(sums).sum(axis=1)
            * allowed[self.numbers]
            * ~np.isin(self.numbers, terms.curves)
        )
        if gain.max() < special.chdtri(width, _ALPHA / len(gain)) * np.square(r[r != 0]).mean():
            return []
        k = int(self.numbers[gain.argmax()])
        return [
            (float(gain.max()) - width, replace(terms, curves=(*terms.curves, k)).with_linear(k))
        ]

    def _pairs(self, terms: Terms, r: Array, allowed: Array) -> list[tuple[float, Terms]]:
        chosen = np.flatnonzero(allowed)
        if len(chosen) > _MOST_PAIRED:  # A factor of a product shows in the size of the residuals.
            evidence = np.abs((np.abs(r) - np.abs(r).mean()) @ self.sizes)[chosen]
            chosen = chosen[np.argsort(-evidence, kind="stable")[:_MOST_PAIRED]]
        divisors = chosen[self.divides[chosen]]
        left = self.x[:, chosen]
        right = np.hstack([left, self.inverses[:, divisors]])
        weighted, squares = left * r[:, None], np.square(right)
        sums = weighted.T @ right
        z = np.abs(_robust_z(sums, np.square(weighted).T @ squares))
        z[chosen[:, None] == np.append(chosen, divisors)] = 0
        significant = np.argwhere(z > _bar(z.size))
        if not len(significant):
            return []
        gains = np.square(sums) / np.maximum(squares[:, : len(chosen)].T @ squares, 1e-30)
        i, j = significant[gains[tuple(significant.T)].argmax()]
        pair = (int(chosen[i]), int(np.append(chosen, divisors)[j]))
        if j < len(chosen):
            terms = replace(terms, products=(*terms.products, pair))
        else:
            terms = replace(terms, ratios=(*terms.ratios, pair))
        return [(float(gains[i, j]), terms.with_linear(*pair))]


def _robust_z(sums: Array, squares: Array) -> Array:
    return np.asarray(sums / np.sqrt(np.maximum(squares, 1e-30)))


def _bar(n_tried: int) -> float:
    return float(-special.ndtri(_ALPHA / 2 / max(n_tried, 1)))


def _beyond_line(columns: Array, x: Array) -> Array:
    """Give orthonormal columns for what `columns` add to a line in the standardised `x`."""
    x = x - x.mean()
    columns = columns - columns.mean(axis=0) - np.outer(x, x @ columns / max(x @ x, 1e-30))
    sizes, axes = np.linalg.eigh(columns.T @ columns)
    return np.asarray(columns @ (axes / np.sqrt(np.where(sizes > 1e-8 * len(x), sizes, np.inf))))
