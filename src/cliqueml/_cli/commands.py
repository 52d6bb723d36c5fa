"""The commands. Their docstrings are their help.

Each imports what it needs when it runs, so that the help appears at once.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import cliqueml as cq
from cliqueml._cli.flags import FileFlags, FitFlags, ModelFlags, SweepFlags, pairs
from cliqueml._note import option
from cliqueml._terminal import printable

IncludeRows = Annotated[
    bool, Parameter(negative="--no-rows", help="With --no-rows, the report holds summaries only.")
]
Unit = Annotated[str | None, Parameter(help="The target's unit, such as $, MPa or days.")]
Label = Annotated[
    list[str] | None,
    Parameter(
        negative=(),
        help="NAME=TEXT: words for a column, the target or a class, in the printed findings and "
        "the report. Repeat for more.",
    ),
]


def explain(
    file: str | None = None,
    /,
    *,
    target: str | None = None,
    event: str | None = None,
    out: str = "cliqueml-results",
    example: Literal["and_gate", "corners", "interaction", "digits"] | None = None,
    overwrite: bool = False,
    json: bool = False,
    reasons: int | None = None,
    direction: Literal["up", "down"] | None = None,
    include_rows: IncludeRows = True,
    unit: Unit = None,
    label: Label = None,
    fit: FitFlags | None = None,
    trained: ModelFlags | None = None,
    reading: FileFlags | None = None,
    sweep: SweepFlags | None = None,
) -> None:
    """Explain a table, and write importance.csv, effects.csv, explanation.clique and report.html.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, gzipped or not. With --stream, also a folder or a URL.
    target
        The column to predict; for survival, the time.
    event
        For survival, the column that is 1 or true for an event, and 0 or false for censoring.
    out
        The folder for the results. With --stream, also a URL such as s3://bucket/results.
    example
        A built-in data set to use instead of a file.
    overwrite
        Replace earlier results in a local folder. At a URL, only the same run can be repeated.
    json
        Print the findings as JSON.
    reasons
        Also write reasons.csv, with up to this many for each row.
    direction
        Whether those reasons raise the prediction, which is the default, or lower it.
    """
    import pandas as pd

    from cliqueml._cli import outputs, runs
    from cliqueml._cli.files.models import load_model
    from cliqueml._question.options import parse_options
    from cliqueml._stream.storage import locate

    fit = fit or FitFlags()
    trained = trained or ModelFlags()
    reading = reading or FileFlags()
    sweep = sweep or SweepFlags()
    _check_flags(file, example, target, fit, trained, reading)
    if sweep.task == "anomaly" and (target or example):
        raise ValueError(
            "--task anomaly has no target. Give a file, and --drop any column of labels."
        )
    if file is not None and target is None and not trained.model_file and sweep.task != "anomaly":
        raise ValueError("Name the column to predict with --target, or pass --task anomaly.")
    _check_reasons(reasons, direction, trained.stream)
    labels = _labels(label)
    targets: runs.Target = target
    if event is not None:
        if target is None or event == target or sweep.task not in ("auto", "survival"):
            raise ValueError("--event is for survival, with the time in another column: --target.")
        targets = [target, event]
        sweep = replace(sweep, task="survival")
    folder = locate(out)
    source = None if file is None else locate(file)
    for place in (source, folder):
        if place is not None and not place.is_local and not trained.stream:
            raise ValueError(f"{place} is a URL, which needs --stream. Or give a local path.")
    outputs.check_free(folder, overwrite, trained.stream)
    model_file = trained.model_file
    model = None if model_file is None else load_model(model_file, trained.trust_model)
    run = runs.Command(model, targets, fit, trained, reading, sweep, labels)
    found = None
    streamed = None
    writers: dict[str, outputs.Writer] = {}
    if file is not None and trained.stream:
        streamed, exp = outputs.stream(folder, overwrite, partial(run.streamed, file))
    elif source is None:
        X, y = getattr(cq.datasets, str(example))()
        exp = replace(run, target=y.name).in_memory(pd.concat([X, y], axis=1))
    else:
        path = Path(source.path if "://" in source.url else source.url)
        found = run.read(path)
        if not json:
            print(found.describe(), flush=True)
        exp = runs.with_source(run.in_memory(found.frame), found)
    exp = runs.with_unit(exp, unit)
    if streamed is None:
        writers[outputs.IMPORTANCE] = lambda path: outputs.write_csv(exp.to_frame(), path)
        writers[outputs.EFFECTS] = lambda path: outputs.write_csv(outputs.effects_table(exp), path)
    if streamed is None and exp.shapley is not None:
        writers[outputs.SHAPLEY] = lambda path: outputs.write_csv(outputs.shapley_table(exp), path)
    if reasons is not None:
        lines = exp.reasons(reasons, direction or "up").set_index("row")
        writers[outputs.REASONS] = partial(outputs.write_csv, lines)
    writers[outputs.RESULT] = exp.save
    shown = runs.with_labels(exp, labels)
    writers[outputs.REPORT] = lambda path: cq.report(shown, path, include_rows=include_rows)
    n_threads = parse_options({"n_jobs": sweep.n_jobs}).n_threads
    files = outputs.publish(folder, writers, streamed, n_threads)
    written = [str(one) for one in files]
    outputs.print_findings(exp if json else shown, written, json, found and found.as_json())


def show(result: Path, /, *, json: bool = False, label: Label = None) -> None:
    """Print the findings of a saved result.

    Parameters
    ----------
    result
        A .clique file, or the folder that holds one.
    json
        Print the findings as JSON.
    """
    from cliqueml._cli import outputs
    from cliqueml._result.labels import relabelled

    exp = cq.load(_result_file(result))
    shown = cq.Explanation(relabelled(exp._result, _labels(label)))
    outputs.print_findings(exp if json else shown, [], json)


def compare(
    a: Path,
    b: Path,
    /,
    *,
    what: Literal["loss", "prediction"] = "loss",
    names: tuple[str, str] | None = None,
    json: bool = False,
    out: Path | None = None,
    include_rows: IncludeRows = True,
    unit: Unit = None,
    label: Label = None,
    overwrite: bool = False,
) -> None:
    """Compare two saved results: two models on the same rows, or one model on old and new rows.

    Parameters
    ----------
    a
        A .clique file, or the folder that holds one.
    b
        Another, made with the same features and --reference.
    what
        Whose mean to compare. Results without a target always compare predictions.
    names
        What to call the two, as in --names March April.
    json
        Print the findings as JSON. Its "differs" says whether the difference is clear, and
        "broken" lists the columns of b that are clearly unlike those of a.
    out
        Also write a report to this HTML file.
    overwrite
        Replace an earlier report.
    """
    from cliqueml._cli import outputs
    from cliqueml._present.json_text import comparison_json

    outputs.check_new(out, overwrite)
    comparison = cq.compare(_result_file(a), _result_file(b), what=what, names=names)
    gap = comparison._gap.in_unit(unit)
    comparison = cq.Comparison(gap.relabelled(_labels(label)))
    files = [] if out is None else [str(cq.report(comparison, out, include_rows=include_rows))]
    text = "\n\n".join([repr(comparison), *(printable(f"Wrote {path}") for path in files)])
    print(comparison_json(gap, files) if json else text)


def report(
    result: Path,
    /,
    *,
    out: Path | None = None,
    include_rows: IncludeRows = True,
    unit: Unit = None,
    label: Label = None,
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
    from cliqueml._cli import outputs

    source = _result_file(result)
    path = source.parent if out is None else out
    path = path / outputs.REPORT if path.is_dir() or not path.suffix else path
    exp = cq.load(source)
    outputs.check_new(path, overwrite)
    outputs.check_writable(path.parent)
    cq.report(exp, path, include_rows=include_rows, unit=unit, labels=_labels(label))
    print(printable(f"Wrote {path}"))


def _labels(given: list[str] | None) -> dict[str, str] | None:
    return dict(pairs("--label", given, "NAME=TEXT")) or None


def _result_file(path: Path) -> Path:
    from cliqueml._cli import outputs

    return path / outputs.RESULT if path.is_dir() else path


def _given(flags: Any) -> list[str]:
    default = vars(type(flags)())
    return [option(name).command for name, value in vars(flags).items() if value != default[name]]


def _check_reasons(reasons: int | None, direction: str | None, stream: bool) -> None:
    if reasons is None and direction is not None:
        raise ValueError("--direction needs --reasons.")
    if reasons is not None and reasons < 1:
        raise ValueError(f"--reasons must be at least 1; got {reasons}.")
    if reasons is not None and stream:
        raise ValueError("--reasons does not apply to --stream. Explain the rows that need them.")


def _check_flags(
    file: str | None,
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
    if example is not None and (unused := _given(reading) + (["--target"] if target else [])):
        raise ValueError(f"{unused[0]} applies to a file, not to --example.")
    weighting = [flag for flag in _given(fit) if flag in ("--groups", "--sample-weight")]
    if trained.stream and weighting:
        raise ValueError(
            f"{weighting[0]} does not apply to --stream, whose summary counts rows alike."
        )
    training = [flag for flag in _given(fit) if flag not in weighting]
    if trained.model_file is not None and training:
        raise ValueError(
            f"{training[0]} is for training a model, but --model-file is already trained."
        )
    if trained.model_file is None and (unused := _given(trained)):
        raise ValueError(f"{unused[0]} needs --model-file.")
    unused = ["--example"] if example else [flag for flag in _given(reading) if flag != "--id"]
    if trained.stream and unused:
        raise ValueError(f"{unused[0]} does not apply to --stream, which reads Parquet as it is.")
