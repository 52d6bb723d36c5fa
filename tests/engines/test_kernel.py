"""`walk` against a plain reading of small trees, and its limits."""

import numpy as np
import pytest

from cliqueml._engines.trees import walk as kernel
from tests.engines.test_slots import NAN, build, goes_left, plan_for, stumps

NO_VOTES = np.zeros((0, 0), bool)
NO_PICKS = np.zeros((0, 0, 0), np.int32)
NUMBERS = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
#: Columns 0 and 1 hold numbers, and column 2 holds codes.
LAYERS = {
    "intervals": [[{0: NUMBERS}, {1: NUMBERS[1:]}]],
    "masks": [[{0: [4, 0, 2, 5, 1]}, {1: [*NUMBERS, NAN]}, {2: [*range(8), NAN]}]],
    "several passes": [[{0: NUMBERS}, {2: range(130)}]],
    "overlapping groups": [
        [{0: NUMBERS, 1: NUMBERS[::-1]}],
        [{1: NUMBERS, 2: NUMBERS}, {0: [1, 3]}],
    ],
}
#: Whole numbers, so that sums are exact in any order.
LEAVES = {
    "scalar": lambda rng: [rng.integers(-9, 9)],
    "vector": lambda rng: list(rng.integers(-1, 3, 3)),
    "pure": lambda rng: list(np.eye(3)[rng.integers(3)]),
}


def random_tree(rng, leaf, depth):
    if depth == 0 or rng.random() < 0.1:
        return leaf(rng)
    column = rng.integers(3)
    test = (rng.random(100) < 0.5, rng.random() < 0.5) if column == 2 else rng.integers(11) / 2
    children = [random_tree(rng, leaf, depth - 1) for _ in range(2)]
    return (column, test, *children, rng.random() < 0.5)


def random_rows(rng, n_rows):
    rows = rng.integers(-1, [7, 7, 110], (n_rows, 3)).astype(float)
    return np.where(rng.random(rows.shape) < 0.1, NAN, rows)


def naive_output(trees, row, voters):
    width = trees.values.shape[1]
    total = np.zeros(trees.first_output.max() + width)
    for node, output in zip(trees.roots[voters], trees.first_output[voters], strict=True):
        while trees.column[node] >= 0:
            is_left = goes_left(trees, node, row[trees.column[node]])
            node = trees.left[node] if is_left else trees.right[node]
        total[output : output + width] += trees.values[node]
    return total


def check_walk(trees, layers, rows, votes=NO_VOTES, n_picks=0):
    nodes, used, plan = plan_for(trees, rows.shape[1], layers)
    features = [feature for layer in layers for feature in layer]
    merged = np.split(plan.merged, plan.grid_at[1:-1])
    slots = [np.tile(np.arange(len(one)), (len(rows), 1)) for one in merged]
    sizes = np.diff(plan.slot_at)
    picks = NO_PICKS
    if n_picks:
        rng = np.random.default_rng(0)
        slots = [np.sort(rng.integers(len(one), size=(len(rows), n_picks))) for one in merged]
        picks = np.int32([one[drawn] for one, drawn in zip(merged, slots, strict=True)])
        sizes = np.full(len(features), n_picks)
    change_at = np.append(0, np.cumsum(sizes + 1))
    changes = np.zeros((change_at[-1], nodes.n_outputs, len(rows)))
    seen = np.zeros(len(trees.column), bool)
    own, _ = kernel.walk(nodes, plan, rows[:, used], votes, picks, changes, seen)
    shifts = changes.cumsum(axis=0)
    assert not shifts[change_at[1:] - 1].any()
    for r, row in enumerate(rows):
        voters = votes[:, r] if len(votes) else slice(None)
        assert own[:, r].tolist() == naive_output(trees, row, voters).tolist()
        for f, feature in enumerate(features):
            for m, slot in enumerate(slots[f][r]):
                changed = row.copy()
                changed[list(feature)] = [values[slot] for values in feature.values()]
                shift = shifts[change_at[f] + (m if n_picks else merged[f][slot]), :, r]
                assert (own[:, r] + shift).tolist() == naive_output(trees, changed, voters).tolist()


@pytest.mark.parametrize("n_picks", [0, 4])
@pytest.mark.parametrize("leaf", LEAVES)
@pytest.mark.parametrize("grids", LAYERS)
def test_each_slot_gives_the_output_of_the_changed_row(grids, leaf, n_picks):
    rng = np.random.default_rng(1)
    trees = build(*[random_tree(rng, LEAVES[leaf], depth) for depth in (5, 0, 4)])
    check_walk(trees, LAYERS[grids], random_rows(rng, 20), n_picks=n_picks)


@pytest.mark.parametrize("leaf", LEAVES)
def test_trees_add_to_their_own_outputs_for_the_rows_that_they_score(leaf):
    rng = np.random.default_rng(2)
    trees = build(*[random_tree(rng, LEAVES[leaf], 4) for _ in range(4)], first_output=[0, 1, 2, 0])
    votes = rng.random((4, 20)) < [[0.5], [0.5], [1], [0]]
    check_walk(trees, LAYERS["masks"], random_rows(rng, 20), votes)


def test_trees_without_a_split_change_nothing():
    check_walk(build([3], [4]), [[{0: [0, 1]}]], np.zeros((2, 1)))


@pytest.mark.parametrize("side", [1, -1])
def test_a_chain_of_splits_fits_the_stack(side):
    tree = [0]
    for depth in range(1, 30):
        tree = (0, side * (depth + 0.5), *[tree, [depth]][::side])
    values = np.arange(-31.0, 32)
    check_walk(build(tree), [[{0: values}]], values[:, None])


def test_the_most_rows_fit():
    rows = np.random.default_rng(3).integers(0, 3, (kernel.MOST_ROWS, 2)).astype(float)
    rows[:, 0] = 0  # All go one way, which fills a list of pairs.
    trees = build((0, 0.5, (1, 0.5, [1], [2]), (1, 1.5, [4], [8])))
    check_walk(trees, [[{0: [0, 1]}, {1: [0, 2]}]], rows)


def arguments(n_rows=4):
    nodes, _, plan = plan_for(stumps(0.5), 1, [[{0: [0, 1]}]])
    return {
        "nodes": nodes,
        "slots": plan,
        "matrix": np.zeros((n_rows, 1)),
        "votes": NO_VOTES,
        "picks": NO_PICKS,
        "steps": np.zeros((3, 1, n_rows)),
        "seen": np.zeros(3, bool),
    }


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="at most 4,096 rows, not 4,097"):
        kernel.walk(**arguments(kernel.MOST_ROWS + 1))


def test_too_many_features_are_refused():
    given = arguments()
    slots = given["slots"]._replace(slot_at=np.broadcast_to(0, kernel.MOST_FEATURES + 2))
    with pytest.raises(ValueError, match="at most 1,048,576 features"):
        kernel.walk(**given | {"slots": slots})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"matrix": np.zeros((4, 0))}, r"keys must be int64 \(2, 4\), not int64 \(1, 4\)"),
        ({"votes": np.ones((1, 3), bool)}, "votes must be"),
        ({"votes": np.full((1, 4), 2)}, "votes must be"),
        ({"picks": np.zeros((1, 3, 2), np.int32)}, "picks must be"),
        ({"picks": np.zeros((1, 4, 3), np.int32)}, "steps must be"),
        ({"steps": np.zeros((2, 1, 4))}, "steps must be"),
        ({"steps": np.zeros((3, 0, 4))}, "steps must be"),
        ({"steps": np.zeros((3, 1, 3))}, "steps must be"),
        ({"steps": np.zeros((3, 1, 4), np.float32)}, "steps must be float64"),
        ({"steps": np.zeros((3, 1, 4), order="F")}, "steps must be C-contiguous"),
        ({"seen": np.zeros(2, bool)}, "seen must be"),
    ],
)
def test_arrays_that_would_be_overrun_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        kernel.walk(**arguments() | change)


def test_a_pass_without_owners_changes_nothing():
    given = arguments() | {"matrix": np.array([[0.0], [1], [1], [0]])}
    given["slots"].passes[0].owner[:] = -1
    own, _ = kernel.walk(**given)
    assert own.tolist() == [[0, 1, 1, 0]]
    assert not given["steps"].any()
