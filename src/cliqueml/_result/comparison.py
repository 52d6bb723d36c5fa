"""Two runs side by side."""

import os

import numpy as np
import pandas as pd

from cliqueml._result import gap_words
from cliqueml._result.comparable import check_comparable, have_same_rows, in_order_of
from cliqueml._result.explanation import Explanation, contents_of, load
from cliqueml._result.gap import Gap
from cliqueml._terminal import printable


class Comparison:
    """How two runs differ, and which features carry the difference. Get one from `compare`."""

    __slots__ = ("_gap",)

    def __init__(self, _gap: Gap) -> None:
        self._gap = _gap

    @property
    def paired(self) -> bool:
        """Whether both runs explain the same rows, as two models do."""
        return self._gap.paired

    @property
    def loss_difference(self) -> float:
        """The mean loss of b less that of a. NaN for unlabelled rows."""
        return float(self._gap.overall.difference) if self._gap.labelled else np.nan

    @property
    def loss_interval(self) -> tuple[float, float]:
        """The 95% interval of `loss_difference`, for the models as they were fitted."""
        low, high = self._gap.overall[["ci_low", "ci_high"]]
        return (float(low), float(high)) if self._gap.labelled else (np.nan, np.nan)

    @property
    def table(self) -> pd.DataFrame:
        """Each feature's mean value in ``a`` and ``b``, their ``difference``, ``ci_low`` and ``ci_high``.

        ``share_of_gap`` is the share of `loss_difference` that replacing the feature removes. Shares
        need not add up to one, and are NaN if `loss_interval` spans zero. The largest comes first.

        Unlabelled runs compare mean effects, with their share of the change in the mean prediction;
        on the same rows, mean absolute effects.
        """
        return self._gap.table.copy()

    def regions(self) -> pd.DataFrame:
        """Find rules for the rows where one model wins. They are confirmed as `Explanation.regions` are.

        Returns
        -------
        DataFrame
            The ``winner`` (``"a"`` or ``"b"``), the rule's columns as in `Explanation.regions`, the
            mean loss of ``a`` and ``b`` there, their ``difference`` with its interval, and a
            ``sentence``. Unlabelled runs give predictions, and no winner.
        """
        gap = self._gap
        if not gap.paired:
            raise ValueError(
                "regions needs two runs on the same rows. To see where a model fails on new rows, "
                "use errors() of that run."
            )
        table = gap.regions.copy()
        table["sentence"] = [gap_words.region_sentence(gap, line) for line in table.itertuples()]
        winner = table.pop("higher").map({"a": "b", "b": "a"})
        table.insert(0, "winner", winner if gap.labelled else None)
        return table

    def __repr__(self) -> str:
        return printable(gap_words.as_text(self._gap))


def compare(
    a: Explanation | str | os.PathLike[str], b: Explanation | str | os.PathLike[str]
) -> Comparison:
    """Compare two models on the same rows, or one model on two sets of rows.

    Parameters
    ----------
    a, b : Explanation, or the path of a saved one
        Runs with the same loss, features and grids. On different rows, that takes the same
        ``reference``.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.interaction()
    >>> comparison = cq.compare(cq.explain("linear", X, y), cq.explain("forest", X, y))
    >>> comparison.paired, comparison.loss_interval[1] < 0
    (True, True)
    """
    first, second = (
        contents_of(load(one) if isinstance(one, str | os.PathLike) else one) for one in (a, b)
    )
    check_comparable(first, second)
    second = in_order_of(first, second)
    gap = Gap(first, second, have_same_rows(first, second))
    if np.isnan(gap.overall.ci_low):
        raise ValueError(
            "A comparison needs at least two rows, or two groups, with values and weight in each "
            "run. Select more rows."
        )
    return Comparison(gap)
