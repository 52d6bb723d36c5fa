"""The command line."""

from __future__ import annotations

import sys
from pathlib import Path

import cyclopts
import pandas as pd

from cliqueml import _api, datasets

app = cyclopts.App(name="cliqueml", help="Which variables matter for which rows.")


@app.command
def explain(
    file: Path | None = None, *, target: str | None = None, example: str | None = None, out: Path
) -> None:
    """Explain a CSV file or an example with a cross-validated random forest."""
    if example in datasets.__all__:
        exp = _api.explain("forest", *getattr(datasets, example)())
    elif file is not None and target is not None:
        exp = _api.explain("forest", pd.read_csv(file), target)
    else:
        raise ValueError(f"Give a file and --target, or --example, one of {datasets.__all__}.")
    out.mkdir(parents=True, exist_ok=True)
    exp.to_frame().to_csv(out / "importance.csv", index_label="row")
    print(f"Task: {exp.settings['task']} ({exp.engine} engine)")
    if score := exp.settings["score"]:
        print(f"Cross-validated {score['metric']}: {score['value']:.3f}")
    print(exp.summary()["mean"].head(8).to_string())


def main() -> None:
    try:
        app()
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"cliqueml: {error}")
