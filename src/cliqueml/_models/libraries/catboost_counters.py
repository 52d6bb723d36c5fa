"""Read CatBoost's symmetric trees on categories.

Every split is a *bit*. A *test* compares one column with a border or a level. A *counter* bit looks up
a *combination* of levels and tests by its hash, and compares a statistic stored there with a border.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._models.calling.boosters import FLOATS, is_code
from cliqueml._models.libraries.catboost_trees import KEYS, borders_of, export_of
from cliqueml._models.reading.ensemble import check_known
from cliqueml._typing import Array

#: What the export adds for categories.
_KEYS = (
    *KEYS, "ctr_data", "categorical_features", "ctrs", "values", "cat_feature_index", "ctr_type",
    "ctr_target_border_idx", "elements", "identifier", "prior_denomerator", "prior_numerator",
    "scale", "shift", "target_border_idx", "counter_denominator", "hash_map", "hash_stride",
    "combination_element",
)  # fmt: skip
#: The hash of a vacant place in one of CatBoost's tables.
_VACANT = 2**64 - 1


@dataclass(frozen=True)
class CounterKey:
    """The hash runs over the levels of `columns`, and then over the bits `tests`.

    `sides` ``(bits, 1 + keys)`` gives each of its `bits`: for an unseen hash, then for each of `keys`.
    """

    columns: list[int]
    tests: list[int]
    keys: Array
    bits: list[int]
    sides: Array


@dataclass(frozen=True)
class CounterModel:
    """The first bits are the `tests`: a column, and the border above or the hash at which it is set.

    Each tree lists the bits that form its leaf's number, lowest first. `leaves` is ``(leaves,
    scores)`` for all trees, end to end. `nan_is_high` and `is_level` are ``(columns,)``.
    """

    tests: list[tuple[int, float]]
    combinations: list[CounterKey]
    trees: list[list[int]]
    leaves: Array
    base: Array
    is_level: Array
    nan_is_high: Array


def read_counters(model: Any) -> CounterModel:
    borders = borders_of(model)
    if not all(np.isfinite(own).all() for own in borders):
        raise Unsupported("it has both categories and infinite borders")
    export = export_of(model, borders)
    if not export.get("oblivious_trees"):
        raise Unsupported("with categories, only CatBoost's symmetric trees are read")
    info = export["features_info"]
    floats = info.get("float_features", [])
    levels = info["categorical_features"]
    counters = info.get("ctrs", [])
    tables = export.get("ctr_data", {})
    members = export["oblivious_trees"]
    splits = [split for member in members for split in member["splits"] or []]
    elements = [element for counter in counters for element in counter["elements"]]
    records = [export, info, *floats, *levels, *counters, *tables.values(), *members, *splits]
    check_known("model field", set().union(*records, *elements), _KEYS)
    treatments = {one["flat_feature_index"]: one["nan_value_treatment"] for one in floats}
    check_known("treatment of NaN", treatments.values(), ("AsIs", "AsFalse", "AsTrue"))
    float_at = {one["feature_index"]: one["flat_feature_index"] for one in floats}
    level_at = {one["feature_index"]: one["flat_feature_index"] for one in levels}
    # A split's index counts all float borders, then one-hot levels, then the counters' borders.
    tests = [(one["flat_feature_index"], b) for one in floats for b in one["borders"] or []]
    tests += [(one["flat_feature_index"], v) for one in levels for v in one.get("values", [])]
    cuts = [cut for _, cut in tests] + [b for counter in counters for b in counter["borders"]]
    kinds = ("FloatFeature", "OneHotFeature", "OnlineCtr")
    check_known("split kind", [split["split_type"] for split in splits], kinds)
    if any(cuts[s["split_index"]] != s.get("border", s.get("value")) for s in splits):
        raise Unsupported("its splits are numbered in an unknown way")
    scale, bias = export["scale_and_bias"]
    leaves = np.concatenate([member["leaf_values"] for member in members])
    columns = range(len(floats) + len(levels))
    return CounterModel(
        tests,
        _combinations(counters, tables, tests, float_at, level_at),
        [[split["split_index"] for split in member["splits"] or []] for member in members],
        scale * leaves.reshape(-1, len(bias)).astype(np.float64),
        np.array(bias, dtype=np.float64),
        np.array([j not in treatments for j in columns]),
        np.array([treatments.get(j) == "AsTrue" for j in columns]),
    )


def _combinations(
    counters: list[Any],
    tables: dict[str, Any],
    tests: list[tuple[int, float]],
    float_at: dict[int, int],
    level_at: dict[int, int],
) -> list[CounterKey]:
    """Counters of the same combination share one lookup."""
    bit_of = {test: bit for bit, test in enumerate(tests)}
    grouped = defaultdict(list)
    n_bits = len(tests)
    for counter in counters:
        columns = []
        tested = []
        for element in counter["elements"]:
            kind = element["combination_element"]
            if kind == "cat_feature_value":
                columns.append(level_at[element["cat_feature_index"]])
            elif kind == "float_feature":
                tested.append(bit_of[float_at[element["float_feature_index"]], element["border"]])
            else:
                check_known("part of a combination", [kind], ["cat_feature_exact_value"])
                tested.append(bit_of[level_at[element["cat_feature_index"]], element["value"]])
        grouped[tuple(columns), tuple(tested)].append((counter, n_bits))
        n_bits += len(counter["borders"])
    combinations = []
    for (hashed, joined), group in grouped.items():
        read = {name: _counts(tables[name]) for name in {one["identifier"] for one, _ in group}}
        keys = np.unique(np.concatenate([own for own, _ in read.values()]))
        bits: list[int] = []
        sides = []
        for counter, first_bit in group:
            own, counts = read[counter["identifier"]]
            spread = np.zeros((1 + len(keys), counts.shape[1]), dtype=np.int64)
            spread[1 + keys.searchsorted(own)] = counts
            statistic = _statistic(counter, spread, tables[counter["identifier"]])
            sides.append(statistic > np.array(counter["borders"], dtype=np.float32)[:, None])
            bits += range(first_bit, first_bit + len(counter["borders"]))
        combinations.append(CounterKey(list(hashed), list(joined), keys, bits, np.vstack(sides)))
    return combinations


def _counts(table: dict[str, Any]) -> tuple[Array, Array]:
    """Give a table's hashes, and their ``(hashes, counts)``."""
    cells = table["hash_map"]
    stride = table["hash_stride"]
    keys = np.fromiter(map(int, cells[::stride]), np.uint64)
    counts = np.array([cells[k::stride] for k in range(1, stride)], dtype=np.int64).T
    return keys[keys != _VACANT], counts[keys != _VACANT]


def _statistic(counter: dict[str, Any], counts: Array, table: dict[str, Any]) -> Array:
    """CatBoost computes it in float32."""
    kind = counter["ctr_type"]
    check_known("kind of counter", [kind], ("Borders", "Buckets", "Counter", "FeatureFreq"))
    target = counter["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        good = counts[:, 0]
        total = np.array(table["counter_denominator"])
    else:
        good = counts[:, target] if kind == "Buckets" else counts[:, target + 1 :].sum(axis=1)
        total = counts.sum(axis=1)
    above = good.astype(np.float32) + np.float32(counter["prior_numerator"])
    below = total.astype(np.float32) + np.float32(counter["prior_denomerator"])
    return np.asarray((above / below + np.float32(counter["shift"])) * np.float32(counter["scale"]))


def level_text(level: Any) -> str:
    """Give the text that CatBoost hashes."""
    if not is_code(level) or not isinstance(level, (str, int, np.integer, np.bool_, *FLOATS)):
        raise Unsupported(f"CatBoost takes text or integers as levels, not {level!r}")
    return str(level if isinstance(level, str) else int(level))


def level_hashes(texts: Sequence[str]) -> dict[str, int]:
    """CatBoost shows the hashes of levels only in a model's export, so fit the smallest one."""
    import catboost

    params = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False}
    tiny = catboost.CatBoost(params | {"logging_level": "Silent"})
    tiny.fit(catboost.Pool([["a"], ["b"]], [0, 1], cat_features=[0], thread_count=1))
    pool = catboost.Pool([[text] for text in texts], cat_features=[0], thread_count=1)
    listed = export_of(tiny, [], pool)["features_info"]["cat_features_hash"]
    hashes = {one["value"]: (one["hash"] + 2**31) % 2**32 - 2**31 for one in listed}
    if missing := set(texts).difference(hashes):
        raise Unsupported(f"the level {min(missing)!r} shares its hash with another")
    return hashes
