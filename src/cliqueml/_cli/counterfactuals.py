"""The ``counterfactuals`` command. Its docstring is its help."""

import json as json_format
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import cliqueml as cq
from cliqueml._cli.flags import FileFlags, SweepFlags
from cliqueml._terminal import printable

_SHOWN = 20


def counterfactuals(
    file: Path,
    /,
    *,
    model_file: str,
    reference: Path,
    to: str | None = None,
    below: float | None = None,
    above: float | None = None,
    vary: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    max_changes: int = 3,
    target: str | None = None,
    output: str | None = None,
    classes: list[str] | None = None,
    task: Literal["auto", "regression", "classification", "anomaly"] = "auto",
    feature_group: list[str] | None = None,
    offset: str | None = None,
    trust_model: bool = False,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
    reading: FileFlags | None = None,
) -> None:
    """Find the fewest and smallest changes that make a trained model meet a goal, for each row.

    Parameters
    ----------
    file
        The rows, as for explain.
    model_file
        A LightGBM, XGBoost, CatBoost, ONNX or skops file, or an MLflow URI.
    reference
        A file of rows to take the new values from, usually the training rows.
    to
        The class that the model should choose.
    below
        A bound that the prediction should fall below.
    above
        A bound that it should rise above.
    vary
        A feature that may change: NAME, NAME=up, NAME=down, NAME=LOW:HIGH or NAME=LEVEL,LEVEL.
        Repeat for more; by default, all may.
    max_changes
        The most features to change in a row.
    target
        A column of the files that is the target, and so no feature.
    output
        The class whose chance the bound is for; by default, the second of two.
    classes
        A class label of a native booster. Repeat for each, in the booster's order.
    task
        By default, inferred from the model.
    feature_group
        NAME=COLUMN,COLUMN,... for columns that change together. Repeat for more.
    offset
        A column that is added on the link scale.
    trust_model
        Also load a pickle, an MLflow model or any skops file. This runs whatever code is in it.
    out
        Also write all answers to this CSV file.
    overwrite
        Replace an earlier file.
    json
        Print all answers as JSON.
    """
    from cliqueml._answers.counterfactuals.goal import check_goal
    from cliqueml._cli import outputs
    from cliqueml._cli.files.models import load_model
    from cliqueml._cli.files.sheet import Hints
    from cliqueml._cli.files.tables import check_names, read_table
    from cliqueml._machine import atomic
    from cliqueml._models.calling.columns import trained_names
    from cliqueml._present.json_text import records

    check_goal(to, below, above)
    outputs.check_new(out, overwrite)
    model = load_model(model_file, trust_model)
    hints = Hints(wanted=trained_names(model) or [], **vars(reading or FileFlags()))
    rows = read_table(file, hints).frame
    known = read_table(reference, replace(hints, skip_line=[])).frame
    check_names("--target", [target], known.columns)
    known = known.drop(columns=[target, offset], errors="ignore")
    groups = SweepFlags(feature_group=feature_group).groups() or None
    explainer = cq.Explainer(
        model, known, task=task, classes=classes, output=output, feature_groups=groups
    )
    limits = vary and dict(_limit(text, known) for text in vary)
    if vary and limits and len(limits) < len(vary):
        raise ValueError(
            "--vary names a feature twice. Give each one limit, such as NAME=LOW:HIGH."
        )
    found = explainer.counterfactuals(
        rows, to=to, below=below, above=above, vary=limits, max_changes=max_changes, offset=offset
    )
    if out is not None:
        changes = [json_format.dumps(one, default=str, ensure_ascii=False) for one in found.changes]
        with atomic(out) as draft:
            outputs.write_csv(found.assign(changes=changes), draft)
    if json:
        print(json_format.dumps(records(found.reset_index(names="row")), indent=2))
        return
    lines = [f"Row {label}: {sentence}" for label, sentence in found.sentence.head(_SHOWN).items()]
    if len(found) > _SHOWN:
        lines.append(f"... and {len(found) - _SHOWN:,} more rows. --out and --json give them all.")
    n_changed = (found.n_changes > 0).sum()
    lines.append("")
    lines.append(
        f"Of {len(found):,} rows, {found.found.sum() - n_changed:,} meet the goal, {n_changed:,} "
        f"would with changes, and {(~found.found).sum():,} have no answer. This describes the model, "
        "not the world."
    )
    print("\n".join(map(printable, lines if out is None else [*lines, f"Wrote {out}"])))


def _limit(text: str, known: Any) -> tuple[str, Any]:
    """Values stay text, since the explainer gives each one its column's type."""
    name, _, limit = (text, "", "") if text in known else text.partition("=")
    if limit in ("", "up", "down"):
        return name, limit or None
    has_order = name in known and known[name].dtype.kind in "iufmM"
    if has_order and limit.count(":") == 1:
        return name, tuple(end or None for end in limit.split(":"))
    return name, [one.strip() for one in limit.split(",")]
