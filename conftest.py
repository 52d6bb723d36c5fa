"""Settings for all tests, those in docstrings included."""

import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
# On small data, OpenMP's threads mostly wait for one another. Tests about threads set their own.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "2")
# Idle native threads would spin, and take the cores from the tests that run beside them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
if folder := os.environ.get("CLIQUEML_DATA"):
    os.environ["CLIQUEML_DATA"] = str(Path(folder).resolve())
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    # In pyproject.toml, this would import the package before coverage starts.
    config.addinivalue_line("filterwarnings", "ignore::cliqueml.CliqueWarning")


def pytest_collection_modifyitems(items):
    """Start with the longest tests, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_paper.py", "test_docs.py"))


def pytest_collection_finish():
    gc.collect()
    gc.set_threshold(20_000)
    gc.freeze()  # Else every full collection would visit all that the libraries imported.


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    from tests.samples import Spy  # Importing the package any earlier would hide it from coverage.

    monkeypatch.chdir(tmp_path)
    # Which code a test runs must not depend on the tests before it.
    monkeypatch.setattr("cliqueml._engines.compiler.FORCED", True)
    Spy.fits.clear()
    Spy.scored.clear()
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip((yield))


def _no_skip(report):
    """With CLIQUEML_NO_SKIPS set, as in CI, a missing library or data set is a failure."""
    if report.skipped and os.environ.get("CLIQUEML_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which CLIQUEML_NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.fixture(params=["jumps", "walk"])
def tree_kernel(request, monkeypatch):
    """Prefer one of the two kernels for trees, and list those that are then chosen."""
    from cliqueml._engines.trees import jumper

    chosen = []
    if_faster = jumper.program_if_faster

    def recorded(*arguments):
        found = if_faster(*arguments)
        chosen.append("jumps" if found else "walk")
        return found

    monkeypatch.setattr(jumper, "program_if_faster", recorded)
    monkeypatch.setattr(jumper, "_WALKED_LEVEL", 1e6 if request.param == "jumps" else 0)
    return chosen
