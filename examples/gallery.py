"""Draw every plot, and write docs/gallery.md with the code of each."""

import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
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

Every function in `cliqueml.plot` takes `ax=` and returns the axes. Save one with
`ax.figure.savefig("plot.png")`. `python examples/gallery.py` writes this page. For
`plot.timeline`, see [Forecasts](forecasts.md), and for `plot.waterfall`, [Parts that add up](shapley.md).
"""


def effects_beside_shap() -> None:
    import shap

    model = cq.cross_fit(
        RandomForestClassifier(max_features=2), *cq.datasets.and_gate(), refit=True
    ).final_model
    X, y = cq.datasets.and_gate(random_state=1)
    inside = (X.v2 > -1 / 3).to_numpy()
    panels = {
        "Effect": cq.explain_fitted(model, X, y).effects[:, 0],
        "SHAP value": shap.TreeExplainer(model).shap_values(X)[:, 0, 1],
    }
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        ax.scatter(X.v1[inside], values[inside], s=12, color="#0072B2", label="v2 > -1/3")
        ax.scatter(X.v1[~inside], values[~inside], s=12, color="#E69F00", label="v1 does nothing")
        ax.set(title=title, xlabel="v1")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Change in the chance of y")
    axes[0].legend(frameon=False)
    figure.savefig(DOCS / "images" / "effects-and-shap.png", dpi=90)


def tutorial() -> None:
    from playwright.sync_api import sync_playwright

    patients = load_diabetes(scaled=False, as_frame=True).frame
    exp = cq.explain(
        "forest", patients.rename(columns={"target": "progression"}), "progression", pairs=5
    )
    cq.plot.effects(exp, "bmi").figure.savefig(DOCS / "images" / "tutorial-effects.png", dpi=90)
    worst = cq.plot.row(exp, np.nanargmax(exp.baseline_loss))
    worst.figure.savefig(DOCS / "images" / "tutorial-row.png", dpi=90)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 980, "height": 900})
        page.goto(cq.report(exp, Path(folder, "report.html")).as_uri())
        page.screenshot(path=DOCS / "images" / "report.png")


def from_page(page: str, picture: str) -> None:
    """Save what the first code on a page draws."""
    exec((DOCS / f"{page}.md").read_text().split("```python\n")[1].split("```")[0], {})
    plt.gcf().savefig(DOCS / "images" / f"{picture}.png", dpi=90)


if __name__ == "__main__":
    from_page("forecasts", "timeline")
    from_page("shapley", "waterfall")
    effects_beside_shap()
    tutorial()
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
