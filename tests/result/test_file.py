import datetime
import decimal
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cliqueml as cq
from cliqueml import _machine
from cliqueml._result import tagged
from tests.samples import mixed, numbers

VERSION_1 = Path(__file__).with_name("version-1.clique")


def assert_same(one, other):
    for name in ("values", "baseline_loss", "fold", "stderr"):
        np.testing.assert_equal(getattr(one, name), getattr(other, name))
    for name in ("feature_names", "engine", "settings", "notes"):
        assert getattr(one, name) == getattr(other, name)
    pd.testing.assert_frame_equal(one.data, other.data, check_exact=True, check_index_type=True)
    pd.testing.assert_frame_equal(
        pd.DataFrame(one.target), pd.DataFrame(other.target), check_exact=True
    )
    pd.testing.assert_frame_equal(one.summary(), other.summary())
    assert type(one.target) is type(other.target)
    assert type(one.to_frame()) is type(other.to_frame())


def round_trip(exp):
    loaded = cq.load(exp.save("result.clique"))
    assert_same(loaded, exp)
    return loaded


def test_a_full_run_survives():
    X, y = mixed()
    exp = cq.explain(
        "linear", X, pd.Series(y > 2, name=("is", 1)), repeats=2, groups=np.arange(90) // 3,
        sample_weight=np.arange(90), features={("a", 1): ["size", "town"], 7: "flag"},
        cv=[(range(45), range(45, 90))],
    )  # fmt: skip
    assert round_trip(exp).target.name == ("is", 1)
    round_trip(exp[50:60])
    round_trip(cq.explain("linear", pl.from_pandas(X), y))
    round_trip(cq.explain("linear", *numbers("multi-output")))


def test_every_dtype_survives():
    day = datetime.date(2020, 1, 2)
    columns = [
        pd.Series([1, 2, 3], dtype="uint8"),
        pd.Series([0.1, np.inf, np.nan], dtype="float16"),
        pd.Series([2**62 + 1, None, 0], dtype="Int64"),
        pd.Series([0.5, None, 1], dtype="Float32"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series(["a", None, np.nan], dtype=object),
        pd.Series([1, "1", (2.0, b"x")], dtype=object),
        pd.Series([decimal.Decimal("1.10"), None, decimal.Decimal(2)]),
        pd.Series([day, None, day]),
        pd.Series(["a", None, "é"]),
        pd.Series(["a", None, "b"], dtype="string[python]"),
        pd.Series(["a", None, "b"], dtype=pd.ArrowDtype(pa.string())),
        pd.Series([1, None, 2], dtype=pd.ArrowDtype(pa.timestamp("s"))),
        pd.Series(pd.Categorical([30, None, 10], categories=[30, 20, 10], ordered=True)),
        pd.Series(pd.cut([1, 5, 9], 2)),
        pd.Series(pd.interval_range(0, 3)),
        pd.Series(pd.period_range("2020-01", periods=3, freq="M")),
        pd.Series(["2020-01-01", None, "2021-01-01"], dtype="datetime64[s]"),
        pd.Series(pd.date_range("2020", periods=3, tz="Asia/Tokyo", unit="ns")),
        pd.Series([1, None, 3], dtype="timedelta64[s]"),
        pd.Series([0, 0, 3], dtype="Sparse[int64]"),
    ]
    round_trip(cq.explain_fitted(lambda rows: rows[0] * 1.0, pd.concat(columns, axis=1)))


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(9, 3, -2, name="r"),
        pd.Index(["a", 1, ("b", 2)], tupleize_cols=False),
        pd.date_range("2020", periods=3, name="day"),
        pd.CategoricalIndex(list("cab")),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["k", None]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_every_kind_of_label_survives(labels):
    X = pd.DataFrame(np.eye(3), labels, labels)
    round_trip(
        cq.explain_fitted(lambda rows: rows.to_numpy()[:, 0], X, [1, 2, 3], task="regression")
    )


def test_an_object_that_cannot_be_stored_is_refused_and_the_old_file_kept():
    Path("old.clique").write_text("old")
    exp = cq.explain_fitted(
        lambda rows: rows.a, pd.DataFrame({"a": [1, 2], "b": [object(), object()]})
    )
    with pytest.raises(TypeError, match="cannot hold object"):
        exp.save("old.clique")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_version_1_file_opens_whole():
    """Never write this file again: it stands for the files that users have saved."""
    exp = cq.load(VERSION_1)
    assert exp.feature_names == ["both", "x", "day"]
    np.testing.assert_array_equal(exp.values[:, 1], [np.nan, 0.5, 2.5, 6.5, 12.5, 20.5])
    assert list(exp.fold) == [-1, 0, 0, 0, 0, 0]
    assert list(exp.data.index) == list("uvwxyz")
    assert list(exp.data.level.cat.categories) == [30, 20, 10]
    assert str(exp.data.day.dtype) == "datetime64[s, Europe/Paris]"
    assert list(exp.data["count"].fillna(-1)) == [1, -1, 3, 4, 5, 6]
    assert list(exp.target) == [0, 1, 2, 3, 4, 5]
    assert exp.stderr[1, 1] == 0
    assert exp.summary().loc["x", "mean"] == pytest.approx(
        np.average(exp.values[1:, 1], weights=[2, 3, 4, 5, 6])
    )
    assert "never held out" in exp.notes[0]
    assert "6 rows" in repr(exp)
    assert "<h2>Findings" in cq.report(exp, "report.html").read_text(encoding="utf-8")


def test_version_2_files_open_whole():
    """Never write these again either. The sums are those of the results before they were saved."""
    exp = cq.load(VERSION_1.with_name("version-2-conditional.clique"))
    sums = [array.sum() for array in (exp.values, exp.effects, exp.stderr, exp.predictions)]
    assert sums == pytest.approx([44.622715212, -1.54243934, 15.447072904, 8.5239465])
    assert list(exp.data.soil.cat.categories) == ["clay", "sand"]
    assert list(exp.summary().direction) == ["up", "mixed", "none"]
    assert exp.summary().change.isna().all()
    assert list(exp.significance().selected) == [True, True, False]

    pairs = cq.load(VERSION_1.with_name("version-2-pairs.clique")).pairs
    assert [pairs.values.sum(), pairs.effects.sum()] == pytest.approx([5.811842096, -0.701864594])
    assert pairs.significance().p_value.iloc[0] == pytest.approx(0.031208, abs=1e-6)


def rewritten(**changes):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile("new.clique", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name,
                json.dumps(json.loads(content) | changes) if name.endswith("json") else content,
            )
    return "new.clique"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 5}, "newer.*Upgrade"),
        ({"format": "other"}, "damaged"),
        ({"n_rows": 7}, "damaged"),
        ({"settings": {}}, "damaged"),
        ({"features": {"pickle": "cos\nsystem"}}, "damaged"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        cq.load(rewritten(**changes))


def test_a_file_that_unpacks_past_the_memory_is_refused(monkeypatch):
    cq.explain_fitted(lambda rows: rows[:, 0], np.zeros((200_000, 1))).save("zeros.clique")
    assert Path("zeros.clique").stat().st_size < 1e6
    monkeypatch.setattr(_machine, "machine_memory", lambda: 4e6)
    with pytest.raises(ValueError, match="too large"):
        cq.load("zeros.clique")


@settings(max_examples=200)
@given(data=st.data())
def test_damage_gives_the_same_result_or_our_own_error(data):
    content = bytearray(VERSION_1.read_bytes())
    at = data.draw(st.integers(0, len(content)))
    at = data.draw(st.sampled_from([at, len(content) - at % 700]))  # The zip's directory is last.
    content[at : at + data.draw(st.sampled_from([1, 1, 0, 10**6]))] = data.draw(
        st.binary(min_size=1, max_size=1)
    )
    Path("bad.clique").write_bytes(content)
    try:
        loaded = cq.load("bad.clique")
    except ValueError as error:
        loaded, message = None, str(error)
    if loaded is None:
        assert message.startswith("bad.clique")
    else:
        assert_same(loaded, cq.load(VERSION_1))


def test_damage_to_a_size_in_the_zip_s_directory_is_not_taken_for_a_large_file(monkeypatch):
    monkeypatch.setattr(_machine, "machine_memory", lambda: 4e9)
    sound = VERSION_1.read_bytes()
    entries = [found.start() for found in re.finditer(b"PK\x01\x02", sound)]
    assert len(entries) > 3
    for start in entries:
        content = bytearray(sound)
        content[start + 27] ^= 0xFF  # The highest byte of the unpacked size.
        Path("bad.clique").write_bytes(content)
        with pytest.raises(ValueError, match="may be damaged"):
            cq.load("bad.clique")


@pytest.mark.parametrize("release", ["1.0.0", "1.1.0", "1.2.0"])
def test_the_settings_of_an_old_file_are_those_that_it_stores(release):
    paths = list((Path(__file__).parents[1] / "released" / release).rglob("*.clique"))
    assert paths
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            stored = json.loads(archive.read("manifest.json"))["settings"]
        shown = cq.load(path).settings
        stored.setdefault("collinear_sets", tagged.encode([]))
        assert {key: tagged.encode(value) for key, value in shown.items()} == stored
