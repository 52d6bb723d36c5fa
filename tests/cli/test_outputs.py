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


@pytest.mark.parametrize("failing", range(8))
def test_a_failed_swap_is_undone(monkeypatch, failing):
    assert main(PLAIN) == 0
    before = visible()
    rename = Path.rename
    calls = iter(range(100))

    def unreliable(self, target):
        if next(calls) == failing:
            raise PermissionError(errno.EACCES, "The file is open in another program")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", unreliable)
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
