"""The kernels that sum the walk's differences, against plain cumulative sums."""

import numpy as np
import pytest

from cliqueml._engines.trees import layout, totals

SIZES = [3, 1, 5]
N_ROWS = 7


def walked(seed, n_scores):
    """Give differences, and each feature's (shifts, weights). Most slots repeat the one before."""
    rng = np.random.default_rng(seed)
    scale = rng.random(N_ROWS) + 0.5
    steps, weights, features = [], [], []
    for size in SIZES:
        sums = rng.integers(-1, 2, (size, n_scores, N_ROWS)) * (rng.random((size, 1, N_ROWS)) < 0.5)
        shares = rng.dirichlet(np.ones(size))
        steps.append(np.diff(sums, axis=0, prepend=0, append=0))
        weights.append([*shares, 0])
        features.append((sums * scale, shares))
    differences = layout.Differences(
        steps=np.concatenate(steps, dtype=float),
        start=np.cumsum([0, *np.add(SIZES, 1)]),
        weights=np.concatenate(weights),
        grid_slot=np.concatenate([2 * np.arange(size + 1) for size in SIZES]),
        scale=scale,
        own=rng.normal(size=(N_ROWS, n_scores)),
    )
    return differences, features


@pytest.mark.parametrize(("seed", "n_scores"), [(0, 1), (1, 3)])
def test_quadratic_forms_equal_their_definition(seed, n_scores):
    differences, features = walked(seed, n_scores)
    square, linear = np.random.default_rng(seed).normal(size=(2, 2, n_scores, N_ROWS))
    n_lines = len(differences.weights)
    room = (np.empty((n_lines, n_scores, N_ROWS)), np.empty((n_lines, n_scores)))
    tracked = layout.Tracked(np.arange(N_ROWS, dtype=float), np.arange(n_lines), *room)
    sums = totals.sum_quadratics(differences, tracked, square, linear)
    for start, (shifts, _) in zip(differences.start, features, strict=False):
        lines = slice(start, start + len(shifts))
        np.testing.assert_allclose(tracked.at_kept[lines], shifts)
        np.testing.assert_allclose(tracked.totals[lines], shifts @ tracked.shares, atol=1e-14)
    for form in range(2):
        for f, (shifts, weights) in enumerate(features):
            terms = square[form] * shifts**2 + linear[form] * shifts
            np.testing.assert_allclose(sums[form, f], weights @ terms.sum(axis=1), atol=1e-14)
    assert not differences.steps.any()


@pytest.mark.parametrize("room", [6 * N_ROWS, 1000])
@pytest.mark.parametrize(("seed", "n_scores"), [(0, 1), (1, 3)])
def test_listed_changes_rebuild_every_slot(seed, n_scores, room):
    differences, features = walked(seed, n_scores)
    out = (*np.empty((3, room), np.int64), np.empty(room), np.empty((room, n_scores)))
    rebuilt = [np.zeros_like(shifts) for shifts, _ in features]
    first = 0
    while first < len(SIZES):
        stop, n = totals.list_changes(differences, first, out)
        assert stop > first
        for cell, low, high, weight, raw in zip(*(field[:n] for field in out), strict=True):
            f, row = first + cell // N_ROWS, cell % N_ROWS
            assert (raw != differences.own[row]).any()
            assert weight == pytest.approx(features[f][1][low // 2 : high // 2].sum())
            rebuilt[f][low // 2 : high // 2, :, row] = raw - differences.own[row]
        first = stop
    for found, (shifts, _) in zip(rebuilt, features, strict=True):
        np.testing.assert_allclose(found, shifts, atol=1e-14)
    assert not differences.steps.any()
