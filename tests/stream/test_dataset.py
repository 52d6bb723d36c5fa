import errno
import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._stream import reader, source
from tests.samples import assert_close, encoded, mixed

X, y = mixed(700)
X = X.astype({"town": "category"})  # Before pandas 3, Parquet turns NaN in text into None.
FRAME = X.assign(y=y, name=[f"r{k}" for k in range(700)])
FOREST, LINEAR = (
    encoded(model).fit(*mixed(seed=1))
    for model in (RandomForestRegressor(5, random_state=0), Ridge())
)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, _fresh_start):
    monkeypatch.setattr(source, "PART_CELLS", 900)
    monkeypatch.setattr(reader, "_READ_CELLS", 600)
    Path("in").mkdir()
    FRAME[:400].to_parquet("in/a.parquet")
    FRAME[:0].to_parquet("in/b.parquet")
    FRAME[400:].to_parquet("in/c.parquet", row_group_size=30)


def stream(model=FOREST, **options):
    return pd.read_parquet(
        cq.explain_dataset(
            model, "in", "out", **{"target": "y", "ids": "name", "n_grid": 4} | options
        )
    )


def by_hand(rows):
    """A model that is much cheaper to call than a pipeline."""
    return rows["size"].fillna(2).to_numpy(float) * rows["count"].to_numpy(float)


def stamps():
    return {path.name: path.stat().st_mtime_ns for path in Path("out").glob("part-*")}


def whole(model=FOREST, **options):
    return cq.explain_fitted(model, X, y, n_grid=4, **options)


@pytest.mark.parametrize(
    "options", [{}, {"grid": "permutation", "reference": X[:90]}, {"grid": "all", "n_jobs": 1}]
)
def test_streamed_values_are_identical_for_trees(options):
    result = stream(**options)
    assert list(result) == ["row", "name", *X]
    assert (list(result.row), list(result.name)) == (list(range(700)), list(FRAME.name))
    np.testing.assert_array_equal(result[list(X)], whole(**options).values)
    assert len(stamps()) > 5


def test_other_models_agree_and_the_summary_covers_all_rows(monkeypatch):
    monkeypatch.setattr("cliqueml._stream.sample.SAMPLE_ROWS", 100)
    result, sample = stream(LINEAR), cq.load("out/_sample.clique")
    assert sample.data.index.min() < 70 < 630 < sample.data.index.max()
    expected = whole(LINEAR, reference=sample.data, groups=np.arange(700))
    assert_close(result[list(X)], expected.values)
    summaries = pd.read_csv("out/_summary.csv", index_col=0), expected.summary().iloc[:, :5]
    # The model ignores "when", whose values are zero only up to rounding.
    pd.testing.assert_frame_equal(*(one.drop("when").astype(float) for one in summaries))
    assert_close(sample.values, result.loc[sample.data.index, list(X)])
    assert "100 rows, sampled from 700" in repr(sample)


def test_a_partitioned_folder_keeps_its_order_and_its_path_columns():
    FRAME.drop(columns="name").to_parquet("hive", partition_cols=["count"], index=False)
    rows = pd.read_parquet("hive").astype({"count": int})
    result = pd.read_parquet(cq.explain_dataset(FOREST, "hive", "out", target="y"))
    assert_close(result[list(X)], cq.explain_fitted(FOREST, rows, "y").to_frame()[list(X)])


def test_a_rerun_does_only_what_is_missing_or_damaged():
    first, before = stream(), stamps()
    Path("out/part-00000001.parquet").unlink()
    Path("out/part-00000003.parquet").write_bytes(b"PAR1")
    pd.testing.assert_frame_equal(stream(n_jobs=1, max_memory="5MB"), first)
    assert sorted(name for name, stamp in stamps().items() if stamp != before[name]) == [
        "part-00000001.parquet",
        "part-00000003.parquet",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda rows: 1.0001 * by_hand(rows)}, "different model"),
        ({"n_grid": 5}, r"different setting \(its n_grid was"),
        ({"reference": X.assign(size=X["size"] + 1)}, "different grid"),
        ({"features": ["size"]}, "different choice of features"),
        ({"loss": lambda a, b: abs(a - b)}, "different loss"),
        ({}, "different source"),
    ],
)
def test_a_rerun_with_anything_else_is_refused(change, message):
    options = {"model": lambda rows: by_hand(rows), "loss": lambda a, b: (a - b) ** 2, "n_grid": 2}
    stream(**options)
    before = stamps()
    if not change:
        FRAME[:400].assign(name="x").to_parquet("in/a.parquet")
    with pytest.raises(ValueError, match=message):
        stream(**options | change)
    assert stamps() == before


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_run_is_finished_by_a_rerun():
    joblib.dump(FOREST, "model")
    code = """
import os, joblib, cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._stream import reader, source, job
compiler.FORCED = True  # As in this process, so that the bits are the same.
source.PART_CELLS, reader._READ_CELLS = 900, 600
explain = job.Job.explain
job.Job.explain = lambda self, table, rows: os.kill(os.getpid(), 9) if rows[0] > 330 else explain(self, table, rows)
cq.explain_dataset(joblib.load("model"), "in", "out", target="y", ids="name", n_grid=4, n_jobs=1)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    before = stamps()
    assert 0 < len(pd.read_parquet("out")) < 700
    assert not Path("out/_summary.csv").exists()
    np.testing.assert_array_equal(stream()[list(X)], whole().values)
    assert before.items() <= stamps().items()
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize("fault", ["disk", "model", "source"])
def test_a_fault_is_named_and_finished_parts_are_kept(fault, monkeypatch):
    write, good = pq.ParquetWriter.write_table, Path("in/c.parquet").read_bytes()
    broken = True

    def model(rows):
        if broken and len(stamps()) == 2:
            if fault == "model":
                raise RuntimeError("out of tokens")
            if fault == "source":
                Path("in/c.parquet").write_bytes(good[:100])
        return by_hand(rows)

    def write_or_fail(writer, *arguments, **options):
        if broken and fault == "disk" and len(stamps()) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(writer, *arguments, **options)

    monkeypatch.setattr(pq.ParquetWriter, "write_table", write_or_fail)
    message = {
        "disk": "part-00000002.parquet: No space",
        "model": "row 200 .*out of tokens",
        "source": "c.parquet cannot be read",
    }
    with pytest.raises((OSError, ValueError), match=message[fault]):
        stream(model)
    before, broken = stamps(), False
    assert len(before) >= 2
    assert not list(Path("out").glob(".*"))
    Path("in/c.parquet").write_bytes(good)
    assert_close(stream(model)[list(X)], whole(by_hand).values)
    assert before.items() <= stamps().items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "nowhere"}, "does not exist"),
        ({"folder": "in/out"}, "inside the source"),
        ({"folder": "."}, "holds other files"),
        ({"target": "Y"}, "Did you mean 'y'"),
        ({"ids": ["nam"]}, "Did you mean 'name'"),
        ({"ids": ["size"]}, "two columns named 'size'"),
    ],
)
def test_bad_arguments_write_nothing(change, message):
    with pytest.raises((OSError, ValueError), match=message):
        cq.explain_dataset(
            **{"model": FOREST, "source": "in", "folder": "out", "target": "y"} | change
        )
    assert not Path("out").exists()


def test_the_command_streams_and_reports(capsys):
    joblib.dump(FOREST, "model")
    line = "explain in --model-file model --trust-model --stream --target y --id name --n-grid 4 --out out"
    assert main(line.split()) == 0
    np.testing.assert_array_equal(
        pd.read_parquet("out/importance.parquet")[list(X)], whole().values
    )
    assert "report.html, and beside it importance.parquet" in capsys.readouterr().out
