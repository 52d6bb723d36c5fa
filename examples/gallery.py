"""Draw every plot, and write docs/gallery.md with the code of each."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"
SETUP = """\
import cliqueml as cq

X, y = cq.datasets.interaction()  # y is v1 where v3 > 0, and v2 elsewhere
folds = cq.cross_fit("forest", X, y, repeats=3)
exp = cq.explain(folds, X, y)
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
    "box": ("How large is the difference?", 'cq.plot.box(exp, "v1")'),
    "box-class": (
        "For which classes does a feature matter?",
        'cq.plot.box(digits, "x4y6", by="target")',
    ),
    "row": ("What matters for one row?", "cq.plot.row(exp, 0)"),
    "heatmap": ("What matters for each class?", "cq.plot.heatmap(digits, k=12)"),
    "region-map": ("Which column governs which feature?", "cq.plot.region_map(digits, k=8)"),
    "curves": (
        "Which way does a feature move the prediction?",
        'cq.plot.curves(cq.curves(folds, X, "v1"))',
    ),
    "pixels": ("Which pixels matter?", 'cq.plot.pixels(digits, by="target")'),
    "map": ("Where on a map?", 'cq.plot.embedding(exp, "v1", coordinates=("v1", "v3"))'),
    "embedding": ("Where in an embedding?", 'cq.plot.embedding(digits, "x4y6", coordinates="pca")'),
}
INTRODUCTION = """\
# Gallery

Every function in `cliqueml.plot` takes `ax=` and returns the axes. Save one with
`ax.figure.savefig("plot.png")`. `python examples/gallery.py` writes this page.
"""

if __name__ == "__main__":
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
