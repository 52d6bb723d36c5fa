"""The exact Shapley values of trees, for 64 rows at a time and with no branch on a row.

A player that is absent sends a row down both sides of its nodes, by their shares of the reference.
Let each player be present with the chance ``t``. Its Shapley value is then the integral, for ``t``
from 0 to 1, of what its presence adds to the tree's output. That is a polynomial, which Gauss and
Legendre's rule integrates exactly with one point for every two players on a path.

At a node, let ``s`` be the first child's share. Let ``z`` be the product of the shares at the same
player's nodes above. A row's ``pull`` is 0 if it went the other way at one of those, and otherwise
``1 - s`` if it goes to the first child, or ``-s``. With ``g = t + (1 - t) z``:

    the chance of the first child = s + pull · t / g
    the player's gain             = pull · z / g² · the node's chance · (first's output - second's)

So a tree is visited once, depth first. Chances go down, and outputs come back up in their place.
The children of a node at depth ``d`` have the places ``2d + 2`` and ``2d + 3``, and the root has 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled_in_place, inlined
from cliqueml._engines.trees.blocks import (
    Cells,
    as_masks,
    as_words,
    going_right,
    read_block,
    room_for_cells,
)
from cliqueml._engines.trees.layout import Nodes
from cliqueml._engines.trees.program import Records, records
from cliqueml._engines.trees.vectors import (
    LANES,
    PARTS,
    ROWS,
    Lanes,
    aligned_zeros,
    count_bits,
    load,
    multiply_add,
    repeated,
    store,
    where,
)
from cliqueml._typing import Array

#: A split is visited on the way down and on the way up. If just one child is a leaf, it comes
#: `second`, and `flip` is -1 if that is the left one. `earlier` is the place of the child that was
#: taken at the same player's last node, or 0.
_VISIT = records(
    i8="bound",
    f8="s z",
    i4="levels_at column player first second place children earlier",
    i1="flip n_leaves is_down",
)


class Tour(NamedTuple):
    """Tree ``t`` has the `visits` from ``ends[t]`` up to ``ends[t + 1]``, and needs ``n_points[t]``.

    Line ``n`` of `points` and `weights` has the rule of ``n`` points.
    """

    visits: Records
    ends: Array
    n_points: Array
    points: Array
    weights: Array


class _Space(NamedTuple):
    """Working space for one block."""

    cells: Cells
    passed: Array  # (places,): the rows that took this child at all of its player's nodes
    passed_bytes: Array  # The same memory.
    width: int
    factors: Array  # (places, width): t / g at a first child's place, and z / g² at the next
    values: Array  # (places, PARTS / 2, points, 2, LANES): chances, and then outputs


def count_rows(nodes: Nodes, matrix: Array) -> Array:
    """Count the rows of ``(rows, columns)`` that reach each node."""
    counts = np.zeros(len(nodes.column), np.int64)
    cells = room_for_cells(nodes.n_columns, nodes.levels)
    _count(nodes, as_words(matrix), cells, np.empty((nodes.depth + 2, 2), np.int64), counts)
    return counts


@compiled_in_place
def _count(nodes: Nodes, bits: Array, cells: Cells, waiting: Array, counts: Array) -> None:
    for first in range(0, len(bits), ROWS):
        read_block(bits, first, cells)
        for root in nodes.roots:
            waiting[0, 0] = root
            waiting[0, 1] = i64(-1) if first + ROWS <= len(bits) else (1 << len(bits) % ROWS) - 1
            n = 1
            while n:
                n -= 1
                node, rows = waiting[n, 0], waiting[n, 1]
                counts[node] += count_bits(rows)
                if nodes.column[node] >= 0:
                    column = nodes.column[node]
                    right = going_right(cells, column, nodes.levels_at[node], nodes.bound[node])
                    waiting[n, 0], waiting[n, 1] = nodes.left[node], rows & ~right
                    n += rows & ~right != 0
                    waiting[n, 0], waiting[n, 1] = nodes.right[node], rows & right
                    n += rows & right != 0


def plan_tour(nodes: Nodes, players: Array, counts: Array) -> Tour:
    """List the visits. `players` has the player of each tested column."""
    visits = np.empty(2 * np.count_nonzero(nodes.column >= 0), _VISIT)
    ends, n_players = np.zeros((2, len(nodes.roots) + 1), np.int64)
    path = np.empty((nodes.depth + 1, 3), np.int64)
    _list_visits(nodes, players.astype(np.int64), counts, path, visits, ends, n_players)
    n_points = (n_players + 1) // 2
    points, weights = np.zeros((2, n_points.max() + 1, -(-n_points.max() // LANES) * LANES))
    for n in np.unique(n_points[n_points > 0]):
        points[n, :n], weights[n, :n] = np.polynomial.legendre.leggauss(n)
    return Tour(visits[: ends[-1]].copy(), ends, n_points, (points + 1) / 2, weights / 2)


@compiled_in_place
def _list_visits(
    nodes: Nodes,
    players: Array,
    counts: Array,
    path: Array,
    visits: Records,
    ends: Array,
    n_players: Array,
) -> None:
    """For each split above, `path` has its visit, its children begun, and the players so far."""
    n = 0
    for tree, root in enumerate(nodes.roots):
        node, depth = i64(root), 0
        while nodes.column[root] >= 0 and depth >= 0:
            if node >= 0:
                visit = visits[n]
                _describe(nodes, node, counts, visit)
                visit.player = players[visit.column]
                visit.children = 2 * depth + 2
                visit.place = 2 * depth + path[depth - 1, 1] - 1 if depth else 1
                for above in range(depth):
                    earlier, side = visits[path[above, 0]], path[above, 1] - 1
                    if earlier.player == visit.player:
                        visit.earlier = earlier.children + side
                        visit.z = earlier.z * (1 - earlier.s if side else earlier.s)
                path[depth, 0], path[depth, 1] = n, 0
                path[depth, 2] = (path[depth - 1, 2] if depth else 0) + (visit.earlier == 0)
                n_players[tree] = max(n_players[tree], path[depth, 2])
                n += 1
            visit = visits[path[depth, 0]]
            if path[depth, 1] < 2 - visit.n_leaves:
                node = i64(visit.second if path[depth, 1] else visit.first)
                path[depth, 1] += 1
                depth += 1
                continue
            if visit.n_leaves < 2:  # With two leaves, one visit does for both ways.
                visits[n] = visit
                visits[n].is_down = 0
                n += 1
            node, depth = i64(-1), depth - 1
        ends[tree + 1] = n


@inlined
def _describe(nodes: Nodes, node: Int, counts: Array, visit: Any) -> None:
    left, right = nodes.left[node], nodes.right[node]
    is_flipped = nodes.column[left] < 0
    visit.first = right if is_flipped else left
    visit.second = left if is_flipped else right
    visit.flip = -1 if is_flipped else 0
    visit.n_leaves = (nodes.column[left] < 0) + (nodes.column[right] < 0)
    visit.column = nodes.column[node]
    visit.levels_at = nodes.levels_at[node]
    visit.bound = nodes.bound[node]
    visit.s = counts[visit.first] / counts[node] if counts[node] else 0.5
    visit.z = 1.0
    visit.earlier = 0
    visit.is_down = 1


def add_up(
    nodes: Nodes, tour: Tour, leaves: Array, factors: Array, matrix: Array, votes: Array, width: int
) -> Array:
    """Give the values ``(rows, width)`` of the players, for the trees' `leaves` times their `factors`.

    `matrix` is ``(rows, columns)``. `votes` is ``(trees, rows)``, or has one line for all trees.
    """
    n_places = 2 * nodes.depth + 2
    passed = np.full(n_places, -1, np.int64)
    space = _Space(
        room_for_cells(nodes.n_columns, nodes.levels),
        passed,
        passed.view(np.uint8),
        tour.points.shape[1],
        aligned_zeros(n_places * tour.points.shape[1]),
        aligned_zeros(n_places * len(tour.points) * ROWS),
    )
    n_blocks = -(-len(matrix) // ROWS)
    gains = aligned_zeros(n_blocks * width * ROWS).reshape(n_blocks, -1)
    add_trees(tour, leaves, factors, as_words(matrix), as_masks(votes), space, gains)
    return gains.reshape(n_blocks, width, ROWS).transpose(0, 2, 1).reshape(-1, width)[: len(matrix)]


@compiled_in_place
def add_trees(
    tour: Tour,
    leaves: Array,
    factors: Array,
    bits: Array,
    votes: Array,
    space: _Space,
    gains: Array,
) -> None:
    for block in range(len(gains)):
        read_block(bits, block * ROWS, space.cells)
        n_parts = min(PARTS, -((block * ROWS - len(bits)) // LANES))
        for tree in range(len(factors)):
            if not factors[tree]:
                continue
            n = tour.n_points[tree]
            space.passed[1] = votes[tree % len(votes), block]
            for part in range(PARTS):
                for q in range(n):
                    weight = factors[tree] * tour.weights[n, q]
                    chance = where(space.passed_bytes, PARTS + part, weight, 0.0)
                    at = (PARTS + part - part % 2) * n + 2 * q + part % 2
                    store(space.values, at * LANES, chance)
            for i in range(tour.ends[tree], tour.ends[tree + 1]):
                visit = tour.visits[u(i)]
                if visit.is_down:
                    _route(visit, tour.points[n], n, space)
                # Each case is spelt out, so that its loops are compiled without any test.
                if visit.n_leaves == 2:
                    _go_up(visit, 2, leaves, n, n_parts, space, gains[block])
                elif visit.is_down and visit.n_leaves:
                    _go_down(visit, 1, n, n_parts, space)
                elif visit.is_down:
                    _go_down(visit, 0, n, n_parts, space)
                elif visit.n_leaves:
                    _go_up(visit, 1, leaves, n, n_parts, space, gains[block])
                else:
                    _go_up(visit, 0, leaves, n, n_parts, space, gains[block])


@inlined
def _route(visit: Any, points: Array, n: Int, space: _Space) -> None:
    second = going_right(space.cells, visit.column, visit.levels_at, visit.bound) ^ visit.flip
    passed = space.passed[u(visit.earlier)]
    space.passed[u(visit.children)] = passed & ~second
    space.passed[u(visit.children + 1)] = passed & second
    for q in range(0, n, LANES):
        t = load(points, q)
        inverse = 1.0 / (t + (1.0 - t) * visit.z)
        store(space.factors, visit.children * len(points) + q, t * inverse)
        store(space.factors, (visit.children + 1) * len(points) + q, visit.z * inverse * inverse)


@inlined
def _pulls(children: Int, s: float, part: Int, passed: Array) -> tuple[Lanes, Lanes]:
    """Give those of two parts. The loops take two at a time, to spread their own cost."""
    first = children * PARTS + part
    return (
        where(passed, first, 1 - s, where(passed, first + PARTS, -s, 0.0)),
        where(passed, first + 1, 1 - s, where(passed, first + 1 + PARTS, -s, 0.0)),
    )


@inlined
def _go_down(visit: Any, n_leaves: Int, n: Int, n_parts: Int, space: _Space) -> None:
    """Share the node's chances between those children that are not leaves."""
    s, children, values = visit.s, i64(visit.children), space.values
    own, first = visit.place * n * ROWS, children * n * ROWS
    factors = children * space.width
    for part in range(0, n_parts, 2):
        pulls = _pulls(children, s, part, space.passed_bytes)
        for q in range(n):
            factor = space.factors[u(factors + q)]
            for k in range(2):
                at = (part * n + 2 * q + k) * LANES
                chance = load(values, own + at)
                of_first = chance * multiply_add(pulls[k], factor, s)
                store(values, first + at, of_first)
                if not n_leaves:
                    store(values, first + n * ROWS + at, chance - of_first)


@inlined
def _go_up(
    visit: Any, n_leaves: Int, leaves: Array, n: Int, n_parts: Int, space: _Space, gains: Array
) -> None:
    """Add the player's gain, and put the node's outputs in the place of its chances."""
    s, children, values = visit.s, i64(visit.children), space.values
    own, first = visit.place * n * ROWS, children * n * ROWS
    factors, player = children * space.width, visit.player * ROWS
    first_leaf = repeated(leaves[u(visit.first)] if n_leaves == 2 else 0.0)
    second_leaf = repeated(leaves[u(visit.second)] if n_leaves else 0.0)
    for part in range(0, n_parts, 2):
        pulls = _pulls(children, s, part, space.passed_bytes)
        gain = other_gain = repeated(0.0)
        for q in range(n):
            factor = space.factors[u(factors + q)]
            steepness = space.factors[u(factors + space.width + q)]
            for k in range(2):
                at = (part * n + 2 * q + k) * LANES
                second = second_leaf if n_leaves else load(values, first + n * ROWS + at)
                lead = (first_leaf if n_leaves == 2 else load(values, first + at)) - second
                gain = multiply_add(load(values, own + at), steepness * lead, gain)
                of_first = multiply_add(pulls[k], factor, s)
                store(values, own + at, multiply_add(of_first, lead, second))
                gain, other_gain = other_gain, gain
        at = player + part * LANES
        store(gains, at, multiply_add(pulls[0], gain, load(gains, at)))
        store(gains, at + LANES, multiply_add(pulls[1], other_gain, load(gains, at + LANES)))
