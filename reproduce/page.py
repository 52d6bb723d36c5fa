"""Write the page: one table of verdicts, then each study's claims and pictures."""

from __future__ import annotations

import io
import re
from dataclasses import astuple
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

from reproduce.claims import CLOSE
from reproduce.setting import DATA_HELP

INTRODUCTION = """\
# The paper, reproduced

These are the experiments of Bladen, Cutler, Cutler and Moon, "Conditional local importance by quantile
expectations" (TMLR, 2026), run through the public API beside `shap` and `lime`.

## Claims

| Study | What it tests | Claims that hold | Verdict |
| --- | --- | --- | --- |"""

METHOD = f"""
Figures 1 to 23 are numbered as in the paper's preprint. J1 to J5 follow the settings of the journal
version's further studies. We have no published figures for those, so their claims and thresholds are ours.

Our figure is the mean over seeds, with the range. Every verdict is computed: a number holds within
{CLOSE:.0%} of the paper's, and a statement holds in 80% of the seeds.

Unless a study says otherwise, it uses M = 25, 5 folds, and squared error or Brier loss. The paper uses R's
`randomForest` with 500 trees; we use scikit-learn, with seeds counted from 0. LIME draws 1,000 samples per
row, except where it is timed."""

RUNNING = f"""
## Running it

`make reproduce` writes this page. `python -m reproduce NAME` runs one study, and the others keep their
sections; `--help` lists the names. A finished study is not run again until you pass `--fresh`.

{DATA_HELP}"""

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


def _title(experiment: ModuleType) -> str:
    return experiment.__doc__.rstrip(".")


def _section(experiment: ModuleType, results: Any, folder: Path) -> str:
    """Write a study's text, and save its pictures."""
    claims = list(experiment.claims(results))
    table = [("Claim", "Paper", "Ours", "Holds"), ("---",) * 4, *map(astuple, claims)]
    if not any(claim.paper for claim in claims):
        table = [(text, ours, verdict) for text, _, ours, verdict in table]
    lines = [experiment.SETUP, "", *(f"| {' | '.join(row)} |" for row in table)]
    if hasattr(experiment, "remarks"):
        lines += ["", *experiment.remarks(results)]
    for number, caption, figure in sorted(
        experiment.draw(results), key=lambda one: one[0].zfill(2)
    ):
        path = f"images/paper/{number.lower()}.png"
        _save(figure, folder / path)
        lines += [f"\n**Figure {number}.** {caption}\n", f"![Figure {number}]({path})"]
    return "\n".join(lines)


def _written_sections(page: Path) -> dict[str, str]:
    """Give the text under each heading of the page as it stands."""
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    parts = (part.partition("\n") for part in text.split("\n## ")[1:])
    return {title: body.strip() for title, _, body in parts}


def _verdict_row(experiment: ModuleType, section: str | None) -> str:
    """Count the verdicts in a study's `section`, and repeat any finding that it has in bold."""
    title = _title(experiment)
    name = title.partition(" (")[0]
    if section is None:
        return f"| {name} | {experiment.SUBJECT} | | not run |"
    verdicts = re.findall(r"\| (yes|partly|no)(?:, \w+)? \|$", section, re.MULTILINE)
    held = verdicts.count("yes")
    verdict = "yes" if held == len(verdicts) else "no" if set(verdicts) == {"no"} else "partly"
    if finding := re.search(r"^\*\*(?!Figure)(.*?)\*\*", section, re.MULTILINE):
        verdict = f"{verdict}. {finding[1]}"
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"| [{name}](#{anchor}) | {experiment.SUBJECT} | {held} of {len(verdicts)} | {verdict} |"


def write_page(folder: Path, experiments: dict[str, ModuleType], finished: dict[str, Any]) -> Path:
    """A study that is not among the `finished` keeps the section that the page has for it."""
    (folder / "images" / "paper").mkdir(parents=True, exist_ok=True)
    page = folder / "paper.md"
    written = _written_sections(page)
    verdicts, sections = [], []
    for name, experiment in experiments.items():
        section = written.get(_title(experiment))
        if name in finished:
            section = _section(experiment, finished[name], folder)
        verdicts.append(_verdict_row(experiment, section))
        if section is not None:
            sections.append(f"\n## {_title(experiment)}\n\n{section}")
    lines = [INTRODUCTION, *verdicts, METHOD, *sections, PARITY, RUNNING]
    page.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return page
