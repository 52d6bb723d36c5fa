"""The method written as plainly as possible. It shares no code with the package.

Only the choice of the weighted grid's points comes from there. Their weights are worked out here.
"""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from cliqueml._grids import points as rules


def is_ordered(column):
    return column.dtype.kind in "iufMm"


def split_between_points(present, m):
    """Share each value between its two neighbouring points, by nearness."""
    ordered = present.sort_values()
    x = (ordered - ordered.iloc[0]).dt.total_seconds() if ordered.dtype.kind in "Mm" else ordered
    x = np.clip(x.to_numpy(float), -1e100, 1e100)
    ranks = rules.weighted(x[None], np.array([[len(x)]]), m)[0][0]
    ranks = ranks[np.unique(x[ranks], return_index=True)[1]]
    weights = np.zeros(len(ranks))
    for value, k in zip(x, x[ranks].searchsorted(x), strict=True):
        low, high = x[ranks[k - 1]], x[ranks[k]]
        nearness = 1 if value == high else (value - low) / (high - low)
        weights[k] += nearness
        weights[k - 1] += 1 - nearness
    return list(zip(ordered.iloc[ranks], weights / len(x), strict=True))


def grid_of(column, grid="weighted", m=25):
    """Give a list of (value, weight), repeats included."""
    present = column.dropna()
    share = len(present) / len(column)
    gap = [(column[column.isna()].iloc[0], 1 - share)] if share < 1 else []
    points = []
    if not len(present):
        pass
    elif grid == "weighted" and is_ordered(column):
        return [(value, w * share) for value, w in split_between_points(present, m)] + gap
    elif grid in ("all", "weighted") or (not is_ordered(column) and present.nunique() <= m):
        points = list(present)
    elif not is_ordered(column):
        counts = present.value_counts()
        by_frequency = sorted(present, key=lambda level: (-counts[level], str(level)))
        points = [by_frequency[round(k)] for k in np.linspace(0, 1, m) * (len(present) - 1)]
    elif grid in ("quantile", "midpoint"):
        shares = np.linspace(0, 1, m) if grid == "quantile" else (np.arange(m) + 0.5) / m
        ranks = np.quantile(np.arange(len(present)), shares, method="nearest")
        points = list(present.sort_values().iloc[ranks])
    elif grid == "interpolated":
        points = list(np.quantile(present.to_numpy(float), np.linspace(0, 1, m)))
    elif grid == "uniform":
        points = list(np.linspace(present.min(), present.max(), m))
    return [(point, share / len(points)) for point in points] + gap


def replaced(X, name, value):
    """Copy X with one column set to a value, or to one value per row."""
    dtype = X[name].dtype
    values = list(value) if isinstance(value, pd.Series) else [value] * len(X)
    if dtype.kind in "iu" and isinstance(value, float):
        dtype = float
    out = X.copy()
    out[name] = pd.Series(values, index=X.index, dtype=dtype)
    return out


def output(model, X, loss, classes):
    if loss in ("margin", "hinge"):
        margin = model.decision_function(X)
        return np.column_stack([-margin, margin]) if margin.ndim == 1 else margin
    if classes is not None and loss == "zero_one":
        return (np.ravel(model.predict(X))[:, None] == np.asarray(classes)).astype(float)
    if classes is not None:
        own = pd.DataFrame(model.predict_proba(X), columns=list(model.classes_))
        return own.reindex(columns=list(classes), fill_value=0).to_numpy(float)
    if hasattr(model, "predict_proba") and loss != "zero_one":  # Multi-label
        shares = model.predict_proba(X)
        return np.column_stack([s[:, 1] for s in shares]) if isinstance(shares, list) else shares
    return np.asarray(getattr(model, "predict", model)(X), float).reshape(X.shape[0], -1)


def row_loss(loss, truth, out, multilabel=False):
    if callable(loss):
        return loss(truth.squeeze(), out.squeeze())
    if loss == "hinge":
        own, rival = out[truth == 1], out[truth == 0].reshape(len(out), -1).max(axis=1)
        return np.maximum(0, 1 - (own if out.shape[1] == 2 else own - rival))
    if isinstance(loss, tuple) and loss[0] == "pinball":
        level = np.array(loss[1])
        return np.maximum(level * (truth - out), (1 - level) * (out - truth)).mean(axis=1)
    if loss == "poisson":
        return 2 * (truth * np.log(np.where(truth > 0, truth, 1) / out) - truth + out).mean(axis=1)
    if loss == "gamma":
        return 2 * (np.log(out / truth) + truth / out - 1).mean(axis=1)
    if isinstance(loss, tuple):
        a, b = 1 - loss[1], 2 - loss[1]
        return 2 * (truth**b / (a * b) - truth * out**a / a + out**b / b).mean(axis=1)
    if loss == "log_loss":
        ones = -truth * np.log(np.maximum(out, 1e-15))
        zeros = -(1 - truth) * np.log(np.maximum(1 - out, 1e-15))
        return (ones + zeros).mean(axis=1) if multilabel else ones.sum(axis=1)
    if loss == "zero_one":
        return (truth != out).any(axis=1) * 1.0
    return (np.abs(truth - out) if loss == "absolute_error" else (truth - out) ** 2).mean(axis=1)


def importance(model, X, y=None, *, reference=None, loss="auto", grid="weighted", n_grid=25,
               classes=None, donors=None, features=None, wrap=lambda frame: frame,
               what="values", follow=None):  # fmt: skip
    """V[i, j] = sum over m of w[j, m] * L(f(x_i with j set to g[j, m]), y_i) - L(f(x_i), y_i).

    `wrap` turns a pandas frame into what the model takes. `features` maps a group's name to
    its columns, and groups use every reference row. With what="effects", it is
    f(x_i) - sum over m of w[j, m] * f(x_i with j set to g[j, m]), for the column `follow`.
    """
    if isinstance(X, np.ndarray):
        X, wrap = pd.DataFrame(X), pd.DataFrame.to_numpy
    reference = X if reference is None else pd.DataFrame(reference)
    multilabel = (
        hasattr(model, "predict_proba")
        and np.ndim(model.predict(wrap(X))) == 2
        and np.shape(model.predict(wrap(X)))[1] > 1
    )
    if classes is None and len(getattr(model, "classes_", [])) and not multilabel:
        classes = list(model.classes_)
    if what == "effects" and loss != "hinge":
        loss = "margin" if classes is not None and not hasattr(model, "predict_proba") else "auto"
    own = output(model, wrap(X), loss, classes)
    if y is None:
        truth = own
    elif classes is None:
        truth = np.asarray(y, float).reshape(len(X), -1)
    else:
        truth = (np.asarray(y)[:, None] == np.asarray(classes)).astype(float)
    if follow is None and classes is not None:
        follow = 1 if len(classes) == 2 else truth.round(9).argmax(axis=1)

    def measure(out):
        if what == "effects":
            return -out[np.arange(len(X)), 0 if follow is None else follow]
        return row_loss(loss, truth, out, multilabel)

    before = measure(own)
    values = []
    for columns in (features or {name: [name] for name in X.columns}).values():
        name, column = columns[0], reference[columns[0]]
        if donors is not None:
            points = [([reference[c].iloc[rows] for c in columns], 1 / n_grid) for rows in donors.T]
        elif len(columns) > 1:
            points = [
                ([reference[c].iloc[i] for c in columns], 1 / len(reference))
                for i in range(len(reference))
            ]
        elif isinstance(grid, dict) and name in grid:
            points = [([value], 1 / len(grid[name])) for value in grid[name]]
        else:
            kind = "weighted" if isinstance(grid, dict) else grid
            points = [([value], weight) for value, weight in grid_of(column, kind, n_grid)]
        copies = []
        for point, _ in points:
            changed = X
            for c, value in zip(columns, point, strict=True):
                changed = replaced(changed, c, value)
            copies.append(changed)
        outs = output(model, wrap(pd.concat(copies, ignore_index=True)), loss, classes)
        values.append(
            sum(
                weight * (measure(out) - before)
                for (_, weight), out in zip(points, np.split(outs, len(points)), strict=True)
            )
        )
    return np.column_stack(values)


def out_of_fold(folds, X, y, *, donors=None, **options):
    """Average `importance` over the splits that hold each row out."""
    total, count = np.zeros(X.shape), np.zeros((len(X), 1))
    y = np.asarray(y)
    if y.ndim == 1 and len(getattr(folds.models[0], "classes_", [])):
        options["classes"] = np.unique(y)
    for model, (_, test) in zip(folds.models, folds.splits, strict=True):
        rows = X[test] if isinstance(X, np.ndarray) else X.iloc[test]
        own = None if donors is None else donors[test]
        total[test] += importance(model, rows, y[test], reference=X, donors=own, **options)
        count[test] += 1
    return total / np.where(count > 0, count, np.nan)


def interaction(scores, X, pair, reference=None, n_grid=25):
    """D = f - E_j f - E_k f + E_jk f, where `scores` gives f for a frame, as (rows, scores)."""
    reference = X if reference is None else reference

    def mean(names):
        copies = [(X, 1.0)]
        for name in names:
            points = grid_of(reference[name], m=n_grid)
            copies = [
                (replaced(c, name, value), w * weight)
                for c, w in copies
                for value, weight in points
            ]
        outs = scores(pd.concat([copy for copy, _ in copies], ignore_index=True))
        return np.tensordot([w for _, w in copies], np.reshape(outs, (len(copies), len(X), -1)), 1)

    return mean([]) - mean(pair[:1]) - mean(pair[1:]) + mean(pair)


def shapley(worth, n_players):
    """Average each player's gain over all coalitions. `worth` takes a set, and gives ``(rows,)``."""
    everyone = range(n_players)
    coalitions = [set(one) for n in range(n_players + 1) for one in combinations(everyone, n)]
    known = {frozenset(one): worth(one) for one in coalitions}
    gains = [
        sum(
            (known[one | {j}] - value) / (n_players * comb(n_players - 1, len(one)))
            for one, value in known.items()
            if j not in one
        )
        for j in everyone
    ]
    return np.column_stack(gains)


def goes_left(trees, node, x):
    if np.isnan(x):
        return trees.missing_left[node]
    if node not in trees.level_sets:
        return x <= trees.threshold[node]
    listed, others = trees.level_sets[node]
    return listed[int(x)] if 0 <= x < len(listed) else others


def tree_worth(trees, rows, reference, players, score):
    """Give the sum of the trees for one raw score, when absent players follow the reference's shares."""

    def output(node, reached, present):
        column = trees.column[node]
        if column < 0:
            return np.tile(trees.values[node], (len(rows), 1))
        is_left = np.array([goes_left(trees, node, x) for x in reached[:, column]], bool)
        left = output(trees.left[node], reached[is_left], present)
        right = output(trees.right[node], reached[~is_left], present)
        share = is_left.mean() if len(reached) else 0.5
        if players[column] in present:
            share = np.array([[goes_left(trees, node, x)] for x in rows[:, column]], float)
        return share * left + (1 - share) * right

    return lambda present: sum(
        output(root, reference, present)[:, score - first]
        for root, first in zip(trees.roots, trees.first_output, strict=True)
        if 0 <= score - first < trees.values.shape[1]
    )
