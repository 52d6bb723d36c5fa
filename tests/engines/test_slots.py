"""Packed nodes and slot plans, against a plain reading of small trees."""

from dataclasses import replace

import numpy as np
import pytest

from cliqueml._engines.trees.nodes import pack_nodes, to_keys
from cliqueml._engines.trees.slots import first_run, plan_slots, split_slots
from cliqueml._messages import Unsupported
from cliqueml._models.reading.ensemble import Trees

NAN = np.nan


def build(*specs, first_output=None):
    """A leaf is a list of values. A split is (column, test, left, right[, missing_left]), where
    the test is a threshold, or (whether each code goes left, whether other codes do)."""
    nodes = []
    level_sets = {}

    def add(spec):
        at = len(nodes)
        node = {"column": -1, "threshold": 0.0, "left": -1, "right": -1, "missing_left": False}
        nodes.append(node)
        if isinstance(spec, list):
            node["values"] = spec
            return at
        column, test, left, right, *missing_left = spec
        if isinstance(test, tuple):
            level_sets[at] = (np.array(test[0], bool), test[1])
        else:
            node["threshold"] = test
        node.update(column=column, left=add(left), right=add(right), missing_left=any(missing_left))
        return at

    roots = np.array([add(spec) for spec in specs], np.int32)
    blank = [0] * len(nodes[-1]["values"])
    types = {"threshold": float, "missing_left": bool} | dict.fromkeys(
        ["column", "left", "right"], np.int32
    )
    return Trees(
        roots=roots,
        values=np.array([node.get("values", blank) for node in nodes], float),
        first_output=np.array(first_output or [0] * len(roots), np.int32),
        level_sets=level_sets,
        **{name: np.array([node[name] for node in nodes], kind) for name, kind in types.items()},
    )


def goes_left(trees, node, x):
    if np.isnan(x):
        return bool(trees.missing_left[node])
    if node not in trees.level_sets:
        return bool(x <= trees.threshold[node])
    sides, others = trees.level_sets[node]
    return bool(sides[int(x)]) if -1 < x < len(sides) else others


def plan_for(trees, n_columns, layers):
    """Each layer lists its features as {column: grid values}. Slots have equal weights."""
    nodes, used = pack_nodes(trees, n_columns)
    encoded = []
    weights = []
    for layer in layers:
        owner = np.full(n_columns, -1, np.int32)
        grid = np.zeros((max(len(v) for feature in layer for v in feature.values()), n_columns))
        for feature in layer:
            for column, values in feature.items():
                owner[column] = len(weights)
                grid[: len(values), column] = values
            weights.append(np.full(len(values), 1 / len(values)))
        encoded.append((owner[used], to_keys(grid[:, used])))
    return nodes, used, plan_slots(nodes, encoded, weights)


def stumps(*tests):
    return build(*[(0, test, [0], [1]) for test in tests])


def members(one, feature, slots):
    found = []
    while slots:
        start, stop, slots = first_run(one, feature, slots)
        found += range(start, stop)
    return found


def test_keys_keep_the_order_of_floats_with_nan_last():
    keys = to_keys(np.array([[-np.inf, -2.5, -5e-324, 0.0, 5e-324, 1.0, np.inf, NAN]]).T)[0]
    assert (keys[1:] > keys[:-1]).all()
    assert to_keys(np.array([[-0.0], [-NAN]]))[0].tolist() == [keys[3], keys[-1]]


def test_slots_that_no_node_tells_apart_are_merged():
    plan = plan_for(stumps(1.0, 3.5, 3.7, 99.0), 1, [[{0: range(8)}]])[2]
    assert plan.merged.tolist() == [0, 0, 1, 1, 2, 2, 2, 2]
    assert plan.weights.tolist() == [0.25, 0.25, 0.5]


def test_a_feature_that_no_node_tests_has_one_slot():
    plan = plan_for(stumps(0.5), 2, [[{0: [0, 1]}, {1: [0, 1, 2]}]])[2]
    assert plan.grid_at.tolist() == [0, 2, 5]
    assert plan.slot_at.tolist() == [0, 2, 3]
    assert plan.merged.tolist() == [0, 1, 0, 0, 0]


CUTS = np.arange(130) + 0.5
CODES = (np.arange(130) % 3 == 0, True)


@pytest.mark.parametrize(
    ("tests", "grid", "pieces"),
    [
        pytest.param(CUTS, range(130), [(0, 130, True)], id="ascending"),
        pytest.param(CUTS, [3, 1, 2], [(0, 3, False)], id="unordered"),
        pytest.param(CUTS, [1, 2, NAN], [(0, 3, False)], id="few and missing"),
        pytest.param(
            CUTS, [*range(70), NAN], [(0, 70, True), (70, 71, False)], id="many and missing"
        ),
        pytest.param([CODES], range(63), [(0, 63, False)], id="a full mask"),
        pytest.param([CODES], range(64), [(0, 63, False), (63, 64, False)], id="a mask and one"),
        pytest.param(
            [CODES],
            [*range(128), -1, 1e12, NAN],
            [(0, 63, False), (63, 126, False), (126, 131, False)],
            id="three masks",
        ),
    ],
)
def test_pieces_cover_the_slots_and_split_as_the_nodes_do(tests, grid, pieces):
    trees = stumps(*tests)
    plan = plan_for(trees, 1, [[{0: grid}]])[2]
    assert [(one.first[0], one.stop[0], one.is_interval[0]) for one in plan.passes] == pieces
    for one in plan.passes:
        piece = range(one.first[0], one.stop[0])
        assert one.one_run_each == (one.is_interval[0] or len(piece) < 3)
        for node in trees.roots[::9]:
            left, right = split_slots(one.full[0], one.test[node], one.is_interval[0])
            assert members(one, 0, left) == [s for s in piece if goes_left(trees, node, grid[s])]
            assert members(one, 0, right) == [
                s for s in piece if not goes_left(trees, node, grid[s])
            ]


def test_a_group_is_an_interval_only_if_all_its_columns_rise():
    trees = build((0, 0.5, [0], (1, 1.5, [1], [2])))
    rising = plan_for(trees, 2, [[{0: [0, 1, 2], 1: [0, 1, 2]}]])[2]
    crossing = plan_for(trees, 2, [[{0: [0, 1, 2], 1: [2, 1, 0]}]])[2]
    assert rising.passes[0].is_interval[0]
    assert rising.passes[0].test[[0, 2]].tolist() == [1, 2]
    assert not crossing.passes[0].is_interval[0]
    assert crossing.passes[0].test[[0, 2]].tolist() == [0b001, 0b110]


def test_overlapping_groups_take_a_pass_each():
    trees = build((0, 0.5, [0], (1, 0.5, [1], [2])))
    plan = plan_for(trees, 2, [[{0: [0, 1], 1: [0, 1]}], [{1: [0, 1]}]])[2]
    assert [one.owner.tolist() for one in plan.passes] == [[0, 0], [-1, 1]]
    assert [one.stop.tolist() for one in plan.passes] == [[2, 0], [0, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.broadcast_to(0.0, (2**31, 1))}, "over 2,147,483,647"),
        ({"values": np.broadcast_to(0.0, (3, 2**30))}, "over 2,147,483,647"),
        ({"level_sets": {0: (np.broadcast_to(True, 2**31), True)}}, "over 2,147,483,647"),
        ({"column": np.int32([1, -1, -1])}, "column outside 0 to 0"),
        ({"column": np.int32([0, -2, -1])}, "column outside 0 to 0"),
        ({"right": np.int32([3, -1, -1])}, "do not form trees"),
        ({"right": np.int32([-1, -1, -1])}, "do not form trees"),
        ({"right": np.int32([0, -1, -1])}, "do not form trees"),
    ],
)
def test_trees_that_the_kernel_cannot_number_are_refused(change, message):
    with pytest.raises(Unsupported, match=message):
        pack_nodes(replace(stumps(0.5), **change), 1)


@pytest.mark.parametrize(
    ("owner", "keys_shape", "n_slots", "message"),
    [
        ([0], (2, 3), 2**31, "1 to 2,147,483,647 slots"),
        ([0], (2, 3), 0, "1 to 2,147,483,647 slots"),
        ([0], (2, 3), 4, "keys must be"),
        ([0], (0, 3), 3, "keys must be"),
        ([0, 0], (2, 3), 3, "owner must be"),
    ],
)
def test_grids_that_do_not_fit_are_refused(owner, keys_shape, n_slots, message):
    nodes = pack_nodes(stumps(0.5), 1)[0]
    layer = (np.int32(owner), np.zeros(keys_shape, np.int64))
    with pytest.raises(ValueError, match=message):
        plan_slots(nodes, [layer], [np.broadcast_to(1.0, n_slots)])
