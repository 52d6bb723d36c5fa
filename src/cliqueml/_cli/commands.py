"""The commands. Their docstrings are their help."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from cyclopts import Parameter

import cliqueml as cq
from cliqueml._cli import findings, runs
from cliqueml._cli.flags import FileFlags, FitFlags, ModelFlags, SweepFlags
from cliqueml._files.importance import write_importance
from cliqueml._files.models import load_model
from cliqueml._files.tables import Reading, read_table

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
    fit = fit or FitFlags()
    trained = trained or ModelFlags()
    reading = reading or FileFlags()
    sweep = sweep or SweepFlags()
    _check_flags(file, example, target, fit, trained, reading)
    files = [out / "importance.csv", out / _RESULT, out / "report.html"]
    _check_free(files, overwrite)
    model = (
        None if trained.model_file is None else load_model(trained.model_file, trained.trust_model)
    )
    found = None
    if file is not None and trained.stream:
        files[0] = out / "importance.parquet"
        exp = runs.streamed(model, file, target, files[0], trained, reading, sweep)
    else:
        if file is None:
            X, y = getattr(cq.datasets, str(example))()
            frame = pd.concat([X, y], axis=1)
            target = y.name
        else:
            found = read_table(file, reading.hints(target, runs.named_columns(model, fit, sweep)))
            frame = found.frame
            if not json:
                print(findings.describe_reading(file, found), flush=True)
        if model is None:
            exp = runs.cross_validated(frame, target, fit, sweep)
        else:
            exp = runs.fitted(model, frame, target, trained, reading, sweep)
        write_importance(exp.to_frame(), files[0])
    exp.save(files[1])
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
    if trained.stream and (
        unused := [flag for flag in _given(reading) if flag != "--id"]
        + ["--example"] * bool(example)
    ):
        raise ValueError(f"{unused[0]} does not apply to --stream, which reads Parquet as it is.")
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
