"""Turn flags into one call of the library."""

import tempfile
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

import cliqueml as cq
from cliqueml._cli.files.sheet import Hints
from cliqueml._cli.files.tables import Reading, check_names, read_table
from cliqueml._cli.flags import FileFlags, FitFlags, ModelFlags, SweepFlags
from cliqueml._data.target import MAX_CLASSES
from cliqueml._grids.pairs import IfCheap
from cliqueml._models.calling.columns import is_among, trained_names
from cliqueml._models.fitting.presets import Preset
from cliqueml._result.arguments import in_unit
from cliqueml._result.labels import Labels, parse_labels, relabelled
from cliqueml._stream.folder import SAMPLE
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import first_row, to_frame
from cliqueml._stream.sample import expected_by, target_names
from cliqueml._stream.source import cut_parts
from cliqueml._stream.storage import locate

#: The target's column or, for survival, those of the time and the event.
Target: TypeAlias = str | list[str] | None


@dataclass(frozen=True)
class Command:
    """What ``cliqueml explain`` was asked for. `model` is None without --model-file."""

    model: Any
    target: Target
    fit: FitFlags
    trained: ModelFlags
    reading: FileFlags
    sweep: SweepFlags
    labels: Labels = None

    def read(self, path: Path) -> Reading:
        """Read the file, and keep every column that the run asks for by name."""
        needed = [] if self.model is None else trained_names(self.model) or []
        names = filter(None, [*self._roles().values(), *needed, *self.sweep.named_columns()])
        hints = Hints(self._roles().get("--target"), list(names), **vars(self.reading))
        has_partitions = path.is_dir() and self.model is not None
        return read_table(path, hints, self._expected() if has_partitions else None)

    def in_memory(self, frame: pd.DataFrame) -> cq.Explanation:
        fit = self.fit
        options = self._options(frame)
        if self.labels:  # A mistyped name should not have to wait for the run.
            cells = (
                frame[self.target].unique()[:MAX_CLASSES] if isinstance(self.target, str) else []
            )
            if self.model is None or len(cells):
                parse_labels(self.labels, [*frame, *self.sweep.groups(), *cells])
        options.update(groups=fit.groups, sample_weight=fit.sample_weight)
        with _client(self.sweep) as client:
            if self.model is not None:
                return cq.explain_fitted(self.model, frame, self.target, client=client, **options)
            preset = Preset(fit.preset or "auto", fit.params())
            return cq.explain(preset, frame, self.target, client=client, **fit.options(), **options)

    def streamed(self, source: str, output: str) -> cq.Explanation:
        """Give the sample of the streamed result."""
        ids = self.reading.ids()
        head = to_frame(first_row(cut_parts(locate(source), self._expected())))
        options = self._options(head.drop(columns=ids, errors="ignore"))
        if not isinstance(options.pop("pairs"), IfCheap | None):
            raise ValueError(
                "--pairs does not apply to --stream. Find them on a sample of the rows."
            )
        options |= {"target": self.target, "ids": ids}
        with _client(self.sweep) as client:
            cq.explain_dataset(self.model, source, output, client=client, **options)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, SAMPLE)
            copy.write_bytes((locate(output) / SAMPLE).read_bytes())
            return cq.load(copy)

    @cached_property
    def _reference(self) -> pd.DataFrame | None:
        if self.trained.reference is None:
            return None
        hints = replace(Hints(**vars(self.reading)), drop=[], skip_line=[], id="none")
        return read_table(self.trained.reference, hints).frame

    def _expected(self) -> Expected:
        """Say what the trained model expects of a folder's partition columns."""
        return expected_by(self.model, self.target, self._reference, self.reading.ids())

    def _roles(self) -> dict[str, str | None]:
        """Give the columns that are no features, by the flag that names each."""
        named = dict(zip(["--target", "--event"], target_names(self.target), strict=False))
        weighting = {"--groups": self.fit.groups, "--sample-weight": self.fit.sample_weight}
        return named | weighting | {"--offset": self.sweep.offset}

    def _options(self, frame: pd.DataFrame) -> dict[str, Any]:
        roles = self._roles()
        for flag, name in roles.items():
            check_names(flag, [name], frame.columns)
        columns = [name for name in frame.columns if name not in roles.values()]
        if self.model is None:
            return self.sweep.options(columns)
        if (needed := trained_names(self.model)) is not None:
            columns = [name for name in columns if is_among(self.model, name, needed)]
        classes = self.trained.classes
        if classes and isinstance(self.target, str) and frame[self.target].dtype.kind in "iuf":
            classes = pd.to_numeric(pd.Series(classes)).tolist()
        return self.sweep.options(columns) | {"reference": self._reference, "classes": classes}


def with_source(explanation: cq.Explanation, reading: Reading) -> cq.Explanation:
    """Record the file, so that the report can name each row's line."""
    result = explanation._result
    run = replace(result.run, source=reading.name, rows_left_out=reading.left_out)
    return cq.Explanation(replace(result, run=run, lines=reading.lines))


def with_unit(explanation: cq.Explanation, unit: str | None) -> cq.Explanation:
    """Record the unit. If the task turns out to have none, say so, and keep the finished run."""
    try:
        return cq.Explanation(in_unit(explanation._result, unit))
    except ValueError as error:
        warnings.warn(f"--unit was not used: {error}", stacklevel=1)
        return explanation


def with_labels(explanation: cq.Explanation, labels: Labels) -> cq.Explanation:
    """Word the result for readers. If a label does not fit, say so, and keep the finished run."""
    try:
        return cq.Explanation(relabelled(explanation._result, labels))
    except ValueError as error:
        warnings.warn(f"--label was not used: {error}", stacklevel=1)
        return explanation


def _client(sweep: SweepFlags) -> AbstractContextManager[Any]:
    if sweep.scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask. Install cliqueml's dask extra.") from None
    client: AbstractContextManager[Any] = Client(sweep.scheduler, set_as_default=False)
    return client
