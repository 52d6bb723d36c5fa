"""The result of a run."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from cliqueml._answers.errors import errors
from cliqueml._answers.reasons.one_row import top_features
from cliqueml._answers.reasons.reasons import reasons
from cliqueml._answers.regions.contrasts import Contrast, contrast
from cliqueml._answers.regions.regions import region_table, why_no_regions
from cliqueml._answers.regions.search import feature_regions, regions_of
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary.overview import summary_by
from cliqueml._messages import CliqueWarning
from cliqueml._present.findings import findings
from cliqueml._present.text import brief
from cliqueml._printout import as_html, as_text
from cliqueml._result import file
from cliqueml._result.arguments import find_feature, find_rows, positions_of, why_no_values
from cliqueml._result.labels import Labels, relabelled
from cliqueml._result.result import Result
from cliqueml._result.run import settings_of
from cliqueml._typing import Array

#: From pandas 3, a shallow copy is enough to keep a caller's edits away from the original.
_DEEP = int(pd.__version__.partition(".")[0]) < 3


class Explanation:
    """The importance of every feature for every row.

    It is immutable and holds plain data only. Get one from `explain`, `explain_fitted` or `load`.

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.and_gate()
    >>> exp = cq.explain("forest", X, y)
    >>> exp.values.shape
    (400, 3)
    >>> exp.summary().index[-1]
    'v3'
    """

    __slots__ = ("_result",)

    def __init__(self, _result: Result) -> None:
        self._result = _result

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._result,)

    @property
    def values(self) -> Array:
        """The rise in loss, float64 of shape (n_rows, n_features). NaN in rows never held out."""
        return self._result.values

    @property
    def effects(self) -> Array | None:
        """How far each row's own value of each feature moves its prediction, against the grid.

        Signed, of the shape of `values`, and in the units of the prediction that ``output=`` chose.
        They need not add up to the prediction. None in a file saved by 1.0.0.
        """
        return self._result.effects

    @property
    def shapley(self) -> Array | None:
        """With ``shapley=True``, each prediction split among the features; otherwise None.

        Float64, of the shape of `values`. With `base_value`, a row's add up to its followed output, on
        the scale that ``settings["shapley_scale"]`` names, such as a booster's log-odds.
        ``settings["shapley"]`` says whether they are ``"exact"`` or ``"sampled"``.
        """
        return self._result.shapley

    @property
    def base_value(self) -> Array | None:
        """What each row's `shapley` values start from, of shape (n_rows,): the reference's mean output.

        It includes any offset, and the parts of any columns that are not explained.
        """
        return self._result.base_value

    @property
    def firm(self) -> Array | None:
        """With ``stability=True``, whether each effect's sign should survive a new training sample.

        Bool, of the shape of `effects`; otherwise None.
        """
        return self._result.firm

    @property
    def predictions(self) -> Array | None:
        """The held-out predictions, of shape (n_rows,) or (n_rows, n_outputs).

        A classifier gives a column for each of `classes`: its probability or else, as
        ``settings["scale"]`` says, its decision function, or 0 and 1. None in a file saved by 1.0.0.
        """
        return self._result.predictions

    @property
    def classes(self) -> list[Any] | None:
        """The label of each column of a classifier's `predictions`, or None."""
        return copy.copy(self._result.run.classes)

    @property
    def pairs(self) -> Explanation | None:
        """With ``pairs=``, an explanation whose features are pairs, as 2-tuples; otherwise None.

        Its `effects` are each pair's interaction, on the scale where the model adds features up
        (``settings["additive_scale"]``). Its `values` are the rise in loss without that interaction.
        """
        return None if self._result.pairs is None else Explanation(self._result.pairs)

    @property
    def together(self) -> Explanation | None:
        """An explanation whose features are the sets of tied columns, or None if there are none.

        Columns are tied if one nearly follows from up to three others, as a copy or a total does.
        Each set is replaced as one, and its `feature_columns` list it with the leading column first.
        """
        return None if self._result.together is None else Explanation(self._result.together)

    @property
    def feature_names(self) -> list[Hashable]:
        """The name of each column of `values`: ``x0``, ``x1``, ... for arrays."""
        return list(self._result.columns)

    @property
    def feature_columns(self) -> dict[Hashable, list[Hashable]]:
        """The columns of `data` that each feature stands for: several, for a group or a pair."""
        return {name: list(columns) for name, columns in self._result.columns.items()}

    @property
    def baseline_loss(self) -> Array:
        """Each row's loss with nothing replaced, of shape (n_rows,)."""
        return self._result.baseline_loss

    @property
    def fold(self) -> Array:
        """The first split that held each row out, or -1 if none did. 0 for a fitted model."""
        return self._result.fold

    @property
    def stderr(self) -> Array | None:
        """The standard error of each value over `repeats`, or None without repeats.

        It covers the randomness of the folds and the model, not that of the sample of rows.
        """
        return self._result.stderr

    @property
    def data(self) -> pd.DataFrame:
        """The explained rows, as a pandas frame."""
        return self._result.data.copy(deep=_DEEP)

    @property
    def target(self) -> pd.Series | pd.DataFrame | None:
        """The target, or None for unlabelled rows."""
        target = self._result.target
        return None if target is None else target.copy(deep=_DEEP)

    @property
    def engine(self) -> str:
        """What ran: a fast engine such as ``"trees"`` or ``"linear"``, or ``"predict"``."""
        return self._result.engine

    @property
    def settings(self) -> dict[str, Any]:
        """How the run was made, with the model's ``score`` and any reason for a ``fallback``."""
        return copy.deepcopy(settings_of(self._result.run))

    @property
    def notes(self) -> tuple[str, ...]:
        """Cautions about this result, in plain language."""
        return tuple(map(str, self._result.notes))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Explanation:
        """Select rows by mask, slice or positions."""
        return Explanation(self._result.select(find_rows(self._result, rows)))

    @property
    def loc(self) -> _ByLabel:
        """Select rows by label, as pandas does: ``exp.loc["2020-03"]``. One row is an `Explanation` too.

        Rows that came without an index are labelled by their positions in the whole run.
        """
        return _ByLabel(self._result)

    def to_frame(self, what: str = "values") -> Any:
        """Give the ``"values"``, ``"effects"`` or ``"shapley"`` values in the caller's frame type.

        It has the caller's index. Arrays give a pandas frame.
        """
        result = self._result
        matrix = result.matrix(what)
        if result.library in ("polars", "pyarrow"):
            columns = {str(name): matrix[:, f].copy() for f, name in enumerate(result.names)}
            return nw.from_dict(columns, backend=result.library).to_native()  # type: ignore[arg-type]
        same = list(result.data.columns) == self.feature_names
        names = result.data.columns if same else result.names.rename(None)
        return pd.DataFrame(matrix.copy(), result.data.index, names)

    def summary(self, by: Any = None) -> pd.DataFrame:
        """Give global importance, most important first.

        Means respect `sample_weight`. The 95% intervals cover the sampling of rows (or of
        `groups`), for the models as they were fitted.

        Parameters
        ----------
        by : column name, "target" or array of shape (n_rows,), optional
            Summarise each class or cohort on its own.

        Returns
        -------
        DataFrame
            Indexed by feature, or by (cohort, feature):

            - ``mean``, ``ci_low``, ``ci_high``, ``mean_abs`` and ``share_zero`` of the values.
            - ``relative``: ``mean`` over the mean baseline loss, or NaN if that is zero.
            - ``direction``: ``"up"`` if higher values raise the prediction, ``"down"`` or
              ``"mixed"``; for categories, the level that raises it most (in a subset, of the 12
              commonest); ``"none"`` unless the feature clearly helps. Where effects follow
              each row's own class, use ``by="target"``: pooled, they are mixed.
            - ``change``: how far the followed output moves, on average, when the feature is set to
              ``to_value`` instead of ``from_value`` in each of these rows. For a group, both are tuples
              of its columns' values, and the direction is that of the first column. All three are NaN
              for pairs, on grids that differ from row to row, and in files before 1.2.
        """
        return summary_by(self._result, by)

    def significance(self, fdr: float = 0.05) -> pd.DataFrame:
        """Test which features have a mean importance above zero.

        With ``grid="conditional"``, a selected feature adds something beyond the others. On any
        other grid, the model relies on it, which a correlate of a real feature can share. The
        tests allow for cross-validation, `sample_weight` and `groups`. A warning names selected
        features that are in doubt. A pair is tested on what single features and stronger pairs
        cannot stand for, and is corrected for every pair that was screened.

        Parameters
        ----------
        fdr : float, default=0.05
            The false discovery rate: the expected share of selected features that are useless.

        Returns
        -------
        DataFrame
            Indexed by feature, most important first: ``mean``, the one-sided ``p_value``,
            Benjamini and Hochberg's ``q_value``, and ``selected``. A pair that is a near-copy of a
            stronger one is not selected, but listed among that one's ``alternatives``.

        Examples
        --------
        >>> import cliqueml as cq
        >>> exp = cq.explain("forest", *cq.datasets.and_gate(), grid="conditional")
        >>> sorted(exp.significance().query("selected").index)
        ['v1', 'v2']
        """
        table = evidence.significance(self._result, fdr)
        if caution := evidence.caution(self._result, table):
            warnings.warn(str(caution), CliqueWarning, stacklevel=2)
        return table

    def top(self, row: int, k: int = 8, by: str = "importance") -> pd.DataFrame:
        """Give one row's leading features.

        Parameters
        ----------
        row : int
            The row's position.
        k : int, default=8
            How many features to list.
        by : {"importance", "size", "effect"}, default="importance"
            Order by signed importance, by absolute importance or by absolute effect. For a badly
            predicted row, the first lists what helped and the other two also what hurt.

        Returns
        -------
        DataFrame
            Indexed by feature, largest first: ``importance`` (positive where the feature helped,
            negative where it hurt), its ``stderr`` if there are repeats, the row's own ``value``
            its ``effect`` and, with `stability`, whether that is ``firm``.
            ``attrs`` holds the ``prediction`` that the effects move, the
            ``output`` that it is of, and the ``truth``. If the row has an integer label other than
            its position, that heads the table, and is ``attrs["label"]``.
        """
        return top_features(self._result, row, k, by)

    def reasons(self, k: int = 4, direction: str = "up") -> pd.DataFrame:
        """Give the features that pushed each row's prediction one way, against the reference.

        A set of tied columns is one reason, in place of its members. If there are Shapley values,
        they rank the reasons, and give the sentences their sizes.

        Parameters
        ----------
        k : int, default=4
            The most reasons for one row. A row has fewer if fewer features push that way.
        direction : {"up", "down"}, default="up"
            Whether a reason raises or lowers the followed output.

        Returns
        -------
        DataFrame
            A line for each reason, strongest first: the ``row``'s label, the ``rank`` from 1, the
            ``feature``, its ``value``, its ``effect``, any ``shapley`` value, a ``sentence``
            and, with `stability`, ``firm``.

        Examples
        --------
        >>> import cliqueml as cq
        >>> import pandas as pd
        >>> X = pd.DataFrame({"debt": [1, 2, 6], "income": [3, 3, 9]})
        >>> cq.explain_fitted(lambda X: X.debt - X.income, X, grid="all")[2].reasons().sentence[0]
        'debt is 6 (typically 2), which raises the prediction by 3.'
        """
        if reason := why_no_values(self._result):
            warnings.warn(reason, CliqueWarning, stacklevel=2)
        return reasons(self._result, k, direction)

    def contrast(self, feature: Any, by: Any, at: Any = None) -> Contrast:
        """Compare a feature's importance across a threshold, or between levels.

        The interval assumes that you chose `by` and `at` beforehand. To search, use `regions`.

        Parameters
        ----------
        feature : feature name
        by : column name, "target" or array of shape (n_rows,)
        at : value or list of levels, optional
            For numbers and dates, the threshold (by default, the median). For levels, those to
            compare with the rest (by default, each level is a side).

        Returns
        -------
        Contrast

        Examples
        --------
        >>> import cliqueml as cq
        >>> exp = cq.explain("forest", *cq.datasets.and_gate())
        >>> exp.contrast("v1", by="v2", at=-1 / 3).ratio > 10
        True
        """
        return contrast(self._result, feature, by, at)

    def regions(self, feature: Any = None) -> pd.DataFrame:
        """Find rules on other columns that say where the model relies on a feature.

        Each rule has one or two conditions. It is chosen on half of the rows and confirmed on
        the rest, which takes at least 60 rows. Where it can, the target must bear it out.
        If nothing is found and the rows or `groups` are too few, a `CliqueWarning` says so.

        Parameters
        ----------
        feature : feature name, optional
            It is searched however small it is. By default, every feature that matters (up to
            the leading 100).

        Returns
        -------
        DataFrame
            At most one line per feature, largest ``ratio`` first:

            - ``feature``, ``rule`` and ``sentence``: where the feature matters more, and
              which way it pushes there.
            - ``by``, ``threshold``, ``by2``, ``threshold2``: the rule's columns and thresholds.
            - ``ratio``, ``ci_low``, ``ci_high``: ``mean_abs_inside`` over ``mean_abs_outside``,
              with its 95% interval, on the confirming rows.
            - ``n_inside``, ``n_outside``: the sizes over all rows.
            - ``alternatives``: columns that pick nearly the same rows as ``by``.

        Examples
        --------
        >>> import cliqueml as cq
        >>> exp = cq.explain("forest", *cq.datasets.interaction())
        >>> exp.regions("v1")["by"].tolist()
        ['v3']
        """
        result = self._result
        f = None if feature is None else find_feature(result, feature)
        found = regions_of(result) if f is None else feature_regions(result, f)
        if not found and (reason := why_no_regions(result)):
            warnings.warn(f"No region was confirmed. {reason}", CliqueWarning, stacklevel=2)
        return region_table(result, found)

    def errors(self) -> pd.DataFrame:
        """Find rules for the rows where the loss is high, and say why.

        As in `regions`, each is chosen on half of the rows and confirmed on the rest.
        If nothing is found and the rows or `groups` are too few, a `CliqueWarning` says so.

        Returns
        -------
        DataFrame
            Up to three rules, and then any periods of time, which run from ``threshold`` to
            ``threshold2``. It has the rule's columns as in `regions`, and:

            - ``ratio``, ``ci_low``, ``ci_high``: ``loss_inside`` over ``loss_outside``.
              NaN for a custom loss that goes below zero.
            - ``kind``: ``"biased"`` or ``"noisy"``. For classes, also ``"overconfident"``, or
              ``"boundary"`` where the model expects its errors. None where it cannot be told.
            - ``bias``: the mean prediction less the truth there.
            - ``misleading``: the features whose other values would lower the loss there.
            - ``sentence``: all of it in words, with what a second model gains, and from what.
            - ``learnable``: whether a second model on the same columns clearly lowers the loss
              there. Missing where that cannot be told, as for a custom loss.

        Examples
        --------
        >>> import cliqueml as cq
        >>> X, y = cq.datasets.interaction(1000)
        >>> y = y.mask(X.v4 > 0.7, -y)  # Some labels have the wrong sign.
        >>> cq.explain("linear", X, y).errors().by[0]
        'v4'
        """
        found = errors.error_table(self._result)
        if found.empty and (reason := errors.why_no_failures(self._result)):
            warnings.warn(reason, CliqueWarning, stacklevel=2)
        return found

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write everything to one ``.clique`` file, which `load` reads in any later release.

        The file holds the explained rows. An existing file is replaced.

        Examples
        --------
        >>> import cliqueml as cq
        >>> exp = cq.explain("forest", *cq.datasets.and_gate())
        >>> cq.load(exp.save("gate.clique")).feature_names
        ['v1', 'v2', 'v3']
        """
        file.write(self._result, Path(path))
        return Path(path)

    def __repr__(self) -> str:
        return as_text(brief(findings(self._result, search=False)))

    def _repr_html_(self) -> str:
        return as_html(brief(findings(self._result, search=False)))


class _ByLabel:
    def __init__(self, result: Result) -> None:
        self._result = result

    def __getitem__(self, labels: Any) -> Explanation:
        return Explanation(self._result.select(positions_of(labels, self._result.data.index)))


def load(path: str | os.PathLike[str]) -> Explanation:
    """Read a ``.clique`` file. Loading runs no code from the file.

    Raises
    ------
    ValueError
        If the file is damaged, too large for this machine, or from a newer release.
    """
    if Path(path).is_dir():
        raise IsADirectoryError(
            f"{path} is a folder. Name the .clique file in it: _sample.clique, for a streamed run."
        )
    return Explanation(file.read(Path(path)))


def _restored(result: Result) -> Explanation:
    """Build the result anew, which makes the unpickled arrays read-only again."""
    return Explanation(replace(result, pairs=result.pairs and replace(result.pairs)))


def result_of(explanation: Any, labels: Labels = None) -> Result:
    """Check the first argument of a plot or report, and give it the reader's `labels`."""
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"Pass an Explanation, from explain or load; got {type(explanation).__name__}."
        )
    if not len(explanation._result.weighted_rows):
        raise ValueError(
            why_no_values(explanation._result)
            or "This explanation has no rows with values and weight. Select other rows."
        )
    return relabelled(explanation._result, labels)
