"""Turn flags into one call of the library."""

import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

import cliqueml as cq
from cliqueml._cli.flags import FileFlags, FitFlags, ModelFlags, SweepFlags
from cliqueml._files.tables import Reading, check_names, read_table
from cliqueml._method.pairs import IfCheap
from cliqueml._models.calling.columns import trained_names
from cliqueml._models.fitting.presets import Preset
from cliqueml._stream.folder import SAMPLE
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import first_row, to_frame
from cliqueml._stream.sample import expected_by, target_names
from cliqueml._stream.source import cut_parts
from cliqueml._stream.storage import locate

#: The target's column or, for survival, those of the time and the event.
Target: TypeAlias = str | list[str] | None


def named_columns(model: Any, fit: FitFlags, sweep: SweepFlags) -> list[str]:
    """Give the columns that the run asks for by name."""
    needed = [] if model is None else trained_names(model) or []
    return [
        name for name in (fit.groups, fit.sample_weight, *needed, *sweep.named_columns()) if name
    ]


def expected(model: Any, target: Target, trained: ModelFlags, reading: FileFlags) -> Expected:
    """Say what a trained model expects of a folder's partition columns."""
    if model is None:
        return Expected()
    return expected_by(model, target, _reference(trained, reading), [str(reading.id)])


def _feature_columns(
    frame: pd.DataFrame, target: Target, fit: FitFlags, sweep: SweepFlags
) -> list[str]:
    named = dict(zip(["--target", "--event"], target_names(target), strict=False))
    others = {
        "--groups": fit.groups,
        "--sample-weight": fit.sample_weight,
        "--offset": sweep.offset,
    }
    for flag, name in (named | others).items():
        check_names(flag, [name], frame.columns)
    return [name for name in frame.columns if name not in (named | others).values()]


def cross_validated(
    frame: pd.DataFrame, target: Target, fit: FitFlags, sweep: SweepFlags
) -> cq.Explanation:
    columns = _feature_columns(frame, target, fit, sweep)
    preset = Preset(fit.preset or "forest", fit.params())
    options = fit.options() | sweep.options(columns)
    with _client(sweep) as client:
        return cq.explain(preset, frame, target, client=client, **options)


def fitted(
    model: Any,
    frame: pd.DataFrame,
    target: Target,
    fit: FitFlags,
    trained: ModelFlags,
    reading: FileFlags,
    sweep: SweepFlags,
) -> cq.Explanation:
    reference = _reference(trained, reading)
    options = _model_options(model, frame, target, fit, trained, reference, sweep)
    options |= {"groups": fit.groups, "sample_weight": fit.sample_weight}
    with _client(sweep) as client:
        return cq.explain_fitted(model, frame, target, client=client, **options)


def with_source(explanation: cq.Explanation, path: Path, reading: Reading) -> cq.Explanation:
    """Record the file, so that the report can name each row's line."""
    contents = explanation._contents
    settings = contents.settings.copy()
    settings["source"] = path.name
    settings["rows_left_out"] = reading.left_out
    return cq.Explanation(replace(contents, settings=settings, lines=reading.lines))


def streamed(
    model: Any,
    source: str,
    target: Target,
    output: str,
    trained: ModelFlags,
    reading: FileFlags,
    sweep: SweepFlags,
) -> cq.Explanation:
    """Give the sample of the streamed result."""
    ids = [] if reading.id in (None, "none") else [str(reading.id)]
    reference = _reference(trained, reading)
    parts = cut_parts(locate(source), expected_by(model, target, reference, ids))
    head = to_frame(first_row(parts))
    head = head.drop(columns=ids, errors="ignore")
    options = _model_options(model, head, target, FitFlags(), trained, reference, sweep)
    if not isinstance(options.pop("pairs"), IfCheap | None):
        raise ValueError("--pairs does not apply to --stream. Find them on a sample of the rows.")
    with _client(sweep) as client:
        cq.explain_dataset(model, source, output, target=target, ids=ids, client=client, **options)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, SAMPLE)
        copy.write_bytes((locate(output) / SAMPLE).read_bytes())
        return cq.load(copy)


def _reference(trained: ModelFlags, reading: FileFlags) -> pd.DataFrame | None:
    if trained.reference is None:
        return None
    hints = replace(reading.hints(None, []), drop=(), skip_lines=(), label="none")
    return read_table(trained.reference, hints).frame


def _model_options(
    model: Any,
    frame: pd.DataFrame,
    target: Target,
    fit: FitFlags,
    trained: ModelFlags,
    reference: pd.DataFrame | None,
    sweep: SweepFlags,
) -> dict[str, Any]:
    needed = trained_names(model)
    columns = _among(needed, _feature_columns(frame, target, fit, sweep))
    classes = trained.classes
    if classes and isinstance(target, str) and frame[target].dtype.kind in "iuf":
        classes = pd.to_numeric(pd.Series(classes)).tolist()
    return sweep.options(columns) | {"reference": reference, "classes": classes}


def _among(needed: list[str] | None, names: Iterable[str]) -> list[str]:
    """Keep the columns that the model takes. LightGBM spells spaces as underscores."""
    return [
        name for name in names if needed is None or {name, name.replace(" ", "_")} & set(needed)
    ]


def _client(sweep: SweepFlags) -> AbstractContextManager[Any]:
    if sweep.scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask. Install cliqueml's dask extra.") from None
    client: AbstractContextManager[Any] = Client(sweep.scheduler, set_as_default=False)
    return client
