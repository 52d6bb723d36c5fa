"""The folder of results holds all of one run, and its CSV files hold text as text."""

import csv
import errno
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import cliqueml as cq
from cliqueml._cli import main

X, y = cq.datasets.interaction(80)
FRAME = X.assign(y=y)
PLAIN = ["explain", "data.parquet", "--target", "y", "--preset", "linear", "--out", "out"]
STREAM = [*PLAIN[:4], *["--model-file", "m.pkl", "--trust-model", "--stream", "--out", "out"]]


@pytest.fixture(autouse=True)
def _inputs():
    FRAME.to_parquet("data.parquet")
    joblib.dump(LinearRegression().fit(X, y), "m.pkl")


def visible():
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if not path.parts[1].startswith(".")}


def names():
    return {path.name for path in Path("out").iterdir()}


def fill_disk(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cq, "report", full)


@pytest.mark.parametrize("second", [[*PLAIN, "--n-grid", "3"], STREAM])
def test_a_full_disk_leaves_the_earlier_run_whole(monkeypatch, capsys, second):
    assert main(PLAIN) == 0
    before = visible()
    fill_disk(monkeypatch)
    assert main([*second, "--overwrite"]) == 1
    assert "No space" in capsys.readouterr().err
    assert visible() == before


def test_a_failed_swap_is_undone(monkeypatch):
    assert main(PLAIN) == 0
    before = visible()
    rename = Path.rename
    fails = []

    def unreliable(self, target):
        if fails and fails.pop():
            raise PermissionError(errno.EACCES, "The file is open in another program")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    for n_renamed in range(8):
        fails[:] = [True, *[False] * n_renamed]
        assert main([*PLAIN, "--n-grid", "3", "--overwrite"]) == 1
        assert visible() == before


def test_streamed_and_plain_runs_replace_each_other_whole():
    assert main(PLAIN) == 0
    Path("out/mine.txt").write_text("kept")
    plain = names()
    assert main([*STREAM, "--overwrite"]) == 0
    assert names() == {"importance.parquet", "explanation.clique", "report.html", "mine.txt"}
    assert len(pd.read_parquet("out/importance.parquet")) == 80
    assert main([*STREAM, "--overwrite"]) == 0
    assert main([*PLAIN, "--overwrite"]) == 0
    assert names() == plain


def test_a_plain_run_does_not_move_in_beside_an_unfinished_stream(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        fill_disk(patch)
        assert main(STREAM) == 1
    assert main(PLAIN) == 1
    assert "importance.parquet already exists" in capsys.readouterr().err
    assert main(STREAM) == 0


def test_a_url_needs_stream(capsys):
    assert main([*PLAIN[:-1], "memory://results"]) == 1
    assert "needs --stream" in capsys.readouterr().err


def test_no_label_splits_a_row_or_runs_as_a_formula():
    labels = ["plot\r=1+1", "=1+1", "\t@x", "+5", "a,b", *(f"plot {k}" for k in range(75))]
    frame = FRAME.rename(columns={"v1": "=SUM(A1)", "v2": "row"}).assign(name=labels)
    frame.to_parquet("data.parquet")
    assert main([*PLAIN, "--id", "name"]) == 0
    with Path("out/importance.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["_row", "'=SUM(A1)", "row", "v3", "v4"]
    assert [row[0] for row in rows[:3]] == ["plot\r=1+1", "'=1+1", "'\t@x"]
    assert [row[0] for row in rows[3:]] == labels[3:]
    values = np.array([row[1:] for row in rows], dtype=float)
    np.testing.assert_array_equal(values, cq.load("out/explanation.clique").values)


@pytest.mark.parametrize(
    ("failing", "line", "name"),
    [
        ("pyarrow.csv.write_csv", PLAIN, "out/shapley.csv"),
        ("pyarrow.parquet.write_table", PLAIN, "out/explanation.clique"),
        ("pathlib.Path.write_text", PLAIN, "out/report.html"),
        ("pathlib.Path.write_text", ["report", "out"], "out/report.html"),
        ("numpy.savez", STREAM, "out/importance.parquet"),
    ],
)
def test_a_failed_write_names_the_user_s_file(monkeypatch, capsys, failing, line, name):
    def too_large(*_, **__):
        raise OSError(errno.EFBIG, "File too large")

    assert main(PLAIN) == 0
    before = visible()
    monkeypatch.setattr(failing, too_large)
    assert main([*line, "--overwrite"]) == 1
    message = f"Could not write {Path(name)}: File too large. The old result is kept."
    assert capsys.readouterr().err == f"cliqueml: {message}\n"
    assert visible() == before


def test_overwrite_replaces_a_stream_with_other_settings(monkeypatch):
    assert main(STREAM) == 0
    before = visible()
    with monkeypatch.context() as patch:
        fill_disk(patch)
        assert main([*STREAM, "--n-grid", "4", "--overwrite"]) == 1
    assert visible() == before
    assert main([*STREAM, "--n-grid", "3", "--overwrite"]) == 0
    assert names() == {"importance.parquet", "explanation.clique", "report.html"}
    expected = cq.explain_fitted(joblib.load("m.pkl"), X, y, n_grid=3).values
    np.testing.assert_allclose(pd.read_parquet("out/importance.parquet")[list(X)], expected)
    np.testing.assert_allclose(cq.load("out/explanation.clique").values, expected)


def test_an_unfinished_stream_is_replaced_only_with_overwrite(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        fill_disk(patch)
        assert main(STREAM) == 1
    assert main([*STREAM, "--n-grid", "3"]) == 1
    assert "add --overwrite" in capsys.readouterr().err


def test_the_drafts_of_a_killed_run_are_removed():
    Path("out/.cliqueml-draft-0123abcd").mkdir(parents=True)
    Path("out/.cliqueml-draft-0123abcd/importance.csv").write_text("half")
    assert main(PLAIN) == 0
    tables = {"importance.csv", "effects.csv", "shapley.csv"}
    assert names() == {*tables, "explanation.clique", "report.html"}
