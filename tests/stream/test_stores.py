"""Object stores. S3 is a moto server that these tests start on loopback, with dummy credentials."""

import os
import subprocess
import sys
import traceback
import urllib.parse
import uuid
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pyarrow import fs
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._stream import source
from tests.samples import encoded, mixed, needs

moto = needs("moto.server")
pytestmark = pytest.mark.xdist_group("stores")

KEY, SECRET = "dummykey", "dummysecret"
X, y = mixed(600)
FRAME = X.astype({"town": "category"}).assign(y=y)
FOREST = encoded(RandomForestRegressor(5, random_state=0)).fit(*mixed(seed=1))
OPTIONS = {"target": "y", "n_grid": 4}


class Bucket:
    def __init__(self, port):
        self.name = uuid.uuid4().hex
        self.query = urllib.parse.urlencode(
            {"scheme": "http", "endpoint_override": f"127.0.0.1:{port}", "region": "us-east-1"}
        )
        self.store = fs.FileSystem.from_uri(f"{self.url('')}&allow_bucket_creation=true")[0]
        self.store.create_dir(self.name)

    def url(self, path):
        return f"s3://{KEY}:{SECRET}@{self.name}/{path}?{self.query}"

    def files(self, folder):
        selector = fs.FileSelector(f"{self.name}/{folder}", recursive=True)
        return {
            one.path.split("/", 2)[2]: self.store.open_input_file(one.path).read()
            for one in self.store.get_file_info(selector)
            if one.is_file
        }

    def put(self, path, data):
        with self.store.open_output_stream(f"{self.name}/{path}") as stream:
            stream.write(data)


@pytest.fixture(scope="module")
def port():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("no_proxy", "127.0.0.1")
        server = moto.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        yield server.get_host_and_port()[1]
        server.stop()


@pytest.fixture
def bucket(port, monkeypatch, _fresh_start):
    monkeypatch.setattr(source, "PART_CELLS", 1000)
    bucket = Bucket(port)
    FRAME.to_parquet("in", partition_cols=["flag"], index=False)
    for file in Path("in").rglob("*.parquet"):
        bucket.put(file.as_posix(), file.read_bytes())
    return bucket


def assert_same_as_local(files, **options):
    cq.explain_dataset(FOREST, "in", "local", **OPTIONS | options)
    local = {
        path.relative_to("local").as_posix(): path.read_bytes()
        for path in Path("local").rglob("*")
        if path.is_file()
    }
    assert files.keys() == local.keys()
    assert sum(name.endswith(".parquet") for name in files) > 3
    for name in files:
        if name.endswith((".parquet", ".csv", ".json")):
            assert files[name] == local[name], name
    Path("there.clique").write_bytes(files["_sample.clique"])
    there, here = cq.load("there.clique"), cq.load("local/_sample.clique")
    np.testing.assert_array_equal(there.values, here.values)
    pd.testing.assert_frame_equal(there.data, here.data)
    assert there.settings == here.settings
    assert not any(word.encode() in data for word in (KEY, SECRET) for data in files.values())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_run_that_is_killed_and_resumed_equals_an_unbroken_local_one(bucket):
    joblib.dump(FOREST, "model")
    code = """
import os, sys, joblib, cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._stream import source, job
compiler.FORCED = True  # As in this process, so that the bytes are the same.
source.PART_CELLS = 1000
explain = job.Job.explain
job.Job.explain = lambda self, table, rows: os.kill(os.getpid(), 9) if rows[0] > 200 else explain(self, table, rows)
cq.explain_dataset(joblib.load("model"), *sys.argv[1:], target="y", n_grid=4, n_jobs=1)
"""
    urls = [bucket.url("in"), bucket.url("out")]
    assert subprocess.run([sys.executable, "-c", code, *urls], check=False).returncode == -9
    before = bucket.files("out")
    assert "_summary.csv" not in before
    assert "_totals/part-00000001.npz" in before
    bucket.put("out/part-00000001.parquet", before["part-00000001.parquet"][:-1] + b"0")
    bucket.put("out/.part-00000002.parquet.0123abcd.tmp", b"half")
    kept = f"{bucket.name}/out/part-00000000.parquet"
    written = bucket.store.get_file_info(kept).mtime_ns
    assert cq.explain_dataset(FOREST, *urls, **OPTIONS) == urls[1]
    assert bucket.store.get_file_info(kept).mtime_ns == written
    assert_same_as_local(bucket.files("out"))


def test_dask_workers_need_no_shared_disk(bucket):
    distributed = needs("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        for _ in ("run", "rerun"):
            urls = bucket.url("in"), bucket.url("out")
            cq.explain_dataset(FOREST, *urls, client=client, reference=X, **OPTIONS)
    assert_same_as_local(bucket.files("out"), reference=X)


def test_the_command_streams_from_and_to_a_store(bucket, capsys):
    joblib.dump(FOREST, "model")
    line = "--model-file model --trust-model --stream --target y --n-grid 4 --out"
    assert main(["explain", bucket.url("in"), *line.split(), bucket.url("out")]) == 0
    assert SECRET not in "".join(capsys.readouterr())
    assert SECRET.encode() not in bucket.files("out")["report.html"]
    files = bucket.files("out/importance.parquet")
    inside = {name.partition("/")[2]: data for name, data in files.items()}
    assert_same_as_local(inside, shapley="auto")


@pytest.mark.parametrize(
    ("rows", "output", "message"),
    [
        ("nowhere", "out", "nowhere does not exist"),
        ("in", "in/out", "inside the source"),
        ("in", "other", "holds other files"),
        ("in", "other/notes", "holds other files"),
        ("other", "out", "other cannot be read as Parquet"),
        ("in", "made", "different version"),
        ("in", None, "Could not write s3://absent/out/_recipe.json"),
    ],
)
def test_refusals_show_no_credentials(bucket, rows, output, message):
    bucket.put("other/notes", b"not Parquet")
    bucket.put("made/_recipe.json", b"{}")
    output = bucket.url(output) if output else bucket.url("out").replace(bucket.name, "absent")
    with pytest.raises((OSError, ValueError), match=message) as caught:
        cq.explain_dataset(FOREST, bucket.url(rows), output, **OPTIONS)
    shown = "".join(traceback.format_exception(caught.value))
    assert KEY not in shown
    assert SECRET not in shown


def test_a_store_of_fsspec_works_and_an_unknown_one_is_named(bucket):
    memory = needs("fsspec").filesystem("memory")
    root = f"/{bucket.name}"
    memory.put("in", f"{root}/in", recursive=True)
    for _ in ("run", "rerun"):
        cq.explain_dataset(FOREST, f"memory://{root}/in", f"memory://{root}/out", **OPTIONS)
    names = memory.find(f"{root}/out")
    assert_same_as_local({name.removeprefix(f"{root}/out/"): memory.cat(name) for name in names})
    with pytest.raises(ValueError, match="nosuch://rows cannot be opened"):
        cq.explain_dataset(FOREST, "nosuch://rows", "out")
