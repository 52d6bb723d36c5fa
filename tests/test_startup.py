"""The package and its help load no numerical library, and lose nothing by that."""

import pickle
import subprocess
import sys
from typing import get_args

import pytest

import cliqueml as cq
from cliqueml._cli import flags
from cliqueml._engines.registry import ENGINES
from cliqueml._grids.replacements import GRIDS
from cliqueml._question.losses import LOSSES

HEAVY = {"matplotlib", "numba", "numpy", "pandas", "pyarrow", "scipy", "sklearn"}


def output_of(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("arguments", ["--help", "explain --help", "--version", "explain --nope"])
def test_help_and_usage_errors_load_no_numerical_library(arguments):
    code = (
        f"import sys, cliqueml._cli as c; c.main({arguments.split()}); print(); print(*sys.modules)"
    )
    loaded = set(output_of(code).splitlines()[-1].split())
    assert "cliqueml" in loaded
    assert not HEAVY & loaded


def test_names_are_listed_before_they_are_loaded():
    assert set(cq.__all__) <= set(output_of("import cliqueml; print(*dir(cliqueml))").split())
    with pytest.raises(AttributeError, match="explian"):
        _ = cq.explian


def test_a_new_process_unpickles_the_public_names(tmp_path):
    names = [name for name in cq.__all__ if callable(getattr(cq, name))]
    (tmp_path / "names").write_bytes(pickle.dumps([getattr(cq, name) for name in names]))
    code = "import pickle; print(*(one.__name__ for one in pickle.load(open('names', 'rb'))))"
    assert output_of(code).split() == names


def test_the_choices_of_the_flags_are_those_of_the_registries():
    assert get_args(flags.LossName) == ("auto", "objective", *LOSSES)
    assert get_args(flags.GridName) == tuple(GRIDS)
    assert set(get_args(flags.EngineName)) == {"auto", *ENGINES}


def test_a_plain_install_runs_and_names_each_missing_extra():
    code = """
import sys
optional = "catboost dask distributed fsspec lightgbm onnx onnxruntime phate polars skops sksurv torch xgboost"
class Absent:
    def find_spec(self, name, *_):
        if name in optional.split():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
sys.meta_path.insert(0, Absent())
sys.stderr = sys.stdout
import pathlib, cliqueml as cq, cliqueml._cli as cli
X, y = cq.datasets.interaction(60)
X.assign(y=y, time=y.rank(), died=X.index % 2).to_csv("rows.csv", index=False)
pathlib.Path("a.onnx").touch()
pathlib.Path("a.txt").write_text("tree\\n")
command = "explain rows.csv --preset linear --target "
assert cli.main((command + "y --out plain").split()) == 0
for flags in ("time --event died", "y --scheduler inproc://none"):
    assert cli.main((command + flags).split())
for name in ("a.onnx", "a.txt"):
    assert cli.main(["explain", "rows.csv", "--model-file", name])
exp = cq.load(next(pathlib.Path("plain").glob("*.clique")))
try:
    cq.plot.embedding(exp, X.columns[0], coordinates="phate")
except ImportError as error:
    print(error)
"""
    printed = " ".join(output_of(code).split())
    for extra in ("survival", "dask", "onnx", "embed"):
        assert f"Install cliqueml's {extra} extra" in printed
    assert "pip install lightgbm" in printed
