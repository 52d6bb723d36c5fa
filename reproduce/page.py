"""Write the page: one table of claims, then the pictures."""

from __future__ import annotations

import io
from dataclasses import astuple
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

from reproduce.claims import CLOSE
from reproduce.setting import DATA_HELP

INTRODUCTION = f"""\
# The paper, reproduced

`make reproduce` writes this page. It runs the experiments of Bladen, Cutler, Cutler and Moon,
"Conditional local importance by quantile expectations" (TMLR, 2026), through the public API,
beside `shap` and `lime`. Figure numbers are those of the paper's preprint.
`python -m reproduce NAME` runs one experiment; finished ones are kept until you pass `--fresh`.

{DATA_HELP}

All runs use M = 25, 5 folds, and squared error or Brier loss. The paper uses R's `randomForest`
with 500 trees; we use scikit-learn, with seeds counted from 0. LIME draws 1,000 samples per row,
except where it is timed.

## Claims

Our figure is the mean over seeds, with the range. Every verdict is computed: a number holds within
{CLOSE:.0%} of the paper's, and a statement holds in 80% of the seeds. "Ours" marks our own studies.
"""

PARITY = """
## Parity with the authors' code

On one fitted forest, for lichen and for concrete, the authors' Python port (commit 323116a) and
`explain_fitted(..., reference=X_train)` agree to 2e-8 with the options below. That comparison was made
once, and `make reproduce` does not repeat it.

| In the port | Here |
| --- | --- |
| `quantile_grid=False` | `grid="uniform"` |
| `quantile_grid=True` | A mapping from each column to its distinct interpolated quantiles |
| The default loss | `"absolute_error"`, or `"zero_one"` for classes |
| `class_loss=True` | `"absolute_error"`, or `"brier"` where its `loss_function` squares |

A quantile that occurs twice counts once in the port, but twice in their R code and here. So on columns
with ties, `grid="interpolated"` differs from the port: by 3% on lichen, and by 20% on concrete."""


def _save(figure: Any, path: Path) -> None:
    """Save with a small palette, which makes the file about a third of the size."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=80)
    plt.close(figure)
    Image.open(buffer).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


def write_page(
    folder: Path, finished: dict[ModuleType, Any], absent: list[str], seconds: float
) -> Path:
    (folder / "images" / "paper").mkdir(parents=True, exist_ok=True)
    lines = [INTRODUCTION, "| Claim | Paper | Ours | Holds |", "| --- | --- | --- | --- |"]
    for experiment, results in finished.items():
        lines += [f"| {' | '.join(astuple(claim))} |" for claim in experiment.claims(results)]
    lines.append(f"\nThe experiments took {seconds / 60:.0f} minutes in all.")
    if absent:
        lines.append(f"\nNot run: {', '.join(absent)}.")
    lines.append(PARITY)
    for experiment, results in finished.items():
        lines += [f"\n## {experiment.__doc__.rstrip('.')}\n", experiment.SETUP]
        for number, caption, figure in sorted(
            experiment.draw(results), key=lambda one: one[0].zfill(2)
        ):
            path = f"images/paper/{number.lower()}.png"
            _save(figure, folder / path)
            lines += [f"\n**Figure {number}.** {caption}\n", f"![Figure {number}]({path})"]
    (folder / "paper.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "paper.md"
