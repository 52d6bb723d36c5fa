"""The code in the README and the docs runs, and their figures come from the benchmarks."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn.datasets import load_diabetes

import cliqueml as cq
from benchmarks.__main__ import NAMES as BENCHMARKS
from cliqueml._cli import main
from tests.samples import needs

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/"): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}


# Dask warns if some other cluster on this machine has taken its port, and MLflow of its own type hints.
@pytest.mark.filterwarnings(
    "error::UserWarning",
    "ignore::cliqueml.CliqueWarning",
    "ignore:Port 8787 is already in use",
    "ignore:.*Any type hint",
)
@pytest.mark.parametrize(
    "page", sorted(name for name, text in PAGES.items() if "```python\n" in text)
)
def test_the_python_runs(page, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("store").resolve().as_uri())
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL))
    for module in re.findall(r"^(?:from|import) (\w+)", code, re.MULTILINE):
        needs(module)
    scope = {"__name__": "__main__"}
    exec(compile(code, page, "exec"), scope)
    plt.close("all")
    assert any(isinstance(value, cq.Explanation | Path) for value in scope.values())
    if page in ("README.md", "index.md", "decisions.md"):
        printed = capsys.readouterr().out
        for line in "".join(re.findall(r"```text\n(.*?)```", PAGES[page], re.DOTALL)).splitlines():
            # The sizes after "by" move with the libraries' versions.
            assert line.partition(" by ")[0] in printed


@pytest.mark.parametrize(
    "page", sorted(name for name, text in PAGES.items() if "\ncliqueml " in text)
)
def test_the_commands_run(page):
    X, y = cq.datasets.interaction(150)
    X = X.set_axis(["heat", "rain", "slope", "shade"], axis=1)
    X.assign(site=X.index // 5, cover=y).to_csv("survey.csv", index=False)
    patients = load_diabetes(scaled=False, as_frame=True).frame
    patients.rename(columns={"target": "progression"}).to_csv("diabetes.csv", index=False)
    if "model.txt" in PAGES[page]:
        needs("lightgbm").LGBMRegressor(verbose=-1).fit(X, y).booster_.save_model("model.txt")
    lines = re.findall(r"^cliqueml ((?:explain|show|compare|report) .*)", PAGES[page], re.MULTILINE)
    assert {main(shlex.split(line, comments=True)) for line in lines} == {0}


def test_each_marked_section_is_written_by_one_benchmark():
    marked = [
        (page, name)
        for page, text in PAGES.items()
        for name in re.findall(r"<!-- ([\w-]+) -->.*?<!-- /\1 -->", text, re.DOTALL)
    ]
    sources = [(ROOT / f"benchmarks/{name}.py").read_text(encoding="utf-8") for name in BENCHMARKS]
    written = re.findall(r'publish\(\s*"(.*?)",\s*"(.*?)"', "".join(sources))
    assert sorted(marked) == sorted(written)
    assert len(set(marked)) == len(marked) > 0


def test_each_figure_in_the_readme_stands_on_the_page_that_it_links():
    bullets = PAGES["README.md"].split("## Figures")[1].split("##")[0].split("\n- ")[1:]
    assert bullets
    for bullet in bullets:
        (page,) = re.findall(r"\(docs/(.*?)\)", bullet)
        for figure in re.findall(r"\*\*(.*?)\*\*", bullet):
            assert f"**{figure}**" in PAGES[page] or f"| {figure} (" in PAGES[page]


def test_the_reference_lists_the_public_names():
    listed = re.findall(r"\w+", PAGES["api.md"].split("members:")[1])
    assert set(cq.__all__) <= set(listed)


def test_the_architecture_quotes_the_source():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    blocks = re.findall(r"```py\n(.*?)\n```", PAGES["architecture.md"], re.DOTALL)
    assert blocks
    for quote in "\n\n".join(blocks).split("\n\n"):
        assert quote in source
