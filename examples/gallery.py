"""Draw every plot, and write docs/gallery.md with the code of each."""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.ensemble import RandomForestClassifier

import cliqueml as cq

DOCS = Path(__file__).resolve().parent.parent / "docs"
SETUP = """\
import cliqueml as cq

X, y = cq.datasets.interaction()  # y is v1 where v3 > 0, and v2 elsewhere
folds = cq.cross_fit("forest", X, y, repeats=3)
exp = cq.explain(folds, X, y, pairs=6)
digits = cq.explain("forest", *cq.datasets.digits(), cv="oob")
"""
PLOTS = {
    "ranking": ("Which features matter overall?", "cq.plot.ranking(digits, k=10)"),
    "beeswarm": ("How is importance spread over the rows?", "cq.plot.beeswarm(exp)"),
    "scatter": ("Where does one feature matter?", 'cq.plot.scatter(exp, "v1")'),
    "scatter-colour": (
        "How does that vary with another column?",
        'cq.plot.scatter(exp, "v1", color="v3")',
    ),
    "effects": ("Which way does it push?", 'cq.plot.effects(exp, "v1")'),
    "beeswarm-effects": ("Which way does each push?", 'cq.plot.beeswarm(exp, what="effects")'),
    "box": ("How large is the difference?", 'cq.plot.box(exp, "v1")'),
    "box-class": (
        "For which classes does a feature matter?",
        'cq.plot.box(digits, "x4y6", by="target")',
    ),
    "row": ("What matters for one row?", "cq.plot.row(exp, 0)"),
    "pairs": ("Which features work together?", "cq.plot.pairs(exp)"),
    "pair": ("How do two of them?", 'cq.plot.pairs(exp, ("v1", "v3"))'),
    "comparison": (
        "How do two models differ?",
        'cq.plot.comparison(cq.compare(cq.explain("linear", X, y), exp))',
    ),
    "heatmap": ("What matters for each class?", "cq.plot.heatmap(digits, k=12)"),
    "region-map": ("Which column governs which feature?", "cq.plot.region_map(digits, k=8)"),
    "curves": (
        "How does each row's prediction follow a feature?",
        'cq.plot.curves(cq.curves(folds, X, "v1"))',
    ),
    "pixels": ("Which pixels matter?", 'cq.plot.pixels(digits, by="target")'),
    "map": ("Where on a map?", 'cq.plot.embedding(exp, "v1", coordinates=("v1", "v3"))'),
    "embedding": ("Where in an embedding?", 'cq.plot.embedding(digits, "x4y6", coordinates="pca")'),
}
INTRODUCTION = """\
# Gallery

Every function in `cliqueml.plot` takes `ax=` and [`labels=`](report.md#labels-and-units), and returns the axes.
Save one with
`ax.figure.savefig("plot.png")`. `python examples/gallery.py` writes this page. For
`plot.timeline`, see [Forecasts](forecasts.md),
and for `plot.waterfall`, [Parts that add up](decisions.md#parts-that-add-up).
"""


def the_idea() -> None:
    """Draw the paper's first example: importance beside SHAP values, on an AND gate."""
    import shap

    model = cq.cross_fit(
        RandomForestClassifier(max_features=2), *cq.datasets.and_gate(), refit=True
    ).final_model
    X, y = cq.datasets.and_gate(random_state=1)
    inside = (X.v2 > -1 / 3).to_numpy()
    panels = {
        "cliqueml: the importance of v1": cq.explain_fitted(model, X, y).values[:, 0],
        "The SHAP value of v1": shap.TreeExplainer(model).shap_values(X)[:, 0, 1],
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        ax.axhline(0, color="#999999", linewidth=0.8, zorder=0)
        ax.scatter(
            X.v1[inside], values[inside], s=12, color="#0072B2", label="v2 is high: v1 decides"
        )
        ax.scatter(
            X.v1[~inside],
            values[~inside],
            s=12,
            color="#E69F00",
            label="v2 is low: v1 does nothing",
        )
        ax.set(title=title, xlabel="v1", xticks=[-1, 0, 1])
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Rise in the row's loss")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(DOCS / "images" / "idea.png", dpi=90)


def from_page(page: str, *pictures: str) -> None:
    """Run a page's code, and save what it draws."""
    plt.close("all")
    scope: dict[str, object] = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL):
        exec(code, scope)
    for picture, number in zip(pictures, plt.get_fignums(), strict=True):
        plt.figure(number).savefig(DOCS / "images" / f"{picture}.png", dpi=90)


def the_report() -> None:
    from playwright.sync_api import sync_playwright

    from_page("report")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1060, "height": 1000})
        page.goto(Path("report.html").resolve().as_uri())
        page.screenshot(path=DOCS / "images" / "report.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        from_page("index", "tutorial-region", "tutorial-effects")
        from_page("forecasts", "timeline")
        from_page("decisions", "waterfall")
        the_report()
    the_idea()
    scope: dict[str, object] = {}
    exec(SETUP, scope)
    page = [INTRODUCTION, f"```python\n{SETUP}```\n"]
    for name, (question, code) in PLOTS.items():
        eval(code, scope).figure.savefig(DOCS / "images" / f"{name}.png", dpi=90)
        plt.close()
        page.append(
            f"## {question}\n\n```python\n{code}\n```\n\n![{question}](images/{name}.png)\n"
        )
    (DOCS / "gallery.md").write_text("\n".join(page))
