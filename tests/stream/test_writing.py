"""Odd names, stores that cannot move a file, and the drafts of killed runs."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cliqueml as cq
from tests.samples import needs

X, y = cq.datasets.interaction(40)


def model(rows):
    return rows.v1 * rows.v3


def stream(folder):
    X.assign(y=y).to_parquet("rows.parquet")
    cq.explain_dataset(model, "rows.parquet", folder, target="y", n_grid=3)


@pytest.fixture
def memory():
    return needs("fsspec").filesystem("memory")


def assert_whole(memory, folder):
    assert not [name for name in memory.find(folder) if name.endswith(".tmp")]
    part = pd.read_parquet(pa.BufferReader(memory.cat_file(f"{folder}/part-00000000.parquet")))
    np.testing.assert_allclose(part[list(X)], cq.explain_fitted(model, X, y, n_grid=3).values)
    assert memory.exists(f"{folder}/_summary.csv")


@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", "**"])
def test_a_folder_s_name_is_no_pattern(memory, name):
    root = f"/{uuid.uuid4().hex}"
    memory.pipe_file(f"{root}/a1/_summary.csv", b"another run")
    stream(f"memory://{root}/{name}")
    memory.rm_file(f"{root}/{name}/_totals/part-00000000.npz")
    stream(f"memory://{root}/{name}")
    assert_whole(memory, f"{root}/{name}")
    assert memory.cat(f"{root}/a1/*") == {f"{root}/a1/_summary.csv": b"another run"}


def test_a_store_that_cannot_move_a_file_gets_the_whole_result(memory, monkeypatch):
    def refuse(*_, **__):
        raise pa.ArrowNotImplementedError("as on Azure without a hierarchical namespace")

    monkeypatch.setattr(type(memory), "mv", refuse)
    folder = f"/{uuid.uuid4().hex}"
    stream(f"memory://{folder}")
    assert_whole(memory, folder)


@pytest.mark.parametrize(
    "draft", [".._sample.clique.0123abcd.tmp.4567abcd.tmp", "._recipe.json.0123abcd.tmp"]
)
def test_the_drafts_of_a_killed_run_are_removed(draft):
    Path("out").mkdir()
    Path("out/.notes.tmp").write_text("mine")
    for _ in ("begun", "resumed"):
        Path("out", draft).write_text("rows")
        stream("out")
        assert [path.name for path in Path("out").glob(".*")] == [".notes.tmp"]
