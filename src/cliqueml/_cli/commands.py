"""The commands. Their docstrings are their help."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from cyclopts import Parameter

import cliqueml as cq
from cliqueml._cli import findings
from cliqueml._cli.flags import FileFlags, FitFlags, ModelFlags, SweepFlags
from cliqueml._files.importance import write_importance
from cliqueml._files.models import load_model
from cliqueml._files.tables import Reading, check_names, read_table
from cliqueml._models.adapt import trained_names
from cliqueml._models.presets import Preset

IncludeRows = Annotated[
    bool, Parameter(negative="--no-rows", help="With --no-rows, the report holds summaries only.")
]
_RESULT = "explanation.clique"


def explain(
    file: Path | None = None,
    /,
    *,
    target: str | None = None,
    out: Path = Path("cliqueml-results"),
    example: Literal["and_gate", "corners", "interaction", "digits"] | None = None,
    overwrite: bool = False,
    json: bool = False,
    include_rows: IncludeRows = True,
    fit: FitFlags | None = None,
    trained: ModelFlags | None = None,
    reading: FileFlags | None = None,
    sweep: SweepFlags | None = None,
) -> None:
    """Explain a table, and write importance.csv, explanation.clique and report.html.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, gzipped or not.
    target
        The column to predict.
    out
        The folder for the results.
    example
        A built-in data set to use instead of a file.
    overwrite
        Replace earlier results in the folder.
    json
        Print the findings as JSON.
    """
    fit, trained, reading, sweep = (
        fit or FitFlags(),
        trained or ModelFlags(),
        reading or FileFlags(),
        sweep or SweepFlags(),
    )
    _check_flags(file, example, target, fit, trained, reading)
    files = [out / "importance.csv", out / _RESULT, out / "report.html"]
    _check_free(files, overwrite)
    model = trained.model_file and load_model(trained.model_file, trained.trust_model)
    extra = [name for name in (fit.groups, fit.sample_weight) if name]
    needed = (model is not None and trained_names(model)) or []
    hints, found = reading.hints(target, [*extra, *needed, *sweep.named_columns()]), None
    if file is None:
        X, y = getattr(cq.datasets, str(example))()
        frame, target = pd.concat([X, y], axis=1), y.name
    else:
        found = read_table(file, hints)
        frame = found.frame
        if not json:
            print(findings.describe_reading(file, found), flush=True)
    check_names("--groups", [fit.groups], frame.columns)
    check_names("--sample-weight", [fit.sample_weight], frame.columns)
    columns = [name for name in frame.columns if name not in (target, *extra)]
    if model is None:
        preset = Preset(fit.preset or "forest", fit.params())
        exp = cq.explain(preset, frame, target, **fit.options(), **sweep.options(columns))
    else:
        used = [
            name for name in columns if not needed or {name, name.replace(" ", "_")} & set(needed)
        ]
        reference = trained.reference and read_table(
            trained.reference, replace(hints, target=None, drop=(), label="none")
        )
        exp = cq.explain_fitted(
            model,
            frame,
            target,
            reference=reference and reference.frame,
            classes=_classes(trained, frame, target),
            **sweep.options(used),
        )
    exp.save(files[1])
    write_importance(exp.to_frame(), files[0])
    cq.report(exp, files[2], include_rows=include_rows)
    _print(exp, files, json, found)


def show(result: Path, /, *, json: bool = False) -> None:
    """Print the findings of a saved result.

    Parameters
    ----------
    result
        A .clique file, or the folder that holds one.
    json
        Print the findings as JSON.
    """
    _print(cq.load(_result_file(result)), [], json)


def report(
    result: Path,
    /,
    *,
    out: Path | None = None,
    include_rows: IncludeRows = True,
    overwrite: bool = False,
) -> None:
    """Write the report of a saved result.

    Parameters
    ----------
    result
        A .clique file, or the folder that holds one.
    out
        The file to write; by default, report.html beside the result.
    overwrite
        Replace an earlier report.
    """
    source = _result_file(result)
    path = source.parent if out is None else out
    path = path / "report.html" if path.is_dir() or not path.suffix else path
    exp = cq.load(source)
    _check_free([path], overwrite)
    print(f"Wrote {cq.report(exp, path, include_rows=include_rows)}")


def _print(
    exp: cq.Explanation, files: list[Path], json: bool, reading: Reading | None = None
) -> None:
    print(
        findings.as_json(exp, files, reading) if json else findings.as_text(exp, files), flush=True
    )


def _result_file(path: Path) -> Path:
    return path / _RESULT if path.is_dir() else path


def _given(flags: Any) -> list[str]:
    default = vars(type(flags)())
    return [
        f"--{name.replace('_', '-')}"
        for name, value in vars(flags).items()
        if value != default[name]
    ]


def _check_flags(
    file: Path | None,
    example: str | None,
    target: str | None,
    fit: FitFlags,
    trained: ModelFlags,
    reading: FileFlags,
) -> None:
    """Refuse flags that would have no effect."""
    if (file is None) == (example is None):
        raise ValueError(
            "Give either a file or --example. To try it out: cliqueml explain --example and_gate"
        )
    if example is not None and (unused := _given(reading) + ["--target"] * bool(target)):
        raise ValueError(f"{unused[0]} applies to a file, not to --example.")
    if trained.model_file is not None and (unused := _given(fit)):
        raise ValueError(
            f"{unused[0]} is for training a model, but --model-file is already trained."
        )
    if trained.model_file is None and (unused := _given(trained)):
        raise ValueError(f"{unused[0]} needs --model-file.")
    if file is not None and target is None and trained.model_file is None:
        raise ValueError("Name the column to predict with --target.")


def _check_free(files: list[Path], overwrite: bool) -> None:
    """Find out before the run whether its results can be written."""
    for path in files:
        if path.exists() and not overwrite:
            raise ValueError(f"{path} already exists. Choose another --out, or add --overwrite.")
    folder = next(parent for parent in files[0].absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{folder} is not a folder that can be written to. Choose another --out.")


def _classes(trained: ModelFlags, frame: pd.DataFrame, target: str | None) -> Any:
    """Read the labels as the target's own type."""
    if trained.classes is None or target is None or frame[target].dtype.kind not in "iuf":
        return trained.classes
    return pd.to_numeric(pd.Series(trained.classes))
