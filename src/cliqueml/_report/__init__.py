"""The report: one HTML file that works offline."""

import os
from pathlib import Path

from cliqueml._machine import atomic
from cliqueml._result.comparison import Comparison
from cliqueml._result.explanation import Explanation, contents_of


def report(
    explanation: Explanation | Comparison,
    path: str | os.PathLike[str],
    *,
    include_rows: bool = True,
) -> Path:
    """Write the findings as one HTML file, which opens offline and makes no request.

    Parameters
    ----------
    explanation : Explanation or Comparison
    path : str or path-like
        The file to write. An existing one is replaced.
    include_rows : bool, default=True
        With False, the file holds summaries only, and no row's label, data or values. The report
        of a comparison never holds any.

    Returns
    -------
    Path

    Examples
    --------
    >>> import cliqueml as cq
    >>> exp = cq.explain("forest", *cq.datasets.and_gate())
    >>> cq.report(exp, "report.html").name
    'report.html'
    """
    from cliqueml._report.page import render, render_comparison

    if isinstance(explanation, Comparison):
        html = render_comparison(explanation._gap)
    else:
        contents_of(explanation)
        html = render(explanation, include_rows)
    with atomic(Path(path)) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")
    return Path(path)
