"""Two runs side by side."""

import os
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.comparable import check_comparable, have_same_rows, in_order_of
from cliqueml._answers.comparison.gap import Gap
from cliqueml._api.explanation import Explanation, load, result_of
from cliqueml._messages import check_choice, show
from cliqueml._printout import as_html, as_text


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
    def difference(self) -> float:
        """The mean of b less that of a: of the loss, or of the prediction on the effects' scale."""
        return float(self._gap.overall.difference)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `difference`, for the models as they were fitted."""
        return float(self._gap.overall.ci_low), float(self._gap.overall.ci_high)

    @property
    def differs(self) -> bool:
        """Whether `interval` leaves out zero."""
        return self._gap.is_clear

    @property
    def broken(self) -> list[Hashable]:
        """The columns of b that have gone missing, are stuck, or have a new unit or new levels.

        They are named whether or not the prediction moved. Printing the comparison says why. Keep
        each run's rows in the order of time, so that a column's usual drift can be allowed for.
        """
        return list(self._gap.broken)

    @property
    def remainder(self) -> float:
        """The part of `difference` that no single feature carries.

        A feature carries the change in its mean effect or, of a loss, the fall in its mean value.
        """
        return float(self._gap.remainder.difference)

    @property
    def table(self) -> pd.DataFrame:
        """Each feature's mean value in ``a`` and ``b``, their ``difference``, ``ci_low`` and ``ci_high``.

        ``share_of_gap`` is the share of `difference` that replacing the feature removes. Shares
        need not add up to one, and are NaN if `interval` spans zero, or if a few rows make most of
        the gap. The largest comes first.

        For predictions it holds mean effects, whose differences add up to the gap less `remainder`.
        Without ``what``, unlabelled runs on the same rows give mean absolute effects.
        """
        return self._gap.table.copy()

    def regions(self) -> pd.DataFrame:
        """Find rules for the rows where one model wins. They are confirmed as `Explanation.regions` are.

        Returns
        -------
        DataFrame
            The ``winner`` (``"a"`` or ``"b"``), the rule's columns as in `Explanation.regions`, the
            mean loss of ``a`` and ``b`` there, their ``difference`` with its interval, and a
            ``sentence``. Predictions have no winner.
        """
        if not self._gap.paired:
            raise ValueError(
                "regions needs two runs on the same rows. To see where a model fails on new rows, "
                "use errors() of that run."
            )
        return gap_words.winners_table(self._gap)

    def __repr__(self) -> str:
        return as_text(gap_words.printout(self._gap))

    def _repr_html_(self) -> str:
        return as_html(gap_words.printout(self._gap))


def compare(
    a: Explanation | str | os.PathLike[str],
    b: Explanation | str | os.PathLike[str],
    *,
    what: str = "loss",
    names: Sequence[str] | None = None,
) -> Comparison:
    """Compare two models on the same rows, or one model on two sets of rows.

    Parameters
    ----------
    a, b : Explanation, or the path of a saved one
        Runs with the same features and grids. On different rows, that takes the same ``reference``.
    what : {"loss", "prediction"}, default="loss"
        Whose mean to compare. Predictions are on the scale of the effects, need no ``y``, and have
        no class weights. Two unlabelled runs always compare predictions.
    names : pair of str, optional
        What to call a and b in words and pictures. The tables keep their column labels.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.interaction()
    >>> comparison = cq.compare(cq.explain("linear", X, y), cq.explain("forest", X, y))
    >>> comparison.paired, comparison.interval[1] < 0
    (True, True)
    """
    first, second = (
        result_of(load(one) if isinstance(one, str | os.PathLike) else one) for one in (a, b)
    )
    check_choice("what", what, ["loss", "prediction"])
    of_loss = what == "loss" and any(one.run.labelled for one in (first, second))
    check_comparable(first, second, of_loss)
    second = in_order_of(first, second, of_loss)
    gap = Gap(first, second, have_same_rows(first, second, of_loss), what, _named(names))
    if np.isnan(gap.overall.ci_low):
        raise ValueError(
            "A comparison needs at least two rows, or two groups, with values and weight in each "
            "run. Select more rows."
        )
    return Comparison(gap.in_unit(None))


def _named(names: Sequence[str] | None) -> dict[str, str]:
    names = ("a", "b") if names is None else names
    is_ordered = pd.api.types.is_list_like(names, allow_sets=False)
    texts = [" ".join(str(name).split()) for name in names] if is_ordered else []
    if len(texts) != 2 or texts[0] == texts[1] or not all(texts):
        raise ValueError(f"names must be two different names, for a and b; got {show(names)}.")
    return dict(zip("ab", texts, strict=True))
